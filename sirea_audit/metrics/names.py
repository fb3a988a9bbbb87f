"""What tasks and metrics are called in text."""

import math
from collections.abc import Mapping

_METRICS = {"rmse": "RMSE", "mae": "MAE", "ndcg": "nDCG", "mrr": "MRR"}


def task_name(task: str) -> str:
    name, _, options = task.partition("-")
    if name == "topn":
        name = "top-N"
    return f"{name} ({options})" if options else name


def metric_name(key: str) -> str:
    name, at, depth = key.partition("@")
    return _METRICS.get(name, name) + at + depth


def accuracy_text(accuracy: Mapping[str, float | None]) -> str:
    """Such as "RMSE 0.931, MAE 0.734". A figure that the data do not give is left out."""
    known = {key: value for key, value in accuracy.items() if value is not None and math.isfinite(value)}
    return ", ".join(f"{metric_name(key)} {value:.3f}" for key, value in known.items())
