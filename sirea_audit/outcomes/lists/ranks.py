"""Finding where one model puts one fold's held-out items. This is the part that is cached."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.errors import InputError, ModelError
from sirea_audit.models.checked import CheckedModel, unknown_users
from sirea_audit.models.lists import StoredLists
from sirea_audit.models.pairs import build_pairs
from sirea_audit.models.ranking import Ranking, RankingJob, rank
from sirea_audit.outcomes.lists.folds import Fold
from sirea_audit.outcomes.lists.interactions import CodedInteractions
from sirea_audit.runtime.cache import Arrays, source_version

_RANKING_CODE = (
    "outcomes/lists/ranks",
    "outcomes/lists/interactions",
    "models/answers",
    "models/checked",
    "models/heads",
    "models/pairs",
    "models/ranking",
    "metrics/agreement",
    "metrics/ranking",
    "version",
)


@dataclass(frozen=True, eq=False)
class FoldRequest:
    """`subject` is a model, stored lists or, if `trains`, a trainer."""

    name: str
    subject: Any
    trains: bool
    fold: Fold
    depth: int | None
    top: int
    predicts_ratings: bool
    unknown_users: str
    #: Users with nothing to find, whose lists still count towards what is shown.
    untested: IntArray


@cache
def code_version() -> str:
    """A hash of the code that ranks, and the release, which stands for any adapter that a trainer returns."""
    package = Path(__file__).parents[2]
    return source_version(*(package / f"{name}.py" for name in _RANKING_CODE))


def rank_fold(coded: CodedInteractions, request: FoldRequest, scheduler: str | None = None) -> Arrays:
    """For the fold's `rows` whose users the model knows: `above`, `tied` and perhaps `predicted`.

    For those `users`: the `top_items` of their list, and the size of their training `profile`, and for a
    language model the `tallies` of its answers. For the `untested_users` that it knows: `untested_items`,
    which is absent if it fails on them.
    """
    fold, model = request.fold, request.subject
    training = _training_rows(coded, fold)
    if request.trains:
        model = _train(coded, request, training)
    rows = fold.test_rows
    if not isinstance(model, StoredLists):
        model = CheckedModel(request.name, model)
        ids = coded.users["user_id"]
        unknown = unknown_users([model], ids.iloc[np.unique(coded.user[rows])], request.unknown_users)
        if unknown:
            rows = rows[~ids.isin(unknown).to_numpy()[coded.user[rows]]]
    users, test_user = np.unique(coded.user[rows], return_inverse=True)
    seen = coded.matrix(training)
    hidden = coded.matrix(slice(0)) if coded.header.keep_repeats else seen

    def job_of(users: IntArray, test_user: IntArray, test_item: IntArray) -> RankingJob:
        table = coded.users.iloc[users].reset_index(drop=True)
        return RankingJob(table, coded.items, hidden[users], test_user, test_item)

    def ranking_of(job: RankingJob, depth: int | None) -> Ranking:
        if isinstance(model, StoredLists):
            return model.rank(job, request.top)
        return rank(model, job, depth=depth, top=request.top, scheduler=scheduler)

    job = job_of(users, test_user, coded.item[rows])
    ranking = ranking_of(job, request.depth)
    arrays = {
        "rows": rows,
        "above": ranking.ranks.above,
        "tied": ranking.ranks.tied,
        "users": users,
        "top_items": ranking.top_items.astype(np.int32),
        "profile": np.diff(seen.indptr)[users],
    }
    if isinstance(model, CheckedModel) and model.recorded:
        arrays["tallies"] = np.concatenate([tallies for _, tallies in model.recorded])
    if request.predicts_ratings:
        arrays["predicted"] = model.pairs(
            build_pairs(job.users, test_user, coded.items.to_numpy()[job.test_item])
        )
    untested = request.untested
    if len(untested) and isinstance(model, CheckedModel):
        ids = coded.users["user_id"].iloc[untested]
        untested = untested[~ids.isin(model.unknown(list(ids))).to_numpy()]
    if len(untested):
        arrays["untested_users"] = untested
        nothing = np.zeros(0, dtype=np.int64)
        with suppress(ModelError):
            lists = ranking_of(job_of(untested, nothing, nothing), request.top)
            arrays["untested_items"] = lists.top_items.astype(np.int32)
    return arrays


def _training_rows(coded: CodedInteractions, fold: Fold) -> BoolArray:
    """A pair that a new split holds out leaves no row behind, even where the data repeat it."""
    if fold.given and coded.header.keep_repeats:
        return np.arange(len(coded.user)) < coded.training_rows
    pair = pd.Series(coded.pair)
    return fold.population[coded.user] & ~pair.isin(pair.iloc[fold.test_rows]).to_numpy()


def _train(coded: CodedInteractions, request: FoldRequest, training: BoolArray) -> Any:
    fold = request.fold
    users = coded.users[fold.population].reset_index(drop=True)
    data = replace(coded.header, train=coded.frame(training), test=coded.frame(fold.test_rows), users=users)
    try:
        return request.subject.train(data)
    except InputError as error:
        raise ModelError(f"model {request.name!r}: {error}") from error
    except Exception as error:
        raise ModelError(
            f"model {request.name!r} raised {type(error).__name__} in train(): {error}. Correct the trainer."
        ) from error
