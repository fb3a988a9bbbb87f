"""Who the users are: group sizes, activity, retention and profile size."""

import math
from collections.abc import Mapping, Sequence

from sirea_audit.metrics.names import metric_name
from sirea_audit.report.drawing.blocks import Block, Exhibit, Number, PValue, Rows, count, estimate
from sirea_audit.report.drawing.charts.axes import Axis, covering
from sirea_audit.report.drawing.charts.canvas import LINES, MARKERS
from sirea_audit.report.drawing.charts.plane import Plane
from sirea_audit.report.drawing.names import grouping_name
from sirea_audit.report.pages.by_group import bar_chart
from sirea_audit.report.records.by_group import group_rows
from sirea_audit.report.records.lists import AuditRecord, PairCount, PopulationRecord, Retention, RunRecord


def population(
    run: RunRecord, populations: Sequence[PopulationRecord], audits: Mapping[str, Sequence[AuditRecord]]
) -> list[Block]:
    singles = [single for single in populations if len(single["by"]) == 1]
    blocks: list[Block] = [_sizes(single) for single in singles]
    blocks += [_retention(single["by"][0], single["retention"]) for single in singles if single["retention"]]
    if run["pairs_per_user"]:
        blocks.append(_test_pairs(run["pairs_per_user"], audits))
    return blocks


def _sizes(population: PopulationRecord) -> Exhibit:
    by, groups = grouping_name(population["by"]), dict(group_rows(population))
    users = {name: count(row["users"]) for name, row in groups.items()}
    items = {name: Number(row["median_items"], ",g") for name, row in groups.items()}
    rows: Rows = [
        [name, users[name], Number(row["share"], ".1%"), count(row["interactions"]), items[name]]
        for name, row in groups.items()
    ]
    return Exhibit(
        f"Size and activity by {by} (Cool Kids Fig. 1 and 2)",
        ["Group", "Users", "Share", "Interactions", "Median items"],
        rows,
        [
            bar_chart(f"Users by {by}", "Users", users),
            bar_chart(f"Activity by {by}", "Median items a user", items),
        ],
        "Larger and more active groups weigh more in training, and in any overall mean.",
        "The people who never signed up.",
    )


def _retention(by: str, retention: Retention) -> Exhibit:
    groups = dict(group_rows(retention))
    shares = {name: estimate(row, ".1%") for name, row in groups.items()}
    return Exhibit(
        f"Retention by {by} (Cool Kids Fig. 10)",
        ["Group", "Users", "Returned", "Share (95%)"],
        (
            [name, count(row.get("users")), count(row["returned"]), shares[name]]
            for name, row in groups.items()
        ),
        [bar_chart(f"Retention by {by}", "Users with a second session", shares)],
        "The share who came back after an hour or more. Chi-squared test of equal shares, p: "
        f"{PValue(retention['p_value'])}.",
        "An effect of the audited models: these visits came before them.",
    )


def _test_pairs(pairs: Sequence[PairCount], audits: Mapping[str, Sequence[AuditRecord]]) -> Exhibit:
    counts = [(row["pairs"], row["users"]) for row in pairs]
    plane = Plane(
        "Test pairs a user",
        Axis("Pairs (the last count includes any more)", 0, max(5, len(counts) + 1)),
        covering("Users", (users for _, users in counts), from_zero=True),
    )
    plane.curve(counts, LINES[0])
    plane.points(counts, MARKERS[0])
    panels, rows = [plane.finish()], Rows()
    for by, (audit, *_) in audits.items():
        users = {name: count(row.get("users")) for name, row in group_rows(audit)}
        panels.append(bar_chart(f"Tested users by {by}", "Users", users))
        for name, row in group_rows(audit):
            rows.append([by, name, count(row["members"]), users[name], count(row.get("pairs"))])
    return Exhibit(
        "The test data under U1R (Cool Kids Fig. 8)",
        ["By", "Group", "In the data", "Tested", "Pairs"],
        rows,
        panels,
        "Users are drawn by item, so they have different numbers of test pairs, and some have none.",
        "Utility for the users who were not drawn, who tend to be the less active.",
    )


def profile_fit(run: RunRecord) -> Exhibit:
    fit, metric = run["profile_control"], metric_name(run["metric"])
    caption = f"Profile size and {metric} (Cool Kids Fig. 5)"
    if fit is None:
        return Exhibit(caption, [], [])
    points = [(math.log10(max(point["size"], 1)), point["utility"]) for point in fit["points"]]
    span = covering("", (x for x, _ in points))
    sizes = [span.low + (span.high - span.low) * step / 20 for step in range(21)]
    line = [(x, max(0, fit["intercept"] + fit["slope"] * x) ** 2) for x in sizes]
    plane = Plane(
        f"{metric} against profile size, on {run['dataset']}",
        Axis("Items in the training profile (log scale)", span.low, span.high, powers=True),
        covering(f"{metric}, over all models", (y for _, y in (*points, *line)), from_zero=True),
    )
    plane.points(points, MARKERS[0], "Mean of a bin of users")
    plane.curve(line, LINES[1], "Fit")
    return Exhibit(
        caption,
        ["Intercept", "Slope", "R²", "p"],
        [[fit["intercept"], fit["slope"], fit["r_squared"], PValue(fit["p_value"])]],
        [plane.finish()],
        f"A line is fitted to the square root of {metric} against log10 of profile size. Squared, it lies "
        "below the means wherever users differ.",
        "A cause: people with long profiles differ in other ways too.",
    )
