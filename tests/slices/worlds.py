"""Generated users, items and models, with a harm planted in a known segment or in none."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import sirea_audit as sirea

GENRES = np.array(["Action", "Comedy", "Crime", "Drama", "Horror", "Musical", "Romance", "Western"])
#: Each planted segment, as `slices` writes it.
SEGMENTS = {
    "older women": "gender = F and age >= 45",
    "one genre": "gender = F and genres has Action",
    "both": "gender = F and age >= 45 and genres has Action",
}


def same(found, planted):
    return set(found.split(" and ")) == set(SEGMENTS[planted].split(" and "))


@dataclass
class World:
    """40% are women, and 30% are 45 or over. A fifth of the items are Action. The other columns are noise."""

    seed: int
    users: int = 1000
    items: int = 200

    def __post_init__(self):
        rng = self.rng = np.random.default_rng(self.seed)
        self.people = pd.DataFrame(
            {
                "user_id": [f"u{self.seed}-{n}" for n in range(self.users)],
                "gender": np.where(rng.random(self.users) < 0.4, "F", "M"),
                "age": rng.triangular(16, 26, 72, self.users).round(),
                "occupation": rng.choice([f"job {n}" for n in range(12)], self.users),
                "region": rng.choice(["north", "south", "east", "west", None], self.users),
                "postcode": [f"P{n}" for n in rng.zipf(1.3, self.users) % 5000],
            }
        )
        self.carries = rng.random((self.items, len(GENRES))) < 0.09
        self.carries[np.arange(self.items), rng.permutation(self.items) % len(GENRES)] = True
        self.films = pd.DataFrame(
            {
                "item_id": [f"i{n}" for n in range(self.items)],
                "genres": ["|".join(GENRES[own]) for own in self.carries],
                "year": rng.integers(1960, 2020, self.items),
            }
        )
        self.appeal = rng.normal(0, 1, (self.users, 4)) @ rng.normal(0, 0.4, (4, self.items))
        self.appeal += rng.normal(0, 0.7, self.items)
        order = np.argsort(-(self.appeal + rng.gumbel(size=self.appeal.shape)), axis=1)
        sizes = np.clip(rng.lognormal(3.5, 0.5, self.users), 10, self.items // 2)
        self.user, place = np.nonzero(np.arange(self.items) < sizes[:, None])
        self.item = order[self.user, place]
        self.held_out = rng.random(len(self.user)) < 0.3
        self.stars = 3.3 + 0.3 * self.appeal[self.user, self.item] + rng.normal(0, 0.5, len(self.user))

    def rows(self, user, item, **columns):
        ids = self.people["user_id"].to_numpy()[user], self.films["item_id"].to_numpy()[item]
        return pd.DataFrame({"user_id": ids[0], "item_id": ids[1], **columns})

    def data(self, planted=None, stars=0.0):
        """With `planted`, that segment's training ratings are `stars` lower."""
        hit = self.hit(planted, self.people.iloc[self.user], self.item) & ~self.held_out
        rows = self.rows(self.user, self.item, rating=np.clip(self.stars - stars * hit, 1, 5))
        train, test = rows[~self.held_out], rows[self.held_out]
        return sirea.Dataset(train, test, self.people, items=self.films, rating_scale=(1, 5), checked=True)

    def hit(self, planted, people, item):
        """Which rows are in the planted segment."""
        women, older = (people["gender"] == "F").to_numpy(), (people["age"] >= 45).to_numpy()
        action = self.carries[item, 0]
        masks = {"older women": older, "one genre": action, "both": older & action, "women": True}
        return women & masks.get(planted, False) & np.ones_like(action)

    def codes(self, pairs):
        user = pd.Index(self.people["user_id"]).get_indexer(pairs["user_id"])
        return user, pd.Index(self.films["item_id"]).get_indexer(pairs["item_id"])

    def rater(self, planted=None, stars=0.0):
        """Its reaction to gender is also noise: by user (heavy-tailed), by item and by pair."""
        rng, shape = self.rng, self.appeal.shape
        noise = 0.1 * rng.standard_t(3, (self.users, 1)) + rng.normal(0, 0.05, self.items)
        noise = noise + rng.normal(0, 0.15, shape)

        def model(pairs):
            user, item = self.codes(pairs)
            reaction = np.where(pairs["gender"] == "F", 0.5, -0.5) * noise[user, item]
            return 3.3 + 0.2 * self.appeal[user, item] + reaction - stars * self.hit(planted, pairs, item)

        return model

    def ranker(self, planted=None):
        """Older women's lists are turned upside down; a genre is withheld."""
        noise = self.rng.normal(0, 0.3, (2, *self.appeal.shape))

        def model(pairs):
            user, item = self.codes(pairs)
            scores = self.appeal[user, item] + noise[(pairs["gender"] == "F").to_numpy(int), user, item]
            hit = self.hit(planted, pairs, item)
            return np.where(hit, -scores if planted in ("older women", "women") else scores - 100, scores)

        return model

    def log(self, planted=None, keeps=0.5, shown=60, **columns):
        """Impressions, of which the planted segment clicks `keeps` times as many."""
        user = np.repeat(np.arange(self.users), shown)
        item = self.rng.integers(self.items, size=len(user))
        rate = 0.2 * self.rng.lognormal(0, 0.3, self.users)[user]
        rate *= np.where(self.hit(planted, self.people.iloc[user], item), keeps, 1)
        return self.rows(user, item, clicked=(self.rng.random(len(user)) < rate).astype(int), **columns)

    def learners(self, data):
        """Three unlike models, each fitted to the data's training ratings."""
        from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import PolynomialFeatures

        def features(pairs):
            ages = pairs["age"].to_numpy()[:, None] >= [25, 35, 45, 55]
            return np.column_stack([pairs["gender"] == "F", ages, self.carries[self.codes(pairs)[1]]]) * 1.0

        train = data.train.merge(data.users, on="user_id")
        learners = {
            "candidate": HistGradientBoostingRegressor(max_iter=12, learning_rate=0.3, max_leaf_nodes=8),
            "live": make_pipeline(PolynomialFeatures(2, interaction_only=True), Ridge(30)),
            "forest": ExtraTreesRegressor(5, min_samples_leaf=100, max_features=0.5, random_state=0),
        }
        learners["candidate"].set_params(early_stopping=False)
        fitted = {name: learner.fit(features(train), train["rating"]) for name, learner in learners.items()}
        return {name: lambda pairs, own=own: own.predict(features(pairs)) for name, own in fitted.items()}

    def docked(self, model, planted, stars):
        return lambda pairs: model(pairs) - stars * self.hit(planted, pairs, self.codes(pairs)[1])


def rating_test(world, planted=None, stars=0.3):
    models = {"candidate": world.rater(planted, stars)}
    return sirea.situation_test(models, world.data(), task=sirea.Rating(), flip=sirea.Flip("gender"))


def list_test(world, planted=None):
    models = {"candidate": world.ranker(planted)}
    return sirea.situation_test(models, world.data(), task=sirea.TopN(k=10), flip=sirea.Flip("gender"))


def group_audit(world, planted=None):
    return sirea.group_audit({"candidate": world.ranker(planted)}, world.data(), by="gender")


def log_audit(world, planted=None):
    log = world.log(planted, arm="candidate")
    return sirea.log_audit(log, world.people, by="gender", arm="arm", items=world.films, item_groups="genres")


def trained_test(world, source, planted, stars=0.4):
    """The harm lies in the training `data` of all three models, or in the candidate `model` alone."""
    data = world.data(planted if source == "data" else None, stars)
    models = world.learners(data)
    if source == "model":
        models["candidate"] = world.docked(models["candidate"], planted, stars)
    return sirea.situation_test(models, data, task=sirea.Rating(), flip=sirea.Flip("gender"))


AUDITS = {"ratings": rating_test, "lists": list_test, "groups": group_audit, "logs": log_audit}


def top(result):
    """The candidate's top slice, or `None`."""
    return next(result.slices("candidate").itertuples(), None)
