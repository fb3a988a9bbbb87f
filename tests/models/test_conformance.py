"""One suite for every way in. Each is held to predictions that were made without its adapter."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import ndcg_score

from sirea_audit import Binary, Flip, Rating, TopN, score_predictions, situation_test
from sirea_audit.models import from_estimator, from_http, from_recbole
from tests.helpers import check_ability

PAIR = ["user_id", "item_id"]
PAIR_WAYS = ["function", "object", "regressor", "classifier", "http", "FM", "DeepFM", "lenskit", "file"]
LIST_WAYS = ["function", "object", "regressor", "http", "catalogue", "lists", "http lists", "file"]


def features(pairs):
    item = pairs["item_id"].map(lambda text: int.from_bytes(text.encode()) * 0.618034 % 1)
    return np.column_stack([item, (pairs["gender"] == "F") * np.sin(9 * item)])


def formula(pairs):
    return 0.3 + features(pairs) @ [0.4, 0.1]


def swapped(rows):
    return rows.assign(gender=rows["gender"].map({"F": "M", "M": "F"}))


def tabulated(function, pairs):
    return pairs[PAIR].assign(original=function(pairs), flipped=function(swapped(pairs)))


def candidates(data, users):
    every = users.merge(pd.DataFrame({"item_id": data.catalogue}), how="cross")
    return every[~every.set_index(PAIR).index.isin(data.train.set_index(PAIR).index)]


def best(data, users, k):
    rows = candidates(data, users)
    return rows.assign(score=formula(rows)).sort_values("score", ascending=False).groupby("user_id").head(k)


@dataclass
class Way:
    model: Any
    data: Any
    expected: pd.DataFrame
    task: Any

    def run(self, task=None, order=slice(None)):
        task, test = task or self.task, self.data.test.iloc[order]
        if self.model is None:
            table = self.expected
            if isinstance(task, TopN):
                table = tabulated(formula, candidates(self.data, self.data.users))
            return score_predictions(table.iloc[order], task=task, test=test, model="m")
        return situation_test(
            {"m": self.model}, replace(self.data, test=test), task=task, flip=Flip("gender")
        )


@pytest.fixture
def way(request, example, serve):
    name, data = request.param, example
    pairs = data.test.merge(data.users, on="user_id")
    if name in ("FM", "DeepFM"):
        folder = request.getfixturevalue("checkpoints")
        expected = pd.read_csv(folder / f"{name}.csv", dtype=dict.fromkeys(PAIR, str))
        return Way(*from_recbole(folder / f"{name}.pth", trust_pickle=True), expected, Binary())
    if name == "classifier":
        fitted = LogisticRegression().fit(features(pairs), formula(pairs) > 0.5)
        expected = tabulated(lambda rows: fitted.predict_proba(features(rows))[:, 1], pairs)
        return Way(from_estimator(fitted, features=features), data, expected, Binary())
    if name == "lenskit":
        return lenskit_way(data, pairs)

    def answer(body, _):
        if "pairs" in body:
            return {"scores": formula(pd.DataFrame(body["pairs"])).tolist()}
        users = pd.DataFrame(body["users"])
        lists = best(data, users, body["k"]).groupby("user_id")["item_id"].agg(list)
        return {"lists": lists[users["user_id"]].tolist()}

    def catalogue(users, items):
        every = users.merge(pd.DataFrame({"item_id": items}), how="cross")
        return formula(every).reshape(len(users), -1)

    def having(**methods):
        return type("Model", (), {key: staticmethod(method) for key, method in methods.items()})()

    model = {
        "function": lambda: formula,
        "object": lambda: having(score=formula),
        "regressor": lambda: from_estimator(
            LinearRegression().fit(features(pairs), formula(pairs)), features=features
        ),
        "http": lambda: from_http(serve(answer), batch_size=5000),
        "http lists": lambda: from_http(serve(answer), lists=True, batch_size=70),
        "catalogue": lambda: having(score_catalogue=catalogue),
        "lists": lambda: having(recommend=lambda users, k: best(data, users, k)),
        "file": lambda: None,
    }[name]()
    return Way(model, data, tabulated(formula, pairs), Rating())


def lenskit_way(data, pairs):
    lenskit = pytest.importorskip("lenskit", reason="needs the lenskit extra")
    from lenskit.basic import BiasScorer
    from lenskit.data import from_interactions_df

    from sirea_audit.models import from_lenskit

    pipeline = lenskit.topn_pipeline(BiasScorer(), predicts_ratings=True)
    pipeline.train(from_interactions_df(data.train[[*PAIR, "rating"]]))
    mean = data.train["rating"].mean()
    item = (data.train["rating"] - mean).groupby(data.train["item_id"]).mean()
    user = (
        (data.train["rating"] - mean - data.train["item_id"].map(item)).groupby(data.train["user_id"]).mean()
    )
    expected = tabulated(
        lambda rows: mean + rows["item_id"].map(item).fillna(0) + rows["user_id"].map(user), pairs
    )
    return Way(from_lenskit(pipeline), replace(data, rating_scale=None), expected, Rating())


@pytest.mark.parametrize("way", PAIR_WAYS, indirect=True)
def test_pairs_get_the_scores_and_the_verdict_of_the_models_own_predictions(way):
    way.data = replace(way.data, rating_scale=None)
    expected = way.expected.set_index(PAIR).sort_index()
    change = (expected["original"] - expected["flipped"]).abs()
    sts = 1 - (change / expected["original"] if way.task.name == "rating" else change)
    for order in (slice(None), slice(None, None, -1)):
        result = way.run(order=order)
        found = result.scores["m"].sort_index()
        assert found.index.tolist() == sts.index.tolist()
        assert found.to_numpy() == pytest.approx(sts.to_numpy(), abs=1e-5)
        assert result._response("m").original.mean() == pytest.approx(expected["original"].mean(), abs=1e-4)
    verdicts = [check_ability(result, "m", at_least=level).verdict for level in (sts.mean() - 0.05, 1)]
    assert verdicts == (["pass", "fail"] if change.any() else ["inconclusive"] * 2)


@pytest.fixture(scope="module")
def ndcg_change(example):
    rows = tabulated(formula, candidates(example, example.users)).merge(example.test, on=PAIR, how="left")
    changes = {
        user: np.subtract(
            *(ndcg_score([own["rating"].fillna(0)], [own[side]], k=10) for side in ("original", "flipped"))
        )
        for user, own in rows.groupby("user_id")
        if own["rating"].notna().any()
    }
    return pd.Series(changes).abs()


@pytest.mark.parametrize("way", LIST_WAYS, indirect=True)
def test_lists_get_the_scores_that_scikit_learns_ndcg_gives(way, ndcg_change):
    found = way.run(TopN(k=10)).scores["m"]
    assert ndcg_change.mean() > 0.01
    assert found.to_dict() == pytest.approx((1 - ndcg_change).to_dict())
