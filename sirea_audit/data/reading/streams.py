"""From a path to bytes or to blocks of whole lines, whatever the compression."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from sirea_audit.data.reading import limits
from sirea_audit.errors import InputError, examples

BLOCK_CHARACTERS = 4 * 2**20
DAMAGED = "The file is damaged or cut short: export or copy it again."
ZIP = b"PK\x03\x04"

#: UTF-32's marks come first, since one of them starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8-sig",
}


def _only_member(file: IO[bytes]) -> IO[bytes]:
    """The one file in a zip archive. An xlsx workbook is an archive too, and stays as it is."""
    archive = zipfile.ZipFile(file)
    if "[Content_Types].xml" in archive.namelist():
        file.seek(0)
        return file
    members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
    if len(members) != 1:
        raise InputError(
            f"{file.name}: the archive holds {len(members)} files ({examples(members)}). "
            "Unpack it and give one table, as CSV, Parquet, JSON Lines or xlsx."
        )
    return archive.open(members[0])


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    ZIP: _only_member,
    b"": lambda file: file,
}


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if its first bytes say that it is compressed."""
    try:
        with path.open("rb") as file:
            unpack = next(unpack for magic, unpack in _UNPACKERS.items() if re.match(magic, file.peek(10)))
            with unpack(file) as content:
                yield content
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}. Check the path.") from error
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read: {error}. {DAMAGED}") from error


def first_bytes(path: Path) -> bytes:
    """Enough of the content to tell its format."""
    with _unpacked(path) as content:
        return content.read(1024)


def all_bytes(path: Path) -> bytearray:
    """The content, for a format that cannot be read in one pass."""
    whole = bytearray()
    with _unpacked(path) as content:
        while block := content.read(2**22):
            whole += block
            limits.check_size(path, len(whole), limits.WORKBOOK_BYTES)
    return whole


def text_blocks(path: Path, encoding: str | None) -> Generator[str, None, None]:
    """Blocks of whole lines, each line ending in a line feed.

    The text is in the encoding that its byte-order mark names, or else in `encoding`, or else in UTF-8.
    """
    start = first_bytes(path)
    marked = (name for marks, name in _BYTE_ORDER_MARKS.items() if start.startswith(marks))
    encoding = next(marked, encoding or "UTF-8")
    try:
        with _unpacked(path) as content, io.TextIOWrapper(content, encoding) as text:
            yield from _blocks(path, text)
    except LookupError as error:
        raise InputError(f"{path}: unknown encoding {encoding!r}. Use a name such as 'cp1252'.") from error
    except UnicodeError as error:
        raise not_text(path, _first_undecodable_line(path, encoding), encoding) from error


def _blocks(path: Path, text: IO[str]) -> Iterator[str]:
    characters = 0
    lines = 0
    while block := text.read(BLOCK_CHARACTERS):
        lines += block.count("\n")
        last_line = block.rfind("\n") + 1
        block += text.readline(limits.LINE_CHARACTERS)
        if len(block) - last_line > limits.LINE_CHARACTERS:
            raise InputError(
                f"{path}, line {lines + 1}: longer than {limits.LINE_CHARACTERS:,} characters, which is the "
                "limit. Give one record a line."
            )
        lines += 1
        characters += len(block)
        limits.check_size(path, characters, limits.FILE_BYTES)
        yield block if block.endswith("\n") else block + "\n"


def _first_undecodable_line(path: Path, encoding: str) -> int:
    with _unpacked(path) as content, io.TextIOWrapper(content, encoding, errors="replace") as text:
        try:
            return next((number for number, line in enumerate(text, start=1) if "\ufffd" in line), 1)
        except UnicodeError:  # UTF-16 or UTF-32 that lacks its mark.
            return 1


def not_text(path: Path, line: int, encoding: str) -> InputError:
    return InputError(
        f"{path}, line {line}: this is not {encoding} text. Save the table as UTF-8, or name its encoding "
        "with --encoding (encoding=), such as cp1252 (Western European), cp1251 (Cyrillic) or utf-16-le."
    )
