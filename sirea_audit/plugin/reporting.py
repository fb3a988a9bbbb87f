"""Gathering the audits of a run, and writing the report. Only the controlling process does this."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from sirea_audit.errors import InputError
from sirea_audit.plugin.collection import NOT_RUN_TEXT, AuditCollector, NotRun
from sirea_audit.plugin.options import PluginOptions
from sirea_audit.plugin.outcomes import fault, skip_reason
from sirea_audit.plugin.outside import failures_outside_tests
from sirea_audit.runtime.text import encodable, first_and_count, printable

if TYPE_CHECKING:
    from sirea_audit.report.finish import FinishedRun, RunInputs
    from sirea_audit.rules.check import Check

#: pytest's options under which no test runs.
_LOOKING_ONLY = ("setuponly", "collectonly", "showfixtures", "show_fixtures_per_test")


def _policy_files(root: Path, tests: Iterable[str]) -> list[Path]:
    """The files of these tests, and the policies that they extend."""
    files = sorted({root / test.partition("::")[0] for test in tests})
    for file in [file for file in files if file.suffix == ".toml"]:
        from sirea_audit.policy.loading import Policy

        with suppress(InputError):
            files += Policy.load(file).parents
    return files


class Reporter:
    heading = "fairness audit"
    #: pytest has already printed each failed check's message.
    shows_messages = False

    def __init__(self, options: PluginOptions, collector: AuditCollector) -> None:
        self._options = options
        self._collector = collector
        self._phases: list[str] = []
        self._audits: dict[str, NotRun] = {}
        self._uncollected: dict[str, pytest.CollectReport] = {}
        self._crashes: dict[str, str] = {}
        self._others_failed: list[str] = []
        self._failed_outside: list[str] = []
        self._recorded = False
        self._interrupted = False
        self._finished: FinishedRun | None = None
        self._last_word: str | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        phase = getattr(report, "sirea", None)
        if phase is not None:
            self._phases.append(phase)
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
        output = getattr(node, "workeroutput", {})
        self._audits |= output.get("sirea_audits", {})
        self._failed_outside += output.get("sirea_outside", [])

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest ends a run at --maxfail or a collection error with a subclass, and that gets a report.
        self._interrupted = excinfo.type is KeyboardInterrupt

    def _needs_a_report(self) -> bool:
        """If audits ran or were meant to, or if an earlier report would hide a failure."""
        files = [(_holds_audits(report), report.failed) for report in self._uncollected.values()]
        has_audits = "selected" in self._audits.values() or any(holds == "yes" for holds, _ in files)
        if self._recorded or self._failed_outside or has_audits:
            return True
        may_have_failed = bool(self._phases) or ("perhaps", True) in files
        return may_have_failed and (self._options.report / "results.json").exists()

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._audits = self._collector.audits | self._audits
        self._failed_outside += failures_outside_tests(session.config)
        if any(session.config.getoption(name, False) for name in _LOOKING_ONLY) or not self._needs_a_report():
            return
        if self._interrupted:
            self._last_word = (
                "Interrupted: no report or baseline was written, and earlier ones are unchanged."
            )
            return
        self._finished = self._finish(self._gather(session))
        is_green = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if is_green and self._finished.run.verdict not in ("pass", "measured"):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _gather(self, session: pytest.Session) -> "RunInputs":
        from sirea_audit.plugin.phases import last_attempts, read_phases
        from sirea_audit.report.finish import RunInputs
        from sirea_audit.report.run import Omission

        phases, parts = last_attempts(read_phases(self._phases))
        ended = {phase.test for phase in phases if phase.ended} | self._crashes.keys()
        not_run = {name: why for name, why in self._audits.items() if name not in ended}
        skipped = [Omission(phase.test, phase.skipped) for phase in phases if phase.skipped is not None]
        checks = [check for phase in phases for check in phase.checks]
        checks += [fault(name, "error", message) for name, message in self._crashes.items()]
        if self._failed_outside:
            self._last_word = (
                "A check outside any test did not pass. Move it into a test; to provoke it on purpose, use "
                f"pytest.raises.\n{self._failed_outside[0]}"
            )
            checks.append(fault("a check outside any test", "error", self._last_word))
        for name, report in self._uncollected.items():
            if report.failed:
                checks.append(fault(name, "error", "this file could not be collected: see the log."))
            elif _holds_audits(report) != "no":
                skipped.append(Omission(name, skip_reason(report) or ""))
        if not any(check.blocks for check in checks):
            ran = any(phase.ended and phase.skipped is None for phase in phases)
            checks += self._faults_of_the_run(session, ran=ran, stopped="selected" in not_run.values())
        return RunInputs(
            self._options,
            "pytest",
            parts,
            checks,
            skipped,
            [Omission(name, NOT_RUN_TEXT[why]) for name, why in not_run.items()],
            settings={"seeds asked for (--sirea-seeds)": self._options.seeds},
            strict=any(phase.strict for phase in phases),
            policies=_policy_files(session.config.rootpath, {check.test for check in checks if check.test}),
        )

    def _finish(self, inputs: "RunInputs") -> "FinishedRun":
        from sirea_audit.report.finish import finish_run

        return finish_run(inputs)

    def _faults_of_the_run(self, session: pytest.Session, *, ran: bool, stopped: bool) -> list["Check"]:
        """Why a run whose checks all passed is still no pass."""
        if stopped:
            message = "The run stopped early. Run all of the audits."
        elif not ran:
            message = "Every audit was skipped, so nothing is known. Remove the cause: -rs shows it."
        elif self._others_failed:
            message = f"Other tests of this run failed: {first_and_count(self._others_failed)}. Mend them."
        elif session.exitstatus != pytest.ExitCode.OK:
            message = f"pytest ended with the exit code {int(session.exitstatus)}. See its log."
        else:
            return []
        self._last_word = message
        return [fault("the whole run", "inconclusive", message)]

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        def write(text: str, *, red: bool) -> None:
            terminalreporter.write_line(encodable(printable(text), sys.stdout), red=red)

        if self._finished or self._last_word:
            terminalreporter.section(self.heading)
        if self._finished:
            summary = self._finished.summary(messages=self.shows_messages, verbose=config.get_verbosity() > 0)
            write(summary, red=False)
            for notice in self._finished.notices:
                write(notice.text, red=notice.is_fault)
        if self._last_word:
            write(self._last_word, red=True)


def _holds_audits(report: pytest.CollectReport) -> str:
    return getattr(report, "sirea_audits", "no")
