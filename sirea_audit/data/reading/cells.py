"""Turning untyped columns into ids, text, numbers and times."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.numbers import NumberReader, looks_numeric
from sirea_audit.data.reading.source import (
    Column,
    Where,
    first,
    flags,
    is_blank,
    is_list,
    is_text,
    matches,
    trimmed,
    unchunked,
)
from sirea_audit.errors import InputError

#: Zip codes and long account numbers look like numbers, but a number would not keep their digits.
_CODE = "^(0[0-9]|[0-9]{16})"
_ID_FAULTS = {
    "\n": "holds a line break. Look for a quote that is not closed",
    "^:?-{3,}:?$": "is a row of dashes, as in a Markdown table. Delete the row",
    r"^[0-9][.,][0-9]+[eE]\+[0-9]{2}$": "was rounded by a spreadsheet, as in 1.23E+15. Export ids as text",
}


def _is_whole(numbers: FloatArray) -> BoolArray:
    return np.asarray((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53))


def as_text(values: Column) -> Column:
    """Trimmed text, with accents composed. A whole number has no `.0`."""
    if pa.types.is_floating(values.type):
        numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        is_whole = _is_whole(numbers)
        digits = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
        values = pc.if_else(np.isnan(numbers), None, pc.if_else(is_whole, digits, values.cast(pa.string())))
    values = trimmed(values if is_text(values) else values.cast(pa.string()))
    if pc.all(pc.string_is_ascii(values)).as_py() is not False:
        return values
    distinct = pc.unique(values)
    composed = [text and unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    return pa.array(composed, values.type).take(pc.index_in(values, distinct))


def end_to_end(pieces: Sequence[Column]) -> Column:
    """One column from pieces that may differ in type, as the parts of a folder do."""
    pieces = [piece if piece.null_count < len(piece) else pa.nulls(len(piece)) for piece in pieces]
    try:
        tables = [pa.table([piece], ["values"]) for piece in pieces]
        column = pa.concat_tables(tables, promote_options="permissive")["values"]
    except pa.ArrowException:
        kind = pa.large_list(pa.large_string()) if any(map(is_list, pieces)) else pa.large_string()
        column = pa.chunked_array(
            unchunked(piece if is_list(piece) else as_text(piece)).cast(kind) for piece in pieces
        )
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def _encoded(values: Column) -> Column:
    return unchunked(pc.dictionary_encode(values, null_encoding="encode"))


def _as_objects(values: Column) -> "pd.Series[Any]":
    """Python strings, equal ones shared, with `None` for null."""
    encoded = _encoded(values)
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    return pd.Series(distinct[encoded.indices.to_numpy()], dtype=object)


def read_ids(
    column: str, values: Column, where: Where, notes: Notes, *, categorical: bool
) -> "pd.Series[Any]":
    """Ids as text. Each distinct value is cleaned and checked once."""
    encoded = _encoded(values.cast(pa.float32()) if pa.types.is_float16(values.type) else values)
    codes = encoded.indices.to_numpy()
    distinct = as_text(encoded.dictionary)
    faults = {"is blank. Fill it in, or delete the row": is_blank(distinct)}
    if pa.types.is_floating(values.type):
        first_inexact = 2 ** {16: 11, 32: 24, 64: 53}[values.type.bit_width]
        is_rounded = np.abs(encoded.dictionary.to_numpy(zero_copy_only=False)) >= first_inexact
        faults["is a floating-point number too large to have kept its digits. Store ids as text"] = is_rounded
    # Letters and digits alone match none of the patterns, and are ten times as quick to tell.
    elif not pc.all(pc.ascii_is_alnum(distinct)).as_py():
        faults |= {problem: matches(distinct, pattern) for pattern, problem in _ID_FAULTS.items()}
        if matches(distinct, r"^[0-9]+\.0$").any():
            notes.add(f"some values of {column} end in '.0'. Ids are text, so 12.0 is not 12.")
    for problem, is_faulty in faults.items():
        if is_faulty.any():
            raise InputError(f"{where(int(is_faulty[codes].argmax()))}: {column} {problem}.")
    # Cleaning may make two values one, which cannot happen to integers.
    if not pa.types.is_integer(values.type) and not distinct.equals(encoded.dictionary):
        merged = _encoded(distinct)
        distinct = merged.dictionary
        codes = merged.indices.to_numpy()[codes]
    ids = distinct.to_numpy(zero_copy_only=False)
    if categorical:
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(ids, dtype=object), validate=False))
    return pd.Series(ids[codes], dtype=object)


def inferred_cells(
    column: str, values: Column, where: Where, numbers: NumberReader, *, typed: bool
) -> "pd.Series[Any]":
    """Numbers or booleans if every value is one, and text otherwise. A `typed` column keeps its type.

    It needs the whole column at once, since any row may decide.
    """
    if not is_text(values):
        return pd.Series(values.to_pandas())
    known = pc.unique(values).drop_null()
    if typed or not len(known) or matches(known, _CODE).any():
        return _as_objects(as_text(values))
    if matches(known, "(?i)^(true|false)$").all():
        return pd.Series(pc.equal(pc.utf8_lower(values), "true").to_pandas())
    is_word = flags(pc.is_in(values, known.filter(~looks_numeric(known))))
    if (row := first(is_word)) is None:
        floats = numbers.read(column, values, where)
        return pd.Series(floats.astype(np.int64) if _is_whole(floats).all() else floats)
    if 2 * is_word.sum() <= len(values) - values.null_count:
        word = values[row].as_py()[:60]
        numbers.notes.add(f"{column} was read as text, since {word!r} ({where(row)}) is not a number.")
    return _as_objects(as_text(values))


def text_cells(values: Column) -> "pd.Series[Any]":
    text = as_text(values)
    return _as_objects(pc.if_else(pc.equal(text, ""), None, text))


def list_cells(lists: Column, *, text: bool) -> "pd.Series[Any]":
    """A Python list a row, or `None`."""
    entries = pc.list_flatten(lists)
    flat = _as_objects(as_text(entries)).tolist() if text or is_text(entries) else entries.to_pylist()
    lengths = pc.list_value_length(lists).to_pylist()
    ends = accumulate(length or 0 for length in lengths)
    rows = [None if size is None else flat[end - size : end] for size, end in zip(lengths, ends, strict=True)]
    return pd.Series(rows, dtype=object)
