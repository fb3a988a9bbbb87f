"""The one reader behind every command and data set. docs/reference/files.md says what it accepts."""

import os
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Self, TypeAlias, TypedDict, Unpack, get_args

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.cautions import Caution
from sirea_audit.data.reading.cells import (
    CellReader,
    list_cells,
    read_ids,
    refuse_values,
    text_cells,
)
from sirea_audit.data.reading.columnar import open_frame
from sirea_audit.data.reading.dates import DateReader
from sirea_audit.data.reading.exploding import one_row_an_item
from sirea_audit.data.reading.folders import open_folder
from sirea_audit.data.reading.formats import open_file
from sirea_audit.data.reading.headers import ID_COLUMNS, Layout, Rest, Wanted, lay_out
from sirea_audit.data.reading.joining import joined
from sirea_audit.data.reading.missing import MissingValues
from sirea_audit.data.reading.numbers import NumberReader
from sirea_audit.data.reading.source import (
    Chunk,
    Column,
    Notes,
    Parts,
    Source,
    TextOptions,
    Where,
    first,
    flags,
    is_list,
    is_text,
    place,
    trimmed,
)
from sirea_audit.errors import InputError
from sirea_audit.runtime.files import PathLike

TableSource: TypeAlias = PathLike | pd.DataFrame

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
    #: What to do with the other columns; the default is "text".
    rest: Rest
    #: The column names of a text file that has no header. It needs `separator`.
    header: Sequence[str] | None
    #: False if a quote in a text file is an ordinary character.
    quoted: bool
    #: Names the columns of a file that has no header, where the caller gave none.
    guess: Callable[[Sequence[Sequence[str]]], Sequence[str] | None]
    #: Columns that become text, and are listed in `Table.faults`, if they cannot be read.
    spare: Collection[str]
    #: Amends what is wanted, once the header and the first rows can be seen.
    refine: Callable[[Wanted, Source, Notes], Wanted]


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as read, and in `notes` whatever was assumed or skipped up to their end."""

    frame: pd.DataFrame
    name: str
    notes: tuple[str, ...] = ()
    lines: IntArray | None = field(default=None, repr=False)
    unit: str = field(default="row", repr=False)
    _: KW_ONLY
    parts: Parts = field(default=(), repr=False)
    cautions: tuple[Caution, ...] = ()
    #: Why each spare column could not be read.
    faults: Mapping[str, str] = field(default_factory=dict)

    def where(self, row_position: int) -> str:
        """The place of a row of `frame` in its source, such as "file.csv, line 12"."""
        line = row_position + 1 if self.lines is None else int(self.lines[row_position])
        return place(self.name, self.unit, self.parts, line)

    def only(self, kept: BoolArray) -> Self:
        """Some of the rows, which still know their places."""
        lines = np.arange(1, len(self.frame) + 1) if self.lines is None else self.lines
        return replace(self, frame=self.frame[kept].reset_index(drop=True), lines=lines[kept])

    def noting(self, remark: str | Caution) -> Self:
        if isinstance(remark, str):
            return replace(self, notes=(*self.notes, f"{self.name}: {remark}"))
        caution = replace(remark, message=f"{self.name}: {remark.message}")
        return replace(self, notes=(*self.notes, caution.message), cautions=(*self.cautions, caution))


@dataclass(frozen=True, eq=False)
class Columns:
    """A batch whose numbers and times are NumPy arrays, and whose other columns are Arrow's, as stored."""

    values: dict[str, Column]
    where: Where
    name: str
    notes: Notes


def hashable(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its lists as text, so that pandas can hash and compare its rows."""
    nested = [name for name in frame if holds_lists(frame[name])]
    return frame.assign(**{str(name): frame[name].map(_spelled, na_action="ignore") for name in nested})


def _spelled(cell: object) -> str:
    return repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def holds_lists(column: pd.Series) -> bool:
    mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    return mixed and any(isinstance(cell, list | set | dict | np.ndarray) for cell in column)


def read_table(source: TableSource, *, what: str, **options: Unpack[ReadOptions]) -> Table:
    """A whole file, folder or DataFrame. Ids are text; numbers are floats, with NaN where one is missing."""
    [table] = (builder.table(chunk) for builder, chunk in _read(source, what, options, whole=True))
    _refuse_summary_row(table)
    return table


def read_batches(
    source: TableSource, *, what: str, **options: Unpack[ReadOptions]
) -> Generator[Table, None, None]:
    """Like `read_table`, a few megabytes at a time, with ids as categoricals of each batch's own."""
    for builder, chunk in _read(source, what, options, whole=False):
        yield (table := builder.table(chunk, categorical=True))
    _refuse_summary_row(table)


def read_columns(
    source: TableSource, *, what: str, **options: Unpack[ReadOptions]
) -> Generator[Columns, None, None]:
    """Like `read_batches`, for a caller that cleans and codes the ids and the text itself."""
    return (builder.columns(chunk) for builder, chunk in _read(source, what, options, whole=False))


def _open(
    source: TableSource, wanted: Wanted, options: ReadOptions
) -> tuple[Notes, AbstractContextManager[Source]]:
    if isinstance(source, pd.DataFrame):
        notes = Notes(f"the {wanted.what} DataFrame")
        return notes, nullcontext(open_frame(source, notes))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the {wanted.what} must be a path or a DataFrame, not {type(source).__name__}.")
    path, names = Path(source), options.get("names") or {}
    given = names.items() if isinstance(names, Mapping) else [(ANY_FILE, names)]
    by_file = {str(Path(key)): columns for key, columns in given}
    own = next((by_file[key] for key in _names_keys(path, wanted.what) if key in by_file), None)
    text = TextOptions(
        options.get("encoding"),
        options.get("separator"),
        options.get("header"),
        options.get("quoted", True),
        own,
        by_file.get(ANY_FILE),
    )
    notes = Notes(str(path))
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where this may not look)
        return notes, open_folder(path, wanted, text, notes, open_file)
    return notes, open_file(path, wanted, text, notes)


def _names_keys(path: Path, what: str) -> tuple[str, ...]:
    """The keys of `names` that mean this file."""
    return str(path), path.name, what


def require_named_files(names: Collection[str], files: Mapping[str, Path | None]) -> None:
    """Refuse `names` for a file that is none of these, which would leave its columns to a guess."""
    known = {key for what, path in files.items() if path for key in _names_keys(path, what)}
    if strangers := [key for key in names if str(Path(key)) not in (ANY_FILE, *known)]:
        roles = ", ".join(what for what, path in files.items() if path)
        raise InputError(
            f"--names is for {strangers[0]!r}, which is no file of these. Use its name, or: {roles}."
        )


def _check_options(options: ReadOptions) -> None:
    if unknown := sorted(options.keys() - ReadOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    if options.get("rest", "text") not in get_args(Rest):
        raise InputError(f"rest is {options.get('rest')!r}. Use one of {', '.join(get_args(Rest))}.")
    if options.get("decimal") not in (None, ".", ","):
        raise InputError(f"decimal is {options.get('decimal')!r}. Use '.' or ','.")
    if options.get("header") is not None and not options.get("separator"):
        raise InputError("a file with no header needs its separator. Give `separator` with `header`.")
    names = options.get("names") or {}
    for given in names.values() if isinstance(names, Mapping) else [names]:
        if not isinstance(given, list | tuple) or not given or not all(isinstance(one, str) for one in given):
            raise InputError(
                f"names is {names!r}. List the columns, as in {{'test': ['user_id', 'item_id']}}."
            )
    if options.get("item_separator") == "":
        raise InputError("item_separator is empty. Give what stands between two items, or 'none'.")
    mapping = options.get("columns") or {}
    if not isinstance(mapping, Mapping) or not all(isinstance(one, str | None) for one in mapping.values()):
        raise InputError(f"columns is {mapping!r}. Map names to headers, as in {{'user_id': 'Customer'}}.")


def _read(
    source: TableSource, what: str, options: ReadOptions, *, whole: bool
) -> Iterator[tuple["_Builder", Chunk]]:
    _check_options(options)
    wanted = Wanted(
        what,
        tuple(options.get("required", ())),
        tuple(options.get("optional", ())),
        options.get("rest", "text"),
        options.get("columns") or {},
        options.get("guess"),
        options.get("spare", ()),
    )
    notes, opening = _open(source, wanted, options)
    with opening as opened:
        empty = InputError(f"{notes.name}: the {what} table has no rows. Export it again, with its data.")
        if not opened.header:
            raise empty
        opened = one_row_an_item(opened, wanted, options.get("item_separator"), notes)
        if refine := options.get("refine"):
            wanted = refine(wanted, opened, notes)
        builder = _Builder(opened, lay_out(opened.header, wanted, notes), wanted, options, notes)
        chunks = (chunk for chunk in opened.chunks(builder.positions) if len(chunk.lines))
        chunk = None
        for chunk in joined(chunks, notes.name) if whole else chunks:
            yield builder, chunk
    if chunk is None:
        raise empty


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
        self._wanted, self._faults = wanted, dict(layout.faults)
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

    def table(self, chunk: Chunk, *, categorical: bool = False) -> Table:
        source, notes = self._source, self._notes
        columns = self.columns(chunk)
        typed = dict(columns.values)
        for name, values in typed.items():
            kind = self._kinds[name]
            if isinstance(values, np.ndarray | pd.Series):
                continue
            if is_list(values):
                typed[name] = list_cells(values, text=kind == "text")
            elif kind == "id":
                typed[name] = read_ids(name, values, columns.where, notes, categorical=categorical)
            else:
                typed[name] = text_cells(values)
        frame = pd.DataFrame(typed, index=pd.RangeIndex(len(chunk.lines)))
        return Table(
            frame,
            notes.name,
            notes.all(),
            chunk.lines,
            source.unit,
            parts=source.parts,
            cautions=notes.cautions(),
            faults=self._faults,
        )

    def columns(self, chunk: Chunk) -> Columns:
        where = self._source.where(self._notes.name, chunk.lines)
        raw = dict(zip(self._places, chunk.columns, strict=False))
        for position, values in zip(self._layout.nameless, chunk.columns[len(raw) :], strict=True):
            refuse_values(values, position, where)
        self._refuse_repeated_header(raw, where)

        prepared = {}
        for name, values in raw.items():
            kind = self._kinds[name]
            if is_list(values) and kind not in ("text", "infer"):
                self._fault(name, InputError(f"{where(0)}: {name} holds lists. Give it one value a row."))
            elif not is_list(values) and kind not in ("text", "id"):
                if kind == "infer" and is_text(values) and not trimmed(values).equals(values):
                    self._notes.add(f"spaces around the values of {name} were removed.")
                prepared[name] = self._cells.prepare(name, values, is_numeric=kind == "numeric")
        for name, values in prepared.items():
            try:
                if self._kinds[name] == "time":
                    raw[name] = self._cells.time(values, where)
                elif self._kinds[name] == "numeric":
                    raw[name] = self._cells.number(name, values, where)
                else:
                    raw[name] = self._cells.inferred(name, values, where)
            except InputError as error:
                self._fault(name, error)
                raw[name] = values
        return Columns(raw, where, self._notes.name, self._notes)

    def _fault(self, name: str, error: InputError) -> None:
        if not self._wanted.is_spare(name):
            raise error
        self._faults[name] = str(error)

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
