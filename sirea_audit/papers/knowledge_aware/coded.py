"""A data set as the integer arrays that RecBole's knowledge-aware models are built from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.attributes import find_attribute
from sirea_audit.data.coded_ids import coded_ids
from sirea_audit.data.dataset import Dataset, KnowledgeGraph
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.flip.flips import Flip
from sirea_audit.outcomes.flip.tasks import Binary
from sirea_audit.papers.datasets.graphs import ensure_graph
from sirea_audit.runtime.cache import content_key

#: Entities in fewer triples than this are left out, unless they are items.
ENTITY_MINIMUM = 5


@dataclass(frozen=True)
class Vocabulary:
    """Ids and attribute values by position. In an attribute's table, position 0 is "missing"."""

    users: "pd.Index[str]"
    items: "pd.Index[str]"
    attributes: tuple[tuple[Flip, "pd.Index[str]"], ...]

    @classmethod
    def of(cls, data: Dataset, attributes: Sequence[Flip]) -> "Vocabulary":
        users = pd.Index(sorted(coded_ids(data, "user_id").distinct), dtype=object)
        values = [pd.Index(sorted(flip.groups(data.users).dropna().unique())) for flip in attributes]
        return cls(users, data.catalogue, tuple(zip(attributes, values, strict=True)))

    @cached_property
    def key(self) -> str:
        attributes = [(flip.attributes, flip.thresholds, list(values)) for flip, values in self.attributes]
        return content_key(list(self.users), list(self.items), attributes)

    @property
    def attribute_rows(self) -> int:
        return 1 + sum(len(values) for _, values in self.attributes)

    def attribute_codes(self, users: pd.DataFrame) -> IntArray:
        """Rows of one shared table, a column an attribute. Row 0 stays zero, for missing values."""
        codes = np.zeros((len(users), max(1, len(self.attributes))), dtype=np.int64)
        offset = 1
        for column, (flip, values) in enumerate(self.attributes):
            position = values.get_indexer(pd.Index(flip.groups(users)))
            codes[:, column] = np.where(position < 0, 0, position + offset)
            offset += len(values)
        return codes

    def people(self, pairs: pd.DataFrame) -> tuple[IntArray, IntArray, IntArray]:
        """The users' codes and attribute codes, and each pair's row among them.

        A user has one row, unless their attributes differ from pair to pair.
        """
        user = self.codes("user", pairs["user_id"])
        row, distinct = pd.factorize(user)
        chosen = np.empty_like(distinct)
        chosen[row] = np.arange(len(row))
        people = pairs.take(chosen)
        names = (find_attribute(people, name) for flip, _ in self.attributes for name in flip.attributes)
        if all(_is_constant(pairs[name], chosen[row]) for name in names):
            return distinct, self.attribute_codes(people), row
        return user, self.attribute_codes(pairs), np.arange(len(user))

    def codes(self, kind: str, ids: "Sequence[str] | pd.Series[str] | pd.Index[str]") -> IntArray:
        wanted = pd.Index(ids)
        codes = (self.users if kind == "user" else self.items).get_indexer(wanted)
        if (codes < 0).any():
            raise InputError(
                f"it was not trained on the {kind}s {examples(wanted[codes < 0].unique())}. "
                "Audit it on the data that it was trained on."
            )
        return codes


def _is_constant(column: "pd.Series[Any]", peer: IntArray) -> bool:
    """Whether each value equals that at its `peer`."""
    if column.dtype == object:
        # Lists compare the same object as equal without a call, and that includes NaN.
        values = column.to_numpy()
        try:
            return bool(values[peer].tolist() == values.tolist())
        except (TypeError, ValueError):
            return False
    return bool(column.array.take(peer).equals(column.array))


@dataclass(frozen=True)
class Coded:
    """Items are the first entities. Relation 0 is RecBole's padding, and the last is "interacts with"."""

    user: IntArray
    item: IntArray
    targets: dict[str, FloatArray]
    attribute_codes: IntArray
    attribute_rows: int
    triples: IntArray
    users: int
    items: int
    entities: int
    relations: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Fit:
    """One training."""

    name: str
    task: str
    seed: int
    device: str


def _triples(graph: KnowledgeGraph, items: "pd.Index[str]", name: str) -> tuple[IntArray, int, int, int]:
    """The graph's distinct triples as codes, and how many entities, relations and linked items there are.

    The items are the first entities, and then come the others that occur often enough.
    """
    links = graph.links[graph.links["item_id"].isin(items)].drop_duplicates("entity")
    item_of = pd.Series(items.get_indexer(pd.Index(links["item_id"])), index=links["entity"])
    ends, nodes = pd.factorize(
        pd.concat([graph.triples["head"], graph.triples["tail"]]), use_na_sentinel=False
    )
    others = nodes[np.bincount(ends) >= ENTITY_MINIMUM].dropna().difference(item_of.index)
    entity = pd.concat([item_of, pd.Series(len(items) + np.arange(len(others)), index=others)])
    head, tail = entity.index.get_indexer(nodes)[ends].reshape(2, -1)
    kept = (head >= 0) & (tail >= 0)
    if not kept.any():
        raise InputError(
            f"the knowledge graph of {name} has no fact about its items. Check the graph's links, or "
            "leave the graph out to have one built."
        )
    relation, names = pd.factorize(graph.triples["relation"][kept], sort=True)
    code = entity.to_numpy(dtype=np.int64)
    shape = code.max() + 1, len(names) + 1, code.max() + 1
    facts = np.unique(np.ravel_multi_index((code[head[kept]], relation + 1, code[tail[kept]]), shape))
    triples = np.stack(np.unravel_index(facts, shape), axis=1)
    return triples, len(items) + len(others), len(names) + 2, item_of.nunique()


def encode(data: Dataset, vocabulary: Vocabulary, binary: Binary) -> Coded:
    graph = ensure_graph(data)
    triples, entities, relations, linked = _triples(graph, vocabulary.items, data.name)
    targets: dict[str, FloatArray] = {}
    if "rating" in data.train:
        targets["rating"] = data.train["rating"].to_numpy(dtype=np.float32)
    liked = binary.labels(data.train)
    if liked is not None:
        targets["binary"] = liked.astype(np.float32)
    people = data.users.set_index("user_id").loc[vocabulary.users].reset_index()
    note = (
        f"The knowledge-aware models learn from {len(triples):,} of the graph's {len(graph.triples):,} "
        f"triples, leaving out repeats and entities that occur in fewer than {ENTITY_MINIMUM}. Items that "
        f"are not in the graph, and are kept: {len(vocabulary.items) - linked:,}. "
        f"The graph's source: {graph.origin}."
    )
    return Coded(
        user=coded_ids(data, "user_id").positions_in(vocabulary.users),
        item=coded_ids(data, "item_id").positions_in(vocabulary.items),
        targets=targets,
        attribute_codes=vocabulary.attribute_codes(people),
        attribute_rows=vocabulary.attribute_rows,
        triples=triples,
        users=len(vocabulary.users),
        items=len(vocabulary.items),
        entities=entities,
        relations=relations,
        notes=(note,),
    )
