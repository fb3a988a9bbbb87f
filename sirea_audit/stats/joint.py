"""A joint bound on how far the lowest difference between groups falls, from one model to another.

Where groups hold different users, their intervals' reaches add as a root of squares (Zou's MOVER). That
takes three intervals a group, however many pairs there are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.stats.means import Intervals, Means

#: Stands for a mean of 0, which has no logarithm.
_TINY = 1e-12
#: In a blend, the weight of the old extreme. The rest is the group's own old mean.
_BLEND = 0.25


@dataclass(frozen=True, eq=False)
class Reaches:
    """Each group's figure, and how far its interval reaches either side. Groups lie along the first axis."""

    centre: FloatArray
    below: FloatArray
    above: FloatArray
    add: np.ufunc

    @classmethod
    def of(cls, means: Means, tail: float, *, logs: bool = False) -> Self:
        ends = means.interval(tail).stacked()
        centre, lower, upper = np.log(np.maximum(ends, _TINY)) if logs else ends
        return cls(centre, centre - lower, upper - centre, means.add_reaches)

    def negated(self) -> Self:
        return type(self)(-self.centre, self.above, self.below, self.add)

    def differences(self) -> Intervals:
        """Each group's figure less every other's."""
        difference, below = self.centre[:, None] - self.centre, self.add(self.below[:, None], self.above)
        return Intervals(difference, difference - below, difference + below.swapaxes(0, 1))


@dataclass(frozen=True, eq=False)
class PairedUsers:
    """The same users' values under two models. `means_of` takes the arguments of `Grouping.means`."""

    new: FloatArray
    old: FloatArray
    means_of: Callable[..., Means]

    def change(self) -> Means:
        return self.means_of(self.new - self.old, within=(-1, 1))

    def lift(self) -> Means:
        return self.means_of(self.new, over=self.old)

    def blended_change(self) -> tuple[Means, float]:
        """The new mean less the group's own part of a blend, and the weight of the other part."""
        return self.means_of(self.new - (1 - _BLEND) * self.old, within=(_BLEND - 1, 1)), _BLEND

    def blended_lift(self, old: Means) -> tuple[Means, FloatArray]:
        """The same for logarithms.

        Drawing old values towards a constant gives them less weight in a ratio.
        """
        constant = _BLEND * float(np.nanmean(self.old))
        base = ((1 - _BLEND) * self.old + constant) / (1 - _BLEND + constant)
        return self.means_of(self.new, over=base), constant / ((1 - _BLEND) * old.estimate + constant)


def joint_fall(
    new: Means,
    old: Means,
    change: Means,
    tail: float,
    *,
    blend: tuple[Means, FloatArray | float] | None = None,
    logs: bool = False,
    backwards: bool = False,
) -> FloatArray:
    """For each pair of groups, an upper bound on the lowest old difference less that pair's new one.

    Any group's old mean bounds the lowest from above, and any bounds the highest from below. So each side
    of the pair is compared with the old group that bounds it best, at Bonferroni's penalty for that
    choice. Where that is the same group, the two errors mostly cancel, and only its paired `change` is
    uncertain. Where it is the pair's other group, they add up.

    A weighted mean of that old group's and the side's own is a bound too. Such a `blend` keeps most of what
    pairing gains, and still credits a small group for having been above the lowest. With one, each side
    takes the blend or its paired change, whichever bounds it better.

    With `logs`, `change` holds ratios of new to old. With `backwards`, it is of the old from the new.
    """
    with np.errstate(invalid="ignore"):
        now, before, moved = (Reaches.of(means, tail, logs=logs) for means in (new, old, change))
        if backwards:
            moved = moved.negated()
        choices = [(now, np.asarray(1.0))]
        if blend is not None:
            choices = [
                (Reaches.of(blend[0], tail, logs=logs), np.asarray(blend[1])),
                (moved, np.asarray(0.0)),
            ]
        lows, highs = [], []
        for own, weight in choices:
            own = replace(own, centre=now.centre - (1 - weight) * before.centre)
            lows.append(_side(own, before, moved, weight, tail))
            highs.append(_side(own.negated(), before.negated(), moved.negated(), weight, tail))
        return np.asarray(np.fmin.reduce([_of_pairs(low, high, now.add) for low in lows for high in highs]))


class _Side(NamedTuple):
    """How far each group now lies under the lowest old mean, that figure's reach, and the lowest's group."""

    fall: FloatArray
    reach: FloatArray
    is_chosen: BoolArray


def _of_pairs(low: _Side, high: _Side, add: np.ufunc) -> FloatArray:
    """Where one side is compared with the other's group, they share users, and their reaches add in full."""
    is_crossed = high.is_chosen[:, None] | low.is_chosen
    reaches = low.reach[:, None], high.reach
    return np.asarray(low.fall[:, None] + high.fall + np.where(is_crossed, np.add(*reaches), add(*reaches)))


def _side(own: Reaches, old: Reaches, change: Reaches, weight: FloatArray, tail: float) -> _Side:
    groups = len(old.centre)
    penalty = (special.ndtri(tail / groups) / special.ndtri(tail) - 1) * old.above
    chosen = (old.centre + penalty + old.above).argmin(axis=0, keepdims=True)
    lowest, reach = (
        np.take_along_axis(values, chosen, axis=0) for values in (old.centre + penalty, old.above)
    )
    is_chosen = np.indices(old.centre.shape)[0] == chosen
    fall = np.where(is_chosen, weight * penalty - change.centre, weight * lowest - own.centre)
    above = np.where(is_chosen, change.below, old.add(weight * reach, own.below))
    return _Side(fall, above, is_chosen)
