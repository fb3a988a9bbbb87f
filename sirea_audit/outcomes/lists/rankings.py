"""Ranking every fold for every model, and training those that are trainers, through the cache."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from sirea_audit.data.dataset import Dataset
from sirea_audit.data.frames import hashable
from sirea_audit.errors import InputError
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.lists import StoredLists
from sirea_audit.outcomes.lists.held_out import HeldOut
from sirea_audit.outcomes.lists.ranks import FoldRequest, code_version, rank_fold
from sirea_audit.runtime.cache import Arrays, CachedArrays, array_digest, content_key
from sirea_audit.runtime.workers import run_cached, run_tasks


def is_trainer(name: str, subject: Any, protocol: str) -> bool:
    can_train = callable(getattr(subject, "train", None)) and not isinstance(subject, type)
    if protocol != "given":
        if not can_train:
            raise InputError(
                f"the {protocol!r} protocol retrains on new splits, and model {name!r} has already "
                "seen the items that they hold out. Pass an object with train(data) -> model, or use "
                "protocol='given'."
            )
        return True
    predicts = callable(subject) or any(
        hasattr(subject, method) for method in ("score", "score_catalogue", "recommend")
    )
    if can_train and not predicts:
        return True
    if not isinstance(subject, StoredLists):
        CheckedModel(name, subject)
    return False


def rank_all(held_out: HeldOut, requests: Mapping[str, Sequence[FoldRequest]]) -> dict[str, list[Arrays]]:
    """By model, and then by fold.

    Trainers with a `cache_key` are spread over the cores. The rest need not survive pickling.
    """
    scheduler = held_out.settings.scheduler
    trainings = [request for by_fold in requests.values() for request in by_fold if request.trains]
    keys = _trainer_keys({request.name: request.subject for request in trainings})
    # Cheap baselines tend to be named first, and the cores finish together if the slowest start first.
    keyed = [request for request in reversed(trainings) if request.name in keys]
    unkeyed = [request for request in trainings if request.name not in keys]
    inputs = _inputs(held_out.data) if keyed else ""
    tasks = [(_key(inputs, request, keys[request.name]), request) for request in keyed]
    rank = partial(rank_fold, held_out.coded)
    label = "Training on each fold"
    results = run_cached(rank, tasks, cache=held_out.settings.cache, label=label, scheduler=scheduler)
    trained = dict(zip(keyed, results, strict=True))
    if unkeyed:
        for position, arrays in run_tasks(rank, unkeyed, label=label, scheduler=scheduler):
            trained[unkeyed[position]] = arrays
    return {
        name: [trained[request] if request.trains else rank(request, scheduler) for request in by_fold]
        for name, by_fold in requests.items()
    }


def _trainer_keys(trainers: Mapping[str, Any]) -> dict[str, str]:
    if not trainers:
        return {}
    # This loads joblib, which an audit of saved lists can start without.
    from sirea_audit.runtime.identity import trainer_key

    keys = {name: trainer_key(trainer) for name, trainer in trainers.items()}
    return {name: key for name, key in keys.items() if key is not None}


def cache_notes(ranked: Mapping[str, Sequence[Arrays]]) -> Iterator[str]:
    """`ranked` has each model's folds."""
    for name, folds in ranked.items():
        cached = sum(isinstance(arrays, CachedArrays) for arrays in folds)
        if cached:
            yield f"{name} was not trained again: {cached} of its {len(folds)} folds came from the cache."


def _inputs(data: Dataset) -> str:
    items = [] if data.items is None else [pd.util.hash_pandas_object(hashable(data.items)).to_numpy()]
    return content_key(code_version(), data.fingerprint, array_digest(items))


def _key(inputs: str, request: FoldRequest, trainer: str) -> str:
    fold = request.fold
    return content_key(
        inputs,
        trainer,
        array_digest([fold.test_rows, fold.population, request.untested]),
        [request.depth, request.top, request.predicts_ratings, request.unknown_users],
    )
