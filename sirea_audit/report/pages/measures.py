"""The table and chart of any measure, from what `results.json` holds of it."""

from collections.abc import Iterator, Sequence

from sirea_audit.measures.audit import Description
from sirea_audit.measures.spec import Measurement, MeasureSpec
from sirea_audit.report.drawing.blocks import Exhibit, Rows, count, estimate
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.checks import model_marks, threshold_rule
from sirea_audit.report.drawing.names import capital
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped


def measure_exhibits(
    audit: Description, measurements: Sequence[Measurement], checks: Sequence[Check]
) -> Iterator[Exhibit]:
    """One for each measure, variant and grouping that has a figure, with a row a model."""
    known = (measurement for measurement in measurements if measurement.value is not None)
    tables = grouped(known, lambda measurement: (measurement.measure, measurement.by, measurement.variant))
    for (key, by, _), of_models in tables.items():
        # Checks do not say which variant they evaluated, so only an audit with one gets their marks.
        is_only_variant = sum(other[:2] == (key, by) for other in tables) == 1
        its_checks = [
            check for check in checks if is_only_variant and check.measure == key and by in check.by
        ]
        yield _exhibit(audit.spec(key), of_models, its_checks)


def _exhibit(spec: MeasureSpec, measurements: Sequence[Measurement], checks: Sequence[Check]) -> Exhibit:
    first, name, marks = measurements[0], capital(spec.name), model_marks(checks)
    caption = f"{name} by {first.grouping}" if first.by else name
    if first.variant:
        caption += f", {first.variant}"
    number_format = ".2%" if spec.unit == "%" else ".3f"
    beside = list(dict.fromkeys(heading for measurement in measurements for heading in measurement.beside))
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
