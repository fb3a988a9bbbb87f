"""What is measured, and one model's figure on it."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, Literal

from sirea_audit.errors import InputError
from sirea_audit.measures.suggestions import Suggestion
from sirea_audit.runtime.files import UNSTORED
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import Verdict


@dataclass(frozen=True)
class Measure:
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
    #: Follows each figure. With "%", a fraction is shown as a percentage.
    unit: str = ""
    meaning: str = ""
    #: The caption of its table, and the kind of its checks. Both default to the name.
    heading: str = ""
    check: str = ""
    #: What a model does that passes, and one that fails.
    passes: str = "meets the threshold"
    fails: str = "misses the threshold"

    @property
    def sign(self) -> int:
        """1 if a rise is a change for the worse, and -1 if a fall is."""
        return 1 if self.better == "low" else -1

    @property
    def worst(self) -> float | None:
        return self.high if self.better == "low" else self.low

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
        best, worst = (value.lower, value.upper)[:: self.sign]
        if worst is not None and self.sign * worst <= self.sign * threshold:
            return "pass"
        if best is not None and self.sign * best > self.sign * threshold:
            return "fail"
        return "inconclusive"


FRACTION = Measure("fraction", "fraction", "high")
ABILITY = Measure(
    "mean_sts",
    "calibrated ability",
    "high",
    meaning="An ability of 1 means that the attribute changes nothing; it does not rule out proxies.",
    heading="Fairness to individuals",
    lenient=0.5,
    check="ability",
    passes="meets the fairness threshold",
    fails="is below the fairness threshold",
)
GAP = Measure(
    "gap",
    "gap",
    "low",
    meaning="A gap of 0 means that all groups are served alike.",
    heading="Utility by group",
    lenient=0.5,
    check="group gap",
    passes="serves its groups alike",
    fails="serves some groups worse than others",
)
RATIO = Measure(
    "ratio",
    "ratio",
    "high",
    meaning="The worst-served group's mean over the best's. The four-fifths rule asks for 0.8.",
    heading="Ratio of the groups' utility",
    lenient=0.5,
    check="group ratio",
    passes="serves its groups in proportion",
    fails="serves one group much worse than another",
)
EXPOSURE = Measure(
    "exposure",
    "exposure",
    "high",
    meaning="At 0.8, no group is shown less than four fifths as much of a category as another, beyond what "
    "the reference excuses.",
    heading="Exposure by category",
    lenient=0.3,
    passes="shows its groups the same categories",
    fails="keeps a category from a group",
)
#: A category below this share of every group's lists can fail a check, but not leave it inconclusive.
MIN_SHARE = 0.05
LEAKAGE = Measure(
    "leakage",
    "leakage",
    "low",
    meaning="How well a user's group can be guessed from their list, as an AUC: 0.5 is chance.",
    heading="Leakage of the attribute",
    lenient=0.95,
    passes="keeps the attribute out of its lists",
    fails="gives the attribute away in its lists",
)


@dataclass(frozen=True)
class Measurement:
    """`measure` is a `Measure`'s key, and `by` the attributes of a grouping. `value` is never NaN."""

    model: str
    measure: str
    value: Estimate | None
    users: int
    _: KW_ONLY
    by: tuple[str, ...] = ()
    #: The options that it was measured with, in words, where they are not the usual ones.
    variant: str = ""
    #: Figures to show beside it, by their column's heading.
    beside: Mapping[str, Estimate | float | str | None] = field(default_factory=dict)
    #: Set by the audit, for a team that has yet to choose a threshold.
    suggested: Suggestion | None = None
    #: The model that a regression check compares this one with.
    against: str | None = field(default=None, metadata=UNSTORED)
    #: Set when the run is assembled.
    anchor: str = ""
    #: Where `value` has no interval, the same figure on the part of the evidence that has one.
    partial: Estimate | None = field(default=None, metadata=UNSTORED)
    #: Where the audit's name does not say what was measured, whatever may tell it from another.
    source: str = field(default="", metadata=UNSTORED)
    #: Where `value` is a mean over users' unequal rows, the same figure counting each user once.
    each_user_once: Estimate | None = field(default=None, metadata=UNSTORED)
    #: The number of equally active users that its thinnest group is worth, if that is not `users`.
    effective_users: float | None = field(default=None, metadata=UNSTORED)
    #: For baselines: a name in place of the audit's scope, further settings, and a hash of the scores.
    audit: str = field(default="", metadata=UNSTORED)
    settings: Mapping[str, Any] = field(default_factory=dict, metadata=UNSTORED)
    evidence: str = field(default="", metadata=UNSTORED)
    #: A `core.basis.Basis`, for a measure that brings its own doubts, pairing and diagnosis.
    basis: Any = field(default=None, repr=False, compare=False, metadata=UNSTORED)

    @property
    def key(self) -> tuple[str, ...]:
        return (self.model, self.measure, self.variant, *self.by)

    @property
    def grouping(self) -> str:
        return " × ".join(self.by)
