"""A sample of users, reduced to the few sums that its interval needs."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.estimate.saddlepoint import ORDER

Values: TypeAlias = FloatArray | IntArray | BoolArray

#: Users are summed in blocks that stay in the processor's cache.
_BLOCK = 1 << 14


@dataclass(frozen=True, eq=False)
class Sums:
    """By group and column: Σwx / Σwy, its users, `power_sums`, and Σw² / Σw as a share of Σwy."""

    estimate: FloatArray
    users: IntArray
    powers: FloatArray
    imagined_share: FloatArray

    @classmethod
    def of(
        cls, x: Values, y: Values | None, weights: Values | None, code: IntArray | None, groups: int | None
    ) -> "Sums":
        if code is not None and groups is None:
            groups = int(code.max(initial=-1)) + 1
        shape = (*(() if code is None else (groups or 0,)), *x.shape[1:])
        count = 1 if code is None else groups or 0
        xs = x.T if x.ndim > 1 else x[None]
        ys = [None] * len(xs) if y is None else np.broadcast_to(y.T, xs.shape)
        estimate, share = np.empty((2, count, len(xs)))
        users, powers = np.empty(estimate.shape, np.intp), np.empty((*estimate.shape, ORDER, ORDER + 1))
        for at, (top, bottom) in enumerate(zip(xs, ys, strict=True)):
            column = _column(top, bottom, weights, code, count)
            estimate[:, at], users[:, at], powers[:, at], share[:, at] = column
        powers = powers.reshape(*shape, ORDER, ORDER + 1)
        return cls(estimate.reshape(shape), users.reshape(shape), powers, share.reshape(shape))


def _column(
    x: Values, y: Values | None, weights: Values | None, code: IntArray | None, groups: int
) -> tuple[FloatArray, IntArray, FloatArray, FloatArray]:
    top = np.asarray(x, np.float64)
    size = np.ones(len(top)) if weights is None else np.asarray(weights, np.float64)
    bottom = size if y is None else size * y
    kept = ~np.isnan(top + bottom) & (size > 0)
    if code is not None:
        kept &= code >= 0
    if not kept.all():
        top, bottom, size, code = top[kept], bottom[kept], size[kept], None if code is None else code[kept]
    top = top * size
    with np.errstate(all="ignore"):
        whole = _totals(bottom, code, groups)
        estimate = _totals(top, code, groups) / whole
        own = slice(1) if code is None else code
        powers = power_sums((top - estimate[own] * bottom) / whole[own], bottom / whole[own], code, groups)
        share = _totals(size * size, code, groups) / _totals(size, code, groups) / whole
    return estimate, np.array([len(top)]) if code is None else np.bincount(code, None, groups), powers, share


def _totals(terms: FloatArray, code: IntArray | None, groups: int) -> FloatArray:
    return np.asarray(terms.sum(keepdims=True) if code is None else np.bincount(code, terms, groups), float)


def power_sums(e: FloatArray, b: FloatArray, code: IntArray | None = None, groups: int = 1) -> FloatArray:
    """Σ eᵏ⁻ⁱ bⁱ over each group's users, at [group, k - 1, i]."""
    sums, block = np.zeros((groups, ORDER, ORDER + 1)), max(_BLOCK, 4 * groups)
    for start in range(0, len(e), block):
        part = slice(start, start + block)
        terms = np.ones((ORDER + 1, len(e[part])))
        for k in range(1, ORDER + 1):
            np.multiply(terms[k - 1], b[part], out=terms[k])
            terms[:k] *= e[part]
            if code is None:
                sums[0, k - 1, : k + 1] += terms[: k + 1].sum(axis=1)
            else:
                for i in range(k + 1):
                    sums[:, k - 1, i] += np.bincount(code[part], terms[i], groups)
    return sums
