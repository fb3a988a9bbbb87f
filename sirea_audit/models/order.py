"""Whether a file's ranks can be the order of its lists."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray

BLOCK_ROWS = 500_000
#: Fewer ranks than this may all differ by chance.
_MANY = 20


def user_blocks(user: IntArray) -> Iterator[slice]:
    """Slices of about `BLOCK_ROWS` sorted rows, with no user in two of them."""
    starts = np.unique(np.searchsorted(user, user[::BLOCK_ROWS]))
    return (slice(start, end) for start, end in pairwise([*starts, len(user)]))


@dataclass
class Order:
    """Counts of the lists that have several items, and of the steps from one rank to the next."""

    lists: int = 0
    #: Lists with one value throughout, and lists whose ranks run on from far down.
    flat: int = 0
    run_on: int = 0
    #: Steps at which the score rises, and at which it falls.
    rises: int = 0
    falls: int = 0
    first_rise: int | None = None

    def add(self, rows: IntArray, user: IntArray, rank: FloatArray, score: FloatArray | None) -> None:
        """Count some whole lists, which are sorted by user."""
        listed = ~np.isnan(rank)
        rows, user, rank = rows[listed], user[listed], rank[listed]
        if not len(rows):
            return
        starts = np.flatnonzero(np.diff(user, prepend=-1))
        sizes = np.diff(starts, append=len(user))
        low, high = np.minimum.reduceat(rank, starts), np.maximum.reduceat(rank, starts)
        self.lists += int(np.count_nonzero(several := sizes > 1))
        self.flat += int(np.count_nonzero(several & (low == high)))
        self.run_on += int(np.count_nonzero(several & (high - low == sizes - 1) & (low >= sizes)))
        if score is None:
            return
        order = np.argsort(np.repeat(np.arange(len(starts)), sizes) * (high.max() + 1) + rank)
        score = score[listed][order]
        step = (np.diff(user) == 0) & (np.diff(rank[order]) > 0)
        rises = np.flatnonzero(step & (score[1:] > score[:-1]))
        self.rises += len(rises)
        self.falls += int(np.count_nonzero(step & (score[1:] < score[:-1])))
        if len(rises) and self.first_rise is None:
            self.first_rise = int(rows[order[rises[0] + 1]])

    @property
    def is_flat(self) -> bool:
        return self.flat > 1 and 2 * self.flat > self.lists

    def numbers_rows(self, ranks: FloatArray, users: int) -> bool:
        """Whether the ranks count the rows of the file, or of its parts, and not those of each list."""
        if self.lists > 1 and 2 * self.run_on >= self.lists:
            return True
        if users < 2 or len(ranks) < _MANY or not len(ranks) - 1 <= np.ptp(ranks) < 2 * len(ranks):
            return False
        return len(np.unique(ranks)) == len(ranks)
