"""Running the flips against live models."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.data.coded_ids import coded_ids, training_items
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.notes import Caveat, concerning
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.models.checked import CheckedModel, unknown_users
from sirea_audit.models.metered import MeteredModel, StaleAnswers
from sirea_audit.models.sensitivity import SensitivityProbe
from sirea_audit.outcomes.answers import Answers
from sirea_audit.outcomes.flip.abilities import mean_sts
from sirea_audit.outcomes.flip.averaging import Reranked
from sirea_audit.outcomes.flip.doubts import mostly_untested, never_flipped_to, rating_range, stale_columns
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.outcomes.flip.flips import Flip
from sirea_audit.outcomes.flip.probes import PROBES, ListProbe, Probe
from sirea_audit.outcomes.flip.repeats import Repeat, repeat
from sirea_audit.outcomes.flip.responding import ask, respond, sides
from sirea_audit.outcomes.flip.sampling import Samples
from sirea_audit.outcomes.flip.stopping import Sequential
from sirea_audit.outcomes.flip.tasks import Task, TopN
from sirea_audit.outcomes.shown import Shown
from sirea_audit.runtime.progress import progress
from sirea_audit.runtime.text import spelled_counts

#: Each name's first model is audited; any others are its retrainings with other seeds.
Models: TypeAlias = Mapping[str, Sequence[CheckedModel]]

#: Items with no test row are tried, on so many pairs, if they hold over this share of the training rows.
_NOTABLE_SHARE, _UNTESTED_PAIRS = 0.05, 400


@dataclass(frozen=True)
class Plan:
    data: Dataset
    task: Task
    flip: Flip
    placebo: bool
    budget: int | None
    seed: int
    unknown_users: str
    scheduler: str | None
    item_groups: str | None = None
    samples: int = 1
    until: float | None = None
    cache: Path | None = None


@dataclass(frozen=True)
class _FlipSetup:
    """The tested users as they are, under each alternative and under each of the placebo's."""

    test: pd.DataFrame
    users: pd.DataFrame
    others: Sequence[pd.DataFrame]
    placebos: Sequence[pd.DataFrame]
    probe: Probe
    data: Dataset

    @classmethod
    def of(
        cls, plan: Plan, test: pd.DataFrame, users: pd.DataFrame, *versions: Iterable[pd.DataFrame]
    ) -> "_FlipSetup":
        tested = users["user_id"].isin(test["user_id"]).to_numpy()
        others, placebos = ([changed[tested] for changed in version] for version in versions)
        users = users[tested]
        rows = test
        if _needs_no_test_rows(plan.task):
            rows = plan.data.test[plan.data.test["user_id"].isin(users["user_id"])]
        probe = PROBES[plan.task.instance].prepare(plan.task, plan.data, users, rows, plan.scheduler)
        return cls(test, users, others, placebos, probe, plan.data)

    @cached_property
    def untested_items(self) -> "pd.Series[str]":
        """The item of each training row, if no test pair has it."""
        tested = pd.Index(self.test["item_id"].unique())
        return self.data.train["item_id"][coded_ids(self.data, "item_id").positions_in(tested) < 0]

    def only(self, plan: Plan, instances: IntArray) -> "_FlipSetup":
        if plan.task.instance == "pair":
            test = self.test.iloc[instances]
        else:
            test = self.test[self.test["user_id"].isin(self.users["user_id"].iloc[instances])]
        return self.of(plan, test, self.users, self.others, self.placebos)


def _select(plan: Plan, models: Sequence[CheckedModel]) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows to audit, and how many users and rows each reason left out. They may be only of users."""
    data = plan.data
    test = plan.data.test
    counts = {}
    by_user = _needs_no_test_rows(plan.task)
    if by_user:
        ids = data.users["user_id"]
        active = ids.isin(coded_ids(data, "user_id").distinct) | ids.isin(test["user_id"].unique())
        test = data.users.loc[active, ["user_id"]]
        counts["users_without_interactions"] = int((~active).sum())

    def leave_out(user_ids: Any, reason: str) -> None:
        nonlocal test
        dropped = test["user_id"].isin(user_ids)
        counts[f"users_{reason}"] = int(test.loc[dropped, "user_id"].nunique())
        if not by_user:
            counts[f"test_rows_{reason}"] = int(dropped.sum())
        test = test[~dropped]

    leave_out(data.users.loc[plan.flip.groups(data.users).isna(), "user_id"], "missing_attribute")
    if len(test):
        leave_out(unknown_users(models, test["user_id"].unique(), plan.unknown_users), "unknown_to_a_model")
    units_of = PROBES[plan.task.instance].units
    useless = units_of(plan.task, test) < 0
    if useless.any() or plan.task.instance == "list":
        leave_out(test.loc[useless, "user_id"], "without_gain")
    if len(test) == 0:
        why = spelled_counts(counts)
        raise InputError(
            f"no {'user' if by_user else 'test row'} of {data.name} is left for a flip of {plan.flip} "
            f"({why or 'the test data are empty'}). "
            "Check the users' attributes and the test data."
        )
    if plan.budget is not None and plan.until is None:
        units = units_of(plan.task, test)
        total = int(units.max()) + 1
        chosen = np.random.default_rng(plan.seed).permutation(total)[: plan.budget]
        counts["instances_outside_budget"] = total - len(chosen)
        test = test[np.isin(units, chosen)]
    return test, counts


def _needs_no_test_rows(task: Task) -> bool:
    return isinstance(task, TopN) and task.compares_lists and task.candidates == "catalogue"


def measure(models: Models, plan: Plan) -> SituationEvidence:
    """On a scheduler the workers ask the models, so no query is counted and no answer is stored."""
    is_on_a_budget = plan.budget is not None or plan.until is not None
    models = {
        name: [replace(model, is_on_a_budget=is_on_a_budget) for model in replicas]
        for name, replicas in models.items()
    }
    if plan.scheduler is not None:
        return _measure(models, plan)
    test = [plan.data.name, str(plan.task), str(plan.flip), plan.samples, plan.until, plan.budget, plan.seed]
    metered = {
        name: [
            MeteredModel.of(model, plan.cache, [*test, replica], samples=plan.samples > 1)
            for replica, model in enumerate(replicas)
        ]
        for name, replicas in models.items()
    }
    try:
        evidence = _measure(metered, plan)
    except StaleAnswers as stale:
        return measure(models, plan if stale.dropped else replace(plan, cache=None))
    responses = dict(evidence.responses)
    for name, replicas in metered.items():
        asked = sum(model.meter.asked for model in replicas)
        reused = sum(model.meter.reused for model in replicas)
        if name in responses and asked + reused:
            responses[name] = replace(
                responses[name], queries=asked, reused=reused, is_costly=replicas[0].is_costly
            )
        for model in replicas:
            model.finish()
    recalls = [replicas[0].recall for replicas in metered.values()]
    return replace(evidence, responses=responses, recall=recalls[0] if all(recalls) else None)


def _response(
    plan: Plan, setup: _FlipSetup, models: Sequence[CheckedModel], sequential: Sequential | None
) -> Response | Repeat:
    """A model's response, or what shows that it is not repeatable."""
    model, *retrained = models
    probe = setup.probe
    started = time.perf_counter()

    def answers(asked: CheckedModel, others: Sequence[pd.DataFrame], skip: int = 0) -> Iterator[Samples]:
        return ask(probe, asked, sides(setup.users, others, plan.samples)[skip:], plan.samples)

    rest = answers(model, setup.others) if sequential is None else iter(sequential.joined(model.name, probe))
    original = next(rest)
    limit = probe.repeats
    if model.is_spared:
        limit = min(limit, max(20, len(probe.user) // 10))
    again = Repeat()
    # Stored answers would only be compared with stored answers.
    if plan.samples == 1 and model.recall is None:
        again = repeat(probe, model, setup.users, original[0], limit)
    if again.sts is not None:
        return again
    keep = plan.item_groups is not None
    response = respond(probe, original, rest, len(setup.others), rounding=again.rounding, keep=keep)
    seconds = time.perf_counter() - started + (model.recall.seconds if model.recall else 0)
    response = replace(
        response, scoring_seconds=seconds, training_seconds=getattr(model.model, "training_seconds", None)
    )
    if retrained:
        by_seed = [response]
        for other in retrained:
            retrained_answers = answers(other, setup.others)
            by_seed.append(respond(probe, next(retrained_answers), retrained_answers, len(setup.others)))
        response = replace(
            response, seeds=tuple(mean_sts(trained, probe.user).estimate for trained in by_seed)
        )
    if setup.placebos:
        to_placebo = respond(probe, original, answers(model, setup.placebos, 1), len(setup.placebos))
        response = replace(response, placebo=mean_sts(to_placebo, probe.user))
    # One more answer of a model that samples would show little but its noise.
    if model.is_spared or plan.samples > 1:
        return response
    if isinstance(probe, ListProbe):
        unmetered = CheckedModel(model.name, model.model, recall=model.recall)
        versions = [setup.users, *setup.others]
        averaged = Reranked(replace(probe, scheduler=None), unmetered, versions, seconds, response.accuracy)
        return replace(response, averaged=averaged)
    return replace(response, untested_items=_on_untested_items(plan, setup, model))


def _on_untested_items(plan: Plan, setup: _FlipSetup, model: CheckedModel) -> tuple[float, FloatArray] | None:
    """Only test pairs are scored, so a harm on items that the test rows lack would go unseen."""
    items, untested = plan.data.train["item_id"], setup.untested_items
    if len(untested) <= _NOTABLE_SHARE * len(items):
        return None
    rows = setup.test.drop_duplicates("user_id")
    rows = rows.sample(min(len(rows), _UNTESTED_PAIRS), random_state=0).sort_index()
    rows = rows.assign(item_id=untested.sample(len(rows), replace=True, random_state=0).array)
    elsewhere = _FlipSetup.of(plan, rows, setup.users, setup.others, ())
    answers = ask(elsewhere.probe, model, sides(elsewhere.users, elsewhere.others, 1), 1)
    try:
        response = respond(elsewhere.probe, next(answers), answers, len(setup.others))
    except InputError:
        # A model that refuses these items does not serve them.
        return None
    return len(untested) / len(items), response.sts


@contextmanager
def _counting(models: Models, plan: Plan, setup: _FlipSetup) -> Iterator[None]:
    """One bar for all the queries of a test that is likely to be slow. With `until` its total is the most."""
    metered = [model for replicas in models.values() for model in replicas if isinstance(model, MeteredModel)]
    slow = plan.until is not None or plan.samples > 1 or any(model.is_costly for model in metered)
    share = min(1, (plan.budget or math.inf) / len(setup.probe.user))
    asked = len(sides(setup.users, [*setup.others, *setup.placebos], plan.samples)) * plan.samples
    total = round(share * asked * sum(map(setup.probe.queries, metered))) if slow else 0
    with progress("Queries", total) as advance:
        for model in metered:
            model.meter.advance = advance
        yield


def _measure(models: Models, plan: Plan) -> SituationEvidence:
    variant = str(plan.task)
    plan = replace(plan, task=plan.task.resolved(plan.data.test, plan.data.rating_scale))
    data, task, flip = plan.data, plan.task, plan.flip
    alternatives = flip.alternatives(data.users)
    categories = None
    if plan.item_groups is not None:
        categories = Categories.of(data.items, plan.item_groups, data.catalogue)
    test, counts = _select(plan, [model for replicas in models.values() for model in replicas])
    placebos = flip.placebo().alternatives(data.users) if plan.placebo else ()
    setup = _FlipSetup.of(plan, test, data.users, alternatives, placebos)
    is_sample = plan.budget is not None and not plan.until
    untested = [] if is_sample else list(mostly_untested(len(setup.users), counts, "users"))

    twins = _first_names(models)
    distinct = {name: models[name] for name in twins.values()}
    sequential = None
    with _counting(models, plan, setup):
        if plan.until is not None:
            total = len(setup.probe.user)
            order = np.random.default_rng(plan.seed).permutation(total)[: plan.budget]
            sequential = Sequential(setup.probe, order)
            audited = {name: replicas[0] for name, replicas in distinct.items()}
            sequential.run(audited, setup.users, setup.others, plan.samples, plan.until)
            setup = setup.only(plan, sequential.rows)
            asked = len(sequential.rows)
            counts["instances_outside_budget" if asked == plan.budget else "instances_not_needed"] = (
                total - asked
            )
        by_model = {name: _response(plan, setup, replicas, sequential) for name, replicas in distinct.items()}
    responses = {}
    not_repeatable = {}
    for name, twin in twins.items():
        outcome = by_model[twin]
        if isinstance(outcome, Response):
            responses[name] = replace(outcome, source=twin)
        else:
            not_repeatable[name] = outcome.sts or 0.0

    named = [replace(models[twin][0], name=name) for name, twin in twins.items()]
    notes = [*data.notes, *(str(note) for model in named for note in _own_notes(model))]
    user_ids = pd.Index(setup.users["user_id"])
    counts_hits = isinstance(task, TopN) and not task.compares_lists
    caveats = concerning(data.caveats, flip.attributes, hits=counts_hits)
    scored = [model for model in named if model.name in responses]
    return SituationEvidence(
        dataset=data.name,
        task=task,
        variant=variant,
        attribute=str(flip),
        settings=task.settings() | flip.settings(data.users),
        instances=setup.probe.instances,
        user=setup.probe.user,
        user_ids=user_ids,
        users=setup.users,
        responses=responses,
        fingerprint=data.fingerprint,
        secret=data.pseudonym_key,
        counts=counts,
        notes=tuple(dict.fromkeys(notes)),
        caveats=caveats,
        groups=flip.groups(setup.users).to_numpy(),
        alternatives=[flip.groups(changed).to_numpy() for changed in setup.others],
        not_repeatable=not_repeatable,
        draws=None if sequential is None else sequential.draws,
        data=data,
        items=data.catalogue,
        titles=_titles(data),
        rating_range=rating_range(data.test),
        categories=categories,
        history=None if categories is None else Shown.of_history(categories, training_items(data, user_ids)),
        answers=tuple(Answers.of(model, str(flip), flip.groups) for model in named if model.recorded),
        doubts=(
            *(doubt for model in named for doubt in model.doubts),
            *never_flipped_to(caveats),
            *_doubts_of_inputs(plan, scored, setup.users, caveats),
            *untested,
        ),
    )


def _first_names(models: Models) -> dict[str, str]:
    """One model under two names is asked once, as the first, and differs from itself by exactly nothing."""
    first: dict[tuple[int, ...], str] = {}
    return {
        name: first.setdefault(tuple(id(replica.model) for replica in replicas), name)
        for name, replicas in models.items()
    }


def _doubts_of_inputs(
    plan: Plan, models: Iterable[CheckedModel], users: pd.DataFrame, caveats: Sequence[Caveat]
) -> Iterator[Doubt]:
    """Those that asking about a few users again shows. These queries are neither counted nor stored."""
    data = plan.data
    probes = []
    for model in models:
        unmetered = CheckedModel(model.name, model.model, is_on_a_budget=model.is_on_a_budget)
        probe = SensitivityProbe(unmetered, users, data.catalogue)
        yield from probe.spelling_doubts(caveats)
        yield from probe.lookup_doubts(lambda: pd.concat([data.train, data.test]))
        probes.append(probe)
    yield from stale_columns(data.users, plan.flip, probes)


def _own_notes(model: CheckedModel) -> tuple[object, ...]:
    notes = getattr(model.model, "notes", ())
    return notes if isinstance(notes, tuple) else ()


def _titles(data: Dataset) -> dict[str, str]:
    if data.items is None or "title" not in data.items:
        return {}
    known = data.items.dropna(subset="title")
    return dict(zip(known["item_id"], known["title"].astype(str), strict=True))
