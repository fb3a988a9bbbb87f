"""Attaching each audit's results and checks to its test report, in whichever process runs it."""

import json
import os
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pytest

from sirea_audit.errors import CheckNotPassed, InputError
from sirea_audit.plugin.attempts import Attempts
from sirea_audit.plugin.collection import AuditCollector, holds_audits, is_audit
from sirea_audit.plugin.controls import CheckLog
from sirea_audit.plugin.failures import failure_text, hide_users
from sirea_audit.plugin.options import PluginOptions
from sirea_audit.plugin.outcomes import check_id, fail_report, fault, reconcile, skip_reason
from sirea_audit.runtime import journal, progress
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.runtime.text import short_path

if TYPE_CHECKING:
    from sirea_audit.report.parts import ReportPart
    from sirea_audit.rules.check import Check
    from sirea_audit.rules.waiver import Waiver


@dataclass
class _RunningTest:
    name: str
    strict: bool
    attempts: Attempts = field(default_factory=Attempts)
    #: The rest is of the current attempt.
    waiver: "Waiver | None" = None
    first_check: "Check | None" = None
    checks: int = 0
    is_in_body: bool = False
    #: Whether each subtest was skipped.
    subtests_skipped: list[bool] = field(default_factory=list)


class Recorder:
    """Everything travels as JSON text, which pytest-xdist can carry whatever the results hold."""

    def __init__(self, options: PluginOptions, collector: AuditCollector) -> None:
        self.options = options
        self._collector = collector
        self._identities: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._parts: list[ReportPart] = []
        self._log = CheckLog()
        self._used = False
        self._test = _RunningTest("", strict=False)

    def add_result(self, result: object) -> str:
        from sirea_audit.report.parts import to_part

        self._used = True
        hashable = type(result).__hash__ is object.__hash__ and hasattr(result, "__weakref__")
        if hashable and result in self._identities:
            return self._identities[result]
        part = to_part(
            result,
            show_ids=self.options.show_ids,
            for_baseline=bool(self.options.save_baseline),
            is_compared=self.options.is_compared,
        )
        self._parts.append(part)
        if hashable:
            self._identities[result] = part.identity
        return part.identity

    def _add_check(self, check: "Check") -> tuple["Check", str | None]:
        if not (self._collector.audits or self._used):
            return check, None
        from sirea_audit.report.parts import asked_part

        test = self._test
        test.checks += 1
        part = None if check.subject is None else self.add_result(check.subject)
        if part is not None:
            self._parts.append(asked_part(check.subject, part, is_compared=self.options.is_compared))
        check = replace(check, id=check_id(f"{test.name} {test.checks}"), anchor=part)
        if test.waiver is not None:
            test.first_check = test.first_check or check
            check = test.waiver.applied(check, date.today(), first=test.first_check)
        check = test.attempts.reviewed(check, strict=test.strict)
        if self.options.show_ids:
            check = check.with_ids()
        self._log.add(check)
        return check, f"{short_path(self.options.report / 'index.html')}#{check.id}"

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed and not self.options.show_ids and holds_audits(collector.path) != "no":
            hide_users(report)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        strict = self.options.strict or item.get_closest_marker("sirea_strict") is not None
        self._test = _RunningTest(item.nodeid, strict)
        with ExitStack() as stack:
            stack.enter_context(journal.listening(self._add_check, strict=strict))
            if is_audit(item) and not hasattr(item.config, "workerinput") and os.isatty(2):
                # Capture is off between tests, so this copy still leads to the terminal.
                terminal = stack.enter_context(open(os.dup(2), "w", encoding="utf-8"))  # noqa: PTH123
                stack.callback(progress.terminal.reset, progress.terminal.set(terminal))
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._test = _RunningTest(item.nodeid, self._test.strict, self._test.attempts)
        self._test.attempts.begin()
        yield
        marker = item.get_closest_marker("sirea_waiver")
        if marker is not None:
            from sirea_audit.rules.waiver import Waiver

            self._test.waiver = Waiver.of(*marker.args, **marker.kwargs)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """A report that is made while the test's body runs is a subtest's."""
        self._test.is_in_body = True
        try:
            return (yield)
        finally:
            self._test.is_in_body = False

    def _faults_of_subtests(self, report: pytest.TestReport) -> list["Check"]:
        """pytest passes a test whose subtests were all skipped."""
        test = self._test
        if test.is_in_body:
            test.subtests_skipped.append(skip_reason(report) is not None)
            return []
        all_skipped = set(test.subtests_skipped) == {True}
        if report.when == "call" and report.passed and all_skipped and not test.checks:
            message = "Every subtest was skipped, so nothing was checked. Remove the cause, or skip the test."
            fail_report(report, message)
            return [replace(fault(test.name, "inconclusive", message), test=test.name)]
        return []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        recorded = bool(is_audit(item) or self._parts or self._log.checks)
        if not (recorded or (report.failed and isinstance(error, CheckNotPassed))):
            if report.failed and isinstance(error, InputError) and not self.options.show_ids:
                fail_report(report, failure_text(error))
                hide_users(report)
            return report
        checks = reconcile(item, report, error, self._log.take(), show_ids=self.options.show_ids)
        checks += self._faults_of_subtests(report)
        self._test.attempts.note(checks)
        for check in checks:
            figures = {
                "check": check.name,
                "verdict": check.verdict,
                **(check.value.to_dict() if check.value else {}),
            }
            item.user_properties += [(f"sirea {key}", figure) for key, figure in figures.items()]
        # `PhaseRecord` reads these fields.
        phase = {
            "test": item.nodeid,
            "process": os.environ.get("PYTEST_XDIST_WORKER", ""),
            "attempt": self._test.attempts.number,
            "position": self._collector.positions.get(item.nodeid, 0),
            "ended": report.when == "call" or not report.passed,
            "strict": self._test.strict,
            "skipped": skip_reason(report),
            "parts": self._parts,
            "checks": checks,
        }
        report.__dict__.update(sirea=json.dumps(to_jsonable(phase)), sirea_recorded=recorded)
        self._parts = []
        report.user_properties = list(item.user_properties)
        return report
