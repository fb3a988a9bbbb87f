"""A response matrix in memory: checking it, and turning it into the arrays that the estimators read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError, examples

ResponsesLike: TypeAlias = "pd.DataFrame | pd.Series[Any] | ArrayLike | os.PathLike[str]"
Labels: TypeAlias = "pd.Series[Any] | pd.Index[Any] | ArrayLike"

_ID_COLUMNS = ("id", "user_id", "item_id")
_SHAPE = "Give one row an instance and one column a model."


@dataclass(frozen=True, eq=False)
class Responses:
    """`scores` has an array a model, NaN where missing. `users` holds a code from 0 for each instance.

    The scores may be views of the caller's own arrays, and must not be changed.
    """

    scores: Sequence[FloatArray]
    models: tuple[str, ...]
    index: pd.Index
    users: IntArray | None

    @property
    def instances(self) -> int:
        return len(self.index)

    def check_scores(self) -> None:
        """Refuse a score outside [0, 1], and a model with none. A fit calls this only to name the place."""
        for model, scores in zip(self.models, self.scores, strict=True):
            outside = np.flatnonzero((scores < 0) | (scores > 1))
            if len(outside):
                others = f", as are {len(outside) - 1:,} more in this column" if len(outside) > 1 else ""
                raise InputError(
                    f"{row_name(self.index, int(outside[0]))}, column {model!r}: {scores[outside[0]]} is "
                    f"outside [0, 1]{others}. Scores run from 0 to 1: rescale percentages, and clip the rest."
                )
            if np.isnan(scores).all():
                raise no_responses(model)


def no_responses(model: str) -> InputError:
    return InputError(f"column {model!r} has no responses. Remove the column, or fill in its scores.")


def read_responses(responses: ResponsesLike, users: "Labels | None" = None) -> Responses:
    """The scores are not looked at, and are copied only if they are not doubles already."""
    frame = _as_frame(responses)
    models = tuple(str(column) for column in frame.columns)
    check_layout(models, len(frame))
    scores = [_numbers(frame.iloc[:, position], model) for position, model in enumerate(models)]
    if users is None and "user_id" in frame.index.names:
        users = frame.index.get_level_values("user_id")
    return Responses(scores, models, frame.index, None if users is None else user_codes(users, frame.index))


def row_name(index: pd.Index, position: int) -> str:
    label = index[position]
    parts = label if isinstance(index, pd.MultiIndex) else (label,)
    named = zip(index.names, parts, strict=True)
    return "row " + ", ".join(f"{part}" if name is None else f"{name} {part}" for name, part in named)


def is_arrow_frame(responses: object) -> bool:
    """A frame of Polars, pyarrow or DuckDB. A single column has the stream interface too."""
    return hasattr(responses, "__arrow_c_stream__") and (
        hasattr(responses, "columns") or hasattr(responses, "schema")
    )


def _as_frame(responses: ResponsesLike) -> pd.DataFrame:
    if isinstance(responses, str | os.PathLike | pd.DataFrame) or is_arrow_frame(responses):
        from sirea_audit.data.responses import is_long, read_matrix

        is_matrix = isinstance(responses, pd.DataFrame) and not is_long(responses)
        return cast(pd.DataFrame, responses) if is_matrix else read_matrix(cast(Any, responses)).frame
    if isinstance(responses, pd.Series):
        return responses.to_frame("model_0" if responses.name is None else responses.name)
    try:
        array = responses if isinstance(responses, np.ma.MaskedArray) else np.asarray(responses)
    except ValueError as error:
        raise InputError(f"the rows of the responses differ in length. {_SHAPE}") from error
    if array.ndim not in (1, 2):
        raise InputError(f"the responses have {array.ndim} dimensions, where a matrix has 2. {_SHAPE}")
    frame = pd.DataFrame(array, copy=False)
    frame.columns = pd.Index([f"model_{position}" for position in frame.columns])
    return frame


def check_layout(models: tuple[str, ...], instances: int) -> None:
    if instances == 0 or not models:
        raise InputError(f"the response matrix is empty: {instances} rows, {len(models)} columns. {_SHAPE}")
    if len(models) > max(500, 10 * instances):
        raise InputError(
            f"the response matrix has {instances:,} rows and {len(models):,} columns, "
            f"so it is probably transposed. {_SHAPE}"
        )
    ids = [name for name in models if name in _ID_COLUMNS]
    if ids:
        raise InputError(
            f"column {examples(ids)} identifies instances and is not a model. "
            f"Move it to the index: responses.set_index({ids})."
        )
    names = pd.Index(models)
    if names.has_duplicates:
        raise InputError(
            f"more than one column is named {examples(names[names.duplicated()].unique())}. "
            "Give each model its own name."
        )


def _numbers(column: "pd.Series[Any]", model: str) -> FloatArray:
    """A column as doubles, with NaN for every kind of blank."""
    if column.dtype == np.float64:
        return column.to_numpy()
    if column.dtype.kind in "cmM":
        raise InputError(f"column {model!r} holds {column.dtype} values. Scores are numbers from 0 to 1.")
    if column.dtype.kind not in "biuf":
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        for position in np.flatnonzero(numbers.isna() & column.notna()).tolist():
            text = str(column.iloc[position]).strip()
            if text:
                raise InputError(
                    f"{row_name(column.index, position)}, column {model!r}: {text[:60]!r} is not a number. "
                    "Give a score from 0 to 1, or leave a missing response blank."
                )
        column = numbers
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def user_codes(users: Labels, index: pd.Index) -> IntArray:
    labels = users if isinstance(users, pd.Series | pd.Index | np.ndarray) else np.array(users, dtype=object)
    if labels.shape != (len(index),):
        raise InputError(
            f"users has shape {labels.shape}, and the responses have {len(index):,} rows. "
            "Give one user label a row."
        )
    codes: IntArray = pd.factorize(labels)[0]
    if codes.min() < 0:
        raise InputError(f"{row_name(index, int(codes.argmin()))} has no user. Give one user label a row.")
    return codes
