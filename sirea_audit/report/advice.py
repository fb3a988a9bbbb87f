"""Where the harm of a failed check is largest, and thresholds for an audit that has none."""

from collections.abc import Iterator

from sirea_audit.diagnosis import words
from sirea_audit.report.drawing.blocks import (
    Block,
    Chapter,
    Details,
    Exhibit,
    Link,
    Number,
    Rows,
    Section,
    count,
)
from sirea_audit.report.drawing.names import capital
from sirea_audit.report.run import Run
from sirea_audit.report.summary import gravity
from sirea_audit.rules.check import Check


def slice_exhibit(check: Check, title: str) -> Exhibit:
    model = check.model or ""
    since = next((f"Since {segment.against}" for segment in check.slices if segment.against), "Since")
    rows: Rows = [
        [
            capital(segment.description),
            words.harm_in(segment),
            words.hard_for(segment, model),
            words.change_in(segment),
            count(segment.users),
        ]
        for segment in check.slices
    ]
    return Exhibit(
        f"{model}: {title}",
        ["Segment", "Harm (95%)", "Found in", since, "Users"],
        rows,
        reading="Each segment was found on one half of the users, and measured on the other. A harm that is "
        "found in every model points at the data or the features; one that is found in this model alone, at "
        "the model.",
        limit="The cause. A segment is where the harm shows, and a column that goes with it may be the "
        "reason.",
    ).without_empty_columns()


def suggestion_table(run: Run) -> Exhibit:
    """For the audits that no check judged."""
    rows: Rows = []
    unchecked = [audit for audit in run.audits if not audit.is_control and not run.checks_of(audit.anchor)]
    for audit in unchecked:
        for measurement in run.measurements:
            if measurement.anchor == audit.anchor and (suggested := measurement.suggested):
                measure = audit.spec(measurement.measure)
                by = f" by {measurement.grouping}" if measurement.by else ""
                what = f"{measure.name}{by}, {'at least' if measure.better == 'high' else 'at most'}"
                figures = (
                    Number(limit, "g") for limit in (suggested.fair, suggested.today, suggested.max_drop)
                )
                rows.append(
                    [Link(audit.title, audit.anchor), measurement.model, what, *figures, suggested.basis]
                )
    return Exhibit(
        "Thresholds that the noise allows",
        ["Audit", "Model", "Threshold", "If fair", "As today", "Allowed drop", "From"],
        rows,
        reading="Each is met about 19 times in 20 with as many other users. 'If fair' is the strictest that "
        "a model which is fair but for noise would meet, and 'As today' the strictest that this model would "
        "meet again. 'Allowed drop' is the least to give a regression check.",
        limit="What is acceptable. That is a matter of policy: a threshold that this model meets may not be "
        "fair.",
    ).without_empty_columns()


def chapters(run: Run) -> Iterator[Chapter]:
    titles = {audit.anchor: audit.title for audit in run.audits}
    sliced = {
        (check.anchor, check.model, check.slices): check
        for check in run.checks
        if check.slices and check.role != "control"
    }
    gravest = sorted(sliced.values(), key=gravity)
    drawn = [slice_exhibit(check, titles.get(check.anchor or "", "")) for check in gravest]
    blocks: list[Block] = [*drawn[:1], Details("In the other checks that did not pass", drawn[1:])]
    yield Chapter(5, "Segments", Section("segments", "Where is the harm largest?", blocks))
    yield Chapter(
        85, "Thresholds", Section("thresholds", "Which thresholds could be set?", [suggestion_table(run)])
    )
