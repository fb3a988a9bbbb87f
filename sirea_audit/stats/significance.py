"""The classical tests that every audit of lists reports.

`scipy.stats` has them all, but importing it would nearly double the start-up of a command.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray

_SMALL_SAMPLE = 100


class Line(NamedTuple):
    intercept: float
    slope: float
    r_squared: float
    p_value: float


def kruskal_wallis(values: FloatArray, group: IntArray) -> tuple[float, float]:
    """H, corrected for ties, and its p-value. H is n - 1 times the groups' share of the ranks' variance."""
    ranks = pd.Series(values).rank().to_numpy()
    if ranks.min() == ranks.max():
        return 0.0, 1.0
    sizes = np.bincount(group)
    means = np.bincount(group, ranks)[group] / sizes[group]
    h = (len(ranks) - 1) * float(np.var(means) / np.var(ranks))
    return h, float(special.chdtrc(np.count_nonzero(sizes) - 1, h))


def kolmogorov_smirnov(first: FloatArray, second: FloatArray) -> tuple[float, float]:
    """The largest distance between two samples' distributions, and its two-sided p-value."""
    sizes = len(first), len(second)
    if min(sizes) <= _SMALL_SAMPLE:
        from scipy.stats import ks_2samp

        test = ks_2samp(first, second, method="exact" if max(sizes) <= _SMALL_SAMPLE else "asymp")
        return float(test.statistic), float(test.pvalue)
    ordered = np.sort(first), np.sort(second)
    pooled = np.concatenate(ordered)
    of_first, of_second = (np.searchsorted(sample, pooled, side="right") / len(sample) for sample in ordered)
    distance = float(np.abs(of_first - of_second).max())
    n = round(len(first) * len(second) / len(pooled))
    z = distance * n**0.5
    # Kolmogorov's limit with Vrbik's (2018) correction serves until the two tails no longer overlap.
    if z < 1.5:
        return distance, float(special.kolmogorov(z + 1 / (6 * n**0.5) + (z - 1) / (4 * n)))
    return distance, float(2 * special.smirnov(n, distance))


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


def p_value_text(p_value: float | None) -> str:
    if p_value is None:
        return "–"
    return "< 0.0001" if p_value < 1e-4 else f"{p_value:.3g}"
