"""A whole measure in one file: the largest share of a group who got nothing of use."""

import numpy as np

from sirea_audit.measures.base import Measure
from sirea_audit.measures.spec import MeasureSpec


class Unserved(Measure):
    name = "unserved"
    SPEC = MeasureSpec(
        "unserved", "share unserved", "low", meaning="The largest share of a group with no hit."
    )

    def estimate(self):
        missed = np.where(self.column.tested, self.column.value == 0, np.nan)
        shares = self.grouping.means(missed)[self.comparison.large_rows].interval()
        return shares.at(int(shares.upper.argmax()))
