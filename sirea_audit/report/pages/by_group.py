"""The table and the charts of one figure by model and group."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from sirea_audit.report.drawing.blocks import Chart, Exhibit, Number, Rows, count, estimate
from sirea_audit.report.drawing.charts.axes import covering
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.names import grouping_name
from sirea_audit.report.records.by_group import ByGroupRecord, GroupTable, MeanRow, group_rows

MOST_MODELS = 12
MOST_SERIES = 3
FEW_USERS = 20

AnyMean = TypeVar("AnyMean", bound=MeanRow)


class TableNotes(NamedTuple):
    """What a source adds to its by-group table: the heading of its `rows`, and the words around it."""

    rows: str
    reading: str
    cannot_show: str = ""
    #: Follows the caption.
    credit: str = ""


def by_group_exhibit(records: Sequence[ByGroupRecord], notes: TableNotes) -> Exhibit:
    """`records` are one audit's under one grouping, one for each model."""
    outcome = records[0]["outcome"]
    # nDCG keeps its small n.
    heading = outcome if outcome[:2] != outcome[:2].lower() else outcome[:1].upper() + outcome[1:]
    number_format = ".2%" if records[0]["unit"] == "%" else ".3f"
    rows: Rows = [
        [
            record["model"],
            name,
            count(row.get("users")),
            count(row.get("rows")) if notes.rows else "",
            estimate(row, number_format),
            Number(row.get("shift"), "+.3f", (row.get("shift_lower"), row.get("shift_upper"))),
            Number(row.get("coverage"), ".1%"),
            "too small" if row.get("too_small") else "",
        ]
        for record in records
        for name, row in group_rows(record)
        if row.get("members", 1)
    ]
    title = f"{heading} by {grouping_name(records[0]['by']) or 'the users’ own group'}"
    columns = ["Model", "Group", "Users", notes.rows, f"{heading} (95%)", "Shift in the output (95%)"]
    charts = by_model_and_group(
        title, heading, {record["model"]: record for record in records}, number_format
    )
    return Exhibit(
        f"{title} {notes.credit}".strip(),
        [*columns, "Got a list", "Note"],
        rows,
        charts if records[0]["by"] else [],
        notes.reading,
        notes.cannot_show,
    ).without_empty_columns()


def bar_chart(title: str, label: str, values: Mapping[str, Number]) -> Chart:
    return interval_chart(
        title, {name: [value] for name, value in values.items()}, label, bars=True, including=[0]
    )


def by_model_and_group(
    title: str, label: str, tables: Mapping[str, GroupTable[AnyMean]], number_format: str = ".3f"
) -> list[Chart]:
    """A few groups share one panel, with a row a model. Many get a panel a model, on a common axis."""
    values = {
        model: {
            name: [estimate(row, number_format)]
            for name, row in group_rows(table)
            if row["estimate"] is not None
        }
        for model, table in tables.items()
    }
    names = dict.fromkeys(name for groups in values.values() for name in groups)
    if not names:
        return []
    means: list[MeanRow] = [row for table in tables.values() for _, row in group_rows(table)]
    # A tiny group's interval would flatten all the others, so it may run off the axis.
    ends = (estimate(row) if row.get("users", FEW_USERS) >= FEW_USERS else row["estimate"] for row in means)
    is_rate = number_format.endswith("%")
    axis = covering(label, ends, from_zero=is_rate, percent=is_rate)
    if len(names) <= MOST_SERIES and len(values) > 1:
        rows = {
            model: [groups.get(name, [Number(None)])[0] for name in names] for model, groups in values.items()
        }
        return [interval_chart(title, rows, axis, names)]
    if len(values) > MOST_MODELS:
        title += f" (one of {len(values):,} models)"
    return [interval_chart(f"{model}: {title}", values[model], axis) for model in list(values)[:MOST_MODELS]]
