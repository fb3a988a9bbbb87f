"""Ranking metrics against hand calculations, brute force, scikit-learn and LensKit."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sirea_audit.errors import InputError
from sirea_audit.metrics.ranking import METRICS, UNRANKED, Metric, Ranks, positions


def measure(metric, scores, gains):
    """One user's value. An item with a NaN score is on no list."""
    scores, user = np.asarray(scores, dtype=float), np.zeros(len(scores), dtype=int)
    listed = ~np.isnan(scores)
    above, tied = np.full(len(scores), UNRANKED), np.ones(len(scores), dtype=int)
    above[listed], tied[listed] = positions(user[listed], scores[listed])
    return metric.per_user(Ranks(user, above, tied, 1), np.asarray(gains, dtype=float))[0]


@pytest.mark.parametrize(
    ("metric", "scores", "gains", "expected"),
    [
        (Metric("ndcg", None), [1] * 5, [10, 0, 0, 1, 5], 0.690979),
        (Metric("ndcg", 5), [1, np.nan], [1, 1], 0.613147),
        (Metric("ndcg", 10), range(20), [1] * 20, 1),
        (Metric("ndcg", 10), [3, 2, 1], [0, 0, 1], 0.5),
        (Metric("ndcg", 10, discount="jarvelin"), [3, 2, 1], [0, 0, 1], 0.630930),
        (Metric("ndcg", 10), [np.nan], [1], 0),
        (Metric("ndcg", 2), [3, 2, 1], [0, 0, 1], 0),
        (Metric("precision", 5), [1, np.nan], [1, 1], 0.2),
    ],
)
def test_known_values(metric, scores, gains, expected):
    assert measure(metric, scores, gains) == pytest.approx(expected, abs=1e-6)


def by_definition(metric, listed, gains):
    head, wanted = np.array(listed[: metric.k]), np.count_nonzero(gains)
    hits, rank = head > 0, np.arange(1, len(head) + 1)
    most = min(wanted, metric.k or wanted)

    def dcg(values):
        logs = [
            np.log2(i + 1 if metric.discount == "standard" else max(i, 2)) for i in range(1, len(values) + 1)
        ]
        return sum(value / log for value, log in zip(values, logs, strict=True))

    return {
        "ndcg": dcg(head) / dcg(sorted(gains, reverse=True)[: metric.k]),
        "map": np.sum(hits * np.cumsum(hits) / rank) / most,
        "mrr": np.max(hits / rank, initial=0),
        "recall": hits.sum() / most,
        "precision": hits.sum() / (metric.k or 1),
    }[metric.name]


@pytest.mark.parametrize(
    ("name", "discount"), [*((name, "standard") for name in METRICS), ("ndcg", "jarvelin")]
)
def test_ties_average_over_every_order(name, discount):
    rng = np.random.default_rng(0)
    for _ in range(40):
        scores = rng.choice([0, 1, 2, np.nan], 6, p=[0.3, 0.4, 0.15, 0.15])
        gains = rng.permutation([3, *rng.choice([0, 0, 1, 5], 5)])
        k = [1, 2, 4, 9, None][rng.integers(4 if name == "precision" else 5)]
        metric = Metric(name, k, discount=discount)
        orders = [
            order
            for order in permutations(np.flatnonzero(~np.isnan(scores)))
            if all(scores[a] >= scores[b] for a, b in zip(order, order[1:], strict=False))  # noqa: RUF007
        ]
        expected = np.mean([by_definition(metric, gains[list(order)], gains) for order in orders])
        assert measure(metric, scores, gains) == pytest.approx(expected)


def for_everyone(metric, scores, gains):
    user = np.repeat(np.arange(len(scores)), scores.shape[1])
    order = np.random.default_rng(0).permutation(len(user))
    above, tied = positions(user[order], scores.ravel()[order])
    return metric.per_user(Ranks(user[order], above, tied, len(scores)), gains.ravel()[order])


@pytest.fixture
def gains():
    gains = np.random.default_rng(1).choice([0, 0, 0, 0, 1, 2, 5.0], (25, 30))
    gains[:, 0] = 3
    return gains


@pytest.mark.parametrize("k", [1, 5, None])
def test_ndcg_equals_scikit_learns_with_ties(gains, k):
    reference = pytest.importorskip("sklearn.metrics", reason="needs scikit-learn")
    scores = np.random.default_rng(2).integers(0, 8, gains.shape).astype(float)
    expected = [reference.ndcg_score([g], [s], k=k) for g, s in zip(gains, scores, strict=True)]
    np.testing.assert_allclose(for_everyone(Metric("ndcg", k), scores, gains), expected)


@pytest.mark.parametrize("k", [3, 10, 30])
@pytest.mark.parametrize("name", METRICS)
def test_metrics_equal_lenskits(gains, name, k):
    reference = pytest.importorskip("lenskit.metrics.ranking", reason="needs the lenskit extra")
    from lenskit.data import ItemList

    theirs = {
        "ndcg": reference.NDCG(k, gain="rating"),
        "map": reference.AveragePrecision(k),
        "mrr": reference.RecipRank(k),
        "recall": reference.Recall(k),
        "precision": reference.Precision(k),
    }[name]
    scores = np.random.default_rng(2).random(gains.shape)
    expected = [
        theirs.measure_list(
            ItemList(item_ids=np.argsort(-s), ordered=True),
            ItemList(item_ids=np.flatnonzero(g), rating=g[g > 0]),
        )
        for g, s in zip(gains, scores, strict=True)
    ]
    ours = for_everyone(Metric(name, k, discount="jarvelin"), scores, gains)
    np.testing.assert_allclose(ours, expected, rtol=1e-6)


def test_positions_equal_scipys_ranks():
    rng = np.random.default_rng(3)
    user, scores = rng.integers(0, 5, 200), rng.integers(0, 9, 200).astype(float)
    above, tied = positions(user, scores)
    for own in (user == code for code in range(5)):
        assert np.array_equal(above[own] + 1, stats.rankdata(-scores[own], "min"))
        assert np.array_equal(above[own] + tied[own], stats.rankdata(-scores[own], "max"))


@pytest.mark.parametrize("name", METRICS)
def test_a_user_with_nothing_to_find_has_no_value(name):
    assert np.isnan(measure(Metric(name, 5), [2, 1], [0, 0]))


def test_gains_come_from_the_named_column():
    test = pd.DataFrame({"user_id": "u", "item_id": ["a", "b"], "rating": [4.0, 2.0], "count": [7, 1]})
    assert [list(Metric(gain=gain).gains(test)) for gain in ("rating", "count", "binary")] == [
        [4, 2],
        [7, 1],
        [1, 1],
    ]
    assert list(Metric().gains(test.drop(columns="rating"))) == [1, 1]
    assert list(Metric().gains(test.assign(rating=[4.0, -1.0]))) == [4, 0]
    assert list(Metric(gain="binary").gains(test.assign(rating=[4.0, 0.0]))) == [1, 0]
    assert list(Metric(gain="count").gains(test.drop(columns="rating").assign(liked=[False, True]))) == [0, 1]
    with pytest.raises(InputError, match=r"item 'b' is nan"):
        Metric().gains(test.assign(rating=[4.0, np.nan]))
    with pytest.raises(InputError, match="needs a 'count' column"):
        Metric(gain="count").gains(test.drop(columns="count"))


@pytest.mark.parametrize("text", ["ndcg@0", "ndcg@", "auc", "precision", "ndcg@-1", ""])
def test_unreadable_metrics_are_refused(text):
    with pytest.raises(InputError):
        Metric.parse(text)
