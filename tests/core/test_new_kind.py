"""A kind that the package has never heard of reaches every output."""

import json
import sys
from pathlib import Path

AUDIT = """
from toy_kind import Waits, assert_wait
from sirea_audit import assert_no_regression

def test_wait(sirea):
    assert_wait(Waits({waits}), "new", at_most=100)

def test_regression(sirea):
    assert_no_regression(Waits({waits}), "new", max_drop=10, {reference})
"""


def test_a_toy_kind_reaches_the_assertions_a_baseline_the_headline_the_page_and_the_command(pytester):
    pytester.makepyfile(toy_kind=Path(__file__).with_name("toy_kind.py").read_text())
    pytester.makepyfile(test_a=AUDIT.format(waits={"new": -20, "live": 40}, reference="against='live'"))
    first = pytester.runpytest_subprocess("--sirea-save-baseline", "waits.json")
    first.assert_outcomes(passed=2)
    first.stdout.fnmatch_lines(["*The clocks of new disagree*", "Verdict: PASS, with 1 doubt*"])

    pytester.makepyfile(test_a=AUDIT.format(waits={"new": 250}, reference="baseline=sirea.baseline"))
    second = pytester.runpytest_subprocess("--sirea-baseline", "waits.json")
    second.assert_outcomes(failed=2)
    second.stdout.fnmatch_lines(
        ["*new keeps a group waiting", "*250.000 (247.000 to 253.000) ms, allowed 100*"]
    )
    stored = json.loads(Path("reports/results.json").read_text())
    assert [check["value"]["estimate"] for check in stored["checks"]] == [250, 270]
    assert stored["baseline"]["changes"][0]["worsening"]["estimate"] == 270

    page = Path("reports/index.html").read_text()
    assert 'id="waits"' in page
    assert "Extra wait in ms" in page
    command = "from sirea_audit.cli import main; main()"
    assert pytester.run(sys.executable, "-c", command, "report", "reports", "--out", "again").ret == 0
    assert Path("again/index.html").read_text() == page
