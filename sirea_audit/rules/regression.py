"""Comparing a model with another in the same run, or with a stored baseline, on any measure."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sirea_audit.core.kinds import audit_of
from sirea_audit.doubts import Doubt, void
from sirea_audit.errors import InputError
from sirea_audit.measures.spec import Measure
from sirea_audit.outcomes.activity import rests_on_the_active
from sirea_audit.rules.baseline import Baseline, Entry
from sirea_audit.rules.check import Check
from sirea_audit.rules.judging import Claim, doubts_about, judge, measurements_of, threshold_doubts
from sirea_audit.rules.policy import Policy
from sirea_audit.runtime.files import PathLike
from sirea_audit.verdicts import MINIMUM_USERS

#: Doubts under which no worsening could show.
_BLIND = ("out_of_reach", "noise_hides_harm", "few_reached", "training_items_listed")
#: Harms that the figure hides. They are a regression only if they are new, which a baseline cannot tell.
_HIDDEN = ("group_far_below", "ungrouped_served_worse")


def check_regression(
    result: object,
    model: str,
    *,
    max_drop: float,
    against: str | None = None,
    baseline: PathLike | None = None,
    measure: str | None = None,
    policy: Policy | None = None,
    **options: Any,
) -> Check:
    audit, reference, claims = audit_of(result), against or model, []
    policy, compared = policy or Policy(), audit.description.measure(measure)
    named = reference if baseline is None else "the baseline" + f" of {reference}" * (reference != model)
    drop = _drop_in(compared, named)
    threshold = replace(drop, low=0).require("the largest drop", max_drop)
    if baseline is None and reference == model:
        raise InputError(
            f"there is nothing to compare {model!r} with. Name another model with against=, or a file with "
            "baseline= (sirea.baseline is the one given by --sirea-baseline)."
        )
    stored = None if baseline is None else Baseline.load(baseline)
    rivals = (
        {} if stored else {each.by: each for each in measurements_of(audit, reference, compared, **options)}
    )
    for now in measurements_of(audit, model, compared, **options):
        doubts, change, by_user, before = doubts_about(audit, now, None, policy), None, None, None
        if stored is None:
            # The reference may well be a model that reads no attribute.
            doubts += doubts_about(
                audit, rivals[now.by], None, replace(policy, ignore=policy.ignore | {"invariant"})
            )
            rival, before = rivals[now.by], rivals[now.by].value
            if now.basis and rival.basis:
                change = now.basis.worsening(rival.basis, threshold)
            else:
                change, by_user = audit.worsening(now, rival), audit.worsening_by_user(now, rival)
        elif (entry := Entry.of(audit.description, now)) is not None:
            earlier = stored.require(replace(entry, model=reference), compared)
            change, before = entry.worsening(earlier, compared), earlier.value
            by_user = entry.worsening_by_user(earlier, compared)
            doubts += policy.applied(_mixed_up(entry, earlier))
            if earlier.users < MINIMUM_USERS or before.upper is None:
                where = " in one of its groups" if now.by else f": {earlier.users}"
                seen = f"The baseline rests on too few users{where}."
                doubts += policy.applied([void("thin_baseline", seen, "Save a baseline from more users.")])
        if before is not None and threshold > 0:
            # The check fails beyond this level, which the evidence must be able to reach.
            level = before.estimate + compared.sign * threshold
            at_level = doubts_about(audit, now, level, policy)
            if compared.worst is not None and compared.sign * level >= compared.sign * compared.worst:
                already = f"The {compared.name} of {named} is already {before.estimate:.3f}"
                seen = f"{already}, so none could be {threshold:g} worse."
                at_level += policy.applied(
                    [Doubt("out_of_reach", seen, "Hold the model to a threshold instead.", blocks=True)]
                )
            doubts += [doubt for doubt in at_level if doubt.code in _BLIND]
            if hidden := [doubt for doubt in at_level if doubt.code in _HIDDEN]:
                if stored is None:
                    old = {doubt.code for doubt in doubts_about(audit, rivals[now.by], level, policy)}
                    doubts += [doubt for doubt in hidden if doubt.code not in old]
                else:
                    doubts += policy.applied(replace(doubt, blocks=False) for doubt in hidden)
        doubts += policy.applied(threshold_doubts(drop, threshold))
        doubts += policy.applied(rests_on_the_active(drop, threshold, change, by_user, model))
        aside = f"; from {before.estimate:.3f} to {now.value.estimate:.3f}" if before and now.value else ""
        claims.append(
            Claim(
                replace(now, against=None if stored else reference),
                change,
                list(dict.fromkeys(doubts)),
                aside,
            )
        )
    return replace(
        judge(audit, drop, threshold, claims), baseline=stored.path.resolve().name if stored else None
    )


def _mixed_up(now: Entry, earlier: Entry) -> Iterator[Doubt]:
    if now.sources and earlier.sources and now.sources[0] != earlier.sources[0]:
        yield Doubt(
            "unnamed_attribute",
            f"The flipped attribute has no name, and the baseline is of {earlier.sources[0]}, not "
            f"{now.sources[0]}, so it may be of another attribute.",
            "Name it with --attribute (attribute=), here and when saving the baseline.",
            # Other groups, or a figure that has since been written over, are more than a renamed file.
            blocks=now.sources[0] in earlier.sources
            or all(e.sources[0].startswith("the groups") for e in (now, earlier)),
        )


def _drop_in(measure: Measure, reference: str) -> Measure:
    span = None if measure.low is None or measure.high is None else measure.high - measure.low
    return Measure(
        measure.key,
        f"{'drop' if measure.better == 'high' else 'rise'} in {measure.name}",
        "low",
        low=span and -span,
        high=span,
        lenient=span and span / 2,
        unit=measure.unit,
        check=f"{measure.check or measure.name} regression",
        passes=f"stays within the allowed change from {reference}",
        fails=f"is less fair than {reference}",
    )
