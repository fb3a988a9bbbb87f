"""Means by group, the gap between the best and the worst, and the test of any difference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from sirea_audit.arrays import FloatArray
from sirea_audit.core.grouping import Grouping
from sirea_audit.estimate import Estimate, bounded, from_influences, unseen_share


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
    interval while a group is `too_small`. `gap_among_large` leaves those groups out.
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

    @property
    def large(self) -> list[str]:
        return [name for name, group in self.groups.items() if group.users and name not in self.too_small]


def weighted_mean(values: FloatArray, weights: FloatArray) -> Estimate:
    """The mean of one value a user, with its interval. NaN if there is no user."""
    if len(values) == 0:
        return Estimate(float("nan"))
    mean = float(np.average(values, weights=weights))
    return from_influences(mean, (values - mean) * weights / weights.sum())


def unit_mean(values: FloatArray, weights: FloatArray) -> Estimate:
    """The mean of values from 0 to 1. A sample that happens not to vary does not get an empty interval."""
    mean = weighted_mean(values, weights)
    if mean.lower is None or mean.upper is None:
        return mean
    centre, missed = mean.estimate, unseen_share(len(values))
    if np.ptp(values) < 1e-12:
        return Estimate(centre, centre * (1 - missed), centre + (1 - centre) * missed)
    return bounded(Estimate(centre, min(mean.lower, 1 - missed), max(mean.upper, missed)), 0, 1)


def samples(grouping: Grouping, values: FloatArray) -> list[FloatArray]:
    """Each group's values that are not NaN, and last those of the users in no group."""
    tested = np.flatnonzero(~np.isnan(values))
    return [values[tested[part]] for part in grouping.split(tested)]


def compare(
    grouping: Grouping, values: FloatArray, weights: FloatArray, min_size: int, *, unit: bool = True
) -> Comparison:
    """`values` has one number a user, or NaN. `unit` says that they lie from 0 to 1."""
    parts, shares = samples(grouping, values), samples(grouping, np.where(np.isnan(values), np.nan, weights))
    members = [*grouping.members, np.sum(grouping.code < 0)]
    *known, unknown = (
        Group(int(size), len(part), (unit_mean if unit else weighted_mean)(part, share))
        for size, part, share in zip(members, parts, shares, strict=True)
    )
    groups = dict(zip(grouping.names, known, strict=True))
    too_small = tuple(name for name, g in groups.items() if g.members and g.users < max(min_size, 2))
    means = {name: group.mean.estimate for name, group in groups.items() if group.users}
    if len(means) < 2:
        return Comparison(groups, unknown, too_small, None, None, None, None, None, None)
    order = sorted(means, key=means.__getitem__)
    large = [groups[name] for name in means if name not in too_small]
    among_large = bounded(gap(large), 0, 1) if len(large) > 1 else None
    whole = Estimate(means[order[-1]] - means[order[0]]) if too_small else among_large
    test = _kruskal([part for part in parts[:-1] if len(part)])
    return Comparison(groups, unknown, too_small, whole, among_large, order[-1], order[0], *test)


def _kruskal(parts: Sequence[FloatArray]) -> tuple[float, float]:
    """Kruskal and Wallis's p-value, and the effect size ε² = H / (n - 1)."""
    # Rounding keeps equal utilities tied when their sums were taken in different orders.
    parts = [part.round(12) for part in parts]
    pooled = np.concatenate(parts)
    if pooled.min() == pooled.max():
        return 1.0, 0.0
    test = stats.kruskal(*parts)
    return float(test.pvalue), float(test.statistic) / (len(pooled) - 1)


def _pair_bounds(groups: Sequence[Group], tail: float = 0.025) -> FloatArray:
    """Upper bounds on row's mean less column's, each wrong with chance `tail` (Zou's MOVER)."""
    mean, lower, upper = np.array([(g.mean.estimate, g.mean.lower, g.mean.upper) for g in groups], float).T
    freedom = np.array([group.users - 1 for group in groups])
    stretch = special.stdtrit(freedom, 1 - tail) / special.stdtrit(freedom, 0.975)
    reach = np.hypot(((upper - mean) * stretch)[:, None], (mean - lower) * stretch)
    bounds: FloatArray = mean[:, None] - mean + reach
    np.fill_diagonal(bounds, np.nan)
    return bounds


def gap(groups: Sequence[Group]) -> Estimate:
    """The highest mean less the lowest.

    The upper end is the largest of the pairs' own bounds: one of those pairs is the true extreme, so it
    needs no correction (Berger's intersection-union argument). The lower end picks the pair that looks
    widest, and so takes Bonferroni's correction for all the pairs.
    """
    means = [group.mean.estimate for group in groups]
    pairs = len(groups) * (len(groups) - 1) / 2
    lower = -float(np.nanmin(_pair_bounds(groups, 0.025 / pairs)))
    return Estimate(max(means) - min(means), max(lower, 0.0), float(np.nanmax(_pair_bounds(groups))))


def widening(
    grouping: Grouping, now: FloatArray, before: FloatArray, weights: FloatArray, min_size: int
) -> Estimate | None:
    """How much wider the large groups' gap is in `now` than in `before`, paired by user.

    Whichever pair of groups makes the new gap, the widening is at most that pair's own change, and at
    most that pair's new difference less the old gap. The smaller bound is taken, so the two share the 2.5%.
    """
    new, old = compare(grouping, now, weights, min_size), compare(grouping, before, weights, min_size)
    change = compare(grouping, now - before, weights, min_size, unit=False)
    if new.gap_among_large is None or old.gap_among_large is None:
        return None
    changes = _pair_bounds([change.groups[name] for name in new.large], 0.02)

    def at_most(first: Comparison, second: Estimate, paired: FloatArray) -> float:
        apart = _pair_bounds([first.groups[name] for name in new.large], 0.005) - (second.lower or 0.0)
        return float(np.nanmax(np.minimum(paired, apart)))

    estimate = new.gap_among_large.estimate - old.gap_among_large.estimate
    lower, upper = -at_most(old, new.gap_among_large, changes.T), at_most(new, old.gap_among_large, changes)
    return Estimate(estimate, min(lower, estimate) + 0.0, max(upper, estimate))
