"""From the claims of one rule to one check: its verdict, its fields and the lines of its message."""

import math
from collections.abc import Callable, Iterator, Sequence

from sirea_audit.diagnosis.record import Diagnosis, Row
from sirea_audit.measures.audit import Audit
from sirea_audit.measures.base import Measure, Question
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import Claim
from sirea_audit.runtime.text import spelled_counts
from sirea_audit.stats import Estimate, growth_needed
from sirea_audit.verdicts import GRAVEST_FIRST


def make_check(audit: Audit, claims: Sequence[Claim], *, against: str | None = None) -> Check:
    """One check for the claims of all groupings. The worst claim gives its verdict and its figure."""
    measures = [claim.measure for claim in claims]
    claims = sorted(claims, key=_gravity)
    worst = claims[0]
    spec, model, scope = worst.limit.spec, worst.measure.model, _scope(measures)
    named: list[str] = []

    def pseudonym(user_id: str) -> str:
        named.append(user_id)
        return audit.outcomes.pseudonym(user_id)

    def explain(name_of: Callable[[str], str]) -> tuple[tuple[Row, ...], Diagnosis]:
        diagnoses = [
            _diagnose(audit, claim, against, name_of, with_slices=claim is worst) for claim in claims
        ]
        rows = []
        for claim, diagnosis in zip(claims, diagnoses, strict=True):
            rows += [*_claim_rows(claim), *diagnosis.lines]
        return tuple(dict.fromkeys([*rows, *_closing_rows(audit, measures)])), diagnoses[0]

    rows, diagnosis = explain(pseudonym)
    findings = {"pass": f"{model} {spec.passes}", "fail": f"{model} {spec.fails}"}
    kind = spec.check or spec.name
    population = audit.outcomes.origin.population
    whom = "" if population is None else f", for these {population:,} users only"
    return Check(
        name=f"{kind} of {model} {scope}",
        verdict=worst.verdict,
        headline=f"{findings.get(worst.verdict, f'whether {model} {spec.passes}')} {scope}{whom}",
        rows=rows,
        kind=kind,
        doubts=tuple(dict.fromkeys(doubt for claim in claims for doubt in claim.doubts)),
        model=model,
        measure=spec.key,
        by=tuple(claim.measure.grouping.by for claim in claims),
        value=worst.shown,
        threshold=None if worst.is_void else worst.limit.threshold,
        since=worst.measure.since,
        harmed=diagnosis.harmed,
        next_steps=tuple(diagnosis.next_steps),
        slices=diagnosis.slices,
        exemptions=tuple(dict.fromkeys(exempt for measure in measures for exempt in measure.exemptions)),
        rows_with_ids=explain(str)[0] if named else None,
        spec=spec,
        worst_estimate=_worst_estimate(claims),
    )


def _gravity(claim: Claim) -> tuple[int, float]:
    estimate = claim.shown.estimate if claim.shown else 0.0
    return GRAVEST_FIRST.index(claim.verdict), -claim.limit.spec.sign * estimate


def _worst_estimate(claims: Sequence[Claim]) -> float | None:
    """Over all groupings and all their groups, or `None` if one of them has no figure."""
    estimates = []
    for claim in claims:
        figure = claim.whole or claim.value
        if figure is None or claim.is_void:
            return None
        estimates.append(figure.estimate)
    return max(estimates, key=lambda estimate: claims[0].limit.spec.sign * estimate)


def _scope(measures: Sequence[Measure]) -> str:
    """The end of a headline, such as "by gender (ndcg@10)"."""
    last = measures[-1]
    scope = last.subject.scope
    if len(measures) > 1:
        scope = f"by {', '.join(last.grouping.by)} and their intersection ({scope})"
    elif last.grouping.by:
        scope = f"by {last.grouping} ({scope})"
    return f"{scope}, {last.variant}" if last.variant else scope


def _diagnose(
    audit: Audit, claim: Claim, against: str | None, name_of: Callable[[str], str], *, with_slices: bool
) -> Diagnosis:
    if claim.verdict == "pass" or claim.shown is None:
        return Diagnosis()
    measure = claim.measure
    threshold = claim.limit.threshold if claim.limit.spec == measure.spec else None
    diagnosis = measure.diagnose(Question(threshold, against, name_of))
    if with_slices and measure.has_direction:
        return audit.slicer.with_slices(diagnosis, measure.model, str(measure.grouping), against)
    return diagnosis


def _closing_rows(audit: Audit, measures: Sequence[Measure]) -> Iterator[Row]:
    if audit.outcomes.compares_groups:
        ungrouped = max(measure.comparison.unknown.users for measure in measures)
        if ungrouped:
            yield Row("in no group", f"{ungrouped:,} of the tested users")
    for measure in measures:
        yield from measure.context()
    left_out = spelled_counts(audit.outcomes.origin.left_out)
    if left_out:
        yield Row("left out", left_out)


def _claim_rows(claim: Claim) -> Iterator[Row]:
    if claim.shown is not None:
        yield _figure_row(claim, claim.shown)
    for doubt in claim.doubts:
        if doubt in claim.blocking and claim.verdict == "inconclusive":
            remedy = doubt.remedy
            if claim.value is not None:
                remedy += f" To go on knowingly, pass accept=[{doubt.code!r}] (--accept {doubt.code})."
            yield Row("why", doubt.message)
            yield Row("to settle it", remedy.strip())
        elif doubt.accepted:
            yield Row("accepted", f"{doubt.message} [{doubt.code}]")
        else:
            yield Row("doubt", f"{doubt.text} [{doubt.code}]")
    if claim.limit.verdict(claim.value) == "inconclusive" and not claim.blocking:
        advice = _users_needed(claim)
        if claim.measure.outcomes.origin.left_out.get("instances_outside_budget"):
            advice = f"raise the budget, or {advice}"
        yield Row("why", "the 95% interval includes the threshold")
        yield Row("to settle it", advice)


def _figure_row(claim: Claim, value: Estimate) -> Row:
    spec, threshold, grouping = claim.limit.spec, claim.limit.threshold, claim.measure.grouping
    number_format = ".2%" if spec.unit == "%" else _decimals(value, threshold)
    figure = format(value, number_format)
    if spec.unit not in ("", "%"):
        figure += f" {spec.unit}"
    if claim.measure.since:
        figure += f" since {claim.measure.since}"
    limit = f"{'needs' if spec.better == 'high' else 'allowed'} {threshold:{number_format}}"
    return Row(f"{spec.name} by {grouping}" if grouping.by else spec.name, f"{figure}, {limit}{claim.aside}")


def _decimals(value: Estimate, threshold: float) -> str:
    """Enough to tell each bound from the threshold."""
    gaps = [abs(bound - threshold) for bound in (value.lower, value.upper) if bound is not None]
    nearest = min((gap for gap in gaps if gap > 0), default=1.0)
    return f".{min(6, max(3, math.ceil(-math.log10(nearest))))}f"


def _users_needed(claim: Claim) -> str:
    """What would settle an interval that straddles the threshold."""
    value, users = claim.value, claim.measure.users
    spec, threshold = claim.limit.spec, claim.limit.threshold
    if value is None or value.lower is None or value.upper is None:
        return "test more users"
    end, bound = (value.lower, spec.low) if value.estimate > threshold else (value.upper, spec.high)
    reach, distance = abs(end - value.estimate), abs(threshold - value.estimate)
    if not math.isfinite(reach):
        return "test more users"
    times = math.inf
    if distance > 0 and bound is None:
        times = (reach / distance) ** 2
    elif distance > 0 and bound is not None:
        effective = claim.measure.effective_users or users
        times = growth_needed(reach, distance, abs(bound - value.estimate), effective)
    if times > 1000:
        return "the estimate sits on the threshold, so more users would hardly help: improve the model"
    needed = max(users + 1, math.ceil(users * times))
    return f"test about {needed:,} users (now {users:,}), if the estimate holds"
