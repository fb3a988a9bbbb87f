"""The ratio: the worst served group's mean over the best's."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from sirea_audit.measures.between_groups import BetweenGroups
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.stats import Estimate, contrasts


class Ratio(BetweenGroups):
    name = "ratio"
    order = 20
    takes_estimated_groups = True
    SPEC = MeasureSpec(
        "ratio",
        "ratio",
        "high",
        meaning="The worst-served group's mean over the best's. The four-fifths rule asks for 0.8.",
        heading="Ratio between groups",
        lenient=0.5,
        check="group ratio",
        passes="serves its groups in proportion",
        fails="serves one group much worse than another",
    )

    def estimate(self) -> Estimate | None:
        return self.comparison.ratio

    @staticmethod
    def among_large(comparison: Comparison) -> Estimate | None:
        return comparison.ratio_among_large

    def paired_worsening(self, before: Self) -> Estimate | None:
        new, old = self.comparison, before.comparison
        if new.ratio_among_large is None or old.ratio_among_large is None:
            return None
        if np.array_equal(new.values, old.values, equal_nan=True):
            return Estimate(0.0, 0.0, 0.0)
        return contrasts.ratio_drop(new.means, old.means, self.paired_with(before)).at()

    def of_means(self, worst: float, best: float) -> float:
        return worst / best if best else 1.0

    def by_chance(self, gap: float) -> float | None:
        usual = float(self.comparison.means.estimate.mean())
        return (usual - gap / 2) / (usual + gap / 2) if usual else None

    @property
    def beside(self) -> Mapping[str, str | None]:
        return {"Lowest": self.comparison.worst, "Highest": self.comparison.best}
