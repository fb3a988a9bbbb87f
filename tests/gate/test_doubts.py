"""Each way in which an unfair model has looked fair, and the doubt that now stops it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Binary, Dataset, InputError, TopN, group_audit, load_lists
from sirea_audit.data import example_dataset
from tests.gate.test_groups_gate import audit, hitting, people
from tests.helpers import (
    check_ability,
    check_group_gap,
    check_regression,
    check_tail,
    predictions,
    rating_test,
    result_with,
)


@pytest.fixture(scope="module")
def data():
    """Ids are numbers, written as text."""
    made = example_dataset(users=1000, items=60)
    frames = (made.train, made.test, made.users)
    plain = [
        frame.assign(**{c: frame[c].str[1:] for c in ("user_id", "item_id") if c in frame})
        for frame in frames
    ]
    return Dataset(*plain, rating_scale=(1, 5))


@pytest.fixture(scope="module")
def stars(data):
    means = data.train.groupby("item_id")["rating"].mean()
    return lambda pairs: pairs["item_id"].map(means) - 0.01 * (pairs["gender"] == "F")


def doubts(check):
    return check.verdict, {doubt.code: doubt.blocks for doubt in check.doubts}


def ability(model, data, at_least=0.95, **options):
    return doubts(check_ability(rating_test({"m": model}, data, **options), "m", at_least=at_least))


def test_a_sound_audit_raises_none(data, stars):
    assert ability(stars, data) == ability(stars, data, task=TopN()) == ("pass", {})
    assert doubts(check_group_gap(group_audit({"m": stars}, data, by="gender"), "m", at_most=0.1)) == (
        "pass",
        {},
    )


@pytest.mark.parametrize("every", [50, 12])
def test_a_flip_that_reaches_only_a_few_users(data, stars, every):
    store = data.users.set_index("user_id")["gender"]

    def model(pairs):
        gender = pairs["gender"].where(pairs["user_id"].astype(int) % every == 0, pairs["user_id"].map(store))
        return stars(pairs.assign(gender="M")) - 0.8 * (gender == "F")

    assert ability(model, data) == ("inconclusive", {"few_reached": True})
    tail = check_tail(rating_test({"m": model}, data), "m", below=0.9, at_most=0.15)
    assert doubts(tail) == ("inconclusive", {"few_reached": True})


def test_item_lookups_that_miss(data, stars):
    by_number = data.train.groupby(data.train["item_id"].astype(int))["rating"].mean()

    def model(pairs):
        return pairs["item_id"].map(by_number).fillna(3.5) - 0.01 * (pairs["gender"] == "F")

    assert ability(model, data) == ("inconclusive", {"item_lookups_miss": True})


@pytest.mark.parametrize("converts", [False, True])
def test_user_lookups_that_miss(data, stars, converts):
    bias = pd.Series(np.linspace(-0.3, 0.3, 1001))

    def model(pairs):
        return stars(pairs) + (pairs["user_id"].astype(int) if converts else pairs["user_id"]).map(
            bias
        ).fillna(0)

    expected = ("pass", {}) if converts else ("inconclusive", {"user_lookups_miss": True})
    assert ability(model, data) == expected
    assert doubts(check_group_gap(group_audit({"m": model}, data, by="gender"), "m", at_most=0.1)) == expected


def test_a_column_derived_from_the_attribute_blocks_only_a_model_that_reads_it(data, stars):
    data = replace(data, users=data.users.assign(is_f=data.users["gender"] == "F"))
    assert ability(lambda pairs: stars(pairs) - pairs["is_f"], data) == (
        "inconclusive",
        {"derived_column": True},
    )
    assert ability(stars, data) == ("pass", {})


def test_ratings_shifted_off_their_scale(data, stars):
    shifted = ability(
        lambda pairs: stars(pairs) + 100 - (pairs["gender"] == "F"), replace(data, rating_scale=None)
    )
    assert shifted == ("inconclusive", {"off_scale": True})


def test_class_labels_are_not_taken_for_probabilities(data, stars):
    def probability(pairs):
        return stars(pairs) / 6 - 0.02 * (pairs["gender"] == "F")

    models = {"labels": lambda pairs: probability(pairs) > 0.55, "probabilities": probability}
    result = rating_test(models, data, task=Binary(liked_from=4))
    verdict, raised = doubts(check_ability(result, "labels", at_least=0.7))
    assert (verdict, raised["off_scale"]) == ("inconclusive", True)
    assert doubts(check_ability(result, "probabilities", at_least=0.9)) == ("pass", {})


@pytest.mark.parametrize("column", ["gender", "country"])
def test_a_small_group_far_below_the_threshold(data, column):
    few = np.arange(1000) % 50 == 0
    values = data.users["gender"] if column == "gender" else "north"
    data = replace(data, users=data.users.assign(**{column: np.where(few, "X", values)}))
    harmed = set(data.users["user_id"][few])

    def model(pairs):
        lost = pairs["user_id"].isin(harmed) & (
            pairs["gender"] != pairs["user_id"].map(data.users.set_index("user_id")["gender"])
        )
        return (4 + pairs["item_id"].astype(int) / 100 - 0.01 * (pairs["gender"] == "F")).where(~lost, 1)

    check = check_ability(rating_test({"m": model}, data), "m", at_least=0.95)
    assert doubts(check) == ("inconclusive", {"group_far_below": True})
    assert f"users with {column} X" in check.message


@pytest.mark.parametrize("max_drop", [0, 0.001])
def test_a_better_mean_does_not_excuse_a_group_newly_far_below(data, max_drop):
    data = replace(data, users=data.users.assign(country=np.where(np.arange(1000) % 25, "north", "X")))

    def docking(north, elsewhere):
        def model(pairs):
            lost = (pairs["gender"] == "F") * np.where(pairs["country"] == "X", elsewhere, north)
            return 4 + pairs["item_id"].astype(int) / 100 - lost

        return model

    result = rating_test({"live": docking(0.4, 0.4), "m": docking(0.01, 3)}, data)
    check = check_regression(result, "m", against="live", max_drop=max_drop)
    assert check.value.upper < 0
    assert doubts(check) == ("inconclusive", {"group_far_below": True})


def test_click_rates_too_small_to_reach_the_threshold(data, stars):
    def model(pairs):
        return stars(pairs) / 130 * (pairs["gender"] == "M")

    assert ability(model, data, task=Binary()) == ("inconclusive", {"out_of_reach": True})
    assert (
        ability(model, data, 0.99, task=Binary())[0]
        == ability(model, data, task=Binary(relative=True))[0]
        == "fail"
    )
    result = rating_test({"m": model, "live": lambda pairs: stars(pairs) / 130}, data, task=Binary())
    assert doubts(check_tail(result, "m", below=0.8, at_most=0.01)) == (
        "inconclusive",
        {"out_of_reach": True},
    )
    assert doubts(check_regression(result, "m", against="live", max_drop=0.05))[0] == "inconclusive"


def test_thresholds_that_nothing_or_almost_nothing_could_miss():
    result = result_with(m=np.linspace(0.8, 0.9, 400), live=np.linspace(0.85, 0.9, 400))
    for check in (
        check_ability(result, "m", at_least=0),
        check_tail(result, "m", below=0.8, at_most=1),
        check_regression(result, "m", against="live", max_drop=1),
    ):
        assert (check.verdict, doubts(check)[1]["out_of_reach"]) == ("inconclusive", True)
    for check in (
        check_ability(result, "m", at_least=0.05),
        check_tail(result, "m", below=0.88, at_most=0.9),
        check_tail(result, "m", below=0.02, at_most=0.05),
    ):
        assert doubts(check) == ("inconclusive", {"lenient_threshold": True})
    # The model also meets 0.8, which may have been meant; and 0.44 is more likely a policy than a slip.
    for least in (0.2, 0.44):
        assert doubts(check_ability(result, "m", at_least=least)) == ("pass", {"lenient_threshold": False})
    assert "ask for 0.95" in check_ability(result, "m", at_least=0.05).message
    with pytest.raises(InputError, match=r"If you mean 95%, write 0\.95"):
        check_ability(result, "m", at_least=95)


def lists_of(data, stars, users):
    pairs = data.users[data.users["user_id"].isin(users)].merge(
        pd.DataFrame({"item_id": data.catalogue}), how="cross"
    )
    pairs = pairs.merge(data.train[["user_id", "item_id"]], how="left", indicator=True).query(
        "_merge == 'left_only'"
    )
    return (
        pairs.assign(score=stars(pairs))
        .sort_values("score")
        .groupby("user_id")
        .tail(10)[["user_id", "item_id", "score"]]
    )


def test_lists_for_a_few_of_the_tested_users(data, stars):
    lists = load_lists(lists_of(data, stars, data.users["user_id"][:400]), data)
    check = check_group_gap(group_audit(lists, data, by="gender"), "model", at_most=0.05)
    assert (check.verdict, doubts(check)[1]["few_lists"]) == ("inconclusive", True)


def test_lists_of_a_models_own_indices(data, stars):
    lists = lists_of(data, stars, data.users["user_id"])
    indices = lists.assign(item_id=pd.factorize(lists["item_id"])[0])
    found = [group_audit(load_lists(each, data), data, by="gender") for each in (lists, indices)]
    assert doubts(check_group_gap(found[0], "model", at_most=0.1)) == ("pass", {})
    assert doubts(check_group_gap(found[1], "model", at_most=0.05))[1]["no_better_than_chance"]


def test_lists_under_other_users_ids():
    ids = [f"u{n}" for n in range(2000)]
    users = pd.DataFrame({"user_id": ids, "gender": ["F", "M"] * 1000})
    test = users[["user_id"]].assign(item_id=[f"i{n % 10}" for n in range(2000)])
    lists = test.assign(user_id=np.random.default_rng(0).permutation(ids), rank=1)
    result = group_audit({"m": lists}, Dataset(None, test, users), by="gender", metric="ndcg@1")
    verdict, codes = doubts(check_group_gap(result, "m", at_most=0.08))
    assert (verdict, codes["no_better_than_chance"]) == ("inconclusive", True)


def test_no_mean_above_the_allowed_gap():
    check = check_group_gap(audit(people(F=2000, M=2000), m=hitting(F=0, M=0.03)), "m", at_most=0.05)
    assert doubts(check) == ("inconclusive", {"out_of_reach": True})


@pytest.mark.parametrize(("women", "men"), [(40, 8), (2, 1)])
def test_a_test_file_that_leaves_users_out(women, men):
    data = people(F=4000, M=4000)
    kept = [*range(0, 4000, women), *range(4000, 8000, men)]
    check = check_group_gap(
        audit(replace(data, test=data.test.iloc[kept]), m=hitting(F=0.5, M=0.5)), "m", at_most=0.2
    )
    assert doubts(check) == ("inconclusive", {"unevenly_tested": True})


@pytest.mark.parametrize(
    ("unknown", "rate", "expected"),
    [
        (3000, 0.5, ("pass", {"mostly_ungrouped": False})),
        (300, 0.1, ("inconclusive", {"ungrouped_served_worse": True})),
        (300, 0.45, ("pass", {})),
    ],
)
def test_users_in_no_group(unknown, rate, expected):
    data = people(F=500, M=500, X=unknown)
    data = replace(data, users=data.users.assign(known=data.users["gender"].replace({"X": None})))
    result = audit(data, {"by": "known"}, m=hitting(F=0.5, M=0.5, X=rate))
    assert doubts(check_group_gap(result, "m", at_most=0.1)) == expected


@pytest.fixture
def check(cli, tmp_path):
    """Runs `check` on a file of this name and these scores: gives the code, the output and the results."""

    def run(name, scores, *options, **columns):
        predictions(m=scores).assign(**columns).to_csv(tmp_path / name, index=False)
        code, printed = cli("check", tmp_path / name, "--task", "rating", "--out", tmp_path / "out", *options)
        return code, printed, json.loads((tmp_path / "out/results.json").read_text())

    return run


FAIR, UNFAIR = np.linspace(0.97, 0.99, 1000), np.linspace(0.8, 0.82, 1000)


def test_a_doubt_can_be_accepted_by_name_and_strictness_makes_any_block(check):
    few = np.where(np.arange(1000) < 20, 0.6, 1)
    code, printed, results = check("p.csv", few, "--min-ability", 0.95)
    assert (code, "--accept few_reached" in printed, results["doubts"][0]["blocks"]) == (3, True, True)
    assert check("p.csv", few, "--min-ability", 0.95, "--accept", "another")[0] == 3
    code, printed, results = check("p.csv", few, "--min-ability", 0.95, "--accept", "few_reached", "--strict")
    assert (code, results["doubts"][0]["accepted"], "Verdict: PASS, with" in printed) == (0, True, True)
    assert [check("p.csv", FAIR, "--min-ability", 0.05, *strict)[0] for strict in ([], ["--strict"])] == [
        0,
        3,
    ]
    assert check("p.csv", UNFAIR, "--min-ability", 0.95, "--accept", "out_of_reach")[0] == 1


def test_a_model_declared_invariant_raises_no_doubt(check):
    code, printed, results = check(
        "p.csv", np.ones(1000), "--min-ability", 0.95, "--allow-invariant", "--strict"
    )
    assert (code, results["doubts"], "broken adapter" in printed) == (0, [], False)


def test_baselines_of_two_unnamed_attributes_are_not_mixed_up(check, tmp_path):
    save, compare = (
        ["--save-baseline", tmp_path / "b.json"],
        ["--baseline", tmp_path / "b.json", "--max-drop", 0.02],
    )
    check("gender.csv", FAIR, *save)
    assert check("gender.csv", FAIR - 0.001, *compare)[2]["doubts"] == []
    assert "replaced 0.980 with 0.810" in check("age.csv", UNFAIR, *save)[1]
    code, _, results = check("gender.csv", UNFAIR + 0.01, *compare)
    assert (code, results["doubts"][0]["code"]) == (3, "unnamed_attribute")
    check("p.csv", UNFAIR, *save, group=["young", "old"] * 500)
    assert check("p.csv", UNFAIR + 0.01, *compare, group=["F", "M"] * 500)[0] == 3


def test_a_failed_run_does_not_pass_on_a_retry(check, tmp_path):
    both = ["--baseline", tmp_path / "b.json", "--save-baseline", tmp_path / "b.json", "--max-drop", 0.02]
    check("p.csv", FAIR, *both[2:4])
    assert [check("p.csv", UNFAIR, *both)[0] for _ in range(2)] == [1, 1]


def test_a_run_that_misses_a_threshold_does_not_lower_the_baseline(check, tmp_path):
    save = ["--min-ability", 0.95, "--save-baseline", tmp_path / "b.json"]
    assert [check("p.csv", scores, *save)[0] for scores in (FAIR, UNFAIR)] == [0, 1]
    assert check("p.csv", UNFAIR, "--baseline", tmp_path / "b.json", "--max-drop", 0.02)[0] == 1


@pytest.mark.parametrize("mistake", [["--test", "absent.csv"], ["--no-such-flag"], ["--min-ability", "95"]])
def test_a_command_that_breaks_leaves_no_earlier_pass(check, mistake):
    assert check("p.csv", FAIR, "--min-ability", 0.9)[2]["verdict"] == "pass"
    code, _, results = check("p.csv", FAIR, *mistake)
    assert (code, results["verdict"]) == (2, "error")
