"""The extremes of several means: their gap, their ratio, and how far each moves between two models.

Every function compares along the first axis of its `Means`.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.stats.joint import PairedUsers, Reaches, joint_fall
from sirea_audit.stats.means import TAIL, Intervals, Means

#: Among many means, only this many pairs, the likeliest to be the extreme one, get a bound of their own.
MOST_PAIRS = 200
#: A change has two bounds: one pairs the models by user, and one takes them apart. They share the 2.5%.
#: A blend of the two is seldom wrong unless the paired one is, so it has the whole tail.
PAIRED, APART = 0.02, 0.005
#: Ratios are bounded this many at a time, which keeps the working memory small.
BATCH = 10_000


def gap(means: Means) -> Intervals:
    """The highest mean less the lowest.

    The upper end is the largest of the pairs' own bounds: one of those pairs is the true extreme, so it
    needs no correction (Berger's intersection-union argument). The lower end picks the pair that looks
    furthest apart, so it has Bonferroni's.
    """
    high, low = (means[side] for side in _pairs(means))
    plain = high.minus(low)
    corrected = plain if len(means.users) == 2 else high.minus(low, tail_of_all_pairs(len(means.users)))
    return Intervals(
        np.ptp(means.estimate, axis=0), np.maximum(corrected.lower.max(0), 0), plain.upper.max(0)
    )


def ratio(means: Means) -> Intervals:
    """The lowest mean over the highest, with the ends that `gap` explains. NaN if every mean is 0."""
    high, low = (means[side] for side in _pairs(means, ratios=True))
    plain = low.over(high)
    corrected = plain if len(means.users) == 2 else low.over(high, tail_of_all_pairs(len(means.users)))
    with np.errstate(invalid="ignore"):
        value = means.estimate.min(0) / means.estimate.max(0)
    return Intervals(value, plain.lower.min(0), np.minimum(corrected.upper.min(0), 1))


def tail_of_all_pairs(count: int) -> float:
    """Bonferroni's tail for an end that is picked from all pairs of so many means."""
    return TAIL / (count * (count - 1) / 2)


def _pairs(means: Means, *, ratios: bool = False) -> tuple[IntArray, IntArray]:
    """The ordered pairs of means or, of many, those whose own intervals reach and lie furthest apart."""
    first, second = np.nonzero(~np.eye(len(means.users), dtype=bool))
    if len(first) <= MOST_PAIRS:
        return first, second
    ends = means.interval().stacked()
    centre, lower, upper = np.log(np.maximum(ends, 1e-300)) if ratios else ends
    apart = centre[first] - centre[second]
    below, above = centre - lower, upper - centre
    rough = apart + np.hypot(above[first], below[second]), apart - np.hypot(below[first], above[second])
    kept = np.unique([np.argpartition(-end, MOST_PAIRS // 2, axis=0)[: MOST_PAIRS // 2] for end in rough])
    return first[kept], second[kept]


def gap_change(new: Means, old: Means, users: PairedUsers) -> Intervals:
    """The new gap less the old.

    Whichever pair of groups makes the new gap, the widening is at most that pair's own change, and at
    most that pair's new difference less the old gap, whether the two are bounded jointly or one by one.
    The smallest of the bounds is taken.
    """
    new_gap, old_gap, change = gap(new), gap(old), users.change()
    paired = _differences(change, PAIRED)
    worsening = [
        -paired.lower,
        joint_fall(new, old, change, TAIL, blend=users.blended_change()),
        joint_fall(new, old, change, APART),
        -_differences(new, APART).lower - old_gap.lower,
    ]
    recovery = [
        paired.upper,
        joint_fall(old, new, change, APART, backwards=True),
        -_differences(old, APART).lower - new_gap.lower,
    ]
    estimate = new_gap.estimate - old_gap.estimate
    return _of_worst_pair(estimate, worsening=np.min(worsening, axis=0), recovery=np.min(recovery, axis=0))


def ratio_drop(new: Means, old: Means, users: PairedUsers) -> Intervals:
    """The old ratio less the new, by the bounds of `gap_change` on the means' logarithms."""
    lift = users.lift()
    lower_now, lower_before = (_ratios(means, APART).lower for means in (new, old))
    changes = jointly(_ratios(lift, PAIRED), new, old, lift)
    blended = joint_fall(new, old, lift, TAIL, blend=users.blended_lift(old), logs=True)
    changes = replace(changes, lower=np.fmax(changes.lower, np.exp(-blended)))
    return lowest_drop(ratio(new), ratio(old), lower_now, lower_before, changes)


def jointly(changes: Intervals, new: Means, old: Means, lift: Means) -> Intervals:
    """The ratios' paired `changes`, for `lowest_drop`, tightened by the joint bound.

    A ratio that was well above the lowest may fall by more than its own change can rule out, and still be
    shown to lie above where the lowest was.
    """
    fall = joint_fall(new, old, lift, APART, logs=True)
    rise = joint_fall(old, new, lift, APART, logs=True, backwards=True)
    return Intervals(
        changes.estimate, np.fmax(changes.lower, np.exp(-fall)), np.fmin(changes.upper, np.exp(rise))
    )


def lowest_drop(
    now: Intervals, before: Intervals, lower_now: FloatArray, lower_before: FloatArray, changes: Intervals
) -> Intervals:
    """`before` less `now`, each the lowest of ratios whose own lower ends and paired `changes` are given.

    Whichever ratio is the lowest now, it was no lower than `before`. So the drop is at most what that
    ratio's own change would take from `before`, and at most `before` less that ratio's lower end.
    """

    def at_most(start: Intervals, end: FloatArray, factor: FloatArray) -> FloatArray:
        factor = np.nan_to_num(factor, posinf=1e9)
        paired = np.maximum(*(level - np.minimum(level * factor, 1) for level in (start.lower, start.upper)))
        return np.asarray(np.fmin(paired, start.upper - end))

    with np.errstate(divide="ignore", over="ignore"):
        recovery = at_most(now, lower_before, 1 / changes.upper)
    worsening = at_most(before, lower_now, changes.lower)
    return _of_worst_pair(before.estimate - now.estimate, worsening=worsening, recovery=recovery)


def _of_worst_pair(estimate: FloatArray, *, worsening: FloatArray, recovery: FloatArray) -> Intervals:
    """From each pair's upper bounds on the change, and on its reverse. One pair is the true extreme."""
    pairs = ~np.eye(len(worsening), dtype=bool)
    lower, upper = -recovery[pairs].max(axis=0), worsening[pairs].max(axis=0)
    return Intervals(np.asarray(estimate), np.minimum(lower, estimate) + 0.0, np.maximum(upper, estimate))


def _differences(means: Means, tail: float) -> Intervals:
    """Each mean less every other. Of many, the pairs' intervals are put together from the means' own."""
    if math.perm(len(means.users), 2) > MOST_PAIRS:
        return Reaches.of(means, tail).differences()
    return means[:, None].minus(means[None], tail)


def _ratios(means: Means, tail: float) -> Intervals:
    """The same for each mean over every other."""
    if math.perm(len(means.users), 2) > MOST_PAIRS:
        with np.errstate(over="ignore"):
            return Intervals(*np.exp(Reaches.of(means, tail, logs=True).differences().stacked()))
    columns = means if means.estimate.ndim > 1 else means[:, None]
    ratios = all_ratios(columns, np.arange(columns.estimate.shape[1]), tail).stacked()
    return Intervals(*ratios.reshape(3, len(means.users), *means.estimate.shape))


def all_ratios(means: Means, columns: IntArray, tail: float) -> Intervals:
    """Each row's mean over every other's, in these columns, as arrays of (row, other row, column)."""

    def bound(first: IntArray, second: IntArray) -> Intervals:
        return means[first[:, None], columns].over(means[second[:, None], columns], tail)

    return mirrored(bound, len(means.estimate), len(columns), max(1, BATCH // max(len(columns), 1)))


def mirrored(
    bound: Callable[[IntArray, IntArray], Intervals], rows: int, columns: int, batch: int
) -> Intervals:
    """The ratios of all pairs of rows, from those of each pair in one order. A row is 1 to itself."""
    whole = np.ones((3, rows, rows, columns))
    pairs = np.array(np.triu_indices(rows, 1))
    for start in range(0, pairs.shape[1] if columns else 0, batch):
        first, second = pairs[:, start : start + batch]
        ratios = bound(first, second)
        lower = np.nan_to_num(ratios.lower)
        upper = np.where(np.isnan(ratios.upper), np.inf, ratios.upper)
        whole[:, first, second] = ratios.estimate, lower, upper
        with np.errstate(divide="ignore"):
            whole[:, second, first] = 1 / ratios.estimate, 1 / upper, 1 / lower
    return Intervals(*whole)
