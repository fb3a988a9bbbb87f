"""The training loop of the knowledge-aware models, with early stopping on a tenth of the training part."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.errors import InputError
from sirea_audit.models.recbole.isolation import seeded
from sirea_audit.papers.knowledge_aware.adam import Adam
from sirea_audit.papers.knowledge_aware.coded import Coded, Fit
from sirea_audit.runtime.cache import Arrays
from sirea_audit.runtime.device import block_cells, resolve_device

DIMENSION = 32
LEARNING_RATE = 0.01
STEPS_AN_EPOCH = 18
TRIPLES_A_STEP = 512
MOST_EPOCHS = 80
PATIENCE = {"rating": 4, "binary": 4, "topn": 5}
VALIDATION_USERS = 1_000
NEGATIVE_DRAWS = 3
#: On a CPU: the pairs, and the cells of users × items, that are scored at once outside a batch.
BLOCK_PAIRS, BLOCK_CELLS = 1 << 16, 1 << 22
#: Up to this many users × items, who has used what is kept dense, which is much quicker to look up.
DENSE_CELLS = 1 << 26
#: The last epochs' learning rates, as shares of the first.
FINAL_RATES = {"rating": (0.2,), "binary": (0.2,), "topn": (0.5, 0.5, 0.4, 0.3, 0.2, 0.1)}
#: Weight decay times the number of training rows: a prior of fixed strength, whatever the data's size.
PRIOR = {"rating": 7.2, "binary": 2.2, "topn": 2.5}


def _rows(data: Coded, rows: Any) -> Coded:
    targets = {task: values[rows] for task, values in data.targets.items()}
    return replace(data, user=data.user[rows], item=data.item[rows], targets=targets)


def _pairs(data: Coded) -> "BoolArray | sparse.csr_array[np.bool_]":
    marks = np.ones(len(data.user), dtype=bool)
    pairs = sparse.csr_array((marks, (data.user, data.item)), shape=(data.users, data.items))
    return pairs.toarray() if data.users * data.items <= DENSE_CELLS else pairs


class TrainingRun:
    """One network being trained."""

    def __init__(self, data: Coded, fit: Fit) -> None:
        from sirea_audit.papers.knowledge_aware.networks import build_network

        self.fit = fit
        self.device = resolve_device(fit.device)
        self.rng = np.random.default_rng(fit.seed)
        order = self.rng.permutation(len(data.user))
        cut = max(1, len(order) // 10)
        self._train_on(_rows(data, order[cut:]))
        held = _rows(data, order[:cut])
        self.held = self._held_lists(held) if fit.task == "topn" else [self._columns(held)]
        self.network = build_network(fit.name, self.data, DIMENSION, self.device).eval()
        target = self.data.targets.get(fit.task, np.array([0.0, 1.0]))
        mean = float(target.mean())
        self.variance = max(float(target.var()), 1e-6)
        if fit.task == "binary":
            mean = math.log((mean + 1e-6) / (1 - mean + 1e-6))
        sizes = {"user_bias": data.users, "value_bias": data.attribute_rows, "item_bias": data.items}
        self.head = {
            key: torch.zeros(size, device=self.device, requires_grad=True) for key, size in sizes.items()
        }
        decayed = [*self.network.parameters(), *self.head.values()]
        self.head["mean"] = torch.tensor(mean, device=self.device, requires_grad=True)
        self.parameters = [*decayed, self.head["mean"]]
        decay = PRIOR[fit.task] / len(self.data.user)
        self.optimizers = Adam(decayed, weight_decay=decay), Adam([self.head["mean"]])

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def _columns(self, data: Coded) -> dict[str, Tensor]:
        columns: dict[str, Any] = {"user": data.user, "item": data.item}
        if self.fit.task != "topn":
            columns["target"] = data.targets[self.fit.task]
        return {key: self._tensor(column) for key, column in columns.items()}

    def _train_on(self, data: Coded) -> None:
        self.data = data
        self.seen = _pairs(data)
        self.columns = self._columns(data)

    def _held_lists(self, held: Coded) -> list[dict[str, Tensor]]:
        """Blocks of validation users, each with the flat positions of their seen and held-out items."""
        everyone = np.unique(held.user)
        sample = everyone[:: math.ceil(len(everyone) / VALIDATION_USERS)]
        size = max(1, block_cells(self.device, BLOCK_CELLS, bytes_a_cell=16) // held.items)
        tables = {"seen": self.seen, "held": _pairs(held)}
        return [
            {"user": self._tensor(user)}
            | {
                key: self._tensor(np.ravel_multi_index(table[user].nonzero(), (len(user), held.items)))
                for key, table in tables.items()
            }
            for user in np.split(sample, range(size, len(sample), size))
        ]

    def _unseen_items(self) -> IntArray:
        data = self.data
        item = self.rng.integers(data.items, size=len(data.user))
        clashes = np.flatnonzero(self.seen[data.user, item])
        for _ in range(5):
            if len(clashes) == 0:
                break
            item[clashes] = self.rng.integers(data.items, size=len(clashes))
            clashes = clashes[self.seen[data.user[clashes], item[clashes]]]
        return item

    @torch.no_grad()
    def _negatives(self) -> Tensor:
        """For each row, the best-scored of a few items that the user has not used (Zhang et al., 2013)."""
        drawn = self._tensor(np.stack([self._unseen_items() for _ in range(NEGATIVE_DRAWS)], axis=1))
        vectors = self.network.vectors()
        user = self.columns["user"]
        size = max(1, block_cells(self.device, BLOCK_PAIRS, bytes_a_cell=64 * DIMENSION) // NEGATIVE_DRAWS)
        scores = [
            vectors.scores(
                user[at : at + size].repeat_interleave(NEGATIVE_DRAWS), drawn[at : at + size].ravel()
            )
            for at in range(0, len(user), size)
        ]
        return drawn.gather(1, torch.cat(scores).view_as(drawn).max(dim=1, keepdim=True).indices)[:, 0]

    def _batches(self) -> list[dict[str, Tensor]]:
        """An epoch's batches. What is drawn for them goes to the device at once."""
        data, rng = self.data, self.rng
        columns = self.columns | ({"neg_item": self._negatives()} if self.fit.task == "topn" else {})
        order = self._tensor(rng.permutation(len(data.user)))
        facts = np.empty((STEPS_AN_EPOCH, 4, TRIPLES_A_STEP), dtype=np.int64)
        for step in facts:
            step[:3] = data.triples[rng.integers(len(data.triples), size=TRIPLES_A_STEP)].T
            step[3] = rng.integers(data.entities, size=TRIPLES_A_STEP)
        return [
            dict(zip(("head", "relation", "tail", "neg_tail"), step, strict=True))
            | {key: column.index_select(0, rows) for key, column in columns.items()}
            for rows, step in zip(order.tensor_split(STEPS_AN_EPOCH), self._tensor(facts), strict=True)
        ]

    def _pointwise_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        user = batch["user"]
        item = batch["item"]
        head = self.head
        users = (
            head["user_bias"] + (self.network.user_embedding.membership @ head["value_bias"][:, None])[:, 0]
        )
        biases = (head["mean"] + users).index_select(0, user) + head["item_bias"].index_select(0, item)
        output = biases + self.network.vectors().scores(user, item)
        if self.fit.task == "binary":
            return nn.functional.binary_cross_entropy_with_logits(output, batch["target"])
        return nn.functional.mse_loss(output, batch["target"]) / self.variance

    def epoch(self, rate: float = LEARNING_RATE) -> None:
        batches = self._batches()
        self.network.train()
        for batch in batches:
            if self.fit.task == "topn":
                loss = self.network.ranking_loss(batch)
            else:
                loss = self._pointwise_loss(batch) + self.network.graph_loss(batch)
            for parameter in self.parameters:
                parameter.grad = None
            loss.backward()
            for optimizer in self.optimizers:
                optimizer.step(rate)
        self.network.eval()
        with torch.no_grad():
            self.network.end_epoch()

    def finish(self, best: list[Tensor], data: Coded) -> None:
        """Go back to the best epoch, and settle on all of the training part at a falling rate."""
        with torch.no_grad():
            for parameter, value in zip(self.parameters, best, strict=True):
                parameter.copy_(value)
            self.network.end_epoch()
        self._train_on(data)
        for share in FINAL_RATES[self.fit.task]:
            self.epoch(share * LEARNING_RATE)

    @torch.no_grad()
    def freeze(self) -> dict[str, Tensor]:
        embedding = self.network.user_embedding
        users = {"own": embedding.own.weight, "values": embedding.values.weight}
        return {
            key: value.detach().clone() for key, value in (self.network.frozen() | users | self.head).items()
        }

    @torch.no_grad()
    def validation_loss(self) -> float:
        """Minus the mean discounted hit in the top 20, or the pointwise loss. It syncs once."""
        if self.fit.task != "topn":
            return float(self._pointwise_loss(self.held[0]))
        vectors = self.network.vectors()
        hits = []
        for block in self.held:
            scores = vectors.catalogue(block["user"])
            scores.view(-1).index_fill_(0, block["seen"], -math.inf)
            top = scores.topk(min(20, self.data.items), dim=1).indices
            scores.zero_().view(-1).index_fill_(0, block["held"], 1)
            hits.append(scores.gather(1, top))
        gains = torch.cat(hits).double()
        return -float((gains / torch.arange(gains.shape[1], device=self.device).add(2).log2()).mean())


@contextmanager
def ordered_sums(device: torch.device) -> Iterator[None]:
    """Add up in one order, so that a seed gives the same model each time.

    A CPU gets one thread, whatever its cores: these operations are also too small to gain from more. On a
    card, the gradient of a lookup is by default added up in whatever order its threads finish.
    """
    threads = torch.get_num_threads()
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.set_num_threads(1)
    if device.type == "cuda":
        # Older releases of torch would refuse matrix products, which on one stream repeat in any case.
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        if device.type == "cuda":
            torch.use_deterministic_algorithms(was_deterministic, warn_only=only_warned)


def train(data: Coded, fit: Fit) -> Arrays:
    """The arrays of the trained network."""
    started = time.perf_counter()
    device = resolve_device(fit.device)
    if device.type == "cuda":
        torch.cuda.init()  # type: ignore[no-untyped-call]
    with seeded(fit.seed), ordered_sums(device), torch.enable_grad():
        run = TrainingRun(data, fit)
        best = None
        best_epoch = 0
        lowest = math.inf
        for epoch in range(1, MOST_EPOCHS + 1):
            run.epoch()
            loss = run.validation_loss()
            if loss < lowest:
                best = [parameter.detach().clone() for parameter in run.parameters]
                best_epoch, lowest = epoch, loss
            elif epoch - best_epoch >= PATIENCE[fit.task]:
                break
        if best is None:
            raise InputError(f"training {fit.name} for {fit.task} gave no finite loss. Check the ratings.")
        run.finish(best, data)
        arrays = {key: value.cpu().numpy() for key, value in run.freeze().items()}
    facts = {"epochs": best_epoch, "validation_loss": lowest, "seconds": time.perf_counter() - started}
    return arrays | {key: np.array(value) for key, value in facts.items()}
