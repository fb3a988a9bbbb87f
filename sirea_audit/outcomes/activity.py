"""Comparing groups at equal activity. A user with more held-out items is easier to score a hit for."""

from dataclasses import replace

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stats import Estimate, contrasts

MOST_BANDS = 10
#: The smallest group has about this many users a band.
USERS_A_BAND = 10
#: This many of a log's most active users, and at most 1% of all, may be bots.
_MOST_BOTS = 20


def gap_at_equal_activity(outcomes: UserOutcomes, model: str, grouping: Grouping) -> Estimate | None:
    """The gap between the large groups, had each the same mix of light and heavy users."""
    return outcomes.once((gap_at_equal_activity, model, grouping), lambda: _gap(outcomes, model, grouping))


def _gap(outcomes: UserOutcomes, model: str, grouping: Grouping) -> Estimate | None:
    activity, column = outcomes.background.relevant, outcomes.of(model)
    if activity is None or grouping.membership is not None:
        return None
    comparison = outcomes.compare(model, grouping)
    weights = _equal_weights(comparison, activity, np.where(column.tested, column.weight, 0))
    if weights is None:
        return None
    return contrasts.gap(grouping.means(column.value, weights)[comparison.large_rows]).at()


def _equal_weights(comparison: Comparison, activity: IntArray, weights: FloatArray) -> FloatArray | None:
    """Weights under which each large group has the same mix of bands of activity (direct standardisation).

    `weights` is 0 for an untested user. A band that some group has nobody in is left out, and the result
    is `None` if that is most users.
    """
    if len(comparison.large) < 2:
        return None
    users = np.flatnonzero((weights > 0) & (comparison.large_code >= 0))
    group = comparison.large_code[users]
    bands = int(np.clip(comparison.means.users.min() // USERS_A_BAND, 2, MOST_BANDS))
    edges = np.quantile(activity[users], np.arange(1, bands) / bands)
    # Users who sit on an edge get a band of their own, since counts tie so often.
    band = np.searchsorted(edges, activity[users], "left") + np.searchsorted(edges, activity[users], "right")
    mass = np.zeros((len(comparison.large), 2 * bands))
    np.add.at(mass, (group, band), weights[users])
    mix = mass.sum(axis=0) * (mass > 0).all(axis=0)
    if mix.sum() < mass.sum() / 2:
        return None
    equal = np.zeros(len(weights))
    equal[users] = weights[users] * mix[band] / mass[group, band]
    return equal


def over_rows(outcomes: UserOutcomes, model: str, grouping: Grouping) -> Comparison | None:
    """For a log whose users have unequal rows, the comparison in which each row counts once.

    The few most active users count as typical ones, so that a handful of bots decides nothing.
    """

    def reweigh() -> Comparison | None:
        column = outcomes.of(model)
        rows = column.rows[column.tested]
        if outcomes.origin.kind != "logs" or is_even(rows):
            return None
        most = np.sort(rows)[-1 - min(_MOST_BOTS, len(rows) // 100)]
        weights = np.where(column.rows > most, np.median(rows), column.rows)
        return replace(outcomes.compare(model, grouping), weights=weights)

    return outcomes.once((over_rows, model, grouping), reweigh)


def is_even(rows: FloatArray | IntArray) -> bool:
    """Whether all who have rows have equally many, so that a mean over rows is a mean over users."""
    return len(np.unique(rows[rows > 0])) < 2
