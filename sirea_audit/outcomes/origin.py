"""What a table of outcomes was made from, and what its parts are called."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

#: Starts the name of a data set whose models are unfair on purpose, to test the gate.
CONTROL_PREFIX = "control: "
#: What people call the model that a release would replace, the likeliest first.
IN_SERVICE = (
    "control",
    "ctrl",
    "baseline",
    "live",
    "holdout",
    "old",
    "before",
    "production",
    "prod",
    "current",
    "champion",
)


@dataclass(frozen=True)
class NamedCount:
    what: str
    number: int
    model: str = ""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """`kind` is "situation", "groups" or "logs" for a recommender. `anchor` is its place in the report."""

    anchor: str
    title: str
    kind: str = ""
    #: `None` where the result is of no recommender: it then enters no baseline, and needs no check.
    dataset: str | None = None
    models: tuple[str, ...] = ()
    users: int | None = None
    #: The number of users that its claims cover, where that was stated. Otherwise they cover any like these.
    population: int | None = None
    #: A baseline must have the same `settings`; `remarks`, such as a seed, are only shown.
    settings: Mapping[str, Any] = field(default_factory=dict)
    remarks: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    #: By reason, as in `users_missing_attribute`. `counts` has whatever else was clipped or missing.
    left_out: Mapping[str, int] = field(default_factory=dict)
    counts: tuple[NamedCount, ...] = ()
    #: `notes` are for the provenance; `warnings` also reach the terminal, but bear on no check.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def is_control(self) -> bool:
        return (self.dataset or "").startswith(CONTROL_PREFIX)


@dataclass(frozen=True)
class Quantity:
    """What the users' outcome, or what they were shown, is called.

    `name` goes in a sentence and `scope` in a check's headline. `key` identifies it in a baseline, so it
    must never be reworded. With the `unit` "%", it is shown as a percentage.
    """

    name: str
    key: str
    scope: str
    unit: str = ""
    #: Whether less is better, as with complaints.
    is_unwanted: bool = False
