"""What a situation test observed, before anything is estimated from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.notes import Caveat
from sirea_audit.doubts import Doubt
from sirea_audit.models.recall import Recall
from sirea_audit.outcomes.answers import Answers
from sirea_audit.outcomes.flip.sampling import Sampling
from sirea_audit.outcomes.flip.tasks import Task
from sirea_audit.outcomes.shown import Shown
from sirea_audit.stats import Draws, Estimate

#: An STS below this is a change, however small the outputs are beside the others.
ROUNDED_TO_ONE = 0.9999
#: Starts a `source` that lists the groups, and is no file's name. Baselines store it.
OF_GROUPS = "the groups"

#: Each measure of accuracy, as it is and with the model averaged over the attribute.
AccuracyChange: TypeAlias = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Response:
    """One model on every instance: its output before and after the worst flip, and the STS.

    For top-N the output is the ranking metric, or else the agreement with the original list, and `lists`
    holds the two lists' heads.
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
    #: Top-N only: the fraction of the lists that other candidates could have replaced.
    replaceable: float = 1.0
    #: The lists under each alternative, kept where the items have categories.
    every_list: tuple[IntArray, ...] = ()
    placebo: Estimate | None = None
    seeds: tuple[float, ...] = ()
    scoring_seconds: float | None = None
    training_seconds: float | None = None
    #: With `samples`. Each output is then a mean over them, and `lists` are the first.
    sampling: Sampling | None = None
    #: How many pairs or users the model was asked about, and how many more the cache answered.
    queries: int | None = None
    reused: int = 0
    is_costly: bool = False
    #: The first name under which this very model was given.
    source: str | None = None
    averaged: Callable[[], AccuracyChange | None] | None = None
    #: Where many training rows are of items that no test row has: their share, and the STS of some such
    #: pairs, each of another user.
    untested_items: tuple[float, FloatArray] | None = None

    def is_twin_of(self, other: "Response") -> bool:
        return self is other or (self.source is not None and self.source == other.source)

    @property
    def terms(self) -> tuple[FloatArray, FloatArray | None]:
        """The mean STS is the first's mean, over the second's if there is one."""
        return (self.sts, None) if self.sampling is None else (self.sampling.across, self.sampling.within)


@dataclass(frozen=True)
class SituationEvidence:
    """`user` gives each instance's position in `user_ids`, which `groups` and `alternatives` follow."""

    dataset: str
    task: Task
    #: The task as it was asked for, which names the test.
    variant: str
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
    rating_range: tuple[float, float] | None = None
    doubts: tuple[Doubt, ...] = ()
    #: The tested users with their attributes, unless the predictions came in a file.
    users: pd.DataFrame | None = None
    #: Where the flipped attribute has no name, what else may tell this test from another.
    source: str = ""
    #: The same with every group's label, as some stored baselines have it.
    source_in_full: str = ""
    #: The real value behind each name that stands for a rare one in `groups` and `alternatives`.
    rare_labels: Mapping[str, str] = field(default_factory=dict)
    #: With `until`: how the instances were drawn.
    draws: Draws | None = None
    answers: tuple[Answers, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    categories: Categories | None = None
    #: The categories of each user's training items.
    history: Shown | None = None
    #: A file of predictions has no `data`, but may come with a table of the items.
    data: Dataset | None = None
    item_table: pd.DataFrame | None = None
    #: Where to keep the fit, if all the models' answers are kept, so that the same scores will come again.
    recall: Recall | None = None

    @property
    def rows(self) -> IntArray:
        """Each user's number of instances, with those that an early stop left unasked."""
        return np.bincount(self.user) if self.draws is None else self.draws.rows

    @cached_property
    def item(self) -> IntArray | None:
        """Each instance's position in `items`, where an instance is a pair."""
        if not isinstance(self.instances, pd.MultiIndex) or self.items is None:
            return None
        return np.asarray(self.items.get_indexer(self.instances.levels[1])[self.instances.codes[1]])

    def sts_matrix(self) -> pd.DataFrame:
        """A row an instance, and a column a model."""
        columns = {name: response.sts for name, response in self.responses.items()}
        return pd.DataFrame(columns, index=self.instances, copy=False)
