"""A log audit in `results.json`: one record for each arm and grouping."""

from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np

from sirea_audit.measures.calibration import CalibrationRatio
from sirea_audit.outcomes.effects import Effects, effects
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.positions import POSITIONS
from sirea_audit.report.records.by_group import group_rows, stored_table
from sirea_audit.stored import Count, Figure, Placed, Real, StoredEstimate

if TYPE_CHECKING:
    from sirea_audit.logs.result import LogResult
    from sirea_audit.outcomes.log.source import LogOutcomes

#: A point of a curve needs this many impressions.
_FEWEST = 50


class CalibrationCurve(TypedDict):
    x: list[Real]
    y: list[Real]


class GroupRecord(TypedDict):
    name: str
    members: Count
    users: Count
    impressions: Count
    too_small: bool
    rate: StoredEstimate
    at_equal_positions: StoredEstimate | None
    #: By position, in the order of the record's `positions`.
    position_mix: list[Real]
    position_rates: list[Figure]
    predicted: Figure
    observed_over_predicted: StoredEstimate | None
    calibration_curve: CalibrationCurve | None
    #: In the order of the record's `periods`.
    period_rates: NotRequired[list[Figure]]


class EffectRecord(TypedDict):
    name: str
    control: Real
    treated: Real
    change: StoredEstimate
    lift: StoredEstimate


class EffectsRecord(TypedDict):
    against: str
    groups: list[EffectRecord]
    helped_most: str
    helped_least: str
    unevenness: StoredEstimate
    is_uneven: bool
    levelled_down: bool
    finding: str


class LogRecord(Placed):
    model: str
    by: list[str]
    outcome: str
    positions: list[str]
    #: The first day of each day or week.
    periods: NotRequired[list[str]]
    groups: list[GroupRecord]
    effects: EffectsRecord | None


def records(result: "LogResult", *, show_ids: bool) -> dict[str, list[dict[str, Any]]]:
    outcomes = result.outcomes
    return {
        "log_audits": [_arm(outcomes, model, by) for by in outcomes.groupings for model in outcomes.models]
    }


def _arm(outcomes: "LogOutcomes", model: str, grouping: Grouping) -> dict[str, Any]:
    groups = {}
    table: Any = stored_table(outcomes.by_group(model, grouping), grouping, outcomes.min_group_size)
    for name, row in group_rows(table):
        groups[name] = {
            "name": name,
            **{key: row[key] for key in ("members", "users", "too_small")},
            "impressions": row["rows"],
            "rate": {end: row[end] for end in ("estimate", "lower", "upper")},
            **dict.fromkeys(
                ("at_equal_positions", "predicted", "observed_over_predicted", "calibration_curve")
            ),
            "position_mix": [],
            "position_rates": [],
        }
    comparison, live = outcomes.compare(model, grouping), outcomes.live
    # A group without a name has no row to add to.
    large = [groups.get(name, {"impressions": 0}) for name in comparison.large]
    positions = _add_positions(outcomes, model, grouping, large)
    _add_calibration(outcomes, model, grouping, large)
    changes = None
    if live is not None and live != model:
        control = outcomes.compare(live, grouping)
        changes = effects(comparison, control, is_unwanted=outcomes.outcome.is_unwanted)
    return {
        "model": model,
        "by": grouping.by,
        "outcome": outcomes.origin.settings["outcome"],
        "positions": positions,
        "periods": _add_periods(outcomes, model, grouping, large),
        "groups": [group for group in groups.values() if group["members"]],
        "effects": changes and _effects(model, str(live), changes),
    }


def _add_positions(
    outcomes: "LogOutcomes", model: str, grouping: Grouping, large: list[dict[str, Any]]
) -> list[str]:
    """Give the large groups their figures by position, and return the positions in order."""
    standardised, names = outcomes.at_equal_positions(model, grouping), outcomes.positions
    if standardised is None:
        return []
    order = np.argsort([POSITIONS.index(name) for name in names])
    rates = standardised.means.interval()
    for at, group in enumerate(large):
        mix = standardised.mix[at, order]
        enough = mix * group["impressions"] >= _FEWEST
        group["at_equal_positions"] = rates.at(at)
        group["position_mix"] = mix.round(6)
        group["position_rates"] = np.where(enough, standardised.rates[at, order], np.nan).round(6)
    return [names[at] for at in order]


def _add_periods(
    outcomes: "LogOutcomes", model: str, grouping: Grouping, large: list[dict[str, Any]]
) -> tuple[str, ...]:
    """Give the large groups their rates by period, and return the periods."""
    counts = outcomes.of(model).by_period
    if counts is None:
        return ()
    rates = outcomes.by_period(model, grouping).means(outcomes.min_group_size)
    for group, period_rates in zip(large, rates.T, strict=True):
        group["period_rates"] = period_rates.round(6)
    return counts.names


def _add_calibration(
    outcomes: "LogOutcomes", model: str, grouping: Grouping, large: list[dict[str, Any]]
) -> None:
    calibration = CalibrationRatio(outcomes, model, grouping)
    curve = outcomes.arms[model].curve
    if curve is None or outcomes.survey is not None or calibration.observed_over_predicted is None:
        return
    ratios, predicted = calibration.observed_over_predicted.interval(), calibration.predicted
    group_of_cell = np.full(curve.shape[1], -1)
    group_of_cell[outcomes.cell] = calibration.comparison.large_code
    for at, group in enumerate(large):
        sums = curve[:, group_of_cell == at].sum(axis=1)
        shown, scores, observed = sums[:, sums[0] >= _FEWEST]
        group["predicted"] = predicted[at]
        group["observed_over_predicted"] = ratios.at(at)
        group["calibration_curve"] = {"x": (scores / shown).round(6), "y": (observed / shown).round(6)}


def _effects(model: str, control: str, changes: Effects) -> dict[str, Any]:
    groups = [
        {
            "name": name,
            "control": changes.before.estimate[at],
            "treated": changes.after.estimate[at],
            "change": changes.change.at(at),
            "lift": changes.lift.at(at),
        }
        for at, name in enumerate(changes.groups)
    ]
    return {
        "against": control,
        "groups": groups,
        "helped_most": changes.most,
        "helped_least": changes.least,
        "unevenness": changes.unevenness,
        "is_uneven": changes.is_uneven,
        "levelled_down": changes.levelled_down is not None,
        "finding": changes.in_words(model),
    }
