"""One pass over a log, a batch at a time."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.reading.cells import CellReader
from sirea_audit.data.reading.dates import DateReader
from sirea_audit.data.reading.headers import Wanted, plain_name
from sirea_audit.data.reading.numbers import NumberReader
from sirea_audit.data.reading.source import Column, Notes, Source, first, is_list, is_text, trimmed
from sirea_audit.data.spellings import other_spellings
from sirea_audit.data.tables import Columns, FileOptions, TableSource, read_columns
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.log.codes import Codes
from sirea_audit.outcomes.log.tally import MOST_ARMS, Impressions, Tally

Batch = TypeVar("Batch")

_ARM_NAMES = ("arm", "variant", "treatment", "abgroup", "experimentarm", "experimentgroup", "model")
_TRUTHS = {"true": "1", "t": "1", "yes": "1", "y": "1", "false": "0", "f": "0", "no": "0", "n": "0"}


@dataclass
class LogReader:
    """Feeds a tally. `arm_of_user` holds the users' own column of arms, for a log that has none."""

    tally: Tally
    users: Codes
    items: Codes | None
    outcome: str
    arm: str | None
    arm_of_user: Column | None
    options: FileOptions

    def __post_init__(self) -> None:
        self.arms, self.notes = Codes(self.arm or "arm"), Notes("")
        #: For each value of the arm: the code of the first that is the same word, and its rows.
        self._same_arm: IntArray = np.empty(0, dtype=np.intp)
        self._arm_rows = np.zeros(MOST_ARMS, dtype=np.int64)
        self._ids = {"user_id": self.users} | ({} if self.items is None else {"item_id": self.items})
        taken = {plain_name(name) for name in (self.outcome, self.arm or "")}
        self._numeric = [name for name in ("position", "score") if name not in taken]

    def read(self, source: TableSource) -> None:
        arm = [] if self.arm is None else [self.arm]
        batches = read_columns(
            source,
            what="impressions",
            required=[*self._ids, self.outcome, *(arm if self.arm_of_user is None else [])],
            optional=[*arm, *self._numeric],
            numeric=self._numeric,
            rest="ignore",
            refine=self._require_outcome,
            **self.options,
        )
        with (
            closing(batches),
            closing(_ahead(batches)) as read,
            closing(_ahead(map(self._code, read))) as coded,
        ):
            for impressions in coded:
                self.tally.add(impressions)

    def _require_outcome(self, wanted: Wanted, source: Source, notes: Notes) -> Wanted:
        found = wanted.candidates(source.header)
        if "user_id" in found and self.outcome not in found and self.outcome not in wanted.mapping:
            raise InputError(
                f"{notes.name}: has no column for {self.outcome}; its columns are "
                f"{examples(filter(None, source.header), 12)}. Name the outcome's with --outcome (outcome=). "
                "A log of clicks alone gives no rates: it needs the impressions that were not clicked too."
            )
        unused = [name for name in source.header if name and plain_name(name) in _ARM_NAMES]
        if self.arm is None and unused:
            notes.warn(
                f"column {unused[0]!r} is not used, so its arms are pooled, and one can hide another's harm. "
                f"Give --arm {unused[0]} (arm=)."
            )
        return wanted

    def _code(self, batch: Columns) -> Impressions:
        self.notes = batch.notes
        ids = {
            name: codes.of(_whole(batch.values[name]), batch.where, self.notes)
            for name, codes in self._ids.items()
        }
        numbers = {name: batch.values.get(name) for name in self._numeric}
        user = ids["user_id"]
        return Impressions(
            user, self._outcomes(batch), self._arms(batch, user), ids.get("item_id"), **numbers
        )

    def _outcomes(self, batch: Columns) -> FloatArray:
        name, values = self.outcome, _whole(batch.values[self.outcome])
        if is_list(values):
            raise InputError(f"{batch.where(0)}: {name} holds lists. Give one value an impression.")
        if is_text(values):
            word = pc.index_in(pc.utf8_lower(trimmed(values)), pa.array(list(_TRUTHS), values.type))
            values = pc.coalesce(pa.array(list(_TRUTHS.values()), values.type).take(word), values)
            # No outcome reaches a thousand, so a comma can only be a decimal mark.
            values = pc.replace_substring(values, ",", ".")
        cells = CellReader(
            NumberReader(".", None, self.notes), DateReader(self.notes, None), None, self.notes, False
        )
        outcomes = cells.number(name, cells.prepare(name, values, is_numeric=True), batch.where)
        if outcomes.min() >= 0 and outcomes.max() <= 1:
            return outcomes
        row = first(~((outcomes >= 0) & (outcomes <= 1))) or 0
        if np.isnan(outcomes[row]):
            raise InputError(
                f"{batch.where(row)}: {name} is blank. Write 0 where nothing happened, as after a left join "
                "with the clicks, or delete the rows whose outcome is not known."
            )
        raise InputError(
            f"{batch.where(row)}: {name} is {outcomes[row]:g}, but an outcome runs from 0 to 1. Give 0 or 1, "
            "or a fraction such as the share watched: cap a count at 1, or divide it by its limit."
        )

    def _arms(self, batch: Columns, user: IntArray) -> IntArray | None:
        if self.arm is None:
            return None
        if self.arm in batch.values:
            arm = self.arms.of(_whole(batch.values[self.arm]), batch.where, self.notes)
        elif (row := first(user >= self.users.known)) is not None:
            raise InputError(
                f"{batch.where(row)}: this user is not among the users, and so has no {self.arm}. Add the "
                f"user, or give the log its own column {self.arm}."
            )
        else:
            own = _whole(self.arm_of_user).take(user)
            arm = self.arms.of(
                own, lambda at: f"{batch.where(at)}, in this user's row of the users", self.notes
            )
        if len(self.arms) > MOST_ARMS:
            raise InputError(
                f"{batch.name}: {self.arm} has more than {MOST_ARMS} values ({examples(self.arms.ids())}), "
                "and each would be a model. Name the column that holds the experiment's arm."
            )
        if len(self.arms) > len(self._same_arm):
            names = self.arms.ids().tolist()
            spellings = other_spellings(pd.Series(names))
            usual = [spellings.get(name, name) for name in names]
            self._same_arm = np.array([usual.index(name) for name in usual])
        self._arm_rows += np.bincount(arm, minlength=MOST_ARMS)
        return np.asarray(self._same_arm.take(arm))

    def arm_codes(self) -> dict[str, int]:
        """Values that differ only in case, width or a full stop are one arm, under the usual spelling."""
        names, codes = self.arms.ids(), {}
        for code in np.unique(self._same_arm):
            usual, *others = sorted(
                np.flatnonzero(self._same_arm == code), key=lambda at: -self._arm_rows[at]
            )
            codes[str(names[usual])] = int(code)
            if others:
                self.notes.warn(f"{examples(names[others])} in {self.arm} was read as {names[usual]!r}.")
        return codes


def _ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """Makes the next batch on a thread while this one is used. Arrow and NumPy release Python's lock."""
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(next, batches, None)
        while (batch := waiting.result()) is not None:
            waiting = pool.submit(next, batches, None)
            yield batch


def _whole(column: Column) -> Column:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
