"""The result of a Beta-IRT fit."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from sirea_audit.errors import InputError
from sirea_audit.irt.calibration import Calibration
from sirea_audit.irt.instances import COLUMNS, FittedInstances, InstanceArrays
from sirea_audit.irt.responses import Responses
from sirea_audit.runtime.cache import Arrays
from sirea_audit.runtime.display import Tabular
from sirea_audit.stats import Estimate

_BY_MODEL = ("ability_interval", "calibrated_ability", "mean_sts")


@dataclass(frozen=True, eq=False, repr=False)
class IRTFit(Tabular):
    """Abilities by model, and difficulty, discrimination and expected STS by instance, in input order.

    A streamed fit keeps its instances on disk. `instance_parts` reads them a part at a time, and anything
    else that concerns them reads them all.

    Attributes:
        likelihood: "icc" or "beta".
        ability: The joint fit's, as in the SIReA paper.
        ability_interval: The same, with intervals.
        calibrated_ability: What gates use: only this is sure to fall whenever a score falls.
        mean_sts: Each model's mean score.
        converged: Whether to trust the fit.
        diagnostics: `instances`, `models`, `users`, `missing_cells`, `empty_instances`, `share_at_bounds`,
            `share_negative_discrimination`, `rounds`, `rmse`, `dispersion`, `stretch`, `variance_ratio` and
            `seconds`.
        warnings: Reasons for care, in words.

    Examples:
        >>> from sirea_audit import fit_irt, simulate
        >>> fit = fit_irt(simulate(models=3, instances=50).responses)
        >>> fit.converged, len(fit.ability), len(fit.difficulty)
        (True, 3, 50)
    """

    likelihood: str
    ability: "pd.Series[float]"
    ability_interval: Mapping[str, Estimate]
    calibrated_ability: Mapping[str, Estimate]
    mean_sts: Mapping[str, Estimate]
    converged: bool
    diagnostics: Mapping[str, Any]
    warnings: tuple[str, ...]
    _instances: FittedInstances

    def _by_instance(self, name: str) -> "pd.Series[float]":
        return pd.Series(self._instances.column(name), self._instances.index, name=name, copy=False)

    @cached_property
    def difficulty(self) -> "pd.Series[float]":
        """The ability at which each instance's curve is at one half.

        Examples:
            >>> bool(fit.difficulty.between(0, 1).all())
            True
        """
        return self._by_instance("difficulty")

    @cached_property
    def discrimination(self) -> "pd.Series[float]":
        """Each curve's slope, on the logit scale.

        Examples:
            >>> len(fit.discrimination)
            50
        """
        return self._by_instance("discrimination")

    @cached_property
    def expected_sts(self) -> "pd.Series[float]":
        """Each curve at the models' mean logit ability. Rank instances by this.

        Examples:
            >>> len(fit.expected_sts.nsmallest(3))
            3
        """
        return self._by_instance("expected_sts")

    @cached_property
    def calibration(self) -> Calibration:
        """The curves, to save and to score other models on.

        Examples:
            >>> fit.calibration
            Calibration(50 instances, settings={})
        """
        instances = self._instances
        return Calibration(
            instances.index, instances.column("intercept"), instances.column("slope"), instances.users
        )

    def instance_parts(self, *, ids: bool = True) -> Iterator[pd.DataFrame]:
        """The instances in order, a part at a time: any ids, and then their three parameters.

        Args:
            ids: False leaves the ids out, which is quicker.

        Examples:
            >>> [list(part) for part in fit.instance_parts()]
            [['difficulty', 'discrimination', 'expected_sts']]
        """
        return self._instances.parts(ids)

    def curves(
        self, positions: Sequence[int] | ArrayLike, *, abilities: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Instances' curves: a row an ability, a column an instance.

        Args:
            positions: The instances' row positions.
            abilities: Where to evaluate the curves. The default is 0.01 to 0.99.

        Examples:
            >>> fit.curves([0, 1], abilities=[0.25, 0.5, 0.75]).shape
            (3, 2)
        """
        theta = np.linspace(0.01, 0.99, 99) if abilities is None else np.ravel(abilities).astype(float)
        if not np.all((theta >= 0) & (theta <= 1)):
            raise InputError("an ability is outside [0, 1]. Give abilities from 0 to 1.")
        rows = np.ravel(positions)
        count = len(self._instances)
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < -count or rows.max() >= count):
            raise InputError(f"curves takes row positions: whole numbers from 0 to {count - 1:,}.")
        difficulty = self.difficulty.iloc[rows.astype(int)]
        t, d = (special.logit(np.clip(x, 1e-15, 1 - 1e-15)) for x in (theta, difficulty.to_numpy()))
        values = special.expit(self.discrimination.to_numpy()[rows.astype(int)] * (t[:, None] - d))
        return pd.DataFrame(values, index=pd.Index(theta, name="ability"), columns=difficulty.index)

    def to_frame(self) -> pd.DataFrame:
        """One row a model, in input order.

        Examples:
            >>> fit.to_frame()["model"].tolist()
            ['model_0', 'model_1', 'model_2']
        """
        rows = [
            (
                model,
                *joint.to_dict().values(),
                *self.calibrated_ability[model].to_dict().values(),
                self.mean_sts[model].estimate,
            )
            for model, joint in self.ability_interval.items()
        ]
        numbers = ["ability", "lower", "upper"]
        numbers += ["calibrated_ability", "calibrated_lower", "calibrated_upper", "mean_sts"]
        return pd.DataFrame(rows, columns=["model", *numbers]).astype(dict.fromkeys(numbers, float))

    def heading(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        size = f"{len(self._instances):,} instances × {len(self.ability)} models"
        return f"Beta-IRT fit ({self.likelihood}), {size}, {state}"


def to_arrays(fit: IRTFit) -> Arrays:
    """For the cache, which takes no pickle."""
    summary = {name: getattr(fit, name) for name in ("likelihood", "converged", "diagnostics", "warnings")}
    for name in _BY_MODEL:
        summary[name] = {model: value.to_dict() for model, value in getattr(fit, name).items()}
    instances = np.array([fit._instances.column(name) for name in COLUMNS])
    return {"summary": np.array(json.dumps(summary)), "instances": instances}


def from_arrays(arrays: Arrays, responses: Responses) -> IRTFit:
    """The fit of these responses again."""
    summary = json.loads(str(arrays["summary"]))
    summary["warnings"] = tuple(summary["warnings"])
    for name in _BY_MODEL:
        summary[name] = {model: Estimate(**value) for model, value in summary[name].items()}
    abilities = {model: value.estimate for model, value in summary["ability_interval"].items()}
    instances = InstanceArrays(responses.index, responses.users, arrays["instances"])
    return IRTFit(ability=pd.Series(abilities, name="ability"), _instances=instances, **summary)
