"""The pandas categories that LightGBM and XGBoost were fitted on. They read such columns themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError, examples


def lightgbm_name(column: object) -> str:
    return str(column).replace(" ", "_")


def xgboost_categories(estimator: Any) -> "Iterator[tuple[str, pd.Index[Any]]]":
    """Nothing, unless the estimator is a fitted one of XGBoost's that keeps its categories."""
    if not (hasattr(estimator, "get_booster") and "_Booster" in vars(estimator)):
        return
    booster = estimator.get_booster()
    if hasattr(booster, "get_categories") and "c" in (booster.feature_types or ()):
        for name, values in booster.get_categories(export_to_arrow=True).to_arrow() or ():
            if values is not None:
                yield name, pd.Index(values.to_pylist())


@dataclass(frozen=True, eq=False)
class LightGBMCategories:
    """LightGBM keeps each categorical column's categories, in the columns' order, but not which columns.

    Its `categorical_feature` does not tell: that omits ordered categories, and may name any subset, or plain
    integers. So each list of categories is matched to a column by the evidence. LightGBM saw the column's
    codes, so their range must fit the list, and the column's values should be on it.
    """

    features: list[str]
    categories: "list[pd.Index[Any]]"
    #: Lists × features: what the fitted model says for each match, or minus infinity for an impossible one.
    evidence: FloatArray

    @classmethod
    def of(cls, booster: Any) -> Self:
        features = booster.feature_name()
        categories = [pd.Index(values) for values in booster.pandas_categorical]
        last_code = np.array([len(values) - 1 for values in categories])
        ranges = booster.dump_model(num_iteration=1)["feature_infos"]
        evidence = np.zeros((len(categories), len(features)))
        for position, name in enumerate(features):
            # A constant feature has no range. A missing category has the code -1.
            if name in ranges:
                low, high = ranges[name]["min_value"], ranges[name]["max_value"]
                possible = (low >= -1) & (high <= last_code) & (high % 1 == 0)
                is_categorical = bool(ranges[name]["values"])
                evidence[:, position] = np.where(possible, is_categorical + 2 * (high == last_code), -np.inf)
        return cls(features, categories, evidence)

    def by_column(self, inputs: pd.DataFrame) -> "dict[Any, pd.Index[Any]]":
        column_of = {lightgbm_name(column): column for column in inputs}
        evidence = self.evidence.copy()
        for position, name in enumerate(self.features):
            if name in column_of:
                evidence[:, position] += self._evidence_of(inputs[column_of[name]])
        first = _best_matches(evidence)
        last = len(self.features) - 1 - _best_matches(evidence[::-1, ::-1])[::-1]
        unsure = [self.features[position] for position in np.setxor1d(first, last)]
        if column_of.keys() & unsure:
            raise InputError(
                f"LightGBM does not record which of {examples(unsure)} it was given as a category. Pass "
                "features=, a function that gives the columns the types that they were fitted with."
            )
        names = [self.features[position] for position in first]
        matched = zip(names, self.categories, strict=True)
        return {column_of[name]: values for name, values in matched if name in column_of}

    def _evidence_of(self, column: "pd.Series[Any]") -> FloatArray:
        """For each list, up to 4 for the share of the column's values on it. A given type outweighs all."""
        values = _as_text(pd.Index(np.asarray(column.dropna().unique())))
        on_list = np.array([values.isin(_as_text(categories)).sum() for categories in self.categories])
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        return np.asarray(4 * on_list / max(len(values), 1) + 8 * declared)


def _as_text(values: "pd.Index[Any]") -> "pd.Index[str]":
    return values.astype(str).str.removesuffix(".0")


def _best_matches(evidence: FloatArray) -> Any:
    """A column for each row, rising, with the most evidence in all. Of equals, the earliest."""
    rows, columns = evidence.shape
    # totals[row, column] is the best total of the rows up to that one, if that one takes the column.
    totals = evidence.copy()
    for row in range(1, rows):
        totals[row] += np.append(-np.inf, np.maximum.accumulate(totals[row - 1])[:-1])
    matches = [columns]
    for row in reversed(range(rows)):
        matches.append(int(totals[row, : matches[-1]].round(9).argmax()))
    return np.array(matches[:0:-1])
