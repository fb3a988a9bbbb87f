"""Inputs whose columns are already typed: DataFrames and Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sirea_audit.data.reading import limits, streams
from sirea_audit.data.reading.headers import tidy_name
from sirea_audit.data.reading.nesting import CONTAINERS, from_python, holds_lists, plain, spread
from sirea_audit.data.reading.source import CHUNK_ROWS, Chunk, Column, Notes, Source, spell
from sirea_audit.errors import InputError


def to_column(series: pd.Series) -> Column:
    """A column of plain values. What Arrow has no plain type for becomes text."""
    if not isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
        with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            column = pa.array(series, from_pandas=True)
            if not isinstance(getattr(column.type, "value_type", None), pa.ExtensionType):
                return plain(column)
    values = [spell(value).encode(errors="backslashreplace") for value in series]
    return pa.array(values, pa.string(), mask=series.isna().to_numpy())


def open_frame(frame: pd.DataFrame, notes: Notes) -> Source:
    """An index counts as columns, unless it is the default one or a column has its name."""
    limits.check_width(notes.name, frame.shape[1])
    if frame.columns.nlevels > 1:
        raise InputError(f"{notes.name}: its columns have several levels. Flatten them to one name each.")
    fields: list[tuple[object, Column]] = []
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        for level, name in enumerate(frame.index.names):
            if name not in frame.columns:
                fields.append(("" if name is None else name, pd.Series(frame.index.get_level_values(level))))
    for name, series in frame.items():
        if isinstance(series.dtype, pd.ArrowDtype) and pa.types.is_nested(series.dtype.pyarrow_dtype):
            fields += spread(tidy_name(name), pa.array(series)).items()
        elif holds_lists(series, CONTAINERS):
            fields += from_python(tidy_name(name), series.tolist()).items()
        else:
            fields.append((name, series))
    columns = [column for _, column in fields]

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        for position in positions:  # Only the columns that are used are converted.
            if isinstance(columns[position], pd.Series):
                columns[position] = to_column(columns[position])
        for start in range(0, len(frame), CHUNK_ROWS):
            end = min(start + CHUNK_ROWS, len(frame))
            yield Chunk([columns[position][start:end] for position in positions], np.arange(start, end) + 1)

    return Source([tidy_name(name) for name, _ in fields], chunks, typed=True)


@contextmanager
def _parquet_file(content: Any, path: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(content, pre_buffer=False, page_checksum_verification=True) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a readable Parquet file: {error}. {streams.DAMAGED}") from error


def open_parquet(path: Path) -> Source:
    """pandas keeps an index that is a range in the metadata, and any other after the columns. Both lead."""
    with path.open("rb") as stored:
        content = path if stored.read(4) == b"PAR1" else pa.py_buffer(streams.all_bytes(path))
    with _parquet_file(content, path) as file:
        schema = file.schema_arrow
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = {
            str(index["name"] or ""): (int(index["start"]), int(index["step"]))
            for index in indexes
            if isinstance(index, dict) and index["name"] not in schema.names
        }
        if ranges == {"": (0, 1)}:
            ranges = {}
        # For each column of the source, the stored column that it comes from, and its own name.
        fields = [(None, name) for name in ranges]
        for field in sorted(schema, key=lambda field: field.name not in indexes):
            fields += [(field.name, name) for name in spread(field.name, pa.nulls(0, field.type))]

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        needed = list(dict.fromkeys(fields[at][0] for at in positions if at >= len(ranges)))
        rows_before = 0
        with _parquet_file(content, path) as file:
            for batch in file.iter_batches(_batch_rows(file, needed), columns=needed, use_threads=False):
                batch.validate(full=True)
                rows = rows_before + np.arange(len(batch))
                rows_before += len(batch)
                columns = {name: pa.array(start + step * rows) for name, (start, step) in ranges.items()}
                for name in needed:
                    columns |= spread(str(name), batch[name])
                yield Chunk([columns[fields[at][1]] for at in positions], rows + 1)

    return Source([tidy_name(name) for _, name in fields], chunks, typed=True)


def _batch_rows(file: Any, names: Sequence[str | None]) -> int:
    """As many rows as hold about `CHUNK_ROWS` values, where a row holds a list."""
    has_lists = any(pa.types.is_nested(file.schema_arrow.field(name).type) for name in names)
    if not has_lists or not file.num_row_groups:
        return CHUNK_ROWS
    group = file.metadata.row_group(0)
    values = max(group.column(at).num_values for at in range(group.num_columns))
    return max(CHUNK_ROWS * int(group.num_rows) // max(int(values), 1), 1)
