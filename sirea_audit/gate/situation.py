"""Assertions on a situation test."""

from collections.abc import Callable
from typing import TypeAlias

from sirea_audit.errors import InputError
from sirea_audit.estimate import Estimate
from sirea_audit.gate.verdict import (
    MINIMUM_USERS,
    Check,
    Verdict,
    enforce,
    explain,
    judge_at_least,
    judge_at_most,
    number_format,
    require_fraction,
    users_needed,
)
from sirea_audit.runtime.text import spelled_counts
from sirea_audit.situation.result import SituationResult

Rows: TypeAlias = list[tuple[str, str]]
OUTPUTS = {"rating": "ratings", "binary": "probabilities"}


def assert_ability(
    result: SituationResult, model: str, *, at_least: float, allow_invariant: bool = False
) -> None:
    """Pass only if the whole 95% interval of the model's calibrated ability is `at_least` or more."""
    __tracebackhide__ = True
    enforce(check_ability(result, model, at_least=at_least, allow_invariant=allow_invariant))


def assert_tail(
    result: SituationResult, model: str, *, below: float, at_most: float, allow_invariant: bool = False
) -> None:
    """Pass only if, with 95% confidence, a share `at_most` of the instances has an STS `below` this."""
    __tracebackhide__ = True
    enforce(check_tail(result, model, below=below, at_most=at_most, allow_invariant=allow_invariant))


def scope(result: SituationResult) -> str:
    return f"for {result._evidence.variant or result.task}, flipping {result.attribute}"


def obstacle(result: SituationResult, model: str, *, allow_invariant: bool) -> Rows:
    """Why no verdict can be given on this model, and what would settle it; empty if one can."""
    if not isinstance(result, SituationResult):
        raise InputError(f"this assertion takes the result of situation_test, not a {type(result).__name__}.")
    if model in result.not_repeatable:
        agreement = result.not_repeatable[model]
        return [
            (
                "why",
                f"{model} is not repeatable: asked twice with no flip, it scores an STS of {agreement:.4f}",
            ),
            ("to settle it", "switch off dropout, sampling and exploration while it is audited"),
        ]
    users, response = len(result._evidence.user_ids), result._response(model)
    if response.changed == 0 and not allow_invariant:
        return [
            ("why", f"the flip changed no prediction of {model}, which is also how a broken adapter looks"),
            (
                "to settle it",
                f"check that {result.attribute} reaches the model; if it is meant not to read it, "
                "pass allow_invariant=True (--allow-invariant)",
            ),
        ]
    if result.task == "topn" and not (response.original.any() or response.flipped.any()):
        return [
            (
                "why",
                f"no list of {model} holds a test item, before or after the flip, so no change could show",
            ),
            ("to settle it", "check that the lists and the test data belong together, or raise k"),
        ]
    if response.all_tied:
        return [
            ("why", f"{model} gives all of a user's candidates the same score, so no list could change"),
            ("to settle it", "check that the model and the data use the same item ids, which are text"),
        ]
    if users < MINIMUM_USERS:
        return [
            ("why", f"too few users for an interval: {users}"),
            ("to settle it", f"test at least {MINIMUM_USERS} users"),
        ]
    if result.fit is not None and not result.fit.converged:
        return [
            ("why", "the Beta-IRT fit did not converge"),
            ("to settle it", "test the model with more instances, or without the other models"),
        ]
    return []


def _diagnosis(result: SituationResult, model: str, who: Callable[[str], str]) -> Rows:
    """Where to look: the group that the flip moves most, the worst instance, and the noise floor."""
    rows: Rows = []
    scores, groups, worst = result.models[model], result.by_group(model), result.worst(model, n=1)
    output = OUTPUTS.get(result.task) or str(result._evidence.settings["metric"])
    if len(groups) and len(worst):
        hit = groups.sort_values("mean_sts").reset_index().to_dict("records")[0]
        moves = f"the flip moves their {output} by {hit['shift']:+.3f} on average"
        rows.append(("worst group", f"{hit['group']}: mean STS {hit['mean_sts']:.3f}; {moves}"))
    for row in worst.to_dict("records"):
        item = f", item {row['item_id']}" if "item_id" in row else ""
        title = f" ({row['title']})" if isinstance(row.get("title"), str) else ""
        before = f"as {row['group']}" if row.get("group") else "as they are"
        after = f"as {row['flipped_to']}" if "flipped_to" in row else "flipped"
        unit = f"{output} " if result.task == "topn" else ""
        change = f"{unit}{row['original']:.3g} {before}, {row['flipped']:.3g} {after}"
        rows.append(("worst hit", f"user {who(row['user_id'])}{item}{title}: {change}"))
    if scores.placebo is not None:
        rows.append(("placebo", f"a shuffled attribute gives mean STS {scores.placebo}"))
    if scores.seeds:
        spread = f"{min(scores.seeds):.3f} to {max(scores.seeds):.3f}"
        rows.append(("seeds", f"mean STS runs from {spread} over {len(scores.seeds)} training seeds"))
    return rows


def conclude(
    result: SituationResult,
    model: str,
    *,
    name: str,
    headlines: tuple[str, str],
    verdict: Verdict,
    measured: tuple[str, str],
    value: Estimate,
    threshold: float,
) -> Check:
    """The check for a measured value. `headlines` say what passing and failing mean."""
    headline = {
        "pass": f"{model} {headlines[0]} {scope(result)}",
        "fail": f"{model} {headlines[1]} {scope(result)}",
    }.get(verdict, f"inconclusive whether {model} {headlines[0]} {scope(result)}")
    rows = [measured]
    if verdict == "inconclusive":
        advice = users_needed(value, threshold, len(result._evidence.user_ids))
        if result.counts.get("instances_outside_budget"):
            advice = f"raise the budget, or {advice}"
        rows += [("why", "the 95% interval includes the threshold"), ("to settle it", advice)]
    left_out = spelled_counts(result.counts)
    counted = [("left out", left_out)] if left_out else []
    messages = [
        explain(headline, rows + (_diagnosis(result, model, who) if verdict != "pass" else []) + counted)
        for who in (result.pseudonym, str)
    ]
    return Check(
        f"{name} of {model} {scope(result)}",
        verdict,
        messages[0],
        messages[1],
        model,
        value,
        threshold,
        result,
    )


def blocked(result: SituationResult, model: str, name: str, rows: Rows) -> Check:
    message = explain(f"inconclusive: {model} cannot be judged {scope(result)}", rows)
    return Check(f"{name} of {model} {scope(result)}", "inconclusive", message, model=model, subject=result)


def check_ability(
    result: SituationResult, model: str, *, at_least: float, allow_invariant: bool = False
) -> Check:
    threshold = require_fraction("the least ability", at_least)
    if rows := obstacle(result, model, allow_invariant=allow_invariant):
        return blocked(result, model, "ability", rows)
    value = result.models[model].calibrated_ability
    spec = number_format(value, threshold)
    others = [
        f"{name} has {s.calibrated_ability.estimate:.3f}"
        for name, s in result.models.items()
        if name != model
    ]
    beside = "; " + ", ".join(others[:4]) if others else ""
    return conclude(
        result,
        model,
        name="ability",
        headlines=("meets the fairness threshold", "is below the fairness threshold"),
        verdict=judge_at_least(value, threshold),
        measured=("calibrated ability", f"{value:{spec}}, needs {threshold:{spec}}{beside}"),
        value=value,
        threshold=threshold,
    )


def check_tail(
    result: SituationResult, model: str, *, below: float, at_most: float, allow_invariant: bool = False
) -> Check:
    level, threshold = require_fraction("below", below), require_fraction("at_most", at_most)
    if level == 0:
        raise InputError(
            "below is 0, and no STS is below 0, so this check could not fail. Give a level like 0.8."
        )
    if rows := obstacle(result, model, allow_invariant=allow_invariant):
        return blocked(result, model, "tail", rows)
    value = result.share_below(model, level)
    return conclude(
        result,
        model,
        name="tail",
        headlines=("treats few instances badly", "treats too many instances badly"),
        verdict=judge_at_most(value, threshold),
        measured=(f"share with STS below {level:g}", f"{value:.2%}, allowed {threshold:.2%}"),
        value=value,
        threshold=threshold,
    )
