"""The scores of a trained `UserKNNScorer`, for many users at once.

LensKit walks the whole rating matrix for each user. Here each item's raters are gathered once for a block
of users, which gives the same scores several times as fast.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sirea_audit.arrays import FloatArray, IntArray

BLOCK_CELLS = 2_000_000


class UserNeighbours:
    """Users and items are LensKit's numbers. A pair with no neighbour is NaN."""

    def __init__(self, scorer: Any) -> None:
        self._config, self._means = scorer.config, scorer.user_means
        self._vectors = sparse.csr_array(scorer.user_vectors)
        self._raters = sparse.csc_array(
            scorer.user_ratings.to_scipy() if self._config.explicit else self._vectors
        )
        self._block = max(1, BLOCK_CELLS // max(self._vectors.shape))

    def rows(self, users: IntArray) -> FloatArray:
        scores = np.empty((len(users), self._vectors.shape[1]), dtype=np.float32)
        for start in range(0, len(users), self._block):
            block = users[start : start + self._block]
            similarity = self._similarities(block)
            for item in range(scores.shape[1]):
                scores[start : start + len(block), item] = self._column(similarity, item)
        return scores + self._means[users, None] if self._config.explicit else scores

    def pairs(self, user: IntArray, item: IntArray) -> FloatArray:
        scores = np.empty(len(user), dtype=np.float32)
        users, position = np.unique(user, return_inverse=True)
        for start in range(0, len(users), self._block):
            similarity = self._similarities(users[start : start + self._block])
            rows = np.flatnonzero(position // self._block == start // self._block)
            rows = rows[np.argsort(item[rows], kind="stable")]
            for own in np.split(rows, np.flatnonzero(np.diff(item[rows])) + 1):
                scores[own] = self._column(similarity[position[own] - start], item[own[0]])
        return scores + self._means[user] if self._config.explicit else scores

    def _similarities(self, users: IntArray) -> FloatArray:
        similarity = np.ascontiguousarray((self._vectors @ self._vectors[users].toarray().T).T, np.float32)
        similarity[np.arange(len(users)), users] = 0
        similarity[similarity < self._config.min_sim] = 0
        return similarity

    def _column(self, similarity: FloatArray, item: int) -> FloatArray:
        raters = slice(*self._raters.indptr[item : item + 2])
        weights, k = similarity.take(self._raters.indices[raters], axis=1), self._config.max_nbrs
        ratings = self._raters.data[raters]
        if weights.shape[1] > k and self._config.explicit:
            nearest = np.argpartition(weights, -k, axis=1)[:, -k:]
            weights, ratings = np.take_along_axis(weights, nearest, axis=1), ratings[nearest]
        elif weights.shape[1] > k:
            weights.partition(-k, axis=1)
            weights = weights[:, -k:]
        total = weights.sum(axis=1)
        total[total == 0] = np.nan
        return np.asarray((weights * ratings).sum(axis=1) / total if self._config.explicit else total)
