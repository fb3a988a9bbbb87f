"""Bad readings: the table as it would be if what the evidence leaves out were as bad as it could be.

A doubt of this kind has no cut-off of its own. The check is worked out again on the changed table, and the
doubt blocks exactly if the verdict then changes. Only what is proven is assumed, so a sound audit has none.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.doubts import Aspect, Doubt
from sirea_audit.outcomes.coverage import unevenly_tested, untested_excess
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.table import ModelOutcomes, UserOutcomes
from sirea_audit.stats import TAIL, Means


@dataclass(frozen=True)
class Reading:
    """One model's `column` under a bad reading."""

    doubt: Doubt
    column: ModelOutcomes


def bad_readings(outcomes: UserOutcomes, model: str, grouping: Grouping, aspect: Aspect) -> Iterator[Reading]:
    column = outcomes.of(model)
    if column.without_training is not None:
        seen = f"The lists of {model} hold the users' own training items."
        remedy = "If they would not be served, give --drop-train-items (drop_train_items=True)."
        yield Reading(Doubt("training_items_listed", seen, remedy, model=model), column.without_training)
    if aspect == "outcome":
        yield from (Reading(doubt, replace(column, value=value)) for doubt, value in column.under_labels)
    if len(outcomes.compare(model, grouping).large) < 2:
        return
    yield from _left_out(outcomes, model, grouping)
    yield from _ungrouped(outcomes, model, grouping, aspect)


def _left_out(outcomes: UserOutcomes, model: str, grouping: Grouping) -> Iterator[Reading]:
    """A group's proven excess of untested users got nothing.

    Those who are served worst are the likeliest to have no test rows, or to be absent from a log. Losses
    that fall evenly on the groups raise no doubt.
    """
    column, comparison = outcomes.of(model), outcomes.compare(model, grouping)
    excess = untested_excess(outcomes, comparison)
    if not excess.any():
        return
    lowered = np.where(excess > 0, comparison.means.estimate * (1 - excess), np.inf)
    for at in {int(excess.argmax()), int(lowered.argmin())}:
        counts = grouping.counts_towards(comparison.large_rows[at])
        untested = np.flatnonzero((counts > 0) & ~column.tested)
        untested = untested[np.argsort(-counts[untested], kind="stable")]
        due = counts[column.tested].sum() * excess[at] / (1 - excess[at])
        missing = untested[np.cumsum(counts[untested]) - counts[untested] / 2 < due]
        is_missing = np.bincount(missing, minlength=len(column.value)) > 0
        doubt = replace(unevenly_tested(comparison, comparison.large[at]), model=model)
        yield Reading(doubt, _given_nothing(column, is_missing))


def _given_nothing(column: ModelOutcomes, users: BoolArray) -> ModelOutcomes:
    shown = None if column.shown is None else replace(column.shown, tested=column.shown.tested | users)
    weight = np.where(users, column.weight[column.tested].mean(), column.weight)
    return replace(column, value=np.where(users, 0, column.value), weight=weight, shown=shown)


def _ungrouped(outcomes: UserOutcomes, model: str, grouping: Grouping, aspect: Aspect) -> Iterator[Reading]:
    """The proven shortfall of the users in no group all falls on the worst served group, or the smallest.

    They are taken to divide among the groups as the others do.
    """
    column, comparison = outcomes.of(model), outcomes.compare(model, grouping)
    ungrouped = comparison.unknown.users
    if ungrouped < 2:
        return
    everyone = Grouping((), ("grouped",), np.where(grouping.is_grouped, 0, -1))
    if aspect == "outcome":
        sides = everyone.means(column.value[:, None], column.weight)
        means = comparison.means.estimate[:, None]
    elif column.shown is not None:
        sides = everyone.means(column.shown.shares, among=column.shown.tested)
        means = outcomes.shares(model, grouping).means.estimate
    else:
        return
    shortfall = _proven_shortfall(sides)
    what = f"a lower {outcomes.outcome.name}" if aspect == "outcome" else "less of a category"
    if aspect == "outcome":
        unserved = outcomes.ungrouped_unserved(model, grouping) * sides.estimate[0]
        if unserved[0] > shortfall[0]:
            shortfall, what = unserved, "next to nothing more often"
    if not shortfall.any():
        return
    users = grouping.totals(column.tested)[comparison.large_rows]
    grouped = int(sides.users[0, 0])
    doubt = Doubt(
        "ungrouped_served_worse",
        f"Under {model}, the {ungrouped:,} users with no {grouping} get {what} than the others, and one "
        "group among them may bear all of it.",
        f"Fill in the users' {grouping}, or estimate it from a random survey.",
        model=model,
    )
    for at in {int(means[:, shortfall.argmax()].argmin()), int(users.argmin())}:
        drop = shortfall * ungrouped / (users[at] * (1 + ungrouped / grouped))
        lost = np.minimum(drop / np.maximum(means[at], 1e-12), 1)
        # In an estimated group, these parts take on average just that fraction from it, and none from
        # another.
        parts = grouping.counts_towards(comparison.large_rows[at]).clip(0, 1)
        yield Reading(doubt, _cut(column, parts, lost, aspect))


def _proven_shortfall(sides: Means) -> FloatArray:
    """By column, how much less than the first row the second is proven to get."""
    columns = sides.estimate.shape[1]
    return np.asarray(np.maximum(np.nan_to_num(sides[0].minus(sides[1], TAIL / columns).lower), 0))


def _cut(column: ModelOutcomes, parts: FloatArray, lost: FloatArray, aspect: Aspect) -> ModelOutcomes:
    """Each user loses their part of this fraction of their outcome, or of each category."""
    if aspect == "outcome" or column.shown is None:
        return replace(column, value=column.value * (1 - parts * lost[0]))
    shares = sparse.csr_array(column.shown.shares, copy=True)
    shares.data *= 1 - np.repeat(parts, np.diff(shares.indptr)) * lost[shares.indices]
    return replace(column, shown=replace(column.shown, shares=shares))
