import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from sirea_audit import Binary, Flip, Rating, TopN, situation_test
from sirea_audit.data.graphs import ensure_graph
from sirea_audit.models import train_knowledge_aware
from sirea_audit.models.recbole import trained, training
from sirea_audit.models.recbole.coded import Vocabulary, encode
from sirea_audit.models.recbole.frozen import SCORERS
from sirea_audit.models.recbole.isolation import one_thread, seeded
from sirea_audit.models.recbole.sparse import FixedSparse

pytest.importorskip("recbole", reason="needs the recbole extra")


def session_of(data, name, task):
    graph = ensure_graph(replace(data, items=None, graph=None))
    triples = graph.triples.assign(relation=np.resize(["a", "b"], len(graph.triples)))
    data = replace(data, graph=replace(graph, triples=triples))
    coded = encode(data, Vocabulary.of(data, [Flip("gender")]), Binary(liked_from=4))
    return training.Session(coded, training.Fit(name, task, 0, "cpu"))


@pytest.mark.parametrize("name", list(SCORERS))
def test_frozen_scores_equal_recboles_own_when_one_user_is_flipped(example, name):
    with seeded(0), one_thread():
        session = session_of(example, name, "topn")
        session.epoch()
    scorer, network = SCORERS[name](session.freeze()), session.network
    codes, item = network.user_embedding.codes, torch.arange(network.n_items)
    chosen = torch.tensor([5, 17, 5])
    attributes = torch.tensor([[1], [2], [2]])
    catalogue = scorer.catalogue(chosen, scorer.embed(chosen, attributes))
    for row, (one, value) in enumerate(zip(chosen, attributes, strict=True)):
        user, before = one.expand(len(item)), codes[one].clone()
        codes[one] = value
        with torch.no_grad():
            own = network.predict({"user": user, "item": item})
        codes[one] = before
        pairs = scorer.pairs(user, scorer.embed(user, value.expand(len(item), 1)), item)
        torch.testing.assert_close(pairs, own, atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(catalogue[row], own, atol=1e-5, rtol=1e-4)
    assert (catalogue[0] - catalogue[2]).abs().max() > 1e-3


@pytest.mark.parametrize("task", ["rating", "topn"])
@pytest.mark.parametrize("name", list(SCORERS))
def test_the_graphs_relations_get_a_gradient(example, name, task):
    with seeded(0), one_thread():
        session = session_of(example, name, task)
        session.epoch()
    owner = session.network.gcn if name == "KGIN" else session.network
    assert owner.relation_embedding.weight.grad[1].abs().max() > 0


def test_negatives_score_alike_by_pair_and_by_catalogue(example, monkeypatch):
    with seeded(0), one_thread():
        session = session_of(example, "KGAT", "topn")
    items, found = np.random.default_rng(0).integers(session.data.items, size=(len(session.data.user), 3)), []
    for cost in (0, 10**9):
        monkeypatch.setattr(training, "CELLS_AS_DEAR_AS_A_PAIR", cost)
        found.append(session._scores_of(items))
    np.testing.assert_allclose(*found, atol=1e-5)


def test_the_sparse_product_has_the_dense_ones_gradient():
    dense = torch.tensor([[0.0, 2, 0], [1, 0, 3]])
    values = torch.arange(6.0).reshape(3, 2).requires_grad_()
    with seeded(0):
        product = torch.sparse.mm(FixedSparse(dense.to_sparse()), values)
    gradients = [torch.autograd.grad(out.square().sum(), values)[0] for out in (product, dense @ values)]
    torch.testing.assert_close(*gradients)


def predictions(data, **options):
    options = {"task": Rating(), "attributes": ["gender"], "names": ["CFKG"], "device": "cpu"} | options
    return [m.score(data.test.merge(data.users)) for m in train_knowledge_aware(data, **options)["CFKG"]]


def test_the_cache_is_keyed_by_content_and_a_seed_repeats(example, tmp_path, monkeypatch):
    fits = []
    monkeypatch.setattr(trained, "train", lambda data, fit: fits.append(fit) or training.train(data, fit))
    first = predictions(example, cache=tmp_path)
    assert np.array_equal(predictions(replace(example, name="renamed"), cache=tmp_path), first)
    assert len(fits) == 1

    (entry,) = tmp_path.glob("*.npz")
    entry.write_bytes(entry.read_bytes()[:999])
    assert np.array_equal(predictions(example, cache=tmp_path), first)
    assert len(fits) == 2

    edited = example.train.assign(
        rating=np.where(example.train.index == example.train.index[0], 2.5, example.train["rating"])
    )
    predictions(replace(example, train=edited), cache=tmp_path)
    predictions(example, cache=tmp_path, seeds=[1])
    predictions(example, cache=tmp_path, attributes=[Flip("age", threshold=30)])
    monkeypatch.setattr(trained, "source_version", lambda *paths: "other code")
    predictions(example, cache=tmp_path)
    assert len(fits) == 6


def test_a_cluster_trains_the_local_models(example, scheduler, tmp_path):
    spread = predictions(example, seeds=[0, 1], scheduler=scheduler, cache=tmp_path)
    assert np.array_equal(spread, [*predictions(example, seeds=[0]), *predictions(example, seeds=[1])])
    assert len(list(tmp_path.glob("*.npz"))) == 2


SIDE_EFFECTS = """
import logging, os, random, sys
import numpy as np, pandas as pd, torch
from sirea_audit import Rating
from sirea_audit.data import example_dataset
from sirea_audit.data.graphs import ensure_graph
from sirea_audit.models import train_knowledge_aware

def state():
    return (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(),
            torch.get_num_threads(), os.environ.get("CUDA_VISIBLE_DEVICES"), sys.stdout, os.listdir(),
            list(logging.root.handlers), "float" in vars(np), torch.backends.cudnn.deterministic)

data, before = example_dataset(users=60, items=40), state()
for name in ("KGAT", "KGCN", "KGIN"):
    train_knowledge_aware(data, task=Rating(), attributes=["gender"], names=[name], device="cpu")
assert "recbole" in sys.modules and state() == before
assert not {"ray", "dgl", "torch_scatter"} & set(sys.modules)
"""


def test_training_in_the_callers_process_leaves_it_as_it_was(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", SIDE_EFFECTS, "--epochs=x"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "", "")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
@pytest.mark.parametrize("task", [Rating(), TopN()], ids=str)
def test_a_card_trains_models_as_accurate_as_the_cpus(example, task):
    def accuracy(device):
        models = train_knowledge_aware(example, task=task, attributes=["gender"], device=device)
        return situation_test(models, example, task=task, flip=Flip("gender")).to_frame().iloc[:, 1]

    pd.testing.assert_series_equal(accuracy("cuda"), accuracy("cpu"), atol=0.05)
