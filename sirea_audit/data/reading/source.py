"""What every file format is reduced to: a header, and chunks of untyped columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, IntArray

#: A pyarrow array, chunked or not. pyarrow ships no types.
Column: TypeAlias = Any
#: Names the place of a row, given its position in the chunk.
Where: TypeAlias = Callable[[int], str]

CHUNK_ROWS = 250_000
PADDING = " \t\n\r\0\u00a0\u2007\u202f\u3000\u200b\ufeff"


class Notes:
    """What was assumed or skipped in one input, each remark once."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._remarks: dict[str, None] = {}

    def add(self, remark: str) -> None:
        self._remarks[f"{self.name}: {remark}"] = None

    def all(self) -> tuple[str, ...]:
        return tuple(self._remarks)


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


def flags(mask: Column) -> BoolArray:
    """An Arrow mask as a NumPy one, with null as false."""
    return np.asarray(pc.fill_null(mask, False).to_numpy(zero_copy_only=False), dtype=bool)


def first(mask: BoolArray) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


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
