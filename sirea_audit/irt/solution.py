"""What either likelihood hands back: the parameters on the logit scale, t = logit θ and d = logit δ."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.estimate import Estimate, from_influences


@dataclass(frozen=True, eq=False)
class Solution:
    """`t_interval` has one entry a model, and `d` and `a` one an instance."""

    t_interval: list[Estimate]
    d: FloatArray
    a: FloatArray
    rounds: int
    converged: bool

    @property
    def t(self) -> FloatArray:
        return np.array([value.estimate for value in self.t_interval])


def safe_logit(mean: FloatArray) -> FloatArray:
    return special.logit(np.clip(mean, 1e-6, 1 - 1e-6))


def clustered_interval(estimate: float, influences: FloatArray, users: IntArray | None) -> Estimate:
    """The interval of a statistic, from each instance's contribution to its error."""
    centred = influences - influences.mean()
    if users is not None:
        centred = np.bincount(users, weights=centred).astype(np.float64)
    return from_influences(estimate, centred)


def hull(first: Estimate, second: Estimate) -> Estimate:
    """The first estimate, with an interval that spans both."""
    if first.lower is None or first.upper is None or second.lower is None or second.upper is None:
        return Estimate(first.estimate)
    return Estimate(first.estimate, min(first.lower, second.lower), max(first.upper, second.upper))
