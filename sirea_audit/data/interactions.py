"""Reading interactions and items."""

from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from sirea_audit.data.reading.source import first
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_table
from sirea_audit.errors import InputError

PAIR = ["user_id", "item_id"]

_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)


def read_interactions(
    source: TableSource,
    *,
    what: str,
    rating_scale: tuple[float, float] | None = None,
    **options: Unpack[FileOptions],
) -> Table:
    """`user_id` and `item_id`, and whichever of `rating`, `timestamp`, `count` and `liked` are there."""
    table = read_table(
        source,
        what=what,
        required=PAIR,
        optional=["rating", "timestamp", "count", "liked"],
        numeric=["rating", "count"],
        rest="ignore",
        **options,
    )
    frame = table.frame
    if "timestamp" in frame and frame["timestamp"].isna().all():
        frame = frame.drop(columns="timestamp")
        table = replace(table, notes=(*table.notes, f"{table.name}: timestamp is empty, and was left out."))
    for column in frame.columns.intersection(["rating", "count", "timestamp"]):
        if (row := first(~np.isfinite(frame[column].to_numpy()))) is not None:
            raise InputError(
                f"{table.where(row)}: {column} is missing or infinite. Fill it in, or delete the row or "
                "the whole column."
            )
    if rating_scale is not None and "rating" in frame:
        low, high = rating_scale
        if (row := first(~frame["rating"].between(low, high).to_numpy())) is not None:
            raise InputError(
                f"{table.where(row)}: rating {frame['rating'].iloc[row]:g} is outside the scale of {low:g} "
                f"to {high:g}. Correct `rating_scale`, or delete the rows that are not ratings."
            )
    if "liked" in frame:
        frame = frame.assign(liked=_liked(table))
    return replace(table, frame=frame[[*PAIR, *frame.columns.drop(PAIR)]])


def _liked(table: Table) -> np.ndarray:
    codes, words = pd.factorize(table.frame["liked"], use_na_sentinel=False)
    truths = [_TRUTH.get(str(word).lower()) for word in words]
    if None in truths:
        row = int((codes == truths.index(None)).argmax())
        raise InputError(
            f"{table.where(row)}: liked is {table.frame['liked'].iloc[row] or 'blank'!r}. "
            "Write true or false, or 1 or 0."
        )
    return np.asarray(np.array(truths, dtype=bool)[codes])


def read_items(source: TableSource, **options: Unpack[FileOptions]) -> Table:
    """`item_id`, and `title` and any metadata as text. An item keeps its first row."""
    table = read_table(source, what="items", required=["item_id"], optional=["title"], **options)
    again = table.frame["item_id"].duplicated().to_numpy()
    if not again.any():
        return table
    note = f"{table.name}: rows left out because they repeat an item: {again.sum():,}."
    lines = None if table.lines is None else table.lines[~again]
    return Table(
        table.frame[~again].reset_index(drop=True), table.name, (*table.notes, note), lines, table.unit
    )
