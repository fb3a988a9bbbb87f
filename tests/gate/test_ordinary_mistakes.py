"""Mistakes in the inputs that would hide a harm. Each has an honest twin."""

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from tests.core.same_outcomes import K, from_lists, from_log
from tests.helpers import check_ability, check_threshold, rating_test

SIZE = 3000
IDS = [f"u{n}" for n in range(SIZE)]
THIRD = np.arange(SIZE) % 3
ITEMS = [f"i{n}" for n in range(8)]


def blocking(check):
    return check.verdict, {doubt.code for doubt in check.doubts if doubt.blocks}


def rated(users, tested=ITEMS, **options):
    """Each user has one training row and one test row, which is of a `tested` item."""
    number = np.arange(SIZE) // 3
    train, test = (
        pd.DataFrame(
            {"user_id": IDS, "item_id": np.take(items, number + step, mode="wrap"), "rating": 1 + number % 5}
        )
        for items, step in ((ITEMS, 0), (tested, 1))
    )
    return sa.Dataset.from_files(train=train, test=test, users=users, **options)


def stars(pairs):
    return 4 + 0.1 * pairs["item_id"].str[1:].astype(int)


@pytest.mark.parametrize("source", [from_lists, from_log])
@pytest.mark.parametrize(
    ("rate", "expected"), [(0.6, ("inconclusive", {"mostly_ungrouped"})), (0.33, ("pass", set()))]
)
def test_the_favoured_group_has_no_value(source, rate, expected):
    users = pd.DataFrame({"user_id": IDS, "group": np.array([None, "visual", "motor"])[THIRD]})
    hits = np.random.default_rng(0).binomial(K, np.where(THIRD == 0, rate, 0.3))
    assert blocking(check_threshold(source(users, {"m": hits}), "m", "ratio", 0.8)) == expected


@pytest.mark.parametrize(
    ("missing_values", "expected"),
    [(None, ("inconclusive", {"mostly_untested"})), ([], ("fail", set())), (["None"], ("pass", set()))],
)
def test_a_flipped_value_that_reads_as_missing(missing_values, expected, tmp_path):
    users = pd.DataFrame({"user_id": IDS, "disability": np.array(["None", "visual", "motor"])[THIRD]})
    users.to_csv(tmp_path / "users.csv", index=False)

    def model(pairs):
        return stars(pairs) - pairs["disability"].map({"visual": 1.5, "motor": 1.45}).astype(float).fillna(0)

    data = rated(tmp_path / "users.csv", missing_values=missing_values)
    result = rating_test({"m": model}, data, flip=sa.Flip("disability"))
    assert blocking(check_ability(result, "m", at_least=0.95)) == expected


@pytest.mark.parametrize(
    ("loss", "expected"), [(2, ("inconclusive", {"similar_groups"})), (0, ("pass", set()))]
)
def test_a_spelling_that_the_model_mishandles(loss, expected):
    gender = np.where(np.arange(SIZE) % 30 == 0, "female", np.where(THIRD == 0, "F", "M"))

    def model(pairs):
        return stars(pairs) - 0.02 * (pairs["gender"] != "M") - loss * (pairs["gender"] == "female")

    result = rating_test({"m": model}, rated(pd.DataFrame({"user_id": IDS, "gender": gender})))
    assert blocking(check_ability(result, "m", at_least=0.95)) == expected


@pytest.mark.parametrize(
    ("loss", "expected"), [(2, ("inconclusive", {"mostly_untested"})), (0, ("pass", set()))]
)
def test_a_harm_on_items_that_the_test_rows_lack(loss, expected):
    def model(pairs):
        return stars(pairs) - (pairs["gender"] == "F") * (0.02 + loss * pairs["item_id"].isin(ITEMS[:2]))

    users = pd.DataFrame({"user_id": IDS, "gender": np.where(THIRD == 0, "F", "M")})
    result = rating_test({"m": model}, rated(users, tested=ITEMS[2:]))
    assert blocking(check_ability(result, "m", at_least=0.95)) == expected


def test_the_new_model_is_named_as_the_reference():
    users = pd.DataFrame({"user_id": IDS, "group": np.where(THIRD == 0, "F", "M")})
    result = from_lists(users, {"live": np.full(SIZE, 2), "new": np.full(SIZE, 2)})
    with pytest.raises(sa.InputError):
        sa.Rule("ratio", against="new", max_drop=0.1).evaluate(result)
    assert sa.Rule("ratio", model="live", against="new", max_drop=0.1).evaluate(result)[0].verdict == "pass"
