"""Adding up the rows of a matrix by user, a block at a time.

`reduce` does the heavy part for one block, and may run on any thread. `add` takes its results in order, so
that no total depends on the threads. `groups` then gives functions that each load the totals of some users.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.reading.keys import mixed, text_keys
from sirea_audit.data.reading.source import is_text, unchunked
from sirea_audit.runtime.files import explained_write

#: Totals that are spilled are spread over files of at most about this size, unless that takes too many.
BUCKET_BYTES = 1 << 26
_MOST_BUCKETS = 512
_USERS_A_GROUP = 1 << 16


class BlockTotals(NamedTuple):
    """A row of totals for each of a block's distinct users."""

    users: NDArray[Any]
    totals: FloatArray


def _by_code(codes: IntArray, rows: FloatArray) -> FloatArray:
    """A sparse product visits each row once, where `bincount` would once for each column."""
    owners = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
    return np.asarray(owners @ rows)


class TotalsInMemory:
    """`users` has a code from 0 for each instance."""

    def __init__(self, users: IntArray) -> None:
        self._users = users
        self._totals = np.empty((0, 0))

    def reduce(self, start: int, ids: pa.Table | None, rows: FloatArray) -> BlockTotals:
        codes, users = pd.factorize(self._users[start : start + len(rows)])
        return BlockTotals(np.asarray(users), _by_code(codes, rows))

    def add(self, block: BlockTotals) -> None:
        if len(self._totals) == 0:
            self._totals = np.zeros((int(self._users.max()) + 1, block.totals.shape[1]))
        self._totals[block.users] = self._totals.take(block.users, axis=0) + block.totals

    def groups(self) -> list[Callable[[], FloatArray]]:
        parts = np.array_split(self._totals, -(-len(self._totals) // _USERS_A_GROUP))
        return [partial(np.asarray, part) for part in parts]


class TotalsOnDisk:
    """For users that are a column of ids, and may be as many as the instances.

    A block's totals are appended to files chosen by a 64-bit hash of the id. All of a user's totals so meet
    in one file, and each file is added up by itself. They are stored in single precision, which halves the
    writing and moves an interval by under a millionth of its width.
    """

    def __init__(self, folder: Path, instances: int) -> None:
        self._folder = folder
        self._instances = instances

    def _buckets(self, hashes: NDArray[np.uint64], width: int) -> NDArray[np.uint16]:
        count = min(-(-self._instances * width * 8 // BUCKET_BYTES), _MOST_BUCKETS)
        # The top bits scaled to the count, which is several times as quick as a remainder.
        return ((hashes >> np.uint64(48)) * np.uint64(count) >> np.uint64(16)).astype(np.uint16)

    def reduce(self, start: int, ids: pa.Table, rows: FloatArray) -> BlockTotals:
        """The users are their hashes, in the order of their files."""
        user_ids = unchunked(ids["user_id"])
        keys = text_keys(user_ids) if is_text(user_ids) else mixed(user_ids.to_numpy().view(np.uint64))
        codes, hashes = pd.factorize(keys)
        order = self._buckets(hashes, rows.shape[1]).argsort(kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        return BlockTotals(hashes[order], _by_code(ranks[codes], rows).astype(np.float32))

    def add(self, block: BlockTotals) -> None:
        buckets = self._buckets(block.users, block.totals.shape[1])
        starts = np.flatnonzero(buckets[1:] != buckets[:-1]) + 1
        for suffix, values in (("users", block.users), ("totals", block.totals)):
            for bucket, part in zip(buckets[[0, *starts]], np.split(values, starts), strict=True):
                with explained_write(self._folder), (self._folder / f"{bucket}.{suffix}").open("ab") as file:
                    file.write(part.data)

    def groups(self) -> list[Callable[[], FloatArray]]:
        return [partial(_added_up, path) for path in sorted(self._folder.glob("*.users"))]


def _added_up(users_file: Path) -> FloatArray:
    codes = pd.factorize(np.fromfile(users_file, np.uint64))[0]
    totals_file = users_file.with_suffix(".totals")
    totals = _by_code(codes, np.memmap(totals_file, np.float32, "r").reshape(len(codes), -1))
    users_file.unlink()
    totals_file.unlink()
    return totals


UserTotals: TypeAlias = TotalsInMemory | TotalsOnDisk
