"""A value with its 95% interval, and intervals that respect the correlation within a user."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import special

from sirea_audit.arrays import BoolArray, FloatArray, IntArray

#: Chosen by simulation on log-normal losses: without it, 20 users miss on the tail's side in 8% of runs.
SMALL_SAMPLE = 100


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. The bounds are `None` where the data cannot give one."""

    estimate: float
    lower: float | None = None
    upper: float | None = None

    def __str__(self) -> str:
        return format(self, "")

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        if self.lower is None or self.upper is None:
            return f"{self.estimate:{spec}} (no interval)"
        return f"{self.estimate:{spec}} ({self.lower:{spec}} to {self.upper:{spec}})"

    def to_dict(self) -> dict[str, Any]:
        return {key: None if value is None else float(value) for key, value in asdict(self).items()}


def bounded(value: Estimate, low: float, high: float) -> Estimate:
    """The same estimate, with its interval cut to the range that the quantity can take."""
    if value.lower is None or value.upper is None:
        return value
    return Estimate(value.estimate, max(value.lower, low), min(value.upper, high))


def from_influences(estimate: float, influences: FloatArray) -> Estimate:
    """The interval of a statistic whose error is the sum of one independent term a cluster.

    Student's interval, widened on the side of the long tail by Hall's (1992) skewness correction:
    fairness scores sit near 1 with a few far below, where a symmetric interval is too hopeful.
    A small sample understates its own skew, so that side also grows by a multiple, falling with the
    number of clusters, of how far the longer tail's last cluster overhangs the shorter's.
    """
    clusters = len(influences)
    if clusters < 2:
        return Estimate(estimate)
    squares = float(np.sum(influences**2))
    if squares < 1e-100:
        return Estimate(estimate, estimate, estimate)
    error = float(np.sqrt(squares * clusters / (clusters - 1)))
    skew = float(np.sum(influences**2 * influences)) / squares**1.5
    t = float(special.stdtrit(clusters - 1, 0.975))
    below, above = max(t, _hall_quantile(t, skew)), max(t, -_hall_quantile(-t, skew))
    overhang = float(influences.max() + influences.min()) * SMALL_SAMPLE / clusters
    lower, upper = estimate - below * error + min(overhang, 0), estimate + above * error + max(overhang, 0)
    return Estimate(estimate, lower, upper)


def _hall_quantile(quantile: float, skew: float) -> float:
    if abs(skew) < 1e-6:
        return quantile
    return 3 / skew * (float(np.cbrt(1 + skew * (quantile - skew / 6))) - 1)


def unseen_share(users: int) -> float:
    """The share of a population of which, one time in 40, a sample of this many users includes nobody."""
    return float(1 - 0.025 ** (1 / users))


def clustered_share(flags: BoolArray, clusters: IntArray) -> Estimate:
    """The share of true flags, with Korn and Graubard's (1998) interval, which is never empty at 0.

    It is Clopper and Pearson's, at the number of independent rows that would give the same variance.
    Where no row or every row is flagged there is no variance to go by, and each user counts once.
    """
    share = float(flags.mean())
    present = np.bincount(clusters) > 0
    users = int(present.sum())
    if users < 2:
        return Estimate(share)
    influences = np.bincount(clusters, weights=flags - share)[present] / len(flags)
    variance = float(np.sum(influences**2)) * users / (users - 1)
    size = float(users) if share in (0, 1) else min(len(flags), share * (1 - share) / max(variance, 1e-300))
    hits = share * size
    lower = float(special.betaincinv(hits, size - hits + 1, 0.025)) if share > 0 else 0.0
    upper = float(special.betaincinv(hits + 1, size - hits, 0.975)) if share < 1 else 1.0
    # A few flagged rows must not look safer than none: a wholly flagged user may have gone unsampled.
    return Estimate(share, lower, max(upper, unseen_share(users)))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first - second` for independent estimates, keeping each interval's asymmetry (Zou's MOVER)."""
    gap = first.estimate - second.estimate
    if first.lower is None or first.upper is None or second.lower is None or second.upper is None:
        return Estimate(gap)
    below = float(np.hypot(first.estimate - first.lower, second.upper - second.estimate))
    above = float(np.hypot(first.upper - first.estimate, second.estimate - second.lower))
    return Estimate(gap, gap - below, gap + above)
