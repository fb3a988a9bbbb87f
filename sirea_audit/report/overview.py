"""The compact tables and the caveats that the terminal, the summary and the page share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from sirea_audit.drawing.blocks import (
    ABSENT,
    Cell,
    ExhibitTable,
    Link,
    Mark,
    Number,
    PValue,
    Record,
    count,
    estimate,
)
from sirea_audit.drawing.names import audited, grouping_name, measure_name
from sirea_audit.report.summary import check_name, unjudged

MOST_NAMED = 8
LESS_FAIR = Mark("less fair", "bad")


def accuracy_text(model: Record) -> str:
    return ", ".join(f"{measure_name(key)} {Number(value)}" for key, value in model["accuracy"].items())


def abilities_table(document: Record) -> ExhibitTable:
    rows: list[list[Cell]] = [
        [
            Link(test["title"], test["anchor"]),
            name,
            estimate(model["calibrated_ability"]),
            Number((model["placebo"] or {}).get("estimate")),
            accuracy_text(model),
        ]
        for test in audited(document["situation_tests"])
        for name, model in test["models"].items()
    ]
    columns = ["Test", "Model", "Calibrated ability (95%)", "Placebo", "Accuracy"]
    return ExhibitTable("Fairness to individuals", columns, rows).without_empty_columns()


def fit_table(fit: Record) -> ExhibitTable:
    rows: list[list[Cell]] = [
        [
            name,
            estimate(model["ability_interval"]),
            estimate(model["calibrated_ability"]),
            Number(model["mean_sts"]),
        ]
        for name, model in fit["models"].items()
    ]
    return ExhibitTable(
        fit["title"], ["Model", "Ability (95%)", "Calibrated ability (95%)", "Mean STS"], rows
    )


def gaps_table(document: Record) -> ExhibitTable:
    order = [(audit["anchor"], audit["by"]) for audit in _groupings(document)]
    rows: list[list[Cell]] = [
        [
            Link(audit["title"], audit["anchor"]),
            grouping_name(audit),
            audit["model"],
            Number(audit["overall"]["estimate"]),
            estimate(audit["gap"]),
            audit["worst"] or ABSENT,
            PValue(audit["p_value"]),
        ]
        for audit in sorted(
            audited(document["group_audits"]), key=lambda a: order.index((a["anchor"], a["by"]))
        )
    ]
    columns = ["Audit", "By", "Model", "Overall", "Largest gap (95%)", "Lowest", "p"]
    return ExhibitTable("Utility by group", columns, rows)


def _change_mark(worsening: Record | None) -> Mark:
    if worsening is None:
        return Mark("not in the baseline", "plain")
    lower, upper = worsening["lower"], worsening["upper"]
    if lower is not None and lower > 0:
        return LESS_FAIR
    if upper is not None and upper < 0:
        return Mark("fairer", "good")
    return Mark("unchanged" if lower == upper == 0 else "no clear change", "plain")


def baseline_table(document: Record) -> ExhibitTable:
    """The changes since the baseline, the largest worsening first."""
    baseline = document["baseline"] or {"file": "", "changes": []}
    changes = sorted(
        audited(baseline["changes"]), key=lambda c: -(c["worsening"] or {"estimate": 0})["estimate"]
    )
    rows: list[list[Cell]] = [
        [
            f"{change['audit']}, on {change['dataset']}",
            change["model"],
            "gap" if change["measure"] == "gap" else "ability",
            Number((change["before"] or {}).get("estimate")),
            Number(change["now"]["estimate"]),
            estimate(change["worsening"], "+.3f"),
            _change_mark(change["worsening"]),
        ]
        for change in changes
    ]
    columns = ["Audit", "Model", "Measure", "Before", "Now", "Worse by (95%)", "Change"]
    return ExhibitTable(f"Change against {baseline['file']}", columns, rows)


def overview_tables(document: Record) -> list[ExhibitTable]:
    tables = [abilities_table(document), *map(fit_table, document["fits"]), gaps_table(document)]
    return [table for table in tables if table.rows]


def _counts(document: Record) -> Iterator[tuple[str, str, str, int]]:
    for test in document["situation_tests"]:
        where = test["title"]
        for reason, number in test["counts"].items():
            yield where, f"left out: {reason.replace('_', ' ')}", "", number
        for name, model in test["models"].items():
            yield where, "scores clipped to 0", name, model["clipped"]
            yield where, "predictions cut to the rating scale", name, model["bounded"]
    for fit in document["fits"]:
        yield fit["title"], "missing responses", "", fit["irt"]["diagnostics"]["missing_cells"]
        yield fit["title"], "instances with no response", "", fit["irt"]["diagnostics"]["empty_instances"]
    for run in document["group_runs"]:
        for reason, number in run["counts"].items():
            yield run["title"], f"left out: {reason.replace('_', ' ')}", "", number
    for audit in _groupings(document):
        yield (
            audit["title"],
            f"tested users in no group of {grouping_name(audit)}",
            "",
            audit["missing_attribute"],
        )
    for audit in {(a["anchor"], a["model"]): a for a in document["group_audits"]}.values():
        if (coverage := audit["overall"]["coverage"]) is not None:
            without = round(audit["overall"]["users"] * (1 - coverage))
            yield audit["title"], "tested users with no list, who score 0", audit["model"], without


def _groupings(document: Record) -> Iterable[Record]:
    """One record for each audit and grouping: who is tested does not depend on the model."""
    return {(audit["anchor"], *audit["by"]): audit for audit in document["group_audits"]}.values()


def counts_table(document: Record) -> ExhibitTable:
    """Whatever was left out, clipped or missing."""
    rows: list[list[Cell]] = [
        [where, what, model, count(number)] for where, what, model, number in _counts(document) if number
    ]
    return ExhibitTable(
        "Left out, clipped or missing", ["Where", "What", "Model", "Count"], rows
    ).without_empty_columns()


def count_lines(document: Record) -> list[str]:
    """The same counts, a line for each audit and cause."""
    merged = defaultdict(list)
    for where, what, model, number in _counts(document):
        if number:
            merged[where, what].append(f"{model} {number:,}".lstrip())
    return [f"{where}: {what}: {', '.join(numbers)}" for (where, what), numbers in merged.items()]


def skip_lines(document: Record) -> list[str]:
    """A line for each reason to skip."""
    names = defaultdict(list)
    for skip in document["skipped"]:
        names[skip["reason"]].append(skip["name"])
    return [
        f"{first}{f' and {len(others):,} more' if others else ''}: {reason}"
        for reason, (first, *others) in names.items()
    ]


def warnings(document: Record) -> list[str]:
    """Reasons to distrust a figure."""
    found = []
    for test in audited(document["situation_tests"]):
        texts = [*test.get("warnings", ()), *(test["irt"]["warnings"] if test["irt"] else ())]
        for name, agreement in test["not_repeatable"].items():
            texts.append(f"{name} is not repeatable: with no flip, its STS is {Number(agreement, '.4f')}.")
        for name, model in test["models"].items():
            if not model["changed"]:
                texts.append(
                    f"The flip changed no prediction of {name}: the attribute may not be reaching it."
                )
        found += [f"{test['title']}: {text}" for text in texts]
    found += [text for fit in document["fits"] for text in fit["irt"]["warnings"]]
    for audit in audited(_groupings(document)):
        if small := audit["too_small"]:
            named = ", ".join(f"{name} ({audit['groups'][name]['users']:,})" for name in small[:MOST_NAMED])
            more = f" and {len(small) - MOST_NAMED:,} more" if len(small) > MOST_NAMED else ""
            found.append(
                f"{audit['title']}: too few users in {named}{more}, so the gap by {grouping_name(audit)} "
                "has no interval."
            )
    found += [
        f"{check_name(check)}: {note[1]}."
        for check in document["checks"]
        if check["verdict"] == "pass"
        and (note := re.search(r"^  note +(.*)", check["message"], re.MULTILINE))
    ]
    found += [f"{title}: measured, but no check judged it." for title in unjudged(document)]
    found += [
        f"{each['title']}: a fit did not converge."
        for each in document["recoveries"]
        if not each["converged"]
    ]
    return list(dict.fromkeys(found))
