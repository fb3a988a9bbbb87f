"""The head of each list in a block of scores, and any item's rank, found where the scores are.

Of tied items, those first in the catalogue come first, so that a list is the same on any device.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.runtime.device import block_cells

if TYPE_CHECKING:
    from torch import Tensor


class Scores(Protocol):
    """Users × items. Whatever goes in or comes out is a NumPy array, and small."""

    def cells_at_once(self, on_cpu: int) -> int:
        """The size of block that suits the device."""

    def first_fault(self) -> tuple[int, int] | None:
        """The first user and item whose score is NaN or plus infinity."""

    def head(self, length: int) -> tuple[FloatArray, IntArray]:
        """Each user's best scores, best first, and their items."""

    def of(self, user: IntArray, item: IntArray) -> FloatArray: ...

    def rivals(self, user: IntArray, item: IntArray) -> tuple[IntArray, IntArray]:
        """For each pair, how many of the user's items score more, and how many the same."""


@contextmanager
def without(scores: "FloatArray | Tensor", user: IntArray, item: IntArray) -> Iterator[Scores]:
    """The scores, with these pairs at minus infinity."""
    if not isinstance(scores, np.ndarray):
        yield _OnCard.without(scores, user, item)
        return
    # Masking in place spares a copy of the block; the array may be the model's own, so it is put back.
    scores = np.require(scores, requirements=["C", "W"])
    cells = scores.reshape(-1)
    flat = user.astype(np.intp) * scores.shape[1] + item
    hidden = cells[flat]
    cells[flat] = -np.inf
    try:
        yield _OnHost(scores)
    finally:
        cells[flat] = hidden


def _in_order(values: FloatArray, item: IntArray) -> tuple[FloatArray, IntArray]:
    order = np.lexsort((item, -values), axis=1)
    return np.take_along_axis(values, order, axis=1), np.take_along_axis(item, order, axis=1)


class _OnHost:
    def __init__(self, scores: FloatArray) -> None:
        self._scores = scores

    def cells_at_once(self, on_cpu: int) -> int:
        return on_cpu

    def first_fault(self) -> tuple[int, int] | None:
        if self._scores.max() < np.inf:
            return None
        return divmod(int(np.argmin(self._scores < np.inf)), int(self._scores.shape[1]))

    def head(self, length: int) -> tuple[FloatArray, IntArray]:
        """Several times as quick as a partition of each row.

        A user's items are dealt into piles, and the `length`-th best of the piles' best scores is a floor:
        at least `length` items reach it, and usually few more. Only those are sorted.
        """
        scores = self._scores
        users, items = scores.shape
        width = min(items, max(8 * length, items // 64))
        peaks = scores[:, : items - items % width].reshape(users, -1, width).max(axis=1)
        floor = np.partition(peaks, -length, axis=1)[:, -length]
        flat = np.flatnonzero(scores >= floor[:, None])
        user = flat // items
        values = scores.reshape(-1)[flat]
        # A whole catalogue can tie at the floor, and only its first items can matter.
        at_floor = values == floor[user]
        ties = np.append(0, np.cumsum(at_floor))
        kept = ~at_floor | (ties[1:] - ties[np.searchsorted(user, np.arange(users))][user] <= length)
        flat, user, values = flat[kept], user[kept], values[kept]
        starts = np.searchsorted(user, np.arange(users))
        column = np.arange(len(user)) - starts[user]
        by_user = np.full((users, column.max() + 1), np.inf, dtype=values.dtype)
        by_user[user, column] = -values
        best = starts[:, None] + by_user.argsort(axis=1, kind="stable")[:, :length]
        return values[best], flat[best] % items

    def of(self, user: IntArray, item: IntArray) -> FloatArray:
        return self._scores[user, item]

    def rivals(self, user: IntArray, item: IntArray) -> tuple[IntArray, IntArray]:
        counts = np.empty((2, len(user)), dtype=np.int64)
        for at, (row, score) in enumerate(zip(user.tolist(), self.of(user, item), strict=True)):
            scores = self._scores[row]
            counts[:, at] = np.count_nonzero(scores > score), np.count_nonzero(scores == score)
        return counts[0], counts[1]


@dataclass(frozen=True)
class _OnCard:
    scores: "Tensor"

    @classmethod
    def without(cls, scores: "Tensor", user: IntArray, item: IntArray) -> "_OnCard":
        scores = scores.detach()
        exact = scores.is_floating_point() and scores.element_size() <= 4
        copy = cls(scores.float().clone() if exact else scores.double().clone())
        copy.scores[copy._index(user), copy._index(item)] = -np.inf
        return copy

    def _index(self, codes: IntArray) -> "Tensor":
        import torch

        return torch.as_tensor(codes, dtype=torch.int64, device=self.scores.device)

    def cells_at_once(self, on_cpu: int) -> int:
        return block_cells(self.scores.device, on_cpu, bytes_a_cell=32)

    def first_fault(self) -> tuple[int, int] | None:
        if self.scores.max() < np.inf:
            return None
        return divmod(int((self.scores < np.inf).byte().argmin()), self.scores.shape[1])

    def head(self, length: int) -> tuple[FloatArray, IntArray]:
        scores = self.scores
        items = self.scores.shape[1]
        floor = scores.topk(length, dim=1).values[:, -1:]
        claim = (scores == floor) * self._index(np.arange(items, 0, -1)).int()
        item = claim.masked_fill_(scores > floor, items + 1).topk(length, dim=1).indices
        return _in_order(scores.gather(1, item).cpu().numpy(), item.cpu().numpy())

    def of(self, user: IntArray, item: IntArray) -> FloatArray:
        return self.scores[self._index(user), self._index(item)].cpu().numpy()

    def rivals(self, user: IntArray, item: IntArray) -> tuple[IntArray, IntArray]:
        rows = self._index(user)
        columns = self._index(item)
        size = len(self.scores)
        counts = rows.new_empty(2, len(user))
        for start in range(0, len(user), size):
            part = slice(start, start + size)
            scores = self.scores[rows[part]]
            score = scores.gather(1, columns[part, None])
            counts[0, part], counts[1, part] = (scores > score).sum(dim=1), (scores == score).sum(dim=1)
        above, tied = counts.cpu().numpy()
        return above, tied
