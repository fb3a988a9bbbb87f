"""From models and data to the table of outcomes: each user's utility, and what their list shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.data.dataset import Dataset
from sirea_audit.data.notes import Caveat, concerning, doubts_in, warnings_in
from sirea_audit.data.tables import TableSource
from sirea_audit.doubts import Doubt
from sirea_audit.metrics.names import metric_name
from sirea_audit.models.checked import require_named
from sirea_audit.models.lists import StoredLists, with_lists_loaded
from sirea_audit.outcomes.answers import Answers
from sirea_audit.outcomes.grouping import Grouping, attributes_of, groupings
from sirea_audit.outcomes.lists.columns import background, model_columns, providers_of
from sirea_audit.outcomes.lists.doubts import about_lists, about_model, nothing_left_off
from sirea_audit.outcomes.lists.evaluation import Evaluation, evaluate
from sirea_audit.outcomes.lists.held_out import ListSettings
from sirea_audit.outcomes.lists.labels import with_label_readings
from sirea_audit.outcomes.lists.population import Population
from sirea_audit.outcomes.lists.rankings import cache_notes
from sirea_audit.outcomes.lists.untested import unanswered
from sirea_audit.outcomes.lists.utility import ModelUtility
from sirea_audit.outcomes.origin import NamedCount, Origin, Quantity
from sirea_audit.outcomes.survey import NEEDS_KNOWN_GROUPS
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.runtime.text import slug

_CARRIED_COUNTS = ("repeated_test_pairs", "test_pairs_in_train", "users_with_a_list_and_no_test_items")


@dataclass(frozen=True, eq=False, kw_only=True)
class ListOutcomes(UserOutcomes):
    """With what the further figures of a `GroupResult` are made from. No measure reads those."""

    utilities: Mapping[str, ModelUtility]
    population: Population
    answers: tuple[Answers, ...]
    #: The further figures that these data cannot support, and why.
    unavailable: Mapping[str, str]


def list_outcomes(
    models: Mapping[str, Any] | TableSource, data: Dataset, settings: ListSettings
) -> ListOutcomes:
    divisions = groupings(data.users, settings.by)
    models, data = with_lists_loaded(models, data)
    evaluation = evaluate(require_named(models), data, divisions, settings)
    held_out = evaluation.held_out
    population = Population.of(
        held_out.coded, training_only=held_out.is_given, item_groups=settings.item_groups
    )
    providers = providers_of(evaluation)
    answers = tuple(_answers(evaluation, divisions))
    caveats = concerning(data.caveats, attributes_of(divisions), hits=True)
    columns = model_columns(evaluation, population.item_groups, providers)
    columns, standing = with_label_readings(columns, evaluation, caveats)
    unavailable = _unavailable(evaluation, population, divisions)
    protocol = "" if held_out.is_given else f", {held_out.protocol} protocol"
    origin = replace(
        _origin(evaluation, divisions, answers),
        remarks={"seed": settings.seed, "views_not_shown": sorted(unavailable) or None},
        warnings=warnings_in(caveats),
    )
    return ListOutcomes(
        origin=origin,
        models=columns,
        groupings=divisions,
        background=background(held_out, population, providers),
        outcome=Quantity(metric_name(str(settings.metric)), "utility", f"{settings.metric}{protocol}"),
        shown=Quantity("lists", "lists", f"top {held_out.head}{protocol}"),
        min_group_size=settings.min_group_size,
        attention=settings.attention,
        doubts=tuple(_doubts(evaluation, standing, answers)),
        live="live" if "live" in models else None,
        is_sample=not held_out.is_given,
        seed=settings.seed,
        cache=settings.cache,
        utilities=evaluation.utilities,
        population=population,
        answers=answers,
        unavailable=unavailable,
    )


def _answers(evaluation: Evaluation, divisions: Sequence[Grouping]) -> Iterator[Answers]:
    """For a language model, its refusals and invented titles under each grouping."""
    for name, by_fold in evaluation.ranked.items():
        if "tallies" not in by_fold[0]:
            continue
        user = np.concatenate([fold["users"] for fold in by_fold])
        tallies = np.concatenate([fold["tallies"] for fold in by_fold])
        for grouping in divisions:
            groups = np.array([*grouping.names, None], dtype=object)[grouping.row[user]]
            yield Answers(name, str(grouping), pd.Series(groups), tallies)


def _doubts(evaluation: Evaluation, caveats: Sequence[Caveat], answers: Sequence[Answers]) -> Iterator[Doubt]:
    yield from doubts_in(caveats)
    for of_model in answers:
        yield from of_model.doubts()
    held_out = evaluation.held_out
    for name, served in evaluation.utilities.items():
        yield from about_model(evaluation.requests[name][0], served, held_out.coded, caveats)
        yield from about_lists(name, served)
        yield from unanswered(name, evaluation.ranked[name][0])
        yield from nothing_left_off(name, served, held_out)


def _origin(evaluation: Evaluation, divisions: tuple[Grouping, ...], answers: Sequence[Answers]) -> Origin:
    held_out = evaluation.held_out
    data = held_out.data
    metric = held_out.settings.metric
    by = attributes_of(divisions)
    title = f"List quality ({metric_name(str(metric))}) by {' and '.join(by)}, on {data.name}"
    if not by:
        title = f"Exposure by {held_out.settings.providers}, on {data.name}"
    if not held_out.is_given:
        title += f" ({held_out.protocol} protocol)"
    settings = {"metric": str(metric), "discount": metric.discount, "gain": metric.gain_used(held_out.rows)}
    if held_out.protocol == "balanced":
        settings["balanced_by"] = str(divisions[0])
    return Origin(
        anchor=slug("groups", held_out.protocol, *by, data.name),
        title=title,
        kind="groups",
        dataset=data.name,
        models=tuple(evaluation.utilities),
        users=int(evaluation.tested.sum()),
        settings=settings | held_out.settings.splitter.settings(),
        fingerprint=data.fingerprint,
        left_out=_left_out(evaluation),
        counts=tuple(_counts(evaluation, divisions, answers)),
        notes=(*data.notes, *cache_notes(evaluation.ranked)),
    )


def _left_out(evaluation: Evaluation) -> dict[str, int]:
    held_out = evaluation.held_out
    excluded = evaluation.evaluator.excluded
    idle = ~held_out.users
    for request, *_ in evaluation.requests.values():
        if isinstance(request.subject, StoredLists):
            idle &= ~held_out.coded.users["user_id"].isin(request.subject.user.categories).to_numpy()
    undrawn = int(idle.sum()) - held_out.untestable.get("users_with_too_few_items", 0)
    return {
        **{name: count for name, count in held_out.data.counts.items() if name in _CARRIED_COUNTS},
        "users_without_test_items" if held_out.is_given else "users_not_drawn": undrawn,
        **held_out.untestable,
        "users_unknown_to_a_model": int(excluded.sum()),
        "users_with_no_gain_to_find": int(np.sum(held_out.users & ~excluded & ~evaluation.tested)),
    }


def _counts(
    evaluation: Evaluation, divisions: Sequence[Grouping], answers: Sequence[Answers]
) -> Iterator[NamedCount]:
    for grouping in divisions:
        ungrouped = int(grouping.totals(evaluation.tested)[-1])
        yield NamedCount(f"tested users in no group of {grouping}", ungrouped)
    for name, served in evaluation.utilities.items():
        without = round(float(np.nansum(1 - served.coverage)))
        yield NamedCount("tested users with no list, who score 0", without, name)
    for of_model in answers:
        yield from of_model.counts()


def _unavailable(
    evaluation: Evaluation, population: Population, divisions: Sequence[Grouping]
) -> dict[str, str]:
    reasons = {}
    no_training = "there is no training data"
    if not population.has_times:
        has_training = evaluation.held_out.coded.training_rows > 0
        reasons["retention"] = "the data have no timestamps" if has_training else no_training
    if not population.popularity.any():
        reasons["popularity"] = no_training
    if evaluation.evaluator.ratings is None:
        reasons["rating_unfairness"] = "it needs test ratings, and a model named in predicts_ratings"
    if population.item_groups is None:
        reasons["item_exposure"] = "no column of the items was named in item_groups"
    sizes = next(iter(evaluation.utilities.values())).profile
    if len(np.unique(sizes[sizes > 0])) < 3:
        reasons["profile_control"] = "the tested users' training profiles have fewer than three sizes"
    if any(grouping.survey for grouping in divisions):
        reasons |= dict.fromkeys(("distribution", "retention", "rating_unfairness"), NEEDS_KNOWN_GROUPS)
    return reasons
