import numpy as np
import pytest
from rbo import RankingSimilarity

from sirea_audit.metrics.agreement import overlap, rank_biased_overlap


def random_lists(length, seed):
    return np.random.default_rng(seed).random((60, 2 * length + 1)).argsort(axis=1)[:, :length]


@pytest.mark.parametrize("length", [1, 2, 10, 50])
def test_rbo_is_that_of_the_rbo_package(length):
    first, second = random_lists(length, 0), random_lists(length, 1)
    expected = [
        RankingSimilarity(list(a), list(b)).rbo_ext(p=0.9) for a, b in zip(first, second, strict=True)
    ]
    assert rank_biased_overlap(first, second) == pytest.approx(expected, abs=1e-12)


def test_overlap_is_the_shared_fraction():
    first, second = random_lists(10, 0), random_lists(10, 1)
    expected = [len(set(a) & set(b)) / 10 for a, b in zip(first, second, strict=True)]
    assert overlap(first, second).tolist() == expected


@pytest.mark.parametrize("agreement", [overlap, rank_biased_overlap])
def test_equal_lists_score_exactly_one_however_short(agreement):
    lists = np.where(np.arange(10) < np.arange(11)[:, None], np.arange(10), -1)
    assert agreement(lists, lists).tolist() == [1.0] * 11


@pytest.mark.parametrize("agreement", [overlap, rank_biased_overlap])
def test_a_list_that_is_cut_short_or_emptied_disagrees(agreement):
    whole, cut = np.tile(np.arange(4), (2, 1)), np.array([[0, -1, -1, -1], [-1, -1, -1, -1]])
    by_hand = 0.25 if agreement is overlap else 0.1 + 0.09 / 2 + 0.081 / 3 + 0.729 / 4
    assert agreement(whole, cut) == pytest.approx([by_hand, 0])
    assert agreement(cut, whole) == pytest.approx([by_hand, 0])


def test_only_rbo_sees_a_list_turned_upside_down():
    lists = np.arange(10)[None]
    assert overlap(lists, lists[:, ::-1]) == [1]
    assert rank_biased_overlap(lists, lists[:, ::-1]) < 0.55
