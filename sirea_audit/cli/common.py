"""What the commands share: options, and the way a run ends."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from sirea_audit.errors import InputError

if TYPE_CHECKING:
    from sirea_audit.data.tables import FileOptions
    from sirea_audit.gate.verdict import Check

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


def file_options(
    columns: Sequence[str] | None, decimal: str | None, encoding: str | None, separator: str | None
) -> "FileOptions":
    mapping: dict[str, str | None] = {}
    for given in columns or ():
        name, equals, header = given.partition("=")
        if not (name and equals):
            raise InputError(f"--column is {given!r}. Write it as NAME=HEADER, like user_id=Customer.")
        mapping[name.strip()] = header or None
    separator = "\t" if separator == "\\t" else separator
    return {"columns": mapping, "decimal": decimal, "encoding": encoding, "separator": separator}


def require_comparison(baseline: Path | None, against: str | None, max_drop: float | None) -> None:
    """A reference with no limit, or a limit with no reference, would be a gate that cannot fail."""
    if (max_drop is None) != (baseline is None and against is None):
        raise InputError("--max-drop goes together with --baseline or --against. Give both, or neither.")


def finish(
    command: str,
    results: Sequence[object],
    checks: Sequence["Check"],
    *,
    out: Path,
    device: str = "cpu",
    scheduler: str | None = None,
    show_ids: bool = False,
    export: bool = False,
    baseline: Path | None = None,
    save_baseline: Path | None = None,
    settings: Mapping[str, Any] | None = None,
    extra: Mapping[str, str] | None = None,
) -> NoReturn:
    """Write the report and any baseline, print the summary, and exit with the verdict's code."""
    from sirea_audit.gate.baseline import Baseline, save_entries, saved_line
    from sirea_audit.report.document import build_document, entries_of
    from sirea_audit.report.parts import to_part
    from sirea_audit.report.terminal import render_terminal
    from sirea_audit.report.write import write_report
    from sirea_audit.runtime.device import describe_device
    from sirea_audit.runtime.text import printable

    parts = {id(result): to_part(result, show_ids=show_ids) for result in results}
    records = [
        check.to_dict(show_ids=show_ids)
        | {"id": f"check-{number}", "role": "gate", "test": None, "reason": None}
        | {"part": parts[id(check.subject)]["identity"] if id(check.subject) in parts else None}
        for number, check in enumerate(checks, start=1)
    ]
    described = {
        "command": f"sirea-audit {command}",
        "device": describe_device(device),
        "scheduler": "Dask" if scheduler else "local",
        "user ids": "shown" if show_ids else "pseudonyms",
        **(settings or {}),
    }
    stored = None if baseline is None else Baseline.load(baseline)
    document = build_document(list(parts.values()), records, settings=described, baseline=stored)
    write_report(document, out, export=export, extra=extra)
    # The terminal is the owner's own, so it names the real users.
    with_ids = [
        record | {"message": check.message_with_ids or check.message}
        for record, check in zip(document["checks"], checks, strict=True)
    ]
    print(render_terminal(document | {"checks": with_ids}, messages=True))
    print(printable(f"report: {out / 'index.html'}"))
    if save_baseline is not None:
        save_entries(save_baseline, entries_of(list(parts.values())))
        print(printable(saved_line(save_baseline, failed=EXIT_CODES[document["verdict"]] != 0)))
    raise typer.Exit(EXIT_CODES[document["verdict"]])
