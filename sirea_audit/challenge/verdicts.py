"""A challenge, as the report sees it, and its verdict on each model's checks."""

from collections.abc import Iterator
from dataclasses import replace

from sirea_audit.challenge.result import ChallengeRecords
from sirea_audit.diagnosis.record import Row
from sirea_audit.doubts import Doubt
from sirea_audit.measures.audit import Description
from sirea_audit.report.drawing.blocks import plural
from sirea_audit.report.finish import RunInputs
from sirea_audit.report.pages.challenge import Scorecard, scorecards
from sirea_audit.report.parts import ReportPart
from sirea_audit.rules.check import Check


def challenge_inputs(inputs: RunInputs, records: ChallengeRecords) -> RunInputs:
    """The run of a challenge: its own checks, and whatever did not pass before any harm was planted."""
    part = challenge_part(records)
    unharmed = [
        replace(check, anchor=None)
        for check in inputs.checks
        if check.verdict != "pass" and check.role != "control"
    ]
    of_challenge = [
        replace(check, id=f"check-challenge-{number}", anchor=part.identity)
        for number, check in enumerate(verdicts(records, strict=inputs.options.strict), start=1)
    ]
    return replace(inputs, parts=[part], checks=[*unharmed, *of_challenge])


def challenge_part(records: ChallengeRecords) -> ReportPart:
    doubts = dict.fromkeys(doubt for card in scorecards(records) for doubt in _doubts(card))
    return ReportPart.of(
        Description(anchor="challenge", title="The challenge", kind="challenge"), records, doubts=doubts
    )


def _doubts(card: Scorecard) -> Iterator[Doubt]:
    reasons: dict[str, list[str]] = {}
    for harm in card.unplanted:
        if harm["is_gap"]:
            reasons.setdefault(harm["reason"], []).append(harm["harm"])
    for reason, harms in reasons.items():
        message = f"Not planted in {card.model}, since {reason}: {'; '.join(harms)}."
        yield Doubt("not_challenged", message, model=card.model)
    for check in card.checks:
        if check["left_out"] and not check["is_of_log"]:
            yield Doubt(
                "not_challenged",
                f"{check['label']} was not challenged: {check['left_out']}.",
                model=card.model,
            )


def verdicts(records: ChallengeRecords, *, strict: bool) -> list[Check]:
    """One check a model. A run in which nothing could be harmed does not pass."""
    cards = scorecards(records)
    checks = [
        _verdict(card, strict=strict)
        for card in cards
        if not all(check["is_of_log"] for check in card.checks)
    ]
    remedy = "Run the audits without --sirea-challenge until a check of situation_test or group_audit passes."
    headline = "nothing could be challenged: no check passed on a model that a harm can be planted in"
    return checks or [
        Check("the challenge", "inconclusive", headline, (Row("to settle it", remedy),), kind="challenge")
    ]


def _verdict(card: Scorecard, *, strict: bool) -> Check:
    name, missed = f"challenge of {card.title}", [trial for trial in card.full if not trial["caught"]]
    if not card.full:
        reasons = [
            *(check["left_out"] for check in card.checks),
            *(harm["reason"] for harm in card.unplanted),
        ]
        rows = tuple(Row("why", reason) for reason in dict.fromkeys(reasons) if reason)
        headline = f"no harm could be tried on the checks of {card.model}"
        return Check(name, "inconclusive", headline, rows, kind="challenge")
    lines = []
    for trial in missed:
        lines.append(Row("missed", f"{trial['harm']}: {trial['what']}"))
        lines += [Row("  error", error) for error in trial["errors"]]
        lines += [Row("  add", advice) for advice in trial["would_catch"][:1]]
    harms = f"{plural(len(card.full), 'harm')} at full strength"
    headline = f"the checks of {card.model} " + (
        f"miss {len(missed)} of {harms}" if missed else f"catch all {harms}"
    )
    doubts = tuple(Row("why", doubt.message) for doubt in _doubts(card))
    if strict and doubts and not missed:
        headline = f"the checks of {card.model} catch the harms that were tried, but not all could be"
        return Check(name, "inconclusive", headline, doubts, kind="challenge")
    return Check(name, "fail" if missed else "pass", headline, tuple(lines), kind="challenge")
