"""Turning untyped columns into ids, text, numbers and times."""

import unicodedata
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.reading.dates import DateReader, seconds_of
from sirea_audit.data.reading.missing import MissingValues, blank_out, given_tokens
from sirea_audit.data.reading.numbers import NumberReader, cast_plain, looks_numeric
from sirea_audit.data.reading.source import Column, Notes, Where, first, flags, is_blank, is_text, trimmed
from sirea_audit.errors import InputError

#: Zip codes and long account numbers look like numbers, but a number would not keep their digits.
_CODE = "^(0[0-9]|[0-9]{16})"


def as_text(values: Column) -> Column:
    """Trimmed text, with accents composed. A whole number has no `.0`."""
    if pa.types.is_floating(values.type):
        numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        whole = (numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)
        digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
        values = pc.if_else(np.isnan(numbers), None, pc.if_else(whole, digits, values.cast(pa.string())))
    values = trimmed(values if is_text(values) else values.cast(pa.string()))
    if pc.all(pc.string_is_ascii(values)).as_py() is not False:
        return values
    distinct = pc.unique(values)
    composed = [text and unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    return pa.array(composed, values.type).take(pc.index_in(values, distinct))


def _encoded(values: Column) -> Column:
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded


def as_objects(values: Column) -> "pd.Series[Any]":
    """Python strings, equal ones shared, with `None` for null."""
    encoded = _encoded(values)
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    return pd.Series(distinct[encoded.indices.to_numpy()], dtype=object)


def read_ids(
    column: str, values: Column, where: Where, notes: Notes, *, categorical: bool
) -> "pd.Series[Any]":
    """Ids as text. Each distinct value is cleaned and checked once."""
    encoded = _encoded(values.cast(pa.float32()) if pa.types.is_float16(values.type) else values)
    codes, distinct = encoded.indices.to_numpy(), as_text(encoded.dictionary)
    # Letters and digits alone match none of the patterns, and are ten times as quick to tell.
    plain = pc.all(pc.ascii_is_alnum(distinct)).as_py()

    def matching(pattern: str) -> BoolArray:
        return np.zeros(len(distinct), bool) if plain else flags(pc.match_substring_regex(distinct, pattern))

    faults = {
        "is blank. Fill it in, or delete the row": is_blank(distinct),
        "holds a line break. Look for a quote that is not closed": matching("\n"),
        "is a row of dashes, as in a Markdown table. Delete the row": matching("^:?-{3,}:?$"),
    }
    if pa.types.is_floating(values.type):
        exact = 2 ** {16: 11, 32: 24, 64: 53}[values.type.bit_width]
        rounded = np.abs(encoded.dictionary.to_numpy(zero_copy_only=False)) >= exact
        faults["is a floating-point number too large to have kept its digits. Store ids as text"] = rounded
    else:
        rounded = matching(r"^[0-9][.,][0-9]+[eE]\+[0-9]{2}$")
        faults["was rounded by a spreadsheet, as in 1.23E+15. Export ids as text"] = rounded
    for problem, faulty in faults.items():
        if faulty.any():
            raise InputError(f"{where(int(faulty[codes].argmax()))}: {column} {problem}.")
    if matching(r"^[0-9]+\.0$").any():
        notes.add(f"some values of {column} end in '.0'. Ids are text, so 12.0 is not 12.")
    if not distinct.equals(encoded.dictionary):
        merged = _encoded(distinct)
        distinct, codes = merged.dictionary, merged.indices.to_numpy()[codes]
    names = distinct.to_numpy(zero_copy_only=False)
    if categorical:
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names, dtype=object), validate=False))
    return pd.Series(names[codes], dtype=object)


@dataclass
class CellReader:
    """Types the columns of one input. What one chunk settles holds for the later ones."""

    numbers: NumberReader
    dates: DateReader
    missing_values: MissingValues
    notes: Notes
    typed: bool
    _kinds: dict[str, str] = field(default_factory=dict)

    def prepare(self, column: str, values: Column, *, is_numeric: bool) -> Column:
        """A column that may hold numbers, with its missing tokens as null and its decimal mark seen."""
        tokens = given_tokens(self.missing_values, column)
        if not is_text(values):
            if not tokens:
                return values
            missing = pc.is_null(blank_out(as_text(values), column, tokens, self.notes))
            return pc.if_else(missing, None, values)
        if is_numeric and not tokens and (plain := self.numbers.read_if_plain(column, values)) is not None:
            return pa.array(plain)
        is_kept = self.typed and not is_numeric and column != "timestamp"
        values = blank_out(trimmed(values), column, self.missing_values, self.notes, typed=is_kept)
        self.numbers.observe(column, values)
        return values

    def number(self, column: str, values: Column, where: Where) -> FloatArray:
        if is_text(values):
            return self.numbers.read(column, values, where)
        if pa.types.is_temporal(values.type):
            raise InputError(f"{where(0)}: {column} holds dates, not numbers. Correct it, or leave it out.")
        return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))

    def time(self, values: Column, where: Where) -> FloatArray:
        if pa.types.is_temporal(values.type):
            return seconds_of(values)
        if is_text(values) and cast_plain(values) is None and not looks_numeric(values.drop_null()[:1]).all():
            return self.dates.from_text(values, where)
        return self.dates.from_numbers(self.number("timestamp", values, where), where)

    def inferred(self, column: str, values: Column, where: Where) -> "pd.Series[Any]":
        """Numbers or booleans if every value is one, and text otherwise. A typed column keeps its type."""
        if not is_text(values):
            return pd.Series(values.to_pandas())
        if not self.typed and column not in self._kinds and values.null_count < len(values):
            self._kinds[column] = self._kind_of(column, values, where)
        kind = self._kinds.get(column, "text")
        if kind == "text":
            return as_objects(as_text(values))
        if kind == "boolean":
            if (row := first(~_is_boolean(values))) is not None:
                raise InputError(
                    f"{where(row)}: {column} is neither true nor false, unlike above. Correct it."
                )
            return pd.Series(pc.equal(pc.utf8_lower(values), "true").to_pandas())
        numbers = self.numbers.read(column, values, where)
        whole = ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all()
        return pd.Series(numbers.astype(np.int64) if whole else numbers)

    def _kind_of(self, column: str, values: Column, where: Where) -> str:
        if _is_boolean(values).all():
            return "boolean"
        if flags(pc.match_substring_regex(values, _CODE)).any():
            return "text"
        is_number = looks_numeric(values)
        if (row := first(~is_number & flags(pc.is_valid(values)))) is None:
            return "number"
        if 2 * is_number.sum() >= len(values) - values.null_count:
            word = values[row].as_py()[:60]
            self.notes.add(f"{column} was read as text, since {word!r} ({where(row)}) is not a number.")
        return "text"


def _is_boolean(values: Column) -> BoolArray:
    return flags(pc.is_in(pc.utf8_lower(values), pa.array(["true", "false", None], values.type)))


def text_cells(values: Column) -> "pd.Series[Any]":
    text = as_text(values)
    return as_objects(pc.if_else(pc.equal(text, ""), None, text))


def list_cells(lists: Column, *, text: bool) -> "pd.Series[Any]":
    """A Python list a row, or `None`."""
    entries = pc.list_flatten(lists)
    flat = as_objects(as_text(entries)).tolist() if text or is_text(entries) else entries.to_pylist()
    lengths = pc.list_value_length(lists).to_pylist()
    ends = accumulate(length or 0 for length in lengths)
    rows = [None if n is None else flat[end - n : end] for n, end in zip(lengths, ends, strict=True)]
    return pd.Series(rows, dtype=object)


def refuse_values(values: Column, position: int, where: Where) -> None:
    """Check that a column with no name holds nothing."""
    if (row := first(~is_blank(values))) is not None:
        raise InputError(
            f"{where(row)}: column {position + 1} holds {str(values[row])[:60]!r} but has no name. "
            "Name it in the header, or delete it."
        )
