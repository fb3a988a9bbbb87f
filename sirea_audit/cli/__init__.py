"""The command line. A command imports what it needs when it runs, so that --help is quick."""

import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.check import check
from sirea_audit.cli.common import EXIT_CODES
from sirea_audit.cli.fit import fit
from sirea_audit.cli.groups import groups
from sirea_audit.cli.init import init
from sirea_audit.cli.logs import logs
from sirea_audit.cli.options import unbundled
from sirea_audit.cli.repair import repair
from sirea_audit.cli.report import report
from sirea_audit.cli.run import run
from sirea_audit.cli.suggest import suggest
from sirea_audit.errors import InputError
from sirea_audit.report.stale import replace_with_error, stamp
from sirea_audit.runtime.text import printable
from sirea_audit.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (init, suggest, run, check, groups, logs, repair, fit, report):
    app.command()(unbundled(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sirea-audit {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Fairness audits for recommenders. Exit codes: 0 pass, 1 fail, 2 bad input, 3 inconclusive."""


def main(arguments: list[str] | None = None) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    given = sys.argv[1:] if arguments is None else arguments
    out = _report_folder(given)
    earlier, fault = out and stamp(out), None
    try:
        app(arguments, prog_name="sirea-audit")
    except InputError as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        fault = str(error)
        sys.exit(EXIT_CODES["error"])
    except SystemExit as stop:
        fault = (
            "The command line was not understood: see the log." if stop.code == EXIT_CODES["error"] else None
        )
        raise
    except Exception as error:
        traceback.print_exc()
        fault = f"The command crashed with {type(error).__name__}: see the log."
        sys.exit(EXIT_CODES["error"])
    finally:
        if out and fault and stamp(out) == earlier:
            replace_with_error(out, f"sirea-audit {given[0]}", fault)


def _report_folder(arguments: list[str]) -> Path | None:
    """Where a command that audits would write, even if its other arguments are wrong."""
    words = [
        word
        for argument in arguments
        for word in (argument.split("=", 1) if argument.startswith("--out=") else [argument])
    ]
    return (
        Path(words[words.index("--out") + 1])
        if "--out" in words[1:-1] and words[0] not in ("report", "suggest")
        else None
    )
