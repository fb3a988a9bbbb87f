from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from sirea_audit.data import Dataset, example_dataset
from sirea_audit.errors import InputError
from sirea_audit.papers.datasets import graphs
from sirea_audit.papers.datasets.graphs import ensure_graph


def dataset(train, test, items=None):
    """Pairs are written as two letters: the user, then the item."""
    parts = (pd.DataFrame(map(tuple, part.split()), columns=["user_id", "item_id"]) for part in (train, test))
    return Dataset(*parts, pd.DataFrame({"user_id": ["u", "v"]}), items=items)


def facts(graph):
    return set(graph.triples.itertuples(index=False, name=None))


def test_shared_metadata_becomes_facts():
    items = pd.DataFrame(
        {"item_id": list("abc"), "title": list("ttx"), "genres": ["x|y", "y", "z"], "shop": "s"}
    )
    graph = ensure_graph(dataset("ua vb", "uc", items))
    assert facts(graph) == {("item:a", "genres", "genres:y"), ("item:b", "genres", "genres:y")}
    assert graph.links.to_dict("list") == {"item_id": ["a", "b"], "entity": ["item:a", "item:b"]}
    assert graph.origin == "item metadata (genres)"


def test_cooccurrence_comes_from_the_training_part_only():
    graph = ensure_graph(dataset("ua ub vc", "uc va"))
    assert facts(graph) == {("item:a", "co_occurs_with", "item:b"), ("item:b", "co_occurs_with", "item:a")}
    assert "training part" in graph.origin


def test_another_split_does_not_inherit_a_cooccurrence_graph():
    data = dataset("ua ub vc", "uc")
    data = replace(data, graph=ensure_graph(data))
    assert ensure_graph(data) is data.graph
    other = dataset("ua uc vc", "ub")
    assert set(ensure_graph(replace(other, graph=data.graph)).links["item_id"]) == {"a", "c"}


@pytest.mark.parametrize("block_pairs", [1, 200, 10**6])
def test_neighbours_are_the_nearest_by_cosine(monkeypatch, block_pairs):
    monkeypatch.setattr(graphs, "BLOCK_PAIRS", block_pairs)
    data = replace(example_dataset(users=60, items=30), items=None)
    seen = pd.crosstab("item:" + data.train["item_id"], data.train["user_id"])
    cosine = pd.DataFrame(1 - cdist(seen, seen, "cosine"), seen.index, seen.index)
    triples = ensure_graph(data).triples
    assert set(triples["head"]) == set(seen.index)
    for head, tails in triples.groupby("head")["tail"]:
        best = cosine[head].drop(head).nlargest(5)
        np.testing.assert_allclose(cosine[head][tails], best[best > 1e-9])


@pytest.mark.parametrize("train", ["ua vb", ""])
def test_data_with_nothing_to_build_on_is_refused(train):
    with pytest.raises(InputError, match=r"knowledge graph.*`items`"):
        ensure_graph(dataset(train, "uc"))
