"""Which audits a run holds, and which of them never ran."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Literal, TypeAlias

import pytest

from sirea_audit.plugin.outside import failures_outside_tests

MARKERS = {
    "sirea_policy": "a rule of a policy file; set by the plugin, for use with -m",
    "sirea_strict": "every doubt blocks this test's fairness checks",
    "sirea_waiver(reason, until, limit, accept=(), by=())": "ship with a known failure, for a while",
}
#: Why an audit would have no result. One that was `selected` has none only if the run stops before it.
NotRun: TypeAlias = Literal["deselected", "last_failed", "selected"]
NOT_RUN_TEXT: dict[NotRun, str] = {
    "deselected": "deselected",
    "last_failed": "left out by --last-failed",
    "selected": "the run stopped early",
}
_TAKES_THE_FIXTURE = re.compile(r"\bdef \w+\([^)]*\bsirea\b")


def is_audit(item: pytest.Item) -> bool:
    marked = any(item.get_closest_marker(marker.partition("(")[0]) for marker in MARKERS)
    return marked or "sirea" in getattr(item, "fixturenames", ())


def is_policy(path: Path) -> bool:
    return f".{path.name}".endswith(".fairness.toml")


def holds_audits(path: Path) -> Literal["yes", "perhaps", "no"]:
    """For a file or folder that could not be collected, so that only its text can tell."""
    if any(map(is_policy, path.rglob("*.toml") if path.is_dir() else [path])):
        return "yes"
    try:
        files = path.rglob("*.py") if path.is_dir() else [path]
        text = "".join(file.read_text(errors="replace") for file in files)
    except OSError:
        return "no"
    if _TAKES_THE_FIXTURE.search(text) or ("sirea" in text and "audits" in path.parts[-2:]):
        return "yes"
    return "perhaps" if "sirea" in text or "audits" in path.parts[-2:] else "no"


class AuditCollector:
    """Lives in each process that collects. It sees the tests before any option or plugin leaves some out."""

    def __init__(self) -> None:
        self.audits: dict[str, NotRun] = {}
        self.positions: dict[str, int] = {}

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        only_last_failed = collector.config.getoption("lf", False)
        if not report.passed:
            report.__dict__["sirea_audits"] = holds_audits(collector.path)
        elif only_last_failed and not report.result and holds_audits(collector.path) != "no":
            self.audits[collector.nodeid] = "last_failed"
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, object, object]:
        made = yield
        for item in made if isinstance(made, list) else [made]:
            if isinstance(item, pytest.Item) and is_audit(item):
                self.audits[item.nodeid] = "deselected"
        return made

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """A file that only serves to be extended is no test of its own."""
        of_policies = [item for item in items if item.get_closest_marker("sirea_policy")]
        if not of_policies:
            return
        from sirea_audit.plugin.policies import unneeded

        for item in unneeded(of_policies):
            items.remove(item)
            of_policies.remove(item)
        self.audits |= dict.fromkeys((item.nodeid for item in of_policies), "deselected")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.positions = {item.nodeid: at for at, item in enumerate(session.items)}
        # pytest-xdist adds a test's group to its id.
        for item in filter(is_audit, session.items):
            self.audits.pop(item.nodeid.rpartition("@")[0], None)
            self.audits[item.nodeid] = "selected"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["sirea_audits"] = self.audits
            session.config.workeroutput["sirea_outside"] = failures_outside_tests(session.config)
