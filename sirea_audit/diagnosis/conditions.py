"""The conditions that a segment is made of, from the columns of the users and the items."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import SEPARATOR, Categories
from sirea_audit.outcomes.grouping import Grouping

ConditionSide: TypeAlias = Literal["user", "item"]
Relation: TypeAlias = Literal["=", "has", ">=", "<", "is"]

#: In each half of the users. It also keeps a segment from pointing at one person.
LEAST_USERS = 10
#: Of one column, the most frequent.
MOST_VALUES = 2_000
#: Whole numbers with no more values than this may be codes, so each value is also a category.
MOST_CODES = 25
_CUTS = 14
_OF_PEOPLE = re.compile(r"user|friend|follow|referr|member|account|(^|_)ids?$", re.IGNORECASE)


@dataclass(frozen=True)
class Condition:
    """`members` are the positions, among `size` users or items, of those that meet it."""

    side: ConditionSide
    column: str
    relation: Relation
    value: str
    members: IntArray = field(compare=False, repr=False)
    size: int = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.column} {self.relation} {self.value}"

    @property
    def ordered(self) -> bool:
        return self.relation in (">=", "<")

    @property
    def holds(self) -> BoolArray:
        mask = np.zeros(self.size, dtype=bool)
        mask[self.members] = True
        return mask


@dataclass(frozen=True, eq=False)
class SegmentFeatures:
    """`users` has a row a user, in the order of the outcomes' codes; `catalogue` orders the items.

    `activity` counts each user's interactions, and `popularity` each item's.
    """

    users: pd.DataFrame
    catalogue: "pd.Index[str] | None" = None
    items: pd.DataFrame | None = None
    activity: IntArray | None = None
    popularity: IntArray | None = None

    @cached_property
    def draw(self) -> FloatArray:
        """A number from 0 to 1 for each user. It follows the id, so the order of rows changes nothing."""
        ids = self.users["user_id"].to_numpy(dtype=object)
        return np.asarray(pd.util.hash_array(ids, categorize=False) / 2.0**64)

    @cached_property
    def of_users(self) -> list[Condition]:
        columns = _with_count(self.users.drop(columns="user_id"), "number of interactions", self.activity)
        return self._conditions("user", columns, 2 * LEAST_USERS)

    @cached_property
    def of_items(self) -> list[Condition]:
        if self.catalogue is None:
            return []
        table = pd.DataFrame(index=self.catalogue)
        if self.items is not None:
            table = self.items.set_index("item_id").drop(columns="title", errors="ignore")
            table = table.reindex(self.catalogue)
        columns = _with_count(table, "popularity", self.popularity)
        return self._conditions("item", columns, 1)

    def _conditions(
        self, side: ConditionSide, columns: Iterable[tuple[str, "pd.Series[Any]"]], least: int
    ) -> list[Condition]:
        """Those with `least` members, but none that holds a user's id, as a column of sellers may."""
        conditions = [condition for column in columns for condition in _conditions(side, *column, least)]
        ids = self.users["user_id"]
        named = set(ids[ids.isin({condition.value for condition in conditions})])
        return [
            condition
            for condition in conditions
            if not (condition.value in named and _names_a_user(condition))
        ]


def group_conditions(grouping: Grouping) -> list[Condition]:
    """One condition for each group."""
    size = len(grouping.code)
    parts = zip(grouping.names, grouping.split(np.arange(size)), strict=False)
    return [Condition("user", str(grouping), "=", name, members, size) for name, members in parts]


def on_side(conditions: Iterable[Condition], side: ConditionSide) -> tuple[Condition, ...]:
    return tuple(condition for condition in conditions if condition.side == side)


def meeting(conditions: Iterable[Condition], side: ConditionSide, size: int) -> BoolArray:
    """Which users, or which items, meet all the conditions on their side."""
    mask = np.ones(size, dtype=bool)
    for condition in on_side(conditions, side):
        mask &= condition.holds
    return mask


def _names_a_user(condition: Condition) -> bool:
    """A number that is also someone's id is most often a code or an age, unless its column is of people."""
    return not condition.value.isdecimal() or _OF_PEOPLE.search(condition.column) is not None


def _with_count(
    table: pd.DataFrame, name: str, counts: IntArray | None
) -> Iterator[tuple[str, "pd.Series[Any]"]]:
    yield from ((str(column), values.reset_index(drop=True)) for column, values in table.items())
    if counts is not None:
        yield f"counted {name}" if name in table else name, pd.Series(counts)


def _conditions(side: ConditionSide, name: str, values: "pd.Series[Any]", least: int) -> list[Condition]:
    parts: list[tuple[Relation, str, IntArray]] = []
    if pd.api.types.is_datetime64_any_dtype(values):
        name = f"year of {name}"
        values = values.dt.year
    elif values.dtype == object:
        values = values.infer_objects()
    if pd.api.types.is_any_real_numeric_dtype(values):
        numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
        parts += _ranges(numbers)
        codes = np.unique(numbers[np.isfinite(numbers)])
        if len(codes) <= MOST_CODES and np.all(codes % 1 == 0):
            parts = parts if len(codes) > 2 else []
            parts += [("=", f"{code:.0f}", np.flatnonzero(numbers == code)) for code in codes]
        missing = np.isnan(numbers)
    else:
        categories, missing = _categories(values, least)
        parts += categories
    parts.append(("is", "missing", np.flatnonzero(missing)))
    size = len(values)
    return [Condition(side, name, *part, size) for part in parts if least <= len(part[2]) < size]


def _categories(
    values: "pd.Series[Any]", least: int
) -> tuple[list[tuple[Relation, str, IntArray]], BoolArray]:
    """Each frequent value's members, and who has no value. A list or `a|b` counts for each of its values."""
    cells = values.astype(object).explode()
    known = cells.dropna()
    code, distinct = pd.factorize(known if pd.api.types.infer_dtype(known) == "string" else known.map(str))
    owner = cells.index.to_numpy()[cells.notna()]
    missing = np.bincount(owner, minlength=len(values)) == 0
    parts = pd.Series(distinct, dtype=object).str.split(SEPARATOR, regex=False).explode()
    part, names = pd.factorize(parts)
    held = _marks(owner, code, (len(values), len(distinct)))
    held = held @ _marks(parts.index.to_numpy(), part, (len(distinct), len(names)))
    uses = np.bincount(held.indices, minlength=len(names))
    # A value that one item in a column of names has to itself is that item, and no category.
    least = max(least, 2) if len(names) > max(MOST_CODES, len(values) / 2) else least
    kept = np.argsort(-uses, kind="stable")[: min(MOST_VALUES, int(np.sum(uses >= least)))]
    frequent = names[kept]
    spelled = Categories.of(pd.DataFrame({"item_id": frequent, "value": frequent}), "value", frequent)
    columns = sparse.csc_array(held[:, kept] @ spelled.matrix)
    relation: Relation = "has" if np.diff(held.indptr).max(initial=0) > 1 else "="
    members = np.split(columns.indices, columns.indptr[1:-1])
    return [(relation, name, rows) for name, rows in zip(spelled.names, members, strict=False)], missing


def _marks(row: IntArray, column: IntArray, shape: tuple[int, int]) -> "sparse.csr_array[np.float64]":
    return sparse.csr_array((np.ones(len(row)), (row, column)), shape=shape)


def _ranges(numbers: FloatArray) -> Iterator[tuple[Relation, str, IntArray]]:
    order = np.argsort(numbers, kind="stable")[: np.sum(~np.isnan(numbers))]
    ordered = numbers[order]
    finite = ordered[np.isfinite(ordered)]
    # Of the cuts that divide the values alike, the last is nearest to the values that it admits.
    cuts = {int(np.searchsorted(ordered, cut)): cut for cut in sorted(_round_cuts(finite, len(finite)))}
    for at, cut in cuts.items():
        if 0 < at < len(order):
            yield ">=", f"{cut:.12g}", order[at:]
            yield "<", f"{cut:.12g}", order[:at]


def _round_cuts(ordered: FloatArray, total: int, depth: int = 3) -> set[float]:
    """Round numbers across the sorted values, and finer ones where a quarter of all lie between two."""
    if len(ordered) == 0 or ordered[0] == ordered[-1]:
        return set()
    distinct = np.unique(ordered)
    if len(distinct) <= _CUTS:
        return {float(f"{value:.12g}") for value in distinct[1:]}
    low, high = np.quantile(ordered, [0.01, 0.99])
    low, high = (low, high) if low < high else (ordered[0], ordered[-1])
    rough = (high - low) / (_CUTS if len(ordered) == total else _CUTS / 2)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    cuts = [
        float(f"{steps * step:.12g}") for steps in range(math.ceil(low / step), math.floor(high / step) + 1)
    ]
    crowded = [part for part in np.split(ordered, np.searchsorted(ordered, cuts)) if len(part) > total / 4]
    return set(cuts).union(*(_round_cuts(part, total, depth - 1) for part in crowded if depth > 1))
