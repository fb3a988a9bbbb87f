"""Shipping with a known failure: for a reason, until a day, and no worse than a limit."""

import math
from dataclasses import dataclass, replace
from datetime import date, datetime
from numbers import Real
from typing import Self

from sirea_audit.diagnosis.record import Row
from sirea_audit.errors import InputError
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import Limit
from sirea_audit.stats import Estimate

_FORM = 'Write it like sirea_waiver(reason="ticket 412", until="2027-03-01", limit=0.08).'


@dataclass(frozen=True)
class Waiver:
    reason: str
    until: date
    limit: float

    @classmethod
    def of(cls, *unnamed: object, **given: object) -> Self:
        if unnamed or given.keys() != {"reason", "until", "limit"}:
            raise InputError(f"a waiver takes a reason, an expiry and a limit, each by name. {_FORM}")
        reason, until, limit = given["reason"], given["until"], given["limit"]
        if not isinstance(reason, str) or not reason.strip():
            raise InputError(f"the waiver's reason is {reason!r}, but must say why. {_FORM}")
        if isinstance(limit, bool) or not isinstance(limit, Real) or not math.isfinite(limit):
            raise InputError(f"the waiver's limit is {limit!r}, but must be a number. {_FORM}")
        try:
            last = date.fromisoformat(str(until.date() if isinstance(until, datetime) else until))
        except ValueError as error:
            raise InputError(f"the waiver's until is {until!r}, which is not a date. {_FORM}") from error
        return cls(reason.strip(), last, float(limit))

    def applied(self, check: Check, today: date) -> Check:
        """A known finding if this covers the check; otherwise the check, saying why not."""
        if check.verdict == "pass":
            return _noted(check, "no longer needed: remove it")
        if today > self.until:
            return _noted(check, f"expired on {self.until}: mend the model, or renew it ({self.reason})")
        measure, estimate = check.spec, check.worst_estimate
        if measure is None or estimate is None:
            return _noted(check, "does not apply, since there is no figure to hold to its limit")
        if not measure.holds(self.limit) or self.limit == measure.worst:
            return _noted(
                check, f"does not apply, since no {measure.name} could be worse than {self.limit:g}"
            )
        if measure.sign * estimate > measure.sign * self.limit:
            return _noted(
                check, f"does not cover {estimate:.4g}: its limit is {self.limit:g} ({self.reason})"
            )
        reason = f"{self.reason} (waived until {self.until}, while no worse than {self.limit:g})"
        if measure.lenient is not None and measure.sign * estimate <= measure.sign * measure.lenient:
            lenient = (
                replace(doubt, message=f"The waiver's limit: {doubt.message}", model=check.model)
                for doubt in Limit(measure, self.limit).doubts(Estimate(estimate, estimate, estimate))
            )
            check = replace(check, doubts=(*check.doubts, *lenient))
        return replace(check, role="finding", reason=reason, waived=True)


def _noted(check: Check, text: str) -> Check:
    row = Row("waiver", text)
    return replace(check, rows=(*check.rows, row), rows_with_ids=(*check.with_ids().rows, row))
