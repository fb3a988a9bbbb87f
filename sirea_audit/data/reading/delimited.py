"""CSV and its relatives. pyarrow parses each block; one that it cannot take plainly goes to `csv`."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from sirea_audit.data.reading import limits
from sirea_audit.data.reading.headers import Wanted, find_header, header_at, is_recbole_header, no_header
from sirea_audit.data.reading.source import PADDING, Chunk, Notes, Source, chunk_of_rows, peekable
from sirea_audit.errors import InputError

Quoting: TypeAlias = Literal["doubled", "backslash", "none"]

_SEPARATORS = (",", ";", "\t", "|", "::", " ")
#: Takes the place of a separator that is longer than one character.
_STAND_IN = "\x1f"
SAMPLE_ROWS = 100
SAMPLE_CHARACTERS = 2**20
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


def _single(text: str, separator: str) -> tuple[str, str]:
    return (text, separator) if len(separator) == 1 else (text.replace(separator, _STAND_IN), _STAND_IN)


def _records(
    text: str, separator: str, quoting: Quoting, *, strict: bool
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


def _is_unsplit(rows: Sequence[Sequence[str]]) -> bool:
    """Whether rows of one cell all hold some other separator."""
    return any(all(len(row) == 1 and other in row[0] for row in rows) for other in _SEPARATORS[:-1])


@dataclass(frozen=True)
class _Sample:
    """The first rows that are not blank, as one separator splits them."""

    separator: str
    rows: list[list[str]]
    spans: list[tuple[int, int]]
    header: tuple[int, int] | None

    @classmethod
    def take(cls, text: str, separator: str, wanted: Wanted) -> "_Sample":
        rows, spans = [], []
        records = _records(*_single(text, separator), "doubled", strict=False)
        try:
            for start, end, cells in islice(records, 10 * SAMPLE_ROWS):
                if "".join(cells).strip(PADDING):
                    rows.append(cells)
                    spans.append((start, end))
                if len(rows) == SAMPLE_ROWS or len(cells) > limits.COLUMNS:
                    break
        except csv.Error:
            pass
        too_wide = bool(rows) and len(rows[-1]) > limits.COLUMNS
        header = (len(rows) - 1, 0) if too_wide else find_header(rows, wanted)
        if header is not None and header[1] == 0 and _is_unsplit(rows[header[0] : header[0] + 2]):
            header = None
        return cls(separator, rows, spans, header)

    def merit(self) -> tuple[bool, int, bool, bool, int]:
        """Ranks separators: a plausible header, wanted names, rows as wide as the header, then width."""
        if self.header is None:
            return False, 0, False, False, 0
        at, names = self.header
        width = len(self.rows[at])
        alike = sum(len(row) == width for row in self.rows[at + 1 :])
        regular = 2 * alike >= len(self.rows) - at - 1
        splits = width > 1 and self.separator != " "
        return splits or (regular and (names > 0 or width == 1)), names, regular, splits, width


class _Malformed(Exception):
    """A block breaks one way of quoting at a line, counted from 0."""

    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


@dataclass
class _Parser:
    separator: str
    width: int
    quotings: list[Quoting]
    notes: Notes

    def chunks(self, blocks: Iterator[str], line: int) -> Iterator[Chunk]:
        unfinished = ""
        for block in chain(blocks, [None]):
            text, separator = _single(unfinished + (block or ""), self.separator)
            if not text:
                continue
            chunk, unfinished = self._quickly(text, separator, line), ""
            if chunk is None:
                chunk, unfinished = self._carefully(text, separator, line, last=block is None)
            line += text.count("\n") - unfinished.count("\n")
            yield chunk

    def _quickly(self, text: str, separator: str, line: int) -> Chunk | None:
        """The block, if it has one well-formed record a line."""
        quoted = self.quotings[0] != "none" and '"' in text
        if self.quotings[0] == "backslash" and "\\" in text:
            return None
        if quoted:
            last_line = text[text.rfind("\n", 0, -1) + 1 :]
            if '\\"' in text or f'{separator} "' in text or last_line.count('"') % 2:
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
        if quoted and not self._quotes_enclose_cells(text, separator):
            return None
        return Chunk(table.columns, np.arange(line, line + len(table)))

    @staticmethod
    def _quotes_enclose_cells(text: str, separator: str) -> bool:
        """Whether every closing quote ends its cell. pyarrow would drop one that does not, unasked."""
        data = np.frombuffer(text.encode(), dtype=np.uint8)
        after_closing = data[np.flatnonzero(data == ord('"'))[1::2] + 1]
        return bool(np.isin(after_closing, [ord(separator), ord("\n"), ord('"')]).all())

    def _carefully(self, text: str, separator: str, line: int, *, last: bool) -> tuple[Chunk, str]:
        """The block under the first way of quoting that fits, and any record that runs past its end."""
        faults = []
        for quoting in self.quotings:
            if quoting == "backslash" and quoting != self.quotings[0] and '\\"' not in text:
                continue
            try:
                rows, starts, unfinished = self._rows(text, separator, quoting, last=last)
            except _Malformed as fault:
                faults.append(fault)
                continue
            if quoting != self.quotings[0]:
                self.quotings = [quoting, *(other for other in self.quotings if other != quoting)]
                how = "ordinary text" if quoting == "none" else f"escaped by the {quoting} convention"
                self.notes.add(f"quotes inside cells were read as {how}.")
            return chunk_of_rows(rows, [line + start for start in starts], self.width), unfinished
        furthest = max(faults, key=lambda fault: fault.line)
        raise InputError(f"{self.notes.name}, line {line + furthest.line}: {furthest.problem}")

    def _rows(
        self, text: str, separator: str, quoting: Quoting, *, last: bool
    ) -> tuple[list[list[str]], list[int], str]:
        rows, starts, lines, end = [], [], text.split("\n"), 0
        stray = "a quote opens here and is not closed at the end of its cell. Close it, or delete it."
        try:
            for start, end, cells in _records(text, separator, quoting, strict=True):
                if end - start > 1 and all(
                    one.count(separator) == self.width - 1 for one in lines[start:end]
                ):
                    raise _Malformed(start, stray)
                if len(cells) == self.width:
                    rows.append(cells)
                    starts.append(start)
                elif "".join(cells).strip(PADDING[:4] + "\u00a0\x1a") in ("", "```"):
                    self.notes.add("blank rows were skipped.")
                else:
                    raise _Malformed(start, self._ragged(len(cells)))
        except csv.Error as error:
            if "field limit" in str(error):
                too_long = f"a cell is longer than {csv.field_size_limit():,} characters, which is the limit"
                raise _Malformed(end, f"{too_long}. Look for a quote that is never closed.") from error
            if last or "end of data" not in str(error):
                raise _Malformed(end, f"{stray} If the file is cut short, export it again.") from error
            return rows, starts, "\n".join(lines[end:])
        return rows, starts, ""

    def _ragged(self, cells: int) -> str:
        problem = (
            f"{cells:,} {'cell' if cells == 1 else 'cells'}, where the table has {self.width:,} columns."
        )
        if cells < self.width:
            return f"{problem} Complete or delete the line; if the file is cut short, export it again."
        return f"{problem} Name every column, and put quotes around a value that holds {self.separator!r}" + (
            ", as a decimal comma does." if self.separator == "," else "."
        )


def _fitted(header: list[str | None], below: Sequence[Sequence[str]]) -> list[str | None]:
    """The header, allowing for a separator at the end of only the header or only the rows."""
    if not below:
        return header
    width = len(below[0])
    if not any(header[width:]) and not "".join(below[0][len(header) :]).strip(PADDING):
        return [*header[:width], *[None] * (width - len(header))]
    return header


def open_delimited(
    blocks: Iterator[str],
    wanted: Wanted,
    notes: Notes,
    *,
    separator: str | None,
    names: Sequence[str] | None,
    quoted: bool,
) -> Source:
    """`names` are those of a file that has no header; it must come with its `separator`."""
    text, line = "", 1
    while text.count("\n") < SAMPLE_ROWS and len(text) < SAMPLE_CHARACTERS and (more := next(blocks, "")):
        text += more
    if declared := _SEPARATOR_LINE.match(text):
        text, line, separator = text[declared.end() :], 2, separator or declared[1]
    if separator is not None and (
        not separator.isascii() or not separator or set(separator) & set('"\\\n\r\0')
    ):
        raise InputError(f"{notes.name}: {separator!r} cannot be a separator. Give one such as ';' or a tab.")

    header: list[str | None]
    if names is not None and separator is not None:
        header = list(names)
    else:
        start = text[: text.find("\n", SAMPLE_CHARACTERS) + 1 or len(text)]
        possible = [separator] if separator else [","] + [one for one in _SEPARATORS[1:] if one in start]
        samples = [_Sample.take(start, one, wanted) for one in possible]
        if not separator and (samples[0].header is None or len(samples) == 1):
            samples.append(_Sample.take(start, _STAND_IN, wanted))  # As a single column.
        sample = max(samples, key=_Sample.merit)
        if sample.header is None:
            raise no_header(notes.name, sample.rows or ([[start[:60]]] if start.strip() else []), wanted)
        at, separator = sample.header[0], sample.separator
        lines = [line + first for first, _ in sample.spans]
        header = _fitted(header_at(sample.rows, lines, at, notes, "line"), sample.rows[at + 1 :])
        quoted &= not is_recbole_header(sample.rows[at])
        consumed = sample.spans[at][1]
        text, line = text.split("\n", consumed)[-1], line + consumed

    quotings: list[Quoting] = ["doubled", "backslash"] if quoted else ["none"]
    if quoted and separator in ("\t", "|", "::") and not text.startswith('"'):
        quotings.append("none")
    parser = _Parser(separator, len(header), quotings, notes)
    chunks = peekable(parser.chunks(chain([text], blocks), line), notes)
    return Source(header, chunks, separator=separator, names=names)
