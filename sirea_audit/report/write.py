"""Writing a run's files, all or none."""

import json
from collections.abc import Mapping
from pathlib import Path

from sirea_audit.report import export as exports
from sirea_audit.report.decisions import stored_decisions
from sirea_audit.report.html import render_html
from sirea_audit.report.markdown import render_markdown
from sirea_audit.report.page import sections
from sirea_audit.report.run import Run
from sirea_audit.runtime.files import Content, explained_write, write_together


def results_text(content: Mapping[str, object]) -> str:
    return json.dumps(content, allow_nan=False, separators=(",", ":")) + "\n"


def render_files(run: Run, *, export: bool) -> dict[str, str]:
    """Each file's text, by its name within the report's folder."""
    shown = sections(run)
    return {
        "index.html": render_html(run, shown),
        "summary.md": render_markdown(run),
        "results.json": results_text(run.to_dict() | {"decisions": stored_decisions(run)}),
        **(exports.export_files(shown) if export else {}),
    }


def write_files(
    files: Mapping[str, Content], directory: Path, beside: Mapping[Path, bytes] | None = None
) -> None:
    """`beside` are other files, which change only if the report does.

    An earlier export goes, since its numbers no longer match the page.
    """
    paths = {directory / name: text for name, text in files.items()}
    write_together({**paths, **(beside or {})})
    folder = directory / exports.FOLDER
    if folder.is_dir():
        with explained_write(folder):
            for path in list(folder.iterdir()):
                if path not in paths and exports.FILE_NAME.fullmatch(path.name):
                    path.unlink(missing_ok=True)


def write_report(run: Run, directory: Path, *, export: bool = False) -> None:
    """Write `index.html`, `summary.md` and `results.json`."""
    write_files(render_files(run, export=export), directory)
