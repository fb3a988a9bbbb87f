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


def clustered_interval(estimate: float, users: IntArray | None, *influences: FloatArray) -> Estimate:
    """A statistic's interval, from each instance's share of its error. Of several accounts, the widest."""
    accounts = [shares - shares.mean() for shares in influences]
    if users is not None:
        accounts = [np.bincount(users, weights=shares).astype(np.float64) for shares in accounts]
    return from_influences(
        estimate, max(accounts, key=lambda shares: float(np.einsum("n,n", shares, shares)))
    )
