"""A value with its 95% interval, and intervals that respect the correlation within a user."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray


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
    """
    clusters = len(influences)
    if clusters < 2:
        return Estimate(estimate)
    squares = float(np.sum(influences**2))
    if squares < 1e-100:
        return Estimate(estimate, estimate, estimate)
    error = float(np.sqrt(squares * clusters / (clusters - 1)))
    skew = float(np.sum(influences**3)) / squares**1.5
    t = float(special.stdtrit(clusters - 1, 0.975))
    below, above = max(t, _hall_quantile(t, skew)), max(t, -_hall_quantile(-t, skew))
    return Estimate(estimate, estimate - below * error, estimate + above * error)


def _hall_quantile(quantile: float, skew: float) -> float:
    if abs(skew) < 1e-6:
        return quantile
    return 3 / skew * (float(np.cbrt(1 + skew * (quantile - skew / 6))) - 1)


def clustered_mean(values: FloatArray, clusters: IntArray | None = None) -> Estimate:
    """The mean of the values that are not NaN. `clusters` holds a code from 0 for each value's user."""
    present = ~np.isnan(values)
    kept = values[present].astype(np.float64)
    if len(kept) == 0:
        return Estimate(float("nan"))
    mean = float(kept.mean())
    influences = (kept - mean) / len(kept)
    if clusters is not None:
        codes = clusters[present]
        influences = np.bincount(codes, weights=influences)[np.bincount(codes) > 0]
    return from_influences(mean, influences)
