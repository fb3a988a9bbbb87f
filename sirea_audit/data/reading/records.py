"""JSON Lines, and a JSON array of objects. Numbers are kept as written, so that an id stays whole."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from sirea_audit.data.reading import limits
from sirea_audit.data.reading.headers import tidy_name
from sirea_audit.data.reading.source import CHUNK_ROWS, Chunk, Column, Notes, Source
from sirea_audit.errors import InputError


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("an object has the same key twice")
    return record


_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_unique_keys
)


def _decoded(text: str, name: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name}, line {line + getattr(error, 'lineno', 1) - 1}: not valid JSON: "
            f"{getattr(error, 'msg', error)}. "
            "Write one object a line; if the file is cut short, export it again."
        ) from error


def _lines(blocks: Iterator[str], name: str) -> Iterator[tuple[int, Any]]:
    lines = chain.from_iterable(block[:-1].split("\n") for block in blocks)
    for number, line in enumerate(lines, start=1):
        if line.strip() and not line.startswith(("//", "```")):
            yield number, _decoded(line, name, number)


def _column(values: list[Any]) -> Column:
    try:
        return pa.array(values, pa.string())
    except (pa.ArrowException, UnicodeError):
        texts = (value if value is None or isinstance(value, str) else json.dumps(value) for value in values)
        return pa.array([text and text.encode(errors="backslashreplace") for text in texts], pa.string())


def open_json(blocks: Iterator[str], notes: Notes, *, is_array: bool) -> Source:
    """The columns are all the keys that occur, so the whole file is read before the first chunk."""
    unit = "record" if is_array else "line"
    if is_array:
        records: Iterator[tuple[int, Any]] = enumerate(_decoded("".join(blocks), notes.name, 1), start=1)
    else:
        records = _lines(blocks, notes.name)
    keys: dict[str, None] = {}
    parts = []
    while numbered := list(islice(records, CHUNK_ROWS)):
        for number, record in numbered:
            if not isinstance(record, dict) or (
                record and all(isinstance(one, dict | list) for one in record.values())
            ):
                raise InputError(
                    f"{notes.name}, {unit} {number}: not an object of plain values. Write one object a row, "
                    "as pandas does with orient='records'."
                )
        keys |= dict.fromkeys(key for _, record in numbered for key in record)
        limits.check_width(notes.name, len(keys))
        columns = {key: _column([record.get(key) for _, record in numbered]) for key in keys}
        parts.append((columns, np.array([number for number, _ in numbered])))
    names = list(keys)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        for columns, lines in parts:
            absent = pa.nulls(len(lines), pa.string())
            yield Chunk([columns.get(names[position], absent) for position in positions], lines)

    return Source([tidy_name(name) for name in names], chunks, unit=unit)
