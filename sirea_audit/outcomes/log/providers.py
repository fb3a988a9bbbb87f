"""The running sums that a log keeps for its providers."""

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.outcomes.log.sums import SparseSums, Sums
from sirea_audit.outcomes.providers import with_unknown


class ProviderSums:
    """Attention by row of the tally and provider, and by arm and item; outcomes by row and item."""

    def __init__(self, providers: Categories) -> None:
        # An item that the table lacks has the last row, and no provider.
        self._matrix = with_unknown(providers.widened(np.array([-1]))[0])[: providers.matrix.shape[0] + 1]
        self.providers = self._matrix.shape[1]
        self.total = Sums()
        self.by_provider = SparseSums()
        self.by_item = SparseSums()
        self.outcomes = SparseSums()

    def add(
        self, row: IntArray, arm: IntArray, item: IntArray, attention: FloatArray, outcome: FloatArray
    ) -> None:
        carrier, provider = self._matrix[np.minimum(item, self._matrix.shape[0] - 1)].nonzero()
        hits = np.flatnonzero(outcome)
        self.total.add(row, values=attention)
        self.by_provider.add(row[carrier], provider, attention[carrier])
        self.by_item.add(arm, item, attention)
        self.outcomes.add(row[hits], item[hits], outcome[hits])

    def merge_items(self, other: "ProviderSums", row: IntArray, arm: IntArray, item: IntArray) -> None:
        """The sums that have a column an item. The arrays give our codes for the other's."""
        for ours, theirs, places in (
            (self.by_item, other.by_item, arm),
            (self.outcomes, other.outcomes, row),
        ):
            rows, columns, values = theirs.entries()
            ours.add(places[rows], item[columns], values)
