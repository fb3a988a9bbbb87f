"""A fit and a recovery as plain data for `results.json`."""

from typing import Any, Generic, TypedDict, TypeVar

from sirea_audit.irt.distributions import PARAMETERS, Distribution, Kinds, distribution_record
from sirea_audit.irt.recovery import Recovery
from sirea_audit.irt.result import IRTFit
from sirea_audit.report.records.types import Count, Figure, Placed, Real, StoredEstimate

Value = TypeVar("Value")


class Abilities(TypedDict):
    ability_interval: StoredEstimate
    calibrated_ability: StoredEstimate
    mean_sts: Real


class Diagnostics(TypedDict):
    missing_cells: Count
    empty_instances: Count
    rounds: Count
    rmse: Figure
    share_at_bounds: Figure
    seconds: Figure


class Fitting(TypedDict):
    likelihood: str
    converged: bool
    diagnostics: Diagnostics
    warnings: list[str]


class FitRecord(Placed):
    instances: Count
    models: dict[str, Abilities]
    irt: Fitting
    distribution: Distribution


class ByParameter(TypedDict, Generic[Value]):
    ability: Value
    difficulty: Value
    discrimination: Value


class Points(TypedDict):
    true: list[Real]
    estimated: list[Real]


class RecoveryRecord(Placed):
    replicates: Count
    converged: bool
    correlation: ByParameter[Figure]
    ability_rmse: Figure
    points: ByParameter[Points]
    kinds: Kinds


def fitting_record(fit: IRTFit) -> dict[str, object]:
    """The keys that a fit gives to any record that has one."""
    irt = {key: getattr(fit, key) for key in Fitting.__annotations__}
    return {"irt": irt, "distribution": distribution_record(fit.difficulty, fit.discrimination)}


def fit_record(fit: IRTFit) -> dict[str, Any]:
    models = {
        name: {
            "ability": ability.estimate,
            "ability_interval": ability,
            "calibrated_ability": fit.calibrated_ability[name],
            "mean_sts": fit.mean_sts[name].estimate,
        }
        for name, ability in fit.ability_interval.items()
    }
    return {"instances": len(fit.difficulty), "models": models, **fitting_record(fit)}


def recovery_record(recovery: Recovery) -> dict[str, Any]:
    estimated = (recovery.points[name]["estimated"] for name in PARAMETERS)
    return recovery.to_dict() | {"kinds": distribution_record(*estimated)["kinds"]}
