"""Where a log's periods could not have shown a recent fall to the monitor."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from sirea_audit.doubts import Doubt
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.log.scan import SignedOut
from sirea_audit.outcomes.periods import UNDATED, ByPeriod, first_days

#: A period with under this share of an average one's impressions may be only a few wrong clocks.
_STRAY = 0.1
#: The latest period shows next to nothing once it has under this share of the usable impressions due.
_FEW_USABLE = 0.2
_MONTH = np.timedelta64(28, "D")


def timeline_doubts(
    arms: Collection[ByPeriod], groupings: Sequence[Grouping], signed_out: SignedOut
) -> Iterator[Doubt]:
    """The arms count together, since one may end while the log goes on."""
    yield from _coarse_times(arms)
    for grouping in groupings:
        yield from _unusable_end(arms, grouping, signed_out)


def _coarse_times(arms: Collection[ByPeriod]) -> Iterator[Doubt]:
    periods = next(iter(arms))
    impressions = np.sum([arm.shown.sum(axis=0) for arm in arms], axis=0)
    days = np.array(periods.names, dtype="datetime64[D]")[impressions >= _STRAY * impressions.mean()]
    name_it = "Name the column with each impression's own time, with --column timestamp=HEADER (columns=)."
    if len(days) < 2:
        yield _out_of_reach(
            f"The log's times are all, or nearly all, in one {periods.unit}, so no fall could show.",
            f"{name_it} Give the whole log so far; in its first {periods.unit}, check the plain ratio by "
            "leaving --period (period=) out.",
        )
    elif np.diff(days).min() >= _MONTH:
        yield _out_of_reach(
            "The log's times are a month or more apart, so no recent fall could show.",
            name_it,
        )
    elif _nobody_returns(arms):
        yield _out_of_reach(
            f"All of each user's impressions are in one {periods.unit}, as if the time were the user's own, "
            "such as the date of their sign-up. A recent fall would then be spread over every period.",
            f"{name_it} If no user ever returns, accept this doubt.",
        )


def _nobody_returns(arms: Collection[ByPeriod]) -> bool:
    """Users with one impression each could not have shown a second period."""
    most_periods = max(np.diff(arm.shown.indptr).max() for arm in arms)
    return bool(most_periods == 1 and any(arm.shown.max() > 1 for arm in arms))


def _unusable_end(arms: Collection[ByPeriod], grouping: Grouping, signed_out: SignedOut) -> Iterator[Doubt]:
    """Rows with no user, or with one in no group, may be all that the latest period has."""
    periods = next(iter(arms))
    shown = np.sum([arm.shown.sum(axis=0) for arm in arms], axis=0)
    grouped = np.sum([grouping.is_grouped[arm.user] @ arm.shown for arm in arms], axis=0)
    # A row with no user is taken to stand for as many impressions as the others do.
    per_row = shown.sum() / signed_out.other_rows
    numbers = np.array([number for number in signed_out.rows if number != UNDATED])
    lost = [signed_out.rows[number] * per_row for number in numbers]
    names, period = np.unique([*periods.names, *first_days(numbers, periods.unit)], return_inverse=True)
    impressions = np.bincount(period, np.append(shown, lost))
    usable = np.bincount(period[: len(grouped)], grouped, len(names))

    latest = np.flatnonzero(impressions >= _STRAY * impressions.mean())[-1]
    usual_share = usable.max() / impressions[usable.argmax()]
    # An unfinished period has fewer impressions, and a crawler adds some that were never usable.
    due = min(usual_share * impressions[latest], usable.mean())
    if usable[latest] < _FEW_USABLE * due:
        yield _out_of_reach(
            f"In the latest {periods.unit}, {names[latest]}, next to no row has a user whose {grouping} is "
            "known, so no fall could show there.",
            "Find out why the latest rows have lost their user_id, or their users are in no group.",
            grouping.by,
        )


def _out_of_reach(seen: str, remedy: str, by: tuple[str, ...] | None = None) -> Doubt:
    return Doubt("out_of_reach", seen, remedy, blocks=True, by=by, measures=("drift",))
