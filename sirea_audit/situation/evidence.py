"""What a situation test observed, before anything is estimated from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import ModelError
from sirea_audit.estimate import Estimate


@dataclass(frozen=True)
class Response:
    """One model on every instance: its output before and after the worst flip, and the STS.

    For top-N the output is the ranking metric, and `lists` holds the two lists' heads.
    """

    original: FloatArray
    flipped: FloatArray
    sts: FloatArray
    changed: int
    clipped: int = 0
    bounded: int = 0
    accuracy: Mapping[str, float] = field(default_factory=dict)
    alternative: IntArray | None = None
    lists: tuple[IntArray, IntArray] | None = None
    #: Top-N only: all of each user's candidates tie, before and after the flip.
    all_tied: bool = False
    placebo: Estimate | None = None
    seeds: tuple[float, ...] = ()
    scoring_seconds: float | None = None
    training_seconds: float | None = None


@dataclass(frozen=True)
class SituationEvidence:
    """`user` gives each instance's position in `user_ids`, which `groups` and `alternatives` follow."""

    dataset: str
    task: str
    attribute: str
    settings: Mapping[str, Any]
    instances: "pd.Index[Any]"
    user: IntArray
    user_ids: "pd.Index[str]"
    responses: Mapping[str, Response]
    fingerprint: str
    secret: bytes
    counts: Mapping[str, int]
    notes: tuple[str, ...] = ()
    groups: NDArray[np.object_] | None = None
    alternatives: Sequence[NDArray[np.object_]] = ()
    not_repeatable: Mapping[str, float] = field(default_factory=dict)
    items: "pd.Index[str] | None" = None
    titles: Mapping[str, str] = field(default_factory=dict)
    variant: str | None = None
    rating_range: tuple[float, float] | None = None
    warnings: tuple[str, ...] = ()


def bound_ratings(values: FloatArray, scale: Sequence[float] | None, source: str) -> tuple[FloatArray, int]:
    """Ratings cut to the scale, and how many were. Mostly cut means another scale, which would hide bias."""
    if scale is None:
        return values, 0
    outside = int(np.sum((values < scale[0]) | (values > scale[1])))
    if outside > len(values) / 2 and len(values) >= 10:
        raise ModelError(
            f"{source} gives {outside:,} of {len(values):,} ratings outside the scale {scale[0]:g} to "
            f"{scale[1]:g} (they run from {values.min():.4g} to {values.max():.4g}). Return ratings on that "
            "scale, or state the right one."
        )
    return np.clip(values, scale[0], scale[1]), outside


def not_probabilities(source: str, value: float, place: str) -> ModelError:
    return ModelError(
        f"{source} gives {value:g} for {place}, but a binary prediction is a probability from 0 to 1. "
        "These may be logits: apply the sigmoid first."
    )
