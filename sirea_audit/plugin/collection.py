"""Which audits a run holds, and which of them never ran."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Literal

import pytest

MARKERS = {
    "sirea_strict": "every doubt blocks this test's fairness checks",
    "sirea_waiver(reason, until, limit)": "ship with a known failure, until a day and up to a limit",
}
_TAKES_THE_FIXTURE = re.compile(r"\bdef \w+\([^)]*\bsirea\b")


def is_audit(item: pytest.Item) -> bool:
    marked = any(item.get_closest_marker(marker.partition("(")[0]) for marker in MARKERS)
    return marked or "sirea" in getattr(item, "fixturenames", ())


def holds_audits(path: Path) -> Literal["yes", "perhaps", "no"]:
    """For a file or folder that could not be collected, so that only its text can tell."""
    try:
        text = "".join(
            file.read_text(errors="replace") for file in (path.rglob("*.py") if path.is_dir() else [path])
        )
    except OSError:
        return "no"
    if _TAKES_THE_FIXTURE.search(text) or ("sirea" in text and "audits" in path.parts[-2:]):
        return "yes"
    return "perhaps" if "sirea" in text or "audits" in path.parts[-2:] else "no"


class Collection:
    """Lives in each process that collects. It sees the tests before any option or plugin leaves some out."""

    def __init__(self) -> None:
        self._found: dict[str, str] = {}
        self.positions: dict[str, int] = {}

    @property
    def has_audits(self) -> bool:
        return bool(self._found)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed:
            report.__dict__["sirea_audits"] = holds_audits(collector.path)
        elif (
            not report.result
            and collector.config.getoption("lf", False)
            and holds_audits(collector.path) != "no"
        ):
            self._found[collector.nodeid] = "left out by --last-failed"
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, object, object]:
        made = yield
        for item in made if isinstance(made, list) else [made]:
            if isinstance(item, pytest.Item) and is_audit(item):
                self._found[item.nodeid] = "deselected"
        return made

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.positions = {item.nodeid: at for at, item in enumerate(session.items)}
        # pytest-xdist adds a test's group to its id.
        for item in filter(is_audit, session.items):
            self._found.pop(item.nodeid.rpartition("@")[0], None)
            self._found[item.nodeid] = "the run stopped early"

    def reasons(self) -> dict[str, str]:
        """For each audit, why it would have no result."""
        return dict(self._found)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            output["sirea_audits"] = self.reasons()
