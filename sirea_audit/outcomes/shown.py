"""What one model showed each user, by category."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Categories, Matrix
from sirea_audit.data.dataset import Dataset
from sirea_audit.metrics.agreement import EMPTY


@dataclass(frozen=True, eq=False)
class Shown:
    """What one model showed. Each array has a row a user.

    `shares` is the fraction of the user's places that carry each category, `filled` the fraction that hold
    an item, and `labelled` the fraction whose item has a category. `tested` users were due a list.
    """

    categories: Categories
    shares: Matrix
    tested: BoolArray
    filled: FloatArray
    labelled: FloatArray

    @classmethod
    def of(cls, categories: Categories, user: IntArray, item: IntArray, places: IntArray) -> "Shown":
        """From the user and the item of each filled place, and each user's number of places."""
        filled, labelled = (
            np.bincount(user, weights, len(places)) / np.maximum(places, 1)
            for weights in (None, categories.labelled[item])
        )
        return cls(categories, categories.shares(user, item, places), places > 0, filled, labelled)

    @classmethod
    def of_lists(cls, categories: Categories, user: IntArray, lists: IntArray, users: int) -> "Shown":
        """From a row of item codes a list, with -1 where a rank is empty. A user may have several."""
        row, rank = np.nonzero(lists != EMPTY)
        places = np.bincount(user, minlength=users) * lists.shape[1]
        widened, item = categories.widened(lists[row, rank])
        return replace(cls.of(widened, user[row], item, places), categories=categories)

    @classmethod
    def of_history(cls, categories: Categories, seen: "sparse.csr_array[np.bool_]") -> "Shown":
        user, item = seen.nonzero()
        return cls.of(categories, user, item, np.diff(seen.indptr))

    @classmethod
    def of_training(cls, categories: Categories, data: Dataset, users: "pd.Index[str]") -> "Shown":
        """The history of these users. The categories are those of the data's catalogue."""
        user = users.get_indexer(pd.Index(data.train["user_id"]))
        item = data.catalogue.get_indexer(pd.Index(data.train["item_id"]))[user >= 0]
        marks, shape = np.ones(len(item), dtype=bool), (len(users), len(data.catalogue))
        return cls.of_history(categories, sparse.csr_array((marks, (user[user >= 0], item)), shape=shape))
