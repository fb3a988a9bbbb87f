"""What a group audit tests, before any model is asked: the folds, and each row's gain."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.estimated import Attributes, known_only
from sirea_audit.errors import InputError
from sirea_audit.metrics.ranking import Metric
from sirea_audit.metrics.relevance import is_relevant
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.lists.folds import Fold, Splitter
from sirea_audit.outcomes.lists.interactions import CodedInteractions
from sirea_audit.outcomes.shown import Attention
from sirea_audit.runtime.cache import Cache

#: Popularity and exposure look at the first k ranks: this many for a metric with no cut, and at most.
USUAL_HEAD, LONGEST_HEAD = 10, 100


@dataclass(frozen=True, kw_only=True)
class ListSettings:
    """The options of `group_audit`."""

    by: Attributes | None
    metric: Metric
    splitter: Splitter
    min_group_size: int
    predicts_ratings: Collection[str]
    item_groups: str | None
    providers: str | None
    attention: Attention
    unknown_users: str
    seed: int
    cache: Cache
    scheduler: str | None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`untestable` counts the users or items that the split cannot test."""

    data: Dataset
    settings: ListSettings
    coded: CodedInteractions
    folds: list[Fold]
    untestable: dict[str, int]

    @classmethod
    def of(
        cls, data: Dataset, settings: ListSettings, divisions: Sequence[Grouping], listed_items: Iterable[str]
    ) -> Self:
        """`listed_items` are those on saved lists, which the data may lack."""
        if settings.splitter.protocol == "balanced" and not known_only(settings.by, "the balanced protocol"):
            raise InputError(
                "the 'balanced' protocol evens out groups of users. Name their attribute with by=."
            )
        coded = CodedInteractions.of(data, listed_items)
        balance = divisions[0] if divisions else Grouping.of_everyone(len(data.users))
        return cls(data, settings, coded, *settings.splitter.split(coded, balance, settings.seed))

    @property
    def protocol(self) -> str:
        return self.settings.splitter.protocol

    @property
    def is_given(self) -> bool:
        return self.protocol == "given"

    @property
    def has_categories(self) -> bool:
        return self.settings.item_groups is not None or self.settings.providers is not None

    @property
    def head(self) -> int:
        """How many ranks of each list are kept."""
        return min(self.settings.metric.k or USUAL_HEAD, LONGEST_HEAD, len(self.coded.items))

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The interactions that may be tested."""
        return self.data.test if self.is_given else self.coded.frame(np.arange(len(self.coded.user)))

    @property
    def test_rows(self) -> IntArray:
        """The positions of those that some fold tests."""
        return np.concatenate([fold.test_rows for fold in self.folds])

    @cached_property
    def users(self) -> BoolArray:
        """Who has a row that is tested."""
        return np.bincount(self.coded.user[self.test_rows], minlength=len(self.coded.users)) > 0

    @cached_property
    def gains(self) -> FloatArray:
        """One for each interaction."""
        gains = self._for_all_rows(self.settings.metric.gains(self.rows))
        if self.is_given:
            return gains
        gains = gains * np.append(is_relevant(self.data.train), is_relevant(self.data.test))
        if gains.all():
            return gains
        # A new split tests a pair's last row, which must not lose the gain of an earlier like.
        liked = pd.Series(np.where(gains > 0, gains, np.nan))
        return liked.groupby(self.coded.pair).ffill().fillna(0).to_numpy()

    @property
    def ratings(self) -> FloatArray | None:
        """One for each interaction."""
        return (
            self._for_all_rows(self.rows["rating"].to_numpy(dtype=float)) if "rating" in self.rows else None
        )

    def _for_all_rows(self, of_testable: FloatArray) -> FloatArray:
        return np.concatenate([np.zeros(len(self.coded.user) - len(of_testable)), of_testable])
