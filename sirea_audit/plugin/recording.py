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

from sirea_audit.plugin.collection import AuditCollector, holds_audits, is_audit
from sirea_audit.plugin.controls import RaisesBlocks, raised_by_a_check
from sirea_audit.plugin.options import PluginOptions
from sirea_audit.plugin.outcomes import check_id, fail_for_catching, reconcile, skip_reason
from sirea_audit.runtime import journal, progress
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.runtime.text import short_path

if TYPE_CHECKING:
    from sirea_audit.report.parts import ReportPart
    from sirea_audit.rules.check import Check
    from sirea_audit.rules.waiver import Waiver


class Recorder:
    """Everything travels as JSON text, which pytest-xdist can carry whatever the results hold."""

    def __init__(self, options: PluginOptions, collector: AuditCollector) -> None:
        self.options = options
        self._collector = collector
        self._identities: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._parts: list[ReportPart] = []
        self._checks: list[Check] = []
        self._waiver: Waiver | None = None
        self._raises = RaisesBlocks()
        self._test = ""
        self._attempt = 0
        self._checks_of_test = 0
        self._used = False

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

        self._checks_of_test += 1
        part = None if check.subject is None else self.add_result(check.subject)
        if part is not None:
            self._parts.append(asked_part(check.subject, part, is_compared=self.options.is_compared))
        check = replace(check, id=check_id(f"{self._test} {self._checks_of_test}"), anchor=part)
        if self._waiver is not None:
            check = self._waiver.applied(check, date.today())
        self._keep(check.with_ids() if self.options.show_ids else check)
        return check, f"{short_path(self.options.report / 'index.html')}#{check.id}"

    def _keep(self, check: "Check") -> None:
        if check.verdict != "pass" and check.role == "gate":
            self._raises.note_failure(len(self._checks))
        self._checks.append(check)

    def _take_checks(self) -> list["Check"]:
        """The checks since the last call. Those whose failure `pytest.raises` accepted are controls."""
        controls = self._raises.controls()
        checks = [
            replace(check, role="control") if number in controls else check
            for number, check in enumerate(self._checks)
        ]
        self._checks = []
        self._raises = RaisesBlocks()
        return checks

    def _is_strict(self, item: pytest.Item) -> bool:
        return self.options.strict or item.get_closest_marker("sirea_strict") is not None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A check that is made while a file is imported belongs to no test, so the file answers for it."""
        with journal.listening(self._keep):
            report = yield
        caught = [check for check in self._take_checks() if check.verdict != "pass" and check.role == "gate"]
        if caught and report.passed and holds_audits(collector.path) == "yes":
            fail_for_catching(report, "The file", caught[0])
            report.__dict__["sirea_audits"] = "yes"
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._test = item.nodeid
        self._attempt = 0
        with ExitStack() as stack:
            stack.enter_context(journal.listening(self._add_check, strict=self._is_strict(item)))
            if is_audit(item) and not hasattr(item.config, "workerinput") and os.isatty(2):
                # Capture is off between tests, so this copy still leads to the terminal.
                terminal = stack.enter_context(open(os.dup(2), "w", encoding="utf-8"))  # noqa: PTH123
                stack.callback(progress.terminal.reset, progress.terminal.set(terminal))
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._attempt += 1
        self._checks_of_test = 0
        self._waiver = None
        yield
        marker = item.get_closest_marker("sirea_waiver")
        if marker is not None:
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
        checks = reconcile(item, report, error, self._take_checks(), show_ids=self.options.show_ids)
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
            "attempt": self._attempt,
            "position": self._collector.positions.get(item.nodeid, 0),
            "ended": report.when == "call" or not report.passed,
            "strict": self._is_strict(item),
            "skipped": skip_reason(report),
            "parts": self._parts,
            "checks": checks,
        }
        report.__dict__.update(sirea=json.dumps(to_jsonable(phase)), sirea_recorded=recorded)
        self._parts = []
        report.user_properties = list(item.user_properties)
        return report
