"""What it would cost in accuracy to average a model over the attribute, which no flip could then move."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import ModelError
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.recall import frame_key
from sirea_audit.outcomes.flip.evidence import AccuracyChange
from sirea_audit.outcomes.flip.probes import ListProbe
from sirea_audit.outcomes.flip.repeats import spread
from sirea_audit.runtime.cache import Arrays, array_digest

#: Lists are ranked again for no more users than this, and not if that would take longer.
MOST_USERS, MOST_SECONDS = 2_000, 20.0


@dataclass(frozen=True)
class Known:
    """Single predictions are averaged as they come, which costs no further call."""

    now: Mapping[str, float]
    averaged: Mapping[str, float]

    def __call__(self) -> AccuracyChange:
        return {key: (value, self.averaged[key]) for key, value in self.now.items() if key in self.averaged}


@dataclass(frozen=True)
class Reranked:
    """Lists need the averaged scores of every item, so the model is asked again, once a check has failed."""

    probe: ListProbe
    model: CheckedModel
    versions: Sequence[pd.DataFrame]
    seconds: float
    #: The model's own, over all the users.
    accuracy: Mapping[str, float]

    def __call__(self) -> AccuracyChange | None:
        return self._effect

    def __reduce__(self) -> tuple[type[Known], tuple[Any, ...]]:
        """A result can be pickled even if its model cannot."""
        return Known, ({}, {})

    @cached_property
    def _effect(self) -> AccuracyChange | None:
        model = self.model
        everyone = len(self.versions[0])
        rows = spread(everyone, MOST_USERS)
        is_too_slow = self.seconds * len(rows) > MOST_SECONDS * everyone
        if is_too_slow or not (model.scores_pairs or model.scores_catalogue):
            return None
        probe, users = self.probe.sample(self.versions[0], rows)
        kind = _AveragedCatalogue if model.scores_catalogue and probe.task.candidates != "test" else _Averaged
        versions = [version.iloc[rows] for version in self.versions]
        averaged = CheckedModel(model.name, kind(model, versions))

        def accuracy_when_averaged() -> Arrays:
            return {
                name: np.array(value)
                for name, value in probe.accuracy(probe.observe(averaged, users)).items()
            }

        def question() -> object:
            return [probe.key, repr(probe.task), array_digest([probe.gains]), *map(frame_key, versions)]

        try:
            now = self.accuracy if len(rows) == everyone else probe.accuracy(probe.observe(model, users))
            then = model.recalled(question, accuracy_when_averaged)
        except ModelError:
            # A server may be gone by now. The check's verdict does not rest on this.
            return None
        return Known(now, {name: float(value) for name, value in then.items()})()


@dataclass(frozen=True)
class _Averaged:
    """`versions` are the same users, with each value of the attribute."""

    model: CheckedModel
    versions: Sequence[pd.DataFrame]

    def _versions_of(self, ids: "pd.Series[str]") -> list[pd.DataFrame]:
        rows = pd.Index(self.versions[0]["user_id"]).get_indexer(pd.Index(ids))
        return [version.iloc[rows].reset_index(drop=True) for version in self.versions]

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        items = pairs["item_id"].to_numpy()
        frames = [version.assign(item_id=items) for version in self._versions_of(pairs["user_id"])]
        return np.asarray(sum(self.model.pairs(frame[pairs.columns]) / len(frames) for frame in frames))


class _AveragedCatalogue(_Averaged):
    def score_catalogue(self, users: pd.DataFrame, items: "pd.Index[str]") -> object:
        """An array, or a tensor on the model's card."""
        frames = self._versions_of(users["user_id"])
        return sum(self.model.catalogue(version, pd.Index(items)) / len(frames) for version in frames)
