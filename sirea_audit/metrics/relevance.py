"""Which held-out rows a list should find."""

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray

#: A copy of `liked` that the reader adds where `liked` says more than the rating beside it does.
RELEVANT = "relevant"


def is_relevant(rows: pd.DataFrame) -> BoolArray:
    """False for a row that is rated 0 or less or, where there is no rating, is not liked or never played."""
    relevant = np.ones(len(rows), dtype=bool)
    for column in (RELEVANT, "rating") if "rating" in rows else (RELEVANT, "liked", "count"):
        if column in rows:
            relevant &= ~(rows[column].to_numpy(dtype=np.float64, na_value=np.nan) <= 0)
    return relevant
