"""From measurements, doubts and a threshold to one check."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.measures.audit import Audit, Diagnosis
from sirea_audit.measures.spec import Measure, Measurement
from sirea_audit.rules.check import Check, Row
from sirea_audit.rules.policy import Policy
from sirea_audit.runtime.text import spelled_counts
from sirea_audit.stats import Estimate, growth_needed
from sirea_audit.verdicts import GRAVEST_FIRST, Verdict


@dataclass(frozen=True)
class Claim:
    """That `value` is within the threshold. It is the measurement's own, or its change from a reference."""

    measurement: Measurement
    value: Estimate | None
    doubts: Sequence[Doubt]
    aside: str = ""
    #: What to show while a doubt blocks the check, if not `value`.
    whole: Estimate | None = None

    @property
    def blocking(self) -> list[Doubt]:
        return [doubt for doubt in self.doubts if doubt.blocks and not doubt.accepted]

    @property
    def is_void(self) -> bool:
        return any(doubt.voids for doubt in self.blocking)

    def verdict(self, measure: Measure, threshold: float) -> Verdict:
        verdict = (
            "inconclusive" if self.value is None or self.is_void else measure.verdict(self.value, threshold)
        )
        return "inconclusive" if verdict == "pass" and self.blocking else verdict

    def shown(self, verdict: Verdict) -> Estimate | None:
        return None if self.is_void else (verdict == "inconclusive" and self.whole) or self.value


def measurements_of(audit: Audit[Any], model: str, measure: Measure, **options: Any) -> Sequence[Measurement]:
    if not (found := audit.measure(audit.description.model(model), measure, **options)):
        raise InputError(
            f"{audit.description.title} has no {measure.name} of {model!r}, so nothing can be judged."
        )
    known = {each.key for each in audit.measurements}
    audit.asked |= {each.key: (measure, each) for each in found if each.key not in known}
    return found


def doubts_about(
    audit: Audit[Any], measurement: Measurement, threshold: float | None, policy: Policy
) -> list[Doubt]:
    doubts = policy.applied(doubt for doubt in audit.doubts if doubt.concerns(measurement))
    doubts += policy.applied(measurement.basis.doubts(measurement.model) if measurement.basis else ())
    if threshold is None or measurement.value is None or Claim(measurement, None, doubts).is_void:
        return doubts
    return doubts + policy.applied(audit.doubts_at(measurement, threshold))


def threshold_doubts(measure: Measure, threshold: float) -> Iterator[Doubt]:
    remedy = "Set a threshold that a harmful model would miss."
    if measure.better == "high" and 0 < threshold < 1:
        remedy = f"Higher is better: to allow a loss of {threshold:g}, ask for {1 - threshold:g}."
    if threshold == measure.worst:
        seen = f"No {measure.name} is worse than {threshold:g}, so this check could not fail."
        yield Doubt("out_of_reach", seen, remedy, blocks=True)
    elif measure.lenient is not None and measure.sign * threshold > measure.sign * measure.lenient:
        yield Doubt(
            "lenient_threshold", f"A {measure.name} of {threshold:g} lets almost any model pass.", remedy
        )


def judge(audit: Audit[Any], measure: Measure, threshold: float, claims: Sequence[Claim]) -> Check:
    """One check for all the claims, with the worst first."""
    measurements = [claim.measurement for claim in claims]
    model, scope = measurements[0].model, audit.scope(measurements)
    judged = sorted(
        ((claim, claim.verdict(measure, threshold)) for claim in claims),
        key=lambda one: (
            GRAVEST_FIRST.index(one[1]),
            -measure.sign * (one[0].shown(one[1]) or Estimate(0)).estimate,
        ),
    )
    worst, verdict = judged[0]
    if variant := measurements[0].variant:
        scope = f"{scope}, {variant}"
    ending = [row for each in measurements if each.basis for row in each.basis.context()]
    ending = [*dict.fromkeys(ending), *audit.context(measurements)]
    if left_out := spelled_counts(audit.description.left_out):
        ending.append(Row("left out", left_out))

    def explain(who: Callable[[str], str]) -> tuple[tuple[Row, ...], Diagnosis]:
        rows, diagnoses = [], []
        for claim, its in judged:
            diagnosed = its != "pass" and claim.shown(its) is not None
            diagnoses.append(_diagnose(audit, claim.measurement, who) if diagnosed else Diagnosis())
            if diagnosed and claim is worst and audit.slicer is not None:
                diagnoses[0] = audit.slicer.explained(claim.measurement, diagnoses[0])
            rows += [*_rows(audit, measure, threshold, claim, its), *diagnoses[-1].rows]
        return (*dict.fromkeys(rows), *ending), diagnoses[0]

    named: list[str] = []

    def pseudonym(user_id: str) -> str:
        named.append(user_id)
        return audit.pseudonym(user_id)

    rows, diagnosis = explain(pseudonym)
    figures = [claim.shown("inconclusive") for claim in claims]
    words = {"pass": f"{model} {measure.passes}", "fail": f"{model} {measure.fails}"}
    kind = measure.check or measure.name
    return Check(
        name=f"{kind} of {model} {scope}".strip(),
        verdict=verdict,
        headline=f"{words.get(verdict, f'whether {model} {measure.passes}')} {scope}".strip(),
        rows=rows,
        kind=kind,
        doubts=tuple(dict.fromkeys(doubt for claim, _ in judged for doubt in claim.doubts)),
        model=model,
        measure=measure.key,
        by=tuple(claim.measurement.by for claim, _ in judged),
        value=worst.shown(verdict),
        threshold=None if worst.is_void else threshold,
        harmed=diagnosis.harmed,
        next_steps=tuple(diagnosis.next_steps),
        slices=diagnosis.slices,
        rows_with_ids=explain(str)[0] if named else None,
        judged=(
            measure,
            None
            if None in figures
            else max((one.estimate for one in figures if one), key=lambda x: measure.sign * x),
        ),
        subject=audit.result,
    )


def _diagnose(audit: Audit[Any], measurement: Measurement, who: Callable[[str], str]) -> Diagnosis:
    diagnosis: Diagnosis = (
        measurement.basis.diagnose() if measurement.basis else audit.diagnose(measurement, who)
    )
    return diagnosis


def _rows(
    audit: Audit[Any], measure: Measure, threshold: float, claim: Claim, verdict: Verdict
) -> Iterator[Row]:
    label = f"{measure.name} by {claim.measurement.grouping}" if claim.measurement.by else measure.name
    if (value := claim.shown(verdict)) is not None:
        spec, unit = (".2%", "") if measure.unit == "%" else (_decimals(value, threshold), measure.unit)
        limit = f"{'needs' if measure.better == 'high' else 'allowed'} {threshold:{spec}}"
        yield Row(label, f"{f'{value:{spec}} {unit}'.strip()}, {limit}{claim.aside}")
    for doubt in claim.doubts:
        if doubt in claim.blocking and verdict == "inconclusive":
            accept = f"To go on knowingly, pass accept=[{doubt.code!r}] (--accept {doubt.code})."
            yield Row("why", doubt.message)
            yield Row("to settle it", f"{doubt.remedy} {accept * (claim.value is not None)}".strip())
        elif doubt.accepted:
            yield Row("accepted", f"{doubt.message} [{doubt.code}]")
        else:
            yield Row("doubt", f"{doubt.text} [{doubt.code}]")
    straddles = claim.value is None or measure.verdict(claim.value, threshold) == "inconclusive"
    if straddles and not claim.blocking:
        advice = _users_needed(claim, measure, threshold)
        if audit.description.left_out.get("instances_outside_budget"):
            advice = f"raise the budget, or {advice}"
        yield from (Row("why", "the 95% interval includes the threshold"), Row("to settle it", advice))


def _decimals(value: Estimate, threshold: float) -> str:
    """Enough to tell each bound from the threshold."""
    gaps = [abs(bound - threshold) for bound in (value.lower, value.upper) if bound is not None]
    nearest = min((gap for gap in gaps if gap > 0), default=1.0)
    return f".{min(6, max(3, math.ceil(-math.log10(nearest))))}f"


def _users_needed(claim: Claim, measure: Measure, threshold: float) -> str:
    """What would settle an interval that straddles the threshold."""
    value, users = claim.value, claim.measurement.users
    if value is None or value.lower is None or value.upper is None:
        return "test more users"
    end, limit = (value.lower, measure.low) if value.estimate > threshold else (value.upper, measure.high)
    reach, distance = abs(end - value.estimate), abs(threshold - value.estimate)
    if not math.isfinite(reach):
        return "test more users"
    times = math.inf
    if distance > 0 and limit is None:
        times = (reach / distance) ** 2
    elif distance > 0 and limit is not None:
        effective = claim.measurement.effective_users or users
        times = growth_needed(reach, distance, abs(limit - value.estimate), effective)
    if times > 1000:
        return "the estimate sits on the threshold, so more users would hardly help: improve the model"
    needed = max(users + 1, math.ceil(users * times))
    return f"test about {needed:,} users (now {users:,}), if the estimate holds"
