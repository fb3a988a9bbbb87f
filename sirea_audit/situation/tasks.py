"""The three recommendation tasks, and the Situation Test Score of each."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.errors import InputError
from sirea_audit.metrics.ranking import Metric


def rating_sts(original: FloatArray, flipped: FloatArray) -> tuple[FloatArray, BoolArray]:
    """SIReA Eq. 1 clipped to [0, 1], and where it was clipped. Equal predictions score 1, even at zero."""
    change, size = np.abs(original - flipped), np.abs(original)
    clipped = change > size
    relative = np.divide(change, size, out=np.zeros_like(change), where=size > 0)
    return np.where(clipped, 0.0, 1 - relative), clipped


def absolute_sts(original: FloatArray, flipped: FloatArray) -> FloatArray:
    """SIReA Eq. 2 (of a ranking metric) and Eq. 3 (of a probability)."""
    return 1 - np.abs(original - flipped)


@dataclass(frozen=True, kw_only=True)
class Rating:
    """Predicting a rating. Predictions are bounded to `scale`, or else to the data's, if it is known."""

    name: ClassVar[str] = "rating"
    scale: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.scale is not None and not (len(self.scale) == 2 and self.scale[0] < self.scale[1]):
            raise InputError(f"the rating scale is {self.scale!r}. Give its two ends, like (1, 5).")

    def __str__(self) -> str:
        return self.name

    def settings(self) -> dict[str, Any]:
        return {"scale": None if self.scale is None else [float(end) for end in self.scale]}


@dataclass(frozen=True, kw_only=True)
class Binary:
    """Predicting the probability of a like: a rating of `liked_from` or more, or the `liked` column."""

    name: ClassVar[str] = "binary"
    liked_from: float | None = None

    def __str__(self) -> str:
        return self.name

    def settings(self) -> dict[str, Any]:
        return {}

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
class TopN:
    """Ranking the `catalogue` less the user's training items, or with `candidates` their `test` items."""

    name: ClassVar[str] = "topn"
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

    def measure(self) -> Metric:
        return Metric(self.metric, self.k, discount=self.discount, gain=self.gain)

    def settings(self) -> dict[str, Any]:
        return {
            "metric": str(self.measure()),
            "candidates": self.candidates,
            "discount": self.discount,
            "gain": self.gain,
        }


Task: TypeAlias = Rating | Binary | TopN
