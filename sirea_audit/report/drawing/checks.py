"""What the checks say about each part of the page."""

from collections.abc import Iterable

from sirea_audit.report.drawing.blocks import Mark
from sirea_audit.report.drawing.charts.canvas import THRESHOLD, Style
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped
from sirea_audit.verdicts import GRAVEST_FIRST

SYMBOLS = {"good": "✓", "bad": "✗", "warn": "!", "plain": ""}
TONES = {"pass": "good", "fail": "bad", "error": "bad", "inconclusive": "warn", "measured": "plain"}


def check_mark(check: Check) -> Mark:
    if check.role == "gate":
        return Mark(check.verdict, TONES[check.verdict])
    if check.waived:
        return Mark(f"waived: {check.verdict}", "warn")
    if check.role == "finding":
        return Mark(f"known: {check.verdict}", TONES[check.verdict])
    return Mark(f"control: {check.verdict}", "plain")


def worst_mark(checks: Iterable[Check]) -> Mark | str:
    """The mark of the check that matters most; empty if there is none."""
    ranked = sorted(
        checks,
        key=lambda check: (check.verdict == "pass", check.role != "gate", GRAVEST_FIRST.index(check.verdict)),
    )
    return check_mark(ranked[0]) if ranked else ""


def model_marks(checks: Iterable[Check]) -> dict[str | None, Mark | str]:
    return {
        model: worst_mark(of_model) for model, of_model in grouped(checks, lambda check: check.model).items()
    }


def needs_attention(checks: Iterable[Check]) -> bool:
    return any(check.verdict != "pass" and check.role != "control" for check in checks)


def threshold_rule(checks: Iterable[Check], kind: str) -> list[tuple[str, Style, float]]:
    """A line for the threshold of one kind of check, if it is the same for all the models."""
    limits = {check.threshold for check in checks if check.kind == kind and check.threshold is not None}
    return [(f"Threshold {limit:g}", THRESHOLD, limit) for limit in limits if len(limits) == 1]
