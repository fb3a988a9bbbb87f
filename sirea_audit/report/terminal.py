"""A run as plain text."""

from sirea_audit.drawing.blocks import ExhibitTable, Link, Record
from sirea_audit.report.overview import baseline_table, count_lines, overview_tables, skip_lines, warnings
from sirea_audit.report.summary import check_mark, check_message, check_name, outcome
from sirea_audit.runtime.text import printable


def render_terminal(document: Record, *, messages: bool) -> str:
    """The verdict comes last, where a terminal leaves it in view. `messages` adds each check's own."""
    result = outcome(document)
    blocks = [_table(table) for table in (*overview_tables(document), baseline_table(document)) if table.rows]

    blocks += [
        _listed("Left out, clipped or missing", count_lines(document)),
        _listed("Warnings", warnings(document)),
        _listed("Skipped", skip_lines(document)),
        *(
            _listed(f"Known findings: {_one_line(reason)}", _verdicts(checks))
            for reason, checks in result.findings_by_reason.items()
        ),
    ]
    if messages:
        blocks += [
            f"{str(check_mark(check)).upper()}  {check_message(check)}" for check in document["checks"]
        ]
    else:
        blocks.append(_listed("Not passed", _verdicts(result.problems)))
    blocks.append(f"Verdict: {result.headline} ({result.tally})")
    return printable("\n\n".join(block for block in blocks if block))


def _verdicts(checks: list[Record]) -> list[str]:
    return [f"{check['verdict']}: {check_name(check)}" for check in checks]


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
