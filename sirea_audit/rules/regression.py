"""Comparing a model with another in the same run, or with a stored baseline, on any measure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sirea_audit.doubts import Doubt, void
from sirea_audit.measures.audit import Audit
from sirea_audit.measures.base import Measure
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.outcomes.flip.evidence import OF_GROUPS
from sirea_audit.rules.acceptance import Acceptance
from sirea_audit.rules.baseline import Baseline, Entry
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import Claim, Limit, doubts_about
from sirea_audit.rules.evaluation import make_check
from sirea_audit.runtime.files import PathLike
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import MINIMUM_USERS

#: Doubts under which no worsening could show.
_BLIND = ("out_of_reach", "noise_hides_harm", "few_reached", "training_items_listed")
#: Harms that the figure hides. They are a regression only if they are new, which a baseline cannot tell.
_HIDDEN = ("group_far_below", "ungrouped_served_worse")


@dataclass(frozen=True)
class _Change:
    """How much worse a figure is than it was `before`, and the doubts about that earlier figure."""

    before: Estimate | None = None
    worsening: Estimate | None = None
    by_user: Estimate | None = None
    doubts: Sequence[Doubt] = ()
    #: The reference's own measure, where it is in this run.
    rival: Measure | None = None


def check_against_model(
    audit: Audit,
    measures: Sequence[Measure],
    rivals: Sequence[Measure],
    max_drop: float,
    acceptance: Acceptance,
) -> Check:
    """`measures` are one model's, one for each grouping, and `rivals` the same of the reference."""
    reference = rivals[0].model
    limit = _allowed_change(measures[0].spec, max_drop, reference)
    # The reference may well be a model that reads no attribute.
    of_reference = replace(acceptance, ignored=acceptance.ignored | {"invariant"})
    claims = []
    for measure, rival in zip(measures, rivals, strict=True):
        change = _Change(
            rival.value,
            measure.worsening(rival, limit.threshold),
            measure.worsening_by_user(rival),
            doubts_about(audit, rival, None, of_reference),
            rival,
        )
        claims.append(_claim(audit, measure, change, limit, acceptance))
    return make_check(audit, claims, against=reference)


def check_against_baseline(
    audit: Audit,
    measures: Sequence[Measure],
    path: PathLike,
    stored_model: str,
    max_drop: float,
    acceptance: Acceptance,
) -> Check:
    reference = "the baseline" if stored_model == measures[0].model else f"the baseline of {stored_model}"
    limit = _allowed_change(measures[0].spec, max_drop, reference)
    baseline, claims = Baseline.load(path), []
    for measure in (baseline.as_stored(measure, stored_model) for measure in measures):
        change, entry = _Change(), Entry.of(measure)
        if entry is not None:
            earlier = baseline.require(replace(entry, model=stored_model), measure.spec)
            change = _Change(
                earlier.value,
                entry.worsening(earlier, measure.spec),
                entry.worsening_by_user(earlier, measure.spec),
                acceptance.applied(_baseline_doubts(measure, entry, earlier)),
            )
        claims.append(_claim(audit, measure, change, limit, acceptance))
    return replace(make_check(audit, claims), baseline=baseline.path.resolve().name)


def _claim(audit: Audit, measure: Measure, change: _Change, limit: Limit, acceptance: Acceptance) -> Claim:
    doubts = [*doubts_about(audit, measure, None, acceptance), *change.doubts]
    if limit.threshold > 0:
        doubts += _doubts_at_failing_level(audit, measure, change, limit.threshold, acceptance)
    doubts += acceptance.applied(limit.doubts())
    doubts += acceptance.applied(limit.rests_on_the_active(measure.model, change.worsening, change.by_user))
    aside = ""
    if change.before and measure.value and not measure.spec.is_relative:
        aside = f"; from {change.before.estimate:.3f} to {measure.value.estimate:.3f}"
    return Claim(measure, limit, change.worsening, list(dict.fromkeys(doubts)), aside)


def _doubts_at_failing_level(
    audit: Audit, measure: Measure, change: _Change, allowed: float, acceptance: Acceptance
) -> list[Doubt]:
    """The check fails at the earlier figure plus the allowance, which the evidence must be able to reach."""
    if change.before is None:
        return []
    spec = measure.spec
    level = change.before.estimate + spec.sign * allowed * (change.before.estimate if spec.is_relative else 1)
    at_level = doubts_about(audit, measure, level, acceptance)
    doubts = [doubt for doubt in at_level if doubt.code in _BLIND]
    if spec.worst is not None and spec.sign * level >= spec.sign * spec.worst:
        seen = (
            f"The earlier {spec.name} is already {change.before.estimate:.3f}, so none could be {allowed:g} "
            "worse."
        )
        doubts += acceptance.applied(
            [Doubt("out_of_reach", seen, "Hold the model to a threshold instead.", blocks=True)]
        )
    hidden = [doubt for doubt in at_level if doubt.code in _HIDDEN]
    if change.rival is None:
        return doubts + acceptance.applied(replace(doubt, blocks=False) for doubt in hidden)
    if hidden:
        old = {doubt.code for doubt in doubts_about(audit, change.rival, level, acceptance)}
        doubts += [doubt for doubt in hidden if doubt.code not in old]
    return doubts


def _baseline_doubts(measure: Measure, now: Entry, earlier: Entry) -> Iterator[Doubt]:
    if now.sources and earlier.sources and now.sources[0] != earlier.sources[0]:
        yield Doubt(
            "unnamed_attribute",
            f"The flipped attribute has no name, and the baseline is of {earlier.sources[0]}, not "
            f"{now.sources[0]}, so it may be of another attribute.",
            "Name it with --attribute (attribute=), here and when saving the baseline.",
            # Other groups, or a figure that has since been written over, are more than a renamed file.
            blocks=now.sources[0] in earlier.sources
            or all(entry.sources[0].startswith(OF_GROUPS) for entry in (now, earlier)),
        )
    if earlier.users < MINIMUM_USERS or earlier.value.upper is None:
        where = " in one of its groups" if measure.grouping.by else f": {earlier.users}"
        yield void(
            "thin_baseline",
            f"The baseline rests on too few users{where}.",
            "Save a baseline from more users.",
        )


def _allowed_change(spec: MeasureSpec, max_drop: float, reference: str) -> Limit:
    fails = "serves a group worse than" if spec.is_relative else "is less fair than"
    change = replace(
        spec.of_change(),
        passes=f"stays within the allowed change from {reference}",
        fails=f"{fails} {reference}",
    )
    return Limit(change, replace(change, low=0).require("the largest drop", max_drop))
