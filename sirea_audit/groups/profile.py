"""Controlling for profile size (the paper's section 4.2)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.lists.source import ListOutcomes
from sirea_audit.stats.significance import least_squares


@dataclass(frozen=True, eq=False)
class ProfileControl:
    """sqrt(a user's mean utility over the models) = intercept + slope × log10(training profile size)."""

    intercept: float
    slope: float
    r_squared: float
    p_value: float
    size: FloatArray
    utility: FloatArray

    @classmethod
    def of(cls, outcomes: ListOutcomes) -> Self:
        """The tested users' profiles must have at least three sizes. Empty ones are left out."""
        utilities = outcomes.utilities.values()
        size = next(iter(utilities)).profile
        size = np.where(size > 0, size, np.nan)
        utility = np.mean([served.utility for served in utilities], axis=0)
        known = ~np.isnan(size)
        return cls(*least_squares(np.log10(size[known]), np.sqrt(utility[known])), size, utility)

    def corrected(self, comparison: Comparison) -> Comparison:
        """The same comparison, of utility less what the profile's size predicts."""
        predicted = np.maximum(self.intercept + self.slope * np.log10(self.size), 0) ** 2
        within = -float(np.nanmax(predicted)), 1 - float(np.nanmin(predicted))
        return replace(comparison, values=comparison.values - predicted, within=within)
