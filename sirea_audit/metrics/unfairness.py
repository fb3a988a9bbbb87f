"""Yao and Huang's (2017) four measures of unfairness in predicted ratings."""

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray


def rating_unfairness(group: IntArray, item: IntArray, error: FloatArray, groups: int) -> pd.DataFrame:
    """One row a group, set against all the others, from each test rating's `error`: predicted less actual.

    Each measure compares the two sides' mean errors item by item, over the `items` that both have rated.
    """
    items = int(item.max(initial=0)) + 1
    cells, cell = np.unique(group.astype(np.int64) * items + item, return_inverse=True)
    owner, rated = np.divmod(cells, items)
    sums, counts = np.bincount(cell, error), np.bincount(cell)
    other_sums, others = np.bincount(item, error)[rated] - sums, np.bincount(item)[rated] - counts
    shared = (others > 0) & (owner >= 0) & (owner < groups)
    of_group, rest, owner = sums[shared] / counts[shared], other_sums[shared] / others[shared], owner[shared]
    differences = {
        "value": of_group - rest,
        "absolute": np.abs(of_group) - np.abs(rest),
        "underestimation": of_group.clip(max=0) - rest.clip(max=0),
        "overestimation": of_group.clip(min=0) - rest.clip(min=0),
    }
    sizes = np.bincount(owner, minlength=groups)
    means = {
        name: np.bincount(owner, np.abs(values), groups) / np.where(sizes, sizes, np.nan)
        for name, values in differences.items()
    }
    return pd.DataFrame(means | {"items": sizes})
