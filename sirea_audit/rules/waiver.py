"""Shipping with a known failure: for a reason, until a day, and no worse than a limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from numbers import Real
from typing import Any, Self

from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.rules.acceptance import doubt_codes
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import blocking

_FORM = (
    'Write it like sirea_waiver(reason="ticket 412", until="2027-03-01", limit=0.08), or in a policy like '
    'waiver = { reason = "ticket 412", until = 2027-03-01, limit = 0.08 }.'
)


@dataclass(frozen=True)
class Waiver:
    """It covers one measure, and only the blocking doubts whose codes are in `accept`.

    In a check of several attributes, it covers a failure only by those in `by`, and by their intersections.
    """

    reason: str
    until: date
    limit: float
    accept: Sequence[str] = ()
    by: str | Sequence[str] = ()

    @classmethod
    def of(cls, *unnamed: object, **given: Any) -> Self:
        if unnamed or given.keys() - {"accept", "by"} != {"reason", "until", "limit"}:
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
        by = given.get("by", ())
        by = [by] if isinstance(by, str) else by
        if not isinstance(by, Sequence) or not all(isinstance(name, str) for name in by):
            raise InputError(f"the waiver's by is {by!r}, but must name attributes. {_FORM}")
        accept = tuple(sorted(doubt_codes(given.get("accept"))))
        return cls(reason.strip(), last, float(limit), accept, tuple(by))

    def applied(self, check: Check, today: date, *, first: Check | None = None) -> Check:
        """A known finding if this covers the check; otherwise the check, saying why not.

        Where one waiver meets several checks, the `first` says which measure its limit is for.
        """
        if first is not None and (first.kind, first.measure) != (check.kind, check.measure):
            note = (
                "is for the measure of the test's first check: give this one a test and a waiver of its own"
            )
            return check if check.verdict == "pass" else check.with_row("waiver", note)
        refusal = self._refusal(check, today)
        if refusal is not None:
            return check.with_row("waiver", refusal)
        doubts = self._doubts(check)
        check = replace(check, doubts=doubts)
        if blocking(doubts):
            for doubt in blocking(doubts):
                check = check.with_row("waiver", f"does not cover the doubt {doubt.code}: {doubt.message}")
            if any(doubt.is_final for doubt in doubts):
                return check
            return check.with_row("waiver", "to ship with a doubt, name it in the waiver's accept=")
        reason = f"{self.reason} (waived until {self.until}, while no worse than {self.limit:g})"
        return replace(check, role="finding", reason=reason, waived=True)

    def _refusal(self, check: Check, today: date) -> str | None:
        spec, estimate = check.spec, check.worst_estimate
        if check.verdict == "pass":
            return "no longer needed: remove it"
        if today > self.until:
            return f"expired on {self.until}: mend the model, or renew it ({self.reason})"
        if spec is None or estimate is None:
            return "does not apply, since there is no figure to hold to its limit"
        if not spec.holds(self.limit) or self.limit == spec.worst:
            return f"does not apply, since no {spec.name} could be worse than {self.limit:g}"
        if spec.sign * estimate > spec.sign * self.limit:
            return f"does not cover {estimate:.4g}: its limit is {self.limit:g} ({self.reason})"
        uncovered = self._uncovered(check)
        if uncovered:
            return (
                f"does not cover the result by {' × '.join(uncovered)}: if it is meant for that, name the "
                f"attribute in the waiver's by= ({self.reason})"
            )
        return None

    def _uncovered(self, check: Check) -> tuple[str, ...] | None:
        """A waiver that was written for one attribute must not hide a new failure by another."""
        if len(check.verdicts) < 2 and not self.by:
            return None
        counted = ("fail", "inconclusive") if self.by else ("fail",)
        missed = (by for by, verdict in check.verdicts.items() if by and verdict in counted)
        return min((by for by in missed if set(by).isdisjoint(self.by)), key=len, default=None)

    def _doubts(self, check: Check) -> tuple[Doubt, ...]:
        """The check's own, and those that block at the limit, which is now what the model is held to.

        A mean that misses its threshold hides nothing, so some doubts arise only there.
        """
        known = {doubt.code for doubt in blocking(check.doubts)}
        at_limit = [
            replace(doubt, blocks=True, model=doubt.model or check.model)
            for doubt in (check.doubts_at(self.limit) if check.doubts_at else ())
            if (doubt.blocks or doubt.code == "lenient_threshold") and doubt.code not in known
        ]
        return tuple(
            replace(doubt, accepted=doubt.accepted or (doubt.code in self.accept and not doubt.is_final))
            for doubt in dict.fromkeys([*check.doubts, *at_limit])
        )
