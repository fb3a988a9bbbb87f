"""What each phase of each test sent, and which of it counts where a plugin ran a test again."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec

from sirea_audit.doubts import Doubt
from sirea_audit.report.parts import Part
from sirea_audit.rules.check import Check, Row
from sirea_audit.runtime.collections import grouped
from sirea_audit.verdicts import worst_of


@dataclass(frozen=True)
class Payload:
    test: str
    process: str
    attempt: int
    position: int
    #: Whether this phase settles the test.
    ended: bool
    strict: bool
    skipped: str | None
    parts: tuple[Part, ...]
    checks: tuple[Check, ...]


def read_payloads(texts: Iterable[str]) -> list[Payload]:
    payloads = msgspec.convert([json.loads(text) for text in texts], list[Payload])
    return sorted(payloads, key=lambda payload: payload.position)


def last_attempts(payloads: Sequence[Payload]) -> tuple[list[Payload], list[Part]]:
    """The last attempt of each test, and the results that those made or judged."""
    kept, current = [], set()
    for own in grouped(payloads, lambda payload: (payload.test, payload.process)).values():
        last = max(payload.attempt for payload in own)
        earlier = worst_of(check.verdict for one in own if one.attempt < last for check in one.checks)
        for payload in (one for one in own if one.attempt == last):
            current |= {part.identity for part in payload.parts} | {check.anchor for check in payload.checks}
            changed = earlier != "measured" and earlier != worst_of(check.verdict for check in payload.checks)
            checks = tuple(
                _retried(check, earlier, strict=payload.strict) if changed else check
                for check in payload.checks
            )
            kept.append(replace(payload, checks=checks))
    return kept, [part for payload in payloads for part in payload.parts if part.identity in current]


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
