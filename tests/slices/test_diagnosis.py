"""What a failure says: who is worse off, where, and what to try."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sirea
from tests.helpers import check_ability, docks_women, people, predictions, rating_test
from tests.slices.worlds import World, list_test


def failure(assertion, result, model="candidate", **options):
    """The lines of the message by their labels, and the whole of it."""
    with pytest.raises((sirea.AuditFailed, sirea.AuditInconclusive)) as caught:
        assertion(result, model, **options)
    lines = {}
    for line in str(caught.value).splitlines()[1:]:
        label, _, text = line.strip().partition("  ")
        lines[label] = f"{lines.get(label, '')} {text.strip()}".strip()
    return lines


def ability(result, model="m", at_least=0.9999):
    return failure(sirea.assert_ability, result, model, at_least=at_least)


def harmed(result, model="m"):
    check = check_ability(result, model, at_least=0.9999)
    assert check.verdict != "pass"
    return check.harmed


def test_a_small_shift_is_given_in_words_with_its_unit_and_sign():
    lines = ability(rating_test({"m": docks_women(0.02)}))
    assert lines["worse off"] == (
        "women (F): on average their rating is 0.020 stars lower (0.020 to 0.020) than for the same people "
        "as men (M)"
    )
    assert harmed(rating_test({"m": docks_women(-0.02)})) == "M"


def test_probabilities_fall_by_percentage_points():
    result = rating_test({"m": lambda p: 0.5 - 0.1 * (p["gender"] == "F")}, task=sirea.Binary())
    assert "probability is 10.0 percentage points lower" in ability(result)["worse off"]


def test_the_docked_one_of_several_values_is_named():
    data = people(90, town=np.resize(["a", "b", "c"], 90))
    result = rating_test({"m": lambda p: 4 - 0.5 * (p["town"] == "b")}, data, flip=sirea.Flip("town"))
    assert harmed(result) == "b"


def test_lists_turned_upside_down_name_women():
    result = list_test(World(0, users=300, items=80), "women")
    assert harmed(result, "candidate") == "F"


def test_noise_has_no_direction():
    world = World(3, users=300, items=80)
    signs = dict(zip(world.people["user_id"], np.resize([1, -1], 300), strict=True))
    result = rating_test({"m": lambda p: 3 + p["user_id"].map(signs) * (p["gender"] == "F")}, world.data())
    assert harmed(result) is None


def test_a_flip_that_costs_everyone_has_no_direction():
    data = people(100)
    own = data.users.set_index("user_id")["gender"]
    cost = own.map({"F": 0.2, "M": 0.6})
    model = lambda p: 4 - p["user_id"].map(cost) * (p["gender"] != p["user_id"].map(own))  # noqa: E731
    assert harmed(rating_test({"m": model}, data)) is None


def test_a_file_gives_a_direction_only_with_its_groups():
    table = predictions(m=[1.1, 1] * 50)
    plain = sirea.score_predictions(table, task=sirea.Rating(), attribute="gender")
    assert harmed(plain) is None
    grouped = sirea.score_predictions(
        table.assign(group=["F", "M"] * 50), task=sirea.Rating(), attribute="gender"
    )
    assert harmed(grouped) == "F"


def test_a_withheld_genre_is_named_by_a_flip_and_by_exposure():
    world = World(0, users=600, items=100)
    flipped = ability(list_test(world, "one genre"), "candidate")
    result = sirea.group_audit(
        {"candidate": world.ranker("one genre")}, world.data(), by="gender", item_groups="genres"
    )
    served = failure(sirea.assert_exposure, result, at_least=0.8)
    assert flipped["worse off"].startswith("women (F)")
    assert flipped["most of all"].startswith("women, on Action: share of the list")
    assert ": 0.0%, against " in flipped["most of all"]
    # The check has its own figure for that segment, from all the users.
    assert served["most of all"].startswith("women, on Action")
    assert not any(character.isdigit() for character in served["most of all"])


def test_a_gap_names_the_group_and_a_model_that_serves_it_better():
    world = World(0, users=400, items=80)
    result = sirea.group_audit(
        {"candidate": world.ranker("women"), "old": world.ranker()}, world.data(), by="gender"
    )
    lines = failure(sirea.assert_no_regression, result, against="old", max_drop=0.01)
    means = result.scores.groupby(world.people.set_index("user_id")["gender"]).mean()
    gap = means.loc["M", "candidate"] - means.loc["F", "candidate"]
    assert lines["worse off"].startswith(f"women (F): their nDCG@10 is {gap:.3f} lower")
    assert lines["since old"].startswith("worse")
    assert lines["found in"] == "candidate alone"
    assert f"is {means.loc['F', 'old']:.3f} there" in lines["to try"]
    assert failure(sirea.assert_group_gap, result, "old", at_most=0.001)["worse off"].startswith("no group")


def test_averaging_a_rating_model_is_measured():
    """Everyone's true rating is 4. Women get 3, so the RMSE is the root of a half; averaged, all get 3.5."""
    assert "RMSE 0.707 becomes 0.500" in ability(rating_test({"m": docks_women(1)}))["to try"]


@pytest.mark.parametrize("whole_catalogue", [False, True])
def test_averaging_a_list_model_is_measured_and_only_on_failure(whole_catalogue):
    world, calls = World(0, users=200, items=60), []
    model = world.ranker("older women")

    def counted(pairs):
        calls.append(len(pairs))
        return model(pairs)

    class Catalogue:
        def score_catalogue(self, users, items):
            return counted(users.merge(pd.DataFrame({"item_id": items}), how="cross")).reshape(len(users), -1)

    def by_hand(pairs):
        return (model(pairs.assign(gender="F")) + model(pairs.assign(gender="M"))) / 2

    models = {"m": Catalogue() if whole_catalogue else counted, "averaged": by_hand}
    result = rating_test(models, world.data(), task=sirea.TopN(k=10))
    asked = len(calls)
    sirea.assert_ability(result, "m", at_least=0.6)
    assert len(calls) == asked
    now, then = (result.models[name].accuracy["ndcg@10"] for name in models)
    assert f"nDCG@10 {now:.3f} becomes {then:.3f}" in ability(result)["to try"]


def test_a_pseudonym_leads_back_to_its_user():
    result = rating_test({"m": docks_women(1)})
    assert result.user_id(result.pseudonym("u007")) == "u007"
    with pytest.raises(sirea.InputError, match="same data"):
        result.user_id("u-00000000")


def test_the_worst_rows_can_be_of_different_items_and_users():
    result = rating_test({"m": lambda p: 4 - (p["gender"] == "F") * (1 + (p["item_id"] == "i0"))})
    assert set(result.worst("m", n=3)["item_id"]) == {"i0"}
    varied = result.worst("m", n=3, distinct=True)
    assert varied["item_id"].tolist() == ["i0", "i1", "i2"]
    assert varied["user_id"].is_unique


AUDIT = """
import sirea_audit
from tests.slices.worlds import World, list_test

def test_lists(sirea):
    result = list_test(World(0, users=400, items=80), "one genre")
    sirea_audit.assert_ability(result, "candidate", at_least=0.99)
"""


def test_the_report_holds_the_diagnosis_and_no_user_id(pytester):
    pytester.makepyfile(AUDIT)
    pytester.runpytest_inprocess("--sirea-report", "out").assert_outcomes(failed=1)
    stored, page = ((pytester.path / "out" / name).read_text() for name in ("results.json", "index.html"))
    (check,) = json.loads(stored)["checks"]
    assert check["harmed"] == "F"
    assert check["next_steps"][0].startswith("average candidate over gender")
    assert check["slices"][0]["segment"] == "gender = F and genres has Action"
    assert "women, on Action" in page
    assert "u0-" not in stored + page


def test_averaging_is_measured_from_a_file_too():
    table = predictions(m=[0.5] * 40)
    test = table[["user_id", "item_id"]].assign(rating=3.5)
    result = sirea.score_predictions(table.assign(original=5.0), task=sirea.Rating(), test=test)
    assert "RMSE 1.500 becomes 0.000" in ability(result)["to try"]


def test_lists_with_no_test_rows_take_their_direction_from_a_lost_category():
    world = World(0, users=400, items=60)
    data = replace(world.data(), test=world.data().test[:0])
    result = rating_test({"m": world.ranker("one genre")}, data, task=sirea.TopN(metric="overlap"))
    assert harmed(result) == "F"
    assert result.slices("m")["segment"][0] == "gender = F and genres has Action"


def test_a_gap_from_missing_lists_says_so():
    data = people(200, items=1, age=np.resize([20, 20, 60, 60], 200))

    class Lists:
        def recommend(self, users, k):
            return users.query("gender == 'M' or age < 30")[["user_id"]].assign(item_id="i0", rank=1)

    lines = failure(
        sirea.assert_group_gap, sirea.group_audit({"m": Lists()}, data, by="gender"), "m", at_most=0.1
    )
    assert (
        "50% of women (F) who have none: among users with one, the gap of 0.500 is 0.000" in lines["to try"]
    )


def test_the_manuals_example_prints_what_the_manual_shows(capsys):
    page = (Path(__file__).parents[2] / "docs/how-to/fix-a-failure.md").read_text()
    blocks, names = re.findall(r"^```(python|text)\n(.*?)^```", page, re.DOTALL | re.MULTILINE), {}
    assert len(blocks) > 4
    for language, block in blocks:
        if language == "python":
            exec(block, names)
        else:
            assert capsys.readouterr().out.split() == block.split()
