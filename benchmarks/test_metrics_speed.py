"""nDCG and MRR for MovieLens-1M's users, beside LensKit's `RunAnalysis` on the same lists."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit.data import load_dataset
from sirea_audit.metrics.ranking import Metric
from sirea_audit.models.ranking import from_lists

DATA = Path(__file__).parents[2] / "shared" / "data"
LENGTH = 100


@pytest.fixture(scope="module")
def tables():
    """Each user's most popular unseen films and their test ratings, with ids as integer codes."""
    if not (DATA / "ml-1m").is_dir():
        pytest.skip("needs MovieLens-1M in ../shared/data")
    data = load_dataset("ml-1m", DATA)
    users = pd.Index(data.test["user_id"].unique())
    train, test = (
        part[["rating"]].assign(
            user_id=users.get_indexer(part["user_id"]), item_id=data.catalogue.get_indexer(part["item_id"])
        )
        for part in (data.train, data.test)
    )
    popularity = np.bincount(train["item_id"], minlength=len(data.catalogue))
    scores = np.tile(popularity + np.linspace(0, 0.5, len(popularity)), (len(users) + 1, 1))
    scores[train["user_id"], train["item_id"]] = -1
    top = np.argsort(-scores[:-1], axis=1)[:, :LENGTH]
    user = np.repeat(np.arange(len(users)), LENGTH)
    lists = pd.DataFrame({"user_id": user, "item_id": top.ravel(), "score": scores[user, top.ravel()]})
    return lists.assign(rank=lists.index % LENGTH + 1), test


def ours(lists, test):
    columns = [lists[name] for name in ("user_id", "item_id", "score")] + [test["user_id"], test["item_id"]]
    ranks = from_lists(*(c.to_numpy() for c in columns), test["user_id"].max() + 1, 10).ranks
    gains = test["rating"].to_numpy()
    return [Metric(name, LENGTH, discount="jarvelin").per_user(ranks, gains) for name in ("ndcg", "mrr")]


def test_metrics_are_ten_times_as_fast_as_lenskits(benchmark, tables):
    metrics = pytest.importorskip("lenskit.metrics", reason="needs the lenskit extra")
    from lenskit.data import ItemListCollection

    analysis = metrics.RunAnalysis(metrics.NDCG(LENGTH, gain="rating"), metrics.RecipRank(LENGTH))
    collections = [ItemListCollection.from_df(table, "user_id") for table in tables]
    started = time.process_time()
    expected = analysis.measure(*collections).list_metrics().sort_index()
    theirs = time.process_time() - started

    started = time.process_time()
    found = benchmark.pedantic(ours, tables, rounds=1)
    seconds = time.process_time() - started
    benchmark.extra_info.update(cpu_seconds=round(seconds, 3), lenskit_cpu_seconds=round(theirs, 3))
    print(f"\n{benchmark.name}: {benchmark.extra_info}")
    np.testing.assert_allclose(np.transpose(found), expected, atol=1e-6)
    assert theirs > 10 * seconds
