"""Utility: what each group gets, whatever the others do. A model that is useless for all has no gap."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, replace
from typing import Self

import numpy as np
from scipy import special

from sirea_audit.diagnosis.groups import overall_row, plain_outcome
from sirea_audit.diagnosis.record import Contrast, Diagnosis, Row
from sirea_audit.diagnosis.words import number_format, people
from sirea_audit.doubts import Doubt, void
from sirea_audit.measures.base import Measure, Options, Question
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.outcomes.grouping import UNKNOWN, Grouping
from sirea_audit.outcomes.origin import Quantity
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.runtime.cache import array_digest
from sirea_audit.stats import TAIL, Estimate, Intervals, quotient


class Utility(Measure):
    """Its figure is the lowest group's mean. Its worsening is the largest fraction that any group loses."""

    name = "utility"
    order = 25
    takes_estimated_groups = True
    has_direction = False
    uses_population = True
    SPEC = MeasureSpec(
        "utility",
        "utility",
        "high",
        meaning="The mean of the worst-served group. A drop is the largest fraction that any group loses.",
        heading="Utility of the worst-served group",
        passes="serves every group well enough",
        fails="serves a group badly",
        is_relative=True,
    )

    @classmethod
    def groupings(cls, outcomes: UserOutcomes) -> tuple[Grouping, ...]:
        """An audit of providers may have no groups, and its users can still lose."""
        return outcomes.groupings or (outcomes.everyone,)

    @classmethod
    def usual_options(cls, outcomes: UserOutcomes, grouping: Grouping, for_baseline: bool) -> Options | None:
        """The table by group already shows it, so only a baseline needs it."""
        return {} if for_baseline else None

    def estimate(self) -> Estimate | None:
        """It has no interval while a group is too small, so that such a baseline is known to be thin."""
        value = self.value_at(None)
        return Estimate(value.estimate) if value and self.comparison.too_small else value

    def value_at(self, threshold: float | None) -> Estimate | None:
        means = self.comparison.means
        if not self.comparison.large:
            return None
        plain, corrected = means.interval(), means.interval(TAIL / len(means.users))
        return Estimate(*(float(end.min()) for end in (plain.estimate, plain.lower, corrected.upper)))

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        """The largest fraction that a group loses. Its ends are those that `contrasts.gap` explains.

        The users in no group count as one more, once they have lost more than is allowed.
        """
        if self.value is None or before.value is None:
            return None
        if self.column is before.column:
            return Estimate(0.0, 0.0, 0.0)
        rows = np.intersect1d(self.comparison.large_rows, before.comparison.large_rows)
        plain, corrected = (self._kept(before, tail) for tail in (TAIL, TAIL / (len(rows) or 1)))
        if UNKNOWN in self.group_means and plain.estimate[-1] < 1 - allowed:
            rows = np.append(rows, len(self.grouping.names))
        # A group that had nothing has nothing to lose.
        rows = rows[np.isfinite(plain.estimate[rows])]
        if not len(rows):
            return None
        ends = plain.estimate, corrected.upper, plain.lower
        return Estimate(*(max(1 - float(end[rows].min()), -1.0) for end in ends))

    def _kept(self, before: Self, tail: float) -> Intervals:
        """Each group's mean over its mean under the other model, paired by user where both have them."""
        now, then = self.column, before.column
        if self.outcomes.share_users(self.model, before.model) and np.array_equal(now.weight, then.weight):
            return self.grouping.means(now.value, now.weight, over=then.value).interval(tail)
        return self.grouping.means(now.value, now.weight).over(
            self.grouping.means(then.value, then.weight), tail
        )

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        outcome = self.outcomes.outcome
        if outcome.is_unwanted:
            yield void(
                "out_of_reach",
                f"Utility takes higher to be better, so a rise in the {outcome.name} would pass.",
                "Gate on the ratio of this outcome, or on the utility of its opposite, as in --outcome "
                "complaint=0 (outcome=). If more of it is better, accept this doubt.",
            )

    @property
    def group_means(self) -> Mapping[str, Estimate]:
        comparison = self.comparison
        means = dict(comparison.large_means)
        if comparison.unknown.users >= max(comparison.min_size, 2):
            means[UNKNOWN] = comparison.unknown.mean
        return means

    @property
    def evidence(self) -> str:
        """With that of the users in no group."""
        return array_digest(np.sort(sample).round(6) for sample in self.grouping.samples(self.column.value))

    def diagnose(self, question: Question) -> Diagnosis:
        """The group that loses most, or with no reference the one that is served worst."""
        means = {name: mean.estimate for name, mean in self.comparison.large_means.items()}
        outcome, change = self.outcomes.outcome, question.groups
        quantity, spec = (plain_outcome(self.outcomes), outcome.unit), number_format(outcome.unit)
        if change is None:
            lowest = min(means, key=means.__getitem__)
            who, contrast = people(str(self.grouping), lowest), None
            if question.threshold is not None and means[lowest] < question.threshold:
                contrast = Contrast(
                    *quantity, who, means[lowest], "the limit", question.threshold, is_other_people=False
                )
            text = f"{who}: {outcome.name} {means[lowest]:{spec}}"
            return Diagnosis(rows=[Row("served worst", text)], contrast=contrast)
        had = {name: mean.estimate for name, mean in change.before.items() if name in means}
        losers = [name for name in had if means[name] < had[name]]
        if not losers:
            return Diagnosis()
        loser = min(losers, key=lambda name: means[name] / had[name])
        who, before = people(str(self.grouping), loser), f"the same group with {change.reference}"
        text = f"{who}: {outcome.name} from {had[loser]:{spec}} to {means[loser]:{spec}}"
        contrast = Contrast(*quantity, who, means[loser], before, had[loser])
        return Diagnosis(rows=[Row("loses most", text)], contrast=contrast)

    def context(self) -> Iterable[Row]:
        return [overall_row(self.outcomes, self.model)]

    @property
    def subject(self) -> Quantity:
        outcome = self.outcomes.outcome
        return outcome if self.grouping.by else replace(outcome, scope=f"({outcome.scope})")

    def suggest(self) -> None:
        """How useful a model must be is not for the noise to say."""

    @property
    def effective_users(self) -> float | None:
        return self.comparison.effective_users

    @property
    def beside(self) -> Mapping[str, str | None]:
        return {"Lowest": self.comparison.worst}


def largest_loss(now: Mapping[str, Estimate], before: Mapping[str, Estimate]) -> Estimate:
    """The largest fraction that a group has lost since a baseline, from the means and their intervals.

    The users in no group count as one more, once they are proven to have lost.
    """
    kept = {
        name: quotient(now[name], mean) for name, mean in before.items() if name in now and mean.estimate > 0
    }
    if UNKNOWN in kept and (kept[UNKNOWN].upper or 0) >= 1:
        del kept[UNKNOWN]
    ends = np.array([astuple(value) for value in kept.values()], dtype=float)
    if not kept or np.isnan(ends).any():
        return Estimate(0.0)
    estimate, lower, upper = ends.T
    # Bonferroni's correction, for the end that picks the group which looks worst.
    upper = estimate + (upper - estimate) * special.ndtri(TAIL / len(kept)) / special.ndtri(TAIL)
    return Estimate(*(max(1 - float(end.min()), -1.0) for end in (estimate, upper, lower)))
