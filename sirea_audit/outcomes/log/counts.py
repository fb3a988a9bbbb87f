"""Logs in which a row stands for several impressions, as a SQL `GROUP BY` leaves them."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sirea_audit.arrays import FloatArray
from sirea_audit.data.reading.keys import row_keys
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.nesting import leaf
from sirea_audit.data.reading.numbers import numbers_in
from sirea_audit.data.reading.source import Column, first, is_list, is_text, matches
from sirea_audit.data.tables import Columns
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.log.layout import NONE, Layout, find_column

#: Names as `plain_name` leaves them.
_IMPRESSION_COUNT = re.compile(r"(n|nb|num|total|count|sum)?(impressions|imps)|imp(ression)?s?(count|cnt)")
_OTHER_COUNT = re.compile(
    r"n|cnt|count|counts|count\(.*\)|(n|num)?rows|rowcount|freq|frequency|weight|views|shows|impr|occurrences"
)
#: Beside an outcome that is a total, any of these may be what it is a total of.
_SHOWN_COUNT = re.compile(r".*(impr|show|view|display|expos|serve|seen|trial).*")
#: These include what engines call a `COUNT(*)` that has no name. One is asked about if it behaves as a count.
_VAGUE_COUNT = re.compile(
    r"(n|nb|num|total|times)?(events|records|shown|seen|served|views)|(event|record|show|view)s?(count|cnt)"
    r"|size|total|times|countstar\(\)|f0|col\d+|0"
)
#: What undoes the down-sampling of rows. It need not be whole, and may be beside an impression's id.
_SAMPLING_WEIGHT = re.compile(r"(.*sampl(e|ed|ing)|row|example|instance|importance|neg|negative)weights?")
_THOUSANDS = r"^\s*[1-9]\d{0,2}(\D\d{3})+\s*$"


def with_weight(layout: Layout, head: Columns, weight: str | None, taken: Collection[str]) -> Layout:
    """The layout with the column that `weight` names, or else one that is plainly a count."""
    if weight == NONE and NONE not in head.values:
        return replace(layout, has_plain_rows=True)
    if weight is None:
        return _with_unnamed_weight(layout, head, taken)
    column = find_column(head.values, weight)
    if column is None:
        raise InputError(
            f"{head.name}: has no column {weight!r} for the weight; its columns are "
            f"{examples(head.values, 12)}. Name the one that says how many impressions a row stands for."
        )
    return _weighed_by(column, layout, head)


def _weighed_by(column: str, layout: Layout, head: Columns) -> Layout:
    layout = replace(layout, weight=column, possible_weights=())
    if layout.is_total and layout.outcome.sign not in (None, "/"):
        raise InputError(
            f"{head.name}: {layout.outcome.column} is a total over a row's {column}, so a rule cannot tell "
            f"how many of them meet it. Leave the rule out, or count each row once with --weight {NONE} "
            "(weight=)."
        )
    outcome = "their total" if layout.is_total else "the outcome of each"
    head.notes.add(
        f"each row stands for as many impressions as {column} says, and {layout.outcome.column} is "
        f"{outcome}. --weight {NONE} (weight=) counts each row once.",
    )
    return layout


def _with_unnamed_weight(layout: Layout, head: Columns, taken: Collection[str]) -> Layout:
    """The layout with a column that nobody named, and that counts the impressions of each row."""
    for name, cells in head.values.items():
        if name not in taken and _SAMPLING_WEIGHT.fullmatch(leaf(name)):
            layout = _with_sampling_weight(layout, head, name)
            continue
        is_certain = _IMPRESSION_COUNT.fullmatch(plain_name(name))
        if name in taken or not (is_certain or _may_count(layout, head, name)):
            continue
        counts = _counts_in(cells)
        # A faulty cell must not hide the column: once it is the weight, that cell is refused.
        is_count = counts == counts.round()
        if is_count.mean() < 0.5:
            continue
        if np.all(counts[is_count] <= 1):
            if is_certain:
                return _weighed_by(name, layout, head)
            layout = replace(layout, possible_weights=(*layout.possible_weights, name))
            continue
        if _describes(head, "item_id", counts) or (_describes(head, "user_id", counts) and not is_certain):
            continue
        if is_certain:
            _require_outcome_of_each(replace(layout, weight=name), head, counts)
            return _weighed_by(name, layout, head)
        raise _question(head.name, name)
    return layout


def _with_sampling_weight(layout: Layout, head: Columns, name: str) -> Layout:
    """A weight that is the user's own changes no user's rate."""
    weights = numbers_in(head.values[name])
    if len(np.unique(weights[~np.isnan(weights)])) < 2:
        return replace(layout, possible_weights=(*layout.possible_weights, name))
    if _describes(head, "user_id", weights):
        return layout
    raise _question(head.name, name)


def require_single_impressions(layout: Layout, batch: Columns) -> None:
    """Ask about a possible weight at the first row where it would matter."""
    for name in layout.possible_weights:
        if (row := first(_counts_in(batch.values[name]) > 1)) is not None:
            raise _question(batch.where(row), name)


def count_patterns(layout: Layout) -> list[str]:
    """The names of the columns that would be taken for a weight in this log, or be asked about."""
    if layout.weight is not None or _rules_out_counts(layout):
        return [_IMPRESSION_COUNT.pattern, _SAMPLING_WEIGHT.pattern]
    return [_IMPRESSION_COUNT.pattern, _SAMPLING_WEIGHT.pattern, _OTHER_COUNT.pattern]


def _question(place: str, name: str) -> InputError:
    return InputError(
        f"{place}: {name} may say how many impressions each row stands for. If it does, give "
        f"--weight {name} (weight=); if each row is one impression, give --weight {NONE}."
    )


def _counts_in(cells: Column) -> FloatArray:
    if is_text(cells):
        cells = pc.if_else(matches(cells, _THOUSANDS), pc.replace_substring_regex(cells, r"\D", ""), cells)
    return numbers_in(cells)


def _rules_out_counts(layout: Layout) -> bool:
    """Pages, and rows that each have an impression's id, are not counts."""
    return layout.impression_id is not None or layout.slates is not None


def _may_count(layout: Layout, head: Columns, name: str) -> bool:
    if _rules_out_counts(layout):
        return False
    word = plain_name(name)
    has_totals = replace(layout, weight=name).is_total and "click" in plain_name(layout.outcome.column)
    if _OTHER_COUNT.fullmatch(word) or (has_totals and _SHOWN_COUNT.fullmatch(word)):
        return True
    if not _VAGUE_COUNT.fullmatch(word):
        return False
    counts = numbers_in(head.values[name])
    if np.all(counts == 1):
        return True
    return bool(counts.min() >= 1 and _clicked_over_unclicked(layout, head, counts) < 0.8)


def _clicked_over_unclicked(layout: Layout, head: Columns, counts: FloatArray) -> float:
    """The ratio of those rows' mean counts, or NaN. Rows counted by outcome have fewer where clicked."""
    outcomes = numbers_in(head.values[layout.outcome.column])
    clicked, unclicked = counts[outcomes > 0], counts[outcomes == 0]
    return float(clicked.mean() / unclicked.mean()) if len(clicked) and unclicked.any() else np.nan


def _require_outcome_of_each(layout: Layout, head: Columns, counts: FloatArray) -> None:
    """Where the outcome is a sum, the rows that have one have more impressions."""
    if layout.is_total or not layout.outcome.is_flag or layout.slates is not None:
        return
    outcomes = numbers_in(head.values[layout.outcome.column])
    if np.any(outcomes > 1) or _clicked_over_unclicked(layout, head, counts) > 1:
        name = layout.outcome.column
        raise InputError(
            f"{head.name}: {name} may be the outcome of each of a row's {layout.weight}, or their total. For "
            f"each, give --weight {layout.weight} (weight=); for the total, give --outcome clicks --column "
            f"clicks={name} (outcome=, columns=)."
        )


def _describes(head: Columns, owner: str, numbers: FloatArray) -> bool:
    """Whether these numbers are an attribute of the user or the item: each of those recurs with just one."""
    if owner not in head.values or is_list(head.values[owner]):
        return False
    by_owner = pd.Series(numbers).groupby(row_keys(head.values, [owner]))
    return bool(2 * by_owner.ngroups <= len(numbers) and by_owner.nunique().max() == 1)
