"""Excel workbooks. The table is on the one visible sheet that has the wanted columns."""

import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sirea_audit.data.reading import limits
from sirea_audit.data.reading.headers import Wanted, find_header, header_at, no_header
from sirea_audit.data.reading.source import PADDING, Chunk, Notes, Source, chunk_of_rows, spell
from sirea_audit.data.reading.streams import DAMAGED
from sirea_audit.errors import InputError, examples

_SAMPLE_ROWS = 100


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, numbered, without their trailing blank cells."""
    sheet.reset_dimensions()
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = ["" if value is None else spell(value) for value in values]
        while cells and not cells[-1].strip(PADDING):
            cells.pop()
        if cells:
            yield number, cells


@dataclass(frozen=True)
class _Sheet:
    sheet: Any
    rows: list[list[str]]
    header: tuple[int, int] | None

    def merit(self, wanted: Wanted) -> tuple[bool, bool, bool]:
        """Whether it has the required columns, any wanted column, and the shape of a table."""
        if self.header is None:
            return False, False, False
        at, names = self.header
        complete = wanted.candidates(self.rows[at]).keys() >= set(wanted.required)
        return complete, names > 0, len(self.rows[at]) > 1 and at + 1 < len(self.rows)


def _table(book: Any, wanted: Wanted, notes: Notes) -> tuple[list[tuple[int, list[str]]], int]:
    sheets = []
    for sheet in book.worksheets:
        rows = [cells for _, cells in islice(_rows(sheet), _SAMPLE_ROWS)]
        if rows and sheet.sheet_state == "visible":
            sheets.append(_Sheet(sheet, rows, find_header(rows, wanted)))
    best = max(sheets, key=lambda one: one.merit(wanted), default=None)
    if best is None or best.header is None:
        raise no_header(notes.name, best.rows if best else [], wanted)
    rivals = [one.sheet.title for one in sheets if one.merit(wanted) == best.merit(wanted)]
    if len(rivals) > 1 and best.merit(wanted)[0]:
        raise InputError(
            f"{notes.name}: sheets {examples(rivals)} could each hold the {wanted.what}. "
            "Save the right one as a file of its own."
        )
    if len(book.worksheets) > 1:
        notes.add(f"sheet {best.sheet.title!r} was read, and no other.")
    return list(_rows(best.sheet)), best.header[0]


def open_workbook(content: bytes, wanted: Wanted, notes: Notes) -> Source:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.check_expansion(notes.name, packed=len(content), unpacked=size, ceiling=limits.WORKBOOK_BYTES)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            numbered, at = _table(book, wanted, notes)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its XML and zip readers raise.
        raise InputError(f"{notes.name}: not a readable xlsx workbook: {error}. {DAMAGED}") from error

    width = max(len(cells) for _, cells in numbered[at:])
    if width * len(numbered) > limits.WORKBOOK_CELLS:
        raise InputError(
            f"{notes.name}: the sheet spans {len(numbered):,} rows and {width:,} columns, and the limit is "
            f"{limits.WORKBOOK_CELLS:,} cells. Delete any stray cells, or save it as CSV."
        )
    lines = [number for number, _ in numbered]
    rows = [cells + [""] * (width - len(cells)) for _, cells in numbered]
    header = header_at(rows[:_SAMPLE_ROWS], lines, at, notes, "row")
    body = chunk_of_rows(rows[at + 1 :], lines[at + 1 :], width)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        yield Chunk([body.columns[position] for position in positions], body.lines)

    return Source(header, chunks, unit="row")
