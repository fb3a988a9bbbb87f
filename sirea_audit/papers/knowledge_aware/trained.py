"""Training the SIReA paper's five models, and offering them through the model protocol."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.outcomes.flip.flips import Flip
from sirea_audit.outcomes.flip.tasks import Binary, Task
from sirea_audit.papers.knowledge_aware.coded import Vocabulary, encode
from sirea_audit.papers.knowledge_aware.frozen import SCORERS, Frozen, user_biases
from sirea_audit.papers.knowledge_aware.training import STEPS_AN_EPOCH, Fit, train
from sirea_audit.runtime.cache import Arrays, Cache, CachedArrays, array_digest, content_key, source_version
from sirea_audit.runtime.device import resolve_device
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.files import PathLike
from sirea_audit.runtime.threads import own_threads
from sirea_audit.runtime.workers import run_cached

KNOWLEDGE_AWARE = tuple(SCORERS)
_SLOW_TO_SCORE = ("KGAT", "KGCN")
_KEPT_CELLS = 10_000_000
_TRAINING_CODE = ("adam", "networks", "sparse", "vectors", "training")


class KnowledgeAwareModel:
    """A trained network. Rating models give ratings, binary ones probabilities, and top-N ones scores.

    It scores on the device that it was trained for. On a card, `score_catalogue` leaves its tensor there.
    """

    def __init__(self, fit: Fit, arrays: Arrays, vocabulary: Vocabulary, notes: tuple[str, ...]) -> None:
        self._fit = fit
        self._arrays = arrays
        self._vocabulary = vocabulary
        self.known_users = vocabulary.users
        self.training_seconds = float(arrays["seconds"])
        self.notes = notes
        if isinstance(arrays, CachedArrays):
            self.notes += (f"{fit.name} for {fit.task} was not trained again: it came from the cache.",)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key not in ("device", "_scorer", "_kept")}

    @cached_property
    def device(self) -> torch.device:
        """The CPU, on a machine that lacks the card of the cluster that trained the model."""
        try:
            return resolve_device(self._fit.device)
        except InputError:
            return torch.device("cpu")

    @cached_property
    def _scorer(self) -> Frozen:
        arrays = {key: torch.tensor(value, device=self.device) for key, value in self._arrays.items()}
        return SCORERS[self._fit.name](arrays)

    @cached_property
    def _kept(self) -> dict[str, FloatArray]:
        """Catalogues by a digest of their codes: one model's audits ask about the same users many times."""
        return {}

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


def train_knowledge_aware(
    data: Dataset,
    *,
    task: Task,
    attributes: Sequence[str | Flip],
    names: Sequence[str] = KNOWLEDGE_AWARE,
    seeds: Sequence[int] = (0,),
    device: str = "auto",
    cache: PathLike | None = None,
    scheduler: str | None = None,
) -> dict[str, list[KnowledgeAwareModel]]:
    """RecBole's CFKG, CKE, KGAT, KGCN and KGIN, trained to read attributes as in the SIReA paper.

    Args:
        data: The data set. One with no knowledge graph gets one made from its items or interactions.
        task: What the models learn to predict.
        attributes: The columns of the users that they read, or `Flip`s of them.
        names: Which of the five to train.
        seeds: Each gives one training of each model.
        device: "auto", "cpu", "cuda" or "cuda:N".
        cache: A folder in which to keep the trained models.
        scheduler: The address of a Dask scheduler to train on.

    Returns:
        By name, one model a seed, as `situation_test` takes them.

    Examples:
        >>> from sirea_audit import Rating
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=60, items=30)
        >>> list(train_knowledge_aware(data, task=Rating(), attributes=["gender"], names=["CFKG"]))
        ['CFKG']
    """
    require_extra("recbole", "training the knowledge-aware models")
    unknown = set(names) - set(KNOWLEDGE_AWARE)
    if unknown:
        raise InputError(f"unknown model {min(unknown)!r}. Use any of: {', '.join(KNOWLEDGE_AWARE)}.")
    if len(data.train) < 2 * STEPS_AN_EPOCH:
        raise InputError(
            f"{data.name} has {len(data.train)} training rows, too few to train on. Pass `train`."
        )
    flips = [Flip(attribute) if isinstance(attribute, str) else attribute for attribute in attributes]
    vocabulary = Vocabulary.of(data, flips)
    binary = task if isinstance(task, Binary) else Binary()
    coded = encode(data, vocabulary, binary)
    if task.name != "topn" and task.name not in coded.targets:
        raise InputError(
            f"{data.name} has nothing to learn the {task.name} task from. Give the training data a rating "
            "column, and for the binary task pass Binary(liked_from=...)."
        )
    # The key is made of the arrays that training reads, so whatever changes them changes it.
    learned = [coded.user, coded.item, coded.attribute_codes, coded.triples, coded.targets.get(task.name)]
    inputs = content_key(array_digest(learned), coded.items, coded.entities, coded.attribute_rows)
    sources = [Path(__file__).with_name(f"{name}.py") for name in _TRAINING_CODE]
    code = source_version(*sources), version("recbole"), torch.__version__
    device_type = device if scheduler else resolve_device(device).type
    fits = [Fit(name, task.name, seed, device) for name in names for seed in seeds]
    # The slowest go first, so that the cores finish together.
    fits.sort(key=lambda fit: fit.name not in ("KGAT", "KGIN", "KGCN"))
    results = run_cached(
        partial(train, coded),
        [(content_key(inputs, code, device_type, fit.name, fit.task, fit.seed), fit) for fit in fits],
        cache=Cache.at(cache),
        label=f"Training for {task.name}",
        scheduler=scheduler,
        processes=device_type == "cpu",
    )
    trained: dict[str, list[KnowledgeAwareModel]] = {name: [] for name in names}
    for fit, arrays in zip(fits, results, strict=True):
        trained[fit.name].append(KnowledgeAwareModel(fit, arrays, vocabulary, coded.notes))
    return trained
