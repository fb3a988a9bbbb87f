"""A short real run of audits/: real data, real training, and the report."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_rating_audits_and_the_controls_run_to_a_report_and_repeat(tmp_path):
    pytest.importorskip("recbole", reason="needs the recbole extra")

    def run(report):
        files = ["audits/test_situation.py", "audits/test_controls.py", "audits/test_recovery.py"]
        places = [f"--sirea-report={tmp_path / report}", f"--sirea-cache={tmp_path / 'cache'}"]
        command = [sys.executable, "-m", "pytest", *files, *places, "-k", "not binary and not topn"]
        ended = subprocess.run([*command, "-p", "no:cacheprovider"], cwd=ROOT, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return json.loads((tmp_path / report / "results.json").read_text())

    cold = run("cold")
    stored = {entry: entry.stat().st_mtime_ns for entry in (tmp_path / "cache").glob("*.npz")}
    assert cold["verdict"] == "pass"
    tests = {test["attribute"]: test for test in cold["situation_tests"] if test["dataset"] == "ml-100k"}
    assert set(tests) == {"gender", "age"}
    for test in tests.values():
        assert test["instances"] == 20_000
        assert set(test["models"]) == {"CFKG", "CKE", "KGAT", "KGCN", "KGIN"}
        for model in test["models"].values():
            assert model["changed"] > 19_000
            assert model["accuracy"]["rmse"] <= 0.96
    controls = sorted(check["verdict"] for check in cold["checks"] if check["role"] == "control")
    assert controls == ["fail"] * 5 + ["inconclusive"]
    assert "KGAT" in (tmp_path / "cold/index.html").read_text()

    assert run("cached")["checks"] == cold["checks"]
    assert {entry: entry.stat().st_mtime_ns for entry in (tmp_path / "cache").glob("*.npz")} == stored
