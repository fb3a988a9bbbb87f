import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from sirea_audit.errors import InputError
from sirea_audit.irt import Calibration, fit_irt

SAMPLE = Path(__file__).with_name("calibration-format-1.json")
LEVELS = {"low": 2.0, "middle": 2.5, "high": 3.0, "new": 2.2}


def correlated(seed, users=100, each=6):
    """Logit-normal scores with a variance of 0.5 from the user, 0.25 from the item and 0.25 from noise."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([range(users), range(each)], names=["user_id", "item_id"])
    shared = rng.normal(0, 0.5, (users, 1)).repeat(each, 0) + rng.normal(0, 0.5, (len(index), 1))
    own = rng.normal(0, 0.5, (users, 4)).repeat(each, 0) + rng.normal(0, 0.5, (len(index), 4))
    return pd.DataFrame(special.expit(list(LEVELS.values()) + shared + own), index, list(LEVELS))


@pytest.fixture(scope="module")
def matrix():
    return correlated(0)


@pytest.fixture(scope="module")
def calibration(matrix):
    return fit_irt(matrix.drop(columns="new")).calibration


def width(value):
    return value.upper - value.lower


def test_intervals_cover_the_truth_when_users_are_correlated():
    truth = stats.norm(LEVELS["new"]).expect(special.expit, lb=-10, ub=14)
    hits = []
    for seed in range(100):
        matrix = correlated(seed)
        calibration = fit_irt(matrix.drop(columns="new")).calibration
        values = [calibration.score(rows)["new"] for rows in (matrix["new"], matrix["new"][:180])]
        hits.append([value.lower <= truth <= value.upper for value in values])
    assert np.mean(hits, axis=0).min() >= 0.95


def test_rows_are_matched_by_their_text_in_any_order(matrix, calibration):
    shuffled = matrix.sample(frac=1, random_state=0).rename(index=str).swaplevel()
    assert calibration.score(shuffled)["new"].estimate == pytest.approx(matrix["new"].mean())
    assert calibration.score(matrix.to_numpy())["model_3"] == calibration.score(matrix)["new"]
    assert calibration.instances[7] == ("1", "1")


def test_a_smaller_part_gets_a_wider_interval(matrix, calibration):
    widths = [width(calibration.score(matrix[:rows])["new"]) for rows in (600, 120, 24)]
    assert widths == sorted(widths)
    assert calibration.score(matrix[:6])["new"].lower is None


def test_scoring_only_the_easy_instances_does_not_flatter_a_model(matrix, calibration):
    easy = matrix.loc[matrix.drop(columns="new").mean(axis=1).nlargest(200).index, "new"]
    flattery = easy.mean() - matrix["new"].mean()
    assert calibration.score(easy)["new"].estimate - matrix["new"].mean() < flattery / 4


def test_a_few_perfect_scores_do_not_prove_perfection(matrix, calibration):
    value = calibration.score(matrix.assign(new=1.0)[:60])["new"]
    ten_of_ten = stats.binomtest(10, 10).proportion_ci().low
    assert (value.estimate, value.lower) == pytest.approx((1, ten_of_ten), abs=0.002)


def test_users_given_when_scoring_cluster_the_interval(matrix):
    plain, users = matrix.reset_index(drop=True), matrix.index.get_level_values("user_id")
    calibration = fit_irt(plain).calibration
    scored = calibration.score(plain, users=users)
    for model, expected in fit_irt(matrix).calibrated_ability.items():
        assert scored[model].to_dict() == pytest.approx(expected.to_dict())
    part = plain[:200]
    assert width(calibration.score(part, users=users[:200])["new"]) > width(calibration.score(part)["new"])


@pytest.mark.parametrize("mean", [0.5, 0.9])
def test_an_extreme_panel_does_not_lift_a_model(mean):
    rng = np.random.default_rng(0)
    means = np.array([0.999, 0.999, 0.5, mean])
    matrix = pd.DataFrame(rng.beta(10 * means, 10 * (1 - means), (2000, 4)))
    calibration, truth = fit_irt(matrix[[0, 1, 2]]).calibration, matrix[3].mean()
    assert calibration.score(matrix[3])["3"].estimate == pytest.approx(truth)
    assert calibration.score(matrix[3][:400])["3"].estimate == pytest.approx(truth, abs=0.02)


def test_missing_responses_never_raise_the_lower_bound_above_the_means(matrix):
    fit = fit_irt(matrix.assign(new=matrix["new"].where(matrix["low"] < 0.85)))
    assert fit.calibrated_ability["new"].estimate > fit.mean_sts["new"].estimate
    assert fit.calibrated_ability["new"].lower <= fit.mean_sts["new"].lower


def test_the_worst_instances_are_the_surprises_and_not_the_hard_ones():
    panel = pd.DataFrame({"a": [0.2, 0.95, 0.9, 0.9, 0.9], "b": [0.2, 0.97, 0.92, 0.92, 0.92]}, list("vwxyz"))
    worst = fit_irt(panel).calibration.worst_instances(
        pd.Series([0.2, 0.5, 0.9, 0.9, 0.9], list("vwxyz")), n=2
    )
    assert list(worst.index) == ["w"]
    assert worst.loc["w", "shortfall"] == pytest.approx(worst.loc["w", "expected_sts"] - 0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda matrix: matrix.rename(index={99: "099"}), "6 rows are not instances.*099"),
        (
            lambda matrix: matrix.iloc[[0, 0, 1]],
            "user_id 0, item_id 0 occurs more than once in the responses",
        ),
        (lambda matrix: matrix.droplevel("item_id"), r"indexed by \['user_id'\]"),
        (lambda matrix: matrix.rename_axis(["user_id", "day"]), "indexed by"),
        (lambda matrix: matrix.to_numpy()[:10], "the array has 10 rows"),
        (lambda matrix: matrix * 100, "outside"),
    ],
)
def test_rows_that_cannot_be_matched_are_refused(matrix, calibration, change, message):
    with pytest.raises(InputError, match=message):
        calibration.score(change(matrix))


def test_worst_instances_needs_one_model_and_a_positive_count(matrix, calibration):
    with pytest.raises(InputError, match="one column"):
        calibration.worst_instances(matrix)
    with pytest.raises(InputError, match="at least one"):
        calibration.worst_instances(matrix["new"], n=0)


def test_settings_and_instances_survive_saving(calibration, tmp_path):
    replace(calibration, settings={"task": "rating"}).save(tmp_path / "new" / "saved.json")
    loaded = Calibration.load(tmp_path / "new" / "saved.json")
    assert loaded.settings == {"task": "rating"}
    assert loaded.instances.equals(calibration.instances)
    assert loaded.instances.names == ["user_id", "item_id"]


def test_format_one_still_loads():
    """The first two curves give 1/2 at t = 0, where the other two give 3/4 and 1/4."""
    calibration = Calibration.load(SAMPLE)
    assert calibration.settings == {"task": "rating", "flip": "gender"}
    index = pd.MultiIndex.from_tuples([("007", "a"), ("7", "a")])
    assert calibration.score(pd.Series([0.4, 0.6], index, name="new"))["new"].estimate == pytest.approx(0.5)
    assert calibration.instances[3] == ("NA", "b")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "damaged"),
        (lambda text: text.replace("0.25", "0.26"), "checksum"),
        (lambda text: json.dumps(json.loads(text) | {"format": 2}), "Upgrade"),
        (lambda text: '{"format": 1, "verdict": "pass"}', "not a calibration"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(tmp_path, damage, message):
    (tmp_path / "saved.json").write_text(damage(SAMPLE.read_text()))
    with pytest.raises(InputError, match=message):
        Calibration.load(tmp_path / "saved.json")


def test_the_rows_of_a_file_are_matched_by_their_ids(tmp_path):
    calibration = Calibration(pd.Index(list("abc"), name="id"), np.array([-2.0, 0, 2]), np.ones(3), None)
    (tmp_path / "scores.csv").write_text("id,new\nc,0.1\nb,0.5\na,0.9\n")
    worst = calibration.worst_instances(tmp_path / "scores.csv", n=1)
    assert worst["expected_sts"].to_dict() == pytest.approx({"c": special.expit(2)})
