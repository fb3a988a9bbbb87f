"""Declaring options, and the bundles of them that several commands take."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import typer.core

from sirea_audit.errors import InputError
from sirea_audit.runtime.options import RunOptions

if TYPE_CHECKING:
    from sirea_audit.data.tables import FileOptions


def option(text: str, metavar: str | None = None, flag: str = "", **details: Any) -> Any:
    flags = [flag] if flag else []
    return typer.Option(*flags, metavar=metavar, help=text, **details)


def _fraction(parameter: typer.CallbackParam, value: float | None) -> float | None:
    """Refuse a threshold that cannot be one, before any file is read."""
    from sirea_audit.measures.spec import FRACTION

    return value if value is None else FRACTION.require(parameter.opts[0], value)


gating, reading = (partial(option, rich_help_panel=panel) for panel in ("Gate", "Reading files"))
limit = partial(gating, metavar="X", callback=_fraction)
Discount = Annotated[str, option("nDCG's discount.", "standard|jarvelin")]
Order = Annotated[str | None, reading("What orders a list, where a file leaves it open.", "rank|score|rows")]
Out = Annotated[Path, option("Where to write the report.", "DIR", show_default=False)]
PolicyPath = Annotated[Path, typer.Argument(help="A policy file, such as release.fairness.toml.")]
Cache = Annotated[Path | None, option("Where to keep trained models and costly answers.", "DIR")]
Export = Annotated[bool, option("Also write tables as CSV and charts as SVG.", flag="--export")]


class StrictCommand(typer.core.TyperCommand):
    """Refuses a second value for an option that takes one, where Click would keep the last alone."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(given).items():
            is_switch = getattr(parameter, "is_flag", False) and not parameter.secondary_opts
            if times > 1 and not (parameter.multiple or is_switch):
                flag = " or ".join([*parameter.opts, *parameter.secondary_opts])
                raise InputError(
                    f"{flag} is given {times} times, and takes one value. Give it once, and run the command "
                    "again for each other value."
                )
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """A command ends with `typer.Exit`. So this exit is from a model's code, and its 0 is no pass."""
        try:
            return super().invoke(ctx)
        except SystemExit as stop:
            raise RuntimeError(f"the code under audit called sys.exit({stop.code!r}).") from stop


def unbundled(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer takes it: a parameter that is a dataclass becomes one option a field."""
    declared = signature(command).parameters
    bundles: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in declared.items()
        if is_dataclass(parameter.annotation)
    }
    parts = {
        name: signature(bundles[name]).parameters if name in bundles else {name: declared[name]}
        for name in declared
    }

    @wraps(command, assigned=("__name__", "__doc__"))
    def flat(**given: Any) -> None:
        if Output in bundles.values():
            Output(given["out"]).refuse_to_replace(given.values())
        built = {name: kind(**{key: given.pop(key) for key in parts[name]}) for name, kind in bundles.items()}
        command(**given, **built)

    parameters = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for part in parts.values()
        for parameter in part.values()
    ]
    flat.__dict__["__signature__"], flat.__annotations__ = Signature(parameters), {}
    return flat


@dataclass
class Output:
    out: Out
    export: Export = False
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Print every figure and every check.")] = (
        False
    )

    def options(self, *bundles: object, **more: Any) -> RunOptions:
        """Of all that the bundles hold, the options that bear on how a run ends."""
        given = {key: value for bundle in (self, *bundles) for key, value in vars(bundle).items()} | more
        names = (field.name for field in fields(RunOptions))
        return RunOptions(report=self.out, **{name: given[name] for name in names if name in given})

    def refuse_to_replace(self, given: Iterable[object], *own_files: str) -> None:
        """No path among the `given` values may be a file of the report, or one of a command's `own_files`."""
        names = ("index.html", "summary.md", "results.json", *own_files)
        outputs = {(self.out / name).resolve() for name in names}
        for path in given:
            if isinstance(path, Path) and path.resolve() in outputs:
                raise InputError(f"{path} would be replaced by an output. Give --out another folder.")


@dataclass
class FitOptions:
    device: Annotated[str, option("Where to fit.", "auto|cpu|cuda")] = "auto"
    scheduler: Annotated[str | None, option("A Dask scheduler to spread the work on.", "ADDRESS")] = None
    show_ids: Annotated[
        bool, option("Show real user ids in the report, not pseudonyms.", flag="--show-ids")
    ] = False


@dataclass
class Files:
    columns: Annotated[
        list[str] | None, reading("Say which header a column has; repeatable.", "NAME=HEADER", "--column")
    ] = None
    names: Annotated[
        list[str] | None, reading("The columns of a file that has no header; repeatable.", "[FILE=]A,B,...")
    ] = None
    decimal: Annotated[str | None, reading("The decimal mark.", ".|,")] = None
    encoding: Annotated[str | None, reading("The text encoding.", "NAME")] = None
    separator: Annotated[str | None, reading("The field separator.", "TEXT")] = None

    def options(self, **files: Path | None) -> "FileOptions":
        """`files` are the command's, by the role that `--names` may call them by."""
        from sirea_audit.data.reading.options import ANY_FILE, require_named_files
        from sirea_audit.data.tables import FileOptions

        mapping: dict[str, str | None] = {}
        for given in self.columns or ():
            name, equals, header = given.partition("=")
            if not (name and equals):
                raise InputError(f"--column is {given!r}. Write it as NAME=HEADER, like user_id=Customer.")
            if name.strip() in mapping:
                raise InputError(f"--column names {name.strip()} twice. Give each column one header.")
            mapping[name.strip()] = header or None
        by_file: dict[str, list[str]] = {}
        for file, _, listed in (given.rpartition("=") for given in self.names or ()):
            if (file or ANY_FILE) in by_file:
                raise InputError(
                    "--names is given twice. Say which file each is for, like test=user_id,item_id."
                )
            by_file[file or ANY_FILE] = [name.strip() for name in listed.split(",")]
        require_named_files(by_file, files)
        text = FileOptions(decimal=self.decimal, encoding=self.encoding, separator=_with_tab(self.separator))
        return text | {"columns": mapping, "names": by_file}


@dataclass
class FilesOfItems(Files):
    item_separator: Annotated[
        str | None, reading("What stands between the items of one cell.", "TEXT|none")
    ] = None

    def options(self, **files: Path | None) -> "FileOptions":
        return super().options(**files) | {"item_separator": _with_tab(self.item_separator)}


def _with_tab(separator: str | None) -> str | None:
    return "\t" if separator == "\\t" else separator
