"""A group audit as plain data for `results.json`: no user ids, and no part that grows with the users."""

from dataclasses import replace
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import numpy as np
import pandas as pd
from msgspec import Meta

from sirea_audit.arrays import BoolArray
from sirea_audit.groups.popularity import concentration, lorenz_curve
from sirea_audit.groups.profile import ProfileControl
from sirea_audit.groups.result import GroupResult
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import UNKNOWN, Grouping, is_unnamed
from sirea_audit.outcomes.lists.utility import mean_by, trial_weights
from sirea_audit.report.records.by_group import GroupTable, MeanRow, stored_table
from sirea_audit.stats import bounded_mean
from sirea_audit.stats.value import NO_ESTIMATE
from sirea_audit.stored import Count, Figure, Placed, Real, StoredEstimate
from sirea_audit.verdicts import FEWEST_NAMED

PROFILE_BINS = 20
MOST_PAIRS_LISTED = 30


class Overall(StoredEstimate):
    """`users` were tested, and `coverage` is the share of them who got a list."""

    users: Count
    coverage: Figure


class UtilityRow(MeanRow):
    """`members` are in the data. Under U1R the estimate is over `pairs`, and `by_user` over users."""

    members: Count
    coverage: Figure
    too_small: bool
    pairs: NotRequired[Count]
    by_user: NotRequired[Figure]


class Tested(TypedDict):
    gap: StoredEstimate
    p_value: Figure


class Brief(GroupTable[MeanRow], Tested): ...


class Popularity(MeanRow):
    profile: Figure
    long_tail_share: Figure


class RatingUnfairness(TypedDict):
    value: Figure
    absolute: Figure
    underestimation: Figure
    overestimation: Figure
    items: Count


class ListsRecord(Placed):
    dataset: str
    metric: str
    protocol: Literal["given", "users", "balanced", "u1r"]


class AuditRecord(ListsRecord, GroupTable[UtilityRow], Tested):
    """One model and grouping. `gap_among_large` leaves out the groups that are `too_small`."""

    model: str
    by: list[str]
    settings: dict[str, object]
    overall: Overall
    missing_attribute: Count
    gap_among_large: StoredEstimate
    best: str | None
    worst: str | None
    too_small: list[str]
    p_adjusted: Figure
    mrr: Brief
    corrected: Brief | None
    popularity: GroupTable[Popularity] | None
    rating_unfairness: GroupTable[RatingUnfairness] | None
    repeats: list[Tested]


class Activity(TypedDict):
    users: Count
    share: Figure
    interactions: Count
    median_items: Figure


class Returned(MeanRow):
    returned: Count


class Retention(GroupTable[Returned]):
    p_value: Figure


class PopulationRecord(ListsRecord, GroupTable[Activity]):
    by: list[str]
    retention: Retention | None


class ItemGroup(TypedDict):
    items: Count
    catalogue_share: Figure
    exposure_share: Figure
    coverage: Figure


class ExposureRecord(ListsRecord):
    """`lorenz` is the share of exposure at 0%, 5%, ... 100% of the items."""

    model: str
    list_length: Count
    gini: Figure
    coverage: Figure
    long_tail_share: Figure
    lorenz: Annotated[list[Real], Meta(min_length=2)]
    item_groups: GroupTable[ItemGroup] | None


class ProfileFit(TypedDict):
    """sqrt(utility) on log10(size). Each point is a bin's mean `size` and `utility`."""

    intercept: Real
    slope: Real
    r_squared: Figure
    p_value: Figure
    points: list["ProfileBin"]


class ProfileBin(TypedDict):
    size: Real
    utility: Real


class PairCount(TypedDict):
    pairs: Count
    users: Count


class RunRecord(ListsRecord):
    models: list[str]
    users: Count
    settings: dict[str, object]
    seed: int
    notes: list[str]
    fingerprint: NotRequired[str]
    counts: dict[str, Count]
    unavailable: dict[str, str]
    profile_control: ProfileFit | None
    pairs_per_user: list[PairCount] | None


def records(result: GroupResult, *, show_ids: bool) -> dict[str, list[dict[str, Any]]]:
    groupings = result.outcomes.groupings
    control = None if "profile_control" in result.unavailable else ProfileControl.of(result.outcomes)
    audits = [_audit(result, model, grouping, control) for model in result.models for grouping in groupings]
    tests = sum(audit["p_value"] is not None for audit in audits)
    for audit in audits:
        audit["p_adjusted"] = audit["p_value"] and min(audit["p_value"] * tests, 1.0)
    sections = {
        "group_audits": audits,
        "group_populations": [
            _population(result, grouping)
            for grouping in groupings
            if "distribution" not in result.unavailable
        ],
        "group_exposure": [_exposure(result, model) for model in result.models],
        "group_runs": [_run(result, control)],
    }
    common = {name: getattr(result, name) for name in ("dataset", "metric", "protocol", "anchor")}
    return {key: [common | record for record in section] for key, section in sections.items()}


def _tested(comparison: Comparison) -> dict[str, Any]:
    return {"gap": comparison.gap or NO_ESTIMATE, "p_value": comparison.rank_test.p_value}


def _brief(comparison: Comparison) -> dict[str, Any]:
    table = comparison.table().drop(columns=["members", "too_small"])
    return stored_table(table, comparison.grouping, comparison.min_size) | _tested(comparison)


def _audit(
    result: GroupResult, model: str, grouping: Grouping, control: ProfileControl | None
) -> dict[str, Any]:
    outcomes, by = result.outcomes, grouping.by
    least = outcomes.min_group_size
    served, comparison = outcomes.utilities[model], outcomes.compare(model, grouping)
    included = outcomes.publishable(model)
    overall = {"users": outcomes.origin.users, **outcomes.publishable_mean(model).to_dict()}
    overall["coverage"] = np.mean(served.coverage[included])
    if result.protocol == "u1r":
        overall |= {"pairs": len(served.trial_user), "by_pair": outcomes.publishable_mean(model)}
        overall["by_user"] = bounded_mean(served.utility[included])

    def with_users(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(users=[group.users for group in comparison.rows[: len(table)]])

    popularity = unfairness = None
    if "popularity" not in result.unavailable:
        popularity = stored_table(with_users(result.popularity(model, by=by)), grouping, least)
    if served.errors is not None:
        unfairness = stored_table(with_users(result.rating_unfairness(model, by=by)), grouping, least)
    return {
        "model": model,
        "by": by,
        "settings": outcomes.origin.settings,
        "overall": overall,
        "missing_attribute": comparison.unknown.users,
        **stored_table(result.by_group(model, by=by), grouping, least),
        **_tested(comparison),
        "gap_among_large": comparison.gap_among_large or NO_ESTIMATE,
        "best": comparison.best,
        "worst": comparison.worst,
        "ratio": comparison.ratio and comparison.ratio.estimate,
        "too_small": [name for name in comparison.too_small if not is_unnamed(name)],
        "min_group_size": outcomes.min_group_size,
        "effect_size": comparison.rank_test.effect_size,
        "mrr": _brief(replace(comparison, values=served.reciprocal_rank)),
        "corrected": control and _brief(control.corrected(comparison)),
        "popularity": popularity,
        "rating_unfairness": unfairness,
        "repeats": [_tested(split) for split in _each_split(result, model, comparison)],
    }


def _each_split(result: GroupResult, model: str, comparison: Comparison) -> list[Comparison]:
    """The comparison on each split by itself, if there are several."""
    served, repeats = result.outcomes.utilities[model], result.outcomes.origin.settings.get("repeats", 1)
    users, comparisons = len(served.utility), []
    for repeat in range(repeats if repeats > 1 else 0):
        trials = served.trial_repeat == repeat
        user = served.trial_user[trials]
        values = mean_by(user, served.trial_utility[trials], users)
        comparisons.append(
            replace(comparison, values=values, weights=trial_weights(result.protocol, user, users))
        )
    return comparisons


def _population(result: GroupResult, grouping: Grouping) -> dict[str, Any]:
    least = result.outcomes.min_group_size
    retention = None
    if "retention" not in result.unavailable:
        rates = result.retention(by=grouping.by)
        retention = stored_table(rates, grouping, least) | {"p_value": rates.attrs["p_value"]}
    sizes = stored_table(result.distribution(by=grouping.by), grouping, least)
    return {"by": grouping.by, **sizes, "retention": retention}


def _exposure(result: GroupResult, model: str) -> dict[str, Any]:
    population, served = result.outcomes.population, result.outcomes.utilities[model]
    item_groups = None
    if population.item_groups is not None:
        table = result.item_exposure(model)
        rows = table.to_dict("index")
        unknown = rows.pop(UNKNOWN, None)
        item_groups = {"by": population.item_groups.column, "groups": rows, "unknown": unknown}
    return {
        "model": model,
        **concentration(served, population),
        "lorenz": lorenz_curve(served, population),
        "item_groups": item_groups,
    }


def _run(result: GroupResult, control: ProfileControl | None) -> dict[str, Any]:
    origin, pairs = result.outcomes.origin, None
    if result.protocol == "u1r":
        per_user = np.bincount(result.outcomes.utilities[result.models[0]].trial_user)
        users = np.bincount(np.minimum(per_user, MOST_PAIRS_LISTED))
        pairs = [{"pairs": count, "users": users[count]} for count in range(1, len(users))]
    return {
        "models": result.models,
        "users": origin.users,
        "settings": origin.settings,
        "seed": result.outcomes.seed,
        "notes": origin.notes,
        "fingerprint": origin.fingerprint,
        "counts": origin.left_out,
        "unavailable": result.unavailable,
        "profile_control": control
        and _profile_control(control, result.outcomes.publishable(result.models[0])),
        "pairs_per_user": pairs,
    }


def _profile_control(control: ProfileControl, included: BoolArray) -> dict[str, Any]:
    users = pd.DataFrame({"size": control.size, "utility": control.utility})[included].dropna()
    bins = users.groupby(pd.qcut(users["size"], PROFILE_BINS, labels=False, duplicates="drop"))
    line = {name: getattr(control, name) for name in ("intercept", "slope", "r_squared", "p_value")}
    points = bins.mean().assign(users=bins.size())
    return line | {"points": points[points["users"] >= FEWEST_NAMED].to_dict("records")}
