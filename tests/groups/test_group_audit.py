"""A group audit on a split that the user brings."""

import json
import tracemalloc
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sirea_audit.data import Dataset, example_dataset
from sirea_audit.errors import InputError, ModelError
from sirea_audit.groups import group_audit
from sirea_audit.report.parts import to_part


@pytest.fixture(scope="module")
def data():
    return example_dataset(users=120, items=40)


def by_number(pairs):
    return pairs["item_id"].str[1:].astype(int) * 7 % 41


def tiny(genders, **train_columns):
    """Everyone has seen `seen`, and wants `a` if their number is even and otherwise `b`."""
    ids = [f"u{n}" for n in range(len(genders))]
    test = pd.DataFrame({"user_id": ids, "item_id": ["ab"[n % 2] for n in range(len(ids))]})
    train = pd.DataFrame({"user_id": ids, "item_id": "seen", **train_columns})
    return Dataset(train, test, pd.DataFrame({"user_id": ids, "gender": genders}))


def prefers_a(pairs):
    return pairs["item_id"].map({"seen": 3, "a": 2, "b": 1})


def test_utilities_means_and_test_equal_scikit_learns_and_scipys(data):
    ndcg_score = pytest.importorskip("sklearn.metrics", reason="needs scikit-learn").ndcg_score
    result = group_audit({"m": by_number}, data, by=["gender", "age_band"])
    expected = {}
    for user, rows in data.test.groupby("user_id"):
        items = data.catalogue.difference(data.train.loc[data.train["user_id"] == user, "item_id"])
        gains = rows.set_index("item_id")["rating"].reindex(items, fill_value=0)
        expected[user] = ndcg_score([gains], [[int(item[1:]) * 7 % 41 for item in items]], k=10)
    assert result.scores["m"].to_dict() == pytest.approx(expected)
    by_gender = pd.Series(expected).round(12).groupby(data.users.set_index("user_id")["gender"])
    table, row = result.by_group("m", by="gender"), result.to_frame().iloc[0]
    assert table["estimate"].to_dict() == pytest.approx(by_gender.mean().to_dict())
    assert result.gap("m", by="gender").estimate == pytest.approx(np.ptp(by_gender.mean()))
    p_value = stats.kruskal(*(part for _, part in by_gender)).pvalue
    assert (row["p_value"], row["p_adjusted"]) == pytest.approx((p_value, min(1, 3 * p_value)))
    assert len(result.by_group("m", by=["age_band", "gender"])) == 14
    assert result.counts["users_without_test_items"] == len(data.users) - len(expected)


@pytest.mark.parametrize("blank", ["", "nan", "<NA>", np.nan, None])
def test_a_missing_attribute_is_counted_and_is_no_group(blank):
    result = group_audit({"m": prefers_a}, tiny([*"aaaabb", blank]), by="gender")
    assert result.by_group("m")["users"].to_dict() == {"a": 4, "b": 2, "(unknown)": 1}
    [record] = to_part(result).records["group_audits"]
    assert (record["groups"], record["unnamed_groups"]) == ({}, 2)
    assert (record["missing_attribute"], record["overall"]["users"]) == (1, 7)


def test_a_single_user_gets_no_interval():
    table = group_audit({"m": prefers_a}, tiny(["a"] * 99 + ["b"]), by="gender").by_group("m")
    assert table.loc["b", "estimate"] == pytest.approx(1 / np.log2(3))
    assert np.isnan(table.loc["b", "lower"])
    assert list(table["too_small"]) == [False, True]


def test_a_user_with_no_list_scores_zero_and_lowers_coverage():
    class OnlyFirst:
        def recommend(self, users, k):
            return pd.DataFrame({"user_id": ["u0"], "item_id": ["a"], "rank": [1]})

    result = group_audit({"m": OnlyFirst()}, tiny(["a", "b"]), by="gender")
    assert result.overall("m").estimate == 0.5
    assert result.by_group("m")["coverage"].to_dict() == {"a": 1, "b": 0}


def test_a_user_unknown_to_one_model_is_an_error_or_left_out_for_all():
    class Forgetful:
        known_users = ("u0", "u1", "u2")
        score = staticmethod(prefers_a)

    models, data = {"all": prefers_a, "some": Forgetful()}, tiny([*"abab"])
    with pytest.raises(ModelError, match=r"'some'.* 1 .* 4 .*'u3'"):
        group_audit(models, data, by="gender")
    result = group_audit(models, data, by="gender", unknown_users="exclude")
    assert list(result.scores.dropna().index) == list(result.scores.index) == ["u0", "u1", "u2"]
    assert result.counts["users_unknown_to_a_model"] == 1


def test_a_user_whose_test_items_are_worth_nothing_is_counted():
    data = tiny([*"abab"])
    result = group_audit(
        {"m": prefers_a}, replace(data, test=data.test.assign(rating=[1, 0, 2, 3])), by="gender"
    )
    assert (len(result.scores), result.counts["users_with_no_gain_to_find"]) == (3, 1)
    with pytest.raises(InputError, match="nobody is left"):
        group_audit({"m": prefers_a}, replace(data, test=data.test.assign(rating=0)), by="gender")


def test_a_second_session_starts_after_a_pause_of_an_hour():
    data = tiny([*"aabb"], timestamp=1.6e9 + 1_000)
    test = data.test.assign(timestamp=1.6e9 + 1_000 + np.array([3_599, 3_600, -90_000, 86_400]))
    table = group_audit({"m": prefers_a}, replace(data, test=test), by="gender").retention()
    assert table["returned"].to_dict() == {"a": 1, "b": 2}
    assert tuple(table.loc["a", ["lower", "upper"]]) == pytest.approx((0.094531, 0.905469), abs=1e-6)


def test_popularity_and_exposure_by_hand():
    train = pd.DataFrame({"user_id": [*"wxy", "w"], "item_id": ["hit", "hit", "hit", "niche"]})
    test = pd.DataFrame({"user_id": [*"xz"], "item_id": ["new", "hit"]})
    users = pd.DataFrame({"user_id": [*"wxyz"], "gender": [*"FFMM"]})
    items = pd.DataFrame({"item_id": ["hit", "niche"], "label": ["major", "indie"]})
    models = {"m": lambda pairs: pairs["item_id"].map({"hit": 3, "niche": 2, "new": 1})}
    data = Dataset(train, test, users, items=items)
    result = group_audit(models, data, by="gender", metric="ndcg@1", item_groups="label")
    # x is shown niche, which one of the three training users has, and z is shown hit.
    popularity = result.popularity("m")
    assert popularity["estimate"].to_dict() == pytest.approx({"F": 1 / 3, "M": 1})
    assert (popularity.loc["F", "profile"], list(popularity["long_tail_share"])) == (1, [1, 0])
    expected = {"list_length": 1, "items": 3, "gini": 1 / 3, "coverage": 2 / 3, "long_tail_share": 0.5}
    assert result.exposure().loc["m"].to_dict() == pytest.approx(expected)
    assert result.item_exposure("m")["exposure_share"].to_dict() == {
        "indie": 0.5,
        "major": 0.5,
        "(unknown)": 0,
    }
    assert result.distribution()["median_items"].to_dict() == {"F": 2, "M": 1}


def test_profile_control_equals_a_least_squares_line(data):
    result = group_audit({"m": by_number, "n": lambda pairs: -by_number(pairs)}, data, by="gender")
    size = np.log10(data.train["user_id"].value_counts()[result.scores.index])
    slope, intercept = np.polyfit(size, np.sqrt(result.scores.mean(axis=1)), 1)
    corrected = result.scores["m"] - (intercept + slope * size) ** 2
    table = result.profile_control("m")
    assert (table.attrs["slope"], table.attrs["intercept"]) == pytest.approx((slope, intercept))
    expected = corrected.groupby(data.users.set_index("user_id")["gender"]).mean()
    assert table["estimate"].to_dict() == pytest.approx(expected.to_dict())


def test_rating_unfairness_finds_a_planted_error(data):
    truth = data.test.set_index(["user_id", "item_id"])["rating"]

    def harsh_on_women(pairs):
        known = truth.reindex(pd.MultiIndex.from_frame(pairs[["user_id", "item_id"]]), fill_value=3)
        return known.to_numpy() - 0.5 * (pairs["gender"] == "F")

    result = group_audit({"m": harsh_on_women}, data, by="gender", predicts_ratings=["m"])
    assert list(result.rating_unfairness("m").loc["F"])[:4] == [0.5, 0.5, 0.5, 0]


def test_what_the_data_cannot_support_says_why():
    data = tiny([*"abab"])
    result = group_audit({"m": prefers_a}, replace(data, train=data.train.iloc[:0]), by="gender")
    views = {"retention", "popularity", "profile_control", "rating_unfairness", "item_exposure"}
    assert set(result.unavailable) == views
    with pytest.raises(InputError, match=r"popularity.*training"):
        result.popularity("m")
    json.dumps(to_part(result).records, allow_nan=False)


def test_records_are_json_and_name_no_user(data):
    result = group_audit({"<b>": by_number}, data, by=["gender", "age_band"], item_groups="genres")
    records = to_part(result).records
    text = json.dumps(records, allow_nan=False)
    assert not any(f'"{user}"' in text for user in data.users["user_id"])
    assert [record["by"] for record in records["group_audits"]] == [
        ["gender"],
        ["age_band"],
        ["gender", "age_band"],
    ]
    assert "<b>" in repr(result)
    assert "<b>" not in result._repr_html_()
    with pytest.raises(FrozenInstanceError):
        result.outcomes = None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "height"}, "no attribute 'height'"),
        ({"by": []}, "Name the users' attributes"),
        ({"by": ["gender", "Gender"]}, "twice"),
        ({"protocol": "users"}, "has already seen the items"),
        ({"protocol": "loo"}, "unknown protocol"),
        ({"min_group_size": 0}, "min_group_size is 0"),
        ({"predicts_ratings": ["other"]}, "predicts_ratings names 'other'"),
        ({"item_groups": "studio"}, "item_groups is 'studio'"),
        ({"unknown_users": "skip"}, "unknown_users is 'skip'"),
    ],
)
def test_bad_options_are_explained(data, options, message):
    with pytest.raises(InputError, match=message):
        group_audit({"m": by_number}, data, **{"by": "gender"} | options)


def test_too_many_groups_are_refused():
    with pytest.raises(InputError, match=r"1,001 .*1,000"):
        group_audit({"m": prefers_a}, tiny([f"g{n}" for n in range(1001)]), by="gender")


def test_each_user_is_scored_once_and_no_whole_matrix_is_held():
    size, asked = 8_000, []
    ids = np.arange(size).astype(str)
    users = pd.DataFrame({"user_id": ids, "gender": np.tile(["F", "M"], size // 2)})
    data = Dataset(*(pd.DataFrame({"user_id": ids, "item_id": np.roll(ids, n)}) for n in (0, 1)), users)

    class Factors:
        def score_catalogue(self, users, items):
            asked.extend(users["user_id"])
            return np.tile(np.random.default_rng(0).random(len(items), dtype=np.float32), (len(users), 1))

    tracemalloc.start()
    to_part(group_audit({"m": Factors()}, data, by="gender"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # It reads the id and answers alike, so four calls of 20 users and two of 200 see whether lookups miss.
    assert (sorted(asked[:size]), len(asked) - size) == (sorted(ids), 4 * 20 + 2 * 200)
    assert peak < size * size * 4 / 3
