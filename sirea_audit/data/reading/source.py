"""What every file format is reduced to: a header, and chunks of untyped columns."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.cautions import Caution

#: A pyarrow array, chunked or not. pyarrow ships no types.
Column: TypeAlias = Any
#: Names the place of a row, given its position in the chunk.
Where: TypeAlias = Callable[[int], str]
#: For each file of a folder, the lines before it and its name.
Parts: TypeAlias = Sequence[tuple[int, str]]

HEAD_ROWS = 10_000
CHUNK_ROWS = 250_000
PADDING = " \t\n\r\0\u00a0\u2007\u202f\u3000\u200b\ufeff"


class Notes:
    """What was assumed or skipped in one input, each remark once."""

    def __init__(self, name: str) -> None:
        self.name = self._input = name
        self._remarks: dict[str, Caution | None] = {}

    def of_part(self, path: object) -> "Notes":
        """The same notes, for a file of a folder: an error names the file, and a remark the folder."""
        part = copy(self)
        part.name = str(path)
        return part

    def add(self, remark: str) -> None:
        self._remarks.setdefault(f"{self._input}: {remark}")

    def warn(self, remark: str, *, attribute: str | None = None) -> None:
        """Add a remark that changes what a result means."""
        message = f"{self._input}: {remark}"
        self._remarks[message] = Caution(message, attribute=attribute)

    def all(self) -> tuple[str, ...]:
        return tuple(self._remarks)

    def cautions(self) -> tuple[Caution, ...]:
        return tuple(caution for caution in self._remarks.values() if caution)


@dataclass(frozen=True)
class TextOptions:
    """What a caller knows about a text file."""

    encoding: str | None = None
    separator: str | None = None
    #: The columns of a file whose layout is known exactly. It needs `separator`.
    header: Sequence[str] | None = None
    quoted: bool = True
    #: The columns that the user gave for this file, and those given for any file that has no header.
    names: Sequence[str] | None = None
    spare_names: Sequence[str] | None = None


def place(name: str, unit: str, parts: Parts, line: int) -> str:
    """Such as "file.csv, line 12"."""
    start, name = parts[bisect_left(parts, (line, "")) - 1] if parts else (0, name)
    return f"{name}, {unit} {line - start}"


@dataclass(frozen=True)
class Chunk:
    """Some rows, and the line or row number at which each starts."""

    columns: list[Column]
    lines: IntArray


@dataclass(frozen=True)
class Source:
    """An opened input. `chunks` takes the positions of the columns to return.

    A column that has no name is `""` in `header`, or `None` if it seems to hold no value either.
    """

    header: list[str | None]
    chunks: Callable[[Sequence[int]], Iterator[Chunk]]
    unit: str = "line"
    separator: str | None = None
    #: Whether a column of text was stored as text on purpose.
    typed: bool = False
    #: Whether a column that holds nothing may be left out, as in JSON.
    sparse: bool = False
    #: The names that stand in for a header.
    names: Sequence[str] | None = None
    parts: Parts = ()

    def head(self, positions: Sequence[int]) -> Chunk:
        """The first rows, which `chunks` still gives afterwards."""
        chunk = next((chunk for chunk in self.chunks(positions) if len(chunk.lines)), None)
        if chunk is None:
            return chunk_of_rows([], [], len(positions))
        return Chunk([column.slice(0, HEAD_ROWS) for column in chunk.columns], chunk.lines[:HEAD_ROWS])

    def where(self, name: str, lines: IntArray) -> Where:
        return lambda row: place(name, self.unit, self.parts, int(lines[row]))


def spell(value: object) -> str:
    """A cell as text, with no `.0` after a whole number."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)


def peekable(chunks: Iterator[Chunk], notes: Notes) -> Callable[[Sequence[int]], Iterator[Chunk]]:
    """The `chunks` of a source that can be parsed only once. Its first rows are kept for `head`."""
    kept: list[Chunk] = []

    def again(positions: Sequence[int]) -> Iterator[Chunk]:
        yield from (select(chunk, positions, notes) for chunk in kept)
        for chunk in chunks:
            chosen = select(chunk, positions, notes)
            if not kept and len(chosen.lines):
                kept.append(chunk)
            yield chosen

    return again


def flags(mask: Column) -> BoolArray:
    """An Arrow mask as a NumPy one, with null as false."""
    return np.asarray(pc.fill_null(mask, False).to_numpy(zero_copy_only=False), dtype=bool)


def first(mask: BoolArray) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_list(column: Column) -> bool:
    kind, types = column.type, pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def trimmed(column: Column) -> Column:
    return pc.utf8_trim(column, characters=PADDING)


def is_blank(column: Column) -> BoolArray:
    if not is_text(column):
        return flags(pc.is_null(column, nan_is_null=True))
    return flags(pc.equal(pc.fill_null(trimmed(column), ""), ""))


def chunk_of_rows(rows: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> Chunk:
    columns = zip(*rows, strict=True) if rows else [()] * width
    return Chunk([pa.array(column, pa.string()) for column in columns], np.array(lines, dtype=np.int64))


def select(chunk: Chunk, positions: Sequence[int], notes: Notes) -> Chunk:
    """Some columns of a chunk, less the rows that are blank in every column."""
    blank = np.ones(len(chunk.lines), dtype=bool)
    for column in chunk.columns:
        blank &= is_blank(column)
        if not blank.any():
            return Chunk([chunk.columns[position] for position in positions], chunk.lines)
    notes.add("blank rows were skipped.")
    return Chunk([chunk.columns[position].filter(~blank) for position in positions], chunk.lines[~blank])
