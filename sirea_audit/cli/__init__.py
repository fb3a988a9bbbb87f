"""The command line. A command imports what it needs when it runs, so that --help is quick."""

import sys
import traceback
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from sirea_audit import privacy
from sirea_audit.cli.check import check
from sirea_audit.cli.common import EXIT_CODES
from sirea_audit.cli.fit import fit
from sirea_audit.cli.groups import groups
from sirea_audit.cli.init import init
from sirea_audit.cli.logs import logs
from sirea_audit.cli.options import StrictCommand, unbundled
from sirea_audit.cli.repair import repair
from sirea_audit.cli.report import report
from sirea_audit.cli.run import run
from sirea_audit.cli.suggest import suggest
from sirea_audit.errors import InputError
from sirea_audit.report.stale import replace_with_error, stamp
from sirea_audit.runtime.garbage import collecting_seldom
from sirea_audit.runtime.text import printable
from sirea_audit.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (init, suggest, run, check, groups, logs, repair, fit, report):
    app.command(cls=StrictCommand)(unbundled(command))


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
    earlier = {folder: stamp(folder) for folder in _report_folders(given)}
    shown = str if "--show-ids" in given else privacy.masked
    fault = None
    with privacy.protecting(), collecting_seldom():
        try:
            app(arguments, prog_name="sirea-audit")
        except InputError as error:
            fault = shown(str(error))
            print(f"error: {printable(fault)}", file=sys.stderr)
            sys.exit(EXIT_CODES["error"])
        except SystemExit as stop:
            if stop.code == EXIT_CODES["error"]:
                fault = "The command line was not understood: see the log."
            raise
        except Exception as error:
            print(printable(shown(traceback.format_exc())), file=sys.stderr)
            fault = f"The command crashed with {type(error).__name__}: see the log."
            sys.exit(EXIT_CODES["error"])
        finally:
            for folder in earlier:
                if fault and stamp(folder) == earlier[folder]:
                    replace_with_error(folder, f"sirea-audit {given[0]}", fault)


def _report_folders(arguments: list[str]) -> list[Path]:
    """Where a command that audits would write, even if its other arguments are wrong."""
    if arguments[:1] in (["report"], ["suggest"]):
        return []
    folders = [value for flag, value in pairwise(arguments) if flag == "--out"]
    folders += [argument.removeprefix("--out=") for argument in arguments if argument.startswith("--out=")]
    insides = ("", "challenge") if "--challenge" in arguments else ("",)
    return [Path(folder, inside) for folder in folders for inside in insides]
