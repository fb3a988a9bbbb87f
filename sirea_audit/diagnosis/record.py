"""A slice, as a check and `results.json` hold it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from sirea_audit.stats import Estimate

#: `unknown` where there is no other model, and `unclear` where there are too few users to tell.
HardFor: TypeAlias = Literal["every model", "some models", "this model", "unclear", "unknown"]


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
