"""A model with a table of lifts applied to it. It has the interface that the model's lists come from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Matrix
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.heads import without
from sirea_audit.models.lists import StoredLists
from sirea_audit.models.protocol import ranked_lists
from sirea_audit.models.ranking import BLOCK_LISTS, RankingJob, catalogue_scores, rank
from sirea_audit.repairs.lifts import Basis, LiftTable, ListRows

#: A model that only recommends is asked for lists this many times as long, so that there is something to
#: lift.
DEPTH = 10


def repaired(table: LiftTable, name: str, model: Any, data: Dataset | None) -> Any:
    if isinstance(model, StoredLists):
        return replace(model, score=lifted_scores(table, saved_rows(model, data)))
    checked = CheckedModel(name, model)
    if gives_scores(checked):
        _require_basis(table, "score")
        return RepairedScorer(table, checked)
    return RepairedRecommender(table, checked, data)


def gives_scores(model: CheckedModel) -> bool:
    return model.scores_catalogue or model.scores_pairs


class _Repaired:
    def __init__(self, table: LiftTable, model: CheckedModel) -> None:
        self.table = table
        self.model = model
        self.doubts = model.doubts
        self.answers_in_words = model.answers_in_words
        self.known_users = getattr(model.model, "known_users", None)


class RepairedScorer(_Repaired):
    #: The last items that were asked for, and their categories. Each block of users comes with the same ones.
    _known: "tuple[pd.Index[str], Matrix] | None" = None

    def score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> FloatArray:
        """Minus infinity, which keeps an item off a list, stays so."""
        table, index = self.table, pd.Index(items)
        known = self._known
        if known is None or not index.equals(known[0]):
            known = self._known = index, table.membership(index)
        scores, membership = catalogue_scores(self.model, users, index), known[1]
        best: IntArray = np.empty((len(users), 0), dtype=np.intp)
        if table.fades:
            best = best_items(scores, table.depth)
        return np.asarray(scores + table.bonuses(users, best, membership) @ membership[:-1].T)


class RepairedRecommender(_Repaired):
    def __init__(self, table: LiftTable, model: CheckedModel, data: Dataset | None) -> None:
        super().__init__(table, model)
        self._seen = None if data is None else SeenItems(data)

    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        rows = recommended_rows(self.model, users, max(k, DEPTH * self.table.k), self._seen)
        return replace(rows, score=lifted_scores(self.table, rows)).frame(k).drop(columns="rank")


class SavedAsModel:
    """Saved lists that can be asked for, so that a flip can reach the lifts on top of them."""

    def __init__(self, lists: StoredLists) -> None:
        self._rows = saved_rows(lists, None).frame(len(lists.score)).drop(columns="rank")

    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        return self._rows[self._rows["user_id"].isin(users["user_id"])]


def top_lists(model: Any, data: Dataset, k: int) -> pd.DataFrame:
    """The list of every user whom the model knows."""
    if isinstance(model, StoredLists):
        return saved_rows(model, None).frame(k).drop(columns="score")
    checked = CheckedModel("repaired", model)
    users = data.users[~data.users["user_id"].isin(checked.unknown(data.users["user_id"]))]
    if not gives_scores(checked):
        return recommended_rows(checked, users, k, None).frame(k).drop(columns="score")
    job = RankingJob.prepare(data, users, data.test.iloc[:0])
    lists = rank(checked, job, depth=k, top=k).top_items
    return ranked_lists(users["user_id"], (job.items[row[row >= 0]] for row in lists))


class SeenItems:
    """Each user's training items, unless users come back to items."""

    def __init__(self, data: Dataset) -> None:
        self.users = pd.Index(data.users["user_id"])
        self.items = data.catalogue
        self.matrix = RankingJob.prepare(data, data.users, data.test.iloc[:0]).seen


def best_items(scores: FloatArray, length: int, hidden: tuple[IntArray, ...] | None = None) -> IntArray:
    """Each user's best items but for the `hidden` pairs, as the gate orders them, and then -1."""
    with without(scores, *(hidden or np.empty((2, 0), dtype=np.intp))) as shown:
        values, items = shown.head(min(length, scores.shape[1]))
    return np.where(values > -np.inf, items, -1)


def recommended_rows(
    model: CheckedModel, users: pd.DataFrame, depth: int, seen: SeenItems | None
) -> ListRows:
    blocks = (users.iloc[start : start + BLOCK_LISTS] for start in range(0, len(users), BLOCK_LISTS))
    lists = pd.concat([model.lists(block, depth) for block in blocks], ignore_index=True)
    user = pd.Index(users["user_id"]).get_indexer(pd.Index(lists["user_id"]))
    item, items = pd.factorize(lists["item_id"], sort=True)
    is_seen = np.zeros(len(lists), dtype=bool)
    if seen is not None:
        row, column = seen.users.get_indexer(pd.Index(lists["user_id"])), seen.items.get_indexer(items)[item]
        known = (row >= 0) & (column >= 0)
        if known.any():
            is_seen[known] = seen.matrix[row[known], column[known]]
    return ListRows(users, items, user, item, lists["score"].to_numpy(dtype=np.float64), is_seen)


def saved_rows(lists: StoredLists, data: Dataset | None) -> ListRows:
    users = pd.DataFrame({"user_id": lists.user.categories})
    if data is not None:
        users = users.merge(data.users, on="user_id", how="left")
    seen = np.zeros(len(lists.score), dtype=bool) if lists.in_training is None else lists.in_training
    user, item = (ids.codes.astype(np.intp) for ids in (lists.user, lists.item))
    return ListRows(users, lists.item.categories, user, item, lists.score, seen)


def lifted_scores(table: LiftTable, rows: ListRows) -> FloatArray:
    """Each row's new score. Ranks are dealt out again, so a list that keeps its order keeps its ranks."""
    if table.basis == "score" and len(rows.score):
        _require_basis(table, rows.basis)
    membership = table.membership(rows.items)
    bonuses = table.bonuses(rows.users, rows.head(rows.item, table.depth, -1), membership)
    row, category = membership[rows.item].nonzero()
    bonus = np.bincount(row, bonuses[rows.user[row], category], len(rows.item))
    lifted = rows.base(table.basis) + np.where(rows.seen, 0, bonus)
    if table.basis == "score":
        return lifted
    ranks = np.empty(len(lifted))
    ranks[np.lexsort((rows.position, -lifted, rows.user))] = rows.score[rows.order]
    return ranks


def _require_basis(table: LiftTable, basis: Basis) -> None:
    if table.basis != basis:
        raise InputError(
            f"this repair was fitted on a model's {table.basis}s, and this model gives {basis}s. Fit it "
            "again."
        )
