"""How evenly recommendations are spread over the catalogue."""

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray


def gini(amounts: FloatArray | IntArray) -> float:
    """The mean absolute difference over twice the mean: 0 if all are equal, and NaN if all are 0."""
    total, count = float(amounts.sum()), len(amounts)
    if total == 0:
        return float("nan")
    return float(np.sort(amounts) @ (2.0 * np.arange(count) - count + 1)) / (count * total)
