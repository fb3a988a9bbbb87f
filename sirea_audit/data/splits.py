"""Splitting interactions into a training and a test part."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.errors import InputError, require_count

SPLITS = ("random", "time", "last")


@dataclass(frozen=True)
class Split:
    """`test_share` is for "random" and "time", `held_out` for "last", and `seed` for "random"."""

    kind: str = "random"
    test_share: float = 0.2
    held_out: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.kind not in SPLITS:
            raise InputError(f"unknown split {self.kind!r}. Use one of: {', '.join(SPLITS)}.")
        if not 0 < self.test_share < 1:
            raise InputError(f"test_share is {self.test_share!r}. Give a share between 0 and 1, such as 0.2.")
        require_count("held_out", self.held_out)
        if self.kind == "last" and self.test_share != Split.test_share:
            raise InputError("split='last' holds out a number of items, not a share. Give held_out.")
        if self.kind != "last" and self.held_out != Split.held_out:
            raise InputError(f"held_out is for split='last', not {self.kind!r}. Give test_share.")

    def test_rows(self, rows: pd.DataFrame, *, keep_repeats: bool) -> tuple[BoolArray, str]:
        """Which rows are held out, and a sentence that says so."""
        if self.kind == "time":
            return _latest(rows, self.test_share)
        if self.kind == "last":
            note = f"Each user's last {self.held_out:,} items are held out, unless the user has no more."
            return _last_of_each(rows, self.held_out, keep_repeats=keep_repeats), note
        note = f"{self.test_share:.0%} of the rows are held out at random, with seed {self.seed}."
        return _at_random(rows, self.test_share, self.seed), note


def _pairs(rows: pd.DataFrame) -> IntArray:
    """A number for each user and item, in the order in which they first occur."""
    return np.asarray(rows.groupby(["user_id", "item_id"], sort=False).ngroup().to_numpy())


def _at_random(rows: pd.DataFrame, share: float, seed: int) -> BoolArray:
    """A pair's repeated rows all land on one side."""
    pair = _pairs(rows)
    pairs = int(pair.max(initial=-1)) + 1
    held_out = round(pairs * share)
    if not 0 < held_out < pairs:
        raise InputError(
            f"{pairs:,} user-item pairs are too few to hold out {share:.0%} of them. Give more data."
        )
    return np.asarray((np.random.default_rng(seed).permutation(pairs) < held_out)[pair])


def _latest(rows: pd.DataFrame, share: float) -> tuple[BoolArray, str]:
    """Rows of one moment stay together, so the cut is at the moment that comes nearest to the share."""
    time = rows["timestamp"].to_numpy()
    moments, before = np.unique(np.sort(time), return_index=True)
    if len(moments) < 2:
        raise InputError("every row has the same timestamp, so none is later. Use split='random'.")
    cut = moments[1:][np.abs(before[1:] - (1 - share) * len(time)).argmin()]
    later = np.asarray(time >= cut)
    moment = pd.to_datetime(cut, unit="s", errors="coerce")
    return later, f"The rows from {moment} UTC on, which are {later.mean():.0%} of all, are held out."


def _last_of_each(rows: pd.DataFrame, count: int, *, keep_repeats: bool) -> BoolArray:
    """Unless repeats are kept, an item stands where the user first had it. Ties keep the file's order."""
    order = np.argsort(
        rows["timestamp"].to_numpy() if "timestamp" in rows else np.zeros(len(rows)), kind="stable"
    )
    unit = np.arange(len(rows)) if keep_repeats else _pairs(rows.iloc[order])
    user = pd.factorize(rows["user_id"])[0][order][np.unique(unit, return_index=True)[1]]
    from_end = pd.Series(user).groupby(user).cumcount(ascending=False).to_numpy()
    held = np.empty(len(rows), dtype=bool)
    held[order] = ((from_end < count) & (np.bincount(user)[user] > count))[unit]
    if not held.any():
        raise InputError(f"no user has more than {count:,} items, so none can be held out. Lower held_out.")
    return held
