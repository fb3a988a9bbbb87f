"""From a path to blocks of bytes or of whole lines, whatever the compression and the encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import stat
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from sirea_audit.data.reading import limits
from sirea_audit.data.reading.source import Notes
from sirea_audit.errors import InputError, examples

BLOCK_BYTES = 4 * 2**20
DAMAGED = "The file is damaged or cut short: export or copy it again."
UNPACKING_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

#: Enough of a file's start to tell its format and its encoding.
_FIRST_BYTES = 1024
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UTF8_ACCENT = re.compile(rb"\xc3[\x80-\xbf]")
#: Windows-1252, with its five unassigned bytes read as in latin-1.
_WESTERN = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


def check_file(path: Path, what: str) -> None:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            path.open("rb").close()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read the {what} file: {reason}. Check the path.") from error
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: this is a pipe or a device. Give the {what} as an ordinary file.")
    limits.check_expansion(
        str(path), packed=status.st_size, unpacked=status.st_size, ceiling=limits.FILE_BYTES
    )


def _unpacked(path: Path, stream: io.BufferedReader, stack: ExitStack) -> Any:
    magic = stream.read(10)
    stream.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return stack.enter_context(gzip.GzipFile(fileobj=stream))
    if re.match(rb"BZh\d(1AY&SY|\x17rE8P\x90)", magic):
        return stack.enter_context(bz2.BZ2File(stream))
    if magic.startswith(b"\xfd7zXZ"):
        return stack.enter_context(lzma.LZMAFile(stream))
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        return stack.enter_context(pa.CompressedInputStream(stream, "zstd"))
    if not magic.startswith(b"PK\x03\x04"):
        return stream
    archive = stack.enter_context(zipfile.ZipFile(stream))
    if "[Content_Types].xml" in archive.namelist():
        stream.seek(0)
        return stream
    members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
    if len(members) != 1:
        raise InputError(
            f"{path}: the archive holds {len(members)} files ({examples(members)}). "
            "Unpack it and give one table, as CSV, Parquet, JSON Lines or xlsx."
        )
    return stack.enter_context(archive.open(members[0]))


def byte_blocks(path: Path) -> Generator[bytes, None, None]:
    """The file's content, unpacked if its first bytes say that it is compressed."""
    try:
        with path.open("rb") as file, ExitStack() as stack:
            stream, unpacked, held = _unpacked(path, file, stack), 0, list[bytes]()
            while block := stream.read(BLOCK_BYTES if unpacked else max(BLOCK_BYTES, _FIRST_BYTES)):
                packed, unpacked = file.tell(), unpacked + len(block)
                limits.check_expansion(str(path), packed=packed, unpacked=unpacked, ceiling=limits.FILE_BYTES)
                held.append(block)
                # Unpacking is far quicker than parsing, so what may yet pass the limit is not parsed first.
                if unpacked <= limits.EXPANSION * packed:
                    yield from held
                    held.clear()
            yield from held
    except (*UNPACKING_ERRORS, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read: {error}. {DAMAGED}") from error


def declared_encoding(start: bytes) -> str | None:
    """The encoding that a byte-order mark names, or that UTF-16's zero bytes give away."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if re.match(rb"([^\0]\0){4}", start):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\0[^\0]){4}", start) else None


class _Decoder:
    """Decodes as told; untold, as UTF-8, or as Windows-1252 if the first accent is not UTF-8."""

    def __init__(self, encoding: str | None, notes: Notes) -> None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{notes.name}: unknown encoding {encoding!r}. Use a name such as 'utf-8' or 'cp1252'."
            ) from error
        self._codec = codecs.getincrementaldecoder(encoding or "utf-8")()
        self._encoding, self._notes = encoding or "UTF-8", notes
        self._undecided, self._western = encoding is None, False

    def decode(self, block: bytes, line: int) -> str:
        if not self._western:
            try:
                text = self._codec.decode(block, final=not block)
            except UnicodeDecodeError as error:
                before = error.object[: error.start]
                if not (self._undecided and before.isascii()):
                    raise self._refusal(line + before.count(b"\n")) from error
                self._western, block = True, bytes(error.object)
                self._notes.add("not UTF-8, so read as Windows-1252; give `encoding` if names look wrong.")
            except UnicodeError as error:
                raise self._refusal(line) from error
            else:
                self._undecided &= text.isascii()
                return text
        if accent := _UTF8_ACCENT.search(block):
            raise self._refusal(line + block.count(b"\n", 0, accent.start()))
        return block.decode("latin-1").translate(_WESTERN)

    def _refusal(self, line: int) -> InputError:
        return InputError(
            f"{self._notes.name}, line {line}: the text is not {self._encoding} throughout: it mixes "
            "encodings, or is damaged. Save it as UTF-8, or give its `encoding`."
        )


def text_blocks(blocks: Iterator[bytes], encoding: str | None, notes: Notes) -> Iterator[str]:
    """Blocks of whole lines, each line ending in a line feed."""
    start = next(blocks, b"")
    decoder = _Decoder(encoding or declared_encoding(start), notes)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line, unfinished = 1, ""
    for block in chain([start], blocks, [b""]):
        text = unfinished + newlines.decode(decoder.decode(block, line), final=not block)
        if line == 1:
            text = text.lstrip("\ufeff")
        first_line = text.find("\n") if "\n" in text else len(text)
        if first_line > limits.LINE_CHARACTERS:
            raise InputError(
                f"{notes.name}, line {line}: longer than {limits.LINE_CHARACTERS:,} characters, which is "
                "the limit. Give one record a line."
            )
        end = text.rfind("\n") + 1
        unfinished = text[end:]
        if end:
            line += text.count("\n")
            yield text[:end]
    if unfinished:
        yield unfinished + "\n"
