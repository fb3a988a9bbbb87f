"""CSV that a spreadsheet opens without running any of it."""

import re

import pandas as pd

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
