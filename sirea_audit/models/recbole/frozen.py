"""Scoring from a trained network's arrays, without RecBole.

Each row is scored as if that user alone had the given attributes. Running the networks themselves on
a batch of flipped users would let one user's flip reach another through KGAT's messages.
"""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, linear, normalize

_CHUNK_CELLS = 500_000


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

    def pairs(self, user: Tensor, vector: Tensor, item: Tensor) -> Tensor:
        return (self.users(user, vector) * self.items[item]).sum(dim=1)

    def catalogue(self, user: Tensor, vector: Tensor) -> Tensor:
        return self.users(user, vector) @ self.items.T


class _KGIN(Frozen):
    def users(self, user: Tensor, vector: Tensor) -> Tensor:
        total = vector
        for history in self.arrays["histories"]:
            intent = torch.softmax(vector @ self.arrays["keys"].T, dim=1) @ self.arrays["intents"]
            vector = normalize((1 + intent) * history[user])
            total = total + vector
        return total


class _KGAT(Frozen):
    """With one layer and the trained attention, a flip reaches the user and the items they have used."""

    def _layer(self, own: Tensor, neighbours: Tensor) -> Tensor:
        added = linear(own + neighbours, self.arrays["sum_weight"], self.arrays["sum_bias"])
        multiplied = linear(own * neighbours, self.arrays["product_weight"], self.arrays["product_bias"])
        return torch.cat([own, normalize(leaky_relu(added) + leaky_relu(multiplied))], dim=1)

    def users(self, user: Tensor, vector: Tensor) -> Tensor:
        return self._layer(vector, self.arrays["user_neighbours"][user])

    @cached_property
    def items(self) -> Tensor:
        return self._layer(self.arrays["items"], self.arrays["item_neighbours"])

    def _used_items(self, edge: Tensor, user: Tensor, vector: Tensor, item: Tensor) -> Tensor:
        """The vectors of items that hear from this user, once the user has changed."""
        message = self.arrays["edge_weight"][edge, None] * (vector - self.arrays["trained_users"][user])
        return self._layer(self.arrays["items"][item], self.arrays["item_neighbours"][item] + message)

    def pairs(self, user: Tensor, vector: Tensor, item: Tensor) -> Tensor:
        keys, key = self.arrays["edge_key"], user * len(self.items) + item
        edge = torch.searchsorted(keys, key).clamp(max=len(keys) - 1)
        used, items = keys[edge] == key, self.items[item]
        items[used] = self._used_items(edge[used], user[used], vector[used], item[used])
        return (self.users(user, vector) * items).sum(dim=1)

    def catalogue(self, user: Tensor, vector: Tensor) -> Tensor:
        keys, width, users = self.arrays["edge_key"], len(self.items), self.users(user, vector)
        first = torch.searchsorted(keys, user * width)
        counts = torch.searchsorted(keys, (user + 1) * width) - first
        row = torch.repeat_interleave(counts)
        edge = torch.arange(len(row), device=row.device) + (first - counts.cumsum(0) + counts)[row]
        item, scores = keys[edge] % width, users @ self.items.T
        scores[row, item] = (users[row] * self._used_items(edge, user[row], vector[row], item)).sum(dim=1)
        return scores


class _KGCN(Frozen):
    """An item's vector depends on the user, through their attention to its neighbours' relations."""

    def pairs(self, user: Tensor, vector: Tensor, item: Tensor) -> Tensor:
        liking = (vector @ self.arrays["relations"].T).gather(1, self.arrays["neighbour_relations"][item])
        mixed = (torch.softmax(liking, dim=1)[:, :, None] * self.arrays["neighbours"][item]).sum(dim=1)
        return (torch.tanh(self.items[item] + mixed) * vector).sum(dim=1)

    def catalogue(self, user: Tensor, vector: Tensor) -> Tensor:
        liking = self.arrays["relations"] @ vector.T
        scores = vector.new_empty(len(self.items), len(user))
        across = vector.T.contiguous()
        step = max(1, _CHUNK_CELLS // max(1, vector.numel()))
        for start in range(0, len(self.items), step):
            part = slice(start, start + step)
            attention = torch.softmax(liking[self.arrays["neighbour_relations"][part]], dim=1)
            items = torch.baddbmm(self.items[part, :, None], self.arrays["neighbours"][part].mT, attention)
            scores[part] = items.tanh_().mul_(across).sum(dim=1)
        return scores.T.contiguous()


SCORERS: dict[str, type[Frozen]] = {
    "CFKG": Frozen,
    "CKE": Frozen,
    "KGAT": _KGAT,
    "KGCN": _KGCN,
    "KGIN": _KGIN,
}


def with_biases(
    arrays: Mapping[str, Tensor], score: Tensor, user: Tensor, attributes: Tensor, item: Tensor
) -> Tensor:
    """A rating, or the logit of a like, from a network's score.

    A user's bias is built as their vector is: their own part, plus one for each attribute's value.
    """
    shared = (arrays["value_bias"][attributes] * (attributes > 0)).sum(dim=-1)
    return arrays["mean"] + arrays["user_bias"][user] + shared + arrays["item_bias"][item] + score
