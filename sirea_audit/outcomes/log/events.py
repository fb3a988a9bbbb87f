"""Event streams, in which a click is a row of its own that follows the row of its impression.

Counting such a row as one more impression would turn a rate r into r / (1 + r), and shrink every gap. So a
click is joined to its impression where the two share an id, and otherwise counts as a click per view.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import special

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.keys import ABSENT, Keys, KeyTable, row_keys
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.source import Column, flags, is_blank, is_list
from sirea_audit.data.tables import Columns
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.log.outcome import OutcomeReader, OutcomeRule, holds_words, words
from sirea_audit.outcomes.log.scan import Log

#: What the event of an impression is called, as `plain_name` leaves it. The first that occurs is taken.
_VIEW_EVENTS = (
    *(
        ".*impressions?|imp",
        "viewitemlist|productlistviewed",
        "shown?|served?|display(ed)?|expos(ed?|ure)|inview",
    ),
    *("(item|product|rec)?view(ed)?|seen", "viewitem|pageview|detail(view)?"),
)
_CLICK_EVENT = re.compile(r"(?!un|no).*click(ed)?|selectitem|tap(ped)?")
_MOST_EVENTS = 1_000
#: Below this share of clicks with a view of their own, a row is an impression under its final outcome.
_FOLLOWING = 0.6
#: An id that gives a click more views than this, on average, is a page's and not an impression's.
_VIEWS_A_CLICK = 1.5
#: A log with no ids or names is a stream if nearly all its clicks repeat an unclicked row, while clearly
#: fewer of its unclicked rows do.
_NEARLY_ALL = 0.97
_CLEARLY_FEWER = 0.85
_CHANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Events:
    """How a log's rows become impressions. By default each row is one."""

    #: The name of an impression's event. Rows that are neither that nor an outcome are left out.
    view: str | None = None
    #: Whether a row with an outcome is no impression itself.
    are_clicks_per_view: bool = False
    #: The columns that a click shares with its impression, and the keys of the clicks that have one.
    key: tuple[str, ...] = ()
    joined: KeyTable | None = None
    remark: str | None = None

    def apply(
        self, batch: Columns, column: str, outcome: FloatArray
    ) -> tuple[FloatArray, BoolArray, BoolArray]:
        """Each row's outcome, whether it is a click that its impression now carries, and whether it is
        some other event."""
        is_click = outcome > 0
        is_other = np.zeros(len(outcome), dtype=bool)
        if self.view is not None:
            is_other = ~is_click & ~flags(pc.equal(words(batch.values[column]), self.view))
        if self.joined is None:
            return outcome, np.zeros(len(outcome), dtype=bool), is_other
        is_joined = self.joined.get(row_keys(batch.values, self.key)) != ABSENT
        return np.where(is_joined, 1.0, outcome), is_joined & is_click, is_other


def find_events(log: Log, head: Columns) -> tuple[Log, Events]:
    """The log, with a rule for an outcome that only named its column, and how its rows relate."""
    layout = log.layout
    if layout.slates is not None:
        return log, Events()
    events = Events()
    outcome = layout.outcome
    if outcome.compares_words or (outcome.sign is None and holds_words(head.values[outcome.column])):
        log, events = _named_events(log, head)
    elif layout.weight is not None:
        return log, events
    if layout.has_plain_rows:
        return log, Events()
    outcomes = _head_outcomes(log, head)
    if not np.isin(outcomes, (0, 1)).all():
        return log, events

    has_items = "item_id" in head.values and not is_list(head.values["item_id"])
    # A click that names no item is no impression, and only an id can join it to one.
    lacks_items = has_items and _only_clicks_are_blank(head.values["item_id"], outcomes > 0)
    has_items = has_items and not lacks_items
    pair = ("user_id", "item_id") if has_items else ("user_id",)
    if layout.impression_id is not None and layout.weight is None:
        key = (*pair, layout.impression_id)
        _, viewed, views = _clicks_with_views(log, events, key)
        if len(viewed) and views <= _VIEWS_A_CLICK * len(viewed):
            joined = KeyTable()
            joined.number(viewed)
            remark = f"a click and its impression, which share {layout.impression_id}, were read as one row."
            return log, replace(events, key=key, joined=joined, remark=remark)

    if events.view is not None:
        is_stream = True
        if has_items:
            clicks, viewed, _ = _clicks_with_views(log, events, pair)
            is_stream = len(viewed) >= _FOLLOWING * clicks
        if not is_stream:
            return log, Events(remark="few clicks follow a view, so each row was read as one impression.")
        remark = (
            f"each {events.view!r} was read as an impression, and the rate is outcomes per {events.view}."
        )
        return log, replace(events, are_clicks_per_view=True, remark=remark)
    if lacks_items:
        remark = "the clicks name no item, so the rate is clicks per unclicked row."
        return log, Events(are_clicks_per_view=True, remark=remark)
    if has_items and _repeat_unclicked_rows(row_keys(head.values, pair), outcomes > 0):
        remark = "every click repeats an unclicked row, so the rate is clicks per unclicked row."
        return log, Events(are_clicks_per_view=True, remark=remark)
    return log, events


def _named_events(log: Log, head: Columns) -> tuple[Log, Events]:
    outcome = log.layout.outcome
    names = sorted(set().union(*log.map(_event_names)))
    if outcome.sign == "!=":
        return log, Events()
    others = [name for name in names if name not in outcome.operands]
    views = (name for pattern in _VIEW_EVENTS for name in others if re.fullmatch(pattern, plain_name(name)))
    view = next(views, None)
    if outcome.sign is not None:
        if not set(outcome.operands) & set(names):
            raise InputError(
                f"{head.name}: {outcome.column} is never {examples(outcome.operands)}; it has "
                f"{examples(names, 10)}. Name one of those in the outcome."
            )
        return log, Events(view)

    actions = [name for name in names if name != view]
    clicks = [name for name in actions if _CLICK_EVENT.fullmatch(plain_name(name))]
    chosen = clicks or (actions if view else [])
    if len(chosen) != 1:
        raise InputError(
            f"{head.where(0)}: {outcome.column} holds words, such as {examples(names, 10)}. Say which count, "
            f"as in --outcome {outcome.column}={(chosen or names)[-1]} (outcome=)."
        )
    layout = replace(
        log.layout,
        outcome=OutcomeRule(outcome.column, "=", (chosen[0],)),
        remarks=(*log.layout.remarks, f"the outcome is {outcome.column}={chosen[0]}."),
    )
    return replace(log, layout=layout), Events(view)


def _event_names(log: Log) -> set[str]:
    names: set[str] = set()
    for batch in log.batches([], Counter()):
        names.update(filter(None, pc.unique(words(batch.values[log.layout.outcome.column])).to_pylist()))
        if len(names) > _MOST_EVENTS:
            raise InputError(
                f"{batch.name}: {log.layout.outcome.column} has more than {_MOST_EVENTS:,} values. Name the "
                "column that says what happened with --outcome (outcome=)."
            )
    return names


def _head_outcomes(log: Log, head: Columns) -> FloatArray:
    """NaN if a cell is faulty: the tally will say so, unless it leaves that row out."""
    reader = OutcomeReader(log.layout.outcome, log.options.get("decimal"), Notes(head.name))
    cells = head.values[log.layout.outcome.column]
    is_known = ~is_blank(cells)
    outcomes = np.zeros(len(cells))
    try:
        outcomes[is_known] = reader.read(
            replace(head, values={log.layout.outcome.column: cells.filter(is_known)})
        )
    except (InputError, ValueError):
        outcomes[:] = np.nan
    return outcomes


def _clicks_with_views(log: Log, events: Events, key: tuple[str, ...]) -> tuple[int, Keys, int]:
    """How many keys have a click, those of them that have a view too, and how many such views there are."""
    clicked = pd.unique(np.concatenate(list(log.map(partial(_keys_of, events, key, None)))))
    views = np.concatenate(list(log.map(partial(_keys_of, events, key, clicked))))
    return len(clicked), pd.unique(views), len(views)


def _keys_of(events: Events, key: tuple[str, ...], clicked: Keys | None, log: Log) -> Keys:
    """The keys of the clicks or, given those, of the views that share one. A key has no blank part."""
    table = KeyTable()
    if clicked is not None:
        table.number(clicked)
    reader = OutcomeReader(log.layout.outcome, log.options.get("decimal"), Notes(""))
    keys = [np.empty(0, dtype=np.uint64)]
    for batch in log.batches(key, Counter()):
        outcome, _, is_other = events.apply(batch, log.layout.outcome.column, reader.read(batch))
        rows = np.flatnonzero(outcome > 0 if clicked is None else (outcome == 0) & ~is_other)
        values = {name: batch.values[name].take(rows) for name in key}
        chosen = row_keys(values, key)
        if clicked is None:
            keys.append(chosen[~np.any([is_blank(cells) for cells in values.values()], axis=0)])
        else:
            keys.append(chosen[table.get(chosen) != ABSENT])
    return np.concatenate(keys)


def _only_clicks_are_blank(items: Column, is_click: BoolArray) -> bool:
    return bool(is_click.any() and np.array_equal(is_blank(items), is_click))


def _repeat_unclicked_rows(pairs: Keys, is_click: BoolArray) -> bool:
    """Where each row is an impression, a click has an unclicked twin no more often than other rows do."""
    clicks, views = pairs[is_click], pairs[~is_click]
    if not len(clicks) or not len(views):
        return False
    twinned = int(np.isin(clicks, views).sum())
    usual = float(pd.Series(views).duplicated(keep=False).mean())
    is_beyond_chance = special.bdtrc(twinned - 1, len(clicks), max(usual, 0.5)) < _CHANCE
    return bool(twinned >= _NEARLY_ALL * len(clicks) and usual < _CLEARLY_FEWER and is_beyond_chance)
