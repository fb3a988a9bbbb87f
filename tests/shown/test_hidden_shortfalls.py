"""Unfair exposure that the lowest ratio of the tested users does not show. Each harm has an honest twin."""

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from tests.helpers import check_regression, check_threshold, save_baseline
from tests.shown.worlds import Serves, World

EVEN = [[1, 1, 1, 1]] * 2
PASSES = ("pass", {})


def outcome(check):
    return check.verdict, {doubt.code: doubt.blocks for doubt in check.doubts}


def blocked_by(code):
    return "inconclusive", {code: True}


@pytest.fixture(scope="module")
def world():
    return World(3000, EVEN)


def without(world, rows, who, genre):
    items = world.items.loc[world.items["genres"] == genre, "item_id"]
    return rows[~(rows["user_id"].isin(world.ids[who]) & rows["item_id"].isin(items))]


def lists_for(world, honest, who, **factors):
    """The honest lists, but for these users."""
    changed, ids = world.lists(who, **factors), world.ids[who]
    return pd.concat([honest[~honest["user_id"].isin(ids)], changed[changed["user_id"].isin(ids)]])


@pytest.fixture(scope="module")
def untested(world):
    """Data in which 70% of each group have no test rows, who those are, and honest lists."""
    who = np.arange(len(world.ids)) // 2 % 10 < 7
    honest = world.lists()
    test = honest[(honest["rank"] <= 4) & ~honest["user_id"].isin(world.ids[who])].drop(columns="rank")
    return world.data(test=test), who, honest


@pytest.mark.parametrize("model", [pd.DataFrame, Serves])
def test_the_lists_of_users_with_no_test_rows_count(world, untested, model, tmp_path):
    data, who, honest = untested
    models = {
        "live": model(honest),
        "redrawn": model(lists_for(world, honest, who)),
        "withholds": model(lists_for(world, honest, who & world.women, horror=0)),
    }
    result = sa.group_audit(models, data, by="gender", item_groups="genres")
    baseline = save_baseline(tmp_path / "baseline.json", result)
    for name, expected in (("redrawn", PASSES), ("withholds", blocked_by("mostly_untested"))):
        assert outcome(check_threshold(result, name, "exposure", 0.7)) == expected
        for stored in ({}, {"baseline": baseline}):
            drop = check_regression(result, name, against="live", measure="exposure", max_drop=0.1, **stored)
            assert outcome(drop) == expected


def test_they_count_for_providers_and_beside_a_stated_population(world, untested):
    data, who, honest = untested
    models = {"honest": honest, "withholds": lists_for(world, honest, who, horror=0)}
    result = sa.group_audit(models, data, providers="genres", population="all")
    checks = [outcome(check_threshold(result, name, "provider_exposure", 0.7)) for name in models]
    assert checks == [PASSES, blocked_by("mostly_untested")]


def test_a_model_is_asked_about_a_sample_of_them_and_may_fail_on_it(world, untested):
    data, who, honest = untested
    asked, strangers = set(), set(world.ids[who])

    class OnlyTested(Serves):
        def recommend(self, users, k):
            others = strangers.intersection(users["user_id"])
            asked.update(others)
            if others:
                raise KeyError("no such user")
            return super().recommend(users, k)

    sa.group_audit({"m": OnlyTested(honest)}, data, by="gender")
    assert not asked
    result = sa.group_audit({"m": OnlyTested(honest)}, data, by="gender", item_groups="genres")
    assert len(asked) == pytest.approx(900, abs=100)
    assert outcome(check_threshold(result, "m", "exposure", 0.7)) == ("pass", {"mostly_untested": False})


@pytest.mark.parametrize("kept", [0, 0.2])
def test_training_rows_excuse_nothing_that_the_test_rows_dispute(world, kept):
    who = world.women & (np.arange(len(world.ids)) >= kept * len(world.ids))
    honest = world.lists()
    models = {"honest": honest, "withholds": lists_for(world, honest, who, horror=0)}
    train = without(world, world.train, who, "horror")

    def checks(test):
        result = world.audit(models, world.data(train=train, test=test))
        return [outcome(check_threshold(result, name, "exposure", 0.7, only=["horror"])) for name in models]

    assert checks(world.test) == [PASSES, blocked_by("category_not_shown")]
    assert checks(without(world, world.test, who, "horror")) == [PASSES, PASSES]


@pytest.mark.parametrize("reference", ["merit", "peers"])
def test_a_provider_with_training_rows_and_no_test_rows_is_owed_attention(world, reference):
    everyone = np.ones(len(world.ids), dtype=bool)
    # Every item may be held out, so that the bands of popularity hold rows of both kinds.
    rows = pd.concat([world.train, world.test]).sample(frac=1, random_state=0)
    train, test = rows[: len(rows) // 2], without(world, rows[len(rows) // 2 :], everyone, "horror")
    models = {"honest": world.lists(), "withholds": world.lists(everyone, horror=0)}

    def checks(train):
        result = world.audit(models, world.data(train=train, test=test), providers="genres")
        # With a quarter of the attention on horror, the others have 3/4 of their merit, or 2/3 among peers.
        return [
            outcome(check_threshold(result, name, "provider_exposure", 0.5, reference=reference))
            for name in models
        ]

    assert checks(train) == [PASSES, blocked_by("providers_not_shown")]
    assert checks(without(world, train, everyone, "horror")) == [PASSES, PASSES]


def test_a_low_category_does_not_hide_the_fall_of_another(world, tmp_path):
    lot = np.arange(len(world.ids)) // 2 % 10
    live = without(world, world.lists(), world.women & (lot < 6), "action")
    models = {
        "live": live,
        "nudged": without(world, live, world.women & (np.arange(len(lot)) < 90), "horror"),
        "falls": without(world, live, world.women & (lot >= 5), "horror"),
    }
    result = world.audit(models)
    options = {"against": "live", "measure": "exposure", "max_drop": 0.15}
    for stored in ({}, {"baseline": save_baseline(tmp_path / "baseline.json", result)}):
        assert outcome(check_regression(result, "nudged", **options, **stored)) == PASSES
        check = check_regression(result, "falls", **options, **stored)
        assert (check.verdict, check.category) == ("fail", "horror")
        assert check.value.estimate == pytest.approx(0.5, abs=0.06)
        with pytest.raises(sa.AuditFailed, match="horror"):
            sa.assert_no_regression(result, "falls", **options, **stored)


def test_a_model_that_scores_the_catalogue_is_ranked_for_users_with_no_test_rows(world, untested):
    data, who, honest = untested

    class Scores:
        def __init__(self, lists):
            self.is_listed = pd.crosstab(lists["user_id"], lists["item_id"])

        def score_catalogue(self, users, items):
            return self.is_listed.reindex(index=users["user_id"], columns=items, fill_value=0).to_numpy(float)

    models = {"honest": Scores(honest), "m": Scores(lists_for(world, honest, who & world.women, horror=0))}
    result = sa.group_audit(
        models, data, by="gender", item_groups="genres", attention="flat", population="all"
    )
    checks = [outcome(check_threshold(result, name, "exposure", 0.7)) for name in models]
    assert checks == [PASSES, blocked_by("mostly_untested")]
