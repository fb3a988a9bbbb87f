"""The `features=` option of the adapters: what a model reads of the rows that it is asked about."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import pandas as pd

from sirea_audit.errors import InputError, examples
from sirea_audit.models.boosters import lightgbm_name

Features: TypeAlias = Callable[[pd.DataFrame], Any] | Sequence[str]


def select_features(rows: pd.DataFrame, features: Features | None) -> Any:
    if features is None:
        return rows
    if callable(features):
        return features(rows)
    names = [features] if isinstance(features, str) else list(features)
    # LightGBM remembers the column "home town" as "home_town".
    respelled = {lightgbm_name(column): str(column) for column in rows}
    names = [name if name in rows else respelled.get(name, name) for name in names]
    absent = [name for name in names if name not in rows]
    if absent:
        raise InputError(
            f"it reads the columns {examples(absent)}, and the rows have only {examples(rows.columns, 12)}. "
            "Pass features=, a function that builds its input from the rows."
        )
    return rows[names]
