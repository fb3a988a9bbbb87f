"""Charts of one figure by model and group."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from sirea_audit.drawing.blocks import Chart, Number, estimate
from sirea_audit.drawing.charts.axes import covering
from sirea_audit.drawing.charts.canvas import MARKERS
from sirea_audit.drawing.charts.intervals import Row, interval_chart
from sirea_audit.groups.record import Mean, Table

UNKNOWN = "(unknown)"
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


def bar_chart(title: str, label: str, values: Mapping[str, Number], *, percent: bool = False) -> Chart:
    axis = covering(label, values.values(), from_zero=True, percent=percent)
    return interval_chart(title, [Row(name, [value]) for name, value in values.items()], axis, bars=True)


def by_model_and_group(title: str, label: str, tables: Mapping[str, Table[MeanRow]]) -> list[Chart]:
    """A few groups share one panel, with a row a model. Many get a panel a model, on a common axis."""
    values = {
        model: {name: estimate(row) for name, row in group_rows(table) if row["estimate"] is not None}
        for model, table in tables.items()
    }
    rows_of_all: list[Mean] = [row for table in tables.values() for _, row in group_rows(table)]
    # A tiny group's interval would flatten all the others, so it may run off the axis.
    axis = covering(
        label, (estimate(r) if r.get("users", FEW_USERS) >= FEW_USERS else r["estimate"] for r in rows_of_all)
    )
    names = list(dict.fromkeys(name for groups in values.values() for name in groups))
    if not names:
        return []
    if len(names) <= MOST_SERIES and len(values) > 1:
        rows = [
            Row(model, [groups.get(name, Number(None)) for name in names]) for model, groups in values.items()
        ]
        return [interval_chart(title, rows, axis, series=list(zip(names, MARKERS, strict=False)))]
    omitted = f" (one of {len(values):,} models)" if len(values) > MOST_MODELS else ""
    return [
        interval_chart(
            f"{model}: {title}{omitted}", [Row(name, [value]) for name, value in groups.items()], axis
        )
        for model, groups in list(values.items())[:MOST_MODELS]
    ]
