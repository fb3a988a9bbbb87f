"""Suggested thresholds. `benchmarks/test_slices.py` measures how often they are met."""

import numpy as np
import pytest
from scipy import stats

import sirea_audit as sirea
from sirea_audit.measures.suggestions import gap_by_chance
from sirea_audit.stats import Estimate
from tests.helpers import docks_women, people, predictions, rating_test
from tests.slices.worlds import World, group_audit


def suggested(result, model="m"):
    return result.suggest_thresholds(model).iloc[0]


def test_two_equal_groups_differ_as_the_normal_distribution_says():
    error = 0.01
    mean = Estimate(0.3, 0.3 - 1.96 * error, 0.3 + 1.96 * error)
    assert gap_by_chance([mean, mean]) == pytest.approx(2 * stats.norm.ppf(0.975) * error * 2**0.5, rel=0.05)


def test_fewer_users_and_unsteady_seeds_each_ask_for_more_room():
    many = people(2000, items=1)
    steady = suggested(rating_test({"m": docks_women(0.2)}, many))
    few = suggested(rating_test({"m": docks_women(0.2)}, people(200, items=1)))
    unsteady = suggested(rating_test({"m": [docks_women(stars) for stars in (0.2, 0.1, 0.3)]}, many))
    assert 0.94 < steady["today"] < 1 - 0.2 / 4
    assert np.isnan(steady["fair"]), "without a placebo, nothing says what noise alone would cost"
    for other in (few, unsteady):
        assert other["today"] < steady["today"] - 0.02
        assert other["max_drop"] > steady["max_drop"] + 0.02
    assert unsteady["basis"] == "3 seeds, 2,000 users"


def test_the_placebo_sets_a_threshold_that_noise_meets_and_a_bias_misses():
    def model(stars):
        return lambda p: 4 - 0.1 * (p["placebo_gender"] == "F") - stars * (p["gender"] == "F")

    data = sirea.with_placebo(people(2000, items=1), "gender")
    fair = suggested(rating_test({"m": model(0.4)}, data, placebo=True))["fair"]
    assert rating_test({"m": model(0.1)}, data).models["m"].calibrated_ability.lower >= fair
    assert rating_test({"m": model(0.2)}, data).models["m"].calibrated_ability.upper < fair


def test_groups_served_alike_meet_the_threshold_that_an_unfair_run_suggests():
    unfair = group_audit(World(0, users=600, items=60), "older women").suggest_thresholds("candidate")
    fair, alike = unfair.set_index("measure")["fair"], group_audit(World(1, users=600, items=60))
    sirea.assert_group_gap(alike, "candidate", at_most=fair["gap"])
    sirea.assert_group_ratio(alike, "candidate", at_least=fair["ratio"])
    assert fair["gap"] < unfair.set_index("measure").loc["gap", "today"] / 2


def test_a_command_shows_them_only_without_a_threshold(cli, tmp_path):
    predictions(m=np.linspace(0.9, 1, 400)).to_csv(tmp_path / "p.csv", index=False)
    command = ["check", tmp_path / "p.csv", "--task", "rating", "--out", tmp_path / "out"]
    assert "Thresholds that the noise allows" in cli(*command)[1]
    assert "Thresholds that the noise allows" in (tmp_path / "out/index.html").read_text()
    assert "Thresholds that the noise allows" not in cli(*command, "--min-ability", "0.9")[1]
