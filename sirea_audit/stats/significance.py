"""Five classical tests. They are SciPy's, without the second that `scipy.stats` takes to import."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray


class Line(NamedTuple):
    intercept: float
    slope: float
    r_squared: float
    p_value: float


def kruskal_wallis(parts: Sequence[FloatArray]) -> tuple[float, float]:
    """H, corrected for ties, and its p-value. The values must not all be equal."""
    _, level, counts = np.unique(np.concatenate(parts), return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - (counts - 1) / 2)[level] - (len(level) + 1) / 2
    sizes = np.array([len(part) for part in parts])
    sums = np.bincount(np.repeat(np.arange(len(parts)), sizes), ranks)
    h = float((len(ranks) - 1) * np.sum(sums**2 / sizes) / np.sum(ranks**2))
    return h, float(special.chdtrc(len(parts) - 1, h))


def kolmogorov_smirnov(first: FloatArray, second: FloatArray) -> tuple[float, float]:
    """The largest distance between two samples' distributions, and its two-sided p-value."""
    sizes = len(first), len(second)
    if min(sizes) < 300:
        from scipy.stats import ks_2samp

        test = ks_2samp(first, second, method="exact" if max(sizes) <= 100 else "asymp")
        return float(test.statistic), float(test.pvalue)
    ordered = np.sort(first), np.sort(second)
    shares = [np.searchsorted(own, np.concatenate(ordered), side="right") / len(own) for own in ordered]
    d, n = float(np.abs(shares[0] - shares[1]).max()), round(sizes[0] * sizes[1] / sum(sizes))
    # Kolmogorov's limit, with its first two corrections for the size of the sample.
    if (z := d * n**0.5) > 20:
        return d, 0.0
    return d, float(
        special.kolmogorov(z + 1 / (6 * n**0.5) + (z - 1) / (4 * n)) if z < 1.5 else 2 * special.smirnov(n, d)
    )


def chi_squared(counts: IntArray) -> float:
    """The p-value of independence in a table of counts, with Yates's correction where it is 2 × 2."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    distance = np.maximum(np.abs(counts - expected) - (0.5 if freedom == 1 else 0), 0)
    return float(special.chdtrc(freedom, np.sum(distance**2 / expected)))


def wilson(hits: int, trials: int) -> tuple[float, float]:
    """The 95% score interval of a share."""
    z = float(special.ndtri(0.975))
    centre, reach = hits + z**2 / 2, z * (hits * (trials - hits) / trials + z**2 / 4) ** 0.5
    lower, upper = (centre - reach) / (trials + z**2), (centre + reach) / (trials + z**2)
    return lower if hits else 0.0, upper if hits < trials else 1.0


def least_squares(x: FloatArray, y: FloatArray) -> Line:
    """The line through three or more points, and the two-sided test of its slope."""
    (xx, xy), (_, yy) = np.cov(x, y)
    r_squared = min(xy**2 / (xx * yy), 1) if np.ptp(y) > 0 else 0
    p_value = special.betainc(len(x) / 2 - 1, 0.5, 1 - r_squared)
    return Line(float(y.mean() - xy / xx * x.mean()), float(xy / xx), float(r_squared), float(p_value))
