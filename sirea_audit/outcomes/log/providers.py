"""The running sums that a log keeps for its providers."""

import numpy as np
from scipy import sparse

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories, Matrix
from sirea_audit.outcomes.log.sums import SparseSums, Sums
from sirea_audit.outcomes.providers import Portions, ProviderAttention, with_unknown


class ProviderSums:
    """Attention by row of the tally and provider, and by arm and item; outcomes by row and item."""

    def __init__(self, providers: Categories) -> None:
        # An item that the table lacks has the last row, and no provider.
        self._matrix = with_unknown(providers.widened(np.array([-1]))[0])[: providers.matrix.shape[0] + 1]
        self.total = Sums()
        self.by_provider = SparseSums()
        self._by_item = SparseSums()
        self._outcomes = SparseSums()

    def add(
        self, row: IntArray, arm: IntArray, item: IntArray, attention: FloatArray, outcome: FloatArray
    ) -> None:
        carrier, provider = self._matrix[np.minimum(item, self._matrix.shape[0] - 1)].nonzero()
        hits = np.flatnonzero(outcome)
        self.total.add(row, values=attention)
        self.by_provider.add(row[carrier], provider, attention[carrier])
        self._by_item.add(arm, item, attention)
        self._outcomes.add(row[hits], item[hits], outcome[hits])

    def merge_items(self, other: "ProviderSums", row: IntArray, arm: IntArray, item: IntArray) -> None:
        """The sums that have a column an item. The arrays give our codes for the other's."""
        for ours, theirs, places in (
            (self._by_item, other._by_item, arm),
            (self._outcomes, other._outcomes, row),
        ):
            rows, columns, values = theirs.entries()
            ours.add(places[rows], item[columns], values)

    def of_arm(self, code: int, user: IntArray, rows: IntArray, users: int, items: int) -> ProviderAttention:
        """Each user counts once, however many impressions they have."""
        amounts = self.by_provider.matrix(rows, self._matrix.shape[1])
        fractions = _by_user(Portions.of(amounts, self.total.totals(rows)).fractions, user, users)
        by_item = self._by_item.matrix(np.array([code]), items).toarray()[0]
        return ProviderAttention(
            Portions(fractions, np.bincount(user, minlength=users).astype(float)), by_item
        )

    def outcomes_of(self, user: IntArray, rows: IntArray, users: int, items: int) -> Matrix:
        return _by_user(self._outcomes.matrix(rows, items), user, users)


def _by_user(by_row: Matrix, user: IntArray, users: int) -> Matrix:
    owners = sparse.csr_array((np.ones(len(user)), (user, np.arange(len(user)))), shape=(users, len(user)))
    return sparse.csr_array(owners @ by_row)
