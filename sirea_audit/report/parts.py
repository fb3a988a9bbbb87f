"""A live result as plain data, which can travel from a pytest-xdist worker as JSON text."""

from typing import Any, TypedDict

from sirea_audit.errors import InputError
from sirea_audit.gate.regression import situation_entry
from sirea_audit.irt import IRTFit, Recovery
from sirea_audit.report.fits import fit_record
from sirea_audit.runtime.cache import content_key
from sirea_audit.runtime.files import plain
from sirea_audit.situation.record import situation_record
from sirea_audit.situation.result import SituationResult


class Part(TypedDict):
    """`identity` is equal for equal results. `records` go into sections, and `entries` into baselines."""

    identity: str
    anchor: str
    records: dict[str, list[dict[str, Any]]]
    entries: list[dict[str, Any]]


def to_part(result: object, *, show_ids: bool = False) -> Part:
    if isinstance(result, SituationResult):
        entries = [situation_entry(result, model).to_dict() for model in result.models]
        identity = [
            result.anchor,
            list(result.not_repeatable),
            [(e["model"], e["evidence"]) for e in entries],
        ]
        records = {"situation_tests": [situation_record(result, show_ids=show_ids)]}
        return Part(identity=content_key(identity), anchor=result.anchor, records=records, entries=entries)
    if isinstance(result, IRTFit):
        record = fit_record(result)
        identity = [record["instances"], record["models"]]
        return Part(identity=content_key(identity), anchor="fit", records={"fits": [record]}, entries=[])
    if isinstance(result, Recovery):
        record = plain(result.to_dict())
        return Part(
            identity=content_key(record), anchor="recovery", records={"recoveries": [record]}, entries=[]
        )
    raise InputError(
        f"a {type(result).__name__} cannot go into the report. Pass the result of situation_test, "
        "group_audit, fit_irt or recover."
    )
