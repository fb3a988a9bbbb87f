"""Reading a file of models' scores or ranks a batch at a time, into integer codes and plain arrays."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.codes import Codes
from sirea_audit.data.reading.headers import SCORE_NAMES, Wanted
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.source import Numbering, Source, first, flags
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_batches
from sirea_audit.errors import InputError, examples, user_examples
from sirea_audit.models.order import BLOCK_ROWS, RankCounts, user_blocks
from sirea_audit.runtime.collections import in_pairs

MOST_MODELS = 1_000
HIGHEST_RANK = 2**26
ORDERS = ("rank", "score", "rows")
_IDS = ("model", "user_id", "item_id")

#: `implicit` gives this score, the lowest that a 32-bit float holds, to what it has filtered out.
_NO_SCORE = -3.4e38
#: Ids that fill a short list, and ids that do so only if a list repeats them.
_PADDING = ("-1", "-1.0", "[PAD]", "<PAD>", "<pad>")
_FILLERS = ("0", "nan", "None", "null", *(str(2**bits - 1) for bits in (31, 32, 63, 64)))


@dataclass
class ScoredRows:
    """`codes[column]` are positions in the sorted `labels[column]`. A NaN value is "not on that list"."""

    notes: Notes
    codes: dict[str, IntArray]
    labels: dict[str, "pd.Index[str]"]
    values: dict[str, FloatArray]
    lines: IntArray
    numbering: Numbering

    @property
    def name(self) -> str:
        return self.notes.name

    @property
    def ranked(self) -> bool:
        return all(column.endswith("rank") for column in self.values)

    def line(self, row: Any) -> str:
        return self.numbering.place(self.name, int(self.lines[row])).removeprefix(f"{self.name}, ")

    def where(self, row: Any) -> str:
        user, item = (self.labels[column][self.codes[column][row]] for column in ("user_id", "item_id"))
        return f"{self.line(row)} (user {user!r}, item {item!r})"

    @cached_property
    def first_rank(self) -> int | None:
        """0 or 1; `None` for scores, and for fractional ranks, which give only an order."""
        blocks = [values[block] for values in self.values.values() for block in _blocks(len(values))]
        if not self.ranked or any(np.any(np.floor(ranks) < ranks) for ranks in blocks):
            return None
        return 0 if any(np.any(ranks == 0) for ranks in blocks) else 1

    def scores(self, column: str, rows: IntArray) -> FloatArray:
        """Higher is better."""
        values = self.values[column][rows]
        return np.negative(values, out=values) if self.ranked else values

    @cached_property
    def by_model(self) -> dict[str, IntArray]:
        """Each model's rows, sorted by user and item, so that the file's order changes nothing."""
        names = self.labels["model"]
        return dict(zip(names, in_pairs(lambda name: self.sorted_pairs(name)[0], names), strict=True))

    def sorted_pairs(self, model: str) -> tuple[IntArray, IntArray]:
        """One model's rows in that order, and their keys: user × number of items + item."""
        chosen = self.codes["model"] == self.labels["model"].get_loc(model)
        rows, keys = _by_user(self.codes["user_id"], chosen)
        for block in user_blocks(keys):
            unsorted = keys[block] * len(self.labels["item_id"])
            unsorted += self.codes["item_id"].take(rows[block])
            order = np.argsort(unsorted)
            keys[block] = unsorted[order]
            if (repeat := first(np.diff(keys[block]) == 0)) is not None:
                earlier, later = np.sort(rows[block][unsorted == keys[block][repeat]])[:2]
                raise InputError(
                    f"{self.name}: {self.where(later)} repeats {self.line(earlier)} for model {model!r}. "
                    "Give each pair one row a model, and name the models in a `model` column. If the item "
                    "only pads short lists, write it as -1."
                )
            rows[block] = rows[block][order]
        return rows, keys


def _blocks(rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS)]


def _by_user(user: IntArray, chosen: BoolArray) -> tuple[IntArray, IntArray]:
    """The chosen rows in order of user, and their users.

    Each row's number is sorted with its user's above it, in one integer. That takes a third of the time of
    `argsort`, and less memory.
    """
    rows = np.flatnonzero(chosen)
    for block in _blocks(len(rows)):
        rows[block] |= user[rows[block]].astype(np.int64) << 32
    rows.sort()
    numbers = rows.astype(np.uint32)
    rows >>= 32
    return numbers, rows


@dataclass
class _Collector:
    """Gathers the batches of one file. `orders` are its rank columns and its score columns, or only those."""

    orders: Sequence[Sequence[str]]
    order: str | None
    #: For each column of ids, and of further labels.
    codes: dict[str, Codes]
    #: The real items. None of them is padding, whatever it is called.
    items: Container[str]
    #: The columns that give the values, the scores beside ranks, and what the file calls its ranks.
    columns: Sequence[str] = ()
    beside: Sequence[str] = ()
    rank_header: str = "rank"
    #: The source's own `models`, which grow as it is read.
    named_models: set[str] = field(default_factory=set)
    unlisted: int = 0
    arrays: dict[str, Any] = field(default_factory=dict)
    rows: int = 0

    @property
    def are_lists(self) -> bool:
        return len(self.orders) > 1

    def choose_columns(self, wanted: Wanted, source: Source, notes: Notes) -> Wanted:
        self.named_models = source.models
        if not self.are_lists:
            self.columns = self.orders[0]
            return wanted
        ranks, scores = self.orders
        unused = {"rank": scores, "score": ranks, "rows": (*ranks, *scores)}.get(self.order or "", ())
        wanted = replace(wanted, mapping={**wanted.mapping, **dict.fromkeys(unused)})
        if "score" in scores:
            wanted = _with_some_score(wanted, source, notes)
        named = wanted.candidates(source.header)
        if named.keys() >= set(scores):
            self.columns = scores
        if named.keys() >= set(ranks):
            self.beside = self.columns
            self.columns = ranks
            self.rank_header = source.header[named[ranks[0]][0]] or "rank"
        # Scores beside a `position` are needed, to check it.
        return replace(wanted, spare=self.beside if "rank" in plain_name(self.rank_header) else ())

    def add(self, table: Table) -> None:
        frame = table.frame
        padding = [item for item in _PADDING if self.are_lists and item not in self.items]
        is_padding = flags(pc.is_in(self.codes["item_id"].names, pa.array(padding, pa.string())))
        is_dropped = is_padding[frame["item_id"].to_numpy()]
        arrays: dict[str, Any] = {name: self._checked(table, name, is_dropped) for name in self.columns}
        for name in self.beside:
            scores = frame[name] if frame[name].dtype == np.float64 else np.full(len(frame), np.nan)
            with np.errstate(over="ignore"):
                arrays[name] = np.asarray(scores, dtype=np.float32)
        if not self.columns:  # The rows are the order.
            arrays["score"] = -np.arange(len(frame), dtype=np.float64) - self.unlisted - self.rows
        elif self.are_lists:
            for name, score in zip(self.columns, self.beside or self.columns, strict=True):
                arrays[name][arrays[score] <= _NO_SCORE] = np.nan
            if len(self.columns) == 1:
                is_dropped = is_dropped | np.isnan(arrays[self.columns[0]])
        for column in frame.columns.intersection(list(self.codes)):
            arrays[column] = self._coded(frame[column], column).astype(np.int32, copy=False)
        arrays["lines"] = np.asarray(table.lines, dtype=np.uint32)
        if is_dropped.any():
            self.unlisted += int(is_dropped.sum())
            arrays = {name: array[~is_dropped] for name, array in arrays.items()}
        start = self.rows
        self.rows += len(arrays["lines"])
        for name, array in arrays.items():
            # Grown in place: pieces that were joined afterwards would leave their memory with the allocator.
            self.arrays.setdefault(name, np.empty(0, array.dtype)).resize(self.rows, refcheck=False)
            self.arrays[name][start:] = array

    def _coded(self, cells: "pd.Series[Any]", column: str) -> IntArray:
        """Ids come as codes. Other labels come as text, and may be blank, which is -1."""
        if column in _IDS:
            return cells.to_numpy()
        positions, labels = pd.factorize(cells)
        return np.append(self.codes[column].of_names(pa.array(labels, pa.string())), -1)[positions]

    def _checked(self, table: Table, column: str, is_padding: BoolArray) -> FloatArray:
        values = table.frame[column].to_numpy(dtype=np.float64, copy=self.are_lists)
        if column.endswith("rank"):
            is_usable = (values >= 0) & (values < HIGHEST_RANK)
            remedy = "Where higher is better, give scores. A rank is a number from 1"
            if column != "rank":
                is_usable |= np.isnan(values)
                remedy += ", or blank where the item is not on that list"
        else:
            is_usable = np.isfinite(values)
            remedy = "Give every row a finite number"
            if self.are_lists:
                is_usable |= values <= _NO_SCORE
                remedy += ", or minus infinity to keep it off the list"
        if (row := first(~is_usable & ~is_padding)) is not None:
            model = ""
            if "model" in table.frame:
                model = f" of model {self.codes['model'].ids()[table.frame['model'].iloc[row]]!r}"
            value = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
            raise InputError(f"{table.where(row)}: {column}{model} is {value}, which is unusable. {remedy}.")
        return values

    def sorted_labels(self) -> dict[str, "pd.Index[str]"]:
        """Turn the codes, which follow the file's order, into positions in these labels."""
        labels = {}
        for column in filter(self.arrays.__contains__, self.codes):
            order = pc.sort_indices(self.codes[column].names).to_numpy()
            positions = np.append(np.argsort(order), -1).astype(np.int32)
            for block in _blocks(self.rows):
                self.arrays[column][block] = positions.take(self.arrays[column][block])
            labels[column] = pd.Index(self.codes[column].ids()[order], dtype=object)
        self.codes.clear()
        return labels

    def drop_fillers(self, item_ids: "pd.Index[str]") -> None:
        for filler in _FILLERS:
            if self.are_lists and filler in item_ids and filler not in self.items:
                is_filler = self.arrays["item_id"] == item_ids.get_loc(filler)
                lists = pd.DataFrame({key: self.arrays[key][is_filler] for key in ("model", "user_id")})
                if lists.duplicated().any():
                    self.unlisted += len(lists)
                    for key in self.arrays:
                        self.arrays[key] = self.arrays[key][~is_filler]


def _with_some_score(wanted: Wanted, source: Source, notes: Notes) -> Wanted:
    """Lists that have neither rank nor score are ordered by a column such as `est` or `probability`."""
    headers = {plain_name(name): name for name in source.header if name}
    header = next((headers[name] for name in SCORE_NAMES if name in headers), None)
    has_order = "score" in wanted.mapping or wanted.candidates(source.header).keys() & {"rank", "score"}
    if header is None or has_order:
        return wanted
    notes.warn(f"has no score or rank, so each list was ordered by {header!r}, the highest first.")
    return replace(wanted, mapping={**wanted.mapping, "score": header})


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
    collector = _Collector(orders, order, {column: Codes(column) for column in (*_IDS, *labels)}, items)
    numeric = [column for columns in orders for column in columns]
    allowed = [
        choice for choice in ORDERS if collector.are_lists and (choice != "rows" or "score" in numeric)
    ]
    if order not in (None, *allowed):
        raise InputError(f"order is {order!r}. Use {' or '.join(allowed) or 'it only for lists'}.")
    for table in read_batches(
        source,
        what=what,
        codes={column: collector.codes[column] for column in _IDS},
        required=["user_id", "item_id", *([] if collector.are_lists else numeric)],
        optional=["model", *labels, *numeric],
        numeric=numeric,
        rest="ignore",
        refine=collector.choose_columns,
        items=items,
        **options,
    ):
        if not collector.columns and order != "rows":
            raise no_order(table)
        collector.add(table)
    arrays = collector.arrays
    names = collector.sorted_labels()
    pa.default_memory_pool().release_unused()
    if "model" not in names:
        names["model"] = pd.Index([model])
        arrays["model"] = np.zeros(len(arrays["lines"]), dtype=np.int8)
    if len(names["model"]) > MOST_MODELS:
        raise InputError(
            f"{table.name}: the model column has {len(names['model']):,} "
            f"names ({user_examples(names['model'])}), "
            f"and the limit is {MOST_MODELS:,}. Check that it is the right column."
        )
    if empty := sorted(collector.named_models.difference(names["model"])):
        raise InputError(
            f"{table.name}: has no items for the model {examples(empty)}, so it cannot be checked. Export "
            "its lists again, or take it out of the table."
        )
    collector.drop_fillers(names["item_id"])
    if collector.unlisted:
        table.notes.add(
            f"rows left out as padding, or for a score of minus infinity: {collector.unlisted:,}."
        )
    if collector.beside:
        table.notes.add("has both rank and score, and the lists follow rank.")
    for fault in table.faults.values():
        table.notes.warn(f"the ranks could not be checked against the scores. {fault}")
    codes = {key: arrays[key] for key in names}
    values = {key: arrays[key] for key in collector.columns or ["score"]}
    rows = ScoredRows(table.notes, codes, names, values, arrays["lines"], table.numbering)
    if rows.ranked and order is None:
        ranks_were_named = "rank" in (options.get("columns") or {})
        _check_ranks(rows, collector, ranks_were_named=ranks_were_named)
    return rows


def _check_ranks(rows: ScoredRows, collector: _Collector, *, ranks_were_named: bool) -> None:
    """Refuse ranks that cannot be the order of the lists, and point out those that the scores contradict."""
    scores = [collector.arrays[column] for column in collector.beside]
    if scores:
        remedy = "Give --order score to follow the scores"
    elif len(rows.values) == 1:
        remedy = "Give --order rows to follow the file's rows"
    else:
        remedy = "Number each list from 1"
    remedy += ", or give --order rank if these ranks are right (order=)."
    for model, model_rows in rows.by_model.items():
        for at, (column, ranks) in enumerate(rows.values.items()):
            counts = RankCounts.of(model_rows, rows.codes["user_id"], ranks, scores[at] if scores else None)
            subject = collector.rank_header if column == "rank" else column
            if len(rows.labels["model"]) > 1:
                subject += f" of model {model!r}"
            if counts.is_flat:
                raise InputError(
                    f"{rows.name}: {subject} is the same all down a list, so it is no order. {remedy}"
                )
            if counts.numbers_rows(model_rows, ranks, len(rows.labels["user_id"])):
                problem = "does not start again with each user, so it seems to number the file's rows"
                raise InputError(f"{rows.name}: {subject} {problem}. {remedy}")
            if counts.lists and not scores and rows.first_rank is None and np.nanmax(ranks) <= 1:
                hint = "If higher is better, they are scores: name them so with --column (columns=)."
                rows.notes.warn(f"{subject} is a fraction, and the lowest was put first. {hint}")
            if counts.first_rise is not None:
                place = rows.where(counts.first_rise)
                problem = f"{subject} disagrees with the scores in {counts.rises:,} places, first at {place}"
                may_be_reranked = counts.falls and "rank" in plain_name(collector.rank_header)
                if not may_be_reranked and not ranks_were_named:
                    raise InputError(f"{rows.name}: {problem}. {remedy}")
                rows.notes.warn(f"{problem}. The lists follow the ranks; --order score follows the scores.")
