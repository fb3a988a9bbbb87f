"""JSON Lines, and one JSON array or object. Numbers are kept as written, so that an id stays whole."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sirea_audit.arrays import IntArray
from sirea_audit.data.reading import limits, streams
from sirea_audit.data.reading.headers import Wanted
from sirea_audit.data.reading.names import plain_name, tidy_name, token_lists
from sirea_audit.data.reading.nesting import from_python
from sirea_audit.data.reading.source import Chunk, Column, Numbering, Source
from sirea_audit.errors import InputError

#: Records by their line, or by their position in an array.
Numbered: TypeAlias = dict[int, Any]

#: Perhaps a comment or a code fence, and then the first line of an array or an object.
JSON_START = re.compile(r'(?:\s*(?://|```).*\n)?\s*(?=\[\s*[{\[\]]|\{\s*["}])(.*)')
HELD_BYTES = 128 * 2**20
_RECORDS_A_CHUNK = 20_000


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("an object has the same key twice")
    return record


_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_unique_keys
)


def _decoded(text: str, path: Path, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}, line {line + getattr(error, 'lineno', 1) - 1}: not valid JSON: "
            f"{getattr(error, 'msg', error)}. "
            "Write one object a line; if the file is cut short, export it again."
        ) from error


def _records_of_lines(blocks: Iterator[str], path: Path) -> Iterator[Numbered]:
    start = 1
    for block in blocks:
        lines = block[:-1].split("\n")
        yield {
            number: _decoded(line, path, number)
            for number, line in enumerate(lines, start=start)
            if line.strip() and not line.startswith(("//", "```"))
        }
        start += len(lines)


def _records_of_document(blocks: Iterator[str], path: Path, wanted: Wanted) -> Iterator[Numbered]:
    document = _decoded("".join(blocks), path, 1)
    records = _records_of_object(document, wanted) if isinstance(document, dict) else document
    numbered = enumerate(records, start=1)
    while part := dict(islice(numbered, _RECORDS_A_CHUNK)):
        yield part


def _records_of_object(document: dict[str, Any], wanted: Wanted) -> list[Any]:
    """One object wraps the records, is a record, or maps each user to items or each model to responses.

    What is left is pandas's default, a key for each column. It gives `None`, which is refused as a record.
    """
    for value in document.values():
        has_records = isinstance(value, list) and value and isinstance(value[0], dict)
        if has_records and len(document) < 10 and {"user", "userid"} & set(map(plain_name, value[0])):
            return list(value)
    if "input" in document or not all(isinstance(value, dict | list) for value in document.values()):
        return [document]
    keys_are_columns = "columns" in document or wanted.candidates(list(document)[:100])
    if keys_are_columns or not (wanted.is_pairs or wanted.rest == "numeric"):
        return [None]
    owner, owned = ("user_id", "items") if wanted.is_pairs else ("model", "responses")
    return [{owner: key, owned: value} for key, value in document.items()]


def _columns(records: Numbered, path: Path, unit: str) -> dict[str, Column]:
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, {unit} {number}: not an object of plain values. Write one object a row, as pandas "
                "does with orient='records'."
            )
    keys = dict.fromkeys(key for record in records.values() for key in record)
    limits.check_width(str(path), len(keys))
    columns: dict[str, Column] = {}
    for key in keys:
        values = [record.get(key) for record in records.values()]
        try:
            columns[key] = pa.array(values, pa.string())
        except (pa.ArrowException, UnicodeError):
            columns |= from_python(
                key, [json.dumps(cell) if isinstance(cell, bool) else cell for cell in values]
            )
    return columns


def open_json(path: Path, opening: str, encoding: str | None, wanted: Wanted) -> Source:
    """The columns are all the keys that occur, so lines that are too many to hold are parsed twice."""
    start = JSON_START.match(opening)
    is_lines = start is not None and re.match(r"\{.*\S", start[1]) and opening.strip() != start[1].strip()
    unit = "line" if is_lines else "record"

    def parse() -> Iterator[tuple[dict[str, Column], IntArray]]:
        blocks = streams.text_blocks(path, encoding)
        parts = _records_of_lines(blocks, path) if is_lines else _records_of_document(blocks, path, wanted)
        for records in parts:
            yield _columns(records, path, unit), np.array(list(records), dtype=np.int64)

    keys: dict[str, None] = {}
    held = []
    size = 0
    for columns, lines in parse():
        keys |= dict.fromkeys(columns)
        limits.check_width(str(path), len(keys))
        size += sum(column.nbytes for column in columns.values())
        if size <= HELD_BYTES or not is_lines:
            held.append((columns, lines))
    names = list(keys)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        for columns, lines in parse() if is_lines and size > HELD_BYTES else held:
            absent = pa.nulls(len(lines), pa.string())
            yield Chunk([columns.get(names[position], absent) for position in positions], lines)

    header: list[str | None] = [tidy_name(name) for name in names]
    return Source(header, chunks, Numbering(unit), sparse=True, token_lists=token_lists(names))
