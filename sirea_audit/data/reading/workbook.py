"""Excel workbooks. The table is on the one visible sheet that has the wanted columns."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading import limits, streams
from sirea_audit.data.reading.headers import Wanted, find_header, header_at, no_header
from sirea_audit.data.reading.names import PADDING, token_lists
from sirea_audit.data.reading.source import Source, chunk_of_rows, spell
from sirea_audit.data.reading.text import SAMPLE_ROWS
from sirea_audit.errors import InputError, examples


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, numbered, without their trailing blank cells."""
    sheet.reset_dimensions()
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = ["" if value is None else spell(value) for value in values]
        while cells and not cells[-1].strip(PADDING):
            cells.pop()
        if cells:
            yield number, cells


def _merit(sheet: Any, wanted: Wanted) -> tuple[bool, bool, bool]:
    """Whether a sheet has the required columns, any wanted column, and the shape of a table."""
    rows = [cells for _, cells in islice(_rows(sheet), SAMPLE_ROWS)]
    header, named = find_header(rows, wanted)
    if header is None:
        return False, False, False
    return named >= set(wanted.required), bool(named), len(rows[header]) > 1 and header + 1 < len(rows)


def _rows_of_best_sheet(book: Any, wanted: Wanted, notes: Notes) -> dict[int, list[str]]:
    merits = {
        sheet.title: _merit(sheet, wanted) for sheet in book.worksheets if sheet.sheet_state == "visible"
    }
    best = [title for title, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1 and merits[best[0]][0]:
        raise InputError(
            f"{notes.name}: sheets {examples(best)} could each hold the {wanted.what}. "
            "Save the right one as a file of its own."
        )
    if len(book.worksheets) > 1:
        notes.add(f"sheet {best[0]!r} was read, and no other.")
    return dict(_rows(book[best[0]]))


def open_workbook(path: Path, wanted: Wanted, notes: Notes) -> Source:
    import openpyxl

    content = io.BytesIO(streams.all_bytes(path))
    try:
        size = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        limits.check_size(path, size, limits.WORKBOOK_BYTES)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
            numbered = _rows_of_best_sheet(book, wanted, notes)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its XML and zip readers raise.
        raise InputError(f"{path}: not a readable xlsx workbook: {error}. {streams.DAMAGED}") from error

    lines, rows = list(numbered), list(numbered.values())
    at, _ = find_header(rows[:SAMPLE_ROWS], wanted)
    if at is None:
        raise no_header(notes.name, rows, wanted)
    width = max(map(len, rows[at:]))
    if width * len(rows) > limits.WORKBOOK_CELLS:
        raise InputError(
            f"{path}: the sheet spans {len(rows):,} rows and {width:,} columns, and the limit is "
            f"{limits.WORKBOOK_CELLS:,} cells. Delete any stray cells, or save it as CSV."
        )
    rows = [cells + [""] * (width - len(cells)) for cells in rows]
    header = header_at(rows[:SAMPLE_ROWS], lines, at, notes, "row")
    body = chunk_of_rows(rows[at + 1 :], lines[at + 1 :], width)
    return Source(header, lambda positions: iter([body.take(positions)]), token_lists=token_lists(rows[at]))
