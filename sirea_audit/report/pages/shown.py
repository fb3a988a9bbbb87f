"""The part of the page on what is shown: shares by category and group, and leakage. Any kind may list it."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TypedDict

import numpy as np

from sirea_audit.measures.exposure_ratios import Exposure
from sirea_audit.measures.spec import EXPOSURE, LEAKAGE, Measurement
from sirea_audit.report.drawing.blocks import (
    Block,
    Chapter,
    Details,
    Exhibit,
    Number,
    Rows,
    Section,
    count,
    estimate,
)
from sirea_audit.report.drawing.charts.axes import covering
from sirea_audit.report.drawing.charts.canvas import MARKERS, REFERENCE
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.checks import model_marks, needs_attention, threshold_rule
from sirea_audit.report.drawing.names import grouping_name
from sirea_audit.report.records.types import Count, Figure, Placed, StoredEstimate
from sirea_audit.report.run import Run
from sirea_audit.rules.check import Check
from sirea_audit.runtime.collections import grouped
from sirea_audit.stats import Estimate

MOST_CATEGORIES = 14
MOST_GROUPS = 4


class Share(TypedDict):
    share: StoredEstimate
    history: Figure
    exposure: StoredEstimate


class SharesRecord(Placed):
    """`shares` is by category, the lowest exposure first, and then by group. Many of either are cut."""

    model: str
    by: list[str]
    column: str
    reference: str
    flipped: bool
    categories: Count
    groups: Count
    shares: dict[str, dict[str, Share]]


class Stored(TypedDict, total=False):
    shares: list[SharesRecord]


def shares_record(found: Measurement, exposure: Exposure) -> dict[str, object]:
    shares, lowest = exposure.shares, list(exposure.shortfalls())
    names = exposure.names(exposure.largest >= 0)
    by_size = [names[at] for at in np.argsort(-exposure.largest, kind="stable")[:MOST_CATEGORIES]]
    categories = list(dict.fromkeys([*(each.category for each in lowest), *by_size]))[:MOST_CATEGORIES]
    concerned = dict.fromkeys(
        [*(name for each in lowest for name in (each.harmed, each.other)), *shares.groups]
    )
    groups = sorted(shares.groups.index(name) for name in list(concerned)[:MOST_GROUPS])
    columns = np.array([names.index(name) for name in categories], dtype=np.intp)
    share, ratio = shares.intervals(shares.means[:, exposure.columns[columns]]), exposure.by_group()
    past = None if shares.history is None else shares.history.estimate[:, exposure.columns[columns]]
    return {
        "model": found.model,
        "by": found.by,
        "column": shares.categories.column,
        "reference": exposure.reference,
        "flipped": not found.by,
        "categories": len(names),
        "groups": len(shares.groups),
        "shares": {
            category: {
                shares.groups[group]: {
                    "share": share.at(group, at),
                    "history": None if past is None else past[group, at],
                    "exposure": ratio.at(group, int(columns[at])),
                }
                for group in groups
            }
            for at, category in enumerate(categories)
        },
    }


def chapters(run: Run, stored: Stored) -> Iterator[Chapter]:
    sections = []
    for audit in run.audits:
        checks = [
            check for check in run.checks_of(audit.anchor) if check.measure in (EXPOSURE.key, LEAKAGE.key)
        ]
        found = [each for each in run.measurements if each.anchor == audit.anchor]
        records = [each for each in stored.get("shares", []) if each["anchor"] == audit.anchor]
        blocks: list[Block] = [*_summaries(found, checks)]
        for record in records:
            own = [
                check for check in checks if (check.model, check.measure) == (record["model"], EXPOSURE.key)
            ]
            by = f" by {grouping_name(record['by'])}" if record["by"] else ""
            opened = needs_attention(check for check in own if check.by[:1] == (tuple(record["by"]),))
            title = f"{record['model']}: shares of {record['column']}{by}"
            blocks.append(Details(title, [_shares(record)], opened=opened or record is records[0]))
        if blocks:
            sections.append(Section(f"{audit.anchor}-shown", audit.title, blocks, checks=checks))
    introduction = (
        "A list can be as accurate for one group as for another, and still keep a kind of item from it. "
        "These figures look at the lists themselves."
    )
    yield Chapter(
        45, "What is shown", Section("shown", "What is each group shown?", [introduction, *sections])
    )


def _summaries(found: Sequence[Measurement], checks: Sequence[Check]) -> Iterator[Exhibit]:
    shown = (each for each in found if each.measure in (EXPOSURE.key, LEAKAGE.key) and each.value is not None)
    alike = grouped(shown, lambda each: (each.measure, each.variant, each.by))
    for (key, variant, by), its in alike.items():
        # Checks do not say which variant they judged, so only an audit with one gets their marks.
        is_alone = sum((other[0], other[2]) == (key, by) for other in alike) == 1
        own = [check for check in checks if is_alone and check.measure == key and by in check.by]
        words = f"{f' by {grouping_name(by)}' * bool(by)}{f', {variant}' * bool(variant)}"
        yield (_exposure if key == EXPOSURE.key else _leakage)(words, its, own)


def _exposure(words: str, found: Sequence[Measurement], checks: Sequence[Check]) -> Exhibit:
    marks, rules = model_marks(checks), threshold_rule(checks, EXPOSURE.name)
    beside = ("Category", "Shown less to")
    rows: Rows = [
        [
            one.model,
            marks.get(one.model, ""),
            one.value,
            *(one.beside.get(key) or "" for key in beside),
            count(one.users),
        ]
        for one in found
    ]
    points, label = {one.model: [estimate(one.value)] for one in found}, "Lowest ratio of two groups' shares"
    return Exhibit(
        f"Exposure{words}",
        ["Model", "Checks", "Exposure (95%)", *beside, "Users"],
        rows,
        [interval_chart(f"Exposure{words}", points, label, rules=rules, including=[1])],
        "The category and group with the lowest ratio of shares. Against history, a difference that the "
        "groups' own training items show counts as none; against parity, every difference counts.",
        "Whether the history itself is fair, or anything of a category too rare to measure.",
    ).without_empty_columns()


def _leakage(words: str, found: Sequence[Measurement], checks: Sequence[Check]) -> Exhibit:
    marks, rules = model_marks(checks), threshold_rule(checks, LEAKAGE.name)
    points = {each.model: [estimate(each.value)] for each in found}
    beside = found[0].beside.items()
    points |= {
        f"({name.lower()})": [estimate(value)] for name, value in beside if isinstance(value, Estimate)
    }
    rules.insert(0, ("Chance", REFERENCE, 0.5))
    return Exhibit(
        f"Leakage{words}",
        ["Guessed from", "Checks", "AUC (95%)"],
        ([name, marks.get(name, ""), value] for name, [value] in points.items()),
        [interval_chart(f"Leakage{words}", points, "AUC of guessing the group", rules=rules)],
        "How often a list tells a member of the group from another user. Read it against the popularity "
        "list, which leaks only by leaving out seen items, and the history, which shows the users' tastes.",
        "What a stronger guesser than a linear one could find, or anything that only the order gives away.",
    ).without_empty_columns()


def _shares(record: SharesRecord) -> Exhibit:
    shares, label = record["shares"], "as {}" if record["flipped"] else "{}"
    groups = list(dict.fromkeys(group for row in shares.values() for group in row))[: len(MARKERS)]
    rows: Rows = [
        [category, label.format(group), _shown(cell), _chosen(cell), estimate(cell["exposure"], ".2f")]
        for category, row in shares.items()
        for group, cell in row.items()
    ]
    lists, past = (
        {name: [number(row[g]) if g in row else Number(None) for g in groups] for name, row in shares.items()}
        for number in (_shown, _chosen)
    )
    axis = covering("Share", chain(*lists.values(), *past.values()), from_zero=True, percent=True)
    views = (f"What {record['model']} shows", lists, label), ("What the groups chose in training", past, "{}")
    panels = [
        interval_chart(title, drawn, axis, map(name.format, groups))
        for title, drawn, name in views
        if any(value.value is not None for value in chain(*drawn.values()))
    ]
    cut = [
        f" Here are {kept:,} of the {total:,} {what}, the most unequal first."
        for kept, total, what in (
            (len(shares), record["categories"], "categories"),
            (len(groups), record["groups"], "groups"),
        )
        if kept < total
    ]
    exposure = f"Exposure against {record['reference']} (95%)"
    who = (
        "the same users' lists, with the attribute set to each value"
        if record["flipped"]
        else "each group's lists"
    )
    return Exhibit(
        f"Shares of {record['column']}",
        ["Category", "Group", "Share of the lists (95%)", "Of the history", exposure],
        rows,
        panels,
        f"The share of {who}. An item counts in each of its categories, and the intervals allow for "
        f"their number.{''.join(cut)}",
    ).without_empty_columns()


def _shown(cell: Share) -> Number:
    return estimate(cell["share"], ".1%")


def _chosen(cell: Share) -> Number:
    return Number(cell["history"], ".1%")
