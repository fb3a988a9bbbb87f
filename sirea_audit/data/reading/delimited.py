"""Splitting CSV and its relatives into cells. pyarrow parses a block if it can, and `csv` otherwise."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.source import Chunk, chunk_of_rows
from sirea_audit.errors import InputError

Quoting: TypeAlias = Literal["doubled", "backslash", "none"]

#: Separators that are patterns: any run of blanks, and a run that is more than the space within a cell.
ANY_GAP, WIDE_GAP = r"[ \t]+", r"[ \t]{2,}|\t"
#: Takes the place of a separator that is not one character, which is all that the parsers take.
STAND_IN = "\x1f"

_STRAY_QUOTE = "a quote opens here and is not closed at the end of its cell. Close it, or delete it."


def with_one_character(text: str, separator: str) -> tuple[str, str]:
    """The text with a separator of one character, and that character."""
    if len(separator) == 1:
        return text, separator
    if separator not in (ANY_GAP, WIDE_GAP):
        return text.replace(separator, STAND_IN), STAND_IN
    if separator == ANY_GAP and not any(odd in f"\n{text}" for odd in ("  ", " \n", "\n ", "\t", '"')):
        return text, " "
    text = "\n".join(line.strip(" \t") for line in text.split("\n"))
    if '"' not in text:
        return re.sub(separator, STAND_IN, text), STAND_IN
    return re.sub(f'("[^"\n]*")|{separator}', lambda match: match[1] or STAND_IN, text), STAND_IN


def records(
    text: str, separator: str, quoting: Quoting = "doubled", *, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, the line after it (both counted from 0), and its cells."""
    reader = csv.reader(
        io.StringIO(text, newline="\n"),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if quoting == "backslash" else None,
        skipinitialspace=separator != " ",
        strict=strict,
    )
    start = 0
    for cells in reader:
        yield start, reader.line_num, cells
        start = reader.line_num


class _Malformed(Exception):
    """A block breaks one way of quoting at a line, counted from 0."""

    def __init__(self, line: int, problem: str) -> None:
        self.line = line
        self.problem = problem


@dataclass
class Parser:
    """Parses rows of `width` cells. `quotings` are the conventions that the file may follow, likeliest first.

    pyarrow is fast, but says nothing of lines, and lets a stray quote swallow rows. So it gets only the
    blocks that plainly have one record a line. The others go to `csv`, which finds the line at fault.
    """

    separator: str
    width: int
    quotings: list[Quoting]
    notes: Notes

    def chunks(self, blocks: Iterator[str], line: int) -> Iterator[Chunk]:
        unfinished = ""
        for block in chain(blocks, [None]):
            text, separator = with_one_character(unfinished + (block or ""), self.separator)
            if not text:
                continue
            chunk = self._with_arrow(text, separator, line)
            unfinished = ""
            if chunk is None:
                chunk, unfinished = self._with_csv(text, separator, line, is_last=block is None)
            line += text.count("\n") - unfinished.count("\n")
            yield chunk

    def _with_arrow(self, text: str, separator: str, line: int) -> Chunk | None:
        quoted = self.quotings[0] != "none" and '"' in text
        if self.quotings[0] == "backslash" and "\\" in text:
            return None
        if quoted and not _has_plain_quotes(text, separator):
            return None
        # Arrow's threads may let go of the buffer while Python shuts down, so Python must not own it.
        buffer = pa.BufferOutputStream()
        size = buffer.write(text.encode())
        names = [str(position) for position in range(self.width)]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(buffer.getvalue()),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=size + 1),
                arrow_csv.ParseOptions(
                    delimiter=separator, quote_char='"' if quoted else False, ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != text.count("\n"):
            return None
        return Chunk(table.columns, np.arange(line, line + len(table)))

    def _with_csv(self, text: str, separator: str, line: int, *, is_last: bool) -> tuple[Chunk, str]:
        """The block under the first way of quoting that fits, and any record that runs past its end."""
        faults = []
        for quoting in self.quotings:
            is_new = quoting != self.quotings[0]
            if is_new and quoting == "backslash" and '\\"' not in text:
                continue
            try:
                rows, starts, unfinished = self._rows(text, separator, quoting, is_last=is_last)
            except _Malformed as fault:
                faults.append(fault)
                continue
            if is_new:
                self.quotings = list(dict.fromkeys([quoting, *self.quotings]))
                how = "ordinary text" if quoting == "none" else f"escaped by the {quoting} convention"
                self.notes.add(f"quotes inside cells were read as {how}.")
            return chunk_of_rows(rows, [line + start for start in starts], self.width), unfinished
        furthest = max(faults, key=lambda fault: fault.line)
        raise InputError(f"{self.notes.name}, line {line + furthest.line}: {furthest.problem}")

    def _rows(
        self, text: str, separator: str, quoting: Quoting, *, is_last: bool
    ) -> tuple[list[list[str]], list[int], str]:
        rows, starts = [], []
        lines = text.split("\n")
        end = 0
        try:
            for start, end, cells in records(text, separator, quoting, strict=True):
                # Lines that each look like a whole row were joined by a stray quote.
                if end - start > 1 and all(
                    line.count(separator) == self.width - 1 for line in lines[start:end]
                ):
                    raise _Malformed(start, _STRAY_QUOTE)
                if len(cells) == self.width:
                    rows.append(cells)
                    starts.append(start)
                elif "".join(cells).strip(" \t\n\u00a0\x1a") in ("", "```"):
                    self.notes.add("blank rows were skipped.")
                else:
                    raise _Malformed(start, self._ragged(len(cells)))
        except csv.Error as error:
            # `csv` has one type for all its errors.
            if "field limit" in str(error):
                too_long = f"a cell is longer than {csv.field_size_limit():,} characters, which is the limit"
                raise _Malformed(end, f"{too_long}. Look for a quote that is never closed.") from error
            if is_last or "end of data" not in str(error):
                raise _Malformed(end, f"{_STRAY_QUOTE} If the file is cut short, export it again.") from error
            return rows, starts, "\n".join(lines[end:])
        return rows, starts, ""

    def _ragged(self, cells: int) -> str:
        noun = "cell" if cells == 1 else "cells"
        problem = f"{cells:,} {noun}, where the table has {self.width:,} columns."
        if cells < self.width:
            return f"{problem} Complete or delete the line; if the file is cut short, export it again."
        return f"{problem} Name every column, and quote a value that holds the separator or a decimal comma."


def _has_plain_quotes(text: str, separator: str) -> bool:
    """Whether each closing quote ends its cell. pyarrow would drop one that does not, unasked."""
    if '\\"' in text or f'{separator} "' in text:
        return False
    data = np.frombuffer(text.encode(), dtype=np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    ends_of_cells = [ord(separator), ord("\n"), ord('"')]
    return len(quotes) % 2 == 0 and bool(np.isin(data[quotes[1::2] + 1], ends_of_cells).all())
