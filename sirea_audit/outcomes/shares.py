"""Each category's share of what is shown: to groups of users, or to the same users under each value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import IntArray
from sirea_audit.data.categories import Matrix
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.shown import Shown
from sirea_audit.stats import TAIL, Intervals, Means

if TYPE_CHECKING:
    from sirea_audit.measures.exposure_ratios import Exposure

#: Ratios are bounded this many at a time, which keeps the working memory small.
_BATCH = 10_000


class Shares(ABC):
    """Shares by group and category, and their ratios, as arrays of (group, other group, category)."""

    #: How a group is spoken of.
    label = "{}"
    #: No list differs between the groups, so there is no sampling error.
    is_exact = False

    def __init__(
        self, shown: Shown, names: Sequence[str], code: IntArray, history: Means | None, min_size: int
    ) -> None:
        """`code` gives each row of `shown` its position in `names`, and `history` has a row for each name."""
        self.categories, self._names, self._history = shown.categories, names, history
        users = np.bincount(code[code >= 0], minlength=len(names))
        means = Means.of(shown.shares, code=code, groups=len(names))
        self._means = means
        self._large = np.flatnonzero(users >= max(min_size, 2))
        #: The groups that are large enough to compare, and their users.
        self.groups, self.users = [names[at] for at in self._large.tolist()], users[self._large]
        self.means = means[self._large]
        self.history = None if history is None else history[self._large]
        self._shown, self._group = shown, code
        #: Those worked out so far, by their options.
        self.exposures: dict[Hashable, Exposure] = {}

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
        return Means.of(share, code=self._group, groups=len(self._names))[self._large]

    def same_as(self, other: "Shares") -> bool:
        return not (self._shown.shares - other._shown.shares).count_nonzero()

    def intervals(self, means: Means) -> Intervals:
        """Intervals that hold for all of a group's categories at once."""
        return means.interval(TAIL / max(len(self.categories.names), 1))

    def table(self) -> pd.DataFrame:
        """A row a category and group."""
        found = self.intervals(self._means)
        columns = {"share": found.estimate, "lower": found.lower, "upper": found.upper}
        columns["history"] = found.estimate * np.nan if self._history is None else self._history.estimate
        index = pd.MultiIndex.from_product([self.categories.names, self._names], names=["category", "group"])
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


class GroupShares(Shares):
    """Different people: each user is in one group."""

    def __init__(self, shown: Shown, grouping: Grouping, min_size: int, history: Shown | None = None) -> None:
        self._code, self._count, self._past = (
            np.where(shown.tested, grouping.code, -1),
            len(grouping.names),
            history,
        )
        super().__init__(
            shown, grouping.names, self._code, _history(history, self._code, self._count), min_size
        )

    def ratios(self, columns: IntArray, tail: float) -> Intervals:
        return between(self.means, columns, tail)

    def beyond_history(self, columns: IntArray, tail: float) -> Intervals:
        return between(self._over_history, columns, tail)

    def changes(self, before: Self, columns: IntArray, tail: float) -> Intervals:
        return between(self._over(before._shown.shares), columns, tail)

    @cached_property
    def _over_history(self) -> Means:
        assert self._past is not None
        # A user with no history has no say in the group's, so the others' rows are weighted up.
        known = self._code >= 0
        users, active = (
            np.bincount(self._code[known], weights, self._count)
            for weights in (None, self._past.tested[known])
        )
        scale = np.append(users / np.maximum(active, 1), 0)[self._code]
        return self._over(sparse.csr_array(sparse.diags_array(scale) @ self._past.shares))

    def _over(self, others: Matrix) -> Means:
        return Means.of_ratio(self._shown.shares, others, code=self._code, groups=self._count)[self._large]


class FlipShares(Shares):
    """The same people, given each value of an attribute in turn. `history` is that of its real groups."""

    label = "users given {}"

    def __init__(
        self, shown: Shown, grouping: Grouping, history: Shown | None = None, *, is_exact: bool = False
    ) -> None:
        """`shown` has all the users under the first value of `grouping`, then all under the second, ..."""
        users, values = len(grouping.code), len(grouping.names)
        code = np.repeat(np.arange(values), users)
        self._parts = [shown.shares[at * users : (at + 1) * users] for at in range(values)]
        super().__init__(shown, grouping.names, code, _history(history, grouping.code, values), 2)
        self.users, self.is_exact = self.users[:1], is_exact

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

        return _mirrored(bound, len(self.groups), len(columns), max(1, 50 * _BATCH // parts[0].shape[0]))

    def beyond_history(self, columns: IntArray, tail: float) -> Intervals:
        assert self.history is not None
        return _quotient(self.ratios(columns, tail), between(self.history, columns, tail))

    def changes(self, before: Self, columns: IntArray, tail: float) -> Intervals:
        code = np.repeat(np.arange(len(self._parts)), self._parts[0].shape[0])
        now, then = (each._shown.shares[:, columns] for each in (self, before))
        moved = Means.of_ratio(now, then, code=code, groups=len(self._parts)).interval(tail)
        ends = moved.estimate, moved.lower, moved.upper
        return _quotient(Intervals(*(end[:, None] for end in ends)), Intervals(*(end[None] for end in ends)))


def _history(history: Shown | None, code: IntArray, groups: int) -> Means | None:
    if history is None or not history.tested[code >= 0].any():
        return None
    return Means.of(history.shares, code=np.where(history.tested, code, -1), groups=groups)


def between(means: Means, columns: IntArray, tail: float) -> Intervals:
    """Each group's mean over every other's, in these columns."""

    def bound(first: IntArray, second: IntArray) -> Intervals:
        return means[first[:, None], columns].over(means[second[:, None], columns], tail)

    return _mirrored(bound, len(means.estimate), len(columns), max(1, _BATCH // max(len(columns), 1)))


def _mirrored(
    bound: Callable[[IntArray, IntArray], Intervals], groups: int, columns: int, batch: int
) -> Intervals:
    """The ratios of all pairs of groups, from those of each pair in one order. A group is 1 to itself."""
    whole, pairs = np.ones((3, groups, groups, columns)), np.array(np.triu_indices(groups, 1))
    for start in range(0, pairs.shape[1] if columns else 0, batch):
        first, second = pairs[:, start : start + batch]
        found = bound(first, second)
        lower, upper = np.nan_to_num(found.lower), np.where(np.isnan(found.upper), np.inf, found.upper)
        whole[:, first, second] = found.estimate, lower, upper
        with np.errstate(divide="ignore"):
            whole[:, second, first] = 1 / found.estimate, 1 / upper, 1 / lower
    return Intervals(*whole)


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
