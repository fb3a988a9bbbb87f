"""Inputs whose columns are already typed: DataFrames, Parquet and other Arrow data."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from sirea_audit.data.frames import ArrowStream, holds_lists
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading import limits, streams
from sirea_audit.data.reading.names import tidy_name, token_lists
from sirea_audit.data.reading.nesting import CONTAINERS, from_python, plain, spread
from sirea_audit.data.reading.source import CHUNK_ROWS, Chunk, Column, Source, is_text, spell
from sirea_audit.errors import InputError
from sirea_audit.runtime.collections import ahead

#: As many as pyarrow writes in a row group.
_CODED_ROWS = 1 << 20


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
    sets = []
    for name, series in frame.items():
        if isinstance(series.dtype, pd.ArrowDtype) and pa.types.is_nested(series.dtype.pyarrow_dtype):
            fields += spread(tidy_name(name), pa.array(series)).items()
        elif holds_lists(series, CONTAINERS):
            fields += from_python(tidy_name(name), series.tolist()).items()
            if holds_lists(series, (set, frozenset)):
                sets.append(tidy_name(name))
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

    return replace(_typed_source([name for name, _ in fields], chunks), sets=sets)


@contextmanager
def _parquet_file(content: Any, path: Path, dictionaries: Sequence[str] = ()) -> Iterator[Any]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(
            content,
            read_dictionary=list(dictionaries),
            pre_buffer=False,
            buffer_size=1 << 20,
            page_checksum_verification=True,
        ) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a readable Parquet file: {error}. {streams.DAMAGED}") from error


class RowGroups(NamedTuple):
    """Some of a Parquet file's row groups, to be read `batch_rows` at a time."""

    path: Path
    groups: range
    batch_rows: int


def row_group_sizes(path: Path) -> list[int] | None:
    """`None` for anything but a bare Parquet file."""
    import pyarrow.parquet as pq

    with suppress(OSError, pa.ArrowException):
        if path.is_file():
            metadata = pq.read_metadata(path)
            return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return None


def open_parquet(path: Path, only: RowGroups | None = None, *, is_coded: bool = False) -> Source:
    """If the ids are to be coded, columns of text keep their dictionaries, and a thread reads ahead."""
    with path.open("rb") as stored:
        content = path if stored.read(4) == b"PAR1" else pa.py_buffer(streams.all_bytes(path))

    def batches(names: Sequence[str]) -> Iterator[Any]:
        with _parquet_file(content, path, encoded) as file:
            rows = only.batch_rows if only else _batch_rows(file, names, is_coded)
            for batch in file.iter_batches(rows, only.groups if only else None, names, use_threads=False):
                batch.validate(full=True)
                yield batch

    with _parquet_file(content, path) as file:
        skipped = range(only.groups.start if only else 0)
        first_row = sum(file.metadata.row_group(group).num_rows for group in skipped)
        encoded = [field.name for field in file.schema_arrow if is_coded and _holds_text(field)]
        source = open_batches(file.schema_arrow, batches, first_row, encoded)
    return replace(source, chunks=lambda positions: ahead(source.chunks(positions))) if is_coded else source


def _holds_text(field: Any) -> bool:
    """pandas stores a categorical as a dictionary."""
    is_categorical = pa.types.is_dictionary(field.type)
    return is_text(field.with_type(field.type.value_type) if is_categorical else field)


def open_stream(frame: ArrowStream, notes: Notes) -> Source:
    """A stream can be read only once, so its first rows are kept for `Source.head`."""

    @contextmanager
    def reading() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{notes.name}: cannot be read as an Arrow table: {error}.") from error

    with reading():
        reader = pa.RecordBatchReader.from_stream(frame)
        if len(set(reader.schema.names)) < len(reader.schema.names):
            raise InputError(f"{notes.name}: two columns have one name. Give each its own.")
        rest = _in_chunks(reader)
        first_chunk = list(islice(rest, 1))

    def batches(names: Sequence[str]) -> Iterator[Any]:
        with reading():
            yield from chain(first_chunk, rest)

    return open_batches(reader.schema, batches)


def _in_chunks(batches: Iterable[Any]) -> Iterator[Any]:
    """Batches of any size as tables of about `CHUNK_ROWS` rows. Nothing is copied."""
    held: list[Any] = []
    rows = 0
    for batch in batches:
        for start in range(0, len(batch), CHUNK_ROWS):
            held.append(batch.slice(start, CHUNK_ROWS))
            rows += len(held[-1])
            if 2 * rows > CHUNK_ROWS:
                yield pa.Table.from_batches(held)
                held = []
                rows = 0
    if held:
        yield pa.Table.from_batches(held)


def open_batches(
    schema: Any,
    batches: Callable[[Sequence[str]], Iterator[Any]],
    first_row: int = 0,
    encoded: Container[str] = (),
) -> Source:
    """Arrow data. `batches` gives the rows from `first_row` on, with at least the named columns.

    pandas keeps an index that is a range in the metadata, and any other after the columns. Both lead here.
    """
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(index["name"] or ""): (int(index["start"]), int(index["step"]))
        for index in indexes
        if isinstance(index, dict) and index["name"] not in schema.names
    }
    if ranges == {"": (0, 1)}:
        ranges = {}
    # For each column of the source, the stored column that it comes from, and its own name.
    fields = [("", name) for name in ranges]
    for field in sorted(schema, key=lambda field: field.name not in indexes):
        fields += [(field.name, name) for name in spread(field.name, pa.nulls(0, field.type))]

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        needed = list(dict.fromkeys(fields[at][0] for at in positions if at >= len(ranges)))
        rows_before = first_row
        for batch in batches(needed):
            rows = rows_before + np.arange(len(batch))
            rows_before += len(batch)
            columns = {name: pa.array(start + step * rows) for name, (start, step) in ranges.items()}
            for name in needed:
                columns |= {name: batch[name]} if name in encoded else spread(name, batch[name])
            yield Chunk([columns[fields[at][1]] for at in positions], rows + 1)

    return _typed_source([name for _, name in fields], chunks)


def _typed_source(names: Sequence[object], chunks: Callable[[Sequence[int]], Iterator[Chunk]]) -> Source:
    return Source([tidy_name(name) for name in names], chunks, typed=True, token_lists=token_lists(names))


def _batch_rows(file: Any, names: Sequence[str], is_coded: bool) -> int:
    """As many rows as hold about `CHUNK_ROWS` values, where a row holds a list.

    Each batch brings its dictionaries whole, so those of ids that are to be coded are longer.
    """
    has_lists = any(pa.types.is_nested(file.schema_arrow.field(name).type) for name in names)
    if not has_lists or not file.num_row_groups:
        return _CODED_ROWS if is_coded else CHUNK_ROWS
    group = file.metadata.row_group(0)
    values = max(group.column(at).num_values for at in range(group.num_columns))
    return max(CHUNK_ROWS * int(group.num_rows) // max(int(values), 1), 1)
