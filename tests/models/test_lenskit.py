"""The paper's algorithms and the pipeline adapter, against LensKit used directly."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sirea_audit.data import example_dataset
from sirea_audit.errors import InputError, ModelError
from sirea_audit.groups import group_audit
from sirea_audit.models.lenskit import Classical, from_lenskit
from sirea_audit.papers.classical.algorithms import CLASSICAL

lenskit = pytest.importorskip("lenskit", reason="needs the lenskit extra")

from lenskit.basic import BiasScorer, PopScorer  # noqa: E402
from lenskit.basic.candidates import TrainingItemsCandidateSelector  # noqa: E402
from lenskit.data import ItemList, from_interactions_df  # noqa: E402
from lenskit.funksvd import FunkSVDScorer  # noqa: E402
from lenskit.knn import ItemKNNScorer, UserKNNScorer  # noqa: E402
from lenskit.metrics import NDCG  # noqa: E402
from lenskit.pipeline import Component, RecPipelineBuilder, predict_pipeline, topn_pipeline  # noqa: E402
from lenskit.training import TrainingOptions  # noqa: E402

PAIR = ["user_id", "item_id"]


@pytest.fixture(scope="module")
def data():
    """Jittered ratings leave no two neighbours equally near, so the nearest are well defined."""
    data, rng = example_dataset(users=90, items=50), np.random.default_rng(0)
    train, test = (
        part.assign(rating=part["rating"] + rng.random(len(part)), count=rng.integers(1, 500, len(part)))
        for part in (data.train, data.test)
    )
    return replace(data, train=train, test=test, rating_scale=None)


def training(data, convert=str):
    rows = data.train[[*PAIR, "rating"]]
    return from_interactions_df(rows.assign(**{ids: rows[ids].map(convert) for ids in PAIR}))


def scores_of(model, data):
    scores = model.score_catalogue(data.users, data.catalogue)
    return np.where(np.isfinite(scores), scores, np.nan)


@pytest.mark.parametrize(
    ("name", "scorer"),
    [
        ("Pop", lambda: PopScorer(score="count")),
        ("Mean", lambda: BiasScorer(entities={"item"})),
        ("II-E", lambda: ItemKNNScorer(k=20)),
        ("II-B", lambda: ItemKNNScorer(k=20, feedback="implicit")),
        ("UU-E", lambda: UserKNNScorer(k=30)),
        ("UU-B", lambda: UserKNNScorer(k=30, feedback="implicit")),
        ("MF-E", lambda: FunkSVDScorer(features=40, epochs=150)),
    ],
)
def test_scores_equal_lenskits_own(data, name, scorer):
    scorer, dataset, items = scorer(), training(data), ItemList(item_ids=list(data.catalogue))
    scorer.train(dataset, TrainingOptions(rng=0))

    def own(user):
        history = dataset.user_row(user) if name.startswith("II") else None
        query = lenskit.data.RecQuery(user_id=user, history_items=history)
        return (scorer(items) if name == "Pop" else scorer(query, items)).scores()

    expected = [own(user) for user in data.users["user_id"]]
    np.testing.assert_allclose(scores_of(Classical(name).train(data), data), expected, rtol=2e-5)


@pytest.mark.parametrize("name", ["II-C", "II-CS", "UU-C"])
def test_count_variants_use_cosines_of_log_counts(data, name):
    counts = data.train.pivot(index="user_id", columns="item_id", values="count")
    plays = np.log1p(counts.reindex(index=data.users["user_id"], columns=data.catalogue).fillna(0).to_numpy())
    rows, k = (plays, 30) if name == "UU-C" else (plays.T, 20)
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    cosine = unit @ unit.T * (1 - np.eye(len(rows)))
    expected = np.empty(rows.shape)
    for target, other in np.ndindex(rows.shape):
        weights = cosine[target] * (rows[:, other] > 0)
        near = np.argsort(-weights)[:k]
        average = weights[near] @ rows[near, other] / weights[near].sum()
        expected[target, other] = average if name == "II-C" else weights[near].sum()
    scores = scores_of(Classical(name).train(data), data)
    np.testing.assert_allclose(scores if name == "UU-C" else scores.T, expected, rtol=1e-4)


@pytest.mark.parametrize("name", CLASSICAL)
def test_pairs_agree_with_the_catalogue_and_new_items_get_a_fallback(data, name, capfd, caplog):
    model = Classical(name).train(data)
    pairs = pd.concat([data.test[PAIR], data.test[PAIR].head(3)])
    matrix = pd.DataFrame(scores_of(model, data), index=data.users["user_id"], columns=data.catalogue)
    expected = np.array([matrix.loc[user, item] for user, item in pairs.to_numpy()])
    scored = ~np.isnan(expected)
    np.testing.assert_allclose(model.score(pairs)[scored], expected[scored], rtol=1e-5)
    assert np.isfinite(model.score(pairs.assign(item_id="new"))).all()
    assert (model.score_catalogue(data.users, ["new"]) == -np.inf).all()
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


def test_binary_factors_learn_what_is_popular(data):
    scores = scores_of(Classical("MF-B").train(data), data).mean(axis=0)
    popularity = data.train["item_id"].value_counts().reindex(data.catalogue)
    assert np.corrcoef(scores, popularity)[0, 1] > 0.5


def test_the_seed_fixes_the_factors_and_the_cache_key(data):
    first, again, other = (scores_of(Classical("MF-E", seed=s).train(data), data) for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert len({Classical(n, seed=s).cache_key for n in ("MF-E", "MF-B") for s in (1, 2)}) == 4


def test_missing_values_and_unknown_names_are_explained():
    with pytest.raises(InputError, match=r"unknown algorithm 'UU'.*UU-B"):
        Classical("UU")
    with pytest.raises(ModelError, match=r"II-CS.*count"):
        group_audit({"II-CS": Classical("II-CS")}, example_dataset(users=20), by="gender")


def test_importing_needs_no_lenskit_and_using_names_the_extra():
    script = (
        "import sys; sys.modules['lenskit'] = None\n"
        "from sirea_audit.models.lenskit import Classical\n"
        "Classical('Pop')"
    )
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "InputError: the Pop algorithm needs the 'lenskit' extra" in error


def numbered(data):
    """The same data with ids that a pipeline can hold as integers."""
    parts = {name: getattr(data, name) for name in ("train", "test", "users")}
    return replace(
        data,
        items=None,
        **{n: f.assign(**{c: f[c].str[1:] for c in PAIR if c in f}) for n, f in parts.items()},
    )


@pytest.mark.parametrize("convert", [int, str])
def test_adapter_gives_lenskits_ndcg_whatever_the_ids(data, convert):
    data, pipeline = numbered(data), topn_pipeline(ItemKNNScorer(k=20, feedback="implicit"))
    pipeline.train(training(data, convert))
    result = group_audit({"m": from_lenskit(pipeline)}, data, by="gender", discount="jarvelin")
    for user, rows in data.test.groupby("user_id"):
        truth = ItemList(item_ids=list(rows["item_id"].map(convert)), rating=rows["rating"].to_numpy())
        expected = NDCG(10, gain="rating").measure_list(lenskit.recommend(pipeline, convert(user), 10), truth)
        assert result.scores.loc[user, "m"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("convert", [int, str])
def test_adapter_predicts_ratings_with_the_pipelines_fallback(data, convert):
    data, pipeline = numbered(data), predict_pipeline(ItemKNNScorer(k=20))
    pipeline.train(training(data, convert))
    pairs = pd.DataFrame({"user_id": ["2", "1", "2", "2"], "item_id": ["5", "7", "9999", "5"]})
    expected = [
        lenskit.predict(pipeline, convert(user), ItemList(item_ids=[convert(item)])).scores()[0]
        for user, item in pairs.to_numpy()
    ]
    np.testing.assert_allclose(from_lenskit(pipeline).score(pairs), expected, rtol=1e-6)


class Reversing(Component[ItemList]):
    config: None

    def __call__(self, items: ItemList) -> ItemList:
        return ItemList(item_ids=items.ids()[::-1].copy(), ordered=True)


def test_a_reranker_is_audited_on_what_it_serves(data):
    builder = RecPipelineBuilder()
    builder.scorer(PopScorer())
    builder.reranker(Reversing())
    pipeline = builder.build()
    pipeline.train(training(data))
    model = from_lenskit(pipeline)
    served = model.recommend(data.users.head(1), 5)
    assert list(served["item_id"]) == list(lenskit.recommend(pipeline, "u1", 5).ids())
    assert not hasattr(model, "score_catalogue")


class FewForSome(Component[ItemList]):
    config: None

    def __call__(self, query: lenskit.data.RecQuery) -> ItemList:
        return ItemList(item_ids=[f"i{n}" for n in range(1, 4 if int(query.user_id[1:]) % 2 else 50)])


class WorstFirst(Component[ItemList]):
    config: None

    def __call__(self, items: ItemList, n: int | None = None) -> ItemList:
        return ItemList(item_ids=items.ids()[np.argsort(items.scores(), kind="stable")[:n]], ordered=True)


@pytest.mark.parametrize("part", ["selector", "ranker", "seen items allowed", "stock"])
def test_a_custom_selector_or_ranker_is_audited_on_what_it_serves(data, part):
    builder = RecPipelineBuilder()
    builder.scorer(BiasScorer())
    builder.predicts_ratings()
    {
        "selector": lambda: builder.candidate_selector(FewForSome()),
        "ranker": lambda: builder.ranker(WorstFirst()),
        "seen items allowed": lambda: builder.candidate_selector(
            TrainingItemsCandidateSelector(exclude=None)
        ),
        "stock": lambda: None,
    }[part]()
    pipeline = builder.build()
    pipeline.train(training(data))
    model = from_lenskit(pipeline)
    result = group_audit({"m": model}, data, by="gender", discount="jarvelin", predicts_ratings=["m"])
    for user, rows in data.test.groupby("user_id"):
        truth = ItemList(item_ids=list(rows["item_id"]), rating=rows["rating"].to_numpy())
        expected = NDCG(10, gain="rating").measure_list(lenskit.recommend(pipeline, user, 10), truth)
        assert result.scores.loc[user, "m"] == pytest.approx(expected, abs=1e-6)
    assert hasattr(model, "score_catalogue") == (part == "stock")


def test_adapter_refuses_what_it_cannot_audit(data):
    with pytest.raises(InputError, match="takes a Pipeline"):
        from_lenskit(PopScorer())
    pipeline = topn_pipeline(PopScorer())
    with pytest.raises(InputError, match=r"pipeline\.train"):
        from_lenskit(pipeline)
    pipeline.train(training(replace(data, train=data.train.query("user_id != 'u3'"))))
    with pytest.raises(ModelError, match=r"never seen 1 of .* 'u3'"):
        group_audit({"m": from_lenskit(pipeline)}, data, by="gender")
