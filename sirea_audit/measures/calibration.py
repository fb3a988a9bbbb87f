"""Calibration by group: whether a score means the same chance in every group."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.diagnosis.record import Diagnosis
from sirea_audit.measures.base import Measure, Question
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stats import Estimate, Means, contrasts


class CalibrationRatio(Measure):
    name = "calibration"
    SPEC = MeasureSpec(
        "calibration",
        "calibration ratio",
        "high",
        meaning="Each group's observed rate is divided by its predicted one, and the lowest by the highest. "
        "At 1, a score means the same in every group.",
        heading="Calibration by group",
        lenient=0.5,
    )

    @classmethod
    def applies(cls, outcomes: UserOutcomes) -> bool:
        return any(column.predicted is not None for column in outcomes.models.values())

    @cached_property
    def observed_over_predicted(self) -> Means | None:
        """For each large group, if every one was given some chance."""
        observed, predicted = self.column.observed, self.column.predicted
        if observed is None or predicted is None or len(self.comparison.large) < 2:
            return None
        means = self.grouping.means(observed, over=predicted)[self.comparison.large_rows]
        return means if np.isfinite(means.estimate).all() else None

    @property
    def predicted(self) -> FloatArray:
        """Each large group's mean score."""
        assert self.column.predicted is not None
        return self.grouping.means(self.column.predicted).estimate[self.comparison.large_rows]

    def estimate(self) -> Estimate | None:
        means = self.observed_over_predicted
        return None if means is None else contrasts.ratio(means).at()

    def diagnose(self, question: Question) -> Diagnosis:
        means = self.observed_over_predicted
        if means is None or self.value is None or (self.value.upper or 1) >= 1:
            return Diagnosis()
        underrated = self.comparison.large[int(means.estimate.argmax())]
        seen = f"{underrated}: their observed rate is {means.estimate.max():.2f} times the predicted one"
        step = f"calibrate the scores of {self.model} within each group of {self.grouping}"
        return Diagnosis(seen, harmed=underrated, next_steps=[step])

    @property
    def beside(self) -> Mapping[str, str]:
        means = self.observed_over_predicted
        return {} if means is None else self.extremes(means, ".2f")
