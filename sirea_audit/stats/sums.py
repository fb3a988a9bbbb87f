"""A sample of users, reduced to the few sums that its interval needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.stats.saddlepoint import ORDER

if TYPE_CHECKING:
    from scipy import sparse

Values: TypeAlias = FloatArray | IntArray | BoolArray
UserValues: TypeAlias = "Values | sparse.csr_array[Any]"

#: Users are summed in blocks that stay in the processor's cache.
_BLOCK = 1 << 14
_ENTRIES = 1 << 17


@dataclass(frozen=True, eq=False)
class PowerSums:
    """By group and column: Σwx / Σwy, its users, `power_sums`, and Σw² / Σw as a share of Σwy."""

    estimate: FloatArray
    users: IntArray
    powers: FloatArray
    imagined_share: FloatArray

    @classmethod
    def of(
        cls,
        x: UserValues,
        y: "UserValues | None",
        weights: Values | None,
        code: IntArray | None,
        groups: int | None,
    ) -> "PowerSums":
        """`y` is 1 for everyone if it is `None`."""
        if code is not None and groups is None:
            groups = int(code.max(initial=-1)) + 1
        count = 1 if code is None else groups or 0
        shape = (*(() if code is None else (count,)), *x.shape[1:])
        size = np.ones(x.shape[0]) if weights is None else np.asarray(weights, np.float64)
        if code is not None:
            size = np.where(code < 0, 0, size)
        with np.errstate(all="ignore"):
            if hasattr(x, "tocoo"):
                parts = _sparse(x, y, size, np.zeros(len(size), np.intp) if code is None else code, count)
            else:
                parts = _dense(x, y, size, code, count)
        estimate, users, powers, share = parts
        powers = powers.reshape(*shape, ORDER, ORDER + 1)
        return cls(estimate.reshape(shape), users.reshape(shape), powers, share.reshape(shape))


_Parts: TypeAlias = tuple[FloatArray, IntArray, FloatArray, FloatArray]


def _dense(x: Any, y: Any, size: FloatArray, code: IntArray | None, groups: int) -> _Parts:
    xs = np.asarray(x).T if x.ndim > 1 else np.asarray(x)[None]
    ys = [None] * len(xs) if y is None else np.broadcast_to(np.asarray(y).T, xs.shape)
    estimate, share = np.empty((2, groups, len(xs)))
    users, powers = np.empty(estimate.shape, np.intp), np.empty((*estimate.shape, ORDER, ORDER + 1))
    alike = y is None and code is None and len(size) > _BLOCK and 0 < size.min() == size.max()
    for at, (top, bottom) in enumerate(zip(xs, ys, strict=True)):
        mean = top.mean(dtype=np.float64) if alike else np.float64(np.nan)
        if not np.isnan(mean):
            column = _even_column(top, mean)
        else:
            column = _column(top * size, size if bottom is None else bottom * size, size, code, groups)
        estimate[:, at], users[:, at], powers[:, at], share[:, at] = column
    return estimate, users, powers, share


def _even_column(values: Values, mean: np.float64) -> _Parts:
    """Users of equal weight need only the central moments."""
    users, powers, e = len(values), np.zeros((1, ORDER, ORDER + 1)), values - mean
    square = e * e
    moments = np.array([users, 0, e @ e, square @ e, square @ square, (square * e) @ square])
    for k in range(1, ORDER + 1):
        powers[0, k - 1, : k + 1] = moments[k::-1] / float(users) ** k
    return np.array([mean]), np.array([users]), powers, np.array([1 / users])


def _column(
    top: FloatArray, bottom: FloatArray, size: FloatArray, code: IntArray | None, groups: int
) -> _Parts:
    kept = ~np.isnan(top + bottom) & (size > 0)
    if not kept.all():
        top, bottom, size, code = top[kept], bottom[kept], size[kept], None if code is None else code[kept]
    whole = _totals(bottom, code, groups)
    estimate = _totals(top, code, groups) / whole
    group = slice(1) if code is None else code
    powers = power_sums((top - estimate[group] * bottom) / whole[group], bottom / whole[group], code, groups)
    share = _totals(size * size, code, groups) / _totals(size, code, groups) / whole
    return estimate, np.array([len(top)]) if code is None else np.bincount(code, None, groups), powers, share


def _sparse(x: Any, y: Any, size: FloatArray, code: IntArray, groups: int) -> _Parts:
    """Only the stored entries are visited: the users without one differ by their weights alone."""
    columns, tested, cells = x.shape[1], size > 0, groups * x.shape[1]
    totals = np.stack([_totals(size[tested] ** k, code[tested], groups) for k in range(ORDER + 1)], axis=1)
    totals = totals.repeat(columns, axis=0)
    # A complex sum puts both matrices on one pattern.
    both = (x if y is None else x + 1j * y).tocsr()

    def entries() -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        """Some users at a time, so that the working memory stays small."""
        step = max(1, len(size) * max(_ENTRIES, 4 * cells) // max(both.nnz, 1))
        for start in range(0, len(size), step):
            ends = both.indptr[start : start + step + 1]
            weight, group = (
                np.repeat(of_user[start : start + step], np.diff(ends)) for of_user in (size, code)
            )
            column, values = both.indices[ends[0] : ends[-1]], both.data[ends[0] : ends[-1]]
            kept = weight > 0
            if not kept.all():
                weight, group, column, values = weight[kept], group[kept], column[kept], values[kept]
            cell = group.astype(np.intp) * columns + column
            yield cell, weight * values.real, np.asarray(weight if y is None else weight * values.imag)

    tops, bottoms, powers = np.zeros(cells), np.zeros(cells), np.zeros((cells, ORDER, ORDER + 1))
    for cell, top, bottom in entries():
        tops += _totals(top, cell, cells)
        bottoms += _totals(bottom, cell, cells)
    whole = totals[:, 1] if y is None else bottoms
    estimate = tops / whole
    for cell, top, bottom in entries():
        scale = whole[cell]
        powers += power_sums((top - estimate[cell] * bottom) / scale, bottom / scale, cell, cells)
    if y is None:
        for k in range(1, ORDER + 1):
            absent = np.maximum(totals[:, k] / whole**k - powers[:, k - 1, k], 0)
            powers[:, k - 1, : k + 1] += absent[:, None] * (-estimate[:, None]) ** np.arange(k, -1, -1)
    return estimate, totals[:, 0].astype(np.intp), powers, totals[:, 2] / totals[:, 1] / whole


def _totals(terms: FloatArray, code: IntArray | None, groups: int) -> FloatArray:
    return np.asarray(terms.sum(keepdims=True) if code is None else np.bincount(code, terms, groups), float)


def power_sums(e: FloatArray, b: FloatArray, code: IntArray | None = None, groups: int = 1) -> FloatArray:
    """Σ eᵏ⁻ⁱ bⁱ over each group's users, at [group, k - 1, i]."""
    sums, block = np.zeros((groups, ORDER, ORDER + 1)), max(_BLOCK, 4 * groups)
    for start in range(0, len(e), block):
        part: slice | IntArray = slice(start, start + block)
        firsts = np.zeros(1, np.intp)
        present: IntArray = firsts
        if code is not None:
            # In the order of their groups, the users are summed several times as fast as by `bincount`.
            part = start + np.argsort(code[part].astype(np.min_scalar_type(groups)), kind="stable")
            firsts = np.flatnonzero(np.diff(code[part], prepend=-1))
            present = code[part][firsts]
        errors, shares = e[part], b[part]
        terms = np.ones((ORDER + 1, len(errors)))
        for k in range(1, ORDER + 1):
            np.multiply(terms[k - 1], shares, out=terms[k])
            terms[:k] *= errors
            sums[present, k - 1, : k + 1] += np.add.reduceat(terms[: k + 1], firsts, axis=1).T
    return sums
