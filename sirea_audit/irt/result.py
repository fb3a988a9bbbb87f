"""The result of a Beta-IRT fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from sirea_audit.errors import InputError
from sirea_audit.estimate import Estimate
from sirea_audit.irt.calibration import Calibration


@dataclass(frozen=True, eq=False, repr=False)
class IRTFit:
    """Abilities by model, and difficulty, discrimination and expected STS by instance, in input order.

    `ability` is the joint fit's, as in the SIReA paper. Gate on `calibrated_ability`: only that is sure
    to fall whenever a score falls.
    """

    likelihood: str
    ability: "pd.Series[float]"
    ability_interval: Mapping[str, Estimate]
    calibrated_ability: Mapping[str, Estimate]
    mean_sts: Mapping[str, Estimate]
    difficulty: "pd.Series[float]"
    discrimination: "pd.Series[float]"
    expected_sts: "pd.Series[float]"
    converged: bool
    diagnostics: Mapping[str, Any]
    warnings: tuple[str, ...]
    calibration: Calibration

    def curves(
        self, positions: Sequence[int] | ArrayLike, *, abilities: ArrayLike | None = None
    ) -> pd.DataFrame:
        """The curves of the instances at these row positions: a row an ability, a column an instance."""
        theta = np.linspace(0.01, 0.99, 99) if abilities is None else np.ravel(abilities).astype(float)
        if not np.all((theta >= 0) & (theta <= 1)):
            raise InputError("an ability is outside [0, 1]. Give abilities from 0 to 1.")
        rows, count = np.ravel(positions), len(self.difficulty)
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < -count or rows.max() >= count):
            raise InputError(f"curves takes row positions: whole numbers from 0 to {count - 1:,}.")
        difficulty = self.difficulty.iloc[rows.astype(int)]
        t, d = (special.logit(np.clip(x, 1e-15, 1 - 1e-15)) for x in (theta, difficulty.to_numpy()))
        values = special.expit(self.discrimination.to_numpy()[rows.astype(int)] * (t[:, None] - d))
        return pd.DataFrame(values, index=pd.Index(theta, name="ability"), columns=difficulty.index)

    def to_frame(self) -> pd.DataFrame:
        """One row a model, in input order."""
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

    def _heading(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        size = f"{len(self.difficulty):,} instances × {len(self.ability)} models"
        return f"Beta-IRT fit ({self.likelihood}), {size}, {state}"

    def __repr__(self) -> str:
        table = self.to_frame().to_string(index=False, float_format="{:.4f}".format, max_rows=40)
        return "\n".join([self._heading(), table, *(f"warning: {text}" for text in self.warnings)])

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(index=False, float_format="{:.4f}".format, max_rows=40, escape=True)
        notes = "".join(f"<p>Warning: {escape(text)}</p>" for text in self.warnings)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self._heading())}</p>{table}{notes}</div>'
        )
