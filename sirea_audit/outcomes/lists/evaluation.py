"""Ranking each model's items for the held-out users, and scoring the lists."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from sirea_audit.arrays import BoolArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError, examples
from sirea_audit.models.lists import StoredLists
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.lists.held_out import HeldOut, ListSettings
from sirea_audit.outcomes.lists.rankings import is_trainer, rank_all
from sirea_audit.outcomes.lists.ranks import FoldRequest, rank_fold
from sirea_audit.outcomes.lists.untested import UntestedUsers
from sirea_audit.outcomes.lists.utility import Evaluator, ModelUtility
from sirea_audit.runtime.cache import Arrays


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The mappings are by model. `requests` and `ranked` have an entry for each fold."""

    held_out: HeldOut
    untested: Mapping[str, UntestedUsers]
    requests: Mapping[str, Sequence[FoldRequest]]
    ranked: Mapping[str, Sequence[Arrays]]
    evaluator: Evaluator

    @cached_property
    def utilities(self) -> dict[str, ModelUtility]:
        """One model under two names shares its utilities, and so differs from itself by exactly nothing."""
        folds = self.held_out.folds
        utilities = {name: self.evaluator.served(folds, ranked) for name, ranked in self.ranked.items()}
        for first, second in combinations((requests[0] for requests in self.requests.values()), 2):
            is_same = first.subject is second.subject and first.predicts_ratings == second.predicts_ratings
            original = utilities[first.name]
            if is_same and np.array_equal(original.utility, utilities[second.name].utility, equal_nan=True):
                utilities[second.name] = original
        return utilities

    @cached_property
    def tested(self) -> BoolArray:
        return ~np.isnan(next(iter(self.utilities.values())).utility)

    def with_untested(self, name: str) -> ModelUtility | None:
        """The model's results, with the lists of a random sample of all users."""
        return self.untested[name].beside(self.utilities[name], self.ranked[name][0])

    def without_training(self, name: str) -> ModelUtility | None:
        """The results of saved lists that hold the users' own training items, once those are taken off."""
        request = self.requests[name][0]
        lists = request.subject
        if not isinstance(lists, StoredLists) or lists.in_training is None:
            return None
        request = replace(request, subject=lists.without_training(), untested=UntestedUsers.none().asked)
        return self.evaluator.served(self.held_out.folds, [rank_fold(self.held_out.coded, request)])


def evaluate(
    models: Mapping[str, Any], data: Dataset, divisions: Sequence[Grouping], settings: ListSettings
) -> Evaluation:
    trains = {name: is_trainer(name, model, settings.splitter.protocol) for name, model in models.items()}
    raters = _raters(settings.predicts_ratings, models, data)
    saved = {name: model for name, model in models.items() if isinstance(model, StoredLists)}
    listed_items = {item for lists in saved.values() for item in lists.item.categories}
    held_out = HeldOut.of(data, settings, divisions, listed_items)
    untested = {name: UntestedUsers.of(held_out, saved.get(name)) for name in models}
    requests = {
        name: [
            FoldRequest(
                name=name,
                subject=model,
                trains=trains[name],
                fold=fold,
                depth=settings.metric.k,
                top=held_out.head,
                predicts_ratings=name in raters,
                unknown_users=settings.unknown_users,
                untested=untested[name].asked,
            )
            for fold in held_out.folds
        ]
        for name, model in models.items()
    }
    ranked = rank_all(held_out, requests)
    excluded = _unknown_to_any(held_out, ranked)
    ratings = held_out.ratings if raters else None
    evaluator = Evaluator(
        held_out.coded, settings.metric, held_out.gains, ratings, held_out.protocol == "u1r", excluded
    )
    evaluation = Evaluation(held_out, untested, requests, ranked, evaluator)
    if not evaluation.tested.any():
        raise InputError(
            f"{data.name}: nobody is left to test: of {held_out.users.sum():,} test users, "
            f"{excluded.sum():,} are unknown to a model, and the rest have no test item with a gain above 0. "
            "Check the test data; if every row is relevant, leave the rating out with --column rating= "
            "(columns=)."
        )
    return evaluation


def _unknown_to_any(held_out: HeldOut, ranked: Mapping[str, Sequence[Arrays]]) -> BoolArray:
    """A user whom one model does not know is left out for all, so that the models stay paired."""
    excluded = np.zeros(len(held_out.coded.users), dtype=bool)
    for by_fold in ranked.values():
        for fold, arrays in zip(held_out.folds, by_fold, strict=True):
            excluded[np.setdiff1d(held_out.coded.user[fold.test_rows], arrays["users"])] = True
    return excluded


def _raters(names: Collection[str], models: Mapping[str, Any], data: Dataset) -> set[str]:
    if not isinstance(names, Collection):
        raise InputError(f"predicts_ratings is {names!r}. Name the models, as in ['candidate'].")
    raters = {names} if isinstance(names, str) else set(names)
    strangers = raters - set(models)
    if strangers:
        raise InputError(f"predicts_ratings names {examples(strangers)}. Use some of {examples(models, 10)}.")
    return raters if "rating" in data.test else set()
