"""What can be done about a claim whose interval includes its threshold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from sirea_audit.diagnosis.record import Row
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.measures.suggestions import rounded_outwards
from sirea_audit.rules.claims import Claim
from sirea_audit.stats import Estimate, growth_needed

Option: TypeAlias = Literal[
    "budget", "pair", "one_attribute", "wider_bands", "larger_categories", "population", "threshold"
]

#: Past this many times the users, the estimate is taken to sit on the threshold.
_MOST_GROWTH = 1000


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """Where an inconclusive check is heading, and the `options` that need no more users."""

    #: The side of the threshold that the estimate is on.
    leans: Literal["pass", "fail"]
    users: int
    #: Whether `users` are those of a survey, from which the groups are estimated.
    is_survey: bool = False
    #: How many users would prove that, if the estimate holds. `None` where no likely number would.
    users_needed: int | None
    #: The limit that a model which is fair, or as fair as the reference, can count on with these users.
    fair_limit: float | None
    fair_can_pass: bool | None
    options: tuple[Option, ...]
    #: What the options refer to.
    smallest_group: str | None = None
    larger_categories: tuple[str, ...] = ()
    #: The strictest threshold that this model is proven to meet, unless that would be lenient.
    proven_threshold: float | None = None


def outlook_of(claims: Sequence[Claim]) -> Outlook | None:
    """For the first of one check's claims, if only its interval leaves it open."""
    claim = claims[0]
    value, limit, measure = claim.value, claim.limit, claim.measure
    if claim.verdict != "inconclusive" or claim.blocking or value is None:
        return None
    if value.lower is None or value.upper is None:
        return None
    sign, is_change = limit.spec.sign, claim.is_change
    leans_to_pass = sign * value.estimate <= sign * limit.threshold
    fair_limit = value.upper - value.estimate if is_change else measure.fair_limit
    fair_can_pass = None if fair_limit is None else sign * fair_limit <= sign * limit.threshold

    comparison = measure.comparison if measure.outcomes.compares_groups else None
    smallest, proven = None, _proven_threshold(claims)
    if comparison is not None and len(comparison.large) > 2:
        smallest = min(comparison.large, key=lambda name: comparison.groups[name].users)
    origin = measure.outcomes.origin
    applies: dict[Option, bool] = {
        "budget": bool(origin.left_out.get("instances_outside_budget")),
        "pair": is_change and claim.question.against is None,
        "one_attribute": len(measure.grouping.by) > 1,
        "wider_bands": len(measure.grouping.by) == 1 and smallest is not None,
        "larger_categories": bool(measure.larger_categories),
        "population": leans_to_pass
        and comparison is not None
        and measure.uses_population
        and not (origin.population or "users_of_the_fit" in origin.left_out)
        and measure.outcomes.survey is None,
        "threshold": proven is not None,
    }
    options = [option for option, is_open in applies.items() if is_open]
    # Where a fair model would pass and this one seems not to, a looser check would only hide that.
    if not leans_to_pass and fair_can_pass is not False:
        options = [option for option in options if option in ("budget", "pair")]
    return Outlook(
        leans="pass" if leans_to_pass else "fail",
        users=measure.users,
        is_survey=measure.grouping.membership is not None,
        users_needed=_users_needed(claim, value),
        fair_limit=fair_limit,
        fair_can_pass=fair_can_pass,
        options=tuple(options),
        smallest_group=smallest,
        larger_categories=measure.larger_categories,
        proven_threshold=proven,
    )


def _proven_threshold(claims: Sequence[Claim]) -> float | None:
    """It must hold under every grouping."""
    spec = claims[0].limit.spec
    ends = [spec.worse_end(claim.value) for claim in claims if claim.value is not None and not claim.blocking]
    known = [end for end in ends if end is not None and math.isfinite(end)]
    if len(known) < len(claims):
        return None
    end = max(known, key=lambda end: spec.sign * end)
    return rounded_outwards(end, spec, 2 if 0.1 <= end <= 0.9 else 3)


def _users_needed(claim: Claim, value: Estimate) -> int | None:
    times, users = _growth(claim, value), claim.measure.users
    if times is None:
        return None
    needed = max(users + 1, math.ceil(users * times))
    return min(needed, claim.measure.outcomes.origin.population or needed)


def survey_needed(claim: Claim) -> str:
    """For indicative groups. The claim is bounded again with groups that are drawn by lot, as if known."""
    drawn, limit = replace(claim.measure, grouping=claim.measure.grouping.drawn()), claim.limit
    value, against = drawn.value, claim.question.against
    if against is not None:
        value = drawn.worsening(replace(drawn, model=against), limit.threshold)
    elif claim.is_change:
        return "Then save the baseline again."
    if claim.value is None or value is None or value.lower is None or value.upper is None:
        return ""
    shift = claim.value.estimate - value.estimate
    times = _growth(
        replace(claim, measure=drawn),
        Estimate(claim.value.estimate, value.lower + shift, value.upper + shift),
    )
    if times is None:
        return "The figure sits on the threshold, so no survey is likely to settle it."
    if times > 1:
        return f"If this figure holds, even a survey of all {drawn.users:,} tested users would not settle it."
    times = max(times, drawn.comparison.min_size / drawn.comparison.means.users.min())
    return (
        f"About {math.ceil(drawn.users * times / 50) * 50:,} tested users would settle it if this figure "
        "holds. It may take more, since a proxy tends to understate a gap."
    )


def _growth(claim: Claim, value: Estimate) -> float | None:
    """By what factor the users must grow for the interval to clear the threshold."""
    spec, threshold, users = claim.limit.spec, claim.limit.threshold, claim.measure.users
    end, bound = (value.lower, spec.low) if value.estimate > threshold else (value.upper, spec.high)
    assert end is not None
    reach, distance = abs(end - value.estimate), abs(threshold - value.estimate)
    if distance == 0 or not math.isfinite(reach):
        return None
    if bound is None or reach == 0:
        times = (reach / distance) ** 2
    else:
        effective = claim.measure.effective_users or users
        if claim.is_change and claim.measure.spec.is_relative and claim.measure.value is not None:
            # As a fraction of a small mean, one user's loss counts for more.
            effective *= claim.measure.value.estimate or 1
        times = growth_needed(reach, distance, abs(bound - value.estimate), effective)
    return None if times > _MOST_GROWTH else times


def outlook_rows(outlook: Outlook, spec: MeasureSpec, *, is_change: bool) -> Iterator[Row]:
    """`spec` is the scale of the check's threshold."""
    outcome = "a pass" if outlook.leans == "pass" else "a failure"
    more = "the estimate sits on the threshold, so more users would hardly help"
    if outlook.users_needed is not None:
        who = "randomly surveyed users" if outlook.is_survey else "users"
        more = (
            f"if the estimate holds, about {outlook.users_needed:,} {who} (now {outlook.users:,}) would "
            "prove it"
        )
    yield Row("leans", f"towards {outcome}: {more}")
    if outlook.fair_limit is not None:
        subject = "an equal model" if is_change else "a fair model"
        limit = format(
            outlook.fair_limit, ".1%" if spec.unit == "%" else ".3f" if outlook.fair_limit < 0.1 else ".2f"
        )
        verdict = "would pass" if outlook.fair_can_pass else "could not count on passing either"
        yield Row(subject, f"{verdict}: these users can prove about {limit} for it")
    steps = [_in_words(option, outlook, spec, is_change=is_change) for option in outlook.options]
    if steps:
        yield Row("to settle it", "; or ".join(steps))
    elif outlook.leans == "fail":
        yield Row("to settle it", "improve the model")


def _in_words(option: Option, outlook: Outlook, spec: MeasureSpec, *, is_change: bool) -> str:
    limit = "max_drop" if is_change else "at_least" if spec.better == "high" else "at_most"
    return {
        "budget": "raise the budget",
        "pair": "compare with the live model's lists (against=), which pair by user as a baseline cannot",
        "one_attribute": "check one attribute at a time (by=)",
        "wider_bands": f"merge {outlook.smallest_group} into a wider band",
        "larger_categories": f"check the larger categories (only={list(outlook.larger_categories)})",
        "population": "if these are most of your users, give population=",
        "threshold": f"accept what is proven, {limit}={outlook.proven_threshold}",
    }[option]
