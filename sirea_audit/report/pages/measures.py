"""The table and chart of any measure, from what `results.json` holds of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sirea_audit.measures.audit import Description
from sirea_audit.measures.spec import Measurement, MeasureSpec
from sirea_audit.report.drawing.blocks import Exhibit, Rows, count, estimate
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.checks import model_marks, threshold_rule
from sirea_audit.report.drawing.names import capital
from sirea_audit.report.summary import gravity
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped


def measure_exhibits(
    audit: Description, measurements: Sequence[Measurement], checks: Sequence[Check]
) -> Iterator[Exhibit]:
    """One for each measure, variant and grouping that has a figure, with a row a model."""
    known = (measurement for measurement in measurements if measurement.value is not None)
    tables = grouped(known, lambda measurement: (measurement.measure, measurement.by, measurement.variant))
    has_variants = any(check.variant for check in checks)
    for (key, by, variant), of_models in tables.items():
        # An older file's checks do not name their variant, so only an audit with one gets their marks.
        is_only_variant = sum(other[:2] == (key, by) for other in tables) == 1
        its_checks = [
            check
            for check in checks
            if check.measure == key
            and by in check.by
            and (check.variant == variant if has_variants else is_only_variant)
        ]
        yield _exhibit(audit.spec(key), of_models, its_checks)


def _as_checked(measurement: Measurement, checks: Sequence[Check]) -> Measurement:
    """A rare category or provider counts only once it is proven to miss a limit, so a check's figure can be
    lower than the one that was measured without a limit. The exhibit is evidence for the check's."""
    for check in sorted(checks, key=gravity):
        is_of_it = (check.model, check.by[:1]) == (measurement.model, (measurement.by,))
        if is_of_it and check.verdict == "fail" and check.value and not check.is_regression:
            named = {"Category": check.category, "Shown less to": check.harmed} if check.category else {}
            return replace(measurement, value=check.value, beside={**measurement.beside, **named})
    return measurement


def _exhibit(spec: MeasureSpec, measurements: Sequence[Measurement], checks: Sequence[Check]) -> Exhibit:
    first, name, marks = measurements[0], capital(spec.name), model_marks(checks)
    caption = f"{name} by {first.grouping}" if first.by else name
    if first.variant:
        caption += f", {first.variant}"
    number_format = ".2%" if spec.unit == "%" else ".3f"
    beside = list(dict.fromkeys(heading for measurement in measurements for heading in measurement.beside))
    measurements = [_as_checked(measurement, checks) for measurement in measurements]
    points = {measurement.model: [estimate(measurement.value, number_format)] for measurement in measurements}
    rows: Rows = [
        [
            measurement.model,
            marks.get(measurement.model, ""),
            *points[measurement.model],
            *(measurement.beside.get(heading, "") for heading in beside),
            count(measurement.users),
        ]
        for measurement in measurements
    ]
    best = spec.high if spec.better == "high" else spec.low
    chart = interval_chart(
        caption,
        points,
        f"{name}: {spec.better}er is better",
        rules=threshold_rule(checks, spec.check or spec.name),
        including=[] if best is None else [best],
    )
    checked = "Checks, over all groupings" if any(len(check.by) > 1 for check in checks) else "Checks"
    columns = ["Model", checked, f"{name} (95%)", *beside, "Users"]
    reading = f"{spec.meaning} {spec.reading}".strip()
    return Exhibit(caption, columns, rows, [chart], reading, spec.cannot_show).without_empty_columns()
