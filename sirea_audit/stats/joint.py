"""A joint bound on how far the lowest difference between groups falls, from one model to another.

Groups hold different users, so the reaches of their intervals add as a root of squares (Zou's MOVER). That
takes three intervals a group, however many pairs there are.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.stats.means import Intervals, Means

#: Stands for a mean of 0, which has no logarithm.
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Reaches:
    """Each group's figure, and how far its interval reaches either side. Groups lie along the first axis."""

    centre: FloatArray
    below: FloatArray
    above: FloatArray

    @classmethod
    def of(cls, intervals: Intervals, *, logs: bool = False) -> Self:
        ends = intervals.stacked()
        centre, lower, upper = np.log(np.maximum(ends, _TINY)) if logs else ends
        return cls(centre, centre - lower, upper - centre)

    def negated(self) -> Self:
        return type(self)(-self.centre, self.above, self.below)

    def differences(self) -> Intervals:
        """Each group's figure less every other's."""
        difference, below = self.centre[:, None] - self.centre, np.hypot(self.below[:, None], self.above)
        return Intervals(difference, difference - below, difference + below.swapaxes(0, 1))


def joint_bounds(
    new: Means, old: Means, change: Means, tail: float, *, logs: bool = False
) -> tuple[FloatArray, FloatArray]:
    """`_fall` from the old model to the new, and back. With `logs`, `change` holds ratios of new to old."""
    with np.errstate(invalid="ignore"):
        now, before, moved = (Reaches.of(means.interval(tail), logs=logs) for means in (new, old, change))
        return _fall(now, before, moved, tail), _fall(before, now, moved.negated(), tail)


def _fall(new: Reaches, old: Reaches, change: Reaches, tail: float) -> FloatArray:
    """For each pair of groups, an upper bound on the lowest old difference less that pair's new one.

    Any one old pair bounds the lowest. The pair with the least upper end is chosen, and pays Bonferroni's
    penalty for that choice. Where it has a group on the same side as the new pair, that group's two
    errors mostly cancel, and only its paired `change` is uncertain. Where it has one on the opposite side,
    they add up.
    """
    groups, shape = len(old.centre), old.centre.shape[1:]
    row = np.arange(groups).reshape(-1, *(1 for _ in shape))
    earlier = old.differences()
    penalty = (special.ndtri(tail / math.comb(groups, 2)) / special.ndtri(tail) - 1) * (
        earlier.upper - earlier.estimate
    )
    candidates = np.where(row[:, None] == row, np.inf, earlier.upper + penalty)
    chosen = np.asarray(candidates.reshape(-1, *shape).argmin(axis=0))
    low, high = np.divmod(chosen, groups)
    start = _taken((earlier.estimate + penalty).reshape(-1, *shape), chosen)

    low_side = np.where(row == low, change.below, np.hypot(_taken(old.above, low), new.below))[:, None]
    high_side = np.where(row == high, change.above, np.hypot(_taken(old.below, high), new.above))
    is_crossed = (row == high)[:, None] | (row == low)
    reach = np.where(is_crossed, low_side + high_side, np.hypot(low_side, high_side))
    return np.asarray(start - new.differences().estimate + reach)


def _taken(values: FloatArray, index: IntArray) -> FloatArray:
    return np.take_along_axis(values, np.asarray(index)[None], axis=0)
