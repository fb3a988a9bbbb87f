"""The part of the page on what is shown: shares by category and group, and leakage."""

from collections.abc import Sequence
from itertools import chain

from sirea_audit.report.drawing.blocks import (
    Block,
    Details,
    Exhibit,
    Number,
    Rows,
    Section,
    estimate,
)
from sirea_audit.report.drawing.charts.axes import covering
from sirea_audit.report.drawing.charts.canvas import MARKERS
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.checks import needs_attention
from sirea_audit.report.drawing.names import grouping_name
from sirea_audit.report.pages.measures import measure_exhibits
from sirea_audit.report.records.shares import Share, SharesRecord
from sirea_audit.report.run import Run
from sirea_audit.rules.check import Check
from sirea_audit.stored import placed_at

#: The keys of the measures that this chapter shows, in place of their audit's own.
MEASURES_OF_SHOWN = ("exposure", "leakage")


def chapter(run: Run) -> Section:
    sections = []
    for audit in run.audits:
        checks = [check for check in run.checks_of(audit.anchor) if check.measure in MEASURES_OF_SHOWN]
        measurements = [one for one in run.measurements_of(audit.anchor) if one.measure in MEASURES_OF_SHOWN]
        records = placed_at(audit.anchor, run.records.get("shares", []))
        blocks: list[Block] = [*measure_exhibits(audit, measurements, checks)]
        blocks += _shares_by_model(records, checks)
        if blocks:
            sections.append(Section(f"{audit.anchor}-shown", audit.title, blocks, checks=checks))
    introduction = (
        "A list can be as accurate for one group as for another, and still keep a kind of item from it. "
        "These figures look at the lists themselves."
    )
    return Section("shown", "What is each group shown?", [introduction, *sections])


def _shares_by_model(records: Sequence[SharesRecord], checks: Sequence[Check]) -> list[Details]:
    """Those of a check that did not pass come first, and only they are open. With none, the first is."""
    missed = {
        (check.model, check.by[0])
        for check in checks
        if check.measure == "exposure" and needs_attention([check])
    }
    folds = []
    for record in records:
        by = f" by {grouping_name(record['by'])}" if record["by"] else ""
        opened = (record["model"], tuple(record["by"])) in missed if missed else record is records[0]
        title = f"{record['model']}: shares of {record['column']}{by}"
        folds.append(Details(title, [_shares(record)], opened=opened))
    return sorted(folds, key=lambda fold: not fold.opened)


def _shares(record: SharesRecord) -> Exhibit:
    shares, label = record["shares"], "as {}" if record["flipped"] else "{}"
    groups = list(dict.fromkeys(group for row in shares.values() for group in row))[: len(MARKERS)]
    rows: Rows = [
        [category, label.format(group), _shown(cell), _chosen(cell), estimate(cell["exposure"], ".2f")]
        for category, row in shares.items()
        for group, cell in row.items()
    ]
    lists, past = (
        {name: [number(row[g]) if g in row else Number(None) for g in groups] for name, row in shares.items()}
        for number in (_shown, _chosen)
    )
    axis = covering("Share", chain(*lists.values(), *past.values()), from_zero=True, percent=True)
    views = (f"What {record['model']} shows", lists, label), ("What the groups chose in training", past, "{}")
    panels = [
        interval_chart(title, drawn, axis, map(name.format, groups))
        for title, drawn, name in views
        if any(value.value is not None for value in chain(*drawn.values()))
    ]
    cut = [
        f" Here are {kept:,} of the {total:,} {what}, the most unequal first."
        for kept, total, what in (
            (len(shares), record["categories"], "categories"),
            (len(groups), record["groups"], "groups"),
        )
        if kept < total
    ]
    exposure = f"Exposure against {record['reference']} (95%)"
    who = (
        "the same users' lists, with the attribute set to each value"
        if record["flipped"]
        else "each group's lists"
    )
    return Exhibit(
        f"Shares of {record['column']} with {record['model']}",
        ["Category", "Group", "Share of the lists (95%)", "Of the history", exposure],
        rows,
        panels,
        f"The share of {who}. An item counts in each of its categories, and the intervals allow for "
        f"their number.{''.join(cut)}",
    ).without_empty_columns()


def _shown(cell: Share) -> Number:
    return estimate(cell["share"], ".1%")


def _chosen(cell: Share) -> Number:
    return Number(cell["history"], ".1%")
