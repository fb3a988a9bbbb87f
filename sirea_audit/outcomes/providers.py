"""The other side of a recommender: each provider's share of all attention, over the share that it deserves.

After Singh and Joachims, "Fairness of Exposure in Rankings" (2018). The unit of sampling is the user.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Categories, Matrix
from sirea_audit.errors import InputError
from sirea_audit.metrics.agreement import EMPTY
from sirea_audit.outcomes.grouping import UNKNOWN, Grouping
from sirea_audit.outcomes.shown import Attention, rank_weights
from sirea_audit.stats import TAIL, Estimate, Intervals, Means
from sirea_audit.stats.contrasts import APART, PAIRED

REFERENCES = ("merit", "peers", "catalogue")
#: A provider that deserves less of the attention can fail a check, but is proven only as one of a pool.
MIN_SHARE = 0.01
POOL = "(small providers)"
#: For `peers`, items are cut by popularity into this many bands, of as many interactions each.
BANDS = 20
#: A provider with this share has no others to be compared with.
_WHOLE = 0.999


@dataclass(frozen=True, eq=False)
class Portions:
    """Each user's total of something, such as attention, and the fraction of it that each provider has."""

    fractions: Matrix
    totals: FloatArray

    @classmethod
    def of(cls, amounts: Matrix, totals: FloatArray) -> "Portions":
        scale = sparse.diags_array(1 / np.where(totals > 0, totals, 1))
        return cls(sparse.csr_array(scale @ amounts).minimum(1), totals)

    @classmethod
    def of_items(cls, by_item: Matrix, categories: Categories) -> "Portions":
        return cls.of(by_item @ with_unknown(categories), by_item.sum(axis=1))

    @cached_property
    def shares(self) -> FloatArray:
        """Each provider's share of the sum over all users."""
        return np.asarray(self.totals @ self.fractions / max(self.totals.sum(), 1e-300))

    @property
    def amounts(self) -> Matrix:
        return sparse.csr_array(sparse.diags_array(self.totals.astype(np.float64)) @ self.fractions)

    def with_pool(self, pooled: BoolArray) -> "Portions":
        pool = np.minimum(self.fractions @ pooled.astype(float), 1)
        fractions = sparse.hstack([self.fractions, sparse.csr_array(pool[:, None])], format="csr")
        return Portions(sparse.csr_array(fractions), self.totals)

    def covariance(self, other: "Portions") -> FloatArray:
        """That of the logarithms of two shares, which the same users give."""
        weights = self.totals * other.totals / (self.totals.sum() * other.totals.sum())
        joint = weights @ self.fractions.multiply(other.fractions) / (self.shares * other.shares)
        apart = weights @ self.fractions / self.shares + weights @ other.fractions / other.shares
        return np.asarray(joint - apart + weights.sum())


@dataclass(frozen=True, eq=False)
class ProviderAttention:
    """What one model showed, weighed by rank: by user and provider, and by item."""

    by_user: Portions
    by_item: FloatArray

    @classmethod
    def of_lists(
        cls, categories: Categories, user: IntArray, lists: IntArray, users: int, attention: Attention
    ) -> "ProviderAttention":
        """From a row of item codes a list, with -1 where a rank is empty. A user may have several."""
        row, rank = np.nonzero(lists != EMPTY)
        widened, item = categories.widened(lists[row, rank])
        shape = users, widened.matrix.shape[0]
        weights = np.asarray(rank_weights(rank + 1, attention), np.float64)
        by_item = sparse.csr_array((weights, (user[row], item)), shape=shape)
        return cls(Portions.of_items(by_item, widened), by_item.sum(axis=0)[: categories.matrix.shape[0]])


@dataclass(frozen=True, eq=False)
class Providers:
    """Whose each item is, and what the users wanted. Arrays by provider end with the items that have none."""

    categories: Categories
    #: Each provider's share of all the items, including those that nobody has touched.
    catalogue_shares: FloatArray
    #: Users by items: the held-out relevant interactions, or a whole log's outcomes.
    relevant: Matrix
    #: In a log, an item that is not shown has no outcomes, so its merit is not known.
    merit_needs_exposure: bool = False
    #: The same users' relevant training rows, where those are apart from the held-out ones.
    relevant_in_training: "Matrix | None" = None

    @classmethod
    def of(
        cls, items: pd.DataFrame | None, column: str, catalogue: "pd.Index[str]", relevant: Matrix
    ) -> "Providers":
        categories = read_providers(items, column, catalogue)
        assert items is not None
        whole = read_providers(items, column, catalogue.union(pd.Index(items["item_id"])))
        return cls(categories, with_unknown(whole).mean(axis=0), relevant)

    @property
    def names(self) -> list[str]:
        return [*self.categories.names, UNKNOWN]

    def merit(self, item_weights: FloatArray | None = None) -> Portions:
        wanted = self._wanted
        if item_weights is not None:
            wanted = sparse.csr_array(wanted @ sparse.diags_array(item_weights))
        return Portions.of_items(wanted, self.categories)

    @cached_property
    def _wanted(self) -> Matrix:
        """Each user counts once.

        They get one list each, so the most active cannot be owed more of the lists.
        """
        return Portions.of(self.relevant, self.relevant.sum(axis=1)).fractions

    def merit_among_peers(self, attention: ProviderAttention, popularity: IntArray) -> Portions:
        """Merit, with each band of popularity given the weight that the model's attention gives it."""
        levels, level, items = np.unique(popularity, return_inverse=True, return_counts=True)
        below = np.cumsum(levels * items) - levels * items
        band = (BANDS * below // popularity.sum())[level]
        shown, wanted = (np.bincount(band, sums) for sums in (attention.by_item, self._wanted.sum(axis=0)))
        return self.merit((shown / np.where(wanted > 0, wanted, np.inf))[band])


def read_providers(items: pd.DataFrame | None, column: str, catalogue: "pd.Index[str]") -> Categories:
    categories = Categories.of(items, column, catalogue, argument="providers", most=None)
    if not categories.labelled.any():
        raise InputError(
            f"no item of the data has a {column}. Fill it in, and check that the items table has the same "
            "ids."
        )
    return categories


def with_unknown(categories: Categories) -> Matrix:
    """Items by providers, with a last column for the items that have none."""
    unknown = sparse.csr_array((~categories.labelled).astype(float)[:, None])
    return sparse.csr_array(sparse.hstack([categories.matrix, unknown], format="csr"))


@dataclass(frozen=True, eq=False)
class ProviderRatios:
    """Attention over what is deserved. Arrays have each of the providers' names, and then the pool.

    Who is pooled depends on what is deserved, so a model cannot hide a provider by showing it less.
    """

    providers: Providers
    everyone: Grouping
    attention: Portions
    #: `None` for the catalogue, whose shares are known exactly.
    merit: Portions | None
    min_share: float
    #: Whether each ratio is divided by that of all the other providers together, as it is for peers.
    is_against_others: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.providers.names, POOL]

    @cached_property
    def pooled(self) -> BoolArray:
        """Which providers are too small to be proven alone. It has no place for the pool."""
        deserved = self.providers.catalogue_shares if self.merit is None else self.merit.shares
        return (deserved < self.min_share) & (self.providers.catalogue_shares > 0)

    @cached_property
    def shown(self) -> Portions:
        return self.attention.with_pool(self.pooled)

    @cached_property
    def _wanted(self) -> Portions | None:
        return self.merit and self.merit.with_pool(self.pooled)

    @cached_property
    def catalogue_shares(self) -> FloatArray:
        shares = self.providers.catalogue_shares
        return np.append(shares, min(shares[self.pooled].sum(), 1))

    @property
    def deserved(self) -> FloatArray:
        return self.catalogue_shares if self._wanted is None else self._wanted.shares

    @property
    def deserved_variance(self) -> FloatArray:
        """That of the logarithm of `deserved`."""
        with np.errstate(all="ignore"):
            return 0 * self.deserved if self._wanted is None else self._wanted.covariance(self._wanted)

    @cached_property
    def large(self) -> BoolArray:
        """Those that must be proven for a check to pass."""
        return (self.deserved >= self.min_share) & (self.deserved > 0)

    @property
    def is_measured(self) -> bool:
        return bool(self.large.any() and self.attention.totals.any())

    @cached_property
    def plain(self) -> Intervals:
        return self._bounds(TAIL)

    @cached_property
    def corrected(self) -> Intervals:
        """With ends that hold for all the providers at once."""
        return self._bounds(self._tail_of_all)

    @property
    def _tail_of_all(self) -> float:
        return TAIL / max(int(np.count_nonzero(self.deserved)), 1)

    def counted(self, at_least: float | None) -> BoolArray:
        """The large providers, and the small ones that are proven to be under `at_least`, or under those."""
        limit = self.plain.lower[self.large].min() if at_least is None else at_least
        return np.asarray(self.large | (self.corrected.upper < limit))

    def value(self, at_least: float | None = None) -> Estimate | None:
        """The lowest ratio.

        One of the ratios is the true lowest, so only the upper end needs a correction.
        """
        if not self.is_measured:
            return None
        counted = self.counted(at_least)
        ends = self.plain.estimate, self.plain.lower, self.corrected.upper
        return Estimate(*(min(float(end[counted].min()), 1.0) for end in ends))

    def lowest_first(self, at_least: float | None = None) -> IntArray:
        """The providers that have a ratio: first those that are counted, and each kind from the lowest."""
        known = np.flatnonzero(self.deserved > 0)
        keys = -self.deserved, self.plain.estimate, ~self.counted(at_least)
        return known[np.lexsort([key[known] for key in keys])]

    def owed_more_than(self, other: Portions) -> BoolArray:
        """The providers that are proven to deserve more than by another merit.

        Items with none are left out.
        """
        assert self._wanted is not None
        here, there = (
            self._means(merit).interval(self._tail_of_all)
            for merit in (self._wanted, other.with_pool(self.pooled))
        )
        return np.asarray((here.lower > there.upper) & (np.array(self.names) != UNKNOWN))

    def table(self) -> pd.DataFrame:
        columns = {
            "attention": self.shown.shares,
            "deserved": self.deserved,
            "estimate": self.plain.estimate,
            "lower": self.plain.lower,
            "upper": self.corrected.upper,
            "pooled": np.append(self.pooled, False),
        }
        table = pd.DataFrame(columns, index=pd.Index(self.names, name="provider"))
        return table[(self.catalogue_shares > 0) | (self.shown.shares > 0)]

    def drops_to(self, attention: Portions, *, same_users: bool) -> Intervals:
        """How much of what it deserves each provider loses under another model. A surplus counts for nothing.

        A ratio r that is multiplied by f loses min(r, 1) - min(r f, 1). That is monotone on each side
        of r = 1, so its extremes over r's interval lie at those three points.
        """
        after = replace(self, attention=attention)
        with np.errstate(all="ignore"):
            factor = self._factor(after.shown, PAIRED, same_users=same_users).lower
            most = self._lost(self._of_shares(APART), np.nan_to_num(factor)).max(axis=0)
            tail = self._tail_of_all / 2
            factor = self._factor(after.shown, tail, same_users=same_users).upper
            least = self._lost(self._of_shares(tail), np.fmin(factor, 1e9)).min(axis=0)
        lost = np.minimum(self.plain.estimate, 1) - np.minimum(after.plain.estimate, 1)
        return Intervals(lost, np.minimum(least, lost), np.maximum(most, lost))

    def _lost(self, ratios: Intervals, factor: FloatArray) -> FloatArray:
        upper = np.minimum(ratios.upper, 1e9)
        levels = np.array([ratios.lower, np.clip(1, ratios.lower, upper), upper])
        before, after = (self._over_others(np.minimum(ratio, 1)) for ratio in (levels, levels * factor))
        return before - after

    def _factor(self, after: Portions, tail: float, *, same_users: bool) -> Intervals:
        """Each provider's share of the attention `after`, over its share now."""
        before = self.shown
        if not same_users:
            return self._over(after, before, tail)
        weights = np.maximum(after.totals, before.totals)
        new, old = (Portions.of(side.amounts, weights) for side in (after, before))
        ends = self.everyone.means(new.fractions, weights, over=old.fractions)[0].interval(tail).stacked()
        return Intervals(*ends * before.totals.sum() / after.totals.sum())

    @cached_property
    def _of_reference(self) -> FloatArray:
        """The part of its own reference that each provider is, where that is taken out."""
        return np.where(self.is_against_others & (self.deserved < _WHOLE), self.deserved, 0)

    def _over_others(self, ratios: FloatArray) -> FloatArray:
        """Singh and Joachims's disparate treatment ratio: s / d over (1 - s) / (1 - d), from s / d.

        A provider with half of the market is half of its own peers, so s / d alone shows half of its loss.
        """
        deserved = self._of_reference
        with np.errstate(all="ignore"):
            divided = ratios * (1 - deserved) / np.maximum(1 - ratios * deserved, 1 - _WHOLE)
        return np.where(np.isinf(ratios), np.inf, divided)

    def share_needed(self, threshold: float) -> FloatArray:
        """The fraction of what it deserves that takes each provider's ratio to the threshold."""
        return threshold / (1 - self._of_reference * (1 - threshold))

    def _bounds(self, tail: float) -> Intervals:
        """An end of s / d may come from an error in s or in d, so the further reading is taken."""
        ratios = self._of_shares(tail).stacked()
        estimate, lower, upper = self._over_others(ratios)
        shown = np.where(self._of_reference > 0, np.minimum(self.shown.shares, _WHOLE), 0)
        _, least, most = np.maximum(ratios - shown, 0) / (1 - shown)
        return Intervals(estimate, np.minimum(lower, least), np.maximum(upper, most))

    def _of_shares(self, tail: float) -> Intervals:
        """The share of the attention over the share that is deserved, or NaN where that is nothing."""
        with np.errstate(all="ignore"):
            if self._wanted is None:
                estimate, lower, upper = self._means(self.shown).interval(tail).stacked() / self.deserved
            else:
                estimate, lower, upper = self._over(self.shown, self._wanted, tail).stacked()
        ends = estimate, np.nan_to_num(lower), np.where(np.isnan(upper), np.inf, upper)
        return Intervals(*np.where(self.deserved > 0, ends, np.nan))

    def _means(self, portions: Portions) -> Means:
        return self.everyone.means(portions.fractions, portions.totals)[0]

    def _over(self, top: Portions, bottom: Portions, tail: float) -> Intervals:
        """One share over another, bounded as if different users gave them.

        That is safe while the users who want a provider are shown more of it. Where they are shown less, the
        interval is stretched by as much as that adds to the standard error.
        """
        ratio = self._means(top).over(self._means(bottom), tail)
        apart = top.covariance(top) + bottom.covariance(bottom)
        stretch = np.sqrt(np.fmax(1 - 2 * top.covariance(bottom) / np.maximum(apart, 1e-12), 1))
        ends = ratio.stacked()
        return Intervals(*np.where(stretch > 1, ratio.estimate * (ends / ratio.estimate) ** stretch, ends))
