"""The one reader behind every command and data set. docs/reference/files.md says what it accepts."""

import os
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias, TypedDict, TypeGuard, Unpack, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.cautions import Caution
from sirea_audit.data.reading import limits
from sirea_audit.data.reading.cells import CellReader, end_to_end, list_cells, read_ids, text_cells
from sirea_audit.data.reading.columnar import ArrowStream, RowGroups, open_frame, open_parquet, open_stream
from sirea_audit.data.reading.dates import DateReader
from sirea_audit.data.reading.exploding import one_row_an_item
from sirea_audit.data.reading.folders import open_parts
from sirea_audit.data.reading.formats import open_file
from sirea_audit.data.reading.headers import ID_COLUMNS, Rest, Wanted, select_columns, tidy_name
from sirea_audit.data.reading.lakehouse import open_versioned, versioned_table
from sirea_audit.data.reading.missing import MissingValues
from sirea_audit.data.reading.nesting import holds_lists as holds_lists
from sirea_audit.data.reading.numbers import NumberReader
from sirea_audit.data.reading.parts import Part, folder_parts
from sirea_audit.data.reading.parts import live_parts as live_parts
from sirea_audit.data.reading.source import (
    Chunk,
    Column,
    Notes,
    Numbering,
    Source,
    TextOptions,
    Where,
    first,
    flags,
    is_blank,
    is_list,
    is_text,
    trimmed,
)
from sirea_audit.errors import InputError
from sirea_audit.runtime.files import PathLike

TableSource: TypeAlias = PathLike | pd.DataFrame | ArrowStream

ANY_FILE = "*"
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
    #: The columns of files that have no header: one list, or a list for each file's name or role.
    names: Sequence[str] | Mapping[str, Sequence[str]] | None
    #: What stands between several items in one cell, or "none".
    item_separator: str | None


class ReadOptions(FileOptions, total=False):
    """What to take from a table."""

    required: Sequence[str]
    optional: Sequence[str]
    #: Which of the required and optional columns are numbers. `timestamp` always becomes seconds.
    numeric: Sequence[str]
    #: What to do with the other columns; the default is "text". Only `read_table` can "infer".
    rest: Rest
    #: False if a quote in a text file is an ordinary character.
    quoted: bool
    #: Columns that become text, and are listed in `Table.faults`, if they cannot be read.
    spare: Collection[str]
    #: The table's parts, and the run of them to read. A run may have no rows.
    share: tuple[Sequence[Part], slice] | None
    #: Amends what is wanted, once the header and the first rows can be seen.
    refine: Callable[[Wanted, Source, Notes], Wanted]


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as read, and in `notes` whatever was assumed or skipped up to their end."""

    frame: pd.DataFrame
    name: str
    notes: tuple[str, ...] = ()
    lines: IntArray | None = field(default=None, repr=False)
    numbering: Numbering = field(default=Numbering(), repr=False)
    cautions: tuple[Caution, ...] = ()
    #: Why each spare column could not be read.
    faults: Mapping[str, str] = field(default_factory=dict)
    #: How many rows each step of cleaning touched.
    counts: Mapping[str, int] = field(default_factory=dict)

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

    def noting(self, remark: str | Caution) -> Self:
        if isinstance(remark, str):
            return replace(self, notes=(*self.notes, f"{self.name}: {remark}"))
        caution = replace(remark, message=f"{self.name}: {remark.message}")
        return replace(self, notes=(*self.notes, caution.message), cautions=(*self.cautions, caution))

    def cause(self, fault: str) -> str:
        """A fault without the table's name, for a note that starts with that name."""
        return fault.removeprefix(self.name).lstrip(",: ")


@dataclass(frozen=True, eq=False)
class Columns:
    """A batch whose numbers and times are NumPy arrays, and whose other columns are Arrow's, as stored."""

    values: dict[str, Column]
    where: Where
    name: str
    notes: Notes


def is_table_source(value: object) -> TypeGuard[TableSource]:
    return isinstance(value, str | os.PathLike | pd.DataFrame | ArrowStream) and not isinstance(
        value, pd.Series
    )


def as_dataframe(frame: object) -> pd.DataFrame:
    """A frame of another library as pandas's, with nothing cleaned. Any other value stays as it is."""
    if isinstance(frame, ArrowStream) and not isinstance(frame, pd.DataFrame | pd.Series):
        frame = pa.table(frame).to_pandas()
    return cast(pd.DataFrame, frame)


def hashable(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its lists as text, so that pandas can hash and compare its rows."""
    nested = [name for name in frame if holds_lists(frame[name])]
    return frame.assign(**{str(name): frame[name].map(_spelled, na_action="ignore") for name in nested})


def _spelled(cell: object) -> str:
    return repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def read_table(source: TableSource, *, what: str, **options: Unpack[ReadOptions]) -> Table:
    """A whole file, folder or DataFrame. Ids are text; numbers are floats, with NaN where one is missing."""
    chunks = []
    rows = 0
    for builder, chunk in _read(source, what, options):
        chunks.append(chunk)
        rows += len(chunk.lines)
        if rows > limits.ROWS_IN_MEMORY:
            raise InputError(
                f"{builder.notes.name}: has more than {limits.ROWS_IN_MEMORY:,} rows, which is the limit for "
                "a table that is held in memory. Audit a sample of the users."
            )
    if len(chunks) > 1:  # They are joined first, so that every row has a say in the columns' types.
        columns = [end_to_end(pieces) for pieces in zip(*(part.columns for part in chunks), strict=True)]
        chunks = [Chunk(columns, np.concatenate([part.lines for part in chunks]))]
    table = builder.table(chunks[0])
    _refuse_summary_row(table)
    return table


def read_batches(
    source: TableSource, *, what: str, **options: Unpack[ReadOptions]
) -> Generator[Table, None, None]:
    """Like `read_table`, a few megabytes at a time, with ids as categoricals of each batch's own."""
    for builder, chunk in _read(source, what, options):
        table = builder.table(chunk, categorical=True)
        yield table
    _refuse_summary_row(table)


def read_columns(
    source: TableSource | RowGroups, *, what: str, **options: Unpack[ReadOptions]
) -> Generator[Columns, None, None]:
    """Like `read_batches`, for a caller that cleans and codes the ids and the text itself."""
    return (builder.columns(chunk) for builder, chunk in _read(source, what, options))


def require_named_files(names: Collection[str], files: Mapping[str, Path | None]) -> None:
    """Refuse `names` for a file that is none of these. `files` has each file by its role."""
    given = {what: path for what, path in files.items() if path}
    known = {ANY_FILE, *given, *map(str, given.values()), *(path.name for path in given.values())}
    if unknown := [key for key in names if str(Path(key)) not in known]:
        raise InputError(
            f"--names is for {unknown[0]!r}, which is no file of these. Use its name, or: {', '.join(given)}."
        )


def _read(
    source: TableSource | RowGroups, what: str, options: ReadOptions
) -> Iterator[tuple["_Builder", Chunk]]:
    _check_options(options)
    wanted = Wanted(
        what,
        tuple(options.get("required", ())),
        tuple(options.get("optional", ())),
        options.get("rest", "text"),
        options.get("columns") or {},
        options.get("spare", ()),
    )
    notes, opening = _open(source, wanted, options)
    has_rows = False
    with opening as opened:
        if opened.header:
            exploded = one_row_an_item(opened, wanted, options.get("item_separator"), notes)
            if refine := options.get("refine"):
                wanted = refine(wanted, exploded, notes)
            builder = _Builder(exploded, wanted, options, notes)
            for chunk in exploded.chunks(builder.positions):
                if len(chunk.lines):
                    has_rows = True
                    yield builder, chunk
    if not has_rows and not options.get("share"):
        raise InputError(f"{notes.name}: the {what} table has no rows. Export it again, with its data.")


def _check_options(options: ReadOptions) -> None:
    for name, value in options.items():
        if name not in ReadOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if name in FileOptions.__optional_keys__ and value is not None:
            _check_file_option(name, value)


def _check_file_option(name: str, value: object) -> None:
    # Imported here, so that models and their ranking load without it.
    import msgspec

    names = Annotated[list[str], msgspec.Meta(min_length=1)]
    separator = Annotated[str, msgspec.Meta(pattern=r"^[\x01-\t -!#-\[\]-~]+\Z")]
    kind, remedy = {
        "decimal": (Literal[".", ","], "Use '.' or ','."),
        "separator": (separator, "Give one such as ';'."),
        "names": (names | dict[str, names], "List the columns, as in {'test': ['user_id', 'item_id']}."),
        "item_separator": (Annotated[str, msgspec.Meta(min_length=1)], "Give one such as ' ', or 'none'."),
        "columns": (dict[str, str | None], "Map names to headers, as in {'user_id': 'Customer'}."),
    }.get(name, (object, ""))
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is {value!r}. {remedy}") from error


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
    names = options.get("names") or {}
    if not isinstance(names, Mapping):
        names = {ANY_FILE: names}
    names = {str(Path(key)): columns for key, columns in names.items()}
    text_options = TextOptions(
        options.get("encoding"),
        options.get("separator"),
        options.get("quoted", True),
        names.get(str(path)) or names.get(path.name) or names.get(wanted.what),
        names.get(ANY_FILE),
    )
    notes = Notes(str(path))
    if share := options.get("share"):
        return notes, open_parts(share[0], wanted, text_options, notes, share[1])
    if isinstance(source, Part):
        return notes, open_parts([source], wanted, text_options, notes)
    if table := versioned_table(path):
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


class _Builder:
    """Turns the chunks of one input into typed columns. `positions` are those that a chunk must have."""

    def __init__(self, source: Source, wanted: Wanted, options: ReadOptions, notes: Notes) -> None:
        selection = select_columns(source.header, wanted, notes)
        self.notes = notes
        self._source = source
        self._wanted = wanted
        self._faults = selection.faults
        self._nameless = selection.nameless
        self._named = dict(sorted((selection.named | selection.rest).items(), key=lambda item: item[1]))
        self.positions = [*self._named.values(), *self._nameless]
        self._cells = CellReader(
            NumberReader(options.get("decimal"), source.separator, notes),
            DateReader(notes, options.get("day_first")),
            options.get("missing_values"),
            notes,
            source.typed,
        )
        self._kinds: dict[str, str] = dict.fromkeys(selection.rest, wanted.rest)
        for name in selection.named:
            if name in ID_COLUMNS:
                self._kinds[name] = "id"
            elif name == "timestamp":
                self._kinds[name] = "time"
            elif name in options.get("numeric", ()):
                self._kinds[name] = "numeric"
            else:
                self._kinds[name] = "infer" if wanted.rest == "infer" else "text"

    def table(self, chunk: Chunk, *, categorical: bool = False) -> Table:
        batch = self.columns(chunk)
        columns = batch.values
        for name, values in columns.items():
            if isinstance(values, np.ndarray | pd.Series):
                continue
            if is_list(values):
                columns[name] = list_cells(values, text=self._kinds[name] == "text")
            elif self._kinds[name] == "id":
                columns[name] = read_ids(name, values, batch.where, self.notes, categorical=categorical)
            else:
                columns[name] = text_cells(values)
        frame = pd.DataFrame(columns, index=pd.RangeIndex(len(chunk.lines)))
        notes, numbering = self.notes, self._source.numbering
        return Table(frame, notes.name, notes.all(), chunk.lines, numbering, notes.cautions(), self._faults)

    def columns(self, chunk: Chunk) -> Columns:
        where = self._source.where(self.notes.name, chunk.lines)
        columns = dict(zip(self._named, chunk.columns, strict=False))
        for position, values in zip(self._nameless, chunk.columns[len(columns) :], strict=True):
            if (row := first(~is_blank(values))) is not None:
                raise InputError(
                    f"{where(row)}: column {position + 1} holds {str(values[row])[:60]!r} but has no name. "
                    "Name it in the header, or delete it."
                )
        self._refuse_repeated_header(columns, where)

        prepared = {}
        for name, values in columns.items():
            kind = self._kinds[name]
            if is_list(values) and kind not in ("text", "infer"):
                self._fault(name, InputError(f"{where(0)}: {name} holds lists. Give it one value a row."))
            elif not is_list(values) and kind not in ("text", "id"):
                if kind == "infer" and is_text(values) and not trimmed(values).equals(values):
                    self.notes.add(f"spaces around the values of {name} were removed.")
                prepared[name] = self._cells.prepare(name, values, is_numeric=kind == "numeric")
        for name, values in prepared.items():
            try:
                if self._kinds[name] == "time":
                    columns[name] = self._cells.time(values, where)
                elif self._kinds[name] == "numeric":
                    columns[name] = self._cells.number(name, values, where)
                else:
                    columns[name] = self._cells.inferred(name, values, where)
            except InputError as error:
                self._fault(name, error)
                columns[name] = values
        return Columns(columns, where, self.notes.name, self.notes)

    def _fault(self, name: str, error: InputError) -> None:
        if not self._wanted.is_spare(name):
            raise error
        self._faults[name] = str(error)

    def _refuse_repeated_header(self, columns: Mapping[str, Column], where: Where) -> None:
        header = {
            name: self._source.header[at] for name, at in self._named.items() if self._source.header[at]
        }
        if not header or not all(map(is_text, columns.values())):
            return
        name, cell = next(iter(header.items()))
        is_suspect = pc.or_(pc.equal(columns[name], cell), pc.equal(columns[name], f"{cell}:token"))
        for row in np.flatnonzero(flags(is_suspect)):
            if all(tidy_name(columns[name][row]) == cell for name, cell in header.items()):
                raise InputError(
                    f"{where(int(row))}: this repeats the header, as when files are joined. Delete it."
                )
