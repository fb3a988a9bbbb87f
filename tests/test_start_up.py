"""Whatever fits no model loads no torch, nor the other libraries that take a second to import."""

import subprocess
import sys

import pandas as pd
import pytest

from sirea_audit import fit_irt, simulate

HEAVY = "{'torch', 'scipy.stats', 'scipy.optimize', 'sklearn'}"
COMMANDS = f"""
import sys
from sirea_audit.cli import main

for line in sys.argv[1:]:
    try:
        main(line.split())
    except SystemExit as stop:
        assert not stop.code, line
    assert not (loaded := {HEAVY} & set(sys.modules)), (line, loaded)
"""
AUDIT = f"""
import sys
import numpy as np
from sirea_audit import Calibration
from sirea_audit.data import example_dataset

class Model:
    def score_catalogue(self, users, items):
        return np.tile(np.arange(len(items)), (len(users), 1))

def test_gap(sirea):
    sirea.group_audit({{"m": Model()}}, example_dataset(users=60, items=30), by="gender")
    assert len(Calibration.load("calibration.json").instances) == 50
    assert not {HEAVY} & set(sys.modules)
"""


def python(*arguments):
    ended = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_commands_that_fit_nothing(cli):
    users = pd.DataFrame({"user_id": range(60), "gender": ["F", "M"] * 30})
    rows = users[["user_id"]].assign(item_id=users["user_id"] % 3)
    users.to_csv("users.csv", index=False)
    rows.to_csv("test.csv", index=False)
    rows.assign(item_id=0, rank=1).to_csv("lists.csv", index=False)
    rows.assign(clicked=rows["item_id"] % 2).to_csv("log.csv", index=False)
    simulate().responses.to_csv("responses.csv", index=False)
    assert cli("fit", "responses.csv", "--out", "fitted")[0] == 0
    python(
        "-c",
        COMMANDS,
        "groups lists.csv --test test.csv --users users.csv --by gender --out out",
        "logs log.csv --users users.csv --by gender --out logged",
        "report out/results.json --out again",
        "report fitted/results.json --out again",
    )


def test_the_fixture_with_a_numpy_model(tmp_path):
    fit_irt(simulate().responses).calibration.save("calibration.json")
    (tmp_path / "test_audit.py").write_text(AUDIT)
    python("-m", "pytest", "-q", "-p", "no:cacheprovider")
