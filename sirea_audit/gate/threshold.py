"""Holding any measure to a threshold."""

from collections.abc import Collection
from typing import Any

from sirea_audit.core.check import Check
from sirea_audit.core.kinds import audit_of
from sirea_audit.core.measures import FRACTION, Measure
from sirea_audit.errors import InputError
from sirea_audit.gate.judging import Claim, doubts_about, judge, measurements_of


def check_threshold(
    result: object,
    model: str,
    measure: Measure,
    threshold: float,
    *,
    ignore: Collection[str] = (),
    **options: Any,
) -> Check:
    """`options` go to the audit's `measure`."""
    audit, claims = audit_of(result), []
    threshold = measure.require(f"the threshold of the {measure.name}", threshold)
    for found in measurements_of(audit, model, measure, **options):
        others = [
            f"{other.model} has {other.value.estimate:.3f}"
            for other in audit.measurements
            if other.value and other.measure == found.measure and other.model != model and not found.by
        ]
        doubts = doubts_about(audit, found, ignore)
        if not any(doubt.voids for doubt in doubts) and found.value is not None:
            doubts += audit.doubts_at(found, threshold)
        aside = f"; {', '.join(others[:4])}" if others else ""
        claims.append(Claim(found, found.partial or found.value, doubts, aside, found.value))
    return judge(audit, measure, threshold, claims)


def check_tail(
    result: object, model: str, below: float, at_most: float, *, ignore: Collection[str] = ()
) -> Check:
    if (level := FRACTION.require("below", below)) == 0:
        raise InputError(
            "below is 0, and no STS is below 0, so this check could not fail. Give a level like 0.8."
        )
    tail = Measure(
        f"share_below_{level:g}",
        f"share with STS below {level:g}",
        "low",
        unit="%",
        check="tail",
        passes="treats few instances badly",
        fails="treats too many instances badly",
    )
    return check_threshold(result, model, tail, at_most, ignore=ignore, below=level)
