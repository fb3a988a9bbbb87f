"""`repair`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sirea_audit.arrays import BoolArray
from sirea_audit.data.dataset import Dataset, require_dataset
from sirea_audit.data.estimated import known_only
from sirea_audit.errors import InputError, require_count
from sirea_audit.groups import GroupResult, group_audit
from sirea_audit.measures.spec import FRACTION
from sirea_audit.models.lists import with_lists_loaded
from sirea_audit.outcomes.grouping import groupings
from sirea_audit.outcomes.lists.rankings import is_trainer
from sirea_audit.outcomes.shown import rank_weights
from sirea_audit.repairs.candidates import candidates_of
from sirea_audit.repairs.demands import Demand, Demands
from sirea_audit.repairs.fit import fit_lifts
from sirea_audit.repairs.lifts import LiftTable
from sirea_audit.repairs.result import REPAIRED, Holdout, RepairResult, is_lifted, verified
from sirea_audit.repairs.serving import DEPTH
from sirea_audit.repairs.stored import Repair
from sirea_audit.rules.rule import Rule
from sirea_audit.runtime import journal

#: Half of the tested users fit the lifts, up to this many. More would change them little.
MOST_FITTED = 20_000
#: By default every group must keep four fifths of its metric, as in the four-fifths rule.
MAX_LOSS = 0.2
#: Options of an audit. A part of the users is not the population, and lifted scores are no ratings.
NOT_FOR_REPAIRS = ("population", "predicts_ratings")


def repair(
    model: Any,
    data: Dataset,
    *,
    rules: Sequence[Rule],
    reads: Collection[str] = (),
    max_loss: float = MAX_LOSS,
    name: str = "original",
    others: Mapping[str, Any] | None = None,
    strict: bool = False,
    seed: int = 0,
    **options: Any,
) -> RepairResult:
    """Lift the categories or providers that a model shows too little, and check the result on other users.

    Args:
        model: A model, or its saved lists. Those must run well past the metric's k, to have something to
            lift.
        data: The interactions, the users and the items.
        rules: What the repaired model must meet. Lifts are fitted to thresholds on "exposure" and
            "provider_exposure". Any other rule of a group audit is only checked.
        reads: The attributes that the repaired model may read, which the law may forbid. With none, a
            category is lifted in every list that has little of it.
        max_loss: The fraction of its metric that any group may lose to the lifts. It is checked as a last
            rule, on "utility".
        name: What the report, and a rule's `against`, call the model as it is.
        others: Further models that a rule's `against` names.
        strict: Make every doubt block its check.
        seed: The seed of the split of the users.
        **options: As for `group_audit`, such as `item_groups`, `providers` and `metric`. The default of `by`
            is the attributes that the rules name.

    Examples:
        >>> from sirea_audit import Rule
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> thriller = data.items.set_index("item_id")["genres"] == "thriller"
        >>> def model(pairs):
        ...     withheld = pairs["item_id"].map(thriller) & (pairs["gender"] == "F")
        ...     return pairs["item_id"].map(means) - 5 * withheld
        >>> rule = Rule("exposure", at_least=0.7, by="gender", reference="parity", only=["thriller"])
        >>> repair(model, data, rules=[rule], item_groups="genres", reads=["gender"]).verdict
        'pass'
    """
    require_dataset(data)
    if not isinstance(rules, list | tuple) or not rules or not all(isinstance(rule, Rule) for rule in rules):
        raise InputError("rules must be a list of at least one Rule, as in [Rule('exposure', at_least=0.8)].")
    if REPAIRED in (name, *(others or ())) or name in (others or ()):
        raise InputError(f"the model, the others and {REPAIRED!r} need different names. Rename one.")
    max_loss = FRACTION.require("max_loss", max_loss)
    options = _audit_options(options, rules)
    models, data = with_lists_loaded({**(others or {}), name: model}, data)
    model = models[name].train(data) if is_trainer(name, models[name], "given") else models[name]
    attributes = [grouping.by[0] for read in _names(reads) for grouping in groupings(data.users, read)]

    fitting = _fitting_users(data, options["by"], require_count("seed", seed, least=0))
    audit = group_audit({name: model}, _testing(data, fitting), **options)
    held_out = _testing(data, ~fitting)
    fit = fit_repair(audit, model, data, rules, attributes, held_out=held_out.test["user_id"].nunique())
    holdout = Holdout(
        name, {**models, name: model}, held_out, options, strict or journal.is_strict(), int(fitting.sum())
    )
    return verified(fit.repair, rules, holdout, fit.unmet, max_loss)


@dataclass(frozen=True, eq=False)
class RepairFit:
    """`aims` has the share that each demand aimed at. `unmet` has the positions of the rules left unmet."""

    repair: Repair
    aims: Mapping[Demand, float]
    unmet: frozenset[int]


def fit_repair(
    audit: GroupResult,
    model: Any,
    data: Dataset,
    rules: Sequence[Rule],
    reads: Sequence[str],
    *,
    held_out: int,
) -> RepairFit:
    """The lifts for the one model of the audit, fitted on the users whom it tested."""
    [(name, column)] = audit.outcomes.models.items()
    assert column.lists is not None
    k = column.lists.items.shape[1]
    measures = [rule.measures(audit, name) for rule in rules]
    restricted = {
        exempt.category for of_rule in measures for measure in of_rule for exempt in measure.exemptions
    }
    reader = Demands(audit.outcomes.background, reads, restricted)
    by_rule = [
        [] if rule.at_least is None else list(reader.of(of_rule, rule.at_least))
        for rule, of_rule in zip(rules, measures, strict=True)
    ]
    demands = [demand for of_rule in by_rule for demand in of_rule]
    short = dict.fromkeys(demand.lift.category for demand in demands if demand.is_short)
    candidates = candidates_of(
        name,
        model,
        data,
        data.users[column.tested],
        k=k,
        depth=DEPTH * k if any(demand.lift.fades_at for demand in demands) else k,
        categories=[reader.items[label] for label in short],
    )
    if not demands or all(_is_proven(rule, audit, name) for rule in rules if is_lifted(rule)):
        return RepairFit(Repair(candidates.basis, k, k, (), {}), {}, frozenset())

    table = LiftTable(
        candidates.basis, k, k, tuple(dict.fromkeys(demand.lift for demand in demands)), reader.items
    )
    weights = rank_weights(np.arange(1, k + 1), audit.outcomes.attention)
    fitted = fit_lifts(
        table, demands, candidates, users=data.users, rows=column.tested, weights=weights, held_out=held_out
    )
    lifts = tuple(
        replace(lift, amount=float(amount))
        for lift, amount in zip(fitted.table.lifts, fitted.amounts, strict=True)
        if amount > 0
    )
    items = {lift.category: reader.items[lift.category] for lift in lifts}
    rule_of = np.repeat(np.arange(len(rules)), [len(of_rule) for of_rule in by_rule])
    return RepairFit(
        Repair(
            table.basis, k, fitted.table.depth, lifts, items, lists_seen_items=bool(candidates.seen.any())
        ),
        dict(zip(demands, fitted.aims.tolist(), strict=True)),
        frozenset(rule_of[~fitted.met & [demand.must_be_proven for demand in demands]].tolist()),
    )


def _is_proven(rule: Rule, audit: GroupResult, model: str) -> bool:
    """A model that passes as it is needs no lift, though it may lack the margin that a fit aims for."""
    threshold = rule.at_least or 0
    values = [measure.value_at(threshold) for measure in rule.measures(audit, model)]
    return all(value is not None and (value.lower or 0) >= threshold for value in values)


def _audit_options(options: Mapping[str, Any], rules: Sequence[Rule]) -> dict[str, Any]:
    if options.get("protocol", "given") != "given":
        raise InputError(
            "a repair is for one trained model, so it takes the data's own split. Leave protocol out."
        )
    known_only(options.get("by") or None, "a repair")
    by = options.get("by") or list(dict.fromkeys(name for rule in rules for name in _names(rule.by or ())))
    kept = {key: value for key, value in options.items() if key not in NOT_FOR_REPAIRS}
    return kept | {"by": by or None}


def _names(names: str | Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _fitting_users(data: Dataset, by: str | Sequence[str] | None, seed: int) -> BoolArray:
    """A random part of the tested users, with the same share of every group."""
    tested = np.flatnonzero(data.users["user_id"].isin(data.test["user_id"]))
    if len(tested) < 2:
        raise InputError("a repair needs test rows for many users, to fit on some and check on the others.")
    codes = [grouping.code[tested] for grouping in groupings(data.users, by)]
    order = tested[np.lexsort([np.random.default_rng(seed).random(len(tested)), *codes])]
    fitting = np.zeros(len(data.users), dtype=bool)
    fitting[
        order[np.linspace(0, len(order), min(len(order) // 2, MOST_FITTED), endpoint=False, dtype=int)]
    ] = True
    return fitting


def _testing(data: Dataset, users: BoolArray) -> Dataset:
    """The data with the test rows of these users alone, and the whole catalogue."""
    test = data.test[data.test["user_id"].isin(data.users["user_id"][users])]
    return replace(data, test=test.reset_index(drop=True), kept_items=tuple(data.catalogue))
