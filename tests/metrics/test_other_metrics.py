"""Accuracy, exposure and rating unfairness against their definitions."""

import numpy as np
import pytest

from sirea_audit.metrics.accuracy import precision_and_recall, rmse
from sirea_audit.metrics.exposure import gini
from sirea_audit.metrics.unfairness import rating_unfairness


def test_accuracy_equals_scikit_learns():
    reference = pytest.importorskip("sklearn.metrics", reason="needs scikit-learn")
    predicted, actual = np.random.default_rng(0).random((2, 50))
    assert rmse(predicted, actual) == pytest.approx(reference.root_mean_squared_error(actual, predicted))
    precision, recall, *_ = reference.precision_recall_fscore_support(
        actual > 0.4, predicted >= 0.5, average="binary"
    )
    assert precision_and_recall(predicted, actual > 0.4) == pytest.approx(
        {"precision": precision, "recall": recall}
    )


def test_precision_with_no_positive_prediction_is_nan():
    assert np.isnan(precision_and_recall(np.zeros(2), np.ones(2, dtype=bool))["precision"])


def test_gini_is_the_mean_absolute_difference_over_twice_the_mean():
    amounts = np.random.default_rng(0).poisson(2, 40)
    assert gini(amounts) == pytest.approx(np.abs(amounts[:, None] - amounts).mean() / (2 * amounts.mean()))
    assert gini(np.array([3, 3, 3])) == 0
    assert gini(np.array([0, 0, 0, 8])) == 0.75
    assert np.isnan(gini(np.zeros(3)))


def test_rating_unfairness_by_hand():
    # Mean errors by item: group 0 has +1 and -2, group 1 has -0.5 and -1. Only group 0 rated item 2.
    group, item = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 1, 2, 0, 1])
    table = rating_unfairness(group, item, np.array([0.5, 1.5, -2, 9, -0.5, -1]), 3)
    expected = {"value": 1.25, "absolute": 0.75, "underestimation": 0.75, "overestimation": 0.5, "items": 2}
    assert table.loc[0].to_dict() == table.loc[1].to_dict() == expected
    assert table.loc[2, "items"] == 0
    assert np.isnan(table.loc[2, "value"])
