"""The one reader behind every command and data set. docs/reference/files.md says what it accepts."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeAlias, TypeGuard, Unpack

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.frames import ArrowStream
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading import limits
from sirea_audit.data.reading.cells import end_to_end
from sirea_audit.data.reading.codes import Codes
from sirea_audit.data.reading.columnar import RowGroups, open_frame, open_parquet, open_stream
from sirea_audit.data.reading.exploding import one_row_an_item
from sirea_audit.data.reading.folders import open_parts
from sirea_audit.data.reading.formats import open_file
from sirea_audit.data.reading.headers import ID_COLUMNS, Wanted
from sirea_audit.data.reading.lakehouse import open_versioned, versioned_table
from sirea_audit.data.reading.options import FileOptions as FileOptions
from sirea_audit.data.reading.options import ReadOptions, TextOptions, check_options
from sirea_audit.data.reading.parts import folder_parts
from sirea_audit.data.reading.reader import ChunkReader
from sirea_audit.data.reading.source import (
    Chunk,
    Column,
    Numbering,
    Source,
    Where,
)
from sirea_audit.errors import InputError
from sirea_audit.runtime.files import PathLike

TableSource: TypeAlias = PathLike | pd.DataFrame | ArrowStream

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as read. `notes` has whatever was assumed or skipped, and each step of cleaning adds to it."""

    frame: pd.DataFrame
    notes: Notes
    lines: IntArray | None = field(default=None, repr=False)
    numbering: Numbering = field(default=Numbering(), repr=False)
    #: Why each spare column could not be read.
    faults: dict[str, str] = field(default_factory=dict)
    #: The columns that a RecBole header marks as lists, with spaces between their values.
    token_lists: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.notes.name

    def where(self, row_position: int) -> str:
        """The place of a row of `frame` in its source, such as "file.csv, line 12"."""
        line = row_position + 1 if self.lines is None else int(self.lines[row_position])
        return self.numbering.place(self.name, line)

    def only(self, kept: BoolArray) -> Self:
        """Some of the rows, which still know their places."""
        lines = np.arange(1, len(self.frame) + 1) if self.lines is None else self.lines
        return replace(self, frame=self.frame[kept].reset_index(drop=True), lines=lines[kept])

    def with_column(self, name: str, values: Column) -> Self:
        frame = self.frame.copy(deep=False)
        frame[name] = values
        return replace(self, frame=frame)

    def cause(self, fault: str) -> str:
        """A fault without the table's name, for a note that starts with that name."""
        return fault.removeprefix(self.name).lstrip(",: ")


@dataclass(frozen=True, eq=False)
class Columns:
    """A batch whose numbers and times are NumPy arrays, and whose other columns are Arrow's, as stored."""

    values: dict[str, Column]
    where: Where
    notes: Notes
    #: What was asked of the table, after any `refine`.
    wanted: Wanted

    @property
    def name(self) -> str:
        return self.notes.name


def is_table_source(value: object) -> TypeGuard[TableSource]:
    return isinstance(value, str | os.PathLike | pd.DataFrame | ArrowStream) and not isinstance(
        value, pd.Series
    )


def read_table(source: TableSource, *, what: str, **options: Unpack[ReadOptions]) -> Table:
    """A whole file, folder or DataFrame. Ids are text; numbers are floats, with NaN where one is missing."""
    chunks = []
    rows = 0
    for reader, chunk in _read(source, what, options):
        chunks.append(chunk)
        rows += len(chunk.lines)
        if rows > limits.ROWS_IN_MEMORY:
            raise InputError(
                f"{reader.notes.name}: has more than {limits.ROWS_IN_MEMORY:,} rows, which is the limit for "
                "a table that is held in memory. Audit a sample of the users."
            )
    if len(chunks) > 1:  # They are joined first, so that every row has a say in the columns' types.
        columns = [end_to_end(pieces) for pieces in zip(*(part.columns for part in chunks), strict=True)]
        chunks = [Chunk(columns, np.concatenate([part.lines for part in chunks]))]
    table = _table(reader, chunks[0], {}, categorical=False)
    _refuse_summary_row(table)
    return table


def read_batches(
    source: TableSource,
    *,
    what: str,
    codes: Mapping[str, Codes] | None = None,
    **options: Unpack[ReadOptions],
) -> Generator[Table, None, None]:
    """Like `read_table`, a few megabytes at a time.

    A column of ids that has `codes` holds their numbers. Any other is a categorical of each batch's own.
    """
    for reader, chunk in _read(source, what, options, is_coded=bool(codes)):
        table = _table(reader, chunk, codes or {}, categorical=True)
        yield table
    _refuse_summary_row(table)


def read_columns(
    source: TableSource | RowGroups, *, what: str, **options: Unpack[ReadOptions]
) -> Generator[Columns, None, None]:
    """Like `read_batches`, for a caller that cleans and codes the ids and the text itself."""
    for reader, chunk in _read(source, what, options):
        yield Columns(reader.columns(chunk), reader.where(chunk), reader.notes, reader.wanted)


def _table(reader: ChunkReader, chunk: Chunk, codes: Mapping[str, Codes], *, categorical: bool) -> Table:
    frame = reader.frame(chunk, codes, categorical=categorical)
    source = reader.source
    return Table(frame, reader.notes, chunk.lines, source.numbering, reader.faults, source.token_lists)


def _read(
    source: TableSource | RowGroups, what: str, options: ReadOptions, *, is_coded: bool = False
) -> Iterator[tuple[ChunkReader, Chunk]]:
    check_options(options)
    wanted = Wanted(
        what,
        tuple(options.get("required", ())),
        tuple(options.get("optional", ())),
        options.get("rest", "text"),
        options.get("columns") or {},
        options.get("spare", ()),
        is_coded,
        options.get("items", ()),
        options.get("decisive", ()),
    )
    notes, opening = _open(source, wanted, options)
    has_rows = False
    with opening as opened:
        if opened.header:
            exploded = one_row_an_item(opened, wanted, options.get("item_separator"), notes)
            refine = options.get("refine")
            if refine:
                wanted = refine(wanted, exploded, notes)
            reader = ChunkReader(exploded, wanted, options, notes)
            for chunk in exploded.chunks(reader.positions):
                if len(chunk.lines):
                    has_rows = True
                    yield reader, chunk
    if not has_rows and not options.get("share"):
        raise InputError(f"{notes.name}: the {what} table has no rows. Export it again, with its data.")


def _open(
    source: TableSource | RowGroups, wanted: Wanted, options: ReadOptions
) -> tuple[Notes, AbstractContextManager[Source]]:
    if isinstance(source, pd.DataFrame):
        notes = Notes(f"the {wanted.what} DataFrame")
        return notes, nullcontext(open_frame(source, notes))
    if isinstance(source, ArrowStream):
        notes = Notes(f"the {wanted.what} {type(source).__name__}")
        return notes, nullcontext(open_stream(source, notes))
    if isinstance(source, RowGroups):
        return Notes(str(source.path)), nullcontext(open_parquet(source.path, source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"the {wanted.what} must be a path, or a frame of pandas, Polars, pyarrow or DuckDB, not "
            f"{type(source).__name__}."
        )
    path = Path(source)
    text_options = TextOptions.of(path, wanted.what, options)
    notes = Notes(str(path))
    share = options.get("share")
    if share:
        return notes, open_parts(share[0], wanted, text_options, notes, share[1])
    table = versioned_table(path)
    if table:
        return notes, nullcontext(open_versioned(table, notes))
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        return notes, open_parts(folder_parts(path, notes), wanted, text_options, notes)
    return notes, open_file(path, wanted, text_options, notes)


def _refuse_summary_row(table: Table) -> None:
    ids = [str(table.frame[name].iloc[-1]) for name in ID_COLUMNS[:3] if name in table.frame]
    if len(ids) == 1 and ids[0].casefold().rstrip(":") in _SUMMARIES:
        raise InputError(
            f"{table.where(len(table.frame) - 1)}: the last row, {ids[0]!r}, looks like a summary of the "
            "others. Delete it; if it is data, move it up."
        )
