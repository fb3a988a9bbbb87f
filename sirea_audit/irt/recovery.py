"""How well a fit recovers the parameters of a simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError
from sirea_audit.irt.fit import fit_irt
from sirea_audit.irt.simulation import Simulation
from sirea_audit.runtime.cache import Arrays, Cache, array_digest, content_key, source_version
from sirea_audit.runtime.display import Tabular
from sirea_audit.runtime.files import PathLike, to_jsonable
from sirea_audit.runtime.workers import run_cached

PARAMETERS = ("ability", "difficulty", "discrimination")
_MOST_POINTS = 500


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Tabular):
    """How close a fit's estimates are to a simulation's parameters.

    Attributes:
        likelihood: "icc" or "beta".
        models: The number of simulated models.
        instances: The number of simulated instances.
        draws: Whether the responses were draws, and not means.
        replicates: The number of simulations.
        converged: Whether every fit did.
        correlation: Pearson's r for each parameter, as the median over the replicates.
        ability_rmse: The median RMSE of ability.
        points: Up to 500 true and estimated values of each parameter, drawn evenly from all replicates.

    Examples:
        >>> from sirea_audit import recover, simulate
        >>> recovery = recover(simulate())
        >>> round(recovery.correlation["ability"], 2)
        1.0
    """

    likelihood: str
    models: int
    instances: int
    draws: bool
    replicates: int
    converged: bool
    correlation: Mapping[str, float]
    ability_rmse: float
    points: Mapping[str, Mapping[str, FloatArray]]

    def to_dict(self) -> dict[str, Any]:
        """The attributes, ready for JSON.

        Examples:
            >>> recovery.to_dict()["replicates"]
            1
        """
        return dict(to_jsonable(self))

    def to_frame(self) -> pd.DataFrame:
        """One row a parameter.

        Examples:
            >>> recovery.to_frame()["parameter"].tolist()
            ['ability', 'difficulty', 'discrimination']
        """
        rows = [(name, self.correlation[name]) for name in PARAMETERS]
        table = pd.DataFrame(rows, columns=["parameter", "correlation"])
        return table.assign(rmse=np.where(table["parameter"] == "ability", self.ability_rmse, np.nan))

    def heading(self) -> str:
        responses = "Beta draws" if self.draws else "expected values"
        size = f"{self.models:,} models × {self.instances:,} instances"
        return f"Recovery by {self.likelihood}: {size}, {responses}"


def recover(
    simulation: Simulation | Sequence[Simulation],
    *,
    likelihood: str = "icc",
    device: str = "auto",
    scheduler: str | None = None,
    cache: PathLike | None = None,
) -> Recovery:
    """Fit a simulation, or several replicates of one design, and compare the estimates with the truth.

    `icc` leaves the shift and the scale of the logits free, so its estimates are first linked to the
    true abilities by a straight line.

    Args:
        simulation: One result of `simulate`, or several that differ only in seed.
        likelihood: "icc" or "beta", as for `fit_irt`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        scheduler: The address of a Dask scheduler, over whose workers the replicates are spread.
        cache: A folder that keeps each fit, until its responses or the estimator's code change.

    Examples:
        >>> from sirea_audit import recover, simulate
        >>> recover(simulate(seed=0)).correlation["ability"] > 0.99
        True
    """
    replicates = [simulation] if isinstance(simulation, Simulation) else list(simulation)
    designs = {(*replicate.responses.shape, replicate.draws) for replicate in replicates}
    if len(designs) != 1:
        raise InputError(
            f"recover got {len(designs)} designs. Give one or more simulations that differ only in seed."
        )
    instances, models, draws = designs.pop()
    if min(models, instances) < 3:
        raise InputError("a correlation needs at least 3 models and 3 instances. Simulate a larger matrix.")
    fits = _fit_all(replicates, likelihood, device, scheduler, Cache.at(cache))
    linked = [_linked(fit, replicate, likelihood) for fit, replicate in zip(fits, replicates, strict=True)]
    correlation = {}
    points = {}
    for name, estimated in zip(PARAMETERS, zip(*linked, strict=True), strict=True):
        true = [getattr(replicate, name) for replicate in replicates]
        correlation[name] = float(np.median(list(map(_pearson, true, estimated))))
        points[name] = {"true": _points(true), "estimated": _points(estimated)}
    errors = [
        np.sqrt(np.mean((replicate.ability - ability) ** 2))
        for replicate, (ability, _, _) in zip(replicates, linked, strict=True)
    ]
    converged = all(fit["converged"] for fit in fits)
    rmse = float(np.median(errors))
    return Recovery(likelihood, models, instances, draws, len(fits), converged, correlation, rmse, points)


def _fit_all(
    replicates: Sequence[Simulation], likelihood: str, device: str, scheduler: str | None, cache: Cache
) -> list[Arrays]:
    code = source_version(Path(__file__).parent), [version(name) for name in ("numpy", "scipy", "torch")]
    tasks = []
    for replicate in replicates:
        digest = array_digest([pd.util.hash_pandas_object(replicate.responses).to_numpy()])
        tasks.append((content_key(code, likelihood, device, digest), replicate.responses))
    fit = partial(_fit, likelihood, device)
    return run_cached(fit, tasks, cache=cache, label="recovery", scheduler=scheduler, processes=False)


def _fit(likelihood: str, device: str, responses: pd.DataFrame) -> Arrays:
    fit = fit_irt(responses, likelihood=likelihood, device=device)
    return {name: np.asarray(getattr(fit, name)) for name in (*PARAMETERS, "converged")}


def _linked(
    fit: Arrays, simulation: Simulation, likelihood: str
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Mean-sigma linking. The sign is not linked: an estimator that reverses the models must fail."""
    theta, delta, a = (fit[name] for name in PARAMETERS)
    t, d, true = (special.logit(np.clip(x, 1e-15, 1 - 1e-15)) for x in (theta, delta, simulation.ability))
    if likelihood == "beta" or min(t.std(), true.std()) < 1e-12:
        return theta, delta, a
    scale = true.std() / t.std()
    shift = true.mean() - scale * t.mean()
    return special.expit(shift + scale * t), special.expit(shift + scale * d), a / scale


def _pearson(x: FloatArray, y: FloatArray) -> float:
    return float(np.corrcoef(x, y)[0, 1]) if min(np.ptp(x), np.ptp(y)) > 0 else float("nan")


def _points(by_replicate: Sequence[FloatArray]) -> FloatArray:
    return _thin(np.concatenate([_thin(values) for values in by_replicate]))


def _thin(values: FloatArray) -> FloatArray:
    return values.take(np.linspace(0, len(values) - 1, min(len(values), _MOST_POINTS), dtype=int))
