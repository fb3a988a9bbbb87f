"""From the claims of one rule to one check: its verdict, its fields and the lines of its message."""

import math
from collections.abc import Container, Iterator, Sequence

from sirea_audit.diagnosis.record import Diagnosis, Row
from sirea_audit.doubts import Doubt
from sirea_audit.measures.audit import Audit
from sirea_audit.measures.base import Measure
from sirea_audit.outcomes.estimates import how_estimated
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import Claim
from sirea_audit.rules.outlook import outlook_of, outlook_rows, survey_needed
from sirea_audit.runtime.text import spelled_counts
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import GRAVEST_FIRST


def make_check(audit: Audit, claims: Sequence[Claim]) -> Check:
    """One check for the claims of all groupings. The worst claim gives its verdict and its figure."""
    measures = [claim.measure for claim in claims]
    claims = sorted(claims, key=_gravity)
    worst = claims[0]
    spec, model, scope = worst.limit.spec, worst.measure.model, _scope(measures)
    outlook = outlook_of(claims)
    diagnosis = _diagnose(audit, worst)
    explained = {doubt for claim in claims if claim.verdict == "inconclusive" for doubt in claim.blocking}
    rows = [*_claim_rows(worst, explained)]
    if outlook is not None:
        rows += outlook_rows(outlook, spec, is_change=worst.is_change)
    rows += diagnosis.lines
    rows += [row for claim in claims[1:] for row in _claim_rows(claim, explained)]
    rows += _closing_rows(audit, measures)
    findings = {"pass": f"{model} {spec.passes}", "fail": f"{model} {spec.fails}"}
    kind = spec.check or spec.name
    population = audit.outcomes.origin.population
    whom = "" if population is None else f", for these {population:,} users only"
    return Check(
        name=f"{kind} of {model} {scope}",
        verdict=worst.verdict,
        headline=f"{findings.get(worst.verdict, f'whether {model} {spec.passes}')} {scope}{whom}",
        rows=tuple(dict.fromkeys(rows)),
        kind=kind,
        doubts=tuple(dict.fromkeys(doubt for claim in claims for doubt in claim.doubts)),
        model=model,
        measure=spec.key,
        by=tuple(claim.measure.grouping.by for claim in claims),
        value=worst.shown,
        threshold=None if worst.is_void else worst.limit.threshold,
        since=worst.measure.since,
        harmed=diagnosis.harmed,
        contrast=diagnosis.contrast,
        category=diagnosis.category,
        variant=worst.measure.variant,
        against=worst.question.against,
        next_steps=tuple(diagnosis.next_steps),
        slices=diagnosis.slices,
        exemptions=tuple(dict.fromkeys(exempt for measure in measures for exempt in measure.exemptions)),
        outlook=outlook,
        user_ids=diagnosis.user_ids,
        spec=spec,
        worst_estimate=_worst_estimate(claims),
        verdicts={claim.measure.grouping.by: claim.verdict for claim in claims},
    )


def _gravity(claim: Claim) -> tuple[int, bool, float]:
    """Of the open claims that lean towards a pass, the one whose interval reaches furthest comes first."""
    spec, shown = claim.limit.spec, claim.shown or Estimate(0.0)
    leans_to_pass = spec.sign * shown.estimate <= spec.sign * claim.limit.threshold
    end = spec.worse_end(shown) if claim.verdict == "inconclusive" and leans_to_pass else None
    figure = shown.estimate if end is None else end
    return GRAVEST_FIRST.index(claim.verdict), leans_to_pass, -spec.sign * figure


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


def _diagnose(audit: Audit, claim: Claim) -> Diagnosis:
    if claim.verdict == "pass" or claim.shown is None or not audit.diagnoses:
        return Diagnosis()
    measure = claim.measure
    diagnosis = measure.diagnose(claim.question)
    if measure.has_direction:
        return audit.slicer.with_slices(
            diagnosis, measure.model, measure.grouping, measure.aspect, claim.question.against
        )
    return diagnosis


def _closing_rows(audit: Audit, measures: Sequence[Measure]) -> Iterator[Row]:
    if audit.outcomes.compares_groups:
        ungrouped = max(measure.comparison.unknown.users for measure in measures)
        if ungrouped:
            yield Row("in no group", f"{ungrouped:,} of the tested users")
    if audit.outcomes.survey and any(measure.grouping.membership for measure in measures):
        yield Row("groups", how_estimated(audit.outcomes.survey))
    for measure in measures:
        yield from measure.context()
    left_out = spelled_counts(audit.outcomes.origin.left_out)
    if left_out:
        yield Row("left out", left_out)


def _claim_rows(claim: Claim, explained: Container[Doubt]) -> Iterator[Row]:
    """A doubt that is `explained` as why some claim is open is not also listed under another."""
    if claim.shown is not None:
        yield _figure_row(claim, claim.shown)
    for doubt in claim.doubts:
        if doubt in claim.blocking and claim.verdict == "inconclusive":
            remedy = doubt.remedy
            if doubt.is_final:
                remedy += f" {survey_needed(claim)}"
            elif claim.value is not None:
                remedy += f" To go on knowingly, pass accept=[{doubt.code!r}] (--accept {doubt.code})."
            yield Row("why", doubt.message)
            yield Row("to settle it", remedy.strip())
        elif doubt.accepted:
            yield Row("accepted", f"{doubt.message} [{doubt.code}]")
        elif doubt not in explained:
            yield Row("doubt", f"{doubt.text} [{doubt.code}]")
    has_interval = claim.value is not None and claim.value.upper is not None
    if claim.verdict == "inconclusive" and not (claim.blocking or has_interval):
        yield Row("why", "these users give no interval")
        yield Row("to settle it", "test more users")


def _figure_row(claim: Claim, value: Estimate) -> Row:
    spec, threshold, grouping = claim.limit.spec, claim.limit.threshold, claim.measure.grouping
    number_format = "z.2%" if spec.unit == "%" else _decimals(value, threshold)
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
