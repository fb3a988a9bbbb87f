"""Finding the header row, and matching its spellings to canonical column names."""

import re
from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading import limits
from sirea_audit.data.reading.missing import DEFAULT_TOKENS
from sirea_audit.data.reading.names import PADDING, plain_name, tidy_name
from sirea_audit.errors import InputError, examples, user_examples

#: What becomes of the columns that are not asked for by name.
Rest: TypeAlias = Literal["text", "numeric", "infer", "ignore"]
Header: TypeAlias = Sequence[str | None]
TextRows: TypeAlias = Sequence[Sequence[str]]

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
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Wanted:
    """The columns that a caller asks for. `mapping` gives a name's header, or `None` to leave it out."""

    what: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    rest: Rest
    mapping: Mapping[str, str | None]
    #: Columns whose faults are recorded and not raised; `ANY_OTHER` stands for all that are not required.
    spare: Collection[str] = ()
    #: Whether the ids are to be numbered, which is quicker from a file's own dictionaries.
    is_coded: bool = False
    #: The real items. None of them is padding, whatever it is called.
    items: Container[str] = ()
    #: Patterns of columns that change what rows mean, so that a folder's first part must not lack one.
    decisive: Collection[str] = ()

    @property
    def is_pairs(self) -> bool:
        return {"user_id", "item_id"} <= set(self.required)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.required + self.optional))

    def is_spare(self, name: str) -> bool:
        is_unasked = name not in self.required and self.mapping.get(name) is None
        return is_unasked and (name in self.spare or ANY_OTHER in self.spare)

    def names_item(self, header: str) -> bool:
        return "item_id" in self.candidates([header])

    def _is_nameless(self, name: str) -> bool:
        """Whether an id is said to be a nameless first column. A required one cannot be left out instead.

        Another file of the call may have a saved index beside its id, so this counts only where it has none.
        """
        if name not in ("user_id", "item_id") or name not in self.mapping:
            return False
        return self.mapping[name] == "" or (self.mapping[name] is None and name in self.required)

    def candidates(self, header: Header) -> dict[str, list[int]]:
        """For each wanted name, the positions of the columns that could be it.

        The mapping chooses first, then the usual spellings, then the looser synonyms. A required name that
        none of them finds may be the last part of a nested field, as in `input.userId`.
        """
        plain = [None if cell is None else plain_name(cell) for cell in header]
        positions: dict[str, list[int]] = {}

        def assign(spellings: Mapping[str, Sequence[str]]) -> None:
            taken = {at for chosen in positions.values() for at in chosen}
            for name in (name for name in spellings if not positions.get(name)):
                positions[name] = [at for at, cell in enumerate(plain) if cell in spellings[name]]
                positions[name] = [at for at in positions[name] if at not in taken]

        for name, given in self.mapping.items():
            is_read = name in self.names or self.rest in ("text", "infer")
            if is_read and given is not None and not self._is_nameless(name):
                exact = [at for at, cell in enumerate(header) if cell == tidy_name(given)]
                positions[name] = exact or [at for at, cell in enumerate(plain) if cell == plain_name(given)]
        # One mapping serves several files, so an id that this file spells as usual needs no entry.
        unmapped = [name for name in self.names if name not in self.mapping or name in ("user_id", "item_id")]
        assign({name: [plain_name(name), *_SPELLINGS.get(name, "").split()] for name in unmapped})
        if self.rest != "numeric":
            assign({name: _SYNONYMS.get(name, "").split() for name in unmapped})
            ids = [name for name in self.names if name in ID_COLUMNS]
            assign({name: ["id"] for name in unmapped if ids == [name]})
        if header[:1] == [""] and not any(0 in chosen for chosen in positions.values()):
            lacking = [name for name in self.names if self._is_nameless(name) and not positions.get(name)]
            positions |= {name: [0] for name in lacking[:1]}
        for name in self.required:
            if not positions.get(name) and any(cell and "." in cell for cell in header):
                leaves = [cell and cell.rpartition(".")[2] for cell in header]
                positions[name] = self.candidates(leaves).get(name, [])
        return {name: chosen for name, chosen in positions.items() if chosen}


def _filled(row: Sequence[str]) -> set[int]:
    return {at for at, cell in enumerate(row) if cell.strip(PADDING)}


def _is_number(cell: str) -> bool:
    """True also of several numbers, as a row split at the wrong separator has them."""
    return all(_NUMBER.fullmatch(part) for part in re.split(r"\s*[;|\s]\s*", cell.strip(PADDING)))


def _is_data(row: Sequence[str], *, is_topmost: bool) -> bool:
    """Whether a row of would-be names is numbers. pandas numbers unnamed columns, and that is a header."""
    cells = [cell.strip(PADDING) for cell in row]
    values = [cell for cell in cells[1:] if cell not in ("", *DEFAULT_TOKENS)] or cells[:1]
    if not all(map(_is_number, values)):
        return False
    counts_columns = len(cells) > 2 and cells == [str(number) for number in range(len(cells))]
    follows_index = not cells[0] and all(cell.isdigit() for cell in values)
    return not (is_topmost and (counts_columns or follows_index))


def find_header(rows: TextRows, wanted: Wanted) -> tuple[int | None, set[str]]:
    """The header's position among the first non-blank rows, and the wanted names that it has."""
    top = rows[: limits.ROWS_ABOVE_HEADER + 1]
    best: tuple[int, set[str]] = (0, set())
    for at, row in enumerate(top):
        if len(row) == 1 and row[0].startswith("#") and at + 1 < len(rows) and len(rows[at + 1]) > 1:
            continue
        named = set(wanted.candidates([tidy_name(cell) or None for cell in row]))
        if named and named >= set(wanted.required) and len(_filled(row)) > 1:
            return at, named
        if len(named) > len(best[1]):
            best = (at, named)
        if not wanted.required and _is_data(row, is_topmost=at == 0):
            break
    return best if best[1] else (_first_full_row(top), set())


def _first_full_row(rows: TextRows) -> int | None:
    """A header of unknown names: the first row with a word above every column but perhaps the first."""
    for at, row in enumerate(rows):
        below = {position for later in rows[at + 1 : at + 6] for position in _filled(later)}
        is_remark = row[0].startswith(("#", "```")) and len(_filled(row)) == 1
        if is_remark or not _filled(row) >= below - {min(below, default=0)}:
            continue
        if not _is_data(row, is_topmost=at == 0):
            return at if below or at == 0 else None
        # A header with a name too few is still the header, and the error should say what it lacks.
        is_below_header = at > 0 and len(_filled(rows[at - 1])) > 1
        return at - 1 if is_below_header and not _is_data(rows[at - 1], is_topmost=False) else None
    return None


def no_header(name: str, rows: TextRows, wanted: Wanted) -> InputError:
    if not rows:
        return InputError(f"{name}: the {wanted.what} file is empty. Export it again.")
    needed = f", among them {' and '.join(wanted.required)}" if wanted.required else ""
    message = (
        f"{name}: found no header; the file starts with {user_examples(rows[0], 5)}. "
        f"Name every column{needed}, in a first row or with --names {Path(name).name}=A,B,... (names=)."
    )
    if wanted.is_pairs:
        message += " If a line is a user and then any number of items, the names are user_id,items."
    return InputError(message)


def header_at(rows: TextRows, lines: Sequence[int], at: int, notes: Notes, unit: str) -> list[str | None]:
    """The names in row `at`, once it is clear that the rows above are a title and not data."""
    limits.check_width(notes.name, len(rows[at]))
    for row, line in zip(rows[:at], lines, strict=False):
        if _filled(row) == _filled(rows[at]) and not row[0].startswith("#") and any(map(_is_number, row)):
            raise InputError(
                f"{notes.name}, {unit} {line}: this looks like data, but the header is below it, at {unit} "
                f"{lines[at]}. Move the header to the top, or delete what is above it."
            )
    if at:
        notes.add(f"the header is at {unit} {lines[at]}; the text above it was skipped.")
    used = {position for row in rows[at + 1 :] for position in _filled(row)}
    return [tidy_name(cell) or ("" if position in used else None) for position, cell in enumerate(rows[at])]


@dataclass(frozen=True)
class Selection:
    """The positions of the columns to read: those asked for by name, and the rest."""

    named: dict[str, int]
    rest: dict[str, int]
    #: Columns with no name, which must be empty.
    nameless: list[int]
    #: Why a spare column was left out.
    faults: dict[str, str]


def select_columns(header: Header, wanted: Wanted, notes: Notes) -> Selection:
    limits.check_width(notes.name, len(header))
    named, faults = _named_columns(header, wanted, notes)
    others = sorted(set(range(len(header))) - set(named.values()))
    first_name = next((at for at, cell in enumerate(header) if cell), len(header))
    index = [at for at in others if at < first_name and header[at] == ""]
    nameless = [at for at in others if not header[at] and at not in index]
    if index and "id" in wanted.optional and "id" not in named:
        named["id"] = index.pop(0)
    if wanted.rest == "ignore":
        unused = [header[at] for at in others if header[at]]
        if unused:
            notes.add(f"columns not used: {examples(unused, 12)}.")
        return Selection(named, {}, [], faults)
    if index and wanted.rest == "numeric" and named.get("id", first_name) < first_name:
        nameless += index
    elif index:
        notes.add("the nameless first column was taken for a saved index, and left out.")

    left_out = {plain_name(name) for name, given in wanted.mapping.items() if given is None}
    rest = [(cell, at) for at in others if (cell := header[at]) and plain_name(cell) not in left_out]
    for name, uses in Counter([*named, *(cell for cell, _ in rest)]).items():
        if uses > 1:
            faults[name] = f"{notes.name}: more than one column is called {name!r}. Give each its own name."
            if not wanted.is_spare(name):
                raise InputError(faults[name])
    if ANY_OTHER in wanted.spare:
        nameless = []
    return Selection(named, {cell: at for cell, at in rest if cell not in named}, nameless, faults)


def _named_columns(header: Header, wanted: Wanted, notes: Notes) -> tuple[dict[str, int], dict[str, str]]:
    """The position of each wanted column, and the faults of the spare ones that have several."""
    named: dict[str, int] = {}
    faults: dict[str, str] = {}
    for name, positions in wanted.candidates(header).items():
        cell = header[positions[0]] or ""
        if len(positions) > 1:
            faults[name] = (
                f"{notes.name}: columns {examples(header[at] for at in positions)} could each be {name}. "
                f"Say which it is with --column {name}=HEADER (the `columns` mapping)."
            )
            if not wanted.is_spare(name):
                raise InputError(faults[name])
        elif positions[0] in named.values():
            raise InputError(f"{notes.name}: column {cell!r} is given for two names. Correct `columns`.")
        else:
            named[name] = positions[0]
            if plain_name(cell) != plain_name(name):
                notes.add(f"column {cell!r} was read as {name}.")
    for name in wanted.names:
        given = wanted.mapping.get(name)
        if name not in named and (name in wanted.required or given is not None):
            sought = f"{given!r}, which was given for {name}" if given else f"for {name}"
            hint = f", or --column {name}= for the nameless first one" if header[:1] == [""] else ""
            cells = [cell for cell in header if cell]
            may_be_a_person = any(map(_is_number, cells)) or bool(re.search(r"\d", "".join(cells[:1])))
            quoted = user_examples if may_be_a_person else examples
            raise InputError(
                f"{notes.name}: the {wanted.what} table has no column {sought}; its columns are "
                f"{quoted(cells, 12) or 'nameless'}. Say which it is with "
                f"--column {name}=HEADER (the `columns` mapping){hint}. If that is not a header, name the "
                "columns with --names (names=)."
            )
    return named, faults
