"""What every format is reduced to: a header, and chunks of untyped Arrow columns."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.reading.names import PADDING

#: A pyarrow array, chunked or not. pyarrow ships no types.
Column: TypeAlias = Any
#: Names the place of a row, given its position in the chunk.
Where: TypeAlias = Callable[[int], str]

HEAD_ROWS = 10_000
CHUNK_ROWS = 250_000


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
    """Some rows, and the line or row number at which each starts.

    Where ids are to be coded, a column of text may still be indices into its dictionary: see `decoded`.
    """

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
    #: The columns whose lists were Python sets, and so have no order.
    sets: Sequence[str] = ()
    #: The models that a partition or a row of lists has named so far. Some may have no row of an item.
    models: set[str] = field(default_factory=set)

    def head(self, positions: Sequence[int]) -> Chunk:
        """The first rows, which `chunks` still gives afterwards."""
        for chunk in self.chunks(positions):
            if len(chunk.lines):
                columns = [decoded(column[:HEAD_ROWS]) for column in chunk.columns]
                return Chunk(columns, chunk.lines[:HEAD_ROWS])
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


def is_encoded(column: Column) -> bool:
    return isinstance(column, pa.DictionaryArray)


def decoded(column: Column) -> Column:
    return column.dictionary_decode() if is_encoded(column) else column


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
