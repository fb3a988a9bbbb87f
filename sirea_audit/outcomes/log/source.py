"""From a log's sums to the table of outcomes: each user's rate, and what they were shown."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from sirea_audit.data.notes import doubts_in, warnings_in
from sirea_audit.doubts import Doubt
from sirea_audit.outcomes.grouping import Grouping, attributes_of
from sirea_audit.outcomes.log.doubts import arm_doubts, ceiling_doubts, log_doubts, unserved_share
from sirea_audit.outcomes.log.evidence import Arm, LogEvidence
from sirea_audit.outcomes.log.experiment import experiment_doubts
from sirea_audit.outcomes.log.tally import POSITIONS
from sirea_audit.outcomes.origin import NamedCount, Origin, Quantity
from sirea_audit.outcomes.positions import ByPosition
from sirea_audit.outcomes.providers import Providers
from sirea_audit.outcomes.table import Background, ImpressionSample, ModelOutcomes, UserOutcomes
from sirea_audit.runtime.cache import array_digest
from sirea_audit.runtime.text import slug


@dataclass(frozen=True, eq=False, kw_only=True)
class LogOutcomes(UserOutcomes):
    """With the sums that the report draws its curves from. No measure reads those."""

    evidence: LogEvidence

    def with_other_attention(self) -> UserOutcomes:
        """A log that has no positions can only be weighed flat."""
        return self if self.evidence.positions == POSITIONS[-1:] else super().with_other_attention()

    def ungrouped_unserved(self, model: str, grouping: Grouping) -> float:
        arm = self.evidence.arms[model]
        return self.once((unserved_share, model, grouping), lambda: unserved_share(arm, grouping.is_grouped))

    def doubts_of_ceiling(self, model: str, grouping: Grouping) -> Iterator[Doubt]:
        return ceiling_doubts(self.evidence, model, self.compare(model, grouping))


def log_outcomes(evidence: LogEvidence) -> LogOutcomes:
    """Each arm is a model."""
    models = {name: _column(evidence, arm) for name, arm in evidence.arms.items()}
    doubts = [*doubts_in(evidence.findings), *log_doubts(evidence), *experiment_doubts(evidence)]
    for name, arm in evidence.arms.items():
        doubts += arm_doubts(evidence, name, arm)
    rate = f"rate of {evidence.outcome}"
    return LogOutcomes(
        origin=_origin(evidence),
        models=models,
        groupings=evidence.groupings,
        background=_background(evidence),
        outcome=Quantity(rate, rate, rate, "%"),
        shown=Quantity("impressions", "impressions", "impressions"),
        min_group_size=evidence.min_group_size,
        doubts=tuple(doubts),
        live=evidence.control,
        attention=evidence.attention,
        evidence=evidence,
    )


def _column(evidence: LogEvidence, arm: Arm) -> ModelOutcomes:
    logged = np.array(evidence.positions) != POSITIONS[-1]
    has_positions = "positions" not in evidence.unavailable
    return ModelOutcomes(
        value=arm.rate,
        weight=np.ones(arm.users),
        rows=arm.impressions,
        shown=arm.categories,
        shown_under=arm.categories_under,
        providers=arm.providers,
        sample=None if arm.sample is None else ImpressionSample(*arm.sample, 2**evidence.halvings),
        by_position=ByPosition(arm.user, arm.shown, arm.outcomes, logged) if has_positions else None,
        by_period=arm.by_period,
        predicted=None if arm.scored is None else arm.scored.predicted,
        observed=None if arm.scored is None else arm.scored.observed,
    )


def _background(evidence: LogEvidence) -> Background:
    """Activity counts a user's impressions, and popularity an item's."""
    return Background(
        user_ids=evidence.user_ids,
        attributes=evidence.people,
        activity=np.sum([arm.impressions for arm in evidence.arms.values()], axis=0).astype(np.int64),
        catalogue=None if evidence.items is None else pd.Index(evidence.item_ids),
        items=evidence.items,
        popularity=evidence.popularity,
        providers=_providers(evidence),
    )


def _providers(evidence: LogEvidence) -> Providers | None:
    """Merit is that of the whole log.

    By its own outcomes, an arm that hid a provider would owe it nothing.
    """
    if evidence.providers is None:
        return None
    wanted = reduce(operator.add, (arm.wanted for arm in evidence.arms.values() if arm.wanted is not None))
    providers = Providers.of(evidence.items, evidence.providers, pd.Index(evidence.item_ids), wanted)
    return replace(providers, merit_needs_exposure=True)


def _origin(evidence: LogEvidence) -> Origin:
    by, arms = attributes_of(evidence.groupings), evidence.arms.values()
    unavailable = (f"No view of {view}: {why}." for view, why in evidence.unavailable.items())
    subject = (
        f"Rate of {evidence.outcome} by {' and '.join(by)}" if by else f"Exposure by {evidence.providers}"
    )
    return Origin(
        anchor=slug("logs", evidence.outcome, *by, evidence.dataset),
        title=f"{subject}, in {evidence.dataset}",
        kind="logs",
        dataset=evidence.dataset,
        models=tuple(evidence.arms),
        users=int(evidence.active.sum()),
        settings={"outcome": evidence.outcome},
        remarks={
            "impressions": sum(int(arm.impressions.sum()) for arm in arms),
            "arm": evidence.arm_column,
            "control": evidence.control,
        },
        fingerprint=array_digest(column for arm in arms for column in (arm.impressions, arm.rate))[:16],
        left_out=evidence.left_out,
        counts=tuple(_counts(evidence)),
        notes=(*evidence.notes, *unavailable),
        warnings=(*evidence.warnings, *warnings_in(evidence.findings)),
    )


def _counts(evidence: LogEvidence) -> Iterator[NamedCount]:
    active = evidence.active
    yield NamedCount("listed users with no impression", int(np.sum(~active)))
    yield NamedCount("users of the log who are not in the users table", int(active[evidence.known :].sum()))
    for grouping in evidence.groupings:
        yield NamedCount(f"users in no group of {grouping}", int(grouping.totals(active)[-1]))
    arms = np.sum([arm.impressions > 0 for arm in evidence.arms.values()], axis=0)
    yield NamedCount("users in more than one arm", int(np.sum(arms > 1)))
