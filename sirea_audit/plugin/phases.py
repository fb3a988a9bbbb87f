"""What each phase of a test (setup, call, teardown) recorded, and which attempt counts if it ran again."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec

from sirea_audit.diagnosis.record import Row
from sirea_audit.doubts import Doubt
from sirea_audit.report.parts import ReportPart
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped
from sirea_audit.verdicts import worst_of


@dataclass(frozen=True)
class PhaseRecord:
    test: str
    process: str
    attempt: int
    #: The test's position in the run, which orders the records of parallel workers.
    position: int
    #: Whether this phase settles the test.
    ended: bool
    strict: bool
    skipped: str | None
    parts: tuple[ReportPart, ...]
    checks: tuple[Check, ...]


def read_phases(texts: Iterable[str]) -> list[PhaseRecord]:
    phases = msgspec.convert([json.loads(text) for text in texts], list[PhaseRecord])
    return sorted(phases, key=lambda phase: phase.position)


def last_attempts(phases: Sequence[PhaseRecord]) -> tuple[list[PhaseRecord], list[ReportPart]]:
    """The phases of each test's last attempt, and the results that those made or checked."""
    kept = []
    for of_test in grouped(phases, lambda phase: (phase.test, phase.process)).values():
        last = max(phase.attempt for phase in of_test)
        earlier = worst_of(
            check.verdict for phase in of_test if phase.attempt < last for check in phase.checks
        )
        for phase in of_test:
            if phase.attempt < last:
                continue
            checks = phase.checks
            if earlier not in ("measured", worst_of(check.verdict for check in checks)):
                checks = tuple(_retried(check, earlier, strict=phase.strict) for check in checks)
            kept.append(replace(phase, checks=checks))
    in_use = {check.anchor for phase in kept for check in phase.checks}
    in_use |= {part.identity for phase in kept for part in phase.parts}
    return kept, [part for phase in phases for part in phase.parts if part.identity in in_use]


def _retried(check: Check, earlier: str, *, strict: bool) -> Check:
    doubt = Doubt(
        "verdict_changed",
        f"The verdict of {check.test} was {earlier} before it was run again, so chance may have decided it.",
        "Seed the model and the split, and do not rerun audits.",
        blocks=strict,
        model=check.model,
    )
    check = replace(check, doubts=(*check.doubts, doubt), rows=(*check.rows, Row("doubt", doubt.text)))
    return replace(check, verdict="inconclusive") if strict and check.verdict == "pass" else check
