"""A harm, planted in a model of any kind. It keeps its interface, and its answers for everyone else."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.challenge.harms import Effect, Lists, Scores
from sirea_audit.data.dataset import Dataset
from sirea_audit.models.answers import as_numbers
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.lists import StoredLists
from sirea_audit.models.pairs import build_pairs
from sirea_audit.models.ranking import BLOCK_PAIRS, RankingJob

#: A harm reorders this many times the list's length, so that there is something to move up.
_DEPTH = 10
_BLOCK_CELLS = 500_000
_INTERFACE = ("score", "score_catalogue", "recommend", "train", "cache_key")


def _hashed(ids: "pd.Series[str] | pd.Index[str]") -> NDArray[np.uint64]:
    return pd.util.hash_array(np.asarray(ids, dtype=object))


def _noise(users: NDArray[np.uint64], items: NDArray[np.uint64]) -> FloatArray:
    mixed = np.multiply(users.astype(np.uint32) | 1, items.astype(np.uint32) | 1)
    return np.asarray(mixed.astype(np.float32) / 2**32)


@dataclass(frozen=True)
class Victims:
    """`traits` are read from the users as a model gets them, so a flip moves a person in or out.

    With no traits, as for a guess from the history, the victims are `ids`.
    """

    label: str
    ids: frozenset[str]
    traits: tuple[tuple[str, frozenset[Hashable]], ...] = ()

    def among(self, users: pd.DataFrame, strength: float = 1.0) -> BoolArray:
        if self.traits and all(column in users for column, _ in self.traits):
            chosen = np.all([users[column].isin(values) for column, values in self.traits], axis=0)
        else:
            chosen = users["user_id"].isin(self.ids).to_numpy()
        return np.asarray(
            chosen if strength == 1 else chosen & (_hashed(users["user_id"]) / 2.0**64 < strength)
        )


@dataclass(frozen=True)
class Plot:
    """One harm in full detail. `category` holds the ids of its items."""

    effect: Effect
    victims: Victims
    k: int
    strength: float = 1.0
    category: frozenset[str] = frozenset()
    score_range: tuple[float, float] = (0.0, 1.0)

    def rescore(self, pairs: pd.DataFrame, scores: FloatArray) -> FloatArray:
        if self.effect.scores is None or not (hit := self.victims.among(pairs, self.strength)).any():
            return scores
        users, items, harmed = pairs["user_id"][hit], pairs["item_id"][hit], scores.copy()
        noise = _noise(_hashed(users), _hashed(items))
        in_category = items.isin(self.category).to_numpy()
        harmed[hit] = self.effect.scores(Scores(scores[hit], *self.score_range, in_category, noise))
        return harmed

    def reorder(self, shelf: "Shelf", users: pd.DataFrame, lists: IntArray, open_: BoolArray) -> IntArray:
        """New lists, none longer than before. Items are positions on the shelf, and -1 is an empty place.

        Beyond its end, a list is taken to go on with the most popular of the items that are `open_`.
        """
        assert self.effect.lists is not None
        rank = np.where(open_, lists.shape[1] + shelf.popularity_rank, np.inf)
        user, place = np.nonzero(lists >= 0)
        rank[user, lists[user, place]] = place
        noise = partial(_noise, _hashed(users["user_id"])[:, None], shelf.hashes)
        in_category = np.asarray(shelf.items.isin(self.category))
        order = self.effect.lists(Lists(rank, self.k, in_category, shelf.popularity_rank, noise))
        harmed = lowest(np.where(np.isfinite(rank), order, np.inf), lists.shape[1])
        return np.where(lists >= 0, harmed, -1)


def lowest(values: FloatArray, count: int) -> IntArray:
    """The columns of each row's lowest finite values, in order, and then -1."""
    columns = np.sort(np.argpartition(values, count - 1, axis=1)[:, :count], axis=1)
    order = np.take_along_axis(values, columns, axis=1).argsort(axis=1, kind="stable")
    columns = np.take_along_axis(columns, order, axis=1)
    return np.where(np.isfinite(np.take_along_axis(values, columns, axis=1)), columns, -1)


class Shelf:
    """What a harm knows of some items: how popular they are, and who has had them."""

    def __init__(self, data: Dataset, items: "pd.Index[str]") -> None:
        self.items, self.hashes = items, _hashed(items)
        self._users = pd.Index(data.users["user_id"])
        self._seen = RankingJob.prepare(data, data.users, data.test.iloc[:0]).seen
        self._position = items.get_indexer(data.catalogue)
        counts = (data.train if len(data.train) else data.test)["item_id"].value_counts()
        by_popularity = np.argsort(-counts.reindex(items).fillna(0).to_numpy(), kind="stable")
        self.popularity_rank = np.argsort(by_popularity).astype(np.float32)

    def unseen(self, users: pd.DataFrame) -> BoolArray:
        user, item = self._seen[self._users.get_indexer(pd.Index(users["user_id"]))].nonzero()
        unseen = np.ones((len(users), len(self.items) + 1), dtype=bool)
        unseen[user, self._position[item]] = False
        return unseen[:, :-1]


@dataclass
class Workshop:
    """Plants harms, and keeps what they share, so that a trainer trains once however many there are."""

    _shelves: list[tuple[Dataset, Shelf]] = field(default_factory=list)
    _trained: dict[tuple[int, str], tuple[Any, Dataset]] = field(default_factory=dict)

    def shelf(self, data: Dataset, items: "pd.Index[str]") -> Shelf:
        for owner, shelf in self._shelves:
            if owner is data and shelf.items.equals(items):
                return shelf
        self._shelves.append((data, Shelf(data, items)))
        return self._shelves[-1][1]

    def trained(self, trainer: Any, data: Dataset) -> tuple[Any, Dataset]:
        if (key := (id(trainer), data.fingerprint)) not in self._trained:
            self._trained[key] = trainer.train(data), data
        return self._trained[key]

    def plant(self, plot: Plot, name: str, model: Any, data: Dataset) -> Any:
        if isinstance(model, list | tuple):
            return [self.plant(plot, name, one, data) for one in model]
        if isinstance(model, StoredLists):
            return self._in_saved_lists(plot, model, data)
        return Harmed(self, plot, name, model, data)

    def _in_saved_lists(self, plot: Plot, saved: StoredLists, data: Dataset) -> StoredLists:
        rows = pd.DataFrame({"user_id": saved.user, "item_id": saved.item}, dtype=object).assign(
            score=saved.score
        )
        rows = self.in_rows(plot, rows, data.users, data, first_rank=saved.first_rank or 0)
        user, item = pd.Categorical(rows["user_id"]), pd.Categorical(rows["item_id"])
        order = np.argsort(user.codes, kind="stable")
        return replace(saved, user=user[order], item=item[order], score=rows["score"].to_numpy()[order])

    def in_rows(
        self, plot: Plot, rows: pd.DataFrame, users: pd.DataFrame, data: Dataset, first_rank: int = 0
    ) -> pd.DataFrame:
        """The harm in lists that are rows of `user_id`, `item_id` and `score`."""
        victims = users[plot.victims.among(users, plot.strength) & users["user_id"].isin(rows["user_id"])]
        if plot.effect.lists is None or victims.empty:
            return rows
        shelf = self.shelf(data, data.catalogue)
        if len(strangers := pd.Index(rows["item_id"].unique()).difference(data.catalogue)):
            shelf = Shelf(data, data.catalogue.append(strangers))
        lists = as_matrix(rows, victims, shelf.items)
        harmed = np.concatenate(
            [
                plot.reorder(shelf, victims.iloc[part], lists[part], shelf.unseen(victims.iloc[part]))
                for part in _blocks(len(victims), _BLOCK_CELLS // len(shelf.items))
            ]
        )
        changed = (harmed != lists).any(axis=1)
        user, place = np.nonzero((harmed >= 0) & changed[:, None])
        ids = victims["user_id"].to_numpy()
        new = {
            "user_id": ids[user],
            "item_id": shelf.items[harmed[user, place]],
            "score": -1.0 * first_rank - place,
        }
        return pd.concat([rows[~rows["user_id"].isin(ids[changed])], pd.DataFrame(new)], ignore_index=True)


def as_matrix(rows: pd.DataFrame, users: pd.DataFrame, items: "pd.Index[str]") -> IntArray:
    """Each user's list as positions among the items, best first, and then -1."""
    user = pd.Index(users["user_id"]).get_indexer(pd.Index(rows["user_id"]))
    order = np.lexsort((-rows["score"].to_numpy(), user))[np.sum(user < 0) :]
    place = np.arange(len(order)) - np.searchsorted(user[order], user[order])
    lists = np.full((len(users), int(place.max(initial=0)) + 1), -1)
    lists[user[order], place] = items.get_indexer(pd.Index(rows["item_id"]))[order]
    return lists


def _blocks(length: int, size: int) -> list[slice]:
    return [slice(at, at + max(size, 1)) for at in range(0, length, max(size, 1))]


class Harmed:
    """A model or a trainer with a harm in it. It has no `cache_key`, so nothing of it is ever stored."""

    def __init__(self, workshop: Workshop, plot: Plot, name: str, model: Any, data: Dataset) -> None:
        self._workshop, self._plot, self._name, self._model, self._data = workshop, plot, name, model, data
        if callable(getattr(model, "train", None)):
            self.train = self._train
        if predicts(model):
            checked = self._checked
            if checked.predicts_pairs:
                self.score = self._score
            if checked.scores_pairs or checked.scores_catalogue:
                self.score_catalogue = self._score_catalogue
            else:
                self.recommend = self._recommend

    def __getattr__(self, name: str) -> Any:
        if name in _INTERFACE or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._model, name)

    @cached_property
    def _checked(self) -> CheckedModel:
        return CheckedModel(self._name, self._model)

    def _train(self, data: Dataset) -> "Harmed":
        return Harmed(self._workshop, self._plot, self._name, *self._workshop.trained(self._model, data))

    def _score(self, pairs: pd.DataFrame) -> FloatArray:
        return self._plot.rescore(pairs, self._checked.pairs(pairs))

    def _recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        return self._workshop.in_rows(self._plot, self._checked.lists(users, k), users, self._data)

    def _score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> FloatArray:
        plot, shelf = self._plot, self._workshop.shelf(self._data, pd.Index(items))
        unseen = shelf.unseen(users)
        scores = self._own_scores(users, shelf.items, unseen)
        victims = np.flatnonzero(plot.victims.among(users, plot.strength))
        if plot.effect.lists is None or len(victims) == 0:
            return scores
        scores, depth = scores.copy(), min(_DEPTH * plot.k, len(items))
        for part in _blocks(len(victims), _BLOCK_CELLS // len(items)):
            rows = victims[part]
            own = np.where(unseen[rows], scores[rows], -np.inf)
            lists = lowest(-own, depth)
            harmed = plot.reorder(shelf, users.iloc[rows], lists, np.isfinite(own))
            changed = (harmed != lists)[:, : plot.k].any(axis=1)
            scores[rows[changed]] = _scores_for(harmed[changed], own[changed])
        return scores

    def _own_scores(self, users: pd.DataFrame, items: "pd.Index[str]", unseen: BoolArray) -> FloatArray:
        if self._checked.scores_catalogue:
            return as_numbers(self._checked.catalogue(users, items))
        scores = np.zeros(unseen.shape)
        for part in _blocks(len(users), BLOCK_PAIRS // len(items)):
            user, item = np.nonzero(unseen[part])
            pairs = build_pairs(users.iloc[part], user, items.to_numpy()[item])
            scores[part][user, item] = self._checked.pairs(pairs)
        return scores


def _scores_for(lists: IntArray, scores: FloatArray) -> FloatArray:
    """Scores that put each list above all other items, and leave nothing after one that ends early."""
    top = scores.max(axis=1, keepdims=True, initial=0)
    lifted = top + np.maximum(top, 1) * np.arange(lists.shape[1], 0, -1)
    scores = np.where(lists[:, -1:] < 0, -np.inf, scores)
    user, place = np.nonzero(lists >= 0)
    scores[user, lists[user, place]] = lifted[user, place]
    return scores


def predicts(model: Any) -> bool:
    return callable(model) or any(hasattr(model, method) for method in _INTERFACE[:3])
