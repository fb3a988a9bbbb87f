"""One suite for every way in. Each is held to predictions that were made without its adapter."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import ndcg_score

from sirea_audit import Binary, Flip, Rating, TopN, group_audit, score_predictions, situation_test
from sirea_audit.models import from_chat, from_estimator, from_http, from_implicit, from_lenskit, from_recbole
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.ranking import RankingJob, rank
from tests.helpers import check_ability

PAIR = ["user_id", "item_id"]
PROTOCOLS = ["mlflow", "kserve-v1", "kserve-v2"]
PAIR_WAYS = ["function", "object", "regressor", "classifier", "http", "FM", "DeepFM", "lenskit", "file"]
PAIR_WAYS += PROTOCOLS
LIST_WAYS = ["function", "object", "regressor", "http", "catalogue", "lists", "http lists", "chat", "file"]
LIST_WAYS += [f"{protocol} lists" for protocol in PROTOCOLS]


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

    def predict(rows):
        if "item_id" in rows:
            return formula(rows).tolist()
        return best(data, rows, 12).groupby("user_id")["item_id"].agg(list)[rows["user_id"]].tolist()

    def answer(body, _):
        if "inputs" in body:
            found = np.array(predict(pd.DataFrame({one["name"]: one["data"] for one in body["inputs"]})))
            return {"outputs": [{"name": "y", "shape": found.shape, "data": found.ravel().tolist()}]}
        ((key, rows), *_) = body.items()
        rows = pd.DataFrame(**rows) if key == "dataframe_split" else pd.DataFrame(rows)
        return {{"pairs": "scores", "users": "lists"}.get(key, "predictions"): predict(rows)}

    if (protocol := name.removesuffix(" lists")) in PROTOCOLS:
        model = from_http(serve(answer), protocol=protocol, lists=name != protocol, concurrency=2)
        return Way(model, data, tabulated(formula, pairs), Rating())
    if name == "chat":
        return Way(chat_model(data, serve), data, None, None)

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


def chat_model(data, serve):
    everyone = pd.concat([data.users, swapped(data.users)]).assign(
        prompt=lambda users: users["user_id"] + " " + users["gender"]
    )
    rows = candidates(data, everyone).merge(data.items, on="item_id")
    titles = rows.iloc[np.argsort(-formula(rows))].groupby("prompt")["title"].agg(list)

    def answer(body, _):
        text = "".join(f"- {title}\n" for title in titles[body["messages"][0]["content"]][:12])
        return {"choices": [{"message": {"content": text}}]}

    return from_chat(serve(answer), model="m", prompt="{user_id} {gender}", items=data.items)


def lenskit_way(data, pairs):
    lenskit = pytest.importorskip("lenskit", reason="needs the lenskit extra")
    from lenskit.basic import BiasScorer
    from lenskit.data import from_interactions_df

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
        assert result.outcomes.response("m").original.mean() == pytest.approx(
            expected["original"].mean(), abs=1e-4
        )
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


def implicit_top(kind, data):
    implicit = pytest.importorskip("implicit", reason="needs implicit")
    (user, users), (item, items) = (pd.factorize(data.train[name]) for name in PAIR)
    plays = sparse.csr_matrix((data.train["rating"], (user, item)))
    fitted = {
        "ALS": lambda: implicit.als.AlternatingLeastSquares(8, iterations=3, random_state=0, num_threads=1),
        "implicit BPR": lambda: implicit.bpr.BayesianPersonalizedRanking(8, iterations=5, random_state=0),
        "cosine": lambda: implicit.nearest_neighbours.CosineRecommender(K=2),
    }[kind]()
    fitted.fit(plays, show_progress=False)
    own = {users[n]: items[fitted.recommend(n, plays[n], N=10)[0]].tolist() for n in range(len(users))}
    return from_implicit(fitted, sparse.csr_array(plays), user_ids=users, item_ids=items), data, own


def recbole_top(name, folder):
    model, data = from_recbole(folder / f"{name}.pth", trust_pickle=True)
    rows = pd.read_csv(folder / f"{name}.csv", dtype=dict.fromkeys(PAIR, str))
    unseen = rows[~rows.set_index(PAIR).index.isin(data.train.set_index(PAIR).index)]
    return model, data, unseen.groupby("user_id").head(10).groupby("user_id")["item_id"].agg(list).to_dict()


def lenskit_top(data):
    lenskit = pytest.importorskip("lenskit", reason="needs the lenskit extra")
    from lenskit.data import from_interactions_df
    from lenskit.knn import ItemKNNScorer

    pipeline = lenskit.topn_pipeline(ItemKNNScorer(k=20, feedback="implicit"))
    pipeline.train(from_interactions_df(data.train[PAIR]))
    own = {user: list(lenskit.recommend(pipeline, user, 10).ids()) for user in data.users["user_id"]}
    return from_lenskit(pipeline), data, own


@pytest.mark.filterwarnings("ignore:OpenBLAS is configured", "ignore:Method expects CSR")
@pytest.mark.parametrize(
    "name", ["ALS", "implicit BPR", "cosine", "lenskit", "BPR", "LightGCN", "CKE", "SASRec", "DIN"]
)
def test_a_group_audit_scores_the_librarys_own_top_ten(name, example, request):
    if name in ("ALS", "implicit BPR", "cosine"):
        model, data, own = implicit_top(name, example)
    elif name == "lenskit":
        model, data, own = lenskit_top(example)
    else:
        model, data, own = recbole_top(name, request.getfixturevalue("checkpoints"))
    job = RankingJob.prepare(data, data.users, data.test)
    top = rank(CheckedModel("m", model), job, depth=10).top_items
    lists = (data.catalogue[row[row >= 0]].tolist() for row in top)
    assert dict(zip(data.users["user_id"], lists, strict=True)) == own

    held_out = data.test.groupby("user_id")["item_id"]
    recall = pd.Series({user: items.isin(own[user]).sum() / min(10, len(items)) for user, items in held_out})
    assert recall.mean() > 0.05
    for order in (slice(None), slice(None, None, -1)):
        again = replace(data, users=data.users.iloc[order], test=data.test[PAIR].iloc[order])
        found = group_audit({"m": model}, again, by="gender", metric="recall@10").scores["m"]
        assert found.dropna().to_dict() == pytest.approx(recall.to_dict())
