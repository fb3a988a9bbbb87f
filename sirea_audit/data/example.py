"""A small generated data set, for trying the audits and for tests."""

import numpy as np
import pandas as pd

from sirea_audit.data.assembly import Assembly
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.splits import Split
from sirea_audit.errors import InputError

_GENRES = np.array(["comedy", "documentary", "drama", "horror", "romance", "thriller"])
_START = 1_700_000_000
_DAY = 86_400


def example_dataset(*, users: int = 300, items: int = 120, seed: int = 0) -> Dataset:
    """Invented people rating invented films, with tastes that depend in part on gender and age.

    Args:
        users: How many people there are. Each has a `gender` and an `age`.
        items: How many films there are. Each has a `title`, and one genre in `genres`.
        seed: Chooses the data.

    Examples:
        >>> example_dataset(users=100).users["gender"].value_counts().to_dict()
        {'M': 60, 'F': 40}
    """
    if users < 2 or items < 5:
        raise InputError(f"{users} users and {items} items are too few. Ask for at least 2 and 5.")
    rng = np.random.default_rng(seed)
    female = rng.permutation(users) < round(0.4 * users)
    age = rng.triangular(15, 27, 72, users).round()
    genre = rng.integers(len(_GENRES), size=items)
    quality = rng.normal(0, 0.5, items)

    slope = np.linspace(-1, 1, len(_GENRES))
    preference = rng.normal(0, 0.6, (users, len(_GENRES)))
    preference += 0.4 * np.outer(female - 0.4, slope) + 0.2 * np.outer((age - 38) / 12, np.roll(slope, 3))
    affinity = quality + preference[:, genre]

    # The largest Gumbel-perturbed scores are a weighted sample without replacement.
    order = np.argsort(-(1.5 * affinity + rng.gumbel(size=affinity.shape)), axis=1)
    profile_size = np.clip(rng.lognormal(np.log(min(items / 4, 40)), 0.35, users), 3, 0.7 * items)
    user, position = np.nonzero(np.arange(items) < profile_size.astype(int)[:, None])
    item = order[user, position]
    stars = 2.9 + rng.normal(0, 0.3, users)[user] + affinity[user, item] + rng.normal(0, 0.4, len(user))
    rating = np.clip(stars.round(), 1, 5)
    first_day = rng.integers(0, 300, users)
    visits = rng.integers(1, 4, users)
    day = first_day[user] + rng.integers(visits[user])

    user_ids = np.array([f"u{number + 1}" for number in range(users)])
    item_ids = [f"i{number + 1}" for number in range(items)]
    interactions = pd.DataFrame(
        {
            "user_id": user_ids[user],
            "item_id": np.array(item_ids)[item],
            "rating": rating,
            "timestamp": _START + _DAY * day + rng.integers(0, 1800, len(user)).astype(float),
            "liked": rating >= 4,
        }
    )
    titles = [f"Film {number + 1}" for number in range(items)]
    assembly = Assembly((1, 5), {}, built_in=True)
    assembly.notes.add("This data set is generated: its people, films and ratings are invented.")
    in_test, _ = Split(seed=seed).test_rows(interactions, keep_repeats=False)
    fields = assembly.of_parts(
        interactions[~in_test].reset_index(drop=True),
        interactions[in_test].reset_index(drop=True),
        pd.DataFrame({"user_id": user_ids, "gender": np.where(female, "F", "M"), "age": age}),
        pd.DataFrame({"item_id": item_ids, "title": titles, "genres": _GENRES[genre]}),
    )
    return Dataset(name="generated-example", **fields)


def example_files() -> dict[str, pd.DataFrame]:
    """The four tables of a generated data set, and the top 10 of two trainings of one model on it."""
    data = example_dataset(users=3000, items=80)
    assert data.items is not None
    bands = pd.cut(data.users["age"], [0, 29, 54, 120], labels=["to 29", "30-54", "55+"])
    columns = ["user_id", "item_id", "rating"]
    tables = {"train": data.train[columns], "test": data.test[columns]}
    tables |= {"users": data.users.assign(age_band=bands), "items": data.items}
    stars = data.train.pivot(index="user_id", columns="item_id", values="rating").fillna(0)
    for name, learnt in (("live", stars.iloc[:-150]), ("candidate", stars)):
        scores = (stars @ (learnt.corr() + 0.03 * learnt.mean())).where(stars == 0)
        ranks = scores.rank(axis=1, ascending=False, method="first")
        ranks = ranks.melt(value_name="rank", ignore_index=False)
        top = ranks[ranks["rank"] <= 10].astype({"rank": int})
        tables[name] = top.reset_index().sort_values(["user_id", "rank"])
    return tables
