"""The impressions of some of the users, kept whole so that segments of items can be searched."""

import numpy as np

from sirea_audit.arrays import BoolArray, FloatArray, IntArray

MOST_ROWS = 1_000_000


class Sample:
    """Every impression of a share of the users, which halves whenever the rows grow too many."""

    def __init__(self) -> None:
        self.halvings, self._rows = 0, 0
        self._parts: list[list[IntArray | FloatArray]] = []

    def add(self, user: IntArray, item: IntArray, outcome: FloatArray, arm: IntArray | None) -> None:
        self._keep([user, item, outcome, np.broadcast_to(np.int32(0), len(user)) if arm is None else arm])
        while self._rows > MOST_ROWS:
            parts, self._parts, self._rows = self._parts, [], 0
            self.halvings += 1
            for part in parts:
                self._keep(part)

    def _keep(self, columns: list[IntArray | FloatArray]) -> None:
        rows = np.flatnonzero(self._chosen(columns[0]))
        self._parts.append([column[rows] for column in columns])
        self._rows += len(rows)

    def _chosen(self, user: IntArray | FloatArray) -> BoolArray:
        """Knuth's multiplicative hash, since every other user of a table may be of one group."""
        scattered = (user.astype(np.uint32) + np.uint32(1)) * np.uint32(2_654_435_761)
        return np.asarray(scattered <= np.uint32((2**32 - 1) >> self.halvings))

    def of_arm(self, arm: int) -> tuple[IntArray, IntArray, FloatArray]:
        """Each impression's user, item and outcome."""
        user, item, outcome, arms = (np.concatenate(parts) for parts in zip(*self._parts, strict=True))
        return user[arms == arm], item[arms == arm], outcome[arms == arm]
