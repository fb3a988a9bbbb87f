"""Scores of the lists themselves, and of click rates in proportion."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from sirea_audit import AuditFailed, AuditInconclusive, Binary, Flip, TopN
from tests.helpers import people

OVERLAP = TopN(k=10, metric="overlap")


class Swaps:
    """Shows everyone i0 to i9, but replaces the last few with i10, i11, ... for one value of a column."""

    def __init__(self, replaced, column="gender"):
        self.replaced, self.column = replaced, column

    def score_catalogue(self, users, item_ids):
        rank = np.array([int(item[1:]) if item != "seen" else 99 for item in item_ids])
        dropped = (rank >= 10 - self.replaced) & (rank < 10)
        return -rank - 50.0 * np.outer(users[self.column] == "F", dropped)


def flipped(models, data=None, task=OVERLAP, **options):
    return sa.situation_test(models, data or people(200, 30), task=task, flip=Flip("gender"), **options)


def test_overlap_is_the_fraction_of_the_list_that_stays():
    result = flipped({"three": Swaps(3), "one": Swaps(1)})
    assert result.scores.mean().tolist() == pytest.approx([0.7, 0.9])
    assert result.fit is not None
    assert result.worst("three", n=1).loc[0, "left"] == ["i10", "i11", "i12"]
    sa.assert_ability(result, "one", at_least=0.85)
    with pytest.raises(AuditFailed):
        sa.assert_ability(result, "three", at_least=0.85)


def test_rbo_minds_the_tail_less():
    disagreement = 0.1 * 0.9**7 / 8 + 0.1 * 0.9**8 * 2 / 9 + 0.9**9 * 3 / 10
    result = flipped({"three": Swaps(3)}, task=TopN(metric="rbo"))
    assert result.models["three"].mean_sts.estimate == pytest.approx(1 - disagreement)


def test_users_need_no_test_rows():
    data = people(200, 30)
    data = sa.Dataset(data.train, data.test[data.test["user_id"] == "u000"], data.users)
    assert len(flipped({"three": Swaps(3)}, data).scores) == 200
    untested = replace(data, train=pd.concat([data.train, data.test]), test=data.test.iloc[:0])
    result = flipped({"three": Swaps(3)}, untested)
    assert result.scores["three"].iloc[1:].tolist() == [0.7] * 199
    assert result.models["three"].accuracy == {}


def test_the_placebo_is_scored_on_the_lists_too():
    data = sa.with_placebo(people(200, 30), "gender")
    result = flipped({"real": Swaps(3), "noise": Swaps(2, "placebo_gender")}, data, placebo=True)
    assert [scores.placebo.estimate for scores in result.models.values()] == pytest.approx([1, 0.8])


def test_a_baseline_holds_the_overlap_apart_from_the_papers_score(tmp_path):
    from tests.helpers import save_baseline

    save_baseline(tmp_path / "b.json", flipped({"m": Swaps(1)}))
    with pytest.raises(AuditFailed):
        sa.assert_no_regression(flipped({"m": Swaps(4)}), "m", max_drop=0.1, baseline=tmp_path / "b.json")
    with pytest.raises(sa.InputError, match="other settings"):
        sa.assert_no_regression(
            flipped({"m": Swaps(4)}, task=TopN()), "m", max_drop=0.1, baseline=tmp_path / "b.json"
        )


def test_empty_lists_do_not_pass_for_agreeing():
    class Mute(Swaps):
        def score_catalogue(self, users, item_ids):
            served = users["user_id"].to_numpy()[:, None] < "u020"
            return np.where(served, super().score_catalogue(users, item_ids), -np.inf)

    with pytest.raises(AuditInconclusive, match="90% of the users no list"):
        sa.assert_ability(flipped({"m": Mute(5)}), "m", at_least=0.8)


def test_relative_sts_sees_a_click_rate_halved():
    def model(pairs):
        return (0.02 + 0.001 * (pairs["item_id"] == "i0")) * np.where(pairs["gender"] == "F", 0.5, 1)

    result = flipped({"m": model}, people(200), task=Binary(relative=True))
    assert result.scores["m"].unique().tolist() == [0.5]
    assert not result.warnings
    assert result.anchor != flipped({"m": model}, people(200), task=Binary()).anchor
    with pytest.raises(AuditFailed):
        sa.assert_ability(result, "m", at_least=0.8)


def test_relative_sts_is_one_where_both_are_zero():
    sts, _ = Binary(relative=True).sts(np.array([0, 0, 0.3]), np.array([0, 0.1, 0.6]))
    assert sts.tolist() == [1, 0, 0.5]
