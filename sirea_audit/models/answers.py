"""Reading a model's answer: its numbers, and the rows that its labels say they belong to."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError, user_examples

_IDS = ("user_id", "item_id")
_AS_GIVEN = slice(None)


class _Match(NamedTuple):
    """A level of an answer's labels, and the column of the question that it spells, in one type."""

    column: str
    labels: "pd.Index[Any]"
    values: "pd.Index[Any]"


def as_numbers(answer: Any) -> FloatArray:
    """Single or double precision, from arrays, tensors and lists of them. Raises TypeError or ValueError."""
    answer = _without_tensors(answer)
    values = np.ma.filled(answer, np.nan) if np.ma.isMaskedArray(answer) else np.asarray(answer)
    if values.dtype.name == "bfloat16":
        return values.astype(np.float32)
    if answer is None or values.dtype.kind not in "fiubO":
        raise TypeError(f"got {values.dtype if values.ndim else type(answer).__name__}")
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)


def _without_tensors(answer: Any) -> Any:
    if hasattr(answer, "detach"):
        tensor = answer.detach().cpu()
        return (tensor.float() if tensor.element_size() < 4 else tensor).numpy()
    if isinstance(answer, pd.Series | np.ndarray) and answer.dtype == object and answer.ndim == 1:
        answer = answer.tolist()
    if isinstance(answer, list | tuple) and not set(map(type, answer)) <= {float, int}:
        return [_without_tensors(value) for value in answer]
    return answer


def aligned(answer: Any, rows: pd.DataFrame, columns: "pd.Index[str] | None" = None) -> Any:
    """A Series or DataFrame in the order of the `rows` and item `columns` asked for."""
    if not isinstance(answer, pd.Series | pd.DataFrame):
        return answer
    answer = answer.iloc[_order(answer.index, rows)]
    if columns is not None and isinstance(answer, pd.DataFrame):
        answer = answer.iloc[:, _order(answer.columns, pd.DataFrame({"item_id": columns}))]
    return answer


def _order(labels: "pd.Index[Any]", asked: pd.DataFrame) -> IntArray | slice:
    """Where each row of `asked` stands among an answer's labels.

    A `groupby` or a `pivot` in a model sorts its answer. Read in that order, users would get each other's
    scores, and a harm to one group would be spread over all. So each level of the labels is read as row
    numbers, as the values of one of the columns, or as the model's own codes, which say nothing. The answer
    is refused if its levels show that it was reordered, and do not tell how.
    """
    if isinstance(labels, pd.RangeIndex) and labels.name is None and labels.step == 1:
        return _AS_GIVEN
    matches: list[_Match] = []
    unmatched = list(asked.columns)
    by_number = None
    for depth in range(labels.nlevels):
        level = labels.get_level_values(depth)
        named = level.name in unmatched
        if not named and _is_row_numbers(level, len(asked)):
            by_number = np.argsort(level.to_numpy())
        names = [level.name] if named else [name for name in _IDS if name in unmatched]
        match = _matching_column(level, asked, names)
        if match is not None:
            unmatched.remove(match.column)
            matches.append(match)
        elif len(level) == len(asked) and not _are_codes(level, asked, names, named):
            raise _unplaced(labels)
    if not matches:
        return _AS_GIVEN if by_number is None else by_number
    given = _as_index([match.labels for match in matches])
    wanted = _as_index([match.values for match in matches])
    if by_number is not None and given.take(by_number).equals(wanted):
        return by_number
    if given.equals(wanted):
        return _AS_GIVEN
    # A single level that reads both as ids and as row numbers, with two results, cannot be placed.
    if given.is_unique and (by_number is None or labels.nlevels > 1):
        positions: IntArray = given.get_indexer(wanted)
        if (positions >= 0).all() and _one_answer_a_pair(asked, unmatched):
            return positions
    if by_number is not None and not given.sort_values().equals(wanted.sort_values()):
        return by_number
    if len(labels) != len(asked):
        return _AS_GIVEN
    raise _unplaced(labels)


def _as_index(levels: "list[pd.Index[Any]]") -> "pd.Index[Any]":
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]


def _is_row_numbers(level: "pd.Index[Any]", rows: int) -> bool:
    return level.dtype.kind in "iu" and np.array_equal(np.sort(level.to_numpy()), np.arange(rows))


def _matching_column(level: "pd.Index[Any]", asked: pd.DataFrame, names: list[Any]) -> _Match | None:
    """The column whose values are all among the labels: an equal one, or else the one with most values."""
    if isinstance(level, pd.CategoricalIndex):
        level = pd.Index(np.asarray(level))
    numeric = level.dtype.kind in "iuf"
    labels = level if numeric else level.astype(str)
    matches = []
    for name in names:
        values = pd.Index(asked[name])
        try:
            values = pd.Index(pd.to_numeric(values)) if numeric else values.astype(str)
        except (ValueError, TypeError):
            continue
        if values.isin(labels).all():
            matches.append(_Match(name, labels, values))
    return max(matches, key=lambda match: (match.values.equals(labels), match.values.nunique()), default=None)


def _are_codes(level: "pd.Index[Any]", asked: pd.DataFrame, names: list[Any], named: bool) -> bool:
    """Whether labels that match no column can be the model's own codes for the rows, in order."""
    if level.dtype.kind not in "iuf" or (named and level.is_unique):
        text = level.astype(str)
        if any(text.isin(asked[name]).any() for name in names if name in _IDS):
            return False
    return not named or np.array_equal(level.factorize()[0], asked[level.name].factorize()[0])


def _one_answer_a_pair(asked: pd.DataFrame, unmatched: list[Any]) -> bool:
    """Whether the matched columns tell the rows apart, as far as their ids do."""
    matched = [name for name in asked.columns if name not in unmatched]
    ids = [name for name in _IDS if name in asked]
    return bool(asked.duplicated(matched).sum() <= asked.duplicated(ids).sum())


def _unplaced(labels: "pd.Index[Any]") -> InputError:
    return InputError(
        f"its answer is labelled {user_examples(labels)}, which is not "
        "the order that it was asked in, and does "
        "not tell which row each value belongs to. Keep the index of the frame that it is given, or label "
        "the answer with the user and item ids."
    )
