"""Text that has no header, or that has spaces where a table has separators."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from sirea_audit.data.reading import limits
from sirea_audit.data.reading.delimited import SAMPLE_CHARACTERS, SAMPLE_ROWS, open_delimited
from sirea_audit.data.reading.guesses import Rows, is_adjacency
from sirea_audit.data.reading.headers import Wanted, is_data, is_number, no_header, tidy_name
from sirea_audit.data.reading.source import Chunk, Notes, Source, TextOptions, chunk_of_rows, peekable
from sirea_audit.errors import InputError, examples

#: As the last of a file's names, this takes the rest of each line.
REST_OF_LINE = "items"

_ANY_GAP, _WIDE_GAP = r"[ \t]+", r"[ \t]{2,}|\t"
_FIRST_SEPARATOR = re.compile(r'\s*(?:"[^"]*"|[^\s,;|]*?) *(::|[,;|])')
_PLACEHOLDER = re.compile(r"(\D*)\d+")


def _tabbed(text: str, gap: str) -> str:
    """The text with a tab for each gap that is outside quotes, and none at either end of a line."""
    if not any(padding in f"\n{text}\n" for padding in ("  ", " \n", "\n ", "\t", '"')):
        return text.replace(" ", "\t") if gap == _ANY_GAP else text
    text = "\n".join(line.strip(" \t") for line in text.split("\n"))
    if '"' not in text:
        return re.sub(gap, "\t", text)
    return re.sub(f'("[^"\n]*")|{gap}', lambda found: found[1] or "\t", text)


def _cells(lines: Sequence[str], separator: str) -> list[list[str]]:
    """The lines split at a separator, or at one of the two kinds of gap."""
    if separator in (_ANY_GAP, _WIDE_GAP):
        lines, separator = [_tabbed(line, separator) for line in lines], "\t"
    elif len(separator) != 1:
        lines, separator = [line.replace(separator, "\x1f") for line in lines], "\x1f"
    try:
        return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
    except (csv.Error, ValueError, TypeError):
        return [line.split(separator) for line in lines]


def _separator(lines: Sequence[str], given: str | None) -> str:
    """What follows the first cell, which is an id or a number."""
    if given:
        return _ANY_GAP if given == " " else given
    line = max(lines[:5], key=len).rstrip()
    if "\t" in line and not re.search(r"^\S* |\t ", line):
        return "\t"
    return found[1] if (found := _FIRST_SEPARATOR.match(line)) else _ANY_GAP


def _header_line(lines: Sequence[str], wanted: Wanted) -> int | None:
    """The first line that names a required column, however it is separated."""
    for at, line in enumerate(lines[: limits.ROWS_ABOVE_HEADER + 1]):
        for between in (r"::|[,;|\t]|  +", r"::|[,;|\s]"):
            cells = [tidy_name(cell.strip(' "')) or None for cell in re.split(between, line)]
            if wanted.candidates(cells).keys() & set(wanted.required):
                return at
    return None


def _starts_with_data(rows: Sequence[Sequence[str]], wanted: Wanted, *, spaced: bool) -> bool:
    top, below = rows[0], rows[1:]
    if not wanted.required:
        return is_data(top, topmost=True)
    numbered = [_PLACEHOLDER.fullmatch(cell) for cell in top]
    if all(numbered) and len({found[1] for found in numbered if found}) == 1 and len(top) > 1:
        prefix = top[0].rstrip("0123456789")
        counted = [int(cell[len(prefix) :]) for cell in top]
        if counted == list(range(counted[0], counted[0] + len(top))) and prefix:
            return False  # V1, V2, V3
        if counted == list(range(len(top))) and not spaced and not any(row[0] == "0" for row in below):
            return False  # What pandas calls columns that have no name.
    if not re.search(r"\d", top[0]) and not any(row[0] == top[0] for row in below):
        return False
    return is_number(top[0]) or all(
        is_number(cell) or not below or not all(is_number(row[at]) for row in below if at < len(row))
        for at, cell in enumerate(top[: max(map(len, below), default=0)])
    )


def _fits(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    return names[-1] == REST_OF_LINE or len(names) == len(rows[0])


def _guessed(rows: Rows, guess: Callable[[Rows], Sequence[str] | None]) -> Sequence[str] | None:
    """Allows for a separator at the end of every line."""
    if any(row[-1].strip() for row in rows) or len(rows[0]) < 3:
        return guess(rows)
    names = guess([row[:-1] for row in rows])
    return names if not names or names[-1] == REST_OF_LINE else [*names, ""]


def open_table(blocks: Iterator[str], wanted: Wanted, options: TextOptions, notes: Notes) -> Source:
    start = ""
    while start.count("\n") < SAMPLE_ROWS and len(start) < SAMPLE_CHARACTERS and (more := next(blocks, "")):
        start += more
    top = start[: start.find("\n", SAMPLE_CHARACTERS) + 1 or len(start)].split("\n", SAMPLE_ROWS)[:-1]
    numbers = [at for at, line in enumerate(top) if line.strip() and not line.startswith(("#", "%", "```"))]
    lines = [top[at] for at in numbers]
    if options.header is not None or not lines:
        return _as_written(start, blocks, wanted, options, notes)

    header = _header_line(top, wanted)
    separator = _separator(lines, options.separator)
    rows = _cells(lines, separator)
    names, skipped = options.names, numbers[0]
    if names is not None and (header == skipped or rows[0] == list(names)):
        skipped += 1
    elif names is None and header is None:
        is_bare = _starts_with_data(rows, wanted, spaced=separator == _ANY_GAP)
        remark = _cells([top[skipped - 1].lstrip("#% ") or "#"], separator)[0] if skipped else []
        if options.spare_names and _fits(options.spare_names, rows) and (is_bare or wanted.required):
            names = options.spare_names
        elif is_bare and len(remark) == len(rows[0]) > 1 and not wanted.required:
            names = remark  # As numpy.savetxt writes a header.
        elif is_bare and wanted.guess and (names := _guessed(rows, wanted.guess)):
            notes.warn(
                f"has no header, so its columns were taken for {', '.join(filter(None, names))}. If "
                "they are not, name them with --names (names=)."
            )
        elif is_bare and (wanted.required or separator == _ANY_GAP):
            raise no_header(notes.name, rows, wanted)
    elif names is None and header == skipped and separator == _ANY_GAP and wanted.is_pairs:
        is_ragged = len({len(row) for row in rows[1:]}) > 1 or rows[0][-1] == REST_OF_LINE
        if (
            len(rows[0]) == 2
            and "user_id" in wanted.candidates(rows[0][:1])
            and is_ragged
            and is_adjacency(rows[1:])
        ):
            names, skipped = ("user_id", REST_OF_LINE), skipped + 1
    if names is None:
        at = numbers[0] if header is None else header
        return _with_header(start, at, [top[n] for n in numbers if n > at], blocks, wanted, options, notes)

    if not _fits(names, rows):
        raise InputError(
            f"{notes.name}, line {numbers[0] + 1}: has {len(rows[0]):,} cells ({examples(rows[0], 6)}), and "
            f"{len(names):,} names were given. Name every column."
        )
    body: Iterator[str] = chain(["\n" * skipped + start.split("\n", skipped)[-1]], blocks)
    if names[-1] == REST_OF_LINE:
        return _adjacency(body, names, separator, notes)
    if separator == _ANY_GAP:
        body, separator = (_tabbed(block, _ANY_GAP) for block in body), "\t"
    return open_delimited(body, wanted, notes, separator=separator, names=names, quoted=options.quoted)


def _as_written(
    start: str, blocks: Iterator[str], wanted: Wanted, options: TextOptions, notes: Notes
) -> Source:
    body = chain([start] if start else [], blocks)
    return open_delimited(
        body, wanted, notes, separator=options.separator, names=options.header, quoted=options.quoted
    )


def _with_header(
    start: str,
    at: int,
    below: Sequence[str],
    blocks: Iterator[str],
    wanted: Wanted,
    options: TextOptions,
    notes: Notes,
) -> Source:
    """Allows for columns that are padded with spaces, and for the row names of R and pandas."""
    *above, header, rest = start.split("\n", at + 1)
    if not below or options.separator not in (None, " ") or re.search("::|[,;|]", header):
        return _as_written(start, blocks, wanted, options, notes)
    is_padded = any(re.search("  |^ ", line) for line in (header, *below))
    for gap in ("\t",) if "\t" in header else (_ANY_GAP, _WIDE_GAP):
        widths = {len(row) for row in _cells(below, gap)}
        width = len(_cells([header], gap)[0])
        indent = len(header) - len(header.lstrip(" "))
        row_names = all(line[:indent].strip() and " " in line[:indent].lstrip() for line in below) or all(
            line.startswith('"') and line[-1] != "\t" for line in (header, *below)
        )
        if widths == {width + 1} and row_names:
            lead = "\t"
        elif widths == {width} and width > 1 and is_padded and gap != "\t":
            lead = ""
        else:
            continue
        body: Iterator[str] = chain([rest], blocks)
        if gap != "\t":
            header, body = _tabbed(header, gap), (_tabbed(block, gap) for block in body)
        first_lines = "\n".join([*above, lead + header, ""]) + next(body)
        return open_delimited(
            chain([first_lines], body), wanted, notes, separator="\t", names=None, quoted=options.quoted
        )
    return _as_written(start, blocks, wanted, options, notes)


def _adjacency(blocks: Iterator[str], names: Sequence[str], separator: str, notes: Notes) -> Source:
    """Lines that end in a list of any length."""
    between = re.compile(separator if separator == _ANY_GAP else re.escape(separator))
    width = len(names)

    def parse() -> Iterator[Chunk]:
        line = 1
        for block in blocks:
            cells = (between.split(text.strip(), maxsplit=width - 1) for text in block.split("\n")[:-1])
            rows = [[cell.strip('" ') for cell in row] + [""] * (width - len(row)) for row in cells]
            yield chunk_of_rows(rows, list(np.arange(len(rows)) + line), width)
            line += len(rows)

    return Source(list(names), peekable(parse(), notes), names=names)
