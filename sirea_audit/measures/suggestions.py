"""Thresholds that the noise allows, for a team that has yet to choose one."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from sirea_audit.measures.spec import MeasureSpec, Suggestion
from sirea_audit.stats import Estimate

#: How often a suggested threshold is to be met.
ASSURANCE = 0.95
_Z, _DRAWS = float(special.ndtri(0.975)), 500


def suggest(
    value: Estimate | None,
    users: int,
    measure: MeasureSpec,
    *,
    seeds: Sequence[float] = (),
    placebo: Estimate | None = None,
    by_chance: float | None = None,
) -> Suggestion | None:
    """A fair model is known by its `placebo`, or by the threshold that equal groups meet `by_chance`."""
    sign = measure.sign
    if value is None or value.lower is None or value.upper is None:
        return None
    reach, spread = _margin(value, sign, seeds)
    if not math.isfinite(reach):
        return None
    today, fair = value.estimate + sign * (reach + spread), by_chance
    if placebo is not None:
        fair = placebo.estimate + sign * sum(_margin(placebo, sign, seeds))
    digits = min(6, max(2, 1 - math.floor(math.log10(reach + spread or 1e-2))))

    sources = []
    if placebo is not None:
        sources.append("the placebo")
    if len(seeds) > 1:
        sources.append(f"{len(seeds)} seeds")
    # A comparison's own interval has the error of two estimates, and covers the seeds too.
    drop = math.hypot(math.sqrt(2) * reach, _retraining(seeds, 0.975) / math.sqrt(len(seeds) or 1)) + spread
    could_fail = drop > 0 and measure.holds(value.estimate + sign * drop)
    basis = ", ".join([*sources, f"{users:,} users"])
    return Suggestion(
        None if fair is None else rounded_outwards(fair, measure, digits),
        rounded_outwards(today, measure, digits),
        rounded_outwards(drop, measure.of_change(), digits) if could_fail else None,
        basis,
    )


def rounded_outwards(threshold: float, spec: MeasureSpec, digits: int) -> float | None:
    """Rounded to the side that still passes, or `None` if a check would then call it lenient."""
    rounded = spec.sign * rounded_up(spec.sign * threshold, digits) + 0.0
    is_lenient = spec.lenient is not None and spec.sign * rounded > spec.sign * spec.lenient
    return rounded if spec.holds(rounded) and rounded != spec.worst and not is_lenient else None


def _margin(value: Estimate, sign: int, seeds: Sequence[float]) -> tuple[float, float]:
    """How far the interval reaches on its worse side, and how far another run's estimate may lie."""
    worse = value.upper if sign > 0 else value.lower
    reach = 0.0 if worse is None else abs(worse - value.estimate)
    # This run's estimate and the next one's both err, hence the root of 2.
    users = float(special.ndtri(ASSURANCE)) * math.sqrt(2) * reach / _Z
    return reach, math.hypot(users, _retraining(seeds, ASSURANCE))


def _retraining(seeds: Sequence[float], level: float) -> float:
    """Student's bound on the difference between two trainings."""
    if len(seeds) < 2:
        return 0.0
    return float(special.stdtrit(len(seeds) - 1, level) * np.std(seeds, ddof=1)) * math.sqrt(2)


def rounded_up(value: float, digits: int) -> float:
    return round(math.ceil(round(value * 10.0**digits, 6)) / 10.0**digits, digits)


def gap_by_chance(means: Sequence[Estimate]) -> float | None:
    """The upper end of the gap that groups with these intervals stay under, if they are served alike."""
    if len(means) < 2 or any(mean.lower is None or mean.upper is None for mean in means):
        return None
    centre, lower, upper = np.array([(mean.estimate, mean.lower, mean.upper) for mean in means], float).T
    widest = np.argsort(lower - upper)[:20]
    above, below = (upper - centre)[widest], (centre - lower)[widest]
    drawn = np.random.default_rng(0).normal(0, (above + below) / 2 / _Z, (_DRAWS, len(widest)))
    reach = np.hypot(above[:, None], below) - np.diag(np.full(len(widest), np.inf))
    return float(np.quantile((drawn[:, :, None] - drawn[:, None] + reach).max(axis=(1, 2)), ASSURANCE))
