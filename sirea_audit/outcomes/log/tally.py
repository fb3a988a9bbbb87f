"""Running sums over a log's impressions. Their size depends on the users, and never on the rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Categories, Matrix
from sirea_audit.outcomes.log.sample import Sample

#: Where each band of positions starts. Attention falls slowly far down a page, so those are pooled.
_POSITION_STARTS = (*range(22), 26, 31, 41, 51, 76, 101, 201)
POSITIONS = (
    *(str(low) if high == low + 1 else f"{low}-{high - 1}" for low, high in pairwise(_POSITION_STARTS)),
    f"{_POSITION_STARTS[-1]}+",
    "not logged",
)
_LAST = _POSITION_STARTS[-1]
#: The band of each position up to the last start, and then that of a missing one.
_POSITION_BAND = np.append(
    np.searchsorted(_POSITION_STARTS, np.arange(_LAST + 1), "right") - 1, len(POSITIONS) - 1
)

#: The edges of the bands of scores, in thousandths. Click rates are small, so the low bands are narrow.
SCORE_EDGES = (0, 2, 5, 10, 20, 50, 100, 200, 300, 400, 500, 600, 700, 800, 900, 1000)
SCORE_BANDS = len(SCORE_EDGES) - 1
_SCORE_BAND = np.minimum(np.searchsorted(SCORE_EDGES, np.arange(1001), "right") - 1, SCORE_BANDS - 1)

#: With more categories than this, most users meet few of them, and the counts are kept sparse.
_DENSE_CATEGORIES = 48
_SPARSE_BATCH = 4_000_000


class Sums:
    """A table that grows to hold whichever row and column is added to."""

    def __init__(self, dtype: DTypeLike, rows: int = 0, columns: int = 1) -> None:
        self._cells = np.zeros((rows, columns), dtype=dtype)

    def add(self, row: IntArray, column: IntArray | None = None, values: FloatArray | None = None) -> None:
        """Add each value, or 1."""
        if len(row):
            cells = self._fit(int(row.max()) + 1, 1 if column is None else int(column.max()) + 1)
            at = row if column is None else row.astype(np.intp) * cells.shape[1] + column
            np.add.at(cells.reshape(-1), at, cells.dtype.type(1) if values is None else values)

    def _fit(self, rows: int, columns: int) -> NDArray[Any]:
        height, width = self._cells.shape
        if rows > height or columns > width:
            taller = max(rows, height + height // 4) if rows > height else height
            self._cells = np.pad(self._cells, ((0, taller - height), (0, max(columns - width, 0))))
        return self._cells

    def table(self, rows: int, columns: int = 1) -> NDArray[Any]:
        return self._fit(rows, columns)[:rows, :columns]


class Places:
    """Numbers the distinct pairs of two small codes, in the order in which they are met."""

    def __init__(self) -> None:
        self._numbers = Sums(np.int32)
        self.count = 0

    def of(self, first: IntArray, second: IntArray) -> IntArray:
        cells = self._numbers._fit(int(first.max()) + 1, int(second.max()) + 1)
        flat, at = cells.reshape(-1), first.astype(np.intp) * cells.shape[1] + second
        if not (numbers := flat.take(at)).all():
            new = np.unique(at[numbers == 0])
            flat[new] = self.count + 1 + np.arange(len(new))
            self.count += len(new)
            numbers = flat.take(at)
        return np.asarray(numbers - 1)

    def table(self, rows: int, columns: int) -> IntArray:
        """Each pair's number, or -1."""
        return self._numbers.table(rows, columns).astype(np.int64) - 1


class CategoryCounts:
    """How many of each row's impressions carried each category."""

    def __init__(self, categories: Categories, rows: int) -> None:
        self._matrix, self._width = categories.matrix, len(categories.names)
        sizes, starts = np.diff(self._matrix.indptr), self._matrix.indptr[:-1]
        #: Every item's first category, its second, and so on; -1 where it has no more, and for a stranger.
        self._layers = [
            np.append(np.where(sizes > at, self._matrix.indices.take(starts + at, mode="clip"), -1), -1)
            for at in range(int(sizes.max(initial=0)))
        ]
        self._dense = Sums(np.int32, rows, self._width) if self._width <= _DENSE_CATEGORIES else None
        self._sparse: Any = sparse.csr_array((rows, self._width), dtype=np.int32)
        self._waiting: list[tuple[IntArray, IntArray]] = []
        self.unlabelled = Sums(np.int64, rows)

    def add(self, row: IntArray, item: IntArray) -> None:
        for depth, layer in enumerate(self._layers):
            category = layer.take(item, mode="clip")
            if not (has := category >= 0).all():
                if depth == 0:
                    self.unlabelled.add(row[~has])
                kept = np.flatnonzero(has)
                row, item, category = row[kept], item[kept], category[kept]
            if self._dense is not None:
                self._dense.add(row, category)
            else:
                self._waiting.append((row.astype(np.int32), category.astype(np.int32)))
        if sum(len(part) for part, _ in self._waiting) > max(_SPARSE_BATCH, self._sparse.nnz // 4):
            self._merge(0)

    def _merge(self, rows: int) -> None:
        none = np.empty(0, dtype=np.int32)
        row, category = (np.concatenate(parts) for parts in zip((none, none), *self._waiting, strict=True))
        shape = max(rows, self._sparse.shape[0], int(row.max(initial=0)) + 1), self._width
        self._sparse.resize(shape)
        self._waiting = []
        self._sparse += sparse.csr_array((np.ones(len(row), dtype=np.int32), (row, category)), shape=shape)

    def table(self, rows: int) -> Matrix:
        if self._dense is None:
            self._merge(rows)
            return sparse.csr_array(self._sparse[:rows])
        counts = self._dense.table(rows, self._width)
        carried = counts != 0
        starts = np.append(0, np.cumsum(carried.sum(axis=1)))
        columns = np.broadcast_to(np.arange(self._width, dtype=np.int32), counts.shape)[carried]
        return sparse.csr_array((counts[carried], columns, starts), shape=counts.shape)


@dataclass(frozen=True)
class Impressions:
    """One batch, coded. `position` and `score` are NaN where a row has none."""

    user: IntArray
    outcome: FloatArray
    arm: IntArray | None = None
    item: IntArray | None = None
    position: FloatArray | IntArray | None = None
    score: FloatArray | None = None


class Tally:
    """A row of each table is a user or, in a log with arms, a user in an arm.

    `cell` divides the known users as finely as any grouping does; the others come after its last value.
    """

    def __init__(self, cell: IntArray, categories: Categories | None) -> None:
        users, self.cells = len(cell), int(cell.max()) + 2
        self._cell = np.append(cell, self.cells - 1).astype(np.int32)
        self.rows = Places()
        #: The bands of positions that occur, in the order of the columns of `shown` and `outcomes`.
        self.bands: list[int] = []
        self.shown, self.outcomes = Sums(np.int32, users), Sums(np.float64, users)
        self.categories = None if categories is None else CategoryCounts(categories, users)
        self.scores, self.unscored = Sums(np.float64, users), Sums(np.int64, users)
        self.unscored_outcomes = Sums(np.float64, users)
        #: By arm and cell, then band of scores: impressions, scores and outcomes.
        self.curve = [Sums(np.float64, self.cells, SCORE_BANDS) for _ in range(3)]
        self.score_range = (np.inf, -np.inf)
        self._items = Sums(np.int64)
        self.sample = Sample()

    def items_shown(self, items: int) -> BoolArray:
        return self._items.table(items)[:, 0] > 0

    def add(self, batch: Impressions) -> None:
        row = batch.user if batch.arm is None else self.rows.of(batch.user, batch.arm)
        column = self._columns(batch.position, len(row))
        # Most impressions have no outcome, and adding their zeros would cost as much as counting them.
        hits = np.flatnonzero(batch.outcome != 0)
        self.shown.add(row, column)
        self.outcomes.add(row[hits], column[hits], batch.outcome[hits])
        if self.categories is not None and batch.item is not None:
            self.categories.add(row, batch.item)
            self._items.add(batch.item)
            self.sample.add(batch.user, batch.item, batch.outcome, batch.arm)
        if batch.score is None:
            self.unscored.add(row)
            self.unscored_outcomes.add(row[hits], values=batch.outcome[hits])
        else:
            self._add_scores(batch, batch.score, row, hits)

    def _columns(self, position: FloatArray | IntArray | None, rows: int) -> IntArray:
        if position is None:
            position = np.full(rows, -1)
        if not (position.min() >= 0 and position.max() <= _LAST):
            position = np.where(position >= 0, np.minimum(position, _LAST), _LAST + 1)
        place = position.astype(np.intp, copy=False)
        met = np.unique(_POSITION_BAND[np.flatnonzero(np.bincount(place))])
        self.bands += [int(band) for band in met if band not in self.bands]
        column = np.zeros(len(POSITIONS), dtype=np.intp)
        column[self.bands] = np.arange(len(self.bands))
        return np.asarray(column[_POSITION_BAND].take(place))

    def _add_scores(self, batch: Impressions, score: FloatArray, row: IntArray, hits: IntArray) -> None:
        cell, outcome = self._cell.take(batch.user, mode="clip"), batch.outcome
        if batch.arm is not None:
            cell = cell + batch.arm.astype(np.intp) * self.cells
        if np.isnan(score.min()):
            blank = np.isnan(score)
            self.unscored.add(row[blank])
            self.unscored_outcomes.add(row[blank], values=outcome[blank])
            row, cell, score, outcome = row[~blank], cell[~blank], score[~blank], outcome[~blank]
            hits = np.flatnonzero(outcome)
        low, high = self.score_range
        self.score_range = low, high = float(score.min(initial=low)), float(score.max(initial=high))
        if low < 0 or high > 1:
            return
        self.scores.add(row, values=score)
        band = _SCORE_BAND.take((score * 1000).astype(np.intp))
        shown, scores, outcomes = self.curve
        shown.add(cell, band)
        scores.add(cell, band, score)
        outcomes.add(cell[hits], band[hits], outcome[hits])
