"""Nested values, reduced to columns that each hold plain values or lists of plain values."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.source import Column, is_list, spell, unchunked

#: What tools call a user's list of items, the most telling first.
LIST_NAMES = (
    *("recommendeditems", "recommendations", "recommended", "recs", "recommendeditemids", "items"),
    *("itemids", "itemlist", "itemidlist", "movieids", "productids", "articleids", "predicteditems"),
    *("ranking", "slate", "topk", "topn", "candidates", "predictions", "prediction"),
)
CONTAINERS = (list, tuple, set, frozenset, np.ndarray, dict)
#: A mapping becomes the fields `KEY` and `VALUE`. A list of pairs, which has an order, `ID` and `VALUE`.
KEY, ID, VALUE = "key", "id", "value"

_PLAIN_TYPES = (
    *(pa.types.is_string, pa.types.is_integer, pa.types.is_floating),
    *(pa.types.is_boolean, pa.types.is_timestamp, pa.types.is_date),
)
_MAPPINGS = (*LIST_NAMES, "responses", "scores", "ratings", "original", "flipped")
_FIELDS = re.compile(r"(item|movie|product)?(ids?|s)|item|(score|rank|rating)s?")


def leaf(path: str) -> str:
    """The last name of a path such as `output.scores`, as `plain_name` leaves it."""
    return plain_name(path.rpartition(".")[2])


def plain(column: Column) -> Column:
    """The column as text, numbers, booleans or times: no dictionary, and nothing nested."""
    if pa.types.is_dictionary(column.type):
        column = unchunked(column)
        return plain(column.dictionary).take(column.indices)
    if column.type in (pa.null(), pa.large_string(), pa.string_view()):
        return column.cast(pa.large_string())
    if any(is_plain(column.type) for is_plain in _PLAIN_TYPES):
        return column
    values = [
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        for value in column.to_pylist()
    ]
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def lengths_of(lists: Column) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.list_value_length(lists), 0).to_numpy(zero_copy_only=False), np.int64)


def lists_of(values: Column, lengths: np.ndarray, missing: Column | None = None) -> Column:
    return pa.LargeListArray.from_arrays(pa.array(np.append(0, np.cumsum(lengths))), values, mask=missing)


def spread(name: str, column: Column, *, in_list: bool = False) -> dict[str, Column]:
    """A column for each field, named by its path. A list of records becomes a list for each field."""
    column = unchunked(column)
    if isinstance(column, pa.ExtensionArray) and pa.types.is_nested(column.storage.type):
        column = column.storage
    kind = column.type
    if pa.types.is_struct(kind) and kind.num_fields:
        columns: dict[str, Column] = {}
        for field, values in zip(kind, column.flatten(), strict=True):
            columns |= spread(f"{name}.{field.name}", values, in_list=in_list)
        return columns
    if pa.types.is_map(kind) and not in_list:
        entry = pa.struct([(KEY, kind.key_type), (VALUE, kind.item_type)])
        column = pa.array(column.to_pylist(), pa.list_(entry))
    if in_list or not is_list(column):
        return {name: plain(column)}
    fields = spread(name, pc.list_flatten(column), in_list=True)
    return {path: lists_of(values, lengths_of(column), pc.is_null(column)) for path, values in fields.items()}


def _is_mapping(name: str, value: Mapping[Any, Any]) -> bool:
    """Whether the keys are items, and not the names of fields."""
    return leaf(name) in _MAPPINGS and not any(
        isinstance(inner, CONTAINERS) or _FIELDS.fullmatch(str(key).lower().replace("_", ""))
        for key, inner in list(value.items())[:20]
    )


def _regular(name: str, value: Any, *, as_text: bool) -> Any:
    """The value with its mappings and pairs as lists of records."""
    if isinstance(value, dict):
        if not _is_mapping(name, value):
            return {str(key): _regular(str(key), inner, as_text=as_text) for key, inner in value.items()}
        value = [{KEY: key, VALUE: inner} for key, inner in value.items()]
    if not isinstance(value, CONTAINERS):
        if value is None or (isinstance(value, float) and np.isnan(value)):
            return None
        return spell(value) if as_text else value
    values = value.tolist() if isinstance(value, np.ndarray) else list(value)
    if values and isinstance(values[0], list | tuple) and len(values[0]) == 2:
        values = [dict(zip((ID, VALUE), pair, strict=True)) for pair in values]
    if as_text or (values and isinstance(values[0], CONTAINERS)):
        return [_regular("", entry, as_text=as_text) for entry in values]
    return values


def from_python(name: str, values: Sequence[Any]) -> dict[str, Column]:
    """Like `spread`, for Python values. Those that fit no one type are kept as JSON text."""
    container = next((value for value in values if isinstance(value, CONTAINERS)), None)
    if container is not None and not isinstance(container, dict):
        values = [[value] if isinstance(value, str | int) else value for value in values]
    for as_text in (False, True):
        try:
            regular = [_regular(name, value, as_text=as_text) for value in values]
            return spread(name, pa.array(regular, from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError, ValueError, RecursionError):
            continue
    texts = (cell if isinstance(cell, str | None) else json.dumps(cell, default=str) for cell in values)
    return {name: pa.array([text and text.encode(errors="backslashreplace") for text in texts], pa.string())}
