"""How far the lowest of several ratios falls from one model to another, paired by user."""

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.outcomes.comparison import group_means, ratio
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.shares import between
from sirea_audit.stats import Estimate, Intervals, Means

#: The 2.5% of one end is shared between the paired bound and the one that takes the models apart.
PAIRED, APART = 0.02, 0.005


def lowest_drop(
    now: Estimate, before: Estimate, lower_now: FloatArray, lower_before: FloatArray, changes: Intervals
) -> Estimate:
    """`before` less `now`, each the lowest of ratios whose own lower ends and paired `changes` are given.

    Whichever ratio is the lowest now, it was no lower than `before`. So the drop is at most what that
    ratio's own change would take from `before`, and at most `before` less that ratio's lower end.
    """

    def at_most(start: Estimate, end: FloatArray, factor: FloatArray) -> float:
        low, high = start.lower or 0.0, 1.0 if start.upper is None else start.upper
        factor = np.minimum(factor, 1e9)
        paired = np.maximum(*(level - np.minimum(level * factor, 1) for level in (low, high)))
        return float(np.minimum(paired, high - end).max())

    estimate = before.estimate - now.estimate
    with np.errstate(divide="ignore"):
        lower, upper = (
            -at_most(now, lower_before, 1 / changes.upper),
            at_most(before, lower_now, changes.lower),
        )
    return Estimate(estimate, min(lower, estimate) + 0.0, max(upper, estimate))


def ratio_drop(
    grouping: Grouping, now: FloatArray, before: FloatArray, weights: FloatArray, min_size: int
) -> Estimate | None:
    """How much lower the large groups' ratio is in `now` than in `before`."""
    new, old = (group_means(grouping, values[:, None], weights) for values in (now, before))
    large = np.flatnonzero(new.users[:-1, 0] >= max(min_size, 2))
    new, old = new[large], old[large]
    if len(large) < 2 or not (new.estimate.any() and old.estimate.any()):
        return None
    if np.array_equal(now, before, equal_nan=True):
        return Estimate(0.0, 0.0, 0.0)
    moved = Means.of_ratio(
        now[:, None], before[:, None], weights, code=grouping.code, groups=len(grouping.names)
    )
    column = np.zeros(1, dtype=np.intp)
    lower_now, lower_before = (between(means, column, APART).lower for means in (new, old))
    changes = between(moved[large], column, PAIRED)
    return lowest_drop(ratio(new).at(0), ratio(old).at(0), lower_now, lower_before, changes)
