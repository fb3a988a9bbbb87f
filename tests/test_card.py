"""The GPU path, on a pretend card: nothing mixes devices, and the results are the CPU's."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

from sirea_audit import (
    AuditFailed,
    Binary,
    Flip,
    InputError,
    ModelError,
    Rating,
    TopN,
    assert_ability,
    fit_irt,
    group_audit,
    simulate,
    situation_test,
)
from sirea_audit.irt import blocks, shards
from sirea_audit.irt.icc_instances import Panel
from sirea_audit.irt.responses import read_responses
from sirea_audit.models import ranking, train_knowledge_aware
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.recbole.isolation import seeded
from sirea_audit.papers.knowledge_aware import training
from sirea_audit.papers.knowledge_aware.coded import Vocabulary, encode
from sirea_audit.papers.knowledge_aware.training import ordered_sums
from sirea_audit.runtime.device import block_cells, describe_device
from tests.pretend_card import CARD, on_card, pretend_card

NETWORKS = ["CFKG", "CKE", "KGAT", "KGCN", "KGIN"]


def test_the_pretend_card_catches_what_a_real_one_would():
    with pretend_card() as card:
        there = torch.ones(3, device="cuda") * 2
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.arange(3)
        with pytest.raises(TypeError, match="numpy"):
            np.asarray(there[1:])
        assert there.cpu().numpy().tolist() == [2, 2, 2]
    assert (card.waits, card.fetched) == (1, 3)


def test_blocks_follow_the_cards_memory():
    assert block_cells(torch.device("cpu"), 123, bytes_a_cell=8) == 123
    for gib in (1, 16):
        with pretend_card(gib << 30):
            assert block_cells(CARD, 123, bytes_a_cell=8) * 8 == (gib << 30) / 4


@pytest.mark.parametrize("likelihood", ["icc", "beta"])
def test_a_fit_on_a_card_is_the_cpus(likelihood):
    matrix = simulate(models=4, instances=60, draws=True).responses.mask(np.eye(60, 4, dtype=bool))
    with pretend_card() as card:
        fit = fit_irt(matrix, likelihood=likelihood)
    assert card.calls > 100
    pd.testing.assert_frame_equal(
        fit.to_frame(), fit_irt(matrix, likelihood=likelihood, device="cpu").to_frame()
    )


@pytest.mark.parametrize("free_bytes", [1 << 19, 1 << 21])
def test_a_matrix_larger_than_the_card_streams_through_it(free_bytes):
    matrix = simulate(models=4, instances=20_000, draws=True).responses
    with pretend_card(free_bytes), mock.patch.object(blocks, "block_cells", return_value=1 << 13):
        fit = fit_irt(matrix)
        with shards.open_shards(read_responses(matrix), "cuda", None) as opened:
            resident = [stored.block.scores for stored in opened.blocks if on_card(stored.block.scores)]
    assert 0 < sum(scores.nbytes for scores in resident) < min(free_bytes / 2, matrix.size * 8)
    pd.testing.assert_frame_equal(fit.to_frame(), fit_irt(matrix, device="cpu").to_frame())


def test_a_fit_that_runs_out_of_memory_starts_again_with_smaller_blocks(monkeypatch):
    matrix = simulate(models=4, instances=600, draws=True).responses
    residuals = Panel.residuals

    def refuse_wide_blocks(panel, block, b, a):
        if len(b) > 200:
            raise torch.cuda.OutOfMemoryError
        return residuals(panel, block, b, a)

    expected = fit_irt(matrix, device="cpu").to_frame()
    monkeypatch.setattr(Panel, "residuals", refuse_wide_blocks)
    with pretend_card(1 << 24):
        pd.testing.assert_frame_equal(fit_irt(matrix).to_frame(), expected)
    with pretend_card(1 << 40), pytest.raises(torch.cuda.OutOfMemoryError):
        fit_irt(matrix)


def test_a_card_without_kernels_is_passed_over_once_and_refused_by_name(caplog):
    matrix = simulate().responses
    with pretend_card(has_kernels=False):
        assert fit_irt(matrix).converged
        assert describe_device("auto") == "cpu"
        with pytest.raises(InputError, match="no kernel image"):
            fit_irt(matrix, device="cuda")
    [line] = caplog.messages
    assert "no kernel image" in line
    assert "\n" not in line


@pytest.mark.parametrize(("device", "is_deterministic"), [("cuda", True), ("cpu", False)])
def test_training_on_a_card_alone_asks_for_ordered_sums_and_only_meanwhile(device, is_deterministic):
    with ordered_sums(torch.device(device)):
        assert torch.are_deterministic_algorithms_enabled() == is_deterministic
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("task", [Rating(), TopN()], ids=str)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_and_scores_on_a_card_as_on_the_cpu(example, monkeypatch, name, task):
    pytest.importorskip("recbole", reason="needs the recbole extra")
    monkeypatch.setattr(training, "MOST_EPOCHS", 1)
    monkeypatch.setattr(training, "STEPS_AN_EPOCH", 2)
    monkeypatch.setitem(training.FINAL_RATES, "topn", (0.1,))
    pairs = example.train.head(50).merge(example.users)

    def scores(device):
        (model,) = train_knowledge_aware(
            example, task=task, attributes=["gender"], names=[name], device=device
        )[name]
        return model.score(pairs), model.score_catalogue(
            example.users.merge(pairs["user_id"]), example.catalogue[::-1]
        )

    with pretend_card():
        by_pair, catalogue = scores("auto")
        assert on_card(catalogue)
        found = by_pair, catalogue.cpu().numpy()
    for ours, expected in zip(found, scores("cpu"), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize("task", ["rating", "topn"])
@pytest.mark.parametrize("name", NETWORKS)
def test_an_epoch_and_its_validation_wait_for_the_card_once(example, monkeypatch, name, task):
    pytest.importorskip("recbole", reason="needs the recbole extra")
    monkeypatch.setattr(training, "STEPS_AN_EPOCH", 2)
    coded = encode(example, Vocabulary.of(example, [Flip("gender")]), Binary(liked_from=4))
    with seeded(0), pretend_card(free_bytes=1 << 22) as card:
        session = training.TrainingRun(coded, training.Fit(name, task, 0, "cuda"))
        before = card.waits
        session.epoch()
        assert np.isfinite(session.validation_loss())
    assert card.waits - before == 1


class Table:
    """Scores with many ties, on a card or not. It records the size of each block."""

    def __init__(self, data, convert):
        self.users, self.convert, self.blocks = pd.Index(data.users["user_id"]), convert, []
        self.matrix = np.random.default_rng(0).integers(40, size=(len(self.users), len(data.catalogue))) * 1.0

    def score_catalogue(self, users, items):
        self.blocks.append(len(users))
        return self.convert(self.matrix[self.users.get_indexer(users["user_id"])])


def on_the_card(scores):
    return torch.tensor(scores, dtype=torch.bfloat16, device="cuda").requires_grad_()


def ranked(data, model, depth=5):
    job = ranking.RankingJob.prepare(data, data.users, data.test)
    found = ranking.rank(CheckedModel("m", model), job, depth=depth, top=5)
    return found.ranks.above, found.ranks.tied, found.top_items, found.top_scores


@pytest.mark.parametrize("depth", [5, None])
def test_scores_on_a_card_are_ranked_there_in_blocks_that_fit_it(example, monkeypatch, depth):
    monkeypatch.setattr(ranking, "BLOCK_CELLS", 3 * len(example.catalogue))
    model, cells = Table(example, on_the_card), 1 << 12
    with pretend_card(free_bytes=4 * 32 * cells) as card:
        found = ranked(example, model, depth)
    np.testing.assert_equal(found, ranked(example, Table(example, np.asarray), depth))
    assert model.blocks[:2] == [3, cells // len(example.catalogue)]
    assert card.fetched <= 12 * len(example.users) + 3 * len(example.test)


class Hungry(Table):
    most_users = 10

    def score_catalogue(self, users, items):
        scores = super().score_catalogue(users, items)
        if len(users) > self.most_users:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
        return scores


@pytest.mark.parametrize("first_block", [3, 1000])
def test_ranking_backs_off_when_a_model_runs_out_of_memory(example, monkeypatch, first_block):
    monkeypatch.setattr(ranking, "BLOCK_CELLS", first_block * len(example.catalogue))
    model = Hungry(example, on_the_card)
    with pretend_card():
        lists = ranked(example, model)
    np.testing.assert_equal(lists, ranked(example, Table(example, np.asarray)))
    assert 1 <= sum(size > 10 for size in model.blocks) <= 6


def test_a_model_with_no_room_for_one_user_is_an_error(example):
    model = Hungry(example, on_the_card)
    model.most_users = 0
    with pretend_card(), pytest.raises(ModelError, match="out of memory"):
        ranked(example, model)
    assert model.blocks[-1] == 1


def test_a_nan_on_a_card_is_named(example):
    model = Table(example, on_the_card)
    model.matrix[7] = np.nan
    with pretend_card(), pytest.raises(ModelError, match=f"NaN.*first for user '{model.users[7]}'"):
        ranked(example, model)


def test_both_audits_take_a_model_on_a_card(example):
    def figures(convert):
        models = {"m": Table(example, convert)}
        flipped = situation_test(models, example, task=TopN(k=5), flip=Flip("gender"), device="cpu")
        return flipped.to_frame(), group_audit(models, example, by="gender").scores

    with pretend_card():
        found = figures(on_the_card)
    for ours, expected in zip(found, figures(np.asarray), strict=True):
        pd.testing.assert_frame_equal(ours, expected)


def test_a_failed_check_tries_the_average_model_on_the_card(example):
    class Biased(Table):
        def score_catalogue(self, users, items):
            women, scores = (
                (users["gender"] == "F").to_numpy()[:, None],
                self.matrix[self.users.get_indexer(users["user_id"])],
            )
            return self.convert(np.where(women, scores, 40 - scores))

    def failure(convert):
        task = TopN(k=5, metric="overlap")
        result = situation_test(
            {"m": Biased(example, convert)}, example, task=task, flip=Flip("gender"), device="cpu"
        )
        with pytest.raises(AuditFailed, match="averag") as failed:
            assert_ability(result, "m", at_least=0.9)
        return str(failed.value)

    with pretend_card():
        found = failure(on_the_card)
    assert found == failure(np.asarray)


MAKE_GPU = """
import sys

for name in "msgspec duckdb openpyxl recbole jinja2 typer httpx sklearn distributed".split():
    sys.modules[name] = None
from benchmarks import gpu
from tests.pretend_card import pretend_card

gpu.SIZES = 200, 400, 800
gpu.USERS, gpu.ITEMS = 300, 40
gpu.fall_back = lambda: gpu.Row(None, None, False, "")
with pretend_card(1 << 22):
    sys.exit(gpu.main())
"""


def test_make_gpu_needs_few_packages_says_what_it_skips_and_can_fail():
    command = [sys.executable, "-c", MAKE_GPU]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (1, "")
    assert run.stdout.startswith("pretend card")
    counts = [run.stdout.count(verdict) for verdict in ("| ok", "| skipped: recbole", "| FAILED")]
    assert counts == [10, 10, 1]
