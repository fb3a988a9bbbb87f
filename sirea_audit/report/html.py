"""A run as one self-contained page."""

import re
from collections import Counter
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from sirea_audit.drawing.blocks import Record, Section, exhibits
from sirea_audit.drawing.checks import glance_table
from sirea_audit.report.overview import LESS_FAIR, baseline_table, count_lines, skip_lines, warnings
from sirea_audit.report.summary import check_mark, check_message, outcome
from sirea_audit.runtime.text import printable

MOST_ROWS = 400
TALL_ROWS = 24
SYMBOLS = {"good": "✓", "bad": "✗", "warn": "!", "plain": ""}

_LABELLED = re.compile(r"  (\S.*?)  +(\S.*)")


def _explained(check: Record) -> tuple[str, list[tuple[str, ...]]]:
    """A check's headline and labelled lines. A message of any other shape stays whole."""
    message = check_message(check)
    headline, *lines = message.split("\n")
    rows = [match.groups() for line in lines if (match := _LABELLED.fullmatch(line))]
    return (headline, rows) if len(rows) == len(lines) else (message, [])


def render_html(document: Record, sections: Mapping[str, Section]) -> str:
    environment = Environment(
        loader=PackageLoader("sirea_audit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    numbers = {id(exhibit): at for at, (_, exhibit) in enumerate(exhibits(list(sections.values())), start=1)}
    environment.globals |= {
        "kind": lambda value: type(value).__name__,
        "number_of": lambda exhibit: numbers[id(exhibit)],
        "has_content": lambda fold: any(exhibits(fold.blocks)),
        "check_mark": check_mark,
        "explained": _explained,
        "symbols": SYMBOLS,
        "most_rows": MOST_ROWS,
        "tall_rows": TALL_ROWS,
    }
    changes = baseline_table(document).rows
    page = environment.get_template("page.html").render(
        document=document,
        outcome=outcome(document),
        glance=glance_table(document),
        changes=Counter(row[-1] for row in changes),
        worsened=[row for row in changes if row[-1] == LESS_FAIR],
        warnings=warnings(document),
        skipped=skip_lines(document),
        counts=count_lines(document),
        sections=sections,
    )
    return printable(page)
