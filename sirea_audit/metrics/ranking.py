"""Per-user ranking metrics, from the positions of the held-out items alone.

Tied scores get the average over all their orders, in closed form (McSherry and Najork, 2008).
"""

import re
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError
from sirea_audit.metrics.relevance import is_relevant

METRICS = ("ndcg", "map", "mrr", "recall", "precision")
DISCOUNTS = ("standard", "jarvelin")
GAINS = ("rating", "count", "binary")

#: `above` for an item that is not on the user's list.
UNRANKED = -1


@dataclass(frozen=True)
class Ranks:
    """One entry a held-out item: its user's code, the items strictly ahead, and its tie's size."""

    user: IntArray
    above: IntArray
    tied: IntArray
    users: int


def positions(user: IntArray, scores: FloatArray) -> tuple[IntArray, IntArray]:
    """For each row of long-format lists: how many of its user's rows score higher, and how many equal."""
    rows = len(user)
    same_user = user[1:] == user[:-1]
    in_order = np.all((user[1:] > user[:-1]) | (same_user & (scores[1:] <= scores[:-1])))
    order = np.arange(rows) if in_order else np.lexsort((-scores, user))
    user, scores = user[order], scores[order]
    new_user = np.ones(rows, dtype=bool)
    new_user[1:] = user[1:] != user[:-1]
    new_tie = new_user.copy()
    new_tie[1:] |= scores[1:] != scores[:-1]
    tie_starts = np.flatnonzero(new_tie)
    tie = np.cumsum(new_tie) - 1
    above, tied = np.empty(rows, dtype=np.int64), np.empty(rows, dtype=np.int64)
    above[order] = tie_starts[tie] - np.flatnonzero(new_user)[np.cumsum(new_user) - 1]
    tied[order] = np.diff(tie_starts, append=rows)[tie]
    return above, tied


def _by_user_then_gain(user: IntArray, gain: FloatArray) -> IntArray:
    """As `lexsort` orders them, but for equal gains, in a fraction of its time."""
    levels = np.unique(gain)
    return np.argsort(user.astype(np.int64) * len(levels) - np.searchsorted(levels, gain))


def _ordinal(sorted_user: IntArray) -> IntArray:
    counts = np.bincount(sorted_user)
    return np.asarray(np.arange(len(sorted_user)) - np.repeat(counts.cumsum() - counts, counts))


def _running_sum(weights: FloatArray) -> FloatArray:
    return np.concatenate([[0.0], np.cumsum(weights)])


@dataclass(frozen=True)
class Metric:
    """A ranking metric cut at `k`, or over the whole list when `k` is `None`."""

    name: str = "ndcg"
    k: int | None = 10
    _: KW_ONLY
    discount: str = "standard"
    gain: str = "rating"

    def __post_init__(self) -> None:
        for what, value, allowed in (
            ("metric", self.name, METRICS),
            ("discount", self.discount, DISCOUNTS),
            ("gain", self.gain, GAINS),
        ):
            if value not in allowed:
                raise InputError(f"unknown {what} {value!r}. Use one of: {', '.join(allowed)}.")
        if self.k is not None and (not isinstance(self.k, int | np.integer) or not 1 <= self.k < 2**31):
            raise InputError(f"k is {self.k!r}, but a list's length must be a whole number of at least 1.")
        if self.name == "precision" and self.k is None:
            raise InputError("precision needs a list length. Write it as precision@10.")

    @classmethod
    def parse(cls, text: str, *, discount: str = "standard", gain: str = "rating") -> "Metric":
        match = re.fullmatch(r"([a-z]+)(?:@(\d+))?", str(text).strip().lower())
        if match is None:
            raise InputError(f"cannot read the metric {text!r}. Write it like ndcg@10, or ndcg for no cut.")
        return cls(match[1], int(match[2]) if match[2] else None, discount=discount, gain=gain)

    def __str__(self) -> str:
        return self.name if self.k is None else f"{self.name}@{self.k}"

    def gain_used(self, test: pd.DataFrame) -> str:
        """Test rows with no rating count 1 each."""
        return "binary" if self.gain == "rating" and "rating" not in test else self.gain

    def gains(self, test: pd.DataFrame) -> FloatArray:
        """What each test row is worth: nothing, if it says that the item is not relevant."""
        column = self.gain_used(test)
        if column == "binary":
            return is_relevant(test).astype(np.float64)
        if column not in test:
            raise InputError(
                f"gain={column!r} needs a {column!r} column in the test data, with a number in every row. "
                "Use gain='binary'."
            )
        gains = test[column].to_numpy(dtype=np.float64, na_value=np.nan)
        bad = ~np.isfinite(gains)
        if bad.any():
            first = test.iloc[int(bad.argmax())]
            raise InputError(
                f"the test {column} of user {first['user_id']!r}, item {first['item_id']!r} is "
                f"{first[column]} ({bad.sum():,} such rows). Give each a number, or delete these rows."
            )
        return np.where(is_relevant(test), np.maximum(gains, 0.0), 0.0)

    def per_user(self, ranks: Ranks, gains: FloatArray) -> FloatArray:
        """One value a user code. It is NaN for a user with nothing of positive gain to find."""
        relevant = gains > 0
        owner, gain = ranks.user[relevant], gains[relevant]
        wanted = np.bincount(owner, minlength=ranks.users)
        above, tied = ranks.above[relevant], ranks.tied[relevant]
        longest = int(max((above + tied).max(initial=1), wanted.max(initial=1)))
        cut = min(self.k or longest, longest)
        is_hit = (above != UNRANKED) & (above < cut)
        user, above, tied = owner[is_hit], above[is_hit], tied[is_hit]
        last = np.minimum(above + tied, cut)

        def total(codes: IntArray, values: FloatArray) -> FloatArray:
            return np.bincount(codes, weights=values, minlength=ranks.users).astype(np.float64)

        best: FloatArray = np.minimum(wanted, cut).astype(np.float64)
        if self.name == "ndcg":
            weights = self._discounts(cut)
            sums = _running_sum(weights)
            value = total(user, gain[is_hit] * (sums[last] - sums[above]) / tied)
            order = _by_user_then_gain(owner, gain)
            ideal = np.append(weights, 0.0)[np.minimum(_ordinal(owner[order]), cut)]
            best = total(owner[order], gain[order] * ideal)
        elif self.name in ("recall", "precision"):
            value = total(user, (last - above) / tied)
            if self.name == "precision":
                best = np.where(wanted > 0, float(self.k or 0), 0.0)
        else:
            earlier, together = positions(user, -above.astype(np.float64))
            if self.name == "map":
                value = total(user, _expected_precision(above, tied, last, earlier, together))
            else:
                first = earlier == 0
                reciprocal = _expected_reciprocal_rank(
                    above[first], tied[first], last[first], together[first]
                )
                value, best = total(user[first], reciprocal / together[first]), np.minimum(best, 1.0)
        return np.minimum(value / np.where(best > 0, best, np.nan), 1.0)

    def _discounts(self, length: int) -> FloatArray:
        rank = np.arange(1, length + 1)
        return 1 / (np.log2(rank + 1) if self.discount == "standard" else np.log2(np.maximum(rank, 2)))


def _harmonic(above: IntArray, last: IntArray) -> FloatArray:
    """The sum of 1 / rank over the ranks after `above`, up to `last`."""
    sums = _running_sum(1 / np.arange(1, last.max(initial=0) + 1))
    return sums[last] - sums[above]


def _expected_precision(
    above: IntArray, tied: IntArray, last: IntArray, earlier: IntArray, together: IntArray
) -> FloatArray:
    """Precision at a relevant item, averaged over its ranks in a tie of `together` relevant items."""
    harmonic = _harmonic(above, last)
    density = (together - 1) / np.maximum(tied - 1, 1)
    return np.asarray(((earlier + 1) * harmonic + density * (last - above - (above + 1) * harmonic)) / tied)


def _expected_reciprocal_rank(
    above: IntArray, tied: IntArray, last: IntArray, together: IntArray
) -> FloatArray:
    """1 / rank of the first of `together` relevant items that lie anywhere in a tie."""
    expected = _harmonic(above, last) / tied
    for row in np.flatnonzero(together > 1):
        n, r = int(tied[row]), int(together[row])
        position = np.arange(1, min(last[row] - above[row], n - r + 1) + 1)
        chance = np.exp(_log_choose(n - position, r - 1) - _log_choose(n, r))
        expected[row] = np.sum(chance / (above[row] + position))
    return expected


def _log_choose(n: IntArray | int, r: int) -> FloatArray:
    return np.asarray(special.gammaln(n + 1) - special.gammaln(r + 1) - special.gammaln(n - r + 1))
