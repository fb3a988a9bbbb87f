"""Asking a model about the test instances, as given users: for single pairs, and for ranked lists."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.metrics.accuracy import precision_and_recall, rmse
from sirea_audit.metrics.ranking import Metric
from sirea_audit.runtime.workers import run_tasks
from sirea_audit.scoring.checked import BATCH_ROWS, CheckedModel, differs, name_pairs
from sirea_audit.scoring.ranking import Ranking, RankingJob, rank, rank_test_items
from sirea_audit.situation.evidence import bound_ratings, not_probabilities
from sirea_audit.situation.tasks import Binary, Rating, TopN, absolute_sts, rating_sts


@dataclass(frozen=True)
class Observation:
    """`values` enter the STS. `raw` has a row an instance, and shows whether anything moved at all."""

    values: FloatArray
    raw: FloatArray
    bounded: int = 0
    ranking: Ranking | None = None
    all_tied: bool = False

    def rows(self, rows: IntArray) -> "Observation":
        return Observation(self.values[rows], self.raw[rows])

    def moved(self, other: "Observation") -> BoolArray:
        return np.asarray(differs(self.raw, other.raw).reshape(len(self.raw), -1).any(axis=1))


@dataclass(frozen=True)
class PairProbe:
    """An instance is a test row. `user` is its position in the frames of users given to `observe`."""

    task: Rating | Binary
    test: pd.DataFrame
    user: IntArray
    scheduler: str | None

    repeats = 20_000

    @property
    def instances(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(self.test[["user_id", "item_id"]])

    def sample(self, users: pd.DataFrame, rows: IntArray) -> tuple["PairProbe", pd.DataFrame]:
        return replace(self, test=self.test.iloc[rows], user=self.user[rows]), users

    def observe(self, model: CheckedModel, users: pd.DataFrame) -> Observation:
        pairs = users.take(self.user).reset_index(drop=True)
        pairs.insert(1, "item_id", self.test["item_id"].to_numpy())
        blocks = [pairs.iloc[at : at + BATCH_ROWS] for at in range(0, len(pairs), BATCH_ROWS)]
        label = f"Scoring with {model.name}"
        values = np.concatenate(
            run_tasks(CheckedModel.pairs, model, blocks, label=label, scheduler=self.scheduler)
        )
        source = f"model {model.name!r}"
        if isinstance(self.task, Rating):
            values, bounded = bound_ratings(values, self.task.scale, source)
            return Observation(values, values, bounded)
        if (bad := (values < 0) | (values > 1)).any():
            raise not_probabilities(source, values[bad][0], name_pairs(pairs[bad], limit=1))
        return Observation(values, values)

    def sts(self, original: FloatArray, flipped: FloatArray) -> tuple[FloatArray, BoolArray]:
        if isinstance(self.task, Rating):
            return rating_sts(original, flipped)
        return absolute_sts(original, flipped), np.zeros(len(original), dtype=bool)

    def accuracy(self, seen: Observation) -> dict[str, float]:
        if isinstance(self.task, Binary):
            liked = self.task.labels(self.test)
            return {} if liked is None else precision_and_recall(seen.values, liked)
        return {"rmse": rmse(seen.values, self.test["rating"].to_numpy())} if "rating" in self.test else {}


@dataclass(frozen=True)
class ListProbe:
    """An instance is a user."""

    task: TopN
    job: RankingJob
    gains: FloatArray
    scheduler: str | None

    repeats = 250

    @cached_property
    def user(self) -> IntArray:
        return np.arange(len(self.job.users))

    @property
    def instances(self) -> "pd.Index[str]":
        return pd.Index(self.job.users["user_id"].to_numpy(), name="user_id", dtype=object)

    def sample(self, users: pd.DataFrame, rows: IntArray) -> tuple["ListProbe", pd.DataFrame]:
        gains = self.gains[np.isin(self.job.test_user, rows)]
        return replace(self, job=self.job.only(rows), gains=gains), users.iloc[rows]

    def observe(self, model: CheckedModel, users: pd.DataFrame) -> Observation:
        job, k = self.job.with_users(users), self.task.k
        if self.task.candidates == "test":
            ranking = rank_test_items(model, job, top=k)
        else:
            ranking = rank(model, job, depth=k, top=k, scheduler=self.scheduler)
        values = self.task.measure().per_user(ranking.ranks, self.gains)
        raw = ranking.top_scores
        if not (model.scores_pairs or model.scores_catalogue):
            # Ranks look alike whatever the items, so here the items themselves are compared.
            raw = np.concatenate(np.divmod(ranking.top_items, 1024), axis=1).astype(np.float64)
        return Observation(values, raw, ranking=ranking, all_tied=self._all_tied(ranking))

    def _all_tied(self, ranking: Ranking) -> bool:
        """Whether every held-out item ties with all of its user's other candidates."""
        found = ranking.ranks
        if self.task.candidates == "test":
            candidates = np.bincount(found.user)
        else:
            candidates = len(self.job.items) - np.diff(self.job.seen.indptr)
        return bool(np.array_equal(found.tied, candidates[found.user]) and found.tied.max() > 1)

    def sts(self, original: FloatArray, flipped: FloatArray) -> tuple[FloatArray, BoolArray]:
        return absolute_sts(original, flipped), np.zeros(len(original), dtype=bool)

    def accuracy(self, seen: Observation) -> dict[str, float]:
        assert seen.ranking is not None
        own = self.task.measure()
        metrics = {Metric("ndcg", own.k, discount=own.discount, gain=own.gain), own}
        ranks = seen.ranking.ranks
        return {str(m): float(m.per_user(ranks, self.gains).mean()) for m in sorted(metrics, key=str)}
