"""From the rows of a tally to the arms of the evidence."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.data.notes import Notes
from sirea_audit.data.spellings import other_spellings
from sirea_audit.errors import InputError
from sirea_audit.outcomes.log.evidence import Arm, Scored, row_sums
from sirea_audit.outcomes.log.experiment import STRAY_SHARE
from sirea_audit.outcomes.log.impressions import LogReader, TallyPlan
from sirea_audit.outcomes.log.request import LogRequest
from sirea_audit.outcomes.log.tally import SCORE_BANDS, CategorySums, Tally
from sirea_audit.outcomes.periods import UNDATED, ByPeriod, Period, first_days
from sirea_audit.outcomes.shown import Shown

#: The model of a log that has no arms.
UNNAMED = "model"


@dataclass(frozen=True, eq=False)
class ArmRows:
    """An arm's code, its users in order, and their rows of the tally."""

    code: int
    user: IntArray
    rows: IntArray


def arms_of(request: LogRequest, reader: LogReader, plan: TallyPlan, notes: Notes) -> dict[str, Arm]:
    """Each arm, with a column for each position at which the log has an impression or an outcome."""
    rows = _rows_of_arms(request, reader, plan, notes)
    tally, users = reader.tally, len(reader.users)
    shown, outcomes = tally.by_position()
    periods = None if plan.period is None else _periods_of(tally, plan.period, notes)
    low, high = tally.score_range
    by_name = {}
    for name, own in rows.items():
        arm = _plain_arm(tally, users, own, np.flatnonzero(shown + outcomes))
        if tally.amounts.column_totals(1).any():
            arm = replace(arm, amount=arm.spread(tally.amounts.totals(own.rows) / arm.impressions[own.user]))
        if 0 <= low <= high <= 1:
            arm = replace(arm, scored=_scored(tally, arm, own))
        if plan.categories is not None:
            sums = {"flat": tally.flat, "rank": tally.by_rank if shown[1:].any() else tally.flat}
            under = _exposures(sums, plan.categories, users, own)
            sample = None if reader.has_weights else tally.sample.of_arm(own.code)
            arm = replace(arm, categories=under(request.attention), categories_under=under, sample=sample)
        if tally.providers is not None:
            attention = tally.providers.of_arm(own.code, own.user, own.rows, users, len(reader.items))
            arm = replace(
                arm,
                providers=attention,
                wanted=tally.providers.outcomes_of(own.user, own.rows, users, len(reader.items)),
            )
        if plan.period is not None and periods is not None:
            arm = replace(arm, by_period=_by_period(tally, own, plan.period, periods))
        by_name[name] = arm
    return by_name


def _rows_of_arms(
    request: LogRequest, reader: LogReader, plan: TallyPlan, notes: Notes
) -> dict[str, ArmRows]:
    """Each arm's users that have an impression, less the arms that are strays."""
    names = {0: UNNAMED} if plan.arm is None else _respelt_arms(reader, plan, notes)
    user: IntArray = np.arange(len(reader.users))
    arm: IntArray = np.zeros_like(user)
    if plan.arm is not None:
        user, arm = reader.tally.users_and_arms()
    impressions = reader.tally.shown.totals(np.arange(len(user))) if len(user) else np.empty(0)
    if not impressions.any():
        raise InputError(
            f"{notes.name}: no row is an impression of a known visitor. Name the users' column with --column "
            "user_id=HEADER, and give the impressions that were not clicked too."
        )
    unmatched = reader.tally.outcomes.totals(np.arange(len(user)))[impressions == 0].sum()
    reader.left_out["outcomes_of_users_with_no_impression"] += round(unmatched)

    by_name = {}
    for code, name in names.items():
        rows = np.flatnonzero((arm == code) & (impressions > 0))
        rows = rows[np.argsort(user[rows], kind="stable")]
        size = impressions[rows].sum()
        is_small = len(rows) < request.min_group_size and size <= STRAY_SHARE * impressions.sum()
        if is_small and (name != request.control or not size):
            notes.warn(f"the arm {name!r} was set aside as a stray. Its impressions: {size:,.0f}.")
            reader.left_out["impressions_of_stray_arms"] += round(size)
        else:
            by_name[name] = ArmRows(code, user[rows], rows)
    return by_name


def _respelt_arms(reader: LogReader, plan: TallyPlan, notes: Notes) -> dict[int, str]:
    """Values that differ only in case, width or a full stop become one arm, under the usual spelling."""
    names = reader.arms.ids().tolist()
    spellings = other_spellings(pd.Series(names, dtype=object))
    if not spellings:
        return dict(enumerate(names))
    alike = [spellings.get(name, name) for name in names]
    _, arm = reader.tally.users_and_arms()
    sizes = np.bincount(arm, reader.tally.shown.totals(np.arange(len(arm))), len(names))
    usual = [int(np.argmax(np.where(np.array(alike) == word, sizes, -1))) for word in alike]
    for code, name in enumerate(names):
        if usual[code] != code:
            notes.warn(f"{name!r} in {plan.arm} was read as {names[usual[code]]!r}.")
    merged = plan.empty_tally(has_weights=reader.has_weights)
    merged.merge(reader.tally, np.arange(len(reader.users)), np.array(usual), np.arange(len(reader.items)))
    reader.tally = merged
    return {code: names[code] for code in usual}


def scale_of(by_name: Mapping[str, Arm]) -> float:
    """1, or the least of 2, 5, 10, 20 and so on that no user's mean outcome is above."""
    highest = max(np.max(row_sums(arm.outcomes) / arm.impressions[arm.user]) for arm in by_name.values())
    if highest <= 1 + 1e-9:
        return 1.0
    power = 10 ** np.floor(np.log10(highest))
    return float(next(step * power for step in (1, 2, 5, 10) if step * power >= highest))


def _plain_arm(tally: Tally, users: int, own: ArmRows, positions: IntArray) -> Arm:
    """`positions` are the tally's columns that occur."""
    shown, outcomes = (sums.take(own.rows, positions) for sums in (tally.shown, tally.outcomes))
    return Arm(users, own.user, shown, outcomes, None, None)


def scaled_down(arm: Arm, scale: float) -> Arm:
    by_period = arm.by_period and replace(arm.by_period, outcomes=arm.by_period.outcomes * (1 / scale))
    sample = arm.sample and (*arm.sample[:2], np.minimum(arm.sample[2] / scale, 1))
    return replace(arm, outcomes=arm.outcomes / scale, by_period=by_period, sample=sample, scored=None)


def _scored(tally: Tally, arm: Arm, own: ArmRows) -> Scored | None:
    impressions = arm.impressions[arm.user] - tally.unscored.totals(own.rows)
    # Fractional weights leave a little, where every impression was unscored.
    impressions[impressions < 1e-9 * arm.impressions[arm.user]] = np.nan
    if np.isnan(impressions).all():
        return None
    predicted = tally.scores.totals(own.rows) / impressions
    observed = (row_sums(arm.outcomes) - tally.unscored_outcomes.totals(own.rows)) / impressions
    cells = own.code * tally.cells + np.arange(tally.cells)
    curve = np.array([sums.take(cells, np.arange(SCORE_BANDS)) for sums in tally.curve])
    return Scored(arm.spread(np.clip(predicted, 0, 1)), arm.spread(np.clip(observed, 0, 1)), curve)


def _exposures(
    sums: dict[str, CategorySums], categories: Categories, users: int, own: ArmRows
) -> Callable[[str], Shown]:
    """The users' shares of each category under an attention, worked out when they are first asked for."""

    def spread(values: np.ndarray) -> np.ndarray:
        whole = np.zeros(users, dtype=values.dtype)
        whole[own.user] = values
        return whole

    @cache
    def under(attention: str) -> Shown:
        totals = sums[attention].total.totals(own.rows)
        amounts = sums[attention].by_category.matrix(own.rows, len(categories.names))
        sizes = np.diff(amounts.indptr)
        amounts.data /= np.repeat(totals, sizes)
        amounts.data.clip(max=1, out=amounts.data)
        starts = np.append(0, np.cumsum(spread(sizes))).astype(amounts.indptr.dtype)
        shares = sparse.csr_array(
            (amounts.data, amounts.indices, starts),
            shape=(users, amounts.shape[1]),
        )
        labelled = spread(1 - sums[attention].unlabelled.totals(own.rows) / totals)
        is_tested = spread(totals) > 0
        return Shown(categories, shares, is_tested, is_tested.astype(float), labelled)

    return under


def _periods_of(tally: Tally, period: Period, notes: Notes) -> IntArray:
    """The numbers of the periods that have impressions."""
    impressions = tally.shown_by_period.column_totals()
    numbers = np.flatnonzero(impressions)
    if not numbers.any():
        raise InputError(f"{notes.name}: no row has a time after 1970. Give dates, or seconds since 1970.")
    if impressions[UNDATED]:
        notes.warn(f"impressions with no time, which are in no {period}: {impressions[UNDATED]:,.0f}.")
    return np.asarray(numbers[numbers != UNDATED])


def _by_period(tally: Tally, own: ArmRows, period: Period, numbers: IntArray) -> ByPeriod:
    shown, outcomes = (
        sums.matrix(own.rows, int(numbers.max()) + 1)[:, numbers]
        for sums in (tally.shown_by_period, tally.outcomes_by_period)
    )
    return ByPeriod(period, first_days(numbers, period), own.user, shown, outcomes)
