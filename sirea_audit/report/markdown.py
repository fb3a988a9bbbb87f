"""A run as a short comment for a pull request."""

import re
from collections.abc import Sequence
from html import escape

from sirea_audit.report.decisions import standings
from sirea_audit.report.drawing.blocks import Exhibit, Number
from sirea_audit.report.drawing.checks import check_mark
from sirea_audit.report.overview import (
    baseline_table,
    count_lines,
    glance_table,
    measure_tables,
    omission_lines,
    warnings,
)
from sirea_audit.report.page import own_tables
from sirea_audit.report.run import Run
from sirea_audit.report.summary import summarise
from sirea_audit.rules.check import Check
from sirea_audit.runtime.text import printable

MOST_MESSAGES = 5
MOST_LINES = 40
OPEN_ROWS = 10

_MARKUP = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_AUTOMATIC_LINK = re.compile(r"(?<!\w)@(?=\w)|:(?=//)|(?<=www)(?=\.)")


def render_markdown(run: Run) -> str:
    summary = summarise(run)
    blocks = [f"## Fairness audit: {summary.headline}", f"{summary.tally}. {summary.advice}"]
    blocks.append(_list([str(standing) for standing in standings(run)]))
    if summary.problems:
        blocks += ["### Not passed", *map(_check, summary.problems[:MOST_MESSAGES])]
        blocks.append(_named(summary.problems[MOST_MESSAGES:]))
    if summary.findings:
        blocks.append("### Known findings")
        reasons = list(summary.findings_by_reason.items())
        blocks += [
            f"Marked as expected: {_text(why)}\n\n{_named(checks)}" for why, checks in reasons[:MOST_MESSAGES]
        ]
        blocks.append(_named([check for _, checks in reasons[MOST_MESSAGES:] for check in checks]))
    tables = measure_tables(run)
    if any(len(table.rows) > OPEN_ROWS for table in tables):
        tables.insert(0, glance_table(run))
    blocks += [_table(table) for table in (baseline_table(run), *tables, *own_tables(run)) if table.rows]
    for title, lines in (
        ("Warnings", warnings(run)),
        ("Skipped", omission_lines(run.skipped)),
        ("Not run", omission_lines(run.not_run)),
        ("Left out, clipped or missing", count_lines(run)),
    ):
        if lines:
            blocks.append(_titled(title, _list(lines), len(lines)))
    blocks.append("Charts and diagnosis are in `index.html`.")
    return "\n\n".join(block for block in blocks if block) + "\n"


def _text(value: object) -> str:
    """One line that is no markup, and that mentions and links nobody."""
    line = _MARKUP.sub(r"\\\g<0>", " ".join(printable(value).split()))
    return _AUTOMATIC_LINK.sub(r"\g<0>&#8203;", escape(line, quote=False))


def _check(check: Check) -> str:
    message = printable(check.message)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", message))])
    return f"**{check_mark(check)}**: {_text(check.title)}\n\n{fence}text\n{message}\n{fence}"


def _named(checks: Sequence[Check]) -> str:
    return _list([f"{check.verdict}: {check.title}" for check in checks])


def _rest(items: Sequence[object]) -> str:
    return f"\n\nAnd {len(items) - MOST_LINES:,} more in `index.html`." if len(items) > MOST_LINES else ""


def _list(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines[:MOST_LINES]) + _rest(lines)


def _table(table: Exhibit) -> str:
    rule = ["--:" if numeric else "---" for numeric in table.numeric]
    rows = [[str(c) if isinstance(c, Number) else _text(c) for c in row] for row in table.rows[:MOST_LINES]]
    lines = [f"| {' | '.join(row)} |" for row in (list(map(_text, table.columns)), rule, *rows)]
    return _titled(table.caption, "\n".join(lines) + _rest(table.rows), len(table.rows))


def _titled(title: str, body: str, length: int) -> str:
    if length <= OPEN_ROWS:
        return f"### {_text(title)}\n\n{body}"
    return f"### {_text(title)}\n\n<details><summary>{length:,} rows</summary>\n\n{body}\n\n</details>"
