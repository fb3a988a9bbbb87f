"""A run as one self-contained page."""

from collections import Counter
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from sirea_audit.core.run import Run
from sirea_audit.drawing.blocks import Section, exhibits
from sirea_audit.drawing.checks import check_mark
from sirea_audit.report.overview import (
    LESS_FAIR,
    baseline_table,
    count_lines,
    glance_table,
    omission_lines,
    warnings,
)
from sirea_audit.report.summary import summarise
from sirea_audit.runtime.text import printable

MOST_ROWS = 400
TALL_ROWS = 24
SYMBOLS = {"good": "✓", "bad": "✗", "warn": "!", "plain": ""}


def render_html(run: Run, sections: Mapping[str, Section]) -> str:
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
        "symbols": SYMBOLS,
        "most_rows": MOST_ROWS,
        "tall_rows": TALL_ROWS,
    }
    changes = baseline_table(run).rows
    page = environment.get_template("page.html").render(
        run=run,
        meanings=dict.fromkeys(measure.meaning for audit in run.audits for measure in audit.measures),
        outcome=summarise(run),
        glance=glance_table(run),
        changes=Counter(row[-1] for row in changes),
        worsened=[row for row in changes if row[-1] == LESS_FAIR],
        warnings=warnings(run),
        skipped=omission_lines(run.skipped),
        counts=count_lines(run),
        sections=sections,
    )
    return printable(page)
