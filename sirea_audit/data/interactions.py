"""Reading interactions and items."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.data.categories import SEPARATOR, names_in
from sirea_audit.data.frames import hashable, holds_lists
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.headers import ANY_OTHER, Wanted
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.numbers import numbers_in
from sirea_audit.data.reading.source import Source, first
from sirea_audit.data.relevance import VERDICT_NAMES, relevant_only_if, with_relevance, with_telling_columns
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_table
from sirea_audit.errors import InputError
from sirea_audit.metrics.relevance import is_relevant

PAIR = ["user_id", "item_id"]
_VALUES = ("rating", "timestamp", "count", "liked")
#: Most audits do without these, so a fault in one of them only leaves it out.
SPARE = ("timestamp", "count")


def read_interactions(
    source: TableSource,
    *,
    what: str,
    rating_scale: tuple[float, float] | None = None,
    spare: Collection[str] = SPARE,
    **options: Unpack[FileOptions],
) -> Table:
    """`user_id` and `item_id`, and whichever of `rating`, `timestamp`, `count` and `liked` are there."""
    is_test = what != "train"
    mapping = options.get("columns") or {}
    headers: set[str] = set()

    def refine(wanted: Wanted, opened: Source, notes: Notes) -> Wanted:
        headers.update(plain_name(name) for name in opened.header if name)
        if not is_test:  # Training rows are often only the likes, with no column to say so.
            named = wanted.candidates(opened.header)
            applies = {name: given for name, given in mapping.items() if name in named or given is None}
            wanted = replace(wanted, mapping=applies)
        return with_telling_columns(wanted, opened, of_any_name=is_test)

    table = read_table(
        source,
        what=what,
        required=PAIR,
        optional=_VALUES,
        numeric=["rating", "count"],
        rest="ignore",
        spare=spare,
        refine=refine,
        decisive=VERDICT_NAMES if is_test else (),
        **options,
    )
    others = {
        name: table.frame.pop(name) for name in list(table.frame.columns) if name not in (*PAIR, *_VALUES)
    }
    table = _complete(table, [name for name in spare if mapping.get(name) is None])
    if rating_scale is not None and "rating" in table.frame:
        low, high = rating_scale
        if (row := first(~table.frame["rating"].between(low, high).to_numpy())) is not None:
            raise InputError(
                f"{table.where(row)}: rating {table.frame['rating'].iloc[row]:g} is outside the scale of "
                f"{low:g} to {high:g}. Correct `rating_scale`, or delete the rows that are not ratings."
            )
    settled = {*mapping, "rating"} if rating_scale else set(mapping)
    is_qrels = not headers.isdisjoint(("queryid", "qid"))
    table = with_relevance(table, others, is_test=is_test, is_qrels=is_qrels, settled=settled)
    return replace(table, frame=table.frame[[*PAIR, *table.frame.columns.drop(PAIR)]])


def _complete(table: Table, spare: Collection[str]) -> Table:
    """The table less the spare columns that have a gap or a fault. In any other, that is an error."""
    frame = table.frame
    faults = table.faults
    if "timestamp" in frame and frame["timestamp"].isna().all():
        frame = frame.drop(columns="timestamp")
        table.notes.add("timestamp is empty, and was left out.")
    for name in frame.columns.intersection(["rating", "count", "timestamp"]).difference(list(faults)):
        if (row := first(~np.isfinite(frame[name].to_numpy()))) is not None:
            faults[name] = (
                f"{table.where(row)}: {name} is missing or infinite. Fill it in, delete the row, or leave "
                f"the column out with --column {name}= (columns=)."
            )
            if name not in spare:
                raise InputError(faults[name])
    table = replace(table, frame=frame.drop(columns=list(faults), errors="ignore"))
    for name, fault in faults.items():
        table.notes.warn(f"{name} was left out. {table.cause(fault)}")
    # The zeros of a column that is left out still say "not relevant".
    measure = "rating" if "rating" in frame else "count"
    if measure in faults and measure in frame and not holds_lists(frame[measure]):
        is_zero = numbers_in(frame[measure]) <= 0
        if is_zero.any():
            table = relevant_only_if(table, ~is_zero)
    return table


def pair_codes(frame: pd.DataFrame) -> IntArray:
    """A number for each user and item."""
    user, _ = pd.factorize(frame["user_id"])
    item, items = pd.factorize(frame["item_id"])
    return np.asarray(user.astype(np.int64) * len(items) + item)


def one_row_a_pair(table: Table) -> Table:
    """Each pair's latest relevant row, or else its latest. Ratings that no time orders are an error."""
    pair = pair_codes(table.frame)
    if not pd.Series(pair).duplicated().any():
        return table
    relevant = is_relevant(table.frame)
    table = table.only(relevant | ~np.isin(pair, pair[relevant]))
    frame = table.frame
    moment = [*PAIR, *frame.columns.intersection(["timestamp"])]
    verdict = [*moment, *frame.columns.intersection(["rating", "liked"])]
    contradicts = (frame.duplicated(moment) & ~frame.duplicated(verdict)).to_numpy() & is_relevant(frame)
    if (row := first(contradicts)) is not None:
        user, item = frame[PAIR].iloc[row]
        earlier = int(np.argmax((frame["user_id"] == user) & (frame["item_id"] == item)))
        raise InputError(
            f"{table.where(row)}: user {user!r} and item {item!r} are also at {table.where(earlier)}, with "
            "another rating. Keep one row a pair, or add timestamps that say which is the latest."
        )
    by_time = frame.sort_values("timestamp", kind="stable") if "timestamp" in frame else frame
    return table.only(~by_time.duplicated(PAIR, keep="last").sort_index().to_numpy())


def read_items(source: TableSource, **options: Unpack[FileOptions]) -> Table:
    """One row an item: `item_id`, `title`, and any metadata as text, as `a|b` or as lists."""
    table = read_table(
        source, what="items", required=["item_id"], optional=["title"], spare=[ANY_OTHER], **options
    )
    for fault in table.faults.values():
        table.notes.warn(table.cause(fault))
    metadata = table.frame.columns.drop(["item_id", "title"], errors="ignore")
    for name in metadata.intersection(list(table.token_lists)):
        cells = table.frame[name]
        if not holds_lists(cells) and not cells.str.contains(SEPARATOR, regex=False).any():
            table = table.with_column(name, cells.str.replace(r"\s+", SEPARATOR, regex=True))
            table.notes.add(f"{name} is a token_seq, so its values were split at spaces.")
    return _one_row_an_item(table, metadata)


def _one_row_an_item(table: Table, metadata: "pd.Index[str]") -> Table:
    """An item that has several rows, as in a join table, gets the values of them all."""
    ids = table.frame["item_id"]
    is_repeat = ids.duplicated()
    if not is_repeat.any():
        return table
    comparable = hashable(table.frame)
    merged = table.only(~is_repeat.to_numpy())
    table.notes.add(f"rows that repeat an item were merged with its first: {is_repeat.sum():,}.")
    for name in metadata:
        differs = ids.isin(ids[is_repeat & ~comparable.duplicated(["item_id", name])])
        if not differs.any():
            continue
        values: dict[str, list[str]] = defaultdict(list)
        for item, cell in zip(ids[differs], table.frame[name][differs], strict=True):
            values[item] += names_in(cell)
        as_cell = list if holds_lists(table.frame[name]) else SEPARATOR.join
        cells = {item: as_cell(dict.fromkeys(names)) or None for item, names in values.items()}
        column = [
            cells.get(item, cell)
            for item, cell in zip(merged.frame["item_id"], merged.frame[name], strict=True)
        ]
        merged = merged.with_column(name, pd.Series(column, dtype=object))
        table.notes.add(f"items whose rows differ in {name}, and that have all those values: {len(cells):,}.")
    return merged
