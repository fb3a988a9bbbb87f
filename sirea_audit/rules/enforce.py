"""Turning a check into the outcome of a test."""

from sirea_audit.errors import CheckNotPassed
from sirea_audit.rules.check import Check
from sirea_audit.runtime import journal
from sirea_audit.runtime.text import printable
from sirea_audit.verdicts import GRAVEST_FIRST


class AuditFailed(CheckNotPassed):
    """The whole 95% interval is on the wrong side of the threshold.

    Examples:
        >>> from sirea_audit import Rating, assert_ability, score_predictions
        >>> rows = pd.DataFrame({"user_id": range(100), "item_id": "a", "original": 4.0, "flipped": 3.0})
        >>> assert_ability(score_predictions(rows, task=Rating()), "model", at_least=0.95)
        Traceback (most recent call last):
        sirea_audit.rules.enforce.AuditFailed: ...
    """


class AuditInconclusive(CheckNotPassed):
    """The evidence shows neither that the threshold is met nor that it is missed.

    Examples:
        Five users are too few to show anything.

        >>> from sirea_audit import Rating, assert_ability, score_predictions
        >>> rows = pd.DataFrame({"user_id": range(5), "item_id": "a", "original": 4.0, "flipped": 3.99})
        >>> assert_ability(score_predictions(rows, task=Rating()), "model", at_least=0.95)
        Traceback (most recent call last):
        sirea_audit.rules.enforce.AuditInconclusive: ...
    """


def enforce(*checks: Check) -> None:
    """Record the checks, and raise for the gravest that did not pass and that no waiver covers."""
    __tracebackhide__ = True
    recorded = [journal.announce(check) for check in checks]
    missed = [(check, link) for check, link in recorded if check.blocks]
    if not missed:
        return
    check, link = min(missed, key=lambda pair: GRAVEST_FIRST.index(pair[0].verdict))
    if link is not None:
        check = check.briefly("report", link)
    error = (AuditFailed if check.verdict == "fail" else AuditInconclusive)(printable(check.message))
    error.checks = frozenset(id(missed_check) for missed_check, _ in missed)
    raise error
