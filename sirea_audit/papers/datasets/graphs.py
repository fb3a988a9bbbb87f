"""A knowledge graph for data that comes without one."""

import hashlib
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import IntArray
from sirea_audit.data.dataset import Dataset, KnowledgeGraph
from sirea_audit.errors import InputError

NEIGHBOURS = 5
#: About how many co-occurrences are held in memory at once.
BLOCK_PAIRS = 2_000_000


def ensure_graph(dataset: Dataset) -> KnowledgeGraph:
    """The data set's own graph; failing that, one from item metadata, or from the training part."""
    graph = dataset.graph
    if graph is not None and (graph.training_hash is None or graph.training_hash == _hash(dataset.train)):
        return graph
    return _from_metadata(dataset) or _from_cooccurrence(dataset)


def _hash(train: pd.DataFrame) -> str:
    rows = pd.util.hash_pandas_object(train[["user_id", "item_id"]], index=False)
    return hashlib.sha256(rows.to_numpy().tobytes()).hexdigest()[:16]


def _graph(facts: pd.DataFrame, origin: str, training_hash: str | None = None) -> KnowledgeGraph:
    """`facts` has `item_id`, `relation` and `tail`."""
    facts = facts.reset_index(drop=True).astype(object)
    triples = facts.assign(head="item:" + facts["item_id"])
    links = triples[["item_id", "head"]].drop_duplicates(ignore_index=True).rename(columns={"head": "entity"})
    return KnowledgeGraph(triples[["head", "relation", "tail"]], links, origin, training_hash=training_hash)


def _from_metadata(dataset: Dataset) -> KnowledgeGraph | None:
    """One fact for each value that some items, but not all, share; `None` if most items get none."""
    if dataset.items is None:
        return None
    items = dataset.items[dataset.items["item_id"].isin(dataset.catalogue)]
    parts = {}
    for column in items.columns.difference(["item_id", "title"], sort=False):
        known = items[items[column].notna()]
        values = [
            (item, value.strip())
            for item, cell in zip(known["item_id"], known[column], strict=True)
            for value in (map(str, cell) if isinstance(cell, list) else str(cell).split("|"))
        ]
        facts = pd.DataFrame(values, columns=["item_id", "tail"], dtype=object).drop_duplicates()
        sharing = facts["tail"].map(facts["tail"].value_counts())
        facts = facts[(facts["tail"] != "") & (sharing > 1) & (sharing < len(items))]
        if len(facts):
            parts[column] = facts.assign(relation=column, tail=f"{column}:" + facts["tail"])
    if not parts or pd.concat(parts)["item_id"].nunique() < len(dataset.catalogue) / 2:
        return None
    return _graph(pd.concat(parts), f"item metadata ({', '.join(parts)})")


def _from_cooccurrence(dataset: Dataset) -> KnowledgeGraph:
    users, user_ids = pd.factorize(dataset.train["user_id"])
    items, item_ids = pd.factorize(dataset.train["item_id"], sort=True)
    marks = np.ones(len(items), dtype=bool)
    seen = sparse.csr_array((marks, (items, users)), shape=(len(item_ids), len(user_ids))).astype(np.float64)
    pairs = [np.empty((2, 0), dtype=np.int64), *_nearest(seen)]
    heads, tails = np.asarray(item_ids, dtype=object)[np.concatenate(pairs, axis=1)]
    if not len(heads):
        raise InputError(
            f"{dataset.name}: no knowledge graph can be built, as the items have no shared metadata and no "
            "user has two training items. Give `items` with metadata, or more training rows."
        )
    return _graph(
        pd.DataFrame({"item_id": heads, "relation": "co_occurs_with", "tail": "item:" + tails}),
        f"co-occurrence in the training part (each item's {NEIGHBOURS} nearest, by cosine)",
        _hash(dataset.train),
    )


def _nearest(seen: "sparse.csr_array[np.float64]") -> Iterator[IntArray]:
    """Items (row 0) and their nearest neighbours (row 1), from a binary items × users matrix."""
    by_user = seen.T.tocsr()
    audience = np.diff(seen.indptr)
    most_pairs = np.minimum(seen @ np.diff(by_user.indptr), len(audience))
    starts = np.unique(np.cumsum(most_pairs) // BLOCK_PAIRS, return_index=True)[1]
    for start, end in pairwise([*starts, len(audience)]):
        shared = (seen[start:end] @ by_user).tocoo()
        other = shared.row + start != shared.col
        item = shared.row[other] + start
        neighbour = shared.col[other]
        # For one item, this orders neighbours as the cosine does, and equal cosines stay exactly equal.
        closeness = shared.data[other] ** 2 / audience[neighbour]
        order = np.lexsort((neighbour, -closeness, item))
        item, neighbour = item[order], neighbour[order]
        near = np.arange(len(item)) - np.searchsorted(item, item) < NEIGHBOURS
        yield np.stack([item[near], neighbour[near]])
