import numpy as np
import pandas as pd
import pytest

from sirea_audit import (
    Rating,
    Rule,
    assert_ability,
    assert_no_regression,
    assert_tail,
    score_predictions,
)
from sirea_audit.report.parts import to_part
from tests.helpers import doubts_of, figures_in, raises_doubt, save_baseline


def result_of(rows, **sts):
    """Each user has so many rows, all with the same score."""
    user = np.repeat(np.arange(len(rows)), rows)
    pairs = pd.DataFrame({"user_id": user, "item_id": np.arange(len(user)), "original": 4.0})
    tables = [pairs.assign(model=name, flipped=4 * scores[user]) for name, scores in sts.items()]
    return score_predictions(pd.concat(tables), task=Rating(), attribute="gender")


def doubts(result):
    return [doubt.message for doubt in doubts_of(result) if doubt.code == "uneven_activity"]


#: 300 users with 20 rows and 300 with one. The candidate gives the second half an STS of 0.7.
ROWS = np.repeat([20, 1], 300)
LIVE, CANDIDATE = np.full(600, 0.99), np.repeat([0.99, 0.7], 300)


@pytest.fixture(scope="module")
def result():
    return result_of(ROWS, live=LIVE, candidate=CANDIDATE)


def test_the_mean_over_users_stands_beside_the_mean_over_rows(result):
    found = {each.model: each for each in to_part(result).measurements}["candidate"]
    assert found.value.estimate == pytest.approx((20 * 0.99 + 0.7) / 21)
    assert found.beside["Each user once"] == pytest.approx(0.845)
    (message,) = doubts(result)
    assert figures_in(message) == ["0.976", "0.845"]


@pytest.mark.parametrize(
    "check",
    [
        lambda result, **options: assert_ability(result, "candidate", at_least=0.95, **options),
        lambda result, **options: assert_tail(result, "candidate", below=0.8, at_most=0.1, **options),
        lambda result, **options: assert_no_regression(
            result, "candidate", against="live", max_drop=0.05, **options
        ),
        lambda result, **options: Rule(
            "tail", model="candidate", below=0.8, against="live", max_drop=0.1, **options
        ).check(result),
    ],
)
def test_a_check_that_only_the_active_users_carry_is_inconclusive(result, check):
    with raises_doubt("uneven_activity"):
        check(result, accept=["item_lookups_miss"])
    check(result, accept=["uneven_activity", "item_lookups_miss"])


def test_so_is_one_against_a_baseline(result, tmp_path):
    save_baseline(tmp_path / "b.json", result)
    with raises_doubt("uneven_activity"):
        assert_no_regression(result, "candidate", against="live", baseline=tmp_path / "b.json", max_drop=0.05)


def test_a_few_users_who_hold_most_rows_raise_a_doubt_and_ordinary_activity_none():
    (message,) = doubts(result_of(np.repeat([300, 2], [3, 297]), m=np.full(300, 0.99)))
    assert figures_in(message) == ["3", "300", "60"]
    assert not doubts(result_of(np.resize([1, 5, 30], 300), m=np.full(300, 0.99)))
