"""The verdict of a run in words, the same in every output."""

import re
from collections import Counter
from dataclasses import dataclass

from sirea_audit.drawing.blocks import Mark, Record, plural

_TONES = {"pass": "good", "fail": "bad", "error": "bad", "inconclusive": "warn", "measured": "plain"}
_SEVERITY = ("error", "fail", "inconclusive")
_TALLY = {"error": "could not run", "fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
_ADVICE = {
    "pass": "Every check met its threshold.",
    "fail": "Do not release: mend each model that failed, or accept its failure knowingly.",
    "inconclusive": "The evidence does not show that the thresholds are met: see what would settle it.",
    "error": "Part of the audit could not run. Mend the cause, and run it again before any release.",
    "measured": "No threshold was applied, so these figures are measurements and not an approval.",
}


@dataclass(frozen=True)
class RunSummary:
    """`problems` are the checks that block the run, worst first; `findings` are the known failures."""

    headline: Mark
    tally: str
    advice: str
    problems: list[Record]
    findings: list[Record]

    @property
    def findings_by_reason(self) -> dict[str, list[Record]]:
        grouped: dict[str, list[Record]] = {}
        for check in self.findings:
            grouped.setdefault(check["reason"] or "no reason is given", []).append(check)
        return grouped


def unjudged(document: Record) -> list[str]:
    """In a run that has checks, the audits that have none: an assertion may have been forgotten."""
    judged = {check["anchor"] for check in document["checks"]}
    audits = [*document["situation_tests"], *document["group_audits"]] if judged else []
    return list({each["anchor"]: each["title"] for each in audits if each["anchor"] not in judged}.values())


def outcome(document: Record) -> RunSummary:
    checks, verdict, skipped = document["checks"], document["verdict"], len(document["skipped"])
    gates, findings, controls = (
        [check for check in checks if check["role"] == role] for role in ("gate", "finding", "control")
    )
    verdicts = Counter(check["verdict"] for check in gates)
    tally = []
    if gates:
        split = ", ".join(f"{verdicts[key]:,} {words}" for key, words in _TALLY.items() if verdicts[key])
        tally.append(f"{plural(len(gates), 'check')}: {split}")
    caveats = [plural(len(findings), "known finding")] if findings else []
    caveats += [f"{plural(skipped, 'audit')} skipped"] if skipped else []
    forgotten = len(unjudged(document))
    caveats += [f"{plural(forgotten, 'audit')} not checked"] if forgotten else []
    doubts = sum(len(test.get("warnings", ())) for test in document["situation_tests"])
    caveats += [f"{plural(doubts, 'doubt')} about the scores"] if doubts else []
    tally += caveats
    if controls:
        tally.append(f"{plural(len(controls), 'control')} stopped by the gate, as intended")
    headline, tone, advice = verdict.upper(), _TONES[verdict], _ADVICE[verdict]
    if caveats and verdict in ("pass", "measured"):
        headline, tone = f"{headline}, with {', '.join([*caveats[:-2], ' and '.join(caveats[-2:])])}", "warn"
        advice = " ".join(
            ["Nothing blocks this run, but it is not a clean pass."]
            + ["A known finding is a check that does not pass and is marked as expected."] * bool(findings)
            + ["Nothing is known about what was skipped."] * bool(skipped)
            + ["Read the warnings before any release."] * bool(forgotten or doubts)
        )
    problems = [check for kind in _SEVERITY for check in gates if check["verdict"] == kind]
    findings.sort(key=lambda check: list(_TALLY).index(check["verdict"]))
    return RunSummary(Mark(headline, tone), "; ".join(tally) or "no checks", advice, problems, findings)


def check_name(check: Record) -> str:
    return f"{check['name']}, on {check['dataset']}" if check["dataset"] else str(check["name"])


def check_message(check: Record) -> str:
    """The message, to follow a mark that already says "inconclusive"."""
    return re.sub("^inconclusive:? ", "", check["message"])


def check_mark(check: Record) -> Mark:
    verdict = check["verdict"]
    if check["role"] == "finding":
        return Mark(f"finding: {verdict}", "warn")
    if check["role"] == "control":
        return Mark(f"control: {verdict}", "plain")
    return Mark(verdict, _TONES[verdict])
