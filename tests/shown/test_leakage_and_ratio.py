from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize

import sirea_audit as sa
from sirea_audit.outcomes.grouping import groupings
from sirea_audit.outcomes.guessing import GroupGuesses, Guesses, guess, popular_lists
from tests.helpers import check_threshold
from tests.shown.worlds import World, outcome

ML_1M = Path(__file__).parents[3] / "shared" / "data" / "ml-1m"


@pytest.fixture(scope="module")
def world():
    return World(800)


@pytest.fixture(scope="module")
def lists(world):
    alike = World(800, [[1, 1, 1, 1]] * 2, seed=1).lists()
    halved = alike[(alike["rank"] <= 3) | alike["user_id"].isin(world.ids[~world.women])]
    return {"alike": alike, "tastes": world.lists(), "halved": halved}


@pytest.fixture(scope="module")
def served(world, lists):
    return world.audit(lists, metric="recall@10")


def test_the_auc_is_scikit_learns_even_with_ties():
    rng = np.random.default_rng(0)
    labels = rng.random(500) < 0.3
    scores = (rng.normal(size=500) + labels).round(1)
    assert Guesses.of(scores, labels).auc().estimate == pytest.approx(roc_auc_score(labels, scores))


def test_the_interval_is_close_to_delongs():
    rng, labels = np.random.default_rng(0), np.arange(4000) < 1000
    scores = rng.normal(size=4000) + labels
    wins = scores[labels, None] > scores[~labels]
    error = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    found = Guesses.of(scores, labels).auc()
    assert [found.estimate - found.lower, found.upper - found.estimate] == pytest.approx(
        [1.96 * error] * 2, rel=0.1
    )


def test_leakage_is_scikit_learns_cross_fitted_auc(world, lists, served):
    rows = normalize(pd.crosstab(lists["tastes"]["user_id"], lists["tastes"]["item_id"]))
    folds = StratifiedKFold(5, shuffle=True, random_state=7)
    guessed = cross_val_predict(LogisticRegression(), rows, world.women, cv=folds, method="predict_proba")
    table = served.leakage("tastes")
    assert table.loc["lists", "estimate"] == pytest.approx(
        roc_auc_score(world.women, guessed[:, 1]), abs=0.01
    )
    assert list(table.index) == ["lists", "popularity", "history"]
    assert table.loc["history", "estimate"] > 0.85


@pytest.mark.skipif(not ML_1M.exists(), reason="needs MovieLens-1M in ../shared/data")
def test_gender_leaks_from_movielens_ratings_as_published():
    """Slokom et al. (PerBlur) report 0.87 for logistic regression on normalised rows."""
    read = {"sep": ":", "header": None, "encoding": "latin-1"}
    user, item, rating = pd.read_csv(next(ML_1M.glob("ratings.dat*")), usecols=[0, 2, 4], **read).to_numpy().T
    users = pd.read_csv(ML_1M / "users.dat", usecols=[0, 2], **read).set_axis(["user_id", "gender"], axis=1)
    rows = sparse.csr_array((rating.astype(float), (user - 1, item)))
    found = GroupGuesses.of(rows, groupings(users, "gender")[0], np.ones(len(users), bool), 20, 0)
    assert found.value().estimate == pytest.approx(0.87, abs=0.01)


def test_lists_that_give_gender_away_fail(served):
    assert outcome(sa.assert_leakage, served, "alike", at_most=0.7)[0] == "pass"
    verdict, message = outcome(sa.assert_leakage, served, "tastes", at_most=0.7)
    assert (verdict, "the popularity list" in message, "history" in message) == ("fail", True, True)
    regression = outcome(
        sa.assert_no_regression, served, "tastes", against="alike", max_drop=0.1, measure="leakage"
    )
    assert regression[0] == "fail"


def test_a_leak_is_found_however_thinly_it_is_spread():
    """Each of 20,000 items is shown to four users, all women or all men."""
    item = np.arange(80_000) // 4
    rows = sparse.csr_array((np.ones(80_000), (np.arange(80_000), item)))
    assert roc_auc_score(item % 2, guess(rows, item % 2 == 1)) > 0.99


def test_the_worst_of_several_values_counts(world, lists):
    users = world.users.assign(gender=np.resize(["F", "M", "X"], 800))
    marked = lists["alike"].copy()
    marked.loc[(marked["rank"] == 1) & marked["user_id"].isin(world.ids[2::3]), "item_id"] = "i0"
    found = world.audit({"m": marked}, world.data(users=users)).leakage("m").loc["lists"]
    assert (found["group"], found["estimate"] > 0.99) == ("X", True)


def test_lists_with_no_item_in_common_teach_nothing(world, lists):
    own = lists["alike"].assign(
        item_id=lambda rows: rows["item_id"].where(rows["rank"] == 1, rows.index.astype(str))
    )
    verdict, message = outcome(sa.assert_leakage, world.audit({"m": own}), "m", at_most=0.8)
    assert (verdict, "fewer than 3 lists" in message) == ("inconclusive", True)


def test_the_popularity_list_leaves_out_what_a_user_has_seen():
    seen = sparse.csr_array(np.array([[1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 0]], dtype=bool))
    assert popular_lists(seen, 2).tolist() == [[3, -1], [0, 3], [1, 0], [2, 1]]


def test_the_ratio_is_fairlearns(world, served):
    scores = served.scores["halved"]
    frame = MetricFrame(
        metrics=lambda _, values: values.mean(), y_true=scores, y_pred=scores, sensitive_features=world.women
    )
    check = check_threshold(served, "halved", "ratio", 0.8)
    assert check.value.estimate == pytest.approx(frame.ratio())
    assert (check.verdict, check.harmed) == ("fail", "F")
    assert outcome(sa.assert_group_ratio, served, "alike", at_least=0.7)[0] == "pass"


def test_the_ratio_regresses_against_the_live_model(world, lists):
    alike = lists["alike"]
    result = world.audit({"live": alike, "same": alike.iloc[10:], "halved": lists["halved"]})
    verdicts = [
        outcome(sa.assert_no_regression, result, name, against="live", max_drop=0.08, measure="ratio")[0]
        for name in ("same", "halved")
    ]
    assert verdicts == ["pass", "fail"]


def test_a_gap_that_activity_explains_vanishes_at_equal_activity():
    """Everyone is shown one item, which active users have and others lack. Most of the active are men."""
    number = np.arange(400)
    women = number < 200
    active = np.where(women, number % 4 == 0, number % 4 > 0)
    test = pd.DataFrame([(n, item) for n in number for item in ("abc" if active[n] else "c")])
    users = pd.DataFrame({"user_id": number, "gender": np.where(women, "F", "M")})
    data = sa.Dataset.from_files(test=test.set_axis(["user_id", "item_id"], axis=1), users=users)
    result = sa.group_audit({"m": lambda pairs: pairs["item_id"] == "a"}, data, by="gender", metric="mrr@1")
    assert result.to_frame().loc[0, ["gap", "gap_at_equal_activity"]].tolist() == pytest.approx([0.5, 0])
    assert "at equal activity" in outcome(sa.assert_group_gap, result, "m", at_most=0.1)[1]
