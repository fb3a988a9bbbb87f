"""Reading a predictions file a batch at a time, into integer codes and plain arrays."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_batches
from sirea_audit.errors import InputError, examples

SCORES, RANKS = ("original", "flipped"), ("original_rank", "flipped_rank")
_LABELS = ("model", "user_id", "item_id", "group")
MOST_MODELS = 1_000


@dataclass(frozen=True)
class PredictionRows:
    """`codes[column]` are positions in the sorted `labels[column]`. A NaN rank is "not on that list"."""

    name: str
    notes: tuple[str, ...]
    codes: dict[str, IntArray]
    labels: dict[str, "pd.Index[str]"]
    original: FloatArray
    flipped: FloatArray
    ranks: bool
    lines: IntArray
    unit: str

    def where(self, row: Any) -> str:
        user, item = (self.labels[column][self.codes[column][row]] for column in ("user_id", "item_id"))
        return f"{self.unit} {self.lines[row]} (user {user!r}, item {item!r})"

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


def _value_columns(table: Table, lists: bool) -> tuple[str, str]:
    found = [pair for pair in (SCORES, RANKS) if set(pair) <= set(table.frame.columns)]
    if not found:
        raise InputError(
            f"{table.name}: a top-N predictions table needs the columns original and flipped (scores), or "
            "original_rank and flipped_rank. Add them, or say which they are in the `columns` mapping."
        )
    return found[-1] if lists else SCORES


def _check_values(table: Table, column: str, values: FloatArray) -> None:
    if column in RANKS:
        bad = ~np.isnan(values) & ~((values >= 0) & (values < 2**26) & (values == np.floor(values)))
        remedy = "A rank is a whole number from 1, or blank where the item is not on that list."
    else:
        bad, remedy = ~np.isfinite(values), "Give every row a finite prediction."
    if bad.any():
        rows = np.flatnonzero(bad)
        model = f" of model {table.frame['model'].iloc[rows[0]]!r}" if "model" in table.frame else ""
        value = "missing" if np.isnan(values[rows[0]]) else f"{values[rows[0]]:g}"
        more = "".join(f" So is {table.where(row).rpartition(', ')[2]}'s." for row in rows[1:3])
        raise InputError(
            f"{table.where(rows[0])}: {column}{model} is {value}, which is unusable.{more} {remedy}"
        )


def read_prediction_rows(
    source: TableSource, *, lists: bool, model: str, options: FileOptions
) -> PredictionRows:
    """`model` names the rows of a file that has no model column."""
    batches = read_batches(
        source,
        what="predictions",
        required=["user_id", "item_id", *([] if lists else SCORES)],
        optional=["model", "group", *([*SCORES, *RANKS] if lists else [])],
        numeric=[*SCORES, *(RANKS if lists else [])],
        rest="ignore",
        **options,
    )
    parts: dict[str, list[Any]] = defaultdict(list)
    seen: dict[str, list[pd.Series[str]]] = defaultdict(list)
    for table in batches:
        frame, columns = table.frame, _value_columns(table, lists)
        for key, column in zip(SCORES, columns, strict=True):
            parts[key].append(frame[column].to_numpy(dtype=np.float64, copy=True))
            _check_values(table, column, parts[key][-1])
        for column in frame.columns.intersection(list(_LABELS)):
            local, values = pd.factorize(frame[column])
            parts[column].append(local.astype(np.int32))
            seen[column].append(pd.Series(np.asarray(values, dtype=object), dtype="string[pyarrow]"))
        lines = np.arange(1, len(frame) + 1) if table.lines is None else table.lines
        parts["lines"].append(lines.astype(np.uint32))

    codes, labels = {}, {}
    for column, values_by_batch in seen.items():
        merged, distinct = pd.factorize(pd.concat(values_by_batch, ignore_index=True), sort=True)
        tables = np.split(merged, np.cumsum([len(values) for values in values_by_batch])[:-1])
        recoded = [
            np.append(new, -1).astype(np.int32)[old]
            for new, old in zip(tables, parts.pop(column), strict=True)
        ]
        codes[column], labels[column] = np.concatenate(recoded), pd.Index(distinct, dtype=object)
    original, flipped, lines = (np.concatenate(parts.pop(key)) for key in (*SCORES, "lines"))
    codes.setdefault("model", np.zeros(len(lines), dtype=np.int8))
    labels.setdefault("model", pd.Index([model]))
    if len(labels["model"]) > MOST_MODELS:
        raise InputError(
            f"{table.name}: the model column has {len(labels['model']):,} names "
            f"({examples(labels['model'])}), "
            f"and the limit is {MOST_MODELS:,}. Check that it is the right column."
        )
    return PredictionRows(
        table.name, table.notes, codes, labels, original, flipped, columns == RANKS, lines, table.unit
    )
