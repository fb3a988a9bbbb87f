"""`sirea-audit report`."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.options import Export, Out
from sirea_audit.runtime.text import printable


def report(
    results: Annotated[Path, typer.Argument(help="The results.json of an earlier run.")],
    out: Out,
    export: Export = False,
) -> None:
    """Rebuild a report from its results.json. This judges nothing, so it exits 0 whatever the verdict."""
    from sirea_audit.report.rebuild import rebuild_report
    from sirea_audit.report.summary import summarise

    stored = summarise(rebuild_report(results, out, export=export))
    print(f"Verdict of the stored run: {stored.headline} ({stored.tally})")
    print(printable(f"report: {out / 'index.html'}"))
