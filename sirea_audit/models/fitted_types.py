"""Giving an estimator its inputs in the types that it was fitted on.

Ids reach a model as text. An encoder that was fitted on integers takes "7" for a new category, and with
`handle_unknown="ignore"` drops it silently, so the audit would test a model that knows nobody. To prevent
that, `FittedTypes` follows each input column through the estimator to the encoder that reads it, and spells
its values as that encoder's categories. `with_fitted_ids` covers steps that cannot be looked into, such as a
user's own lookup, by trying the ids both ways.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.data.reading.source import spell
from sirea_audit.errors import InputError
from sirea_audit.models.boosters import LightGBMCategories, xgboost_categories

#: An input column's name, or its position in an array. `None` is a column that some step has made.
InputColumn: TypeAlias = str | int | None
Learned: TypeAlias = Iterator[tuple[InputColumn, "pd.Index[Any]"]]

_IDS = ("user_id", "item_id")
_TRIAL_ROWS = 256
_STRANGER = "987654321"


@dataclass(frozen=True, eq=False)
class FittedTypes:
    """The categories of the input columns that encoders read, and of those that boosted trees read."""

    encoded: Mapping[str | int, "pd.Index[Any]"]
    xgboost: Mapping[str, "pd.Index[Any]"]
    lightgbm: list[LightGBMCategories]

    @classmethod
    def of(cls, estimator: Any) -> Self:
        encoded = {name: values for name, values in _learned(estimator, None) if name is not None}
        parts = list(_parts(estimator))
        xgboost = dict(named for part in parts for named in xgboost_categories(part))
        boosters = [part.booster_ for part in parts if hasattr(part, "booster_")]
        lightgbm = [LightGBMCategories.of(booster) for booster in boosters if booster.pandas_categorical]
        return cls(encoded, xgboost, lightgbm)

    def restore(self, inputs: Any) -> Any:
        if isinstance(inputs, np.ndarray) and inputs.ndim == 2 and inputs.dtype.kind in "OU":
            return self.restore(pd.DataFrame(inputs, dtype=object)).to_numpy(dtype=object)
        if not isinstance(inputs, pd.DataFrame):
            return inputs
        categorical = dict(self.xgboost)
        for booster in self.lightgbm:
            categorical |= booster.by_column(inputs)
        restored = inputs.copy(deep=False)
        for position, name in enumerate(inputs.columns):
            categories = self.encoded.get(name, self.encoded.get(position))
            if categories is not None:
                restored[name] = _like(inputs[name], categories)
            elif name in categorical:
                restored[name] = _categorical(_like(inputs[name], categorical[name]), categorical[name])
        return restored


def with_fitted_ids(pairs: pd.DataFrame, predict: Callable[[pd.DataFrame], FloatArray]) -> pd.DataFrame:
    """Ids as integers, where a trial shows that some step refuses or ignores them as text, and not so."""

    def attempt(rows: pd.DataFrame) -> FloatArray | None:
        try:
            return predict(rows.copy())
        except Exception:
            return None

    names = [name for name in _IDS if name in pairs and _are_integers(pairs[name])]
    if not names:
        return pairs
    rows = pairs.iloc[:: math.ceil(len(pairs) / _TRIAL_ROWS)].reset_index(drop=True)
    for integers in ([], *([name] for name in names), names):
        types = dict.fromkeys(integers, "int64")
        predictions = attempt(rows.astype(types))
        if predictions is not None:
            break
    else:
        return pairs
    for name in names:
        if name in types:
            continue
        with_strangers = attempt(rows.astype(types).assign(**{name: _STRANGER}))
        if with_strangers is not None and np.array_equal(with_strangers, predictions):
            with_integers = attempt(rows.astype(types | {name: "int64"}))
            if with_integers is not None and not np.allclose(with_integers, predictions):
                types[name] = "int64"
                predictions = with_integers
    return pairs.astype(types) if types else pairs


def _are_integers(ids: "pd.Series[Any]") -> bool:
    texts = ids.unique()
    return len(texts) > 0 and all(
        isinstance(text, str) and text.isdecimal() and len(text) < 19 for text in texts
    )


def _categorical(values: "pd.Series[Any]", categories: "pd.Index[Any]") -> pd.Categorical:
    return pd.Categorical(values.where(values.isin(categories)), categories=categories)


def _like(column: "pd.Series[Any]", categories: "pd.Index[Any]") -> "pd.Series[Any]":
    """Each value as the category that it spells, and a new one in the categories' type if it can be."""
    known = categories.dropna()
    codes, values = pd.factorize(np.asarray(column, dtype=object))
    numeric = known.inferred_type in ("integer", "floating", "mixed-integer-float")
    if len(known) == 0 or (numeric and column.dtype.kind in "iuf" and column.dtype.name != "category"):
        return column
    spelled = {spell(category): category for category in known}
    spelled |= {category: category for category in known if isinstance(category, str)}
    respelled = [spelled.get(spell(value), _number(value) if numeric else value) for value in values]
    if all(type(new) is type(old) and new == old for new, old in zip(respelled, values, strict=True)):
        return column
    restored = pd.Series(np.array([*respelled, np.nan], dtype=object)[codes], index=column.index)
    return restored.infer_objects() if numeric else restored


def _number(value: Any) -> float:
    for kind in (int, float):
        try:
            return value if isinstance(value, float) else kind(value)
        except (TypeError, ValueError):
            continue
    raise InputError(
        f"it was fitted on numbers where the data have {str(value)[:60]!r}. Fit it on the data's own ids and "
        "values, or pass features=, a function that turns them into its codes."
    )


def _children(estimator: Any) -> Iterator[Any]:
    """The fitted estimators inside one, such as a search's best, or the members of an ensemble."""
    for value in getattr(estimator, "__dict__", {}).values():
        members = value[:8] if isinstance(value, list | tuple) else [value]
        for member in members:
            for part in member if isinstance(member, tuple) else [member]:
                if not isinstance(part, type) and (hasattr(part, "fit") or hasattr(part, "predict_proba")):
                    yield part


def _parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    for child in _children(estimator):
        yield from _parts(child)


def _learned(step: Any, columns: list[InputColumn] | None) -> Learned:
    """Each encoder's categories, by the input column that reaches it."""
    if columns is None:
        names = getattr(step, "feature_names_in_", range(getattr(step, "n_features_in_", 0)))
        columns = [name if isinstance(name, int) else str(name) for name in names] or None
    categories = getattr(step, "categories_", None)
    if isinstance(categories, list):
        if columns is not None and len(columns) == len(categories):
            yield from zip(columns, map(pd.Index, categories), strict=True)
    elif hasattr(step, "transformers_"):
        names = list(getattr(step, "feature_names_in_", range(step.n_features_in_)))
        reaching = pd.Series(
            columns if len(columns or ()) == len(names) else names, index=names, dtype=object
        )
        for _, part, chosen in step.transformers_:
            yield from _learned(part, _chosen(reaching, chosen))
    elif hasattr(step, "steps"):
        for _, part in step.steps:
            yield from _learned(part, columns)
            columns = _passed_on(part, columns)
    else:
        for child in _children(step):
            yield from _learned(child, columns)


def _chosen(reaching: "pd.Series[Any]", chosen: Any) -> list[InputColumn]:
    """The columns that one of a ColumnTransformer's selections picks."""
    if isinstance(chosen, slice):
        return list(reaching[chosen])
    keys = np.atleast_1d(np.asarray(chosen))
    return list(reaching.loc[keys] if keys.dtype.kind in "OU" else reaching.iloc[keys])


def _passed_on(step: Any, columns: list[InputColumn] | None) -> list[InputColumn] | None:
    """Which input column each of a step's outputs still is. Without names, later steps use their own."""
    if step is None or isinstance(step, str):
        return columns
    try:
        outputs = list(step.get_feature_names_out())
    except (AttributeError, ValueError, TypeError):
        return None if columns is None or isinstance(columns[0], str) else [None] * len(columns)
    names = getattr(step, "feature_names_in_", [f"x{at}" for at in range(getattr(step, "n_features_in_", 0))])
    source: dict[str, InputColumn] = dict(zip(names, columns or names, strict=False))
    encoded = {column for column, _ in _learned(step, columns)}
    sources = [source.get(name, source.get(name.partition("__")[2])) for name in outputs]
    return [None if column in encoded else column for column in sources]
