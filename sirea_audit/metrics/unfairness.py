"""Yao and Huang's (2017) four measures of unfairness in predicted ratings."""

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray


def rating_unfairness(group: IntArray, item: IntArray, error: FloatArray, groups: int) -> pd.DataFrame:
    """One row a group, set against all the others, from each test rating's `error`: predicted less actual.

    Each measure compares the two sides' mean errors item by item, over the `items` that both have rated.
    """
    cells = pd.Series(error).groupby([group, item]).agg(["sum", "count"])
    others = cells.groupby(level=1).transform("sum") - cells
    shared = others["count"] > 0
    own, rest = (side["sum"][shared] / side["count"][shared] for side in (cells, others))
    differences = {
        "value": own - rest,
        "absolute": own.abs() - rest.abs(),
        "underestimation": own.clip(upper=0) - rest.clip(upper=0),
        "overestimation": own.clip(lower=0) - rest.clip(lower=0),
    }
    by_group, everyone = pd.DataFrame(differences).abs().groupby(level=0), np.arange(groups)
    return by_group.mean().reindex(everyone).assign(items=by_group.size().reindex(everyone, fill_value=0))
