"""The segments that are found are the ones planted. `benchmarks/test_slices.py` has the rates."""

import json
import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sirea
from sirea_audit.diagnosis.conditions import SegmentFeatures
from tests.helpers import docks_women, people, rating_test, result_with
from tests.slices.worlds import AUDITS, World, same, top, trained_test

RATING = {"task": sirea.Rating(), "flip": sirea.Flip("gender")}


def docks(where, stars=1.0):
    return lambda pairs: 4 - stars * ((pairs["gender"] == "F") & where(pairs))


@pytest.mark.parametrize(
    ("audit", "planted"), [*product(AUDITS, ["older women", "one genre"]), ("ratings", "both")]
)
def test_a_planted_harm_is_the_top_slice(audit, planted):
    assert same(top(AUDITS[audit](World(0, items=120), planted)).segment, planted)


@pytest.mark.parametrize("audit", AUDITS)
def test_noise_yields_no_slice(audit):
    assert [top(AUDITS[audit](World(seed, users=400, items=100))) for seed in range(3)] == [None] * 3


@pytest.mark.parametrize(("source", "verdict"), [("data", "every model"), ("model", "this model")])
def test_a_harm_in_the_data_is_told_from_one_in_the_model(source, verdict):
    pytest.importorskip("sklearn")
    found = top(trained_test(World(0), source, "one genre"))
    assert same(found.segment, "one genre")
    assert found.hard_for == verdict
    assert (found.change > 0.3) == (source == "model")


def test_the_harm_is_in_the_outcomes_unit_and_one_model_gives_no_source():
    data = people(400, age=np.resize([20, 20, 30, 30, 45, 45, 60, 60], 400))
    (found,) = rating_test({"m": docks(lambda p: p["age"] >= 45, 0.9)}, data).slices("m").itertuples()
    assert (found.segment, found.description) == ("gender = F and age >= 45", "women of 45 and over")
    assert (found.harm, found.expected) == pytest.approx((0.9, 4))
    assert found.hard_for == "unknown"
    assert 30 < found.users < 70, "half of the segment's 100 users measure it"


def test_an_even_harm_has_no_slice_and_the_frame_keeps_its_columns():
    found = rating_test({"m": docks_women(1)}, people(200, age=np.arange(200) % 50 + 18)).slices("m")
    assert found.empty
    assert {"segment", "harm", "hard_for"} <= set(found)


def test_a_model_that_reads_no_attribute_says_nothing_of_the_data():
    data, model = people(200, town=np.resize(list("aabb"), 200)), docks(lambda p: p["town"] == "a")
    blind = {"m": model, "live": lambda pairs: np.full(len(pairs), 4.0)}
    (found,) = rating_test(blind, data).slices("m").itertuples()
    assert (found.hard_for, found.change) == ("unknown", pytest.approx(1))
    mixed = rating_test({"m": model, "twin": model, "even": docks_women(1)}, data)
    assert mixed.slices("m", against="twin").loc[0, ["hard_for", "change"]].tolist() == ["some models", 0]
    with pytest.raises(sirea.InputError, match=r"against is 'old'.*'twin'"):
        mixed.slices("m", against="old")
    with pytest.raises(sirea.InputError, match="not in this test"):
        mixed.slices("absent")


def test_a_change_with_no_direction_is_found_too():
    rng = np.random.default_rng(0)
    data = people(400, items=6, town=np.resize(list("aabbcc"), 400))
    noise = pd.Series(rng.choice([-1, 1], 400), data.users["user_id"])
    model = docks(lambda p: p["town"] == "a", 1)
    result = rating_test({"m": lambda p: 4 + (model(p) - 4) * noise[p["user_id"]].to_numpy()}, data)
    assert result.slices("m").loc[0, ["segment", "harm"]].tolist() == ["town = a", pytest.approx(1)]


def test_a_sharp_harm_inside_a_broad_one_comes_first():
    data = people(
        2000, town=np.resize(list("aabb"), 2000), plan=np.resize(["free"] * 4 + ["paid"] * 76, 2000)
    )
    broad, sharp = (
        docks(lambda p: p["town"] == "a", 0.5),
        docks(lambda p: p.eval("town == 'a' & plan == 'free'"), 0.5),
    )
    found = rating_test({"m": lambda p: broad(p) + sharp(p) - 4}, data).slices("m")
    assert found["harm"].iloc[0] == pytest.approx(1)
    assert found["segment"].iloc[1] == "gender = F and town = a"


N = 1200
COLUMNS = {
    "list": ([["a", "b"], ["b"], [], None, ["c"]], lambda x: x.map(lambda c: "a" in (c or [])), "x has a"),
    "bars": (["a|b", "b", "c|a", "c", "b"], lambda x: x.str.contains("a"), "x has a"),
    "missing text": (["a", None, "b"], lambda x: x.isna(), "x is missing"),
    "missing number": ([1.5, np.nan, 2.5, np.inf, 7], lambda x: x.isna(), "x is missing"),
    "flag": ([True, False, False], lambda x: x.astype(bool), "x = True"),
    "bytes": ([b"\xff", b"a", b"b"], lambda x: x == b"a", "x = b'a'"),
    "code": (range(7), lambda x: x == 3, "x = 3"),
    "skewed": (np.arange(1, 60) ** 4, lambda x: x >= 2e6, "x >= 2000000"),
    "many values": ([f"v{n}" if n % 9 else "hot" for n in range(N)], lambda x: x == "hot", "x = hot"),
    "dates": (pd.to_datetime(["2019-05-01", "2020-05-01", "2024-05-01"]), lambda x: x > "2022", "year of x"),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_any_column_can_make_a_segment(kind):
    values, where, condition = COLUMNS[kind]
    data, values = people(N, items=1), list(values)
    data = replace(data, users=data.users.assign(x=[values[n % len(values)] for n in range(N)]))
    hit = set(data.users.loc[where(data.users["x"]), "user_id"])
    found = rating_test({"m": docks(lambda p: p["user_id"].isin(hit))}, data).slices("m")
    assert found["segment"].iloc[0].startswith(f"gender = F and {condition}")


def test_one_value_among_hundreds_is_found():
    users = 20_000
    data = people(users, items=1, shop=[f"s{n // 2 % 200}" for n in range(users)])
    found = rating_test({"m": docks(lambda p: p["shop"] == "s137")}, data).slices("m")
    assert found["segment"].tolist() == ["gender = F and shop = s137"]


def test_activity_and_popularity_are_counted_from_the_training_data():
    world = World(1, users=600, items=100)
    data = world.data()
    active, popular = (data.train[column].value_counts() for column in ("user_id", "item_id"))
    model = docks(lambda p: (p["user_id"].map(active) < 20) & (p["item_id"].map(popular) < 100))
    found = sirea.situation_test({"m": model}, data, **RATING).slices("m")
    assert found["segment"].iloc[0] == "gender = F and number of interactions < 20 and popularity < 100"


@pytest.mark.parametrize("ids", [["ann", "bob", "cy"], ["1", "2", "3"]])
def test_no_condition_holds_a_users_id(ids):
    users = pd.DataFrame({"user_id": [*ids, *(f"u{n}" for n in range(297))], "town": list("ab") * 150})
    users = users.assign(
        referrer=ids * 100, friends=[[one, "u7"] for one in ids] * 100, email=users["user_id"]
    )
    assert {str(condition) for condition in SegmentFeatures(users).of_users} == {"town = a", "town = b"}


def test_the_order_of_the_rows_changes_nothing():
    world = World(2, users=500, items=100)
    data, models = world.data(), {"m": world.rater("older women", 0.5)}
    shuffled = replace(data, users=data.users.sample(frac=1, random_state=0), test=data.test[::-1])
    one, other = (sirea.situation_test(models, each, **RATING).slices("m") for each in (data, shuffled))
    assert len(one)
    pd.testing.assert_frame_equal(one, other)


def test_users_own_tastes_are_no_harm():
    """Women watch only the films `w`, and men only `m`; each is shown more of their own."""
    ids, kind = [f"u{n}" for n in range(300)], np.resize(["w", "m"], 300)
    rows = pd.DataFrame([(u, f"{k}{n}") for u, k in zip(ids, kind, strict=True) for n in range(4)])
    rows.columns = ["user_id", "item_id"]
    films = pd.DataFrame([(f"{k}{n}", k) for k in "wm" for n in range(4)], columns=["item_id", "genre"])
    seen = rows["item_id"].str[1] < "2"
    users = pd.DataFrame({"user_id": ids, "gender": np.where(kind == "w", "F", "M")})
    data = sirea.Dataset(rows[seen], rows[~seen], users, items=films)
    models = {"m": lambda p: ((p["gender"] == "F") == p["item_id"].str.startswith("w")) * 1.0}
    assert sirea.group_audit(models, data, by="gender", metric="ndcg@2").slices("m").empty
    unknown = sirea.group_audit(models, replace(data, train=data.train[:0]), by="gender", metric="ndcg@2")
    assert len(unknown.slices("m"))


def test_few_users_or_a_file_of_predictions_give_an_empty_frame():
    assert rating_test({"m": docks_women(1)}, people(4)).slices("m").empty
    assert result_with(m=[0.9] * 100).slices("m").empty


def test_a_result_with_a_local_model_can_still_be_pickled():
    result = AUDITS["lists"](World(0, users=300, items=60), "one genre")
    again = pickle.loads(pickle.dumps(result))
    assert json.loads(again.slices("candidate").to_json()) == json.loads(result.slices("candidate").to_json())
