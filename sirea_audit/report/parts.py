"""A live result as typed data, which can travel from a pytest-xdist worker as JSON text."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, TypeVar

from sirea_audit.doubts import Doubt
from sirea_audit.measures.audit import Audit, Description, audit_of
from sirea_audit.measures.base import Measure
from sirea_audit.measures.exposure import Exposure
from sirea_audit.measures.result import AuditResult
from sirea_audit.measures.spec import Measurement, MeasureSpec
from sirea_audit.outcomes.origin import NamedCount
from sirea_audit.repairs.result import RepairResult
from sirea_audit.report.records.by_group import by_group_records
from sirea_audit.report.records.providers import provider_records
from sirea_audit.report.records.repairs import repair_record
from sirea_audit.report.records.shares import shares_record
from sirea_audit.report.records.survey import survey_records
from sirea_audit.rules.baseline import Entry
from sirea_audit.runtime.cache import array_digest, content_key
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.verdicts import FEWEST_NAMED

Keyed = TypeVar("Keyed", bound=MeasureSpec | Measurement | Entry)

#: For each kind of audit, the module of `report.records` with its own keys. It is imported when it is met.
_RECORDS = {"situation": "flips", "groups": "lists", "logs": "logs"}


@dataclass(frozen=True)
class ReportPart:
    """What one result adds to the report.

    `identity` is equal for equal results, and is a check's anchor until the run is assembled.
    """

    identity: str
    description: Description
    measurements: tuple[Measurement, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    entries: tuple[Entry, ...] = ()
    #: By their key in `results.json`. Those whose key starts with "_" serve to assemble the run, and are
    #: dropped.
    records: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    #: By an entry's key, as text, the same figure under the other weights of exposure.
    reweighted: dict[str, Entry] = field(default_factory=dict)

    def entries_like(self, stored: Collection[tuple[str, ...]]) -> Iterator[Entry]:
        """Each entry under the weights that made the one with a `stored` key."""
        for entry in self.entries:
            other = self.reweighted.get(str(entry.key), entry)
            yield other if entry.key not in stored and other.key in stored else entry

    @classmethod
    def of(
        cls,
        description: Description,
        records: Mapping[str, Any],
        measurements: Iterable[Measurement] = (),
        doubts: Iterable[Doubt] = (),
        entries: Iterable[Entry] = (),
    ) -> "ReportPart":
        part = cls("", description, tuple(measurements), tuple(doubts), tuple(entries), to_jsonable(records))
        # Records hold timings, so they tell results apart only where nothing is measured.
        # Notes say what came from the cache, which changes no result.
        content = [
            replace(description, notes=()),
            part.measurements or part.records,
            part.entries,
            part.doubts,
        ]
        return replace(part, identity=content_key(to_jsonable(content)))


def to_part(
    result: object, *, show_ids: bool = False, for_baseline: bool = False, is_compared: bool = False
) -> ReportPart:
    """A part that `is_compared` with a baseline or a history may be needed under other weights."""
    if isinstance(result, RepairResult):
        part = to_part(result.audit, show_ids=show_ids, for_baseline=for_baseline, is_compared=is_compared)
        return replace(part, records=part.records | {"repairs": [to_jsonable(repair_record(result))]})
    if not isinstance(result, AuditResult):
        from sirea_audit.report.records.irt import describe_fit

        return ReportPart.of(*describe_fit(result))
    audit = audit_of(result.outcomes)
    own_records = import_module(f"sirea_audit.report.records.{_RECORDS[result.outcomes.origin.kind]}")
    exposures = [measure for measure in audit.usual if isinstance(measure, Exposure) and measure.is_scored]
    records = {
        "by_group": list(by_group_records(result.outcomes)),
        "shares": [shares_record(exposure) for exposure in exposures],
        "providers": list(provider_records(audit)),
        "_lists": [
            {"name": f"lists of {model}", "hash": array_digest([column.lists.user, column.lists.items])}
            for model, column in result.outcomes.models.items()
            if column.lists is not None and result.outcomes.compares_groups
        ],
        "surveys": list(survey_records(result.outcomes)),
        **own_records.records(result, show_ids=show_ids),
    }
    usual = _part_with(audit, audit.usual, "")
    unnamed = [
        NamedCount(
            f"groups of {str(grouping) or 'users'} with under {FEWEST_NAMED} users, not shown",
            grouping.unnamed_groups,
        )
        for grouping in result.outcomes.groupings
        if grouping.unnamed_groups
    ]
    description = replace(usual.description, counts=(*usual.description.counts, *unnamed))
    part = ReportPart.of(description, records, usual.measurements, audit.doubts, usual.entries)
    further = [*audit.asked.values(), *(audit.unasked(for_baseline=True) if for_baseline else ())]
    part = joined(part, _part_with(audit, further, part.identity))
    return replace(part, reweighted=dict(_reweighted([*audit.usual, *further]))) if is_compared else part


def _reweighted(measures: Iterable[Measure]) -> Iterator[tuple[str, Entry]]:
    for measure in measures:
        other = measure.as_otherwise_stored()
        if other is None:
            continue
        entry, reweighted = Entry.of(measure), Entry.of(other)
        if entry is not None and reweighted is not None:
            yield str(entry.key), reweighted


def asked_part(result: AuditResult | RepairResult, identity: str, *, is_compared: bool = False) -> ReportPart:
    """Only what checks have had measured, to be joined to the whole part. It has no kind."""
    audit = audit_of((result.audit if isinstance(result, RepairResult) else result).outcomes)
    part = _part_with(audit, list(audit.asked.values()), identity)
    reweighted = dict(_reweighted(audit.asked.values())) if is_compared else {}
    return replace(part, description=replace(part.description, kind=""), reweighted=reweighted)


def _part_with(audit: Audit, measures: Sequence[Measure], identity: str) -> ReportPart:
    specs = _union((), [measure.spec for measure in measures])
    entries = (Entry.of(measure) for measure in measures)
    return ReportPart(
        identity,
        Description(**vars(audit.outcomes.origin), measures=specs),
        tuple(measure.measurement for measure in measures),
        entries=tuple(entry for entry in entries if entry is not None),
    )


def joined(whole: ReportPart, more: ReportPart) -> ReportPart:
    specs = _union(whole.description.measures, more.description.measures)
    return replace(
        whole,
        description=replace(whole.description, measures=specs),
        measurements=_union(whole.measurements, more.measurements),
        entries=_union(whole.entries, more.entries),
        reweighted=whole.reweighted | more.reweighted,
    )


def _union(first: Sequence[Keyed], second: Sequence[Keyed]) -> tuple[Keyed, ...]:
    known = {element.key for element in first}
    added: dict[object, Keyed] = {element.key: element for element in second if element.key not in known}
    return (*first, *added.values())
