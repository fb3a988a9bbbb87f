"""Which models may ship. It follows from a run's checks, so it can be worked out for any stored run."""

from typing import Literal, NamedTuple, TypeAlias

from sirea_audit.report.drawing.blocks import Mark
from sirea_audit.report.run import Run
from sirea_audit.report.summary import drifts, gravity, qualifying_doubts
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped
from sirea_audit.runtime.text import first_and_count

Decision: TypeAlias = Literal["blocked", "waived", "cleared", "not_gated"]

BARRED = Mark("Must not ship", "bad")
UNSETTLED = Mark("Cannot ship yet", "warn")
CLEARED_IN_PART = Mark("Held back on other data", "warn")
WAIVED = Mark("Ships only under a waiver", "warn")
CLEARED = Mark("May ship", "good")
QUALIFIED = Mark("May ship, with caveats", "warn")
NOT_GATED = Mark("Not judged", "plain")
_ORDER = [BARRED, UNSETTLED, CLEARED_IN_PART, WAIVED, CLEARED, QUALIFIED, NOT_GATED]
_MEANINGS = {
    WAIVED: "A check did not pass, and a waiver excuses that for now.",
    CLEARED: "Every check passed.",
    QUALIFIED: "Every check passed, but read the warnings below.",
}
MOST_NAMED = 12


class ModelDecision(NamedTuple):
    """`mark` and `why` put the decision in words."""

    model: str
    dataset: str | None
    decision: Decision
    mark: Mark
    why: str = ""


class Standing(NamedTuple):
    """One line of the banner: the models of which the same is said."""

    mark: Mark
    models: list[str]
    why: str

    @property
    def names(self) -> str:
        return first_and_count(self.models, MOST_NAMED)

    @property
    def meaning(self) -> str:
        return _MEANINGS.get(self.mark, "")

    def __str__(self) -> str:
        return f"{self.mark}: {self.names} ({self.why})"


def decisions(run: Run) -> list[ModelDecision]:
    """One for each model and data set. `xfail` changes pytest's exit code, and no decision."""
    controls = run.control_anchors
    datasets = {audit.anchor: audit.dataset for audit in run.audits}
    counted = sorted(run.counted_checks, key=gravity)
    by_model = grouped(
        (check for check in counted if check.model and check.anchor not in controls),
        lambda check: (str(check.model), datasets.get(check.anchor or "", check.dataset)),
    )
    # A fault that names no model could be any model's, and a control that goes wrong discredits the gate.
    has_fault = any(check.is_unmet and (not check.model or check.anchor in controls) for check in counted)
    measured = [(model, audit.dataset) for audit in run.audits if audit.dataset for model in audit.models]
    return [
        ModelDecision(
            model,
            dataset,
            *_decide(run, model, dataset, by_model.get((model, dataset), []), has_fault=has_fault),
        )
        for model, dataset in dict.fromkeys([*by_model, *measured])
    ]


def _decide(
    run: Run, model: str, dataset: str | None, checks: list[Check], *, has_fault: bool
) -> tuple[Decision, Mark, str]:
    unmet = {check.verdict for check in checks if check.is_unmet}
    if not checks:
        return "not_gated", NOT_GATED, ""
    if "fail" in unmet:
        return "blocked", BARRED, "it does not meet the policy"
    if unmet:
        return (
            "blocked",
            UNSETTLED,
            "a check could not run" if "error" in unmet else "a check is inconclusive",
        )
    if has_fault:
        return "blocked", UNSETTLED, "another part of the run did not pass"
    if run.not_run:
        return "blocked", UNSETTLED, "this run is partial"
    if any(check.waived for check in checks):
        return "waived", WAIVED, ""
    anchors = {audit.anchor for audit in run.audits if model in audit.models and audit.dataset == dataset}
    caveats = {
        "doubts": any(
            doubt.anchor in (None, *anchors) and doubt.model in (None, model)
            for doubt in qualifying_doubts(run)
        ),
        "not checked in every audit": anchors - {check.anchor for check in checks},
        "drift": any(trend.model == model for trend in drifts(run)),
        "some audits were skipped": run.skipped,
    }
    why = ", ".join(caveat for caveat, applies in caveats.items() if applies)
    return "cleared", QUALIFIED if why else CLEARED, why


def stored_decisions(run: Run) -> list[dict[str, str | None]]:
    return [{"model": row.model, "dataset": row.dataset, "decision": row.decision} for row in decisions(run)]


def standings(run: Run) -> list[Standing]:
    """The decisions in words, the gravest first, without the controls'.

    A model's data sets are named where it fares differently on them. One that misses the policy on any of
    them is not said to be free to ship.
    """
    controls = {audit.dataset for audit in run.audits if audit.is_control}
    shown = [row for row in decisions(run) if row.dataset not in controls]
    lines: dict[tuple[Mark, str], list[str]] = {}
    for model, rows in grouped(shown, lambda row: row.model).items():
        is_uniform = len({(row.mark, row.why) for row in rows}) == 1
        is_held_back = any(row.decision in ("blocked", "waived") for row in rows)
        for row in rows[:1] if is_uniform else rows:
            mark = CLEARED_IN_PART if is_held_back and row.decision == "cleared" else row.mark
            why = ": ".join(filter(None, [row.decision, row.why]))
            if row.decision == "not_gated":
                why = "only measured: no check applies to it"
            name = model if is_uniform or row.dataset is None else f"{model} on {row.dataset}"
            lines.setdefault((mark, why), []).append(name)
    ordered = sorted(lines.items(), key=lambda line: _ORDER.index(line[0][0]))
    return [Standing(mark, models, why) for (mark, why), models in ordered]
