"""Reading a file of models' scores or ranks a batch at a time, into integer codes and plain arrays."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_batches
from sirea_audit.errors import InputError, examples

MOST_MODELS = 1_000
HIGHEST_RANK = 2**26


@dataclass(frozen=True)
class ScoredRows:
    """`codes[column]` are positions in the sorted `labels[column]`. A NaN rank is "not on that list"."""

    name: str
    notes: tuple[str, ...]
    codes: dict[str, IntArray]
    labels: dict[str, "pd.Index[str]"]
    values: dict[str, FloatArray]
    ranked: bool
    lines: IntArray
    unit: str

    def where(self, row: Any) -> str:
        user, item = (self.labels[column][self.codes[column][row]] for column in ("user_id", "item_id"))
        return f"{self.unit} {self.lines[row]} (user {user!r}, item {item!r})"

    @cached_property
    def first_rank(self) -> int | None:
        """0 or 1; `None` for scores, and for fractional ranks, which give only an order."""
        if not self.ranked or any(np.any(values % 1 > 0) for values in self.values.values()):
            return None
        return int(not any(np.any(values == 0) for values in self.values.values()))

    def scores(self, column: str, rows: IntArray) -> FloatArray:
        """Higher is better."""
        return -self.values[column][rows] if self.ranked else self.values[column][rows]

    def pair_keys(self, rows: IntArray) -> IntArray:
        user = self.codes["user_id"][rows].astype(np.int64)
        return np.asarray(user * len(self.labels["item_id"]) + self.codes["item_id"][rows])

    def by_model(self) -> dict[str, IntArray]:
        """Each model's rows, sorted by user and item, so that the file's order changes nothing."""
        models: dict[str, IntArray] = {}
        codes = self.codes["model"]
        for code, name in enumerate(self.labels["model"]):
            rows = np.flatnonzero(codes == code)
            keys = self.pair_keys(rows)
            order = np.argsort(keys, kind="stable")
            rows, keys = rows[order], keys[order]
            if len(again := np.flatnonzero(keys[1:] == keys[:-1])):
                raise InputError(
                    f"{self.name}: {self.where(rows[again[0] + 1])} repeats {self.unit} "
                    f"{self.lines[rows[again[0]]]} for model {name!r} ({len(again):,} such rows). "
                    "Give each pair one row a model, and name the models in a `model` column."
                )
            models[name] = rows
        return models


def _check_values(table: Table, column: str, values: FloatArray, *, blanks: bool) -> None:
    if column.endswith("rank"):
        bad = ~((values >= 0) & (values < HIGHEST_RANK)) & ~(blanks & np.isnan(values))
        remedy = "A rank is a number from 1" + blanks * ", or blank where the item is not on that list"
        remedy += ". Where higher is better, give scores."
    else:
        bad, remedy = ~np.isfinite(values), "Give every row a finite number."
    if bad.any():
        rows = np.flatnonzero(bad)
        model = f" of model {table.frame['model'].iloc[rows[0]]!r}" if "model" in table.frame else ""
        value = "missing" if np.isnan(values[rows[0]]) else f"{values[rows[0]]:g}"
        more = "".join(f" So is {table.where(row).rpartition(', ')[2]}'s." for row in rows[1:3])
        raise InputError(
            f"{table.where(rows[0])}: {column}{model} is {value}, which is unusable.{more} {remedy}"
        )


def read_rows(
    source: TableSource,
    *,
    what: str,
    orders: Sequence[Sequence[str]],
    no_order: Callable[[Table], InputError],
    labels: Sequence[str] = (),
    model: str = "model",
    options: FileOptions,
) -> ScoredRows:
    """The values are the first of the `orders` whose columns are there. `model` names rows that have none."""
    numeric = [column for order in orders for column in order]
    batches = read_batches(
        source,
        what=what,
        required=["user_id", "item_id", *(numeric if len(orders) == 1 else [])],
        optional=["model", *labels, *(numeric if len(orders) > 1 else [])],
        numeric=numeric,
        rest="ignore",
        **options,
    )
    parts: dict[str, list[Any]] = defaultdict(list)
    seen: dict[str, list[pd.Series[str]]] = defaultdict(list)
    for table in batches:
        frame = table.frame
        if not (found := [order for order in orders if set(order) <= set(frame.columns)]):
            raise no_order(table)
        for column in found[0]:
            parts[column].append(frame[column].to_numpy(dtype=np.float64, copy=True))
            _check_values(table, column, parts[column][-1], blanks=len(found[0]) > 1)
        if "model" in frame and (blank := frame["model"].isna().to_numpy()).any():
            raise InputError(
                f"{table.where(int(blank.argmax()))}: model is blank. Name the model in every row."
            )
        for column in frame.columns.intersection(["model", "user_id", "item_id", *labels]):
            local, values = pd.factorize(frame[column])
            parts[column].append(local.astype(np.int32))
            seen[column].append(pd.Series(np.asarray(values, dtype=object), dtype="string[pyarrow]"))
        lines = np.arange(1, len(frame) + 1) if table.lines is None else table.lines
        parts["lines"].append(lines.astype(np.uint32))

    codes, names = {}, {}
    for column, values_by_batch in seen.items():
        merged, distinct = pd.factorize(pd.concat(values_by_batch, ignore_index=True), sort=True)
        tables = np.split(merged, np.cumsum([len(values) for values in values_by_batch])[:-1])
        recoded = [
            np.append(new, -1).astype(np.int32)[old]
            for new, old in zip(tables, parts.pop(column), strict=True)
        ]
        codes[column], names[column] = np.concatenate(recoded), pd.Index(distinct, dtype=object)
    whole = {key: np.concatenate(parts.pop(key)) for key in (*found[0], "lines")}
    lines, notes = whole.pop("lines"), table.notes
    codes.setdefault("model", np.zeros(len(lines), dtype=np.int8))
    names.setdefault("model", pd.Index([model]))
    if len(names["model"]) > MOST_MODELS:
        raise InputError(
            f"{table.name}: the model column has {len(names['model']):,} names ({examples(names['model'])}), "
            f"and the limit is {MOST_MODELS:,}. Check that it is the right column."
        )
    if len(found) > 1:
        notes += (f"{table.name}: has both rank and score, and the lists follow rank.",)
    return ScoredRows(table.name, notes, codes, names, whole, found[0][0].endswith("rank"), lines, table.unit)
