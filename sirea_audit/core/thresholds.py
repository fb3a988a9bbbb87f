"""Thresholds that the noise allows, for a team that has yet to choose one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from sirea_audit.estimate import Estimate

#: How often a suggested threshold is to be met.
ASSURANCE = 0.95
_Z, _DRAWS = float(special.ndtri(0.975)), 2_000


@dataclass(frozen=True)
class Suggestion:
    """Each is met about 19 times in 20, with as many other users and, given seeds, after retraining.

    `fair` is the strictest threshold that a model which is fair but for noise meets, and `today` the
    strictest that this model meets. `max_drop` is the least allowance under which it does not regress.
    """

    fair: float | None
    today: float
    max_drop: float
    basis: str


def margin(value: Estimate, sign: int, seeds: Sequence[float] = ()) -> tuple[float, float] | None:
    """How far the interval reaches on its worse side, and how far another run's estimate may lie."""
    if value.lower is None or value.upper is None:
        return None
    reach = abs((value.upper if sign > 0 else value.lower) - value.estimate)
    # This run's estimate and the next one's both err, hence the root of 2.
    users = float(special.ndtri(ASSURANCE)) * math.sqrt(2) * reach / _Z
    if len(seeds) < 2:
        return reach, users
    retraining = float(special.stdtrit(len(seeds) - 1, ASSURANCE) * np.std(seeds, ddof=1)) * math.sqrt(2)
    return reach, math.hypot(users, retraining)


def strictest(value: Estimate, sign: int, seeds: Sequence[float] = ()) -> float | None:
    """`sign` is 1 where a higher value is worse."""
    spread = margin(value, sign, seeds)
    return None if spread is None else value.estimate + sign * sum(spread)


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


def rounded(value: float, sign: int, scale: float) -> float:
    """Towards the lenient side, at the second digit of `scale`."""
    digits = min(6, max(2, 1 - math.floor(math.log10(scale)))) if scale > 0 else 6
    return sign * math.ceil(round(sign * value * 10**digits, 6)) / 10.0**digits
