"""A fit and a recovery as plain data for `results.json`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, TypedDict, TypeVar

from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.irt.recovery import Recovery
from sirea_audit.irt.result import IRTFit
from sirea_audit.measures.ability import Ability
from sirea_audit.measures.audit import Description
from sirea_audit.measures.spec import Measurement
from sirea_audit.outcomes.flip.source import NOT_CONVERGED
from sirea_audit.outcomes.origin import NamedCount
from sirea_audit.report.records.distributions import (
    PARAMETERS,
    Distribution,
    Kinds,
    distribution_of_parts,
    distribution_record,
)
from sirea_audit.stored import Count, Figure, Placed, Real, StoredEstimate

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
    parts = (part[list(PARAMETERS)].to_numpy().T for part in fit.instance_parts(ids=False))
    return {"irt": irt, "distribution": distribution_of_parts(parts, fit.diagnostics["instances"])}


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
    return {"instances": fit.diagnostics["instances"], "models": models, **fitting_record(fit)}


def recovery_record(recovery: Recovery) -> dict[str, Any]:
    estimated = (recovery.points[name]["estimated"] for name in PARAMETERS)
    return recovery.to_dict() | {"kinds": distribution_record(*estimated)["kinds"]}


def describe_fit(
    result: object,
) -> tuple[Description, dict[str, Any], Sequence[Measurement], Sequence[Doubt]]:
    """What the report holds of a result that is of no recommender: its records, measurements and doubts."""
    if isinstance(result, Recovery):
        warnings = () if result.converged else ("A fit did not converge.",)
        description = Description(
            anchor="recovery", title=result.heading(), kind="recovery", warnings=warnings
        )
        return description, {"recoveries": [recovery_record(result)]}, (), ()
    if not isinstance(result, IRTFit):
        raise InputError(
            f"a {type(result).__name__} is not the result of an audit. Pass that of situation_test, "
            "score_predictions, group_audit, log_audit, fit_irt or recover."
        )
    instances = result.diagnostics["instances"]
    counts = {"missing responses": "missing_cells", "instances with no response": "empty_instances"}
    description = Description(
        anchor="fit",
        title=f"Beta-IRT fit ({result.likelihood}) of {instances:,} instances",
        kind="fit",
        models=tuple(result.ability_interval),
        measures=(replace(Ability.SPEC, heading="Abilities"),),
        counts=tuple(NamedCount(what, result.diagnostics[key]) for what, key in counts.items()),
        warnings=result.warnings,
    )
    measurements = [
        Measurement(
            name,
            Ability.SPEC.key,
            result.calibrated_ability[name],
            result.diagnostics["users"] or instances,
            beside={"Ability (95%)": ability, "Mean STS": result.mean_sts[name].estimate},
        )
        for name, ability in result.ability_interval.items()
    ]
    return (
        description,
        {"fits": [fit_record(result)]},
        measurements,
        [] if result.converged else [NOT_CONVERGED],
    )
