"""Charts of one figure by model and group."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from sirea_audit.outcomes.grouping import UNKNOWN
from sirea_audit.report.drawing.blocks import Chart, Number, estimate
from sirea_audit.report.drawing.charts.axes import covering
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.records.lists import Mean, Table

MOST_MODELS = 12
MOST_SERIES = 3
FEW_USERS = 20

AnyRow = TypeVar("AnyRow")
MeanRow = TypeVar("MeanRow", bound=Mean)


def group_rows(table: Table[AnyRow]) -> Iterator[tuple[str, AnyRow]]:
    """A stored table's groups, and last the users who are in none."""
    yield from table["groups"].items()
    if table["unknown"] is not None:
        yield UNKNOWN, table["unknown"]


def bar_chart(title: str, label: str, values: Mapping[str, Number]) -> Chart:
    return interval_chart(
        title, {name: [value] for name, value in values.items()}, label, bars=True, including=[0]
    )


def by_model_and_group(title: str, label: str, tables: Mapping[str, Table[MeanRow]]) -> list[Chart]:
    """A few groups share one panel, with a row a model. Many get a panel a model, on a common axis."""
    values = {
        model: {name: [estimate(row)] for name, row in group_rows(table) if row["estimate"] is not None}
        for model, table in tables.items()
    }
    means: list[Mean] = [row for table in tables.values() for _, row in group_rows(table)]
    # A tiny group's interval would flatten all the others, so it may run off the axis.
    ends = (estimate(row) if row.get("users", FEW_USERS) >= FEW_USERS else row["estimate"] for row in means)
    axis, names = covering(label, ends), dict.fromkeys(name for groups in values.values() for name in groups)
    if not names:
        return []
    if len(names) <= MOST_SERIES and len(values) > 1:
        rows = {model: [its.get(name, [Number(None)])[0] for name in names] for model, its in values.items()}
        return [interval_chart(title, rows, axis, names)]
    title += f" (one of {len(values):,} models)" * (len(values) > MOST_MODELS)
    return [interval_chart(f"{model}: {title}", values[model], axis) for model in list(values)[:MOST_MODELS]]
