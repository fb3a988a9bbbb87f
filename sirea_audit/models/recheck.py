"""Whether stored answers and fresh ones come from the same model.

Answers are frames of `row` and `score`, and for lists `item`. A false alarm only costs asking again.
"""

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.models.checked import differs

#: The same model goes beyond this many standard errors once in 2,000 comparisons.
STANDARD_ERRORS = 3.5


def answers_differ(stored: pd.DataFrame, fresh: pd.DataFrame) -> bool:
    scores = _side_by_side([stored, fresh]).to_numpy()
    return bool(differs(scores[:, 0], scores[:, 1]).any())


def samples_differ(first: pd.DataFrame, second: pd.DataFrame, fresh: pd.DataFrame) -> bool:
    """A permutation test of two stored samples and a fresh one, in its normal approximation.

    If the model is the same, a row's three answers are exchangeable, whatever its noise. So the fresh one
    should be no further from the other two than they are, and no higher or lower. A list counts as a vector
    with 1 / rank for each of its items. Stored samples that agree throughout are compared exactly.
    """
    if not answers_differ(first, second):
        return answers_differ(first, fresh)
    samples = [first, second, fresh]
    if "item" in fresh:
        samples = [
            lists.assign(score=1 / lists.groupby("row")["score"].rank(ascending=False)) for lists in samples
        ]
    values = _side_by_side(samples).fillna(0)
    distances = pd.DataFrame({at: values.sub(values[at], axis=0).abs().sum(axis=1) for at in values})
    return any(_last_stands_out(table.groupby(level="row").sum().to_numpy()) for table in (values, distances))


def _side_by_side(answers: list[pd.DataFrame]) -> pd.DataFrame:
    labels = sorted(set(answers[0].columns) - {"score"})
    return pd.concat([frame.set_index(labels)["score"] for frame in answers], axis=1, ignore_index=True)


def _last_stands_out(values: FloatArray) -> bool:
    """Whether the last column's total is far from that of one value drawn at random from each row."""
    excess = (values[:, -1] - values.mean(axis=1)).sum()
    return bool(abs(excess) > STANDARD_ERRORS * np.sqrt(values.var(axis=1).sum()) + 1e-9)
