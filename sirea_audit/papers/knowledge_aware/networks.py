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
from torch.nn.functional import softplus

from sirea_audit.papers.knowledge_aware.coded import Coded
from sirea_audit.papers.knowledge_aware.sparse import FixedSparse, Pattern
from sirea_audit.papers.knowledge_aware.vectors import AttentiveVectors, Vectors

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
        sizes = {"user": data.users, "item": data.items, "entity": data.entities, "relation": data.relations}
        return sizes[field]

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
        user = data.user
        item = data.item + data.users
        rows = np.concatenate([user, item, head + data.users])
        columns = np.concatenate([item, user, tail + data.users])
        relations = np.concatenate([np.full(2 * len(user), data.relations - 1), relation])
        return sparse.coo_matrix((relations, (rows, columns)), (data.users + data.entities,) * 2)


class _FastEmbedding(nn.Embedding):
    """The same look-up, with a gradient that is added up several times as fast on a CPU."""

    def forward(self, index: Tensor) -> Tensor:
        return self.weight.index_select(0, index.reshape(-1)).view(*index.shape, self.embedding_dim)


class AttributeEmbedding(nn.Module):
    """A user's own vector plus one learned vector for each of their attributes' values."""

    def __init__(self, own: nn.Embedding, data: Coded, device: torch.device) -> None:
        super().__init__()
        self.own = own
        self.values = nn.Embedding(data.attribute_rows, own.embedding_dim)
        nn.init.zeros_(self.values.weight)
        codes = torch.tensor(data.attribute_codes, device=device)
        user, column = codes.nonzero().T
        pattern = Pattern(user, codes[user, column], (data.users, data.attribute_rows))
        self.membership = FixedSparse(pattern, torch.ones(len(user), device=device))

    @property
    def weight(self) -> Tensor:
        return self.own.weight + self.membership @ self.values.weight

    def forward(self, user: Tensor) -> Tensor:
        return self.weight.index_select(0, user)


class _Audited:
    """What training asks of each model. RecBole looks up a vector for each pair; these score from tables."""

    def vectors(self) -> Vectors:
        raise NotImplementedError

    def ranking_loss(self, batch: Batch) -> Any:
        """RecBole's whole objective."""
        raise NotImplementedError

    def graph_loss(self, batch: Batch) -> Any:
        """The part of RecBole's objective that concerns the graph."""
        return 0.0

    def end_epoch(self) -> None:
        """Refresh whatever RecBole's trainer refreshes between epochs."""

    def _contrast(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        return self.vectors().contrast(batch["user"], batch["item"], batch["neg_item"])


class CFKG(recbole.CFKG, _Audited):
    def vectors(self) -> Vectors:
        arrays = self.frozen()
        return Vectors(self.user_embedding.weight + arrays["shift"], arrays["items"])

    def ranking_loss(self, batch: Batch) -> Any:
        used, unused, _ = self._contrast(batch)
        pairs = (softplus(-used) + softplus(unused)).sum()
        return pairs / (len(batch["head"]) + len(used)) + self.graph_loss(batch)

    def graph_loss(self, batch: Batch) -> Any:
        # RecBole averages pairs and triples together; this keeps the triples' share of that mean.
        share = len(batch["head"]) / (len(batch["head"]) + len(batch["user"]))
        head, tail, other, relation = self._get_kg_embedding(
            batch["head"], batch["tail"], batch["neg_tail"], batch["relation"]
        )
        return share * self.rec_loss(head + relation, tail, other)

    def frozen(self) -> dict[str, Tensor]:
        return {
            "shift": self.relation_embedding.weight[-1],
            "items": self.entity_embedding.weight[: self.n_items],
        }


class CKE(recbole.CKE, _Audited):
    def vectors(self) -> Vectors:
        return Vectors(self.user_embedding.weight, self.frozen()["items"])

    def _facts(self, batch: Batch) -> Any:
        return self._get_kg_embedding(batch["head"], batch["relation"], batch["tail"], batch["neg_tail"])[:4]

    def ranking_loss(self, batch: Batch) -> Any:
        used, unused, size = self._contrast(batch)
        facts = self._facts(batch)
        penalty = self.reg_weights[0] * size + self.reg_weights[1] * self.reg_loss(*facts)
        return self.rec_loss(used, unused) + self._get_kg_loss(*facts) + penalty

    def graph_loss(self, batch: Batch) -> Any:
        return self._get_kg_loss(*self._facts(batch))

    def frozen(self) -> dict[str, Tensor]:
        items = self.item_embedding.weight + self.entity_embedding.weight[: self.n_items]
        return {"shift": torch.zeros_like(items[0]), "items": items}


class _Ends:
    """The distinct (relation, node) pairs at one end of the triples, and which of them each triple has."""

    def __init__(self, relation: Tensor, node: Tensor, relations: int, nodes: int) -> None:
        keys, self.of_triple = torch.unique(relation * nodes + node, return_inverse=True)
        self.relation = keys // nodes
        self.node = keys % nodes
        self.counts = torch.bincount(self.relation, minlength=relations).tolist()

    def project(self, vectors: Tensor, matrices: Tensor) -> Tensor:
        parts = vectors.index_select(0, self.node).split(self.counts)  # type: ignore[no-untyped-call]
        return torch.cat([part @ matrix for part, matrix in zip(parts, matrices, strict=True)])


class KGAT(recbole.KGAT, _Audited):
    def init_graph(self) -> FixedSparse:
        """Each node's mean over its neighbours, summed over relations; RecBole's needs dgl."""
        nodes = self.matrix_size[0]
        head = self.all_hs
        tail = self.all_ts
        keys, self.edge_of_triple = torch.unique(head * nodes + tail, return_inverse=True)
        self.edges = Pattern(keys // nodes, keys % nodes, (nodes, nodes))
        self.heads, self.tails = (_Ends(self.all_rs, end, self.n_relations, nodes) for end in (head, tail))
        shape = len(self.heads.node), len(self.tails.node)
        self.triples = Pattern(self.heads.of_triple, self.tails.of_triple, shape)
        return FixedSparse(self.edges, self._by_edge(1 / self.triples.rows.bincount()[self.triples.rows]))

    def _by_edge(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(self.edges.rows)).index_add_(0, self.edge_of_triple, values)

    def vectors(self) -> Vectors:
        users, entities = self.forward()
        return Vectors(users, entities[: self.n_items])

    def ranking_loss(self, batch: Batch) -> Any:
        used, unused, size = self._contrast(batch)
        return self.mf_loss(used, unused) + self.reg_weight * size + self.graph_loss(batch)

    def graph_loss(self, batch: Batch) -> Any:
        return self.calculate_kg_loss(batch)

    def end_epoch(self) -> None:
        """The attention (Wang et al., 2019, Eq. 4 and 5), with each node projected once a relation."""
        ego = self._get_ego_embeddings()
        row = self.edges.rows
        matrices = self.trans_w.weight.view(self.n_relations, self.embedding_size, self.kg_embedding_size)
        heads = self.heads.project(ego, matrices) + self.relation_embedding(self.heads.relation)
        logits = self._by_edge(self.triples.dots(heads.tanh(), self.tails.project(ego, matrices)))
        peak = ego.new_zeros(len(ego)).scatter_reduce_(0, row, logits, "amax", include_self=False)
        mass = logits.sub_(peak.index_select(0, row)).exp_()
        total = torch.zeros_like(peak).index_add_(0, row, mass)
        self.A_in: FixedSparse = FixedSparse(self.edges, mass.div_(total.index_select(0, row)))

    def frozen(self) -> dict[str, Tensor]:
        users = self.n_users
        last = self.n_users + self.n_items
        ego = self._get_ego_embeddings()
        neighbours = self.A_in @ ego
        row, column = self.edges.rows, self.edges.columns
        from_user = (row >= users) & (column < users)
        key, order = torch.sort(column[from_user] * self.n_items + row[from_user] - users)
        layer = self.aggregator_layers[0]
        return {
            "trained_users": ego[:users],
            "user_neighbours": neighbours[:users],
            "items": ego[users:last],
            "item_neighbours": neighbours[users:last],
            "edge_key": key,
            "edge_weight": self.A_in.values[from_user][order],
            "sum_weight": layer.W1.weight,
            "sum_bias": layer.W1.bias,
            "product_weight": layer.W2.weight,
            "product_bias": layer.W2.bias,
        }


class KGCN(recbole.KGCN, _Audited):
    def vectors(self) -> Vectors:
        return AttentiveVectors(self.user_embedding.weight, **self.frozen())

    def ranking_loss(self, batch: Batch) -> Any:
        used, unused, size = self._contrast(batch)
        return (softplus(-used) + softplus(unused)).mean() / 2 + self.reg_weight * size

    def frozen(self) -> dict[str, Tensor]:
        layer = self.linear_layers[0]
        neighbours = self.entity_embedding(self.adj_entity[: self.n_items]) / self.neighbor_sample_size
        return {
            "items": layer(self.entity_embedding.weight[: self.n_items]),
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

    def vectors(self) -> Vectors:
        users, entities, _ = self.forward()
        return Vectors(users, entities[: self.n_items])

    def ranking_loss(self, batch: Batch) -> Any:
        used, unused, size = self._contrast(batch)
        return self.mf_loss(used, unused) + self.reg_weight * size + self.graph_loss(batch)

    def graph_loss(self, batch: Batch) -> Any:
        return self.sim_decay * self.gcn.calculate_cor_loss(self.gcn.disen_weight_att)

    def frozen(self) -> dict[str, Tensor]:
        relations = self.gcn.relation_embedding.weight
        entities = self.entity_embedding.weight
        histories = []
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
    for key, child in list(network.named_children()):
        if isinstance(child, nn.Embedding):
            setattr(
                network,
                key,
                _FastEmbedding(child.num_embeddings, child.embedding_dim, _weight=child.weight.detach()),
            )
    network.user_embedding = AttributeEmbedding(network.user_embedding, data, device)
    return network.to(device)
