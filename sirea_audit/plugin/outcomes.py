"""Making a test's outcome and its checks agree."""

import hashlib
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import pytest

from sirea_audit.errors import InputError
from sirea_audit.runtime.text import encodable, printable, without_users

if TYPE_CHECKING:
    from sirea_audit.rules.check import Check
    from sirea_audit.verdicts import Verdict

Report: TypeAlias = pytest.TestReport | pytest.CollectReport


def check_id(name: str) -> str:
    return "check-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]


def fault(name: str, verdict: "Verdict", message: str) -> "Check":
    """A check that no assertion made: an error, or some other failure of an audit."""
    from sirea_audit.rules.check import Check

    return Check(name, verdict, message, id=check_id(name))


def raised_by_a_check(error: BaseException | None) -> bool:
    return type(error).__module__ == "sirea_audit.rules.enforce"


def reconcile(
    item: pytest.Item,
    report: pytest.TestReport,
    error: BaseException | None,
    checks: Sequence["Check"],
    *,
    show_ids: bool,
) -> list["Check"]:
    """The checks with their roles, and any fault beside them. The report is changed to match."""
    checks, expected = list(checks), getattr(report, "wasxfail", None) if report.skipped else None
    crashed = error is not None and not isinstance(error, AssertionError | pytest.fail.Exception)
    declared = isinstance(error, pytest.xfail.Exception) and any(c.verdict != "pass" for c in checks)
    if (report.failed or expected is not None) and not (declared or (checks and raised_by_a_check(error))):
        checks.append(_failure(item, report, error, crashed=crashed, show_ids=show_ids))
    open_checks = [check for check in checks if check.role == "gate" and check.verdict != "pass"]
    if expected is not None and crashed:
        _fail(report, f"An error is never a known finding, whatever the xfail mark says.\n{report.longrepr}")
    elif expected is not None and open_checks and item.get_closest_marker("sirea_waiver"):
        _fail(report, f"The waiver decides, whatever the xfail mark says.\n{open_checks[0].message}")
    elif expected is not None:
        checks = [replace(c, role="finding", reason=expected) if c in open_checks else c for c in checks]
    elif open_checks and not report.failed:
        fail_for_catching(report, "The test", open_checks[0])
    elif report.passed and report.when == "call" and (waived := [c for c in checks if c.role == "finding"]):
        report.outcome, report.wasxfail = "skipped", str(waived[0].reason)
    if isinstance(error, InputError) and report.failed and not item.config.option.fulltrace:
        _fail(report, _without_traceback(error))
    return [replace(check, test=item.nodeid) for check in checks]


def fail_for_catching(report: Report, who: str, check: "Check") -> None:
    remedy = "Let it raise. To provoke it on purpose use pytest.raises, and to ship with it a waiver."
    _fail(report, f"{who} caught a check that did not pass. {remedy}\n{check.message}")


def _fail(report: Report, text: str) -> None:
    report.outcome, report.longrepr = "failed", encodable(printable(text), sys.__stdout__)
    report.__dict__.pop("wasxfail", None)


def _failure(
    item: pytest.Item,
    report: pytest.TestReport,
    error: BaseException | None,
    *,
    crashed: bool,
    show_ids: bool,
) -> "Check":
    if error is None:
        return fault(
            item.nodeid, "fail", f"an expected failure now passes; remove its mark: {report.longrepr}"
        )
    message = (
        f"{type(error).__name__}: {error}" if crashed and not isinstance(error, InputError) else str(error)
    )
    return fault(
        item.nodeid, "error" if crashed else "fail", (message if show_ids else without_users(message))[:2000]
    )


def _without_traceback(error: InputError) -> str:
    """The message, and the traceback of the user's own code where that was the cause."""
    cause = error.__cause__
    while isinstance(cause, InputError):
        cause = cause.__cause__
    message = f"{type(error).__name__}: {error}"
    if cause is None or f"raised {type(cause).__name__}" not in message:
        return message
    frames = traceback.extract_tb(cause.__traceback__)[1:]
    return f"{message}\n\n{''.join(traceback.format_list(frames))}"
