import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import dcg_score

from sirea_audit import Binary, Flip, Rating, TopN, situation_test
from sirea_audit.models import train_knowledge_aware
from sirea_audit.models.recbole.isolation import seeded
from sirea_audit.papers.datasets.graphs import ensure_graph
from sirea_audit.papers.knowledge_aware import trained, training
from sirea_audit.papers.knowledge_aware.coded import Vocabulary, encode
from sirea_audit.papers.knowledge_aware.frozen import SCORERS
from sirea_audit.papers.knowledge_aware.sparse import FixedSparse, Pattern
from sirea_audit.papers.knowledge_aware.training import ordered_sums

pytest.importorskip("recbole", reason="needs the recbole extra")


def session_of(data, name, task):
    graph = ensure_graph(replace(data, items=None, graph=None))
    triples = graph.triples.assign(relation=np.resize(["a", "b"], len(graph.triples)))
    data = replace(data, graph=replace(graph, triples=triples))
    coded = encode(data, Vocabulary.of(data, [Flip("gender")]), Binary(liked_from=4))
    return training.TrainingRun(coded, training.Fit(name, task, 0, "cpu"))


@pytest.mark.parametrize("name", list(SCORERS))
def test_frozen_scores_equal_recboles_own_when_one_user_is_flipped(example, name):
    with seeded(0), ordered_sums(torch.device("cpu")):
        session = session_of(example, name, "topn")
        session.epoch()
    scorer, network = SCORERS[name](session.freeze()), session.network
    embedding, item = network.user_embedding, torch.arange(network.n_items)
    chosen = torch.tensor([5, 17, 5])
    attributes = torch.tensor([[1], [2], [2]])
    catalogue = scorer.catalogue(chosen, scorer.embed(chosen, attributes))
    for row, (one, value) in enumerate(zip(chosen, attributes, strict=True)):
        user, before = one.expand(len(item)), embedding.own.weight[one].clone()
        with torch.no_grad():
            trained_as = session.data.attribute_codes[one, 0]
            embedding.own.weight[one] += (
                embedding.values.weight[value[0]] - embedding.values.weight[trained_as]
            )
            own = network.predict({"user": user, "item": item})
            embedding.own.weight[one] = before
        pairs = scorer.pairs(chosen, scorer.embed(chosen, attributes), torch.full_like(item, row), item)
        torch.testing.assert_close(pairs, own, atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(catalogue[row], own, atol=1e-5, rtol=1e-4)
    assert (catalogue[0] - catalogue[2]).abs().max() > 1e-3


@pytest.mark.parametrize("task", ["rating", "topn"])
@pytest.mark.parametrize("name", list(SCORERS))
def test_the_graphs_relations_get_a_gradient(example, name, task):
    with seeded(0), ordered_sums(torch.device("cpu")):
        session = session_of(example, name, task)
        session.epoch()
    owner = session.network.gcn if name == "KGIN" else session.network
    assert owner.relation_embedding.weight.grad[1].abs().max() > 0


def test_a_graph_that_is_edited_in_place_is_read_again(example):
    graph = ensure_graph(replace(example, items=None, graph=None))
    data = replace(example, graph=graph)
    arguments = data, Vocabulary.of(data, [Flip("gender")]), Binary(liked_from=4)
    graph.triples["relation"] = "a"
    assert set(encode(*arguments).triples[:, 1]) == {1}
    graph.triples["relation"] = np.resize(["a", "b"], len(graph.triples))
    assert set(encode(*arguments).triples[:, 1]) == {1, 2}


def recboles_objective(name, network, batch):
    loss = network.calculate_loss(batch)
    return sum(loss) if name == "CKE" else loss + network.calculate_kg_loss(batch) if name == "KGAT" else loss


@pytest.mark.parametrize("name", list(SCORERS))
def test_the_objective_its_gradient_and_the_scores_are_recboles(example, name):
    with seeded(0), ordered_sums(torch.device("cpu")):
        session = session_of(example, name, "topn")
        session.epoch()
        network, batch = session.network, session._batches()[0]
        # Large enough for a wrong penalty to show.
        network.reg_weight = network.sim_decay = 1.0
        losses = network.ranking_loss(batch), recboles_objective(name, network, batch)
        torch.testing.assert_close(losses[0].sum(), losses[1].sum())
        ours, theirs = (torch.autograd.grad(loss.sum(), list(network.parameters())) for loss in losses)
        torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=1e-4)
        expected, vectors = network.predict(batch), network.vectors()
        torch.testing.assert_close(vectors.scores(batch["user"], batch["item"]), expected)
        with torch.no_grad():
            whole = vectors.catalogue(batch["user"])
        torch.testing.assert_close(whole.gather(1, batch["item"][:, None])[:, 0], expected)


def test_kgats_attention_is_recboles(example):
    with seeded(0), ordered_sums(torch.device("cpu")), torch.no_grad():
        network = session_of(example, "KGAT", "topn").network
        network.trans_w.weight.mul_(30)
        network.end_epoch()
        ours = network.A_in @ torch.eye(network.matrix_size[0])
        network.update_attentive_A()
    torch.testing.assert_close(ours, network.A_in.to_dense())


@pytest.mark.parametrize("dense_cells", [0, 10**9])
def test_validation_and_negatives_keep_off_the_seen_items_in_any_blocks(example, monkeypatch, dense_cells):
    monkeypatch.setattr(training, "DENSE_CELLS", dense_cells)
    monkeypatch.setattr(training, "BLOCK_CELLS", 7 * len(example.catalogue))
    monkeypatch.setattr(training, "BLOCK_PAIRS", 500)
    with seeded(0), ordered_sums(torch.device("cpu")), torch.no_grad():
        session = session_of(example, "CKE", "topn")
        data, negatives, loss = session.data, session._negatives().numpy(), session.validation_loss()
        scores = (
            session.network.full_sort_predict({"user": torch.arange(data.users)}).view(data.users, -1).numpy()
        )
    assert np.isin(data.user * data.items + negatives, data.user * data.items + data.item).mean() < 0.001
    # The best of three draws beats three quarters of the items.
    assert (scores[data.user] < scores[data.user, negatives, None]).mean() == pytest.approx(0.75, abs=0.03)
    whole = encode(example, Vocabulary.of(example, []), Binary())
    held = np.zeros(scores.shape)
    held[whole.user, whole.item], held[data.user, data.item], scores[data.user, data.item] = 1, 0, -1e9
    tested = held.any(axis=1)
    assert -20 * loss == pytest.approx(dcg_score(held[tested], scores[tested], k=20))


def test_the_sparse_product_has_the_dense_ones_gradient():
    dense = torch.tensor([[0.0, 2, 0], [1, 0, 3]])
    values = torch.arange(6.0).reshape(3, 2).requires_grad_()
    pattern = Pattern(torch.tensor([1, 0, 1, 1]), torch.tensor([2, 1, 0, 2]), (2, 3))
    product = torch.sparse.mm(FixedSparse(pattern, torch.tensor([1.0, 2, 1, 2])), values)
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


def test_a_score_follows_its_own_rows_attributes_and_no_earlier_answer(example):
    (model,) = train_knowledge_aware(example, task=Rating(), attributes=["gender"], names=["KGCN"])["KGCN"]
    pairs = example.test.merge(example.users).head(40)
    women, men = (model.score(pairs.assign(gender=value)) for value in "FM")
    mixed = model.score(pairs.assign(gender=np.resize(["F", "M"], 40)))
    assert pairs["user_id"].duplicated().any()
    assert np.abs(women - men).min() > 1e-4
    np.testing.assert_allclose(mixed, np.where(np.arange(40) % 2, men, women), atol=1e-6)
    first = model.score_catalogue(example.users, example.catalogue)
    expected, first[:] = first.copy(), 0
    assert np.array_equal(model.score_catalogue(example.users, example.catalogue), expected)
    assert not np.array_equal(
        model.score_catalogue(example.users.assign(gender="F"), example.catalogue), expected
    )
    assert model.score(pairs.head(0)).shape == (0,)


def test_a_cluster_trains_the_local_models(example, scheduler, tmp_path):
    spread = predictions(example, seeds=[0, 1], scheduler=scheduler, cache=tmp_path)
    assert np.array_equal(spread, [*predictions(example, seeds=[0]), *predictions(example, seeds=[1])])
    assert len(list(tmp_path.glob("*.npz"))) == 2


SIDE_EFFECTS = """
import logging, os, random, sys
import numpy as np, pandas as pd, torch
from sirea_audit import Rating
from sirea_audit.data import example_dataset
from sirea_audit.papers.datasets.graphs import ensure_graph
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
