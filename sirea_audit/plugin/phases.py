"""What each phase of a test (setup, call, teardown) recorded, and which attempt counts if it ran again."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import msgspec

from sirea_audit.report.parts import ReportPart
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped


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
    """The phases of each test's last attempt, and the results that those made or checked.

    A check that blocked the run stays if the last attempt never came to it, as when that was skipped.
    """
    kept = []
    for of_test in grouped(phases, lambda phase: (phase.test, phase.process)).values():
        attempts = list(grouped(of_test, lambda phase: phase.attempt).values())
        last = attempts.pop()
        made = {check.id for phase in last for check in phase.checks}
        lost = {
            check.id: check
            for phase in chain(*attempts)
            for check in phase.checks
            if check.blocks and check.kind and check.id not in made
        }
        kept += [replace(last[0], checks=(*lost.values(), *last[0].checks)), *last[1:]]
    in_use = {check.anchor for phase in kept for check in phase.checks}
    in_use |= {part.identity for phase in kept for part in phase.parts}
    return kept, [part for phase in phases for part in phase.parts if part.identity in in_use]
