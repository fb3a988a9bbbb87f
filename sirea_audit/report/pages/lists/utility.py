"""Utility by demographic group (Ekstrand et al., 2018: "Cool Kids")."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal

from sirea_audit.measures.audit import Description
from sirea_audit.metrics.names import metric_name
from sirea_audit.report.drawing.blocks import (
    Block,
    Details,
    Exhibit,
    PValue,
    Rows,
    Section,
    count,
    estimate,
    plural,
)
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.names import grouping_name, is_control
from sirea_audit.report.pages.by_group import TableNotes, by_model_and_group
from sirea_audit.report.pages.lists import exposure, users
from sirea_audit.report.records.by_group import group_rows
from sirea_audit.report.records.keys import Records
from sirea_audit.report.records.lists import AuditRecord
from sirea_audit.runtime.collections import grouped
from sirea_audit.stored import placed_at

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


def introduction(audit: Description) -> str:
    return (
        f"{plural(audit.users or 0, 'user')}, tested "
        f"{_PROTOCOLS.get(str(audit.settings.get('protocol')), '')}. Each list is scored against items held "
        "out from the user's history. Cool Kids is Ekstrand et al. (2018), whose figures these follow."
    )


def table_notes(audit: Description) -> TableNotes:
    protocol = str(audit.settings.get("protocol"))
    return TableNotes(
        "Pairs" if protocol == "u1r" else "",
        f"Each group's mean over {'pairs' if protocol == 'u1r' else 'users'}; further right is better "
        "served. The axis need not start at 0.",
        "Satisfaction: the held-out items are only what people happened to find and record.",
        f"(Cool Kids {_FIGURES.get(protocol, 'Fig. 3 and 4')})",
    )


def details(stored: Records, audit: Description) -> Iterator[Block]:
    audits = placed_at(audit.anchor, stored.get("group_audits", []))
    populations = placed_at(audit.anchor, stored.get("group_populations", []))
    exposures = placed_at(audit.anchor, stored.get("group_exposure", []))
    singles = grouped((record for record in audits if len(record["by"]) == 1), lambda record: record["by"][0])
    for run in placed_at(audit.anchor, stored.get("group_runs", [])):
        profile = [users.profile_fit(run), *(_brief(records, "corrected") for records in singles.values())]
        population = users.population(run, populations, singles)
        yield Details("Who the users are: sizes, activity and retention", population)
        yield Details("Is the gap explained by profile size?", profile)
        yield Details(
            "The same by mean reciprocal rank", [_brief(records, "mrr") for records in singles.values()]
        )
        yield Details("Popularity and exposure of items", exposure.exposure(exposures, singles))
        yield Details("Errors in predicted ratings", list(map(exposure.rating_errors, singles.values())))
        yield Details("Rank tests, and each split by itself", [_rank_tests(audits), _repeats(audits)])
        if run["unavailable"]:
            reasons = (f"{view.replace('_', ' ')} ({why})" for view, why in run["unavailable"].items())
            yield f"Not shown: {'; '.join(reasons)}."


def _rank_tests(audits: Sequence[AuditRecord]) -> Exhibit:
    rows: Rows = [
        [grouping_name(audit["by"]), audit["model"], PValue(audit["p_value"]), PValue(audit["p_adjusted"])]
        for audit in audits
    ]
    reading = (
        "Kruskal and Wallis's test of any difference, and the same adjusted for all of this audit's tests."
    )
    return Exhibit("Rank tests", ["By", "Model", "p", "Adjusted p"], rows, reading=reading)


def _brief(audits: Sequence[AuditRecord], view: Literal["mrr", "corrected"]) -> Exhibit:
    """The audit again on another measure: `mrr`, or the utility `corrected` for profile size."""
    by, (label, source, reading, limit) = grouping_name(audits[0]["by"]), _BRIEFS[view]
    label, rows = label.format(metric_name(audits[0]["metric"])), Rows()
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


def across_protocols(stored: Records) -> Iterator[Section]:
    audits = stored.get("group_audits", [])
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
    by_model = {model: [audits.get(model) for audits in protocols.values()] for model in models}
    gaps = {
        model: [estimate(record and record["gap"]) for record in records]
        for model, records in by_model.items()
    }
    rows: Rows = [
        [a["model"], a["protocol"], a["overall"], a["gap"], a["worst"] or "", PValue(a["p_value"])]
        for a in filter(None, chain(*by_model.values()))
    ]
    label = f"Highest {metric_name(metric)} less lowest"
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
