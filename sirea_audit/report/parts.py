"""A live result as typed data, which can travel from a pytest-xdist worker as JSON text."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sirea_audit.core.exposure_basis import ExposureBasis
from sirea_audit.core.kinds import audit_of, kind_of
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.measures.audit import Audit, Description
from sirea_audit.measures.spec import EXPOSURE, GAP, LEAKAGE, Measure, Measurement
from sirea_audit.report.pages.shown import shares_record
from sirea_audit.rules.baseline import Entry
from sirea_audit.rules.judging import measurements_of
from sirea_audit.runtime.cache import content_key
from sirea_audit.runtime.files import to_jsonable

Keyed = TypeVar("Keyed", bound=Measure | Measurement | Entry)

#: Users × groups × models, up to which leakage takes seconds.
MOST_UNASKED_GUESSES = 100_000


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


def to_part(result: object, *, show_ids: bool = False, for_baseline: bool = False) -> Part:
    audit = audit_of(result)
    if for_baseline:
        _ask_for_the_rest(audit)
    description, found = replace(audit.description, kind=kind_of(result)), audit.measurements
    entries = _entries(description, found)
    records = to_jsonable(audit.records(show_ids=show_ids))
    exposures = [each for each in found if isinstance(each.basis, ExposureBasis)]
    if shares := [shares_record(each, each.basis.exposure) for each in exposures]:
        records["shares"] = to_jsonable(shares)
    # Records hold timings, so they tell results apart only where nothing is measured.
    identity = content_key(to_jsonable([description, found or records, entries, audit.doubts]))
    part = Part(identity, description, found, audit.doubts, entries, records, audit.shared())
    return joined(part, asked_part(result, identity))


def _ask_for_the_rest(audit: Audit[Any]) -> None:
    """A later run may want these from the baseline. Where leakage would be slow, only a check asks for it."""
    gaps = [each for each in audit.measurements if each.measure == GAP.key]
    guesses = sum(each.users * len(each.settings.get("groups", ())) for each in gaps)
    references = {
        each.basis.exposure.reference for each in audit.measurements if isinstance(each.basis, ExposureBasis)
    }
    for model in dict.fromkeys(each.model for each in gaps):
        if LEAKAGE in audit.description.measures and guesses <= MOST_UNASKED_GUESSES:
            measurements_of(audit, model, LEAKAGE)
        for reference in references:
            with suppress(InputError):  # Too many groups to compare.
                measurements_of(audit, model, EXPOSURE, reference=reference)


def asked_part(result: object, identity: str) -> Part:
    """Only what checks have had measured, to be joined to the whole part."""
    audit = audit_of(result)
    measures = tuple(measure for measure, _ in audit.asked.values())
    found = tuple(each for _, each in audit.asked.values())
    description = replace(audit.description, measures=measures)
    return Part(identity, description, found, (), _entries(description, found), {}, None)


def joined(whole: Part, more: Part) -> Part:
    return replace(
        whole,
        description=replace(
            whole.description, measures=_union(whole.description.measures, more.description.measures)
        ),
        measurements=_union(whole.measurements, more.measurements),
        entries=_union(whole.entries, more.entries),
    )


def _union(first: Sequence[Keyed], second: Sequence[Keyed]) -> tuple[Keyed, ...]:
    known = {one.key for one in first}
    added: dict[object, Keyed] = {one.key: one for one in second if one.key not in known}
    return (*first, *added.values())


def _entries(description: Description, found: Iterable[Measurement]) -> tuple[Entry, ...]:
    return tuple(entry for each in found if (entry := Entry.of(description, each)))
