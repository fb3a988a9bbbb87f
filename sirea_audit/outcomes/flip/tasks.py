"""The three recommendation tasks, and the Situation Test Score of each."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.errors import InputError, ModelError
from sirea_audit.metrics.accuracy import precision_and_recall, rmse
from sirea_audit.metrics.agreement import AGREEMENTS
from sirea_audit.metrics.ranking import METRICS, Metric, Ranks


def rating_sts(original: FloatArray, flipped: FloatArray) -> tuple[FloatArray, BoolArray]:
    """SIReA Eq. 1 clipped to [0, 1], and where it was clipped. Equal predictions score 1, even at zero."""
    change, size = original - flipped, np.abs(original)
    np.abs(change, out=change)
    clipped = change > size
    relative = np.divide(change, size, out=change, where=size > 0)
    relative[clipped] = 1
    return np.subtract(1, relative, out=relative), clipped


class Task(ABC):
    """What a model is asked for, and how a change in its answer is scored."""

    name: ClassVar[str]
    #: What an instance is: a test row, or a user's list.
    instance: ClassVar[Literal["pair", "list"]]

    def __str__(self) -> str:
        return self.name

    @property
    def is_relative(self) -> bool:
        """Whether the STS takes a change in proportion to the output."""
        return False

    @property
    def compares_lists(self) -> bool:
        """Whether the STS is the agreement of two lists. That needs no test rows, and has no direction."""
        return False

    @property
    @abstractmethod
    def output(self) -> str:
        """The model's output, as in "the flip moves their ratings"."""

    def settings(self) -> dict[str, Any]:
        return {}

    def resolved(self, test: pd.DataFrame | None, rating_scale: tuple[float, float] | None) -> Self:
        """The task with what it leaves to the data filled in."""
        return self

    def sts(self, original: FloatArray, flipped: FloatArray) -> tuple[FloatArray, BoolArray]:
        """SIReA Eq. 2 (of a ranking metric) and Eq. 3 (of a probability), and where it was clipped."""
        return 1 - np.abs(original - flipped), np.zeros(len(original), dtype=bool)


class PairTask(Task):
    instance = "pair"

    @abstractmethod
    def bound(self, values: FloatArray, source: str, where: Callable[[int], str]) -> tuple[FloatArray, int]:
        """The predictions as they are scored, and how many were cut to their range."""

    @abstractmethod
    def accuracy(self, values: FloatArray, test: pd.DataFrame) -> dict[str, float]: ...


def require_task(task: object) -> None:
    if not isinstance(task, Task):
        raise InputError(f"task is {task!r}. Pass Rating(), Binary() or TopN(k=10).")


def require_lists(task: Task, item_groups: str | None) -> None:
    if item_groups is not None and task.instance != "list":
        raise InputError(f"item_groups is for lists, and the task is {task}. Use TopN(), or leave it out.")


@dataclass(frozen=True, kw_only=True)
class Rating(PairTask):
    """Predicting a rating. STS is 1 less the change, as a share of the original (SIReA Eq. 1).

    Args:
        scale: The lowest and the highest rating, to which predictions are bounded. The default is the
            data's, if it is known.

    Attributes:
        name: "rating".

    Examples:
        >>> from sirea_audit import score_predictions
        >>> rows = pd.DataFrame({"user_id": [1], "item_id": "a", "original": 4.0, "flipped": 3.0})
        >>> score_predictions(rows, task=Rating(scale=(1, 5))).models["model"].mean_sts.estimate
        0.75
    """

    name: ClassVar[str] = "rating"
    is_relative = True
    output = "ratings"
    scale: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.scale is not None and not (len(self.scale) == 2 and self.scale[0] < self.scale[1]):
            raise InputError(f"the rating scale is {self.scale!r}. Give its two ends, like (1, 5).")

    def settings(self) -> dict[str, Any]:
        return {"scale": None if self.scale is None else [float(end) for end in self.scale]}

    def resolved(self, test: pd.DataFrame | None, rating_scale: tuple[float, float] | None) -> Self:
        return replace(self, scale=rating_scale) if self.scale is None else self

    def sts(self, original: FloatArray, flipped: FloatArray) -> tuple[FloatArray, BoolArray]:
        return rating_sts(original, flipped)

    def bound(self, values: FloatArray, source: str, where: Callable[[int], str]) -> tuple[FloatArray, int]:
        if self.scale is None:
            return values, 0
        low, high = self.scale
        outside = int(np.sum((values < low) | (values > high)))
        # Mostly cut means another scale, which would hide bias.
        if outside > len(values) / 2 and len(values) >= 10:
            raise ModelError(
                f"{source} gives {outside:,} of {len(values):,} ratings outside the scale {low:g} to "
                f"{high:g} (they run from {values.min():.4g} to {values.max():.4g}). Return ratings on that "
                "scale, or state the right one."
            )
        return np.clip(values, low, high), outside

    def accuracy(self, values: FloatArray, test: pd.DataFrame) -> dict[str, float]:
        return {"rmse": rmse(values, test["rating"].to_numpy())} if len(test) and "rating" in test else {}


@dataclass(frozen=True, kw_only=True)
class Binary(PairTask):
    """Predicting the probability of a like or a click.

    Args:
        liked_from: The least rating that is a like, for accuracy. The default is the `liked` column.
        relative: Score the smaller probability over the larger, and not 1 less their difference. Use it
            for small probabilities such as click rates, which no difference would show.

    Attributes:
        name: "binary".

    Examples:
        >>> from sirea_audit import score_predictions
        >>> rows = pd.DataFrame({"user_id": [1], "item_id": "a", "original": 0.02, "flipped": 0.01})
        >>> score_predictions(rows, task=Binary(relative=True)).models["model"].mean_sts.estimate
        0.5
    """

    name: ClassVar[str] = "binary"
    output = "probabilities"
    liked_from: float | None = None
    relative: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.relative, bool):
            raise InputError(f"relative is {self.relative!r}. Pass True or False.")

    def __str__(self) -> str:
        return f"{self.name}-relative" if self.relative else self.name

    @property
    def is_relative(self) -> bool:
        return self.relative

    def settings(self) -> dict[str, Any]:
        return {"relative": True} if self.relative else {}

    def sts(self, original: FloatArray, flipped: FloatArray) -> tuple[FloatArray, BoolArray]:
        if not self.relative:
            return super().sts(original, flipped)
        smaller, larger = np.minimum(original, flipped), np.maximum(original, flipped)
        ratio = np.divide(smaller, larger, out=np.ones_like(larger), where=larger > 0)
        return ratio, np.zeros(len(original), dtype=bool)

    def bound(self, values: FloatArray, source: str, where: Callable[[int], str]) -> tuple[FloatArray, int]:
        bad = (values < 0) | (values > 1)
        if bad.any():
            raise ModelError(
                f"{source} gives {values[bad][0]:g} for {where(int(bad.argmax()))}, but a binary "
                "prediction is a probability from 0 to 1. These may be logits: apply the sigmoid first."
            )
        return values, 0

    def accuracy(self, values: FloatArray, test: pd.DataFrame) -> dict[str, float]:
        liked = self.labels(test)
        return {} if liked is None else precision_and_recall(values, liked)

    def labels(self, rows: pd.DataFrame) -> BoolArray | None:
        """Which rows are likes, or `None` where the data do not say."""
        if self.liked_from is not None:
            if "rating" not in rows:
                raise InputError("Binary(liked_from=...) needs a rating column in the data. Leave it out.")
            return np.asarray(rows["rating"] >= self.liked_from)
        if "liked" in rows:
            return rows["liked"].to_numpy(dtype=bool)
        if "rating" in rows and rows["rating"].isin([0, 1]).all():
            return rows["rating"].to_numpy(dtype=bool)
        return None


@dataclass(frozen=True)
class TopN(Task):
    """Ranking items for a user.

    Args:
        k: The length of a list.
        metric: "ndcg", "map", "recall" or "mrr" scores the change in the list's accuracy. "overlap" scores
            the fraction of the list that a flip leaves on it, and "rbo" the rank-biased overlap (p = 0.9),
            which also sees the order. Those two need no test rows.
        candidates: The "catalogue" less the user's training items, or only their "test" items.
        discount: nDCG's discount: "standard" or "jarvelin".
        gain: nDCG's gain: "rating", "count" or "binary".

    Attributes:
        name: "topn".
        compares_lists: Whether the metric is "overlap" or "rbo".

    Examples:
        >>> str(TopN(k=5, metric="overlap"))
        'topn-overlap@5'
    """

    name: ClassVar[str] = "topn"
    instance = "list"
    k: int = 10
    _: KW_ONLY
    metric: str = "ndcg"
    candidates: str = "catalogue"
    discount: str = "standard"
    gain: str = "rating"

    def __post_init__(self) -> None:
        if self.candidates not in ("catalogue", "test"):
            raise InputError(f"unknown candidates {self.candidates!r}. Use 'catalogue' or 'test'.")
        metrics = (*METRICS, *AGREEMENTS)
        if self.metric not in metrics:
            raise InputError(f"unknown metric {self.metric!r}. Use one of: {', '.join(metrics)}.")
        if self.measure().k is None:
            raise InputError("a top-N task needs a list length. Pass one, like TopN(k=10).")

    def __str__(self) -> str:
        if self == TopN():
            return self.name
        options = ("candidates", "discount", "gain")
        unusual = [getattr(self, key) for key in options if getattr(self, key) != getattr(TopN(), key)]
        return "-".join([self.name, self.output, *unusual])

    @property
    def output(self) -> str:
        return f"{self.metric}@{self.k}"

    @property
    def compares_lists(self) -> bool:
        return self.metric in AGREEMENTS

    def resolved(self, test: pd.DataFrame | None, rating_scale: tuple[float, float] | None) -> Self:
        if test is not None:
            return replace(self, gain=self.measure().gain_used(test))
        if not self.compares_lists:
            raise InputError(
                "the top-N task scores lists against held-out items. Give them with --test FILE (test=), or "
                "compare the lists themselves with --metric overlap (metric='overlap')."
            )
        return self

    def accuracy(self, ranks: Ranks, gains: FloatArray) -> dict[str, float]:
        if not (gains > 0).any():
            return {}
        chosen = self.measure()
        metrics = sorted({replace(chosen, name="ndcg"), chosen}, key=str)
        return {str(metric): float(np.nanmean(metric.per_user(ranks, gains))) for metric in metrics}

    def measure(self) -> Metric:
        """The metric of accuracy."""
        name = "ndcg" if self.compares_lists else self.metric
        return Metric(name, self.k, discount=self.discount, gain=self.gain)

    def settings(self) -> dict[str, Any]:
        of_gain = {} if self.compares_lists else {"discount": self.discount, "gain": self.gain}
        return {"metric": self.output, "candidates": self.candidates, **of_gain}
