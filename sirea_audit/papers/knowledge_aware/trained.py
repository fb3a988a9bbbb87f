"""Training the SIReA paper's five models, and offering them through the model protocol."""

from collections.abc import Sequence
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.models.recall import FixedWeights
from sirea_audit.outcomes.flip.flips import Flip
from sirea_audit.outcomes.flip.tasks import Binary, Task
from sirea_audit.papers.knowledge_aware.coded import Coded, Fit, Vocabulary, encode
from sirea_audit.runtime.cache import Arrays, Cache, CachedArrays, array_digest, content_key, source_version
from sirea_audit.runtime.device import device_type
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.files import PathLike
from sirea_audit.runtime.workers import run_cached

if TYPE_CHECKING:
    from torch import Tensor

    from sirea_audit.papers.knowledge_aware.scoring import Scoring

KNOWLEDGE_AWARE = ("CFKG", "CKE", "KGAT", "KGCN", "KGIN")
#: Two for each step of an epoch.
_LEAST_ROWS = 36
_TRAINING_CODE = ("adam", "networks", "sparse", "vectors", "training")


class KnowledgeAwareModel(FixedWeights):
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
        return {key: value for key, value in vars(self).items() if key != "_scoring"}

    @cached_property
    def _scoring(self) -> "Scoring":
        from sirea_audit.papers.knowledge_aware.scoring import Scoring

        return Scoring(self._fit, self._arrays, self._vocabulary)

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        return self._scoring.score(pairs)

    def score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> "FloatArray | Tensor":
        return self._scoring.score_catalogue(users, items)

    def weights_key(self) -> str | None:
        """`None` once a method has been replaced, and on a card, whose sums may come in any order."""
        methods = (getattr(self, name, None) for name in ("score", "score_catalogue", "recommend"))
        is_changed = [getattr(method, "__func__", method) for method in methods] != _OWN_METHODS
        if is_changed or self._fit.device.startswith("cuda") or device_type(self._fit.device) != "cpu":
            return None
        return self._key

    @cached_property
    def _key(self) -> str:
        digest = array_digest(array for _, array in sorted(self._arrays.items()))
        return content_key(self._fit.name, self._fit.task, digest, self._vocabulary.key)


_OWN_METHODS = [KnowledgeAwareModel.score, KnowledgeAwareModel.score_catalogue, None]


def train(data: Coded, fit: Fit) -> Arrays:
    """Torch is loaded only here and to score."""
    from sirea_audit.papers.knowledge_aware import training

    return training.train(data, fit)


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
    if len(data.train) < _LEAST_ROWS:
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
    code = source_version(*sources), version("recbole"), version("torch")
    kind = device if scheduler else device_type(device)
    fits = [Fit(name, task.name, seed, device) for name in names for seed in seeds]
    # The slowest go first, so that the cores finish together.
    fits.sort(key=lambda fit: fit.name not in ("KGAT", "KGIN", "KGCN"))
    results = run_cached(
        partial(train, coded),
        [(content_key(inputs, code, kind, fit.name, fit.task, fit.seed), fit) for fit in fits],
        cache=Cache.at(cache),
        label=f"Training for {task.name}",
        scheduler=scheduler,
        processes=kind == "cpu",
    )
    trained: dict[str, list[KnowledgeAwareModel]] = {name: [] for name in names}
    for fit, arrays in zip(fits, results, strict=True):
        trained[fit.name].append(KnowledgeAwareModel(fit, arrays, vocabulary, coded.notes))
    return trained
