"""The three verdicts, and how an interval leads to one."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, TypeAlias

from sirea_audit.errors import InputError
from sirea_audit.estimate import Estimate
from sirea_audit.runtime import journal
from sirea_audit.runtime.text import printable

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive", "error"]

#: Fewer users than this give an interval that cannot be trusted, whatever it says.
MINIMUM_USERS = 20


class AuditFailed(AssertionError):
    """The whole 95% interval is on the wrong side of the threshold."""


class AuditInconclusive(AssertionError):
    """The evidence shows neither that the threshold is met nor that it is missed."""


@dataclass(frozen=True)
class Check:
    """One judgement. `message` may be passed around; `message_with_ids` names real users."""

    name: str
    verdict: Verdict
    message: str
    message_with_ids: str | None = None
    model: str | None = None
    value: Estimate | None = None
    threshold: float | None = None
    subject: Any = field(default=None, repr=False, compare=False)

    def to_dict(self, *, show_ids: bool = False) -> dict[str, Any]:
        return {
            "name": self.name,
            "verdict": self.verdict,
            "message": (self.message_with_ids if show_ids else None) or self.message,
            "model": self.model,
            "value": self.value.to_dict() if self.value else None,
            "threshold": self.threshold,
        }


def enforce(check: Check) -> None:
    """Record the check, and raise unless it passed."""
    __tracebackhide__ = True
    place = journal.announce(check)
    if check.verdict != "pass":
        kind = AuditFailed if check.verdict == "fail" else AuditInconclusive
        message = check.message_with_ids or check.message
        if place is not None:
            aligned = re.search(r"\n  (\S.*?  +)\S", message)
            message += f"\n  {'report  ':<{len(aligned[1]) if aligned else 0}}{place}"
        raise kind(printable(message))


def judge_at_least(value: Estimate, threshold: float) -> Verdict:
    """Written so that a NaN or an absent bound is inconclusive."""
    if value.lower is not None and value.lower >= threshold:
        return "pass"
    if value.upper is not None and value.upper < threshold:
        return "fail"
    return "inconclusive"


def judge_at_most(value: Estimate, threshold: float) -> Verdict:
    if value.upper is not None and value.upper <= threshold:
        return "pass"
    if value.lower is not None and value.lower > threshold:
        return "fail"
    return "inconclusive"


def worst_of(verdicts: Iterable[str]) -> str:
    """The verdict of a whole run. One that judged nothing is `measured`, never `pass`."""
    present = set(verdicts)
    return next((v for v in ("error", "fail", "inconclusive", "pass") if v in present), "measured")


def require_fraction(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} is {value!r}, but must be a number from 0 to 1 (0.05 for 5%).")
    return float(value)


def explain(headline: str, rows: Sequence[tuple[str, str]]) -> str:
    """A headline over aligned, labelled lines."""
    width = max((len(label) for label, _ in rows), default=0)
    return "\n".join([headline, *(f"  {label:<{width}}  {text}" for label, text in rows)])


def number_format(value: Estimate, threshold: float) -> str:
    """Enough decimals to tell each bound from the threshold."""
    gaps = [abs(bound - threshold) for bound in (value.lower, value.upper) if bound is not None]
    nearest = min((gap for gap in gaps if gap > 0), default=1.0)
    return f".{min(6, max(3, math.ceil(-math.log10(nearest))))}f"


def users_needed(value: Estimate, threshold: float, users: int) -> str:
    """What would settle an interval that straddles the threshold."""
    if value.lower is None or value.upper is None:
        return "test more users"
    reach = value.estimate - value.lower if value.estimate > threshold else value.upper - value.estimate
    distance = abs(value.estimate - threshold)
    if not distance * 30 > reach:
        return "the estimate sits on the threshold, so more users would hardly help: improve the model"
    needed = max(users + 1, math.ceil(users * (reach / distance) ** 2))
    return f"test about {needed:,} users (now {users:,}), if the estimate holds"
