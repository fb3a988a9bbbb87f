"""A live result as typed data, which can travel from a pytest-xdist worker as JSON text."""

from dataclasses import dataclass, replace
from typing import Any

from sirea_audit.core.audit import Description
from sirea_audit.core.doubts import Doubt
from sirea_audit.core.kinds import audit_of, kind_of
from sirea_audit.core.measures import Measurement
from sirea_audit.gate.baseline import Entry
from sirea_audit.runtime.cache import content_key
from sirea_audit.runtime.files import to_jsonable


@dataclass(frozen=True)
class Part:
    """`identity` is equal for equal results, and is a check's anchor until the run is assembled."""

    identity: str
    description: Description
    measurements: tuple[Measurement, ...]
    doubts: tuple[Doubt, ...]
    entries: tuple[Entry, ...]
    #: The kind's own, which only its page reads.
    records: dict[str, list[dict[str, Any]]]
    shared: Any


def to_part(result: object, *, show_ids: bool = False) -> Part:
    audit = audit_of(result)
    description, found = replace(audit.description, kind=kind_of(result)), audit.measurements
    entries = tuple(entry for each in found if (entry := Entry.of(description, each)))
    records = to_jsonable(audit.records(show_ids=show_ids))
    # Records hold timings, so they tell results apart only where nothing is measured.
    identity = content_key(to_jsonable([description, found or records, entries, audit.doubts]))
    return Part(identity, description, found, audit.doubts, entries, records, audit.shared())
