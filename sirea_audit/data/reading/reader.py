"""Giving each column of an input its type, a chunk at a time."""

from collections.abc import Container, Mapping
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import FloatArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.cells import as_text, inferred_cells, list_cells, read_ids, text_cells
from sirea_audit.data.reading.codes import Codes
from sirea_audit.data.reading.dates import DateReader, seconds_of
from sirea_audit.data.reading.headers import ID_COLUMNS, Rest, Wanted, select_columns
from sirea_audit.data.reading.missing import blank_out, given_tokens
from sirea_audit.data.reading.names import tidy_name
from sirea_audit.data.reading.numbers import NumberReader, cast_plain, looks_numeric
from sirea_audit.data.reading.options import ReadOptions
from sirea_audit.data.reading.source import (
    Chunk,
    Column,
    Source,
    Where,
    decoded,
    first,
    flags,
    is_blank,
    is_encoded,
    is_list,
    is_text,
    trimmed,
)
from sirea_audit.errors import InputError

ColumnKind: TypeAlias = Rest | Literal["id", "time"]


class ChunkReader:
    """Types the chunks of one input, which must have the source's columns at `positions`.

    It remembers each column's decimal mark and order of dates, so that all the chunks are read alike.
    `faults` says why each spare column could not be read.
    """

    def __init__(self, source: Source, wanted: Wanted, options: ReadOptions, notes: Notes) -> None:
        selection = select_columns(source.header, wanted, notes)
        self.source = source
        self.notes = notes
        self.faults = selection.faults
        self.wanted = wanted
        self._nameless = selection.nameless
        self._named = dict(sorted((selection.named | selection.rest).items(), key=lambda item: item[1]))
        self.positions = [*self._named.values(), *self._nameless]
        self._numbers = NumberReader(options.get("decimal"), source.separator, notes)
        self._dates = DateReader(notes, options.get("day_first"))
        self._missing_values = options.get("missing_values")
        self._kinds: dict[str, ColumnKind] = dict.fromkeys(selection.rest, wanted.rest)
        for name in selection.named:
            if name in ID_COLUMNS:
                self._kinds[name] = "id"
            elif name == "timestamp":
                self._kinds[name] = "time"
            elif name in options.get("numeric", ()):
                self._kinds[name] = "numeric"
            else:
                self._kinds[name] = "infer" if wanted.rest == "infer" else "text"

    def where(self, chunk: Chunk) -> Where:
        return self.source.where(self.notes.name, chunk.lines)

    def frame(self, chunk: Chunk, codes: Mapping[str, Codes], *, categorical: bool) -> pd.DataFrame:
        """The `columns`, with the ids and the text cleaned too. Ids that have `codes` become numbers."""
        columns = self.columns(chunk, left_encoded=codes)
        for name, values in columns.items():
            if isinstance(values, np.ndarray | pd.Series):
                continue
            if is_list(values):
                columns[name] = list_cells(values, text=self._kinds[name] == "text")
            elif name in codes:
                columns[name] = codes[name].of(values, self.where(chunk), self.notes)
            elif self._kinds[name] == "id":
                columns[name] = read_ids(name, values, self.where(chunk), self.notes, categorical=categorical)
            else:
                columns[name] = text_cells(values)
        return pd.DataFrame(columns, index=pd.RangeIndex(len(chunk.lines)), copy=not codes)

    def columns(self, chunk: Chunk, left_encoded: Container[str] = ()) -> dict[str, Column]:
        """Numbers and times as NumPy arrays, and the other columns as they were stored."""
        where = self.where(chunk)
        columns = {
            name: values if name in left_encoded else decoded(values)
            for name, values in zip(self._named, chunk.columns, strict=False)
        }
        for position, values in zip(self._nameless, chunk.columns[len(columns) :], strict=True):
            if (row := first(~is_blank(decoded(values)))) is not None:
                raise InputError(
                    f"{where(row)}: column {position + 1} holds {str(values[row])[:60]!r} but has no name. "
                    "Name it in the header, or delete it."
                )
        self._refuse_repeated_header(columns, where)

        # All are prepared before any is read, so that one column can show another's decimal mark.
        prepared = {}
        for name, values in columns.items():
            kind = self._kinds[name]
            if is_list(values) and kind not in ("text", "infer"):
                self._fault(name, InputError(f"{where(0)}: {name} holds lists. Give it one value a row."))
            elif not is_list(values) and kind not in ("text", "id"):
                prepared[name] = self._prepared(name, values)
        for name, values in prepared.items():
            try:
                if self._kinds[name] == "time":
                    columns[name] = self._as_times(values, where)
                elif self._kinds[name] == "numeric":
                    columns[name] = self._numbers.read(name, values, where)
                else:
                    columns[name] = inferred_cells(
                        name, values, where, self._numbers, typed=self.source.typed
                    )
            except InputError as error:
                self._fault(name, error)
                columns[name] = values
        return columns

    def _prepared(self, name: str, values: Column) -> Column:
        """A column that may hold numbers, with its missing tokens as null and its decimal mark seen."""
        kind = self._kinds[name]
        tokens = given_tokens(self._missing_values, name)
        if not is_text(values):
            if not tokens:
                return values
            is_missing = pc.is_null(blank_out(as_text(values), name, tokens, self.notes))
            return pc.if_else(is_missing, None, values)
        if kind == "infer" and not trimmed(values).equals(values):
            self.notes.add(f"spaces around the values of {name} were removed.")
        stays_text = self.source.typed and kind == "infer"
        return self._numbers.prepare(name, values, tokens, is_numeric=kind == "numeric", typed=stays_text)

    def _as_times(self, values: Column, where: Where) -> FloatArray:
        if pa.types.is_temporal(values.type):
            return seconds_of(values)
        if is_text(values) and cast_plain(values) is None and not looks_numeric(values.drop_null()[:1]).all():
            return self._dates.from_text(values, where)
        return self._dates.from_numbers(self._numbers.read("timestamp", values, where), where)

    def _fault(self, name: str, error: InputError) -> None:
        if not self.wanted.is_spare(name):
            raise error
        self.faults[name] = str(error)

    def _refuse_repeated_header(self, columns: Mapping[str, Column], where: Where) -> None:
        header = {name: self.source.header[at] for name, at in self._named.items() if self.source.header[at]}
        if not header or not all(is_text(values) or is_encoded(values) for values in columns.values()):
            return
        name, cell = next(iter(header.items()))
        is_suspect = pc.or_(pc.equal(columns[name], cell), pc.equal(columns[name], f"{cell}:token"))
        for row in np.flatnonzero(flags(is_suspect)):
            if all(tidy_name(columns[name][row]) == cell for name, cell in header.items()):
                raise InputError(
                    f"{where(int(row))}: this repeats the header, as when files are joined. Delete it."
                )
