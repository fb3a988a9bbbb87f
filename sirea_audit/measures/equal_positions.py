"""The ratio of groups' rates, had all been shown the same mix of positions."""

from collections.abc import Iterator, Mapping

from sirea_audit.diagnosis.groups import diagnose_groups
from sirea_audit.diagnosis.record import Diagnosis
from sirea_audit.doubts import Doubt
from sirea_audit.measures.base import Measure, Question
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.outcomes.positions import AtEqualPositions
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stats import Estimate, contrasts


class RatioAtEqualPositions(Measure):
    name = "ratio_at_equal_positions"
    SPEC = MeasureSpec(
        "ratio_at_equal_positions",
        "ratio at equal positions",
        "high",
        meaning="The lowest group's rate over the highest's, had all been shown the same mix of positions.",
        heading="Rate at equal positions",
        lenient=0.5,
    )

    @classmethod
    def applies(cls, outcomes: UserOutcomes) -> bool:
        return any(column.by_position is not None for column in outcomes.models.values())

    @property
    def standardised(self) -> AtEqualPositions | None:
        return self.outcomes.at_equal_positions(self.model, self.grouping)

    def estimate(self) -> Estimate | None:
        return None if self.standardised is None else contrasts.ratio(self.standardised.means).at()

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        if self.standardised is None:
            return
        covered = self.standardised.mix @ self.standardised.shared
        if covered.min() < 0.5:
            yield Doubt(
                "few_shared_positions",
                f"Only {covered.min():.0%} of the impressions of "
                f"{self.comparison.large[int(covered.argmin())]} are at positions that every group of "
                f"{self.grouping} was shown.",
                "Read the rate at equal positions as one of those positions alone.",
                model=self.model,
            )

    def diagnose(self, question: Question) -> Diagnosis:
        return diagnose_groups(self.outcomes, self.model, self.grouping)

    @property
    def beside(self) -> Mapping[str, str]:
        return {} if self.standardised is None else self.extremes(self.standardised.means, ".2%")
