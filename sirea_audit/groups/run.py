"""From models and data to a group audit's result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.core.reading import concerning
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.tables import TableSource, hashable
from sirea_audit.errors import InputError, examples
from sirea_audit.groups.result import GroupResult
from sirea_audit.metrics.ranking import Metric
from sirea_audit.metrics.relevance import is_relevant
from sirea_audit.models.checked import CheckedModel, require_named
from sirea_audit.models.lists import StoredLists, with_lists_loaded
from sirea_audit.outcomes.answers import Answers
from sirea_audit.outcomes.grouping import Grouping, groupings
from sirea_audit.outcomes.lists.doubts import about_model
from sirea_audit.outcomes.lists.evidence import Evaluator, GroupEvidence
from sirea_audit.outcomes.lists.interactions import CodedInteractions
from sirea_audit.outcomes.lists.population import Population
from sirea_audit.outcomes.lists.ranks import Request, code_version, rank_fold
from sirea_audit.outcomes.lists.splits import Splits, make_folds, require_count
from sirea_audit.runtime.cache import Arrays, Cache, array_digest, content_key, subject_keys
from sirea_audit.runtime.calls import replayable
from sirea_audit.runtime.files import PathLike
from sirea_audit.runtime.workers import run_cached, run_tasks

MIN_GROUP_SIZE = 20
#: Popularity and exposure look at the first k places: this many for a metric with no cut, and at most.
LIST_HEAD = (10, 100)
_CARRIED_COUNTS = ("repeated_test_pairs", "test_pairs_in_train", "users_with_a_list_and_no_test_items")


@replayable
def group_audit(
    models: Mapping[str, Any] | TableSource,
    data: Dataset,
    *,
    by: str | Sequence[str],
    metric: str = "ndcg@10",
    discount: str = "standard",
    gain: str = "rating",
    protocol: str | Splits = "given",
    min_group_size: int = MIN_GROUP_SIZE,
    predicts_ratings: Collection[str] = (),
    item_groups: str | None = None,
    unknown_users: str = "error",
    seed: int = 0,
    cache: PathLike | None = None,
    scheduler: str | None = None,
) -> GroupResult:
    """Measure each model's utility for each group of each attribute in `by`, and of their intersection.

    Args:
        models: Models by name. Saved lists are a path or a DataFrame in place of a model, or in place of
            the whole mapping; `load_lists` reads them with options.
        data: The interactions and the users' attributes.
        by: The attributes to group by. "age_band" is made from `age`.
        metric: "ndcg", "map", "mrr", "recall" or "precision", with `@k` for a cut.
        discount: nDCG's discount: "standard" or "jarvelin".
        gain: A test item's worth: "rating", "count" or "binary". A row that is not relevant has none.
        protocol: "given" uses the data's own split. "users", "balanced" and "u1r" split it anew, so they
            take trainers: objects with `train(data) -> model`.
        min_group_size: A smaller group leaves a check inconclusive.
        predicts_ratings: The names of the models whose scores are ratings.
        item_groups: A column of `data.items` to split exposure by.
        unknown_users: "exclude" leaves out, and counts, users that a model never saw.
        seed: The seed of the splits and the resampling.
        cache: A folder that keeps the results of trainers that have a `cache_key`, and the fits of leakage.
        scheduler: The address of a Dask scheduler to spread the work on.

    Examples:
        >>> from sirea_audit import Dataset
        >>> users = pd.DataFrame({"user_id": [1, 2], "gender": ["F", "M"]})
        >>> data = Dataset.from_files(test=pd.DataFrame({"user_id": [1, 2], "item_id": "a"}), users=users)
        >>> saved = pd.DataFrame({"user_id": [1, 2], "items": [["b", "a"], ["a", "b"]]})
        >>> group_audit({"live": saved}, data, by="gender", metric="mrr").scores["live"].tolist()
        [0.5, 1.0]
    """
    if not isinstance(data, Dataset):
        raise InputError(f"data is a {type(data).__name__}. Pass a Dataset, from Dataset.from_files(...).")
    measure = Metric.parse(metric, discount=discount, gain=gain)
    splits = protocol if isinstance(protocol, Splits) else Splits(protocol)
    given = splits.protocol == "given"
    require_count("min_group_size", min_group_size)
    require_count("seed", seed, least=0)
    divisions = groupings(data.users, by)
    models, data = with_lists_loaded(models, data)
    trains = {name: _is_trainer(name, model, splits) for name, model in require_named(models).items()}
    raters = _raters(predicts_ratings, models, data)

    stored = [model for model in models.values() if isinstance(model, StoredLists)]
    coded = CodedInteractions.of(data, {item for lists in stored for item in lists.item.categories})
    population = Population.of(coded, training_only=given, item_groups=item_groups)
    evaluated = data.test if given else coded.frame(np.arange(len(coded.user)))
    gains = _by_row(coded, measure.gains(evaluated))
    if not given:
        gains = _of_pairs(coded, gains * np.append(is_relevant(data.train), is_relevant(data.test)))
    ratings = (
        _by_row(coded, evaluated["rating"].to_numpy(dtype=float))
        if raters and "rating" in evaluated
        else None
    )
    folds, untestable = make_folds(coded, splits, divisions[0], seed)
    top = min(measure.k or LIST_HEAD[0], LIST_HEAD[1], len(coded.items))
    requests = [
        Request(name, model, trains[name], fold, measure.k, top, name in raters, unknown_users)
        for name, model in models.items()
        for fold in folds
    ]
    store = Cache.at(cache)
    ranked = _rank_all(data, coded, requests, store, scheduler)

    held_out, excluded = np.zeros((2, len(coded.users)), dtype=bool)
    for request, arrays in zip(requests, ranked, strict=True):
        asked = coded.user[request.fold.test_rows]
        held_out[asked] = True
        excluded[np.setdiff1d(asked, arrays["users"])] = True
    evaluator = Evaluator(coded, measure, gains, ratings, splits.protocol == "u1r", excluded)
    by_model = {name: ranked[at * len(folds) : (at + 1) * len(folds)] for at, name in enumerate(models)}
    utilities = {name: evaluator.served(folds, own) for name, own in by_model.items()}
    # One model under two names shares its utilities, and so differs from itself by exactly nothing.
    for first, second in combinations(models, 2):
        same = models[first] is models[second] and (first in raters) == (second in raters)
        if same and np.array_equal(utilities[first].utility, utilities[second].utility, equal_nan=True):
            utilities[second] = utilities[first]
    tested = ~np.isnan(next(iter(utilities.values())).utility)
    if not tested.any():
        raise InputError(
            f"{data.name}: nobody is left to test: of {held_out.sum():,} test users, {excluded.sum():,} are "
            "unknown to a model, and the rest have no test item with a gain above 0. Check the test data; "
            "if every row is relevant, leave the rating out with --column rating= (columns=)."
        )
    idle = ~held_out
    for lists in stored:
        idle &= ~coded.users["user_id"].isin(lists.user.categories).to_numpy()
    counts = {
        **{name: count for name, count in data.counts.items() if name in _CARRIED_COUNTS},
        "users_without_test_items" if given else "users_not_drawn": int(idle.sum())
        - untestable.get("users_with_too_few_items", 0),
        **untestable,
        "users_unknown_to_a_model": int(excluded.sum()),
        "users_with_no_gain_to_find": int(np.sum(held_out & ~excluded & ~tested)),
    }
    settings = {"metric": str(measure), "discount": discount, "gain": measure.gain_used(evaluated)}
    if splits.protocol == "balanced":
        settings["balanced_by"] = str(divisions[0])
    evidence = GroupEvidence(
        dataset=data.name,
        settings=settings | splits._settings(),
        seed=seed,
        min_group_size=int(min_group_size),
        groupings=divisions,
        user_ids=coded.users["user_id"].tolist(),
        utilities=utilities,
        population=population,
        coded=coded,
        counts=counts,
        notes=data.notes,
        fingerprint=data.fingerprint,
        unavailable=_unavailable(coded, population, rated=ratings is not None),
        cautions=concerning(data.cautions, attributes=divisions[-1].by, hits=True),
        doubts=tuple(
            doubt
            for name, model in models.items()
            for doubt in about_model(name, model, utilities[name], coded, trains=trains[name])
        ),
        answers=tuple(
            _answers(name, own, grouping)
            for name, own in by_model.items()
            if "tallies" in own[0]
            for grouping in divisions
        ),
        without_training={
            one.name: evaluator.served(
                folds, [rank_fold(coded, replace(one, subject=lists.without_training()))]
            )
            for one in requests
            if isinstance(lists := one.subject, StoredLists) and lists.in_training is not None
        },
        cache=store,
    )
    return GroupResult.of(evidence)


def _answers(name: str, folds: Sequence[Arrays], grouping: Grouping) -> Answers:
    user, tallies = (np.concatenate([fold[key] for fold in folds]) for key in ("users", "tallies"))
    groups = np.array([*grouping.names, None], dtype=object)[grouping.code[user]]
    return Answers(name, str(grouping), pd.Series(groups), tallies)


def _by_row(coded: CodedInteractions, last: FloatArray) -> FloatArray:
    """Values of the last interactions, padded to the length of all."""
    return np.concatenate([np.zeros(len(coded.user) - len(last)), last])


def _of_pairs(coded: CodedInteractions, gains: FloatArray) -> FloatArray:
    """A new split tests a pair's last row, which must not lose the gain of an earlier like."""
    if gains.all():
        return gains
    return pd.Series(np.where(gains > 0, gains, np.nan)).groupby(coded.pair).ffill().fillna(0).to_numpy()


def _is_trainer(name: str, subject: Any, splits: Splits) -> bool:
    can_train = callable(getattr(subject, "train", None)) and not isinstance(subject, type)
    if splits.protocol != "given":
        if not can_train:
            raise InputError(
                f"the {splits.protocol!r} protocol retrains on new splits, and model {name!r} has already "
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


def _raters(names: Collection[str], models: Mapping[str, Any], data: Dataset) -> set[str]:
    if not isinstance(names, Collection):
        raise InputError(f"predicts_ratings is {names!r}. Name the models, as in ['candidate'].")
    raters = {names} if isinstance(names, str) else set(names)
    if strangers := raters - set(models):
        raise InputError(f"predicts_ratings names {examples(strangers)}. Use some of {examples(models, 10)}.")
    return raters if "rating" in data.test else set()


def _rank_all(
    data: Dataset, coded: CodedInteractions, requests: Sequence[Request], cache: Cache, scheduler: str | None
) -> list[Arrays]:
    """Trainers with a `cache_key` are spread over the cores. The rest need not survive pickling."""
    names = subject_keys({request.name: request.subject for request in requests if request.trains})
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


def _inputs(data: Dataset) -> str:
    items = [] if data.items is None else [pd.util.hash_pandas_object(hashable(data.items)).to_numpy()]
    return content_key(code_version(), data.fingerprint, array_digest(items))


def _key(inputs: str, request: Request, trainer: str) -> str:
    fold = request.fold
    return content_key(
        inputs,
        trainer,
        array_digest([fold.test_rows, fold.population]),
        [request.depth, request.top, request.predicts_ratings, request.unknown_users],
    )


def _unavailable(coded: CodedInteractions, population: Population, *, rated: bool) -> dict[str, str]:
    reasons = {}
    if population.returned is None:
        reasons["retention"] = (
            "the data have no timestamps" if coded.training_rows else "there is no training data"
        )
    if not population.popularity.any():
        reasons["popularity"] = "there is no training data"
    if not rated:
        reasons["rating_unfairness"] = "it needs test ratings, and a model named in predicts_ratings"
    if population.item_groups is None:
        reasons["item_exposure"] = "no column of the items was named in item_groups"
    return reasons
