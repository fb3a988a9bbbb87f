"""Splitting interactions into a training and a test part."""

import numpy as np
import pandas as pd

from sirea_audit.errors import InputError


def random_split(
    interactions: pd.DataFrame, *, test_share: float = 0.2, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Hold out a share of the user-item pairs. A pair's repeated rows all land on one side."""
    if not 0 < test_share < 1:
        raise InputError(f"test_share is {test_share!r}. Give a share between 0 and 1, such as 0.2.")
    pair = interactions.groupby(["user_id", "item_id"], sort=False).ngroup().to_numpy()
    pairs = int(pair.max(initial=-1)) + 1
    held_out = round(pairs * test_share)
    if not 0 < held_out < pairs:
        raise InputError(
            f"{pairs:,} user-item pairs are too few to hold out {test_share:.0%} of them. Give more data."
        )
    in_test = (np.random.default_rng(seed).permutation(pairs) < held_out)[pair]
    return interactions[~in_test].reset_index(drop=True), interactions[in_test].reset_index(drop=True)
