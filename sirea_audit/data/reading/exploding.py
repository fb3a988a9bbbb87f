"""From one row a user, with a list of items, to one row a user and item.

The first rows decide how the table is laid out. The decision becomes a chain of steps, which every chunk then
goes through: numbered columns and text become lists, and the lists become rows.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.cell_lists import BRACKETS, find_separator, split_cells
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.headers import LIKE_NAMES, SCORE_NAMES, Wanted
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.nesting import ID, KEY, LIST_NAMES, VALUE, leaf, lengths_of, lists_of
from sirea_audit.data.reading.source import (
    Chunk,
    Column,
    Source,
    Where,
    decoded,
    first,
    flags,
    is_blank,
    is_list,
    is_text,
    matches,
    unchunked,
)
from sirea_audit.errors import InputError, examples

#: What tools fill a short list with.
PADDING_IDS = ("-1", "[PAD]", "<PAD>", "<pad>", "nan", "None")
NO_SEPARATOR = "none"

Named: TypeAlias = dict[str, Column]
#: Makes new columns of a chunk. If it makes new rows, it also gives the old row that each comes from.
ChunkStep: TypeAlias = Callable[[Named, Where], tuple[Named, IntArray | None]]

#: What numbered columns of items are called, the likeliest first: beside `item_1`, `rank_1` is no item.
_ITEM_STEMS = ("item", "itemid", "rec", "recommendation", "top", "", "pred", "prediction", "rank")
_NUMBERED = re.compile(rf"({'|'.join(_ITEM_STEMS)}|score)(\d+)")
_SIDES = ("original", "flipped")
#: As Python writes a set. A Postgres array, which has an order, has no space after its commas.
_WRITTEN_SET = r"^\{('[^']*'|\d+), "


@dataclass(frozen=True)
class _Pipeline:
    """A source, the steps that its chunks go through, and its first rows after those steps."""

    source: Source
    #: The positions of the source's columns, by name.
    positions: dict[str, int]
    head: Named
    where: Where
    notes: Notes
    steps: tuple[ChunkStep, ...] = ()

    @classmethod
    def of(cls, source: Source, notes: Notes) -> "_Pipeline":
        positions = {name: at for at, name in enumerate(source.header) if name is not None}
        head = source.head(list(positions.values()))
        columns = dict(zip(positions, head.columns, strict=True))
        return cls(source, positions, columns, source.where(notes.name, head.lines), notes)

    def then(self, step: ChunkStep) -> "_Pipeline":
        return replace(self, head=step(self.head, self.where)[0], steps=(*self.steps, step))

    def split(self, name: str, separator: str) -> "_Pipeline":
        """The cells as lists, with the fields that the first rows' entries have."""
        fields: list[str] = []

        def step(columns: Named, where: Where) -> tuple[Named, None]:
            cells = as_text(columns[name])
            lists = split_cells(name, cells, separator, where)
            if not fields:  # These are the first rows.
                fields.extend(lists)
            if lists.keys().isdisjoint(fields) and (row := first(matches(cells, r"\w"))) is not None:
                raise InputError(
                    f"{where(row)}: from here on, the lists in {name} differ in form. Write them all alike."
                )
            empty = pa.nulls(len(cells), pa.list_(pa.string()))
            others = {other: values for other, values in columns.items() if other != name}
            return others | {field: lists.get(field, empty) for field in fields}, None

        return self.then(step)

    def require_order(self, name: str) -> None:
        cells = self.head[name]
        if name in self.source.sets or (is_text(cells) and matches(cells, _WRITTEN_SET).any()):
            raise InputError(
                f"{self.notes.name}: {name} holds sets, which have no order to rank by. Give lists, each "
                "with its best item first."
            )

    def as_source(self, wanted: Wanted) -> Source:
        names = list(self.head)
        stored = list(self.positions)
        of_models = wanted.candidates(stored).get("model", ())

        def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
            for chunk in self.source.chunks(list(self.positions.values())):
                columns = dict(zip(stored, map(decoded, chunk.columns), strict=True))
                for cells in (columns[stored[at]] for at in of_models):
                    if not is_list(cells):
                        self.source.models.update(filter(None, as_text(pc.unique(cells)).to_pylist()))
                lines = chunk.lines
                for step in self.steps:
                    columns, origin = step(columns, self.source.where(self.notes.name, lines))
                    lines = lines if origin is None else lines[origin]
                absent = pa.nulls(len(lines), pa.string())
                yield Chunk([columns.get(names[at], absent) for at in positions], lines)

        return replace(self.source, header=list(names), chunks=chunks)


def one_row_an_item(source: Source, wanted: Wanted, separator: str | None, notes: Notes) -> Source:
    """The source itself, unless it is a table of users and items in which a row has several items."""
    named = wanted.candidates(source.header)
    if not wanted.is_pairs or len(named.get("user_id", ())) != 1 or len(named.get("item_id", ())) > 1:
        return source
    if "item_id" in named:
        name = source.header[named["item_id"][0]] or ""
        users, items = source.head([*named["user_id"], *named["item_id"]]).columns
        if is_text(items) and separator is None:
            is_unordered = "rank" in wanted.names and named.keys().isdisjoint(("rank", "score"))
            separator = _separator_of_ids(name, users, items, is_unordered=is_unordered)
            if separator not in (None, BRACKETS):
                notes.warn(
                    f"cells of {name} were read as several items, with {separator!r} between them. If "
                    f"each is one id, give --item-separator {NO_SEPARATOR} (item_separator=)."
                )
        if not is_list(items) and (not is_text(items) or separator in (None, NO_SEPARATOR)):
            return source
        pipeline = _Pipeline.of(source, notes)
    else:
        pipeline = _with_numbered_as_lists(_Pipeline.of(source, notes))
        if "original_rank" in wanted.names and (ranked := _with_two_lists(pipeline, wanted, separator)):
            return ranked.as_source(wanted)
        chosen = _item_column(pipeline, wanted, separator)
        if chosen is None:
            return source
        name, separator = chosen
    if "rank" in wanted.names:
        pipeline.require_order(name)
    if not is_list(pipeline.head[name]):
        pipeline = _with_cells_split(pipeline, name, separator or " ", wanted)
        if name not in pipeline.head:
            name = _id_field(pipeline, name, wanted)
    if not is_list(pipeline.head[name]):
        raise InputError(f"{notes.name}: the lists in {name} differ in form. Write every row's alike.")
    notes.add(f"the lists in {name} were read as one row an item.")
    parallel = _parallel_lists(pipeline.head, name, wanted)
    return pipeline.then(partial(_exploded, name, parallel, wanted, notes)).as_source(wanted)


def _separator_of_ids(name: str, users: Column, items: Column, *, is_unordered: bool) -> str | None:
    """An id may hold a space or a bar, so the cells of an id column must be lists beyond doubt."""
    is_named_as_list = leaf(name) in LIST_NAMES
    separator = find_separator(items, codes_only=not is_named_as_list)
    if is_named_as_list or separator in (None, BRACKETS):
        return separator
    counts = pc.unique(pc.count_substring(items, separator)).drop_null().to_pylist()
    is_a_row_a_user = not is_list(users) and len(pc.unique(users)) == len(users)
    return separator if is_a_row_a_user and (is_unordered or len(counts) > 1 or counts[0] > 4) else None


def _with_numbered_as_lists(pipeline: _Pipeline) -> _Pipeline:
    """`item_1`, `item_2`, ... as one column of lists, and `score_1`, ... as another."""
    by_stem: dict[str, dict[int, str]] = {}
    for name, values in pipeline.head.items():
        numbered = _NUMBERED.fullmatch(plain_name(name))
        if numbered is None or is_list(values):
            continue
        if numbered[1] == "score" or not matches(as_text(values), r"^-?\d*\.\d*[1-9]").any():
            by_stem.setdefault(numbered[1], {})[int(numbered[2])] = name  # A fraction is no id.
    stem = next((stem for stem in _ITEM_STEMS if len(by_stem.get(stem, ())) > 1), None)
    if stem is None or min(by_stem[stem]) > 1:
        return pipeline
    families = {"items": by_stem[stem]}
    if "score" in by_stem:
        families["scores"] = by_stem["score"]

    def step(columns: Named, where: Where) -> tuple[Named, None]:
        columns = dict(columns)
        for family, names in families.items():
            parts = [unchunked(as_text(columns.pop(names[rank]))).cast(pa.string()) for rank in sorted(names)]
            rows, width = len(parts[0]), len(parts)
            cells = pa.concat_arrays(parts).take(np.arange(rows * width).reshape(width, rows).T.ravel())
            # A short list leaves blanks, so pandas writes that column's ids as 12.0.
            cells = pc.replace_substring_regex(cells, r"^(-?\d+)\.0$", r"\1")
            columns[family] = lists_of(cells, np.full(rows, width))
        return columns, None

    return pipeline.then(step)


def _list_columns(head: Named, given: str | None) -> dict[str, str | None]:
    """The columns that could be lists of items, and the separator of those that are text."""
    separators: dict[str, str | None] = {}
    for name, values in head.items():
        is_named_as_list = leaf(name) in LIST_NAMES
        if is_list(values) and (is_named_as_list or not pa.types.is_floating(values.type.value_type)):
            separators[name] = None
        elif is_text(values) and given != NO_SEPARATOR:
            separator = find_separator(values, codes_only=not is_named_as_list)
            if separator == "," and matches(values.drop_null(), r"^-?\d(,\d+)?$").all():
                continue  # Decimal commas.
            if separator or leaf(name) == "items" or (given and is_named_as_list):
                separators[name] = given or separator
    return separators


def _item_column(pipeline: _Pipeline, wanted: Wanted, given: str | None) -> tuple[str, str | None] | None:
    """The column of lists that holds the items, and its separator if it is text."""
    separators = _list_columns(pipeline.head, given)
    id_fields = [name for name in separators if _is_id_field(name)]
    for list_name in LIST_NAMES:
        names = [name for name in separators if leaf(name) == list_name]
        names = names or [name for name in id_fields if leaf(_parent(name)) == list_name]
        if names:
            break
    else:
        names = id_fields or [name for name in separators if _singular(name, wanted) is None]
        if len(names) == 1:
            pipeline.notes.warn(f"has no item_id, so the lists in {names[0]!r} were read as the items.")
    if len(names) > 1:
        raise InputError(
            f"{pipeline.notes.name}: the lists in {examples(names)} could each be the items. Say which with "
            f"--column item_id={names[0]} (columns=)."
        )
    return (names[0], separators[names[0]]) if names else None


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _is_id_field(path: str) -> bool:
    return bool(_parent(path)) and leaf(path) in (KEY, ID, "ids")


def _id_field(pipeline: _Pipeline, parent: str, wanted: Wanted) -> str:
    fields = [name for name in pipeline.head if name.startswith(f"{parent}.")]
    for name in fields:
        if _is_id_field(name) or wanted.names_item(name):
            return name
    raise InputError(
        f"{pipeline.notes.name}: the entries of {parent} have {examples(fields)}, and no item_id. Add one."
    )


def _singular(path: str, wanted: Wanted) -> str | None:
    """What one entry of a list such as `scores` is called, if that is wanted."""
    if wanted.mapping.get(path, path) is None:
        return None
    for name in (path, leaf(path), re.sub("(s|list)$", "", leaf(path))):
        if wanted.candidates([name]).keys() - {"user_id", "item_id", "model"} or name in LIKE_NAMES:
            return name
    return None


def _with_cells_split(pipeline: _Pipeline, items: str, separator: str, wanted: Wanted) -> _Pipeline:
    """The items as lists, and likewise any scores or ratings that stand beside them."""
    pipeline = pipeline.split(items, separator)
    head = pipeline.head
    if items not in head or not is_list(head[items]):
        return pipeline
    for name, values in head.items():
        is_wanted = _singular(name, wanted) is not None
        between = find_separator(values, codes_only=not is_wanted) if is_text(values) else None
        if between == BRACKETS:
            if is_wanted or not matches(values, r"[^][\d., -]").any():
                pipeline = pipeline.split(name, between)
        elif between:
            lists = split_cells(name, values, between, pipeline.where).get(name)
            if lists is not None and np.array_equal(lengths_of(lists), lengths_of(head[items])):
                pipeline = pipeline.split(name, between)
    return pipeline


def _parallel_lists(head: Named, items: str, wanted: Wanted) -> dict[str, str]:
    """The lists that have an entry for each item, and what to call an entry."""
    names = {}
    lacks_score = "score" in wanted.names and "score" not in {*wanted.mapping, *map(leaf, head)}
    for path, values in head.items():
        if path == items or not is_list(values) or _parent(path) not in ("", _parent(items)):
            continue
        if _parent(path) and leaf(path) == VALUE:
            names[path] = "score" if "score" in wanted.names else "rating"
        elif _parent(path) and leaf(path) in SCORE_NAMES and lacks_score:
            names[path] = "score"
            lacks_score = False
        elif singular := _singular(path, wanted):
            names[path] = singular
        elif np.array_equal(lengths_of(values), lengths_of(head[items])):
            names[path] = path.rpartition(".")[2]
    return {path: name for path, name in names.items() if not wanted.names_item(name)}


def _exploded(
    items: str, parallel: dict[str, str], wanted: Wanted, notes: Notes, columns: Named, where: Where
) -> tuple[Named, IntArray]:
    ids, origin, position = _entries(columns[items], items, where)
    lengths = np.bincount(origin, minlength=len(columns[items]))
    exploded = {
        name: values.take(origin)
        for name, values in columns.items()
        if not is_list(values) and name not in (items, *parallel) and not wanted.names_item(name)
    }
    exploded["item_id"] = ids
    for path, name in parallel.items():
        values, rows, _ = _entries(columns[path], path, where)
        counts = np.bincount(rows, minlength=len(lengths))
        if (row := first((counts != lengths) & (counts > 0))) is not None:
            raise InputError(
                f"{where(row)}: {items} has {lengths[row]:,} entries and {path} has {counts[row]:,}. Give "
                f"each item one, or say with --column item_id={path} (columns=) that these are the items."
            )
        is_given = counts[origin] > 0
        exploded[name] = values.take(pa.array(np.cumsum(is_given) - 1, mask=~is_given))
    # A list's order is its ranking, unless the table has ranks. The keys of a mapping have no order.
    ranks = {"rank", "position"} & set(wanted.names)
    has_ranks = not ranks.isdisjoint([*wanted.candidates(list(exploded)), *wanted.mapping])
    if ranks and not has_ranks and leaf(items) != KEY:
        exploded["position"] = pa.array(position + 1)
    is_padding = _is_padding(ids, wanted)
    if not is_padding.any():
        return exploded, origin
    notes.add("the padding of short lists was left out.")
    return {name: values.filter(~is_padding) for name, values in exploded.items()}, origin[~is_padding]


def _entries(lists: Column, name: str, where: Where) -> tuple[Column, IntArray, IntArray]:
    """Every entry of the lists, its row, and its position from 0."""
    if not is_list(lists):
        if (row := first(~is_blank(lists))) is not None:
            raise InputError(f"{where(row)}: {name} is not a list, unlike above. Write every row alike.")
        lists = pa.nulls(len(lists), pa.list_(pa.string()))
    lengths = lengths_of(lists)
    origin = np.repeat(np.arange(len(lengths)), lengths)
    position = np.arange(len(origin)) - (np.cumsum(lengths) - lengths)[origin]
    return unchunked(pc.list_flatten(lists)), origin, position


def _is_padding(ids: Column, wanted: Wanted) -> BoolArray:
    padding = [item for item in PADDING_IDS if item not in wanted.items]
    if is_text(ids):
        return is_blank(ids) | flags(pc.is_in(ids, pa.array(padding, ids.type)))
    if "-1" in padding and (pa.types.is_signed_integer(ids.type) or pa.types.is_floating(ids.type)):
        return is_blank(ids) | flags(pc.equal(ids, -1))
    return is_blank(ids)


def _with_two_lists(pipeline: _Pipeline, wanted: Wanted, given: str | None) -> _Pipeline | None:
    """A user's list before and after a flip, as each item's rank on either."""
    names = []
    for side in _SIDES:
        spellings = (wanted.mapping.get(side) or side, *(side + ending for ending in (*LIST_NAMES, "list")))
        name = next((name for name in pipeline.head if plain_name(name) in map(plain_name, spellings)), None)
        if name is None or any(plain_name(other) in LIST_NAMES for other in pipeline.head):
            return None
        pipeline.require_order(name)
        values = pipeline.head[name]
        if is_text(values) and (separator := given or find_separator(values, codes_only=False)):
            pipeline = pipeline.split(name, separator)
        if name not in pipeline.head or not is_list(pipeline.head[name]):
            return None
        names.append(name)

    def step(columns: Named, where: Where) -> tuple[Named, IntArray]:
        tables = []
        for side, name in zip(_SIDES, names, strict=True):
            ids, origin, position = _entries(columns[name], name, where)
            entries = {"row": origin, "item_id": as_text(ids).cast(pa.string()), f"{side}_rank": position + 1}
            tables.append(pa.table(entries).filter(~_is_padding(ids, wanted)))
        both = tables[0].join(tables[1], ["row", "item_id"], join_type="full outer", use_threads=False)
        both = both.sort_by([("row", "ascending"), ("item_id", "ascending")])
        origin = both["row"].to_numpy()
        kept = {name: values.take(origin) for name, values in columns.items() if not is_list(values)}
        return kept | {name: both[name] for name in both.column_names if name != "row"}, origin

    pipeline.notes.add(f"{' and '.join(names)} were read as lists of items, the best first.")
    return pipeline.then(step)
