"""From the ranks of held-out items to each user's utility."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.metrics.ranking import Metric, Ranks
from sirea_audit.outcomes.lists.folds import Fold
from sirea_audit.outcomes.lists.interactions import CodedInteractions
from sirea_audit.runtime.cache import Arrays


@dataclass(frozen=True, eq=False)
class RatingErrors:
    user: IntArray
    item: IntArray
    error: FloatArray


@dataclass(frozen=True, eq=False)
class ModelUtility:
    """One model's results. An array over the data set's users is NaN for those who were not tested.

    A trial is one evaluated list: a user's in one fold or, under U1R, one held-out pair.
    """

    utility: FloatArray
    reciprocal_rank: FloatArray
    coverage: FloatArray
    profile: FloatArray
    trial_user: IntArray
    trial_repeat: IntArray
    trial_utility: FloatArray
    list_user: IntArray
    top_items: IntArray
    errors: RatingErrors | None
    #: Every held-out item was tied with all the other candidates.
    all_tied: bool


def mean_by(user: IntArray, values: FloatArray | IntArray | BoolArray, users: int) -> FloatArray:
    """Each user's mean, and NaN for a user with no value."""
    count = np.bincount(user, minlength=users)
    return np.asarray(np.bincount(user, weights=values, minlength=users) / np.where(count, count, np.nan))


def trial_weights(protocol: str, trial_user: IntArray, users: int) -> FloatArray:
    """Users count equally, except under U1R, where pairs do so that every item has the same say."""
    if protocol != "u1r":
        return np.ones(users)
    return np.bincount(trial_user, minlength=users).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Turns ranks into utilities. `gains` and `ratings` have one value an interaction."""

    coded: CodedInteractions
    metric: Metric
    gains: FloatArray
    ratings: FloatArray | None
    pair_by_pair: bool
    excluded: BoolArray

    def served(self, folds: Sequence[Fold], ranked: Sequence[Arrays]) -> ModelUtility:
        def joined(name: str) -> Any:
            return np.concatenate([arrays[name] for arrays in ranked])

        coded = self.coded
        users = len(self.coded.users)
        rows, above, tied, list_user = joined("rows"), joined("above"), joined("tied"), joined("users")
        starts = np.cumsum([0, *(len(arrays["users"]) for arrays in ranked)])
        row_list = np.concatenate(
            [
                start + np.searchsorted(arrays["users"], coded.user[arrays["rows"]])
                for start, arrays in zip(starts, ranked, strict=False)
            ]
        )
        trial = np.arange(len(rows)) if self.pair_by_pair else row_list
        trial_list = row_list if self.pair_by_pair else np.arange(len(list_user))
        ranks = Ranks(trial, above, tied, len(trial_list))
        utility = self.metric.per_user(ranks, self.gains[rows])
        reciprocal = replace(self.metric, name="mrr").per_user(ranks, self.gains[rows])
        evaluated = ~np.isnan(utility) & ~self.excluded[list_user[trial_list]]
        trial_user = list_user[trial_list[evaluated]]
        lists = np.unique(trial_list[evaluated])
        top_items = joined("top_items")[lists]
        profile = joined("profile")
        repeat = np.repeat([fold.repeat for fold in folds], np.diff(starts))
        errors = None
        if self.ratings is not None and "predicted" in ranked[0]:
            kept = ~self.excluded[coded.user[rows]]
            error = joined("predicted") - self.ratings[rows]
            errors = RatingErrors(coded.user[rows][kept], coded.item[rows][kept], error[kept])
        candidates = len(coded.items) - profile[row_list]
        return ModelUtility(
            utility=mean_by(trial_user, utility[evaluated], users),
            reciprocal_rank=mean_by(trial_user, reciprocal[evaluated], users),
            coverage=mean_by(list_user[lists], (top_items >= 0).any(axis=1), users),
            profile=mean_by(list_user[lists], profile[lists], users),
            trial_user=trial_user,
            trial_repeat=repeat[trial_list[evaluated]],
            trial_utility=utility[evaluated],
            list_user=list_user[lists],
            top_items=top_items,
            errors=errors,
            all_tied=bool(np.all((above == 0) & (tied >= np.maximum(candidates, 2)))),
        )
