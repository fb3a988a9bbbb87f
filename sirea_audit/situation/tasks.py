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
from sirea_audit.metrics.ranking import Metric, Ranks


def rating_sts(original: FloatArray, flipped: FloatArray) -> tuple[FloatArray, BoolArray]:
    """SIReA Eq. 1 clipped to [0, 1], and where it was clipped. Equal predictions score 1, even at zero."""
    change, size = np.abs(original - flipped), np.abs(original)
    clipped = change > size
    relative = np.divide(change, size, out=np.zeros_like(change), where=size > 0)
    return np.where(clipped, 0.0, 1 - relative), clipped


class Task(ABC):
    """What a model is asked for, and how a change in its answer is scored."""

    name: ClassVar[str]
    #: What an instance is: a test row, or a user's list.
    instance: ClassVar[Literal["pair", "list"]]
    #: Whether the STS takes a change in proportion to the output.
    is_relative: ClassVar[bool] = False

    def __str__(self) -> str:
        return self.name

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


@dataclass(frozen=True, kw_only=True)
class Rating(PairTask):
    """Predicting a rating. Predictions are bounded to `scale`, or else to the data's, if it is known."""

    name: ClassVar[str] = "rating"
    is_relative, output = True, "ratings"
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
    """Predicting the probability of a like: a rating of `liked_from` or more, or the `liked` column."""

    name: ClassVar[str] = "binary"
    output = "probabilities"
    liked_from: float | None = None

    def bound(self, values: FloatArray, source: str, where: Callable[[int], str]) -> tuple[FloatArray, int]:
        if (bad := (values < 0) | (values > 1)).any():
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
    """Ranking the `catalogue` less the user's training items, or with `candidates` their `test` items."""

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
        if self.measure().k is None:
            raise InputError("a top-N task needs a list length. Pass one, like TopN(k=10).")

    def __str__(self) -> str:
        if self == TopN():
            return self.name
        options = ("candidates", "discount", "gain")
        unusual = [getattr(self, key) for key in options if getattr(self, key) != getattr(TopN(), key)]
        return "-".join([self.name, str(self.measure()), *unusual])

    @property
    def output(self) -> str:
        return str(self.measure())

    def resolved(self, test: pd.DataFrame | None, rating_scale: tuple[float, float] | None) -> Self:
        if test is None:
            raise InputError(
                "the top-N task scores lists against held-out items. Give them with --test FILE (test=)."
            )
        return replace(self, gain=self.measure().gain_used(test))

    def accuracy(self, ranks: Ranks, gains: FloatArray) -> dict[str, float]:
        own = self.measure()
        metrics = sorted({replace(own, name="ndcg"), own}, key=str)
        return {str(metric): float(np.nanmean(metric.per_user(ranks, gains))) for metric in metrics}

    def measure(self) -> Metric:
        return Metric(self.metric, self.k, discount=self.discount, gain=self.gain)

    def settings(self) -> dict[str, Any]:
        return {
            "metric": str(self.measure()),
            "candidates": self.candidates,
            "discount": self.discount,
            "gain": self.gain,
        }
