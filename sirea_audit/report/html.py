"""A run as one self-contained page."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from sirea_audit.report.decisions import standings
from sirea_audit.report.drawing.blocks import (
    Exhibit,
    Number,
    Section,
    exhibits,
    has_content,
    inner_sections,
)
from sirea_audit.report.drawing.checks import SYMBOLS, check_mark, worst_mark
from sirea_audit.report.drawing.names import capital
from sirea_audit.report.harms import bars, further_rows, harm_of, harms
from sirea_audit.report.overview import LESS_FAIR, baseline_table, caveats
from sirea_audit.report.page import own_lead
from sirea_audit.report.provenance import identity, signed_facts
from sirea_audit.report.run import Run
from sirea_audit.report.scoreboard import scores, unchecked
from sirea_audit.report.summary import summarise
from sirea_audit.report.terms import Glossary
from sirea_audit.runtime.collections import grouped
from sirea_audit.runtime.text import printable

MOST_ROWS = 400
TALL_ROWS = 24
MOST_CARDS = 3
#: The rows of the picture of checks that start in view.
MOST_SCORES = 10
#: The sections of the gravest problems start open or, with no problem, those of up to this many audits.
MOST_OPEN = 3
#: The characters that fit across a phone's screen. A wider table is stacked there, a row to a paragraph.
PHONE_CHARACTERS = 45


def _is_wide(table: Exhibit) -> bool:
    """Text wraps between words, and an interval goes under its figure."""
    width = 0
    for heading, *cells in zip(table.columns, *table.rows[:MOST_ROWS], strict=True):
        words = [word for cell in cells if not isinstance(cell, Number) for word in str(cell).split()]
        figures = [text for cell in cells if isinstance(cell, Number) for text in (cell.point, cell.interval)]
        longest = max(map(len, [*heading.split(), *words, *figures]), default=0)
        prose = max((len(cell) for cell in cells if isinstance(cell, str)), default=0) // 3
        width += 1 + max(longest, prose)
        if width > PHONE_CHARACTERS:
            return True
    return False


def _text_of(table: Exhibit) -> list[str]:
    cells = (str(cell) for row in table.rows[:MOST_ROWS] for cell in row if not isinstance(cell, Number))
    return [table.caption, *table.columns, *cells]


def _css_string(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 ,.:]", lambda match: f"\\{ord(match[0]):06x} ", text)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("sirea_audit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "kind": lambda value: type(value).__name__,
        "has_content": has_content,
        "inner_sections": inner_sections,
        "is_wide": _is_wide,
        "text_of": _text_of,
        "identify": id,
        "css_string": _css_string,
        "capital": capital,
        "bars": bars,
        "harm_of": harm_of,
        "further_rows": further_rows,
        "check_mark": check_mark,
        "symbols": SYMBOLS,
        "most_rows": MOST_ROWS,
        "most_scores": MOST_SCORES,
        "tall_rows": TALL_ROWS,
    }
    return environment


def render_html(run: Run, sections: Mapping[str, Section]) -> str:
    outcome, changes = summarise(run), baseline_table(run).rows
    listed: dict[str, list[tuple[int, Exhibit]]] = {}
    for number, (anchor, exhibit) in enumerate(exhibits(list(sections.values())), start=1):
        listed.setdefault(anchor, []).append((number, exhibit))
    lead = own_lead(run)
    cards = [] if lead else harms(run, MOST_CARDS)
    inner = [section for chapter in sections.values() for section in inner_sections(chapter.blocks)]
    evidence = {id(check): check.anchor for check in run.checks}
    evidence |= {id(check): section.anchor for section in inner for check in section.checks}
    by_section = grouped(run.checks, lambda check: evidence[id(check)])
    marks = {anchor: worst_mark(checks) for anchor, checks in by_section.items()}
    for chapter in sections.values():
        within = {section.anchor for section in inner_sections(chapter.blocks)}
        missed = [check for check in outcome.problems + outcome.findings if evidence[id(check)] in within]
        marks[chapter.anchor] = worst_mark(missed) or chapter.mark
    anchors = {section.anchor for section in inner}
    few = anchors - run.control_anchors if len(run.audited) <= MOST_OPEN else set()
    page = _environment().get_template("page.html")
    text = page.render(
        run=run,
        outcome=outcome,
        standings=standings(run),
        identity=identity(run),
        cards=cards,
        lead=lead,
        scores=scores(run),
        provoked=scores(run, of_controls=True),
        unchecked=unchecked(run),
        flips={audit.anchor for audit in run.audits if audit.kind == "situation"},
        signed_facts=signed_facts(run),
        changes=Counter(row[-1] for row in changes),
        worsened=[row for row in changes if row[-1] == LESS_FAIR],
        caveats_of_run=caveats(run),
        sections=sections,
        listed=listed,
        numbers={id(exhibit): number for of_section in listed.values() for number, exhibit in of_section},
        evidence=evidence,
        marks=marks,
        opened={evidence[id(check)] for check in outcome.problems[:MOST_OPEN]} & anchors or few,
        glossary=Glossary(run),
    )
    return printable(text)
