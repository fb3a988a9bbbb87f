"""All that is settled before a log is tallied: its layout, its users, its items and the plan."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from sirea_audit.arrays import IntArray
from sirea_audit.data.attributes import find_attribute, read_users
from sirea_audit.data.categories import Categories
from sirea_audit.data.estimated import Estimated, listed
from sirea_audit.data.frames import ArrowStream
from sirea_audit.data.interactions import read_items
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.columnar import to_column
from sirea_audit.data.reading.nesting import leaf
from sirea_audit.data.reading.numbers import numbers_in
from sirea_audit.data.reading.parts import live_parts
from sirea_audit.data.reading.source import unchunked
from sirea_audit.data.tables import Columns, Table, TableSource
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.grouping import Grouping, attributes_of, groupings
from sirea_audit.outcomes.log import experiment
from sirea_audit.outcomes.log.attributes import users_in_log
from sirea_audit.outcomes.log.counts import count_patterns, with_weight
from sirea_audit.outcomes.log.events import find_events
from sirea_audit.outcomes.log.impressions import TallyPlan, top_position
from sirea_audit.outcomes.log.layout import NONE, find_column, find_layout
from sirea_audit.outcomes.log.request import LogRequest
from sirea_audit.outcomes.log.scan import Log
from sirea_audit.outcomes.providers import read_providers

#: Beside one of the first two, a bare `date` may be the day of the export, or of the user's sign-up.
_TIME_NAMES = (
    "(event|impression)(time|timestamp|ts|at)",
    "(event|impression)date",
    "timestamp",
    "(request|shown|served|created)(time|timestamp|ts|date|at)|day|dt|ds",
)


@dataclass(frozen=True, eq=False)
class Inputs:
    log: Log
    plan: TallyPlan
    people: Table
    groupings: tuple[Grouping, ...]
    items: Table | None
    #: Columns of the users table that may hold arms, and how many users have each value.
    suspects: dict[str, Counter[str]]
    #: Remarks on the log.
    notes: Notes


def open_inputs(request: LogRequest) -> Inputs:
    log, head = _open(request)
    log, events = find_events(log, head)
    if events.remark is not None:
        head.notes.add(f"{events.remark} --weight none (weight=) counts each row once.")
    people = _people(request, log, head)
    divisions = groupings(people.frame, request.by)
    items, categories = _items(request)
    providers = None
    if items is not None and request.providers is not None:
        providers = read_providers(items.frame, request.providers, pd.Index(items.frame["item_id"]))

    arm = request.arm_column
    arm_in_log = None if arm is None else find_column(log.layout.columns, arm)
    suspects: list[str] = []
    user_suspects = {}
    if request.arm != NONE:
        used = [*attributes_of(divisions), log.layout.outcome.column, "user_id", "item_id"]
        suspects = experiment.likely_arm_columns(head.values, used)
        user_suspects = experiment.suspects_among_users(people.frame, used)
    if arm is not None and find_column({*suspects, *user_suspects}, arm):
        # The experiment was named. Any other suspect may be its model's name, or another team's test.
        suspects.clear()
        user_suspects.clear()
    position = numbers_in(head.values["position"]) if "position" in head.values else np.empty(0)
    plan = TallyPlan(
        events=events,
        users=pa.array(people.frame["user_id"].to_numpy(), pa.string()),
        cell=_cells(divisions, len(people.frame)),
        items=None if items is None else pa.array(items.frame["item_id"].to_numpy(), pa.string()),
        categories=categories,
        providers=providers,
        attention=request.attention,
        arm=arm_in_log or arm,
        arm_of_user=None if arm is None or arm_in_log else _arm_of_user(people.frame, arm, head),
        suspects=tuple(suspects),
        period=request.period,
        top_position=top_position(np.sum(position == 0), np.sum(position == 1)),
    )
    return Inputs(log, plan, people, divisions, items, user_suspects, head.notes)


def with_arms_in(column: str, inputs: Inputs) -> Inputs:
    """As if one of the suspects had been named as the arms."""
    of_user = unchunked(to_column(inputs.people.frame[column])) if column in inputs.suspects else None
    plan = replace(inputs.plan, arm=column, arm_of_user=of_user, suspects=())
    return replace(inputs, plan=plan, notes=Notes(inputs.notes.name))


def _open(request: LogRequest) -> tuple[Log, Columns]:
    """The log with its layout, and its first rows."""
    source, options = _rereadable(request.impressions), request.log_options
    wanted = list(filter(None, [request.arm_column, request.period and "timestamp"]))
    find = partial(
        find_layout,
        source,
        outcome=request.outcome,
        weight=request.weight,
        wanted=wanted,
        needs_items=request.items is not None,
    )
    layout, head = find(options)
    columns = options.get("columns") or {}
    if request.period and "timestamp" not in columns and _column_of_times(head) != "timestamp":
        options["columns"] = {**columns, "timestamp": _column_of_times(head)}
        layout, head = find(options)
    layout = with_weight(layout, head, request.weight, taken={layout.outcome.column, *wanted})
    decisive = [] if request.arm else [experiment.ARM_NAME.pattern, experiment.LIKELY_ARM_NAME.pattern]
    if request.weight is None:
        decisive += count_patterns(layout)
    log = Log(source, options, layout, decisive)
    if request.scheduler is not None:
        parts = live_parts(Path(source).absolute()) if isinstance(source, str | os.PathLike) else None
        if parts is not None and len(parts) > 1:
            return replace(log, scheduler=request.scheduler, parts=parts), head
        head.notes.add("only a table's part files are shared among workers, so this log was read locally.")
    return log, head


def _rereadable(source: TableSource) -> TableSource:
    """An Arrow stream may give its rows only once, and a log is opened several times."""
    if not isinstance(source, ArrowStream) or isinstance(source, pd.DataFrame | pa.Table):
        return source
    try:
        table: ArrowStream = pa.RecordBatchReader.from_stream(source).read_all()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"the impressions {type(source).__name__} is not an Arrow table: {error}."
        ) from error
    return table


def _column_of_times(head: Columns) -> str:
    for pattern in _TIME_NAMES:
        likely = [name for name in head.values if re.fullmatch(pattern, leaf(name))]
        if len(likely) == 1:
            return likely[0]
    raise InputError(
        f"{head.name}: no one column holds the times; its columns are {examples(head.values, 12)}. Say which "
        "it is with --column timestamp=HEADER (columns=)."
    )


def _people(request: LogRequest, log: Log, head: Columns) -> Table:
    if request.users is not None and request.has_users_table:
        return read_users(request.users, defer=True, **request.options)
    by = [column for attribute in listed(request.by) for column in _columns_of(attribute, head)]
    frame = users_in_log(log, head, by, request.options.get("missing_values"))
    return read_users(frame, defer=True, decimal=request.options.get("decimal"))


def _columns_of(attribute: str | Estimated, head: Columns) -> list[str]:
    """With probabilities alone, the log need not hold the attribute itself."""
    if isinstance(attribute, str):
        return [attribute]
    is_absent = attribute.probabilities and find_column(head.values, attribute.attribute) is None
    return attribute.columns[1:] if is_absent else attribute.columns


def _items(request: LogRequest) -> tuple[Table | None, Categories | None]:
    if request.items is None:
        return None, None
    items = read_items(request.items, **request.log_options)
    if request.item_groups is None:
        return items, None
    categories = Categories.of(items.frame, request.item_groups, pd.Index(items.frame["item_id"]))
    if not categories.names:
        raise InputError(
            f"{items.name}: no item has a {request.item_groups}. Fill it in, or name another column."
        )
    return items, categories


def _cells(divisions: Sequence[Grouping], users: int) -> IntArray:
    """One code for each combination of the users' values that occurs, missing ones included."""
    key = np.zeros(users, dtype=np.int64)
    for grouping in divisions[:-1] or divisions:
        key = key * (len(grouping.names) + 1) + grouping.code + 1
    return pd.factorize(key)[0]


def _arm_of_user(people: pd.DataFrame, arm: str, head: Columns) -> pa.Array:
    if find_column(list(map(str, people.columns)), arm) is None:
        raise InputError(
            f"{head.name}: has no column for {arm}, and nor have the users; its columns are "
            f"{examples(head.values, 12)}. Name the one that holds the arms with --arm (arm=)."
        )
    return unchunked(to_column(people[find_attribute(people, arm)]))
