"""One set of scores, behind each interface that a model can have."""

import numpy as np
import pandas as pd

from sirea_audit.models.lists import load_lists


class Catalogue:
    """EASE (Steck, 2019), which reads no attribute."""

    def __init__(self, data):
        self.users, self.items = pd.Index(data.users["user_id"]), data.catalogue
        self.seen = np.zeros((len(self.users), len(self.items)))
        self.seen[
            self.users.get_indexer(data.train["user_id"]), self.items.get_indexer(data.train["item_id"])
        ] = 1
        inverse = np.linalg.inv(self.seen.T @ self.seen + 200 * np.eye(len(self.items)))
        self.scores = self.seen @ (np.eye(len(self.items)) - inverse / np.diag(inverse))

    def score_catalogue(self, users, items):
        return self.scores[np.ix_(self.users.get_indexer(users["user_id"]), self.items.get_indexer(items))]


def pairs(data):
    own = Catalogue(data)
    return lambda rows: own.scores[
        own.users.get_indexer(rows["user_id"]), own.items.get_indexer(rows["item_id"])
    ]


class Recommender:
    def __init__(self, data):
        self.own = Catalogue(data)

    def recommend(self, users, k):
        rows = self.own.users.get_indexer(users["user_id"])
        best = np.argsort(-np.where(self.own.seen[rows] > 0, -np.inf, self.own.scores[rows]), axis=1)[:, :k]
        lists = {"user_id": users["user_id"].repeat(k).to_numpy(), "item_id": self.own.items[best.ravel()]}
        return pd.DataFrame(lists).assign(rank=np.tile(np.arange(1, k + 1), len(users)))


class Trainer:
    cache_key = "ease"

    def __init__(self, data=None):
        self.trainings = 0

    def train(self, data):
        self.trainings += 1
        return Catalogue(data)


def saved(data):
    return load_lists(Recommender(data).recommend(data.users, 10), data)["model"]


KINDS = {
    "catalogue": Catalogue,
    "pairs": pairs,
    "recommender": Recommender,
    "trainer": Trainer,
    "saved": saved,
}
