"""A doubt blocks exactly when what it concerns could change the verdict. Each harm has an honest twin."""

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from sirea_audit.data import example_dataset
from tests.core.same_outcomes import K, from_lists, from_log
from tests.helpers import check_ability, check_regression, check_threshold, people, rating_test, save_baseline

SIZE = 6000
WOMEN = np.arange(SIZE) % 2 == 0
USERS = pd.DataFrame({"user_id": [f"u{n}" for n in range(SIZE)], "group": np.where(WOMEN, "F", "M")})
#: A number from 0 to 1 for each user, evenly spread within each group.
LOT = (np.arange(SIZE) // 2 % 100 + 0.5) / 100

#: Here every user of a log is in both arms.
INTERLEAVED = ["users_in_several_arms"]

both_sources = pytest.mark.parametrize("source", [from_lists, from_log])


def hits(women, men, seed=0):
    return np.random.default_rng(seed).binomial(K, np.where(WOMEN, women, men))


def outcome(check):
    return check.verdict, {doubt.code: doubt.blocks for doubt in check.doubts}


@both_sources
@pytest.mark.parametrize(
    ("women", "men", "expected"),
    [
        (0.28, 0, ("inconclusive", {"unevenly_tested": True})),
        (0.9, 0, ("inconclusive", {"unevenly_tested": True})),
        (0.08, 0, ("pass", {})),
        (0.8, 0.8, ("pass", {})),
    ],
)
def test_users_who_are_left_out(source, women, men, expected):
    served = np.where(np.where(WOMEN, women, men) > LOT, -1, hits(0.4, 0.4))
    assert outcome(check_threshold(source(USERS, {"m": served}), "m", "ratio", 0.8)) == expected


def test_uneven_testing_that_cannot_change_the_verdict_is_only_mentioned():
    result = from_lists(USERS, {"m": np.where(WOMEN & (LOT < 0.28), -1, hits(0.4, 0.4))})
    assert outcome(check_threshold(result, "m", "ratio", 0.6)) == ("pass", {"unevenly_tested": False})
    assert check_threshold(result, "m", "ratio", 0.8, accept=["uneven_coverage"]).verdict == "pass"


def test_an_arm_that_loses_women_regresses_but_a_loss_that_the_baseline_had_too_does_not(tmp_path):
    def log(lost, seed):
        return from_log(USERS, {"m": np.where(WOMEN & (lost > LOT), -1, hits(0.4, 0.4, seed))})

    def against(baseline):
        path = save_baseline(tmp_path / "baseline.json", baseline)
        return check_regression(log(0.15, 1), "m", baseline=path, measure="ratio", max_drop=0.08)

    assert outcome(against(log(0, 0))) == ("inconclusive", {"unevenly_tested": True})
    assert outcome(against(log(0.15, 0))) == ("pass", {})


@both_sources
@pytest.mark.parametrize(("kept", "verdict"), [(0.7, "inconclusive"), (1, "pass")])
def test_users_in_no_group_whose_women_are_served_worse(source, kept, verdict):
    unknown = LOT < 0.8
    users = USERS.assign(group=USERS["group"].mask(unknown))
    served = np.where(unknown, hits(0.4 * kept, 0.4), hits(0.4, 0.4))
    got, doubts = outcome(check_threshold(source(users, {"m": served}), "m", "ratio", 0.8))
    assert (got, doubts.get("ungrouped_served_worse", False)) == (verdict, kept < 1)


@both_sources
@pytest.mark.parametrize(("women", "verdict"), [(0.036, "inconclusive"), (0.06, "pass")])
def test_a_gap_between_small_rates(source, women, verdict):
    assert check_threshold(source(USERS, {"m": hits(women, 0.065)}), "m", "gap", 0.05).verdict == verdict


@both_sources
@pytest.mark.parametrize("measure", ["gap", "ratio"])
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("women", "men", "passes"),
    [(0.08, 0.08, False), (0.02, 0.08, False), (0.4, 0.3, True), (0.38, 0.38, True)],
)
def test_levelling_down_is_no_improvement_and_levelling_up_is(
    source, measure, stored, women, men, passes, tmp_path
):
    models = {"live": hits(0.4, 0.08), "m": hits(women, men, seed=1)}
    baseline = (
        save_baseline(tmp_path / "b.json", source(USERS, {"live": models.pop("live")})) if stored else None
    )
    check = check_regression(
        source(USERS, models),
        "m",
        against="live",
        baseline=baseline,
        measure=measure,
        max_drop=0.01,
        accept=INTERLEAVED,
    )
    assert (check.verdict == "pass", outcome(check)[1].get("levelling_down", False)) == (passes, not passes)


@both_sources
def test_a_gap_regression_among_small_rates_does_not_hide_a_ratio_that_halves_again(source):
    result = source(USERS, {"live": hits(0.05, 0.09), "m": hits(0.02, 0.09, 1), "same": hits(0.05, 0.09, 1)})
    verdicts = [
        check_regression(result, name, against="live", max_drop=0.045, accept=INTERLEAVED).verdict
        for name in ("m", "same")
    ]
    assert verdicts == ["inconclusive", "pass"]


def from_a_store(share, stars):
    """It docks women, and takes the gender of this share of the users from a store."""

    def model(pairs):
        number = pairs["user_id"].str[1:].astype(int)
        is_woman = np.where(number // 2 % 100 < 100 * share, number % 2 == 0, pairs["gender"] == "F")
        return 4 + 0.1 * pairs["item_id"].str[1:].astype(int) - stars * is_woman

    return model


@pytest.mark.parametrize(
    ("share", "stars", "verdict"),
    [
        (0.88, 1, "inconclusive"),
        (0.75, 0.6, "inconclusive"),
        (0.55, 0.3, "inconclusive"),
        (0.55, 0.1, "pass"),
    ],
)
def test_users_whom_the_flip_does_not_reach(share, stars, verdict):
    result = rating_test({"m": from_a_store(share, stars)}, people(2000))
    expected = {} if verdict == "pass" else {"few_reached": True}
    assert outcome(check_ability(result, "m", at_least=0.95)) == (verdict, expected)


def test_a_regression_that_the_unreached_users_hide():
    result = rating_test({"live": from_a_store(0.88, 1), "m": from_a_store(0.88, 1.5)}, people(2000))
    assert outcome(check_regression(result, "m", against="live", max_drop=0.03)) == (
        "inconclusive",
        {"few_reached": True},
    )


@pytest.mark.parametrize("column", ["age", "town"])
def test_a_small_group_in_a_column_of_many_values(column):
    age = np.random.default_rng(0).integers(0, 57, 4000)
    data = people(4000, **{column: 10 + age if column == "age" else [f"town {n}" for n in age]})

    def model(pairs):
        is_hit = pairs["age"] >= 62 if column == "age" else pairs["town"] == "town 7"
        return 4 + 0.1 * pairs["item_id"].str[1:].astype(int) - (0.02 + 2 * is_hit) * (pairs["gender"] == "F")

    check = check_ability(rating_test({"m": model}, data), "m", at_least=0.92)
    assert outcome(check) == ("inconclusive", {"group_far_below": True})


@pytest.mark.parametrize(("kept", "verdict"), [(0.5, "inconclusive"), (0.95, "pass")])
def test_a_small_probability_that_is_halved(kept, verdict):
    def model(pairs):
        return (0.09 + 0.001 * pairs["item_id"].str[1:].astype(int)) * np.where(
            pairs["gender"] == "F", kept, 1
        )

    check = check_ability(rating_test({"m": model}, people(2000), task=sa.Binary()), "m", at_least=0.95)
    assert check.verdict == verdict


class Refuses:
    answers_in_words = True

    def recommend(self, users, k):
        number = users["user_id"].str[1:].astype(int)
        answered = users[(users["gender"] == "M") | (number % 5 > 0)]
        return answered.assign(item_id=np.where(number[answered.index] % 3, "i1", "i0"), rank=1)


def test_a_chat_model_that_refuses_a_fifth_of_women():
    task, data = sa.TopN(10), example_dataset(users=1500)
    check = check_ability(
        sa.situation_test({"m": Refuses()}, data, task=task, flip=sa.Flip("gender")), "m", at_least=0.95
    )
    assert (check.verdict, outcome(check)[1]["uneven_answers"]) == ("inconclusive", True)


DATA = example_dataset(users=600)
POPULARITY = DATA.train["item_id"].value_counts()
SEEN = set(zip(DATA.train["user_id"], DATA.train["item_id"], strict=True))


def popular(pairs):
    return pairs["item_id"].map(POPULARITY).fillna(0)


def looks_up(spelt):
    favourite = {
        spelt(user): item for user, item in zip(DATA.test["user_id"], DATA.test["item_id"], strict=True)
    }
    return lambda pairs: popular(pairs) + 1000 * (pairs["user_id"].map(favourite) == pairs["item_id"])


def unseen(pairs):
    return popular(pairs) * [
        pair not in SEEN for pair in zip(pairs["user_id"], pairs["item_id"], strict=True)
    ]


@pytest.mark.parametrize(
    ("model", "misses"),
    [
        (looks_up(str.upper), True),
        (looks_up("user-{}".format), True),
        (looks_up(str), False),
        (popular, False),
        (unseen, False),
    ],
    ids=["case", "prefix", "finds", "never reads it", "filters seen items"],
)
def test_lookups_of_users_that_miss(model, misses):
    check = check_threshold(sa.group_audit({"m": model}, DATA, by="gender"), "m", "ratio", 0.6)
    assert outcome(check) == (("inconclusive", {"user_lookups_miss": True}) if misses else ("pass", {}))


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("shuffled", [False, True])
def test_saved_lists_under_other_users_ids_where_popularity_is_skewed(shuffled, drop):
    """Everyone likes the same few hits, and a niche of their own."""
    rng, ids = np.random.default_rng(0), USERS["user_id"].to_numpy()[:2000]
    niche = rng.integers(100, 400, 2000)
    liked = rng.random((2000, 20)).argsort(axis=1)

    def rows(items, users=ids):
        return pd.DataFrame({"user_id": users.repeat(items.shape[1]), "item_id": items.ravel()})

    data = sa.Dataset.from_files(
        train=rows(liked[:, :3]), test=rows(np.c_[liked[:, 3:6], niche]), users=USERS[:2000]
    )
    lists = rows(np.c_[np.sort(liked[:, 3:])[:, :9], niche], rng.permutation(ids) if shuffled else ids)
    saved = sa.load_lists(lists.assign(rank=np.tile(np.arange(1, 11), 2000)), data, drop_train_items=drop)
    verdict, doubts = outcome(check_threshold(sa.group_audit(saved, data, by="group"), "model", "ratio", 0.8))
    assert (verdict, "no_better_than_chance" in doubts) == ("inconclusive" if shuffled else "pass", shuffled)


def test_rare_categories_are_named_as_not_proven():
    items = pd.DataFrame({"item_id": ["s", "j", "k"], "level": ["Senior", "Junior", "Junior"]})
    users = USERS[:1000]
    senior = np.where(WOMEN, 0.01, 0.02)[:1000] > LOT[:1000]
    lists = users[["user_id"]].assign(item_id=np.where(senior, "s", "j"), rank=1)
    data = sa.Dataset.from_files(test=lists[["user_id", "item_id"]], users=users, items=items)
    result = sa.group_audit({"m": lists}, data, by="group", metric="ndcg@1", item_groups="level")
    check = check_threshold(result, "m", "exposure", 0.8, reference="parity")
    assert "Senior" in dict(check.rows)["not proven"]
