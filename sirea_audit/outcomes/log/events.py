"""Event streams, in which a click is a row of its own that follows the row of its impression.

Counting such a row as one more impression would turn a rate r into r / (1 + r), and shrink every gap. So a
click is joined to its impression where the two share an id, and otherwise counts as a click per view.
"""

import re
from collections.abc import Sequence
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
from sirea_audit.data.reading.source import flags, is_blank, is_list
from sirea_audit.data.tables import Columns
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.log.layout import NONE
from sirea_audit.outcomes.log.outcome import OutcomeReader, OutcomeRule, holds_words, words
from sirea_audit.outcomes.log.scan import Log, SignedOut

#: What the event of an impression is called, as `plain_name` leaves it. The first that occurs is taken.
_VIEW_EVENTS = (
    ".*impressions?|imp",
    "viewitemlist|productlistviewed",
    "(item|product|rec|recs|recommendations?)?(shown?|served?|display(ed)?|render(ed)?|expos(ed?|ure))|inview",
    "(item|product|rec|recommendation)?view(ed)?|seen",
    "viewitem|pageview|detail(view)?",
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
#: That is told from the rows of some pairs of a user and an item, and at most this many.
_SAMPLED_ROWS = 100_000
_PAIR = ("user_id", "item_id")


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
    layout, outcome = log.layout, log.layout.outcome
    if layout.slates is not None:
        return log, Events()
    if outcome.compares_words or (outcome.sign is None and holds_words(head.values[outcome.column])):
        log, view = _named_events(log, head)
    elif layout.weight is not None:
        return log, Events()
    else:
        view = None
    return log, Events() if layout.has_plain_rows else _relation(log, head, view)


def _relation(log: Log, head: Columns, view: str | None) -> Events:
    """Whether a click is joined to its impression, counts per view, or is an impression itself."""
    layout, events = log.layout, Events(view)
    outcomes = _head_outcomes(log, head)
    if not np.isin(outcomes, (0, 1)).all():
        return events
    is_click = outcomes > 0
    has_items = "item_id" in head.values and not is_list(head.values["item_id"])
    # A click that names no item is no impression, and only an id can join it to one.
    lacks_items = has_items and is_click.any() and np.array_equal(is_blank(head.values["item_id"]), is_click)
    has_items = has_items and not lacks_items

    if layout.impression_id is not None and layout.weight is None:
        key = (*(_PAIR if has_items else _PAIR[:1]), layout.impression_id)
        _, viewed, views = _clicks_with_views(log, events, key)
        if len(viewed) and views <= _VIEWS_A_CLICK * len(viewed):
            joined = KeyTable()
            joined.number(viewed)
            remark = f"a click and its impression, which share {layout.impression_id}, were read as one row."
            return Events(view, key=key, joined=joined, remark=remark)

    if view is not None:
        if has_items:
            clicks, viewed, _ = _clicks_with_views(log, events, _PAIR)
            if len(viewed) < _FOLLOWING * clicks:
                return Events(remark="few clicks follow a view, so each row was read as one impression.")
        remark = f"each {view!r} was read as an impression, and the rate is outcomes per {view}."
        return Events(view, are_clicks_per_view=True, remark=remark)
    if lacks_items:
        remark = "the clicks name no item, so the rate is clicks per unclicked row."
        return Events(are_clicks_per_view=True, remark=remark)
    if has_items and _clicks_repeat_rows(log, row_keys(head.values, _PAIR), is_click):
        remark = "every click repeats an unclicked row, so the rate is clicks per unclicked row."
        return Events(are_clicks_per_view=True, remark=remark)
    if not has_items and layout.outcome.compares_words and "event" in plain_name(layout.outcome.column):
        raise InputError(
            f"{head.name}: no {layout.outcome.column} has the name of an impression. If each row is one, "
            f"give --weight {NONE} (weight=). If a click is a second row, call the first one's event 'view'."
        )
    return events


def _named_events(log: Log, head: Columns) -> tuple[Log, str | None]:
    """The log with a rule that says which events count, and the event of an impression."""
    outcome = log.layout.outcome
    names = sorted(set().union(*log.map(_event_names)))
    absent = [operand for operand in outcome.operands if operand not in names]
    if absent:
        raise InputError(
            f"{head.name}: {outcome.column} is never {examples(absent)}; it has {examples(names, 10)}. Name "
            "only those in the outcome."
        )
    uncounted = [name for name in names if (name in outcome.operands) == (outcome.sign == "!=")]
    view = _view_among(uncounted)
    clicks = [name for name in uncounted if _CLICK_EVENT.fullmatch(plain_name(name))]
    if outcome.sign is not None:
        if clicks and view is None and _view_among(names) is not None:
            raise InputError(
                f"{head.name}: {_view_among(names)!r} seems to be the impression itself. Name what came of "
                f"it, as in --outcome {outcome.column}={clicks[0]} (outcome=)."
            )
        return log, view

    chosen = clicks
    if not clicks and view is not None:
        chosen = [name for name in names if name != view]
    if len(chosen) != 1:
        raise InputError(
            f"{head.where(0)}: {outcome.column} holds words, such as {examples(names, 10)}. Say which count, "
            f"as in --outcome {outcome.column}={(chosen or names)[-1]} (outcome=)."
        )
    head.notes.add(f"the outcome is {outcome.column}={chosen[0]}.")
    layout = replace(log.layout, outcome=OutcomeRule(outcome.column, "=", (chosen[0],)))
    return replace(log, layout=layout), view


def _view_among(names: Sequence[str]) -> str | None:
    views = (name for pattern in _VIEW_EVENTS for name in names if re.fullmatch(pattern, plain_name(name)))
    return next(views, None)


def _event_names(log: Log) -> set[str]:
    names: set[str] = set()
    for batch in log.batches([], SignedOut()):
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
    for batch in log.batches(key, SignedOut()):
        outcome, _, is_other = events.apply(batch, log.layout.outcome.column, reader.read(batch))
        rows = np.flatnonzero(outcome > 0 if clicked is None else (outcome == 0) & ~is_other)
        values = {name: batch.values[name].take(rows) for name in key}
        chosen = row_keys(values, key)
        if clicked is None:
            keys.append(chosen[~np.any([is_blank(cells) for cells in values.values()], axis=0)])
        else:
            keys.append(chosen[table.get(chosen) != ABSENT])
    return np.concatenate(keys)


def _clicks_repeat_rows(log: Log, pairs: Keys, is_click: BoolArray) -> bool:
    """Where each row is an impression, a click has an unclicked twin no more often than other rows do.

    The first rows, which are given, may hold a click without its impression, or one kind of row alone. So
    they only tell whether to look, and a sample of the whole log decides.
    """
    is_sorted = np.count_nonzero(np.diff(is_click)) <= 0.1 * min(is_click.sum(), (~is_click).sum())
    twinned, clicks, usual = _twins(pairs, is_click)
    if not is_sorted and special.bdtrc(twinned - 1, clicks, usual) > 0.001:
        return False
    sample = _lowest_pairs(list(log.map(_sampled_pairs)))
    twinned, clicks, usual = _twins(sample["pair"].to_numpy(), sample["is_click"].to_numpy())
    is_beyond_chance = special.bdtrc(twinned - 1, clicks, max(usual, 0.5)) < _CHANCE
    return bool(twinned >= _NEARLY_ALL * clicks and usual < _CLEARLY_FEWER and is_beyond_chance)


def _twins(pairs: Keys, is_click: BoolArray) -> tuple[int, int, float]:
    """The clicks that repeat an unclicked row, all the clicks, and the share of unclicked rows that do."""
    clicks, views = pairs[is_click], pairs[~is_click]
    usual = pd.Series(views).duplicated(keep=False).sum() / max(len(views), 1)
    return int(np.isin(clicks, views).sum()), len(clicks), float(usual)


def _sampled_pairs(log: Log) -> pd.DataFrame:
    reader = OutcomeReader(log.layout.outcome, log.options.get("decimal"), Notes(""))
    sample = pd.DataFrame({"pair": np.empty(0, np.uint64), "is_click": np.empty(0, bool)})
    for batch in log.batches(_PAIR, SignedOut()):
        rows = pd.DataFrame({"pair": row_keys(batch.values, _PAIR), "is_click": reader.read(batch) > 0})
        sample = _lowest_pairs([sample, rows])
    return sample


def _lowest_pairs(samples: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A key is a hash, so the lowest are a random sample of the pairs, each with all of its rows."""
    return pd.concat(samples, ignore_index=True).nsmallest(_SAMPLED_ROWS, "pair", keep="all")
