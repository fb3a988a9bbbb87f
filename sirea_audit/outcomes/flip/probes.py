"""Asking a model about the test instances, as given users: for single pairs, and for ranked lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.metrics.agreement import AGREEMENTS
from sirea_audit.metrics.ranking import Ranks
from sirea_audit.models.checked import BATCH_ROWS, CheckedModel, differs, name_pairs
from sirea_audit.models.pairs import build_pairs
from sirea_audit.models.ranking import Ranking, RankingJob, rank, rank_test_items
from sirea_audit.models.recall import frame_key
from sirea_audit.outcomes.flip.tasks import PairTask, TopN
from sirea_audit.runtime.cache import Arrays, array_digest, content_key
from sirea_audit.runtime.workers import run_tasks


@dataclass(frozen=True)
class Observation:
    """`values` or `lists` enter the STS. `raw` has a row an instance, and shows whether anything moved."""

    values: FloatArray
    raw: FloatArray
    bounded: int = 0
    ranking: Ranking | None = None
    all_tied: bool = False
    lists: IntArray | None = None
    #: Whether `raw` holds the model's scores, and not the items of its lists.
    has_scores: bool = True

    def rows(self, rows: IntArray) -> "Observation":
        lists = None if self.lists is None else self.lists[rows]
        return Observation(self.values[rows], self.raw[rows], lists=lists)

    def moved(self, other: "Observation", rounding: float = 0) -> BoolArray:
        return np.asarray(
            differs(self.raw, other.raw, rounding=rounding).reshape(len(self.raw), -1).any(axis=1)
        )


def _merged(positions: Sequence[IntArray], parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One array, with each part's rows at its positions."""
    return np.concatenate(parts)[np.argsort(np.concatenate(positions))]


@dataclass(frozen=True)
class PairProbe:
    """An instance is a test row. `user` is its position in the frames of users given to `observe`."""

    task: PairTask
    test: pd.DataFrame
    user: IntArray
    scheduler: str | None

    repeats = 20_000

    @classmethod
    def prepare(
        cls, task: Any, data: Dataset, users: pd.DataFrame, test: pd.DataFrame, scheduler: str | None
    ) -> Self:
        return cls(task, test, pd.Index(users["user_id"]).get_indexer(pd.Index(test["user_id"])), scheduler)

    @staticmethod
    def units(task: Any, test: pd.DataFrame) -> IntArray:
        """The instance of each test row."""
        return np.arange(len(test))

    @property
    def instances(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(self.test[["user_id", "item_id"]])

    @cached_property
    def key(self) -> str:
        """A hash of what `observe` asks, but for the users' attributes."""
        return content_key(array_digest([self.user]), frame_key(self.test[["item_id"]]))

    def sample(self, users: pd.DataFrame, rows: IntArray) -> tuple["PairProbe", pd.DataFrame]:
        return replace(self, test=self.test.iloc[rows], user=self.user[rows]), users

    def observe(self, model: CheckedModel, users: pd.DataFrame) -> Observation:
        items = self.test["item_id"].to_numpy()

        def ask() -> Arrays:
            pairs = build_pairs(users, self.user, items)
            blocks = [pairs.iloc[at : at + BATCH_ROWS] for at in range(0, len(pairs), BATCH_ROWS)]
            label = f"Scoring with {model.name}"
            parts = dict(run_tasks(model.pairs, blocks, label=label, scheduler=self.scheduler))
            return {"scores": np.concatenate([parts[at] for at in sorted(parts)])}

        def where(row: int) -> str:
            return name_pairs(self.test.iloc[[row]])

        scores = model.recalled(lambda: [self.key, frame_key(users)], ask)["scores"]
        values, bounded = self.task.bound(scores, f"model {model.name!r}", where)
        return Observation(values, values, bounded)

    def queries(self, model: CheckedModel) -> int:
        """How many pairs, or users, one observation asks about."""
        return len(self.test)

    def join(self, positions: Sequence[IntArray], parts: Sequence[Observation]) -> Observation:
        """One observation from those of samples that between them hold every instance."""
        values = _merged(positions, [part.values for part in parts])
        return Observation(values, values, sum(part.bounded for part in parts))

    def sts(self, seen: Observation, other: Observation) -> tuple[FloatArray, BoolArray]:
        return self.task.sts(seen.values, other.values)

    def accuracy(self, seen: Observation) -> dict[str, float]:
        return self.task.accuracy(seen.values, self.test)


@dataclass(frozen=True)
class ListProbe:
    """An instance is a user."""

    task: TopN
    job: RankingJob
    gains: FloatArray
    scheduler: str | None

    repeats = 250

    @classmethod
    def prepare(
        cls, task: Any, data: Dataset, users: pd.DataFrame, test: pd.DataFrame, scheduler: str | None
    ) -> Self:
        return cls(task, RankingJob.prepare(data, users, test), task.measure().gains(test), scheduler)

    @staticmethod
    def units(task: Any, test: pd.DataFrame) -> IntArray:
        """The instance of each test row, or -1 where its user has nothing to find."""
        if task.compares_lists:
            return pd.factorize(test["user_id"], sort=True)[0]
        useful = test["user_id"].isin(test.loc[task.measure().gains(test) > 0, "user_id"])
        return pd.factorize(test["user_id"].where(useful), sort=True)[0]

    @cached_property
    def user(self) -> IntArray:
        return np.arange(len(self.job.users))

    @property
    def instances(self) -> "pd.Index[str]":
        return pd.Index(self.job.users["user_id"].to_numpy(), name="user_id", dtype=object)

    @cached_property
    def key(self) -> str:
        """A hash of what `observe` asks, but for the users' attributes."""
        job = self.job
        pairs = array_digest([job.seen.indptr, job.seen.indices, job.test_user, job.test_item])
        return content_key(self.task.k, self.task.candidates, list(job.items), pairs)

    def sample(self, users: pd.DataFrame, rows: IntArray) -> tuple["ListProbe", pd.DataFrame]:
        gains = self.gains[np.isin(self.job.test_user, rows)]
        return replace(self, job=self.job.only(rows), gains=gains), users.iloc[rows]

    def observe(self, model: CheckedModel, users: pd.DataFrame) -> Observation:
        job = replace(self.job, users=users)
        k = self.task.k

        def ask() -> Arrays:
            if self.task.candidates == "test":
                ranking = rank_test_items(model, job, top=k)
            else:
                ranking = rank(model, job, depth=k, top=k, scheduler=self.scheduler)
            ranks = ranking.ranks
            return {
                "above": ranks.above,
                "tied": ranks.tied,
                "items": ranking.top_items,
                "scores": ranking.top_scores,
            }

        answer = model.recalled(lambda: [self.key, frame_key(users)], ask)
        ranks = Ranks(job.test_user, answer["above"], answer["tied"], len(users))
        ranking = Ranking(ranks, answer["items"], answer["scores"])
        return self._observation(ranking, has_scores=model.scores_pairs or model.scores_catalogue)

    def _observation(self, ranking: Ranking, *, has_scores: bool) -> Observation:
        if self.task.compares_lists:
            # The output is then the agreement with the original list.
            values: FloatArray = np.ones(len(ranking.top_items))
        else:
            values = self.task.measure().per_user(ranking.ranks, self.gains)
        raw = ranking.top_scores
        if not has_scores:
            # Ranks look alike whatever the items, so here the items themselves are compared.
            raw = np.concatenate(np.divmod(ranking.top_items, 1024), axis=1).astype(np.float64)
        return Observation(values, raw, 0, ranking, self._all_tied(ranking), ranking.top_items, has_scores)

    def queries(self, model: CheckedModel) -> int:
        by_pair = self.task.candidates == "test" or (model.scores_pairs and not model.scores_catalogue)
        return int(self.candidates.sum()) if by_pair else len(self.job.users)

    def join(self, positions: Sequence[IntArray], parts: Sequence[Observation]) -> Observation:
        rankings = [part.ranking for part in parts if part.ranking is not None]
        held = [np.flatnonzero(np.isin(self.job.test_user, users)) for users in positions]
        above = _merged(held, [ranking.ranks.above for ranking in rankings])
        tied = _merged(held, [ranking.ranks.tied for ranking in rankings])
        top_items = _merged(positions, [ranking.top_items for ranking in rankings])
        top_scores = _merged(positions, [ranking.top_scores for ranking in rankings])
        ranks = Ranks(self.job.test_user, above, tied, len(self.job.users))
        return self._observation(Ranking(ranks, top_items, top_scores), has_scores=parts[0].has_scores)

    def sts(self, seen: Observation, other: Observation) -> tuple[FloatArray, BoolArray]:
        if not self.task.compares_lists:
            return self.task.sts(seen.values, other.values)
        assert seen.lists is not None
        assert other.lists is not None
        return AGREEMENTS[self.task.metric](seen.lists, other.lists), np.zeros(len(seen.lists), dtype=bool)

    @property
    def candidates(self) -> IntArray:
        """How many items each user's list is chosen from."""
        if self.task.candidates == "test":
            return np.bincount(self.job.test_user, minlength=len(self.job.users))
        return len(self.job.items) - np.diff(self.job.seen.indptr)

    def _all_tied(self, ranking: Ranking) -> bool:
        """Whether every held-out item ties with all of its user's other candidates."""
        ranks = ranking.ranks
        if len(ranks.user) == 0:
            scores = ranking.top_scores
            return bool(scores.shape[1] > 1 and np.all((scores == scores[:, :1]) & (scores > -np.inf)))
        return bool(np.array_equal(ranks.tied, self.candidates[ranks.user]) and ranks.tied.max() > 1)

    def accuracy(self, seen: Observation) -> dict[str, float]:
        assert seen.ranking is not None
        return self.task.accuracy(seen.ranking.ranks, self.gains)


Probe: TypeAlias = PairProbe | ListProbe
PROBES: dict[str, type[Probe]] = {"pair": PairProbe, "list": ListProbe}
