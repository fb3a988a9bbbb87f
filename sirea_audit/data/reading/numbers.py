"""Numbers written with either decimal mark. One that could be read both ways is refused."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.reading.source import Column, Notes, Where, first, flags
from sirea_audit.errors import InputError

_GAPS = " '’\u00a0\u2009\u202f"
_TYPOGRAPHY = str.maketrans(
    {0x2212: "-", 0x2013: "-"} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF0B, 0xFF1A)}
)


def _grammar(mark: str, thousands: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{_GAPS}][0-9]{{3}})+)"
    return f"[-+−–]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.IGNORECASE)
_EITHER_WAY = "^[-+−–]?[1-9][0-9]{0,2}[%s][0-9]{3}$"
_MARK_NAMES = {".": "point", ",": "comma"}


class NotANumber(InputError):
    """A cell of a numeric column holds a word."""


def _matching(values: Column, pattern: str) -> Column:
    return pc.match_substring_regex(values, pattern)


def _has(values: Column, character: str) -> bool:
    return bool(pc.any(pc.match_substring(values, character)).as_py())


def cast_plain(values: Column) -> FloatArray | None:
    """The numbers, if all are written as a program writes them. Null is NaN."""
    try:
        # A failing cast is slow, so a few values are tried first.
        values.slice(0, 32).cast(pa.float64())
        return np.asarray(values.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def looks_numeric(values: Column) -> BoolArray:
    """Which values are numbers under one decimal mark or the other."""
    either = f"^({_GRAMMARS['.']}|{_GRAMMARS[',']})$"
    return flags(_matching(pc.utf8_normalize(values, "NFKC"), either))


@dataclass
class NumberReader:
    """Reads the numbers of one input, remembering each column's decimal mark from chunk to chunk."""

    decimal: str | None
    separator: str | None
    notes: Notes
    _marks: dict[str, str] = field(default_factory=dict)

    def read_if_plain(self, column: str, values: Column) -> FloatArray | None:
        """The short way, for a column that is all finite numbers and beyond doubt has decimal points."""
        mark = self.decimal or self._marks.get(column)
        numbers = None if mark == "," else cast_plain(values)
        if numbers is None or not np.isfinite(numbers).all():
            return None
        if mark is None:
            some = np.abs(numbers[:256]).clip(max=2**53)
            if not ((some.round(3) != some) | ((some > 0) & (some < 1))).any():
                return None
            self._marks[column] = "."
        return numbers

    def observe(self, column: str, values: Column) -> None:
        """Learn the column's decimal mark from the first value that can be read only one way."""
        if self.decimal or column in self._marks:
            return
        for part in (values.slice(0, 256), values):
            if _has(part, ".") or _has(part, ","):
                point, comma = (flags(_matching(part, f"^{_GRAMMARS[mark]}$")) for mark in ".,")
                if (telling := first(point != comma)) is not None:
                    self._marks[column] = "." if point[telling] else ","
                    return

    def read(self, column: str, values: Column, where: Where) -> FloatArray:
        """`values` are trimmed text that was shown to `observe`, with null for missing."""
        mark = self.decimal or self._marks.get(column) or self._mark_by_context(column, values, where)
        if mark == ".":
            numbers = cast_plain(values)
        else:
            self.notes.add("numbers were read with a decimal comma.")
            has_points = _has(values, ".")
            if has_points and not self.decimal and self.separator is None:
                self._refuse_either_way(column, values, where, ".")
            numbers = None if has_points else cast_plain(pc.replace_substring(values, ",", "."))
        return self._read_each(column, values, where, mark) if numbers is None else numbers

    def _mark_by_context(self, column: str, values: Column, where: Where) -> str:
        """The mark of a column that has only whole numbers and the likes of 1,234 and 1.234."""
        has_points, has_commas = _has(values, "."), _has(values, ",")
        if not has_points and not has_commas:
            return "."
        others = set(self._marks.values())
        mark = others.pop() if len(others) == 1 else None
        # Another column can confirm a decimal mark, but never multiplies this one by a thousand.
        if has_commas and mark != ",":
            self._refuse_either_way(column, values, where, ",")
        if has_points and mark != ".":
            among_whole_numbers = flags(_matching(values, "^[-+]?[0-9]+$")).any()
            if mark == "," or (self.separator == ";" and among_whole_numbers):
                self._refuse_either_way(column, values, where, ".")
        self._marks[column] = mark or "."
        return self._marks[column]

    @staticmethod
    def _refuse_either_way(column: str, values: Column, where: Where, mark: str) -> None:
        if (row := first(flags(_matching(values, _EITHER_WAY % mark)))) is not None:
            text = values[row].as_py()
            raise InputError(
                f"{where(row)}: {text!r} in {column} is ambiguous: it is {text.replace(mark, '')} or "
                f"{text.replace(mark, '.')}. Give `decimal` as '.' or ',', or save the numbers with a "
                "decimal point and no thousands separator."
            )

    @staticmethod
    def _read_each(column: str, values: Column, where: Where, mark: str) -> FloatArray:
        other = "," if mark == "." else "."
        grammar = re.compile(_GRAMMARS[mark])
        bare = str.maketrans(mark, ".", other + _GAPS)
        numbers = np.full(len(values), np.nan)
        for row, written in enumerate(values.to_pylist()):
            if written is None:
                continue
            text = written.translate(_TYPOGRAPHY)
            if grammar.fullmatch(text) or _NOT_FINITE.fullmatch(text):
                numbers[row] = float(text.translate(bare))
            elif re.fullmatch(_GRAMMARS[other], text):
                raise InputError(
                    f"{where(row)}: {written!r} in {column} has a decimal {_MARK_NAMES[other]}, but the "
                    f"column is read with a decimal {_MARK_NAMES[mark]}. Write every number the same way."
                )
            else:
                raise NotANumber(
                    f"{where(row)}: {written[:60]!r} in {column} is not a number. "
                    "Write a plain number such as -4.5."
                )
        return numbers
