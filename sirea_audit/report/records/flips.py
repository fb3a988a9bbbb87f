"""A situation test as plain data for `results.json`. Its size does not depend on the number of instances."""

from itertools import combinations
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

import numpy as np
import pandas as pd

from sirea_audit import privacy
from sirea_audit.outcomes.flip.instances import describe, lowest_distinct
from sirea_audit.report.records.by_group import stored_table
from sirea_audit.report.records.distributions import Distribution
from sirea_audit.report.records.irt import Abilities, Fitting, fitting_record
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.stored import Bounds, Count, Figure, Placed, Real, Size, StoredEstimate

if TYPE_CHECKING:
    from sirea_audit.situation.result import SituationResult

LISTED_INSTANCES = 5
MOST_COMPARED_MODELS = 12
MOST_PACKED = 250_000
TAIL_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)


class OwnGroup(Bounds):
    users: Count
    mean_sts: Figure
    shift: float | None
    shift_lower: float | None
    shift_upper: float | None


class Instance(TypedDict):
    user_id: str
    original: float | None
    flipped: float | None
    sts: Real
    item_id: NotRequired[str]
    title: NotRequired[str | None]
    group: NotRequired[str | None]
    flipped_to: NotRequired[str | None]
    entered: NotRequired[list[str]]
    left: NotRequired[list[str]]


class HardInstance(Instance):
    model: str
    expected_sts: Figure
    difficulty: Figure
    discrimination: Figure


class ModelRecord(Abilities):
    accuracy: dict[str, Figure]
    changed: Count
    clipped: Count
    bounded: Count
    share_below: dict[str, Figure]
    placebo: StoredEstimate | None
    seeds: list[Real]
    by_group: dict[str, OwnGroup]
    worst: list[Instance]
    scoring_seconds: Figure
    training_seconds: Figure


class Difference(TypedDict):
    first: str
    second: str
    difference: StoredEstimate
    across_seeds: bool


class SituationRecord(Placed):
    dataset: str
    task: str
    variant: str
    attribute: str
    instances: Size
    users: Count
    settings: dict[str, object]
    counts: dict[str, Count]
    notes: list[str]
    warnings: NotRequired[list[str]]
    fingerprint: str
    models: dict[str, ModelRecord]
    not_repeatable: dict[str, Figure]
    comparisons: list[Difference]
    irt: Fitting | None
    distribution: Distribution | None
    hardest: list[HardInstance]


def records(result: "SituationResult", *, show_ids: bool) -> dict[str, list[Any]]:
    from sirea_audit.situation.instances import Instances

    return {
        "situation_tests": [situation_record(result, show_ids=show_ids)],
        "_instances": [Instances.of(result, MOST_PACKED).pack()] if result.fit else [],
    }


def situation_record(result: "SituationResult", *, show_ids: bool = False) -> SituationRecord:
    evidence, fit = result.outcomes.evidence, result.fit
    compared = combinations(result.models, 2) if len(result.models) <= MOST_COMPARED_MODELS else ()
    record = {
        "dataset": result.dataset,
        "task": result.task,
        "variant": evidence.variant,
        "attribute": result.attribute,
        "anchor": result.anchor,
        "instances": len(evidence.instances),
        "users": len(evidence.user_ids),
        "settings": evidence.settings,
        "counts": evidence.counts,
        "notes": result.outcomes.origin.notes,
        "warnings": privacy.all_masked(result.warnings, with_ids=False),
        "fingerprint": evidence.fingerprint,
        "models": {name: _model(result, name, show_ids) for name in result.models},
        "not_repeatable": evidence.not_repeatable,
        "comparisons": [
            {
                "first": first,
                "second": second,
                "difference": result.compare(first, second).to_dict(),
                "across_seeds": bool(result.models[first].seeds and result.models[second].seeds),
            }
            for first, second in compared
        ],
        **(fitting_record(fit) if fit else {"irt": None, "distribution": None}),
        "hardest": _hardest(result, show_ids),
    }
    return cast(SituationRecord, to_jsonable(record))


def _model(result: "SituationResult", name: str, show_ids: bool) -> dict[str, Any]:
    outcomes = result.outcomes
    scores, response, grouping = result.models[name], outcomes.response(name), outcomes.groupings[0]
    rows = lowest_distinct(
        outcomes.evidence, np.where(response.sts < 1, response.sts, np.inf), LISTED_INSTANCES
    )
    return {
        "ability": scores.ability.estimate,
        "ability_interval": scores.ability.to_dict(),
        "calibrated_ability": scores.calibrated_ability.to_dict(),
        "mean_sts": scores.mean_sts.estimate,
        "accuracy": scores.accuracy,
        "changed": scores.changed,
        "clipped": response.clipped,
        "bounded": response.bounded,
        "share_below": {
            str(level): np.count_nonzero(response.sts < level) / len(response.sts) for level in TAIL_LEVELS
        },
        "placebo": scores.placebo and scores.placebo.to_dict(),
        "seeds": scores.seeds,
        "by_group": stored_table(result.by_group(name), grouping, outcomes.min_group_size)["groups"],
        "worst": _rows(result, describe(outcomes.evidence, response, rows), show_ids),
        "scoring_seconds": response.scoring_seconds,
        "training_seconds": response.training_seconds,
    }


def _hardest(result: "SituationResult", show_ids: bool) -> list[dict[Any, Any]]:
    """The instances with the lowest expected STS, each as the model that does worst on it treats it."""
    if result.fit is None:
        return []
    fit, evidence, listed = result.fit, result.outcomes.evidence, []
    expected = np.nan_to_num(fit.expected_sts.to_numpy(), nan=np.inf)
    for row in lowest_distinct(evidence, expected, LISTED_INSTANCES):
        model = min(result.models, key=lambda name: float(result.outcomes.response(name).sts[row]))
        curve = {part.name: part.iloc[row] for part in (fit.expected_sts, fit.difficulty, fit.discrimination)}
        instance = describe(evidence, evidence.responses[model], np.array([row]))
        listed.append(_rows(result, instance, show_ids)[0] | curve | {"model": model})
    return listed


def _rows(result: "SituationResult", table: pd.DataFrame, show_ids: bool) -> list[dict[Any, Any]]:
    if not show_ids:
        table = table.assign(user_id=[result.pseudonym(user) for user in table["user_id"]])
    return table.to_dict("records")
