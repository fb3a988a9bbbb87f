"""Numbers written with either decimal mark. One that could be read both ways is refused."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.columnar import to_column
from sirea_audit.data.reading.missing import blank_out
from sirea_audit.data.reading.source import (
    Column,
    Where,
    contains,
    first,
    flags,
    is_list,
    is_text,
    matches,
    trimmed,
    unchunked,
)
from sirea_audit.errors import InputError

#: What may separate thousands, besides the mark that is not the decimal one.
_GAPS = " '’\u00a0\u2009\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
YES_AND_NO = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(["false", "f", "no", "n"], "0")


def _is_number(values: Column, mark: str) -> BoolArray:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}{_GAPS}][0-9]{{3}})+)"
    return matches(values, f"^[-+−–]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$")


def _with_plain_digits(values: Column) -> Column:
    """Full-width digits as ordinary ones. Normalising every value would also turn 10² into 102."""
    if pc.all(pc.string_is_ascii(values)).as_py():
        return values
    return pc.if_else(matches(values, "^[\uff0b-\uff19]+$"), pc.utf8_normalize(values, "NFKC"), values)


def looks_numeric(values: Column) -> BoolArray:
    """Which values are numbers under one decimal mark or the other."""
    values = _with_plain_digits(values)
    return _is_number(values, ".") | _is_number(values, ",")


def cast_plain(values: Column) -> FloatArray | None:
    """The numbers, if all are written as a program writes them. Null is NaN."""
    try:
        values[:32].cast(pa.float64())  # A cast that fails is slow, so a few values go first.
        return np.asarray(values.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def yes_and_no_as_digits(values: Column) -> Column:
    word = pc.index_in(pc.utf8_lower(trimmed(values)), pa.array(list(YES_AND_NO), values.type))
    return pc.coalesce(pa.array(list(YES_AND_NO.values()), values.type).take(word), values)


def numbers_in(cells: Column | pd.Series | FloatArray) -> FloatArray:
    """Yes and no as 1 and 0, and NaN for whatever else is not a number.

    This is for a column that need not hold numbers. Unlike `NumberReader` it refuses nothing, and it takes
    any comma for a decimal one.
    """
    if isinstance(cells, np.ndarray):
        return cells
    values = to_column(cells) if isinstance(cells, pd.Series) else cells
    if is_list(values) or pa.types.is_temporal(values.type):
        return np.full(len(values), np.nan)
    if is_text(values):
        encoded = pc.dictionary_encode(unchunked(values))
        text = yes_and_no_as_digits(_with_plain_digits(trimmed(encoded.dictionary)))
        text = pc.replace_substring(text, ",", ".")
        is_number = matches(text, r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)$")
        values = pc.if_else(is_number, text, None).cast(pa.float64()).take(encoded.indices)
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


@dataclass
class NumberReader:
    """Reads the numbers of one input, remembering each column's decimal mark from chunk to chunk."""

    decimal: str | None
    separator: str | None
    notes: Notes
    _marks: dict[str, str] = field(default_factory=dict)

    def prepare(
        self, column: str, values: Column, tokens: list[str] | None, *, is_numeric: bool, typed: bool = False
    ) -> Column:
        """Text for `read`, with its missing `tokens` as null, once its decimal mark has been looked for."""
        if is_numeric and not tokens:
            plain = self._read_if_plain(column, values)
            if plain is not None:
                return pa.array(plain)
        values = blank_out(trimmed(values), column, tokens, self.notes, typed=typed)
        self._observe(column, values)
        return values

    def _read_if_plain(self, column: str, values: Column) -> FloatArray | None:
        """The short way, for a column that is all finite numbers and beyond doubt has decimal points."""
        mark = self.decimal or self._marks.get(column)
        numbers = None if mark == "," else cast_plain(values)
        if numbers is None or not np.isfinite(numbers).all():
            return None
        if mark is None:
            sizes = np.abs(numbers[:256]).clip(max=2**53)
            cannot_be_thousands = (sizes.round(3) != sizes) | ((sizes > 0) & (sizes < 1))
            if not cannot_be_thousands.any():
                return None
            self._marks[column] = "."
        return numbers

    def _observe(self, column: str, values: Column) -> None:
        """Learn the column's decimal mark from the first value that can be read only one way."""
        for part in (values[:256], values):
            is_known = self.decimal or column in self._marks
            if not is_known and (contains(part, ".") or contains(part, ",")):
                has_point = _is_number(part, ".")
                if (telling := first(has_point != _is_number(part, ","))) is not None:
                    self._marks[column] = "." if has_point[telling] else ","

    def read(self, column: str, values: Column, where: Where) -> FloatArray:
        """`values` are typed numbers, or text that has been through `prepare`."""
        if pa.types.is_temporal(values.type):
            raise InputError(f"{where(0)}: {column} holds dates, not numbers. Correct it, or leave it out.")
        if not is_text(values):
            return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        mark = self.decimal or self._marks.get(column) or self._mark_by_context(column, values, where)
        numbers = None
        if mark == ".":
            numbers = cast_plain(values)
        else:
            self.notes.add("numbers were read with a decimal comma.")
            if not contains(values, "."):
                numbers = cast_plain(pc.replace_substring(values, ",", "."))
            elif not self.decimal and self.separator is None:
                _refuse_ambiguous(column, values, where, ".")
        return _read_formatted(column, values, where, mark) if numbers is None else numbers

    def _mark_by_context(self, column: str, values: Column, where: Where) -> str:
        """The mark of a column that has only whole numbers and the likes of 1,234 and 1.234."""
        has_points, has_commas = contains(values, "."), contains(values, ",")
        if not has_points and not has_commas:
            return "."
        marks_of_others = set(self._marks.values())
        mark = marks_of_others.pop() if len(marks_of_others) == 1 else None
        # Another column can confirm a decimal mark, but never multiplies this one by a thousand.
        if has_commas and mark != ",":
            _refuse_ambiguous(column, values, where, ",")
        if has_points and mark != ".":
            is_among_whole_numbers = matches(values, "^[-+]?[0-9]+$").any()
            if mark == "," or (self.separator == ";" and is_among_whole_numbers):
                _refuse_ambiguous(column, values, where, ".")
        self._marks[column] = mark or "."
        return self._marks[column]


def _refuse_ambiguous(column: str, values: Column, where: Where, mark: str) -> None:
    if (row := first(matches(values, f"^[-+−–]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"))) is not None:
        text = values[row].as_py()
        raise InputError(
            f"{where(row)}: {text!r} in {column} is ambiguous: it is {text.replace(mark, '')} or "
            f"{text.replace(mark, '.')}. Give `decimal` as '.' or ',', or save the numbers with a "
            "decimal point and no thousands separator."
        )


def _read_formatted(column: str, values: Column, where: Where, mark: str) -> FloatArray:
    """Numbers as people write them, with separated thousands or a typographic minus."""
    values = _with_plain_digits(values)
    other = _OTHER_MARK[mark]
    is_readable = _is_number(values, mark) | matches(values, "(?i)^[-+]?(inf|infinity|nan)$")
    if (row := first(~is_readable & flags(pc.is_valid(values)))) is not None:
        cell = f"{where(row)}: {values[row].as_py()[:60]!r} in {column}"
        if not _is_number(values[row : row + 1], other)[0]:
            raise InputError(f"{cell} is not a number. Write a plain number such as -4.5.")
        raise InputError(
            f"{cell} has a decimal {_MARK_NAMES[other]}, but the column is read with a decimal "
            f"{_MARK_NAMES[mark]}. Write every number the same way."
        )
    for pattern, replacement in ((f"[{other}{_GAPS}]", ""), (f"[{mark}]", "."), ("[−–]", "-")):
        values = pc.replace_substring_regex(values, pattern, replacement)
    return np.asarray(values.cast(pa.float64()).to_numpy(zero_copy_only=False))
