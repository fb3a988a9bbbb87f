"""Accuracy of predicted ratings and probabilities."""

import numpy as np

from sirea_audit.arrays import BoolArray, FloatArray


def rmse(predicted: FloatArray, actual: FloatArray) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))


def precision_and_recall(probability: FloatArray, liked: BoolArray) -> dict[str, float]:
    """At a probability of one half. A ratio with nothing under it is NaN."""
    predicted = probability >= 0.5
    hits = int(np.sum(predicted & liked))
    totals = {"precision": int(predicted.sum()), "recall": int(liked.sum())}
    return {name: hits / total if total else float("nan") for name, total in totals.items()}
