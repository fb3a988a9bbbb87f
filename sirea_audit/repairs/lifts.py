"""The table of lifts, and the arithmetic that applies it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, TypeAlias

import numpy as np
import pandas as pd
from msgspec import Meta
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Matrix
from sirea_audit.data.spellings import spelling_key
from sirea_audit.outcomes.grouping import groupings
from sirea_audit.stored import Size

#: What a lift is added to: the model's score or, where it gives only ranks, -ln(rank).
Basis: TypeAlias = Literal["score", "rank"]
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=1e100)]


@dataclass(frozen=True)
class Lift:
    """`amount` is added to a `category`'s items, for one `group` of the attributes `by` or for everyone.

    With `fades_at` it shrinks to nothing as the category's share of the user's best items rises to that.
    """

    category: str
    amount: Positive
    by: tuple[str, ...] = ()
    group: str | None = None
    fades_at: Positive | None = None

    def __post_init__(self) -> None:
        if bool(self.by) != (self.group is not None):
            raise ValueError("a lift has both `by` and `group`, or neither")

    def is_for(self, label: str) -> bool:
        """In serving, a group may be spelled another way than in the data of the fit."""
        theirs, own = (
            list(map(spelling_key, self.by, name.split(" × ", len(self.by) - 1)))
            for name in (label, self.group or "")
        )
        return theirs == own


@dataclass(frozen=True)
class LiftTable:
    """`items` has the ids of each category's items. Arrays by category are in its order.

    `k` is the lists' length. A lift fades by the share of its category among a user's `depth` best items.
    """

    basis: Basis
    k: Size
    depth: Size
    lifts: tuple[Lift, ...]
    items: Mapping[str, tuple[str, ...]]

    def __post_init__(self) -> None:
        if any(lift.category not in self.items for lift in self.lifts):
            raise ValueError("a lift's category has no entry in `items`")

    def membership(self, items: "pd.Index[str]") -> Matrix:
        """Items by categories, with a last, empty row for the -1 of an empty rank."""
        columns = [items.get_indexer(pd.Index(ids, dtype=object)) for ids in self.items.values()]
        rows = [np.unique(column[column >= 0]) for column in columns]
        row, starts = np.concatenate([np.empty(0, np.intp), *rows]), np.cumsum([0, *map(len, rows)])
        shape = len(items) + 1, len(self.items)
        return sparse.csr_array(sparse.csc_array((np.ones(len(row)), row, starts), shape=shape))

    def shares(self, best: IntArray, membership: Matrix) -> FloatArray:
        """Users by categories: the share of each among their `best` items, down to the depth."""
        best = best[:, : self.depth]
        user = np.arange(len(best)).repeat(best.shape[1])
        shape = len(best), membership.shape[0]
        listed = sparse.csr_array((np.ones(len(user)), (user, best.ravel() % shape[1])), shape=shape)
        return np.asarray((listed @ membership).toarray() / self.depth)

    def reach(self, users: pd.DataFrame, shares: FloatArray) -> FloatArray:
        """Users by lifts: how much of each lift a user gets, from 0 to 1."""
        divisions = {by: groupings(users, by)[-1] for by in {lift.by for lift in self.lifts} if by}
        reach = np.ones((len(users), len(self.lifts)))
        for at, lift in enumerate(self.lifts):
            if lift.by:
                grouping = divisions[lift.by]
                reach[:, at] = np.array([*map(lift.is_for, grouping.labels), False])[grouping.row]
            if lift.fades_at is not None:
                reach[:, at] *= np.maximum(1 - shares[:, self.columns[at]] / lift.fades_at, 0)
        return reach

    @property
    def fades(self) -> bool:
        return any(lift.fades_at for lift in self.lifts)

    @cached_property
    def columns(self) -> IntArray:
        """Each lift's category, by its position."""
        return pd.Index(list(self.items)).get_indexer(pd.Index([lift.category for lift in self.lifts]))

    def by_category(self, reach: FloatArray, amounts: Sequence[float] | FloatArray) -> FloatArray:
        """Users by categories: the sum of the lifts, were they of these amounts."""
        shape = len(self.lifts), len(self.items)
        return np.asarray(
            reach
            @ sparse.csr_array(
                (np.asarray(amounts, np.float64), (np.arange(shape[0]), self.columns)), shape=shape
            )
        )

    def bonuses(self, users: pd.DataFrame, best: IntArray, membership: Matrix) -> FloatArray:
        """Users by categories."""
        reach = self.reach(users, self.shares(best, membership))
        return self.by_category(reach, [lift.amount for lift in self.lifts])


@dataclass(frozen=True, eq=False)
class ListRows:
    """Lists as rows, in any order. `user` and `item` are positions in `users` and `items`.

    `score` is the negative of the rank, where the model gives only that. `seen` rows are never lifted.
    """

    users: pd.DataFrame
    items: "pd.Index[str]"
    user: IntArray
    item: IntArray
    score: FloatArray
    seen: BoolArray

    @cached_property
    def basis(self) -> Basis:
        return "rank" if np.all((self.score <= 0) & (self.score == self.score.round())) else "score"

    @cached_property
    def order(self) -> IntArray:
        """The rows, by user and then from the best."""
        return np.lexsort((self.item, -self.score, self.user))

    @cached_property
    def position(self) -> IntArray:
        """Each row's place on its list, from 0."""
        user, position = self.user[self.order], np.empty_like(self.order)
        position[self.order] = np.arange(len(user)) - np.searchsorted(user, user)
        return position

    def base(self, basis: Basis) -> FloatArray:
        return self.score if basis == "score" else -np.log(self.position + 1.0)

    def frame(self, length: int) -> pd.DataFrame:
        """The heads of the lists, in order."""
        kept = self.order[self.position[self.order] < length]
        ids = {
            "user_id": self.users["user_id"].to_numpy()[self.user[kept]],
            "item_id": self.items[self.item[kept]],
        }
        return pd.DataFrame(ids).assign(rank=self.position[kept] + 1, score=self.score[kept])

    def head(self, values: FloatArray | IntArray | BoolArray, length: int, fill: float) -> np.ndarray:
        """One value a row, as users by ranks."""
        head, kept = np.full((len(self.users), length), fill, dtype=values.dtype), self.position < length
        head[self.user[kept], self.position[kept]] = values[kept]
        return head
