"""Turning a check into the outcome of a test."""

from dataclasses import replace

from sirea_audit.rules.check import Check, Row
from sirea_audit.runtime import journal
from sirea_audit.runtime.text import printable


class AuditFailed(AssertionError):
    """The whole 95% interval is on the wrong side of the threshold.

    Examples:
        >>> from sirea_audit import Rating, assert_ability, score_predictions
        >>> rows = pd.DataFrame({"user_id": range(100), "item_id": "a", "original": 4.0, "flipped": 3.0})
        >>> assert_ability(score_predictions(rows, task=Rating()), "model", at_least=0.95)
        Traceback (most recent call last):
        sirea_audit.rules.enforce.AuditFailed: ...
    """


class AuditInconclusive(AssertionError):
    """The evidence shows neither that the threshold is met nor that it is missed.

    Examples:
        Five users are too few to show anything.

        >>> from sirea_audit import Rating, assert_ability, score_predictions
        >>> rows = pd.DataFrame({"user_id": range(5), "item_id": "a", "original": 4.0, "flipped": 3.99})
        >>> assert_ability(score_predictions(rows, task=Rating()), "model", at_least=0.95)
        Traceback (most recent call last):
        sirea_audit.rules.enforce.AuditInconclusive: ...
    """


def enforce(check: Check) -> None:
    """Record the check, and raise unless it passed or a waiver covers it."""
    __tracebackhide__ = True
    check, link = journal.announce(check)
    if check.verdict != "pass" and check.role == "gate":
        shown = check.with_ids()
        if link is not None:
            shown = replace(shown, rows=(*shown.lines, Row("report", link)), next_steps=())
        raise (AuditFailed if check.verdict == "fail" else AuditInconclusive)(printable(shown.message))
