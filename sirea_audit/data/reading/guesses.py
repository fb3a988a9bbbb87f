"""The columns of a file that has no header, where its first rows fit only one of the usual layouts."""

import re
from collections.abc import Sequence
from itertools import groupby
from statistics import median
from typing import TypeAlias

Rows: TypeAlias = Sequence[Sequence[str]]

_ADJACENCY = ("user_id", "items")
_GENDERS = {"f", "m", "female", "male", "woman", "man"}


def _columns(rows: Rows) -> list[tuple[str, ...]]:
    """No columns at all, if the rows differ in length."""
    return list(zip(*rows, strict=True)) if len({len(row) for row in rows}) == 1 else []


def _numbers(cells: Sequence[str]) -> list[float]:
    """No numbers at all, unless every cell is one."""
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []


def _distinct(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells)


def _is_trec(columns: Sequence[Sequence[str]], width: int) -> bool:
    return len(columns) == width and set(columns[1]) in ({"Q0"}, {"0"}) and bool(_numbers(columns[3]))


def is_adjacency(rows: Rows) -> bool:
    """One user a line, and then items: a varying number of them, or too many to be other columns."""
    if not _distinct([row[0] for row in rows]) or len(rows) < 2:
        return False
    if any(re.fullmatch(r"-?\d*\.\d+([eE][-+]?\d+)?", cell) for row in rows for cell in row):
        return False
    if len(columns := _columns(rows)) == 2:
        return any(re.search(r"\d[\s,;|]+\w*\d|^\[", cell) for cell in columns[1])
    return not columns or (len(columns) > 4 and all(len(set(column)) > 1 for column in columns))


def of_lists(rows: Rows) -> Sequence[str] | None:
    columns = _columns(rows)
    if _is_trec(columns, 6):
        # trec_eval orders a run by its scores, whatever its ranks say.
        return "user_id", "iteration", "item_id", "run_rank", "score", "run"
    if is_adjacency(rows):
        return _ADJACENCY
    lengths = [len(list(run)) for _, run in groupby(row[0] for row in rows)]
    if not 2 <= len(columns) <= 4 or len(lengths) > len(set(columns[0])):
        return None
    counted = [[first + n for length in lengths for n in range(length)] for first in (0.0, 1.0)]
    kinds = []
    for cells in columns[2:]:
        fractions = sum(bool(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?", cell)) for cell in cells)
        kinds.append("rank" if _numbers(cells) in counted else "score" if fractions else "")
    return ("user_id", "item_id", *kinds) if all(kinds) and _distinct(kinds) else None


def of_interactions(rows: Rows) -> Sequence[str] | None:
    columns = _columns(rows)
    if _is_trec(columns, 4):
        return "user_id", "iteration", "item_id", "relevance"
    if is_adjacency(rows):
        return _ADJACENCY
    kinds = []
    for numbers in map(_numbers, columns[2:]):
        is_rating = bool(numbers) and max(map(abs, numbers)) <= 10
        kinds.append("rating" if is_rating else "timestamp" if numbers and min(numbers) > 1e8 else "")
    # With one line a user, a third column could as well be a second item.
    is_clear = len(kinds) != 1 or not _distinct(columns[0])
    fits = len(columns) > 1 and all(kinds) and _distinct(kinds)
    return ("user_id", "item_id", *kinds) if fits and is_clear else None


def _unnamed(columns: Sequence[Sequence[str]], key: str) -> list[str] | None:
    if len(columns) < 2 or not _distinct(columns[0]):
        return None
    return [key, *(f"column_{at + 1}" for at in range(1, len(columns)))]


def _is_age(cells: Sequence[str]) -> bool:
    years = _numbers([cell for cell in cells if cell])
    return bool(years) and min(years) >= 1 and max(years) <= 120 and median(years) >= 15


def _is_gender(cells: Sequence[str]) -> bool:
    known = [cell.strip().lower() for cell in cells if cell.strip()]
    return len(_GENDERS & set(known)) > 1 and sum(cell in _GENDERS for cell in known) > 0.8 * len(known)


def of_users(rows: Rows) -> Sequence[str] | None:
    columns = _columns(rows)
    if (names := _unnamed(columns, "user_id")) is not None:
        for name, fits in (("gender", _is_gender), ("age", _is_age)):
            if len(fitting := [at for at in range(1, len(columns)) if fits(columns[at])]) == 1:
                names[fitting[0]] = name
    return names


def of_items(rows: Rows) -> Sequence[str] | None:
    columns = _columns(rows)
    names = _unnamed(columns, "item_id")
    if names and len(names) == 3 and any("|" in cell for cell in columns[2]):
        return "item_id", "title", "genres"
    return names


def of_responses(rows: Rows) -> Sequence[str] | None:
    columns = [_numbers([cell for cell in column if cell not in ("", "NA")]) for column in _columns(rows)]
    is_matrix = columns and all(column and not any(n < 0 or n > 1 for n in column) for column in columns)
    return [f"model_{at}" for at in range(len(columns))] if is_matrix else None
