"""The scores of LensKit's trained k-NN scorers, for many users at once.

LensKit walks a whole matrix for each user. Here a block of targets ranks its neighbours once, and each
score picks the best ranks among its candidates, which gives the same scores several times as fast.

For user k-NN the targets are users, and an item's candidates are its raters. For item k-NN the targets
are items, and a user's candidates are the items of their history. Of equally near neighbours, the one
with the lowest number is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from lenskit.data import Dataset
from lenskit.knn import ItemKNNScorer, UserKNNScorer
from scipy import sparse

from sirea_audit.arrays import FloatArray, IntArray

BLOCK_CELLS = 2_000_000
#: Where fewer pairs of items than this share are similar, LensKit's sparse walk is the quicker.
LEAST_DENSITY = 0.1


class _NearestFirst:
    """A block of targets' neighbours, nearest first. `ranks[neighbour, target]` indexes the other two."""

    def __init__(self, similarity: FloatArray) -> None:
        targets, width = similarity.shape
        # Floats of one sign sort as their bits do, and a sort of values is much quicker than an argsort.
        keys = np.left_shift(-similarity.view(np.int32), 32, dtype=np.int64, order="C") | np.arange(width)
        keys.sort(axis=1)
        self.weights = (-(keys >> 32)).astype(np.int32).view(np.float32).ravel()
        self.neighbours = keys.astype(np.int32)
        self.ranks = np.empty((width, targets), dtype=np.int32)
        self.ranks[self.neighbours, np.arange(targets)[:, None]] = np.arange(keys.size).reshape(keys.shape)
        self.by_neighbour = np.ascontiguousarray(similarity.T)


@dataclass(frozen=True)
class Neighbours:
    """Users and items are LensKit's numbers. A pair with no neighbour is NaN.

    `candidates` has a row for each item (user k-NN) or user (item k-NN), which holds centred ratings.
    `means` are the targets', and `None` where similarities are summed and ratings not used.
    """

    similarities: Callable[[IntArray], FloatArray]
    candidates: "sparse.csr_array[Any]"
    means: FloatArray | None
    k: int
    of_users: bool

    @classmethod
    def of(cls, scorer: Any, data: Dataset) -> Self | None:
        """`None` for a scorer that is better left to score for itself."""
        if isinstance(scorer, UserKNNScorer):
            return cls._of_users(scorer)
        if (
            not isinstance(scorer, ItemKNNScorer)
            or scorer.item_counts.mean() / len(scorer.items) < LEAST_DENSITY
        ):
            return None
        return cls._of_items(scorer, data.interactions().matrix().scipy("rating"))

    @classmethod
    def _of_users(cls, scorer: Any) -> Self:
        config = scorer.config
        vectors = sparse.csr_array(scorer.user_vectors)
        raters = sparse.csr_array((scorer.user_ratings.to_scipy() if config.explicit else vectors).T)
        means = scorer.user_means if config.explicit else None
        return cls(partial(_cosines, vectors, config.min_sim), raters, means, config.max_nbrs, True)

    @classmethod
    def _of_items(cls, scorer: Any, ratings: "sparse.csr_array[Any]") -> Self:
        means = scorer.item_means if scorer.config.explicit else None
        history = ratings.astype(np.float32, copy=True)
        if means is not None:
            history.data -= means[history.indices]
        similarities = partial(_dense_rows, scorer.sim_matrix.to_scipy())
        return cls(similarities, history, means, scorer.config.max_nbrs, False)

    @property
    def _block(self) -> int:
        return max(1, BLOCK_CELLS // int(self.candidates.shape[1]))

    def rows(self, users: IntArray) -> FloatArray:
        """These users × every item."""
        items = np.arange(self.candidates.shape[0 if self.of_users else 1])
        targets, others = (users, items) if self.of_users else (items, users)
        scores = np.empty((len(others), len(targets)), dtype=np.float32)
        for start in range(0, len(targets), self._block):
            part = slice(start, start + self._block)
            ranked = _NearestFirst(self.similarities(targets[part]))
            for row, other in enumerate(others.tolist()):
                scores[row, part] = self._scores(ranked, slice(None), other)
        if self.means is not None:
            scores += self.means[targets]
        return scores.T if self.of_users else scores

    def pairs(self, user: IntArray, item: IntArray) -> FloatArray:
        target, other = (user, item) if self.of_users else (item, user)
        scores = np.empty(len(user), dtype=np.float32)
        targets, position = np.unique(target, return_inverse=True)
        for start in range(0, len(targets), self._block):
            ranked = _NearestFirst(self.similarities(targets[start : start + self._block]))
            rows = np.flatnonzero(position // self._block == start // self._block)
            rows = rows[np.argsort(other[rows], kind="stable")]
            for run in np.split(rows, np.flatnonzero(np.diff(other[rows])) + 1):
                scores[run] = self._scores(ranked, position[run] - start, other[run[0]])
        return scores if self.means is None else scores + self.means[target]

    def _scores(self, ranked: _NearestFirst, targets: IntArray | slice, other: int) -> FloatArray:
        """One user's or item's score against each target, from its `k` candidates nearest to that target."""
        entries = slice(*self.candidates.indptr[other : other + 2])
        candidates, ratings = self.candidates.indices[entries], self.candidates.data[entries]
        cells = (candidates if isinstance(targets, slice) else candidates[:, None], targets)
        if len(candidates) <= self.k:
            weights = ranked.by_neighbour[cells].T
        else:
            ranks = ranked.ranks[cells].T.copy()
            ranks.partition(self.k - 1, axis=1)
            nearest = ranks[:, : self.k].astype(np.intp)
            weights = ranked.weights.take(nearest)
            if self.means is not None:
                by_neighbour = np.empty(len(ranked.ranks), dtype=np.float32)
                by_neighbour[candidates] = ratings
                ratings = by_neighbour.take(ranked.neighbours.take(nearest))
        total = np.einsum("tk->t", weights)
        total[total == 0] = np.nan
        return np.asarray(total if self.means is None else np.einsum("...k,...k", weights, ratings) / total)


def _cosines(vectors: "sparse.csr_array[Any]", least: float, users: IntArray) -> FloatArray:
    similarity = (vectors @ vectors[users].toarray().T).T.astype(np.float32, copy=False)
    similarity[np.arange(len(users)), users] = 0
    similarity[similarity < least] = 0
    return np.asarray(similarity)


def _dense_rows(matrix: "sparse.csr_array[Any]", rows: IntArray) -> FloatArray:
    return np.asarray(matrix[rows].toarray(), dtype=np.float32)
