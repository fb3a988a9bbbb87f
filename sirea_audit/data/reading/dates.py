"""Timestamps, as seconds since 1970 in UTC. A date that could be read both ways is refused."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import FloatArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.source import Column, Where, first, flags, matches
from sirea_audit.errors import InputError

_YEAR_LAST = (
    r"^(?P<left>\d\d?)(?P<mark>[./-])(?P<right>\d\d?)[./-](?P<year>\d{4}|\d\d)(?:,?(?P<time>[ T].*))?$"
)
#: pandas fills in whatever a text lacks from today's date, and ignores a zone that it does not know.
_WHOLE_DATE = (
    r"(?i)^\d{4}(\D+\d+\D+\d|\D+[a-z]{3}\D+\d|\d{4}T)|\d\D+[a-z]{3}\D*\d\d|[a-z]{3}\D+\d\d?\D.*\d{4}"
)
_OTHER_ZONE = r"[ \d][A-Z]{3,4}$"
_OFFSET = r"[T ]\d[\d:.,]* ?[-+]\d[\d:]*$"
#: The spreadsheet serial numbers of 1970 and of 2100.
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051
_TICKS_A_SECOND = {"ns": 1e9, "us": 1e6, "ms": 1e3, "s": 1.0}
_COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def seconds_of(times: Column) -> FloatArray:
    """Arrow dates or timestamps as seconds. A time with no zone is UTC."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    ticks = times.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.asarray(ticks / _TICKS_A_SECOND[times.type.unit])


def _parsed(values: Column, date_format: str) -> FloatArray:
    """Seconds, and NaN for what is not in that format."""
    times = pd.to_datetime(values.to_pandas(), format=date_format, utc=True, errors="coerce")
    return seconds_of(pa.array(times))


def _digits(numbers: FloatArray) -> Column:
    return pa.array(numbers, from_pandas=True).cast(pa.int64(), safe=False).cast(pa.string())


def _unit_of(numbers: FloatArray) -> str:
    """What the size of these numbers shows them to be: days, a compact date format, or ticks."""
    low, high = numbers.min(), numbers.max()
    if low >= _SERIAL_1970 and high < _SERIAL_2100:
        return "spreadsheet days"
    for digits, date_format in _COMPACT_FORMATS.items():
        has_years = 1970 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2100
        if has_years and not np.isnan(_parsed(_digits(numbers[:1000]), date_format)).any():
            return date_format
    median = np.median(numbers)
    return next((unit for unit, ticks in _TICKS_A_SECOND.items() if median > 1e8 * ticks), "s")


@dataclass
class DateReader:
    """Reads one column of times, remembering its unit and its order of day and month."""

    notes: Notes
    day_first: bool | None = None
    _unit: str | None = None

    def from_numbers(self, numbers: FloatArray, where: Where) -> FloatArray:
        known = np.isfinite(numbers)
        if self._unit is None and known.any():
            self._unit = _unit_of(numbers[known])
        if self._unit is None or self._unit == "s":
            return numbers
        self.notes.add(f"timestamp was read as {self._unit}.")
        if self._unit in _TICKS_A_SECOND:
            return numbers / _TICKS_A_SECOND[self._unit]
        if self._unit == "spreadsheet days":
            return np.round((numbers - _SERIAL_1970) * 86_400, 3)
        distinct, codes = np.unique(numbers, return_inverse=True)
        seconds = _parsed(_digits(distinct), self._unit)[codes]
        if (row := first(known & np.isnan(seconds))) is not None:
            raise _not_a_date(f"{numbers[row]:.0f}", where(row))
        return seconds

    def from_text(self, values: Column, where: Where) -> FloatArray:
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                values[:32].cast(kind)  # A cast that fails is slow, so a few values go first.
                return seconds_of(values.cast(kind))
        distinct = pc.unique(values)
        codes = pc.index_in(values, distinct).to_numpy()
        dates = self._year_first(distinct, lambda code: where(int(np.argmax(codes == code))))
        is_sound = matches(dates, _WHOLE_DATE) & (~matches(dates, _OTHER_ZONE) | matches(dates, "(UTC|GMT)$"))
        dates = pc.if_else(is_sound, dates, None)
        # pandas would give a time with no zone the offset of the one before it.
        has_offset = matches(dates, _OFFSET)
        seconds = np.empty(len(dates))
        for are_alike in (has_offset, ~has_offset):
            seconds[are_alike] = _parsed(dates.filter(are_alike), "ISO8601")
        is_unread = np.isnan(seconds)
        seconds[is_unread] = _parsed(dates.filter(is_unread), "mixed")
        if (row := first(np.isnan(seconds[codes]) & flags(pc.is_valid(values)))) is not None:
            raise _not_a_date(values[row].as_py(), where(row))
        return np.asarray(seconds[codes])

    def _year_first(self, dates: Column, where: Where) -> Column:
        """The dates with those like 14/03/2020 as 2020-03-14, since pandas would guess at each by itself."""
        parts = pc.extract_regex(dates, _YEAR_LAST)
        left, mark, right, year, time = parts.flatten()
        left_number, right_number = (part.cast(pa.int8()).fill_null(0).to_numpy() for part in (left, right))
        order_matters = left_number != right_number
        if order_matters.any() and self.day_first is None:
            telling = first(order_matters & (np.maximum(left_number, right_number) > 12))
            if telling is None and (order_matters & ~matches(mark, r"\.")).any():
                row = int(order_matters.argmax())
                raise InputError(
                    f"{where(row)}: the date {dates[row].as_py()!r} is ambiguous, and no other shows whether "
                    "day or month comes first. Write dates as year-month-day, or give --day-first or "
                    "--month-first (day_first=)."
                )
            self.day_first = telling is None or bool(left_number[telling] > 12)
        if order_matters.any():
            self.notes.add(f"dates were read with the {'day' if self.day_first else 'month'} first.")
        day, month = (left, right) if self.day_first else (right, left)
        # As in POSIX, the years 69 to 99 are of the last century.
        year = pc.replace_substring_regex(year, r"^(69|[7-9]\d)$", r"19\1")
        year = pc.replace_substring_regex(year, r"^(\d\d)$", r"20\1")
        dash, nothing = pa.array(["-", ""], dates.type)
        reordered = pc.binary_join_element_wise(year, dash, month, dash, day, time, nothing)
        return pc.coalesce(reordered, dates)


def _not_a_date(text: str, place: str) -> InputError:
    return InputError(
        f"{place}: {text[:60]!r} in timestamp is not a date, or is not written like the others. "
        "Write it as 2020-03-14 10:30:00, or as seconds since 1970."
    )
