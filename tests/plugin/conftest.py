import json

import pytest

from tests.plugin.audit_files import HEADER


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
