"""The one reader behind every command and data set. docs/files.md says what it accepts."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import IntArray
from sirea_audit.data.reading import limits
from sirea_audit.data.reading.cells import CellReader, read_ids, refuse_values, text_cells
from sirea_audit.data.reading.columnar import open_frame
from sirea_audit.data.reading.dates import DateReader
from sirea_audit.data.reading.formats import TextOptions, open_file
from sirea_audit.data.reading.headers import ID_COLUMNS, Layout, Rest, Wanted, lay_out
from sirea_audit.data.reading.missing import MissingValues
from sirea_audit.data.reading.numbers import NumberReader
from sirea_audit.data.reading.source import (
    Chunk,
    Column,
    Notes,
    Source,
    Where,
    first,
    flags,
    is_text,
    trimmed,
)
from sirea_audit.errors import InputError
from sirea_audit.runtime.files import PathLike

TableSource: TypeAlias = PathLike | pd.DataFrame

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


class FileOptions(TypedDict, total=False):
    """How a file is written, for where detection is not enough."""

    #: Canonical name to the file's header; `None` leaves an optional column out.
    columns: Mapping[str, str | None] | None
    missing_values: MissingValues
    decimal: str | None
    day_first: bool | None
    encoding: str | None
    separator: str | None


class ReadOptions(FileOptions, total=False):
    """What to take from a table."""

    required: Sequence[str]
    optional: Sequence[str]
    #: Which of the required and optional columns are numbers. `timestamp` always becomes seconds.
    numeric: Sequence[str]
    #: What to do with the other columns; the default is "text".
    rest: Rest
    #: The column names of a text file that has no header. It needs `separator`.
    header: Sequence[str] | None
    #: False if a quote in a text file is an ordinary character.
    quoted: bool


def _place(name: str, unit: str, lines: IntArray | None, row_position: int) -> str:
    return f"{name}, {unit} {row_position + 1 if lines is None else lines[row_position]}"


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as read, and in `notes` whatever was assumed or skipped up to their end."""

    frame: pd.DataFrame
    name: str
    notes: tuple[str, ...] = ()
    lines: IntArray | None = field(default=None, repr=False)
    unit: str = field(default="row", repr=False)

    def where(self, row_position: int) -> str:
        """The place of a row of `frame` in its source, such as "file.csv, line 12"."""
        return _place(self.name, self.unit, self.lines, row_position)


def read_table(source: TableSource, *, what: str, **options: Unpack[ReadOptions]) -> Table:
    """A whole file or DataFrame. Ids are text; numbers are floats, with NaN where one is missing."""
    [table] = _read(source, what, options, whole=True)
    return table


def read_batches(
    source: TableSource, *, what: str, **options: Unpack[ReadOptions]
) -> Generator[Table, None, None]:
    """Like `read_table`, a few megabytes at a time, with ids as categoricals of each batch's own."""
    return _read(source, what, options, whole=False)


def _open(
    source: TableSource, wanted: Wanted, options: ReadOptions
) -> tuple[Notes, AbstractContextManager[Source]]:
    if isinstance(source, pd.DataFrame):
        notes = Notes(f"the {wanted.what} DataFrame")
        return notes, nullcontext(open_frame(source, notes))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the {wanted.what} must be a path or a DataFrame, not {type(source).__name__}.")
    notes = Notes(str(Path(source)))
    text = TextOptions(
        options.get("encoding"), options.get("separator"), options.get("header"), options.get("quoted", True)
    )
    return notes, open_file(Path(source), wanted, text, notes)


def _check_options(options: ReadOptions) -> None:
    if unknown := sorted(options.keys() - ReadOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    if options.get("rest", "text") not in get_args(Rest):
        raise InputError(f"rest is {options.get('rest')!r}. Use one of {', '.join(get_args(Rest))}.")
    if options.get("decimal") not in (None, ".", ","):
        raise InputError(f"decimal is {options.get('decimal')!r}. Use '.' or ','.")
    if options.get("header") is not None and not options.get("separator"):
        raise InputError("a file with no header needs its separator. Give `separator` with `header`.")
    mapping = options.get("columns") or {}
    if not isinstance(mapping, Mapping) or not all(isinstance(one, str | None) for one in mapping.values()):
        raise InputError(f"columns is {mapping!r}. Map names to headers, as in {{'user_id': 'Customer'}}.")


def _read(
    source: TableSource, what: str, options: ReadOptions, *, whole: bool
) -> Generator[Table, None, None]:
    _check_options(options)
    required, optional = tuple(options.get("required", ())), tuple(options.get("optional", ()))
    wanted = Wanted(what, required, optional, options.get("rest", "text"), options.get("columns") or {})
    notes, opening = _open(source, wanted, options)
    with opening as opened:
        empty = InputError(f"{notes.name}: the {what} table has no rows. Export it again, with its data.")
        if not opened.header:
            raise empty
        layout = lay_out(opened.header, wanted, notes)
        builder = _Builder(opened, layout, wanted, options, notes)
        chunks = (chunk for chunk in opened.chunks(builder.positions) if len(chunk.lines))
        table = None
        for chunk in _joined(chunks, notes.name) if whole else chunks:
            table = builder.build(chunk, categorical=not whole)
            yield table
    if table is None:
        raise empty
    _refuse_summary_row(table)


def _joined(chunks: Iterator[Chunk], name: str) -> Iterator[Chunk]:
    """One chunk of all the rows, if there are any, so that every row has a say in the columns' types."""
    parts, rows = [], 0
    for chunk in chunks:
        parts.append(chunk)
        rows += len(chunk.lines)
        if rows > limits.ROWS_IN_MEMORY:
            raise InputError(
                f"{name}: has more than {limits.ROWS_IN_MEMORY:,} rows, which is the limit for a table "
                "that is held in memory. Audit a sample of the users."
            )
    if len(parts) > 1:
        columns = [
            pa.chunked_array([array for piece in pieces for array in getattr(piece, "chunks", [piece])])
            for pieces in zip(*(part.columns for part in parts), strict=True)
        ]
        parts = [Chunk(columns, np.concatenate([part.lines for part in parts]))]
    yield from parts


def _refuse_summary_row(table: Table) -> None:
    ids = [str(table.frame[name].iloc[-1]) for name in ID_COLUMNS[:3] if name in table.frame]
    if len(ids) == 1 and ids[0].casefold().rstrip(":") in _SUMMARIES:
        raise InputError(
            f"{table.where(len(table.frame) - 1)}: the last row, {ids[0]!r}, looks like a summary of the "
            "others. Delete it; if it is data, move it up."
        )


class _Builder:
    """Turns the chunks of one input into tables."""

    def __init__(
        self, source: Source, layout: Layout, wanted: Wanted, options: ReadOptions, notes: Notes
    ) -> None:
        self._source, self._layout, self._notes = source, layout, notes
        self._places = dict(sorted((layout.named | layout.rest).items(), key=lambda item: item[1]))
        self.positions = [*self._places.values(), *layout.nameless]
        self._cells = CellReader(
            NumberReader(options.get("decimal"), source.separator, notes),
            DateReader(notes, options.get("day_first")),
            options.get("missing_values"),
            notes,
            source.typed,
        )
        self._kinds: dict[str, str] = dict.fromkeys(layout.rest, wanted.rest)
        for name in layout.named:
            if name in ID_COLUMNS:
                self._kinds[name] = "id"
            elif name == "timestamp":
                self._kinds[name] = "time"
            elif name in options.get("numeric", ()):
                self._kinds[name] = "numeric"
            else:
                self._kinds[name] = "infer" if wanted.rest == "infer" else "text"

    def build(self, chunk: Chunk, *, categorical: bool) -> Table:
        where = partial(_place, self._notes.name, self._source.unit, chunk.lines)
        raw = dict(zip(self._places, chunk.columns, strict=False))
        for position, values in zip(self._layout.nameless, chunk.columns[len(raw) :], strict=True):
            refuse_values(values, position, where)
        self._refuse_repeated_header(raw, where)

        typed: dict[str, Any] = {}
        for name, values in raw.items():
            kind = self._kinds[name]
            if kind == "id":
                typed[name] = read_ids(name, values, where, self._notes, categorical=categorical)
            elif kind == "text":
                typed[name] = text_cells(values)
            else:
                if kind == "infer" and is_text(values) and not trimmed(values).equals(values):
                    self._notes.add(f"spaces around the values of {name} were removed.")
                raw[name] = self._cells.prepare(name, values, is_numeric=kind == "numeric")
        for name, values in raw.items():
            if self._kinds[name] == "time":
                typed[name] = self._cells.time(values, where)
            elif self._kinds[name] == "numeric":
                typed[name] = self._cells.number(name, values, where)
            elif self._kinds[name] == "infer":
                typed[name] = self._cells.inferred(name, values, where)
        frame = pd.DataFrame({name: typed[name] for name in raw}, index=pd.RangeIndex(len(chunk.lines)))
        return Table(frame, self._notes.name, self._notes.all(), chunk.lines, self._source.unit)

    def _refuse_repeated_header(self, raw: Mapping[str, Column], where: Where) -> None:
        repeated = None
        for name, values in raw.items():
            if not is_text(values):
                return
            if header := self._source.header[self._places[name]]:
                same = flags(pc.equal(values, header))
                if self._source.separator == "\t":
                    same |= flags(pc.starts_with(values, f"{header}:"))
                repeated = same if repeated is None else repeated & same
                if not repeated.any():
                    return
        if repeated is not None and (row := first(repeated)) is not None:
            raise InputError(f"{where(row)}: this repeats the header, as when files are joined. Delete it.")
