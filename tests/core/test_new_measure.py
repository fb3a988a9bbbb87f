"""One file adds a measure to lists and logs, to thresholds, regression checks, baselines and the report."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sirea_audit as sa
from sirea_audit.measures.registry import MEASURES
from sirea_audit.report.rebuild import rebuild_report
from sirea_audit.report.write import write_report
from tests.core.same_outcomes import from_lists, from_log
from tests.helpers import save_baseline
from tests.report import runs

USERS = pd.DataFrame({"user_id": range(2000), "group": ["a", "b"] * 1000})


def hits(unserved):
    """That many of group a's 1,000 users have no hit, and 100 of group b's."""
    position = np.arange(2000) // 2
    return np.where(position < np.where(USERS["group"] == "a", unserved, 100), 0, 2)


@pytest.fixture(params=[from_lists, from_log])
def audit(request):
    runpy.run_path(str(Path(__file__).with_name("toy_measure.py")))
    yield lambda **models: request.param(USERS, {name: hits(count) for name, count in models.items()})
    del MEASURES["unserved"]


def test_a_threshold(audit):
    result = audit(good=120, bad=400)
    good, bad = (
        sa.Rule("unserved", model=name, at_most=0.2, accept=["users_in_several_arms"]).evaluate(result)[0]
        for name in ("good", "bad")
    )
    assert (good.verdict, bad.verdict) == ("pass", "fail")
    exact = stats.binomtest(400, 1000).proportion_ci()
    assert (bad.value.lower, bad.value.upper) == pytest.approx(tuple(exact), abs=2e-4)


def test_a_baseline(audit, tmp_path):
    baseline = save_baseline(tmp_path / "baseline.json", audit(m=120))
    sa.assert_no_regression(audit(m=125), "m", baseline=baseline, measure="unserved", max_drop=0.05)
    with pytest.raises(sa.AuditFailed):
        sa.assert_no_regression(audit(m=400), "m", baseline=baseline, measure="unserved", max_drop=0.05)


def test_a_regression_check(audit):
    (check,) = sa.Rule("unserved", against="live", max_drop=0.05).evaluate(audit(live=120, new=400))
    assert (check.model, check.verdict) == ("new", "fail")
    assert check.value.estimate == pytest.approx(0.28)


def test_the_report_shows_it_even_without_its_code(audit, tmp_path, monkeypatch):
    write_report(runs.document([audit(m=400)]), tmp_path / "first")
    stored = json.loads((tmp_path / "first/results.json").read_text())
    assert [one["value"]["estimate"] for one in stored["measurements"] if one["measure"] == "unserved"] == [
        0.4
    ]
    with monkeypatch.context() as patch:
        patch.delitem(MEASURES, "unserved")
        rebuild_report(tmp_path / "first", tmp_path / "again")
    assert "Share unserved by group" in (tmp_path / "again/index.html").read_text()
