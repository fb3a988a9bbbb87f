"""What tasks and metrics are called in text."""

import math
from collections.abc import Mapping

_METRICS = {"rmse": "RMSE", "mae": "MAE", "ndcg": "nDCG", "mrr": "MRR"}
#: What each comparison of a list with its flipped twin looks at.
_AGREEMENTS = {"overlap": "overlap", "rbo": "order"}


def task_name(task: str) -> str:
    """Such as "top-10 order" for "topn-rbo@10", and "top-N (nDCG@5)" for "topn-ndcg@5"."""
    name, *options = task.split("-")
    if name == "topn":
        compares_lists = options and options[0].partition("@")[0] in _AGREEMENTS
        name = metric_name(options.pop(0)) if compares_lists else "top-N"
    return f"{name} ({', '.join(map(metric_name, options))})" if options else name


def metric_name(key: str) -> str:
    name, at, depth = key.partition("@")
    if name in _AGREEMENTS and depth:
        return f"top-{depth} {_AGREEMENTS[name]}"
    return _METRICS.get(name, name) + at + depth


def accuracy_text(accuracy: Mapping[str, float | None]) -> str:
    """Such as "RMSE 0.931, MAE 0.734". A figure that the data do not give is left out."""
    known = {key: value for key, value in accuracy.items() if value is not None and math.isfinite(value)}
    return ", ".join(f"{metric_name(key)} {value:.3f}" for key, value in known.items())
