"""The compact tables and the caveats that the terminal, the summary and the page share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sirea_audit.outcomes.origin import CONTROL_PREFIX, NamedCount
from sirea_audit.report.drawing.blocks import Exhibit, Link, Mark, Number, Rows, Value, count, estimate
from sirea_audit.report.drawing.names import capital
from sirea_audit.report.run import Omission, Run
from sirea_audit.report.summary import drifts, unjudged
from sirea_audit.report.trends import trend_name
from sirea_audit.runtime.collections import grouped
from sirea_audit.runtime.text import first_and_count
from sirea_audit.stats import Estimate

LESS_FAIR = Mark("less fair", "bad")


def measure_tables(run: Run) -> list[Exhibit]:
    """One table a measure, with a row for each audit, grouping and model."""
    tables: dict[tuple[str, ...], list[dict[str, Value]]] = defaultdict(list)
    for audit in run.audited:
        measures = {measure.key: measure for measure in audit.measures}
        for measurement in run.measurements_of(audit.anchor):
            if measure := measures.get(measurement.measure):
                unit = f" in {measure.unit}" if measure.unit not in ("", "%") else ""
                value = estimate(measurement.value, ".2%" if measure.unit == "%" else ".3f")
                row: dict[str, Value] = {"Audit": Link(audit.title, audit.anchor), "By": measurement.grouping}
                row |= {
                    "Model": measurement.model,
                    f"{capital(measure.name)}{unit} (95%)": value,
                    **measurement.beside,
                }
                tables[measure.heading or capital(measure.name), *row].append(row)
    return [
        Exhibit(caption, columns, map(dict.values, rows)).without_empty_columns()
        for (caption, *columns), rows in sorted(tables.items())
    ]


def span(figures: Sequence[float]) -> str:
    """From the lowest to the highest, or one figure where they read the same."""
    return " to ".join(dict.fromkeys(str(Number(end(figures))) for end in (min, max)))


def glance_lines(run: Run) -> list[str]:
    """For each audit that has no check, the range of each of its figures over the models."""
    lines = []
    for audit in run.audited:
        estimates = defaultdict(list)
        for measurement in run.measurements_of(audit.anchor):
            if len(measurement.by) < 2 and measurement.value:
                name = f"{measurement.grouping} {audit.spec(measurement.measure).name}"
                estimates[name.strip()].append(measurement.value.estimate)
        ranges = [f"{name} {span(figures)}" for name, figures in estimates.items()]
        if ranges and not run.checks_of(audit.anchor):
            lines.append(f"{audit.title}: {'; '.join(ranges)}")
    return lines


def _change_mark(worsening: Estimate | None) -> Mark:
    if worsening is None:
        return Mark("not in the baseline", "plain")
    lower, upper = worsening.lower, worsening.upper
    if lower is not None and lower > 0:
        return LESS_FAIR
    if upper is not None and upper < 0:
        return Mark("fairer", "good")
    return Mark("unchanged" if lower == upper == 0 else "no clear change", "plain")


def baseline_table(run: Run) -> Exhibit:
    """The changes since the baseline, the largest worsening first."""
    names = {measure.key: measure.name for audit in run.audits for measure in audit.measures}
    changes = run.baseline.changes if run.baseline else ()
    rows: Rows = [
        [
            f"{change.audit}, on {change.dataset}",
            change.model,
            names.get(change.measure, change.measure),
            change.before and change.before.estimate,
            change.now.estimate,
            estimate(change.worsening, "+.3f"),
            _change_mark(change.worsening),
        ]
        for change in sorted(changes, key=lambda change: -(change.worsening or Estimate(0)).estimate)
        if not change.dataset.startswith(CONTROL_PREFIX)
    ]
    return Exhibit(
        f"Change against {run.baseline and run.baseline.file}",
        ["Audit", "Model", "Measure", "Before", "Now", "Worse by (95%)", "Change"],
        rows,
        reading="A positive figure is a change for the worse, such as a lower ability or a wider gap.",
        limit="A verdict. Only a check with a limit on the drop can stop a release.",
    )


def _counts(run: Run) -> Iterator[tuple[str, NamedCount]]:
    for audit in run.audits:
        left_out = (
            NamedCount(f"left out: {why.replace('_', ' ')}", number) for why, number in audit.left_out.items()
        )
        yield from ((audit.title, tally) for tally in (*left_out, *audit.counts) if tally.number)


def counts_table(run: Run) -> Exhibit:
    """Whatever was left out, clipped or missing."""
    rows: Rows = [[where, tally.what, tally.model, count(tally.number)] for where, tally in _counts(run)]
    return Exhibit(
        "Left out, clipped or missing", ["Where", "What", "Model", "Count"], rows
    ).without_empty_columns()


def count_lines(run: Run) -> list[str]:
    """The same counts, a line for each audit and cause."""
    merged = defaultdict(list)
    for where, tally in _counts(run):
        merged[where, tally.what].append(f"{tally.model} {tally.number:,}".lstrip())
    return [f"{where}: {what}: {', '.join(numbers)}" for (where, what), numbers in merged.items()]


def counts_by_cause(run: Run) -> list[str]:
    """The same counts, a line for each cause."""
    numbers = defaultdict(set)
    for _, tally in _counts(run):
        numbers[tally.what].add(tally.number)
    return [
        f"{what}: up to {max(distinct):,}" if len(distinct) > 1 else f"{what}: {max(distinct):,}"
        for what, distinct in numbers.items()
    ]


def omission_lines(omissions: Sequence[Omission]) -> list[str]:
    """A line for each reason."""
    return [
        f"{first_and_count([omission.name for omission in alike])}: {reason}"
        for reason, alike in grouped(omissions, lambda omission: omission.reason).items()
    ]


def warning_topics(run: Run) -> dict[str, list[str]]:
    """Reasons to distrust a figure, by their doubt's code or else their text."""
    topics = defaultdict(list)
    for trend in drifts(run):
        topics["drift"].append(f"{trend_name(trend)}: {trend.drift}")
    for fault in run.history.faults if run.history else ():
        topics["unread lines of the history"].append(fault)
    titles: dict[str | None, str] = {None: "", **{audit.anchor: f"{audit.title}: " for audit in run.audited}}
    for doubt in run.doubts:
        if doubt.anchor in titles:
            code = f"[accepted: {doubt.code}]" if doubt.accepted else f"[{doubt.code}]"
            topics[code].append(
                f"{titles[doubt.anchor]}{doubt.message if doubt.blocks else doubt.text} {code}"
            )
    for audit in run.audited:
        for text in audit.warnings:
            topics[text].append(f"{audit.title}: {text}")
    for title in unjudged(run):
        topics["no check judged an audit"].append(f"{title}: measured, but no check judged it.")
    return {topic: list(dict.fromkeys(lines)) for topic, lines in topics.items()}


def caveats(run: Run) -> dict[str, list[str]]:
    """What a reader should know beside the checks, by its heading."""
    return {
        "Warnings": warnings(run),
        "Skipped": omission_lines(run.skipped),
        "Not run": omission_lines(run.not_run),
    }


def warnings(run: Run) -> list[str]:
    return [line for lines in warning_topics(run).values() for line in lines]
