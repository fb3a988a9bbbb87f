"""Finding the header row, and matching its spellings to canonical column names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

from sirea_audit.data.reading import limits
from sirea_audit.data.reading.missing import DEFAULT_TOKENS
from sirea_audit.data.reading.source import PADDING, Notes
from sirea_audit.errors import InputError, examples

Rest: TypeAlias = Literal["text", "numeric", "infer", "ignore"]

ANY_OTHER = "*"
ID_COLUMNS = ("user_id", "item_id", "id", "model")

#: Other spellings of a name, as `plain_name` leaves them.
_SPELLINGS = {
    "user_id": "user uid",
    "item_id": "item iid movieid isbn",
    "id": "instance instanceid",
    "model": "modelname",
    "rating": "bookrating",
    "title": "movietitle booktitle itemtitle",
    "count": "plays playcount",
    "original": "originalscore originalprediction",
    "flipped": "flippedscore flippedprediction",
    "original_rank": "rankoriginal",
    "flipped_rank": "rankflipped",
}
#: Looser synonyms, which count only where no spelling of the name is there.
_SYNONYMS = {
    "user_id": "customerid memberid queryid qid",
    "item_id": "productid bookid trackid songid artistid movie product articleid docid docno corpusid",
    "model": "algorithm algo recommender modelid",
    "rating": "ratings stars relevance gain",
    "timestamp": "time date datetime ts",
    "score": "prediction predictedrating",
    "rank": "position",
    "position": "rank slot pos",
    "title": "name",
}
#: What stands for a score in lists that have none, and for `liked` in interactions: the likeliest first.
SCORE_NAMES = ("est", "pred", "predictedscore", "probability", "prob", "similarity", "relevance", "rating")
LIKE_NAMES = (
    *("like", "isliked", "label", "relevant", "isrelevant"),
    *("clicked", "click", "clicks", "isclick", "isclicked"),
)
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def tidy_name(cell: object) -> str:
    """A header as shown to users: no padding and no RecBole type. A saved index has no name."""
    name = _RECBOLE_TYPE.sub("", unicodedata.normalize("NFC", str(cell)).strip(PADDING))
    return "" if _UNNAMED.fullmatch(name) else name


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """What `User ID`, `userId` and `user_id:token` have in common."""
    return re.sub(r"[\s_#.\-]+", "", unicodedata.normalize("NFKC", tidy_name(name)).casefold())


def is_recbole_header(cells: Sequence[str]) -> bool:
    return all(_RECBOLE_TYPE.search(cell) for cell in cells)


@dataclass(frozen=True)
class Wanted:
    """The columns that a caller asks for. `mapping` gives a name's header, or `None` to leave it out."""

    what: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    rest: Rest
    mapping: Mapping[str, str | None]
    #: Names the columns of a file that has no header, from its first rows.
    guess: Callable[[Sequence[Sequence[str]]], Sequence[str] | None] | None = None
    #: Columns whose faults are recorded and not raised; `ANY_OTHER` stands for all that are not required.
    spare: Collection[str] = ()

    @property
    def is_pairs(self) -> bool:
        return {"user_id", "item_id"} <= set(self.required)

    def is_spare(self, name: str) -> bool:
        unasked = name not in self.required and self.mapping.get(name) is None
        return unasked and (name in self.spare or ANY_OTHER in self.spare)

    def names_item(self, header: str) -> bool:
        return "item_id" in self.candidates([header])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.required + self.optional))

    def candidates(self, header: Sequence[str | None]) -> dict[str, list[int]]:
        """For each wanted name, the positions of the columns that could be it."""
        plain = [None if cell is None else plain_name(cell) for cell in header]

        def spelled(spellings: Sequence[str], taken: set[int]) -> list[int]:
            return [at for at, cell in enumerate(plain) if cell in spellings and at not in taken]

        found: dict[str, list[int]] = {}
        for name, given in self.mapping.items():
            if given is not None and (name in self.names or self.rest in ("text", "infer")):
                exact = [at for at, cell in enumerate(header) if cell == tidy_name(given)]
                if positions := exact or spelled([plain_name(given)], set()):
                    found[name] = positions
        # One mapping serves several files, so an id that this file spells as usual needs no entry.
        open_names = [
            name
            for name in self.names
            if name not in found and (name not in self.mapping or name in ("user_id", "item_id"))
        ]
        mapped = {at for positions in found.values() for at in positions}
        for name in open_names:
            found[name] = spelled([plain_name(name), *_SPELLINGS.get(name, "").split()], mapped)
        taken = {at for positions in found.values() for at in positions}
        for name in open_names:
            if not found[name] and self.rest != "numeric":
                synonyms = _SYNONYMS.get(name, "").split()
                alone = [other for other in self.names if other in ID_COLUMNS] == [name]
                found[name] = spelled(synonyms, taken) or spelled(["id"] if alone else [], taken)
        for name in self.required:
            if not found.get(name) and any(cell and "." in cell for cell in header):
                leaves = [cell and cell.rpartition(".")[2] for cell in header]
                found[name] = self.candidates(leaves).get(name, [])
        return {name: positions for name, positions in found.items() if positions}


def _filled(row: Sequence[str]) -> list[int]:
    return [at for at, cell in enumerate(row) if cell.strip(PADDING)]


def is_number(cell: str) -> bool:
    """True also of several numbers, as a row split at the wrong separator has them."""
    return all(_NUMBER.fullmatch(part.strip(PADDING)) for part in re.split("[;|]", cell))


def is_data(row: Sequence[str], *, topmost: bool) -> bool:
    """Whether a row of would-be names is numbers. pandas numbers unnamed columns, and that is a header."""
    cells = [cell.strip(PADDING) for cell in row]
    values = [cell for cell in cells[1:] if cell not in ("", *DEFAULT_TOKENS)] or cells[:1]
    if not all(map(is_number, values)):
        return False
    counted = len(cells) > 2 and cells == [str(n) for n in range(len(cells))]
    indexed = not cells[0] and all(cell.isdigit() for cell in values)
    return not (topmost and (counted or indexed))


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> tuple[int, int] | None:
    """The header's position among the first non-blank rows, and how many wanted names it has."""
    top = rows[: limits.ROWS_ABOVE_HEADER + 1]
    best = (0, 0)
    for at, row in enumerate(top):
        if len(row) == 1 and row[0].startswith("#") and at + 1 < len(rows) and len(rows[at + 1]) > 1:
            continue
        found = wanted.candidates([tidy_name(cell) or None for cell in row])
        if len(found) > best[1]:
            best = (at, len(found))
        if found and found.keys() >= set(wanted.required) and len(_filled(row)) > 1:
            return at, len(found)
        if not wanted.required and is_data(row, topmost=at == 0):
            break
    if best[1]:
        return best
    position = _first_full_row(top)
    return None if position is None else (position, 0)


def _first_full_row(rows: Sequence[Sequence[str]]) -> int | None:
    """A header of unknown names: the first row with a word above every column but perhaps the first."""
    for at, row in enumerate(rows):
        below = {position for later in rows[at + 1 : at + 6] for position in _filled(later)}
        names = set(_filled(row))
        is_remark = row[0].startswith(("#", "```")) and len(names) == 1
        if is_remark or not names >= below - {min(below, default=0)}:
            continue
        if not is_data(row, topmost=at == 0):
            return at if below or at == 0 else None
        # A header with a name too few is still the header, and the error should say what it lacks.
        is_header = at > 0 and len(_filled(rows[at - 1])) > 1 and not is_data(rows[at - 1], topmost=False)
        return at - 1 if is_header else None
    return None


def no_header(name: str, rows: Sequence[Sequence[str]], wanted: Wanted) -> InputError:
    if not rows:
        return InputError(f"{name}: the {wanted.what} file is empty. Export it again.")
    needed = f", among them {' and '.join(wanted.required)}" if wanted.required else ""
    return InputError(
        f"{name}: found no header; the file starts with {examples(rows[0], 5)}. "
        f"Name every column{needed}, in a first row or with --names {Path(name).name}=A,B,... (names=)."
        + (
            " If a line is a user and then any number of items, the names are user_id,items."
            * wanted.is_pairs
        )
    )


def header_at(
    rows: Sequence[Sequence[str]], lines: Sequence[int], at: int, notes: Notes, unit: str
) -> list[str | None]:
    """The names in row `at`, once it is clear that the rows above are a title and not data."""
    limits.check_width(notes.name, len(rows[at]))
    named = _filled(rows[at])
    for row, line in zip(rows[:at], lines, strict=False):
        if _filled(row) == named and not row[0].startswith("#") and any(map(is_number, row)):
            raise InputError(
                f"{notes.name}, {unit} {line}: this looks like data, but the header is below it, at {unit} "
                f"{lines[at]}. Move the header to the top, or delete what is above it."
            )
    if at:
        notes.add(f"the header is at {unit} {lines[at]}; the text above it was skipped.")
    used = {position for row in rows[at + 1 :] for position in _filled(row)}
    return [tidy_name(cell) or ("" if n in used else None) for n, cell in enumerate(rows[at])]


@dataclass(frozen=True)
class Layout:
    """Output names and their positions in the file, and the nameless columns that must stay empty."""

    named: dict[str, int]
    rest: dict[str, int]
    nameless: list[int]
    #: Why a spare column was left out.
    faults: dict[str, str] = field(default_factory=dict)


def _refuse_missing(header: Sequence[str | None], wanted: Wanted, name: str, column: str) -> InputError:
    given = wanted.mapping.get(column)
    sought = f"{given!r}, which was given for {column}" if given else f"for {column}"
    hint = " ('' names a nameless first column)" if header[:1] == [""] else ""
    return InputError(
        f"{name}: the {wanted.what} table has no column {sought}; its columns are "
        f"{examples([cell for cell in header if cell], 12) or 'nameless'}. Say which it is with "
        f"--column {column}=HEADER (the `columns` mapping){hint}. If that is not a header, name the "
        "columns with --names (names=)."
    )


def lay_out(header: Sequence[str | None], wanted: Wanted, notes: Notes) -> Layout:
    limits.check_width(notes.name, len(header))
    named: dict[str, int] = {}
    faults: dict[str, str] = {}
    for column, positions in wanted.candidates(header).items():
        if len(positions) > 1:
            faults[column] = (
                f"{notes.name}: columns {examples(header[at] for at in positions)} could each be {column}. "
                f"Say which it is with --column {column}=HEADER (the `columns` mapping)."
            )
            if wanted.is_spare(column):
                continue
            raise InputError(faults[column])
        if positions[0] in named.values():
            raise InputError(
                f"{notes.name}: column {header[positions[0]]!r} is given for two names. "
                "Correct the `columns` mapping."
            )
        named[column] = positions[0]
        if plain_name(header[positions[0]] or "") != plain_name(column):
            notes.add(f"column {header[positions[0]]!r} was read as {column}.")
    for column in wanted.names:
        promised = wanted.mapping.get(column) is not None
        if column not in named and (column in wanted.required or promised):
            raise _refuse_missing(header, wanted, notes.name, column)

    taken = set(named.values())
    left_out = {plain_name(column) for column, given in wanted.mapping.items() if given is None}
    others = [at for at in range(len(header)) if at not in taken]
    leading = next((at for at, cell in enumerate(header) if cell), len(header))
    index = [at for at in others if at < leading and header[at] == ""]
    nameless = [at for at in others if not header[at] and at not in index]
    if index and "id" in wanted.optional and "id" not in named:
        named["id"] = index.pop(0)
    if wanted.rest == "ignore":
        if unused := [header[at] for at in others if header[at]]:
            notes.add(f"columns not used: {examples(unused, 12)}.")
        return Layout(named, {}, [], faults)
    if index and wanted.rest == "numeric" and named.get("id", leading) < leading:
        nameless += index
    elif index:
        notes.add("the nameless first column was taken for a saved index, and left out.")
    rest = [(cell, at) for at in others if (cell := header[at]) and plain_name(cell) not in left_out]
    uses = Counter([*named, *(cell for cell, _ in rest)])
    for cell in (cell for cell, count in uses.items() if count > 1):
        faults[cell] = f"{notes.name}: more than one column is called {cell!r}. Give each its own name."
        if not wanted.is_spare(cell):
            raise InputError(faults[cell])
    others_named = {cell: at for cell, at in rest if cell not in named}
    return Layout(named, others_named, [] if ANY_OTHER in wanted.spare else nameless, faults)
