"""Whether a file's ranks can be the order of its lists."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray

#: Saved lists are worked through this many rows at a time, which keeps the temporary arrays small.
BLOCK_ROWS = 500_000
#: Fewer ranks than this may all differ by chance.
_MANY = 20


def user_blocks(user: IntArray) -> Iterator[slice]:
    """Slices of about `BLOCK_ROWS` sorted rows, with no user in two of them."""
    starts = np.unique(np.searchsorted(user, user[::BLOCK_ROWS]))
    return (slice(start, end) for start, end in pairwise([*starts, len(user)]))


@dataclass
class RankCounts:
    """Counts of the lists that have several items, and of the steps from one rank to the next."""

    lists: int = 0
    #: Lists with one rank throughout, and lists whose ranks run on from far down.
    flat: int = 0
    run_on: int = 0
    #: Steps at which the score rises, and at which it falls.
    rises: int = 0
    falls: int = 0
    first_rise: int | None = None

    @classmethod
    def of(cls, rows: IntArray, user: IntArray, ranks: FloatArray, scores: FloatArray | None) -> "RankCounts":
        """`rows` are one model's, sorted by user. The other arrays are the whole file's."""
        counts = cls()
        for block in user_blocks(user[rows]):
            listed = rows[block][~np.isnan(ranks[rows[block]])]
            if len(listed):
                counts._add(listed, user[listed], ranks[listed], None if scores is None else scores[listed])
        return counts

    def _add(self, rows: IntArray, user: IntArray, rank: FloatArray, score: FloatArray | None) -> None:
        starts = np.flatnonzero(np.diff(user, prepend=-1))
        sizes = np.diff(starts, append=len(user))
        low, high = np.minimum.reduceat(rank, starts), np.maximum.reduceat(rank, starts)
        has_several = sizes > 1
        self.lists += int(has_several.sum())
        self.flat += int(np.sum(has_several & (low == high)))
        self.run_on += int(np.sum(has_several & (high - low == sizes - 1) & (low >= sizes)))
        if score is None:
            return
        by_rank = np.argsort(np.repeat(np.arange(len(starts)), sizes) * (high.max() + 1) + rank)
        score = score[by_rank]
        is_step = (np.diff(user) == 0) & (np.diff(rank[by_rank]) > 0)
        rises = np.flatnonzero(is_step & (score[1:] > score[:-1]))
        self.rises += len(rises)
        self.falls += int(np.sum(is_step & (score[1:] < score[:-1])))
        if len(rises) and self.first_rise is None:
            self.first_rise = int(rows[by_rank[rises[0] + 1]])

    @property
    def is_flat(self) -> bool:
        return self.flat > 1 and 2 * self.flat > self.lists

    def numbers_rows(self, rows: IntArray, ranks: FloatArray, users: int) -> bool:
        """Whether the ranks count the rows of the file, or of its parts, and not those of each list."""
        if self.lists > 1 and 2 * self.run_on >= self.lists:
            return True
        if users < 2 or len(rows) < _MANY or not ranks.max() >= len(rows) - 1:
            return False
        spans_the_rows = len(rows) - 1 <= np.ptp(ranks[rows]) < 2 * len(rows)
        return bool(spans_the_rows and len(np.unique(ranks[rows])) == len(rows))
