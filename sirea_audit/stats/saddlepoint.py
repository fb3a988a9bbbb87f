"""The chance that a weighted sum of independent Exp(1) variables is positive, and where it equals a tail.

The sum is known by the first five power sums of its weights, so the cost does not grow with the users.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from sirea_audit.arrays import FloatArray

#: The power sums run from the first to this one.
ORDER = 5
_TINY = 1e-60
_LARGEST_REMEMBERED = 128


def z_score(sums: FloatArray) -> FloatArray:
    """The z at which Φ(-z) = P(Σ cG > 0), where `sums[..., k - 1]` is Σ cᵏ.

    Two gamma variables and a shift match the five cumulants (Gauss's quadrature), which is exact where c
    takes two values. Their saddlepoint is the root of a quadratic, and z is Barndorff-Nielsen's r*.
    """
    scale = np.sqrt(np.maximum(sums[..., 1], _TINY))
    cube = scale * scale * scale
    mean, s3 = sums[..., 0] / scale, sums[..., 2] / cube
    s4, s5 = sums[..., 3] / (cube * scale), sums[..., 4] / (cube * scale * scale)
    spread = np.maximum(s4 - s3 * s3, 1e-12)
    lean = (s5 - s3 * (3 * s4 - 2 * s3 * s3)) / (2 * spread)
    half = np.sqrt(lean * lean + spread)
    nodes = np.array([s3 + lean + half, s3 + lean - half])
    masses = np.array([half - lean, half + lean]) / (2 * half)

    total, product = nodes[0] + nodes[1], nodes[0] * nodes[1]
    linear = 1 - mean * total
    root = np.sqrt(linear * linear - 4 * mean * (mean * product - total + s3))
    saddle = -2 * mean / (linear + root)

    moved = nodes * saddle
    curve = np.where(np.abs(moved) < 1e-5, 0.5 + moved / 3, -(np.log1p(-moved) + moved) / (moved * moved))
    w = np.sign(saddle) * np.sqrt(-2 * saddle * (mean + saddle * (masses * curve).sum(axis=0)))
    u = saddle * np.sqrt((masses / (1 - moved) ** 2).sum(axis=0))
    z = np.where(np.abs(mean) < 1e-4, s3 / 3 - mean, w + np.log(u / w) / w)
    # There is no saddlepoint where the sum has one sign for certain.
    return np.where(np.isfinite(z) & (saddle * mean <= 0), z, np.where(mean > 0, -np.inf, np.inf))


def reach(
    sums_at: Callable[..., FloatArray],
    z: float,
    limit: FloatArray,
    *operands: FloatArray,
    slope: FloatArray | float = 1.0,
) -> FloatArray:
    """The step, from 0 to `limit`, at which `sums_at(step, *operands)` has this z-score.

    Σ c falls by `slope` a unit. The operands' first axes are those of `limit`. Small searches are remembered:
    most of their cost is NumPy's overhead, and the checks of one run repeat over half of them.
    """
    arrays = limit, np.asarray(slope), *operands
    if limit.size > _LARGEST_REMEMBERED:
        return _search(sums_at, z, *arrays)
    return _remembered(sums_at, z, *((array.tobytes(), array.dtype, array.shape) for array in arrays)).copy()


@lru_cache(maxsize=256)
def _remembered(
    sums_at: Callable[..., FloatArray], z: float, *arrays: tuple[bytes, np.dtype[Any], tuple[int, ...]]
) -> FloatArray:
    return _search(sums_at, z, *(np.frombuffer(data, dtype).reshape(shape) for data, dtype, shape in arrays))


def _search(
    sums_at: Callable[..., FloatArray], z: float, limit: FloatArray, slope: FloatArray, *operands: FloatArray
) -> FloatArray:
    """Secant steps inside a bracket.

    Each entry stops by itself, so none depends on its neighbours, and those that have are dropped.
    """
    steps, at = np.empty(limit.size), np.arange(limit.size)
    operands = tuple(part.reshape(limit.size, *part.shape[limit.ndim :]) for part in operands)
    low: FloatArray = np.zeros(limit.size)
    high: FloatArray = limit.ravel()
    start = sums_at(low, *operands)
    step = np.minimum((np.maximum(start[:, 0], 0) + z * np.sqrt(start[:, 1])) / np.ravel(slope), high)
    done = ~(step > 1e-14)
    before = low
    missed, miss = z_score(np.stack([start, sums_at(step, *operands)])) - z
    for _ in range(100):
        low, high = np.where(miss < 0, step, low), np.where(miss < 0, high, step)
        done |= (np.abs(miss) < 1e-6) | (high - low < 1e-9 * step)
        if done.all():
            break
        secant = step - miss * (step - before) / (miss - missed)
        halved = np.minimum((low + high) / 2, 2 * step)
        before, missed = step, miss
        step = np.where(done, step, np.where((secant > low) & (secant < high), secant, halved))
        if np.count_nonzero(done) > max(len(done) // 3, 30):
            steps[at], left = step, np.flatnonzero(~done)
            at, done = at[left], done[left]
            step, low, high, before, missed = (part[left] for part in (step, low, high, before, missed))
            operands = tuple(part[left] for part in operands)
        miss = z_score(sums_at(step, *operands)) - z
    steps[at] = step
    return steps.reshape(limit.shape)
