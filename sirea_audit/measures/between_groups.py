"""What the gap and the ratio share: both compare the best served group's mean with the worst's."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

from sirea_audit.arrays import FloatArray
from sirea_audit.diagnosis.groups import diagnose_groups
from sirea_audit.diagnosis.record import Diagnosis, Row
from sirea_audit.doubts import Doubt
from sirea_audit.measures.base import Measure, Question
from sirea_audit.measures.suggestions import gap_by_chance
from sirea_audit.outcomes.activity import is_even
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.effects import effects
from sirea_audit.stats import Estimate, Means, difference
from sirea_audit.stats.joint import PairedUsers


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
    def least_mean(self, best: float, threshold: float) -> float:
        """The lowest mean that passes beside the best one."""

    @abstractmethod
    def by_chance(self, gap: float) -> float | None:
        """The figure of groups that are served alike, and differ by this gap."""

    def value_at(self, threshold: float) -> Estimate | None:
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

    @property
    def effective_users(self) -> float | None:
        return self.comparison.effective_users

    @property
    def group_means(self) -> Mapping[str, Estimate]:
        return {name: self.comparison.groups[name].mean for name in self.comparison.large}

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        yield from self._levelling_down()
        if threshold is not None:
            yield from self._ungrouped_served_worse(threshold)

    def _levelling_down(self) -> Iterator[Doubt]:
        live = self.outcomes.live
        if live is None or live == self.model:
            return
        changes = effects(self.comparison, self.outcomes.compare(live, self.grouping))
        if changes is None or changes.levelled_down is None:
            return
        better, worse = changes.levelled_down
        lost, gained = (changes.change.at(changes.groups.index(name)) for name in (better, worse))
        yield Doubt(
            "levelling_down",
            f"The gap is narrower in {self.model} than in {live} only because the better-off group lost: the "
            f"{self.outcomes.outcome.name} of {better} changed by {lost:+.4f}, and that of {worse} by "
            f"{gained:+.4f}.",
            "Do not count it as a gain in fairness: nobody is shown to be better off.",
            model=self.model,
        )

    def _ungrouped_served_worse(self, threshold: float) -> Iterator[Doubt]:
        comparison = self.comparison
        if not (comparison.large and comparison.unknown.users):
            return
        theirs = comparison.unknown.mean
        best = max(
            (comparison.groups[name].mean for name in comparison.large), key=lambda mean: mean.estimate
        )
        would_fail = theirs.estimate < self.least_mean(best.estimate, threshold)
        if (difference(best, theirs).lower or 0) > 0 and (would_fail or theirs.estimate < best.estimate / 2):
            yield Doubt(
                "ungrouped_served_worse",
                f"{self.model} serves the {comparison.unknown.users:,} users with no {self.grouping} worse "
                f"than the best group: {theirs.estimate:.3g} against {best.estimate:.3g}, and they are in no "
                "group.",
                "Mend the model for them, or give them a value such as 'undisclosed' to judge them as a "
                "group.",
                blocks=would_fail,
                model=self.model,
            )

    def diagnose(self, question: Question) -> Diagnosis:
        return diagnose_groups(self.outcomes, self.model, self.grouping, question.against)

    def context(self) -> Iterable[Row]:
        outcome = self.outcomes.outcome
        return [
            Row("overall", f"{outcome.name} {self.column.overall:{'.2%' if outcome.unit == '%' else '.3f'}}")
        ]

    @property
    def fair_limit(self) -> float | None:
        """Groups of these sizes differ by chance."""
        gap = gap_by_chance([self.comparison.groups[name].mean for name in self.comparison.large])
        return None if gap is None else self.by_chance(gap)
