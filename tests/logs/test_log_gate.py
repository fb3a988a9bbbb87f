"""The assertions and the command on logs, above all where a log could not have shown the harm."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit import (
    AuditFailed,
    AuditInconclusive,
    InputError,
    assert_exposure,
    assert_group_gap,
    assert_group_ratio,
    assert_no_regression,
    log_audit,
)
from sirea_audit.data import example_log
from tests.helpers import doubts_of
from tests.logs.simulated import simulated

ITEMS = pd.DataFrame({"item_id": range(30), "kind": np.resize(["senior", "junior", "junior"], 30)})


def codes(result):
    return {doubt.code for doubt in doubts_of(result)}


def test_a_fair_log_passes_every_assertion_with_no_doubt():
    result = log_audit(*simulated(users=4000), by="gender", arm="arm", items=ITEMS, item_groups="kind")
    assert_group_ratio(result, "new", at_least=0.8)
    assert_group_gap(result, "new", at_most=0.03)
    assert_exposure(result, "new", at_least=0.8)
    for measure in (None, "ratio", "exposure", "ratio_at_equal_positions"):
        assert_no_regression(result, "new", against="live", max_drop=0.1, measure=measure)
    assert codes(result) == set()


def test_women_who_click_a_tenth_as_often_are_named_and_no_gap_hides_it():
    result = log_audit(*simulated(users=2000, rate=0.05, women=0.1), by="gender")
    with pytest.raises(AuditFailed, match=r"served worst +F: rate of clicked 0\.\d\d%"):
        assert_group_ratio(result, "model", at_least=0.8)
    for allowed in (0.05, result.gap().upper + 1e-4):
        with pytest.raises(AuditInconclusive, match="Gate on the ratio"):
            assert_group_gap(result, "model", at_most=allowed)


def test_a_regression_that_small_rates_could_not_reach_does_not_pass():
    result = log_audit(*simulated(users=4000, rate=0.05, treated=(0.1, 1)), by="gender", arm="arm")
    with pytest.raises(AuditInconclusive, match="out_of_reach"):
        assert_no_regression(result, "new", against="live", max_drop=0.05)
    with pytest.raises(AuditFailed):
        assert_no_regression(result, "new", against="live", max_drop=0.05, measure="ratio")


def test_a_withheld_category_fails_on_exposure_though_the_rates_agree():
    log, users = simulated(users=2000)
    log.loc[(log["user_id"] % 2 == 0) & (log["item_id"] % 3 == 0) & (log["arm"] == "new"), "item_id"] += 1
    result = log_audit(log, users, by="gender", arm="arm", items=ITEMS, item_groups="kind")
    assert_group_ratio(result, "new", at_least=0.8)
    with pytest.raises(AuditFailed, match="senior"):
        assert_exposure(result, "new", at_least=0.8)
    with pytest.raises(AuditFailed):
        assert_no_regression(result, "new", against="live", max_drop=0.1, measure="exposure")
    with pytest.raises(InputError, match="parity"):
        assert_exposure(result, "new", at_least=0.8, reference="history")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda log, users: (log[log["clicked"] == 1], users), "clicks_only"),
        (lambda log, users: (log.assign(clicked=0), users), "no_hits"),
        (
            lambda log, users: (log[log.groupby("user_id")["clicked"].transform("max") == 1], users),
            "clicks_only",
        ),
        (lambda log, users: (log, users.iloc[:1200]), "users_missing"),
        (lambda log, users: (log[log["user_id"] % 2 == 1], users), "small_groups"),
    ],
)
def test_a_log_that_could_not_have_shown_a_harm_does_not_pass(change, code):
    result = log_audit(*change(*simulated(users=3000, each=6)), by="gender")
    assert code in codes(result)
    with pytest.raises(AuditInconclusive):
        assert_group_ratio(result, "model", at_least=0.7)
    with pytest.raises(AuditInconclusive):
        assert_group_gap(result, "model", at_most=0.06)


def test_a_group_that_is_mostly_absent_is_a_doubt():
    log, users = simulated(users=2000)
    assert codes(
        log_audit(
            log[log["user_id"] % 8 != 0][lambda kept: kept["user_id"] % 8 != 2],
            users,
            by="gender",
            arm="none",
        )
    ) == {"unevenly_tested"}


def test_the_command_flags_a_gap_that_narrows_by_levelling_down(cli, tmp_path):
    for name, frame in zip(
        ("log", "users"), simulated(users=3000, women=0.6, treated=(0.6, 0.6)), strict=True
    ):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    command = [
        "logs",
        tmp_path / "log.csv",
        "--users",
        tmp_path / "users.csv",
        "--by",
        "gender",
        "--arm",
        "arm",
    ]
    command += ["--out", tmp_path, "--min-ratio", 0.8]
    assert cli(*command)[0] == 1
    stored = json.loads((tmp_path / "results.json").read_text())
    assert [(check["model"], check["verdict"], check["harmed"]) for check in stored["checks"]] == [
        ("live", "fail", "F"),
        ("new", "pass", None),
    ]
    code, printed = cli(*command, "--model", "new")
    assert (code, "PASS, with" in printed, "[levelling_down]" in printed) == (
        0,
        True,
        True,
    )
    assert "new hurts M more than F" in printed
    assert cli(*command, "--model", "new", "--strict")[0] == 3
    assert cli(*command, "--min-exposure", 0.8)[0] == 2


def test_the_page_shows_every_view(cli, tmp_path):
    log, users = example_log()
    log.to_parquet(tmp_path / "log.parquet")
    users.to_csv(tmp_path / "users.csv", index=False)
    log[["item_id", "category"]].drop_duplicates().to_csv(tmp_path / "items.csv", index=False)
    files = [
        "logs",
        tmp_path / "log.parquet",
        "--users",
        tmp_path / "users.csv",
        "--items",
        tmp_path / "items.csv",
    ]
    code, printed = cli(
        *files,
        "--by",
        "gender",
        "--arm",
        "arm",
        "--item-groups",
        "category",
        "--min-exposure",
        0.8,
        "--out",
        tmp_path,
    )
    assert (code, "engineering" in printed) == (1, True)
    page = (tmp_path / "index.html").read_text()
    for words in (
        "Rate at equal positions",
        "Observed against predicted",
        "treatment helps M more than F",
        "engineering",
    ):
        assert words in page


def test_the_manuals_example_runs(pytester):
    manual = (Path(__file__).parents[2] / "docs" / "how-to" / "logs.md").read_text()
    pytester.makepyfile(test_audit=re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    pytester.runpytest_inprocess("--import-mode=importlib").assert_outcomes(passed=1)
