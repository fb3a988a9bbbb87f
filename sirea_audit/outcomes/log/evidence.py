"""What a log leaves once it has been read: a few sums for each user of each arm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Matrix
from sirea_audit.data.notes import Finding
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.periods import ByPeriod
from sirea_audit.outcomes.providers import ProviderAttention
from sirea_audit.outcomes.shown import Attention, Shown


@dataclass(frozen=True, eq=False)
class Scored:
    """Each user's mean score and mean outcome, over their impressions that have a score; NaN for none.

    `curve` holds the sums of impressions, scores and outcomes, by cell of users and band of scores.
    """

    predicted: FloatArray
    observed: FloatArray
    curve: FloatArray


@dataclass(frozen=True, eq=False)
class Arm:
    """`shown` and `outcomes` have a row for each of `user`, and a column for each of the log's positions."""

    users: int
    user: IntArray
    shown: IntArray | FloatArray
    outcomes: FloatArray
    scored: Scored | None
    categories: Shown | None
    #: Where there is a table of items: the user, item and outcome of the sampled users' impressions.
    sample: tuple[IntArray, IntArray, FloatArray] | None = None
    #: Gives `categories` under either attention.
    categories_under: Callable[[Attention], Shown] | None = None
    by_period: ByPeriod | None = None
    #: Where providers are named: their attention, and the outcomes by user and item.
    providers: ProviderAttention | None = None
    wanted: "Matrix | None" = None
    #: Where the outcome is a rule that cuts an amount off: each user's mean of the whole amount.
    amount: FloatArray | None = None

    def spread(self, values: FloatArray | IntArray, fill: float = np.nan) -> FloatArray:
        """One value for every user of the log."""
        whole = np.full(self.users, fill, dtype=np.float64)
        whole[self.user] = values
        return whole

    @cached_property
    def impressions(self) -> FloatArray:
        return self.spread(row_sums(self.shown), 0)

    @cached_property
    def rate(self) -> FloatArray:
        """NaN for a user who is not in this arm."""
        return np.minimum(self.spread(row_sums(self.outcomes)) / self.impressions, 1)


def row_sums(table: FloatArray | IntArray) -> FloatArray:
    """`einsum` adds short rows several times as fast as `sum` does."""
    return np.asarray(np.einsum("ij->i", table), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class LogEvidence:
    """Users are those of the users table, and after the first `known` those whom only the log has."""

    dataset: str
    outcome: str
    arm_column: str | None
    control: str | None
    arms: Mapping[str, Arm]
    groupings: tuple[Grouping, ...]
    known: int
    #: Each user's cell in `Scored.curve`.
    cell: IntArray
    positions: tuple[str, ...]
    min_group_size: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    findings: tuple[Finding, ...]
    #: The views that this log cannot support, and why.
    unavailable: Mapping[str, str]
    people: pd.DataFrame
    items: pd.DataFrame | None
    providers: str | None
    #: By their codes.
    user_ids: NDArray[np.object_]
    item_ids: NDArray[np.object_]
    #: How often the share of users in the arms' samples was halved.
    halvings: int
    #: Each item's impressions, if there is a table of items.
    popularity: IntArray | None
    #: How exposure weighs positions. It is "flat" where none were logged.
    attention: Attention
    period: str | None
    #: What the outcomes were divided by, so that no user's mean is above 1.
    scale: float
    #: The arms' planned shares of the users.
    split: Mapping[str, float] | None
    #: Columns that seem to hold arms, where none was named.
    unnamed_arms: tuple[str, ...]
    #: How many rows were not used, by the reason.
    left_out: Mapping[str, int]

    @cached_property
    def active(self) -> BoolArray:
        """Which users are in the log."""
        return np.asarray(np.any([arm.impressions > 0 for arm in self.arms.values()], axis=0))
