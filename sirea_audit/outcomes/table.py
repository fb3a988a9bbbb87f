"""`UserOutcomes`: what each model gave each user. Every source makes one, and every measure reads one."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from sirea_audit import privacy
from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.attributes import rare_values
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import By, Grouping, choose
from sirea_audit.outcomes.origin import Origin, Quantity
from sirea_audit.outcomes.periods import ByPeriod, PeriodRates
from sirea_audit.outcomes.positions import AtEqualPositions, ByPosition, at_equal_positions
from sirea_audit.outcomes.providers import ProviderAttention, Providers
from sirea_audit.outcomes.shares import GroupShares, Shares
from sirea_audit.outcomes.shown import Attention, RankedLists, Shown
from sirea_audit.outcomes.survey import Survey
from sirea_audit.runtime.cache import Cache
from sirea_audit.stats import Estimate, bounded_mean

Kept = TypeVar("Kept")


@dataclass(frozen=True, eq=False)
class ImpressionSample:
    """Every impression of one user in `thinning`, kept so that segments of items can be searched."""

    user: IntArray
    item: IntArray
    outcome: FloatArray
    thinning: int


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelOutcomes:
    """One model's columns of the table. Each array has a value for every user of the data.

    Only the first three columns are always there. A measure that needs another says so in `applies`.
    """

    #: From 0 to 1: a list's nDCG, a click rate or a mean STS. NaN for a user who was not tested.
    value: FloatArray
    #: The user's say in a group's mean.
    weight: FloatArray
    #: How many lists, impressions or instances the value is a mean of.
    rows: FloatArray
    #: Where a mean is a ratio, as for a model that samples: the user's part in its denominator.
    over: FloatArray | None = None
    #: The share of the user's lists that are not empty.
    coverage: FloatArray | None = None
    #: The user's exposure by category.
    shown: Shown | None = None
    #: The same under either attention, for a stored figure that was made with the other.
    shown_under: Callable[[Attention], Shown] | None = None
    providers: ProviderAttention | None = None
    lists: RankedLists | None = None
    sample: ImpressionSample | None = None
    by_position: ByPosition | None = None
    by_period: ByPeriod | None = None
    #: The user's mean predicted chance and mean outcome, over the impressions that have a score.
    predicted: FloatArray | None = None
    observed: FloatArray | None = None
    #: For saved lists that hold the users' own training items: the outcomes without those.
    without_training: "ModelOutcomes | None" = None
    #: `value` if an unused yes/no column of the test rows said what users wanted, with that column's doubt.
    under_labels: tuple[tuple[Doubt, FloatArray], ...] = ()
    #: Where users with no test rows have lists too: what a random sample of all users is shown.
    with_untested: "ModelOutcomes | None" = None

    @cached_property
    def tested(self) -> BoolArray:
        return ~np.isnan(self.value)

    @cached_property
    def overall(self) -> Estimate:
        """The mean over all tested users, whether or not their group is known."""
        return bounded_mean(self.value, self.weight)


@dataclass(frozen=True, eq=False, kw_only=True)
class Background:
    """What the data say of the users and the items before any model."""

    user_ids: NDArray[np.object_]
    #: The users table. It may end early, where a log has users whom the table lacks.
    attributes: pd.DataFrame
    #: By user: training interactions or impressions.
    activity: IntArray | None = None
    #: By user: how many relevant items they have in all, and how many of those are held out.
    relevant: IntArray | None = None
    held_out: IntArray | None = None
    #: The items' ids in the order of their codes, their table, and how often each was chosen or shown.
    catalogue: "pd.Index[str] | None" = None
    items: pd.DataFrame | None = None
    popularity: IntArray | None = None
    #: Who has which item in the rows that a model may have learnt from, and the same by category.
    history: "sparse.csr_array[np.bool_] | None" = None
    history_shown: Shown | None = None
    #: The relevant test rows by category, where they are no part of the history.
    held_out_shown: Shown | None = None
    providers: Providers | None = None

    def __post_init__(self) -> None:
        privacy.protect(self)

    def every_user_id(self) -> Iterable[object]:
        return self.user_ids

    def rare_values(self) -> Iterable[object]:
        return rare_values(self.attributes)


@dataclass(frozen=True, eq=False, kw_only=True)
class UserOutcomes:
    """A row for each user and model, with the groups that each user is in.

    It never changes. Whatever is worked out from it is kept with it, and `dataclasses.replace` gives a
    table that starts afresh.
    """

    origin: Origin
    models: Mapping[str, ModelOutcomes]
    groupings: tuple[Grouping, ...]
    background: Background
    #: What `value` is, and what is counted in `shown`.
    outcome: Quantity
    shown: Quantity
    min_group_size: int
    attention: Attention = "flat"
    #: What only the source could see. `outcomes.coverage` adds those that the table itself shows.
    doubts: tuple[Doubt, ...] = ()
    #: Where the only model may be several: each one's columns, with the doubt to raise if it fails alone.
    pooled: tuple[tuple[Doubt, ModelOutcomes], ...] = ()
    #: The model in service, which diagnoses compare the others with.
    live: str | None = None
    #: Whether users were drawn for the test, so that the untested are missing by design.
    is_sample: bool = False
    seed: int = 0
    cache: Cache = field(default_factory=lambda: Cache(None))
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    #: Whether different people are compared. A situation test compares each person with themselves.
    compares_groups = True

    def __post_init__(self) -> None:
        """What was noted as the data were read may quote a value that only one user has."""
        origin = self.origin
        texts = [*origin.notes, *origin.warnings, *(doubt.message for doubt in self.doubts)]
        texts += [doubt.remedy for doubt in self.doubts]
        quoting = [text for text in texts if "'" in text or '"' in text]
        masked = dict(zip(quoting, privacy.all_masked(quoting, with_ids=False), strict=True))

        def safe(text: str) -> str:
            return masked.get(text, text)

        origin = replace(
            origin, notes=tuple(map(safe, origin.notes)), warnings=tuple(map(safe, origin.warnings))
        )
        doubts = (
            replace(doubt, message=safe(doubt.message), remedy=safe(doubt.remedy)) for doubt in self.doubts
        )
        object.__setattr__(self, "origin", origin)
        object.__setattr__(self, "doubts", tuple(doubts))

    def once(self, key: Hashable, work: Callable[[], Kept]) -> Kept:
        """The result of `work`, which is done only the first time that its key is asked for."""
        if key not in self._kept:
            self._kept[key] = work()
        return cast(Kept, self._kept[key])

    def of(self, model: str) -> ModelOutcomes:
        if model not in self.models:
            raise InputError(
                f"model {model!r} is not in this audit. Its models: {examples(self.models, 10)}."
            )
        return self.models[model]

    def grouping(self, by: By) -> Grouping:
        """That of one attribute, or of the list of all. With no name, the only one."""
        return choose(self.groupings, by)

    @cached_property
    def everyone(self) -> Grouping:
        """All the users as one group, for a measure that does not divide them."""
        everyone = Grouping.of_everyone(len(self.background.user_ids))
        return replace(everyone, population=self.origin.population)

    @property
    def survey(self) -> Survey | None:
        """That of the estimated attribute, if there is one."""
        return next((grouping.survey for grouping in self.groupings if grouping.survey), None)

    def share_users(self, first: str, second: str) -> bool:
        """Whether two models were tested on the same users, so that they can be paired."""
        return np.array_equal(self.of(first).tested, self.of(second).tested)

    def compare(self, model: str, grouping: Grouping) -> Comparison:
        column = self.of(model)
        comparison = Comparison(grouping, column.value, column.weight, self.min_group_size, over=column.over)
        return self.once((Comparison, model, grouping), lambda: comparison)

    def compare_all(self, model: str, grouping: Grouping) -> Comparison:
        """With the groups that are too small, for a result's own methods."""
        comparison = self.compare(model, grouping)
        return replace(comparison, with_small_groups=True) if comparison.too_small else comparison

    def publishable(self, model: str) -> BoolArray:
        """The tested users whom a stored figure over everyone may include.

        Less the groups that are shown, such a figure gives that of the groups that are too small to be. So it
        leaves those out, unless together they are large enough, or are everyone.
        """
        tested = self.of(model).tested
        if not self.groupings or self.groupings[-1].membership is not None:
            return tested
        finest, least = self.groupings[-1], max(self.min_group_size, 2)
        shown = tested & (finest.totals(tested) >= least)[finest.row]
        return shown if shown.any() and tested.sum() - shown.sum() < least else tested

    def publishable_mean(self, model: str) -> Estimate:
        """The overall mean that the outputs hold."""
        column = self.of(model)
        return self.once(
            ("overall", model), lambda: bounded_mean(column.value, column.weight * self.publishable(model))
        )

    def by_group(self, model: str, grouping: Grouping) -> pd.DataFrame:
        """The one by-group table. The results' methods, `results.json` and the page are views of it."""
        column = self.of(model)
        table = self.compare(model, grouping).table()
        groups = len(table)
        table.insert(2, "rows", grouping.totals(column.rows).round().astype(np.int64)[:groups])
        coverage = np.nan if column.coverage is None else grouping.means(column.coverage).estimate[:groups]
        table.insert(6, "coverage", coverage)
        return table

    @property
    def has_categories(self) -> bool:
        return any(column.shown is not None for column in self.models.values())

    def shares(self, model: str, grouping: Grouping) -> Shares:
        """Each category's share of what each group is shown."""
        shown = self.of(model).shown
        if shown is None:
            raise no_categories()
        history = self.background.history_shown
        return self.once(
            (Shares, model, grouping), lambda: GroupShares(shown, grouping, self.min_group_size, history)
        )

    def with_other_attention(self) -> "UserOutcomes":
        """The table with exposure weighed flat where it is by rank, and by rank where it is flat."""
        other: Attention = "flat" if self.attention == "rank" else "rank"

        def reweigh() -> UserOutcomes:
            models = {
                name: replace(column, shown=column.shown_under(other)) if column.shown_under else column
                for name, column in self.models.items()
            }
            return replace(self, models=models, attention=other)

        return self.once(other, reweigh)

    def at_equal_positions(self, model: str, grouping: Grouping) -> AtEqualPositions | None:
        """The large groups' rates, had all been shown one mix of positions."""
        counts, comparison = self.of(model).by_position, self.compare(model, grouping)
        if counts is None or len(comparison.large) < 2:
            return None
        return self.once(
            (AtEqualPositions, model, grouping),
            lambda: at_equal_positions(counts, comparison.large_code, len(comparison.large)),
        )

    def by_period(self, model: str, grouping: Grouping) -> PeriodRates:
        """The large groups' users and rates in each period of a log that has periods."""
        counts, comparison = self.of(model).by_period, self.compare(model, grouping)
        assert counts is not None
        return self.once(
            (PeriodRates, model, grouping),
            lambda: counts.by_group(comparison.large_code, len(comparison.large)),
        )

    def unreached(self, model: str) -> tuple[Doubt, float] | None:
        """Where a flip reached only some users: the doubt, and their share of the instances."""
        return None

    def ungrouped_unserved(self, model: str, grouping: Grouping) -> float:
        """The proven excess share of the users in no group who get nothing, whatever their mean."""
        return 0.0

    def doubts_of_ceiling(self, model: str, grouping: Grouping) -> Iterator[Doubt]:
        """Differences between the groups that an outcome of nearly 1 for everyone hides."""
        return iter(())

    def doubts_of_shown(self, model: str, least: float) -> Iterator[Doubt]:
        """Reasons why the lists could not have shown that a group gets under `least` of a category."""
        return iter(())


def no_categories() -> InputError:
    return InputError(
        "exposure needs the items' categories. Give the audit an items table, and name its column with "
        "item_groups= (--items FILE --item-groups COLUMN)."
    )
