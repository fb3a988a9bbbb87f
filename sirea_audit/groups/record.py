"""A group audit as plain data for `results.json`: no user ids, and no part that grows with the users."""

from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.core.comparison import Comparison
from sirea_audit.core.grouping import Grouping
from sirea_audit.estimate import Estimate
from sirea_audit.groups.exposure import exposure, lorenz_curve
from sirea_audit.groups.result import GroupResult
from sirea_audit.runtime.files import to_jsonable

PROFILE_BINS = 20
MOST_PAIRS_LISTED = 30


def group_records(result: GroupResult) -> dict[str, list[dict[str, Any]]]:
    """Records by section. Each has `dataset`, `metric`, `protocol` and `anchor`.

    An *estimate* is `{estimate, lower, upper}`. Any number is null where the data give none. A *table* is
    `{groups: {name: row}, unknown: row or null}`, with the groups in their natural order; `unknown` is
    those whose attribute is missing. An intersection's groups are named like "F × 25-34".

    `group_audits` has one record a model and grouping (the paper's Figures 3, 4, 7 and 9). It is a table
    whose rows are an estimate with `members` (in the data), `users` (tested), `mrr`, `coverage` (the share
    who got a list), `too_small` and, under U1R, `pairs` and both averagings: `by_pair`, which is the
    estimate, and `by_user`. Also:

    - `model`; `by`, a list of attributes; `settings`, with `discount`, `gain` and the protocol's sizes.
    - `overall`: an estimate with `users`, `coverage` and, under U1R, `pairs`, `by_pair` and `by_user`.
    - `missing_attribute`: how many tested users are in no group.
    - `gap`: an estimate, from the `worst` group to the `best`; `ratio` is worst over best. It has no
      interval while `too_small` names a group below `min_group_size`; `gap_among_large` leaves those out.
    - `p_value` (Kruskal-Wallis), `p_adjusted` (Bonferroni, over the audit) and `effect_size` (ε²).
    - `mrr` (Figures 11 and 12) and `corrected` (Figure 6, or null): tables of estimates with `users`,
      and their own `gap` and `p_value`.
    - `popularity`, or null: a table of estimates of the recommended items' popularity, with `profile`
      (that of the group's own items) and `long_tail_share`.
    - `rating_unfairness`, or null: a table of `value`, `absolute`, `underestimation`, `overestimation`
      and `items`, for each group against the rest.
    - `repeats`: `{gap, p_value}` for each split by itself; empty for a single split.

    `group_populations` has one record a grouping (Figures 1 and 2): `by`, and a table of `users`, `share`,
    `interactions` and `median_items`. Its `retention` (Figure 10) is null, or a table of estimates with
    `users` and `returned`, and a `p_value`.

    `group_exposure` has one record a model: `model`, `list_length`, `items`, `gini`, `coverage`,
    `long_tail_share`, and `lorenz`, the share of exposure at 0%, 5%, ... 100% of the items. Its
    `item_groups` is null, or `by` with a table of `items`, `catalogue_share`, `exposure_share`,
    `coverage` and `gini`.

    `group_runs` has one record: `models`, `users`, `settings`, `seed`, `notes`, `counts` (left out, by
    reason), `unavailable` (view: why), and these two, which may be null:

    - `profile_control` (Figure 5): `intercept`, `slope`, `r_squared` and `p_value` of sqrt(utility) on
      log10(size), and `points`: `{size, utility, users}`, means over up to 20 bins of profile size.
    - `pairs_per_user` (Figure 8a): `{pairs, users}` for each count; the last is 30 or more.
    """
    evidence = result._evidence
    sections = {
        "group_audits": [_audit(result, model, grouping) for model, grouping in result._comparisons],
        "group_populations": [_population(result, grouping) for grouping in evidence.groupings],
        "group_exposure": [_exposure(result, model) for model in result.models],
        "group_runs": [_run(result)],
    }
    common = {name: getattr(result, name) for name in ("dataset", "metric", "protocol", "anchor")}
    return {name: [to_jsonable(common | record) for record in records] for name, records in sections.items()}


def _table(frame: pd.DataFrame, names: tuple[str, ...]) -> dict[str, Any]:
    rows = frame.to_dict("records")
    return {"groups": dict(zip(names, rows, strict=False)), "unknown": next(iter(rows[len(names) :]), None)}


def _gap(gap: Estimate | None) -> dict[str, Any]:
    return (gap or Estimate(float("nan"))).to_dict()


def _brief(comparison: Comparison) -> dict[str, Any]:
    unknown = comparison.unknown
    return {
        "groups": {name: {"users": g.users, **g.mean.to_dict()} for name, g in comparison.groups.items()},
        "unknown": {"users": unknown.users, **unknown.mean.to_dict()} if unknown.members else None,
        "gap": _gap(comparison.gap),
        "p_value": comparison.p_value,
    }


def _audit(result: GroupResult, model: str, grouping: Grouping) -> dict[str, Any]:
    evidence, served, by = result._evidence, result._served(model), grouping.by
    comparison, unavailable = result._comparison(model, grouping), result.unavailable
    overall = {"users": len(evidence.tested), **result.overall(model).to_dict()}
    overall["coverage"] = np.nanmean(served.coverage)
    if result.protocol == "u1r":
        overall |= {
            "pairs": len(served.trial_user),
            "by_pair": result.overall(model).to_dict(),
            "by_user": result._by_user(model).to_dict(),
        }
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
        "gap": _gap(comparison.gap),
        "gap_among_large": _gap(comparison.gap_among_large),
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
            {"gap": _gap(one.gap), "p_value": one.p_value} for one in result._repeats(model, grouping)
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
    groups = population.item_groups
    return {
        "model": model,
        **exposure(served, population),
        "lorenz": lorenz_curve(served, population),
        "item_groups": groups and {"by": groups.column, **_table(result.item_exposure(model), groups.names)},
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
