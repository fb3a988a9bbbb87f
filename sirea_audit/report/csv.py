"""CSV that a spreadsheet opens without running any of it."""

import re
from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sirea_audit.runtime.text import without_controls

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = "\r".join(map(without_controls, cell.split("\r")))
    return f"'{text}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else text


def to_csv(frame: pd.DataFrame) -> str:
    """The columns, without the index. Text that a spreadsheet would take for a formula gains a `'`."""
    safe = frame.reset_index(drop=True)
    for at, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(at, safe.iloc[:, at].astype(object).map(_as_text).to_numpy())
    # With RFC 4180's line ending, the writer also quotes a cell that holds a lone carriage return.
    return safe.set_axis([_as_text(name) for name in safe.columns], axis=1).to_csv(
        index=False, lineterminator="\r\n"
    )


def to_csv_parts(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """`to_csv` for millions of rows, a frame at a time. The columns' names must be plain words."""
    for number, frame in enumerate(frames):
        if number == 0:
            yield ",".join(frame.columns).encode() + b"\n"
        table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
        safe = pa.table([_safe_column(column) for column in table.columns], table.column_names)
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(safe, text, pyarrow.csv.WriteOptions(include_header=False))
        yield text.getvalue().to_pybytes()


def _safe_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Only text that is not plainly harmless is looked at cell by cell."""
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if not is_text or pc.all(pc.match_substring_regex(column, "^[0-9A-Za-z][ -~]*$")).as_py():
        return column
    return pa.chunked_array([[_as_text(cell) for cell in column.to_pylist()]], column.type)
