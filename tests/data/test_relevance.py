"""Test rows that say "not relevant" have no gain, however they say it."""

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Rule, Splits, group_audit
from sirea_audit.data import Dataset, example_dataset
from sirea_audit.data.notes import doubts_in
from sirea_audit.errors import InputError
from sirea_audit.metrics.ranking import Metric

USERS = pd.DataFrame({"user_id": ["u"], "gender": ["F"]})


def data_with(items="abc", train=None, mapping=None, **columns):
    test = pd.DataFrame({"user_id": "u", "item_id": list(items), **columns})
    return Dataset.from_files(train=train, test=test, users=USERS, columns=mapping)


def gains(data, gain="rating"):
    return Metric(gain=gain).gains(data.test).tolist()


def doubts(data):
    return [(doubt.code, doubt.blocks) for doubt in doubts_in(data.caveats)]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"liked": [True, False, True]}, [1, 0, 1]),
        ({"liked": [1, -1, 0]}, [1, 0, 0]),
        ({"Label": [1.0, 0.0, 1.0]}, [1, 0, 1]),
        ({"clicked": ["yes", "no", "no"]}, [1, 0, 0]),
        ({"is_click": [0, 3, 0]}, [0, 1, 0]),
        ({"relevance": [2, -1, 0]}, [2, 0, 0]),
        ({"label": [2, 0, 1]}, [2, 0, 1]),
        ({"score": [2, 0, 1]}, [2, 0, 1]),
        ({"plays": [9, 0, 1]}, [1, 0, 1]),
        ({"rating": [5, 5, 3], "liked": [1, 0, 1]}, [5, 0, 3]),
        ({"rating": [5, 1, 4], "clicked": [1, 0, 1]}, [5, 0, 4]),
        ({"label": ["Sony", "EMI", "Sony"], "score": [0.3, 0.2, 0.9]}, [1, 1, 1]),
    ],
)
def test_a_row_that_says_no_has_no_gain(columns, expected):
    data = data_with(**columns)
    assert gains(data) == expected
    assert gains(data, "binary") == np.sign(expected).tolist()
    assert data.counts.get("test_rows_not_relevant", 0) == expected.count(0)
    assert not doubts(data)
    assert gains(Dataset(data.train, data.test, data.users)) == expected


def test_a_like_that_only_restates_the_rating_leaves_the_rating_as_the_gain_and_says_so():
    columns = {"rating": [5, 2, 4], "liked": [1, 0, 1]}
    assert gains(data_with(**columns)) == [5, 2, 4]
    assert "--column rating=" in data_with(**columns).caveats[0].text
    assert gains(data_with(**columns, mapping={"rating": None})) == [1, 0, 1]


def test_a_built_in_data_set_is_graded_by_its_ratings():
    data = example_dataset(users=30, items=20)
    assert not data.test["liked"].all()
    assert gains(data) == data.test["rating"].tolist()
    assert data.caveats == ()


@pytest.mark.parametrize("name", ["liked", "clicked", "relevance"])
@pytest.mark.parametrize("times", [{}, {"timestamp": [1, 2, 3, 4]}])
def test_a_like_outlasts_a_later_row_that_is_not_one(name, times):
    assert gains(data_with("aabb", **{name: [1, 0, 0, 0]}, **times)) == [1, 0]


@pytest.mark.parametrize(
    "column", [[1, 0, 1], [True, False, True], [1, None, 1], ["y", "n", "y"], ["buy", "Skip", "buy"]]
)
def test_an_unused_column_that_says_no_is_a_blocking_doubt(column):
    assert doubts(data_with(outcome=column)) == [("unused_label", True)]
    assert not doubts(data_with(outcome=column, mapping={"outcome": None}))


def test_a_weight_of_zero_or_a_list_of_verdicts_is_that_doubt_too():
    assert doubts(data_with(weight=[2.5, 0, 1])) == [("unused_label", True)]
    cells = pd.DataFrame({"user_id": ["u"], "items": "a b c", "bought": "1 0 1"})
    assert doubts(Dataset.from_files(test=cells, users=USERS)) == [("unused_label", True)]


def test_naming_that_column_settles_it_although_the_training_rows_lack_it():
    train = pd.DataFrame({"user_id": ["u"], "item_id": ["z"]})
    data = data_with(train=train, bought=[1, 0, 1], mapping={"liked": "bought"})
    assert (gains(data), doubts(data)) == ([1, 0, 1], [])


def test_a_column_that_agrees_or_is_no_verdict_raises_no_doubt():
    assert not doubts(
        data_with(liked=[1, 0, 1], seen=[1, 0, 1], returned=0, hour=[0, 1, 7], shop=list("xyz"))
    )
    assert doubts(data_with(clicked=[1, 1, 0], bought=[1, 0, 0]))


def test_a_blank_verdict_is_refused():
    with pytest.raises(InputError, match=r"row 2: .*--column clicked="):
        data_with(clicked=[1, None, 0])


def test_a_new_split_keeps_likes_and_gives_other_rows_no_gain():
    class Trainer:
        def train(self, data):
            return lambda pairs: 1.0 * (pairs["item_id"] != "z")

    # Every user has the items a and b, and holds out one. Only u0 likes them, and later passes them by.
    users = pd.DataFrame({"user_id": ["u0", "u1", "u2"], "gender": "F"})
    rows = users[["user_id"]].merge(pd.DataFrame({"item_id": ["a", "b"]}), how="cross")
    train = pd.concat([rows[:2].assign(liked=True), rows.assign(liked=False)])
    data = Dataset(
        train, pd.DataFrame({"user_id": ["u3"], "item_id": ["z"]}), users.reindex(range(4)).fillna("u3")
    )
    result = group_audit({"m": Trainer()}, data, by="gender", protocol=Splits("users", folds=2, held_out=1))
    assert result.scores["m"].to_dict() == {"u0": 1}


def test_rejections_are_seen_in_a_table_that_is_sorted_by_its_events():
    data = data_with(range(12_000), action=["play"] * 11_000 + ["skip"] * 1_000)
    assert doubts(data) == [("unused_label", True)]


@pytest.mark.parametrize(
    ("name", "only_women", "expected"),
    [
        ("is_mobile", False, ("pass", [])),
        ("verified_purchase", False, ("pass", [])),
        ("gekauft", True, ("inconclusive", ["unused_label"])),
        ("bought", False, ("inconclusive", ["unused_label"])),
    ],
)
def test_a_column_of_unknown_meaning_blocks_only_if_it_could_change_the_verdict(name, only_women, expected):
    """Everyone holds out a and b, and is shown a. The column says no to some of the rows of a."""
    users = pd.DataFrame({"user_id": range(2000), "gender": ["F", "M"] * 1000})
    test = users[["user_id"]].merge(pd.DataFrame({"item_id": ["a", "b"]}), how="cross")
    says_no = test["user_id"] % 4 == 0 if only_women else test["user_id"] % 4 < 2
    test[name] = ~(says_no & (test["item_id"] == "a"))
    lists = users[["user_id"]].assign(item_id="a", rank=1)
    result = group_audit(lists, Dataset.from_files(test=test, users=users), by="gender")
    [check] = Rule("ratio", at_least=0.8, accept=["no_better_than_chance"]).evaluate(result)
    codes = [doubt.code for doubt in check.doubts if not doubt.accepted]
    assert (check.verdict, codes) == expected
