"""Gathering the audits of a run, and writing the report. Only the controlling process does this."""

import json
from typing import TYPE_CHECKING, Any

import pytest

from sirea_audit.plugin.options import Options
from sirea_audit.plugin.recording import fault
from sirea_audit.runtime.text import printable

if TYPE_CHECKING:
    from sirea_audit.core.check import Check
    from sirea_audit.core.run import Run


class Reporter:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._payloads: list[dict[str, Any]] = []
        self._ran = False
        self._interrupted = False
        self._faults: list[Check] = []
        self._run: Run | None = None
        self._lines: list[tuple[str, bool]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (text := getattr(report, "sirea", None)) is not None:
            payload = json.loads(text)
            self._payloads.append(payload)
            self._ran |= payload["skipped"] is None and (report.when == "call" or report.failed)
        elif report.failed and report.when not in ("setup", "call", "teardown"):
            self._faults.append(fault(report.nodeid, "error", f"{report.longrepr}. Run it again alone."))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._faults.append(
                fault(report.nodeid, "error", "this file could not be collected: see the log.")
            )

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest-xdist ends a run at --maxfail with a subclass; that run still gets its report.
        self._interrupted = excinfo.type is KeyboardInterrupt

    def _stop(self, name: str, message: str) -> None:
        """A fault of the run as a whole, which no test can carry."""
        self._faults.append(fault(name, "inconclusive", message))
        self._lines.append((message, True))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._payloads or session.config.getoption("setuponly", False):
            return
        if self._interrupted:
            self._lines.append(
                ("Interrupted: no report or baseline was written, and earlier ones are unchanged.", True)
            )
            return
        import msgspec

        from sirea_audit.core.check import Check
        from sirea_audit.core.run import Omission
        from sirea_audit.report.ending import Ending
        from sirea_audit.report.parts import Part

        payloads = sorted(self._payloads, key=lambda payload: payload["position"])
        sent = [[one for payload in payloads for one in payload[key]] for key in ("parts", "checks")]
        parts, checks = msgspec.convert(sent, tuple[list[Part], list[Check]])
        if not self._ran:
            self._stop(
                "audits that ran",
                "Every audit was skipped, so nothing is known. Remove the cause: -rs shows it.",
            )
        ended_early = (
            session.shouldfail or session.shouldstop or session.exitstatus > pytest.ExitCode.TESTS_FAILED
        )
        if ended_early and not any(check.verdict != "pass" and check.role == "gate" for check in checks):
            self._stop("the whole run", "The run stopped early. Run all of the audits.")
        skipped = [Omission(**payload["skipped"]) for payload in payloads if payload["skipped"]]
        settings = {"seeds asked for (--sirea-seeds)": self._options.seeds}
        ending = Ending(
            self._options,
            "pytest",
            parts,
            [*checks, *self._faults],
            skipped,
            settings=settings,
            lines=self._lines,
        )
        self._run = ending.finish()
        if self._run.verdict not in ("pass", "measured") and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._lines:
            return
        terminalreporter.section("fairness audit")
        if self._run is not None:
            from sirea_audit.report.terminal import render_terminal

            terminalreporter.write_line(render_terminal(self._run, messages=False))
        for line, bad in self._lines:
            terminalreporter.write_line(printable(line), red=bad)
