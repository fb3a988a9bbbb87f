"""Each category's share of what is shown: to groups of users, or to the same users under each value."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Matrix
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.shown import Shown
from sirea_audit.stats import TAIL, Intervals, Means
from sirea_audit.stats.contrasts import BATCH, all_ratios, jointly, mirrored


class Shares(ABC):
    """Shares by group and category, and their ratios, as arrays of (group, other group, category)."""

    #: How a group is spoken of.
    label = "{}"
    #: No list differs between the groups, so there is no sampling error.
    is_exact = False

    def __init__(self, shown: Shown, grouping: Grouping, history: Means | None, min_size: int) -> None:
        """`grouping` divides the rows of `shown`, and `history` has a row for each of its groups."""
        self.categories = shown.categories
        self._shown = shown
        self.grouping = grouping
        self._history = history
        self._means = grouping.means(shown.shares, among=shown.tested)[:-1]
        users = grouping.means(shown.filled, among=shown.tested).users[:-1]
        self._large = np.flatnonzero(users >= max(min_size, 2))
        #: The groups that are large enough to compare. The three arrays have a row for each.
        self.groups = [grouping.names[at] for at in self._large.tolist()]
        self.users = users[self._large]
        self.means = self._means[self._large]
        self.history = None if history is None else history[self._large]

    @property
    def filled(self) -> float:
        """The fraction of the places that hold an item."""
        return float(self._shown.filled.sum() / max(self._shown.tested.sum(), 1))

    @property
    def labelled(self) -> float:
        """The fraction of the filled places whose item has a category."""
        return float(self._shown.labelled.sum() / max(self._shown.filled.sum(), 1e-300))

    @cached_property
    def unlabelled(self) -> Means:
        """Each group's share of the items that have no category."""
        share = (self._shown.filled - self._shown.labelled).clip(0)
        return self.grouping.means(share, among=self._shown.tested)[self._large]

    def lists_of(self, group: str) -> IntArray | None:
        """As rows of item codes. A log has none."""
        lists, grouping = self._shown.lists, self.grouping
        return (
            None if lists is None else lists.items[grouping.code[lists.user] == grouping.names.index(group)]
        )

    def same_as(self, other: "Shares") -> bool:
        return not (self._shown.shares - other._shown.shares).count_nonzero()

    def intervals(self, means: Means) -> Intervals:
        """Intervals that hold for all of a group's categories at once."""
        return means.interval(TAIL / max(len(self.categories.names), 1))

    def table(self) -> pd.DataFrame:
        """A row a category and group."""
        shares = self.intervals(self._means)
        columns = {"share": shares.estimate, "lower": shares.lower, "upper": shares.upper}
        columns["history"] = shares.estimate * np.nan if self._history is None else self._history.estimate
        labels = [self.categories.names, self.grouping.names]
        index = pd.MultiIndex.from_product(labels, names=["category", "group"])
        table = pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index=index)
        table.insert(0, "users", self._means.users.T.ravel())
        return table[table["users"] > 0]

    @abstractmethod
    def ratios(self, columns: IntArray, tail: float) -> Intervals:
        """r: one group's share over another's."""

    @abstractmethod
    def beyond_history(self, columns: IntArray, tail: float) -> Intervals:
        """r / h, where h is that ratio in their training items."""

    @abstractmethod
    def changes(self, before: Self, columns: IntArray, tail: float) -> Intervals:
        """r over another model's r, paired by user."""

    def joint_changes(self, before: Self, columns: IntArray, changes: Intervals) -> Intervals:
        """Those `changes`, tightened where the groups hold different users. See `contrasts.jointly`."""
        return changes


class GroupShares(Shares):
    """Different people: each user is in one group."""

    def __init__(self, shown: Shown, grouping: Grouping, min_size: int, history: Shown | None = None) -> None:
        super().__init__(shown, grouping, _history(history, grouping, shown.tested), min_size)
        self._past = history

    def ratios(self, columns: IntArray, tail: float) -> Intervals:
        return all_ratios(self.means, columns, tail)

    def beyond_history(self, columns: IntArray, tail: float) -> Intervals:
        return all_ratios(self._over_history, columns, tail)

    def changes(self, before: Self, columns: IntArray, tail: float) -> Intervals:
        return all_ratios(self._over(before._shown.shares), columns, tail)

    def joint_changes(self, before: Self, columns: IntArray, changes: Intervals) -> Intervals:
        lift = self._over(before._shown.shares)
        return jointly(changes, *(means[:, columns] for means in (self.means, before.means, lift)))

    @cached_property
    def _over_history(self) -> Means:
        assert self._past is not None
        # A user with no history has no say in the group's, so the others' rows are weighted up.
        grouping, tested = self.grouping, self._shown.tested
        with_history = np.maximum(grouping.totals(tested & self._past.tested), 1)
        return self._over(self._past.shares, grouping.totals(tested) / with_history)

    def _over(self, others: Matrix, scale: FloatArray | None = None) -> Means:
        shown = self._shown
        return self.grouping.means(shown.shares, over=others, over_scale=scale, among=shown.tested)[
            self._large
        ]


class FlipShares(Shares):
    """The same people, given each value of an attribute in turn. `history` is that of its real groups."""

    label = "users given {}"

    def __init__(
        self, shown: Shown, grouping: Grouping, history: Shown | None = None, *, is_exact: bool = False
    ) -> None:
        """`shown` has all the users under the first value of `grouping`, then all under the second, ..."""
        users, values = len(grouping.code), len(grouping.names)
        given = Grouping(grouping.by, grouping.names, np.repeat(np.arange(values), users))
        super().__init__(shown, given, _history(history, grouping, np.ones(users, dtype=bool)), 2)
        self._parts = [shown.shares[at * users : (at + 1) * users] for at in range(values)]
        self.users = self.users[:1]
        self.is_exact = is_exact

    def ratios(self, columns: IntArray, tail: float) -> Intervals:
        parts = [part[:, columns] for part in self._parts]

        def bound(first: IntArray, second: IntArray) -> Intervals:
            code = np.repeat(np.arange(len(first)), parts[0].shape[0])
            top, bottom = (
                sparse.vstack([parts[at] for at in side], format="csr") for side in (first, second)
            )
            own, inverse = (
                Means.of_ratio(*sides, code=code, groups=len(first)).interval(tail)
                for sides in ((top, bottom), (bottom, top))
            )
            # A ratio has no interval where its denominator is 0, but its inverse has.
            with np.errstate(divide="ignore"):
                lower = np.where(np.isnan(own.lower), 1 / inverse.upper, own.lower)
            return Intervals(own.estimate, lower, own.upper)

        return mirrored(bound, len(self.groups), len(columns), max(1, 50 * BATCH // parts[0].shape[0]))

    def beyond_history(self, columns: IntArray, tail: float) -> Intervals:
        assert self.history is not None
        return _quotient(self.ratios(columns, tail), all_ratios(self.history, columns, tail))

    def changes(self, before: Self, columns: IntArray, tail: float) -> Intervals:
        now, then = (shares._shown.shares[:, columns] for shares in (self, before))
        ends = self.grouping.means(now, over=then)[:-1].interval(tail).stacked()
        return _quotient(Intervals(*(end[:, None] for end in ends)), Intervals(*(end[None] for end in ends)))


def _history(history: Shown | None, grouping: Grouping, tested: BoolArray) -> Means | None:
    if history is None or not history.tested[tested & grouping.is_grouped].any():
        return None
    return grouping.means(history.shares, among=tested & history.tested)[:-1]


def _quotient(top: Intervals, bottom: Intervals) -> Intervals:
    """One ratio over another, however the two are correlated."""
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate, lower, upper = (
            top.estimate / bottom.estimate,
            top.lower / bottom.upper,
            top.upper / bottom.lower,
        )
    whole = np.array([estimate, np.nan_to_num(lower), np.where(np.isnan(upper), np.inf, upper)])
    own = np.arange(len(estimate))
    whole[:, own, own] = 1
    return Intervals(*whole)
