"""Opening a text table: which separator it has, and where its header is or what stands in for one."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

import numpy as np

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading import limits
from sirea_audit.data.reading.delimited import (
    ANY_GAP,
    STAND_IN,
    WIDE_GAP,
    Parser,
    Quoting,
    records,
    with_one_character,
)
from sirea_audit.data.reading.headers import Wanted, find_header, header_at, no_header
from sirea_audit.data.reading.layouts import REST_OF_LINE, SAVETXT, named_layout
from sirea_audit.data.reading.names import PADDING, is_recbole_header, tidy_name, token_lists
from sirea_audit.data.reading.options import TextOptions
from sirea_audit.data.reading.source import Chunk, Numbering, Source, chunk_of_rows, is_blank
from sirea_audit.errors import InputError, user_examples

SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 2**20
_MARKS = (",", ";", "\t", "|", "::")
_SPACES = (ANY_GAP, WIDE_GAP, " ")
_COMMENTS = ("#", "%", "```")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?(?=\n)', re.IGNORECASE)
_MARK_AFTER_FIRST_CELL = re.compile(r'\s*(?:"[^"]*"|[^\s,;|]*?) *(::|[,;|])|\S+(\t)(?!.*\t )')


def opening_lines(blocks: Iterator[str]) -> str:
    """As many blocks as it takes to see how the text is laid out."""
    text = ""
    while text.count("\n") < SAMPLE_ROWS and len(text) < _SAMPLE_CHARACTERS and (block := next(blocks, "")):
        text += block
    return text.lstrip("\ufeff")


def open_text(text: str, blocks: Iterator[str], wanted: Wanted, options: TextOptions, notes: Notes) -> Source:
    """`text` is the file's opening lines, and `blocks` are the rest."""
    separator = options.separator
    if declared := _EXCEL_SEPARATOR_LINE.match(text):
        text = text[declared.end() :]
        separator = separator or declared[1]
    top = "".join(islice((line[0] for line in re.finditer(".*\n", text)), 10 * SAMPLE_ROWS))
    top = top[: top.find("\n", _SAMPLE_CHARACTERS) + 1 or None]

    sample = _best_sample(top, separator, wanted)
    unheaded = _without_header(top, sample, separator, wanted, options, notes)
    if unheaded:
        names, separator, skipped = unheaded
        cells = list(names)
        header: list[str | None] = [tidy_name(name) for name in names]
        quoted = options.quoted
    elif sample.header is None:
        raise no_header(notes.name, sample.rows, wanted)
    else:
        names = None
        separator = sample.separator
        skipped = sample.spans[sample.header][1]
        lines = [start + 1 for start, _ in sample.spans]
        header = header_at(sample.rows, lines, sample.header, notes, "line")
        header = _with_last_separator(header, sample.rows[sample.header + 1 :])
        cells = sample.rows[sample.header]
        # RecBole's own files have tabs and no quoting. With another separator, another tool saved it.
        quoted = options.quoted and not (separator == "\t" and is_recbole_header(cells))

    body = text.split("\n", skipped)[-1]
    quotings: list[Quoting] = ["doubled", "backslash"] if quoted else ["none"]
    if quoted and separator in ("\t", "|", "::") and not body.startswith('"'):
        quotings.append("none")
    if names and names[-1] == REST_OF_LINE:
        chunks = _ending_in_a_list(chain([body], blocks), skipped + 1, separator, len(names))
    else:
        chunks = Parser(separator, len(header), quotings, notes).chunks(chain([body], blocks), skipped + 1)
    return Source(
        header,
        _rewindable(chunks, notes),
        Numbering("line"),
        separator,
        names=names,
        token_lists=token_lists(cells),
    )


@dataclass(frozen=True)
class _FirstRows:
    """The first rows that are not blank, as one separator splits them."""

    separator: str
    rows: list[list[str]]
    #: Each row's first line and the line after it, counted from 0.
    spans: list[tuple[int, int]]
    #: The position of the header in `rows`, and the wanted columns that it has.
    header: int | None
    named: set[str]

    @classmethod
    def take(cls, text: str, separator: str, wanted: Wanted) -> "_FirstRows":
        rows, spans = [], []
        with suppress(csv.Error):
            for start, end, cells in records(*with_one_character(text, separator)):
                is_comment = separator in _SPACES and cells[:1] == ["#"]
                if "".join(cells).strip(PADDING) and not is_comment:
                    rows.append(cells)
                    spans.append((start, end))
                if len(rows) == SAMPLE_ROWS or len(cells) > limits.COLUMNS:
                    break
        is_too_wide = rows and len(rows[-1]) > limits.COLUMNS
        header, named = (len(rows) - 1, set[str]()) if is_too_wide else find_header(rows, wanted)
        if header is None or (not named and _is_unsplit(rows[header : header + 2], wanted)):
            return cls(separator, rows, spans, None, named)
        widths_below = {len(row) for row in rows[header + 1 :]}
        if separator in ("\t", *_SPACES) and widths_below == {len(rows[header]) + 1}:
            lines = text.split("\n")
            if _has_row_names([lines[start] for start, _ in spans[header:]]):
                rows[header].insert(0, "")
        return cls(separator, rows, spans, header, named)

    def merit(self) -> tuple[float, ...]:
        """Ranks separators: a plausible header, wanted names, rows as wide as the header, then width.

        Spaces also occur within cells, so they are plausible only if they split most rows alike.
        """
        if self.header is None:
            return ()
        width = len(self.rows[self.header])
        is_alike = [len(row) == width for row in self.rows[self.header + 1 :]]
        share_alike = float(np.mean(is_alike or [True]))
        is_regular = share_alike >= 0.5
        if width > 1 and self.separator not in _SPACES:
            return True, len(self.named), is_regular, True, width
        return is_regular, len(self.named), is_regular, False, share_alike, width > 1


def _best_sample(text: str, separator: str | None, wanted: Wanted) -> _FirstRows:
    spaces = _SPACES if re.search(r"(?m)  |^ | $|\t | \t", text) else (" ",)
    if separator:
        possible = list(spaces) if separator == " " else [separator]
    else:
        possible = [mark for mark in _MARKS if mark in text]
        if " " in text:
            possible += spaces
        possible.append(STAND_IN)  # It occurs in no text, so this reads the table as a single column.
    return max((_FirstRows.take(text, candidate, wanted) for candidate in possible), key=_FirstRows.merit)


def _is_unsplit(rows: Sequence[Sequence[str]], wanted: Wanted) -> bool:
    """Whether rows of one cell all hold some other separator. A matrix may be one column called "Model A"."""
    marks = (*_MARKS, " ") if wanted.required else _MARKS
    return any(all(len(row) == 1 and mark in row[0] for row in rows) for mark in marks)


def _has_row_names(lines: Sequence[str]) -> bool:
    """Whether the rows start with a name that the header lacks. R quotes it; pandas indents the header."""
    header, *rows = lines
    indent = len(header) - len(header.lstrip(" "))
    is_from_pandas = all(" " in row[:indent].lstrip() for row in rows)
    return is_from_pandas or all(line.startswith('"') and not line.endswith("\t") for line in lines)


def _with_last_separator(header: list[str | None], below: Sequence[Sequence[str]]) -> list[str | None]:
    """The header, allowing for a separator at the end of only the header or only the rows."""
    if not below or any(header[len(below[0]) :]) or "".join(below[0][len(header) :]).strip(PADDING):
        return header
    return [*header, *[None] * len(below[0])][: len(below[0])]


def _without_header(
    top: str, sample: _FirstRows, separator: str | None, wanted: Wanted, options: TextOptions, notes: Notes
) -> tuple[Sequence[str], str, int] | None:
    """The names that stand in for a header, the separator, and how many lines precede the data.

    They are the names given for this file. If it has no header, they are those given for any file, or those
    of another tool's layout.
    """
    has_header = not sample.named.isdisjoint(wanted.required)
    all_lines = top.split("\n", SAMPLE_ROWS)[:-1]
    lines = [line for line in all_lines if line.strip() and not line.startswith(_COMMENTS)]
    if not lines or (has_header and not options.names):
        return None
    if separator in (None, " "):
        mark = None if separator else _MARK_AFTER_FIRST_CELL.match(max(lines[:5], key=len).rstrip())
        separator = (mark[1] or mark[2]) if mark else ANY_GAP
    skipped = all_lines.index(lines[0])
    first_row = _cells(lines[0], separator)

    def fits(names: Sequence[str]) -> bool:
        return names[-1] == REST_OF_LINE or len(names) == len(first_row)

    if options.names:
        if not fits(options.names):
            raise InputError(
                f"{notes.name}, line {skipped + 1}: has {len(first_row):,} "
                f"cells ({user_examples(first_row, 6)}), "
                f"and {len(options.names):,} names were given. Name every column."
            )
        if first_row == list(options.names) or wanted.candidates(first_row).keys() & set(wanted.required):
            skipped += 1
        return options.names, separator, skipped
    layout = named_layout(lines, wanted.what)
    lacks_header = wanted.required or layout or sample.header is None
    if options.default_names and lacks_header and fits(options.default_names):
        return options.default_names, separator, skipped
    if layout is None:
        return None
    names = layout.names.split() or [f"model_{position}" for position in range(len(first_row))]
    if layout is SAVETXT and skipped:
        remark = _cells(all_lines[skipped - 1].lstrip("#% "), separator)
        if len(remark) == len(first_row) > 1:  # savetxt writes a header as a comment.
            return remark, separator, skipped
    notes.warn(
        f"has no header, and was read as {layout.title}: {', '.join(names)}. If those are not its columns, "
        "name them with --names (names=)."
    )
    return names, separator, skipped


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        for _, _, cells in records(*with_one_character(line, separator)):
            return cells
    return []


def _ending_in_a_list(blocks: Iterator[str], line: int, separator: str, width: int) -> Iterator[Chunk]:
    """Rows whose last cell is the rest of the line, however many separators that holds."""
    between = re.compile(separator if separator == ANY_GAP else re.escape(separator))
    for block in blocks:
        split = (between.split(text.strip(), maxsplit=width - 1) for text in block.split("\n")[:-1])
        rows = [[cell.strip('" ') for cell in cells] + [""] * (width - len(cells)) for cells in split]
        yield chunk_of_rows(rows, range(line, line + len(rows)), width)
        line += len(rows)


def _rewindable(chunks: Iterator[Chunk], notes: Notes) -> Callable[[Sequence[int]], Iterator[Chunk]]:
    """A `Source.chunks` with no blank rows. Text is parsed once, so its first chunk is kept for `head`."""
    cleaned = (_without_blank_rows(chunk, notes) for chunk in chunks)
    rest = (chunk for chunk in cleaned if len(chunk.lines))
    first_chunk = cache(lambda: list(islice(rest, 1)))
    return lambda positions: (chunk.take(positions) for chunk in chain(first_chunk(), rest))


def _without_blank_rows(chunk: Chunk, notes: Notes) -> Chunk:
    blank = np.ones(len(chunk.lines), dtype=bool)
    for column in chunk.columns:
        blank &= is_blank(column)
        if not blank.any():
            return chunk
    notes.add("blank rows were skipped.")
    return Chunk([column.filter(~blank) for column in chunk.columns], chunk.lines[~blank])
