"""What every format is reduced to: a header, and chunks of untyped Arrow columns."""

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

    def warn(self, remark: str, *, attribute: str | None = None, may_hide_a_value: bool = False) -> None:
        """Add a remark that changes what a result means."""
        message = f"{self._input}: {remark}"
        self._remarks[message] = Caution(message, attribute=attribute, may_hide_a_value=may_hide_a_value)

    def all(self) -> tuple[str, ...]:
        return tuple(self._remarks)

    def cautions(self) -> tuple[Caution, ...]:
        return tuple(caution for caution in self._remarks.values() if caution)


@dataclass(frozen=True)
class TextOptions:
    """What a caller knows about a text file."""

    encoding: str | None
    separator: str | None
    quoted: bool
    #: The columns that were given for this file, and those given for any file that has no header.
    names: Sequence[str] | None
    default_names: Sequence[str] | None


@dataclass(frozen=True)
class Numbering:
    """How an input counts its rows. The files of a folder are numbered on from one to the next."""

    unit: str = "row"
    #: For each file of a folder, the lines before it and its name.
    parts: Sequence[tuple[int, str]] = ()

    def place(self, name: str, line: int) -> str:
        """Such as "file.csv, line 12"."""
        if self.parts:
            lines_before, name = self.parts[bisect_left(self.parts, (line, "")) - 1]
            line -= lines_before
        return f"{name}, {self.unit} {line}"


@dataclass(frozen=True)
class Chunk:
    """Some rows, and the line or row number at which each starts."""

    columns: list[Column]
    lines: IntArray

    def take(self, positions: Sequence[int]) -> "Chunk":
        return Chunk([self.columns[position] for position in positions], self.lines)


@dataclass(frozen=True)
class Source:
    """An opened input. `chunks` takes the positions of the columns to return.

    A column that has no name is `""` in `header`, or `None` if it seems to hold no value either.
    """

    header: list[str | None]
    chunks: Callable[[Sequence[int]], Iterator[Chunk]]
    numbering: Numbering = Numbering()
    separator: str | None = None
    #: Whether a column of text was stored as text on purpose.
    typed: bool = False
    #: Whether a column that holds nothing may be left out, as in JSON.
    sparse: bool = False
    #: The names that stand in for a header.
    names: Sequence[str] | None = None
    #: The columns that a RecBole header marks as lists, with spaces between their values.
    token_lists: Sequence[str] = ()

    def head(self, positions: Sequence[int]) -> Chunk:
        """The first rows, which `chunks` still gives afterwards."""
        for chunk in self.chunks(positions):
            if len(chunk.lines):
                return Chunk([column[:HEAD_ROWS] for column in chunk.columns], chunk.lines[:HEAD_ROWS])
        return chunk_of_rows([], [], len(positions))

    def where(self, name: str, lines: IntArray) -> Where:
        return lambda row: self.numbering.place(name, int(lines[row]))


def spell(value: object) -> str:
    """A cell as text, with no `.0` after a whole number."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)


def flags(mask: Column) -> BoolArray:
    """An Arrow mask as a NumPy one, with null as false."""
    return np.asarray(pc.fill_null(mask, False).to_numpy(zero_copy_only=False), dtype=bool)


def matches(column: Column, pattern: str) -> BoolArray:
    return flags(pc.match_substring_regex(column, pattern))


def contains(column: Column, text: str) -> bool:
    return bool(pc.any(pc.match_substring(column, text)).as_py())


def first(mask: BoolArray) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_list(column: Column) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def unchunked(column: Column) -> Column:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def trimmed(column: Column) -> Column:
    return pc.utf8_trim(column, characters=PADDING)


def is_blank(column: Column) -> BoolArray:
    if not is_text(column):
        return flags(pc.is_null(column, nan_is_null=True))
    return flags(pc.equal(pc.fill_null(trimmed(column), ""), ""))


def chunk_of_rows(rows: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> Chunk:
    columns = zip(*rows, strict=True) if rows else [()] * width
    return Chunk([pa.array(column, pa.string()) for column in columns], np.array(lines, dtype=np.int64))
