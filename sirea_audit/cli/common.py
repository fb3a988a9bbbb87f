"""What the commands share: options, and the way a run ends."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from sirea_audit.errors import InputError
from sirea_audit.runtime.options import RunOptions
from sirea_audit.runtime.text import printable

if TYPE_CHECKING:
    from sirea_audit.core.check import Check
    from sirea_audit.data.tables import FileOptions

EXIT_CODES = {"pass": 0, "measured": 0, "fail": 1, "error": 2, "inconclusive": 3}

_FILES, _GATE = "Reading files", "Gate"
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where to write the report.", show_default=False)]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where to fit.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to spread the work on.")
]
ShowIds = Annotated[
    bool, typer.Option("--show-ids", help="Show real user ids in the report, not pseudonyms.")
]
Export = Annotated[bool, typer.Option("--export", help="Also write tables as CSV and charts as SVG.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Print every figure and every check.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Gate this model only. The default is every model.", rich_help_panel=_GATE
    ),
]
BaselineFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Compare with this baseline.", rich_help_panel=_GATE)
]
Against = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Compare with this model: the baseline's, or else the file's.",
        rich_help_panel=_GATE,
    ),
]
MaxDrop = Annotated[
    float | None, typer.Option(metavar="X", help="The most that a model may worsen.", rich_help_panel=_GATE)
]
SaveBaseline = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Add this run's figures to a baseline.", rich_help_panel=_GATE),
]
HistoryFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Add this run's figures to a history, and draw their trend.",
        rich_help_panel=_GATE,
    ),
]
Label = Annotated[
    str, typer.Option(metavar="TEXT", help="What to call this run, such as a version.", rich_help_panel=_GATE)
]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CODE", help="Let this doubt through, and say so; repeatable.", rich_help_panel=_GATE
    ),
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Make every doubt block its check.", rich_help_panel=_GATE)
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=HEADER",
        help="Say which header a column has; repeatable.",
        rich_help_panel=_FILES,
    ),
]
Decimal = Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark.", rich_help_panel=_FILES)]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The text encoding.", rich_help_panel=_FILES)
]
Separator = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The field separator.", rich_help_panel=_FILES)
]
Names = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[FILE=]A,B,...",
        help="The columns of a file that has no header; repeatable.",
        rich_help_panel=_FILES,
    ),
]
ItemSeparator = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT|none", help="What stands between the items of one cell.", rich_help_panel=_FILES
    ),
]
Order = Annotated[
    str | None,
    typer.Option(
        metavar="rank|score|rows",
        help="What orders a list, where a file leaves it open.",
        rich_help_panel=_FILES,
    ),
]


def file_options(
    columns: Sequence[str] | None,
    decimal: str | None,
    encoding: str | None,
    separator: str | None,
    names: Sequence[str] | None = None,
    item_separator: str | None = None,
    files: Mapping[str, Path | None] | None = None,
) -> "FileOptions":
    """`files` are the command's, by the role that `--names` may call them by."""
    from sirea_audit.data.tables import ANY_FILE, require_named_files

    mapping: dict[str, str | None] = {}
    for given in columns or ():
        name, equals, header = given.partition("=")
        if not (name and equals):
            raise InputError(f"--column is {given!r}. Write it as NAME=HEADER, like user_id=Customer.")
        mapping[name.strip()] = header or None
    by_file: dict[str, list[str]] = {}
    for file, _, listed in (given.rpartition("=") for given in names or ()):
        if (file or ANY_FILE) in by_file:
            raise InputError("--names is given twice. Say which file each is for, like test=user_id,item_id.")
        by_file[file or ANY_FILE] = [name.strip() for name in listed.split(",")]
    require_named_files(by_file, files or {})
    separator, item_separator = ("\t" if one == "\\t" else one for one in (separator, item_separator))
    return {
        "columns": mapping,
        "decimal": decimal,
        "encoding": encoding,
        "separator": separator,
        "names": by_file,
        "item_separator": item_separator,
    }


def require_comparison(baseline: Path | None, against: str | None, max_drop: float | None) -> None:
    """A reference with no limit, or a limit with no reference, would be a gate that cannot fail."""
    if (max_drop is None) != (baseline is None and against is None):
        raise InputError("--max-drop goes together with --baseline or --against. Give both, or neither.")


def finish(
    command: str,
    result: object,
    checks: Sequence["Check"],
    options: RunOptions,
    files: Mapping[str, str] | None = None,
) -> NoReturn:
    """End the run, print its summary, and exit with the verdict's code."""
    from sirea_audit.report.ending import Ending
    from sirea_audit.report.parts import to_part
    from sirea_audit.report.terminal import render_terminal

    part = to_part(result, show_ids=options.show_ids, for_baseline=bool(options.save_baseline))
    recorded = [
        replace(check.with_ids() if options.show_ids else check, id=f"check-{number}", anchor=part.identity)
        for number, check in enumerate(checks, start=1)
    ]
    ending = Ending(options, f"sirea-audit {command}", [part], recorded, extra_files=files or {})
    run = ending.finish()
    print(render_terminal(run, messages=True, verbose=options.verbose, after=len(ending.lines)))
    for line, _ in ending.lines:
        print(printable(line))
    raise typer.Exit(EXIT_CODES[run.verdict])
