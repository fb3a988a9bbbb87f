"""Running sums by the category, or the provider, of each impression's item."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.outcomes.log.sums import SparseSums, Sums, weights_of

#: With more categories than this, most users meet few of them, and the counts are kept sparse.
_DENSE_CATEGORIES = 48


@dataclass(frozen=True)
class Carried:
    """The categories of a batch. A row is in `rows` once for each of its item's, or in `unlabelled`."""

    rows: IntArray | slice
    category: IntArray
    unlabelled: IntArray


class CategoryLookup:
    """Every item's first category, its second, and so on: -1 where it has no more, and for a stranger."""

    def __init__(self, categories: Categories) -> None:
        sizes, starts = np.diff(categories.matrix.indptr), categories.matrix.indptr[:-1]
        self._layers = [
            np.append(
                np.where(sizes > depth, categories.matrix.indices.take(starts + depth, mode="clip"), -1), -1
            )
            for depth in range(int(sizes.max(initial=0)))
        ]

    def of(self, item: IntArray) -> Carried:
        category = self._layers[0].take(item, mode="clip")
        unlabelled = np.flatnonzero(category < 0)
        if len(self._layers) == 1 and not len(unlabelled):
            return Carried(slice(None), category, unlabelled)
        rows = [np.flatnonzero(category >= 0)]
        categories = [category[rows[0]]]
        for layer in self._layers[1:]:
            category = layer.take(item[rows[-1]])
            rows.append(rows[-1][category >= 0])
            categories.append(category[category >= 0])
        return Carried(np.concatenate(rows), np.concatenate(categories), unlabelled)


class CategorySums:
    """A quantity summed for each row of the tally: in all, by the item's category, and where it has none."""

    def __init__(self, rows: int, categories: Categories | None, dtype: DTypeLike = np.float64) -> None:
        is_dense = categories is None or len(categories.names) <= _DENSE_CATEGORIES
        self.total = Sums(rows, dtype)
        self.by_category = Sums(rows, dtype) if is_dense else SparseSums()
        self.unlabelled = Sums(rows, dtype)

    def add(self, row: IntArray, carried: Carried, weight: FloatArray | None) -> None:
        self.total.add(row, values=weights_of(weight))
        self.by_category.add(row[carried.rows], carried.category, weights_of(weight, carried.rows))
        self.unlabelled.add(row[carried.unlabelled], values=weights_of(weight, carried.unlabelled))
