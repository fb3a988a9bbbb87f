"""A group audit as plain data for `results.json`: no user ids, and no part that grows with the users."""

from typing import Annotated, Any, Generic, Literal, NotRequired, TypedDict, TypeVar

import numpy as np
import pandas as pd
from msgspec import Meta

from sirea_audit.groups.exposure import exposure, lorenz_curve
from sirea_audit.groups.result import GroupResult
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import UNKNOWN, Grouping
from sirea_audit.report.records.types import Count, Figure, Placed, Real, StoredEstimate
from sirea_audit.stats import bounded_mean
from sirea_audit.stats.value import NO_ESTIMATE

PROFILE_BINS = 20
MOST_PAIRS_LISTED = 30

Row = TypeVar("Row")


class Table(TypedDict, Generic[Row]):
    """The groups in their natural order. `unknown` is those whose attribute is missing."""

    groups: dict[str, Row]
    unknown: Row | None


class Mean(StoredEstimate):
    users: NotRequired[Count]


class Overall(StoredEstimate):
    """`users` were tested, and `coverage` is the share of them who got a list."""

    users: Count
    coverage: Figure


class Utility(Mean):
    """`members` are in the data. Under U1R the estimate is over `pairs`, and `by_user` over users."""

    members: Count
    coverage: Figure
    too_small: bool
    pairs: NotRequired[Count]
    by_user: NotRequired[Figure]


class Tested(TypedDict):
    gap: StoredEstimate
    p_value: Figure


class Brief(Table[Mean], Tested): ...


class Popularity(Mean):
    profile: Figure
    long_tail_share: Figure


class RatingUnfairness(TypedDict):
    value: Figure
    absolute: Figure
    underestimation: Figure
    overestimation: Figure
    items: Count


class GroupRecord(Placed):
    dataset: str
    metric: str
    protocol: Literal["given", "users", "balanced", "u1r"]


class AuditRecord(GroupRecord, Table[Utility], Tested):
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
    popularity: Table[Popularity] | None
    rating_unfairness: Table[RatingUnfairness] | None
    repeats: list[Tested]


class Activity(TypedDict):
    users: Count
    share: Figure
    interactions: Count
    median_items: Figure


class Returned(Mean):
    returned: Count


class Retention(Table[Returned]):
    p_value: Figure


class PopulationRecord(GroupRecord, Table[Activity]):
    by: list[str]
    retention: Retention | None


class ItemGroup(TypedDict):
    items: Count
    catalogue_share: Figure
    exposure_share: Figure
    coverage: Figure


class ExposureRecord(GroupRecord):
    """`lorenz` is the share of exposure at 0%, 5%, ... 100% of the items."""

    model: str
    list_length: Count
    gini: Figure
    coverage: Figure
    long_tail_share: Figure
    lorenz: Annotated[list[Real], Meta(min_length=2)]
    item_groups: Table[ItemGroup] | None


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


class RunRecord(GroupRecord):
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


def group_records(result: GroupResult) -> dict[str, list[dict[str, Any]]]:
    evidence = result._evidence
    sections = {
        "group_audits": [_audit(result, model, grouping) for model, grouping in result._comparisons],
        "group_populations": [_population(result, grouping) for grouping in evidence.groupings],
        "group_exposure": [_exposure(result, model) for model in result.models],
        "group_runs": [_run(result)],
    }
    common = {name: getattr(result, name) for name in ("dataset", "metric", "protocol", "anchor")}
    return {name: [common | record for record in records] for name, records in sections.items()}


def _table(frame: pd.DataFrame, names: tuple[str, ...]) -> dict[str, Any]:
    rows = frame.to_dict("records")
    return {"groups": dict(zip(names, rows, strict=False)), "unknown": next(iter(rows[len(names) :]), None)}


def _brief(comparison: Comparison) -> dict[str, Any]:
    unknown = comparison.unknown
    return {
        "groups": {name: {"users": g.users, **g.mean.to_dict()} for name, g in comparison.groups.items()},
        "unknown": {"users": unknown.users, **unknown.mean.to_dict()} if unknown.members else None,
        "gap": comparison.gap or NO_ESTIMATE,
        "p_value": comparison.p_value,
    }


def _audit(result: GroupResult, model: str, grouping: Grouping) -> dict[str, Any]:
    evidence, served, by = result._evidence, result._served(model), grouping.by
    comparison, unavailable = result._comparison(model, grouping), result.unavailable
    overall = {"users": len(evidence.tested), **result.overall(model).to_dict()}
    overall["coverage"] = np.nanmean(served.coverage)
    if result.protocol == "u1r":
        overall |= {"pairs": len(served.trial_user), "by_pair": result.overall(model)}
        overall["by_user"] = bounded_mean(served.utility[evidence.tested])
    means = [group.mean.estimate for group in comparison.groups.values() if group.users]
    popularity = None if "popularity" in unavailable else result.popularity(model, by=by)
    unfairness = None if served.errors is None else result.rating_unfairness(model, by=by)
    return {
        "model": model,
        "by": by,
        "settings": evidence.settings,
        "overall": overall,
        "missing_attribute": comparison.unknown.users,
        **_table(result.by_group(model, by=by), grouping.names),
        "gap": comparison.gap or NO_ESTIMATE,
        "gap_among_large": comparison.gap_among_large or NO_ESTIMATE,
        "best": comparison.best,
        "worst": comparison.worst,
        "ratio": min(means) / max(means) if len(means) > 1 and max(means) > 0 else None,
        "too_small": comparison.too_small,
        "min_group_size": evidence.min_group_size,
        "p_value": comparison.p_value,
        "p_adjusted": result._adjusted(comparison.p_value),
        "effect_size": comparison.effect_size,
        "mrr": _brief(evidence.compare(grouping, served.reciprocal_rank)),
        "corrected": result._control and _brief(result._corrected(model, grouping)),
        "popularity": None if popularity is None else _table(popularity, grouping.names),
        "rating_unfairness": None if unfairness is None else _table(unfairness, grouping.names),
        "repeats": [
            {"gap": one.gap or NO_ESTIMATE, "p_value": one.p_value}
            for one in result._repeats(model, grouping)
        ],
    }


def _population(result: GroupResult, grouping: Grouping) -> dict[str, Any]:
    retention = None
    if "retention" not in result.unavailable:
        rates = result.retention(by=grouping.by)
        retention = _table(rates, grouping.names) | {"p_value": rates.attrs["p_value"]}
    sizes = _table(result.distribution(by=grouping.by), grouping.names)
    return {"by": grouping.by, **sizes, "retention": retention}


def _exposure(result: GroupResult, model: str) -> dict[str, Any]:
    population, served = result._evidence.population, result._served(model)
    item_groups = None
    if (groups := population.item_groups) is not None:
        table = result.item_exposure(model)
        names = tuple(table.index.drop(UNKNOWN, errors="ignore"))
        item_groups = {"by": groups.column, **_table(table, names)}
    return {
        "model": model,
        **exposure(served, population),
        "lorenz": lorenz_curve(served, population),
        "item_groups": item_groups,
    }


def _run(result: GroupResult) -> dict[str, Any]:
    evidence, pairs = result._evidence, None
    if result.protocol == "u1r":
        per_user = np.bincount(result._served(result.models[0]).trial_user)
        users = np.bincount(np.minimum(per_user, MOST_PAIRS_LISTED))
        pairs = [{"pairs": count, "users": users[count]} for count in range(1, len(users))]
    return {
        "models": result.models,
        "users": len(evidence.tested),
        "settings": evidence.settings,
        "seed": evidence.seed,
        "notes": evidence.notes,
        "fingerprint": evidence.fingerprint,
        "counts": evidence.counts,
        "unavailable": result.unavailable,
        "profile_control": _profile_control(result),
        "pairs_per_user": pairs,
    }


def _profile_control(result: GroupResult) -> dict[str, Any] | None:
    if (control := result._control) is None:
        return None
    users = pd.DataFrame({"size": control.size, "utility": control.utility}).dropna()
    bins = users.groupby(pd.qcut(users["size"], PROFILE_BINS, labels=False, duplicates="drop"))
    line = {name: getattr(control, name) for name in ("intercept", "slope", "r_squared", "p_value")}
    return line | {"points": bins.mean().assign(users=bins.size()).to_dict("records")}
