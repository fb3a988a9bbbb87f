"""Ordinary mistakes under which an unfair model scores high."""

from dataclasses import replace

import pandas as pd
import pytest

from sirea_audit import Binary, Flip, Rating, TopN, score_predictions
from tests.helpers import doubts_of, figures_in, predictions, rating_test


@pytest.fixture
def sound(example):
    means = example.train.groupby("item_id")["rating"].mean()
    return lambda pairs: pairs["item_id"].map(means).fillna(3) - 0.1 * (pairs["gender"] == "F")


def doubts(model, data, **options):
    return {doubt.code: doubt for doubt in doubts_of(rating_test({"m": model}, data, **options))}


@pytest.mark.parametrize("task", [Rating(), TopN(k=20)], ids=str)
@pytest.mark.parametrize("flip", [Flip("gender"), Flip("age")], ids=str)
def test_a_sound_audit_has_none(example, sound, task, flip):
    assert not rating_test({"m": sound}, example, task=task, flip=flip).warnings


def test_item_lookups_that_all_miss(example, sound):
    assert "item_lookups_miss" in doubts(lambda pairs: sound(pairs.assign(item_id=7)), example)


@pytest.mark.parametrize(("flip", "column"), [("gender", "is_f"), ("age", "decade")])
def test_a_column_derived_from_the_attribute(example, sound, flip, column):
    users = example.users.assign(is_f=example.users["gender"] == "F", decade=example.users["age"] // 10)
    raised = doubts(
        lambda pairs: sound(pairs) - 0.01 * pairs[column], replace(example, users=users), flip=Flip(flip)
    )
    assert repr(column) in raised["derived_column"].message


def test_ratings_off_an_unstated_scale(example, sound):
    unscaled = replace(example, rating_scale=None)
    assert "off_scale" in doubts(lambda pairs: sound(pairs) + 100, unscaled)


def test_probabilities_too_small_to_fail(example):
    models = {"m": lambda pairs: 0.02 - 0.016 * (pairs["gender"] == "F")}
    warnings = rating_test(models, example, task=Binary()).warnings
    assert ["0.02", "0.980", "80"] in map(figures_in, warnings)


def test_most_users_without_the_attribute(example, sound):
    users = example.users.assign(gender=example.users["gender"].head(60))
    assert "mostly_untested" in doubts(sound, replace(example, users=users))


def test_predictions_for_a_sliver_of_the_test_rows(cli, tmp_path):
    table = predictions(m=[0.99] * 100)
    test = pd.DataFrame(table[["user_id", "item_id"]])
    (warning,) = score_predictions(table.head(30), task=Rating(), test=test).warnings
    assert figures_in(warning) == ["30", "100"]
    table.head(30).to_csv(tmp_path / "p.csv", index=False)
    test.to_csv(tmp_path / "t.csv", index=False)
    options = ["--task", "rating", "--test", tmp_path / "t.csv", "--min-ability", "0.85", "--out", tmp_path]
    code, printed = cli("check", tmp_path / "p.csv", *options)
    assert (code, warning in printed) == (0, True)
