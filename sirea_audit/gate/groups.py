"""Assertions on a group audit."""

from dataclasses import dataclass, replace

import numpy as np

from sirea_audit.core.comparison import Comparison, samples, widening
from sirea_audit.core.grouping import Grouping
from sirea_audit.errors import InputError
from sirea_audit.estimate import Estimate
from sirea_audit.gate.baseline import Entry, load_reference
from sirea_audit.gate.verdict import (
    Check,
    Verdict,
    enforce,
    explain,
    judge_at_most,
    number_format,
    require_fraction,
    users_needed,
)
from sirea_audit.groups.result import By, GroupResult
from sirea_audit.runtime.cache import array_digest
from sirea_audit.runtime.files import PathLike
from sirea_audit.runtime.text import spelled_counts

_SEVERITY = ("pass", "inconclusive", "fail")
_MOST_NAMED = 8


@dataclass(frozen=True)
class _Finding:
    """The verdict on one grouping, and the lines that explain it."""

    verdict: Verdict
    value: Estimate | None
    rows: list[tuple[str, str]]


def assert_group_gap(result: GroupResult, model: str, *, at_most: float, by: By = None) -> None:
    """Pass only if, with 95% confidence, no group's mean is more than `at_most` above another's.

    This must hold for every grouping in the result, unless `by` names one.
    """
    __tracebackhide__ = True
    enforce(check_group_gap(result, model, at_most=at_most, by=by))


def check_group_gap(result: GroupResult, model: str, *, at_most: float, by: By = None) -> Check:
    threshold = require_fraction("the largest gap", at_most)
    groupings = _groupings(result, by)
    findings = []
    for grouping in groupings:
        comparison = result._comparison(model, grouping)
        findings.append(_judge(result, model, grouping, "gap", comparison.gap_among_large, threshold))
    headlines = "serves its groups alike", "serves some groups worse than others"
    return _conclude(result, model, "group gap", headlines, groupings, findings, threshold)


def check_gap_regression(
    result: GroupResult,
    model: str,
    *,
    max_drop: float,
    against: str | None = None,
    baseline: PathLike | None = None,
) -> Check:
    """Whether every gap is at most `max_drop` wider than the model `against` has it, or the baseline."""
    threshold = require_fraction("the largest drop", max_drop)
    groupings = _groupings(result, None)
    stored = load_reference(model, against, baseline)
    reference, findings = against or model, []
    for grouping in groupings:
        change, entry = None, _entry(result, model, grouping)
        rows = _obstacle(result, model, grouping)
        if stored is None:
            now, before = result._served(model).utility, result._served(reference).utility
            change = widening(
                grouping, now, before, result._evidence.weights, result._evidence.min_group_size
            )
            rows = _blindness(result, reference) or rows
        elif entry is not None:
            earlier = stored.require(replace(entry, model=reference))
            if earlier.value.upper is None and not rows:
                rows = [
                    ("why", f"a group of {grouping} was too small when the baseline was saved"),
                    ("to settle it", "save a new baseline"),
                ]
            change = None if rows else entry.worsening(earlier)
        findings.append(_judge(result, model, grouping, "widening", change, threshold, rows))
    if stored is not None:
        reference = "the baseline" if reference == model else f"the baseline of {reference}"
    headlines = f"keeps its gaps within the allowance of {reference}", f"has a wider gap than {reference}"
    return _conclude(result, model, "gap regression", headlines, groupings, findings, threshold)


def group_entries(result: GroupResult) -> list[Entry]:
    """One entry for each model and grouping that has a gap."""
    entries = (_entry(result, model, grouping) for model, grouping in result._comparisons)
    return [entry for entry in entries if entry is not None]


def _entry(result: GroupResult, model: str, grouping: Grouping) -> Entry | None:
    comparison = result._comparison(model, grouping)
    if comparison.gap is None:
        return None
    tested = {name: group.users for name, group in comparison.groups.items() if group.users}
    parts = samples(grouping, result._served(model).utility)[:-1]
    return Entry(
        measure="gap",
        dataset=result.dataset,
        audit=f"utility by {grouping}",
        model=model,
        # A gap narrows when a group vanishes from the data, so the groups are part of what is compared.
        settings={**result._evidence.settings, "groups": sorted(tested)},
        value=comparison.gap,
        users=sum(tested.values()),
        evidence=array_digest(np.sort(part).round(6) for part in parts if len(part)),
    )


def _groupings(result: GroupResult, by: By) -> tuple[Grouping, ...]:
    if not isinstance(result, GroupResult):
        raise InputError(f"this assertion takes the result of group_audit, not a {type(result).__name__}.")
    return result._evidence.groupings if by is None else (result._grouping(by),)


def _blindness(result: GroupResult, model: str) -> list[tuple[str, str]]:
    """A model that does nothing has no gap, and neither has a broken adapter."""
    outcome = result._served(model)
    if not outcome.trial_utility.any():
        why = "finds no held-out item for anyone"
    elif outcome.all_tied:
        why = "gives all of a user's candidates the same score"
    else:
        return []
    return [
        ("why", f"{model} {why}, which is also how a broken adapter looks"),
        ("to settle it", "check that the model and the test data use the same user and item ids"),
    ]


def _obstacle(result: GroupResult, model: str, grouping: Grouping) -> list[tuple[str, str]]:
    """Why this grouping cannot pass, and what would settle it; empty if it can."""
    comparison, least = result._comparison(model, grouping), max(result._evidence.min_group_size, 2)
    if blind := _blindness(result, model):
        return blind
    if comparison.too_small:
        sizes = [f"{name} has {comparison.groups[name].users}" for name in comparison.too_small]
        more = f", and {len(sizes) - _MOST_NAMED} more" if len(sizes) > _MOST_NAMED else ""
        coarser = f"gate on one attribute at a time (by={grouping.by[0]!r})"
        otherwise = coarser if len(grouping.by) > 1 else "merge them with other groups"
        return [
            ("why", f"groups are too small to judge: {', '.join(sizes[:_MOST_NAMED])}{more}"),
            ("to settle it", f"test at least {least} users in each, or {otherwise}"),
        ]
    if comparison.gap is None:
        found = f"only one group, {comparison.large[0]}" if comparison.large else "no group"
        return [
            ("why", f"the tested users form {found}, so there is nothing to compare"),
            ("to settle it", f"check the users' {grouping}, and test users from at least two groups"),
        ]
    return []


def _ends(result: GroupResult, comparison: Comparison, names: list[str]) -> list[tuple[str, str]]:
    order = sorted(names, key=lambda name: comparison.groups[name].mean.estimate)
    return [
        (label, f"{name}: {result.metric} {group.mean}, {group.users:,} tested")
        for label, name in (("served worst", order[0]), ("served best", order[-1]))
        for group in [comparison.groups[name]]
    ]


def _judge(
    result: GroupResult,
    model: str,
    grouping: Grouping,
    measure: str,
    value: Estimate | None,
    threshold: float,
    obstacle: list[tuple[str, str]] | None = None,
) -> _Finding:
    """`value` covers the large groups. Those can show that a gap is too wide, but never that it is not."""
    comparison, label = result._comparison(model, grouping), f"{measure} by {grouping}"
    obstacle = obstacle or _obstacle(result, model, grouping)
    verdict: Verdict = "inconclusive" if value is None else judge_at_most(value, threshold)
    unknown = comparison.unknown.users
    counted = [("in no group", f"{unknown:,} of the tested users")] if unknown else []
    proven = verdict == "fail" and measure == "gap" and not _blindness(result, model)
    if value is None or (obstacle and not proven):
        gap = comparison.gap
        rows = [(f"gap by {grouping}", "none can be measured" if gap is None else str(gap))]
        if gap is not None:
            rows += _ends(result, comparison, [name for name, g in comparison.groups.items() if g.users])
        return _Finding("inconclusive", gap if measure == "gap" else None, rows + obstacle + counted)
    spec = number_format(value, threshold)
    rows = [(label, f"{value:{spec}}, allowed {threshold:{spec}}")]
    if verdict != "pass":
        rows += _ends(result, comparison, comparison.large)
    elif measure == "gap" and all(comparison.groups[g].mean.estimate <= threshold for g in comparison.large):
        rows.append(("note", "no group's mean exceeds the allowance, so no gap could; consider a lower one"))
    if obstacle:
        rows.append(("not judged", obstacle[0][1]))
    if verdict == "inconclusive":
        advice = users_needed(value, threshold, len(result._evidence.tested))
        rows += [("why", "the 95% interval includes the threshold"), ("to settle it", advice)]
    return _Finding(verdict, value, rows + counted)


def _conclude(
    result: GroupResult,
    model: str,
    name: str,
    headlines: tuple[str, str],
    groupings: tuple[Grouping, ...],
    findings: list[_Finding],
    threshold: float,
) -> Check:
    """One check for all the groupings, with the worst first."""
    findings = sorted(
        findings, key=lambda f: (_SEVERITY.index(f.verdict), f.value.estimate if f.value else 0), reverse=True
    )
    worst = findings[0]
    protocol = "" if result.protocol == "given" else f", {result.protocol} protocol"
    by = str(groupings[0]) if len(groupings) == 1 else f"{', '.join(groupings[-1].by)} and their intersection"
    scope = f"by {by} ({result.metric}{protocol})"
    headline = {"pass": f"{model} {headlines[0]}", "fail": f"{model} {headlines[1]}"}.get(
        worst.verdict, f"inconclusive whether {model} {headlines[0]}"
    )
    rows = [row for finding in findings for row in finding.rows]
    rows.append(("overall", f"{result.metric} {result.overall(model)}"))
    if left_out := spelled_counts(result.counts):
        rows.append(("left out", left_out))
    return Check(
        f"{name} of {model} {scope}",
        worst.verdict,
        explain(f"{headline} {scope}", rows),
        model=model,
        value=worst.value,
        threshold=threshold,
        subject=result,
    )
