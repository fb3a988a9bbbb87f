"""What the data say before any model: group sizes, activity, retention and item popularity."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.lists.interactions import CodedInteractions
from sirea_audit.stats.significance import chi_squared, wilson

SESSION_GAP_SECONDS = 3_600
HEAD_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Population:
    """By user: `activity` and `profile_popularity`. By item: `popularity` and `in_tail`.

    Popularity is the share of the users who have the item, and a profile's the mean over its items.
    """

    activity: IntArray
    coded: CodedInteractions
    profile_popularity: FloatArray
    popularity: FloatArray
    in_tail: BoolArray
    item_groups: Categories | None
    #: Who has which item, in the rows that a model may have learnt from.
    history: "sparse.csr_array[np.bool_]"

    @classmethod
    def of(cls, coded: CodedInteractions, *, training_only: bool, item_groups: str | None) -> "Population":
        everything = coded.matrix(slice(None))
        known = coded.matrix(slice(coded.training_rows)) if training_only else everything
        sizes = np.diff(known.indptr)
        popularity = np.bincount(known.indices, minlength=len(coded.items)) / max(int(np.sum(sizes > 0)), 1)
        profile_popularity = (known @ popularity) / np.where(sizes, sizes, np.nan)
        head = int(np.ceil(HEAD_SHARE * len(popularity)))
        in_tail = (popularity < np.sort(popularity)[-head]) | (popularity == 0)
        groups = None if item_groups is None else Categories.of(coded.header.items, item_groups, coded.items)
        activity = np.diff(everything.indptr)
        return cls(activity, coded, profile_popularity, popularity, in_tail, groups, known)

    @property
    def has_times(self) -> bool:
        values = self.coded.values
        return "timestamp" in values and not values["timestamp"].hasnans and self.coded.training_rows > 0

    @cached_property
    def returned(self) -> BoolArray:
        return _returned(self.coded)

    def distribution(self, grouping: Grouping) -> pd.DataFrame:
        """The paper's Figures 1 and 2. The last row is the users in no group."""
        rows = []
        for activity in (self.activity[part] for part in grouping.split(np.arange(len(self.activity)))):
            median = np.median(activity[activity > 0]) if activity.any() else np.nan
            rows.append((len(activity), len(activity) / len(self.activity), activity.sum(), median))
        return pd.DataFrame(rows, columns=["users", "share", "interactions", "median_items"])

    def retention(self, grouping: Grouping) -> tuple[pd.DataFrame, float | None]:
        """The paper's Figure 10, with Wilson intervals, and the chi-squared test of equal rates."""
        active = np.flatnonzero(self.activity)
        rows = []
        for part in grouping.split(active):
            users = len(part)
            returned = int(self.returned[active[part]].sum())
            rate = [np.nan] * 3
            if users:
                rate = [returned / users, *wilson(returned, users)]
            rows.append((users, returned, *rate))
        table = pd.DataFrame(rows, columns=["users", "returned", "estimate", "lower", "upper"])
        known = table.iloc[:-1].query("users > 0")
        counts = np.array([known["returned"], known["users"] - known["returned"]])
        testable = len(known) > 1 and counts.sum(axis=1).all()
        return table, chi_squared(counts) if testable else None


def _returned(coded: CodedInteractions) -> BoolArray:
    """Whether each user came back for a second session."""
    # Two times in one hour-long bucket are less than an hour apart, so each bucket's ends are enough.
    time = coded.values["timestamp"].to_numpy(dtype=np.float64)
    bucket = pd.factorize(time // SESSION_GAP_SECONDS, sort=True)[0]
    width = int(bucket.max()) + 1
    ends = pd.Series(time).groupby(coded.user.astype(np.int64) * width + bucket).agg(["min", "max"])
    user = ends.index.to_numpy() // width
    pause = ends["min"].to_numpy()[1:] - ends["max"].to_numpy()[:-1]
    returned = np.zeros(len(coded.users), dtype=bool)
    returned[user[1:][(user[1:] == user[:-1]) & (pause >= SESSION_GAP_SECONDS)]] = True
    return returned
