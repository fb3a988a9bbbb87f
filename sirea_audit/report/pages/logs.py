"""What a log adds to a chapter on groups: rates over time, an experiment's effects, positions and scores."""

from collections.abc import Iterator, Sequence

from sirea_audit.measures.audit import Description
from sirea_audit.report.drawing.blocks import (
    Block,
    Chart,
    Details,
    Exhibit,
    Number,
    Rows,
    estimate,
)
from sirea_audit.report.drawing.charts.axes import Axis, covering
from sirea_audit.report.drawing.charts.canvas import LINES, MARKERS, REFERENCE
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.charts.plane import Plane
from sirea_audit.report.drawing.names import grouping_name
from sirea_audit.report.pages.by_group import TableNotes
from sirea_audit.report.records.keys import Records
from sirea_audit.report.records.logs import GroupRecord, LogRecord
from sirea_audit.report.run import Run
from sirea_audit.runtime.collections import grouped
from sirea_audit.stored import placed_at

_MOST_CHARTS = 4


def introduction(audit: Description) -> str:
    return (
        "A log shows what happened, and not why: groups may differ in preference as well as in treatment. It "
        "says nothing of items that were never shown, or of people who never came. Only arms that were "
        "assigned at random show what a change caused."
    )


def table_notes(audit: Description) -> TableNotes:
    return TableNotes(
        "Impressions",
        "A group's rate is the mean of its users' rates, so each person counts once, however much they saw.",
        "Whether a click was good for the person who made it.",
    )


def details(stored: Records, audit: Description) -> Iterator[Block]:
    records = placed_at(audit.anchor, stored.get("log_audits", []))
    for at, (by, arms) in enumerate(grouped(records, lambda record: grouping_name(record["by"])).items()):
        yield from (_over_time(arm, arms) for arm in arms if arm.get("periods"))
        yield Details(f"Arms, positions and scores, by {by}", list(_blocks(arms)), opened=at == 0)


def findings(run: Run) -> Exhibit:
    """Whether each treatment helps one group more than another."""
    rows: Rows = [
        [grouping_name(arm["by"]), effects["against"], effects["finding"]]
        for arm in run.records.get("log_audits", [])
        if (effects := arm["effects"])
    ]
    return Exhibit("What the treatment changes", ["By", "Against", "Finding"], rows)


def _blocks(arms: Sequence[LogRecord]) -> Iterator[Block]:
    yield from (_effects(arm) for arm in arms if arm["effects"])
    if any(arm["positions"] for arm in arms):
        yield _positions(arms)
    if any(group["calibration_curve"] for arm in arms for group in arm["groups"]):
        yield _calibration(arms)


def _table(
    caption: str, columns: list[str], arms: Sequence[LogRecord], rows: Rows
) -> tuple[str, list[str], Rows]:
    """Each row starts with its arm and its group. The arm is left out where there is only one."""
    skip, by = int(len(arms) == 1), grouping_name(arms[0]["by"])
    return f"{caption}, by {by}", ["Arm", "Group", *columns][skip:], [row[skip:] for row in rows]


def _effects(arm: LogRecord) -> Exhibit:
    effects = arm["effects"]
    assert effects is not None
    caption = f"What {arm['model']} changes, against {effects['against']}"
    rows: Rows = [
        [
            group["name"],
            estimate(group["change"], "+.2%"),
            Number(group["control"], ".2%"),
            Number(group["treated"], ".2%"),
            estimate(group["lift"], ".2f"),
        ]
        for group in effects["groups"]
    ]
    points = {group["name"]: [estimate(group["change"], "+.2%")] for group in effects["groups"]}
    rules = [("No change", REFERENCE, 0.0)]
    return Exhibit(
        f"{caption}, by {grouping_name(arm['by'])}",
        ["Group", "Change in points (95%)", effects["against"], arm["model"], "Times the control (95%)"],
        rows,
        [interval_chart(caption, points, "Change in the rate", rules=rules, including=[0])],
        f"{effects['finding']}.",
        "A cause, unless users were assigned to the arms at random.",
    )


def _suffix(arm: LogRecord, arms: Sequence[LogRecord]) -> str:
    """Ends a chart's title where there are several arms."""
    return f": {arm['model']}" if len(arms) > 1 else ""


def _large_groups(arm: LogRecord) -> list[GroupRecord]:
    return [group for group in arm["groups"] if group["position_mix"] or group["calibration_curve"]]


def _curves(
    title: str,
    labels: tuple[str, str],
    curves: dict[str, list[tuple[float, float]]],
    *,
    diagonal: bool = False,
) -> list[Chart]:
    """No chart where the groups are too many to tell apart."""
    points = [point for curve in curves.values() for point in curve]
    if not points or len(curves) > len(LINES):
        return []
    xs, ys = ([point[at] for point in points] for at in (0, 1))
    if diagonal:
        xs = ys = xs + ys
    x = covering(labels[0], xs, from_zero=diagonal, percent=diagonal)
    y = covering(labels[1], ys, from_zero=True, percent=True)
    plane = Plane(title, x, y)
    if diagonal:
        plane.curve([(0, 0), (x.high, x.high)], REFERENCE, "As predicted")
    for (name, curve), line, marker in zip(curves.items(), LINES, MARKERS, strict=False):
        plane.curve(curve, line)
        plane.points(curve, marker, name)
    return [plane.finish()]


def _over_time(arm: LogRecord, arms: Sequence[LogRecord]) -> Exhibit:
    periods = arm.get("periods", [])
    rates = {group["name"]: group["period_rates"] for group in arm["groups"] if "period_rates" in group}
    caption = f"Rate over time, by {grouping_name(arm['by'])}{_suffix(arm, arms)}"
    rows: Rows = [
        [period, *(Number(own_rates[at], ".2%") for own_rates in rates.values())]
        for at, period in reversed(list(enumerate(periods)))
    ]
    charts = []
    y = covering(
        "Rate", (rate for own_rates in rates.values() for rate in own_rates), from_zero=True, percent=True
    )
    names = list(rates)
    # A chart can tell only so many lines apart, so further groups get further charts on the same axes.
    for start in range(0, min(len(names), _MOST_CHARTS * len(LINES)), len(LINES)):
        plane = Plane(caption, Axis("Period", -0.5, len(periods) - 0.5, names=tuple(periods)), y)
        for name, line, marker in zip(names[start:], LINES, MARKERS, strict=False):
            curve = [(at, rate) for at, rate in enumerate(rates[name]) if rate is not None]
            plane.curve(curve, line, name)
            plane.points(curve[-1:], marker)
        charts.append(plane.finish())
    return Exhibit(
        caption,
        ["Period", *rates],
        rows,
        charts,
        "Each point is the mean rate of the group's users in that period. Lines that move together show a "
        "season or a shock; a line that falls away from the others shows a drift.",
        "Whether one low period is more than chance: the check of drift decides that.",
    )


def _positions(arms: Sequence[LogRecord]) -> Exhibit:
    rows: Rows = []
    charts = []
    for arm in (arm for arm in arms if arm["positions"]):
        starts = [float(name.partition("-")[0].rstrip("+")) for name in arm["positions"] if name[0].isdigit()]
        rates, mixes = {}, {}
        for group in _large_groups(arm):
            mixes[group["name"]] = mix = list(zip(starts, group["position_mix"], strict=False))
            rates[group["name"]] = [
                (x, y) for x, y in zip(starts, group["position_rates"], strict=False) if y is not None
            ]
            first = Number(mix[0][1] if mix else None, ".1%")
            figures = estimate(group["at_equal_positions"], ".2%"), estimate(group["rate"], ".2%")
            rows.append([arm["model"], group["name"], *figures, first])
        named = _suffix(arm, arms)
        charts += _curves(
            f"Where each group is shown items{named}", ("Position", "Share of impressions"), mixes
        )
        charts += _curves(f"Rate at each position{named}", ("Position", "Rate"), rates)
    columns = ["At equal positions (95%)", "As shown (95%)", "Share at the top position"]
    return Exhibit(
        *_table("Rate at equal positions", columns, arms, rows),
        charts,
        "Each group's rates at the positions are averaged with the same weights. If the groups then agree, "
        "the difference lies in where they were shown things.",
        "That the difference is harmless: the system chose those positions.",
    )


def _calibration(arms: Sequence[LogRecord]) -> Exhibit:
    rows: Rows = []
    charts = []
    for arm in arms:
        curves = {}
        for group in _large_groups(arm):
            if curve := group["calibration_curve"]:
                curves[group["name"]] = list(zip(curve["x"], curve["y"], strict=False))
                ratio = estimate(group["observed_over_predicted"], ".2f")
                rows.append([arm["model"], group["name"], ratio, Number(group["predicted"], ".2%")])
        title = "Observed against predicted" + _suffix(arm, arms)
        charts += _curves(title, ("Score", "Observed rate"), curves, diagonal=True)
    return Exhibit(
        *_table("Calibration", ["Observed over predicted (95%)", "Mean score"], arms, rows),
        charts,
        "Above 1, the model underrates a group, which may then be shown less than it would take up. The "
        "curves pool impressions into bands of scores, and have no intervals.",
        "How well the model scores the items that it did not show.",
    )
