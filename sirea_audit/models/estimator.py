"""scikit-learn-style estimators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError, examples
from sirea_audit.scoring.protocol import ScoresPairs


@dataclass(frozen=True)
class _Estimator:
    estimator: Any
    features: Callable[[pd.DataFrame], Any] | list[str]
    liked_column: int | None

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        if callable(self.features):
            inputs = self.features(pairs)
        elif absent := [name for name in self.features if name not in pairs]:
            raise InputError(
                f"it reads the columns {examples(absent)}, and the pairs have only "
                f"{examples(pairs.columns, 12)}. "
                "Pass features=, a function that builds the estimator's input from the pairs."
            )
        else:
            inputs = pairs[self.features]
        if self.liked_column is None:
            return np.asarray(self.estimator.predict(inputs))
        return np.asarray(self.estimator.predict_proba(inputs))[:, self.liked_column]


def from_estimator(
    estimator: Any,
    *,
    features: Callable[[pd.DataFrame], Any] | Sequence[str] | None = None,
    liked: object = 1,
) -> ScoresPairs:
    """A fitted regressor's `predict`, or a classifier's probability of the class `liked`.

    `features` builds the estimator's input from the pairs, or names its columns. The default is the
    columns that it was fitted on.
    """
    kind = type(estimator).__name__
    if not (hasattr(estimator, "predict") or hasattr(estimator, "predict_proba")):
        raise InputError(f"a {kind} has no predict method. Pass a fitted estimator.")
    if features is None and (features := getattr(estimator, "feature_names_in_", None)) is None:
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
    return _Estimator(estimator, features if callable(features) else list(features), column)
