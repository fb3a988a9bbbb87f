"""The gap: the best served group's mean less the worst's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self

from sirea_audit.doubts import Doubt
from sirea_audit.measures.between_groups import BetweenGroups
from sirea_audit.measures.spec import MeasureSpec, Suggestion
from sirea_audit.outcomes.activity import gap_at_equal_activity
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.stats import Estimate, contrasts
from sirea_audit.stats.significance import p_value_text


class Gap(BetweenGroups):
    name = "gap"
    order = 10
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

    def least_mean(self, best: float, threshold: float) -> float:
        return best - threshold

    def by_chance(self, gap: float) -> float:
        return gap

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        yield from super().doubts(threshold)
        if threshold is not None and len(self.comparison.large) > 1:
            yield from self._small_means(threshold)

    def _small_means(self, allowed: float) -> Iterator[Doubt]:
        """Small means make small gaps, whatever the harm."""
        means = self.comparison.means.estimate
        best = float(means.max())
        if allowed <= best / 2:
            return
        remedy = "Gate on the ratio (assert_group_ratio, --min-ratio), or allow a gap that suits these means."
        seen = (
            f"The highest {self.outcomes.outcome.name} of a group is {best:.4f}, so under an allowed gap of "
            f"{allowed:.3g} a group could have {max(1 - allowed / best, 0) if best else 0:.0%} of it and "
            "pass."
        )
        if allowed >= 0.8 * best or means.min() < best / 2:
            yield Doubt("out_of_reach", seen, remedy, blocks=True, model=self.model)
        else:
            yield Doubt("small_rates", seen, remedy, model=self.model)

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
            "Overall": self.column.overall.estimate,
            "Lowest": self.comparison.worst,
            "p": p_value_text(self.comparison.rank_test.p_value),
        }
