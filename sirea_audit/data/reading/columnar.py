"""Inputs whose columns are already typed: DataFrames and Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sirea_audit.data.reading import limits
from sirea_audit.data.reading.headers import tidy_name
from sirea_audit.data.reading.source import CHUNK_ROWS, Chunk, Column, Notes, Source
from sirea_audit.data.reading.streams import DAMAGED
from sirea_audit.errors import InputError


def spell(value: object) -> str:
    """A cell as text, with no `.0` after a whole number."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)


def _plain(column: Column) -> Column:
    """The column as text, numbers, booleans or times: no dictionary, and nothing nested."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind, types = column.type, pa.types
    if types.is_null(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return column.cast(pa.large_string())
    simple = (types.is_string, types.is_integer, types.is_boolean, types.is_timestamp, types.is_date)
    if any(test(kind) for test in simple) or types.is_floating(kind):
        return column
    values = [
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        for value in column.to_pylist()
    ]
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def to_column(series: pd.Series) -> Column:
    if not isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
        try:
            column = pa.array(series, from_pandas=True)
            if not isinstance(getattr(column.type, "value_type", None), pa.ExtensionType):
                return _plain(column)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
            pass
    values = [spell(value).encode(errors="backslashreplace") for value in series]
    return pa.array(values, pa.string(), mask=series.isna().to_numpy())


def open_frame(frame: pd.DataFrame, notes: Notes) -> Source:
    """An index counts as columns, unless it is the default one or a column has its name."""
    limits.check_width(notes.name, frame.shape[1])
    if frame.columns.nlevels > 1:
        raise InputError(f"{notes.name}: its columns have several levels. Flatten them to one name each.")
    index = frame.index
    is_default = index.names == [None] and index.equals(pd.RangeIndex(len(frame)))
    levels = [] if is_default else [n for n, name in enumerate(index.names) if name not in frame.columns]
    names = ["" if index.names[level] is None else index.names[level] for level in levels]

    def column(position: int) -> Column:
        if position < len(levels):
            return to_column(pd.Series(index.get_level_values(levels[position])))
        return to_column(frame.iloc[:, position - len(levels)])

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        columns = [column(position) for position in positions]
        for start in range(0, len(frame), CHUNK_ROWS):
            rows = np.arange(start, min(start + CHUNK_ROWS, len(frame))) + 1
            yield Chunk([whole.slice(start, CHUNK_ROWS) for whole in columns], rows)

    return Source([tidy_name(name) for name in [*names, *frame.columns]], chunks, unit="row", typed=True)


@contextmanager
def _parquet(location: Any, name: str) -> Iterator[Any]:
    try:
        with pq.ParquetFile(location, pre_buffer=False, page_checksum_verification=True) as file:
            yield file
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{name}: not a readable Parquet file: {error}. {DAMAGED}") from error


def open_parquet(location: Any, notes: Notes) -> Source:
    """`location` is a path or an Arrow buffer."""
    with _parquet(location, notes.name) as file:
        stored = file.schema_arrow.names
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        # pandas keeps an index that is a range in the metadata, and puts any other after the columns.
        ranges = [
            (str(one["name"] or ""), int(one["start"]), int(one["step"]))
            for one in indexes
            if isinstance(one, dict)
            and one["name"] not in stored
            and (one["name"], one["start"], one["step"]) != (None, 0, 1)
        ]
    order = sorted(stored, key=lambda name: name not in indexes)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        needed = [order[position - len(ranges)] for position in positions if position >= len(ranges)]
        done = 0
        with _parquet(location, notes.name) as file:
            for batch in file.iter_batches(CHUNK_ROWS, columns=needed, use_threads=False):
                batch.validate(full=True)
                rows = np.arange(done, done + len(batch))
                columns = [
                    _plain(batch[order[position - len(ranges)]])
                    if position >= len(ranges)
                    else pa.array(ranges[position][1] + ranges[position][2] * rows)
                    for position in positions
                ]
                done += len(batch)
                yield Chunk(columns, rows + 1)

    return Source(
        [tidy_name(name) for name in [*(one[0] for one in ranges), *order]], chunks, unit="row", typed=True
    )
