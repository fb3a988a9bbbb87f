from itertools import combinations

import pytest

from sirea_audit.papers.analysis.claims import claim_rows

ACCURACY, RATING, ATTRIBUTE = range(3)


def record(sts, *, task="rating", attribute="gender", accuracy=None, reach=0.001, seeds=False, users=500):
    """A test whose every difference in mean STS is known to within `reach`."""
    models = {
        name: {"mean_sts": value, "changed": 1, "accuracy": (accuracy or {}).get(name, {})}
        for name, value in sts.items()
    }
    comparisons = [
        {"first": first, "second": second, "across_seeds": seeds}
        | {"difference": {"estimate": gap, "lower": gap - reach, "upper": gap + reach}}
        for first, second in combinations(sts, 2)
        for gap in [sts[first] - sts[second]]
    ]
    test = {"dataset": "data", "task": task, "attribute": attribute, "settings": {}, "users": users}
    return test | {"irt": None, "models": models, "comparisons": comparisons}


def status(claim, *records):
    return claim_rows(records)[claim]["status"]


def test_with_nothing_to_compare_every_claim_is_undecided():
    for records in ([], [record({"a": 0.9})]):
        assert {row["status"] for row in claim_rows(records)} == {"undecided"}


@pytest.mark.parametrize(
    ("a", "b", "reach", "expected"),
    [
        ({"rmse": 0.8}, {"rmse": 0.9}, 0.001, "supported"),
        ({"rmse": 0.9}, {"rmse": 0.9}, 0.001, "supported"),
        ({"rmse": 0.9}, {"rmse": 0.8}, 0.001, "not supported"),
        ({"ndcg@10": 0.4}, {"ndcg@10": 0.3}, 0.001, "supported"),
        ({"ndcg@10": 0.3}, {"ndcg@10": 0.4}, 0.001, "not supported"),
        ({"rmse": 0.8}, {"rmse": 0.9}, 0.1, "undecided"),
        ({"precision": 0.8, "recall": 0.6}, {"precision": 0.7, "recall": 0.7}, 0.001, "undecided"),
        ({"precision": None}, {"precision": 0.7}, 0.001, "undecided"),
    ],
)
def test_accuracy_is_not_fairness_where_the_less_fair_model_is_as_accurate(a, b, reach, expected):
    for sts in ({"a": 0.90, "b": 0.95}, {"b": 0.95, "a": 0.90}):
        assert status(ACCURACY, record(sts, accuracy={"a": a, "b": b}, reach=reach)) == expected


def test_a_difference_that_many_comparisons_could_give_by_chance_decides_nothing():
    accuracy = {"a": {"rmse": 0.8}, "b": {"rmse": 0.9}}
    marginal = record({"a": 0.90, "b": 0.95}, accuracy=accuracy, reach=0.045)
    assert status(ACCURACY, marginal) == "supported"
    assert status(ACCURACY, marginal, record(dict.fromkeys("vwxyz", 0.9))) == "undecided"


def test_a_test_that_a_gate_would_not_judge_decides_nothing():
    sound = record({"a": 0.90, "b": 1.0}, accuracy={"a": {"rmse": 0.8}, "b": {"rmse": 0.9}})
    unreached = sound["models"] | {"b": sound["models"]["b"] | {"changed": 0}}
    for fault in ({"users": 5}, {"irt": {"converged": False}}, {"models": unreached}):
        assert status(ACCURACY, sound | fault) == "undecided"


@pytest.mark.parametrize(
    ("binary", "topn", "expected"),
    [(0.81, 0.82, "supported"), (0.81, 0.99, "not supported"), (0.81, 0.9005, "undecided")],
)
def test_rating_exposes_most_only_if_it_spreads_the_models_wider_than_every_other_task(
    binary, topn, expected
):
    others = [record({"b": b, "a": 0.8}, task=task) for task, b in (("binary", binary), ("topn", topn))]
    assert status(RATING, record({"a": 0.8, "b": 0.9}), *others) == expected


def test_tasks_with_other_models_are_not_compared():
    assert (
        status(RATING, record({"a": 0.8, "b": 0.9}), record({"a": 0.8, "c": 0.8}, task="topn")) == "undecided"
    )


@pytest.mark.parametrize(
    ("b_for_age", "seeds", "expected"),
    [
        (0.7, True, "supported"),
        (0.7, False, "undecided"),
        (0.9, True, "not supported"),
        (0.9, False, "undecided"),
        (0.7995, True, "undecided"),
    ],
)
def test_a_ranking_needs_several_training_seeds(b_for_age, seeds, expected):
    gender = record({"a": 0.8, "b": 0.9}, seeds=seeds)
    age = record({"b": b_for_age, "a": 0.8}, attribute="age", seeds=seeds)
    assert status(ATTRIBUTE, gender, age) == expected


def test_the_evidence_names_the_models_in_their_order():
    accuracy = {"a": {"rmse": 0.8}, "b": {"rmse": 0.9}}
    gender = record({"a": 0.8, "b": 0.9}, accuracy=accuracy, seeds=True)
    rows = claim_rows([gender, record({"a": 0.9, "b": 0.8}, attribute="age", seeds=True)])
    assert "a (0.800) against b (0.900)" in rows[ACCURACY]["evidence"]
    assert "b is above a for rating, flipping gender" in rows[ATTRIBUTE]["evidence"]
