"""Telling a file's format from its content, whatever it is called."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading import limits, streams
from sirea_audit.data.reading.columnar import open_parquet
from sirea_audit.data.reading.headers import Wanted
from sirea_audit.data.reading.options import TextOptions
from sirea_audit.data.reading.records import JSON_START, open_json
from sirea_audit.data.reading.source import Source
from sirea_audit.data.reading.text import open_text, opening_lines
from sirea_audit.data.reading.workbook import open_workbook
from sirea_audit.errors import InputError

_NOT_TABLES = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    rb"\x80[\x02-\x05]": "a pickle, which could run code",
    rb"\x93NUMPY|ARROW1|SQLite format|%PDF-|(?s:.){257}ustar": "a binary format that is not supported",
    rb"\0+$": "filled with zero bytes, as a crash leaves",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML, as a failed download leaves",
    rb"version https://git-lfs": "a Git LFS pointer, and its content was never fetched",
}


@contextmanager
def open_file(path: Path, wanted: Wanted, options: TextOptions, notes: Notes) -> Iterator[Source]:
    if path.is_fifo() or path.is_char_device():
        raise InputError(f"{path}: this is a pipe or a device. Give the {wanted.what} as an ordinary file.")
    start = streams.first_bytes(path)
    limits.check_size(path, path.stat().st_size, limits.FILE_BYTES)
    for magic, kind in _NOT_TABLES.items():
        if re.match(magic, start):
            raise InputError(f"{path}: this is {kind}. Give a table as CSV, Parquet, JSON Lines or xlsx.")
    if start.startswith(b"PAR1"):
        yield open_parquet(path, is_coded=wanted.is_coded)
    elif start.startswith(streams.ZIP):
        yield open_workbook(path, wanted, notes)
    else:
        with closing(streams.text_blocks(path, options.encoding)) as blocks:
            text = opening_lines(blocks)
            if "\0" in text[:2]:  # UTF-16 that lacks its mark can be valid UTF-8.
                raise streams.not_text(path, 1, options.encoding or "UTF-8")
            if JSON_START.match(text):
                yield open_json(path, text, options.encoding, wanted)
            else:
                yield open_text(text, blocks, wanted, options, notes)
