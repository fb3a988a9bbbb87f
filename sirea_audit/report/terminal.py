"""A run as plain text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from sirea_audit.report.advice import suggestion_table
from sirea_audit.report.decisions import standings
from sirea_audit.report.drawing.blocks import Exhibit, Link
from sirea_audit.report.drawing.checks import check_mark
from sirea_audit.report.overview import (
    baseline_table,
    count_lines,
    counts_by_cause,
    glance_lines,
    measure_tables,
    omission_lines,
    span,
    warning_topics,
    warnings,
)
from sirea_audit.report.page import own_tables
from sirea_audit.report.run import Run
from sirea_audit.report.summary import summarise
from sirea_audit.rules.check import TERMINAL_LINES, Check
from sirea_audit.runtime.text import first_and_count, printable

#: Of 30, the other two are for pytest's heading and last line.
MOST_LINES = 28

#: One part of the summary at several lengths, the whole of it first.
Forms: TypeAlias = list[list[str]]


def render_terminal(run: Run, *, messages: bool, verbose: bool = False, after: int = 3) -> str:
    """The verdict comes last, where it stays in view. `messages` adds each check's.

    Unless `verbose`, all but the problems is cut to fit in `MOST_LINES` with the lines that come
    `after` it. The warnings are the last to give way.
    """
    summary = summarise(run)
    others = [check for check in run.checks if check.verdict == "pass" or check.role != "gate"]
    of_audits = own_tables(run)
    parts = {
        "warnings": list(_warnings(run)),
        "audits": [_tables(of_audits[at:]) for at in range(len(of_audits) + 1)],
        "skipped": _shortening("Skipped", omission_lines(run.skipped)),
        "not run": _shortening("Not run", omission_lines(run.not_run)),
        "findings": _findings(summary.findings_by_reason),
        "baseline": _baseline(run),
        "figures": [
            _tables(measure_tables(run)),
            [*_listed("Only measured", glance_lines(run)), *_by_kind(run)],
            _by_kind(run),
            [],
        ],
        "thresholds": [_tables([suggestion_table(run)]), []],
        "counts": _counts(run),
        "checks": [_messages(others), [_message(check)[0] for check in others], []] if messages else [[]],
    }
    ending = [
        *(_one_line(standing) for standing in standings(run)),
        f"Verdict: {summary.headline} ({summary.tally})",
    ]
    chosen = {name: forms[0] for name, forms in parts.items()}
    if not verbose and sum(map(_height, chosen.values())) + len(ending) > MOST_LINES - after:
        ending = [*(ending[:-1] if len(ending) <= 5 else ["; ".join(ending[:-1])]), ending[-1]]
        ending.insert(0, "Shortened: -v prints everything.")
        chosen = dict(
            zip(parts, _fitted(list(parts.values()), MOST_LINES - after - len(ending)), strict=True)
        )
    if summary.problems:
        chosen["audits"] = parts["audits"][0]
    order = ["figures", "audits", "thresholds", "baseline", "counts"]
    order += ["warnings", "skipped", "not run", "findings", "checks"]
    problems = _listed("Not passed", _verdicts(summary.problems))
    if messages:
        problems = _messages([check if verbose else _short(check) for check in summary.problems])
    blocks = [*(chosen[name] for name in order), problems, ending]
    return printable("\n\n".join("\n".join(lines) for lines in blocks if lines))


def _height(lines: Sequence[str]) -> int:
    """With the blank line that follows."""
    return len(lines) + 1 if lines else 0


def _fitted(parts: Sequence[Forms], room: int) -> Iterator[list[str]]:
    """Each part in turn takes its longest form that leaves room for the shortest of those after it."""
    for at, forms in enumerate(parts):
        free = room - sum(_height(later[-1]) for later in parts[at + 1 :])
        form = next((form for form in forms if _height(form) <= free), forms[-1])
        room -= _height(form)
        yield form


def _warnings(run: Run) -> Iterator[list[str]]:
    """Those of one cause share a line, and causes for which there is no line left are still named."""
    yield _listed("Warnings", warnings(run))
    topics = warning_topics(run)
    lines = [f"{first}{f' (and {len(rest):,} like it)' if rest else ''}" for first, *rest in topics.values()]
    yield _listed("Warnings", lines)
    for kept in reversed(range(min(len(lines) - 1, MOST_LINES))):
        yield _listed("Warnings", [*lines[:kept], f"also: {'; '.join(list(topics)[kept:])}"])


def _titled_line(title: str, text: str) -> list[str]:
    return [_one_line(f"{title}: {text}")] if text else []


def _shortening(title: str, lines: Sequence[str]) -> Forms:
    return [_listed(title, lines), _titled_line(title, first_and_count(lines))]


def _counts(run: Run) -> Forms:
    title = "Left out, clipped or missing"
    causes = counts_by_cause(run)
    return [_listed(title, count_lines(run)), _listed(title, causes), _titled_line(title, "; ".join(causes))]


def _findings(by_reason: dict[str, list[Check]]) -> Forms:
    whole = _joined(
        _listed(f"Known findings: {_one_line(why)}", _verdicts(checks)) for why, checks in by_reason.items()
    )
    brief = [f"{why}: {first_and_count(_verdicts(checks))}" for why, checks in by_reason.items()]
    return [whole, *_shortening("Known findings", brief)]


def _baseline(run: Run) -> Forms:
    table = baseline_table(run)
    worst = Exhibit(f"{table.caption}: the worst 3 of {len(table.rows):,}", table.columns, table.rows[:3])
    marks = Counter(str(row[-1]) for row in table.rows)
    tally = ", ".join(f"{number:,} {mark}" for mark, number in marks.items())
    return [_tables([table]), _tables([worst]), _titled_line(table.caption, tally)]


def _by_kind(run: Run) -> list[str]:
    """The range of the figures that passed."""
    passed = defaultdict(list)
    for check in run.checks:
        if check.verdict == "pass" and check.role == "gate" and check.value is not None:
            passed[check.kind].append(check.value.estimate)
    ranges = [f"{kind} {span(estimates)} ({len(estimates):,})" for kind, estimates in passed.items()]
    return _titled_line("Passed", "; ".join(ranges))


def _short(check: Check) -> Check:
    return check if len(check.lines) < TERMINAL_LINES else check.briefly("and", "-v prints them")


def _message(check: Check) -> list[str]:
    return f"{str(check_mark(check)).upper()}  {check.explained}".split("\n")


def _messages(checks: Sequence[Check]) -> list[str]:
    return _joined(map(_message, checks))


def _verdicts(checks: Sequence[Check]) -> list[str]:
    return [f"{check.verdict}: {check.title}" for check in checks]


def _one_line(text: object) -> str:
    return " ".join(printable(text).split())


def _joined(blocks: Iterable[Sequence[str]]) -> list[str]:
    return [line for block in blocks for line in ("", *block)][1:]


def _listed(title: str, lines: Sequence[str]) -> list[str]:
    return [title, *(f"  {_one_line(line)}" for line in lines)] if lines else []


def _tables(tables: Iterable[Exhibit]) -> list[str]:
    return _joined(_table(table) for table in tables if table.rows)


def _table(table: Exhibit) -> list[str]:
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
    indent = "    " if first else "  "
    shown, heading = [_one_line(table.caption), indent + lines[0]], None
    for row, line in zip(table.rows, lines[1:], strict=True):
        if first and row[0] != heading:
            heading = row[0]
            shown.append(f"  {_one_line(heading)}")
        shown.append(indent + line)
    return [line.rstrip() for line in shown]
