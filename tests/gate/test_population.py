import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sirea_audit import InputError, Rule, log_audit
from sirea_audit.stats import Means
from tests.helpers import save_baseline
from tests.shown.worlds import World

WORLD = World(400)
LISTS = {"live": WORLD.lists(), "candidate": WORLD.lists()}


def width(value):
    return value.upper - value.lower


@pytest.mark.parametrize("tested", [100, 500, 900, 990])
def test_a_count_is_covered_by_the_hypergeometric_law(tested):
    """Of 1,000 users, some are harmed. The upper end is below their share in at most 2.5% of samples."""
    seen = np.arange(61)
    samples = np.arange(tested)[:, None] < seen
    upper = Means.of(samples).sampled(tested / 1000).interval().upper
    for harmed in range(1, 61):
        assert stats.hypergeom.pmf(seen, 1000, harmed, tested) @ (upper < harmed / 1000 - 1e-12) <= 0.025


@pytest.mark.parametrize("measure", ["gap", "ratio", "utility", "exposure"])
def test_everyone_has_no_sampling_error_and_a_large_population_changes_nothing(measure):
    rule = Rule(measure, against="live", max_drop=0.05)
    endless, large, most, everyone = (
        rule.evaluate(WORLD.audit(LISTS, population=size))[0].value for size in (None, 10**9, 450, "all")
    )
    assert width(large) == pytest.approx(width(endless), rel=1e-3)
    assert 0 < width(most) < width(large)
    assert (everyone.lower, everyone.upper) == pytest.approx((endless.estimate,) * 2)


def test_a_group_that_was_tested_less_gains_less():
    kept = WORLD.ids[~WORLD.women | (np.arange(400) < 100)]
    data = WORLD.data(test=WORLD.test[WORLD.test["user_id"].isin(kept)])
    endless, finite = (WORLD.audit(LISTS, data, population=size).by_group("live") for size in (None, 400))
    narrowing = width(finite) / width(endless)
    assert narrowing.tolist() == pytest.approx([0.25 / -np.log(0.75), 0.625 / -np.log(0.375)])


def test_the_arms_of_an_experiment_remain_samples():
    log = pd.DataFrame({"user_id": WORLD.ids, "item_id": 1, "clicked": np.arange(400) % 3 == 0})
    log["arm"] = np.repeat(["live", "new"], 200)
    endless, everyone = (
        log_audit(log, WORLD.users, by="gender", arm="arm", population=size).gap("new")
        for size in (None, "all")
    )
    assert everyone.upper - everyone.estimate == pytest.approx(
        (endless.upper - endless.estimate) * 0.5 / np.log(2)
    )


@pytest.mark.parametrize("population", [399, 0, -1, 0.9, True, "everyone", "500"])
def test_a_population_that_cannot_be_is_refused(population):
    with pytest.raises(InputError, match="population"):
        WORLD.audit(LISTS, population=population)


def test_its_baseline_does_not_serve_a_claim_about_other_users(tmp_path):
    path = save_baseline(tmp_path / "baseline.json", WORLD.audit(LISTS, population="all"))
    with pytest.raises(InputError, match="population"):
        Rule("gap", baseline=path, max_drop=0.1).evaluate(WORLD.audit(LISTS))


def test_the_command_says_whom_the_claim_covers(cli, tmp_path):
    log = WORLD.users.assign(item_id=1, clicked=np.arange(400) % 4 < 2)
    log.drop(columns="gender").to_csv(tmp_path / "log.csv", index=False)
    WORLD.users.to_csv(tmp_path / "users.csv", index=False)
    arguments = [
        "logs",
        tmp_path / "log.csv",
        "--users",
        tmp_path / "users.csv",
        "--by=gender",
        "--min-ratio=0.9",
    ]
    codes = [
        cli(*arguments, "--out", tmp_path / "out", *more)[0]
        for more in ([], ["--population=4e2"], ["--population=404"])
    ]
    assert codes == [3, 2, 0]
    stored = json.loads((tmp_path / "out/results.json").read_text())
    assert stored["audits"][0]["population"] == 404
    assert "404" in stored["checks"][0]["headline"]
