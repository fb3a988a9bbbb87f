"""Each group's rate, had all groups been shown the same mix of positions (direct standardisation)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.stats import Means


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
    mix = average @ counts.shown
    with np.errstate(invalid="ignore"):
        rates = average @ counts.outcomes / mix
    shared = counts.logged & (mix > 0).all(axis=0)
    if not shared.any():
        return None
    common = np.where(shared, users @ mix, 0)
    # An impression weighs the common share of its position over the group's own.
    weight = np.divide(common / common.sum(), mix, out=np.zeros_like(mix), where=shared)
    known_rates = np.where(shared, rates, 0)
    standardised = known_rates @ (common / common.sum())

    size, error = np.zeros((2, len(code)))
    for start in range(0, len(code), 1 << 14):
        part = slice(start, start + (1 << 14))
        weights, shown = weight[code[part]], counts.shown[part]
        size[part] = _row_sums(weights * shown)
        error[part] = _row_sums(weights * (counts.outcomes[part] - known_rates[code[part]] * shown))
    # The weighted mean of these values, and its linear error, are those of the standardised rate.
    values = standardised[code] + np.divide(error, size, out=np.full(len(code), np.nan), where=size > 0)
    return AtEqualPositions(Means.of(values, size * per_row, code=code, groups=groups), mix, rates, shared)


def _row_sums(table: FloatArray | IntArray) -> FloatArray:
    """`einsum` adds short rows several times as fast as `sum` does."""
    return np.asarray(np.einsum("ij->i", table), dtype=np.float64)
