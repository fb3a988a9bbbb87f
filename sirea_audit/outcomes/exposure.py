"""The ratios of groups' shares of each category, and the lowest of them."""

from collections.abc import Collection, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.errors import InputError
from sirea_audit.outcomes.shares import Shares
from sirea_audit.stats import TAIL, Estimate, Intervals
from sirea_audit.stats.contrasts import APART, PAIRED, all_ratios, lowest_drop

REFERENCES = ("history", "parity")
#: A category that is clearly under this share of all groups' lists can fail a check, but needs no proof.
MIN_SHARE = 0.05
#: The most comparisons, of one category between two groups, that a check makes.
MOST_COMPARISONS = 2_000_000


@dataclass(frozen=True)
class Shortfall:
    """The `harmed` group is shown less of a category than the `other`. Pairs are in that order."""

    category: str
    harmed: str
    other: str
    value: Estimate
    shares: tuple[float, float]
    history: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class ShareRatios:
    """`columns` are the chosen categories. Those that are `common` among them must be proven to pass.

    `exempt` marks, by group and chosen category, the shortfalls that are left out.
    """

    shares: Shares
    reference: str
    columns: IntArray
    common: BoolArray
    min_share: float
    is_chosen: bool
    exempt: BoolArray

    @classmethod
    def of(
        cls,
        shares: Shares,
        reference: str,
        only: str | Collection[str] | None = None,
        min_share: float = MIN_SHARE,
        exempt: Collection[tuple[str, str]] = (),
    ) -> "ShareRatios":
        """`exempt` holds pairs of a category and a group that may be shown less of it."""
        if reference not in REFERENCES:
            raise InputError(f"reference is {reference!r}. Use 'history' or 'parity'.")
        columns = shares.categories.select(only)
        if comparisons(len(shares.groups), len(columns)) > MOST_COMPARISONS:
            raise InputError(
                f"{len(shares.groups):,} groups and {len(columns):,} categories are too many to compare in "
                "pairs. Name one attribute with by=, or some categories with only=."
            )
        is_exempt = np.zeros(shares.means.estimate.shape, dtype=bool)
        for category, group in exempt:
            if group in shares.groups:
                is_exempt[shares.groups.index(group), shares.categories.names.index(category)] = True
        if is_exempt.any():
            columns = columns[~is_exempt[:, columns].all(axis=0)]
            if not len(columns):
                raise InputError("the exemptions leave nothing to check. Remove some, or remove the check.")
        common = _common_categories(shares, columns, min_share)
        return cls(shares, reference, columns, common, min_share, only is not None, is_exempt[:, columns])

    @cached_property
    def largest(self) -> FloatArray:
        """Each chosen category's share, in the group that is shown the most of it."""
        return np.asarray(self.shares.means.estimate[:, self.columns].max(axis=0, initial=0))

    @property
    def is_measured(self) -> bool:
        return len(self.shares.groups) > 1 and bool(self.common.any())

    def names(self, which: BoolArray) -> list[str]:
        return [self.shares.categories.names[at] for at in self.columns[which]]

    def value(self, at_least: float | None = None) -> Estimate | None:
        """The lowest ratio among the common categories, and the rare ones that are proven to be lower.

        That is, lower than `at_least`, or with no threshold than the common ones' whole interval. The lower
        end needs no correction, since one of its ratios is the true lowest; the upper has Bonferroni's.
        """
        if not self.is_measured:
            return None
        counted = self._counted(at_least)
        estimate, upper = (float(end[..., counted].min()) for end in (self._all.estimate, self._all.upper))
        lower = self._common.lower if np.array_equal(counted, self.common) else self._bounds(counted).lower
        return Estimate(estimate, min(float(lower.min()), estimate), upper)

    def shortfalls(self, at_least: float | None = None) -> Iterator[Shortfall]:
        """The lowest ratio of each counted category: those that are proven too low first, then by size."""
        if not self.is_measured:
            return
        ratios = self._all
        order = ratios.estimate + 2 * (ratios.upper >= (at_least or 0.0)) + 1e-6 * ratios.lower
        counted = np.flatnonzero(self._counted(at_least))
        for column in sorted(counted, key=lambda at: order[..., at].min()):
            first, second = np.unravel_index(order[..., column].argmin(), order.shape[:2])
            if first != second:
                yield self._shortfall(int(first), int(second), int(column))

    def by_group(self) -> Intervals:
        """Each group's lowest ratio to another, by category, with intervals that allow for them all."""
        known = (self.largest > 0) & self.is_measured & ~self.exempt
        return Intervals(*np.where(known, self._all.stacked().min(axis=2, initial=1.0), np.nan))

    def table(self) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([self.names(self.largest >= 0), self.shares.groups])
        columns = ["exposure", "exposure_lower", "exposure_upper"]
        ratios = pd.DataFrame(self.by_group().stacked().T.reshape(-1, 3), index, columns)
        table = self.shares.table()
        return table.assign(**{name: ratios[name].reindex(table.index) for name in columns})

    def drop_from(self, before: "ShareRatios", allowed: float) -> Estimate | None:
        """How much lower this is than another model's exposure, or a fall proven to be over `allowed`."""
        if not (self.is_measured and before.is_measured):
            return None
        if self.shares.same_as(before.shares):
            return Estimate(0.0, 0.0, 0.0)
        now, then = self._beside(before), before._beside(self)
        new, old = now.value(0), then.value(0)
        assert new is not None
        assert old is not None
        common = now.common | then.common
        # A category that only one model counts has no bearing on the other's lowest, nor a paired bound.
        lower_now, lower_then = (
            np.where(each.common[common], each._bounds(common, APART).lower, np.inf) for each in (now, then)
        )
        moved = self.shares.changes(before.shares, self.columns[common], PAIRED)
        # The joint bound starts from each category's lowest plain ratio, which must then be one that counts.
        if self.reference == "parity" and len(self.shares.groups) > 2 and not self.exempt.any():
            moved = self.shares.joint_changes(before.shares, self.columns[common], moved)
        both = (now.common & then.common)[common]
        changes = replace(
            moved, lower=np.where(both, moved.lower, 0), upper=np.where(both, moved.upper, np.inf)
        )
        after, start = (Intervals(*np.array(astuple(value))) for value in (new, old))
        drops = lowest_drop(after, start, lower_now, lower_then, changes)
        drop = Estimate(float(drops.estimate), float(drops.lower.min()), float(drops.upper.max()))
        return self.or_proven_fall(drop, before, allowed, same_users=True)

    def or_proven_fall(
        self, drop: Estimate, before: "ShareRatios", allowed: float, *, same_users: bool
    ) -> Estimate:
        """`drop`, unless only some one ratio is proven to have fallen by more than is allowed.

        So a category that is already low cannot hide another's fall, and no interval grows wider.
        """
        if (drop.lower or 0) > allowed or self.shares.groups != before.shares.groups:
            return drop
        falls = self._falls(before, same_users=same_users)
        proven = falls.lower > allowed
        return Estimate(*(float(end[proven].max()) for end in falls.stacked())) if proven.any() else drop

    def largest_fall(self, before: "ShareRatios", *, same_users: bool) -> Shortfall | None:
        """The ratio that is proven to have fallen the most, if any is."""
        if not (self.is_measured and before.is_measured) or self.shares.groups != before.shares.groups:
            return None
        proven = self._falls(before, same_users=same_users).lower
        if proven.max() <= 0:
            return None
        return self._shortfall(*map(int, np.unravel_index(proven.argmax(), proven.shape)))

    def _falls(self, before: "ShareRatios", *, same_users: bool) -> Intervals:
        """How far each ratio fell, with a lower end that holds for all of them at once.

        A ratio that is v after being multiplied by f has lost min(v / f, 1) - v. That is concave, so its
        least over v's interval lies at an end. A category that was not shown starts from the old exposure.
        """
        old = before.value(0)
        assert old is not None
        start = np.where(before.largest > 0, before._all.stacked(), np.reshape(astuple(old), (3, 1, 1, 1)))
        then, now = Intervals(*start), self._all
        estimate, lower = then.estimate - now.estimate, then.lower - now.upper
        if same_users:
            factor = self.shares.changes(before.shares, self.columns, self._tail_of_all).upper
            with np.errstate(divide="ignore", invalid="ignore"):
                paired = np.minimum(*(np.minimum(end / factor, 1) - end for end in (now.lower, now.upper)))
            lower = np.fmax(lower, paired)
        return Intervals(estimate, np.minimum(lower, estimate), then.upper - now.lower)

    def by_category(self) -> dict[str, Estimate]:
        """Each common category's lowest ratio, with intervals that allow for them all."""
        lowest = self._all.stacked()[..., self.common].min(axis=(1, 2))
        return {
            name: Estimate(*ends)
            for name, ends in zip(self.names(self.common), lowest.T.tolist(), strict=True)
        }

    def disputed_by(self, held_out: Shares) -> Shortfall | None:
        """The lowest ratio against the test rows, of those that they prove the history excuses too much.

        `held_out` are these shares with the test rows as their history. A rare category is taken at its
        upper end, since it counts only once it is proven low.
        """
        if self.shares.history is None or held_out.history is None:
            return None
        in_training, in_test = (
            all_ratios(means, self.columns, self._tail_of_all)
            for means in (self.shares.history, held_out.history)
        )
        is_disputed = in_training.upper < np.minimum(in_test.lower, 1)
        if not is_disputed.any():
            return None
        reread = replace(self, shares=held_out)
        plain = reread._bounds(self.largest >= 0).stacked()
        ratios = Intervals(*np.where(self.common, plain, reread._all.upper))
        lowest = np.unravel_index(np.where(is_disputed, ratios.lower, np.inf).argmin(), is_disputed.shape)
        cell = tuple(map(int, lowest))
        return replace(reread._shortfall(*cell), value=ratios.at(*cell))

    def _beside(self, other: "ShareRatios") -> "ShareRatios":
        """A category that is common for one model, and nearly so for the other, counts for both."""
        common = self.common | (other.common & (self.largest > self.min_share / 2))
        return self if np.array_equal(common, self.common) else replace(self, common=common)

    def _counted(self, at_least: float | None) -> BoolArray:
        limit = self._common.lower.min() if at_least is None else at_least
        return np.asarray(self.common | (self._all.upper.min(axis=(0, 1)) < limit))

    @cached_property
    def _common(self) -> Intervals:
        return self._bounds(self.common)

    @cached_property
    def _all(self) -> Intervals:
        return self._bounds(self.largest >= 0, self._tail_of_all)

    @property
    def _tail_of_all(self) -> float:
        return TAIL / max(comparisons(len(self.shares.groups), int(np.sum(self.largest > 0))), 1)

    def _bounds(self, which: BoolArray, tail: float = TAIL) -> Intervals:
        """An exempt group has no shortfall, but the others are still compared with it."""
        return Intervals(*np.where(self.exempt[:, None, which], 1.0, self._ratios(which, tail).stacked()))

    def _ratios(self, which: BoolArray, tail: float) -> Intervals:
        """min(1, r) for parity, and min(1, max(r, r / h)) against history: 1 while r lies between h and 1."""
        columns, shares = self.columns[which], self.shares
        if shares.is_exact:
            return Intervals(*np.ones((3, len(shares.groups), len(shares.groups), len(columns))))
        if self.reference == "parity":
            return Intervals(*np.fmin(shares.ratios(columns, tail).stacked(), 1))
        assert shares.history is not None
        # The larger of two lower ends has two chances to be wrong.
        ends, beyond = (find(columns, tail / 2).stacked() for find in (shares.ratios, shares.beyond_history))
        past = shares.history[:, columns].interval()
        own, other = past.estimate[:, None], past.estimate[None]
        # Taste excuses nothing if the other group never chose the category, or this one has no history.
        ends = np.where((own >= 0) & (other > 0), np.fmax(ends, beyond), ends)
        never_chosen = (own == 0) & (past.upper[:, None] < past.lower[None])
        return Intervals(*np.where(never_chosen, 1.0, np.fmin(ends, 1)))

    def _shortfall(self, first: int, second: int, column: int) -> Shortfall:
        shares, at = self.shares, self.columns[column]

        def of(means: FloatArray) -> tuple[float, float]:
            return float(means[first, at]), float(means[second, at])

        return Shortfall(
            shares.categories.names[at],
            shares.groups[first],
            shares.groups[second],
            self._all.at(first, second, column),
            of(shares.means.estimate),
            None if shares.history is None else of(shares.history.estimate),
        )


def _common_categories(shares: Shares, columns: IntArray, min_share: float) -> BoolArray:
    """Those that may fill `min_share` of some group's lists.

    A category that only looks rare by chance would go unproven, so from half that share its interval
    decides. Under half, a small group's wide intervals would make every category common.
    """
    means = shares.means[:, columns]
    largest = means.estimate.max(axis=0, initial=0)
    # Short lists must not make every category rare.
    least = min_share * shares.filled
    common = (largest >= least) & (largest > 0)
    near = np.flatnonzero(~common & (largest > least / 2))
    if len(near):
        leading = means[means.estimate[:, near].argmax(axis=0), near]
        common[near] = leading.interval().upper >= least
    # With nothing to prove, no check could be inconclusive: the largest category then stands for all.
    if largest.any():
        common[largest.argmax()] = True
    return np.asarray(common)


def is_comparable(shares: Shares) -> bool:
    """Whether all the categories are few enough to compare."""
    return comparisons(len(shares.groups), len(shares.categories.names)) <= MOST_COMPARISONS


def comparisons(groups: int, categories: int) -> int:
    return groups * (groups - 1) // 2 * categories
