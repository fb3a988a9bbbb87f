"""A command that breaks off neither exits with 0 nor leaves an earlier report to speak for it."""

import json
import sys
from pathlib import Path

import pytest

from sirea_audit.challenge import run as planting
from tests.cli.test_groups_command import people

POLICY = """
data = { test = "test.csv", users = "users.csv" }
audit = { by = "gender" }
models = { fair = "lists.csv" }
rule = [{ measure = "gap", at_most = 0.1 }]
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(planting, "HARMS", [harm for harm in planting.HARMS if "empty" in harm.name])
    for name, table in people().items():
        table.to_csv(f"{name}.csv", index=False)

    def run(policy, *options):
        Path("release.fairness.toml").write_text(policy)
        return cli("run", "release.fairness.toml", "--out", "out", *options)[0]

    return run


def verdict(folder):
    return json.loads(Path(folder, "results.json").read_text())["verdict"]


def test_a_models_module_that_exits_is_an_error(run):
    assert (run(POLICY), verdict("out")) == (0, "pass")
    Path("script_that_exits.py").write_text("import sys\n\nsys.exit(0)\n")
    assert (run(POLICY.replace("lists.csv", "script_that_exits:model")), verdict("out")) == (2, "error")


def test_an_error_replaces_the_challenges_report_too(run):
    assert (run(POLICY, "--challenge"), verdict("out/challenge")) == (0, "pass")
    Path("users.csv").unlink()
    assert (run(POLICY, "--challenge"), verdict("out/challenge")) == (2, "error")


@pytest.mark.parametrize("by_policy", [False, True])
def test_lists_that_have_the_name_of_an_output_are_not_replaced(run, cli, by_policy):
    lists = Path("out/results.json")
    lists.parent.mkdir()
    lists.write_text(text := json.dumps({user: ["a"] for user in people()["users"]["user_id"]}))
    if by_policy:
        code = run(POLICY.replace("lists.csv", str(lists)))
    else:
        code = cli(
            "groups", lists, *["--test", "test.csv", "--users", "users.csv", "--by", "gender", "--out", "out"]
        )[0]
    assert (code, lists.read_text()) == (2, text)
