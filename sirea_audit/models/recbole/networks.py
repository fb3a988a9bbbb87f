"""RecBole's five knowledge-aware models, subclassed to read attributes and to run on current torch.

They are built from a plain mapping and a small view of the data, so RecBole's `Config`, `Dataset` and
`Trainer`, which change the process they run in, are never made.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from recbole.model import knowledge_aware_recommender as recbole
from scipy import sparse
from torch import Tensor, nn

from sirea_audit.models.recbole.coded import Coded
from sirea_audit.models.recbole.sparse import FixedSparse

Batch: TypeAlias = Mapping[str, Tensor]

_FIELDS = {
    "USER_ID_FIELD": "user",
    "ITEM_ID_FIELD": "item",
    "ENTITY_ID_FIELD": "entity",
    "RELATION_ID_FIELD": "relation",
    "HEAD_ENTITY_ID_FIELD": "head",
    "TAIL_ENTITY_ID_FIELD": "tail",
    "NEG_PREFIX": "neg_",
}


@dataclass(frozen=True)
class _View:
    """The part of RecBole's `KnowledgeBasedDataset` that the models' constructors call."""

    data: Coded

    def num(self, field: str) -> int:
        data = self.data
        return {"user": data.users, "item": data.items, "entity": data.entities, "relation": data.relations}[
            field
        ]

    def inter_matrix(self, form: str) -> Any:
        data = self.data
        return sparse.coo_matrix((np.ones(len(data.user)), (data.user, data.item)), (data.users, data.items))

    def kg_graph(self, form: str, value_field: str) -> Any:
        head, relation, tail = self.data.triples.T
        return sparse.coo_matrix((relation, (head, tail)), (self.data.entities,) * 2)

    def ckg_graph(self, form: str, value_field: str) -> Any:
        """Users and entities in one graph, users first, with each interaction in both directions."""
        data = self.data
        head, relation, tail = data.triples.T
        user, item = data.user, data.item + data.users
        rows = np.concatenate([user, item, head + data.users])
        columns = np.concatenate([item, user, tail + data.users])
        relations = np.concatenate([np.full(2 * len(user), data.relations - 1), relation])
        return sparse.coo_matrix((relations, (rows, columns)), (data.users + data.entities,) * 2)


class AttributeEmbedding(nn.Module):
    """A user's own vector plus one learned vector for each of their attributes' values."""

    codes: Tensor

    def __init__(self, own: nn.Embedding, data: Coded) -> None:
        super().__init__()
        self.own = own
        self.values = nn.Embedding(data.attribute_rows, own.embedding_dim, padding_idx=0)
        nn.init.zeros_(self.values.weight)
        self.register_buffer("codes", torch.tensor(data.attribute_codes))

    @property
    def weight(self) -> Tensor:
        weight: Tensor = self.own.weight + self.values(self.codes).sum(dim=1)
        return weight

    def forward(self, user: Tensor) -> Tensor:
        return self.weight.index_select(0, user)


class _Audited:
    """What training asks of each model, beyond RecBole's own methods."""

    predict: Any
    calculate_loss: Any

    def ranking_loss(self, batch: Batch) -> Any:
        """RecBole's whole objective."""
        return self.calculate_loss(batch)

    def scores_and_graph_loss(self, batch: Batch) -> tuple[Tensor, Any]:
        """The pairs' scores, and the part of RecBole's objective that concerns the graph."""
        return self.predict(batch), 0.0

    def end_epoch(self) -> None:
        """Refresh whatever RecBole's trainer refreshes between epochs."""


def _pairs_cut_to(batch: Batch, rows: int) -> Batch:
    few = batch["user"][:rows], batch["item"][:rows]
    return {**batch, "user": few[0], "item": few[1], "neg_item": few[1]}


class CFKG(recbole.CFKG, _Audited):
    def scores_and_graph_loss(self, batch: Batch) -> tuple[Tensor, Any]:
        # RecBole averages pairs and triples together; this keeps the triples' share of that mean.
        share = len(batch["head"]) / (len(batch["head"]) + len(batch["user"]))
        return self.predict(batch), share * self.calculate_loss(_pairs_cut_to(batch, 0))

    def frozen(self) -> dict[str, Tensor]:
        return {
            "shift": self.relation_embedding.weight[-1],
            "items": self.entity_embedding.weight[: self.n_items],
        }


class CKE(recbole.CKE, _Audited):
    def ranking_loss(self, batch: Batch) -> Any:
        return sum(self.calculate_loss(batch))

    def scores_and_graph_loss(self, batch: Batch) -> tuple[Tensor, Any]:
        return self.predict(batch), self.calculate_loss(_pairs_cut_to(batch, 1))[1]

    def frozen(self) -> dict[str, Tensor]:
        items = self.item_embedding.weight + self.entity_embedding.weight[: self.n_items]
        return {"shift": torch.zeros_like(items[0]), "items": items}


class KGAT(recbole.KGAT, _Audited):
    def init_graph(self) -> FixedSparse:
        """Each node's mean over its neighbours, summed over relations; RecBole's needs dgl."""
        group = self.all_hs * self.n_relations + self.all_rs
        return FixedSparse.of(self.all_hs, self.all_ts, 1 / torch.bincount(group)[group], self.matrix_size)

    def ranking_loss(self, batch: Batch) -> Any:
        return self.calculate_loss(batch) + self.calculate_kg_loss(batch)

    def scores_and_graph_loss(self, batch: Batch) -> tuple[Tensor, Any]:
        return self.predict(batch), self.calculate_kg_loss(batch)

    def end_epoch(self) -> None:
        self.update_attentive_A()
        self.A_in: Any = FixedSparse(self.A_in)

    def frozen(self) -> dict[str, Tensor]:
        users, last = self.n_users, self.n_users + self.n_items
        own = self._get_ego_embeddings()
        neighbours = self.A_in @ own
        (row, column), weight = self.A_in.entries.indices(), self.A_in.entries.values()
        from_user = (row >= users) & (column < users)
        key, order = torch.sort(column[from_user] * self.n_items + row[from_user] - users)
        layer = self.aggregator_layers[0]
        return {
            "trained_users": own[:users],
            "user_neighbours": neighbours[:users],
            "items": own[users:last],
            "item_neighbours": neighbours[users:last],
            "edge_key": key,
            "edge_weight": weight[from_user][order],
            "sum_weight": layer.W1.weight,
            "sum_bias": layer.W1.bias,
            "product_weight": layer.W2.weight,
            "product_bias": layer.W2.bias,
        }


class KGCN(recbole.KGCN, _Audited):
    def frozen(self) -> dict[str, Tensor]:
        layer, entities = self.linear_layers[0], self.entity_embedding.weight
        neighbours = entities[self.adj_entity[: self.n_items]] / self.neighbor_sample_size
        return {
            "items": layer(entities[: self.n_items]),
            "neighbours": neighbours @ layer.weight.T,
            "neighbour_relations": self.adj_relation[: self.n_items],
            "relations": self.relation_embedding.weight / self.embedding_size,
        }


class _IntentHop(nn.Module):
    """One hop of KGIN (Wang et al., 2021, Eq. 7 to 10) without torch_scatter."""

    def __init__(self, triples: Tensor, entities: int) -> None:
        super().__init__()
        # Triples that share a relation and a tail send the same message, which is computed once.
        self.messages, message = torch.unique(triples[:, 1:], dim=0, return_inverse=True)
        self.gather = FixedSparse.row_means(triples[:, 0], message, (entities, len(self.messages)))

    def spread(self, entities: Tensor, relations: Tensor) -> Tensor:
        relation, tail = self.messages.T
        return self.gather @ (relations.index_select(0, relation) * entities.index_select(0, tail))

    def forward(self, entities: Tensor, users: Tensor, keys: Tensor, relations: Tensor, *rest: Any) -> Any:
        history, mixture = rest[-2:]
        intent = torch.softmax(users @ keys.T, dim=1) @ (torch.softmax(mixture, dim=1) @ relations)
        return self.spread(entities, relations), (1 + intent) * (history @ entities)


class KGIN(recbole.KGIN, _Audited):
    def __init__(self, config: Mapping[str, Any], view: _View) -> None:
        super().__init__(config, view)
        hop = _IntentHop(torch.tensor(view.data.triples, device=self.device), self.n_entities)
        self.gcn.convs = nn.ModuleList([hop] * self.context_hops)

    def get_norm_inter_matrix(self, mode: str = "si") -> tuple[FixedSparse, None]:
        """Each user's mean over their items; RecBole's needs a method that SciPy has removed."""
        user, item = (torch.tensor(part, device=self.device).long() for part in self.inter_matrix.coords)
        return FixedSparse.row_means(user, item, (self.n_users, self.n_entities)), None

    def scores_and_graph_loss(self, batch: Batch) -> tuple[Tensor, Any]:
        overlap = self.gcn.calculate_cor_loss(self.gcn.disen_weight_att)
        return self.predict(batch), self.sim_decay * overlap

    def frozen(self) -> dict[str, Tensor]:
        relations, entities, histories = self.gcn.relation_embedding.weight, self.entity_embedding.weight, []
        for hop in self.gcn.convs:
            histories.append(self.interact_mat @ entities)
            entities = nn.functional.normalize(hop.spread(entities, relations))
        return {
            "items": self.forward()[1][: self.n_items],
            "histories": torch.stack(histories),
            "keys": self.latent_embedding.weight,
            "intents": torch.softmax(self.gcn.disen_weight_att, dim=1) @ relations,
        }


def build_network(name: str, data: Coded, dimension: int, device: torch.device) -> Any:
    """RecBole's defaults, but for the dimension, and KGIN's edge dropout, which also acts in `eval()`."""
    options: dict[str, tuple[type, dict[str, Any]]] = {
        "CFKG": (CFKG, {"loss_function": "inner_product", "margin": 1.0}),
        "CKE": (CKE, {"reg_weights": [1e-2, 1e-2]}),
        "KGAT": (
            KGAT,
            {"layers": [dimension], "mess_dropout": 0.1, "reg_weight": 1e-5, "aggregator_type": "bi"},
        ),
        "KGCN": (KGCN, {"n_iter": 1, "aggregator": "sum", "reg_weight": 1e-7, "neighbor_sample_size": 4}),
        "KGIN": (
            KGIN,
            {"reg_weight": 1e-5, "node_dropout_rate": 0.0, "mess_dropout_rate": 0.0, "sim_regularity": 1e-4}
            | {"context_hops": 2, "n_factors": 4, "ind": "cosine", "temperature": 0.2},
        ),
    }
    kind, settings = options[name]
    sizes = {"embedding_size": dimension, "kg_embedding_size": dimension}
    network = kind({**_FIELDS, **sizes, **settings, "device": device}, _View(data))
    network.user_embedding = AttributeEmbedding(network.user_embedding, data)
    return network.to(device)
