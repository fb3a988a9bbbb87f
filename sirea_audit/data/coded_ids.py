"""A data set's ids as codes, made once. Looking up each row's text would take a tenth of every audit."""

from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import IntArray
from sirea_audit.data.dataset import Dataset


class CodedIds:
    """`ids` is a copy of the column, by which to tell whether it has since been changed in place."""

    def __init__(self, ids: "pd.Series[str]") -> None:
        self.ids = ids.copy()
        codes, distinct = pd.factorize(ids, use_na_sentinel=False)
        self._codes = codes.astype(np.int32)
        self.distinct = pd.Index(distinct, dtype=object)

    def positions_in(self, index: "pd.Index[str]") -> IntArray:
        """That of each row's id, or -1."""
        return np.asarray(index.get_indexer(self.distinct).take(self._codes))

    def rows_of(self, index: "pd.Index[str]") -> IntArray:
        """How many rows have each of these ids."""
        return np.bincount(self.positions_in(index) + 1, minlength=len(index) + 1)[1:]


_CODED: WeakKeyDictionary[Dataset, dict[tuple[str, str], CodedIds]] = WeakKeyDictionary()


def coded_ids(data: Dataset, column: str, table: Literal["train", "test"] = "train") -> CodedIds:
    ids = getattr(data, table)[column]
    known = _CODED.setdefault(data, {})
    if (table, column) not in known or not known[table, column].ids.equals(ids):
        known[table, column] = CodedIds(ids)
    return known[table, column]


def training_items(data: Dataset, users: "pd.Index[str]") -> "sparse.csr_array[np.bool_]":
    """Which items of the catalogue each of these users has in the training rows."""
    user = coded_ids(data, "user_id").positions_in(users)
    item = coded_ids(data, "item_id").positions_in(data.catalogue)[user >= 0]
    marks = np.ones(len(item), dtype=bool)
    return sparse.csr_array((marks, (user[user >= 0], item)), shape=(len(users), len(data.catalogue)))
