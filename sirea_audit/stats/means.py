"""The one interval rule for bounded means, and for their differences and ratios.

Each user gets an Exp(1) weight (the Bayesian bootstrap), and one imagined user joins them, with the
value that is worst for the end in question. With equal users this is Gaffke's (2005) bound, and for 0s
and 1s it is Clopper and Pearson's. docs/explanation/intervals.md has the reasons and the error rates.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar, TypeAlias

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.stats.saddlepoint import ORDER, reach
from sirea_audit.stats.sums import PowerSums, UserValues, Values, power_sums
from sirea_audit.stats.value import Estimate, from_influences

Range: TypeAlias = tuple[float, float]

#: The chance that one end of a 95% interval is wrong.
TAIL = 0.025

_POWERS = np.arange(ORDER + 1)
_BINOMIAL = np.array([[math.comb(k, i) * (-1) ** i for i in _POWERS] for k in _POWERS[1:]], dtype=np.float64)
_REST = np.maximum(_POWERS[1:, None] - _POWERS, 0)
_TOWARDS = _BINOMIAL * (-1.0) ** _REST, _BINOMIAL


@dataclass(frozen=True, eq=False)
class Intervals:
    """Many estimates, as arrays of one shape. The ends are NaN where there is no interval."""

    estimate: FloatArray
    lower: FloatArray
    upper: FloatArray

    def at(self, *index: int) -> Estimate:
        value, lower, upper = (float(part[index]) for part in (self.estimate, self.lower, self.upper))
        return Estimate(value) if math.isnan(lower) else Estimate(value, lower, upper)

    def stacked(self) -> FloatArray:
        """The estimates, the lower ends and the upper ends, along a new first axis."""
        return np.array([self.estimate, self.lower, self.upper])


@dataclass(frozen=True, eq=False)
class Means:
    """Bounded means of any shape, each held as a few sums over its users.

    A user with a share b of the denominator, who adds e to the estimate's error, enters the bound at
    `estimate + step` as c = e - step * b. `_sums[..., k - 1, i]` is Σ eᵏ⁻ⁱ bⁱ, and `_imagined[..., end, :]`
    is e and b of the imagined user of the lower and the upper end.
    """

    estimate: FloatArray
    users: IntArray
    within: Range
    _sums: FloatArray
    _imagined: FloatArray
    #: What is left of each interval's reach, in a finite population.
    _narrowing: FloatArray | float = 1.0

    #: How the reaches of two groups' intervals add up: as a root of squares, since they share no user.
    add_reaches: ClassVar[np.ufunc] = np.hypot

    @classmethod
    def of(
        cls,
        values: UserValues,
        weights: Values | None = None,
        *,
        code: IntArray | None = None,
        groups: int | None = None,
        within: Range = (0, 1),
    ) -> "Means":
        """The weighted mean of one value a user, skipping NaN, for each group and column.

        `values` may be a sparse array. `code` is each user's group, or negative for none. The shape is
        (groups, columns), less the axes that were not asked for.
        """
        sample = PowerSums.of(values, None, weights, code, groups)
        return cls.of_power_sums(sample.estimate, sample.users, sample.powers, within)

    @classmethod
    def of_ratio(
        cls,
        numerators: UserValues,
        denominators: UserValues,
        weights: Values | None = None,
        *,
        code: IntArray | None = None,
        groups: int | None = None,
    ) -> "Means":
        """One mean over another, of values from 0 to 1 of the same users. An imagined user has 0 and 1."""
        sample = PowerSums.of(numerators, denominators, weights, code, groups)
        size = sample.imagined_share
        low, high = [-sample.estimate * size, size], [size, np.zeros_like(size)]
        imagined = np.moveaxis(np.array([low, high]), (0, 1), (-2, -1))
        return cls(sample.estimate, sample.users, (0, math.inf), sample.powers, imagined)

    @classmethod
    def of_errors(cls, estimate: float, errors: FloatArray, rows: FloatArray) -> "Means":
        """An estimated mean from 0 to 1, whose error is a sum over users, who each gave `rows` values."""
        sums = power_sums(errors, rows / rows.sum())
        return cls.of_power_sums(np.array(estimate), np.array(np.count_nonzero(rows)), sums[0])

    @classmethod
    def of_power_sums(
        cls, estimate: FloatArray, users: IntArray, sums: FloatArray, within: Range = (0, 1)
    ) -> "Means":
        """Bounded means, from their users' `power_sums`."""
        # The imagined user has as many rows as the owner of a random row: Σn² / Σn.
        size = sums[..., 1, 2, None]
        errors = (np.array(within) - estimate[..., None]) * size
        return cls(estimate, users, within, sums, np.stack(np.broadcast_arrays(errors, size), axis=-1))

    def __getitem__(self, index: Any) -> "Means":
        at = np.arange(self.estimate.size).reshape(self.estimate.shape)[index]
        sums, imagined = self._sums.reshape(-1, ORDER, ORDER + 1)[at], self._imagined.reshape(-1, 2, 2)[at]
        estimate, users = np.asarray(self.estimate.ravel()[at]), np.asarray(self.users.ravel()[at])
        narrowing = np.broadcast_to(self._narrowing, self.estimate.shape).ravel()[at]
        return Means(estimate, users, self.within, sums, imagined, narrowing)

    def sampled(self, fraction: FloatArray | float, weights: FloatArray | None = None) -> "Means":
        """The same means, of users who are this fraction f of a finite population.

        Each reach shrinks by f / -ln(1 - f). That is what the imagined user needs, since k harmed users are
        all missed with chance (1 - f)ᵏ, and it is more than the √(1 - f) that the users' spread needs.
        One missed user may outweigh many, so unequal `weights` (users along the last axis) shrink it less.
        """
        fraction = np.clip(fraction, 1e-12, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            narrowing = fraction / -np.log1p(-fraction)
            if weights is not None:
                effective = np.nansum(weights, axis=-1) ** 2 / np.nansum(weights**2, axis=-1)
                narrowing = narrowing ** (effective / np.sum(weights > 0, axis=-1))
        return replace(self, _narrowing=narrowing)

    @property
    def effective_users(self) -> FloatArray:
        """How many equally active users would weigh as evenly as these do (Kish's effective size)."""
        with np.errstate(divide="ignore"):
            return np.where(self.users > 0, 1 / self._sums[..., 1, 2], 0.0)

    def interval(self, tail: float = TAIL) -> Intervals:
        """Each mean's interval. Either end is wrong with chance `tail`."""
        with np.errstate(all="ignore"):
            ends = np.stack([self.polynomial(end, imagined=True) for end in (0, 1)])
            limit = np.stack([self.room(0), self.room(1)])
            below, above = reach(_evaluate, _z(tail), limit, ends)
            below, above = (_narrowed(step, self) for step in (below, above))
        return _intervals(self.estimate, below, above, self.users, self.within)

    def minus(self, other: "Means", tail: float = TAIL) -> Intervals:
        """These means less those of other users. One imagined user joins the side where it counts most."""
        with np.errstate(all="ignore"):
            ours, theirs = _contrast(self, other)
            share = ours[..., 1, 0] / np.maximum(ours[..., 1, 0] + theirs[..., 1, 0], 1e-300)
            joined = ours * _powers(share)[..., None, :] + theirs * _powers(1 - share)[..., None, :]
            limit = np.stack([self.room(end) + other.room(1 - end) for end in (0, 1)])
            below, above = reach(_evaluate, _z(tail), np.stack([limit] * 2), joined).max(0)
            below, above = (_narrowed(step, self, other) for step in (below, above))
        within = self.within[0] - other.within[1], self.within[1] - other.within[0]
        users = np.minimum(self.users, other.users)
        return _intervals(self.estimate - other.estimate, below, above, users, within)

    def over(self, other: "Means", tail: float = TAIL) -> Intervals:
        """These means over those of other users, none negative. One imagined user serves, as in `minus`."""
        with np.errstate(all="ignore"):
            ours, theirs = _contrast(self, other)
            # The lower end is the reciprocal of the upper end of the inverse ratio.
            rising = np.stack([theirs[:, 0], ours[:, 1]], axis=1)
            falling = np.stack([ours[:, 0], theirs[:, 1]], axis=1)
            top = np.stack(np.broadcast_arrays(other.estimate, self.estimate))
            bottom = top[::-1]

            shape = rising.shape[:-2]
            operands = rising, falling, np.broadcast_to(top / bottom, shape), np.broadcast_to(bottom, shape)
            steps = reach(_ratio_sums, _z(tail), np.full(shape, np.inf), *operands, slope=operands[3]).max(0)
            steps = _narrowed(steps, self, other)
            inverse, upper = np.where((bottom > 0) & ~np.isnan(steps), top / bottom + steps, np.inf)
            enough = np.minimum(self.users, other.users) >= 2
            ratio = self.estimate / other.estimate
            return Intervals(ratio, np.where(enough, 1 / inverse, np.nan), np.where(enough, upper, np.nan))

    def room(self, end: int) -> FloatArray:
        """How far the estimate is from the lower (0) or the upper (1) limit of its range."""
        room = self.within[1] - self.estimate if end else self.estimate - self.within[0]
        return np.asarray(np.maximum(room, 0))

    def polynomial(self, end: int, *, imagined: bool) -> FloatArray:
        """The coefficients of Σ cᵏ in the step towards the lower end (0) or the upper (1)."""
        sums = self._sums_with_imagined[..., end, :, :] if imagined else self._sums
        return np.asarray(sums * _TOWARDS[end])

    @cached_property
    def _sums_with_imagined(self) -> FloatArray:
        """As `_sums`, for each end."""
        error, share = self._imagined[..., 0], self._imagined[..., 1]
        sums = self._sums[..., None, :, :] + _powers(error)[..., _REST] * _powers(share)[..., None, :]
        return np.asarray(sums / _powers(1 + share)[..., 1:, None])


def bounded_mean(values: Values, weights: Values | None = None, *, within: Range = (0, 1)) -> Estimate:
    """The weighted mean of one value a user, skipping NaN."""
    return Means.of(values, weights, within=within).interval().at()


def by_user(values: Values, users: IntArray | None) -> tuple[FloatArray, FloatArray]:
    """Each user's mean over their rows that are not NaN, and the number of those rows."""
    numbers = np.asarray(values, np.float64)
    present = ~np.isnan(numbers)
    if users is None:
        return numbers, present.astype(np.float64)
    if present.all():
        rows = np.bincount(users).astype(np.float64)
    else:
        rows = np.bincount(users, present).astype(np.float64)
        numbers = np.where(present, numbers, 0)
    with np.errstate(invalid="ignore"):
        return np.bincount(users, numbers) / rows, rows


def clustered_mean(values: Values, users: IntArray | None = None, *, within: Range = (0, 1)) -> Estimate:
    """The mean over rows, skipping NaN. `users` holds a code from 0 for each row's user."""
    return bounded_mean(*by_user(values, users), within=within)


def unbounded_mean(values: FloatArray, users: IntArray | None = None) -> Estimate:
    """The mean over rows of values with no known range. Its interval describes, and gates nothing."""
    means, rows = by_user(values, users)
    means, rows = means[rows > 0], rows[rows > 0]
    if len(rows) == 0:
        return Estimate(math.nan)
    mean = float(np.average(means, weights=rows))
    return from_influences(mean, (means - mean) * rows / rows.sum())


def _contrast(first: Means, second: Means) -> tuple[FloatArray, FloatArray]:
    """Both sides' polynomials, by the side that has the imagined user, then by the end of the contrast."""
    shape = (*np.broadcast_shapes(first.estimate.shape, second.estimate.shape), ORDER, ORDER + 1)

    def side(means: Means, ends: tuple[int, int], imagined: tuple[bool, bool]) -> FloatArray:
        parts = [[means.polynomial(end, imagined=joins) for end in ends] for joins in imagined]
        return np.array([[np.broadcast_to(part, shape) for part in row] for row in parts])

    return side(first, (0, 1), (True, False)), side(second, (1, 0), (False, True))


def _narrowed(step: FloatArray, *sides: Means) -> FloatArray:
    """By the side that gains least from a finite population."""
    narrowing = np.maximum(sides[0]._narrowing, sides[-1]._narrowing)
    return np.where(narrowing > 0, step * narrowing, 0.0)


def _z(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)


def _powers(values: FloatArray) -> FloatArray:
    powers = np.empty((ORDER + 1, *np.shape(values)))
    powers[0], powers[1:] = 1, values
    for k in range(2, ORDER + 1):
        powers[k] *= powers[k - 1]
    return powers.transpose(*range(1, powers.ndim), 0)


def _evaluate(step: FloatArray, polynomial: FloatArray) -> FloatArray:
    sums: FloatArray = np.einsum("...ki,...i->...k", polynomial, _powers(step))
    return sums


def _ratio_sums(
    step: FloatArray, rising: FloatArray, falling: FloatArray, start: FloatArray, bottom: FloatArray
) -> FloatArray:
    """Σ cᵏ for a ratio that has risen by `step` from `start`."""
    ratio = start + step
    rise, fall = rising[..., 1, 0], ratio * falling[..., 1, 0]
    pull = step * bottom / np.maximum(rise + ratio * fall, 1e-300)
    return _evaluate(pull * rise, rising) + _evaluate(pull * fall, falling) * _powers(ratio)[..., 1:]


def _intervals(
    estimate: FloatArray, below: FloatArray, above: FloatArray, users: IntArray, within: Range
) -> Intervals:
    lower, upper = np.maximum(estimate - below, within[0]), np.minimum(estimate + above, within[1])
    ends = np.minimum(lower, estimate), np.maximum(upper, estimate)
    return Intervals(np.asarray(estimate), *(np.where(users >= 2, end, np.nan) for end in ends))
