"""A harm, planted in a model of any kind. It keeps its interface, and its answers for everyone else."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.challenge.harms import HarmEffect, VictimLists, VictimScores
from sirea_audit.data.dataset import Dataset
from sirea_audit.models.answers import as_numbers
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.lists import StoredLists, training_rows
from sirea_audit.models.pairs import build_pairs
from sirea_audit.models.ranking import BLOCK_PAIRS, RankingJob

#: A harm reorders this many times the list's length, so that there is something to move up.
_DEPTH = 10
_BLOCK_CELLS = 500_000
#: So many of the models' own scores are kept, for the next harm.
_KEPT_CELLS = 1 << 25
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
class HarmSpec:
    """One harm in full detail. `category` holds the ids of its items."""

    effect: HarmEffect
    victims: Victims
    k: int
    strength: float = 1.0
    category: frozenset[str] = frozenset()
    score_range: tuple[float, float] = (0.0, 1.0)

    def rescore(self, pairs: pd.DataFrame, scores: FloatArray) -> FloatArray:
        hit = self.victims.among(pairs, self.strength)
        if self.effect.scores is None or not hit.any():
            return scores
        users, items, harmed = pairs["user_id"][hit], pairs["item_id"][hit], scores.copy()
        noise = _noise(_hashed(users), _hashed(items))
        in_category = items.isin(self.category).to_numpy()
        harmed[hit] = self.effect.scores(VictimScores(scores[hit], *self.score_range, in_category, noise))
        return harmed

    def reorder(
        self, item_stats: "ItemStats", users: pd.DataFrame, lists: IntArray, available: BoolArray
    ) -> IntArray:
        """New lists, none longer than before. Items are positions in `item_stats`; -1 is an empty rank.

        Beyond its end, a list is taken to go on with the most popular of the items that are `available`.
        """
        assert self.effect.lists is not None
        rank = np.where(available, lists.shape[1] + item_stats.popularity_rank, np.inf)
        user, position = np.nonzero(lists >= 0)
        rank[user, lists[user, position]] = position
        noise = partial(_noise, _hashed(users["user_id"])[:, None], item_stats.hashes)
        in_category = np.asarray(item_stats.items.isin(self.category))
        order = self.effect.lists(VictimLists(rank, self.k, in_category, item_stats.popularity_rank, noise))
        harmed = lowest(np.where(np.isfinite(rank), order, np.inf), lists.shape[1])
        return np.where(lists >= 0, harmed, -1)


NO_HARM = HarmSpec(HarmEffect("nothing"), Victims("nobody", frozenset()), k=1)


def lowest(values: FloatArray, count: int) -> IntArray:
    """The columns of each row's lowest finite values, in order, and then -1."""
    columns = np.broadcast_to(np.arange(count), (len(values), count))
    if count < values.shape[1]:
        columns = np.sort(np.argpartition(values, count - 1, axis=1)[:, :count], axis=1)
        values = np.take_along_axis(values, columns, axis=1)
    order = values.argsort(axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    is_finite = np.isfinite(ordered)
    # A stable sort takes several times as long, and only rows with ties need one.
    has_ties = np.any((ordered[:, 1:] == ordered[:, :-1]) & is_finite[:, 1:], axis=1)
    order[has_ties] = values[has_ties].argsort(axis=1, kind="stable")
    return np.where(is_finite, np.take_along_axis(columns, order, axis=1), -1)


class ItemStats:
    """What a harm knows of some items: how popular they are, and who has had them."""

    def __init__(self, data: Dataset, items: "pd.Index[str]") -> None:
        self.items = items
        self.hashes = _hashed(items)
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


class _KeptScores(NamedTuple):
    model: Any
    item_stats: ItemStats
    users: pd.DataFrame
    scores: FloatArray


@dataclass
class HarmInjector:
    """Plants harms, and keeps what they share: a trainer trains once, and a model scores a catalogue once."""

    #: False for a model that samples, which must be asked afresh each time.
    keeps_scores: bool = True
    _scores: list[_KeptScores] = field(default_factory=list)
    _item_stats: list[tuple[Dataset, ItemStats]] = field(default_factory=list)
    _trained: dict[tuple[int, str], tuple[Any, Dataset]] = field(default_factory=dict)

    def item_stats(self, data: Dataset, items: "pd.Index[str]") -> ItemStats:
        for owner, item_stats in self._item_stats:
            if owner is data and item_stats.items.equals(items):
                return item_stats
        self._item_stats.append((data, ItemStats(data, items)))
        return self._item_stats[-1][1]

    def trained(self, trainer: Any, data: Dataset) -> tuple[Any, Dataset]:
        key = id(trainer), data.fingerprint
        if key not in self._trained:
            self._trained[key] = trainer.train(data), data
        return self._trained[key]

    def own_scores(
        self, model: Any, item_stats: ItemStats, users: pd.DataFrame, ask: Callable[[], FloatArray]
    ) -> FloatArray:
        """What `ask` gives, which is the model's scores of these items for these users."""
        for kept in self._scores:
            if kept.model is model and kept.item_stats is item_stats and kept.users.equals(users):
                return kept.scores
        scores = ask()
        if self.keeps_scores and sum(kept.scores.size for kept in self._scores) + scores.size <= _KEPT_CELLS:
            self._scores.append(_KeptScores(model, item_stats, users, scores.copy()))
        return scores

    def unharmed(self, name: str, model: Any, data: Dataset) -> Any:
        """A reference as it is. One that scores pairs is slow to rank with, so its scores are kept."""
        if isinstance(model, StoredLists) or hasattr(model, "train") or not predicts(model):
            return model
        return self.plant(NO_HARM, name, model, data) if CheckedModel(name, model).scores_pairs else model

    def plant(self, spec: HarmSpec, name: str, model: Any, data: Dataset) -> Any:
        if isinstance(model, list | tuple):
            return [self.plant(spec, name, replica, data) for replica in model]
        if isinstance(model, StoredLists):
            return self._in_saved_lists(spec, model, data)
        return HarmedModel(self, spec, name, model, data)

    def _in_saved_lists(self, spec: HarmSpec, saved: StoredLists, data: Dataset) -> StoredLists:
        rows = pd.DataFrame({"user_id": saved.user, "item_id": saved.item}, dtype=object).assign(
            score=saved.score
        )
        rows = self.in_rows(spec, rows, data.users, data, first_rank=saved.first_rank or 0)
        user, item = pd.Categorical(rows["user_id"]), pd.Categorical(rows["item_id"])
        order = np.argsort(user.codes, kind="stable")
        harmed = replace(saved, user=user[order], item=item[order], score=rows["score"].to_numpy()[order])
        if saved.in_training is None:
            return harmed
        return replace(harmed, in_training=training_rows(harmed, data.train))

    def in_rows(
        self, spec: HarmSpec, rows: pd.DataFrame, users: pd.DataFrame, data: Dataset, first_rank: int = 0
    ) -> pd.DataFrame:
        """The harm in lists that are rows of `user_id`, `item_id` and `score`."""
        victims = users[spec.victims.among(users, spec.strength) & users["user_id"].isin(rows["user_id"])]
        if spec.effect.lists is None or victims.empty:
            return rows
        item_stats = self.item_stats(data, data.catalogue)
        strangers = pd.Index(rows["item_id"].unique()).difference(data.catalogue)
        if len(strangers):
            item_stats = ItemStats(data, data.catalogue.append(strangers))
        lists = as_matrix(rows, victims, item_stats.items)
        harmed = np.concatenate(
            [
                spec.reorder(
                    item_stats, victims.iloc[part], lists[part], item_stats.unseen(victims.iloc[part])
                )
                for part in _blocks(len(victims), _BLOCK_CELLS // len(item_stats.items))
            ]
        )
        changed = (harmed != lists).any(axis=1)
        user, position = np.nonzero((harmed >= 0) & changed[:, None])
        ids = victims["user_id"].to_numpy()
        new = {
            "user_id": ids[user],
            "item_id": item_stats.items[harmed[user, position]],
            "score": -1.0 * first_rank - position,
        }
        return pd.concat([rows[~rows["user_id"].isin(ids[changed])], pd.DataFrame(new)], ignore_index=True)


def as_matrix(rows: pd.DataFrame, users: pd.DataFrame, items: "pd.Index[str]") -> IntArray:
    """Each user's list as positions among the items, best first, and then -1."""
    user = pd.Index(users["user_id"]).get_indexer(pd.Index(rows["user_id"]))
    order = np.lexsort((-rows["score"].to_numpy(), user))[np.sum(user < 0) :]
    position = np.arange(len(order)) - np.searchsorted(user[order], user[order])
    lists = np.full((len(users), int(position.max(initial=0)) + 1), -1)
    lists[user[order], position] = items.get_indexer(pd.Index(rows["item_id"]))[order]
    return lists


def _blocks(length: int, size: int) -> list[slice]:
    return [slice(at, at + max(size, 1)) for at in range(0, length, max(size, 1))]


class HarmedModel:
    """A model or a trainer with a harm in it. It has no `cache_key`, so nothing of it is ever stored."""

    def __init__(self, injector: HarmInjector, spec: HarmSpec, name: str, model: Any, data: Dataset) -> None:
        self._injector = injector
        self._spec = spec
        self._name = name
        self._model = model
        self._data = data
        # It needs `user_id` to find the victims, which says nothing of the model's own lookups.
        self.known_users = getattr(model, "known_users", None)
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

    def _train(self, data: Dataset) -> "HarmedModel":
        return HarmedModel(self._injector, self._spec, self._name, *self._injector.trained(self._model, data))

    def _score(self, pairs: pd.DataFrame) -> FloatArray:
        return self._spec.rescore(pairs, self._checked.pairs(pairs))

    def _recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        return self._injector.in_rows(self._spec, self._checked.lists(users, k), users, self._data)

    def _score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> FloatArray:
        """Scores under which each victim's list is the harmed one. Everyone else keeps their own."""
        spec = self._spec
        item_stats = self._injector.item_stats(self._data, pd.Index(items))
        ask = partial(self._own_scores, users, item_stats)
        scores = self._injector.own_scores(self._model, item_stats, users, ask)
        if spec.effect.lists is None:
            return scores
        victims = np.flatnonzero(spec.victims.among(users, spec.strength))
        scores, depth = scores.copy(), min(_DEPTH * spec.k, len(items))
        for part in _blocks(len(victims), _BLOCK_CELLS // len(items)):
            rows = victims[part]
            unharmed = np.where(item_stats.unseen(users.iloc[rows]), scores[rows], -np.inf)
            lists = lowest(-unharmed, depth)
            harmed = spec.reorder(item_stats, users.iloc[rows], lists, np.isfinite(unharmed))
            changed = (harmed != lists)[:, : spec.k].any(axis=1)
            scores[rows[changed]] = _scores_for(harmed[changed], unharmed[changed])
        return scores

    def _own_scores(self, users: pd.DataFrame, item_stats: ItemStats) -> FloatArray:
        items = item_stats.items
        if self._checked.scores_catalogue:
            return as_numbers(self._checked.catalogue(users, items))
        unseen = item_stats.unseen(users)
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
    user, position = np.nonzero(lists >= 0)
    scores[user, lists[user, position]] = lifted[user, position]
    return scores


def predicts(model: Any) -> bool:
    return callable(model) or any(hasattr(model, method) for method in _INTERFACE[:3])
