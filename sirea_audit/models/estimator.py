"""scikit-learn-style estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError, examples
from sirea_audit.models.features import Features, select_features
from sirea_audit.models.fitted_types import FittedTypes, with_fitted_ids
from sirea_audit.models.protocol import ScoresPairs


@dataclass(frozen=True, eq=False)
class _Estimator:
    estimator: Any
    features: Features
    liked_column: int | None
    types: FittedTypes

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        return self._predict(with_fitted_ids(pairs, self._predict))

    def _predict(self, pairs: pd.DataFrame) -> FloatArray:
        inputs = self.types.restore(select_features(pairs, self.features))
        if self.liked_column is None:
            return np.asarray(self.estimator.predict(inputs))
        return np.asarray(self.estimator.predict_proba(inputs))[:, self.liked_column]


def from_estimator(
    estimator: Any,
    *,
    features: Features | None = None,
    liked: object = 1,
) -> ScoresPairs:
    """A fitted regressor's `predict`, or a classifier's probability of the class `liked`.

    Ids and attributes are given the types that it was fitted on, such as integers or categories.

    Args:
        estimator: A scikit-learn estimator or pipeline, or one with that interface, such as LightGBM's.
        features: A function that builds its input from the pairs, or the columns' names. The default is the
            columns that it was fitted on.
        liked: The class whose probability is the score.

    Examples:
        >>> import pandas as pd
        >>> from sirea_audit.models import from_estimator
        >>> from sklearn.linear_model import LinearRegression
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.preprocessing import OneHotEncoder
        >>> pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
        >>> model = from_estimator(pipeline.fit(pd.DataFrame({"item_id": [7, 8]}), [2.0, 4.0]))
        >>> model.score(pd.DataFrame({"user_id": "1", "item_id": ["7", "8"]})).round(2).tolist()
        [2.0, 4.0]
    """
    kind = type(estimator).__name__
    if not (hasattr(estimator, "predict") or hasattr(estimator, "predict_proba")):
        raise InputError(f"a {kind} has no predict method. Pass a fitted estimator.")
    if features is None:
        features = getattr(estimator, "feature_names_in_", None)
    if features is None:
        raise InputError(
            f"this {kind} does not know its columns. Fit it on a DataFrame first, or pass features=, a "
            "function that builds its input from the pairs."
        )
    column = None
    if hasattr(estimator, "predict_proba"):
        classes = list(getattr(estimator, "classes_", [0, 1]))
        if len(classes) != 2 or liked not in classes:
            raise InputError(
                f"this {kind} has the classes {examples(classes, 6)}, but needs two, one of them "
                f"liked={liked!r}. "
                "Name that class with liked=, or wrap the estimator in a function of your own."
            )
        column = classes.index(liked)
    elif hasattr(estimator, "classes_"):
        raise InputError(f"this {kind} gives no probabilities. Calibrate it, so that it has predict_proba.")
    return _Estimator(estimator, features, column, FittedTypes.of(estimator))
