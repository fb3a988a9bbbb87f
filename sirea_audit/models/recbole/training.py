"""The training loop of the knowledge-aware models, with early stopping on a tenth of the training part."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError
from sirea_audit.models.recbole.coded import Coded
from sirea_audit.models.recbole.frozen import SCORERS, with_biases
from sirea_audit.models.recbole.isolation import one_thread, seeded
from sirea_audit.runtime.cache import Arrays
from sirea_audit.runtime.device import resolve_device

DIMENSION = 32
LEARNING_RATE = 0.01
STEPS_AN_EPOCH = 18
TRIPLES_A_STEP = 512
MOST_EPOCHS = 80
PATIENCE = {"rating": 4, "binary": 4, "topn": 5}
VALIDATION_USERS = 1_000
NEGATIVE_DRAWS = 3
CELLS_AS_DEAR_AS_A_PAIR = 20
#: The last epochs' learning rates, as shares of the first.
FINAL_RATES = {"rating": (0.2,), "binary": (0.2,), "topn": (0.5, 0.5, 0.4, 0.3, 0.2, 0.1)}
#: Weight decay times the number of training rows: a prior of fixed strength, whatever the data's size.
PRIOR = {"rating": 7.2, "binary": 2.2, "topn": 2.5}


@dataclass(frozen=True)
class Fit:
    name: str
    task: str
    seed: int
    device: str


def _rows(data: Coded, rows: Any) -> Coded:
    targets = {task: values[rows] for task, values in data.targets.items()}
    return replace(data, user=data.user[rows], item=data.item[rows], targets=targets)


def _pairs(data: Coded) -> "sparse.csr_array[np.bool_]":
    marks = np.ones(len(data.user), dtype=bool)
    return sparse.csr_array((marks, (data.user, data.item)), shape=(data.users, data.items))


def _pointwise_loss(task: str, output: Tensor, target: Tensor, variance: float) -> Tensor:
    if task == "binary":
        return nn.functional.binary_cross_entropy_with_logits(output, target)
    return nn.functional.mse_loss(output, target) / variance


class Session:
    """One network being trained."""

    def __init__(self, data: Coded, fit: Fit) -> None:
        from sirea_audit.models.recbole.networks import build_network

        self.fit, self.device = fit, resolve_device(fit.device)
        self.rng = np.random.default_rng(fit.seed)
        order = self.rng.permutation(len(data.user))
        cut = max(1, len(order) // 10)
        self.held, self.data = _rows(data, order[:cut]), _rows(data, order[cut:])
        self.seen = _pairs(self.data)
        self.network = build_network(fit.name, self.data, DIMENSION, self.device)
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
        groups: list[dict[str, Any]] = [
            {"params": decayed, "weight_decay": PRIOR[fit.task] / len(self.data.user)},
            {"params": [self.head["mean"]]},
        ]
        self.parameters = [*decayed, self.head["mean"]]
        self.optimizer = torch.optim.Adam(groups, lr=LEARNING_RATE, fused=True)

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def _unseen_items(self) -> IntArray:
        data = self.data
        item = self.rng.integers(data.items, size=len(data.user))
        clashes = np.arange(len(item))
        for _ in range(5):
            if len(clashes := clashes[self.seen[data.user[clashes], item[clashes]]]) == 0:
                break
            item[clashes] = self.rng.integers(data.items, size=len(clashes))
        return item

    def _negatives(self) -> IntArray:
        """For each row, the best-scored of a few items that the user has not used (Zhang et al., 2013)."""
        drawn = np.stack([self._unseen_items() for _ in range(NEGATIVE_DRAWS)], axis=1)
        return np.asarray(drawn[np.arange(len(drawn)), self._scores_of(drawn).argmax(axis=1)])

    def _scores_of(self, items: IntArray) -> FloatArray:
        """The current scores of a few items a training row, by whichever way is less work."""
        data, scores = self.data, np.empty(items.shape, dtype=np.float32)
        scorer, codes = SCORERS[self.fit.name](self.freeze()), self.network.user_embedding.codes
        everyone = torch.arange(data.users, device=self.device)
        vectors = scorer.embed(everyone, codes)
        if data.users * data.items > CELLS_AS_DEAR_AS_A_PAIR * items.size:
            for rows in np.array_split(np.arange(len(items)), math.ceil(len(items) / 5_000)):
                user = self._tensor(data.user[rows].repeat(items.shape[1]))
                found = scorer.pairs(user, vectors[user], self._tensor(items[rows].ravel()))
                scores[rows] = found.reshape(len(rows), -1).cpu().numpy()
            return scores
        step = max(1, 4_000_000 // data.items)
        for block, user in enumerate(everyone.split(step)):  # type: ignore[no-untyped-call]
            rows = np.flatnonzero(data.user // step == block)
            catalogue = scorer.catalogue(user, vectors[user]).cpu().numpy()
            scores[rows] = catalogue[data.user[rows, None] % step, items[rows]]
        return scores

    def _batches(self) -> Iterator[dict[str, Tensor]]:
        data, rng = self.data, self.rng
        columns: dict[str, Any] = {"user": data.user, "item": data.item}
        if self.fit.task == "topn":
            columns["neg_item"] = self._negatives()
        else:
            columns["target"] = data.targets[self.fit.task]
        for rows in np.array_split(rng.permutation(len(data.user)), STEPS_AN_EPOCH):
            head, relation, tail = data.triples[rng.integers(len(data.triples), size=TRIPLES_A_STEP)].T
            facts = {"head": head, "relation": relation, "tail": tail}
            facts["neg_tail"] = rng.integers(data.entities, size=TRIPLES_A_STEP)
            batch = facts | {key: column[rows] for key, column in columns.items()}
            yield {key: self._tensor(column) for key, column in batch.items()}

    def epoch(self) -> None:
        self.network.train()
        for batch in self._batches():
            if self.fit.task == "topn":
                loss = self.network.ranking_loss(batch)
            else:
                score, graph_loss = self.network.scores_and_graph_loss(batch)
                codes = self.network.user_embedding.codes[batch["user"]]
                output = with_biases(self.head, score, batch["user"], codes, batch["item"])
                loss = _pointwise_loss(self.fit.task, output, batch["target"], self.variance) + graph_loss
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        self.network.eval()
        with torch.no_grad():
            self.network.end_epoch()

    def finish(self, best: list[Tensor], data: Coded) -> None:
        """Go back to the best epoch, and settle on all of the training part at a falling rate."""
        with torch.no_grad():
            for parameter, value in zip(self.parameters, best, strict=True):
                parameter.copy_(value)
            self.network.end_epoch()
        self.data, self.seen = data, _pairs(data)
        for share in FINAL_RATES[self.fit.task]:
            for group in self.optimizer.param_groups:
                group["lr"] = share * LEARNING_RATE
            self.epoch()

    @torch.no_grad()
    def freeze(self) -> dict[str, Tensor]:
        embedding = self.network.user_embedding
        users = {"own": embedding.own.weight, "values": embedding.values.weight}
        return {
            key: value.detach().clone() for key, value in (self.network.frozen() | users | self.head).items()
        }

    def validation_loss(self, arrays: dict[str, Tensor]) -> float:
        scorer, codes = SCORERS[self.fit.name](arrays), self.network.user_embedding.codes
        if self.fit.task != "topn":
            user, item = self._tensor(self.held.user), self._tensor(self.held.item)
            score = scorer.pairs(user, scorer.embed(user, codes[user]), item)
            output = with_biases(arrays, score, user, codes[user], item)
            target = self._tensor(self.held.targets[self.fit.task])
            return float(_pointwise_loss(self.fit.task, output, target, self.variance))
        everyone = np.unique(self.held.user)
        sample = everyone[:: math.ceil(len(everyone) / VALIDATION_USERS)]
        user = self._tensor(sample)
        scores = scorer.catalogue(user, scorer.embed(user, codes[user]))
        scores[tuple(self._tensor(part).long() for part in self.seen[sample].nonzero())] = -math.inf
        top = scores.topk(min(20, self.data.items), dim=1).indices.cpu().numpy()
        hits = np.isin(
            sample[:, None] * self.data.items + top, self.held.user * self.data.items + self.held.item
        )
        return -float(np.mean(hits / np.log2(np.arange(top.shape[1]) + 2)))


def train(data: Coded, fit: Fit) -> Arrays:
    """The arrays of the trained network."""
    started = time.perf_counter()
    if resolve_device(fit.device).type == "cuda":
        torch.cuda.init()  # type: ignore[no-untyped-call]
    with seeded(fit.seed), one_thread(), torch.enable_grad():
        session = Session(data, fit)
        best, lowest, best_epoch = None, math.inf, 0
        for epoch in range(1, MOST_EPOCHS + 1):
            session.epoch()
            if (loss := session.validation_loss(session.freeze())) < lowest:
                best, lowest, best_epoch = [p.detach().clone() for p in session.parameters], loss, epoch
            elif epoch - best_epoch >= PATIENCE[fit.task]:
                break
        if best is None:
            raise InputError(f"training {fit.name} for {fit.task} gave no finite loss. Check the ratings.")
        session.finish(best, data)
        arrays = {key: value.cpu().numpy() for key, value in session.freeze().items()}
    facts = {"epochs": best_epoch, "validation_loss": lowest, "seconds": time.perf_counter() - started}
    return arrays | {key: np.array(value) for key, value in facts.items()}
