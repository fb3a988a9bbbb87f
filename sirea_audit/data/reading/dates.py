"""Timestamps, as seconds since 1970 in UTC. A date that could be read both ways is refused."""

import calendar
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import FloatArray
from sirea_audit.data.reading.source import Column, Notes, Where, first
from sirea_audit.errors import InputError

_YEAR_LAST = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?![\d./-]),?(.*)")
_WORDS = re.compile(
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|t|z|utc|gmt|am|pm|st|nd|rd|th"
)
_MONTH_NAME_DATE = re.compile(r"\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2}\b")
_DAY = 86_400
#: The spreadsheet serial numbers of 1970 and of 2100.
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051
_SMALL_UNITS = (("nanoseconds", 1e9), ("microseconds", 1e6), ("milliseconds", 1e3))
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def seconds_of(times: Column) -> FloatArray:
    """Arrow dates or timestamps as seconds. A time with no zone is UTC."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    ticks = times.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.asarray(ticks / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[times.type.unit])


def _parsed(texts: list[str], pattern: str) -> FloatArray:
    times = pd.to_datetime(pd.Series(texts, dtype=object), format=pattern, utc=True, errors="coerce")
    return seconds_of(pa.array(times))


def _compact(numbers: FloatArray, pattern: str) -> FloatArray:
    distinct, codes = np.unique(numbers, return_inverse=True)
    return _parsed([f"{number:.0f}" for number in distinct], pattern)[codes]


def _unit_of(numbers: FloatArray) -> str:
    low, high = numbers.min(), numbers.max()
    if low >= _SERIAL_1970 and high < _SERIAL_2100:
        return "spreadsheet days"
    for digits, pattern in _COMPACT.items():
        in_range = 1970 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2100
        if in_range and not np.isnan(_compact(numbers[:1000], pattern)).any():
            return pattern
    return next((unit for unit, ticks in _SMALL_UNITS if np.median(numbers) > 1e8 * ticks), "seconds")


@dataclass
class DateReader:
    """Reads one column of times, remembering its unit and its order of day and month."""

    notes: Notes
    day_first: bool | None = None
    _unit: str | None = None

    def from_numbers(self, numbers: FloatArray, where: Where) -> FloatArray:
        known = np.isfinite(numbers)
        if not known.any():
            return numbers
        self._unit = self._unit or _unit_of(numbers[known])
        if self._unit == "seconds":
            return numbers
        self.notes.add(f"timestamp was read as {self._unit}.")
        if self._unit == "spreadsheet days":
            return np.round((numbers - _SERIAL_1970) * _DAY, 3)
        if self._unit not in _COMPACT.values():
            return numbers / dict(_SMALL_UNITS)[self._unit]
        seconds = _compact(numbers, self._unit)
        if (row := first(known & np.isnan(seconds))) is not None:
            raise _not_a_date(f"{numbers[row]:.0f}", where(row))
        return seconds

    def from_text(self, values: Column, where: Where) -> FloatArray:
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            try:
                values.slice(0, 32).cast(kind)
                return seconds_of(values.cast(kind))
            except pa.ArrowInvalid:
                continue
        distinct = pc.unique(values).drop_null()
        codes = pc.fill_null(pc.index_in(values, distinct), -1).to_numpy(zero_copy_only=False)
        texts: list[str] = distinct.to_pylist()

        def place(code: int) -> str:
            return where(int((codes == code).argmax()))

        year_first = self._year_first(texts, place)
        seconds = _parsed(year_first, "ISO8601")
        others = np.flatnonzero(np.isnan(seconds))
        for part in np.array_split(others, len(others) // 1000 + 1):
            seconds[part] = _parsed([year_first[code] for code in part], "mixed")
            if (bad := first(np.isnan(seconds[part]))) is not None:
                raise _not_a_date(texts[part[bad]], place(part[bad]))
        return np.asarray(np.append(seconds, np.nan)[codes])

    def _year_first(self, texts: list[str], place: Where) -> list[str]:
        """The dates with day and month in no doubt; `""` for what pandas would have to guess at."""
        matches = [_YEAR_LAST.fullmatch(text) for text in texts]
        telling = [
            (code, found) for code, found in enumerate(matches) if found and int(found[1]) != int(found[3])
        ]
        if telling and self.day_first is None:
            clear = next((found for _, found in telling if max(int(found[1]), int(found[3])) > 12), None)
            if clear is None and any(found[2] != "." for _, found in telling):
                code = telling[0][0]
                raise InputError(
                    f"{place(code)}: the date {texts[code]!r} is ambiguous, and no other shows whether day "
                    "or month comes first. Write dates as year-month-day, or give `day_first`."
                )
            self.day_first = clear is None or int(clear[1]) > 12
        if telling:
            self.notes.add(f"dates were read with the {'day' if self.day_first else 'month'} first.")
        return [
            self._reordered(found) if found else _vetted(text)
            for text, found in zip(texts, matches, strict=True)
        ]

    def _reordered(self, found: re.Match[str]) -> str:
        day, month = (int(found[1]), int(found[3]))[:: 1 if self.day_first else -1]
        year = int(found[4])
        if year < 100:
            year += 2000 if year < 69 else 1900
        if not (1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]):
            return ""
        return _vetted(f"{year}-{month:02}-{day:02}{found[5]}")


def _vetted(text: str) -> str:
    has_year = re.search(
        r"(?<!\d)\d{4}(\D.*\d|\d{4}T)|\d\D.*(?<!\d)\d{4}(?!\d)", text
    ) or _MONTH_NAME_DATE.match(text)
    words = re.findall(r"[^\W\d]+", text.lower())
    return text if has_year and all(_WORDS.fullmatch(word) for word in words) else ""


def _not_a_date(text: str, place: str) -> InputError:
    return InputError(
        f"{place}: {text[:60]!r} in timestamp is not a date, or is not written like the others. "
        "Write it as 2020-03-14 10:30:00, or as seconds since 1970."
    )
