"""A repair's lifts, cost and trade-off on the held-out users, as `results.json` holds them."""

from dataclasses import replace
from typing import Any, TypedDict

from sirea_audit.groups import GroupResult
from sirea_audit.repairs.result import REPAIRED, RepairResult, is_lifted, relative_changes, worst_value
from sirea_audit.stats import Estimate
from sirea_audit.stored import Count, Placed, Real, StoredEstimate

#: What the lifts are multiplied by, beside 0 and 1.
_OTHER_STRENGTHS = (0.25, 0.5, 0.75)
MOST_GROUPS = 7
MOST_LIFTS = 30


class StoredLift(TypedDict):
    category: str
    amount: Real
    by: list[str]
    group: str | None
    fades_at: Real | None


class TradeOffRule(TypedDict):
    name: str
    threshold: Real


class TradeOffPoint(TypedDict):
    """`values` has one for each rule. `changes` are the metric's, for everyone and then by group."""

    strength: Real
    values: list[StoredEstimate | None]
    changes: dict[str, StoredEstimate]


class RepairRecord(Placed):
    """`flip_overlap` is by the attributes that the repair reads. `lifts` has the largest of `lift_count`."""

    model: str
    metric: str
    basis: str
    depth: Count
    fitted_users: Count
    held_out_users: Count
    cost: StoredEstimate
    flip_overlap: dict[str, StoredEstimate]
    lift_count: Count
    lifts: list[StoredLift]
    rules: list[TradeOffRule]
    trade_off: list[TradeOffPoint]


def repair_record(result: RepairResult) -> dict[str, Any]:
    holdout, repair = result.holdout, result.repair
    audits = {0.0: (result.audit, holdout.name), 1.0: (result.audit, REPAIRED)}
    if repair.lifts:
        weaker = {}
        for strength in _OTHER_STRENGTHS:
            lifts = tuple(replace(lift, amount=strength * lift.amount) for lift in repair.lifts)
            weaker[f"{REPAIRED} × {strength}"] = holdout.applied(replace(repair, lifts=lifts))
        audit = holdout.audit({**weaker, **holdout.models})
        audits |= {strength: (audit, name) for strength, name in zip(_OTHER_STRENGTHS, weaker, strict=True)}
    checked = [
        (rule, check)
        for rule, check in zip(result.rules, result.checks, strict=False)
        if rule.max_drop is None
    ]
    checked.sort(key=lambda pair: not is_lifted(pair[0]))
    by = next((check.by[0] for _, check in checked if check.by[0]), None)
    return {
        "model": holdout.name,
        "metric": result.audit.outcomes.outcome.name,
        "basis": repair.basis,
        "depth": repair.depth,
        "fitted_users": holdout.fitted_users,
        "held_out_users": result.audit.outcomes.origin.users,
        "cost": result.cost,
        "flip_overlap": result.flip_overlap,
        "lift_count": len(repair.lifts),
        "lifts": sorted(repair.lifts, key=lambda lift: -lift.amount)[:MOST_LIFTS],
        "rules": [
            {
                "name": check.name.replace(f" of {REPAIRED}", "", 1),
                "threshold": rule.at_least or rule.at_most or 0,
            }
            for rule, check in checked
        ],
        "trade_off": [
            {
                "strength": strength,
                "values": [worst_value(rule, audit, name) for rule, _ in checked],
                "changes": _changes(audit, name, holdout.name, by),
            }
            for strength, (audit, name) in sorted(audits.items())
        ],
    }


def _changes(audit: GroupResult, model: str, before: str, by: tuple[str, ...] | None) -> dict[str, Estimate]:
    """For everyone, and for the largest groups of the first rule that has any, or else of the audit."""
    outcomes = audit.outcomes
    changes = {"everyone": relative_changes(outcomes, model, before, outcomes.everyone).at(0)}
    for grouping in [outcomes.grouping(by)] if by else outcomes.groupings[:1]:
        comparison, intervals = (
            outcomes.compare(before, grouping),
            relative_changes(outcomes, model, before, grouping),
        )
        largest = sorted(comparison.large_rows.tolist(), key=lambda row: -comparison.rows[row].users)
        changes |= {
            f"{grouping} {grouping.names[row]}": intervals.at(row) for row in sorted(largest[:MOST_GROUPS])
        }
    return changes
