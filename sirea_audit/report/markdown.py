"""A run as a short comment for a pull request."""

import re
from collections.abc import Sequence
from html import escape
from textwrap import shorten

from sirea_audit.report.decisions import standings
from sirea_audit.report.drawing.blocks import Exhibit, Number
from sirea_audit.report.drawing.checks import SYMBOLS, check_mark
from sirea_audit.report.harms import harms
from sirea_audit.report.overview import baseline_table, caveats, count_lines, measure_tables
from sirea_audit.report.page import own_lead, own_tables
from sirea_audit.report.run import Run
from sirea_audit.report.scoreboard import Score, scores, unchecked
from sirea_audit.report.summary import summarise
from sirea_audit.rules.check import Check
from sirea_audit.runtime.text import printable

MOST_MESSAGES = 5
MOST_LINES = 40
VISIBLE_LINES = 25
MOST_POINTS = 8

_MARKUP = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_AUTOMATIC_LINK = re.compile(r"(?<!\w)@(?=\w)|:(?=//)|(?<=www)(?=\.)")


def render_markdown(run: Run) -> str:
    """What is in view takes at most `VISIBLE_LINES`, and all else is in one fold."""
    summary, lead = summarise(run), own_lead(run)
    points = [str(point) for point in (lead.findings if lead else standings(run))]
    blocks = [f"## Fairness audit: {summary.headline}"]
    if lead:
        blocks.append(f"**{_text(lead.title)}.** {_text(lead.introduction)}")
    blocks.append(_list(points[:MOST_POINTS]))
    is_release = not lead or any(check.kind != "challenge" for check in summary.problems)
    if is_release:
        sentences = [harm.sentence for harm in harms(run, 1)] or unchecked(run)
        blocks.append(_text(shorten(" ".join(sentences), 600)))
    ending = [f"{summary.tally}. {summary.advice}" if is_release or summary.problems else f"{summary.tally}."]
    blocks = [block for block in blocks if block]
    # The table's heading and blank line take three, and the fold's own line one.
    room = VISIBLE_LINES - sum(block.count("\n") + 2 for block in blocks + ending) - 4
    rows = scores(run)
    if rows and is_release:
        blocks.append(_board(rows, room))
    details = "\n\n".join(block for block in (_list(points[MOST_POINTS:]), *_details(run)) if block)
    return "\n\n".join([*blocks, *ending, "<details><summary>Details</summary>", details, "</details>\n"])


def _board(rows: Sequence[Score], room: int) -> str:
    shown = rows if len(rows) <= room else rows[: room - 1]
    lines = ["| | Check | Result (margin of error) | Limit |", "| --- | --- | --: | --- |"]
    for row in shown:
        title = f"{row.title} ({row.scope})" if row.scope else row.title
        mark = f"{SYMBOLS[row.mark.tone]} {row.mark}"
        lines.append(f"| {mark} | {_text(title[:300])} | {row.figure or ''} | {row.limit} |")
    if len(shown) < len(rows):
        lines.append(f"| | and {len(rows) - len(shown):,} more | | |")
    return "\n".join(lines)


def _details(run: Run) -> list[str]:
    summary, blocks = summarise(run), []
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
    for title, lines in {**caveats(run), "Left out, clipped or missing": count_lines(run)}.items():
        if lines:
            blocks.append(f"### {title}\n\n{_list(lines)}")
    tables = baseline_table(run), *measure_tables(run), *own_tables(run)
    blocks += [_table(table) for table in tables if table.rows]
    return [*blocks, "Charts and diagnosis are in `index.html`."]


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
    return f"### {_text(table.caption)}\n\n" + "\n".join(lines) + _rest(table.rows)
