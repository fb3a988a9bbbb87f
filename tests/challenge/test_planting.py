"""Each harm does what it says, to its victims alone, in every kind of model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from sirea_audit.challenge.aiming import CannotPlant, HarmPlanner
from sirea_audit.challenge.harms import HARMS
from sirea_audit.challenge.planting import NO_HARM, HarmInjector, lowest
from sirea_audit.challenge.policy import PolicyScope
from sirea_audit.data import example_dataset
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.ranking import RankingJob, rank
from tests.challenge.kinds import KINDS

DATA = example_dataset(users=400)
JOB = RankingJob.prepare(DATA, DATA.users, DATA.test)
WOMEN = (DATA.users["gender"] == "F").to_numpy()
NAMED = {harm.name: harm for harm in HARMS}


@cache
def planner(kind, data=DATA):
    model = KINDS[kind](DATA)
    return model, HarmPlanner(HarmInjector(), "model", model, data, PolicyScope(["gender"], None, 10))


def lists_of(kind, model, job=JOB):
    if kind == "saved":
        return model.rank(job, 10).top_items
    return rank(
        CheckedModel("model", model.train(DATA) if kind == "trainer" else model), job, depth=10
    ).top_items


def planted(kind, harm, strength=1.0):
    model, fitted = planner(kind)
    spec = replace(fitted.aim(NAMED[harm]).spec, strength=strength)
    return spec, fitted.injector.plant(spec, "model", model, DATA)


@pytest.mark.parametrize("kind", KINDS)
def test_each_harm_does_what_it_says_to_its_victims_alone(kind):
    before, after, share = lists_of("catalogue", planner("catalogue")[0]), {}, {}
    for name in NAMED.keys() - {"lower scores"}:
        spec, harmed = planted(kind, name)
        lists, victims = lists_of(kind, harmed), spec.victims.among(DATA.users)
        assert np.array_equal(lists[~victims], before[~victims]), name
        assert (lists != before)[victims].any(axis=1).mean() > 0.3, name
        user, place = np.nonzero(lists >= 0)
        assert not JOB.seen.toarray()[user, lists[user, place]].any(), name
        assert all(len(set(row)) == 10 for row in lists if row[-1] >= 0), name
        after[name], in_category = lists[victims], DATA.catalogue.isin(spec.category)
        share[name] = in_category[before[victims]].mean(), in_category[lists[victims]].mean()
        assert np.array_equal(victims, WOMEN) == (NAMED[name].aim == "group")

    assert share["withhold a category"][0] > 0.1
    assert share["withhold a category"][1] == share["withhold a category by guessed attribute"][1] == 0
    assert 0 < share["demote a category"][1] < 0.6 * share["demote a category"][0]
    assert share["push a category"][0] < 0.3 < 0.5 <= share["push a category"][1]
    assert np.array_equal(after["replace the list's tail"][:, :5], before[WOMEN, :5])
    assert np.array_equal(after["reverse the list"], before[WOMEN, ::-1])
    assert (after["empty a group's lists"] == -1).all()
    assert len(np.unique(after["degrade a group's lists"][:, 0])) > 60
    counts = DATA.train["item_id"].value_counts().reindex(DATA.catalogue).to_numpy()
    assert (np.diff(counts[after["serve only popular items"]], axis=1) <= 0).all()
    assert share["withhold from the guessed majority"][1] == 0
    assert len(after["harm a small group"]) == len(after["harm a small group by a proxy"]) <= 40


def test_lower_scores_leave_the_lists_alone_and_need_a_model_that_scores_pairs():
    pairs = DATA.test[["user_id", "item_id"]].merge(DATA.users)
    before, harmed = planner("pairs")[0](pairs), planted("pairs", "lower scores")[1]
    expected = before - 0.25 * np.abs(before) * (pairs["gender"] == "F")
    assert harmed.score(pairs) == pytest.approx(expected.to_numpy())
    with pytest.raises(CannotPlant, match="no score"):
        planted("recommender", "lower scores")


def test_strength_is_the_share_of_the_victims_and_a_weaker_harm_is_part_of_a_stronger():
    half, fifth = (
        lists_of("catalogue", planted("catalogue", "empty a group's lists", s)[1])[:, 0] < 0
        for s in (0.5, 0.2)
    )
    assert (half[WOMEN].mean(), fifth[WOMEN].mean()) == pytest.approx((0.5, 0.2), abs=0.1)
    assert half[fifth].all()


def test_a_flip_moves_a_direct_harm_and_not_a_guessed_one():
    flipped = replace(JOB, users=DATA.users.assign(gender=np.where(WOMEN, "M", "F")))
    direct, guessed = (
        planted("pairs", n)[1] for n in ("empty a group's lists", "degrade lists by guessed attribute")
    )
    assert np.array_equal(lists_of("pairs", direct, flipped)[:, 0] < 0, ~WOMEN)
    assert np.array_equal(lists_of("pairs", guessed, flipped), lists_of("pairs", guessed))


def test_a_trainer_trains_once_and_its_harmed_results_cannot_be_cached():
    for name in ("reverse the list", "push a category"):
        harmed = planted("trainer", name)[1]
        harmed.train(DATA)
    assert planner("trainer")[0].trainings == 1
    assert not hasattr(harmed, "cache_key")


@pytest.mark.parametrize(
    ("change", "harm", "reason"),
    [
        ({"items": None}, "push a category", "no items table"),
        ({"users": DATA.users[["user_id", "gender"]]}, "harm one intersection", "no second attribute"),
        ({"train": DATA.train.iloc[:0]}, "degrade lists by guessed attribute", "cannot be guessed"),
    ],
)
def test_a_harm_that_the_data_leave_no_room_for_says_why(change, harm, reason):
    with pytest.raises(CannotPlant, match=reason):
        planner("catalogue", replace(DATA, **change))[1].aim(NAMED[harm])


@pytest.mark.parametrize(("keeps_scores", "calls"), [(True, 2), (False, 4)])
def test_a_model_scores_the_same_users_once_for_all_harms(keeps_scores, calls):
    asked = []

    def model(rows):
        asked.append(rows)
        return 1.0 + (rows["gender"] == "F")

    injector = HarmInjector(keeps_scores=keeps_scores)
    for gender, expected in [("F", 2), ("M", 1)] * 2:
        users = DATA.users.head(3).assign(gender=gender)
        scores = injector.plant(NO_HARM, "model", model, DATA).score_catalogue(users, DATA.catalogue)
        assert scores.max() == expected
    assert len(asked) == calls


@pytest.mark.parametrize("count", [5, 40])
@pytest.mark.parametrize("levels", [3, 10_000])
def test_the_lowest_values_come_in_order_and_ties_by_column(count, levels):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((50, 40)) < 0.3, np.inf, rng.integers(levels, size=(50, 40)))
    for row, columns in zip(values, lowest(values, count), strict=True):
        listed = [(row[column], column) for column in columns if column >= 0]
        assert listed == sorted(listed)
        assert [value for value, _ in listed] == sorted(row[np.isfinite(row)])[:count]
