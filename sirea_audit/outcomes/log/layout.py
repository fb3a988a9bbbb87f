"""What kind of log this is, told from its first rows. Where two readings would differ, it asks."""

import re
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.headers import ANY_OTHER, Wanted
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.nesting import leaf
from sirea_audit.data.reading.source import HEAD_ROWS, is_blank, is_list, is_text, matches, unchunked
from sirea_audit.data.tables import Columns, FileOptions, TableSource, read_columns
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.log.outcome import OutcomeRule, holds_words
from sirea_audit.outcomes.log.slates import Slates, find_slates

#: As `weight`, says that each row is one impression; as `arm`, that the log is one model's.
NONE = "none"

#: Names as `plain_name` leaves them.
_CLICK_NAMES = ("click", "isclick", "isclicked", "clicks", "label", "labels")
_ID_NAMES = ("impressionid", "impid", "requestid", "slateid", "recommendationid", "exposureid", "pageviewid")
#: An outcome that is a row's total, such as `clicks`, and not that of each impression, such as `clicked`.
#: `success`, `status` and `has_clicks` are no plurals.
_TOTAL_NAME = re.compile(
    r"(?i:(?!(is|has|was|did)[_ ]).*((?<!s)(?<!statu)s|count|cnt|sum|total)|(n|num|sum|total)[_ ].*)"
    r"|(n|num|sum|total)[A-Z].*"
)


@dataclass(frozen=True)
class Layout:
    """How a log becomes a row an impression."""

    #: The columns that it has, under the names by which they are asked for.
    columns: frozenset[str]
    outcome: OutcomeRule
    slates: Slates | None = None
    #: Whether `item_id` must be read. The table reader then makes a row of each item of a list.
    needs_items: bool = False
    #: The column that says how many impressions a row stands for.
    weight: str | None = None
    #: Columns that may say so too, but are at most 1 in the first rows. A later row may have more.
    possible_weights: tuple[str, ...] = ()
    #: Whether the caller said that each row is one impression.
    has_plain_rows: bool = False
    #: The column that gives a click and its impression one id.
    impression_id: str | None = None
    #: Whether ids such as 12.0 are whole numbers, as pandas writes a column that has blanks.
    has_float_ids: bool = False

    @property
    def is_total(self) -> bool:
        """Whether the outcome is the sum over a row's impressions."""
        is_plural = self.slates is None and _TOTAL_NAME.fullmatch(self.outcome.column) is not None
        return self.weight is not None and is_plural and not self.outcome.compares_words


def find_layout(
    source: TableSource,
    options: FileOptions,
    *,
    outcome: str,
    weight: str | None,
    wanted: Collection[str],
    needs_items: bool,
) -> tuple[Layout, Columns]:
    """The layout, and the first rows with a row an item. `wanted` are the other columns that may be read."""
    names = [outcome, OutcomeRule.parse(outcome).column, *wanted, "position", "score", "impression_id"]
    if weight not in (None, NONE):
        names.append(str(weight))
    mapping = options.get("columns") or {}
    head = _head(source, without_item_header(options), ["user_id"], names)
    item_column = _item_column(head, mapping)
    rule = _find_outcome(head, outcome)

    slates = None
    if (rule is None and outcome == "clicked") or (rule is not None and rule.sign is None):
        named = None if rule is None else rule.column
        slates = find_slates(head, item_column, named, options.get("item_separator"))
    if slates is not None:
        head.notes.add(str(slates))
        layout = Layout(frozenset(head.values), OutcomeRule(outcome), slates)
    else:
        if needs_items:
            head = _head(source, options, ["user_id", "item_id"], names)
            _require_one_position(head, mapping)
        elif _may_list_items(head, item_column, rule):
            with suppress(InputError):
                head, needs_items = _head(source, options, ["user_id", "item_id"], names), True
        if not needs_items and item_column is not None and not is_list(head.values[item_column]):
            head = replace(head, values=head.values | {"item_id": head.values[item_column]})
        layout = _plain_layout(head, outcome, mapping, needs_items=needs_items)
    return _with_float_ids(layout, head), head


def without_item_header(options: FileOptions) -> FileOptions:
    """So that a column of lists is not read as one of ids."""
    columns = options.get("columns")
    if not isinstance(columns, Mapping):
        return options
    return {**options, "columns": {name: header for name, header in columns.items() if name != "item_id"}}


def _item_column(head: Columns, mapping: Mapping[str, str | None]) -> str | None:
    names = list(head.values)
    wanted = Wanted("impressions", ("user_id", "item_id"), (), "ignore", {"item_id": mapping.get("item_id")})
    candidates = wanted.candidates(names).get("item_id", [])
    return names[candidates[0]] if len(candidates) == 1 else None


def _require_one_position(head: Columns, mapping: Mapping[str, str | None]) -> None:
    """Exposure weighs positions, so two columns that could hold them are not both passed over."""
    names = list(head.values)
    candidates = Wanted("impressions", (), ("position",), "ignore", mapping).candidates(names)
    if len(candidates.get("position", ())) > 1:
        raise InputError(
            f"{head.name}: columns {examples(names[at] for at in candidates['position'])} could each be the "
            "position. Say which it is with --column position=HEADER (columns=)."
        )


def _plain_layout(
    head: Columns, outcome: str, mapping: Mapping[str, str | None], *, needs_items: bool
) -> Layout:
    rule = _find_outcome(head, outcome)
    if rule is None:
        raise InputError(
            f"{head.name}: has no column for {outcome}; its columns are {examples(head.values, 12)}. Name "
            "the outcome's with --outcome (outcome=). A log of clicks alone gives no rates: it needs the "
            "impressions that were not clicked too."
        )
    rule.check()
    ids = filter(None, (find_column(head.values, name) for name in _ID_NAMES))
    is_left_out = mapping.get("impression_id", "") is None
    impression_id = None if is_left_out else next(ids, None)
    if rule.sign is None and plain_name(rule.column) != plain_name(outcome):
        head.notes.add(f"column {rule.column!r} was read as {outcome}.")
    return Layout(frozenset(head.values), rule, needs_items=needs_items, impression_id=impression_id)


def find_column(columns: Collection[str], name: str) -> str | None:
    """The column of this name, whatever its case and spacing, or the one nested field that ends in it."""
    for alike in (
        [column for column in columns if column == name],
        [column for column in columns if plain_name(column) == plain_name(name)],
        [column for column in columns if leaf(column) == plain_name(name)],
    ):
        if len(alike) == 1:
            return alike[0]
    return None


def _head(source: TableSource, options: FileOptions, required: list[str], optional: list[str]) -> Columns:
    """The first rows of every column. Their notes start empty, and gather the remarks on the layout."""
    if isinstance(source, pd.DataFrame):
        source = source.iloc[: 5 * HEAD_ROWS]
    batches = read_columns(
        source, what="impressions", required=required, optional=optional, spare=[ANY_OTHER], **options
    )
    with closing(batches):
        head = next(batches)
    values = {name: unchunked(cells)[: 5 * HEAD_ROWS] for name, cells in head.values.items()}
    return replace(head, values=values, notes=Notes(head.name))


def _find_outcome(head: Columns, text: str) -> OutcomeRule | None:
    for outcome in (OutcomeRule(text), OutcomeRule.parse(text)):
        if column := find_column(head.values, outcome.column):
            return replace(outcome, column=column)
    alike = [name for name in head.values if plain_name(name) in _CLICK_NAMES]
    return OutcomeRule(alike[0]) if text == "clicked" and len(alike) == 1 else None


def _may_list_items(head: Columns, item_column: str | None, outcome: OutcomeRule | None) -> bool:
    """Whether a row may hold a list of outcomes, or be an event that concerns a list of items."""
    if outcome is None:
        return True
    cells = head.values[outcome.column]
    if is_list(cells) or (is_text(cells) and matches(cells, r"^\[|\d[ ,;|]\d").any()):
        return True
    names_events = outcome.compares_words or holds_words(cells)
    return names_events and item_column is not None and is_list(head.values[item_column])


def _with_float_ids(layout: Layout, head: Columns) -> Layout:
    users = head.values["user_id"]
    is_signed_out = is_blank(users)
    if is_text(users) and is_signed_out.any() and np.all(is_signed_out | matches(users, r"^\d+\.0$")):
        head.notes.add("user ids such as 12.0 were read as 12.")
        return replace(layout, has_float_ids=True)
    return layout
