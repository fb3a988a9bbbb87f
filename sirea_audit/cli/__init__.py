"""The command line. A command imports what it needs when it runs, so that --help is quick."""

import sys
from typing import Annotated

import typer

from sirea_audit.cli.check import check
from sirea_audit.cli.common import EXIT_CODES
from sirea_audit.cli.fit import fit
from sirea_audit.cli.groups import groups
from sirea_audit.cli.init import init
from sirea_audit.cli.report import report
from sirea_audit.errors import InputError
from sirea_audit.runtime.text import printable
from sirea_audit.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (init, check, groups, fit, report):
    app.command()(command)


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
    try:
        app(arguments, prog_name="sirea-audit")
    except InputError as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        sys.exit(EXIT_CODES["error"])
