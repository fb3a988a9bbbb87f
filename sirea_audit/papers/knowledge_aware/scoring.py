"""Answering the model protocol's calls from a trained network's arrays, on the CPU or a card."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError
from sirea_audit.papers.knowledge_aware.coded import Fit, Vocabulary
from sirea_audit.papers.knowledge_aware.frozen import SCORERS, user_biases
from sirea_audit.runtime.cache import Arrays, array_digest
from sirea_audit.runtime.device import resolve_device
from sirea_audit.runtime.threads import own_threads

_SLOW_TO_SCORE = ("KGAT", "KGCN")
_KEPT_CELLS = 10_000_000


class Scoring:
    def __init__(self, fit: Fit, arrays: Arrays, vocabulary: Vocabulary) -> None:
        self._fit = fit
        self._vocabulary = vocabulary
        try:
            self.device = resolve_device(fit.device)
        except InputError:  # This machine lacks the card of the cluster that trained the model.
            self.device = torch.device("cpu")
        tensors = {key: torch.tensor(value, device=self.device) for key, value in arrays.items()}
        self._scorer = SCORERS[fit.name](tensors)
        #: Catalogues by a digest of their codes: one model's audits ask about the same users many times.
        self._kept: dict[str, FloatArray] = {}

    def _tensor(self, codes: IntArray) -> Tensor:
        return torch.as_tensor(codes, device=self.device)

    def _in_halves(self, score: Callable[[Tensor, Tensor], Tensor], first: Tensor, second: Tensor) -> Tensor:
        """On a CPU, a slow network's rows are shared between two threads."""
        if self.device.type != "cpu" or self._fit.name not in _SLOW_TO_SCORE:
            return score(first, second)
        with own_threads() as threads:
            halves = zip(first.chunk(2), second.chunk(2), strict=True)
            return torch.cat(list(threads.map(lambda half: score(*half), halves)))

    def _output(self, score: Tensor, user: Tensor, attributes: Tensor, row: Tensor, item: Tensor) -> Tensor:
        if self._fit.task != "topn":
            arrays = self._scorer.arrays
            score = user_biases(arrays, user, attributes)[row] + arrays["item_bias"][item] + score
        return torch.sigmoid(score) if self._fit.task == "binary" else score

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        user, attributes, row = map(self._tensor, self._vocabulary.people(pairs))
        item = self._tensor(self._vocabulary.codes("item", pairs["item_id"]))
        with own_threads():
            score = self._in_halves(
                partial(self._scorer.pairs, user, self._scorer.embed(user, attributes)), row, item
            )
            return self._output(score, user, attributes, row, item).cpu().numpy()

    def score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> FloatArray | Tensor:
        known = self._vocabulary
        codes = (
            known.codes("user", users["user_id"]),
            known.attribute_codes(users),
            known.codes("item", items),
        )
        key = array_digest(codes)
        if key in self._kept:
            return self._kept[key].copy()
        user, attributes, item = map(self._tensor, codes)
        with own_threads():
            scores = self._in_halves(self._scorer.catalogue, user, self._scorer.embed(user, attributes))
            if not np.array_equal(codes[2], np.arange(len(known.items))):
                scores = scores[:, item]
            scores = self._output(scores, user, attributes, self._tensor(np.arange(len(user))[:, None]), item)
        if self.device.type != "cpu":
            return scores
        room = _KEPT_CELLS - sum(kept.size for kept in self._kept.values())
        if self._fit.name in _SLOW_TO_SCORE and scores.numel() <= room:
            self._kept[key] = scores.numpy().copy()
        return scores.numpy()
