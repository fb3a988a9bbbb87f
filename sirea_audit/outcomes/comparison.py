"""The one comparison of groups: each group's mean, and the gap and the ratio between the extremes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.stats import Estimate, Means, Range, contrasts
from sirea_audit.stats.significance import kruskal_wallis


@dataclass(frozen=True)
class Group:
    """`members` are in the data, and `users` of them were tested and, in an estimated group, surveyed."""

    members: int
    users: int
    mean: Estimate


class RankTest(NamedTuple):
    """Kruskal and Wallis's test of any difference. The effect size is ε² = H / (n - 1)."""

    p_value: float | None
    effect_size: float | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """One value a user, `within` a range or NaN, across the groups of one grouping.

    `gap`, `ratio` and the rank test span the `compared` groups, and are `None` with fewer than two of those.
    The first two have no interval while a group is `too_small`; their `_among_large` forms always have one.
    """

    grouping: Grouping
    values: FloatArray
    weights: FloatArray | None
    min_size: int
    within: Range = (0, 1)
    #: Where a group's figure is one mean over another: each user's part in the second.
    over: FloatArray | None = None
    #: Only for a call in Python. Elsewhere a gap would give away the figure of a few people.
    with_small_groups: bool = False

    @cached_property
    def _means(self) -> Means:
        return self.grouping.means(self.values, self.weights, over=self.over, within=self.within)

    @cached_property
    def rows(self) -> list[Group]:
        """Each group, and last the users in none."""
        intervals = self._means.interval()
        sizes = zip(self.grouping.totals(), self._means.users, strict=True)
        return [
            Group(int(members), int(users), intervals.at(at)) for at, (members, users) in enumerate(sizes)
        ]

    @cached_property
    def groups(self) -> Mapping[str, Group]:
        return dict(zip(self.grouping.names, self.rows[:-1], strict=True))

    @property
    def unknown(self) -> Group:
        return self.rows[-1]

    @cached_property
    def tested(self) -> list[str]:
        """The groups that have a tested user, from the worst served to the best."""
        names = [name for name, group in self.groups.items() if group.users]
        return sorted(names, key=lambda name: self.groups[name].mean.estimate)

    @cached_property
    def compared(self) -> list[str]:
        """The same without those that are too small."""
        return [name for name in self.tested if self.with_small_groups or name not in self.too_small]

    @cached_property
    def large_rows(self) -> IntArray:
        return np.flatnonzero(self._means.users[:-1] >= max(self.min_size, 2))

    @cached_property
    def large(self) -> list[str]:
        """The groups with enough tested users to be compared."""
        return [self.grouping.names[at] for at in self.large_rows]

    @cached_property
    def large_code(self) -> IntArray:
        """Each user's position in `large`, or -1."""
        position = np.full(len(self.rows), -1)
        position[self.large_rows] = np.arange(len(self.large_rows))
        return position[self.grouping.row]

    @cached_property
    def too_small(self) -> tuple[str, ...]:
        large = set(self.large)
        is_expected = self.grouping.is_expected
        return tuple(name for at, name in enumerate(self.groups) if is_expected[at] and name not in large)

    @cached_property
    def means(self) -> Means:
        """Those of the `large` groups."""
        return self._means[self.large_rows]

    @cached_property
    def large_means(self) -> Mapping[str, Estimate]:
        return {name: self.groups[name].mean for name in self.large}

    @property
    def effective_users(self) -> float | None:
        """The number of equal users that the thinnest of the large groups is worth."""
        return float(self.means.effective_users.min()) if self.large else None

    @property
    def worst(self) -> str | None:
        return self.compared[0] if len(self.compared) > 1 else None

    @property
    def best(self) -> str | None:
        return self.compared[-1] if len(self.compared) > 1 else None

    @property
    def worse_off(self) -> str | None:
        """The worst served group, if the gap is proven to be more than 0."""
        gap = self.gap_among_large
        return self.worst if gap is not None and (gap.lower or 0) > 0 else None

    @cached_property
    def gap_among_large(self) -> Estimate | None:
        return contrasts.gap(self.means).at() if len(self.large) > 1 else None

    @cached_property
    def ratio_among_large(self) -> Estimate | None:
        if len(self.large) < 2 or not self.means.estimate.any():
            return None
        return contrasts.ratio(self.means).at()

    @property
    def gap(self) -> Estimate | None:
        """The best group's mean less the worst's."""
        if self.worst is None or self.best is None or not self.too_small:
            return self.gap_among_large
        return Estimate(self.groups[self.best].mean.estimate - self.groups[self.worst].mean.estimate)

    @property
    def ratio(self) -> Estimate | None:
        """The worst group's mean over the best's, unless every mean is 0."""
        if self.worst is None or self.best is None or not self.too_small:
            return self.ratio_among_large
        worst, best = (self.groups[name].mean.estimate for name in (self.worst, self.best))
        return Estimate(worst / best) if best else None

    @cached_property
    def rank_test(self) -> RankTest:
        if len(self.compared) < 2 or self.grouping.membership is not None:
            return RankTest(None, None)
        code = self.grouping.code if self.with_small_groups or not self.too_small else self.large_code
        compared = ~np.isnan(self.values) & (code >= 0)
        # Rounding keeps equal utilities tied when their sums were taken in different orders.
        h, p_value = kruskal_wallis(self.values[compared].round(12), code[compared])
        return RankTest(p_value, h / (int(compared.sum()) - 1))

    def table(self) -> pd.DataFrame:
        """A row a group: its sizes, its mean with the interval, and whether it is too small."""
        means = [group.mean.to_dict() for group in self.rows]
        table = pd.DataFrame(
            {
                "members": [group.members for group in self.rows],
                "users": [group.users for group in self.rows],
                **{end: np.array([mean[end] for mean in means], dtype=float) for end in means[0]},
                "too_small": [*(name in self.too_small for name in self.grouping.names), False],
            }
        )
        return self.grouping.labelled(table)
