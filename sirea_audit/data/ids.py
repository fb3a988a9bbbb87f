"""Ids are text, and two tables must spell them alike."""

import re
from collections.abc import Iterable, Mapping
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sirea_audit.data.frames import as_dataframe
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.cells import read_ids
from sirea_audit.data.reading.columnar import to_column
from sirea_audit.data.reading.source import spell
from sirea_audit.data.tables import FileOptions, Table
from sirea_audit.errors import InputError, examples, user_examples

#: A table's name, and its ids.
NamedIds: TypeAlias = tuple[str, Iterable[Any]]

_TEXT = ("string", "empty")
_BETWEEN = re.compile(r"\s*[,;|\s]\s*")
_POINT_ZERO = re.compile(r"(?<=\d)[.,]0+$")


def with_text_ids(
    frame: pd.DataFrame, name: str, columns: Iterable[str] = ("user_id", "item_id")
) -> pd.DataFrame:
    """The frame with these columns of ids as text; the frame itself if they already are."""
    frame = as_dataframe(frame)
    for column in columns:
        if column in frame and pd.api.types.infer_dtype(frame[column], skipna=False) not in _TEXT:
            table = Table(frame, Notes(name))
            ids = read_ids(column, to_column(frame[column]), table.where, table.notes, categorical=False)
            frame = frame.assign(**{column: ids.set_axis(frame.index)})
    return frame


def _distinct(ids: Iterable[Any]) -> set[str]:
    values = pd.unique(ids) if isinstance(ids, pd.Series | pd.Index | np.ndarray) else ids
    return set(map(spell, values))


def _bare(text: str) -> str:
    return _POINT_ZERO.sub("", text).lstrip("0") or "0"


def _near_misses(left: set[str], right: set[str]) -> list[tuple[str, str]]:
    """Pairs of ids that differ only by leading zeros or `.0`, if that is how the two sides differ."""
    only_left, only_right = left - right, right - left
    pairs = {(text, _POINT_ZERO.sub("", text)) for text in only_left}
    pairs |= {(_POINT_ZERO.sub("", text), text) for text in only_right}
    pairs = {pair for pair in pairs if pair[0] in left and pair[1] in right}
    unmatched = {_bare(text): text for text in sorted(only_right)}
    pairs |= {(text, unmatched[_bare(text)]) for text in only_left if _bare(text) in unmatched}
    # Where more such ids match exactly, both sides kept their zeros, and 007 and 7 are two ids.
    intact = sum(_bare(text) != text for text in left & right) if pairs else 0
    return sorted(pairs) if len(pairs) > intact else []


def check_cells(tables: Mapping[str, Iterable[Any]], options: FileOptions) -> None:
    """Refuse item ids that seem to be several ids of another table in one cell, unless `options` decide."""
    if options.get("item_separator") is not None:
        return
    distinct = {name: _distinct(ids) for name, ids in tables.items()}
    for (name, ids), (other_name, others) in permutations(distinct.items(), 2):
        compounds = {cell: _BETWEEN.split(cell) for cell in filter(_BETWEEN.search, ids)}
        lists = sorted(
            cell for cell, parts in compounds.items() if cell not in others and others & set(parts)
        )
        are_codes = all(re.search(r"\d", part) for cell in lists for part in compounds[cell])
        are_most = 2 * sum(others.issuperset(compounds[cell]) for cell in lists) > len(compounds)
        if are_most or (lists and are_codes and not any(map(_BETWEEN.search, others))):
            between = _BETWEEN.findall(lists[0])[0].strip() or " "
            raise InputError(
                f"{name} has item ids such as {examples(lists)}, whose parts are items of {other_name}. If a "
                f"cell holds several items, give --item-separator {between!r} (item_separator=); if it is "
                "one id, give --item-separator none."
            )


def check_spelling(left: NamedIds, right: NamedIds, kind: str = "user") -> None:
    """Refuse two sets of ids that match only once leading zeros or a trailing `.0` are stripped."""
    quoted = user_examples if kind == "user" else examples
    pairs = _near_misses(_distinct(left[1]), _distinct(right[1]))
    if pairs:
        raise InputError(
            f"{len(pairs):,} {kind} ids match only once leading zeros or a trailing '.0' are stripped: "
            f"{left[0]} has {quoted(pair[0] for pair in pairs)} where {right[0]} has "
            f"{quoted(pair[1] for pair in pairs)}. One of them was probably saved with ids as numbers: "
            "export it again with ids as text."
        )


def check_overlap(left: NamedIds, right: NamedIds, kind: str = "user") -> None:
    """Refuse two sets of ids that have none in common, or that `check_spelling` refuses."""
    first, second = _distinct(left[1]), _distinct(right[1])
    check_spelling((left[0], first), (right[0], second), kind)
    if first.isdisjoint(second):
        quoted = user_examples if kind == "user" else examples
        raise InputError(
            f"{left[0]} and {right[0]} have no {kind} in common: the first has "
            f"{quoted(sorted(first)) or 'none'} and the second {quoted(sorted(second)) or 'none'}. "
            f"Check that they belong together, and that both use the same {kind} ids."
        )
