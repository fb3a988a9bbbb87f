"""Thresholds for an audit that has none."""

from sirea_audit.report.drawing.blocks import (
    Exhibit,
    Link,
    Number,
    Rows,
)
from sirea_audit.report.run import Run


def suggestion_table(run: Run) -> Exhibit:
    """For the audits that no check judged."""
    rows: Rows = []
    unchecked = [audit for audit in run.audited if not run.checks_of(audit.anchor)]
    for audit in unchecked:
        for measurement in run.measurements_of(audit.anchor):
            if suggested := measurement.suggested:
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
