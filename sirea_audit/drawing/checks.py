"""What the checks say about each part of the page."""

from collections.abc import Iterable

from sirea_audit.drawing.blocks import Cell, ExhibitTable, Link, Mark, Number, Record
from sirea_audit.drawing.charts.canvas import THRESHOLD, Style
from sirea_audit.drawing.names import audited, grouping_name
from sirea_audit.report.summary import check_mark

_ORDER = ("error", "fail", "inconclusive", "pass")


def checks_of(document: Record, anchor: str) -> list[Record]:
    return [check for check in document["checks"] if check["anchor"] == anchor]


def worst_mark(checks: Iterable[Record]) -> Mark | str:
    """The mark of the check that matters most; empty if there is none."""
    ranked = sorted(
        checks, key=lambda c: (c["verdict"] == "pass", c["role"] != "gate", _ORDER.index(c["verdict"]))
    )
    return check_mark(ranked[0]) if ranked else ""


def model_marks(checks: Iterable[Record]) -> dict[str, Mark | str]:
    by_model: dict[str, list[Record]] = {}
    for check in checks:
        by_model.setdefault(check["model"], []).append(check)
    return {model: worst_mark(its) for model, its in by_model.items()}


def needs_attention(checks: Iterable[Record]) -> bool:
    return any(check["verdict"] != "pass" and check["role"] != "control" for check in checks)


def threshold_rule(checks: Iterable[Record], kind: str) -> list[tuple[str, Style, float]]:
    """A line for the threshold of one kind of check, if it is the same for all the models."""
    limits = {check["threshold"] for check in checks if check["name"].startswith(f"{kind} of ")} - {None}
    return [(f"Threshold {limit:g}", THRESHOLD, limit) for limit in limits if len(limits) == 1]


def _range(values: Iterable[float | None]) -> str:
    known = sorted(value for value in values if value is not None)
    return " to ".join(dict.fromkeys(str(Number(value)) for value in known[:1] + known[-1:])) or "none"


def glance_table(document: Record) -> ExhibitTable:
    """One row an audit, for the first screen."""
    found: list[tuple[Record, str]] = []
    for test in (*audited(document["situation_tests"]), *document["fits"]):
        abilities = (model["calibrated_ability"]["estimate"] for model in test["models"].values())
        found.append((test, f"ability {_range(abilities)}"))
    for run in audited(document["group_runs"]):
        gaps: dict[str, list[float | None]] = {}
        for audit in document["group_audits"]:
            if audit["anchor"] == run["anchor"] and len(audit["by"]) == 1:
                gaps.setdefault(grouping_name(audit), []).append(audit["gap"]["estimate"])
        found.append((run, "; ".join(f"{by} gap {_range(values)}" for by, values in gaps.items())))
    rows: list[list[Cell]] = []
    for record, figures in found:
        checks, models = (
            checks_of(document, record["anchor"]),
            {*record["models"], *record.get("not_repeatable", ())},
        )
        judged = f"{len(models & {check['model'] for check in checks}):,} of {len(models):,}"
        rows.append(
            [Link(record["title"], record["anchor"]), worst_mark(checks) or "not judged", judged, figures]
        )
    return ExhibitTable(
        "At a glance", ["Audit", "Worst check", "Models judged", "Range over the models"], rows
    )
