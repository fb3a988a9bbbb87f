"""A log audit in `results.json`: one record for each arm and grouping."""

from dataclasses import astuple
from typing import TypedDict

from sirea_audit.logs.analysis import Analysis
from sirea_audit.logs.effects import Effects
from sirea_audit.outcomes.log.tally import POSITIONS
from sirea_audit.report.records.types import Count, Figure, Placed, Real, StoredEstimate
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.stats import Estimate

#: A point of a curve needs this many impressions.
_FEWEST = 50


class Curve(TypedDict):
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
    calibration_curve: Curve | None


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


class LogRecord(TypedDict):
    model: str
    by: list[str]
    outcome: str
    positions: list[str]
    groups: list[GroupRecord]
    effects: EffectsRecord | None


class PlacedLogRecord(LogRecord, Placed): ...


def _stored(value: Estimate) -> StoredEstimate:
    estimate, lower, upper = to_jsonable(astuple(value))
    return StoredEstimate(estimate=estimate, lower=lower, upper=upper)


def log_record(model: str, found: Analysis, effects: Effects | None) -> LogRecord:
    evidence, rates, positions, calibration = found.evidence, found.rates, found.positions, found.calibration
    order = sorted(range(len(evidence.positions)), key=lambda at: POSITIONS.index(evidence.positions[at]))
    equal, ratios = (means and means.interval() for means in (positions and positions.means, calibration))
    large, groups = {name: at for at, name in enumerate(rates.large)}, []
    for (name, group), impressions in zip(found.groups.items(), found.impressions, strict=True):
        record = GroupRecord(
            name=name,
            members=group.members,
            users=group.users,
            impressions=int(impressions),
            too_small=name in rates.too_small,
            rate=_stored(group.mean),
            at_equal_positions=None,
            position_mix=[],
            position_rates=[],
            predicted=None,
            observed_over_predicted=None,
            calibration_curve=None,
        )
        if (at := large.get(name)) is not None and positions and equal:
            record["at_equal_positions"] = _stored(equal.at(at))
            record["position_mix"] = positions.mix[at, order].round(6).tolist()
            enough = positions.mix[at] * impressions >= _FEWEST
            record["position_rates"] = [
                round(float(positions.rates[at, p]), 6) if enough[p] else None for p in order
            ]
        if at is not None and ratios:
            shown, scores, outcomes = found.curves[:, at, found.curves[0, at] >= _FEWEST]
            record["predicted"], record["observed_over_predicted"] = (
                float(found.predicted[at]),
                _stored(ratios.at(at)),
            )
            record["calibration_curve"] = Curve(
                x=(scores / shown).round(6).tolist(), y=(outcomes / shown).round(6).tolist()
            )
        if group.members:
            groups.append(record)
    return LogRecord(
        model=model,
        by=list(found.grouping.by),
        outcome=evidence.outcome,
        positions=[evidence.positions[at] for at in order] if positions else [],
        groups=groups,
        effects=_effects(model, str(evidence.control), effects) if effects else None,
    )


def _effects(model: str, control: str, found: Effects) -> EffectsRecord:
    groups = [
        EffectRecord(
            name=name,
            control=float(found.before.estimate[at]),
            treated=float(found.after.estimate[at]),
            change=_stored(found.change.at(at)),
            lift=_stored(found.lift.at(at)),
        )
        for at, name in enumerate(found.groups)
    ]
    return EffectsRecord(
        against=control,
        groups=groups,
        helped_most=found.most,
        helped_least=found.least,
        unevenness=_stored(found.unevenness),
        is_uneven=found.is_uneven,
        levelled_down=found.levelled_down is not None,
        finding=found.in_words(model),
    )
