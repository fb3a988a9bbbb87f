"""Utility by demographic group (Ekstrand et al., 2018: "Cool Kids")."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, TypedDict

from sirea_audit.measures.spec import Measurement
from sirea_audit.report.drawing.blocks import (
    Block,
    Chapter,
    Details,
    Exhibit,
    Number,
    PValue,
    Rows,
    Section,
    count,
    estimate,
    plural,
)
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.checks import controls, model_marks, needs_attention, threshold_rule
from sirea_audit.report.drawing.names import grouping_name, is_control, measure_name
from sirea_audit.report.pages.groups import exposure, users
from sirea_audit.report.pages.groups.charts import by_model_and_group, group_rows
from sirea_audit.report.records.lists import AuditRecord, ExposureRecord, PopulationRecord, RunRecord
from sirea_audit.report.run import Run
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped

_PROTOCOLS = {
    "given": "on the data set's own split",
    "users": "by holding out items of each user in turn",
    "balanced": "on a sample, for training too, with as many users in each group of the first attribute",
    "u1r": "by holding out users of each item, a pair at a time, so that popularity earns no reward",
}
_FIGURES = {"balanced": "Fig. 7", "u1r": "Fig. 9"}
_BRIEFS = {
    "mrr": (
        "MRR",
        "Fig. 11 and 12",
        "The mean of 1 over the rank of the first held-out item.",
        "Anything about the rest of the list.",
    ),
    "corrected": (
        "Corrected {}",
        "Fig. 6",
        "Utility less what a user's profile size predicts. A gap that stays is not due to that alone.",
        "The effect of anything else in which the groups differ.",
    ),
}


class Stored(TypedDict, total=False):
    group_runs: list[RunRecord]
    group_audits: list[AuditRecord]
    group_populations: list[PopulationRecord]
    group_exposure: list[ExposureRecord]


def chapters(run: Run, stored: Stored) -> Iterator[Chapter]:
    introduction = (
        "Each model's lists are scored against items held out from each user's history, and averaged by "
        "group. The gap runs from the group with the highest mean to the one with the lowest. This catches "
        "what a flip cannot: a model that never reads an attribute can still serve a group worse. Cool "
        "Kids is Ekstrand et al. (2018), whose figures these follow."
    )
    runs = [(is_control(each), _run(stored, each, run)) for each in stored.get("group_runs", [])]
    sections = [section for control, section in runs if not control]
    blocks: list[Block] = [introduction, *sections, *_across_protocols(stored.get("group_audits", []))]
    yield Chapter(40, "Groups", Section("groups", "Are some groups served worse than others?", blocks))
    yield controls(81, [section for control, section in runs if control])


def _run(stored: Stored, run: RunRecord, whole: Run) -> Section:
    checks = [check for check in whole.checks_of(run["anchor"]) if check.measure in ("gap", "ratio")]
    found = [each for each in whole.measurements if each.anchor == run["anchor"]]
    audits = [each for each in stored.get("group_audits", []) if each["anchor"] == run["anchor"]]
    populations = [each for each in stored.get("group_populations", []) if each["anchor"] == run["anchor"]]
    exposures = [each for each in stored.get("group_exposure", []) if each["anchor"] == run["anchor"]]
    groupings = grouped(audits, lambda audit: grouping_name(audit["by"]))
    singles = {by: its for by, its in groupings.items() if len(its[0]["by"]) == 1}
    failing = needs_attention(checks)
    prominent = failing or run is stored["group_runs"][0]
    blocks: list[Block] = [f"{plural(run['users'], 'user')}, tested {_PROTOCOLS[run['protocol']]}."]
    for by, its in groupings.items():
        gaps, utility = _gaps(its, checks, found), _utility(its)
        if by in singles:
            blocks += [gaps, Details(f"Each group of {by}", [utility], opened=prominent)]
        else:
            blocks.append(Details(f"The intersection: {by}", [gaps, utility], opened=failing))
    profile = [users.profile_fit(run), *(_brief(its, "corrected") for its in singles.values())]
    blocks += [
        Details(
            "Who the users are: sizes, activity and retention", users.population(run, populations, singles)
        ),
        Details("Is the gap explained by profile size?", profile),
        Details("The same by mean reciprocal rank", [_brief(its, "mrr") for its in singles.values()]),
        Details("Popularity and exposure of items", exposure.exposure(exposures, singles)),
        Details("Errors in predicted ratings", [exposure.rating_errors(its) for its in singles.values()]),
        Details("Each split by itself", [_repeats(audits)]),
    ]
    if run["unavailable"]:
        reasons = (f"{view.replace('_', ' ')} ({why})" for view, why in run["unavailable"].items())
        blocks.append(f"Not shown: {'; '.join(reasons)}.")
    return Section(run["anchor"], run["title"], blocks)


def _gaps(audits: Sequence[AuditRecord], checks: Sequence[Check], found: Sequence[Measurement]) -> Exhibit:
    figures = {(each.model, each.measure): each for each in found if list(each.by) == audits[0]["by"]}
    by, metric = grouping_name(audits[0]["by"]), measure_name(audits[0]["metric"])
    checks = [check for check in checks if tuple(audits[0]["by"]) in check.by]
    marks, rules = model_marks(checks), threshold_rule(checks, "group gap")
    too_small, rows, gaps = audits[0]["too_small"], Rows(), {}
    for audit in audits:
        model, gap, large = audit["model"], audit["gap"], audit["gap_among_large"] if too_small else None
        gaps[model] = [estimate(gap), estimate(large)][: 1 + bool(too_small)]
        equal = figures[model, "gap"].beside.get("At equal activity") if (model, "gap") in figures else None
        ratio = figures[model, "ratio"].value if (model, "ratio") in figures else None
        rows.append([model, marks.get(model, ""), audit["overall"]["estimate"], gap, large, equal, ratio])
        rows[-1] += [
            audit["worst"] or "",
            audit["best"] or "",
            *map(PValue, (audit["p_value"], audit["p_adjusted"])),
        ]
    checked = "Checks, over all groupings" if any(len(check.by) > 1 for check in checks) else "Checks"
    columns = ["Model", checked, "Overall", "Gap (95%)", "Large groups only", "At equal activity", "Ratio"]
    title, label = f"Gap by {by}, on {audits[0]['dataset']}", f"Highest {metric} less lowest"
    series = ["All groups", "Large groups only"] if too_small else [""]
    measured = any(gap.value is not None for gap, *_ in gaps.values())
    return Exhibit(
        f"Gaps by {by}",
        [*columns, "Lowest", "Highest", "p", "Adjusted p"],
        rows,
        [interval_chart(title, gaps, label, series, rules=rules, including=[0])] * measured,
        "An interval that starts at 0 leaves open whether the means differ; there is none while a group is "
        "too small. p is Kruskal and Wallis's, which tests ranks and not means, and is adjusted for all of "
        "this audit's tests. At equal activity, all groups get the same mix of light and heavy users.",
        "Why a gap exists, or that a small one is good: a model can serve every group badly.",
    ).without_empty_columns()


def _utility(audits: Sequence[AuditRecord]) -> Exhibit:
    by, metric = grouping_name(audits[0]["by"]), measure_name(audits[0]["metric"])
    rows: Rows = [
        [audit["model"], name, count(row.get("users")), row, row.get("by_user"), *served]
        for audit in audits
        for name, row in group_rows(audit)
        for served in [(Number(row["coverage"], ".1%"), "too small" * row["too_small"])]
    ]
    unit = "pairs" if audits[0]["protocol"] == "u1r" else "users"
    return Exhibit(
        f"{metric} by {by} (Cool Kids {_FIGURES.get(audits[0]['protocol'], 'Fig. 3 and 4')})",
        ["Model", "Group", "Users", f"{metric} (95%)", "Mean over users", "Got a list", "Note"],
        rows,
        by_model_and_group(f"{metric} by {by}", metric, {audit["model"]: audit for audit in audits}),
        f"Each group's mean over {unit}; further right is better served. The axis need not start at 0.",
        "Satisfaction: the held-out items are only what people happened to find and record.",
    ).without_empty_columns()


def _brief(audits: Sequence[AuditRecord], view: Literal["mrr", "corrected"]) -> Exhibit:
    """The audit again on another measure: `mrr`, or the utility `corrected` for profile size."""
    by, (label, source, reading, limit) = grouping_name(audits[0]["by"]), _BRIEFS[view]
    label, rows = label.format(measure_name(audits[0]["metric"])), Rows()
    tables = {audit["model"]: brief for audit in audits if (brief := audit[view])}
    for model, table in tables.items():
        rows += [[model, name, row, ""] for name, row in group_rows(table)]
        rows.append([model, "(largest gap)", table["gap"], PValue(table["p_value"])])
    caption, columns = f"{label} by {by} (Cool Kids {source})", ["Model", "Group", f"{label} (95%)", "p"]
    return Exhibit(
        caption, columns, rows, by_model_and_group(f"{label} by {by}", label, tables), reading, limit
    )


def _repeats(audits: Sequence[AuditRecord]) -> Exhibit:
    rows: Rows = [
        [grouping_name(audit["by"]), audit["model"], count(number), split["gap"], PValue(split["p_value"])]
        for audit in audits
        for number, split in enumerate(audit["repeats"], start=1)
    ]
    reading = "A p-value that swings from split to split is no ground for a decision."
    return Exhibit("Gaps on each split", ["By", "Model", "Split", "Gap (95%)", "p"], rows, reading=reading)


def _across_protocols(audits: Sequence[AuditRecord]) -> Iterator[Section]:
    alike: dict[tuple[str, str, str], dict[str, dict[str, AuditRecord]]] = defaultdict(dict)
    for audit in audits:
        by = grouping_name(audit["by"])
        if len(audit["by"]) == 1 and not is_control(audit) and audit["settings"].get("balanced_by", by) == by:
            models = alike[audit["dataset"], audit["metric"], by].setdefault(audit["protocol"], {})
            models.setdefault(audit["model"], audit)
    exhibits = [_protocols(*key, protocols) for key, protocols in alike.items() if len(protocols) > 1]
    if exhibits:
        yield Section("protocols", "Does the gap depend on how the data are split?", exhibits)


def _protocols(dataset: str, metric: str, by: str, protocols: dict[str, dict[str, AuditRecord]]) -> Exhibit:
    models = dict.fromkeys(model for audits in protocols.values() for model in audits)
    found = {model: [audits.get(model) for audits in protocols.values()] for model in models}
    gaps = {model: [estimate(a["gap"] if a else None) for a in its] for model, its in found.items()}
    rows: Rows = [
        [a["model"], a["protocol"], a["overall"], a["gap"], a["worst"] or "", PValue(a["p_value"])]
        for a in filter(None, chain(*found.values()))
    ]
    label = f"Highest {measure_name(metric)} less lowest"
    return Exhibit(
        f"Gaps by {by} under each protocol, on {dataset} (Cool Kids Table 2)",
        ["Model", "Protocol", "Overall (95%)", "Gap (95%)", "Lowest", "p"],
        rows,
        [interval_chart(f"Gap by {by}, on {dataset}", gaps, label, protocols, including=[0])],
        "A gap that stays on balanced data is not due to group sizes alone; one that stays under U1R is "
        "not due to popular items alone.",
        "That a gap has closed, from a larger p: balanced data have fewer users. U1R's utilities are on "
        "another scale.",
    )
