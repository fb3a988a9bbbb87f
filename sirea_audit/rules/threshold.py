"""Holding any measure to a threshold."""

from collections.abc import Sequence

from sirea_audit.measures.audit import Audit
from sirea_audit.measures.base import Measure, Question
from sirea_audit.rules.acceptance import Acceptance
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import Claim, Limit, distinct, doubts_about
from sirea_audit.rules.evaluation import make_check

_MOST_OTHERS = 4


def check_threshold(
    audit: Audit, measures: Sequence[Measure], threshold: float, acceptance: Acceptance
) -> Check:
    """`measures` are one model's, one for each grouping."""
    limit = Limit(measures[0].spec, threshold)
    return make_check(audit, [_claim(audit, measure, limit, acceptance) for measure in measures])


def _claim(audit: Audit, measure: Measure, limit: Limit, acceptance: Acceptance) -> Claim:
    value = measure.value_at(limit.threshold)
    doubts = [
        *limit.doubts(value),
        *doubts_about(audit, measure, limit.threshold, acceptance),
        *limit.rests_on_the_active(measure.model, value, measure.each_user_once),
        *limit.under(measure.bad_readings(limit.threshold), value),
    ]
    has_interval = measure.value is not None and measure.value.lower is not None
    whole = None if has_interval else measure.value
    question = Question(threshold=limit.threshold)
    return Claim(
        measure, limit, value, distinct(acceptance.applied(doubts)), question, _others(audit, measure), whole
    )


def _others(audit: Audit, measure: Measure) -> str:
    """Under a flip, what the other models score."""
    if measure.grouping.by:
        return ""
    others = [
        f"{other.model} has {other.value.estimate:.3f}"
        for other in audit.usual
        if other.value
        and other.model != measure.model
        and other.measurement.key[1:] == measure.measurement.key[1:]
    ]
    return f"; {', '.join(others[:_MOST_OTHERS])}" if others else ""
