"""What the gap and the ratio share: both compare the best served group's mean with the worst's."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.diagnosis.groups import diagnose_groups, overall_row
from sirea_audit.diagnosis.record import Diagnosis, Row
from sirea_audit.doubts import Doubt
from sirea_audit.measures.base import BadReading, Measure, Question
from sirea_audit.measures.suggestions import gap_by_chance
from sirea_audit.outcomes.activity import is_even, over_rows
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.effects import GroupChanges
from sirea_audit.stats import Estimate, Means, difference
from sirea_audit.stats.joint import PairedUsers

#: A threshold makes no claim of a gain, so it only mentions levelling down, from this fraction of a group's
#: mean.
_NOTABLE_LOSS = 0.05


class BetweenGroups(Measure):
    uses_population = True

    @staticmethod
    @abstractmethod
    def among_large(comparison: Comparison) -> Estimate | None:
        """The figure without the groups that are too small to have an interval."""

    @abstractmethod
    def paired_worsening(self, before: Self) -> Estimate | None:
        """For two models that were tested on the same users, in two large groups or more."""

    @abstractmethod
    def of_means(self, worst: float, best: float) -> float:
        """The figure of two groups with these means."""

    @abstractmethod
    def by_chance(self, gap: float) -> float | None:
        """The figure of groups that are served alike, and differ by this gap."""

    def value_at(self, threshold: float | None) -> Estimate | None:
        return self.among_large(self.comparison) or self.value

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        if self.column is before.column:
            return Estimate(0.0, 0.0, 0.0)
        if not self.outcomes.share_users(self.model, before.model):
            return super().worsening(before, allowed)
        return self.paired_worsening(before) if len(self.comparison.large) > 1 else None

    def paired_with(self, before: Self) -> PairedUsers:
        def means_of(values: FloatArray, **options: Any) -> Means:
            return self.grouping.means(values, self.column.weight, **options)[self.comparison.large_rows]

        return PairedUsers(self.column.value, before.column.value, means_of)

    @property
    def each_user_once(self) -> Estimate | None:
        if is_even(self.column.weight):
            return None
        return self.among_large(replace(self.comparison, weights=None))

    def worsening_by_user(self, before: Self) -> Estimate | None:
        if is_even(self.column.weight) or self.column is before.column:
            return None
        columns = {
            measure.model: replace(measure.column, weight=np.sign(measure.column.weight))
            for measure in (self, before)
        }
        outcomes = replace(self.outcomes, models=columns)
        return replace(self, outcomes=outcomes).worsening(replace(before, outcomes=outcomes), 0)

    def bad_readings(self, threshold: float | None) -> Iterator[BadReading]:
        """One more: the figure is no better than it is proven to be over rows."""
        yield from super().bad_readings(threshold)
        weighed = over_rows(self.outcomes, self.model, self.grouping)
        by_row = None if weighed is None else self.among_large(weighed)
        worse_by = self.proven_worse_by(by_row, threshold)
        if worse_by > 0:
            doubt = Doubt(
                "uneven_activity",
                f"Counting each row once, and not each user, {self.model}'s {self.spec.name} by "
                f"{self.grouping} is {by_row:.3f}.",
                "See how the model treats each group's most active users. If they are bots, leave them out.",
                model=self.model,
            )
            yield BadReading(doubt, worse_by)

    @property
    def effective_users(self) -> float | None:
        return self.comparison.effective_users

    @property
    def group_means(self) -> Mapping[str, Estimate]:
        return self.comparison.large_means

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        if threshold is None:
            return
        yield from self._ungrouped_served_worse(threshold)
        yield from self._ungrouped_served_better(threshold)
        value = self.value_at(threshold)
        if value is not None and self.spec.sign * value.estimate <= self.spec.sign * threshold:
            yield from self.outcomes.doubts_of_ceiling(self.model, self.grouping)
        live = self.outcomes.live
        if live is not None and live != self.model:
            yield from self._levelling_down(
                GroupChanges.of_models(self.outcomes, self.model, live, self.grouping)
            )

    def doubts_of_change(self, change: GroupChanges, worsening: Estimate, allowed: float) -> Iterator[Doubt]:
        is_narrower = worsening.upper is not None and worsening.upper < 0
        for doubt in self._levelling_down(change, allowed, is_narrower=is_narrower):
            yield replace(doubt, blocks=True)
        if is_narrower and not change.before:
            seen = (
                f"{change.reference} holds no group's mean, so this gain may be the better-off group's loss."
            )
            yield Doubt("levelling_down", seen.capitalize(), "Save the baseline again.", model=self.model)

    def _levelling_down(
        self, change: GroupChanges, allowed: float = _NOTABLE_LOSS, *, is_narrower: bool = False
    ) -> Iterator[Doubt]:
        pair = change.levelled_down(allowed, is_narrower=is_narrower)
        if pair is None:
            return
        better, worse = (
            f"{name} went from {change.before[name].estimate:.3g} to {change.now[name].estimate:.3g}"
            for name in pair
        )
        yield Doubt(
            "levelling_down",
            f"Under {self.model}, a group that was better off under {change.reference} lost: the "
            f"{self.outcomes.outcome.name} of {better}. For comparison, that of {worse}.",
            "Close a gap by lifting the worse-off group.",
            model=self.model,
        )

    def _ungrouped_served_better(self, threshold: float) -> Iterator[Doubt]:
        """They may be the favoured group itself, written as "None", as "NA" or as a blank."""
        comparison = self.comparison
        if not comparison.large or comparison.unknown.users < comparison.min_size:
            return
        theirs = comparison.unknown.mean
        worst, best = (pick(self.group_means.values(), key=lambda mean: mean.estimate) for pick in (min, max))
        figure = self.of_means(worst.estimate, theirs.estimate)
        if (difference(theirs, best).lower or 0) > 0 and self.spec.sign * figure > self.spec.sign * threshold:
            yield Doubt(
                "mostly_ungrouped",
                f"{self.model} serves the {comparison.unknown.users:,} users with no {self.grouping} better "
                f"than every group. As a group of their own they would make the {self.spec.name} "
                f"{figure:.3g}.",
                "If a blank, 'None' or 'NA' is a value, write it out, or say which words mean missing with "
                "--missing (missing_values=).",
                blocks=True,
                harm=abs(figure - self.of_means(theirs.estimate, theirs.estimate)),
                model=self.model,
            )

    def _ungrouped_served_worse(self, threshold: float) -> Iterator[Doubt]:
        comparison = self.comparison
        if not (comparison.large and comparison.unknown.users):
            return
        theirs = comparison.unknown.mean
        best = max(self.group_means.values(), key=lambda mean: mean.estimate)
        figure = self.of_means(theirs.estimate, best.estimate)
        would_fail = self.spec.sign * figure > self.spec.sign * threshold
        if (difference(best, theirs).lower or 0) > 0 and (would_fail or theirs.estimate < best.estimate / 2):
            is_large = comparison.unknown.users >= comparison.min_size
            figures = f": {theirs.estimate:.3g} against {best.estimate:.3g}" if is_large else ""
            yield Doubt(
                "ungrouped_served_worse",
                f"{self.model} serves the {comparison.unknown.users:,} users with no {self.grouping} worse "
                f"than the best group{figures}, and they are in no group.",
                "Mend the model for them, or give them a value such as 'undisclosed' to judge them as a "
                "group.",
                blocks=would_fail,
                harm=abs(figure - self.of_means(best.estimate, best.estimate)),
                model=self.model,
            )

    def diagnose(self, question: Question) -> Diagnosis:
        return diagnose_groups(self.outcomes, self.model, self.grouping, question.groups)

    def context(self) -> Iterable[Row]:
        return [overall_row(self.outcomes, self.model)]

    @property
    def fair_limit(self) -> float | None:
        """Groups of these sizes differ by chance."""
        gap = gap_by_chance(list(self.group_means.values()))
        return None if gap is None else self.by_chance(gap)
