"""Means of groups whose members are known only for a random sample: guarded prediction-powered inference.

A user counts towards a group with a = q + w(g - q). Here q is the predicted chance of being in it, g is 1 if
a survey found them in it, and w is the inverse chance of being surveyed, or 0 if they were not. Whatever q
is, a is right on average (Angelopoulos et al., 2023). A good q only makes it less noisy, and q = 0 gives
the survey alone. A group's mean is Σay / Σa.

Every user enters every group's mean, and a wrong prediction moves two means in opposite directions. So a
difference or a ratio is bounded from each user's joint term in it, never from two separate intervals.

The guard is the imagined user of `means`. Without it, a rare harm to those whom the proxy gets wrong is
often missed altogether. Every user's value is known, so it need not be worse than the survey could have
found: it has the largest weight, and the mean term of the users whose labels could matter most. One
new user's term is added, since these users are themselves a sample.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.stats.means import TAIL, Intervals, Means, Range
from sirea_audit.stats.saddlepoint import ORDER
from sirea_audit.stats.sums import UserValues, power_sums

#: A mean has no bound while its denominator is worth fewer users than this, as it may then be near 0.
_FEWEST_EFFECTIVE = 5
#: Keeps an estimate that noise took out of its range apart from one that is exactly at the range's end.
_INSIDE = 1e-12


@dataclass(frozen=True, eq=False)
class Membership:
    """By user: q for each group, the surveyed group or -1, and w. Rows end with the users in no group."""

    predicted: FloatArray
    label: IntArray
    weight: FloatArray
    is_grouped: BoolArray
    #: The probabilities as they were given, which q is made from.
    proxy: FloatArray
    #: Without a random survey the means are only indicative, and each interval is the whole range.
    is_random: bool

    @property
    def groups(self) -> int:
        return int(self.predicted.shape[1])

    @property
    def missable(self) -> int:
        """How many users the imagined one stands for."""
        return min(max(round(float(self.weight.max())), 1), len(self.label))

    def of(self, row: int) -> FloatArray:
        """a: how much each user counts towards this row."""
        if row == self.groups:
            return np.where(self.is_grouped, 0.0, 1.0)
        return np.asarray(self.predicted[:, row] * (1 - self.weight) + self.weight * (self.label == row))

    def extremes(self, row: int) -> tuple[FloatArray, FloatArray]:
        """What a would be, had the survey found each user outside this group, and inside it."""
        if row == self.groups:
            return self.of(row), self.of(row)
        heaviest = self.weight.max()
        outside = self.predicted[:, row] * (1 - heaviest)
        return outside, outside + heaviest * self.is_grouped

    def evidence(self, row: int, among: BoolArray) -> int:
        """How many of these users were surveyed and are in the row; or, with no random survey, may be."""
        if self.is_random and row < self.groups:
            return int(np.count_nonzero(among & (self.label == row)))
        return round(float(self.of(row)[among].sum()))

    def with_ungrouped(self, users: int) -> Self:
        """With so many more users at the end, who are in no group."""
        return replace(
            self,
            predicted=np.pad(self.predicted, ((0, users), (0, 0))),
            proxy=np.pad(self.proxy, ((0, users), (0, 0))),
            label=np.pad(self.label, (0, users), constant_values=-1),
            weight=np.pad(self.weight, (0, users)),
            is_grouped=np.pad(self.is_grouped, (0, users)),
        )

    def means(
        self,
        values: UserValues,
        over: "UserValues | None",
        weights: FloatArray,
        within: Range,
        over_scale: FloatArray | None = None,
    ) -> "EstimatedMeans":
        """As `Means.of`, or with `over` as `Means.of_ratio`, which `over_scale` then multiplies by row."""
        scale = np.ones(self.groups + 1) if over_scale is None else over_scale
        within = within if over is None else (0, np.inf)
        sample = _ValuesBehind(
            self, _by_column(values), None if over is None else _by_column(over), weights, within, scale
        )
        cell = np.arange((self.groups + 1) * sample.columns).reshape(self.groups + 1, *values.shape[1:])
        estimate, users = np.empty(cell.size), np.empty(cell.size, np.intp)
        sums, imagined = np.empty((cell.size, ORDER, ORDER + 1)), np.zeros((cell.size, 2, 2))
        for at in range(cell.size):
            terms = sample.terms(at)
            estimate[at], users[at] = terms.estimate, terms.users
            sums[at] = power_sums(terms.error, terms.share)[0]
            least = terms.least[_largest(-terms.least, self.missable)].mean()
            most = terms.most[_largest(terms.most, self.missable)].mean()
            imagined[at, :, 0] = least + terms.new[0], most + terms.new[1]
        return EstimatedMeans(
            estimate[cell], users[cell], within, sums[cell], imagined[cell], _sample=sample, _cell=cell
        )


class _MeanTerms(NamedTuple):
    """One mean, and by user: e and b as in `Means`, and the least and the most that e could have been."""

    estimate: float
    users: int
    error: FloatArray
    share: FloatArray
    least: FloatArray
    most: FloatArray
    #: The least and the most e of one more user, whose value is not known either.
    new: tuple[float, float]


@dataclass(frozen=True, eq=False)
class _ValuesBehind:
    """The values behind some means. A cell is one row of the membership with one column of the values."""

    membership: Membership
    top: Any
    bottom: Any
    weights: FloatArray
    within: Range
    scale: FloatArray
    #: The sums of the contrasts that have been asked for, which serve every tail.
    contrasts: dict[object, tuple[FloatArray, FloatArray]] = field(default_factory=dict, init=False)

    @property
    def columns(self) -> int:
        return int(self.top.shape[1])

    def contrast(
        self, cell: int, other: Self, other_cell: int, *, is_ratio: bool
    ) -> tuple[FloatArray, FloatArray]:
        key = cell, other, other_cell, is_ratio
        if key not in self.contrasts:
            sides = self.terms(cell), other.terms(other_cell)
            self.contrasts[key] = _contrast(*sides, self.membership.missable, is_ratio=is_ratio)
        return self.contrasts[key]

    def terms(self, cell: int) -> _MeanTerms:
        row, column = divmod(cell, self.columns)
        top = _column(self.top, column)
        bottom = np.ones(len(top)) if self.bottom is None else _column(self.bottom, column) * self.scale[row]
        kept = ~np.isnan(top + bottom) & (self.weights > 0)
        top, bottom = (np.where(kept, part * self.weights, 0) for part in (top, bottom))
        counts, users = self.membership.of(row), self.membership.evidence(row, kept)
        whole = float(counts @ bottom)
        if whole <= 0:
            nothing = np.zeros(len(top))
            return _MeanTerms(np.nan, users, nothing, nothing, nothing, nothing, (0.0, 0.0))
        estimate, (low, high) = float(counts @ top) / whole, self.within
        if not low <= estimate <= high:
            estimate = float(np.clip(estimate, low + _INSIDE, high - _INSIDE))
        residual = (top - estimate * bottom) / whole
        outside, inside = (extreme * residual for extreme in self.membership.extremes(row))
        size = float(np.average(self.weights[kept], weights=self.weights[kept])) / whole
        new = (low - estimate) * size, (high - estimate if self.bottom is None else 1) * size
        least, most = np.minimum(outside, inside), np.maximum(outside, inside)
        return _MeanTerms(estimate, users, counts * residual, counts * bottom / whole, least, most, new)


@dataclass(frozen=True, eq=False)
class EstimatedMeans(Means):
    """Means that can be contrasted with any others of the same table of users, however they overlap."""

    _sample: _ValuesBehind = field(kw_only=True)
    _cell: IntArray = field(kw_only=True)

    #: That holds however two groups are correlated.
    add_reaches = np.add

    def __getitem__(self, index: Any) -> "EstimatedMeans":
        return EstimatedMeans(
            **vars(super().__getitem__(index)), _sample=self._sample, _cell=self._cell[index]
        )

    @property
    def _has_bound(self) -> BoolArray:
        is_firm = np.isfinite(self.estimate) & (self.effective_users >= _FEWEST_EFFECTIVE)
        return np.asarray(is_firm & self._sample.membership.is_random)

    def interval(self, tail: float = TAIL) -> Intervals:
        ends, (low, high) = super().interval(tail), self.within
        lower, upper = np.where(self._has_bound, ends.lower, low), np.where(self._has_bound, ends.upper, high)
        return _intervals(self.estimate, (lower, upper), self.users)

    def minus(self, other: Means, tail: float = TAIL) -> Intervals:
        within = self.within[0] - other.within[1], self.within[1] - other.within[0]
        upper, reverse = self._upper_ends(other, tail, is_ratio=False)
        ends = (-reverse).clip(*within), upper.clip(*within)
        return _intervals(self.estimate - other.estimate, ends, np.minimum(self.users, other.users))

    def over(self, other: Means, tail: float = TAIL) -> Intervals:
        upper, reverse = self._upper_ends(other, tail, is_ratio=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate, lower = self.estimate / other.estimate, 1 / reverse
        return _intervals(estimate, (lower, upper), np.minimum(self.users, other.users))

    def _upper_ends(self, other: Means, tail: float, *, is_ratio: bool) -> FloatArray:
        """Of these means less, or over, the others, and then of the reverse. Infinite where there is none."""
        assert isinstance(other, EstimatedMeans)
        samples = self._sample, other._sample
        estimates = np.array(np.broadcast_arrays(self.estimate, other.estimate))
        cells = np.array(np.broadcast_arrays(self._cell, other._cell))
        is_known = np.broadcast_to(self._has_bound & other._has_bound, cells.shape)
        if is_ratio:
            is_known = is_known & (estimates[::-1] > _INSIDE)
        upper = np.full(cells.shape, np.inf)
        if not is_known.any():
            return upper
        pairs = zip(np.nonzero(is_known)[0], cells[is_known], cells[::-1][is_known], strict=True)
        contrasts = [
            samples[side].contrast(first, samples[1 - side], second, is_ratio=is_ratio)
            for side, first, second in pairs
        ]
        start = (np.divide if is_ratio else np.subtract)(estimates[is_known], estimates[::-1][is_known])
        sums, imagined = map(np.array, zip(*contrasts, strict=True))
        ends = Means(start, np.full(len(start), 2), (-np.inf, np.inf), sums, imagined).interval(tail)
        upper[is_known] = np.where(np.isnan(ends.upper), np.inf, ends.upper)
        return upper


def _contrast(
    first: _MeanTerms, second: _MeanTerms, missable: int, *, is_ratio: bool
) -> tuple[FloatArray, FloatArray]:
    """The power sums and the imagined user, for the upper end of `first - second` or `first / second`.

    A step is shared between the two means by their variances. A ratio R is bounded as Fieller does, by
    `first - R × second`, so the second mean's error also joins b.
    """
    factor = first.estimate / second.estimate if is_ratio else 1.0
    unit = second.estimate if is_ratio else 1.0
    missed = _largest(first.most - factor * second.least, missable)
    most, least = first.most[missed].mean(), second.least[missed].mean()
    if first.new[1] > -factor * second.new[0]:
        most += first.new[1]
    else:
        least += second.new[0]
    rise = first.error @ first.error + most**2
    fall = factor**2 * (second.error @ second.error + least**2)
    part = rise / max(rise + fall, 1e-300)
    share = part * first.share + (1 - part) * second.share
    imagined = np.array([(most - factor * least) / unit, 0.0])
    if is_ratio:
        share, imagined[1] = share + second.error / unit, max(least / unit, -0.9)
    return power_sums((first.error - factor * second.error) / unit, share)[0], np.array([imagined, imagined])


def _largest(values: FloatArray, count: int) -> IntArray:
    return np.argpartition(values, -count)[-count:]


def _intervals(estimate: FloatArray, ends: tuple[FloatArray, FloatArray], users: IntArray) -> Intervals:
    return Intervals(np.asarray(estimate), *(np.where(users >= 2, end, np.nan) for end in ends))


def _by_column(values: UserValues) -> Any:
    return (
        sparse.csc_array(values) if sparse.issparse(values) else np.asarray(values).reshape(len(values), -1)
    )


def _column(values: Any, at: int) -> FloatArray:
    """A single column serves for all."""
    at = min(at, values.shape[1] - 1)
    if isinstance(values, np.ndarray):
        return np.asarray(values[:, at], dtype=np.float64)
    stored = slice(*values.indptr[at : at + 2])
    return np.bincount(values.indices[stored], values.data[stored], values.shape[0]).astype(np.float64)
