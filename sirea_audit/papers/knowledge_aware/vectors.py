"""A network's users and items as they stand at one step of training, and their scores."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from sirea_audit.papers.knowledge_aware.sparse import Pattern, mixture
from sirea_audit.runtime.device import block_cells

#: On a CPU, temporaries of this size stay in cache.
CHUNK_CELLS = 200_000


@dataclass(frozen=True)
class Vectors:
    """A pair's score is the inner product of its user's row and its item's."""

    users: Tensor
    items: Tensor

    def scores(self, user: Tensor, item: Tensor) -> Tensor:
        return Pattern(user, item, (len(self.users), len(self.items))).dots(self.users, self.items)

    def catalogue(self, user: Tensor) -> Tensor:
        return self.users[user] @ self.items.T

    def contrast(self, user: Tensor, item: Tensor, negative: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The scores of the items and of the negatives, and RecBole's `EmbLoss` of the three's vectors."""
        scores = self.scores(user.repeat(2), torch.cat([item, negative])).view(2, -1)
        lengths = _length(self.users, user) + _length(self.items, item, negative)
        return scores[0], scores[1], lengths / len(user)


def _length(table: Tensor, *choices: Tensor) -> Tensor:
    """The Frobenius norms of `table[rows]`, added up over the choices of rows."""
    squares = table.square().sum(dim=1)
    return torch.stack([squares.index_select(0, rows).sum() for rows in choices]).sqrt().sum()


@dataclass(frozen=True)
class AttentiveVectors(Vectors):
    """KGCN's: an item's vector depends on the user, through their attention to its neighbours' relations."""

    neighbours: Tensor
    neighbour_relations: Tensor
    relations: Tensor

    def items_for(self, user: Tensor, item: Tensor) -> Tensor:
        """Each pair's item, as its user sees it."""
        places = self.neighbour_relations.index_select(0, item).T + user * len(self.relations)
        liking = (self.users @ self.relations.T).view(-1).index_select(0, places.reshape(-1))
        attention = torch.softmax(liking.view(places.shape), dim=0)
        weights = torch.cat([torch.ones_like(attention[:1]), attention])
        doubled = mixture(weights, item, 2 * torch.cat([self.items[:, None], self.neighbours], dim=1))
        # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is several times as fast on a CPU.
        return doubled.sigmoid_().mul(2).sub_(1)

    def _scores(self, user: Tensor, items: Tensor) -> Tensor:
        row = torch.arange(len(user), device=user.device)
        return Pattern(user, row, (len(self.users), len(user))).dots(self.users, items)

    def scores(self, user: Tensor, item: Tensor) -> Tensor:
        return self._scores(user, self.items_for(user, item))

    def catalogue(self, user: Tensor) -> Tensor:
        users = self.users[user]
        liking = self.relations @ users.T
        across = users.T.contiguous()
        # As in `items_for`, tanh(x) = 2 sigmoid(2x) - 1.
        table = 2 * torch.cat([self.items[:, None], self.neighbours], dim=1).mT
        step = max(1, block_cells(users.device, CHUNK_CELLS, bytes_a_cell=8) // max(1, users.numel()))
        scores = users.new_empty(len(self.items), len(users))
        for start in range(0, len(self.items), step):
            part = slice(start, start + step)
            attention = torch.softmax(liking[self.neighbour_relations[part]], dim=1)
            doubled = table[part] @ pad(attention, (0, 0, 1, 0), value=1)
            scores[part] = doubled.sigmoid_().mul_(across).sum(dim=1)
        return scores.mul_(2).sub_(users.sum(dim=1)).T.contiguous()

    def contrast(self, user: Tensor, item: Tensor, negative: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        used, unused = self.items_for(user, item), self.items_for(user, negative)
        lengths = _length(self.users, user) + sum(
            flat.dot(flat).sqrt() for flat in (used.view(-1), unused.view(-1))
        )
        return self._scores(user, used), self._scores(user, unused), lengths / len(user)
