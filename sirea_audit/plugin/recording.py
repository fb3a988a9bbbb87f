"""Attaching each audit's results and checks to its test report, in whichever process runs it."""

import json
import os
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pytest

from sirea_audit.plugin.collection import Collection, holds_audits, is_audit
from sirea_audit.plugin.options import Options
from sirea_audit.plugin.outcomes import check_id, fail_for_catching, raised_by_a_check, reconcile
from sirea_audit.runtime import journal, progress
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.runtime.text import short_path

if TYPE_CHECKING:
    from sirea_audit.report.parts import Part
    from sirea_audit.rules.check import Check
    from sirea_audit.rules.waiver import Waiver


class Recorder:
    """Everything travels as JSON text, which pytest-xdist can carry whatever the results hold."""

    def __init__(self, options: Options, collection: Collection) -> None:
        self.options, self._collection = options, collection
        self._identities: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._parts: list[Part] = []
        self._checks: list[Check] = []
        self._waiver: Waiver | None = None
        self._patches = pytest.MonkeyPatch()
        self._test, self._made, self._attempt, self._used = "", 0, 0, False

    def add_result(self, result: object) -> str:
        from sirea_audit.report.parts import to_part

        self._used = True
        hashable = type(result).__hash__ is object.__hash__ and hasattr(result, "__weakref__")
        if hashable and result in self._identities:
            return self._identities[result]
        part = to_part(result, show_ids=self.options.show_ids, for_baseline=bool(self.options.save_baseline))
        self._parts.append(part)
        if hashable:
            self._identities[result] = part.identity
        return part.identity

    def _add_check(self, check: "Check") -> tuple["Check", str | None]:
        if not (self._collection.has_audits or self._used):
            return check, None
        from sirea_audit.core.kinds import audit_of
        from sirea_audit.report.parts import asked_part

        self._made += 1
        part = None if check.subject is None else self.add_result(check.subject)
        if part is not None and audit_of(check.subject).asked:
            self._parts.append(asked_part(check.subject, part))
        check = replace(check, id=check_id(f"{self._test} {self._made}"), anchor=part)
        if self._waiver is not None:
            check = self._waiver.applied(check, date.today())
        if check.verdict != "pass" and check.role == "gate":
            self._watch_for_raises()
        self._checks.append(check.with_ids() if self.options.show_ids else check)
        return check, f"{short_path(self.options.report / 'index.html')}#{check.id}"

    def _watch_for_raises(self) -> None:
        """A control is a failure that `pytest.raises` takes, which it tells only to its `ExceptionInfo`."""
        self._patches.undo()
        fill = pytest.ExceptionInfo.fill_unfilled

        def noting(info: Any, caught: Any) -> None:
            if raised_by_a_check(caught[1]) and self._checks:
                self._checks[-1] = replace(self._checks[-1], role="control")
            fill(info, caught)

        self._patches.setattr(pytest.ExceptionInfo, "fill_unfilled", noting)

    def _is_strict(self, item: pytest.Item) -> bool:
        return self.options.strict or item.get_closest_marker("sirea_strict") is not None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A check that is made while a file is imported belongs to no test, so the file answers for it."""

        def note(check: "Check") -> None:
            if check.verdict != "pass":
                self._checks.append(check)
                self._watch_for_raises()

        with journal.listening(note):
            report = yield
        self._patches.undo()
        caught, self._checks = [check for check in self._checks if check.role == "gate"], []
        if caught and report.passed and holds_audits(collector.path) == "yes":
            fail_for_catching(report, "The file", caught[0])
            report.__dict__["sirea_audits"] = "yes"
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._test, self._attempt = item.nodeid, 0
        with ExitStack() as stack:
            stack.enter_context(journal.listening(self._add_check, strict=self._is_strict(item)))
            stack.callback(self._patches.undo)
            if is_audit(item) and not hasattr(item.config, "workerinput") and os.isatty(2):
                # Capture is off between tests, so this copy still leads to the terminal.
                terminal = stack.enter_context(open(os.dup(2), "w", encoding="utf-8"))  # noqa: PTH123
                stack.callback(progress.terminal.reset, progress.terminal.set(terminal))
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._made, self._attempt, self._waiver = 0, self._attempt + 1, None
        yield
        if (marker := item.get_closest_marker("sirea_waiver")) is not None:
            from sirea_audit.rules.waiver import Waiver

            self._waiver = Waiver.of(*marker.args, **marker.kwargs)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        recorded = bool(is_audit(item) or self._parts or self._checks)
        if not (recorded or (report.failed and raised_by_a_check(error))):
            return report
        parts, checks, self._parts, self._checks = self._parts, self._checks, [], []
        checks = reconcile(item, report, error, checks, show_ids=self.options.show_ids)
        for check in checks:
            figures = {
                "check": check.name,
                "verdict": check.verdict,
                **(check.value.to_dict() if check.value else {}),
            }
            item.user_properties += [(f"sirea {key}", figure) for key, figure in figures.items()]
        skipped = report.longrepr[2] if report.skipped and isinstance(report.longrepr, tuple) else None
        payload = {
            "test": item.nodeid,
            "process": os.environ.get("PYTEST_XDIST_WORKER", ""),
            "attempt": self._attempt,
            "position": self._collection.positions.get(item.nodeid, 0),
            "ended": report.when == "call" or not report.passed,
            "strict": self._is_strict(item),
            "skipped": skipped and skipped.removeprefix("Skipped: "),
            "parts": parts,
            "checks": checks,
        }
        report.__dict__.update(sirea=json.dumps(to_jsonable(payload)), sirea_recorded=recorded)
        report.user_properties = list(item.user_properties)
        return report
