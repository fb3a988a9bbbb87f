"""Running sums over a log's impressions. Their size depends on the users, and never on the rows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.outcomes.log.keys import KeyTable
from sirea_audit.outcomes.log.sample import Sample
from sirea_audit.outcomes.log.sums import SparseSums, Sums

MOST_ARMS = 50

#: Where each band of positions starts. Attention falls slowly far down a page, so those are pooled.
_POSITION_STARTS = (*range(22), 26, 31, 41, 51, 76, 101, 201)
POSITIONS = (
    *(str(low) if high == low + 1 else f"{low}-{high - 1}" for low, high in pairwise(_POSITION_STARTS)),
    f"{_POSITION_STARTS[-1]}+",
    "not logged",
)
#: The names of the columns of `Tally.shown`. A log that has no positions needs only the first.
POSITION_COLUMNS = (POSITIONS[-1], *POSITIONS[:-1])
#: The column of a missing position, and then that of each position from 0 to the last start.
_POSITION_COLUMN = np.searchsorted(_POSITION_STARTS, np.arange(-1, _POSITION_STARTS[-1] + 1), "right")

#: The edges of the bands of scores, in thousandths. Click rates are small, so the low bands are narrow.
SCORE_EDGES = (0, 2, 5, 10, 20, 50, 100, 200, 300, 400, 500, 600, 700, 800, 900, 1000)
SCORE_BANDS = len(SCORE_EDGES) - 1
_SCORE_BAND = np.minimum(np.searchsorted(SCORE_EDGES, np.arange(1001), "right") - 1, SCORE_BANDS - 1)

#: With more categories than this, most users meet few of them, and the counts are kept sparse.
_DENSE_CATEGORIES = 48


@dataclass(frozen=True)
class Impressions:
    """One batch, coded. `position` and `score` are NaN where a row has none."""

    user: IntArray
    outcome: FloatArray
    arm: IntArray | None = None
    item: IntArray | None = None
    position: FloatArray | None = None
    score: FloatArray | None = None


class Tally:
    """A row of each table is a user or, in a log with arms, a user in an arm.

    `cell` divides the known users as finely as any grouping does; the others come after its last value.
    """

    def __init__(self, cell: IntArray, categories: Categories | None) -> None:
        users = len(cell)
        self.cells = int(cell.max()) + 2
        self._cell = np.append(cell, self.cells - 1).astype(np.min_scalar_type(self.cells))
        self._layers = [] if categories is None else _category_layers(categories)
        self._rows = KeyTable()

        #: Impressions and their outcomes, by position.
        self.shown = Sums(users, np.int32)
        self.outcomes = Sums(users)
        #: Impressions by category, and those whose item has none.
        is_narrow = categories is None or len(categories.names) <= _DENSE_CATEGORIES
        self.categories = Sums(users, np.int32) if is_narrow else SparseSums()
        self.unlabelled = Sums(users)
        #: Scores, and the impressions and outcomes of the rows that have none.
        self.scores = Sums(users)
        self.unscored = Sums(users)
        self.unscored_outcomes = Sums(users)

        #: Impressions, scores and outcomes: a row for each arm and cell, and a column a band of scores.
        self.curve = (Sums(), Sums(), Sums())
        self.score_range = (np.inf, -np.inf)
        #: Impressions, with a row an item.
        self.items = Sums()
        self.sample = Sample()

    def users_and_arms(self) -> tuple[IntArray, IntArray]:
        """Those of each row, in a log with arms."""
        return np.divmod(self._rows.keys().astype(np.int64), MOST_ARMS)

    def add(self, batch: Impressions) -> None:
        row = batch.user
        if batch.arm is not None:
            row = self._rows.number((batch.user * MOST_ARMS + batch.arm).astype(np.uint64))
        column = _position_columns(batch.position, len(row))
        # Most impressions have no outcome, and adding their zeros would cost as much as counting them.
        hits = np.flatnonzero(batch.outcome != 0)
        self.shown.add(row, column)
        self.outcomes.add(row[hits], column[hits], batch.outcome[hits])
        if batch.item is not None:
            self._add_categories(row, batch.item)
            self.items.add(batch.item)
            self.sample.add(batch.user, batch.item, batch.outcome, batch.arm)
        if batch.score is not None:
            self._add_scores(batch, batch.score, row, hits)

    def _add_categories(self, row: IntArray, item: IntArray) -> None:
        for depth, layer in enumerate(self._layers):
            category = layer.take(item, mode="clip")
            has_category = category >= 0
            if not has_category.all():
                if depth == 0:
                    self.unlabelled.add(row[~has_category])
                row, item, category = row[has_category], item[has_category], category[has_category]
            self.categories.add(row, category)

    def _add_scores(self, batch: Impressions, score: FloatArray, row: IntArray, hits: IntArray) -> None:
        outcome = batch.outcome
        cell = self._cell.take(batch.user, mode="clip").astype(np.intp)
        if batch.arm is not None:
            cell += batch.arm * self.cells
        if np.isnan(score.min()):
            blank = np.isnan(score)
            self.unscored.add(row[blank])
            self.unscored_outcomes.add(row[blank], values=outcome[blank])
            row, cell, score, outcome = row[~blank], cell[~blank], score[~blank], outcome[~blank]
            hits = np.flatnonzero(outcome)
        low = float(score.min(initial=self.score_range[0]))
        high = float(score.max(initial=self.score_range[1]))
        self.score_range = (low, high)
        if low < 0 or high > 1:
            return
        self.scores.add(row, values=score)
        band = _SCORE_BAND.take((score * 1000).astype(np.intp))
        shown, scores, outcomes = self.curve
        shown.add(cell, band)
        scores.add(cell, band, score)
        outcomes.add(cell[hits], band[hits], outcome[hits])


def _position_columns(position: FloatArray | None, rows: int) -> IntArray:
    if position is None:
        return np.zeros(rows, dtype=np.intp)
    if not (position.min() >= 0 and position.max() <= _POSITION_STARTS[-1]):
        position = np.where(position >= 0, np.minimum(position, _POSITION_STARTS[-1]), -1)
    return np.asarray(_POSITION_COLUMN.take(position.astype(np.intp) + 1))


def _category_layers(categories: Categories) -> list[IntArray]:
    """Every item's first category, its second, and so on: -1 where it has no more, and for a stranger."""
    matrix = categories.matrix
    sizes, starts = np.diff(matrix.indptr), matrix.indptr[:-1]
    return [
        np.append(np.where(sizes > depth, matrix.indices.take(starts + depth, mode="clip"), -1), -1)
        for depth in range(int(sizes.max(initial=0)))
    ]
