"""The manual against the product: the tutorial as written, and the lists that must be whole."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def test_the_tutorial_runs_as_written(tmp_path):
    """All but its first block, which installs what these tests already run in."""
    (_, install), *steps = blocks("docs/tutorial.md")
    assert "pip install" in install
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= {"PATH": path, "COLUMNS": "200"}
    audit, codes, remaining = tmp_path / "audits/test_fairness.py", [], iter(steps)
    for language, text in remaining:
        if language == "text":  # An edit: these lines, and in the next block their replacement.
            assert audit.read_text().count(text) == 1, text
            audit.write_text(audit.read_text().replace(text, next(remaining)[1]))
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            ended = subprocess.run(command.split(), cwd=tmp_path, env=env, capture_output=True, text=True)
            codes.append(ended.returncode)
            printed = " ".join(ended.stdout.split())
            for line in shown:
                assert " ".join(line.split()) in printed, ended.stdout + ended.stderr
    assert codes == [0, 0, 0, 0, 0, 1, 1, 1, 0]


def write_release_example(pytester, naming, gap):
    """Every man's one item is a hit, and every woman's but for the share `gap`."""
    (example,) = (text for _, text in blocks("docs/how-to/release.md") if naming in text)
    pytester.makepyfile(f"""
import pandas as pd
import pytest
from sirea_audit import Dataset, assert_group_gap, assert_no_regression

@pytest.fixture
def served(sirea):
    users = pd.DataFrame({{"user_id": range(4000), "gender": ["F", "M"] * 2000}})
    data = Dataset.from_files(test=users[["user_id"]].assign(item_id="a"), users=users)
    missed = (users["gender"] == "F") & (users["user_id"] < {gap} * 4000)
    lists = users[["user_id"]].assign(item_id=missed.map({{True: "b", False: "a"}}), rank=1)
    return sirea.group_audit({{"candidate": lists}}, data, by="gender")

{re.sub(r'until="[0-9]+', 'until="2999', example)}
""")


@pytest.mark.parametrize(("gap", "outcome"), [(0.07, "xfailed"), (0.1, "failed")])
def test_the_waiver_covers_a_gap_up_to_its_limit(pytester, gap, outcome):
    write_release_example(pytester, "sirea_waiver", gap)
    pytester.runpytest_subprocess().assert_outcomes(**{outcome: 1})


def test_the_run_that_saves_the_first_baseline_fails_and_the_next_passes(pytester):
    write_release_example(pytester, "baseline=", gap=0.07)
    pytester.runpytest_subprocess("--sirea-save-baseline", "fairness.json").assert_outcomes(failed=1)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_every_how_to_with_python_is_read_by_a_test():
    tests = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    for page in (ROOT / "docs/how-to").glob("*.md"):
        if any(language == "python" for language, _ in blocks(page)):
            assert page.name in tests


def codes_in(call):
    """A doubt's code is its first argument, and a caution's a keyword. Either may be a choice of two."""
    name = getattr(call.func, "id", None)
    given = [one.value for one in call.keywords if one.arg == "code" and name in ("Caution", "Doubt")]
    given += call.args[:1] if name in ("Doubt", "void", "unsound") else []
    for value in given:
        for choice in (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,):
            if isinstance(choice, ast.Constant):
                yield choice.value


def test_the_list_of_doubts_is_the_sources():
    trees = (ast.parse(file.read_text()) for file in (ROOT / "sirea_audit").rglob("*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    raised = {code for call in calls for code in codes_in(call)}
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/reference/doubts.md").read_text(), re.MULTILINE)
    assert set(listed) == raised
