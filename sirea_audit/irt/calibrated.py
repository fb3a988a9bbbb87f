"""The calibrated ability: a model's mean STS over all of a calibration's instances.

The curves supply the instances on which the model was not scored, at the t where they reproduce the
sum of the scores it has. This is the test characteristic curve at that t, so the panel cannot move it
away from the mean STS of a model that was scored everywhere.
"""

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.stats import Estimate, Means, clustered_mean

FARTHEST_T = 1000.0


def expected_scores(scores: FloatArray, intercept: FloatArray, slope: FloatArray) -> FloatArray:
    """Every instance's curve, at the t where the curves of the scored instances add up to the scores."""
    seen = ~np.isnan(scores)
    total = scores[seen].sum()
    seen_intercept = intercept[seen]
    seen_slope = slope[seen]

    def excess(t: float) -> float:
        return float(special.expit(seen_intercept + seen_slope * t).sum() - total)

    if total == 0 or excess(-FARTHEST_T) >= 0:
        return np.zeros_like(scores)
    if total == len(seen_slope) or excess(FARTHEST_T) <= 0:
        return np.ones_like(scores)
    from scipy import optimize

    t = optimize.brentq(excess, -FARTHEST_T, FARTHEST_T, xtol=1e-13, maxiter=500)
    return special.expit(intercept + slope * t)


def calibrated_ability(
    scores: FloatArray, intercept: FloatArray, slope: FloatArray, users: IntArray | None, *, cautious: bool
) -> Estimate:
    """`scores` is NaN on the instances not scored. A cautious interval also spans the plain mean's."""
    plain = clustered_mean(scores, users)
    if not np.isnan(scores).any():
        return plain
    value = calibrated_mean(scores, intercept, slope, users).interval().at()
    # Curves that add noise do not describe this model, and are not trusted to lift it.
    return hull(value, plain) if cautious or _width(value) > _width(plain) else value


def calibrated_mean(
    scores: FloatArray, intercept: FloatArray, slope: FloatArray, users: IntArray | None
) -> Means:
    """The mean with the curves standing in. Its imagined user is like those whose instances were scored.

    A scored instance's residual moves t, and through it every curve: `leverage` is the effect on their mean.
    """
    seen = ~np.isnan(scores)
    expected = expected_scores(scores, intercept, slope)
    estimate = float(np.where(seen, scores, expected).mean())
    rates = slope * expected * (1 - expected)
    leverage = rates.mean() / rates[seen].sum() if rates[seen].sum() > 1e-12 else 1 / seen.sum()
    errors = expected / len(scores) + leverage * np.where(seen, scores - expected, 0)
    owner = np.arange(len(scores)) if users is None else users
    by_user = (np.bincount(owner, terms).astype(np.float64) for terms in (errors - errors.mean(), seen))
    return Means.of_errors(estimate, *by_user)


def _width(value: Estimate) -> float:
    return np.inf if value.lower is None or value.upper is None else value.upper - value.lower


def hull(first: Estimate, second: Estimate) -> Estimate:
    """The first estimate, with an interval that spans both."""
    if first.lower is None or first.upper is None or second.lower is None or second.upper is None:
        return Estimate(first.estimate)
    return Estimate(first.estimate, min(first.lower, second.lower), max(first.upper, second.upper))
