"""From the cells of a log's column to what happened: a flag, a fraction, an amount, or a rule over them."""

import operator
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import FloatArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.numbers import YES_AND_NO, NumberReader, looks_numeric, yes_and_no_as_digits
from sirea_audit.data.reading.source import Column, first, flags, is_blank, is_list, is_text
from sirea_audit.data.tables import Columns
from sirea_audit.errors import InputError

_RULE = re.compile(r"(?P<column>.+?)\s*(?P<sign>>=|<=|==|!=|=|>|<|/)\s*(?P<operand>.+)")
_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
#: The name of a column that can only be yes or no, such as `clicked` or `is_like`, unless it has a unit.
_FLAG_NAME = re.compile(r"(?i:.*ed|click|label|(is|has|was|did)[_ ].*)|(is|has)[A-Z].*")
_UNIT = re.compile(r"(?i)(ms|(milli)?sec(ond)?s?|min(ute)?s?|hours|times?|n|num|sum|total)[_ ]")


@dataclass(frozen=True)
class OutcomeRule:
    """A column as it stands or, with a `sign`, under a rule: `ratio>=2`, `event=click,buy`, `seconds/60`."""

    column: str
    sign: str | None = None
    operands: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "OutcomeRule":
        rule = _RULE.fullmatch(text.strip())
        if rule is None:
            return cls(text)
        operands = tuple(part.strip(" '\"").lower() for part in rule["operand"].split(","))
        return cls(rule["column"], rule["sign"].replace("==", "="), operands)

    @property
    def compares_words(self) -> bool:
        return self.sign in ("=", "!=") and self.limits is None

    @property
    def limits(self) -> FloatArray | None:
        """The operands as numbers, if they all are."""
        try:
            return np.array([float(operand) for operand in self.operands])
        except ValueError:
            return None

    @property
    def is_flag(self) -> bool:
        """Whether a value above 1 is a fault, and not an amount."""
        return self.sign is None and bool(_FLAG_NAME.fullmatch(self.column)) and not _UNIT.match(self.column)

    def check(self) -> None:
        if self.sign in (None, "=", "!="):
            return
        limits = self.limits
        if (
            limits is None
            or len(limits) > 1
            or not np.isfinite(limits[0])
            or (self.sign == "/" and limits[0] <= 0)
        ):
            raise InputError(
                f"the outcome has {','.join(self.operands)!r} after {self.sign}. Give one number, as in "
                f"'{self.column}{self.sign}2.5'."
            )


class OutcomeReader:
    """Reads one log's outcomes. The decimal mark that one batch settles holds for the later ones."""

    def __init__(self, outcome: OutcomeRule, decimal: str | None, notes: Notes) -> None:
        self._outcome = outcome
        self._reader = NumberReader(decimal, None, notes)

    def read(self, batch: Columns) -> FloatArray:
        outcome, values = self._outcome, batch.values[self._outcome.column]
        if is_list(values):
            raise InputError(f"{batch.where(0)}: {outcome.column} holds lists. Give one value an impression.")
        if outcome.compares_words:
            if outcome.sign == "!=" and (row := first(is_blank(values))) is not None:
                raise InputError(
                    f"{batch.where(row)}: {outcome.column} is blank, which would count as a success. Fill it "
                    f"in, or name the values that count with --outcome {outcome.column}=VALUE (outcome=)."
                )
            is_named = flags(pc.is_in(words(values), words(pa.array(outcome.operands))))
            return np.asarray(is_named == (outcome.sign == "="), dtype=float)
        numbers = self._numbers(batch, values)
        limits = outcome.limits
        if outcome.sign is None or limits is None:
            return self._checked(batch, numbers)
        if outcome.sign == "/":
            return np.asarray(self._checked(batch, numbers) / limits[0])
        if pa.types.is_float32(values.type):  # Its 0.7 is less than a double's.
            limits = limits.astype(np.float32).astype(float)
        if outcome.sign in _ORDERS:
            return np.asarray(_ORDERS[outcome.sign](numbers, limits[0]), dtype=float)
        return np.asarray(np.isin(numbers, limits) == (outcome.sign == "="), dtype=float)

    def amounts(self, batch: Columns) -> FloatArray | None:
        """Under a rule such as `seconds>=30` or `seconds/60`, the seconds. Infinite ones count as 0."""
        if self._outcome.sign not in (">=", ">", "/"):
            return None
        numbers = self._numbers(batch, batch.values[self._outcome.column])
        return np.where(np.isfinite(numbers) & (numbers > 0), numbers, 0.0)

    def _numbers(self, batch: Columns, values: Column) -> FloatArray:
        name = self._outcome.column
        if is_text(values):
            values = self._reader.prepare(name, yes_and_no_as_digits(values), None, is_numeric=True)
        numbers = self._reader.read(name, values, batch.where)
        if np.isnan(numbers.min()):
            raise InputError(
                f"{batch.where(int(np.isnan(numbers).argmax()))}: {name} is blank. Write 0 where nothing "
                "happened, as after a left join with the clicks, or delete the rows whose outcome is not "
                "known."
            )
        return numbers

    def _checked(self, batch: Columns, numbers: FloatArray) -> FloatArray:
        name = self._outcome.column
        highest = 1 if self._outcome.is_flag else np.finfo(float).max
        if numbers.min() >= 0 and numbers.max() <= highest:
            return numbers
        row = first((numbers < 0) | (numbers > highest)) or 0
        expected = "runs from 0 to 1" if self._outcome.is_flag else "is a finite number of 0 or more"
        raise InputError(
            f"{batch.where(row)}: {name} is {numbers[row]:g}, but this outcome {expected}. Correct it, or "
            f"give a rule such as --outcome '{name}>0' (outcome=)."
        )


def words(values: Column) -> Column:
    """A column as text, less its case, its width and a full stop at the end."""
    encoded = pc.dictionary_encode(values)
    distinct = pc.utf8_normalize(as_text(encoded.dictionary), "NFKC")
    return pc.utf8_rtrim(pc.utf8_lower(distinct), ".").cast(pa.string()).take(encoded.indices)


def holds_words(values: Column) -> bool:
    """Whether a column names what happened, where others give a number or yes or no."""
    if not is_text(values):
        return False
    distinct = pc.unique(words(values)).drop_null()
    is_value = looks_numeric(distinct) | flags(pc.is_in(distinct, pa.array(list(YES_AND_NO))))
    return not is_value.any() and any(distinct.to_pylist())
