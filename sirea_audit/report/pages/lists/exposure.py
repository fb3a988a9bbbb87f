"""Beyond utility: how popular each group's lists are, which items are shown, and errors in ratings."""

from collections.abc import Mapping, Sequence
from typing import Final

from sirea_audit.report.drawing.blocks import Block, Exhibit, Number, Rows, count
from sirea_audit.report.drawing.charts.axes import Axis
from sirea_audit.report.drawing.charts.canvas import LINES, MUTED, Style
from sirea_audit.report.drawing.charts.plane import Plane
from sirea_audit.report.drawing.names import capital, grouping_name
from sirea_audit.report.pages.by_group import by_model_and_group
from sirea_audit.report.records.by_group import group_rows
from sirea_audit.report.records.lists import AuditRecord, ExposureRecord


def exposure(exposures: Sequence[ExposureRecord], audits: Mapping[str, Sequence[AuditRecord]]) -> list[Block]:
    return [*map(_popularity, audits.values()), _concentration(exposures), _item_groups(exposures)]


def _popularity(audits: Sequence[AuditRecord]) -> Exhibit:
    by = grouping_name(audits[0]["by"])
    tables = {audit["model"]: audit["popularity"] for audit in audits if audit["popularity"]}
    rows: Rows = [
        [model, name, row, row["profile"], Number(row["long_tail_share"], ".1%")]
        for model, table in tables.items()
        for name, row in group_rows(table)
    ]
    return Exhibit(
        f"Popularity of items by {by}",
        ["Model", "Group", "Recommended items (95%)", "Their own items", "From the long tail"],
        rows,
        by_model_and_group(f"Popularity by {by}", "Mean popularity of recommended items", tables),
        "A group whose lists are much more popular than its own items is steered towards the mainstream.",
        "Whether the group minds.",
    )


def _concentration(exposures: Sequence[ExposureRecord]) -> Exhibit:
    drawn = exposures[: len(LINES)]
    title = "Concentration of exposure"
    if len(drawn) < len(exposures):
        title += f" ({len(drawn)} of {len(exposures):,} models)"
    plane = Plane(
        title,
        Axis("Items, from the least shown", 0, 1, percent=True),
        Axis("Share of exposure", 0, 1, percent=True),
    )
    plane.curve([(0, 0), (1, 1)], Style(MUTED, dash="1 2"), "All items alike")
    for exposure, style in zip(drawn, LINES, strict=False):
        steps = len(exposure["lorenz"]) - 1
        plane.curve(
            [(at / steps, height) for at, height in enumerate(exposure["lorenz"])], style, exposure["model"]
        )
    rows: Rows = [
        [
            exposure["model"],
            count(exposure["list_length"]),
            exposure["gini"],
            *(Number(share, ".1%") for share in shares),
        ]
        for exposure in exposures
        for shares in [(exposure["coverage"], exposure["long_tail_share"])]
    ]
    return Exhibit(
        "Exposure of items",
        ["Model", "List length", "Gini", "Items ever shown", "From the long tail"],
        rows,
        [plane.finish()] if drawn else [],
        "The further a curve sags, and the nearer Gini is to 1, the fewer items take all the places.",
        "Whether the items that go unshown deserve a place.",
    )


def _item_groups(exposures: Sequence[ExposureRecord]) -> Exhibit:
    rows: Rows = [
        [exposure["model"], name, count(row["items"]), *(Number(share, ".1%") for share in shares)]
        for exposure in exposures
        if exposure["item_groups"]
        for name, row in group_rows(exposure["item_groups"])
        for shares in [(row["catalogue_share"], row["exposure_share"], row["coverage"])]
    ]
    columns = ["Model", "Group", "Items", "Of the catalogue", "Of the exposure", "Ever shown"]
    return Exhibit("Exposure by group of items", columns, rows)


def rating_errors(audits: Sequence[AuditRecord]) -> Exhibit:
    kinds: Final = ("value", "absolute", "underestimation", "overestimation")
    rows: Rows = [
        [audit["model"], name, *(row[kind] for kind in kinds), count(row["items"])]
        for audit in audits
        if audit["rating_unfairness"]
        for name, row in group_rows(audit["rating_unfairness"])
    ]
    return Exhibit(
        f"Rating unfairness by {grouping_name(audits[0]['by'])}",
        ["Model", "Group", *map(capital, kinds), "Items"],
        rows,
        reading="Item by item, how far a group's error is from everyone else's; 0 is alike.",
        limit="A fair zero: with few ratings an item, noise alone keeps these figures above it.",
    )
