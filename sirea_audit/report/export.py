"""Every table as CSV and every chart as SVG, numbered as on the page."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from sirea_audit.report.csv import to_csv
from sirea_audit.report.drawing.blocks import Cell, Exhibit, Number, Section, exhibits
from sirea_audit.report.drawing.charts.canvas import sheet

FOLDER = "export"
FILE_NAME = re.compile(r"exhibit-\d{3,}-[a-z0-9-]*\.(csv|svg)")


def export_files(sections: Mapping[str, Section]) -> dict[str, str]:
    files = {}
    for number, (anchor, exhibit) in enumerate(exhibits(list(sections.values())), start=1):
        words = re.findall("[a-z0-9]+", f"{anchor} {exhibit.caption.partition(' (')[0]}".lower())
        stem = f"{FOLDER}/exhibit-{number:03}-{'-'.join(words)[:100]}"
        files[f"{stem}.csv"] = to_csv(_frame(exhibit))
        if exhibit.panels:
            files[f"{stem}.svg"] = sheet(exhibit.panels)
    return files


def _columns(heading: str, cells: Sequence[Cell]) -> Iterator["pd.Series[Any]"]:
    """Figures keep all their digits, and an interval's ends get columns of their own."""
    name = heading.removesuffix(" (95%)")
    yield pd.Series([c.value if isinstance(c, Number) else str(c) for c in cells], name=name, dtype=object)
    bounds = [cell.bounds if isinstance(cell, Number) else None for cell in cells]
    for at, end in enumerate(("lower", "upper") if any(bounds) else ()):
        yield pd.Series([pair and pair[at] for pair in bounds], name=f"{name}: {end}", dtype=object)


def _frame(table: Exhibit) -> pd.DataFrame:
    columns = zip(table.columns, zip(*table.rows, strict=True), strict=True)
    return pd.concat([series for heading, cells in columns for series in _columns(heading, cells)], axis=1)
