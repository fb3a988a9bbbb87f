"""How far two ranked lists agree. A list is a row of items' positions in the catalogue."""

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray

#: A rank with no item.
EMPTY = -1
#: The first ten ranks carry 86% of the weight.
PERSISTENCE = 0.9


def outside_codes(item_ids: "pd.Index[str]") -> IntArray:
    """Codes below `EMPTY` for items outside the catalogue, which are the same in every process."""
    return np.asarray(
        EMPTY - 1 - (pd.util.hash_array(item_ids.to_numpy(dtype=object)) >> 34).astype(np.int64)
    )


def replaceable(candidates: IntArray, length: int) -> float:
    """The mean fraction of a list that its other candidates could replace."""
    return float(np.clip(candidates / length - 1, 0, 1).mean())


def overlap(first: IntArray, second: IntArray) -> FloatArray:
    """The items that two lists share, as a fraction of the longer. Equal lists score 1, even if empty."""
    row, _ = _shared(first, second)
    length = _length(first, second)
    return np.where(length > 0, np.bincount(row, minlength=len(first)) / np.maximum(length, 1), 1.0)


def rank_biased_overlap(first: IntArray, second: IntArray) -> FloatArray:
    """Webber, Moffat and Zobel's (2010) extrapolated RBO, at the depth of the longer list.

    The ranks that a shorter list leaves empty disagree. Their extrapolation for uneven lists would call a
    list that was cut short identical to the whole.
    """
    rows, width = first.shape
    row, depth_shared = _shared(first, second)
    joined = np.bincount(row * width + depth_shared, minlength=rows * width).reshape(rows, width)
    depth, length = np.arange(1, width + 1), _length(first, second)[:, None]
    weight = PERSISTENCE ** (depth - 1) * ((1 - PERSISTENCE) * (depth < length) + (depth == length))
    # Summing the disagreement keeps equal lists at exactly 1.
    disagreement: FloatArray = np.sum(weight * (1 - joined.cumsum(axis=1) / depth), axis=1)
    return np.clip(1 - disagreement, 0, 1)


AGREEMENTS = {"overlap": overlap, "rbo": rank_biased_overlap}


def _length(first: IntArray, second: IntArray) -> IntArray:
    return np.asarray(np.maximum(np.sum(first != EMPTY, axis=1), np.sum(second != EMPTY, axis=1)))


def _shared(first: IntArray, second: IntArray) -> tuple[IntArray, IntArray]:
    """For each item on both of a row's lists: the row, and the later of its two ranks, from 0."""
    both = np.concatenate([first, second], axis=1)
    order = np.argsort(both, axis=1)
    items, rank = np.take_along_axis(both, order, axis=1), order % first.shape[1]
    row, at = np.nonzero((items[:, 1:] == items[:, :-1]) & (items[:, 1:] != EMPTY))
    return row, np.maximum(rank[row, at], rank[row, at + 1])
