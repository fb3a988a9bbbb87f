"""Telling a file's format from its content, whatever it is called."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa

from sirea_audit.data.reading import limits, streams
from sirea_audit.data.reading.bare import open_table
from sirea_audit.data.reading.columnar import open_parquet
from sirea_audit.data.reading.headers import Wanted
from sirea_audit.data.reading.records import open_json
from sirea_audit.data.reading.source import Notes, Source, TextOptions
from sirea_audit.data.reading.workbook import open_workbook
from sirea_audit.errors import InputError

_FOREIGN = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    rb"\x80[\x02-\x05]": "a pickle, which could run code",
    rb"\x93NUMPY": "a NumPy array",
    rb"ARROW1": "an Arrow or Feather file",
    rb"SQLite format": "an SQLite database",
    rb"%PDF-": "a PDF",
    rb"(?s).{257}ustar": "a tar archive",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML, as a failed download leaves",
    rb"version https://git-lfs": "a Git LFS pointer, and its content was never fetched",
}


def _refuse_foreign(start: bytes, name: str, encoding: str | None) -> None:
    kind = next((kind for magic, kind in _FOREIGN.items() if re.match(magic, start)), None)
    is_wide = encoding is not None or streams.declared_encoding(start) is not None
    if (
        kind is None
        and not is_wide
        and len(re.findall(rb"[\x01-\x08\x0e-\x19]|^\0", start)) > len(start) / 50
    ):
        kind = "binary data"
    if kind is None and start and not start.strip(b"\0"):
        kind = "filled with zero bytes, as a crash leaves"
    if kind is not None:
        raise InputError(f"{name}: this is {kind}. Give a table as CSV, Parquet, JSON Lines or xlsx.")


def _whole(blocks: Iterator[bytes], name: str) -> bytes:
    content = bytearray()
    for block in blocks:
        content += block
        limits.check_expansion(
            name, packed=len(content), unpacked=len(content), ceiling=limits.WORKBOOK_BYTES
        )
    return bytes(content)


@contextmanager
def open_file(path: Path, wanted: Wanted, options: TextOptions, notes: Notes) -> Iterator[Source]:
    streams.check_file(path, wanted.what)
    with closing(streams.byte_blocks(path)) as remaining:
        start = next(remaining, b"")
        blocks = chain([start], remaining)
        if start.startswith(b"PAR1"):
            with path.open("rb") as stream:
                is_packed = stream.read(4) != b"PAR1"
            yield open_parquet(pa.py_buffer(_whole(blocks, notes.name)) if is_packed else path, notes)
        elif start.startswith(b"PK\x03\x04"):
            yield open_workbook(_whole(blocks, notes.name), wanted, notes)
        else:
            _refuse_foreign(start[:1024], notes.name, options.encoding)
            text = streams.text_blocks(blocks, options.encoding, notes)
            yield _open_text(path, text, wanted, options, notes)


def _open_text(
    path: Path, blocks: Iterator[str], wanted: Wanted, options: TextOptions, notes: Notes
) -> Source:
    start = ""
    while (len(start) < 1024 or start.count("\n") < 2) and (more := next(blocks, "")):
        start += more
    found = re.match(r'(?:\s*(?://|```).*\n)?\s*(\[\s*[{\[\]]|\{\s*["}])', start)
    if not found:
        return open_table(chain([start] if start else [], blocks), wanted, options, notes)
    line, _, rest = start[found.start(1) :].partition("\n")
    is_lines = line.startswith("{") and line.strip() != "{" and bool(rest.strip() or found.start(1))
    return open_json(
        lambda: streams.text_blocks(streams.byte_blocks(path), options.encoding, notes),
        wanted,
        notes,
        is_lines=is_lines,
    )
