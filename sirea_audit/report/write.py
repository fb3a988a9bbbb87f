"""Writing a run's files, all or none."""

import json
from collections.abc import Mapping
from pathlib import Path

from sirea_audit.report.blocks import Record
from sirea_audit.report.html import render_html
from sirea_audit.report.markdown import render_markdown
from sirea_audit.runtime.files import write_together


def write_report(
    document: Record, directory: Path, *, export: bool = False, extra: Mapping[str, str] | None = None
) -> None:
    """Write `index.html`, `summary.md`, `results.json` and the `extra` files, given by name."""
    files = {
        "index.html": render_html(document),
        "summary.md": render_markdown(document),
        "results.json": json.dumps(document, allow_nan=False) + "\n",
        **(extra or {}),
    }
    write_together({directory / name: text for name, text in files.items()})
