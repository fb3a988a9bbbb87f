"""The `icc` likelihood: the mean of SIReA Eq. 6, fitted by alternating Newton steps."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.irt.icc_instances import last_pass, newton_round
from sirea_audit.irt.shards import Shards
from sirea_audit.irt.solution import LARGE, Solution, clustered_interval, safe_logit
from sirea_audit.stats import Estimate

MAX_ROUNDS = 1000
TOLERANCE = 1e-5

#: A pull on t worth less than one response, which decides whatever the data leave open.
_ANCHOR_PULL = 0.1
#: The dispersion is frozen once it moves by under 1%, or after this many rounds.
_DISPERSION_ROUNDS = 10
_SMALLEST_DISPERSION = 1e-5
#: How many rounds may foresee, how many steps each, and how far t may be foreseen without another round.
_FORESEEING_ROUNDS, _FORESEEN_STEPS, _FORESIGHT = 5, 50, 5e-4


@dataclass(frozen=True, eq=False)
class IccSolution(Solution):
    """Also the rising curves, sigmoid(intercept + slope t), that a calibration freezes."""

    intercept: FloatArray
    slope: FloatArray
    dispersion: float


def fit_icc(scores: FloatArray, users: IntArray | None, shards: Shards) -> IccSolution:
    means, cells, used = scores.mean(axis=1), scores.size, min(len(scores), 2) * scores.shape[1]
    if np.isnan(means).any():
        counts = np.count_nonzero(~np.isnan(scores), axis=0)
        means, cells, used = np.nanmean(scores, axis=1), int(counts.sum()), int(np.minimum(counts, 2).sum())
    anchors, freedom = safe_logit(means), max(cells - used, cells / 2)

    t, dispersion, converged, rounds = anchors, 0.1, False, 0
    learning, foreseen = True, 0
    while not converged and rounds < MAX_ROUNDS:
        rounds += 1
        # Once the dispersion is frozen, rounds only move t. A sample's Hessian lets one stand for many.
        foresee = not learning and scores.size >= LARGE and foreseen < _FORESEEING_ROUNDS
        sums = shards.total(
            partial(newton_round, t, dispersion, _single(scores, dispersion, rounds), foresee)
        )
        (gradient, curvature), (squares, variance, saving), hessian = _parts(sums, len(t))
        curvature, before, foreseen = curvature + _ANCHOR_PULL, t, foreseen + foresee
        for _ in range(_FORESEEN_STEPS if foresee else 1):
            expected = gradient - hessian @ (t - before) if foresee else gradient
            step = (expected + _ANCHOR_PULL * (anchors - t)) / curvature
            free = t + step / np.sqrt(1 + np.abs(step))
            t, last = _pin(free, anchors), t
            if at_rest := np.abs(t - last).max() < TOLERANCE / (3 if foresee else 1):
                break
        if learning:
            estimate = min(
                max(float(squares / max(variance, 1e-12) * cells / freedom), _SMALLEST_DISPERSION), 1.0
            )
            learning = rounds < 3 or (rounds < _DISPERSION_ROUNDS and abs(estimate / dispersion - 1) > 0.01)
            dispersion = estimate
        else:
            stationary = saving / dispersion < TOLERANCE * scores.shape[1]
            converged = bool(stationary and at_rest and np.abs(t - before).max() < _FORESIGHT)

    result = shards.gather(partial(last_pass, t, dispersion, anchors, _single(scores, dispersion, rounds)))
    intervals = partial(_intervals, t, free, result[4:], curvature, scores, means, users)
    d, a, intercept, slope = result[:4].astype(np.float64)
    return IccSolution(t, intervals, d, a, rounds, converged, intercept, slope, dispersion)


def _parts(sums: FloatArray, models: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    by_model, rest = sums[: 2 * models], sums[2 * models :]
    return by_model.reshape(2, -1), rest[:3], rest[3:].reshape(-1, models)


def _single(scores: FloatArray, dispersion: float, rounds: int) -> bool:
    """Rounding counts for 1e-7 / dispersion of a standard error, and must not be what slows a fit."""
    return scores.size >= LARGE and dispersion >= 1e-3 and rounds <= 100


def _direction(values: FloatArray) -> FloatArray:
    """The values centred and scaled to length 1, or zeros if they are all equal."""
    centred: FloatArray = values - values.sum() / len(values)
    length = float(np.sqrt(centred @ centred))
    return centred / length if length > 1e-12 else np.zeros_like(centred)


def _pin(t: FloatArray, anchors: FloatArray) -> FloatArray:
    """The curve fixes t only up to shift, scale and sign: take all three from logit(mean STS)."""
    shape, spread = _direction(t), anchors - (level := anchors.sum() / len(t))
    pinned: FloatArray = level + shape * math.copysign(math.sqrt(spread @ spread), shape @ spread)
    return pinned


def _intervals(
    t: FloatArray,
    free: FloatArray,
    gradients: FloatArray,
    curvature: FloatArray,
    scores: FloatArray,
    means: FloatArray,
    users: IntArray | None,
) -> list[Estimate]:
    """Linearise `_pin`: the anchors' errors move t's level and spread, and the Newton steps its shape."""
    anchors = safe_logit(means)
    rates = special.expit(anchors) * special.expit(-anchors)

    errors, counts = scores.astype(gradients.dtype), np.full(len(t), scores.shape[1])
    errors -= means.astype(errors.dtype)[:, None]
    if (missing := np.isnan(errors)).any():
        errors[missing], counts = 0, counts - missing.sum(axis=1)
    errors *= (1 / (rates * counts)).astype(errors.dtype)[:, None]
    rate = (t.std() / max(free.std(), 1e-12) / curvature).astype(errors.dtype)
    shape, even = _direction(t), np.full(len(t), 1 / len(t))
    own, theirs = (np.array([even, way], errors.dtype) for way in (shape, _direction(anchors)))
    level, spread = theirs @ errors - (own * rate) @ gradients
    # Among models of nearly equal mean the linearisation fails, so the anchor's own error is a floor.
    return [
        clustered_interval(
            value, users, share * spread + level + rate[model] * gradients[model], errors[model]
        )
        for model, (value, share) in enumerate(zip(t.tolist(), shape.tolist(), strict=True))
    ]
