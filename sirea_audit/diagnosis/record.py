"""A diagnosis and its slices, as a check and `results.json` hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from sirea_audit.runtime.files import UNSTORED
from sirea_audit.stats import Estimate

#: `unknown` where there is no other model, and `unclear` where there are too few users to tell.
HardFor: TypeAlias = Literal["every model", "some models", "this model", "unclear", "unknown"]
#: What a contrast calls any ranking metric.
LIST_QUALITY = "quality of recommendations"


@dataclass(frozen=True, kw_only=True)
class Slice:
    """A segment and its `harm`, in the outcome's unit, on the `users` that the search never saw.

    `expected` is what they would get after the flip, or what other users get. `shared` is the part of the
    segment's difficulty that other models show too, and `change` the harm less that under `against`.
    """

    segment: str
    description: str
    columns: tuple[str, ...]
    group: str | None
    outcome: str
    unit: str
    compared_with: Literal["flip", "others", "tastes", "either way"]
    harm: Estimate
    expected: float
    users: int
    hard_for: HardFor
    shared: float | None
    shared_with: tuple[str, ...]
    against: str | None
    change: Estimate | None
    #: Whether the outcome is a share of what is shown, and the conditions that make the segment.
    is_share: bool = field(default=False, compare=False, metadata=UNSTORED)
    conditions: Any = field(default=(), repr=False, compare=False, metadata=UNSTORED)

    @property
    def has_changed(self) -> bool:
        """Whether the change is proven, and is at least a tenth of the harm."""
        change = self.change
        now = self.harm.estimate
        if change is None or change.lower is None or change.upper is None:
            return False
        is_proven = not change.lower <= 0 <= change.upper
        return is_proven and abs(change.estimate) >= 0.1 * max(now, abs(now - change.estimate))


@dataclass(frozen=True)
class Contrast:
    """The two figures behind a harm: what the `harmed` get of a `quantity`, and what the `other` get."""

    quantity: str
    unit: str
    harmed: str
    received: float
    other: str
    expected: float
    #: False where `other` is a yardstick, such as a limit, and not people.
    is_other_people: bool = True


class Row(NamedTuple):
    """One labelled line of a check's message."""

    label: str
    text: str


@dataclass(frozen=True)
class Diagnosis:
    """`worse_off` says who is, or why nobody is shown to be. `harmed` is that group, if there is one."""

    worse_off: str | None = None
    rows: Sequence[Row] = ()
    harmed: str | None = None
    next_steps: Sequence[str] = ()
    slices: tuple[Slice, ...] = ()
    #: The category that is kept from the harmed group, if that is the harm.
    category: str | None = None
    contrast: Contrast | None = None
    #: The real id behind each pseudonym in the rows.
    user_ids: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def lines(self) -> tuple[Row, ...]:
        if self.worse_off is None:
            return tuple(self.rows)
        return Row("worse off", self.worse_off), *self.rows
