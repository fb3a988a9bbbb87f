"""The ways to split the data in "All the Cool Kids" (its sections 3.3 and 4.3)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.errors import InputError, require_count
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.lists.folds import Fold, GivenSplit
from sirea_audit.outcomes.lists.interactions import CodedInteractions

PROTOCOLS = ("given", "users", "balanced", "u1r")


@dataclass(frozen=True)
class Splits:
    """How a group audit splits the data, where it retrains the models.

    Args:
        protocol: "given" keeps the data set's own parts. "users" deals the users into folds. "balanced"
            does so with equally many from each group of the first attribute. "u1r" deals the items into
            folds, and tests one pair at a time.
        folds: How many folds there are.
        held_out: How many items of each user, or under "u1r" users of each item, are tested.
        repeats: How often it is all done, each time on new splits.
        sample: The most users, or items, to test in a fold.
        per_group: Under "balanced", the users of each group. The default is the smallest group's size.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> class Popular:
        ...     def train(self, data):
        ...         counts = data.train["item_id"].value_counts()
        ...         return lambda pairs: pairs["item_id"].map(counts).fillna(0)
        >>> splits = Splits("balanced", folds=2, per_group=50)
        >>> result = group_audit({"popular": Popular()}, example_dataset(), by="gender", protocol=splits)
        >>> result.by_group("popular")["users"].to_dict()
        {'F': 50, 'M': 50}
    """

    protocol: str
    _: KW_ONLY
    folds: int = 5
    held_out: int = 5
    repeats: int = 1
    sample: int | None = None
    per_group: int | None = None

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise InputError(f"unknown protocol {self.protocol!r}. Use one of: {', '.join(PROTOCOLS)}.")
        for name, value in self._sizes().items():
            if value is not None or name not in ("sample", "per_group"):
                require_count(name, value)
        if self.per_group is not None and self.protocol != "balanced":
            raise InputError("per_group applies to the 'balanced' protocol only. Use that, or leave it out.")
        has_sizes = any(size != getattr(Splits, name) for name, size in self._sizes().items())
        if self.protocol == "given" and has_sizes:
            raise InputError("the 'given' protocol makes no splits, so it takes no sizes. Use 'users'.")

    def __str__(self) -> str:
        return self.protocol

    def _sizes(self) -> dict[str, int | None]:
        return {name: getattr(self, name) for name in ("folds", "held_out", "repeats", "sample", "per_group")}

    def settings(self) -> dict[str, Any]:
        sizes = {} if self.protocol == "given" else self._sizes()
        return {"protocol": self.protocol} | {name: size for name, size in sizes.items() if size is not None}

    def split(
        self, coded: CodedInteractions, balance: Grouping, seed: int
    ) -> tuple[list[Fold], dict[str, int]]:
        if self.protocol == "given":
            return GivenSplit().split(coded, balance, seed)
        return _make_folds(coded, self, balance, seed)


def _make_folds(
    coded: CodedInteractions, splits: Splits, balance: Grouping, seed: int
) -> tuple[list[Fold], dict[str, int]]:
    """The folds, and how many users or items cannot be tested."""
    everyone = np.ones(len(coded.users), dtype=bool)
    # One row a pair, in an order that does not depend on the order of the input.
    pairs = len(coded.user) - 1 - np.unique(coded.pair[::-1], return_index=True)[1]
    unit, other, owner = (
        ("items", "users", coded.item) if splits.protocol == "u1r" else ("users", "items", coded.user)
    )
    sizes = np.bincount(owner[pairs], minlength=len(coded.users) if unit == "users" else 0)
    testable = sizes > splits.held_out
    folds = []
    for repeat in range(splits.repeats):
        rng = np.random.default_rng([seed, repeat])
        population = _balanced(balance, testable, splits, rng) if splits.protocol == "balanced" else everyone
        dealt = rng.permutation(np.flatnonzero(testable & population if unit == "users" else testable))
        if len(dealt) < splits.folds:
            raise InputError(
                f"only {len(dealt):,} {unit} have more than {splits.held_out} {other}, too few for "
                f"{splits.folds} folds. Give more data, or lower held_out or folds in Splits(...)."
            )
        held = _hold_out(pairs, owner[pairs], splits.held_out, rng)
        for part in np.array_split(dealt, splits.folds):
            folds.append(Fold(repeat, held[np.isin(owner[held], part[: splits.sample])], population))
    return folds, {f"{unit}_with_too_few_{other}": int(np.sum((sizes > 0) & ~testable))}


def _hold_out(rows: IntArray, owner: IntArray, count: int, rng: np.random.Generator) -> IntArray:
    """`count` of each owner's rows, at random."""
    order = np.argsort(owner + rng.random(len(rows)) / 2)
    position = np.arange(len(rows)) - np.searchsorted(owner[order], owner[order])
    return rows[order[position < count]]


def _balanced(grouping: Grouping, testable: BoolArray, splits: Splits, rng: np.random.Generator) -> BoolArray:
    pools = {
        name: np.flatnonzero(testable & (grouping.code == code))
        for code, name in enumerate(grouping.names)
        if grouping.members[code]
    }
    if len(pools) < 2:
        raise InputError(f"{grouping} has fewer than two groups, so there is nothing to balance. Check it.")
    smallest = min(pools, key=lambda name: len(pools[name]))
    size = splits.per_group or max(len(pools[smallest]), 1)
    if size > len(pools[smallest]):
        raise InputError(
            f"cannot draw {size:,} users from each group of {grouping}: {smallest!r} has "
            f"{len(pools[smallest]):,} with more than {splits.held_out} items. Lower per_group or held_out, "
            "or merge that group with another."
        )
    population = np.zeros(len(testable), dtype=bool)
    for pool in pools.values():
        population[rng.choice(pool, size, replace=False)] = True
    return population
