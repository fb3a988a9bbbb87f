"""The days or weeks of a log. They are those of UTC, and a week starts on Monday."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Matrix
from sirea_audit.stats import TAIL
from sirea_audit.stats.drift import Signal, signals

Period: TypeAlias = Literal["day", "week"]

DAYS: dict[str, int] = {"day": 1, "week": 7}
#: The number of a row with no time.
UNDATED = 0
#: Exports write 0, 1970 or 9999 where they have no time.
_EARLIEST, _LATEST = np.array(["1971-01-01", "2200-01-01"], dtype="datetime64[s]").astype(float)
_A_MONDAY = np.datetime64("1969-12-29")


@dataclass(frozen=True, eq=False)
class ByPeriod:
    """`shown` and `outcomes` have a row for each of `user`, and a column a period, named by its first day."""

    unit: Period
    names: tuple[str, ...]
    user: IntArray
    shown: Matrix
    outcomes: Matrix
    #: Every user's rate over the impressions that have no time, or NaN.
    undated: FloatArray

    def rates(self, users: int, first: int, last: int) -> FloatArray:
        """Each user's rate from one period to another, both included, or NaN if they were shown nothing."""
        is_within = np.zeros(len(self.names))
        is_within[first : last + 1] = 1
        shown, outcomes = np.asarray(self.shown @ is_within), np.asarray(self.outcomes @ is_within)
        rates = np.full(users, np.nan)
        rates[self.user[shown > 0]] = outcomes[shown > 0] / shown[shown > 0]
        return np.asarray(rates / float(np.nanmax(rates, initial=1)))

    def by_group(self, code: IntArray, groups: int) -> "PeriodRates":
        """`code` is every user's group, or -1 to leave them out."""
        group = code[self.user]
        shown = self.shown.tocoo()
        is_active = (group[shown.row] >= 0) & (shown.data > 0)
        cell = shown.col[is_active].astype(np.int64) * groups + group[shown.row[is_active]]
        users = np.bincount(cell, minlength=len(self.names) * groups).reshape(len(self.names), groups)
        hits = self.outcomes.tocoo()
        impressions = self.shown[hits.row, hits.col] if hits.nnz else np.empty(0)
        is_rate = (group[hits.row] >= 0) & (impressions > 0)
        rate = hits.data[is_rate] / impressions[is_rate]
        return PeriodRates(
            users.astype(float), hits.col[is_rate].astype(np.int64), group[hits.row[is_rate]], rate
        )


@dataclass(frozen=True, eq=False)
class PeriodRates:
    """`users` counts the active ones by period and group. The rest list the users' rates above 0."""

    users: FloatArray
    period: IntArray
    group: IntArray
    rate: FloatArray

    def means(self, fewest: int) -> FloatArray:
        """Each group's rate in each period, or NaN where it had fewer users than this."""
        sums = np.bincount(self.period * self.users.shape[1] + self.group, self.rate, self.users.size)
        return np.asarray(sums.reshape(self.users.shape) / np.where(self.users >= fewest, self.users, np.nan))

    def signals(self, share: float) -> list[Signal]:
        """The periods in which one group's rate seems to have fallen below this share of another's."""
        # An amount, or clicks per view, may be above 1 in one period. No ratio depends on the unit.
        return signals(self.users, self.period, self.group, self.rate / self.rate.max(initial=1), share)

    def still_active(self, unit: str) -> tuple[FloatArray, IntArray]:
        """For each group, the least share of its usual users that it is proven to be down to, and since when.

        A group's usual users are those of the quietest period of a typical earlier week, so a weekly cycle
        is no fall. Fewer are due when the other groups have fewer, and no more when those have more. A fall
        lasts to the log's end. The last period may be unfinished, so alone it counts only if it has none of
        the group.
        """
        periods, groups = self.users.shape
        others = self.users.sum(axis=1, keepdims=True) - self.users
        sizes = np.stack([self.users, self.users / np.maximum(others, 1)], axis=1)
        week = 7 // DAYS[unit]
        lows = np.array([sizes[max(end - week, 0) : end].min(axis=0) for end in range(1, periods)])
        kept = np.ones((periods, groups))
        for since in range(1, periods):
            usual, usual_odds = np.median(lows[min(week, since) - 1 : since], axis=0)
            due = np.maximum(np.minimum(usual, usual_odds * others[since:]), 1e-9)
            active = self.users[since:]
            # The upper end of a Poisson count, allowing for the choice of the group and the period.
            most = special.gammainccinv(active.sum(axis=0) + 1, TAIL / self.users.size)
            kept[since] = np.maximum(most / due.sum(axis=0), (active / due).max(axis=0))
        kept[-1, self.users[-1] > 0] = 1
        return kept.min(axis=0), kept.argmin(axis=0)


def period_numbers(seconds: FloatArray, period: Period) -> IntArray:
    since_monday = seconds - _A_MONDAY.astype("datetime64[s]").astype(float)
    is_dated = (seconds >= _EARLIEST) & (seconds < _LATEST)
    return np.where(is_dated, since_monday / (86_400 * DAYS[period]), UNDATED).astype(np.int32)


def first_days(numbers: IntArray, period: Period) -> tuple[str, ...]:
    return tuple(str(_A_MONDAY + np.timedelta64(int(number) * DAYS[period], "D")) for number in numbers)
