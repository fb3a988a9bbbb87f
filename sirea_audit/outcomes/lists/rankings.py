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
from sirea_audit.outcomes.lists.interactions import CodedInteractions
from sirea_audit.outcomes.lists.ranks import Request, code_version, rank_fold
from sirea_audit.runtime.cache import Arrays, Cache, CachedArrays, array_digest, content_key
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
        hasattr(subject, m) for m in ("score", "score_catalogue", "recommend")
    )
    if can_train and not predicts:
        return True
    if not isinstance(subject, StoredLists):
        CheckedModel(name, subject)
    return False


def rank_all(
    data: Dataset, coded: CodedInteractions, requests: Sequence[Request], cache: Cache, scheduler: str | None
) -> list[Arrays]:
    """Trainers with a `cache_key` are spread over the cores. The rest need not survive pickling."""
    names = _trainer_keys({request.name: request.subject for request in requests if request.trains})
    keyed = [request for request in requests if request.name in names]
    unkeyed = [r for r in requests if r.trains and r not in keyed]
    inputs = _inputs(data) if keyed else ""
    tasks = [(_key(inputs, request, names[request.name]), request) for request in keyed]
    train, label = partial(rank_fold, coded), "Training on each fold"
    ranked = dict(
        zip(keyed, run_cached(train, tasks, cache=cache, label=label, scheduler=scheduler), strict=True)
    )
    if unkeyed:
        ranked |= {
            unkeyed[n]: done for n, done in run_tasks(train, unkeyed, label=label, scheduler=scheduler)
        }
    return [ranked[one] if one.trains else rank_fold(coded, one, scheduler) for one in requests]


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


def _key(inputs: str, request: Request, trainer: str) -> str:
    fold = request.fold
    return content_key(
        inputs,
        trainer,
        array_digest([fold.test_rows, fold.population, request.untested]),
        [request.depth, request.top, request.predicts_ratings, request.unknown_users],
    )
