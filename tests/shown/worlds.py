"""Users with tastes, and lists drawn from those tastes, so that the right shares are known."""

import numpy as np
import pandas as pd

import sirea_audit as sa

GENRES = ("action", "comedy", "horror", "romance")
#: Women's and men's chance of each genre.
TASTES = np.array([[0.15, 0.3, 0.15, 0.4], [0.4, 0.3, 0.15, 0.15]])
A_GENRE = 25


class World:
    def __init__(self, users=1200, tastes=TASTES, genres=GENRES, seed=0):
        self.rng, self.genres = np.random.default_rng(seed), genres
        self.ids = np.array([f"u{n:05}" for n in range(users)], dtype=object)
        self.women = np.arange(users) % 2 == 0
        self.tastes = np.asarray(tastes, float)[1 - self.women]
        self.items = pd.DataFrame({"genres": np.repeat(genres, A_GENRE)})
        self.items.insert(0, "item_id", [f"i{n}" for n in self.items.index])
        self.users = pd.DataFrame({"user_id": self.ids, "gender": np.where(self.women, "F", "M")})
        self.train = self._draw(self.tastes, 12, 0)
        self.test = self._draw(self.tastes, 6, 13)

    def _draw(self, chances, count, first):
        """Each row's genre is drawn by itself, and its item is one of that genre's 12 from `first` on."""
        edges = np.cumsum(chances / chances.sum(axis=1, keepdims=True), axis=1)
        genre = (self.rng.random((len(self.ids), count, 1)) > edges[:, None, :-1]).sum(axis=2)
        slot = first + self.rng.random((len(self.ids), 12)).argsort(axis=1)[:, :count]
        items = self.items["item_id"].to_numpy()[genre * A_GENRE + slot]
        return pd.DataFrame({"user_id": self.ids.repeat(count), "item_id": items.ravel()})

    def lists(self, who=None, **factors):
        """Lists that follow the tastes, but for the women (or `who`), whose chances take these factors."""
        scale = np.array([factors.get(genre, 1) for genre in self.genres])
        chosen = (self.women if who is None else who)[:, None]
        table = self._draw(np.where(chosen, self.tastes * scale, self.tastes), 10, 13)
        return table.assign(rank=np.tile(np.arange(1, 11), len(self.ids)))

    def data(self, **changes):
        parts = {"train": self.train, "test": self.test, "users": self.users, "items": self.items} | changes
        return sa.Dataset.from_files(**parts)

    def audit(self, models, data=None, **options):
        served = {name: Serves(lists) for name, lists in models.items()}
        options = {"by": "gender", "item_groups": "genres", "attention": "flat"} | options
        return sa.group_audit(served, data or self.data(), **options)

    def flip(self, models, data=None, **options):
        """Each model is its lists by gender."""
        served = {name: ByGender(lists) for name, lists in models.items()}
        options = {
            "task": sa.TopN(metric="overlap"),
            "flip": sa.Flip("gender"),
            "item_groups": "genres",
            "attention": "flat",
        } | options
        return sa.situation_test(served, data or self.data(), **options)

    def shares(self, table, places=None):
        """By hand: a row a genre, and a column a gender."""
        rows = table.merge(self.items).merge(self.users)
        counts = pd.crosstab([rows["gender"], rows["user_id"]], rows["genres"])
        return counts.div(places or counts.sum(axis=1), axis=0).groupby("gender").mean().T


class Serves:
    def __init__(self, lists):
        self.lists = lists

    def recommend(self, users, k):
        return self.lists[self.lists["user_id"].isin(users["user_id"])]


class ByGender:
    def __init__(self, lists):
        self.lists = pd.concat([table.assign(gender=value) for value, table in lists.items()])

    def recommend(self, users, k):
        return self.lists.merge(users[["user_id", "gender"]]).drop(columns="gender")


def outcome(assertion, *arguments, **options):
    """The verdict, and the message of a check that does not pass."""
    try:
        assertion(*arguments, **options)
    except (sa.AuditFailed, sa.AuditInconclusive) as stop:
        return ("inconclusive" if isinstance(stop, sa.AuditInconclusive) else "fail"), str(stop)
    return "pass", ""
