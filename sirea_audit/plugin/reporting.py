"""Gathering the audits of a run, and writing the report. Only the controlling process does this."""

import sys
from typing import TYPE_CHECKING, Any

import pytest

from sirea_audit.plugin.collection import Collection
from sirea_audit.plugin.options import Options
from sirea_audit.plugin.outcomes import fault
from sirea_audit.runtime.text import encodable, printable

if TYPE_CHECKING:
    from sirea_audit.report.ending import Ending
    from sirea_audit.report.run import Run
    from sirea_audit.rules.check import Check

_LOOKING_ONLY = ("setuponly", "collectonly", "showfixtures", "show_fixtures_per_test")


class Reporter:
    heading, shows_messages = "fairness audit", False

    def __init__(self, options: Options, collection: Collection) -> None:
        self._options, self._collection = options, collection
        self._payloads: list[str] = []
        self._workers_audits: dict[str, str] = {}
        self._uncollected: dict[str, pytest.CollectReport] = {}
        self._crashes: dict[str, str] = {}
        self._others_failed: list[str] = []
        self._recorded = self._interrupted = False
        self._run: Run | None = None
        self._lines: list[tuple[str, bool]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (text := getattr(report, "sirea", None)) is not None:
            self._payloads.append(text)
            self._recorded |= getattr(report, "sirea_recorded", False)
        elif report.failed and report.when not in ("setup", "call", "teardown"):
            self._crashes[report.nodeid] = f"{report.longrepr}. Run it again alone."
        elif report.failed:
            self._others_failed.append(report.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._uncollected[report.nodeid] = report

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._workers_audits |= getattr(node, "workeroutput", {}).get("sirea_audits", {})

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest ends a run at --maxfail or a collection error with a subclass, and that gets a report.
        self._interrupted = excinfo.type is KeyboardInterrupt

    def _needs_a_report(self, audits: dict[str, str]) -> bool:
        """If audits ran or were meant to, or if an earlier report would hide a failure."""
        uncollected = [(getattr(one, "sirea_audits", "no"), one.failed) for one in self._uncollected.values()]
        if (
            self._recorded
            or "the run stopped early" in audits.values()
            or any(s == "yes" for s, _ in uncollected)
        ):
            return True
        return (self._options.report / "results.json").exists() and bool(
            self._payloads or ("perhaps", True) in uncollected
        )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        audits = self._collection.reasons() | self._workers_audits
        if any(session.config.getoption(name, False) for name in _LOOKING_ONLY) or not self._needs_a_report(
            audits
        ):
            return
        if self._interrupted:
            self._lines.append(
                ("Interrupted: no report or baseline was written, and earlier ones are unchanged.", True)
            )
            return
        from sirea_audit.plugin.attempts import last_attempts, read_payloads
        from sirea_audit.report.ending import Ending
        from sirea_audit.report.run import Omission

        payloads, parts = last_attempts(read_payloads(self._payloads))
        ended = {payload.test for payload in payloads if payload.ended} | self._crashes.keys()
        not_run = [Omission(name, why) for name, why in audits.items() if name not in ended]
        skipped = [
            Omission(payload.test, payload.skipped) for payload in payloads if payload.skipped is not None
        ]
        checks = [check for payload in payloads for check in payload.checks]
        checks += [fault(name, "error", message) for name, message in self._crashes.items()]
        for name, report in self._uncollected.items():
            if report.failed:
                checks.append(fault(name, "error", "this file could not be collected: see the log."))
            elif getattr(report, "sirea_audits", "no") != "no":
                reason = report.longrepr[2] if isinstance(report.longrepr, tuple | list) else ""
                skipped.append(Omission(name, str(reason).removeprefix("Skipped: ")))
        if not any(check.verdict != "pass" and check.role == "gate" for check in checks):
            ran = any(payload.ended and payload.skipped is None for payload in payloads)
            stopped = any(each.reason == "the run stopped early" for each in not_run)
            checks += self._faults_of_the_run(session, ran=ran, stopped=stopped)
        ending = Ending(
            self._options,
            "pytest",
            parts,
            checks,
            skipped,
            not_run,
            settings={"seeds asked for (--sirea-seeds)": self._options.seeds},
            strict=any(payload.strict for payload in payloads),
            lines=self._lines,
        )
        self._run = self._finish(ending)
        if self._run.verdict not in ("pass", "measured") and session.exitstatus in (
            0,
            pytest.ExitCode.NO_TESTS_COLLECTED,
        ):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _finish(self, ending: "Ending") -> "Run":
        return ending.finish()

    def _faults_of_the_run(self, session: pytest.Session, *, ran: bool, stopped: bool) -> list["Check"]:
        """Why a run whose checks all passed is still no pass."""
        if stopped:
            message = "The run stopped early. Run all of the audits."
        elif not ran:
            message = "Every audit was skipped, so nothing is known. Remove the cause: -rs shows it."
        elif self._others_failed:
            first, others = self._others_failed[0], len(self._others_failed) - 1
            message = (
                f"Other tests of this run failed: {first}{f' and {others:,} more' * bool(others)}. Mend them."
            )
        elif session.exitstatus != pytest.ExitCode.OK:
            message = f"pytest ended with the exit code {int(session.exitstatus)}. See its log."
        else:
            return []
        self._lines.append((message, True))
        return [fault("the whole run", "inconclusive", message)]

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if not self._lines:
            return
        terminalreporter.section(self.heading)
        lines = self._lines
        if self._run is not None:
            from sirea_audit.report.terminal import render_terminal

            verbose = config.get_verbosity() > 0
            summary = render_terminal(
                self._run, messages=self.shows_messages, verbose=verbose, after=len(lines)
            )
            lines = [(summary, False), *lines]
        for line, bad in lines:
            terminalreporter.write_line(encodable(printable(line), sys.stdout), red=bad)
