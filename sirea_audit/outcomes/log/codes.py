"""Numbering a log's ids as they stream past. Each distinct value is cleaned and checked once."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sirea_audit.arrays import IntArray
from sirea_audit.data.reading.cells import read_ids
from sirea_audit.data.reading.source import Column, Notes, Where, is_text

#: Whole-number ids are looked up in a plain array while it needs at most this many cells an id.
_SPARSEST = 8


class Codes:
    """`names` starts as the ids that are already known, and any other joins it at the end."""

    def __init__(self, column: str, known: Collection[str] = ()) -> None:
        self.column, self.known = column, len(known)
        self.names: Column = pa.array(known, pa.string())
        #: By the column's type: the values met so far, as they are stored, and their codes.
        self._met: dict[pa.DataType, tuple[Column, IntArray]] = {}
        self._table: IntArray | None = None

    def __len__(self) -> int:
        return len(self.names)

    @property
    def rows_at_once(self) -> int:
        """Arrow hashes the known ids anew for each lookup, so a lookup should be far longer than they are."""
        return 0 if self._table is not None and len(self) == self.known else 4 * len(self)

    def of(self, values: Column, where: Where, notes: Notes) -> IntArray:
        if values.type not in self._met:
            self._remember(values.type, *self._known_as(values.type))
        codes = self._find(values)
        if len(rows := np.flatnonzero(codes < 0)):
            fresh = values.take(rows)
            ids = read_ids(self.column, fresh, lambda at: where(int(rows[at])), notes, categorical=True).cat
            codes[rows] = self._number(pa.array(ids.categories, pa.string()))[ids.codes.to_numpy()]
            distinct = pc.unique(fresh)
            first = np.array(pc.index_in(distinct, fresh))
            met, numbers = self._met[values.type]
            self._remember(
                values.type, pa.concat_arrays([met, distinct]), np.append(numbers, codes[rows[first]])
            )
        return codes

    def _known_as(self, kind: pa.DataType) -> tuple[Column, IntArray]:
        """The known ids in the column's own type, if they all have a spelling in it."""
        try:
            stored = self.names.cast(kind)
            if is_text(stored) or (pa.types.is_integer(kind) and stored.cast(pa.string()).equals(self.names)):
                return stored, np.arange(len(self), dtype=np.int32)
        except pa.ArrowException:
            pass
        return pa.array([], kind), np.empty(0, dtype=np.int32)

    def _remember(self, kind: pa.DataType, values: Column, codes: IntArray) -> None:
        self._met[kind], self._table = (values, codes), None
        if pa.types.is_integer(kind) and len(values):
            numbers = values.to_numpy()
            if numbers.min() >= 0 and numbers.max() < _SPARSEST * len(numbers) + 2**20:
                self._table = np.full(int(numbers.max()) + 1, -1, dtype=np.int32)
                self._table[numbers] = codes

    def _find(self, values: Column) -> IntArray:
        """Each value's code, or -1 for one that has not been met."""
        if self._table is not None and pa.types.is_integer(values.type) and not values.null_count:
            numbers = values.to_numpy()
            if numbers.min() >= 0 and numbers.max() < len(self._table):
                return np.asarray(self._table.take(numbers))
        met, codes = self._met[values.type]
        # A lookup waits on memory, so two halves at once take little longer than one.
        middle = len(values) // 2
        halves = (
            [values.slice(0, middle), values.slice(middle)] if middle >= max(len(met), 2**16) else [values]
        )
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(lambda half: pc.fill_null(pc.index_in(half, met), -1).to_numpy(), halves))
        return np.asarray(np.append(codes, np.int32(-1)).take(np.concatenate(found)))

    def _number(self, ids: Column) -> IntArray:
        """The codes of distinct ids. They are few beside the names, so it is they that are hashed."""
        position = pc.fill_null(pc.index_in(self.names, ids), -1).to_numpy()
        codes = np.full(len(ids), -1, dtype=np.int32)
        codes[position[position >= 0]] = np.flatnonzero(position >= 0)
        new = codes < 0
        codes[new] = len(self) + np.arange(new.sum())
        self.names = pa.concat_arrays([self.names, ids.filter(new)])
        return codes

    def ids(self) -> NDArray[np.object_]:
        return np.asarray(self.names.to_numpy(zero_copy_only=False))
