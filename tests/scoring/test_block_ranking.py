import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

from sirea_audit.metrics.ranking import Metric
from sirea_audit.scoring import ranking
from sirea_audit.scoring.checked import CheckedModel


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
