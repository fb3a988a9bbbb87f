"""Controlling for profile size (the paper's section 4.2)."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.outcomes.lists.evidence import ModelUtility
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
    def fit(cls, utilities: Collection[ModelUtility]) -> "ProfileControl | None":
        """`None` unless the tested users' profiles have at least three sizes. Empty ones are left out."""
        size = next(iter(utilities)).profile
        size = np.where(size > 0, size, np.nan)
        utility, known = np.mean([served.utility for served in utilities], axis=0), ~np.isnan(size)
        if len(np.unique(size[known])) < 3:
            return None
        return cls(*least_squares(np.log10(size[known]), np.sqrt(utility[known])), size, utility)

    def corrected(self, utility: FloatArray) -> FloatArray:
        """Utility less what the profile's size predicts."""
        return np.asarray(utility - np.maximum(self.intercept + self.slope * np.log10(self.size), 0) ** 2)
