"""Running the flips against live models."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.core.categories import Categories
from sirea_audit.core.reading import concerning
from sirea_audit.core.shown import Shown
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.tables import hashable
from sirea_audit.errors import InputError
from sirea_audit.estimate import bounded, clustered_mean
from sirea_audit.metrics.agreement import replaceable
from sirea_audit.runtime.text import spelled_counts
from sirea_audit.scoring.checked import CheckedModel, unknown_users
from sirea_audit.situation.doubts import mostly_untested, rating_range, stale_columns
from sirea_audit.situation.evidence import ROUNDED_TO_ONE, Response, SituationEvidence
from sirea_audit.situation.flips import Flip
from sirea_audit.situation.probes import PROBES, ListProbe, Observation, Probe
from sirea_audit.situation.tasks import Task, TopN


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


def _select(plan: Plan, models: Sequence[CheckedModel]) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows to audit, and how many users and rows each reason left out. They may be only of users."""
    data, test, counts = plan.data, plan.data.test, {}
    if by_user := _needs_no_test_rows(plan.task):
        active = data.users["user_id"].isin([*data.train["user_id"].unique(), *test["user_id"].unique()])
        test, counts["users_without_interactions"] = data.users.loc[active, ["user_id"]], int((~active).sum())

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
    if (useless := units_of(plan.task, test) < 0).any() or plan.task.instance == "list":
        leave_out(test.loc[useless, "user_id"], "without_gain")
    if len(test) == 0:
        why = spelled_counts(counts)
        raise InputError(
            f"no {'user' if by_user else 'test row'} of {data.name} is left for a flip of {plan.flip} "
            f"({why or 'the test data are empty'}). "
            "Check the users' attributes and the test data."
        )
    if plan.budget is not None:
        units = units_of(plan.task, test)
        total = int(units.max()) + 1
        chosen = np.random.default_rng(plan.seed).permutation(total)[: plan.budget]
        counts["instances_outside_budget"] = total - len(chosen)
        test = test[np.isin(units, chosen)]
    return test, counts


def _needs_no_test_rows(task: Task) -> bool:
    return isinstance(task, TopN) and task.compares_lists and task.candidates == "catalogue"


def _self_agreement(
    probe: Probe, model: CheckedModel, users: pd.DataFrame, first: Observation, limit: int
) -> float | None:
    """The STS that the model gets with no flip at all, or `None` if it repeats itself."""
    rows = np.unique(np.linspace(0, len(first.values) - 1, min(limit, len(first.values))).astype(np.int64))
    part, part_users = probe.sample(users, rows)
    again, first = part.observe(model, part_users), first.rows(rows)
    return float(probe.sts(first, again)[0].mean()) if first.moved(again).any() else None


def _respond(
    probe: Probe,
    model: CheckedModel,
    seen: Observation,
    others: Sequence[pd.DataFrame],
    *,
    keep: bool = False,
) -> Response:
    """The worst of the alternatives, instance by instance. `keep` keeps the lists of them all."""
    size = len(seen.values)
    flipped, sts, which = seen.values.copy(), np.full(size, np.inf), np.zeros(size, dtype=np.int64)
    changed, clipped, cut = np.zeros(size, dtype=bool), np.zeros(size, dtype=bool), seen.bounded
    lists = None if seen.lists is None else (seen.lists, seen.lists.copy())
    tied, every_list = seen.all_tied, []
    for position, users in enumerate(others):
        other = probe.observe(model, users)
        tied &= other.all_tied
        scores, at_zero = probe.sts(seen, other)
        worse = scores < sts
        flipped[worse], sts[worse], which[worse] = other.values[worse], scores[worse], position
        changed |= seen.moved(other) | (scores < ROUNDED_TO_ONE)
        clipped |= at_zero
        cut += other.bounded
        if lists is not None and other.lists is not None:
            lists[1][worse] = other.lists[worse]
            every_list += [other.lists.astype(np.int32)] if keep else []
    counts = int(changed.sum()), int(clipped.sum()), cut
    return Response(
        seen.values,
        sts if probe.task.compares_lists else flipped,
        sts,
        *counts,
        probe.accuracy(seen),
        which,
        lists,
        all_tied=tied,
        replaceable=replaceable(probe.candidates, probe.task.k) if isinstance(probe, ListProbe) else 1.0,
        every_list=tuple(every_list),
    )


def measure(models: Mapping[str, Sequence[CheckedModel]], plan: Plan) -> SituationEvidence:
    """Each name's first model is audited; any others are its retrainings with other seeds."""
    variant = str(plan.task)
    plan = replace(plan, task=plan.task.resolved(plan.data.test, plan.data.rating_scale))
    data, task, flip = plan.data, plan.task, plan.flip
    everyone = flip.alternatives(data.users)
    categories = (
        None if plan.item_groups is None else Categories.of(data.items, plan.item_groups, data.catalogue)
    )
    test, counts = _select(plan, [model for replicas in models.values() for model in replicas])
    tested = data.users["user_id"].isin(test["user_id"]).to_numpy()
    users = data.users[tested]
    if _needs_no_test_rows(task):
        test = data.test[data.test["user_id"].isin(users["user_id"])]
    others = [changed[tested] for changed in everyone]
    placebos = (
        [changed[tested] for changed in flip.placebo().alternatives(data.users)] if plan.placebo else []
    )
    user_ids = pd.Index(users["user_id"])
    probe = PROBES[task.instance].prepare(task, data, users, test, plan.scheduler)
    repeats = probe.repeats if plan.budget is None else min(probe.repeats, max(20, plan.budget // 10))

    responses, not_repeatable, notes = {}, {}, list(data.notes)
    for name, (model, *retrained) in models.items():
        started = time.perf_counter()
        notes.extend(str(note) for note in _own_notes(model))
        seen = probe.observe(model, users)
        if (agreement := _self_agreement(probe, model, users, seen, repeats)) is not None:
            not_repeatable[name] = agreement
            continue
        response = _respond(probe, model, seen, others, keep=categories is not None)
        seconds = time.perf_counter() - started
        seeds = [_respond(probe, other, probe.observe(other, users), others).sts for other in retrained]
        chance = _respond(probe, model, seen, placebos).sts if placebos else None
        responses[name] = replace(
            response,
            placebo=None if chance is None else bounded(clustered_mean(chance, probe.user), 0, 1),
            seeds=tuple(float(sts.mean()) for sts in [response.sts, *seeds]) if seeds else (),
            scoring_seconds=seconds,
            training_seconds=getattr(model.model, "training_seconds", None),
        )
    return SituationEvidence(
        dataset=data.name,
        task=task,
        variant=variant,
        attribute=str(flip),
        settings=task.settings() | flip.settings(data.users),
        instances=probe.instances,
        user=probe.user,
        user_ids=user_ids,
        responses=responses,
        fingerprint=data.fingerprint,
        secret=hashlib.sha256(
            pd.util.hash_pandas_object(hashable(data.users), index=False).to_numpy().tobytes()
        ).digest(),
        counts=counts,
        notes=tuple(dict.fromkeys(notes)),
        cautions=concerning(
            data.cautions, attributes=flip.attributes, hits=isinstance(task, TopN) and not task.compares_lists
        ),
        groups=flip.groups(users).to_numpy(),
        alternatives=[flip.groups(changed).to_numpy() for changed in others],
        not_repeatable=not_repeatable,
        items=data.catalogue,
        titles=_titles(data),
        rating_range=rating_range(data.test),
        categories=categories,
        history=None if categories is None else Shown.of_training(categories, data, user_ids),
        answers=tuple(model.answers(str(flip), flip.groups) for model, *_ in models.values() if model.heard),
        doubts=(
            *(doubt for model, *_ in models.values() for doubt in model.doubts),
            *stale_columns(data.users, flip),
            *(mostly_untested(len(user_ids), counts, "users") if plan.budget is None else ()),
        ),
    )


def _own_notes(model: CheckedModel) -> tuple[object, ...]:
    notes = getattr(model.model, "notes", ())
    return notes if isinstance(notes, tuple) else ()


def _titles(data: Dataset) -> dict[str, str]:
    if data.items is None or "title" not in data.items:
        return {}
    known = data.items.dropna(subset="title")
    return dict(zip(known["item_id"], known["title"].astype(str), strict=True))
