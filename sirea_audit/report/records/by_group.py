"""The one by-group table, as `results.json` stores it. The kinds' own tables of groups are views of it."""

from collections.abc import Iterator
from typing import Any, Generic, NotRequired, TypedDict, TypeVar

import pandas as pd

from sirea_audit.outcomes.grouping import UNKNOWN, Grouping, is_unnamed
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stored import Count, Figure, Placed, StoredEstimate

AnyRow = TypeVar("AnyRow")

_SIZES = ("members", "users", "rows", "pairs")


class GroupTable(TypedDict, Generic[AnyRow]):
    """The groups in their natural order. `unknown` is the users whose attribute is missing."""

    groups: dict[str, AnyRow]
    unknown: AnyRow | None


class MeanRow(StoredEstimate):
    users: NotRequired[Count]


class GroupRow(MeanRow):
    """`members` are in the data, and `users` of them were tested, on `rows` lists, impressions or instances.

    `coverage` is the share who got a list, and `shift` what a flip does to the group's output.
    """

    members: NotRequired[Count]
    rows: NotRequired[Count]
    coverage: NotRequired[Figure]
    too_small: NotRequired[bool]
    shift: NotRequired[float | None]
    shift_lower: NotRequired[float | None]
    shift_upper: NotRequired[float | None]


class ByGroupRecord(Placed, GroupTable[GroupRow]):
    """One model under one grouping. With the `unit` "%", the `outcome` is shown as a percentage."""

    model: str
    by: list[str]
    outcome: str
    unit: str


def by_group_records(outcomes: UserOutcomes) -> Iterator[dict[str, Any]]:
    outcome = {"outcome": outcomes.outcome.name, "unit": outcomes.outcome.unit}
    for grouping in outcomes.groupings:
        for model, column in outcomes.models.items():
            if column.tested.any():
                table = stored_table(outcomes.by_group(model, grouping), grouping, outcomes.min_group_size)
                yield {"model": model, "by": grouping.by, **outcome, **table}


def stored_table(table: pd.DataFrame, grouping: Grouping, least: int) -> dict[str, Any]:
    """A frame with a row a group, and perhaps a last one for the users in none, as a `GroupTable`.

    Every table of groups of users is stored through here. A row of under `least` users keeps only its sizes,
    or goes if the table cannot mark it as `too_small`. A group that has no name is only counted.
    """
    columns = list(table.columns)
    cells = table.to_numpy(dtype=object).tolist()
    rows = [_publishable(dict(zip(columns, row, strict=True)), least) for row in cells]
    groups = zip(grouping.names, rows, strict=False)
    return {
        "groups": {name: row for name, row in groups if row is not None and not is_unnamed(name)},
        "unknown": rows[-1] if len(rows) > len(grouping.names) else None,
        "unnamed_groups": grouping.unnamed_groups,
    }


def _publishable(row: dict[Any, Any], least: int) -> dict[str, Any] | None:
    if row["users"] >= max(least, 2):
        return row
    if "too_small" not in row:
        return None
    return {key: value if key in _SIZES else None for key, value in row.items()} | {"too_small": True}


def group_rows(table: GroupTable[AnyRow]) -> Iterator[tuple[str, AnyRow]]:
    """A stored table's groups, and last the users who are in none."""
    yield from table["groups"].items()
    if table["unknown"] is not None:
        yield UNKNOWN, table["unknown"]
