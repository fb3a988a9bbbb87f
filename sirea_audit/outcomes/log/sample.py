"""The impressions of some of the users, kept whole so that segments of items can be searched."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.outcomes.table import ImpressionSample

MOST_ROWS = 1_000_000


class SampledRows(NamedTuple):
    lot: NDArray[np.uint32]
    user: IntArray
    item: IntArray
    outcome: FloatArray
    arm: IntArray


class Sample:
    """Every impression of the users with the lowest lots. Their share halves when the rows grow too many."""

    def __init__(self) -> None:
        self.halvings = 0
        self.parts: list[SampledRows] = []

    def add(self, rows: SampledRows) -> None:
        self.parts.append(self._drawn(rows))
        while sum(len(part.lot) for part in self.parts) > MOST_ROWS:
            self._thin(self.halvings + 1)

    def merge(self, other: "Sample", user: IntArray, item: IntArray, arm: IntArray) -> None:
        self._thin(max(self.halvings, other.halvings))
        for part in other.parts:
            self.add(SampledRows(part.lot, user[part.user], item[part.item], part.outcome, arm[part.arm]))

    def of_arm(self, arm: int, scale: float) -> ImpressionSample:
        """With the outcomes divided by `scale`."""
        rows = SampledRows(*map(np.concatenate, zip(*self.parts, strict=True)))
        is_in_arm = rows.arm == arm
        outcome = np.minimum(rows.outcome[is_in_arm] / scale, 1)
        return ImpressionSample(rows.user[is_in_arm], rows.item[is_in_arm], outcome, 2**self.halvings)

    def _thin(self, halvings: int) -> None:
        self.halvings = halvings
        self.parts = [self._drawn(part) for part in self.parts]

    def _drawn(self, rows: SampledRows) -> SampledRows:
        drawn = np.flatnonzero(rows.lot <= np.uint32((2**32 - 1) >> self.halvings))
        return SampledRows._make(column[drawn] for column in rows)
