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
from sirea_audit.data.reading.nesting import CONTAINERS, from_python, plain, spread
from sirea_audit.data.reading.source import CHUNK_ROWS, Chunk, Column, Notes, Source, spell
from sirea_audit.data.reading.streams import DAMAGED
from sirea_audit.errors import InputError


def to_column(series: pd.Series) -> Column:
    if not isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
        try:
            column = pa.array(series, from_pandas=True)
            if not isinstance(getattr(column.type, "value_type", None), pa.ExtensionType):
                return plain(column)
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
    columns: list[Column] = [pd.Series(index.get_level_values(level)) for level in levels]
    for position, name in enumerate(frame.columns):
        fields = _nested(tidy_name(name), frame.iloc[:, position]) or {name: frame.iloc[:, position]}
        names += fields.keys()
        columns += fields.values()

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        for position in positions:
            if isinstance(columns[position], pd.Series):
                columns[position] = to_column(columns[position])
        for start in range(0, len(frame), CHUNK_ROWS):
            rows = np.arange(start, min(start + CHUNK_ROWS, len(frame))) + 1
            yield Chunk([columns[position].slice(start, CHUNK_ROWS) for position in positions], rows)

    return Source([tidy_name(name) for name in names], chunks, unit="row", typed=True)


def _nested(name: str, series: pd.Series) -> dict[str, Column] | None:
    """The columns that a column of lists or dicts becomes."""
    if isinstance(series.dtype, pd.ArrowDtype) and pa.types.is_nested(series.dtype.pyarrow_dtype):
        return spread(name, pa.array(series))
    if series.dtype != object or not pd.api.types.infer_dtype(series).startswith(("mixed", "unknown")):
        return None
    values = series.tolist()
    return from_python(name, values) if any(isinstance(one, CONTAINERS) for one in values) else None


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
        order = [
            (field.name, path)
            for field in sorted(file.schema_arrow, key=lambda field: field.name not in indexes)
            for path in spread(field.name, pa.nulls(0, field.type))
        ]

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        needed = list(dict.fromkeys(order[at - len(ranges)][0] for at in positions if at >= len(ranges)))
        done = 0
        with _parquet(location, notes.name) as file:
            for batch in file.iter_batches(_batch_rows(file, needed), columns=needed, use_threads=False):
                batch.validate(full=True)
                rows = np.arange(done, done + len(batch))
                fields = {name: spread(name, batch[name]) for name in needed}
                columns = [
                    fields[order[at - len(ranges)][0]][order[at - len(ranges)][1]]
                    if at >= len(ranges)
                    else pa.array(ranges[at][1] + ranges[at][2] * rows)
                    for at in positions
                ]
                done += len(batch)
                yield Chunk(columns, rows + 1)

    names = [*(one[0] for one in ranges), *(path for _, path in order)]
    return Source([tidy_name(name) for name in names], chunks, unit="row", typed=True)


def _batch_rows(file: Any, names: Sequence[str]) -> int:
    """As many rows as hold about `CHUNK_ROWS` values, where a row holds a list."""
    if not file.num_row_groups or not any(pa.types.is_nested(file.schema_arrow.field(n).type) for n in names):
        return CHUNK_ROWS
    group = file.metadata.row_group(0)
    values = max(group.column(at).num_values for at in range(group.num_columns))
    return max(CHUNK_ROWS * int(group.num_rows) // max(int(values), 1), 1)
