"""A value with its 95% interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. The bounds are `None` where the data cannot give one.

    Args:
        estimate: The value.
        lower: The interval's lower end.
        upper: Its upper end.

    Examples:
        >>> value = Estimate(0.95, 0.94, 0.96)
        >>> f"{value:.1%}"
        '95.0% (94.0% to 96.0%)'
    """

    estimate: float
    lower: float | None = None
    upper: float | None = None

    def __str__(self) -> str:
        return format(self, "")

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        if self.lower is None or self.upper is None:
            return f"{self.estimate:{spec}} (no interval)"
        return f"{self.estimate:{spec}} ({self.lower:{spec}} to {self.upper:{spec}})"

    def to_dict(self) -> dict[str, Any]:
        """The three numbers, as `results.json` stores them.

        Examples:
            >>> value.to_dict()
            {'estimate': 0.95, 'lower': 0.94, 'upper': 0.96}
        """
        return {key: None if value is None else float(value) for key, value in vars(self).items()}


NO_ESTIMATE = Estimate(np.nan)


def from_influences(estimate: float, influences: FloatArray) -> Estimate:
    """The interval of a statistic with no known range, whose error is the sum of one term a user.

    Student's interval, widened on the side of the long tail by Hall's (1992) skewness correction.
    """
    squares = float(influences @ influences)
    return from_moments(estimate, len(influences), squares, float(influences**2 @ influences))


def from_moments(estimate: float, clusters: int, squares: float, cubes: float) -> Estimate:
    """`from_influences`, given only the number of the terms, and the sums of their squares and cubes."""
    if clusters < 2:
        return Estimate(estimate)
    if squares < 1e-100:
        return Estimate(estimate, estimate, estimate)
    error = float(np.sqrt(squares * clusters / (clusters - 1)))
    skew = cubes / squares**1.5
    t = float(special.stdtrit(clusters - 1, 0.975))
    below, above = max(t, _hall_quantile(t, skew)), max(t, -_hall_quantile(-t, skew))
    return Estimate(estimate, estimate - below * error, estimate + above * error)


def _hall_quantile(quantile: float, skew: float) -> float:
    if abs(skew) < 1e-6:
        return quantile
    return 3 / skew * (float(np.cbrt(1 + skew * (quantile - skew / 6))) - 1)


def difference(first: Estimate, second: Estimate, add: np.ufunc = np.hypot) -> Estimate:
    """`first - second` for independent estimates, keeping each interval's asymmetry (Zou's MOVER).

    With `np.add` to `add` the reaches, it holds for correlated ones too.
    """
    gap = first.estimate - second.estimate
    if first.lower is None or first.upper is None or second.lower is None or second.upper is None:
        return Estimate(gap)
    below = float(add(first.estimate - first.lower, second.upper - second.estimate))
    above = float(add(first.upper - first.estimate, second.estimate - second.lower))
    return Estimate(gap, gap - below, gap + above)


def quotient(top: Estimate, bottom: Estimate, add: np.ufunc = np.hypot) -> Estimate:
    """`top / bottom` for independent estimates that are not negative: `difference` on their logarithms."""
    if bottom.estimate == 0:
        return Estimate(np.inf if top.estimate else 1.0, 0.0, np.inf)
    if top.estimate == 0:
        has_bound = top.upper is not None and bool(bottom.lower)
        return Estimate(0.0, 0.0, (top.upper or 0) / (bottom.lower or 1) if has_bound else np.inf)
    return _each_end(difference(_each_end(top, _log), _each_end(bottom, _log), add), math.exp)


def _log(value: float) -> float:
    return math.log(min(max(value, 1e-100), 1e100))


def _each_end(value: Estimate, function: Callable[[float], float]) -> Estimate:
    if value.lower is None or value.upper is None:
        return Estimate(function(value.estimate))
    return Estimate(function(value.estimate), function(value.lower), function(value.upper))
