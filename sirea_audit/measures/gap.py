"""The gap: the best served group's mean less the worst's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self

from sirea_audit.doubts import LARGE_RATIO, Doubt, hides_a_large_ratio
from sirea_audit.measures.between_groups import BetweenGroups
from sirea_audit.measures.spec import MeasureSpec, Suggestion
from sirea_audit.outcomes.activity import gap_at_equal_activity
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.effects import GroupChanges
from sirea_audit.stats import Estimate, contrasts, quotient
from sirea_audit.stats.significance import p_value_text

_USE_THE_RATIO = "Gate on the ratio (assert_group_ratio, --min-ratio), or allow a gap that suits these means."


class Gap(BetweenGroups):
    name = "gap"
    order = 10
    takes_estimated_groups = True
    SPEC = MeasureSpec(
        "gap",
        "gap",
        "low",
        meaning="A gap of 0 means that all groups are served alike.",
        reading="An interval that starts at 0 leaves open whether the means differ; there is none while a "
        "group is too small. p is Kruskal and Wallis's, which tests ranks and not means. At equal activity, "
        "all groups get the same mix of light and heavy users.",
        cannot_show="Why a gap exists, or that a small one is good: a model can serve every group badly.",
        heading="Gap between groups",
        lenient=0.5,
        check="group gap",
        passes="serves its groups alike",
        fails="serves some groups worse than others",
    )

    def estimate(self) -> Estimate | None:
        return self.comparison.gap

    @staticmethod
    def among_large(comparison: Comparison) -> Estimate | None:
        return comparison.gap_among_large

    def paired_worsening(self, before: Self) -> Estimate | None:
        return contrasts.gap_change(
            self.comparison.means, before.comparison.means, self.paired_with(before)
        ).at()

    def of_means(self, worst: float, best: float) -> float:
        return best - worst

    def by_chance(self, gap: float) -> float:
        return gap

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        yield from super().doubts(threshold)
        if threshold is not None and len(self.comparison.large) > 1:
            yield from self._small_means(threshold)

    def _small_means(self, allowed: float) -> Iterator[Doubt]:
        """Small means make small gaps, whatever the harm."""
        best, ratio = float(self.comparison.means.estimate.max()), self.comparison.ratio_among_large
        small = f"No group's {self.outcomes.outcome.name} exceeds {best:.3g}"
        if allowed >= best:
            seen = f"{small}, so a group could get nothing and pass an allowed gap of {allowed:.3g}."
            yield Doubt("out_of_reach", seen, _USE_THE_RATIO, blocks=True, model=self.model)
        elif ratio is not None and hides_a_large_ratio(ratio, best) and self._is_within(allowed):
            seen = f"{small}, so a small gap hides that one group gets only {ratio:.0%} of what another does."
            # A regression check looks at the ratio's own change.
            yield Doubt("out_of_reach", seen, _USE_THE_RATIO, blocks=True, model=self.model, harm=0.0)
        elif allowed > best / 2:
            seen = f"{small}, so a group could get {1 - allowed / best:.0%} of that and pass."
            yield Doubt("small_output", seen, _USE_THE_RATIO, model=self.model)

    def _is_within(self, allowed: float) -> bool:
        gap = self.comparison.gap_among_large
        return gap is not None and gap.estimate <= allowed

    def doubts_of_change(self, change: GroupChanges, worsening: Estimate, allowed: float) -> Iterator[Doubt]:
        """Among small means, a group's ratio to the best may fall far while the gap hardly moves."""
        yield from super().doubts_of_change(change, worsening, allowed)
        if len(change.lift) < 2 or worsening.estimate > allowed:
            return
        worst, *_, best = sorted(change.lift, key=lambda name: change.now[name].estimate)
        size = change.now[best].estimate
        now, before = (quotient(means[worst], means[best]) for means in (change.now, change.before))
        fall = quotient(change.lift[worst], change.lift[best])
        is_new = (before.lower or 0) > LARGE_RATIO or hides_a_large_ratio(fall, size)
        if hides_a_large_ratio(now, size) and is_new:
            seen = (
                f"The means are small, so the gap hides that {worst} now gets {now.estimate:.0%} of what "
                f"{best} does, and got {before.estimate:.0%} under {change.reference}."
            )
            yield Doubt(
                "out_of_reach", seen, "Compare the ratio (measure='ratio').", blocks=True, model=self.model
            )

    def suggest(self) -> Suggestion | None:
        """A gap of over half the best mean would let a group be served far worse."""
        suggestion = super().suggest()
        if suggestion is None:
            return None
        widest = float(self.comparison.means.estimate.max()) / 2
        fair, today = (
            None if gap is None or gap > widest else gap for gap in (suggestion.fair, suggestion.today)
        )
        return replace(suggestion, fair=fair, today=today)

    @property
    def beside(self) -> Mapping[str, Estimate | float | str | None]:
        return {
            "Large groups only": self.comparison.gap_among_large if self.comparison.too_small else None,
            "At equal activity": gap_at_equal_activity(self.outcomes, self.model, self.grouping),
            "Overall": self.outcomes.publishable_mean(self.model).estimate,
            "Lowest": self.comparison.worst,
            "p": p_value_text(self.comparison.rank_test.p_value),
        }
