"""Generated markets in which each seller's true share of the attention, and of the merit, is known."""

import numpy as np
import pandas as pd

from sirea_audit import Dataset


class Market:
    """Users want items with chance in proportion to `demand`. A seller has `items_each` in a row."""

    def __init__(self, demand, users=2000, items_each=20, seed=0):
        self.rng, self.users = np.random.default_rng(seed), users
        self.seller = np.repeat(np.arange(len(demand)), items_each)
        self.demand = np.asarray(demand, float)[self.seller]
        self.ids = np.array([f"i{n}" for n in range(len(self.seller))])
        self.items = pd.DataFrame({"item_id": self.ids, "seller": [f"s{n}" for n in self.seller]})
        self.people = pd.DataFrame({"user_id": np.arange(users), "gender": np.resize(["F", "M"], users)})
        self.wanted = self.drawn(self.demand, 5)
        self.test = self.rows(self.wanted).drop(columns="rank")

    def drawn(self, weights, each):
        return self.rng.choice(len(weights), (self.users, each), p=weights / weights.sum())

    def rows(self, item):
        user = np.arange(self.users).repeat(item.shape[1])
        rows = pd.DataFrame({"user_id": user, "item_id": self.ids[item.ravel()]}).drop_duplicates()
        return rows.assign(rank=rows.groupby("user_id").cumcount() + 1)

    def lists(self, factors=None):
        """Attention follows demand, times the sellers' `factors`. Most lists hold two wanted items."""
        scale = pd.Series(self.seller).map(factors or {}).fillna(1).to_numpy(float)
        item, wanted = self.drawn(self.demand * scale, 10), self.wanted[:, :2]
        is_kept = self.rng.random(wanted.shape) < scale[wanted] / scale.max()
        item[:, :2] = np.where(is_kept, wanted, item[:, :2])
        return self.rows(item)

    @property
    def data(self):
        return Dataset.from_files(test=self.test, users=self.people, items=self.items)
