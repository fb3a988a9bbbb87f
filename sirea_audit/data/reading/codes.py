"""Numbering ids as they stream past. Each distinct value is cleaned and checked once."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sirea_audit.arrays import IntArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.cells import read_ids
from sirea_audit.data.reading.keys import ABSENT, IntegerTable, Keys, KeyTable, text_keys
from sirea_audit.data.reading.nesting import plain
from sirea_audit.data.reading.source import Column, Where, is_text, unchunked


class Codes:
    """An id's code is its place in `names`, which starts as the known ids. Any other joins it at the end."""

    def __init__(self, column: str, known: Collection[str] = ()) -> None:
        self.column = column
        self.known = len(known)
        self.names: Column = pa.array(known, pa.string())

    def __getstate__(self) -> dict[str, object]:
        """The hash tables are quicker to build again than to send to another machine."""
        return {"column": self.column, "known": self.known, "names": self.names}

    def __len__(self) -> int:
        return len(self.names)

    def ids(self) -> NDArray[np.object_]:
        return np.asarray(self.names.to_numpy(zero_copy_only=False))

    def of(self, values: Column, where: Where, notes: Notes) -> IntArray:
        """The code of each cell of a column, as it is stored."""
        values = unchunked(values)
        if pa.types.is_dictionary(values.type):
            return self._of_encoded(values, where, notes)
        table: KeyTable | IntegerTable
        if is_text(values):
            table, keys = self._by_text, text_keys(values)
        elif pa.types.is_integer(values.type) and not values.null_count:
            table, keys = self._by_integer, _integer_keys(values)
        elif pa.types.is_float64(values.type):
            table, keys = self._by_float, values.to_numpy(zero_copy_only=False).view(np.uint64)
        else:
            return self._of_unseen(values, where, notes)
        codes = table.get(keys)
        if codes.min(initial=0) == ABSENT:
            rows = np.flatnonzero(codes == ABSENT)
            codes[rows] = self._of_unseen(values.take(rows), lambda at: where(int(rows[at])), notes)
            rows = rows[~pd.Index(keys[rows]).duplicated()]
            rows = rows[table.get(keys[rows]) == ABSENT]
            table.put(keys[rows], codes[rows])
        return codes

    def of_names(self, names: Column) -> IntArray:
        """The codes of ids that are clean and distinct."""
        if not len(names):
            return np.empty(0, dtype=np.int64)
        keys = text_keys(names)
        codes = self._by_text.get(keys)
        is_new = codes == ABSENT
        if is_new.any():
            codes[is_new] = len(self) + np.arange(is_new.sum())
            self._by_text.put(keys[is_new], codes[is_new])
            self.names = pa.concat_arrays([self.names, names.filter(is_new)])
        return codes

    def of_codes(self, other: "Codes") -> IntArray:
        """The code of each of another's ids, which started from the same known ones."""
        return np.append(np.arange(self.known), self.of_names(other.names[self.known :]))

    def lots(self, codes: IntArray) -> NDArray[np.uint32]:
        """A number that looks random, and is the same for an id whichever part of the input it is met in."""
        lots = (codes.astype(np.uint32) + np.uint32(1)) * np.uint32(2_654_435_761)  # Knuth's hash.
        if len(self) > self.known:
            strangers = np.flatnonzero(codes >= self.known)
            lots[strangers] = text_keys(self.names.take(codes[strangers]))
        return lots

    def _of_encoded(self, values: Column, where: Where, notes: Notes) -> IntArray:
        """Each entry of the dictionary is looked up once. One that no row uses is no id of the input."""
        if values.null_count:
            return self.of(plain(values), where, notes)
        entries = values.indices.to_numpy().astype(np.intp)
        is_used = np.zeros(len(values.dictionary), dtype=bool)
        is_used[entries] = True
        used = np.flatnonzero(is_used)
        codes = np.empty(len(is_used), dtype=np.int32)
        codes[used] = self.of(
            plain(values.dictionary.take(used)), lambda at: where(int(np.argmax(entries == used[at]))), notes
        )
        return np.asarray(codes.take(entries))

    def _of_unseen(self, values: Column, where: Where, notes: Notes) -> IntArray:
        ids = pd.Categorical(read_ids(self.column, values, where, notes, categorical=True))
        return np.asarray(self.of_names(pa.array(ids.categories, pa.string()))[ids.codes])

    @cached_property
    def _by_text(self) -> KeyTable:
        table = KeyTable()
        table.put(text_keys(self.names), np.arange(len(self)))
        return table

    @cached_property
    def _by_float(self) -> KeyTable:
        return KeyTable()

    @cached_property
    def _by_integer(self) -> IntegerTable:
        """Starts with the names that are an integer's own spelling: 7, and not 007."""
        is_integer = pc.match_substring_regex(self.names, "^(0|[1-9][0-9]{0,17})$")
        table = IntegerTable()
        table.put(_integer_keys(self.names.filter(is_integer).cast(pa.int64())), np.flatnonzero(is_integer))
        return table


def _integer_keys(integers: Column) -> Keys:
    return np.asarray(integers.to_numpy().astype(np.int64, copy=False).view(np.uint64))
