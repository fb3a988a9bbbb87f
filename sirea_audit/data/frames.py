"""Frames that callers give: those of other libraries, and those with lists in their cells."""

from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa


@runtime_checkable
class ArrowStream(Protocol):
    """A frame with the Arrow stream interface, such as those of Polars, pyarrow and DuckDB."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def holds_lists(column: pd.Series, kinds: tuple[type, ...] = (list, set, dict, np.ndarray)) -> bool:
    """Whether some cell is of these kinds. The default ones are those that cannot be hashed."""
    is_mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith(("mixed", "unknown"))
    return is_mixed and any(isinstance(cell, kinds) for cell in column)


def as_dataframe(frame: object) -> pd.DataFrame:
    """A frame of another library as pandas's, with nothing cleaned. Any other value stays as it is."""
    if isinstance(frame, ArrowStream) and not isinstance(frame, pd.DataFrame | pd.Series):
        frame = pa.table(frame).to_pandas()
    return cast(pd.DataFrame, frame)


def hashable(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its lists as text, so that pandas can hash and compare its rows."""
    nested = [name for name in frame if holds_lists(frame[name])]
    return frame.assign(**{str(name): frame[name].map(_spelled, na_action="ignore") for name in nested})


def _spelled(cell: object) -> str:
    return repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)
