"""BFGS for objectives where every evaluation is a pass over the data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sirea_audit.arrays import FloatArray

MAX_PASSES = 600

_LONGEST_STEP = 2.0
#: After these numbers of steps, the covariance is worked out afresh.
_RESTARTS = (8, 32, 96)


class Maximum(NamedTuple):
    x: FloatArray
    passes: int
    converged: bool


def maximise(
    objective: Callable[[FloatArray], tuple[float, FloatArray]],
    covariance: Callable[[FloatArray], FloatArray],
    x: FloatArray,
    tolerance: float,
) -> Maximum:
    """Climb until the squared distance left, in standard errors, is below `tolerance`.

    `objective` gives a value and its gradient. `covariance` approximates the inverse of minus its
    Hessian, and restarts the search now and then; SciPy's BFGS takes no such restarts. A step that
    fails Armijo's condition is cut to a third, and bounds the next.
    """
    value, gradient = objective(x)
    inverse = covariance(x)
    passes = 1
    steps = 0
    radius = _LONGEST_STEP
    while passes < MAX_PASSES:
        step = inverse @ gradient
        if gradient @ step < tolerance:
            return Maximum(x + step, passes, True)
        step /= max(1.0, float(np.abs(step).max()) / radius)
        radius = min(2 * radius, _LONGEST_STEP)
        while True:
            passes += 1
            new_value, new_gradient = objective(x + step)
            if new_value >= value + 1e-4 * (gradient @ step) - 1e-10 * abs(value):
                break
            if passes >= MAX_PASSES:
                return Maximum(x, passes, False)
            step /= 3
            radius = 2 * float(np.abs(step).max())
        x = x + step
        steps += 1
        inverse = covariance(x) if steps in _RESTARTS else _updated(inverse, step, gradient - new_gradient)
        value = new_value
        gradient = new_gradient
    return Maximum(x, passes, False)


def _updated(inverse: FloatArray, step: FloatArray, fall: FloatArray) -> FloatArray:
    """The BFGS update for a step over which the gradient fell by `fall`, unless the objective curved up."""
    curvature = step @ fall
    if curvature <= 0:
        return inverse
    moved = inverse @ fall
    updated: FloatArray = inverse + (1 + fall @ moved / curvature) / curvature * np.outer(step, step)
    updated -= (np.outer(moved, step) + np.outer(step, moved)) / curvature
    return updated
