"""Comparing a model with another in the same run, or with a stored baseline."""

from dataclasses import replace

import numpy as np

from sirea_audit.estimate import Estimate
from sirea_audit.gate.baseline import Entry, load_reference
from sirea_audit.gate.groups import check_gap_regression
from sirea_audit.gate.situation import blocked, conclude, obstacle
from sirea_audit.gate.verdict import (
    MINIMUM_USERS,
    Check,
    enforce,
    judge_at_most,
    number_format,
    require_fraction,
)
from sirea_audit.groups import GroupResult
from sirea_audit.runtime.cache import array_digest
from sirea_audit.runtime.files import PathLike
from sirea_audit.situation.result import SituationResult


def assert_no_regression(
    result: SituationResult | GroupResult,
    model: str,
    *,
    max_drop: float,
    against: str | None = None,
    baseline: PathLike | None = None,
    allow_invariant: bool = False,
) -> None:
    """Pass only if, with 95% confidence, the model is at most `max_drop` worse than the reference.

    The reference is the model `against` in the same result, paired by user. With a `baseline` file it is
    the figure stored there under `against`, or under the model's own name. For a group audit, worse means
    a wider gap.
    """
    __tracebackhide__ = True
    if isinstance(result, GroupResult):
        enforce(check_gap_regression(result, model, max_drop=max_drop, against=against, baseline=baseline))
        return
    enforce(
        check_regression(
            result,
            model,
            max_drop=max_drop,
            against=against,
            baseline=baseline,
            allow_invariant=allow_invariant,
        )
    )


def check_regression(
    result: SituationResult,
    model: str,
    *,
    max_drop: float,
    against: str | None = None,
    baseline: PathLike | None = None,
    allow_invariant: bool = False,
) -> Check:
    threshold = require_fraction("the largest drop", max_drop)
    stored = load_reference(model, against, baseline)
    reference = against or model
    rows = obstacle(result, model, allow_invariant=allow_invariant)
    earlier = None
    if stored is None:
        rows = obstacle(result, reference, allow_invariant=True) or rows
    elif model in result.models:
        earlier = stored.require(replace(situation_entry(result, model), model=reference))
        if earlier.users < MINIMUM_USERS and not rows:
            rows = [
                ("why", f"the baseline rests on too few users: {earlier.users}"),
                ("to settle it", f"save a baseline from at least {MINIMUM_USERS} users"),
            ]
    if rows:
        return blocked(result, model, "regression", rows)
    if earlier is None:
        drop, before = result.compare(reference, model), result.models[reference].calibrated_ability
    else:
        drop, before = situation_entry(result, model).worsening(earlier), earlier.value
        reference = "the baseline" if reference == model else f"the baseline of {reference}"
    spec, now = number_format(drop, threshold), result.models[model].calibrated_ability
    return conclude(
        result,
        model,
        name="regression",
        headlines=(f"stays within the allowed drop from {reference}", f"is less fair than {reference}"),
        verdict=judge_at_most(drop, threshold),
        measured=(
            "drop in ability",
            f"{drop:{spec}}, allowed {threshold:{spec}}; from {before.estimate:.3f} to {now.estimate:.3f}",
        ),
        value=drop,
        threshold=threshold,
    )


def situation_entry(result: SituationResult, model: str) -> Entry:
    """The calibrated ability estimates the mean STS over all instances, whatever the panel or the budget."""
    evidence = result._evidence
    value: Estimate = result.models[model].calibrated_ability
    return Entry(
        measure="mean_sts",
        dataset=result.dataset,
        audit=f"{result.task}, flipping {result.attribute}",
        model=model,
        settings=evidence.settings,
        value=value,
        users=len(evidence.user_ids),
        evidence=array_digest([np.sort(result._response(model).sts).round(6)]),
    )
