"""Going through a log a batch at a time, on this machine or on the workers of a Dask cluster."""

from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray
from sirea_audit.data.reading.parts import Part
from sirea_audit.data.reading.source import Column, is_blank, is_text, unchunked
from sirea_audit.data.tables import Columns, FileOptions, TableSource, read_columns
from sirea_audit.outcomes.log.layout import Layout, without_item_header
from sirea_audit.outcomes.periods import UNDATED, Period, period_numbers
from sirea_audit.runtime.workers import connect, run_tasks

Result = TypeVar("Result")

#: Columns that the rates do not need. A cell of these that cannot be read counts as blank.
_SPARE = ("position", "score")
_PAGE = "the items shown"


@dataclass
class SignedOut:
    """Counts a log's `rows` that have no user, by the number of their period, and its `other_rows`."""

    period: Period | None = None
    rows: Counter[int] = field(default_factory=Counter)
    other_rows: int = 0

    def add(self, batch: Columns, is_signed_out: BoolArray) -> None:
        if self.period is None:
            self.rows[UNDATED] += int(is_signed_out.sum())
            return
        numbers = period_numbers(batch.values["timestamp"][is_signed_out], self.period)
        periods, rows = np.unique_counts(numbers)
        self.rows.update(dict(zip(periods.tolist(), rows.tolist(), strict=True)))

    def merge(self, other: "SignedOut") -> None:
        self.rows += other.rows
        self.other_rows += other.other_rows


@dataclass(frozen=True, eq=False)
class Log:
    """Where a log is, and how it is read. With a `scheduler`, each worker reads a `run` of the `parts`."""

    source: TableSource
    options: FileOptions
    layout: Layout
    #: Patterns of columns that only its first part can show to be arms or counts.
    decisive: Sequence[str] = ()
    scheduler: str | None = None
    parts: Sequence[Part] = ()
    run: slice | None = None

    def batches(self, names: Collection[str], signed_out: SignedOut) -> Generator[Columns, None, None]:
        """The user, the outcome and these columns, with a row an item. Rows with no user are only counted."""
        layout = self.layout
        optional = [name for name in names if name in layout.columns]
        numeric = [name for name in names if name in (*_SPARE, layout.weight)]
        # By their exact headers, since the table reader would also take `plays` for `count`.
        headers = {name: name for name in optional if name in layout.possible_weights}
        options: FileOptions = {**self.options, "columns": {**headers, **(self.options.get("columns") or {})}}
        if layout.slates is None:
            required = ["user_id", layout.outcome.column, *(["item_id"] if layout.needs_items else [])]
        else:
            # Under a name of its own, the table reader leaves the page as it is stored.
            options = without_item_header(options)
            options = {**options, "columns": {**(options.get("columns") or {}), _PAGE: layout.slates.shown}}
            required = ["user_id", _PAGE, *layout.slates.columns[1:]]
            numeric = [name for name in numeric if name == layout.weight]
        batches = read_columns(
            self.source,
            what="impressions",
            required=required,
            optional=optional,
            numeric=numeric,
            spare=_SPARE,
            decisive=self.decisive,
            rest="ignore",
            share=None if self.run is None else (self.parts, self.run),
            **options,
        )
        with closing(batches):
            for stored in batches:
                batch = replace(
                    stored, values={name: unchunked(cells) for name, cells in stored.values.items()}
                )
                batch = self._signed_in(batch, signed_out)
                signed_out.other_rows += rows_of(batch)
                if layout.slates is not None and rows_of(batch):
                    batch.values[layout.slates.shown] = batch.values.pop(_PAGE)
                    batch = layout.slates.explode(batch, layout.outcome.column)
                if rows_of(batch):
                    yield batch

    def _signed_in(self, batch: Columns, signed_out: SignedOut) -> Columns:
        users = batch.values["user_id"]
        if self.layout.has_float_ids and is_text(users):
            users = pc.replace_substring_regex(users, r"^(\d+)\.0$", r"\1")
            batch = replace(batch, values=batch.values | {"user_id": users})
        if not may_have_blanks(users):
            return batch
        is_signed_out = is_blank(users)
        signed_out.add(batch, is_signed_out)
        return only(batch, ~is_signed_out)

    def map(self, read: Callable[["Log"], Result]) -> Iterator[Result]:
        """What `read` makes of the whole log or, on a cluster, of each worker's run of parts, in order."""
        if self.scheduler is None:
            yield read(self)
            return
        with connect(self.scheduler) as client:
            runs = min(len(client.nthreads()), len(self.parts))
        ends = [run * len(self.parts) // runs for run in range(runs + 1)]
        shares = [replace(self, run=slice(*bounds)) for bounds in pairwise(ends)]
        finished: dict[int, Result] = {}
        turn = 0
        for run, result in run_tasks(read, shares, label="part files", scheduler=self.scheduler):
            finished[run] = result
            while turn in finished:
                yield finished.pop(turn)
                turn += 1


def rows_of(batch: Columns) -> int:
    return len(batch.values["user_id"])


def only(batch: Columns, is_kept: BoolArray) -> Columns:
    """Some of the rows, which still know their places."""
    rows = np.flatnonzero(is_kept)
    values = {name: cells.take(rows) for name, cells in batch.values.items()}
    return replace(batch, values=values, where=lambda row: batch.where(int(rows[row])))


def may_have_blanks(cells: Column) -> bool:
    """A quick look, which spares most columns the trimming of every cell."""
    if cells.null_count or pa.types.is_floating(cells.type):
        return True
    return is_text(cells) and bool(pc.min(pc.binary_length(cells)).as_py() <= 1)
