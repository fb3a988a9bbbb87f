"""The chapter on a repair: what it lifts, and what each group pays as it is made stronger."""

from collections.abc import Iterator

from sirea_audit.report.drawing.blocks import (
    Block,
    Chart,
    Exhibit,
    Mark,
    Number,
    Rows,
    Section,
    estimate,
)
from sirea_audit.report.drawing.charts.axes import covering
from sirea_audit.report.drawing.charts.canvas import MARKERS, THRESHOLD, Style
from sirea_audit.report.drawing.charts.plane import Plane, Point
from sirea_audit.report.drawing.names import capital, grouping_name
from sirea_audit.report.records.repairs import RepairRecord, StoredLift
from sirea_audit.report.run import Run

_MOST_RULES = 4


def chapter(run: Run) -> Section:
    records = run.records.get("repairs", [])
    blocks: list[Block] = []
    for record in records:
        blocks += [
            f"The lifts for {record['model']} were fitted on {record['fitted_users']:,} users. Every figure "
            f"and check in this report is from {record['held_out_users']:,} others. Their {record['metric']} "
            f"changes by {estimate(record['cost'], '+.2%')}.",
            _reads(record),
            _trade_off(record),
            _lifts(record),
        ]
    costs = (f"{record['metric']} {record['cost']['estimate']:+.1%}" for record in records)
    mark = Mark(", ".join(costs), "plain")
    return Section("repair", "What does the repair cost?", blocks, mark=mark)


def tables(run: Run) -> Iterator[Exhibit]:
    for record in run.records.get("repairs", []):
        rows: Rows = [
            [f"{record['metric']} of {name}", estimate(change, "+.2%")]
            for point in record["trade_off"]
            if point["strength"] == 1
            for name, change in point["changes"].items()
        ]
        rows += [
            [f"uses {attribute} directly; flip overlap", estimate(overlap, ".2f")]
            for attribute, overlap in record["flip_overlap"].items()
        ]
        yield Exhibit(f"The repair of {record['model']}", ["On held-out users", "Figure (95%)"], rows)


def _reads(record: RepairRecord) -> str:
    if not record["flip_overlap"]:
        return "The repair reads no attribute of the users."
    return " ".join(
        f"The repaired model uses {attribute} directly, which the law may forbid. Its flip overlap is "
        f"{estimate(overlap, '.2f')}: that much of a list stays when only the user's {attribute} changes."
        for attribute, overlap in record["flip_overlap"].items()
    )


def _trade_off(record: RepairRecord) -> Exhibit:
    points, rules = record["trade_off"], record["rules"][:_MOST_RULES]
    groups = list(points[0]["changes"]) if points else []
    rows: Rows = [
        [
            Number(point["strength"], ".0%"),
            *(estimate(value) for value in point["values"][: len(rules)]),
            *(estimate(point["changes"].get(name), "+.2%") for name in groups),
        ]
        for point in points
    ]
    columns = [
        *(capital(rule["name"]) for rule in rules),
        *(f"{record['metric']} of {name}" for name in groups),
    ]
    return Exhibit(
        "The trade-off",
        ["Strength", *columns],
        rows,
        [_curves(record, at, groups) for at in range(len(rules)) if record["lift_count"]],
        "Each line runs from no lift to the whole repair, in quarters; lower is a greater loss. The repair "
        "aims past the threshold, so that the whole interval may clear it.",
        "That a weaker repair would pass: to choose one from these figures is to fit on the held-out users.",
    )


def _curves(record: RepairRecord, at: int, groups: list[str]) -> Chart:
    rule = record["rules"][at]
    curves: dict[str, list[Point]] = {name: [] for name in groups}
    for point in record["trade_off"]:
        x = estimate(next(iter(point["values"][at:]), None)).value
        for name, curve in curves.items():
            y = estimate(point["changes"].get(name)).value
            if x is not None and y is not None:
                curve.append((x, y))
    drawn = [point for curve in curves.values() for point in curve]
    across = covering(capital(rule["name"]), [rule["threshold"], *(x for x, _ in drawn)])
    down = covering(f"Change in {record['metric']}", [0.001, *(y for _, y in drawn)], percent=True)
    plane = Plane(f"The cost of {rule['name']}", across, down)
    for (name, curve), marker in zip(curves.items(), MARKERS, strict=False):
        plane.curve(curve, Style(marker.colour))
        plane.points(curve, marker, name)
    ends = [(rule["threshold"], down.low), (rule["threshold"], down.high)]
    plane.curve(ends, THRESHOLD, f"Threshold {rule['threshold']:g}")
    return plane.finish()


def _lifts(record: RepairRecord) -> Exhibit:
    rows: Rows = [
        [lift["category"], _whom(lift, record["depth"]), Number(lift["amount"], ".3g")]
        for lift in record["lifts"]
    ]
    reading = f"Each is added to {'the score' if record['basis'] == 'score' else '−ln(rank)'} of its items."
    if len(rows) < record["lift_count"]:
        reading += f" These are the largest of {record['lift_count']:,}."
    return Exhibit("The lifts", ["Items", "For", "Amount"], rows, reading=reading)


def _whom(lift: StoredLift, depth: int) -> str:
    if lift["by"]:
        return f"users whose {grouping_name(lift['by'])} is {lift['group']}"
    if lift["fades_at"] is None:
        return "everyone"
    return (
        f"users with none among their {depth} best items; less as its share rises to {lift['fades_at']:.0%}"
    )
