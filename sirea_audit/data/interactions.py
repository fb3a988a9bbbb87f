"""Reading interactions and items."""

from collections.abc import Collection
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.data.cautions import Caution
from sirea_audit.data.reading import guesses
from sirea_audit.data.reading.headers import ANY_OTHER, Wanted, plain_name
from sirea_audit.data.reading.source import Notes, Source, first
from sirea_audit.data.relevance import numbers_in, with_relevance, with_telling_columns
from sirea_audit.data.tables import FileOptions, Table, TableSource, holds_lists, read_table
from sirea_audit.errors import InputError
from sirea_audit.metrics.relevance import RELEVANT, is_relevant

PAIR = ["user_id", "item_id"]
_VALUES = ("rating", "timestamp", "count", "liked")
_UNRATED = " unrated"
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
    is_test, mapping, headers = what != "train", options.get("columns") or {}, set[str]()

    def refine(wanted: Wanted, opened: Source, notes: Notes) -> Wanted:
        headers.update(plain_name(name) for name in opened.header if name)
        if not is_test:  # Training rows are often only the likes, with no column to say so.
            found = wanted.candidates(opened.header)
            own = {name: given for name, given in mapping.items() if name in found or given is None}
            wanted = replace(wanted, mapping=own)
        return with_telling_columns(wanted, opened, unnamed=is_test)

    table = read_table(
        source,
        what=what,
        required=PAIR,
        optional=_VALUES,
        numeric=["rating", "count"],
        rest="ignore",
        guess=guesses.of_interactions,
        spare=spare,
        refine=refine,
        **options,
    )
    if mapping.get("liked") and "liked" in table.frame and "rating" in table.frame:
        table = replace(table, frame=table.frame.assign(**{RELEVANT: table.frame["liked"]}))
    table = _complete(table, [name for name in spare if mapping.get(name) is None])
    if rating_scale is not None and "rating" in table.frame:
        low, high = rating_scale
        if (row := first(~table.frame["rating"].between(low, high).to_numpy())) is not None:
            raise InputError(
                f"{table.where(row)}: rating {table.frame['rating'].iloc[row]:g} is outside the scale of "
                f"{low:g} to {high:g}. Correct `rating_scale`, or delete the rows that are not ratings."
            )
    others = list(table.frame.columns.difference([*PAIR, *_VALUES, _UNRATED], sort=False))
    table = with_relevance(
        replace(table, frame=table.frame.drop(columns=others)),
        {name: table.frame[name] for name in others},
        is_test=is_test,
        is_qrels=not headers.isdisjoint(("queryid", "qid")),
        use={"rating", "liked"} - mapping.keys() - ({"rating"} if rating_scale else set()),
    )
    frame = table.frame
    if _UNRATED in frame:
        frame = frame.assign(**{RELEVANT: is_relevant(frame) & ~frame[_UNRATED]}).drop(columns=_UNRATED)
    return replace(table, frame=frame[[*PAIR, *frame.columns.drop(PAIR)]])


def _complete(table: Table, spare: Collection[str]) -> Table:
    """The table less the spare columns that have a gap or a fault. In any other, that is an error."""
    frame, faults = table.frame, dict(table.faults)
    if "timestamp" in frame and frame["timestamp"].isna().all():
        frame, table = frame.drop(columns="timestamp"), table.noting("timestamp is empty, and was left out.")
    for name in frame.columns.intersection(["rating", "count", "timestamp"]).difference(list(faults)):
        if (row := first(~np.isfinite(frame[name].to_numpy()))) is not None:
            faults[name] = (
                f"{table.where(row)}: {name} is missing or infinite. Fill it in, delete the row, or leave "
                f"the column out with --column {name}= (columns=)."
            )
            if name not in spare:
                raise InputError(faults[name])
    for name, fault in faults.items():
        if name in ("rating", "count") and name in frame and not holds_lists(frame[name]):
            # Its zeros still say "not relevant".
            none = (numbers_in(frame[name]) <= 0) & (name == "rating" or "rating" not in table.frame)
            frame = frame.assign(**{_UNRATED: none}) if none.any() else frame
        frame = frame.drop(columns=name, errors="ignore")
        table = table.noting(Caution(f"{name} was left out. {fault.removeprefix(table.name).lstrip(',: ')}"))
    return replace(table, frame=frame, faults=faults)


def pair_codes(frame: pd.DataFrame) -> IntArray:
    users, (items, distinct) = pd.factorize(frame["user_id"])[0], pd.factorize(frame["item_id"])
    return np.asarray(users.astype(np.int64) * len(distinct) + items)


def one_row_a_pair(table: Table) -> Table:
    """Each pair's latest relevant row, or else its latest. Ratings that no time orders are an error."""
    pair = pair_codes(table.frame)
    if not pd.Series(pair).duplicated().any():
        return table
    relevant = is_relevant(table.frame)
    kept = relevant | ~np.isin(pair, pair[relevant])
    table, pair, relevant = table.only(kept), pair[kept], relevant[kept]
    frame = table.frame
    order = [*PAIR, *frame.columns.intersection(["timestamp"])]
    verdict = [*order, *frame.columns.intersection(["rating", "liked"])]
    if (
        row := first((frame.duplicated(order) & ~frame.duplicated(verdict)).to_numpy() & relevant)
    ) is not None:
        user, item = frame[PAIR].iloc[row]
        raise InputError(
            f"{table.where(row)}: user {user!r} and item {item!r} are also at "
            f"{table.where(int((pair == pair[row]).argmax()))}, with another rating. "
            "Keep one row a pair, or add timestamps that say which is the latest."
        )
    by_time = frame.sort_values("timestamp", kind="stable") if "timestamp" in frame else frame
    return table.only(~by_time.duplicated(PAIR, keep="last").sort_index().to_numpy())


def read_items(source: TableSource, **options: Unpack[FileOptions]) -> Table:
    """`item_id`, and `title` and any metadata as text or lists. An item keeps its first row."""
    table = read_table(
        source,
        what="items",
        required=["item_id"],
        optional=["title"],
        guess=guesses.of_items,
        spare=[ANY_OTHER],
        **options,
    )
    for fault in table.faults.values():
        table = table.noting(Caution(fault.removeprefix(f"{table.name}: ")))
    again = table.frame["item_id"].duplicated().to_numpy()
    if not again.any():
        return table
    return table.only(~again).noting(f"rows left out because they repeat an item: {again.sum():,}.")
