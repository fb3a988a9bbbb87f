"""Comparing groups at equal activity. A user with more held-out items is easier to score a hit for."""

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.metrics.relevance import is_relevant
from sirea_audit.outcomes.comparison import gap
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.lists.evidence import GroupEvidence
from sirea_audit.stats import Estimate, Means

MOST_BANDS = 10
#: The smallest group has about this many users a band.
USERS_A_BAND = 10


def gaps_at_equal_activity(evidence: GroupEvidence) -> dict[tuple[str, Grouping], Estimate]:
    """The gap between the large groups, by model and grouping, wherever their activity overlaps."""
    tested, gaps = evidence.tested, dict[tuple[str, Grouping], Estimate]()
    weights = np.bincount(tested, evidence.weights[tested], len(evidence.user_ids)).astype(np.float64)
    utilities = np.column_stack([served.utility for served in evidence.utilities.values()])
    coded = evidence.coded
    activity = np.bincount(coded.user[is_relevant(coded.values)], minlength=len(weights))
    for grouping in evidence.groupings:
        equal = _equal_weights(grouping, activity, weights, evidence.min_group_size)
        if equal is not None:
            means = Means.of(utilities, equal, code=grouping.code, groups=len(grouping.names))
            found = gap(means[means.users[:, 0] > 0])
            gaps |= {(model, grouping): found.at(at) for at, model in enumerate(evidence.utilities)}
    return gaps


def _equal_weights(
    grouping: Grouping, activity: IntArray, weights: FloatArray, min_size: int
) -> FloatArray | None:
    """Weights under which each large group has the same mix of bands of activity (direct standardisation).

    `weights` is 0 for an untested user. A band that some group has nobody in is left out, and the result
    is `None` if that is most users.
    """
    tested = (weights > 0) & (grouping.code >= 0)
    sizes = np.bincount(grouping.code[tested], minlength=len(grouping.names))
    large = sizes >= max(min_size, 2)
    if large.sum() < 2:
        return None
    users = np.flatnonzero(tested & large[grouping.code])
    bands = int(np.clip(sizes[large].min() // USERS_A_BAND, 2, MOST_BANDS))
    edges = np.quantile(activity[users], np.arange(1, bands) / bands)
    code = grouping.code[users]
    # Users who sit on an edge get a band of their own, since counts tie so often.
    band = np.searchsorted(edges, activity[users], "left") + np.searchsorted(edges, activity[users], "right")
    mass = np.zeros((len(sizes), 2 * bands))
    np.add.at(mass, (code, band), weights[users])
    mix = mass.sum(axis=0) * (mass[large] > 0).all(axis=0)
    if mix.sum() < mass.sum() / 2:
        return None
    equal = np.zeros(len(weights))
    equal[users] = weights[users] * mix[band] / mass[code, band]
    return equal
