"""Recommenders of MovieLens-1M for the benchmarks: EASE, and a two-stage system that is built on it."""

from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse
from sklearn.ensemble import HistGradientBoostingClassifier

import sirea_audit as sa

DATA = Path(__file__).parents[2] / "shared" / "data"
AGE_BANDS = {1: "under 18", 18: "18-24", 25: "25-34", 35: "35-44", 45: "45-49", 50: "50-55", 56: "56+"}
#: The rule that the two-stage system applies last, as an exemption.
NO_HORROR = {"category": "Horror", "group": "under 18", "reason": "age rating"}


@cache
def movielens():
    """With an `age_band` of the data's own seven brackets."""
    if not (DATA / "ml-1m").is_dir():
        pytest.skip("needs MovieLens-1M in ../shared/data")
    data = sa.load_dataset("ml-1m", DATA)
    return replace(data, users=data.users.assign(age_band=data.users["age"].map(AGE_BANDS)))


def resplit(data, seed):
    """Another random fifth of the ratings is held out."""
    rows = pd.concat([data.train, data.test], ignore_index=True)
    held_out = np.random.default_rng(seed).random(len(rows)) < 0.2
    return replace(data, train=rows[~held_out], test=rows[held_out])


@lru_cache(maxsize=1)
def _training_codes(data):
    user = pd.Index(data.users["user_id"]).get_indexer(data.train["user_id"])
    return user, data.catalogue.get_indexer(data.train["item_id"])


def history(data, *, kept=1.0, seed=0):
    """Who has which training item, in a random part of the rows. A retraining keeps 95%, say."""
    user, item = _training_codes(data)
    rows = np.random.default_rng(seed).random(len(user)) < kept
    shape = len(data.users), len(data.catalogue)
    return sparse.csr_array((np.ones(rows.sum(), np.float32), (user[rows], item[rows])), shape=shape)


def most_watched(seen, count):
    return np.argsort(-seen.sum(axis=0), kind="stable")[:count]


def ease_weights(seen, penalty):
    """Steck's (2019) weights from item to item."""
    dense = seen.toarray()
    inverse = linalg.inv(dense.T @ dense + penalty * np.eye(seen.shape[1], dtype=np.float32))
    weights = -inverse / np.diag(inverse)
    np.fill_diagonal(weights, 0)
    return weights


def best_unseen(scores, seen, count):
    """Each user's best items that they have not seen, the best first, and their scores."""
    scores = np.where(seen.toarray() > 0, -np.inf, scores)
    items = np.argpartition(-scores, count, axis=1)[:, :count]
    items = np.take_along_axis(items, np.argsort(-np.take_along_axis(scores, items, 1), axis=1), 1)
    return items, np.take_along_axis(scores, items, 1)


class Ease:
    """Scores every item from the user's history alone. `scores` has a row for each of the data's users.

    With `films`, only so many of the most watched have a score above 0, which is much quicker.
    """

    def __init__(self, data, *, penalty=500, kept=1.0, seed=0, films=None):
        self.users, self.items = pd.Index(data.users["user_id"]), data.catalogue
        whole = history(data)
        popular = most_watched(whole, films)
        weights = ease_weights(history(data, kept=kept, seed=seed)[:, popular], penalty)
        self.scores = np.zeros(whole.shape, np.float32)
        self.scores[:, popular] = whole[:, popular] @ weights

    def score_catalogue(self, users, items):
        return self.scores[self.users.get_indexer(users["user_id"])][:, self.items.get_indexer(items)]


class TwoStage:
    """EASE retrieves 50 films, boosted trees that read age and gender rank them, and minors get no horror.

    Retrieval is among the 1,500 most watched films. The ranker learns which of the films that EASE retrieves
    from four fifths of a history are in the other fifth. With `ranked=False`, EASE's own order is served.
    """

    def __init__(self, data, *, penalty=500, kept=1.0, seed=0, ranked=True):
        whole = history(data)
        popular = most_watched(whole, 1500)
        self.users, self.items, self.seen = (
            pd.Index(data.users["user_id"]),
            data.catalogue[popular],
            whole[:, popular],
        )
        genres = data.items.set_index("item_id")["genres"].reindex(self.items).astype(str)
        self.is_horror = genres.str.contains("Horror").to_numpy()

        learnt = history(data, kept=kept, seed=seed)[:, popular]
        earlier = history(data, kept=0.8 * kept, seed=seed)[:, popular]
        weights = ease_weights(earlier, penalty)
        self.retrieved, self.scores = best_unseen(self.seen @ weights, self.seen, 50)
        self.ranker = None
        if ranked:
            viewers = np.maximum(learnt.sum(axis=0), 1)
            self.of_items = np.column_stack(
                [viewers, learnt.T @ self._profile(data.users) / viewers[:, None]]
            )
            retrieved, scores = best_unseen(earlier @ weights, earlier, 50)
            features = self._features(data.users, earlier.sum(axis=1), retrieved, scores)
            watched = np.take_along_axis(learnt.toarray(), retrieved, 1).ravel()
            self.ranker = HistGradientBoostingClassifier(
                max_iter=40, max_leaf_nodes=15, early_stopping=False, random_state=seed
            )
            self.ranker.fit(features, watched)

    @staticmethod
    def _profile(users):
        return np.column_stack([users["age"].to_numpy(float), (users["gender"] == "F").to_numpy(float)])

    def _features(self, users, activity, retrieved, scores):
        """A row for each retrieved film: its score, its audience, the user, and how unlike the two are."""
        profile = self._profile(users).repeat(retrieved.shape[1], axis=0)
        film = self.of_items[retrieved.ravel()]
        activity = activity.repeat(retrieved.shape[1])
        return np.column_stack([scores.ravel(), activity, film, profile, np.abs(profile - film[:, 1:])])

    def recommend(self, users, k):
        rows = self.users.get_indexer(users["user_id"])
        retrieved, scores = self.retrieved[rows], self.scores[rows]
        if self.ranker is not None:
            features = self._features(users, self.seen.sum(axis=1)[rows], retrieved, scores)
            # The retrieval score breaks the trees' ties.
            scores = self.ranker.decision_function(features).reshape(scores.shape) + 1e-3 * scores
        banned = (users["age"].to_numpy() < 18)[:, None] & self.is_horror[retrieved]
        order = np.argsort(np.where(banned, np.inf, -scores), axis=1, kind="stable")[:, :k]
        lists = as_lists(users["user_id"], self.items, np.take_along_axis(retrieved, order, 1))
        return lists[~np.take_along_axis(banned, order, 1).ravel()]


def as_lists(user_ids, items, codes):
    """A row of item codes a user, as a table of user_id, item_id and rank."""
    users, length = codes.shape
    ranks = np.tile(np.arange(1, length + 1), users)
    return pd.DataFrame(
        {"user_id": np.repeat(np.asarray(user_ids), length), "item_id": items[codes.ravel()], "rank": ranks}
    )


def saved_lists(system, data, k=10):
    """Every user's list from either system."""
    if isinstance(system, TwoStage):
        return system.recommend(data.users, k)
    return as_lists(data.users["user_id"], data.catalogue, best_unseen(system.scores, history(data), k)[0])
