"""What one model showed each user, by category."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Categories, Matrix
from sirea_audit.errors import InputError
from sirea_audit.metrics.agreement import EMPTY

#: How much an item's exposure counts: by its rank, or alike at every rank, as in a grid.
Attention: TypeAlias = Literal["rank", "flat"]


def require_attention(attention: object) -> Attention:
    if attention == "rank":
        return "rank"
    if attention == "flat":
        return "flat"
    raise InputError(f"attention is {attention!r}. Use 'rank', or 'flat' to weigh all ranks alike.")


def rank_weights(ranks: FloatArray | IntArray, attention: Attention = "rank") -> FloatArray:
    """The attention that each rank gets, counting from 1: 1 / log₂(rank + 1), as in nDCG."""
    return np.ones(len(ranks)) if attention == "flat" else 1 / np.log2(ranks + 1.0)


@dataclass(frozen=True, eq=False)
class RankedLists:
    """A row of item codes a list, the best first, with -1 at an empty rank. A `user` may have several."""

    user: IntArray
    items: IntArray


@dataclass(frozen=True, eq=False)
class Shown:
    """What one model showed. Each array has a row a user.

    `shares` is the fraction of the user's attention that goes to each category, `filled` the fraction that
    goes to any item, and `labelled` to an item that has a category. `tested` users were due a list.
    """

    categories: Categories
    shares: Matrix
    tested: BoolArray
    filled: FloatArray
    labelled: FloatArray
    lists: RankedLists | None = None

    @classmethod
    def of(
        cls, categories: Categories, user: IntArray, item: IntArray, weight: FloatArray, total: FloatArray
    ) -> "Shown":
        """From the user, the item and the weight of each filled rank, and each user's weight in all."""
        share = weight / total[user]
        by_item = sparse.csr_array((share, (user, item)), shape=(len(total), categories.matrix.shape[0]))
        shares = sparse.csr_array(by_item @ categories.matrix)
        # A sum of fractions may round to just over 1.
        np.minimum(shares.data, 1, out=shares.data)
        filled, labelled = (
            np.minimum(np.bincount(user, part, len(total)), 1.0)
            for part in (share, share * categories.labelled[item])
        )
        return cls(categories, shares, total > 0, filled, labelled)

    @classmethod
    def of_lists(
        cls, categories: Categories, user: IntArray, lists: IntArray, users: int, attention: Attention
    ) -> "Shown":
        """From a row of item codes a list, with -1 where a rank is empty. A user may have several."""
        weights = rank_weights(np.arange(1, lists.shape[1] + 1), attention)
        row, rank = np.nonzero(lists != EMPTY)
        total = np.bincount(user, minlength=users) * weights.sum()
        widened, item = categories.widened(lists[row, rank])
        shown = cls.of(widened, user[row], item, weights[rank], total)
        categories = replace(categories, lacks_items=widened.lacks_items)
        return replace(shown, categories=categories, lists=RankedLists(user, lists))

    @classmethod
    def of_history(cls, categories: Categories, seen: "sparse.csr_array[np.bool_]") -> "Shown":
        user, item = seen.nonzero()
        return cls.of(categories, user, item, np.ones(len(user)), np.diff(seen.indptr).astype(np.float64))
