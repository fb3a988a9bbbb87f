"""Each group's rate, had all groups been shown the same mix of positions (direct standardisation)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.stats import Means

#: Where each band of positions starts. Attention falls slowly far down a page, so those are pooled.
POSITION_STARTS = (*range(22), 26, 31, 41, 51, 76, 101, 201)
POSITIONS = (
    *(str(low) if high == low + 1 else f"{low}-{high - 1}" for low, high in pairwise(POSITION_STARTS)),
    f"{POSITION_STARTS[-1]}+",
    "not logged",
)
_BLOCK = 1 << 14


@dataclass(frozen=True, eq=False)
class ByPosition:
    """`shown` and `outcomes` have a row for each of `user`, and a column for each band of positions.

    A band that is not `logged` holds the impressions that have no position.
    """

    user: IntArray
    shown: IntArray | FloatArray
    outcomes: FloatArray
    logged: BoolArray


@dataclass(frozen=True, eq=False)
class AtEqualPositions:
    """A row a group. `mix` is its share of impressions at each position, and `rates` its rate there.

    Only the `shared` positions, at which every group was shown something, enter `means`.
    """

    means: Means
    mix: FloatArray
    rates: FloatArray
    shared: BoolArray


def at_equal_positions(counts: ByPosition, code: IntArray, groups: int) -> AtEqualPositions | None:
    """`code` is each user's group, or -1 to leave them out. Every user weighs the same, as in the rate."""
    code = code[counts.user]
    per_row = 1 / _row_sums(counts.shown)
    rows = np.flatnonzero(code >= 0)
    users = np.bincount(code[rows], minlength=groups)
    average = sparse.csc_array(
        (per_row[rows] / users[code[rows]], code[rows], np.append(0, np.cumsum(code >= 0))),
        shape=(groups, len(code)),
    )
    # In blocks, so that the tables are never copied whole.
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(code), _BLOCK)]
    mix = np.sum([average[:, part] @ counts.shown[part] for part in blocks], axis=0)
    hits = np.sum([average[:, part] @ counts.outcomes[part] for part in blocks], axis=0)
    with np.errstate(invalid="ignore"):
        rates = hits / mix
    shared = counts.logged & (mix > 0).all(axis=0)
    if not shared.any():
        return None
    common = np.where(shared, users @ mix, 0)
    # An impression weighs the common share of its position over the group's own.
    weight = np.divide(common / common.sum(), mix, out=np.zeros_like(mix), where=shared)
    known_rates = np.where(shared, rates, 0)
    standardised = known_rates @ (common / common.sum())

    size, error = np.zeros((2, len(code)))
    for part in blocks:
        weights, shown = weight.take(code[part], axis=0), counts.shown[part]
        size[part] = _row_sums(weights * shown)
        expected = known_rates.take(code[part], axis=0) * shown
        error[part] = _row_sums(weights * (counts.outcomes[part] - expected))
    # The weighted mean of these values, and its linear error, are those of the standardised rate.
    values = standardised[code] + np.divide(error, size, out=np.full(len(code), np.nan), where=size > 0)
    return AtEqualPositions(Means.of(values, size * per_row, code=code, groups=groups), mix, rates, shared)


def _row_sums(table: FloatArray | IntArray) -> FloatArray:
    """`einsum` adds short rows several times as fast as `sum` does."""
    return np.asarray(np.einsum("ij->i", table), dtype=np.float64)
