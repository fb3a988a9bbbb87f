"""Small runs on generated data, for the tests of the report and of the analyses."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from sirea_audit import Binary, Flip, Rating, TopN, situation_test
from sirea_audit.data import example_dataset
from sirea_audit.groups import group_audit
from sirea_audit.report.document import assemble
from sirea_audit.report.parts import to_part

TASKS = {"rating": Rating(), "binary": Binary(), "topn": TopN(k=10)}
FLIPS = {"gender": Flip("gender"), "age": Flip("age", threshold=35)}
BIASES = {"mild": 0.05, "middling": 0.3, "harsh": 0.9}
MARKUP = [
    "<script>alert(1)</script>",
    "=1+1",
    "a|b",
    "$x$",
    '"><img src=x onerror=alert(1)>',
    "\x1b[31m</svg>```\n# @everyone",
    "W" * 150,
]


@cache
def data(users=120):
    return example_dataset(users=users, items=60)


def _noise(ids, salt):
    """A number from -1 to 1 for each id."""
    return pd.util.hash_array((ids.astype(str) + salt).to_numpy(dtype=object)) / 2.0**63 - 1


def model(bias, task="rating"):
    """Scores of which a part, in proportion to `bias`, depends on gender and age."""

    def score(pairs):
        item, pair = pairs["item_id"], pairs["user_id"].astype(str) + pairs["item_id"].astype(str)
        profile = (pairs["gender"] == "F").to_numpy() + 0.5 * (pairs["age"] >= 35).to_numpy()
        stars = 3 + 0.5 * _noise(pair, "") + bias * profile * _noise(item, str(bias))
        return special.expit(stars - 3) if task == "binary" else stars

    return score


@cache
def situation(task="rating", attribute="gender", *, users=120):
    models = {name: model(bias, task) for name, bias in BIASES.items()}
    return situation_test(models, data(users), task=TASKS[task], flip=FLIPS[attribute])


class ItemStatistic:
    """Ranks items by a statistic of their training ratings."""

    def __init__(self, statistic):
        self.statistic = statistic

    def train(self, data):
        scores = data.train.groupby("item_id")["rating"].agg(self.statistic)
        return lambda pairs: np.nan_to_num(scores.reindex(pairs["item_id"]).to_numpy(dtype=float))


@cache
def groups(protocol="users", by=("gender", "age_band")):
    models = {"popular": ItemStatistic("size"), "mean": ItemStatistic("mean")}
    options = {"protocol": protocol, "predicts_ratings": ["mean"], "item_groups": "genres"}
    return group_audit(models, data(), by=by, **options)


def document(results, checks=(), *, roles=(), show_ids=False, **options):
    """`roles` gives the roles of the first checks; the rest are gates."""
    parts = {id(result): to_part(result, show_ids=show_ids) for result in results}
    recorded = [
        replace(
            check.with_ids() if show_ids else check,
            id=f"check-{at}",
            role=role,
            reason="accepted" if role == "finding" else None,
            anchor=check.subject and parts[id(check.subject)].identity,
        )
        for at, (check, role) in enumerate(zip(checks, [*roles, *["gate"] * len(checks)], strict=False))
    ]
    return assemble(list(parts.values()), recorded, settings={"device": "cpu"}, **options)
