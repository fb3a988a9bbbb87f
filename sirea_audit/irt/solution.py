"""What either likelihood hands back: the parameters on the logit scale, t = logit θ and d = logit δ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.stats import Estimate, from_influences

#: From this many cells, a fit takes two short cuts: single precision, and foreseeing the steps in t.
LARGE = 1 << 18


@dataclass(frozen=True, eq=False)
class Solution:
    """`t` and its `intervals` have one entry a model, and `d` and `a` one an instance."""

    t: FloatArray
    intervals: Callable[[], list[Estimate]]
    d: FloatArray
    a: FloatArray
    rounds: int
    converged: bool


def safe_logit(mean: FloatArray) -> FloatArray:
    return special.logit(np.clip(mean, 1e-6, 1 - 1e-6))


def clustered_interval(estimate: float, users: IntArray | None, *influences: FloatArray) -> Estimate:
    """A statistic's interval, from each instance's share of its error. Of several accounts, the widest.

    The shares are centred in place.
    """
    for shares in influences:
        shares -= np.einsum("n->", shares) / len(shares)
    if users is not None:
        influences = tuple(np.bincount(users, weights=shares).astype(np.float64) for shares in influences)
    return from_influences(estimate, max(influences, key=lambda shares: float(shares @ shares)))
