"""A run as one self-contained page."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from sirea_audit.report.blocks import Record
from sirea_audit.report.outcome import check_mark, outcome
from sirea_audit.report.overview import counts_table, overview_tables


def render_html(document: Record) -> str:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    return environment.get_template("page.html").render(
        outcome=outcome(document),
        checks=document["checks"],
        check_mark=check_mark,
        tables=[*overview_tables(document), counts_table(document)],
    )
