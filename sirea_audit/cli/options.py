"""Declaring options, and the bundles of them that several commands take."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import typer.core

from sirea_audit.errors import InputError

if TYPE_CHECKING:
    from sirea_audit.data.estimated import Attributes
    from sirea_audit.data.tables import FileOptions
    from sirea_audit.outcomes.finite import PopulationSize


def option(text: str, metavar: str | None = None, flag: str = "", **details: Any) -> Any:
    flags = [flag] if flag else []
    return typer.Option(*flags, metavar=metavar, help=text, **details)


def _fraction(parameter: typer.CallbackParam, value: float | None) -> float | None:
    """Refuse a threshold that cannot be one, before any file is read."""
    from sirea_audit.measures.spec import FRACTION

    return value if value is None else FRACTION.require(parameter.opts[0], value)


gating, reading = (partial(option, rich_help_panel=panel) for panel in ("Gate", "Reading files"))
estimating = partial(option, rich_help_panel="If the first attribute of --by is estimated")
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


@dataclass
class Grouped:
    users: Annotated[Path, option("user_id and the users' attributes.", "FILE")]
    by: Annotated[
        list[str] | None, option("Attributes to group by; age_band is made from age.", "COLUMN[,COLUMN]")
    ] = None
    max_gap: Annotated[float | None, limit("The widest gap allowed between two groups.")] = None
    min_ratio: Annotated[float | None, limit("The least ratio of the worst group's mean to the best's.")] = (
        None
    )
    min_group_size: Annotated[int, gating("A smaller group is inconclusive.", "N")] = 20
    population: Annotated[
        str | None, gating("The tested users are a sample of just so many, or are everyone.", "N|all")
    ] = None
    probability: Annotated[
        list[str] | None,
        estimating("The users' column with a proxy's chance of a value; one for each value.", "VALUE=COLUMN"),
    ] = None
    random_sample: Annotated[
        bool, estimating("The users who have a value were surveyed at random.", flag="--random-sample")
    ] = False
    survey_weight: Annotated[
        str | None, estimating("1 over each user's chance of being surveyed.", "COLUMN")
    ] = None
    missing: Annotated[
        list[str] | None,
        reading("A word that means a missing attribute, in place of the usual ones; repeatable.", "TEXT"),
    ] = None

    def __post_init__(self) -> None:
        self.by = [name.strip() for listed in self.by or () for name in listed.split(",")] or None

    @property
    def attributes(self) -> "Attributes | None":
        from sirea_audit.data.estimated import Estimated

        if not (self.probability or self.random_sample or self.survey_weight):
            return self.by
        if self.by is None:
            raise InputError("an attribute is estimated, but not named. Give it first in --by.")
        pairs = [given.rpartition("=") for given in self.probability or ()]
        columns = {(value or column).strip(): column.strip() for value, _, column in pairs}
        if len(columns) < len(pairs):
            raise InputError("--probability names a value twice. Give it once for each, as in F=p_f.")
        first, *others = self.by
        estimated = Estimated(
            first, probabilities=columns or None, random_sample=self.random_sample, weight=self.survey_weight
        )
        return [estimated, *others]

    @property
    def population_size(self) -> "PopulationSize":
        from sirea_audit.outcomes.finite import require_population

        text = self.population
        return require_population(int(text) if text and text.isdecimal() else text)
