"""Reading a file of models' scores or ranks a batch at a time, into integer codes and plain arrays."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.cautions import Caution
from sirea_audit.data.reading import guesses
from sirea_audit.data.reading.headers import SCORE_NAMES, Wanted, plain_name
from sirea_audit.data.reading.source import Notes, Parts, Source, place
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_batches
from sirea_audit.errors import InputError, examples
from sirea_audit.models.order import BLOCK_ROWS, Order, user_blocks

MOST_MODELS = 1_000
HIGHEST_RANK = 2**26
ORDERS = ("rank", "score", "rows")

#: `implicit` gives this score, the lowest that a 32-bit float holds, to what it has filtered out.
_NO_SCORE = -3.4e38
#: Ids that fill a short list, and ids that do so only if a list repeats them.
_PADDING = ("-1", "-1.0", "[PAD]", "<PAD>", "<pad>")
_FILLERS = ("0", "nan", "None", "null", *(str(2**bits - 1) for bits in (31, 32, 63, 64)))


@dataclass(frozen=True)
class ScoredRows:
    """`codes[column]` are positions in the sorted `labels[column]`. A NaN value is "not on that list"."""

    name: str
    notes: tuple[str, ...]
    codes: dict[str, IntArray]
    labels: dict[str, "pd.Index[str]"]
    values: dict[str, FloatArray]
    ranked: bool
    lines: IntArray
    unit: str
    parts: Parts = ()
    cautions: tuple[Caution, ...] = ()

    def line(self, row: Any) -> str:
        return place(self.name, self.unit, self.parts, int(self.lines[row])).removeprefix(f"{self.name}, ")

    def where(self, row: Any) -> str:
        user, item = (self.labels[column][self.codes[column][row]] for column in ("user_id", "item_id"))
        return f"{self.line(row)} (user {user!r}, item {item!r})"

    @cached_property
    def first_rank(self) -> int | None:
        """0 or 1; `None` for scores, and for fractional ranks, which give only an order."""
        blocks = [part for values in self.values.values() for part in _blocks(values)]
        if not self.ranked or any(np.any(np.floor(part) < part) for part in blocks):
            return None
        return int(not any(np.any(part == 0) for part in blocks))

    def scores(self, column: str, rows: IntArray) -> FloatArray:
        """Higher is better."""
        values = self.values[column][rows]
        return np.negative(values, out=values) if self.ranked else values

    def pair_keys(self, rows: IntArray | slice) -> IntArray:
        keys = self.codes["user_id"][rows].astype(np.int64)
        keys *= len(self.labels["item_id"])
        keys += self.codes["item_id"][rows]
        return keys

    def by_model(self) -> dict[str, IntArray]:
        """Each model's rows, sorted by user and item, so that the file's order changes nothing."""
        return self._by_model

    @cached_property
    def _by_model(self) -> dict[str, IntArray]:
        models: dict[str, IntArray] = {}
        for code, name in enumerate(self.labels["model"]):
            rows = _by_user(self.codes["user_id"], self.codes["model"] == code)
            for block in user_blocks(self.codes["user_id"][rows]):
                keys = self.pair_keys(rows[block])
                order = np.argsort(keys)
                rows[block] = rows[block][order]
                if len(again := np.flatnonzero(np.diff(keys[order]) == 0)):
                    earlier, later = np.sort(rows[block][keys[order] == keys[order[again[0]]]])[:2]
                    raise InputError(
                        f"{self.name}: {self.where(later)} repeats {self.line(earlier)} for model {name!r}. "
                        "Give each pair one row a model, and name the models in a `model` column. If the "
                        "item only pads short lists, write it as -1."
                    )
            models[name] = rows
        return models


def _by_user(user: IntArray, chosen: BoolArray) -> IntArray:
    """The chosen rows in order of user: a counting sort by blocks, which needs little more memory."""
    starts = range(0, len(user), BLOCK_ROWS)
    sizes = np.zeros(int(user.max(initial=0)) + 1, dtype=np.int64)
    for start in starts:
        np.add.at(sizes, user[start : start + BLOCK_ROWS][chosen[start : start + BLOCK_ROWS]], 1)
    rows, free = np.empty(sizes.sum(), dtype=np.uint32), np.cumsum(sizes) - sizes
    for start in starts:
        own = np.flatnonzero(chosen[start : start + BLOCK_ROWS]) + start
        own = own[np.argsort(user[own])]
        rows[free[user[own]] + np.arange(len(own)) - np.searchsorted(user[own], user[own])] = own
        np.add.at(free, user[own], 1)
    return rows


def _blocks(values: FloatArray) -> list[FloatArray]:
    return [values[start : start + BLOCK_ROWS] for start in range(0, len(values), BLOCK_ROWS)]


def _check_values(table: Table, column: str, values: FloatArray, exempt: BoolArray, *, lists: bool) -> None:
    if column.endswith("rank"):
        blanks = column != "rank"
        bad = ~((values >= 0) & (values < HIGHEST_RANK)) & ~(blanks & np.isnan(values))
        remedy = "A rank is a number from 1" + blanks * ", or blank where the item is not on that list"
        remedy += ". Where higher is better, give scores."
    else:
        bad = ~np.isfinite(values) & ~(lists & (values <= _NO_SCORE))
        remedy = (
            "Give every row a finite number" + lists * ", or minus infinity to keep it off the list" + "."
        )
    if len(rows := np.flatnonzero(bad & ~exempt)):
        model = f" of model {table.frame['model'].iloc[rows[0]]!r}" if "model" in table.frame else ""
        value = "missing" if np.isnan(values[rows[0]]) else f"{values[rows[0]]:g}"
        more = "".join(f" So is {table.where(row).rpartition(', ')[2]}'s." for row in rows[1:3])
        raise InputError(
            f"{table.where(rows[0])}: {column}{model} is {value}, which is unusable.{more} {remedy}"
        )


@dataclass
class _Reader:
    """Gathers the batches of one file. `orders` are its rank columns and its score columns, or only those."""

    orders: Sequence[Sequence[str]]
    order: str | None
    labels: Sequence[str]
    padding: Sequence[str]
    #: The columns that give the values, the scores beside ranks, and what the file calls its ranks.
    columns: Sequence[str] = ()
    beside: Sequence[str] = ()
    header: str = "rank"
    unlisted: int = 0
    arrays: dict[str, Any] = field(default_factory=dict)
    ends: list[int] = field(default_factory=lambda: [0])
    seen: "dict[str, list[pd.Series[str]]]" = field(default_factory=lambda: defaultdict(list))

    def refine(self, wanted: Wanted, source: Source, notes: Notes) -> Wanted:
        if len(self.orders) == 1:
            self.columns = self.orders[0]
            return wanted
        ranks, scores = self.orders
        unused = {"rank": scores, "score": ranks, "rows": (*ranks, *scores)}.get(self.order or "", ())
        wanted = replace(wanted, mapping={**wanted.mapping, **dict.fromkeys(unused)})
        found = wanted.candidates(source.header)
        if "score" in scores and found.keys().isdisjoint(("rank", "score")) and "score" not in wanted.mapping:
            spelled = {plain_name(name): name for name in source.header if name}
            if other := next((spelled[name] for name in SCORE_NAMES if name in spelled), None):
                notes.warn(f"has no score or rank, so each list was ordered by {other!r}, the highest first.")
                wanted = replace(wanted, mapping={**wanted.mapping, "score": other})
                found = wanted.candidates(source.header)
        self.columns, self.beside, *_ = *(one for one in self.orders if found.keys() >= set(one)), (), ()
        if self.columns == ranks:
            self.header = source.header[found[ranks[0]][0]] or "rank"
        if "rank" in wanted.mapping and self.columns == ranks:
            self.order = self.order or "named"
        # Scores beside a `position` are needed, to check it.
        return replace(wanted, spare=self.beside if "rank" in plain_name(self.header) else ())

    def add(self, table: Table) -> None:
        frame, lists = table.frame, len(self.orders) > 1
        dropped = frame["item_id"].isin(self.padding).to_numpy()
        values = {name: frame[name].to_numpy(dtype=np.float64, copy=True) for name in self.columns}
        for name in self.columns:
            _check_values(table, name, values[name], dropped, lists=lists)
        for name in self.beside:
            is_read = frame[name].dtype == np.float64
            with np.errstate(over="ignore"):
                values[name] = (
                    frame[name].to_numpy(np.float32) if is_read else np.full(len(frame), np.nan, "f4")
                )
        if lists and self.columns:
            for name, score in zip(self.columns, self.beside or self.columns, strict=True):
                values[name][values[score] <= _NO_SCORE] = np.nan
            if len(self.columns) == 1:
                dropped = dropped | np.isnan(values[self.columns[0]])
        elif lists:
            values["score"] = -np.arange(len(frame), dtype=np.float64) - self.unlisted - self.ends[-1]
        if "model" in frame and (blank := frame["model"].isna().to_numpy()).any():
            raise InputError(
                f"{table.where(int(blank.argmax()))}: model is blank. Name the model in every row."
            )
        arrays: dict[str, Any] = dict(values)
        for column in frame.columns.intersection(["model", "user_id", "item_id", *self.labels]):
            local, distinct = pd.factorize(frame[column])
            arrays[column] = local.astype(np.int32)
            self.seen[column].append(pd.Series(np.asarray(distinct, dtype=object), dtype="string[pyarrow]"))
        lines = np.arange(1, len(frame) + 1) if table.lines is None else table.lines
        self.unlisted += int(dropped.sum())
        start = self.ends[-1]
        self.ends.append(start + len(frame) - int(dropped.sum()))
        for name, array in (arrays | {"lines": lines.astype(np.uint32)}).items():
            # Grown in place: pieces that were joined afterwards would leave their memory with the allocator.
            self.arrays.setdefault(name, np.empty(0, array.dtype)).resize(self.ends[-1], refcheck=False)
            self.arrays[name][start:] = array[~dropped]

    def common_labels(self) -> dict[str, "pd.Index[str]"]:
        """Turn each batch's own codes into positions in these labels."""
        labels = {}
        for column, by_batch in self.seen.items():
            merged, distinct = pd.factorize(pd.concat(by_batch, ignore_index=True), sort=True)
            recodings = np.split(merged, np.cumsum([len(values) for values in by_batch])[:-1])
            for recoding, (start, end) in zip(recodings, pairwise(self.ends), strict=True):
                self.arrays[column][start:end] = np.append(recoding, -1)[self.arrays[column][start:end]]
            labels[column] = pd.Index(distinct, dtype=object)
        self.seen.clear()
        return labels


def read_rows(
    source: TableSource,
    *,
    what: str,
    orders: Sequence[Sequence[str]],
    no_order: Callable[[Table], InputError],
    labels: Sequence[str] = (),
    model: str = "model",
    order: str | None = None,
    items: Container[str] = (),
    options: FileOptions,
) -> ScoredRows:
    """The values are the first of the `orders` whose columns are there. `model` names rows that have none.

    Two `orders` are the ranks and the scores of lists, and `order` chooses. No id in `items` is padding.
    """
    numeric, lists = [column for one in orders for column in one], len(orders) > 1
    allowed = ORDERS[: 3 if "score" in numeric else 2] if lists else ()
    if order not in (None, *allowed):
        raise InputError(f"order is {order!r}. Use {' or '.join(allowed) or 'it only for lists'}.")
    reader = _Reader(orders, order, labels, [one for one in _PADDING if lists and one not in items])
    for table in read_batches(
        source,
        what=what,
        required=["user_id", "item_id", *([] if lists else numeric)],
        optional=["model", *labels, *(numeric if lists else [])],
        numeric=numeric,
        rest="ignore",
        guess=guesses.of_lists if "score" in numeric else lambda rows: None,
        refine=reader.refine,
        **options,
    ):
        if not reader.columns and order != "rows":
            raise no_order(table)
        reader.add(table)
    arrays, names = reader.arrays, reader.common_labels()
    pa.default_memory_pool().release_unused()
    if len(names.setdefault("model", pd.Index([model]))) > MOST_MODELS:
        raise InputError(
            f"{table.name}: the model column has {len(names['model']):,} names ({examples(names['model'])}), "
            f"and the limit is {MOST_MODELS:,}. Check that it is the right column."
        )
    arrays.setdefault("model", np.zeros(len(arrays["lines"]), dtype=np.int8))
    for filler in (one for one in _FILLERS if lists and one not in items and one in names["item_id"]):
        filled = arrays["item_id"] == names["item_id"].get_loc(filler)
        if pd.DataFrame({key: arrays[key][filled] for key in ("model", "user_id")}).duplicated().any():
            reader.unlisted += int(filled.sum())
            for key in arrays:
                arrays[key] = arrays[key][~filled]
    if reader.unlisted:
        table = table.noting(
            f"rows left out as padding, or for a score of minus infinity: {reader.unlisted:,}."
        )
    for fault in table.faults.values():
        table = table.noting(Caution(f"the ranks could not be checked against the scores. {fault}"))
    columns = reader.columns or ["score"]
    rows = ScoredRows(
        table.name,
        table.notes,
        {key: arrays[key] for key in names},
        names,
        {key: arrays[key] for key in columns},
        columns[0].endswith("rank"),
        arrays["lines"],
        table.unit,
        table.parts,
        table.cautions,
    )
    if rows.ranked and order is None:
        cautions = _check_ranks(rows, reader, [arrays[key] for key in reader.beside])
        notes = (f"{table.name}: has both rank and score, and the lists follow rank.",) * bool(reader.beside)
        # `replace` would forget the sorting that the check has done.
        vars(rows).update(notes=(*rows.notes, *notes), cautions=(*rows.cautions, *cautions))
    return rows


def _order(rows: ScoredRows, own: IntArray, ranks: FloatArray, scores: FloatArray | None) -> Order:
    order, user = Order(), rows.codes["user_id"][own]
    for block in user_blocks(user):
        part = own[block]
        order.add(part, user[block], ranks[part], None if scores is None else scores[part])
    return order


def _check_ranks(rows: ScoredRows, reader: _Reader, scores: Sequence[FloatArray]) -> list[Caution]:
    """Refuse ranks that cannot be the order of the lists, and point out those that the scores contradict."""
    cautions = []
    other = "score to follow the scores" if scores else "rows to follow the file's rows"
    choose = f"Give --order {other}, or --order rank if these ranks are right (order=)."
    if not scores and len(rows.values) > 1:
        choose = "Number each list from 1, or give --order rank if these ranks are right (order=)."
    for model, own in rows.by_model().items():
        for at, (column, ranks) in enumerate(rows.values.items()):
            order = _order(rows, own, ranks, scores[at] if scores else None)
            name = reader.header if column == "rank" else column
            name += f" of model {model!r}" * (len(rows.labels["model"]) > 1)
            may_count = len(own) and ranks.max() >= len(own) - 1
            if order.is_flat:
                raise InputError(
                    f"{rows.name}: {name} is the same all down a list, so it is no order. {choose}"
                )
            if order.numbers_rows(ranks[own if may_count else own[:0]], len(rows.labels["user_id"])):
                raise InputError(
                    f"{rows.name}: {name} does not start again with each user, so it seems to number the "
                    f"file's rows. {choose}"
                )
            if order.lists and not scores and rows.first_rank is None and np.nanmax(ranks) <= 1:
                hint = "If higher is better, they are scores: name them so with --column (columns=)."
                cautions.append(
                    Caution(f"{rows.name}: {name} is a fraction, and the lowest was put first. {hint}")
                )
            if order.first_rise is None:
                continue
            seen = (
                f"{rows.name}: {name} disagrees with the scores in {order.rises:,} places, first at "
                f"{rows.where(order.first_rise)}"
            )
            if reader.order is None and (not order.falls or "rank" not in plain_name(reader.header)):
                raise InputError(f"{seen}. {choose}")
            cautions.append(Caution(f"{seen}. The lists follow the ranks; --order score follows the scores."))
    return cautions
