"""What is stored of a measure: its name, range and direction, and one model's figure on it."""

import json
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, Literal

from sirea_audit.errors import InputError
from sirea_audit.stats import Estimate, difference
from sirea_audit.verdicts import Verdict

#: A lenient threshold this near the worst end of its range may have been typed for its mirror, as 0.05 for
#: 0.95.
SLIP = 1 / 3


@dataclass(frozen=True)
class MeasureSpec:
    """`key` is stored for good. `name` is in plain words, and `meaning` explains it in a sentence."""

    key: str
    name: str
    better: Literal["high", "low"]
    _: KW_ONLY
    #: The range; `None` is no bound.
    low: float | None = 0.0
    high: float | None = 1.0
    #: A threshold worse than this is more likely a slip than a policy.
    lenient: float | None = None
    #: Whether 1 less a lenient threshold is one that a user could have meant.
    has_mirror: bool = True
    #: Follows each figure. With "%", a fraction is shown as a percentage.
    unit: str = ""
    meaning: str = ""
    #: For the page: more on how to read its table, and what it cannot show.
    reading: str = ""
    cannot_show: str = ""
    #: The caption of its table, and the kind of its checks. Both default to the name.
    heading: str = ""
    check: str = ""
    #: What a model does that passes, and one that fails.
    passes: str = "meets the threshold"
    fails: str = "misses the threshold"
    #: Whether a worsening is a fraction of the earlier figure, and not in the measure's own unit.
    is_relative: bool = False

    @property
    def sign(self) -> int:
        """1 if a rise is a change for the worse, and -1 if a fall is."""
        return 1 if self.better == "low" else -1

    @property
    def worst(self) -> float | None:
        return self.high if self.better == "low" else self.low

    def worsening(self, now: Estimate, before: Estimate) -> Estimate:
        """How much worse one figure is than another, taking their samples as independent."""
        return difference(now, before) if self.better == "low" else difference(before, now)

    def worse_end(self, value: Estimate) -> float | None:
        return value.upper if self.better == "low" else value.lower

    def of_change(self) -> "MeasureSpec":
        """The scale of a worsening of this measure."""
        span = None if self.low is None or self.high is None else self.high - self.low
        return MeasureSpec(
            self.key,
            f"{'drop' if self.better == 'high' else 'rise'} in {self.name}",
            "low",
            low=span and -span,
            high=span,
            lenient=span and span / 2,
            unit="%" if self.is_relative else self.unit,
            check=f"{self.check or self.name} regression",
        )

    def holds(self, value: float) -> bool:
        above = self.low is None or value >= self.low
        return math.isfinite(value) and above and (self.high is None or value <= self.high)

    def require(self, what: str, value: object) -> float:
        """A threshold, once it is known to be a number in the range."""
        if isinstance(value, bool) or not isinstance(value, Real) or not self.holds(float(value)):
            ends = (("from", self.low), ("to", self.high))
            span = "".join(f" {word} {end:g}" for word, end in ends if end is not None)
            meant = value / 100 if isinstance(value, int | float) and self.high == 1 else 0
            hint = f" If you mean {value}%, write {meant:g}." if 0.01 < meant <= 1 else ""
            raise InputError(f"{what} is {value!r}, but must be a number{span}.{hint}")
        return float(value)

    def verdict(self, value: Estimate, threshold: float) -> Verdict:
        """The whole interval decides. Written so that a NaN or an absent bound is inconclusive."""
        best, worst = (value.lower, value.upper) if self.better == "low" else (value.upper, value.lower)
        if worst is not None and self.sign * worst <= self.sign * threshold:
            return "pass"
        if best is not None and self.sign * best > self.sign * threshold:
            return "fail"
        return "inconclusive"


FRACTION = MeasureSpec("fraction", "fraction", "high")


@dataclass(frozen=True)
class Suggestion:
    """Thresholds that are met about 19 times in 20, with as many other users and, given seeds, retrained.

    `fair` is the strictest that a model which is fair but for noise meets, and `today` the strictest that
    this model meets. `max_drop` is the least allowance under which it does not regress. Each is `None`
    where it would be so lenient that almost any model passes.
    """

    fair: float | None
    today: float | None
    max_drop: float | None
    basis: str


@dataclass(frozen=True)
class Measurement:
    """One model's figure, as `results.json` holds it. `measure` is a spec's key. `value` is never NaN."""

    model: str
    measure: str
    value: Estimate | None
    users: int
    _: KW_ONLY
    #: The attributes of its grouping.
    by: tuple[str, ...] = ()
    #: The options that it was measured with, where they are not the usual ones, and the same in words.
    options: Mapping[str, Any] = field(default_factory=dict)
    variant: str = ""
    #: Figures to show beside it, by their column's heading.
    beside: Mapping[str, Estimate | float | str | None] = field(default_factory=dict)
    suggested: Suggestion | None = None
    #: Set when the run is assembled.
    anchor: str = ""

    @property
    def key(self) -> tuple[str, ...]:
        return (self.model, self.measure, json.dumps(self.options, sort_keys=True), *self.by)

    @property
    def grouping(self) -> str:
        return " × ".join(self.by)
