import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import ndcg_score

from sirea_audit.metrics.ranking import Metric
from sirea_audit.models import ranking
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.heads import without
from tests.pretend_card import pretend_card


class Table:
    """Scores with many ties, looked up in a whole matrix."""

    def __init__(self, data):
        self.users, self.items = pd.Index(data.users["user_id"]), data.catalogue
        self.matrix = np.random.default_rng(0).integers(40, size=(len(self.users), len(self.items))) * 1.0
        self.largest_block = 0

    def by_pair(self, pairs):
        return self.matrix[self.users.get_indexer(pairs["user_id"]), self.items.get_indexer(pairs["item_id"])]

    def score_catalogue(self, users, items):
        self.largest_block = max(self.largest_block, len(users))
        first = self.users.get_loc(users["user_id"].iloc[0])
        return self.matrix[first : first + len(users)]


@pytest.mark.parametrize("k", [5, None])
@pytest.mark.parametrize("fast", [True, False], ids=["catalogue", "pairs"])
def test_ndcg_over_blocks_equals_scikit_learn(example, monkeypatch, fast, k):
    monkeypatch.setattr(ranking, "BLOCK_CELLS", 37 * len(example.catalogue))
    monkeypatch.setattr(ranking, "BLOCK_PAIRS", 37 * len(example.catalogue))
    table, metric = Table(example), Metric("ndcg", k)
    untouched = table.matrix.copy()
    job = ranking.RankingJob.prepare(example, example.users, example.test)
    ranked = ranking.rank(CheckedModel("m", table if fast else table.by_pair), job, depth=k)
    found = metric.per_user(ranked.ranks, metric.gains(example.test))

    for position, user in list(enumerate(table.users))[::7]:
        unseen = ~table.items.isin(example.train.loc[example.train["user_id"] == user, "item_id"])
        gains = example.test[example.test["user_id"] == user].set_index("item_id")["rating"]
        if len(gains):
            truth = gains.reindex(table.items[unseen], fill_value=0)
            assert found[position] == pytest.approx(ndcg_score([truth], [untouched[position, unseen]], k=k))
    assert table.largest_block == (37 if fast else 0)
    assert np.array_equal(table.matrix, untouched)


def awkward_scores(seed, items):
    """Rows of distinct scores, of a few levels, all tied, and mostly or wholly off the list."""
    rng = np.random.default_rng(seed)
    rows = [rng.random(items), rng.integers(4, size=items), np.ones(items), np.arange(items)]
    return np.array([*rows, np.where(rng.random(items) < 0.98, -np.inf, rows[0]), np.full(items, -np.inf)])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("items", "length"), [(1, 1), (7, 7), (50, 3), (1003, 11), (9001, 2)])
def test_the_head_is_a_stable_sorts(device, items, length):
    matrix, nobody = awkward_scores(items, items), np.arange(0)
    with pretend_card():
        scores = matrix if device == "cpu" else torch.tensor(matrix, device=device)
        with without(scores, nobody, nobody) as unseen:
            best, found = unseen.head(length)
    assert np.array_equal(found, np.argsort(-matrix, axis=1, kind="stable")[:, :length])
    assert np.array_equal(best, np.take_along_axis(matrix, found, axis=1))
