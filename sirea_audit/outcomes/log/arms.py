"""From the rows of a tally, which are users in arms, to each arm's columns of the table of outcomes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories, Matrix
from sirea_audit.data.notes import Notes
from sirea_audit.data.spellings import other_spellings
from sirea_audit.errors import InputError
from sirea_audit.outcomes.log.categories import CategorySums
from sirea_audit.outcomes.log.experiment import STRAY_SHARE
from sirea_audit.outcomes.log.impressions import TalliedLog
from sirea_audit.outcomes.log.inputs import Inputs
from sirea_audit.outcomes.log.request import LogRequest
from sirea_audit.outcomes.log.tally import SCORE_BANDS, Tally
from sirea_audit.outcomes.periods import UNDATED, ByPeriod, Period, first_days
from sirea_audit.outcomes.positions import ByPosition
from sirea_audit.outcomes.providers import Portions, ProviderAttention
from sirea_audit.outcomes.shown import Attention, Shown
from sirea_audit.outcomes.table import ModelOutcomes

#: The model of a log that has no arms.
UNNAMED = "model"


@dataclass(frozen=True, eq=False, kw_only=True)
class Arm(ModelOutcomes):
    """With the columns that only a log has. `value` is a user's rate, and `rows` their impressions."""

    #: Whether every outcome is a whole number, as clicks are.
    has_whole_outcomes: bool
    #: Where the outcome is a rule that cuts an amount off: each user's mean of the whole amount.
    amount: FloatArray | None = None
    #: The sums of impressions, scores and outcomes, by cell of users and band of scores.
    curve: FloatArray | None = None
    #: Where providers are named: the outcomes by user and item.
    wanted: "Matrix | None" = None


@dataclass(frozen=True, eq=False)
class ArmRows:
    """An arm's rows of the tally, in the order of their `user`, with each row's sums."""

    code: int
    rows: IntArray
    user: IntArray
    impressions: FloatArray
    outcomes: FloatArray
    #: How many users the whole log has.
    users: int

    def by_user(self, values: FloatArray | IntArray, fill: float = np.nan) -> FloatArray:
        """From a value a row to one for every user of the log."""
        whole = np.full(self.users, fill, dtype=np.float64)
        whole[self.user] = values
        return whole

    def matrix_by_user(self, matrix: Matrix) -> Matrix:
        """The same for a sparse matrix, whose entries are not copied."""
        ends = np.cumsum(self.by_user(np.diff(matrix.indptr), 0))
        starts = np.append(0, ends).astype(matrix.indptr.dtype)
        return sparse.csr_array((matrix.data, matrix.indices, starts), shape=(self.users, matrix.shape[1]))


def arms_of(
    request: LogRequest, inputs: Inputs, tallied: TalliedLog, unavailable: Collection[str]
) -> tuple[dict[str, Arm], float]:
    """The arms by name, and what the outcomes were divided by so that no user's mean is above 1."""
    plan = inputs.plan
    rows_by_name = _rows_of_arms(request, tallied, inputs.notes)
    tally = tallied.tally
    scale = 1.0 if plan.events.are_clicks_per_view else _scale(rows_by_name.values())
    periods = None if plan.period is None else _periods_of(tally, plan.period, inputs.notes)
    arms = {}
    for name, rows in rows_by_name.items():
        arm = _with_rates(tally, rows, scale)
        if "positions" in unavailable:
            arm = replace(arm, by_position=None)
        if scale == 1 and 0 <= tally.score_range[0] <= tally.score_range[1] <= 1:
            arm = _with_scores(arm, tally, rows)
        if plan.categories is not None:
            categories = replace(plan.categories, lacks_items=len(tallied.items) > tallied.items.known)
            shown_under = _exposure(tally, categories, rows)
            sample = None if tally.has_weights else tally.sample.of_arm(rows.code, scale)
            arm = replace(arm, shown=shown_under(request.attention), shown_under=shown_under, sample=sample)
        if plan.providers is not None:
            arm = _with_providers(arm, tally, rows, plan.providers, len(tallied.items))
        if plan.period is not None and periods is not None:
            arm = replace(arm, by_period=_by_period(tally, rows, plan.period, periods, scale))
        arms[name] = arm
    return arms, scale


def _rows_of_arms(request: LogRequest, tallied: TalliedLog, notes: Notes) -> dict[str, ArmRows]:
    """Each arm's users that have an impression, less the arms that are strays."""
    if request.arm_column is None:
        names = {0: UNNAMED}
        user: IntArray = np.arange(len(tallied.users))
        arm: IntArray = np.zeros_like(user)
    else:
        names = _respelt_arms(tallied, notes)
        user, arm = tallied.tally.users_and_arms()
    impressions = tallied.tally.shown.totals(np.arange(len(user)))
    outcomes = tallied.tally.outcomes.totals(np.arange(len(user)))
    if not impressions.any():
        raise InputError(
            f"{notes.name}: no row is an impression of a known visitor. Name the users' column with --column "
            "user_id=HEADER, and give the impressions that were not clicked too."
        )
    tallied.left_out["outcomes_of_users_with_no_impression"] += round(outcomes[impressions == 0].sum())

    by_name = {}
    for code, name in names.items():
        rows = np.flatnonzero((arm == code) & (impressions > 0))
        rows = rows[np.argsort(user[rows], kind="stable")]
        size = impressions[rows].sum()
        is_small = len(rows) < request.min_group_size and size <= STRAY_SHARE * impressions.sum()
        if is_small and (name != request.control or not size):
            notes.warn(f"the arm {name!r} was set aside as a stray. Its impressions: {size:,.0f}.")
            tallied.left_out["impressions_of_stray_arms"] += round(size)
        else:
            users = len(tallied.users)
            by_name[name] = ArmRows(code, rows, user[rows], impressions[rows], outcomes[rows], users)
    return by_name


def _respelt_arms(tallied: TalliedLog, notes: Notes) -> dict[int, str]:
    """Values that differ only in case, width or a full stop become one arm, under the usual spelling."""
    names = tallied.arms.ids().tolist()
    spellings = other_spellings(pd.Series(names, dtype=object))
    if not spellings:
        return dict(enumerate(names))
    alike = [spellings.get(name, name) for name in names]
    _, arm = tallied.tally.users_and_arms()
    sizes = np.bincount(arm, tallied.tally.shown.totals(np.arange(len(arm))), len(names))
    usual = [int(np.argmax(np.where(np.array(alike) == word, sizes, -1))) for word in alike]
    for code, name in enumerate(names):
        if usual[code] != code:
            notes.warn(f"{name!r} in {tallied.arms.column} was read as {names[usual[code]]!r}.")
    tallied.recode_arms(np.array(usual))
    return {code: names[code] for code in usual}


def _scale(arms: Collection[ArmRows]) -> float:
    """1, or the least of 2, 5, 10, 20 and so on that no user's mean outcome is above."""
    highest = max(np.max(rows.outcomes / rows.impressions) for rows in arms)
    if highest <= 1 + 1e-9:
        return 1.0
    power = 10 ** np.floor(np.log10(highest))
    return float(next(step * power for step in (1, 2, 5, 10) if step * power >= highest))


def _with_rates(tally: Tally, rows: ArmRows, scale: float) -> Arm:
    columns = tally.columns_in_use
    outcomes = tally.outcomes.take(rows.rows, columns)
    if scale > 1:
        outcomes = outcomes / scale
    amounts = tally.amounts.totals(rows.rows)
    return Arm(
        value=rows.by_user(np.minimum(rows.outcomes / scale / rows.impressions, 1)),
        weight=np.ones(rows.users),
        rows=rows.by_user(rows.impressions, 0),
        by_position=ByPosition(rows.user, tally.shown.take(rows.rows, columns), outcomes, columns > 0),
        has_whole_outcomes=scale == 1 and np.array_equal(rows.outcomes, rows.outcomes.round()),
        amount=rows.by_user(amounts / rows.impressions) if amounts.any() else None,
    )


def _with_scores(arm: Arm, tally: Tally, rows: ArmRows) -> Arm:
    """Each user's mean score and mean outcome, over their impressions that have a score."""
    impressions = rows.impressions - tally.unscored.totals(rows.rows)
    # Fractional weights leave a little, where every impression was unscored.
    impressions[impressions < 1e-9 * rows.impressions] = np.nan
    if np.isnan(impressions).all():
        return arm
    predicted = tally.scores.totals(rows.rows) / impressions
    observed = (rows.outcomes - tally.unscored_outcomes.totals(rows.rows)) / impressions
    cells = rows.code * tally.cells + np.arange(tally.cells)
    return replace(
        arm,
        predicted=rows.by_user(np.clip(predicted, 0, 1)),
        observed=rows.by_user(np.clip(observed, 0, 1)),
        curve=np.array([sums.take(cells, np.arange(SCORE_BANDS)) for sums in tally.curve]),
    )


def _exposure(tally: Tally, categories: Categories, rows: ArmRows) -> Callable[[Attention], Shown]:
    """The users' shares of each category under an attention, worked out when they are first asked for."""
    sums: dict[Attention, CategorySums] = {
        "flat": tally.flat,
        "rank": tally.by_rank if tally.has_positions else tally.flat,
    }

    @cache
    def shown_under(attention: Attention) -> Shown:
        totals = sums[attention].total.totals(rows.rows)
        shares = sums[attention].by_category.matrix(rows.rows, len(categories.names))
        shares.data /= np.repeat(totals, np.diff(shares.indptr))
        shares.data.clip(max=1, out=shares.data)
        labelled = rows.by_user(1 - sums[attention].unlabelled.totals(rows.rows) / totals, 0)
        is_tested = rows.by_user(totals, 0) > 0
        return Shown(categories, rows.matrix_by_user(shares), is_tested, is_tested.astype(float), labelled)

    return shown_under


def _with_providers(arm: Arm, tally: Tally, rows: ArmRows, providers: Categories, items: int) -> Arm:
    """Each user counts once, however many impressions they have."""
    sums = tally.providers
    named = sums.by_category.matrix(rows.rows, len(providers.names))
    unknown = sparse.csr_array(sums.unlabelled.totals(rows.rows)[:, None])
    amounts = sparse.csr_array(sparse.hstack([named, unknown], format="csr"))
    fractions = Portions.of(amounts, sums.total.totals(rows.rows)).fractions
    by_user = Portions(rows.matrix_by_user(fractions), arm.tested.astype(float))
    by_item = tally.attention_by_item.matrix(np.array([rows.code]), items).toarray()[0]
    wanted = rows.matrix_by_user(tally.outcomes_by_item.matrix(rows.rows, items))
    return replace(arm, providers=ProviderAttention(by_user, by_item), wanted=wanted)


def _periods_of(tally: Tally, period: Period, notes: Notes) -> IntArray:
    """The numbers of the periods that have impressions."""
    impressions = tally.shown_by_period.column_totals()
    numbers = np.flatnonzero(impressions)
    if not numbers.any():
        raise InputError(f"{notes.name}: no row has a time after 1970. Give dates, or seconds since 1970.")
    if impressions[UNDATED]:
        notes.warn(f"impressions with no time, which are in no {period}: {impressions[UNDATED]:,.0f}.")
    return np.asarray(numbers[numbers != UNDATED])


def _by_period(tally: Tally, rows: ArmRows, period: Period, numbers: IntArray, scale: float) -> ByPeriod:
    shown = tally.shown_by_period.matrix(rows.rows, int(numbers.max()) + 1)
    outcomes = tally.outcomes_by_period.matrix(rows.rows, int(numbers.max()) + 1) * (1 / scale)
    undated_shown = shown[:, [UNDATED]].toarray()[:, 0]
    undated_outcomes = outcomes[:, [UNDATED]].toarray()[:, 0]
    undated = rows.by_user(undated_outcomes / np.where(undated_shown > 0, undated_shown, np.nan))
    names = first_days(numbers, period)
    return ByPeriod(period, names, rows.user, shown[:, numbers], outcomes[:, numbers], undated)
