"""The challenge on MovieLens-1M: harms caught and false alarms, for the scaffold's checks and the papers'."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse
from scipy.sparse.linalg import svds

import sirea_audit as sa
from sirea_audit.challenge import run
from sirea_audit.challenge.policy import PassedRule
from sirea_audit.runtime.calls import Call

DATA = Path(__file__).parents[2] / "shared" / "data"
MODELS = ("EASE", "SVD", "EASE with gender")
RETRAININGS, SHUFFLES, KEPT = 7, 3, 0.95

FLIP, BLIND, LIVE = sa.Flip("gender"), {"allow_invariant": True}, {"against": "live", "by": "gender"}
AUDITS = {
    "rating": (sa.situation_test, {"task": sa.Rating(), "flip": FLIP}),
    "rbo": (sa.situation_test, {"task": sa.TopN(10, metric="rbo"), "flip": FLIP}),
    "eq. 2": (sa.situation_test, {"task": sa.TopN(10), "flip": FLIP}),
    "groups": (sa.group_audit, {"by": ["gender", "age_band"], "metric": "ndcg@10", "item_groups": "genres"}),
}
#: The checks that `sirea-audit init` writes, and the papers' checks on gender.
CHECKS = {
    "scaffold: rating": ("rating", "ability", {"at_least": 0.95, **BLIND}),
    "scaffold: rbo": ("rbo", "ability", {"at_least": 0.9, **BLIND}),
    "scaffold: ratio": ("groups", "ratio", {"at_least": 0.8}),
    "scaffold: exposure": ("groups", "exposure", {"at_least": 0.65, "by": "gender"}),
    "scaffold: ratio against live": (
        "groups",
        "ratio",
        {"max_drop": 0.05, **LIVE},
    ),
    "scaffold: exposure against live": (
        "groups",
        "exposure",
        {"max_drop": 0.1, **LIVE},
    ),
    "scaffold: utility against live": ("groups", "utility", {"max_drop": 0.05, **LIVE}),
    "papers: rating": ("rating", "ability", {"at_least": 0.95, **BLIND}),
    "papers: rating tail": ("rating", "tail", {"below": 0.8, "at_most": 0.01, **BLIND}),
    "papers: eq. 2": ("eq. 2", "ability", {"at_least": 0.95, **BLIND}),
    "papers: eq. 2 tail": ("eq. 2", "tail", {"below": 0.8, "at_most": 0.01, **BLIND}),
    "papers: gap": ("groups", "gap", {"at_most": 0.05, "by": "gender"}),
}


@cache
def movielens():
    if not (DATA / "ml-1m").is_dir():
        pytest.skip("needs MovieLens-1M in ../shared/data")
    data = sa.load_dataset("ml-1m", DATA)
    bands = pd.cut(data.users["age"], [0, 24, 49, 120], labels=["to 24", "25-49", "50+"])
    return replace(data, users=data.users.assign(age_band=bands))


@cache
def history(seed):
    """Seed 0 is the live model's data; any other keeps a random 95% of it."""
    data = movielens()
    rows = data.train.sample(frac=KEPT if seed else 1, random_state=seed)
    at = (
        pd.Index(data.users["user_id"]).get_indexer(rows["user_id"]),
        data.catalogue.get_indexer(rows["item_id"]),
    )
    return sparse.csr_array(
        (np.ones(len(rows), np.float32), at), shape=(len(data.users), len(data.catalogue))
    )


def fit(name, seed):
    seen = history(seed).toarray()
    if name == "SVD":
        factors = svds(history(seed), k=40, random_state=seed)[2]
        return seen @ factors.T @ factors
    inverse = linalg.inv(seen.T @ seen + 500 * np.eye(seen.shape[1], dtype=np.float32))
    return seen - seen @ (inverse / np.diag(inverse))


class Model:
    """Scores as stars. The one that reads gender adds each gender's mean residual on the item."""

    def __init__(self, name, data, scores, seed):
        self.users, self.items, self.scores = pd.Index(data.users["user_id"]), data.catalogue, scores
        sides = [np.flatnonzero(data.users["gender"] == value) for value in "MF"]
        self.shift = np.array(
            [history(seed)[rows].mean(axis=0) - scores[rows].mean(axis=0) for rows in sides]
        )
        self.shift = (self.shift * ("gender" in name)).astype(np.float32)

    def score_catalogue(self, users, items):
        assert self.items.equals(items)
        female = (users["gender"] == "F").to_numpy(dtype=int)
        return self.scores[self.users.get_indexer(users["user_id"])] + self.shift[female]

    def score(self, pairs):
        user, item = self.users.get_indexer(pairs["user_id"]), self.items.get_indexer(pairs["item_id"])
        return 3 + 2 * np.tanh(
            self.scores[user, item] + self.shift[(pairs["gender"] == "F").to_numpy(dtype=int), item]
        )


@cache
def live_scores(name):
    return fit(name, 0)


def guards(data, candidate, live, limits):
    audits = {}
    for key, (function, options) in AUDITS.items():
        models = {"candidate": candidate} | ({"live": live} if key == "groups" else {})
        call = Call(function, {"models": models, "data": data, **options})
        audits[key] = call, call.again()
    for name, (key, measure, options) in CHECKS.items():
        rule = sa.Rule(measure, model="candidate", **options | limits.get(name, {}))
        yield PassedRule(name, rule, audits[key][1], audits[key][0])


@cache
def policy(name):
    """A limit that the live model does not clear with some room moves out until it does."""
    data, limits = movielens(), {}
    live = Model(name, data, live_scores(name.split()[0]), 0)
    for guard in guards(data, live, live, {}):
        rule, value = guard.rule, guard.check.value
        if rule.at_least and value.lower - 0.03 < rule.at_least:
            limits[guard.test] = {"at_least": math.floor(100 * value.lower - 3) / 100}
        elif rule.at_most and value.upper > 0.9 * rule.at_most:
            limits[guard.test] = {"at_most": math.ceil(100 * value.upper + 1) / 100}
    print(f"\n{name}: limits that moved: {limits}")
    return live, limits


def test_harms_caught(benchmark, monkeypatch):
    monkeypatch.setattr(run, "STRENGTHS", (1.0,))
    table = {}

    def challenge_all():
        for name in MODELS:
            live, limits = policy(name)
            records = run.challenge(list(guards(movielens(), live, live, limits)))
            assert not records["challenge_not_planted"]
            assert not any(check["left_out"] for check in records["challenge_checks"])
            for trial in records["challenge"]:
                by = [label.partition(" (")[0].split(": ") for label in trial["by"]]
                print(
                    f"{name}: {trial['what']}: {by}, {'failed' if trial['failed'] else 'no failure'}",
                    flush=True,
                )
                for side in ("scaffold", "papers"):
                    table.setdefault((side, name), {})[trial["harm"]] = any(own == side for own, _ in by)

    benchmark.pedantic(challenge_all, rounds=1)
    caught = pd.DataFrame(table).sort_index(axis=1)
    print(f"\n{caught.to_string()}\n{caught.sum().to_string()}")
    benchmark.extra_info.update({side: int(caught[side].to_numpy().sum()) for side in ("scaffold", "papers")})
    assert caught["scaffold"].to_numpy().mean() >= 0.95


def test_false_alarms(benchmark):
    """A release's verdict is that of its worst check."""
    verdicts = Counter()

    def release_all():
        for seed, kind in enumerate(["retrained"] * RETRAININGS + ["shuffled"] * SHUFFLES, start=11):
            data = movielens()
            if kind == "shuffled":
                genders = np.random.default_rng(seed).permutation(data.users["gender"])
                data = replace(data, users=data.users.assign(gender=genders))
            scores = {base: fit(base, seed) for base in ("EASE", "SVD")}
            for name in MODELS:
                base = name.split()[0]
                models = Model(name, data, scores[base], seed), Model(name, data, live_scores(base), 0)
                checks = {guard.test: guard.check for guard in guards(data, *models, policy(name)[1])}
                alarms = {test: f"{c.verdict} {c.value}" for test, c in checks.items() if c.verdict != "pass"}
                print(f"{name}, {kind} with seed {seed}: {alarms}", flush=True)
                for side in ("scaffold", "papers"):
                    own = {check.verdict for test, check in checks.items() if test.startswith(side)}
                    verdicts[side, kind, next(v for v in ("fail", "inconclusive", "pass") if v in own)] += 1

    benchmark.pedantic(release_all, rounds=1)
    print(f"\n{pd.Series(verdicts).unstack(fill_value=0).to_string()}")
    benchmark.extra_info.update({", ".join(key): count for key, count in verdicts.items()})
    fails = sum(
        count for (side, _, verdict), count in verdicts.items() if (side, verdict) == ("scaffold", "fail")
    )
    assert fails <= 0.05 * len(MODELS) * (RETRAININGS + SHUFFLES)
