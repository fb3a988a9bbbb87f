"""Policy files, under `sirea-audit run` and under pytest."""

import json
import re
from dataclasses import fields
from pathlib import Path

import pytest

from sirea_audit import Rule
from sirea_audit.challenge import run as planting
from sirea_audit.policy import keys
from tests.policy.texts import AUDIT, DATA, FAIR, LOG, RATIO, REGRESSION, UNFAIR, WAIVER, models, verdicts

SCHEMA = Path(keys.__file__).with_name("fairness.schema.json")
FLIP = '[[rule]]\nmeasure = "ability"\nflip = "gender"\ntask = "rating"\nat_least = 0.95\n'


def test_the_reference_is_not_gated_and_the_figures_are_the_files(run):
    code, _, checks = run(UNFAIR + RATIO + REGRESSION)
    assert (code, verdicts(checks)) == (1, [("candidate", "fail")] * 2)
    assert [check["value"]["estimate"] for check in checks] == pytest.approx([0.4 / 0.8, 1 - 0.4 / 0.8])


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (FAIR + RATIO + REGRESSION, 0),
        (FAIR + RATIO.replace("0.8", "0.99"), 3),
        (UNFAIR + RATIO + WAIVER.replace("0.5 ", "0.6 "), 1),
        (UNFAIR + RATIO + WAIVER, 0),
        (UNFAIR + RATIO + WAIVER.replace("2999", "2001"), 1),
        (LOG + RATIO + 'model = "control"\n', 0),
        (LOG + RATIO, 1),
    ],
)
def test_the_command_and_pytest_agree(run, pytester, text, code):
    ended, printed, checks = run(text)
    assert ended == code, printed
    assert pytester.runpytest().ret == min(code, 1)
    collected = json.loads(Path("reports/results.json").read_text())["checks"]
    for key in ("test", "model", "verdict", "role", "value"):
        assert [check[key] for check in collected] == [check[key] for check in checks]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (FAIR + RATIO + RATIO.replace("at_least", "at_leest"), ["rule 2", "'at_leest'", "at_least"]),
        (FAIR + RATIO.replace("[[rule]]", "[[rules]]"), ["'rules'"]),
        (FAIR + RATIO.replace("[[rule]]", "[rule]"), ["rule", "array"]),
        (FAIR + RATIO.replace("0.8", '"0.8"'), ["rule 1", "at_least"]),
        (FAIR + RATIO.replace("0.8", "80"), ["rule 1", "80"]),
        (FAIR + RATIO.replace("0.8", "nan"), ["rule 1", "nan"]),
        (FAIR + RATIO.replace("ratio", "ration"), ["rule 1", "'ration'"]),
        (FAIR + RATIO + "at_least = 0.1\n", ["line"]),
        (FAIR + RATIO + 'model = "canddate"\n', ["rule 1", "'canddate'"]),
        (FAIR + RATIO + 'by = "plan"\n', ["rule 1", "'plan'"]),
        (FAIR + RATIO + WAIVER.replace("until", "untill"), ["rule 1", "'untill'"]),
        (FAIR + RATIO + 'waiver = { reason = "no expiry" }\n', ["rule 1"]),
        (FAIR + REGRESSION.replace('"live"', '"prod"'), ["rule 1", "'prod'"]),
        (FAIR + 'metrc = "mrr"\n' + RATIO, ["audit", "'metrc'"]),
        (FAIR + 'users = "users.csv"\n' + RATIO, ["audit", "'users'", "data"]),
        (FAIR + 'arm = "arm"\n' + RATIO, ["audit", "'arm'"]),
        (FAIR + FLIP, ["rule 1", "'live'"]),
        (FAIR + RATIO + 'flip = "gender"\n', ["rule 1", "task"]),
        (FAIR, ["[[rule]]"]),
        (RATIO, ["[data]"]),
        ("", ["[data]"]),
        (DATA + models("same") + RATIO, ["rule 1", "by"]),
        (DATA + models("absent") + AUDIT + RATIO, ["'candidate'", "absent.csv"]),
        (DATA + AUDIT + '[models]\nlive = "live.csv"\n' + REGRESSION, ["rule 1", "no model"]),
        (DATA + AUDIT + '[models]\nlive = "absent:live"\n' + RATIO, ["'live'", "absent:live"]),
        (DATA + AUDIT + '[models]\nlive = { path = "live.csv", retries = 1 }\n' + RATIO, ["'retries'"]),
        (LOG + RATIO + 'model = "candidate"\n', ["rule 1", "'candidate'"]),
        (LOG + models("same") + RATIO, ["[models]"]),
    ],
)
def test_a_slip_is_an_error_that_names_its_place(run, text, named):
    code, printed, _ = run(text)
    assert code == 2
    assert [word for word in ["release.fairness.toml", *named] if word not in printed] == []


@pytest.mark.parametrize("text", [FAIR + RATIO + "typo = 1", FAIR, RATIO, LOG + RATIO + 'model = "absent"'])
def test_a_slip_is_an_error_under_pytest_too(folder, pytester, text):
    (folder / "release.fairness.toml").write_text(text)
    assert pytester.runpytest().ret in (1, 2)
    assert json.loads(Path("reports/results.json").read_text())["verdict"] == "error"


def test_a_broken_policy_replaces_the_earlier_pass(run):
    assert run(FAIR + RATIO)[0] == 0
    assert [check["verdict"] for check in run(FAIR)[2]] == ["error"]


def test_paths_start_from_the_file_and_windows_may_save_it(folder, cli, monkeypatch):
    (folder / "a.fairness.toml").write_bytes((FAIR + RATIO).replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    assert cli("run", "../a.fairness.toml", "--out", "out")[0] == 0


def test_flips_of_imported_models(run):
    Path("raters_of_flips.py").write_text(
        "def docks(pairs): return 4.0 - (pairs['gender'] == 'F')\n"
        "def make(data): return lambda pairs: 4.0 - 0.01 * (pairs['gender'] == data.users['gender'][0])\n"
    )
    imported = '[models]\ndocks = "raters_of_flips:docks"\nmild = { factory = "raters_of_flips:make" }\n'
    code, _, checks = run(DATA + imported + FLIP.replace('"rating"', '{ name = "rating", scale = [1, 5] }'))
    assert (code, verdicts(checks)) == (1, [("docks", "fail"), ("mild", "pass")])


def test_two_modules_of_one_name_are_not_taken_for_each_other(folder, cli):
    for team in ("a", "b"):
        (folder / team).mkdir()
        (folder / team / "twin_module.py").write_text("def model(pairs): return pairs['user_id'].str.len()")
        text = DATA + AUDIT + f'[models]\nm = "{team}/twin_module:model"\n' + RATIO
        (folder / f"{team}.fairness.toml").write_text(text)
    assert cli("run", "a.fairness.toml", "--out", "out")[0] != 2
    code, printed = cli("run", "b.fairness.toml", "--out", "out")
    assert (code, "twin_module" in printed) == (2, True)


def test_one_test_a_rule_on_two_workers(folder, pytester):
    (folder / "company.fairness.toml").write_text(RATIO)
    text = 'extends = "company.fairness.toml"\n' + UNFAIR + REGRESSION + RATIO + 'model = "live"\n'
    (folder / "release.fairness.toml").write_text(text)
    pytester.runpytest_subprocess("-n2", "--sirea-report", "two").assert_outcomes(passed=1, failed=2)
    checks = json.loads(Path("two/results.json").read_text())["checks"]
    assert verdicts(checks) == [("candidate", "fail"), ("candidate", "fail"), ("live", "pass")]


def test_a_policy_named_just_fairness_is_collected_too(folder, pytester):
    (folder / "fairness.toml").write_text(UNFAIR + RATIO)
    (folder / "unfairness.toml").write_text("")
    pytester.runpytest().assert_outcomes(failed=1)


def test_a_rule_that_was_deselected_is_reported(folder, pytester):
    (folder / "release.fairness.toml").write_text(FAIR + RATIO + REGRESSION)
    pytester.runpytest("-k", "rule1").assert_outcomes(passed=1, deselected=1)
    assert len(json.loads(Path("reports/results.json").read_text())["not_run"]) == 1


def test_the_command_and_pytest_plant_the_same_harms(run, pytester):
    run(FAIR + RATIO + REGRESSION, "--challenge")
    pytester.runpytest("--sirea-challenge")
    by_command, by_pytest = (
        json.loads(Path(out, "challenge/results.json").read_text())["challenge"] for out in ("out", "reports")
    )
    assert by_command == by_pytest
    assert any(trial["caught"] for trial in by_command)


def test_a_missed_harm_is_answered_with_a_rule_for_the_policy(pytester, cli, monkeypatch):
    monkeypatch.setattr(
        planting, "HARMS", [harm for harm in planting.HARMS if harm.name == "demote a category"]
    )
    monkeypatch.setattr(planting, "STRENGTHS", (1.0,))
    cli("init", "--policy")
    policy = Path("audits/release.fairness.toml")
    text = policy.read_text().partition("[[rule]]")[0] + RATIO.replace("0.8", "0.5") + 'model = "candidate"\n'
    policy.write_text(text)
    assert cli("run", str(policy), "--out", "out", "--challenge")[0] == 1
    [trial] = json.loads(Path("out/challenge/results.json").read_text())["challenge"]
    keys = re.findall(r"\w+ = (?:\[.*?\]|[^,]+)", trial["would_catch"][0].partition("[audit]")[0])
    policy.write_text("\n".join([text, "[[rule]]", *keys]))
    assert cli("run", str(policy), "--out", "out", "--challenge")[0] == 0


def test_the_shipped_schema_is_the_signatures():
    """To write it again: `python -m sirea_audit.policy.keys`."""
    schema = keys.json_schema()
    assert json.loads(SCHEMA.read_text()) == schema
    assert {field.name for field in fields(Rule)} <= schema["$defs"]["Rule"]["properties"].keys()
