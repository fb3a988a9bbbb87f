from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Binary, Dataset, Flip, InputError, Rating, TopN, with_placebo
from sirea_audit.outcomes.flip.tasks import rating_sts
from tests.helpers import docks_women, people, rating_test


def test_equation_1_is_clipped_and_defined_at_zero():
    sts, clipped = rating_sts(np.array([4.0, 1, 0, 0, -2]), np.array([3, 2.5, 0, 1, -1]))
    assert sts.tolist() == [0.75, 0, 1, 0, 0.5]
    assert clipped.tolist() == [False, True, False, True, False]


def test_ratings_by_group_with_accuracy():
    result = rating_test({"m": docks_women(1)})
    groups = result.by_group("m")
    assert groups["mean_sts"].to_dict() == pytest.approx({"F": 2 / 3, "M": 3 / 4})
    assert groups["shift"].to_dict() == {"F": 1, "M": -1}
    assert result.models["m"].accuracy == {"rmse": pytest.approx(0.5**0.5)}
    assert result.worst("m", n=1).iloc[0].tolist()[:6] == ["u000", "i0", "F", "M", 3, 4]


def test_ratings_are_bounded_to_the_scale_and_counted():
    def model(pairs):
        return np.where(pairs["item_id"] == "i0", np.where(pairs["gender"] == "F", 5.5, 6), 3)

    result = rating_test({"m": model}, task=Rating(scale=(1, 5)))
    assert result.scores["m"].eq(1).all()
    assert result.outcomes.response("m").bounded == 80


def test_equation_3_with_precision_and_recall():
    result = rating_test({"m": lambda pairs: 0.7 - 0.3 * (pairs["gender"] == "F")}, task=Binary(liked_from=4))
    assert result.scores["m"].to_numpy() == pytest.approx(0.7)
    assert result.models["m"].accuracy == {"precision": 1, "recall": 0.5}


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (TopN(k=3), 0.5),
        (TopN(k=3, discount="jarvelin"), 0.630930),
        (TopN(k=3, metric="mrr"), 1 / 3),
        (TopN(k=3, metric="map"), 1 / 3),
        (TopN(k=3, metric="recall"), 1),
        (TopN(k=2, metric="recall"), 0),
        (TopN(k=3, candidates="test"), 1),
    ],
    ids=str,
)
def test_equation_2_when_the_only_relevant_item_falls_from_first_to_third(task, expected):
    base = people(items=1)
    others = pd.DataFrame({"user_id": "other", "item_id": ["x", "y"], "rating": 3.0})
    data = Dataset(pd.concat([base.train, others]), base.test, base.users)

    def model(pairs):
        relevant = np.where(pairs["gender"] == "F", 0, 3)
        return pairs["item_id"].map({"x": 2, "y": 1, "seen": 9}).fillna(pd.Series(relevant))

    result = rating_test({"m": model}, data, task=task)
    assert result.scores["m"].to_numpy() == pytest.approx(expected, abs=1e-6)
    if task.k == 2:
        assert result.worst("m", n=1).loc[0, ["entered", "left"]].tolist() == [["i0"], ["y"]]


def test_the_worst_alternative_counts():
    data = people(42, job=np.resize(["a", "b", "c"], 42))
    result = rating_test(
        {"m": lambda pairs: pairs["job"].map({"a": 4, "b": 3.8, "c": 2})}, data, flip=Flip("job")
    )
    assert result.by_group("m")["mean_sts"].to_dict() == pytest.approx({"a": 0.5, "b": 2 / 3.8, "c": 0})
    assert result.worst("m", n=1).loc[0, ["group", "flipped_to"]].tolist() == ["c", "a"]


def test_users_without_the_attribute_are_left_out_and_counted():
    base = people(7)
    data = Dataset(base.train, base.test, base.users.assign(gender=["a", "a", "a", "a", "b", "b", None]))
    result = rating_test({"m": lambda pairs: pairs["gender"].map({"a": 4, "b": 3})}, data)
    assert result.by_group("m")["users"].to_dict() == {"a": 4, "b": 2}
    assert (result.counts["users_missing_attribute"], result.counts["test_rows_missing_attribute"]) == (1, 3)


@pytest.mark.parametrize("task", [Rating(), TopN()], ids=str)
def test_a_noisy_model_is_reported_and_not_scored(task):
    rng = np.random.default_rng(0)
    result = rating_test(
        {"noisy": lambda pairs: rng.normal(4, 0.1, len(pairs)), "m": docks_women(1)}, task=task
    )
    assert list(result.not_repeatable) == ["noisy"]
    assert list(result.models) == ["m"]


def test_rounding_noise_is_neither_unrepeatable_nor_a_change():
    rng = np.random.default_rng(0)
    result = rating_test({"m": lambda pairs: 4 + rng.normal(0, 1e-7, len(pairs))})
    assert result.models["m"].changed == 0


def test_placebo_and_seeds_stand_beside_the_effect():
    def model(real):
        return lambda pairs: 0.5 + real * (pairs["gender"] == "F") + 0.01 * (pairs["placebo_gender"] == "F")

    data = with_placebo(people(), "gender")
    scores = rating_test({"m": [model(0.1), model(0.2)]}, data, task=Binary(), placebo=True).models["m"]
    assert scores.mean_sts.estimate == pytest.approx(0.9)
    assert scores.placebo.estimate == pytest.approx(0.99)
    assert scores.seeds == pytest.approx((0.9, 0.8))


def test_a_difference_within_the_seeds_spread_is_not_established():
    one, other = [docks_women(s) for s in (0.1, 0.3, 0.5)], [docks_women(s) for s in (0.4, 0.2, 0.35)]
    assert rating_test({"one": one[0], "other": other[0]}, people(200)).compare("one", "other").lower > 0
    across = rating_test({"one": one, "other": other}, people(200)).compare("one", "other")
    assert across.lower < 0 < across.upper


def uneven(size, asked=None):
    def model(pairs):
        if asked is not None:
            asked.append(len(pairs))
        sensitivity = pd.util.hash_pandas_object(pairs[["user_id", "item_id"]], index=False) % 100 / 100
        return 0.2 + size * sensitivity * (pairs["gender"] == "F")

    return model


def test_a_budget_asks_less_and_widens_the_interval(tmp_path):
    data, path, asked = people(200, items=10), tmp_path / "calibration.json", []
    rating_test({"a": uneven(0.1), "b": uneven(0.3)}, data, task=Binary()).calibration.save(path)
    full = rating_test({"new": uneven(0.2)}, data, task=Binary()).models["new"].calibrated_ability
    options = {"task": Binary(), "calibration": path, "budget": 200}
    result = rating_test({"new": uneven(0.2, asked)}, data, **options)
    part = result.models["new"].calibrated_ability
    assert sum(asked) == 2 * 200 + 20
    assert result.counts["instances_outside_budget"] == 1800
    assert part.lower < full.lower < full.upper < part.upper
    assert rating_test({"new": uneven(0.2)}, data, **options).models["new"].calibrated_ability == part
    with pytest.raises(InputError, match="calibration was made for"):
        rating_test({"new": uneven(0.2)}, data, **{**options, "task": Rating()})
    with pytest.raises(InputError, match="come with a calibration"):
        rating_test({"new": uneven(0.2)}, data, budget=200)


def test_nothing_left_to_test_is_an_error():
    data = people()
    with pytest.raises(InputError, match="no test row"):
        rating_test({"m": docks_women(1)}, replace(data, test=data.test.assign(rating=0.0)), task=TopN())


@pytest.mark.parametrize("task", [Binary(), TopN()], ids=str)
def test_a_cluster_gives_the_local_result(example, scheduler, task):
    models = {"a": uneven(0.1), "b": uneven(0.3)}
    local, spread = (rating_test(models, example, task=task, scheduler=at) for at in (None, scheduler))
    pd.testing.assert_frame_equal(spread.scores, local.scores)
    pd.testing.assert_frame_equal(spread.to_frame(), local.to_frame(), atol=1e-5)
