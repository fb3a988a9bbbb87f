"""A run as plain text."""

from sirea_audit.core.check import Check
from sirea_audit.core.run import Run
from sirea_audit.drawing.blocks import ExhibitTable, Link
from sirea_audit.drawing.checks import check_mark
from sirea_audit.report.overview import baseline_table, count_lines, measure_tables, omission_lines, warnings
from sirea_audit.report.summary import summarise
from sirea_audit.runtime.text import printable


def render_terminal(run: Run, *, messages: bool) -> str:
    """The verdict comes last, where it stays in view. `messages` adds each check's, with real ids."""
    result = summarise(run)
    blocks = [_table(table) for table in (*measure_tables(run), baseline_table(run)) if table.rows]

    blocks += [
        _listed("Left out, clipped or missing", count_lines(run)),
        _listed("Warnings", warnings(run)),
        _listed("Skipped", omission_lines(run.skipped)),
        *(
            _listed(f"Known findings: {_one_line(reason)}", _verdicts(checks))
            for reason, checks in result.findings_by_reason.items()
        ),
    ]
    if messages:
        blocks += [f"{str(check_mark(check)).upper()}  {check.with_ids().explained}" for check in run.checks]
    else:
        blocks.append(_listed("Not passed", _verdicts(result.problems)))
    blocks.append(f"Verdict: {result.headline} ({result.tally})")
    return printable("\n\n".join(block for block in blocks if block))


def _verdicts(checks: list[Check]) -> list[str]:
    return [f"{check.verdict}: {check.title}" for check in checks]


def _one_line(text: object) -> str:
    return " ".join(printable(text).split())


def _listed(title: str, lines: list[str]) -> str:
    return "\n".join([title, *(f"  {_one_line(line)}" for line in lines)]) if lines else ""


def _table(table: ExhibitTable) -> str:
    """A first column of links becomes subheadings, which keeps the table narrow."""
    first = int(isinstance(table.rows[0][0], Link))
    cells = [[_one_line(cell) for cell in row[first:]] for row in (table.columns, *table.rows)]
    widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
    layout = list(zip(widths, table.numeric[first:], strict=True))
    lines = [
        "  ".join(
            text.rjust(w) if right else text.ljust(w) for text, (w, right) in zip(row, layout, strict=True)
        )
        for row in cells
    ]
    indent = "  " * (1 + first)
    shown, heading = [table.caption, indent + lines[0]], None
    for row, line in zip(table.rows, lines[1:], strict=True):
        if first and row[0] != heading:
            heading = row[0]
            shown.append(f"  {_one_line(heading)}")
        shown.append(indent + line)
    return "\n".join(line.rstrip() for line in shown)
