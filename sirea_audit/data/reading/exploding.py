"""From one row a user, with a list of items, to one row a user and item."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.data.reading.cell_lists import BRACKETS, find_separator, split_cells
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.headers import LIKE_NAMES, SCORE_NAMES, Wanted, plain_name
from sirea_audit.data.reading.nesting import ID, KEY, LIST_NAMES, VALUE, leaf, lengths_of, lists_of
from sirea_audit.data.reading.source import (
    Chunk,
    Column,
    Notes,
    Source,
    Where,
    first,
    flags,
    is_blank,
    is_list,
    is_text,
)
from sirea_audit.errors import InputError, examples

#: What tools fill a short list with.
PADDING_IDS = ("-1", "[PAD]", "<PAD>", "<pad>", "nan", "None")
NO_SEPARATOR = "none"

Columns: TypeAlias = dict[str, Column]
#: Makes new columns of a chunk, and gives for each new row the old one that it comes from.
Step: TypeAlias = Callable[[Columns, Where], tuple[Columns, np.ndarray | None]]

_NUMBERED = re.compile(r"((?:item|itemid|rec|recommendation|top|rank|pred|prediction|score)?)(\d+)")
_SIDES = ("original", "flipped")


@dataclass(frozen=True)
class _Rows:
    """A source with its columns by name, and its first rows."""

    source: Source
    head: Columns
    where: Where
    notes: Notes

    @classmethod
    def of(cls, source: Source, notes: Notes) -> "_Rows":
        named = {name: at for at, name in enumerate(source.header) if name is not None}

        def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
            return source.chunks([list(named.values())[at] for at in positions])

        tidy = replace(source, header=list(named), chunks=chunks)
        head = tidy.head(range(len(named)))
        columns = dict(zip(named, head.columns, strict=True))
        return cls(tidy, columns, source.where(notes.name, head.lines), notes)

    def after(self, step: Step) -> "_Rows":
        source, old = self.source, list(self.head)
        head = step(self.head, self.where)[0]
        names = list(head)

        def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
            for chunk in source.chunks(range(len(old))):
                where = source.where(self.notes.name, chunk.lines)
                columns, origin = step(dict(zip(old, chunk.columns, strict=True)), where)
                lines = chunk.lines if origin is None else chunk.lines[origin]
                absent = pa.nulls(len(lines), pa.string())
                yield Chunk([columns.get(names[at], absent) for at in positions], lines)

        return replace(self, source=replace(source, header=list(names), chunks=chunks), head=head)

    def split(self, name: str, separator: str) -> "_Rows":
        def step(columns: Columns, where: Where) -> tuple[Columns, None]:
            others = {key: values for key, values in columns.items() if key != name}
            return others | split_cells(name, as_text(columns[name]), separator, where), None

        return self.after(step)


def one_row_an_item(source: Source, wanted: Wanted, separator: str | None, notes: Notes) -> Source:
    """The source itself, unless it is a table of users and items in which a row has several items."""
    found = wanted.candidates(source.header)
    if not wanted.is_pairs or len(found.get("user_id", ())) != 1:
        return source
    if len(found.get("item_id", ())) > 1:
        return source
    if "item_id" in found:
        name = source.header[found["item_id"][0]] or ""
        users, items = source.head([found["user_id"][0], found["item_id"][0]]).columns
        if not is_list(items):
            if is_text(items) and separator is None:
                unordered = "rank" in wanted.names and found.keys().isdisjoint(("rank", "score"))
                separator = _separator_of_ids(name, users, items, unordered=unordered)
                if separator not in (None, BRACKETS):
                    notes.warn(
                        f"cells of {name} were read as several items, with {separator!r} between them. If "
                        f"each is one id, give --item-separator {NO_SEPARATOR} (item_separator=)."
                    )
            if not is_text(items) or separator is None or separator == NO_SEPARATOR:
                return source
        rows = _Rows.of(source, notes)
    else:
        rows = _numbered_as_lists(_Rows.of(source, notes))
        if "original_rank" in wanted.names and (sides := _two_lists(rows, wanted, separator)):
            return sides.source
        if (named := _item_column(rows, wanted, separator)) is None:
            return source
        name, separator = named
    if not is_list(rows.head[name]):
        rows = _with_cells_split(rows, name, separator or " ", wanted)
        name = name if name in rows.head else _id_field(rows, name, wanted)
    if not is_list(rows.head[name]):
        raise InputError(f"{notes.name}: the lists in {name} differ in form. Write every row's alike.")
    notes.add(f"the lists in {name} were read as one row an item.")
    return rows.after(partial(_exploded, name, _parallel(rows, name, wanted), wanted, notes)).source


def _separator_of_ids(name: str, users: Column, items: Column, *, unordered: bool) -> str | None:
    """An id may hold a space or a bar, so the cells of an id column must be lists beyond doubt."""
    if leaf(name) in LIST_NAMES:
        return find_separator(items, codes_only=False)
    separator = find_separator(items, codes_only=True)
    if separator is None or separator == BRACKETS:
        return separator
    sizes = pc.unique(pc.count_substring(items, separator)).drop_null().to_pylist()
    a_row_each = not is_list(users) and len(pc.unique(users)) == len(users)
    return separator if a_row_each and (unordered or len(sizes) > 1 or sizes[0] > 4) else None


def _numbered_as_lists(rows: _Rows) -> _Rows:
    """`item_1`, `item_2`, ... as one column of lists, and `score_1`, ... as another."""
    families: dict[str, dict[int, str]] = defaultdict(dict)
    for name, values in rows.head.items():
        if (found := _NUMBERED.fullmatch(plain_name(name))) and not is_list(values):
            is_score = found[1] == "score"
            if is_score or not flags(pc.match_substring_regex(as_text(values), r"^-?\d*\.\d*[1-9]")).any():
                families["scores" if is_score else "items"][int(found[2])] = name
    if len(families["items"]) < 2 or min(families["items"]) > 1:
        return rows

    def step(columns: Columns, where: Where) -> tuple[Columns, None]:
        columns = dict(columns)
        for family, members in families.items():
            parts = [_whole(as_text(columns.pop(members[n]))).cast(pa.string()) for n in sorted(members)]
            size, width = len(parts[0]), len(parts)
            cells = pa.concat_arrays(parts).take(np.arange(size * width).reshape(width, size).T.ravel())
            # A short list leaves blanks, so pandas writes that column's ids as 12.0.
            cells = pc.replace_substring_regex(cells, r"^(-?\d+)\.0$", r"\1")
            columns[family] = lists_of(cells, np.full(size, width))
        return columns, None

    return rows.after(step)


def _whole(column: Column) -> Column:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _item_column(rows: _Rows, wanted: Wanted, given: str | None) -> tuple[str, str | None] | None:
    """The column of lists that holds the items, and its separator if it is text."""
    separators: dict[str, str | None] = {}
    for name, values in rows.head.items():
        is_named = leaf(name) in LIST_NAMES
        if is_list(values):
            if is_named or not pa.types.is_floating(values.type.value_type):
                separators[name] = None
        elif is_text(values) and given != NO_SEPARATOR:
            separator = find_separator(values, codes_only=not is_named)
            if separator == "," and pc.all(pc.match_substring_regex(values, r"^-?\d(,\d+)?$")).as_py():
                continue  # Decimal commas.
            if separator or leaf(name) == "items" or (given and is_named):
                separators[name] = given or separator
    for list_name in LIST_NAMES:
        named = [name for name in separators if leaf(name) == list_name]
        fields = [name for name in separators if _is_id_field(name) and leaf(_parent(name)) == list_name]
        if matches := named or fields:
            break
    else:
        matches = [name for name in separators if _is_id_field(name)]
        matches = matches or [name for name in separators if _singular(name, wanted) is None]
        if len(matches) == 1:
            rows.notes.warn(f"has no item_id, so the lists in {matches[0]!r} were read as the items.")
    if len(matches) > 1:
        raise InputError(
            f"{rows.notes.name}: the lists in {examples(matches)} could each be the items. Say which with "
            f"--column item_id={matches[0]} (columns=)."
        )
    return (matches[0], separators[matches[0]]) if matches else None


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _is_id_field(path: str) -> bool:
    return bool(_parent(path)) and leaf(path) in (KEY, ID, "ids")


def _id_field(rows: _Rows, parent: str, wanted: Wanted) -> str:
    fields = [name for name in rows.head if name.startswith(f"{parent}.")]
    for name in fields:
        if _is_id_field(name) or "item_id" in wanted.candidates([name]):
            return name
    raise InputError(
        f"{rows.notes.name}: the entries of {parent} have {examples(fields)}, and no item_id. Give them one."
    )


def _singular(path: str, wanted: Wanted) -> str | None:
    """What one entry of a list such as `scores` is called, if that is wanted."""
    if wanted.mapping.get(path, path) is None:
        return None
    for name in (path, leaf(path), re.sub("(s|list)$", "", leaf(path))):
        if wanted.candidates([name]).keys() - {"user_id", "item_id", "model"} or name in LIKE_NAMES:
            return name
    return None


def _with_cells_split(rows: _Rows, name: str, separator: str, wanted: Wanted) -> _Rows:
    """The items as lists, and likewise any scores or ratings that stand beside them."""
    rows = rows.split(name, separator)
    if name not in rows.head or not is_list(rows.head[name]):
        return rows
    lengths = lengths_of(rows.head[name])
    for other, values in list(rows.head.items()):
        is_wanted = _singular(other, wanted) is not None
        if is_text(values) and (own := find_separator(values, codes_only=not is_wanted)):
            if (
                own == BRACKETS
                and not is_wanted
                and pc.any(pc.match_substring_regex(values, "[^][\\d., -]")).as_py()
            ):
                continue
            split = split_cells(other, values, own, rows.where).get(other)
            if own == BRACKETS or (split is not None and np.array_equal(lengths_of(split), lengths)):
                rows = rows.split(other, own)
    return rows


def _parallel(rows: _Rows, items: str, wanted: Wanted) -> dict[str, str]:
    """The lists that have an entry for each item, and what to call an entry."""
    names, lengths = {}, lengths_of(rows.head[items])
    lacks_score = "score" in wanted.names and "score" not in {*wanted.mapping, *map(leaf, rows.head)}
    for path, values in rows.head.items():
        if path == items or not is_list(values):
            continue
        is_sibling = bool(_parent(path)) and _parent(path) == _parent(items)
        if is_sibling and leaf(path) == VALUE:
            names[path] = "score" if "score" in wanted.names else "rating"
        elif is_sibling and leaf(path) in SCORE_NAMES and lacks_score:
            names[path], lacks_score = "score", False
        elif (single := _singular(path, wanted)) and (is_sibling or not _parent(path)):
            names[path] = single
        elif (is_sibling or not _parent(path)) and np.array_equal(lengths_of(values), lengths):
            names[path] = path.rpartition(".")[2]
    return {path: name for path, name in names.items() if "item_id" not in wanted.candidates([name])}


def _exploded(
    items: str, parallel: dict[str, str], wanted: Wanted, notes: Notes, columns: Columns, where: Where
) -> tuple[Columns, np.ndarray]:
    ids, origin, position = _entries(columns[items], items, where)
    lengths = np.bincount(origin, minlength=len(columns[items]))
    exploded = {
        name: values.take(origin)
        for name, values in columns.items()
        if not is_list(values) and name not in (items, *parallel) and not wanted.names_item(name)
    }
    exploded["item_id"] = ids
    for path, name in parallel.items():
        values, owner, _ = _entries(columns[path], path, where)
        own = np.bincount(owner, minlength=len(lengths))
        if (row := first((own != lengths) & (own > 0))) is not None:
            raise InputError(
                f"{where(row)}: {items} has {lengths[row]:,} entries and {path} has {own[row]:,}. Give each "
                f"item one, or say with --column item_id={path} (columns=) that these are the items."
            )
        given = own[origin] > 0
        exploded[name] = values.take(pa.array(np.cumsum(given) - 1, mask=~given))
    order = {"rank", "position"} & set(wanted.names)
    unordered = leaf(items) == KEY
    if order and not unordered and not order & {*wanted.candidates(list(exploded)), *wanted.mapping}:
        exploded["position"] = pa.array(position + 1)
    if (padding := _is_padding(ids)).any():
        notes.add("the padding of short lists was left out.")
        return {name: values.filter(~padding) for name, values in exploded.items()}, origin[~padding]
    return exploded, origin


def _entries(lists: Column, name: str, where: Where) -> tuple[Column, np.ndarray, np.ndarray]:
    """Every entry of the lists, its row, and its position from 0."""
    if not is_list(lists):
        if (row := first(~is_blank(lists))) is not None:
            raise InputError(f"{where(row)}: {name} is not a list, unlike above. Write every row alike.")
        lists = pa.nulls(len(lists), pa.list_(pa.string()))
    lengths = lengths_of(lists)
    origin = np.repeat(np.arange(len(lengths)), lengths)
    position = np.arange(len(origin)) - (np.cumsum(lengths) - lengths)[origin]
    return _whole(pc.list_flatten(lists)), origin, position


def _is_padding(ids: Column) -> np.ndarray:
    if is_text(ids):
        return is_blank(ids) | flags(pc.is_in(ids, pa.array(PADDING_IDS, ids.type)))
    is_signed = pa.types.is_signed_integer(ids.type) or pa.types.is_floating(ids.type)
    return is_blank(ids) | (flags(pc.equal(ids, -1)) if is_signed else False)


def _two_lists(rows: _Rows, wanted: Wanted, given: str | None) -> _Rows | None:
    """A user's list before and after a flip, as each item's rank on either."""
    names = []
    for side in _SIDES:
        spellings = (wanted.mapping.get(side) or side, *(side + ending for ending in (*LIST_NAMES, "list")))
        name = next((name for name in rows.head if plain_name(name) in map(plain_name, spellings)), None)
        if name is None or any(plain_name(other) in LIST_NAMES for other in rows.head):
            return None
        if is_text(rows.head[name]):
            if not (separator := given or find_separator(rows.head[name], codes_only=False)):
                return None
            rows = rows.split(name, separator)
        if name not in rows.head or not is_list(rows.head[name]):
            return None
        names.append(name)

    def step(columns: Columns, where: Where) -> tuple[Columns, np.ndarray]:
        tables = []
        for side, name in zip(_SIDES, names, strict=True):
            ids, origin, position = _entries(columns[name], name, where)
            entries = {"row": origin, "item_id": as_text(ids).cast(pa.string()), f"{side}_rank": position + 1}
            tables.append(pa.table(entries).filter(~_is_padding(ids)))
        both = tables[0].join(tables[1], ["row", "item_id"], join_type="full outer", use_threads=False)
        both = both.sort_by([("row", "ascending"), ("item_id", "ascending")])
        origin = both["row"].to_numpy()
        kept = {name: values.take(origin) for name, values in columns.items() if not is_list(values)}
        return kept | {name: both[name] for name in both.column_names if name != "row"}, origin

    rows.notes.add(f"{' and '.join(names)} were read as lists of items, the best first.")
    return rows.after(step)
