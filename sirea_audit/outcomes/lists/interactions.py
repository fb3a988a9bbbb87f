"""A data set's interactions as integer codes, which are cheap to split, count and send to a worker."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.coded_ids import coded_ids
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError, user_examples

_PAIR = ["user_id", "item_id"]


@dataclass(frozen=True, eq=False)
class CodedInteractions:
    """The training rows and then the test rows. `header` is the data set with no interactions."""

    header: Dataset
    items: "pd.Index[str]"
    user: IntArray
    item: IntArray
    values: pd.DataFrame
    training_rows: int

    @classmethod
    def of(cls, data: Dataset, other_items: Iterable[str] = ()) -> "CodedInteractions":
        users = pd.Index(data.users["user_id"])
        items = data.catalogue
        unseen = sorted(set(other_items).difference(items))
        if unseen:
            items = items.append(pd.Index(unseen, dtype=object))
        parts = [data.train, data.test] if len(data.train) else [data.test]
        user, item = (
            np.concatenate([coded_ids(data, column, part).positions_in(index) for part in ("train", "test")])
            for column, index in (("user_id", users), ("item_id", items))
        )
        if (user < 0).any():
            strangers = pd.concat([part["user_id"] for part in parts])[user < 0].unique()
            raise InputError(
                f"{data.name}: users {user_examples(strangers)} have "
                "interactions but no row among the users. "
                "Build the data set again with Dataset(train, test, users), which adds and counts them."
            )
        values = pd.concat([part.drop(columns=_PAIR) for part in parts], ignore_index=True)
        header = replace(data, train=data.train.iloc[:0].copy(), test=data.test.iloc[:0].copy())
        return cls(header, items, user.astype(np.int32), item.astype(np.int32), values, len(data.train))

    @property
    def users(self) -> pd.DataFrame:
        return self.header.users

    @property
    def pair(self) -> IntArray:
        return self.user.astype(np.int64) * len(self.items) + self.item

    def frame(self, rows: IntArray | BoolArray) -> pd.DataFrame:
        """These rows as a `Dataset` holds them, with the columns that all of them have."""
        ids = {
            "user_id": self.users["user_id"].to_numpy()[self.user[rows]],
            "item_id": self.items.to_numpy()[self.item[rows]],
        }
        values = self.values.iloc[rows].dropna(axis="columns").infer_objects().reset_index(drop=True)
        return pd.concat([pd.DataFrame(ids), values], axis="columns")

    def matrix(self, rows: BoolArray | slice) -> "sparse.csr_array[np.bool_]":
        """Who has which item, in these rows."""
        user, item = self.user[rows], self.item[rows]
        shape = len(self.users), len(self.items)
        return sparse.csr_array((np.ones(len(user), dtype=bool), (user, item)), shape=shape)
