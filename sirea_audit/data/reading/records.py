"""JSON Lines, and one JSON array or object. Numbers are kept as written, so that an id stays whole."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sirea_audit.arrays import IntArray
from sirea_audit.data.reading import limits
from sirea_audit.data.reading.headers import Wanted, plain_name, tidy_name
from sirea_audit.data.reading.nesting import from_python
from sirea_audit.data.reading.source import Chunk, Column, Notes, Source
from sirea_audit.errors import InputError

Numbered: TypeAlias = list[tuple[int, Any]]

HELD_BYTES = 128 * 2**20
_RECORDS = 20_000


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


def _lines(blocks: Iterator[str], name: str) -> Iterator[Numbered]:
    start = 1
    for block in blocks:
        lines = block[:-1].split("\n")
        yield [
            (number, _decoded(line, name, number))
            for number, line in enumerate(lines, start=start)
            if line.strip() and not line.startswith(("//", "```"))
        ]
        start += len(lines)


def _columns(key: str, values: list[Any]) -> dict[str, Column]:
    try:
        return {key: pa.array(values, pa.string())}
    except (pa.ArrowException, UnicodeError):
        return from_python(key, [json.dumps(one) if isinstance(one, bool) else one for one in values])


def _by_owner(whole: dict[str, Any], wanted: Wanted) -> list[dict[str, Any]] | None:
    """The records of one object that maps each user to items, or each model to its responses."""
    if not whole or not all(isinstance(one, dict | list) for one in whole.values()):
        return None
    if wanted.is_pairs:
        owner, owned = "user_id", "items"
    elif wanted.rest == "numeric":
        owner, owned = "model", "responses"
    else:
        return None
    is_fields = wanted.candidates(list(whole)[:100]) or not whole.keys().isdisjoint(("input", "columns"))
    return None if is_fields else [{owner: key, owned: value} for key, value in whole.items()]


def _of_object(whole: dict[str, Any], wanted: Wanted) -> list[Any]:
    """The records of a file that is one object. `None` is none, and stands for pandas's columns."""
    for value in whole.values():
        has_records = isinstance(value, list) and value and isinstance(value[0], dict)
        if has_records and len(whole) < 10 and {"user", "userid"} & set(map(plain_name, value[0])):
            return list(value)
    is_columns = all(isinstance(one, dict | list) for one in whole.values()) and "input" not in whole
    records: list[Any] | None = _by_owner(whole, wanted)
    return records or [None if is_columns else whole]


def _records(blocks: Iterator[str], wanted: Wanted, name: str, *, is_lines: bool) -> Iterator[Numbered]:
    """The records, a block at a time."""
    if is_lines:
        yield from _lines(blocks, name)
        return
    whole = _decoded("".join(blocks), name, 1)
    numbered = enumerate(_of_object(whole, wanted) if isinstance(whole, dict) else whole, start=1)
    while part := list(islice(numbered, _RECORDS)):
        yield part


def open_json(reopen: Callable[[], Iterator[str]], wanted: Wanted, notes: Notes, *, is_lines: bool) -> Source:
    """The columns are all the keys that occur, so a large file of lines is parsed twice."""
    unit = "line" if is_lines else "record"

    def parse() -> Iterator[tuple[dict[str, Column], IntArray]]:
        for numbered in _records(reopen(), wanted, notes.name, is_lines=is_lines):
            for number, record in numbered:
                if not isinstance(record, dict):
                    raise InputError(
                        f"{notes.name}, {unit} {number}: not an object of plain values. Write one object a "
                        "row, as pandas does with orient='records'."
                    )
            keys = dict.fromkeys(key for _, record in numbered for key in record)
            limits.check_width(notes.name, len(keys))
            columns: dict[str, Column] = {}
            for key in keys:
                columns |= _columns(key, [record.get(key) for _, record in numbered])
            yield columns, np.array([number for number, _ in numbered], dtype=np.int64)

    paths: dict[str, None] = {}
    held, size = [], 0
    for columns, lines in parse():
        paths |= dict.fromkeys(columns)
        limits.check_width(notes.name, len(paths))
        size += sum(column.nbytes for column in columns.values())
        if size <= HELD_BYTES or not is_lines:
            held.append((columns, lines))
    names = list(paths)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        for columns, lines in parse() if is_lines and size > HELD_BYTES else held:
            absent = pa.nulls(len(lines), pa.string())
            yield Chunk([columns.get(names[position], absent) for position in positions], lines)

    return Source([tidy_name(name) for name in names], chunks, unit=unit, sparse=True)
