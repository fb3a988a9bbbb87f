"""Tables of running sums, which grow to hold whichever row and column is added to."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Matrix

#: Rows, columns and values.
Entries = tuple[IntArray, IntArray, FloatArray]
_NO_ENTRIES = (np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))

#: Entries wait until there are this many, since each merge copies the whole table.
_FEWEST_MERGED = 4_000_000


class Sums:
    """For a few columns. Adding into an array is several times as fast as a database's `GROUP BY`."""

    def __init__(self, rows: int = 0, dtype: DTypeLike = np.float64) -> None:
        self._cells = np.zeros((rows, 1), dtype)

    def add(self, row: IntArray, column: IntArray | int = 0, values: FloatArray | float = 1.0) -> None:
        if len(row):
            self._fit(int(row.max()) + 1, int(np.max(column)) + 1)
            width = self._cells.shape[1]
            cell = row if width == 1 else row.astype(np.intp, copy=False) * width + column
            np.add.at(self._cells.reshape(-1), cell, np.asarray(values, self._cells.dtype))

    def entries(self) -> Entries:
        row, column = np.nonzero(self._cells)
        return row, column, self._cells[row, column]

    def column_totals(self, columns: int) -> FloatArray:
        totals = np.einsum("ij->j", self._cells, dtype=float)
        return np.pad(totals, (0, columns - len(totals)))

    def totals(self, rows: IntArray) -> FloatArray:
        """The sum of each of these rows."""
        self._fit(int(rows.max(initial=0)) + 1, 1)
        return np.asarray(np.einsum("ij->i", self._cells)[rows], dtype=float)

    def take(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Some cells, as a view where they lie side by side."""
        self._fit(int(rows.max()) + 1, int(columns.max()) + 1)
        return self._cells[:, _as_slice(columns)][_as_slice(rows)]

    def matrix(self, rows: IntArray, columns: int) -> Matrix:
        """These rows as a new sparse matrix. SciPy's own conversion takes four times the memory."""
        cells = self.take(rows, np.arange(columns))
        is_filled = cells != 0
        starts = np.append(0, np.cumsum(is_filled.sum(axis=1))).astype(np.int32)
        column = np.broadcast_to(np.arange(columns, dtype=np.int32), cells.shape)[is_filled]
        return sparse.csr_array(
            (cells[is_filled].astype(float, copy=False), column, starts), shape=cells.shape
        )

    def _fit(self, rows: int, columns: int) -> None:
        height, width = self._cells.shape
        if rows > height or columns > width:
            more_rows = max(rows - height, height // 4) if rows > height else 0
            grown = np.zeros((height + more_rows, max(columns, width)), self._cells.dtype)
            grown[:height, :width] = self._cells
            self._cells = grown


class SparseSums:
    """For many columns, of which a row has few."""

    def __init__(self) -> None:
        self._sums: Any = sparse.csr_array((0, 0))
        self._waiting: list[Entries] = []

    def add(self, row: IntArray, column: IntArray, values: FloatArray | float = 1.0) -> None:
        self._waiting.append(
            (row.astype(np.int32), column.astype(np.int32), np.full(len(row), values, float))
        )
        if sum(len(rows) for rows, _, _ in self._waiting) > max(_FEWEST_MERGED, self._sums.nnz // 4):
            self._merge(0, 0)

    def column_totals(self) -> FloatArray:
        return np.asarray(self._merge(1, 1).sum(axis=0))

    def entries(self) -> Entries:
        cells = self._merge(0, 0).tocoo()
        return cells.row, cells.col, cells.data

    def matrix(self, rows: IntArray, columns: int) -> Matrix:
        """These rows as a new sparse matrix, with at least this many columns."""
        return self._merge(int(rows.max()) + 1, columns)[rows]

    def _merge(self, rows: int, columns: int) -> Matrix:
        row, column, values = map(np.concatenate, zip(_NO_ENTRIES, *self._waiting, strict=True))
        self._waiting = []
        height = max(rows, self._sums.shape[0], int(row.max(initial=0)) + 1)
        width = max(columns, self._sums.shape[1], int(column.max(initial=0)) + 1)
        self._sums.resize((height, width))
        if len(row):
            self._sums += sparse.csr_array((values, (row, column)), shape=(height, width))
        return sparse.csr_array(self._sums)


def weights_of(weight: FloatArray | None, rows: IntArray | slice = slice(None)) -> FloatArray | float:
    """The weights of these rows. Where there are none, each counts once."""
    return 1.0 if weight is None else weight[rows]


def _as_slice(positions: IntArray) -> slice | IntArray:
    is_run = bool(np.all(np.diff(positions) == 1))
    return slice(positions[0], positions[-1] + 1) if is_run else positions
