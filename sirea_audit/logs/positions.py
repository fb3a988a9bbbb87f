"""Each group's rate, had all groups been shown the same mix of positions (direct standardisation)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.outcomes.log.evidence import Arm, row_sums
from sirea_audit.stats import Means


@dataclass(frozen=True, eq=False)
class AtEqualPositions:
    """A row a group. `mix` is its share of impressions at each position, and `rates` its rate there.

    Only the `shared` positions, at which every group was shown something, enter `means`.
    """

    means: Means
    mix: FloatArray
    rates: FloatArray
    shared: BoolArray


def at_equal_positions(arm: Arm, code: IntArray, groups: int, logged: BoolArray) -> AtEqualPositions | None:
    """`code` is each user's group, or -1 to leave them out. Every user weighs the same, as in the rate."""
    code, per_row = code[arm.user], 1 / arm.impressions[arm.user]
    rows = np.flatnonzero(code >= 0)
    users = np.bincount(code[rows], minlength=groups)
    average = sparse.csc_array(
        (per_row[rows] / users[code[rows]], code[rows], np.append(0, np.cumsum(code >= 0))),
        shape=(groups, len(code)),
    )
    mix = average @ arm.shown
    with np.errstate(invalid="ignore"):
        rates = average @ arm.outcomes / mix
    if not (shared := logged & (mix > 0).all(axis=0)).any():
        return None
    common = np.where(shared, users @ mix, 0)
    # An impression weighs the common share of its position over the group's own.
    weight = np.divide(common / common.sum(), mix, out=np.zeros_like(mix), where=shared)
    known_rates = np.where(shared, rates, 0)
    standardised = known_rates @ (common / common.sum())

    size, error = np.zeros((2, len(code)))
    for start in range(0, len(code), 1 << 14):
        part = slice(start, start + (1 << 14))
        own, shown = weight[code[part]], arm.shown[part]
        size[part] = row_sums(own * shown)
        error[part] = row_sums(own * (arm.outcomes[part] - known_rates[code[part]] * shown))
    # The weighted mean of these values, and its linear error, are those of the standardised rate.
    values = standardised[code] + np.divide(error, size, out=np.full(len(code), np.nan), where=size > 0)
    return AtEqualPositions(Means.of(values, size * per_row, code=code, groups=groups), mix, rates, shared)
