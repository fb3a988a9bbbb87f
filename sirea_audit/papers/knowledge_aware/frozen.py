"""Scoring from a trained network's arrays, without RecBole.

Each row is scored as if that user alone had the given attributes. Running the networks themselves on
a batch of flipped users would let one user's flip reach another through KGAT's messages.
"""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, linear, normalize

from sirea_audit.papers.knowledge_aware.vectors import CHUNK_CELLS, AttentiveVectors
from sirea_audit.runtime.device import block_cells


class Frozen:
    """CFKG and CKE: an inner product. `user` holds codes, and `vector` those users' embeddings."""

    def __init__(self, arrays: Mapping[str, Tensor]) -> None:
        self.arrays = arrays

    def embed(self, user: Tensor, attributes: Tensor) -> Tensor:
        return self.arrays["own"][user] + self.arrays["values"][attributes].sum(dim=1)

    def users(self, user: Tensor, vector: Tensor) -> Tensor:
        return vector + self.arrays["shift"]

    @cached_property
    def items(self) -> Tensor:
        return self.arrays["items"]

    def _items_for(self, user: Tensor, vector: Tensor, row: Tensor, item: Tensor) -> Tensor:
        return self.items.index_select(0, item)

    def pairs(self, user: Tensor, vector: Tensor, row: Tensor, item: Tensor) -> Tensor:
        """A pair is a `row` of the users, and an `item`."""
        items = self._items_for(user, vector, row, item)
        return items.mul_(self.users(user, vector).index_select(0, row)).sum(dim=1)

    def catalogue(self, user: Tensor, vector: Tensor) -> Tensor:
        return self.users(user, vector) @ self.items.T


class _FrozenKGIN(Frozen):
    def users(self, user: Tensor, vector: Tensor) -> Tensor:
        total = vector
        for history in self.arrays["histories"]:
            intent = torch.softmax(vector @ self.arrays["keys"].T, dim=1) @ self.arrays["intents"]
            vector = normalize((1 + intent) * history[user])
            total = total + vector
        return total


class _FrozenKGAT(Frozen):
    """With one layer and the trained attention, a flip reaches the user and the items they have used."""

    def _layer(self, ego: Tensor, neighbours: Tensor) -> Tensor:
        added = linear(ego + neighbours, self.arrays["sum_weight"], self.arrays["sum_bias"])
        multiplied = linear(ego * neighbours, self.arrays["product_weight"], self.arrays["product_bias"])
        return torch.cat([ego, normalize(leaky_relu(added) + leaky_relu(multiplied))], dim=1)

    def users(self, user: Tensor, vector: Tensor) -> Tensor:
        return self._layer(vector, self.arrays["user_neighbours"][user])

    @cached_property
    def items(self) -> Tensor:
        return self._layer(self.arrays["items"], self.arrays["item_neighbours"])

    def _used_items(self, edge: Tensor, change: Tensor, item: Tensor) -> Tensor:
        """The vectors of items that hear from a user, once the user's vector has changed by `change`."""
        ego, neighbours = (self.arrays[key].index_select(0, item) for key in ("items", "item_neighbours"))
        return self._layer(ego, neighbours.addcmul_(self.arrays["edge_weight"][edge, None], change))

    def _items_for(self, user: Tensor, vector: Tensor, row: Tensor, item: Tensor) -> Tensor:
        keys = self.arrays["edge_key"]
        key = user.index_select(0, row) * len(self.items) + item
        edge = torch.searchsorted(keys, key).clamp(max=len(keys) - 1)
        used = (keys[edge] == key).nonzero()[:, 0]
        items = self.items.index_select(0, item)
        change = vector - self.arrays["trained_users"][user]
        items[used] = self._used_items(edge[used], change[row[used]], item[used])
        return items

    def catalogue(self, user: Tensor, vector: Tensor) -> Tensor:
        keys = self.arrays["edge_key"]
        width = len(self.items)
        users = self.users(user, vector)
        first = torch.searchsorted(keys, user * width)
        counts = torch.searchsorted(keys, (user + 1) * width) - first
        row = torch.repeat_interleave(counts)
        edge = torch.arange(len(row), device=row.device) + (first - counts.cumsum(0) + counts)[row]
        scores, change = users @ self.items.T, vector - self.arrays["trained_users"][user]
        size = block_cells(user.device, CHUNK_CELLS, bytes_a_cell=64) // vector.shape[1] + 1
        for start in range(0, len(row), size):
            rows, edges = row[start : start + size], edge[start : start + size]
            item = keys[edges] % width
            used = self._used_items(edges, change.index_select(0, rows), item)
            scores[rows, item] = used.mul_(users.index_select(0, rows)).sum(dim=1)
        return scores


class _FrozenKGCN(Frozen):
    """An item's vector depends on the user, through their attention to its neighbours' relations."""

    def users(self, user: Tensor, vector: Tensor) -> Tensor:
        return vector

    def _vectors(self, vector: Tensor) -> AttentiveVectors:
        keys = "items", "neighbours", "neighbour_relations", "relations"
        return AttentiveVectors(vector, *(self.arrays[key] for key in keys))

    def _items_for(self, user: Tensor, vector: Tensor, row: Tensor, item: Tensor) -> Tensor:
        return self._vectors(vector).items_for(row, item)

    def catalogue(self, user: Tensor, vector: Tensor) -> Tensor:
        return self._vectors(vector).catalogue(torch.arange(len(user), device=user.device))


SCORERS: dict[str, type[Frozen]] = {
    "CFKG": Frozen,
    "CKE": Frozen,
    "KGAT": _FrozenKGAT,
    "KGCN": _FrozenKGCN,
    "KGIN": _FrozenKGIN,
}


def user_biases(arrays: Mapping[str, Tensor], user: Tensor, attributes: Tensor) -> Tensor:
    """What a rating, or the logit of a like, adds to a network's score and to the item's bias.

    A user's bias is built as their vector is: their own part, plus one for each attribute's value.
    """
    shared = (arrays["value_bias"][attributes] * (attributes > 0)).sum(dim=-1)
    return arrays["mean"] + arrays["user_bias"][user] + shared
