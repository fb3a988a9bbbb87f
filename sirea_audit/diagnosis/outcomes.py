"""What people received, row by row, and the harm that a segment of those rows shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse, special

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.diagnosis.conditions import Condition, ConditionSide, meeting, on_side
from sirea_audit.stats import Estimate, from_influences

Segment: TypeAlias = tuple[Condition, ...]
Cells: TypeAlias = "sparse.coo_array[np.float64, tuple[int, int]]"

#: Below this share of the values' size, a difference is rounding.
ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Mean:
    """A figure, and each user's share of its error. `spread` and `dilution` give it a pooled variance."""

    value: float
    influence: FloatArray
    users: int
    spread: float = 0.0
    dilution: float = 0.0
    pooled: float = 0.0

    @classmethod
    def of(cls, sums: FloatArray, weights: FloatArray, among: BoolArray) -> Self:
        """The ratio of the sums to the weights, which have one number a user."""
        weights = weights * among
        total = float(weights.sum())
        users = int(np.count_nonzero(weights))
        if users == 0:
            return cls(np.nan, weights, 0)
        value = float(sums @ among) / total
        influence = (sums * among - value * weights) / total
        dilution = float(weights @ weights) / total**2
        return cls(value, influence, users, float(influence @ influence) / dilution, dilution)

    def __sub__(self, other: "Mean") -> "Mean":
        pooled = max(self.pooled, other.pooled)
        users = min(self.users, other.users)
        return Mean(self.value - other.value, self.influence - other.influence, users, pooled=pooled)

    def __mul__(self, factor: float) -> "Mean":
        spread, pooled = self.spread * factor**2, self.pooled * factor**2
        return Mean(self.value * factor, self.influence * factor, self.users, spread, self.dilution, pooled)

    def over(self, others: "Mean") -> "Mean":
        """Less the mean of other users. A few users who happen to agree get the variance of all."""
        users = self.users + others.users
        spread = (self.spread * self.users + others.spread * others.users) / max(users - 2, 1)
        return replace(self - others, pooled=spread * (self.dilution + others.dilution))

    @property
    def error(self) -> float:
        variance = float(self.influence @ self.influence) * self.users / max(self.users - 1, 1)
        return float(np.sqrt(max(variance, self.pooled)))

    def p_value(self, rounding: float = 0.0, freedom: int | None = None) -> float:
        """Against a true figure of 0 or less."""
        freedom = self.users - 1 if freedom is None else freedom
        if freedom < 1 or not self.value > rounding:
            return 1.0
        return float(special.stdtr(freedom, -self.value / self.error)) if self.error else 0.0

    def interval(self) -> Estimate:
        value = from_influences(self.value, self.influence[self.influence != 0])
        reach = float(special.stdtrit(max(self.users - 1, 1), 0.975)) * self.error
        ends = [end for end in (value.lower, value.upper) if end is not None]
        return Estimate(self.value, min([self.value - reach, *ends]), max([self.value + reach, *ends]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """One model's rows. Each user's `weight`s add up to 1, so that no one counts twice.

    With `otherwise`, what a row would have got after the flip, the harm is what it got less. Without, it is
    what other users got more on the same items. With `shares`, a row is a rank on a list, and the outcome
    is how much of the list a segment's items fill; `history` then holds the users' own preferences.
    A segment begins with one of the `groups`, if there are any.
    """

    name: str
    unit: str = ""
    shape: tuple[int, int]
    user: IntArray
    item: IntArray
    weight: FloatArray
    received: FloatArray
    otherwise: FloatArray | None = None
    shares: bool = False
    #: The harm is how far the outcome moves, up or down.
    either_way: bool = False
    history: "Outcome | None" = None
    groups: Sequence[Condition] = ()
    _sums: dict[tuple[str, Segment, Condition | None], FloatArray] = field(default_factory=dict, init=False)

    @property
    def paired(self) -> bool:
        return self.otherwise is not None

    @cached_property
    def rounding(self) -> float:
        return ROUNDING * float(np.abs(self.received).max(initial=0))

    @cached_property
    def present(self) -> BoolArray:
        return np.bincount(self.user, minlength=self.shape[0]) > 0

    @cached_property
    def cells(self) -> dict[str, Cells]:
        """Users by items: the weighted `loss`, the `weight`, and the `level` that a loss is a share of."""
        loss = -self.received if self.otherwise is None else self.otherwise - self.received
        level = self.received if self.otherwise is None else self.otherwise
        if self.either_way:
            loss = np.abs(loss)
            level = np.maximum(level, self.received)
        values = {"loss": loss, "weight": 1.0, "level": level}
        return {
            name: sparse.coo_array((self.weight * value, (self.user, self.item)), shape=self.shape)
            for name, value in values.items()
        }

    @cached_property
    def by_user(self) -> dict[str, "sparse.csr_array[np.float64, tuple[int, int]]"]:
        return {name: cells.tocsr() for name, cells in self.cells.items()}

    def rows(self, kept: BoolArray) -> "Outcome":
        otherwise = None if self.otherwise is None else self.otherwise[kept]
        columns = {name: getattr(self, name)[kept] for name in ("user", "item", "weight", "received")}
        return replace(self, otherwise=otherwise, **columns)

    def of_users(self, users: BoolArray) -> "Outcome":
        history = self.history and self.history.of_users(users)
        return replace(self.rows(users[self.user]), history=history)

    def without(self, segment: Segment) -> "Outcome":
        """The rows outside the segment. Shares lose its items for everyone, to stay comparable."""
        inside = meeting(segment, "item", self.shape[1])[self.item]
        if not self.shares:
            return self.rows(~(inside & self.users(segment)[self.user]))
        history = self.history and self.history.without(segment)
        return replace(self, weight=self.weight * ~inside, history=history)

    def users(self, segment: Segment, negated: Condition | None = None) -> BoolArray:
        return _meeting(segment, negated, "user", self.shape[0])

    def items(self, segment: Segment, negated: Condition | None = None) -> BoolArray:
        return _meeting(segment, negated, "item", self.shape[1])

    def mean(
        self, segment: Segment, users: BoolArray, negated: Condition | None = None, of: str = "loss"
    ) -> Mean:
        """For these users, on the segment's items."""
        on = on_side(segment, "item")
        weights = self.present.astype(np.float64) if self.shares else self.sums("weight", on, negated)
        return Mean.of(self.sums(of, on, negated), weights, users)

    def sums(self, of: str, on: Segment, negated: Condition | None) -> FloatArray:
        key = of, on, negated if negated in on else None
        if key not in self._sums:
            sums = self.cells[of] @ self.items(on, negated).astype(np.float64)
            self._sums[key] = np.reshape(sums, self.shape[0])
        return self._sums[key]

    def expected(self, segment: Segment, negated: Condition | None = None) -> Mean:
        """What the segment would get without the harm. Less of what its users like less is no harm."""
        users = self.users(segment, negated)
        if self.paired:
            return self.mean(segment, users, negated, "level")
        others = self.mean(segment, ~users, negated, "level")
        if self.history is None:
            return others
        preference, rest = (
            self.history.mean(segment, who, negated, "level").value for who in (users, ~users)
        )
        return others * (preference / rest) if preference < rest else others

    def harm(self, segment: Segment, negated: Condition | None = None) -> Mean:
        users = self.users(segment, negated)
        if self.paired:
            return self.mean(segment, users, negated)
        return self.expected(segment, negated).over(self.mean(segment, users, negated, "level"))

    def relative(self, segment: Segment, negated: Condition | None = None) -> float:
        """The harm as a share of what was to be expected."""
        expected = abs(self.expected(segment, negated).value)
        return self.harm(segment, negated).value / expected if expected > 0 else 0.0

    def excess(self, segment: Segment) -> Mean:
        """The harm beyond what the model does to the rest of the segment's group."""
        if not self.paired or self.shares:
            return self.harm(segment)
        start = segment[:1] if self.groups else ()
        rest = self.without(segment).harm(start)
        return self.harm(segment) - rest if rest.users else self.harm(segment)

    def owed_to(self, segment: Segment, condition: Condition) -> Mean:
        """How much more harm there is with the condition than with its opposite."""
        if condition.side == "item":
            return self.harm(segment) - self.harm(segment, condition)
        inside, beside = (self.mean(segment, self.users(segment, negated)) for negated in (None, condition))
        return inside.over(beside)

    def owed_across_items(self, segment: Segment, condition: Condition) -> tuple[Mean, int]:
        """The same with items as the sample, and its degrees of freedom: a few odd items are no category."""
        users = self.users(segment).astype(np.float64)
        sums, weights = (np.asarray(self.cells[of].T @ users).ravel() for of in ("loss", "weight"))
        inside, beside = (
            Mean.of(sums, weights, self.items(segment, negated)) for negated in (None, condition)
        )
        return inside.over(beside), inside.users + beside.users - 2


def _meeting(segment: Segment, negated: Condition | None, side: ConditionSide, size: int) -> BoolArray:
    """Those who meet the segment's conditions, but the opposite of the `negated` one."""
    members = meeting((condition for condition in segment if condition != negated), side, size)
    return members & ~negated.holds if negated and negated.side == side else members


def of_rows(
    name: str,
    shape: tuple[int, int],
    user: IntArray,
    item: IntArray | None,
    received: FloatArray,
    *,
    otherwise: FloatArray | None = None,
    unit: str = "",
    groups: Sequence[Condition] = (),
) -> Outcome:
    """An outcome with a value a row: a prediction, a click, or with no `item` a user's utility."""
    return Outcome(
        name=name,
        unit=unit,
        shape=shape if item is not None else (shape[0], 1),
        user=user,
        item=np.zeros_like(user) if item is None else item,
        weight=1 / np.bincount(user)[user],
        received=received.astype(np.float64, copy=False),
        otherwise=None if otherwise is None else otherwise.astype(np.float64, copy=False),
        groups=groups,
    )


def at_equal(outcome: Outcome, counts: IntArray) -> Outcome:
    """An outcome of a row a user, as if all had the same count, such as of held-out items to find.

    A segment's mean becomes its total over the total that its counts predict (indirect standardisation).
    """
    sizes = np.log(np.maximum(counts, 1))
    mean = float(outcome.received.mean())
    degree = min(len(np.unique(sizes)) - 1, 3)
    if degree == 0 or mean <= 0:
        return outcome
    curve = np.polynomial.Polynomial.fit(sizes, outcome.received, degree)
    ease = np.maximum(curve(sizes) / mean, 0.1)
    return replace(outcome, weight=ease, received=outcome.received / ease)


def of_shown(
    shape: tuple[int, int],
    user: IntArray,
    item: IntArray,
    *,
    flipped: tuple[IntArray, IntArray] | None = None,
    history: tuple[IntArray, IntArray] | None = None,
    groups: Sequence[Condition] = (),
) -> Outcome:
    """An outcome of what was shown: a user and an item for each rank. An item of -1 is an empty rank."""
    sides = [(user, item)] if flipped is None else [(user, item), flipped]
    weight = np.concatenate([(shown >= 0) / np.bincount(who)[who] for who, shown in sides])
    user, item = (np.concatenate(parts) for parts in zip(*sides, strict=True))
    received = (np.arange(len(user)) < len(sides[0][0])).astype(np.float64)
    return Outcome(
        name="share of the list",
        unit="%",
        shape=shape,
        user=user,
        item=item.clip(min=0),
        weight=weight,
        received=received,
        otherwise=None if flipped is None else 1 - received,
        shares=True,
        history=None if history is None or len(history[0]) == 0 else of_shown(shape, *history),
        groups=groups,
    )


def places(user: IntArray, lists: IntArray) -> tuple[IntArray, IntArray]:
    """Lists, a row each, as a user and an item for each rank."""
    return np.repeat(user, lists.shape[1]), lists.ravel()
