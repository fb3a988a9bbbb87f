"""Holding any measure to a threshold."""

from typing import Any

from sirea_audit.core.kinds import audit_of
from sirea_audit.errors import InputError
from sirea_audit.measures.spec import FRACTION, Measure
from sirea_audit.outcomes.activity import rests_on_the_active
from sirea_audit.rules.check import Check
from sirea_audit.rules.judging import Claim, doubts_about, judge, measurements_of, threshold_doubts
from sirea_audit.rules.policy import Policy


def check_threshold(
    result: object,
    model: str,
    measure: Measure,
    threshold: float,
    *,
    policy: Policy | None = None,
    **options: Any,
) -> Check:
    """`options` go to the audit's `measure`."""
    audit, policy, claims = audit_of(result), policy or Policy(), []
    threshold = measure.require(f"the threshold of the {measure.name}", threshold)
    for found in measurements_of(audit, model, measure, **options):
        found = found.basis.at(found, threshold) if found.basis else found
        others = [
            f"{other.model} has {other.value.estimate:.3f}"
            for other in audit.measurements
            if other.value and other.key[1:] == found.key[1:] and other.model != model and not found.by
        ]
        doubts = policy.applied(threshold_doubts(measure, threshold)) + doubts_about(
            audit, found, threshold, policy
        )
        doubts += policy.applied(
            rests_on_the_active(measure, threshold, found.value, found.each_user_once, model)
        )
        aside = f"; {', '.join(others[:4])}" if others else ""
        claims.append(Claim(found, found.partial or found.value, doubts, aside, found.value))
    return judge(audit, measure, threshold, claims)


def check_tail(
    result: object, model: str, below: float, at_most: float, *, policy: Policy | None = None
) -> Check:
    if (level := FRACTION.require("below", below)) == 0:
        raise InputError(
            "below is 0, and no STS is below 0, so this check could not fail. Give a level like 0.8."
        )
    tail = Measure(
        f"share_below_{level:g}",
        f"share with STS below {level:g}",
        "low",
        lenient=0.5,
        unit="%",
        check="tail",
        passes="treats few instances badly",
        fails="treats too many instances badly",
    )
    return check_threshold(result, model, tail, at_most, policy=policy, below=level)
