"""Turning a check into the outcome of a test."""

from dataclasses import replace

from sirea_audit.core.check import Check, Row
from sirea_audit.runtime import journal
from sirea_audit.runtime.text import printable


class AuditFailed(AssertionError):
    """The whole 95% interval is on the wrong side of the threshold."""


class AuditInconclusive(AssertionError):
    """The evidence shows neither that the threshold is met nor that it is missed."""


def enforce(check: Check) -> None:
    """Record the check, and raise unless it passed or a waiver covers it."""
    __tracebackhide__ = True
    check, link = journal.announce(check)
    if check.verdict != "pass" and check.role == "gate":
        shown = check.with_ids()
        if link is not None:
            shown = replace(shown, rows=(*shown.lines, Row("report", link)), next_steps=())
        raise (AuditFailed if check.verdict == "fail" else AuditInconclusive)(printable(shown.message))
