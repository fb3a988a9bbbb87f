"""The one by-group table, as `results.json` stores it. The kinds' own tables of groups are views of it."""

from collections.abc import Iterator
from typing import Any, Generic, NotRequired, TypedDict, TypeVar

import pandas as pd

from sirea_audit.outcomes.grouping import UNKNOWN
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stored import Count, Figure, Placed, StoredEstimate

AnyRow = TypeVar("AnyRow")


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
                table = stored_table(outcomes.by_group(model, grouping), grouping.names)
                yield {"model": model, "by": grouping.by, **outcome, **table}


def stored_table(table: pd.DataFrame, names: tuple[str, ...]) -> dict[str, Any]:
    """A frame with a row a group, and perhaps a last one for the users in none, as a `GroupTable`."""
    rows = table.to_dict("records")
    return {
        "groups": dict(zip(names, rows, strict=False)),
        "unknown": rows[-1] if rows[len(names) :] else None,
    }


def group_rows(table: GroupTable[AnyRow]) -> Iterator[tuple[str, AnyRow]]:
    """A stored table's groups, and last the users who are in none."""
    yield from table["groups"].items()
    if table["unknown"] is not None:
        yield UNKNOWN, table["unknown"]
