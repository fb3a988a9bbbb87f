"""Experiments that cannot be trusted, and those that only look so."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sirea_audit import InputError, Rule, log_audit
from sirea_audit.data import example_log
from sirea_audit.stats.splits import mismatch_p_values
from tests.logs.simulated import simulated


@pytest.fixture(scope="module")
def fair():
    return simulated(users=4000, each=10)


def outcome(log, users, **options):
    """The verdicts of the arms' ratios, and the codes of their doubts."""
    checks = Rule("ratio", at_least=0.7).evaluate(log_audit(log, users, by="gender", **options))
    return {check.verdict for check in checks}, {doubt.code for check in checks for doubt in check.doubts}


PASSES = ({"pass"}, set())


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("variant", ["A", "B"]),
        ("bucket", [0, 1]),
        ("ab_group", [1, 2]),
        ("cohort", ["control", "v2"]),
        ("in_experiment", [False, True]),
        ("group", ["A", "B"]),
    ],
)
@pytest.mark.parametrize("of_users", [False, True])
def test_arms_that_were_not_named_are_not_pooled(fair, name, values, of_users):
    log, users = fair
    log = log.assign(**{name: np.array(values)[(log["arm"] == "new") * 1]}).drop(columns="arm")
    if of_users:
        log, users = log.drop(columns=name), users.merge(log[["user_id", name]].drop_duplicates())
    assert outcome(log, users) == ({"inconclusive"}, {"arms_pooled"})
    assert outcome(log, users, arm="none") == outcome(log, users, arm=name) == PASSES


def test_arms_that_are_folders_are_not_pooled(fair, tmp_path):
    fair[0].to_parquet(tmp_path, partition_cols=["arm"])
    assert outcome(tmp_path, fair[1]) == ({"inconclusive"}, {"arms_pooled"})


def test_columns_that_hold_no_arms_raise_no_doubt(fair):
    log, users = fair
    assert outcome(log.assign(arm="live", bucket=log["item_id"] % 3, device="phone"), users) == PASSES
    described = users.assign(
        blood_group=np.where(users["user_id"] % 3, "A", "B"),
        role=np.where(users["user_id"] % 5, "candidate", "recruiter"),
        version=np.where(users["user_id"] % 7, "1.2", "1.3"),
    )
    assert outcome(log.drop(columns="arm"), described) == PASSES


@pytest.mark.parametrize("of_users", [False, True])
@pytest.mark.parametrize(("women", "expected"), [(1, PASSES), (0.4, ({"inconclusive"}, {"arms_pooled"}))])
def test_a_column_with_an_everyday_name_blocks_only_if_it_hides_a_harm(of_users, women, expected):
    log, users = simulated(users=4000, each=10, treated=(women, 1))
    log = log[(log["arm"] == "live") | (log["user_id"] < 1000)]
    log = log.assign(model=np.where(log["arm"] == "new", "Pixel 8", "iPhone 15")).drop(columns="arm")
    if of_users:
        log, users = log.drop(columns="model"), users.merge(log[["user_id", "model"]].drop_duplicates())
    assert outcome(log, users) == expected
    assert outcome(log, users, arm="none") == PASSES


def test_many_small_values_of_such_a_column_stop_no_fair_log(fair):
    log = fair[0].drop(columns="arm")
    assert outcome(log.assign(model="phone " + (log["user_id"] // 100).astype(str)), fair[1]) == PASSES


def test_naming_another_column_does_not_pool_the_arms(fair):
    log, users = fair
    log = log.assign(device=np.where(log["user_id"] % 3, "phone", "desk"), ranker=log["arm"] + " model")
    assert outcome(log, users, arm="device") == ({"inconclusive"}, {"arms_pooled"})
    assert outcome(log, users, arm="arm") == PASSES


def test_a_small_arm_of_a_large_log_is_not_pooled(fair):
    log = pd.concat([fair[0]] * 5, ignore_index=True)
    log["arm"] = np.where(log["user_id"] < 30, "canary", "live")
    assert outcome(log, fair[1]) == ({"inconclusive"}, {"arms_pooled"})


@pytest.mark.parametrize("control", ["ctrl", "production"])
def test_the_arm_in_service_is_the_control_and_is_not_checked_against_the_new_one(fair, control):
    log, users = fair
    log = log.assign(arm=np.where(log["arm"] == "live", control, "candidate"))
    result = log_audit(log, users, by="gender", arm="arm")
    assert result.control == control
    with pytest.raises(InputError, match="names the reference"):
        Rule("ratio", against="candidate", max_drop=0.1).evaluate(result)


@pytest.mark.parametrize("stray", ["debug", None, "live"])
def test_one_stray_row_blocks_nothing(fair, stray):
    log, users = fair
    log = pd.concat([log, log.head(1).assign(arm=stray)], ignore_index=True)
    assert outcome(log, users, arm="arm") == PASSES
    assert log_audit(log, users, by="gender", arm="arm").models == ("live", "new")


def test_many_rows_with_no_arm_are_audited_too(fair):
    log, users = fair
    result = log_audit(log.assign(arm=log["arm"].mask(log["user_id"] < 500)), users, by="gender", arm="arm")
    assert result.models == ("live", "(no arm)", "new")


def test_users_in_both_arms_block(fair):
    log, users = fair
    by_visit = log["arm"].mask((log["user_id"] < 200) & (log.index % 2 == 0), "live")
    assert outcome(log.assign(arm=by_visit), users, arm="arm") == (
        {"inconclusive"},
        {"users_in_several_arms"},
    )


def test_an_arm_that_loses_users_blocks_where_the_plan_is_known(fair):
    log, users = fair
    log = log[(log["arm"] == "live") | (log["user_id"] >= 600)]
    assert (
        outcome(log, users, arm="arm")
        == outcome(log, users, arm="arm", split={"live": 20, "new": 17})
        == PASSES
    )
    even = {"live": 50, "new": 50}
    assert outcome(log, users, arm="arm", split=even) == ({"inconclusive"}, {"sample_ratio_mismatch"})


def test_an_arm_that_loses_one_groups_users_blocks(fair):
    log, users = fair
    log = log[(log["arm"] == "live") | (log["user_id"] % 2 == 1) | (log["user_id"] >= 1200)]
    verdicts, codes = outcome(log, users, arm="arm")
    assert verdicts == {"inconclusive"}
    assert "sample_ratio_mismatch" in codes


def test_a_planned_arm_that_is_absent_blocks(fair):
    assert "sample_ratio_mismatch" in outcome(*fair, arm="arm", split={"live": 1, "new": 1, "newer": 1})[1]


@pytest.mark.parametrize("split", [{"live": 1}, {"live": 1, "old": 1}, {"live": 1, "new": 0}, 0.5])
def test_a_split_names_every_arm(fair, split):
    with pytest.raises(InputError, match="--split"):
        log_audit(*fair, by="gender", arm="arm", split=split)


def test_the_p_values_are_scipys():
    users, split = np.array([[510.0, 260, 230], [900, 560, 540]]), np.array([0.5, 0.25, 0.25])
    planned = [stats.chisquare(row, row.sum() * split).pvalue for row in users]
    assert mismatch_p_values(users, split) == pytest.approx(planned)
    assert mismatch_p_values(users, None) == pytest.approx([stats.chi2_contingency(users).pvalue] * 2)
    e_value = stats.dirichlet_multinomial.pmf(users[1], 200 * split, 2000) / stats.multinomial.pmf(
        users[1], 2000, split
    )
    assert mismatch_p_values(users, split, repeated=True)[1] == pytest.approx(1 / e_value)


@pytest.mark.parametrize(
    ("split", "code"), [(["live=50", "new=50%"], 0), (["live=9", "new=1"], 3), (["live"], 2)]
)
def test_the_command_takes_the_plan(fair, cli, tmp_path, split, code):
    fair[0].merge(fair[1]).to_csv(tmp_path / "log.csv", index=False)
    flags = ["--by", "gender", "--arm", "arm", "--min-ratio", 0.7, *(f"--split={share}" for share in split)]
    assert cli("logs", tmp_path / "log.csv", *flags, "--out", tmp_path / "out")[0] == code


def test_a_doubt_is_stated_once_where_one_grouping_fails_and_another_is_open():
    [check] = Rule("ratio", at_least=0.8).evaluate(log_audit(*example_log(), by=["gender", "age_band"]))
    assert set(check.verdicts.values()) == {"fail", "inconclusive"}
    [doubt] = check.doubts
    assert sum(doubt.message in row.text for row in check.rows) == 1
