import json
import sys
from pathlib import Path

import pytest

from tests.plugin.audit_files import HEADER

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _keep_imports(monkeypatch):
    """pytester forgets the modules first imported in a run, and compiled ones cannot be imported twice."""

    def forget_audit_files(snapshot):
        for name in {"conftest", "test_audit", "test_more", "test_optional", "test_other"}:
            if name in sys.modules and not str(sys.modules[name].__file__).startswith(str(ROOT)):
                del sys.modules[name]

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_audit_files)


@pytest.fixture
def run(pytester):
    """Runs an audit file, and gives pytest's result and results.json."""

    def run(body, *options, process=False, cache=False):
        pytester.makepyfile(test_audit=HEADER + body)
        options = (*["-pno:cacheprovider"] * (not cache), "--import-mode=importlib", *options)
        outcome = (pytester.runpytest_subprocess if process else pytester.runpytest_inprocess)(*options)
        results = pytester.path / "reports" / "results.json"
        return outcome, json.loads(results.read_text()) if results.exists() else None

    return run
