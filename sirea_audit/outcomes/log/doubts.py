"""Where a log could not have shown a harm."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.reading.names import plain_name
from sirea_audit.doubts import LARGE_RATIO, Doubt, void
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.log.arms import Arm
from sirea_audit.stats import Means

#: A log that lacks the users who never click is suspected once this many, and this share, were due.
_SILENT_USERS, _SILENT_SHARE = 20, 0.02
_MISSING_SHARE = 0.1
#: No real rate of clicks is above this.
_MOST_CLICKED = 0.98
#: Above this rate, what a group misses can double and its rate fall by under a ninth.
_NEAR_CEILING = 0.9
#: One group misses grossly more than another if it misses twice as much, and this much more.
_SLIGHT_MISS = 0.005


def clicks_only(outcome: str, model: str, arm: Arm, where: str) -> Iterator[Doubt]:
    rates, impressions = arm.value[arm.tested], arm.rows[arm.tested]
    everything = "Log every impression, with 0 where nothing happened."
    silent = int(np.sum(rates == 0))
    if rates.min() == 1:
        seen = f"{outcome} is 1 for every row {where}, as in a log of clicks only, so no rates could differ."
        yield void("clicks_only", seen, everything, model)
    elif rates.mean() > _MOST_CLICKED and plain_name(outcome).removeprefix("is").startswith("click"):
        seen = f"{outcome} is 1 for {rates.mean():.1%} of the rows {where}, as in a log of little but clicks."
        yield Doubt("clicks_only", seen, everything, blocks=True, model=model)
    elif silent < len(rates) / 10 and arm.has_whole_outcomes:
        # Users who differ from each other only add to the number who never click.
        due = float(np.sum((1 - np.average(rates, weights=impressions)) ** impressions))
        if due >= max(_SILENT_USERS, _SILENT_SHARE * len(rates), 10 * silent):
            seen = (
                f"{silent:,} of the {len(rates):,} users {where} never have {outcome}, where at this rate "
                f"about {due:,.0f} should. The users or pages with no click seem to have been left out."
            )
            yield Doubt("clicks_only", seen, everything, blocks=True, model=model, aspect="outcome")


def ceiling_doubts(rate: str, model: str, arm: Arm, comparison: Comparison) -> Iterator[Doubt]:
    """Rates near 1 are near each other, whatever the harm.

    The harm then shows in the amount that a rule has cut off, or in what the groups miss: 1 less the rate.
    """
    if len(comparison.large) < 2 or comparison.means.estimate.max() < _NEAR_CEILING:
        return
    near = f"The {rate} is near its ceiling of 1, which hides that"
    amount = arm.amount
    if amount is not None:
        # A few huge amounts would widen the interval until it proved nothing.
        most = float(np.nanquantile(amount, 0.99)) or 1.0
        ratio = replace(comparison, values=np.minimum(amount / most, 1)).ratio_among_large
        if ratio is not None and ratio.upper is not None and ratio.upper < LARGE_RATIO:
            seen = f"{near} one group's amount is only {ratio.estimate:.0%} of another's."
            remedy = "Check the unit of the rule's number, or give --outcome (outcome=) the column alone."
            yield Doubt("out_of_reach", seen, remedy, blocks=True, model=model, harm=1 - ratio.estimate)
            return
    missed = (1 - comparison.values + _SLIGHT_MISS) / (1 + _SLIGHT_MISS)
    ratio = replace(comparison, values=missed).ratio_among_large
    if ratio is not None and ratio.upper is not None and ratio.upper < 1 / 2:
        rates = comparison.means.estimate
        seen = f"{near} one group misses {1 - rates.min():.1%} and another {1 - rates.max():.1%}."
        remedy = "Gate on the ratio of the rare event itself, as in --outcome complaint=1 (outcome=)."
        yield Doubt("out_of_reach", seen, remedy, blocks=True, model=model, harm=1 - ratio.estimate)


def unserved_share(arm: Arm, is_grouped: BoolArray) -> float:
    """The share of the users in no group who would have to get nothing, to explain their runs with no click.

    A mean hides users who are served badly behind others who are served well. The chance that k of a user's
    n rows hold none of their c clicks does not: it is C(n - c, k) / C(n, k), whose mean is (1 - p)^k for
    any n, so users with few rows look no worse. k is the rows of two clicks: served users seldom go so long
    without.
    """
    rows, rate = arm.rows[arm.tested], arm.value[arm.tested]
    side = np.where(is_grouped[arm.tested], 0, 1)
    if not (arm.has_whole_outcomes and rate.any()) or side.all() or not side.any():
        return 0.0
    run = np.floor(min(2 / rate.mean(), *(np.median(rows[side == at]) for at in (0, 1))))
    if run < 2:
        return 0.0
    is_long = rows >= run
    unclicked = (rows * (1 - rate)).round(6)[is_long]

    def log_orders(count: FloatArray) -> FloatArray:
        return np.asarray(special.gammaln(count + 1) - special.gammaln(np.maximum(count - run, 0) + 1))

    chance = np.where(unclicked < run, 0, np.exp(log_orders(unclicked) - log_orders(rows[is_long])))
    sides = Means.of(np.minimum(chance, 1), code=side[is_long], groups=2)
    excess = sides[1].minus(sides[0]).at().lower or 0
    return excess / (1 - float(sides.estimate[0])) if excess > 0 else 0.0


def log_doubts(scale: float, active: BoolArray, known: int) -> Iterator[Doubt]:
    """`active` says which users are in the log. The users table has the first `known`."""
    if scale > 1:
        yield Doubt(
            "scaled_outcome",
            f"The outcome was divided by {scale:g} to fit from 0 to 1, and so was every gap.",
            "Gate on the ratio, or choose the unit with a rule such as --outcome 'seconds/60' (outcome=).",
            blocks=True,
            measures=("gap",),
        )
    strangers = int(active[known:].sum())
    if strangers > _MISSING_SHARE * active.sum():
        yield Doubt(
            "users_missing",
            f"{strangers:,} of the log's {active.sum():,} users are not in the users table.",
            "Export the users for the whole period of the log, those who have since left included.",
            blocks=2 * strangers > int(active.sum()),
        )
