"""Means by group, the gap between the best and the worst, and the test of any difference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.stats import TAIL, Estimate, Intervals, Means, Range
from sirea_audit.stats.significance import kruskal_wallis

#: Among many groups, only this many pairs, the likeliest to be the extreme one, get a bound of their own.
MOST_PAIRS = 200


@dataclass(frozen=True)
class Group:
    """`members` are in the data, and `users` of them were tested."""

    members: int
    users: int
    mean: Estimate


@dataclass(frozen=True)
class Comparison:
    """One measure across the groups of one grouping.

    `gap` spans every group with a tested user. It is `None` with fewer than two of those, and has no
    interval while a group is `too_small`. `gap_among_large` leaves those groups out. So with `ratio`.
    """

    groups: Mapping[str, Group]
    unknown: Group
    too_small: tuple[str, ...]
    gap: Estimate | None
    gap_among_large: Estimate | None
    best: str | None
    worst: str | None
    p_value: float | None
    effect_size: float | None
    #: The `large` groups' means.
    means: Means = field(repr=False, compare=False)

    @property
    def large(self) -> list[str]:
        return [name for name, group in self.groups.items() if group.users and name not in self.too_small]

    @property
    def effective_users(self) -> float | None:
        """The number of equal users that the thinnest of the large groups is worth."""
        return float(self.means.effective_users.min()) if self.large else None

    @cached_property
    def ratio_among_large(self) -> Estimate | None:
        return None if self.gap_among_large is None else ratio(self.means).at()

    @property
    def ratio(self) -> Estimate | None:
        """The worst group's mean over the best's."""
        if self.best is None or self.worst is None or not self.too_small:
            return self.ratio_among_large
        worst, best = (self.groups[name].mean.estimate for name in (self.worst, self.best))
        return Estimate(worst / best if best else float("nan"))


def samples(grouping: Grouping, values: FloatArray) -> list[FloatArray]:
    """Each group's values that are not NaN, and last those of the users in no group."""
    tested = np.flatnonzero(~np.isnan(values))
    return [values[tested[part]] for part in grouping.split(tested)]


def group_means(grouping: Grouping, values: FloatArray, weights: FloatArray, within: Range = (0, 1)) -> Means:
    """Each group's mean, and last that of the users in no group."""
    last = len(grouping.names)
    code = np.where(grouping.code < 0, last, grouping.code)
    return Means.of(values, weights, code=code, groups=last + 1, within=within)


def compare(
    grouping: Grouping, values: FloatArray, weights: FloatArray, min_size: int, *, within: Range = (0, 1)
) -> Comparison:
    """`values` has one number a user, `within` this range, or NaN."""
    means = group_means(grouping, values, weights, within)
    intervals, members = means.interval(), [*grouping.members, np.sum(grouping.code < 0)]
    *known, unknown = (Group(int(n), int(means.users[at]), intervals.at(at)) for at, n in enumerate(members))
    groups = dict(zip(grouping.names, known, strict=True))
    too_small = tuple(name for name, g in groups.items() if g.members and g.users < max(min_size, 2))
    large = means[_large(means, min_size)]
    levels = {name: group.mean.estimate for name, group in groups.items() if group.users}
    if len(levels) < 2:
        return Comparison(groups, unknown, too_small, None, None, None, None, None, None, large)
    order = sorted(levels, key=levels.__getitem__)
    among_large = gap(large).at() if len(large.users) > 1 else None
    whole = Estimate(levels[order[-1]] - levels[order[0]]) if too_small else among_large
    test = _kruskal([part for part in samples(grouping, values)[:-1] if len(part)])
    return Comparison(groups, unknown, too_small, whole, among_large, order[-1], order[0], *test, large)


def _large(means: Means, min_size: int) -> IntArray:
    return np.flatnonzero(means.users[:-1] >= max(min_size, 2))


def _kruskal(parts: Sequence[FloatArray]) -> tuple[float, float]:
    """Kruskal and Wallis's p-value, and the effect size ε² = H / (n - 1)."""
    # Rounding keeps equal utilities tied when their sums were taken in different orders.
    parts = [part.round(12) for part in parts]
    pooled = np.concatenate(parts)
    if pooled.min() == pooled.max():
        return 1.0, 0.0
    statistic, p_value = kruskal_wallis(parts)
    return p_value, statistic / (len(pooled) - 1)


def _pairs(means: Means, *, ratios: bool = False) -> tuple[IntArray, IntArray]:
    """The ordered pairs of groups or, of many, those whose own intervals reach and lie furthest apart."""
    first, second = np.nonzero(~np.eye(len(means.users), dtype=bool))
    if len(first) <= MOST_PAIRS:
        return first, second
    own = means.interval()
    ends = np.array([own.lower, own.estimate, own.upper])
    lower, centre, upper = np.log(np.maximum(ends, 1e-300)) if ratios else ends
    apart, below, above = centre[first] - centre[second], centre - lower, upper - centre
    rough = apart + np.hypot(above[first], below[second]), apart - np.hypot(below[first], above[second])
    kept = np.unique([np.argpartition(-end, MOST_PAIRS // 2, axis=0)[: MOST_PAIRS // 2] for end in rough])
    return first[kept], second[kept]


def _shared_tail(means: Means) -> float:
    """Bonferroni's tail, for an end that picks the pair that looks furthest apart."""
    return TAIL / (len(means.users) * (len(means.users) - 1) / 2)


def gap(means: Means) -> Intervals:
    """The highest mean less the lowest, along the first axis.

    The upper end is the largest of the pairs' own bounds: one of those pairs is the true extreme, so it
    needs no correction (Berger's intersection-union argument).
    """
    high, low = (means[side] for side in _pairs(means))
    own = high.minus(low)
    shared = own if len(means.users) == 2 else high.minus(low, _shared_tail(means))
    return Intervals(np.ptp(means.estimate, axis=0), np.maximum(shared.lower.max(0), 0), own.upper.max(0))


def ratio(means: Means) -> Intervals:
    """The lowest mean over the highest, with the ends that `gap` explains. NaN if every mean is 0."""
    high, low = (means[side] for side in _pairs(means, ratios=True))
    own = low.over(high)
    shared = own if len(means.users) == 2 else low.over(high, _shared_tail(means))
    with np.errstate(invalid="ignore"):
        value = means.estimate.min(0) / means.estimate.max(0)
    return Intervals(value, own.lower.min(0), np.minimum(shared.upper.min(0), 1))


def widening(
    grouping: Grouping, now: FloatArray, before: FloatArray, weights: FloatArray, min_size: int
) -> Estimate | None:
    """How much wider the large groups' gap is in `now` than in `before`, paired by user."""
    change = group_means(grouping, now - before, weights, (-1, 1))
    if len(large := _large(change, min_size)) < 2:
        return None
    new, old = (group_means(grouping, values, weights)[large] for values in (now, before))
    return gap_change(new, old, change[large]).at()


def gap_change(new: Means, old: Means, change: Means) -> Intervals:
    """The new gap less the old. `change` holds the groups' means of each user's new value less their old.

    Whichever pair of groups makes the new gap, the widening is at most that pair's own change, and at
    most that pair's new difference less the old gap. The smaller bound is taken, so the two share the 2.5%.
    """
    new_gap, old_gap = gap(new), gap(old)

    def at_most(means: Means, other_gap: Intervals, *, grew: bool) -> FloatArray:
        high, low = _pairs(means)
        paired = change[high].minus(change[low], 0.02)
        apart = means[high].minus(means[low], 0.005).upper - other_gap.lower
        return np.asarray(np.minimum(paired.upper if grew else -paired.lower, apart).max(0))

    estimate = new_gap.estimate - old_gap.estimate
    lower, upper = -at_most(old, new_gap, grew=False), at_most(new, old_gap, grew=True)
    return Intervals(estimate, np.minimum(lower, estimate) + 0.0, np.maximum(upper, estimate))
