"""Which models may ship."""

from typing import NamedTuple

from sirea_audit.report.drawing.blocks import Mark
from sirea_audit.report.run import Run
from sirea_audit.report.summary import drifts, qualifying_doubts, summarise
from sirea_audit.runtime.collections import grouped
from sirea_audit.runtime.text import first_and_count

BARRED = Mark("Must not ship", "bad")
UNSETTLED = Mark("Cannot ship yet", "warn")
CLEARED = Mark("May ship", "good")
QUALIFIED = Mark("May ship, with caveats", "warn")
UNJUDGED = Mark("Not judged", "plain")
MOST_NAMED = 12


class Standing(NamedTuple):
    mark: Mark
    models: list[str]
    why: str

    @property
    def names(self) -> str:
        return first_and_count(self.models, MOST_NAMED)

    def __str__(self) -> str:
        return f"{self.mark}: {self.names} ({self.why})" if self.why else f"{self.mark}: {self.names}"


def standings(run: Run) -> list[Standing]:
    """The gravest first. A model may ship if a gate passed it, and no problem could concern it."""
    audits = [audit for audit in run.audits if not audit.is_control]
    controls = {audit.anchor for audit in run.audits if audit.is_control}
    checks = [check for check in run.checks if check.role != "control" and check.anchor not in controls]
    problems, doubts = summarise(run).problems, qualifying_doubts(run)
    general = any(check.model is None or check.anchor in controls for check in problems)
    models = [check.model for check in (*problems, *checks) if check.model and check.anchor not in controls]
    models += [model for audit in audits if models and audit.dataset for model in audit.models]
    by_model = grouped(checks, lambda check: check.model)

    def standing(model: str) -> tuple[Mark, str]:
        own, anchors = by_model.get(model, []), {audit.anchor for audit in audits if model in audit.models}
        verdicts = {check.verdict for check in own if check.role == "gate"}
        if "fail" in verdicts:
            return BARRED, ""
        if verdicts - {"pass"}:
            return UNSETTLED, "a check could not run" if "error" in verdicts else "a check is inconclusive"
        if not verdicts:
            return UNJUDGED, "known findings only" if own else ""
        if general:
            return UNSETTLED, "own checks passed, but another part of the run did not"
        if run.not_run:
            return UNSETTLED, "passed so far, but this run is partial"
        caveats = {
            "known findings": any(check.role == "finding" for check in own),
            "doubts": any(
                doubt.anchor in (None, *anchors) and doubt.model in (None, model) for doubt in doubts
            ),
            "not judged in every audit": anchors - {check.anchor for check in own},
            "drift": any(trend.model == model for trend in drifts(run)),
            "some audits were skipped": run.skipped,
        }
        why = ", ".join(caveat for caveat, applies in caveats.items() if applies)
        return QUALIFIED if why else CLEARED, why

    order = [BARRED, UNSETTLED, CLEARED, QUALIFIED, UNJUDGED]
    found = (
        Standing(mark, names, why) for (mark, why), names in grouped(dict.fromkeys(models), standing).items()
    )
    return sorted(found, key=lambda each: order.index(each.mark))
