"""Making a test's outcome and its checks agree."""

import hashlib
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import pytest

from sirea_audit.errors import InputError
from sirea_audit.plugin.controls import raised_by_a_check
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


def skip_reason(report: Report) -> str | None:
    if report.skipped and isinstance(report.longrepr, tuple | list):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    return None


def reconcile(
    item: pytest.Item,
    report: pytest.TestReport,
    error: BaseException | None,
    checks: Sequence["Check"],
    *,
    show_ids: bool,
) -> list["Check"]:
    """The checks with their roles, and any fault beside them. The report is changed to match.

    A test that fails for another reason than a check gets a fault, so the run cannot be reported as a
    pass. A test that passes though a check did not is failed. Under `xfail` a failed check is a finding.
    """
    checks = list(checks)
    xfail_reason = getattr(report, "wasxfail", None) if report.skipped else None
    crashed = error is not None and not isinstance(error, AssertionError | pytest.fail.Exception)
    if (report.failed or xfail_reason is not None) and not _is_explained(error, checks):
        checks.append(_failure(item, report, error, crashed=crashed, show_ids=show_ids))
    blocking = [check for check in checks if check.role == "gate" and check.verdict != "pass"]
    waived = [check for check in checks if check.role == "finding"]
    if xfail_reason is None:
        if blocking and not report.failed:
            fail_for_catching(report, "The test", blocking[0])
        elif waived and report.passed and report.when == "call":
            report.outcome = "skipped"
            report.wasxfail = str(waived[0].reason)
    elif crashed:
        _fail(report, f"An error is never a known finding, whatever the xfail mark says.\n{report.longrepr}")
    elif blocking and item.get_closest_marker("sirea_waiver"):
        _fail(report, f"The waiver decides, whatever the xfail mark says.\n{blocking[0].message}")
    else:
        checks = [
            replace(check, role="finding", reason=xfail_reason) if check in blocking else check
            for check in checks
        ]
    if isinstance(error, InputError) and report.failed and not item.config.option.fulltrace:
        _fail(report, _without_traceback(error))
    return [replace(check, test=item.nodeid) for check in checks]


def _is_explained(error: BaseException | None, checks: Sequence["Check"]) -> bool:
    """Whether the recorded checks account for the way that a test ended."""
    if isinstance(error, pytest.xfail.Exception):
        return any(check.verdict != "pass" for check in checks)
    return bool(checks) and raised_by_a_check(error)


def fail_for_catching(report: Report, who: str, check: "Check") -> None:
    remedy = "Let it raise. To provoke it on purpose use pytest.raises, and to ship with it a waiver."
    _fail(report, f"{who} caught a check that did not pass. {remedy}\n{check.message}")


def _fail(report: Report, text: str) -> None:
    report.outcome = "failed"
    report.longrepr = encodable(printable(text), sys.__stdout__)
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
