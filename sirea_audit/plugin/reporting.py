"""Gathering the audits of a run, and writing the report. Only the controlling process does this."""

import json
from typing import Any

import pytest

from sirea_audit.errors import InputError
from sirea_audit.plugin.options import Options, shown
from sirea_audit.plugin.recording import plain_check
from sirea_audit.runtime.text import printable


class Reporter:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._payloads: list[dict[str, Any]] = []
        self._ran = False
        self._interrupted = False
        self._faults: list[dict[str, Any]] = []
        self._document: dict[str, Any] | None = None
        self._lines: list[tuple[str, bool]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (text := getattr(report, "sirea", None)) is not None:
            payload = json.loads(text)
            self._payloads.append(payload)
            self._ran |= payload["skipped"] is None and (report.when == "call" or report.failed)
        elif report.failed and report.when not in ("setup", "call", "teardown"):
            self._faults.append(
                plain_check(report.nodeid, "error", f"{report.longrepr}. Run it again alone.")
            )

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._faults.append(
                plain_check(report.nodeid, "error", "this file could not be collected: see the log.")
            )

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest-xdist ends a run at --maxfail with a subclass; that run still gets its report.
        self._interrupted = excinfo.type is KeyboardInterrupt

    def _stop(self, session: pytest.Session, name: str, verdict: str, message: str) -> None:
        """A fault of the run as a whole, which no test can carry."""
        self._faults.append(plain_check(name, verdict, message))
        self._lines.append((message, True))
        if session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._payloads or session.config.getoption("setuponly", False):
            return
        if self._interrupted:
            self._lines.append(
                ("Interrupted: no report or baseline was written, and earlier ones are unchanged.", True)
            )
            return
        from sirea_audit.gate.baseline import Baseline, save_entries, saved_line
        from sirea_audit.report.document import build_document, entries_of
        from sirea_audit.report.write import write_report
        from sirea_audit.runtime.device import describe_device

        options = self._options
        payloads = sorted(self._payloads, key=lambda payload: payload["position"])
        parts = [part for payload in payloads for part in payload["parts"]]
        checks = [check for payload in payloads for check in payload["checks"]]
        if not self._ran:
            message = "Every audit was skipped, so nothing is known. Remove the cause: -rs shows it."
            self._stop(session, "audits that ran", "inconclusive", message)
        ended_early = (
            session.shouldfail or session.shouldstop or session.exitstatus > pytest.ExitCode.TESTS_FAILED
        )
        if ended_early and not any(c["verdict"] != "pass" and c["role"] == "gate" for c in checks):
            self._stop(
                session, "the whole run", "inconclusive", "The run stopped early. Run all of the audits."
            )
        baseline = None
        try:
            first_save = (
                options.baseline == options.save_baseline
                and options.baseline
                and not options.baseline.exists()
            )
            if options.baseline is not None and not first_save:
                baseline = Baseline.load(options.baseline)
        except InputError as error:
            self._stop(session, "the baseline", "error", str(error))
        try:
            if options.save_baseline is not None:
                # A control's model is unfair on purpose, and a baseline is for models that ship.
                controls = {check["part"] for check in checks if check["role"] == "control"}
                gated = {check["part"] for check in checks if check["role"] != "control"}
                kept = [part for part in parts if part["identity"] not in controls - gated]
                save_entries(options.save_baseline, entries_of(kept))
                failed = any(c["verdict"] != "pass" and c["role"] == "gate" for c in checks)
                self._lines.append((saved_line(shown(options.save_baseline), failed=failed), failed))
        except InputError as error:
            self._stop(session, "saving the baseline", "error", str(error))
        settings = {
            "command": "pytest",
            "device": describe_device(options.device),
            "seeds asked for (--sirea-seeds)": options.seeds,
            "scheduler": "Dask" if options.scheduler else "local",
            "user ids": "shown" if options.show_ids else "pseudonyms",
        }
        skipped = [payload["skipped"] for payload in payloads if payload["skipped"]]
        self._document = build_document(
            parts, checks + self._faults, settings=settings, baseline=baseline, skipped=skipped
        )
        try:
            write_report(self._document, options.report, export=options.export)
            self._lines.append((f"report: {shown(options.report / 'index.html')}", False))
        except InputError as error:
            self._stop(session, "the report", "error", str(error))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._lines:
            return
        terminalreporter.section("fairness audit")
        if self._document is not None:
            from sirea_audit.report.terminal import render_terminal

            terminalreporter.write_line(render_terminal(self._document, messages=False))
        for line, bad in self._lines:
            terminalreporter.write_line(printable(line), red=bad)
