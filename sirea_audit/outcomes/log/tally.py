"""Running sums over a log's impressions. Their size depends on the users, and never on the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.data.reading.keys import KeyTable
from sirea_audit.outcomes.log.categories import CategoryLookup, CategorySums
from sirea_audit.outcomes.log.sample import Sample, SampledRows
from sirea_audit.outcomes.log.sums import SparseSums, Sums, weights_of
from sirea_audit.outcomes.positions import POSITION_STARTS, POSITIONS
from sirea_audit.outcomes.shown import Attention

MOST_ARMS = 50

#: The names of the columns of `Tally.shown`. A log that has no positions needs only the first.
POSITION_COLUMNS = (POSITIONS[-1], *POSITIONS[:-1])
#: The column of a missing position, and then that of each position from 0 to the last start.
_POSITION_COLUMN = np.searchsorted(POSITION_STARTS, np.arange(-1, POSITION_STARTS[-1] + 1), "right")

#: The edges of the bands of scores, in thousandths. Click rates are small, so the low bands are narrow.
SCORE_EDGES = (0, 2, 5, 10, 20, 50, 100, 200, 300, 400, 500, 600, 700, 800, 900, 1000)
SCORE_BANDS = len(SCORE_EDGES) - 1
_SCORE_BAND = np.minimum(np.searchsorted(SCORE_EDGES, np.arange(1001), "right") - 1, SCORE_BANDS - 1)


@dataclass(frozen=True, kw_only=True)
class Impressions:
    """One batch, coded. `position` and `score` are NaN where a row has none, and `period` is 0."""

    user: IntArray
    #: The sum over the impressions that the row stands for, of which there are `weight`, or one.
    outcome: FloatArray
    #: The same sum of the amount that the outcome's rule cuts off.
    amount: FloatArray | None = None
    weight: FloatArray | None = None
    arm: IntArray | None = None
    item: IntArray | None = None
    #: Decides whether the user is in the sample.
    lot: NDArray[np.uint32] | None = None
    position: FloatArray | None = None
    #: The rows' weights, times the attention that their positions get.
    attention: FloatArray | None = None
    score: FloatArray | None = None
    period: IntArray | None = None


class Tally:
    """A row of each table is a user or, in a log with arms, a user in an arm.

    `cell` divides the known users as finely as any grouping does; the others come after its last value.
    """

    def __init__(
        self,
        cell: IntArray,
        categories: Categories | None,
        providers: Categories | None,
        *,
        has_weights: bool,
        attention: Attention,
    ) -> None:
        users = len(cell)
        self.cells = int(cell.max()) + 2
        self._cell = np.append(cell, self.cells - 1).astype(np.min_scalar_type(self.cells))
        self._categories = None if categories is None else CategoryLookup(categories)
        self._providers = None if providers is None else CategoryLookup(providers)
        self.rows = KeyTable()
        self.has_weights = has_weights
        counts = np.float64 if has_weights else np.int32

        #: Impressions and their outcomes, by position and by period.
        self.shown = Sums(users, counts)
        self.outcomes = Sums(users)
        self.amounts = Sums()
        self.shown_by_period = SparseSums()
        self.outcomes_by_period = SparseSums()
        #: Impressions by category, all alike and weighed by rank.
        self.flat = CategorySums(users, categories, counts)
        self.by_rank = CategorySums(users, categories)
        #: For providers: attention by provider and, with a column an item, by arm; and outcomes by item.
        self.providers = CategorySums(users, providers)
        self.attention_by_item = SparseSums()
        self.outcomes_by_item = SparseSums()
        self._attention = attention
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

    @property
    def by_row(self) -> list[Sums | SparseSums]:
        """Every table that has a row for each user in an arm."""
        tables: list[Sums | SparseSums] = [self.shown, self.outcomes, self.amounts]
        tables += [self.shown_by_period, self.outcomes_by_period]
        tables += [self.scores, self.unscored, self.unscored_outcomes]
        for sums in (self.flat, self.by_rank, self.providers):
            tables += [sums.total, sums.by_category, sums.unlabelled]
        return tables

    @cached_property
    def shown_by_position(self) -> FloatArray:
        """The impressions at each of `POSITION_COLUMNS`, once the whole log has been added."""
        return self.shown.column_totals(len(POSITION_COLUMNS))

    @cached_property
    def outcomes_by_position(self) -> FloatArray:
        return self.outcomes.column_totals(len(POSITION_COLUMNS))

    @property
    def columns_in_use(self) -> IntArray:
        return np.flatnonzero(self.shown_by_position + self.outcomes_by_position)

    @property
    def has_positions(self) -> bool:
        return bool(self.shown_by_position[1:].any())

    def users_and_arms(self) -> tuple[IntArray, IntArray]:
        """Those of each row, in a log with arms."""
        return np.divmod(self.rows.keys().astype(np.int64), MOST_ARMS)

    def add(self, batch: Impressions) -> None:
        row = batch.user if batch.arm is None else self._rows_of(batch.user, batch.arm)
        weight = weights_of(batch.weight)
        column = _position_columns(batch.position, len(row))
        # Most impressions have no outcome, and adding their zeros would cost as much as counting them.
        hits = np.flatnonzero(batch.outcome != 0)
        self.shown.add(row, column, weight)
        self.outcomes.add(row[hits], column[hits], batch.outcome[hits])
        if batch.amount is not None:
            self.amounts.add(row, values=batch.amount)
        if batch.period is not None:
            self.shown_by_period.add(row, batch.period, weight)
            self.outcomes_by_period.add(row[hits], batch.period[hits], batch.outcome[hits])
        if batch.item is not None:
            self._add_items(batch, batch.item, row, hits)
        if batch.score is not None:
            self._add_scores(batch, batch.score, row, hits)

    def merge(self, other: "Tally", user: IntArray, arm: IntArray, item: IntArray) -> None:
        """Add another's sums. The arrays give our code for each of the other's users, arms and items."""
        row = user
        if len(other.rows):
            their_user, their_arm = other.users_and_arms()
            row = self._rows_of(user[their_user], arm[their_arm])
        cell = (arm[:, None] * self.cells + np.arange(self.cells)).ravel()
        for ours, theirs, places in (
            (self.by_row, other.by_row, row),
            (self.curve, other.curve, cell),
            ([self.items], [other.items], item),
        ):
            for sums, their_sums in zip(ours, theirs, strict=True):
                rows, columns, values = their_sums.entries()
                sums.add(places[rows], columns, values)
        for by_item, their_by_item, places in (
            (self.attention_by_item, other.attention_by_item, arm),
            (self.outcomes_by_item, other.outcomes_by_item, row),
        ):
            rows, items, values = their_by_item.entries()
            by_item.add(places[rows], item[items], values)
        self._widen_scores(*other.score_range)
        self.sample.merge(other.sample, user, item, arm)

    def _rows_of(self, user: IntArray, arm: IntArray) -> IntArray:
        return self.rows.number((user * MOST_ARMS + arm).astype(np.uint64))

    def _widen_scores(self, low: float, high: float) -> None:
        self.score_range = (min(low, self.score_range[0]), max(high, self.score_range[1]))

    def _add_items(self, batch: Impressions, item: IntArray, row: IntArray, hits: IntArray) -> None:
        arm = np.zeros(len(row), dtype=np.int8) if batch.arm is None else batch.arm
        self.items.add(item, values=weights_of(batch.weight))
        if batch.lot is not None:
            self.sample.add(SampledRows(batch.lot, batch.user, item, batch.outcome, arm))
        if self._categories is not None:
            carried = self._categories.of(item)
            self.flat.add(row, carried, batch.weight)
            if batch.attention is not None:
                self.by_rank.add(row, carried, batch.attention)
        if self._providers is not None:
            attention = (
                batch.weight if batch.attention is None or self._attention == "flat" else batch.attention
            )
            self.providers.add(row, self._providers.of(item), attention)
            self.attention_by_item.add(arm, item, weights_of(attention))
            self.outcomes_by_item.add(row[hits], item[hits], batch.outcome[hits])

    def _add_scores(self, batch: Impressions, score: FloatArray, row: IntArray, hits: IntArray) -> None:
        outcome, weight = batch.outcome, batch.weight
        cell = self._cell.take(batch.user, mode="clip").astype(np.intp)
        if batch.arm is not None:
            cell += batch.arm * self.cells
        if np.isnan(score.min()):
            blank, scored = np.flatnonzero(np.isnan(score)), np.flatnonzero(~np.isnan(score))
            self.unscored.add(row[blank], values=weights_of(weight, blank))
            self.unscored_outcomes.add(row[blank], values=outcome[blank])
            row, cell, score, outcome = row[scored], cell[scored], score[scored], outcome[scored]
            weight = None if weight is None else weight[scored]
            hits = np.flatnonzero(outcome)
        self._widen_scores(float(score.min(initial=np.inf)), float(score.max(initial=-np.inf)))
        if self.score_range[0] < 0 or self.score_range[1] > 1:
            return
        band = _SCORE_BAND.take((score * 1000).astype(np.intp))
        expected = score if weight is None else score * weight
        self.scores.add(row, values=expected)
        shown, scores, outcomes = self.curve
        shown.add(cell, band, weights_of(weight))
        scores.add(cell, band, expected)
        outcomes.add(cell[hits], band[hits], outcome[hits])


def _position_columns(position: FloatArray | None, rows: int) -> IntArray:
    if position is None:
        return np.zeros(rows, dtype=np.intp)
    if not (position.min() >= 0 and position.max() <= POSITION_STARTS[-1]):
        position = np.where(position >= 0, np.minimum(position, POSITION_STARTS[-1]), -1)
    return np.asarray(_POSITION_COLUMN.take(position.astype(np.intp) + 1))
