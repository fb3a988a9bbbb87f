"""The rows that a model is asked about."""

import pandas as pd
from numpy.typing import ArrayLike

from sirea_audit.arrays import IntArray


def build_pairs(users: pd.DataFrame, user: IntArray, item_ids: ArrayLike) -> pd.DataFrame:
    """One row an item id, with the columns of the user at that position."""
    pairs = users.take(user)
    pairs.index = pd.RangeIndex(len(pairs))
    pairs.insert(1, "item_id", item_ids)  # type: ignore[arg-type]
    return pairs
