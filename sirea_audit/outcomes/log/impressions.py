"""One pass over a log: each batch is coded, and added to a tally."""

from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.codes import Codes
from sirea_audit.data.reading.numbers import numbers_in
from sirea_audit.data.reading.source import Column, first, is_blank, is_list, is_text
from sirea_audit.data.tables import Columns
from sirea_audit.errors import InputError
from sirea_audit.outcomes.log.counts import require_single_impressions
from sirea_audit.outcomes.log.events import Events
from sirea_audit.outcomes.log.outcome import OutcomeReader, words
from sirea_audit.outcomes.log.scan import Log, SignedOut, may_have_blanks, only, rows_of
from sirea_audit.outcomes.log.tally import MOST_ARMS, Impressions, Tally
from sirea_audit.outcomes.periods import Period, period_numbers
from sirea_audit.outcomes.shown import Attention, rank_weights
from sirea_audit.runtime.collections import ahead

#: The arm of rows that have none.
NO_ARM = "(no arm)"


@dataclass(frozen=True, eq=False, kw_only=True)
class TallyPlan:
    """All that a pass needs besides the log. A worker gets a copy."""

    events: Events
    #: The known users' ids, and their cells in the tally.
    users: Column
    cell: IntArray
    #: The known items' ids, if they have categories or providers.
    items: Column | None
    categories: Categories | None
    providers: Categories | None
    #: The log's column of arms, or else each known user's arm.
    arm: str | None
    arm_of_user: Column | None
    #: Columns that may hold the arms of an experiment that was not named.
    suspects: tuple[str, ...]
    period: Period | None
    #: The position at the top of a page: 0 or 1.
    top_position: int
    attention: Attention


class TalliedLog:
    """A tally, with the ids that its codes stand for and what was seen on the way."""

    def __init__(self, plan: TallyPlan, *, has_weights: bool) -> None:
        self.users = Codes("user_id", plan.users)
        self.items = Codes("item_id", () if plan.items is None else plan.items)
        self.arms = Codes(plan.arm or "arm")
        self._empty_tally = partial(
            Tally,
            plan.cell,
            plan.categories,
            plan.providers,
            has_weights=has_weights,
            attention=plan.attention,
        )
        self.tally = self._empty_tally()
        self.notes: list[Notes] = []
        #: How many rows or cells were not used, by the reason.
        self.left_out: Counter[str] = Counter()
        self.signed_out = SignedOut(plan.period)
        #: For each of the plan's suspects, the rows that have each value.
        self.suspects: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def merge(self, other: "TalliedLog") -> None:
        arm = self.arms.of_codes(other.arms) if len(other.arms) else np.zeros(1, dtype=np.int64)
        self.require_few_arms("the log")
        self.tally.merge(other.tally, self.users.of_codes(other.users), arm, self.items.of_codes(other.items))
        self.notes += other.notes
        self.left_out += other.left_out
        self.signed_out.merge(other.signed_out)
        for column, rows in other.suspects.items():
            self.suspects[column] += rows

    def recode_arms(self, arm: IntArray) -> None:
        """Give each arm this code. Those that get the same one become one."""
        merged = self._empty_tally()
        merged.merge(self.tally, np.arange(len(self.users)), arm, np.arange(len(self.items)))
        self.tally = merged

    def popularity(self) -> FloatArray:
        return self.tally.items.totals(np.arange(len(self.items)))

    def require_few_arms(self, name: str) -> None:
        if len(self.arms) > MOST_ARMS:
            raise InputError(
                f"{name}: {self.arms.column} has more than {MOST_ARMS} values, and each would be a model. "
                "Name the column that holds the experiment's arm."
            )


def top_position(at_zero: float, at_one: float) -> int:
    """0 or 1, from the impressions at those two. A few zeros among many ones are only strays."""
    return 0 if at_zero > at_one / 2 else 1


def tally_log(log: Log, plan: TallyPlan) -> TalliedLog:
    shares = log.map(partial(_tally_share, plan))
    tallied = next(shares)
    for share in shares:
        tallied.merge(share)
    top = top_position(*tallied.tally.shown_by_position[1:3])
    if plan.items is not None and top != plan.top_position:  # The first rows were not like the rest.
        return tally_log(log, replace(plan, top_position=top))
    return tallied


def _tally_share(plan: TallyPlan, log: Log) -> TalliedLog:
    """Reading, coding and adding each have a thread, and work on successive batches."""
    has_weights = log.layout.weight is not None or plan.events.are_clicks_per_view
    tallied = TalliedLog(plan, has_weights=has_weights)
    coder = _Coder(plan, log, tallied)
    with (
        closing(log.batches(coder.columns, tallied.signed_out)) as batches,
        closing(ahead(batches)) as read,
        closing(ahead(filter(None, map(coder.code, read)))) as coded,
    ):
        for impressions in coded:
            tallied.tally.add(impressions)
    tallied.left_out["rows_with_no_user"] = tallied.signed_out.rows.total()
    return tallied


class _Coder:
    def __init__(self, plan: TallyPlan, log: Log, tallied: TalliedLog) -> None:
        self._plan = plan
        self._log = log
        self._tallied = tallied
        self._outcomes: OutcomeReader | None = None
        self._numbers = [
            name for name in ("position", "score") if name not in (plan.arm, log.layout.outcome.column)
        ]
        if plan.events.are_clicks_per_view:
            self._numbers = [name for name in self._numbers if name != "score"]
        self.columns = [*self._numbers, *plan.events.key, *plan.suspects, *log.layout.possible_weights]
        self.columns += filter(None, [plan.arm, log.layout.weight, plan.period and "timestamp"])

    def code(self, stored: Columns) -> Impressions | None:
        plan, tallied = self._plan, self._tallied
        batch, outcome = self._with_outcomes(stored)
        if not rows_of(batch):
            return None
        weight, outcome = self._weighed(batch, outcome)
        user = tallied.users.of(batch.values["user_id"], batch.where, batch.notes)
        position, score = (self._optional_numbers(batch, name) for name in ("position", "score"))
        item = lot = attention = None
        if plan.items is not None:
            item = self._items(batch, weight, outcome)
            lot = tallied.users.lots(user) if weight is None else None
            if position is not None:
                attention = _attention(position, plan.top_position)
                attention = attention if weight is None else attention * weight
        self._count_suspects(batch)
        return Impressions(
            user=user,
            outcome=outcome,
            amount=self._amounts(batch, weight),
            weight=weight,
            arm=self._arms(batch, user),
            item=item,
            lot=lot,
            position=position,
            attention=attention,
            score=score,
            period=plan.period and period_numbers(batch.values["timestamp"], plan.period),
        )

    def _count_suspects(self, batch: Columns) -> None:
        for column in self._plan.suspects:
            rows_by_value = self._tallied.suspects[column]
            if len(rows_by_value) <= MOST_ARMS:
                values, rows = pc.value_counts(batch.values[column]).flatten()
                for word, count in zip(words(values).to_pylist(), rows.to_pylist(), strict=True):
                    rows_by_value[word or ""] += count

    def _with_outcomes(self, batch: Columns) -> tuple[Columns, FloatArray]:
        """The rows that are impressions or clicks, and their outcomes."""
        rule = self._log.layout.outcome
        if self._outcomes is None:
            self._outcomes = OutcomeReader(rule, self._log.options.get("decimal"), batch.notes)
            self._tallied.notes.append(batch.notes)
        outcome, is_joined, is_other = self._plan.events.apply(batch, rule.column, self._outcomes.read(batch))
        is_dropped = is_joined | is_other
        if not is_dropped.any():
            return batch, outcome
        self._tallied.left_out["rows_of_other_events"] += int(is_other.sum())
        return only(batch, ~is_dropped), outcome[~is_dropped]

    def _weighed(self, batch: Columns, outcome: FloatArray) -> tuple[FloatArray | None, FloatArray]:
        """How many impressions each row stands for, and their total outcome."""
        layout = self._log.layout
        require_single_impressions(layout, batch)
        weight = None
        if layout.weight is not None:
            weight = numbers_in(batch.values[layout.weight])
            if (row := first(~((weight >= 0) & np.isfinite(weight)))) is not None:
                raise InputError(
                    f"{batch.where(row)}: {layout.weight} is blank or negative. Give the number of "
                    "impressions that the row stands for."
                )
        if self._plan.events.are_clicks_per_view:
            weight = np.ones(len(outcome)) if weight is None else weight
            return weight * (outcome == 0), weight * outcome
        if weight is not None and not layout.is_total:
            outcome = outcome * weight
        if layout.outcome.sign == "/":
            outcome = np.minimum(outcome, 1 if weight is None else weight)
        return weight, outcome

    def _amounts(self, batch: Columns, weight: FloatArray | None) -> FloatArray | None:
        """Where events are joined, an impression's amount may be on a row that was dropped."""
        if self._outcomes is None or self._plan.events.key or self._plan.events.are_clicks_per_view:
            return None
        amount = self._outcomes.amounts(batch)
        return amount if amount is None or weight is None or self._log.layout.is_total else amount * weight

    def _optional_numbers(self, batch: Columns, name: str) -> FloatArray | None:
        """No rate needs a position or a score, so a cell that is not a number only counts as blank."""
        cells = batch.values.get(name) if name in self._numbers else None
        if cells is None or isinstance(cells, np.ndarray):
            return cells
        numbers = numbers_in(cells)
        if np.any(np.isnan(numbers) & ~is_blank(cells)):
            batch.notes.warn(f"cells of {name} that are not numbers were read as blank.")
        return numbers

    def _items(self, batch: Columns, weight: FloatArray | None, outcome: FloatArray) -> IntArray:
        """A row that stands for no impression needs no item, unless its outcome is a provider's merit."""
        items = self._tallied.items
        if weight is None:
            return items.of(batch.values["item_id"], batch.where, batch.notes)
        needs_item = (weight if self._plan.providers is None else weight + outcome) > 0
        shown = only(batch, needs_item)
        codes = np.zeros(rows_of(batch), dtype=np.int64)
        if rows_of(shown):
            codes[needs_item] = items.of(shown.values["item_id"], shown.where, batch.notes)
        return codes

    def _arms(self, batch: Columns, user: IntArray) -> IntArray | None:
        plan = self._plan
        if plan.arm is None:
            return None
        if plan.arm_of_user is None:
            cells = batch.values[plan.arm]
        elif (row := first(user >= len(plan.users))) is not None:
            raise InputError(
                f"{batch.where(row)}: this user is not among the users, and so has no {plan.arm}. Add the "
                f"user, or give the log its own column {plan.arm}."
            )
        else:
            cells = plan.arm_of_user.take(user)
        if is_list(cells):
            raise InputError(f"{batch.where(0)}: {plan.arm} holds lists. Give each row one arm.")
        if may_have_blanks(cells):
            cells = pc.if_else(is_blank(cells), NO_ARM, cells if is_text(cells) else as_text(cells))
        arm = self._tallied.arms.of(cells, batch.where, batch.notes)
        self._tallied.require_few_arms(batch.name)
        return arm


def _attention(position: FloatArray, top: int) -> FloatArray:
    """A row with no position counts as the top one."""
    return rank_weights(np.fmin(np.fmax(position + (1 - top), 1), 2**31))
