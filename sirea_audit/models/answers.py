"""Reading a model's answer: its numbers, and the rows that its labels say they belong to."""

from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError, examples

_IDS = ("user_id", "item_id")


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
        return [_without_tensors(one) for one in answer]
    return answer


def aligned(answer: Any, rows: pd.DataFrame, columns: "pd.Index[str] | None" = None) -> Any:
    """A Series or DataFrame in the order of the `rows` and item `columns` asked for."""
    if not isinstance(answer, pd.Series | pd.DataFrame):
        return answer
    if (order := _order(answer.index, rows)) is not None:
        answer = answer.iloc[order]
    if columns is not None and isinstance(answer, pd.DataFrame):
        order = _order(answer.columns, pd.DataFrame({"item_id": columns}))
        answer = answer if order is None else answer.iloc[:, order]
    return answer


def _order(labels: "pd.Index[Any]", asked: pd.DataFrame) -> IntArray | None:
    """Where each row of `asked` stands among the labels, or `None` if the answer is read as it comes.

    Labels are ids, other columns' values, row numbers, or the model's own codes, which say nothing.
    """
    if isinstance(labels, pd.RangeIndex) and labels.name is None and labels.step == 1:
        return None
    given: list[pd.Index[Any]] = []
    wanted: list[pd.Index[Any]] = []
    by_number, free = None, list(asked.columns)
    for depth in range(labels.nlevels):
        level = labels.get_level_values(depth)
        named = level.name in free
        if not named and _is_row_numbers(level, len(asked)):
            by_number = np.argsort(level.to_numpy())
        names = [level.name] if named else [name for name in _IDS if name in free]
        if (match := _column_of(level, asked, names)) is not None:
            free.remove(match[0])
            given.append(match[1])
            wanted.append(match[2])
        elif len(level) == len(asked) and not _are_codes(level, asked, names, named):
            raise _unplaced(labels)
    if not given:
        return by_number
    have, need = (pd.MultiIndex.from_arrays(keys) if len(keys) > 1 else keys[0] for keys in (given, wanted))
    if by_number is not None and have.take(by_number).equals(need):
        return by_number
    if have.equals(need):
        return None
    # A single level that reads both as ids and as row numbers, with two results, cannot be placed.
    if have.is_unique and (by_number is None or labels.nlevels > 1):
        found: IntArray = have.get_indexer(need)
        if (found >= 0).all() and _one_answer_a_pair(asked, free):
            return found
    if by_number is not None and not have.sort_values().equals(need.sort_values()):
        return by_number
    if len(labels) != len(asked):
        return None
    raise _unplaced(labels)


def _is_row_numbers(level: "pd.Index[Any]", rows: int) -> bool:
    return level.dtype.kind in "iu" and np.array_equal(np.sort(level.to_numpy()), np.arange(rows))


def _column_of(
    level: "pd.Index[Any]", asked: pd.DataFrame, names: list[Any]
) -> "tuple[str, pd.Index[Any], pd.Index[Any]] | None":
    """The column whose values are all among the labels, and both in one type. The closest fit wins."""
    numeric = level.dtype.kind in "iuf"
    if isinstance(level, pd.CategoricalIndex):
        return _column_of(pd.Index(np.asarray(level)), asked, names)
    own = level if numeric else level.astype(str)
    fits = []
    for name in names:
        column = pd.Index(asked[name])
        try:
            column = pd.Index(pd.to_numeric(column)) if numeric else column.astype(str)
        except (ValueError, TypeError):
            continue
        if column.isin(own).all():
            fits.append(((not column.equals(own), -column.nunique()), (name, own, column)))
    return min(fits, key=lambda fit: fit[0])[1] if fits else None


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
        f"its answer is labelled {examples(labels)}, which is not the order that it was asked in, and does "
        "not tell which row each value belongs to. Keep the index of the frame that it is given, or label "
        "the answer with the user and item ids."
    )
