"""A live result as plain data, which can travel from a pytest-xdist worker as JSON text."""

from typing import Any, NotRequired, TypedDict

from sirea_audit.analysis.distributions import distribution_record
from sirea_audit.analysis.instances import Instances
from sirea_audit.drawing.names import capital, measure_name, task_name
from sirea_audit.errors import InputError
from sirea_audit.gate.groups import group_entries
from sirea_audit.gate.regression import situation_entry
from sirea_audit.groups.record import group_records
from sirea_audit.groups.result import GroupResult
from sirea_audit.irt import IRTFit, Recovery
from sirea_audit.runtime.cache import content_key
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.situation.record import situation_record
from sirea_audit.situation.result import SituationResult


class Part(TypedDict):
    """`identity` is equal for equal results. `records` go into sections, and `entries` into baselines.

    `instances` serves the analyses across tests, and is written to no file.
    """

    identity: str
    anchor: str
    title: str
    dataset: str | None
    records: dict[str, list[dict[str, Any]]]
    entries: list[dict[str, Any]]
    instances: NotRequired[dict[str, Any]]


def to_part(result: object, *, show_ids: bool = False) -> Part:
    if isinstance(result, SituationResult):
        return _situation_part(result, show_ids)
    if isinstance(result, IRTFit):
        return _fit_part(result)
    if isinstance(result, Recovery):
        return _recovery_part(result)
    if isinstance(result, GroupResult):
        return _group_part(result)
    raise InputError(
        f"a {type(result).__name__} cannot go into the report. Pass the result of situation_test, "
        "group_audit, fit_irt or recover."
    )


def _distribution(fit: IRTFit | None) -> Any:
    return fit and to_jsonable(distribution_record(fit.difficulty, fit.discrimination))


def _situation_part(result: SituationResult, show_ids: bool) -> Part:
    entries = [situation_entry(result, model).to_dict() for model in result.models]
    identity = [result.anchor, list(result.not_repeatable), [(e["model"], e["evidence"]) for e in entries]]
    variant = result._evidence.variant or result.task
    record = situation_record(result, show_ids=show_ids)
    record |= {"variant": variant, "distribution": _distribution(result.fit)}
    part = Part(
        identity=content_key(identity),
        anchor=result.anchor,
        dataset=result.dataset,
        title=f"{capital(task_name(variant))}, flipping {result.attribute}, on {result.dataset}",
        records={"situation_tests": [record]},
        entries=entries,
    )
    if result.fit is not None:
        part["instances"] = Instances.of(result).pack()
    return part


def _group_part(result: GroupResult) -> Part:
    records = group_records(result)
    by = " and ".join(records["group_populations"][-1]["by"])
    protocol = "" if result.protocol == "given" else f" ({result.protocol} protocol)"
    return Part(
        identity=content_key(records),
        anchor=result.anchor,
        dataset=result.dataset,
        title=f"{measure_name(result.metric)} by {by}, on {result.dataset}{protocol}",
        records=records,
        entries=[entry.to_dict() for entry in group_entries(result)],
    )


def _fit_part(fit: IRTFit) -> Part:
    models = {
        name: {
            "ability": ability.estimate,
            "ability_interval": ability.to_dict(),
            "calibrated_ability": fit.calibrated_ability[name].to_dict(),
            "mean_sts": fit.mean_sts[name].estimate,
        }
        for name, ability in fit.ability_interval.items()
    }
    irt = {key: getattr(fit, key) for key in ("likelihood", "converged", "diagnostics", "warnings")}
    record = to_jsonable({"instances": len(fit.difficulty), "models": models, "irt": irt})
    return Part(
        identity=content_key(fit.likelihood, record["instances"], record["models"]),
        anchor="fit",
        dataset=None,
        title=f"Beta-IRT fit ({fit.likelihood}) of {len(fit.difficulty):,} instances",
        records={"fits": [record | {"distribution": _distribution(fit)}]},
        entries=[],
    )


def _recovery_part(recovery: Recovery) -> Part:
    estimated = (recovery.points[name]["estimated"] for name in ("difficulty", "discrimination"))
    kinds = to_jsonable(distribution_record(*estimated)["kinds"])
    record = recovery.to_dict() | {"kinds": kinds}
    responses = "Beta draws" if recovery.draws else "expected values"
    design = f"{recovery.models:,} models × {recovery.instances:,} instances, {responses}"
    return Part(
        identity=content_key(record),
        anchor="recovery",
        dataset=None,
        title=f"Recovery by {recovery.likelihood}: {design}",
        records={"recoveries": [record]},
        entries=[],
    )
