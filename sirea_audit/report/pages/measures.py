"""The table and chart of any measure, from what `results.json` holds of it."""

from collections.abc import Sequence
from dataclasses import replace

from sirea_audit.measures.audit import Description
from sirea_audit.measures.spec import Measurement, MeasureSpec
from sirea_audit.report.drawing.blocks import Exhibit, Number, Rows, count, estimate
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.checks import model_marks, needs_attention, threshold_rule
from sirea_audit.report.drawing.names import capital
from sirea_audit.report.summary import gravity
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped


def measure_exhibits(
    audit: Description, measurements: Sequence[Measurement], checks: Sequence[Check]
) -> list[Exhibit]:
    """One for each measure, variant and grouping that has a figure, with a row a model.

    The evidence of a check that did not pass comes first, and then that of the other checks.
    """
    known = (measurement for measurement in measurements if measurement.value is not None)
    tables = grouped(known, lambda measurement: (measurement.measure, measurement.by, measurement.variant))
    has_variants = any(check.variant for check in checks)
    evidence = []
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
        evidence.append((its_checks, _exhibit(audit.spec(key), of_models, its_checks)))
    evidence.sort(key=lambda pair: (not needs_attention(pair[0]), not pair[0]))
    return [exhibit for _, exhibit in evidence]


def _as_checked(measurement: Measurement, checks: Sequence[Check]) -> Measurement:
    """A rare category or provider counts only once it is proven to miss a limit, so a check's figure can be
    lower than the one that was measured without a limit. The exhibit is evidence for the check's."""
    for check in sorted(checks, key=gravity):
        is_of_it = (check.model, check.by[:1]) == (measurement.model, (measurement.by,))
        if is_of_it and check.verdict == "fail" and check.value and not check.is_regression:
            named = {"Category": check.category, "Shown less to": check.harmed} if check.category else {}
            return replace(measurement, value=check.value, beside={**measurement.beside, **named})
    return measurement


def _changes(
    spec: MeasureSpec, measurement: Measurement, checks: Sequence[Check]
) -> dict[str, dict[str | None, Number]]:
    """The figures of the regression checks, by their column's heading and their model."""
    columns: dict[str, dict[str | None, Number]] = {}
    for check in checks:
        if check.is_regression and check.by[0] == measurement.by:
            heading = f"Worse than {check.against or 'the baseline'} by (95%)"
            number_format = ".1%" if spec.is_relative else ".2%" if spec.unit == "%" else ".3f"
            columns.setdefault(heading, {})[check.model] = estimate(check.value, number_format)
    return columns


def _exhibit(spec: MeasureSpec, measurements: Sequence[Measurement], checks: Sequence[Check]) -> Exhibit:
    first, name, marks = measurements[0], capital(spec.name), model_marks(checks)
    caption = f"{name} by {first.grouping}" if first.by else name
    if first.variant:
        caption += f", {first.variant}"
    number_format = ".2%" if spec.unit == "%" else ".3f"
    beside = list(dict.fromkeys(heading for measurement in measurements for heading in measurement.beside))
    measurements = [_as_checked(measurement, checks) for measurement in measurements]
    points = {measurement.model: [estimate(measurement.value, number_format)] for measurement in measurements}
    changes = _changes(spec, first, checks)
    rows: Rows = [
        [
            measurement.model,
            marks.get(measurement.model, ""),
            *points[measurement.model],
            *(of_models.get(measurement.model, "") for of_models in changes.values()),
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
    columns = ["Model", checked, f"{name} (95%)", *changes, *beside, "Users"]
    reading = f"{spec.meaning} {spec.reading}".strip()
    return Exhibit(caption, columns, rows, [chart], reading, spec.cannot_show).without_empty_columns()
