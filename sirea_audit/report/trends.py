"""Each figure across the releases in the history."""

from dataclasses import replace

from sirea_audit.report.drawing.blocks import (
    Block,
    Chart,
    Details,
    Exhibit,
    Mark,
    Number,
    Rows,
    Section,
    count,
    estimate,
)
from sirea_audit.report.drawing.charts.axes import Axis, covering
from sirea_audit.report.drawing.charts.canvas import LINES, MARKERS
from sirea_audit.report.drawing.charts.plane import Plane
from sirea_audit.report.drawing.names import capital
from sirea_audit.report.run import History, Trend

MOST_PANELS = 6


def trend_name(trend: Trend) -> str:
    return f"{trend.model} ({trend.audit}, on {trend.dataset})"


def _figures(trend: Trend) -> list[Number]:
    return [estimate(point.value, ".2%" if trend.measure.unit == "%" else ".3f") for point in trend.points]


def _worsening(trend: Trend) -> float:
    return trend.measure.sign * (trend.points[-1].value.estimate - trend.points[0].value.estimate)


def _chart(trend: Trend) -> Chart:
    points, measure = trend.points, trend.measure
    style = 1 if trend.drift else 0
    plane = Plane(
        f"Drifting: {trend_name(trend)}" if trend.drift else trend_name(trend),
        Axis("Release", -0.5, len(points) - 0.5, names=tuple(point.label for point in points)),
        covering(
            f"{capital(measure.name)} ({'higher' if measure.better == 'high' else 'lower'} is better)",
            _figures(trend),
            percent=measure.unit == "%",
        ),
    )
    line = replace(LINES[style], dash=None)
    for at, point in enumerate(points):
        plane.curve([(at, end) for end in (point.value.lower, point.value.upper) if end is not None], line)
    estimates = [(at, point.value.estimate) for at, point in enumerate(points)]
    plane.curve(estimates, line)
    plane.points(estimates, MARKERS[style])
    return plane.finish()


def _drift_mark(trend: Trend) -> Mark | str:
    if trend.drift:
        return Mark("drifting", "warn")
    if trend.points[1:]:
        change = trend.measure.worsening(trend.points[-1].value, trend.points[-2].value)
        if change.lower is not None and change.lower > 0:
            return Mark(f"{'fell' if trend.measure.better == 'high' else 'rose'} in this release", "bad")
    return "none seen" if len(trend.points) > 2 else "too few releases"


def history_section(history: History) -> Section:
    """Drifts come first, and then whatever has worsened most."""
    trends = sorted((t for t in history.trends if t.points), key=lambda t: (not t.drift, -_worsening(t)))
    rows: Rows = [
        [
            trend_name(trend),
            trend.measure.name,
            _drift_mark(trend),
            count(len(trend.points)),
            _figures(trend)[0],
            _figures(trend)[-1],
        ]
        for trend in trends
    ]
    releases: Rows = [
        [trend_name(trend), trend.measure.name, point.label, figure]
        for trend in trends
        for point, figure in zip(trend.points, _figures(trend), strict=True)
    ]
    drawn = [trend for trend in trends if trend.points[1:]]
    chosen = f" The charts are the {MOST_PANELS} that have worsened most." if len(drawn) > MOST_PANELS else ""
    blocks: list[Block] = [
        Exhibit(
            f"Trends in {history.file}",
            ["Model", "Measure", "Drift", "Releases", "First (95%)", "Now (95%)"],
            rows,
            [_chart(trend) for trend in drawn[:MOST_PANELS]],
            "A drift is a worsening over several releases, each step of which may be too small for a "
            f"comparison with the release before to notice. Whiskers are 95% intervals.{chosen}",
            "Whether the model or the data changed.",
        ),
        Details(
            "Every release",
            [Exhibit("Figures by release", ["Model", "Measure", "Release", "Figure (95%)"], releases)],
        ),
    ]
    worsened = next((mark for mark in map(_drift_mark, trends) if isinstance(mark, Mark)), "")
    return Section("history", "Is it getting worse from release to release?", blocks, mark=worsened)
