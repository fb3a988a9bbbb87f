"""A run, as `results.json` holds it. Every output is drawn from this, so they agree."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sirea_audit.doubts import Doubt
from sirea_audit.measures.audit import Description
from sirea_audit.measures.spec import Measurement, MeasureSpec
from sirea_audit.report.records.keys import Records
from sirea_audit.rules.check import Check
from sirea_audit.runtime.files import UNSTORED, to_jsonable
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import RunVerdict

#: A release that only adds keys keeps the version.
FORMAT = 1


@dataclass(frozen=True)
class Omission:
    name: str
    reason: str


@dataclass(frozen=True)
class BaselineChange:
    """A figure beside the baseline's. `worsening` is positive where the run is less fair."""

    measure: str
    dataset: str
    audit: str
    model: str
    now: Estimate
    before: Estimate | None
    worsening: Estimate | None


@dataclass(frozen=True)
class BaselineChanges:
    file: str
    changes: tuple[BaselineChange, ...]


@dataclass(frozen=True)
class TrendPoint:
    label: str
    created: str
    value: Estimate


@dataclass(frozen=True)
class Trend:
    """One figure across releases, the oldest first. `drift` says how it has slowly worsened, if it has."""

    dataset: str
    audit: str
    model: str
    measure: MeasureSpec
    points: tuple[TrendPoint, ...]
    drift: str | None


@dataclass(frozen=True)
class History:
    """`faults` name the file's lines that could not be read."""

    file: str
    trends: tuple[Trend, ...]
    faults: tuple[str, ...]


@dataclass(frozen=True)
class Provenance:
    created: str
    settings: Mapping[str, Any]
    versions: Mapping[str, str]
    #: Of the git repository that the run was started in, with "-dirty" if a tracked file was changed.
    commit: str | None = None
    #: Of each policy file and each model's lists, by name. The data's is each audit's `fingerprint`.
    hashes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Run:
    """`records` are the kinds' own keys, which stand beside the others in the file."""

    verdict: RunVerdict
    audits: tuple[Description, ...]
    measurements: tuple[Measurement, ...]
    doubts: tuple[Doubt, ...]
    checks: tuple[Check, ...]
    skipped: tuple[Omission, ...]
    not_run: tuple[Omission, ...]
    baseline: BaselineChanges | None
    provenance: Provenance
    history: History | None = None
    label: str = ""
    records: Records = field(default_factory=Records, metadata=UNSTORED)

    @property
    def audited(self) -> list[Description]:
        """The audits, less those whose models are unfair on purpose."""
        return [audit for audit in self.audits if not audit.is_control]

    @property
    def control_anchors(self) -> set[str]:
        return {audit.anchor for audit in self.audits if audit.is_control}

    @property
    def counted_checks(self) -> list[Check]:
        """The checks, less the failures that a test provoked."""
        return [check for check in self.checks if check.role != "control"]

    def measurements_of(self, anchor: str) -> list[Measurement]:
        return [measurement for measurement in self.measurements if measurement.anchor == anchor]

    def checks_of(self, anchor: str) -> list[Check]:
        return [check for check in self.checks if check.anchor == anchor]

    def to_dict(self) -> dict[str, Any]:
        checks = [to_jsonable(check) | {"message": check.message} for check in self.checks]
        return {"format": FORMAT, **to_jsonable(self), "checks": checks, **self.records}
