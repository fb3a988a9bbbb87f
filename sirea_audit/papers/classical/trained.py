"""One of the paper's algorithms, trained, behind the model protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lenskit.basic import BiasModel
from lenskit.data import Dataset, ItemList, RecQuery, from_interactions_df

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError
from sirea_audit.papers.classical.bulk import Neighbours
from sirea_audit.papers.classical.components import trained_scorer

FALLBACK_DAMPING = 5


def train(name: str, rows: pd.DataFrame, seed: int) -> "TrainedClassical":
    variant = name.partition("-")[2]
    column = "rating" if name == "Mean" else {"E": "rating", "C": "count", "CS": "count"}.get(variant)
    if rows.empty or (column is not None and column not in rows):
        lack = "there are no training rows" if rows.empty else f"the training rows have no {column}"
        raise InputError(f"{name} cannot be trained: {lack}. Give it that, or choose another algorithm.")
    user, users = pd.factorize(rows["user_id"], sort=True)
    item, items = pd.factorize(rows["item_id"], sort=True)
    value = 1.0 if column is None else rows[column].to_numpy(dtype=np.float64)
    coded = pd.DataFrame({"user_id": user, "item_id": item, "rating": value})
    pairs = coded.groupby(["user_id", "item_id"], as_index=False).agg("sum" if column == "count" else "last")
    if column == "count":
        if not (pairs["rating"] > 0).all():
            raise InputError(
                f"{name} takes the log of each count, and some are not above 0. Delete those rows."
            )
        pairs["rating"] = np.log1p(pairs["rating"])
    data = from_interactions_df(pairs)
    baseline = BiasModel.learn(data, FALLBACK_DAMPING) if column == "rating" else None
    scorer = trained_scorer(name, data, seed)
    return TrainedClassical(
        name, pd.Index(users), pd.Index(items), scorer, data, baseline, Neighbours.of(scorer, data)
    )


@dataclass(frozen=True, eq=False, repr=False)
class TrainedClassical:
    """A pair that LensKit cannot score is on no list. Asked for alone, it gets the bias baseline, or 0."""

    name: str
    known_users: "pd.Index[str]"
    _items: "pd.Index[str]"
    _scorer: Any
    _data: Dataset
    _baseline: BiasModel | None
    _neighbours: Neighbours | None

    def score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> FloatArray:
        user = self.known_users.get_indexer(pd.Index(users["user_id"]))
        item = self._items.get_indexer(pd.Index(items))
        # The spare last column is where the items that the model lacks are looked up.
        scores = np.full((len(user), len(self._items) + 1), np.nan, dtype=np.float32)
        known = np.flatnonzero(user >= 0)
        everything = self._item_list(np.arange(len(self._items)))
        if self._neighbours is not None:
            scores[known, :-1] = self._neighbours.rows(user[known])
        elif self.name in ("Pop", "Mean"):
            scores[known, :-1] = self._ask(0, everything)
        else:
            for row in known:
                scores[row, :-1] = self._ask(user[row], everything)
        scores[np.isnan(scores)] = -np.inf
        return scores.take(item, axis=1)

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        user = self.known_users.get_indexer(pd.Index(pairs["user_id"]))
        item = self._items.get_indexer(pd.Index(pairs["item_id"]))
        scores = np.full(len(pairs), np.nan)
        known = np.flatnonzero((user >= 0) & (item >= 0))
        if self._neighbours is not None:
            scores[known] = self._neighbours.pairs(user[known], item[known])
        else:
            for positions in pd.Series(known).groupby(user[known]).indices.values():
                rows = known[positions]
                items, back = np.unique(item[rows], return_inverse=True)
                scores[rows] = self._ask(user[rows[0]], self._item_list(items))[back]
        return np.where(np.isnan(scores), self._fallback(user, item), scores)

    def _item_list(self, item: IntArray) -> ItemList:
        return ItemList(item_nums=item.astype(np.int32), vocabulary=self._data.items)

    def _ask(self, user: int, items: ItemList) -> FloatArray:
        if self.name == "Pop":
            return np.asarray(self._scorer(items).scores())
        history = self._data.user_row(user_num=int(user)) if self.name.startswith("II") else None
        return np.asarray(self._scorer(RecQuery(user_id=int(user), history_items=history), items).scores())

    def _fallback(self, user: IntArray, item: IntArray) -> FloatArray:
        model = self._baseline
        if model is None or model.user_biases is None or model.item_biases is None:
            return np.zeros(len(user))
        biases = np.append(model.user_biases, 0)[user] + np.append(model.item_biases, 0)[item]
        return np.asarray(model.global_bias + biases)
