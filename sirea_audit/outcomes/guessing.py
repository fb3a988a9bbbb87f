"""How well an attribute can be guessed from a user's list."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Matrix
from sirea_audit.metrics.agreement import EMPTY
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.runtime.cache import Arrays, Cache, array_digest, content_key, source_version
from sirea_audit.stats import TAIL, Estimate, Means, Range
from sirea_audit.stats.contrasts import APART, PAIRED

FOLDS = 5
_USERS_AT_ONCE = 2_000
_NO_CACHE = Cache(None)


def guess(features: Matrix, labels: BoolArray, seed: int = 0, *, halved: bool = False) -> FloatArray:
    """Each user's log-odds of the label, by a logistic regression on the other folds' rows of unit length.

    With `halved` it learns from half of those rows.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold
    from sklearn.preprocessing import normalize

    scores = np.zeros(len(labels))
    if features.nnz == 0:
        return scores
    rows = normalize(features.astype(np.float64))
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    count = min(FOLDS, labels.sum(), (~labels).sum())
    folds, rng = StratifiedKFold(count, shuffle=True, random_state=seed % 2**32), np.random.default_rng(seed)
    # Balanced classes keep each fold's intercept near 0, so that the folds' scores can be pooled. liblinear's
    # tolerance is relative: the default solver's is not, and with many users and items it learns nothing.
    learner = LogisticRegression(solver="liblinear", tol=0.02, class_weight="balanced", random_state=0)
    for train, test in folds.split(rows, labels):
        if halved:
            train = np.concatenate([rng.permutation(train[labels[train] == y])[::2] for y in (0, 1)])
        scores[test] = learner.fit(rows[train], labels[train]).decision_function(rows[test])
    return scores


@dataclass(frozen=True, eq=False)
class Guesses:
    """For one value against the rest, the share of the other side that each user is rightly told from."""

    labels: BoolArray
    placements: FloatArray
    #: What each gained from the second half of the users, and may gain again from all the unseen ones.
    unlearnt: FloatArray | float = 0.0

    @classmethod
    def of(cls, scores: FloatArray, labels: BoolArray) -> "Guesses":
        """DeLong's placements. Either side's mean is the AUC."""
        placements = _ranks(scores)
        for side in (labels, ~labels):
            placements[side] = (placements[side] - _ranks(scores[side])) / np.sum(~side)
        return cls(labels, np.where(labels, placements, 1 - placements))

    @classmethod
    def learnt(cls, features: Matrix, labels: BoolArray, seed: int, cache: Cache = _NO_CACHE) -> "Guesses":
        def fit() -> Arrays:
            return {"scores": np.array([guess(features, labels, seed, halved=h) for h in (False, True)])}

        inputs = array_digest([features.indptr, features.indices, features.data, labels])
        scores = cache.get_or_build(content_key(_version(), inputs, seed), fit)["scores"]
        whole, half = (cls.of(each, labels) for each in scores)
        return replace(whole, unlearnt=whole.placements - half.placements)

    def auc(self, tail: float = TAIL) -> Estimate:
        found = _two_sample(self.placements, self.labels, (0, 1), tail)
        # Richardson's extrapolation of the learning curve: few users must not pass for want of learning.
        limit = _two_sample(self.placements + self.unlearnt, self.labels, (-1, 2), tail)
        return replace(found, upper=min(max(found.upper or 0.0, limit.upper or 0.0), 1.0))

    def rise_from(self, before: "Guesses", tail: float) -> Estimate:
        return _two_sample(self.placements - before.placements, self.labels, (-1, 1), tail)


@cache
def _version() -> tuple[str, str]:
    return source_version(Path(__file__)), version("scikit-learn")


def _ranks(scores: FloatArray) -> FloatArray:
    return pd.Series(scores.round(9)).rank().to_numpy(copy=True)


def _two_sample(values: FloatArray, labels: BoolArray, within: Range, tail: float) -> Estimate:
    """The error of a two-sample U-statistic is the sum of the errors of its two sides' means."""
    low, high = within
    centre = float(values[labels].mean())
    both = Means.of(values[labels], within=within).minus(
        Means.of(-values[~labels], within=(-high, -low)), tail
    )
    return Estimate(centre, max(float(both.lower) - centre, low), min(float(both.upper) - centre, high))


@dataclass(frozen=True, eq=False)
class GroupGuesses:
    """The guesses of each value that enough users have. Of two values, the rarer stands for both."""

    guesses: Mapping[str, Guesses]

    @classmethod
    def of(
        cls,
        features: Matrix,
        grouping: Grouping,
        tested: BoolArray,
        min_size: int,
        seed: int,
        cache: Cache = _NO_CACHE,
    ) -> "GroupGuesses":
        """`features` has a row a user and a column an item."""
        users = np.flatnonzero(tested & (grouping.code >= 0))
        code, rows = grouping.code[users], features[users]
        sizes = np.bincount(code, minlength=len(grouping.names))
        values = np.flatnonzero(sizes >= max(min_size, 2))
        if len(values) < 2:
            return cls({})
        if np.count_nonzero(sizes) == 2:
            values = values[[sizes[values].argmin()]]
        return cls({grouping.names[at]: Guesses.learnt(rows, code == at, seed, cache) for at in values})

    @property
    def users(self) -> int:
        return max((len(each.labels) for each in self.guesses.values()), default=0)

    @property
    def worst(self) -> str:
        return max(self.guesses, key=lambda name: self.guesses[name].placements.mean())

    def value(self) -> Estimate | None:
        """The highest AUC. Its lower end has Bonferroni's correction; its upper needs none, as for a gap."""
        if not self.guesses:
            return None
        own = [each.auc() for each in self.guesses.values()]
        shared = own if len(own) == 1 else [each.auc(TAIL / len(own)) for each in self.guesses.values()]
        return Estimate(
            max(each.estimate for each in own),
            max(each.lower or 0.0 for each in shared),
            max(each.upper or 0.0 for each in own),
        )

    def rise_from(self, before: "GroupGuesses") -> Estimate | None:
        """How much higher this is than another model's, paired by user, as `gap_change` does for a gap."""
        new, old = self.value(), before.value()
        if new is None or old is None:
            return None
        pairs = [(self.guesses[name], before.guesses[name]) for name in self.guesses]
        if all(np.array_equal(now.placements, then.placements) for now, then in pairs):
            return Estimate(0.0, 0.0, 0.0)
        if len(pairs) == 1:
            return pairs[0][0].rise_from(pairs[0][1], TAIL)

        def at_most(high: Guesses, low: Guesses, other: Estimate) -> float:
            apart = (high.auc(APART).upper or 0.0) - (other.lower or 0.0)
            return min(high.rise_from(low, PAIRED).upper or 0.0, apart)

        estimate = new.estimate - old.estimate
        lower = -max(at_most(then, now, new) for now, then in pairs)
        upper = max(at_most(now, then, old) for now, then in pairs)
        return Estimate(estimate, min(lower, estimate), max(upper, estimate))


def list_matrix(user: IntArray, lists: IntArray, users: int) -> Matrix:
    """How often each user is shown each item that anyone is. `lists` has a row for each of `user`."""
    row, rank = np.nonzero(lists != EMPTY)
    items, item = np.unique(lists[row, rank], return_inverse=True)
    return sparse.csr_array((np.ones(len(row)), (user[row], item)), shape=(users, max(len(items), 1)))


def popular_lists(seen: "sparse.csr_array[np.bool_]", length: int) -> IntArray:
    """For each user, the items that most users have seen, less their own."""
    users, items = seen.shape
    order = np.argsort(-np.bincount(seen.indices, minlength=items), kind="stable")
    ranked, lists = seen[:, order], np.full((users, length), EMPTY)
    for start in range(0, users, _USERS_AT_ONCE):
        block = ranked[start : start + _USERS_AT_ONCE]
        unseen = block[:, : length + np.diff(block.indptr).max()].toarray() == 0
        rank = unseen.cumsum(axis=1, dtype=np.int32) - 1
        row, column = np.nonzero(unseen & (rank < length))
        lists[start + row, rank[row, column]] = order[column]
    return lists
