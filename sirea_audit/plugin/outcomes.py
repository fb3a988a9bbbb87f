"""Making a test's outcome and its checks agree."""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import pytest

from sirea_audit import privacy
from sirea_audit.errors import CheckNotPassed, InputError
from sirea_audit.plugin.failures import failure_text, hide_users
from sirea_audit.runtime.text import encodable, printable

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
    wants_detail = item.config.option.fulltrace or item.config.option.showlocals
    is_shortened = not wants_detail and (not show_ids or isinstance(error, InputError))
    # pytest's text for a missing fixture lists those that exist, and shows no arguments.
    if (
        error is not None
        and report.failed
        and is_shortened
        and not isinstance(error, pytest.FixtureLookupError)
    ):
        fail_report(report, failure_text(error))
    if (report.failed or xfail_reason is not None) and not _is_explained(error, checks):
        checks.append(_failure(report, error, crashed=crashed, show_ids=show_ids))
    blocking = [check for check in checks if check.blocks]
    waived = [check for check in checks if check.role == "finding"]
    if xfail_reason is None:
        if blocking and not report.failed:
            remedy = "Let it raise. To provoke it on purpose use pytest.raises, and to ship with it a waiver."
            fail_report(report, f"The test caught a check that did not pass. {remedy}\n{blocking[0].message}")
        elif waived and report.passed and report.when == "call":
            report.outcome = "skipped"
            report.wasxfail = str(waived[0].reason)
    elif crashed and error is not None:
        details = failure_text(error)
        fail_report(report, f"An error is never a known finding, whatever the xfail mark says.\n{details}")
    elif blocking and item.get_closest_marker("sirea_waiver"):
        fail_report(report, f"The waiver decides, whatever the xfail mark says.\n{blocking[0].message}")
    else:
        checks = [
            replace(check, role="finding", reason=xfail_reason) if check in blocking else check
            for check in checks
        ]
    if report.failed and not show_ids:
        hide_users(report)
    return [replace(check, test=item.nodeid) for check in checks]


def _is_explained(error: BaseException | None, checks: Sequence["Check"]) -> bool:
    """Whether the recorded checks account for the way that a test ended."""
    if isinstance(error, pytest.xfail.Exception):
        return any(check.verdict != "pass" for check in checks)
    return bool(checks) and isinstance(error, CheckNotPassed)


def fail_report(report: Report, text: str) -> None:
    report.outcome = "failed"
    report.longrepr = encodable(printable(text), sys.__stdout__)
    report.__dict__.pop("wasxfail", None)


def _failure(
    report: pytest.TestReport, error: BaseException | None, *, crashed: bool, show_ids: bool
) -> "Check":
    if error is None:
        message = f"an expected failure now passes; remove its mark: {report.longrepr}"
        return fault(report.nodeid, "fail", message)
    message = str(error)
    if crashed and not isinstance(error, InputError):
        message = f"{type(error).__name__}: {message}"
    if not show_ids:
        message = privacy.masked(message[:20_000])
    return fault(report.nodeid, "error" if crashed else "fail", message[:2000])
