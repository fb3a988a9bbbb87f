"""What a caller may say about a table: how its file is written, and what to take from it."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self, TypedDict

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.headers import Rest, Wanted
from sirea_audit.data.reading.missing import MissingValues
from sirea_audit.data.reading.parts import Part
from sirea_audit.data.reading.source import Source
from sirea_audit.errors import InputError

ANY_FILE = "*"


class FileOptions(TypedDict, total=False):
    """How a file is written, for where detection is not enough."""

    #: Canonical name to the file's header; `None` leaves an optional column out.
    columns: Mapping[str, str | None] | None
    missing_values: MissingValues
    decimal: str | None
    day_first: bool | None
    encoding: str | None
    separator: str | None
    #: The columns of files that have no header: one list, or a list for each file's name or role.
    names: Sequence[str] | Mapping[str, Sequence[str]] | None
    #: What stands between several items in one cell, or "none".
    item_separator: str | None


class ReadOptions(FileOptions, total=False):
    """What to take from a table."""

    required: Sequence[str]
    optional: Sequence[str]
    #: Which of the required and optional columns are numbers. `timestamp` always becomes seconds.
    numeric: Sequence[str]
    #: What to do with the other columns; the default is "text". Only `read_table` can "infer".
    rest: Rest
    #: False if a quote in a text file is an ordinary character.
    quoted: bool
    #: Columns that become text, and are listed in `Table.faults`, if they cannot be read.
    spare: Collection[str]
    #: As in `Wanted`.
    items: Container[str]
    decisive: Collection[str]
    #: The table's parts, and the run of them to read. A run may have no rows.
    share: tuple[Sequence[Part], slice] | None
    #: Amends what is wanted, once the header and the first rows can be seen.
    refine: Callable[[Wanted, Source, Notes], Wanted]


@dataclass(frozen=True)
class TextOptions:
    """Those of the options that say how one text file is written."""

    encoding: str | None
    separator: str | None
    quoted: bool
    #: The columns that were given for this file, and those given for any file that has no header.
    names: Sequence[str] | None
    default_names: Sequence[str] | None

    @classmethod
    def of(cls, path: Path, what: str, options: ReadOptions) -> Self:
        names = options.get("names") or {}
        if not isinstance(names, Mapping):
            names = {ANY_FILE: names}
        names = {str(Path(key)): columns for key, columns in names.items()}
        given = names.get(str(path)) or names.get(path.name) or names.get(what)
        quoted = options.get("quoted", True)
        return cls(options.get("encoding"), options.get("separator"), quoted, given, names.get(ANY_FILE))


def require_named_files(names: Collection[str], files: Mapping[str, Path | None]) -> None:
    """Refuse `names` for a file that is none of these. `files` has each file by its role."""
    given = {what: path for what, path in files.items() if path}
    known = {ANY_FILE, *given, *map(str, given.values()), *(path.name for path in given.values())}
    unknown = [key for key in names if str(Path(key)) not in known]
    if unknown:
        raise InputError(
            f"--names is for {unknown[0]!r}, which is no file of these. Use its name, or: {', '.join(given)}."
        )


def check_options(options: ReadOptions) -> None:
    for name, value in options.items():
        if name not in ReadOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if name in FileOptions.__optional_keys__ and value is not None:
            _check_file_option(name, value)


def _check_file_option(name: str, value: object) -> None:
    # Imported here, so that models and their ranking load without it.
    import msgspec

    names = Annotated[list[str], msgspec.Meta(min_length=1)]
    separator = Annotated[str, msgspec.Meta(pattern=r"^[\x01-\t -!#-\[\]-~]+\Z")]
    kind, remedy = {
        "decimal": (Literal[".", ","], "Use '.' or ','."),
        "separator": (separator, "Give one such as ';'."),
        "names": (names | dict[str, names], "List the columns, as in {'test': ['user_id', 'item_id']}."),
        "item_separator": (Annotated[str, msgspec.Meta(min_length=1)], "Give one such as ' ', or 'none'."),
        "columns": (dict[str, str | None], "Map names to headers, as in {'user_id': 'Customer'}."),
    }.get(name, (object, ""))
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is {value!r}. {remedy}") from error
