"""The verdict of a run in words, the same in every output."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sirea_audit.doubts import Doubt
from sirea_audit.report.drawing.blocks import Mark, plural
from sirea_audit.report.drawing.checks import TONES
from sirea_audit.report.run import Run, Trend
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped
from sirea_audit.verdicts import GRAVEST_FIRST

_TALLY = {"error": "could not run", "fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
_ADVICE = {
    "pass": "Every check met its threshold.",
    "fail": "Do not release a model that failed: mend it, or accept its failure knowingly.",
    "inconclusive": "The evidence does not show that the thresholds are met: see what would settle it.",
    "error": "Part of the audit could not run. Mend the cause, and run it again before any release.",
    "measured": "No threshold was applied, so these figures are measurements and not an approval.",
}
_UNDER_XFAIL = (
    "A check did not pass, so its model does not meet the policy. The run exits 0 only because xfail marks "
    "that as expected: mend the model, or give the check a waiver."
)


@dataclass(frozen=True)
class RunSummary:
    """`problems` are the checks that block the run, worst first; `findings` are the known failures."""

    headline: Mark
    tally: str
    advice: str
    problems: list[Check]
    findings: list[Check]
    #: How many of the checks of models have each verdict.
    counts: dict[Mark, int]

    @property
    def findings_by_reason(self) -> dict[str, list[Check]]:
        return grouped(self.findings, lambda check: check.reason or "no reason is given")


def unjudged(run: Run) -> list[str]:
    """In a run that has checks, the audits that have none: an assertion may have been forgotten."""
    judged = {check.anchor for check in run.checks}
    return [audit.title for audit in run.audits if judged and audit.dataset and audit.anchor not in judged]


def qualifying_doubts(run: Run) -> list[Doubt]:
    """A blocking doubt has its say in its checks, unless it was accepted or there are none."""
    judged = {check.anchor for check in run.checks}
    controls = run.control_anchors
    return [
        doubt
        for doubt in run.doubts
        if doubt.anchor not in controls and (doubt.accepted or not doubt.blocks or doubt.anchor not in judged)
    ]


def drifts(run: Run) -> list[Trend]:
    return [trend for trend in run.history.trends if trend.drift] if run.history else []


def gravity(check: Check) -> tuple[int, float]:
    """Sorts by verdict, and failures by how far beyond their threshold they are."""
    beyond = 0.0
    if check.verdict == "fail" and check.value is not None and check.threshold is not None:
        beyond = abs(check.value.estimate - check.threshold)
    return GRAVEST_FIRST.index(check.verdict), -beyond


def urgency(check: Check) -> tuple[bool, bool, tuple[int, float]]:
    """Sorts those that stop the run first, then those that stop their model."""
    return not check.blocks, not check.is_unmet, gravity(check)


def _caveats(run: Run, findings: int) -> dict[str, str]:
    """What keeps a pass from being clean, each with its advice."""
    read_the_warnings = "Read the warnings before any release."
    unread = len(run.history.faults) if run.history else 0
    weaker = sum(not trial["caught"] and trial["strength"] < 1 for trial in run.records.get("challenge", ()))
    kinds = [
        (weaker, "weaker harm", " missed", "The checks catch every harm in full, but not every weaker one."),
        (
            findings,
            "known finding",
            "",
            "A known finding is a check that does not pass and is marked as expected.",
        ),
        (len(run.skipped), "audit", " skipped", "Nothing is known about what was skipped."),
        (len(unjudged(run)), "audit", " not checked", read_the_warnings),
        (len(qualifying_doubts(run)), "doubt", "", read_the_warnings),
        (len(drifts(run)), "drifting figure", "", read_the_warnings),
        (unread, "line", " of the history unread", read_the_warnings),
        (len(run.not_run), "audit", " not run", "Run all of the audits before any release."),
    ]
    return {plural(number, noun) + rest: advice for number, noun, rest, advice in kinds if number}


def _counts(checks: Sequence[Check]) -> dict[Mark, int]:
    verdicts = Counter[str](check.verdict for check in checks if check.role != "control")
    return {Mark(words, TONES[key]): verdicts[key] for key, words in _TALLY.items() if verdicts[key]}


def _tally(checks: Sequence[Check]) -> str:
    """Every check that ran, whatever its role."""
    counts = _counts(checks)
    split = [f"{number:,} {verdict}" for verdict, number in counts.items()]
    controls = len(checks) - sum(counts.values())
    if controls:
        split.append(f"{plural(controls, 'control')} stopped by the gate, as intended")
    return f"{plural(len(checks), 'check')}: {', '.join(split)}"


def summarise(run: Run) -> RunSummary:
    by_role = defaultdict(list, grouped(run.checks, lambda check: check.role))
    gates, verdict = by_role["gate"], run.verdict
    caveats = _caveats(run, len(by_role["finding"]))
    tally = [_tally(run.checks), *caveats] if run.checks else list(caveats)
    headline, tone, advice = verdict.upper(), TONES[verdict], _ADVICE[verdict]
    if verdict == "fail" and all(check.kind == "challenge" for check in gates if check.verdict == "fail"):
        advice = "Add the checks that would catch what is missed."
    elif verdict == "pass" and all(check.kind == "challenge" for check in gates):
        advice = "The audits caught every harm that was planted in full."
    is_expected_failure = verdict in ("pass", "measured") and any(check.is_unmet for check in run.checks)
    if is_expected_failure:
        headline = "BLOCKED"
    if run.not_run:
        headline += " (partial run)"
    if caveats and verdict in ("pass", "measured"):
        *first, last = caveats
        headline += f", with {', '.join(first)} and {last}" if first else f", with {last}"
        tone = "warn"
        advice = " ".join(
            ["Nothing blocks this run, but it is not a clean pass.", *dict.fromkeys(caveats.values())]
        )
    if is_expected_failure:
        tone, advice = "bad", _UNDER_XFAIL
    problems = sorted((check for check in gates if check.verdict != "pass"), key=gravity)
    findings = sorted(by_role["finding"], key=gravity)
    counts = _counts([check for check in run.checks if check.kind != "challenge"])
    return RunSummary(
        Mark(headline, tone), "; ".join(tally) or "no checks", advice, problems, findings, counts
    )
