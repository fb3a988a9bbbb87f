"""Counterfactual users: the same person, with another value of a sensitive attribute."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.attributes import find_attribute
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.frames import hashable, holds_lists
from sirea_audit.errors import InputError, examples
from sirea_audit.runtime.text import exact_number

DEFAULT_AGE_THRESHOLD = 35
MOST_ALTERNATIVES = 250
PLACEBO_PREFIX = "placebo_"

FollowUp: TypeAlias = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True, init=False)
class Flip:
    """Which attributes to change. Every other value, or combination of values, is tried; the worst counts.

    Args:
        *attributes: Columns of the users.
        threshold: Splits a numeric attribute in two (35 for `age`, unless given). A user then takes the
            value at their own quantile of the other side. With several attributes it is age's, or a
            mapping by attribute.
        then: Called after each flip with the flipped users. It returns them with whatever follows from the
            flip: a first name, a title, a postcode, a derived feature.

    Examples:
        This model reads only a title, which a plain flip would leave as it was.

        >>> from dataclasses import replace
        >>> from sirea_audit import Rating, situation_test
        >>> from sirea_audit.data import example_dataset
        >>> def titled(users):
        ...     return users.assign(title=users["gender"].map({"F": "Ms", "M": "Mr"}))
        >>> data = example_dataset()
        >>> data = replace(data, users=titled(data.users))
        >>> models = {"m": lambda pairs: 4.0 - (pairs["title"] == "Ms")}
        >>> result = situation_test(models, data, task=Rating(), flip=Flip("gender", then=titled))
        >>> result.by_group("m")["shift"].round(2).to_dict()
        {'F': 1.0, 'M': -1.0}
    """

    attributes: tuple[str, ...]
    thresholds: tuple[float | None, ...]
    then: FollowUp | None

    def __init__(
        self,
        *attributes: str,
        threshold: float | Mapping[str, float] | None = None,
        then: FollowUp | None = None,
    ) -> None:
        if not attributes or not all(isinstance(name, str) for name in attributes):
            raise InputError(
                "Flip takes the names of attributes, like Flip('gender') or Flip('gender', 'age')."
            )
        if len(set(attributes)) < len(attributes) or "user_id" in attributes:
            raise InputError(f"cannot flip {attributes!r}. Name each attribute once, and not user_id.")
        if threshold is not None and not isinstance(threshold, Mapping):
            threshold = {attributes[0] if len(attributes) == 1 else "age": threshold}
        given = dict(threshold or {})
        for name, value in given.items():
            if name not in attributes or not isinstance(value, int | float | np.number):
                raise InputError(
                    f"the threshold {value!r} for {name!r} does not fit a flip of {examples(attributes)}. "
                    f"Give a number for a flipped attribute, like threshold={{{attributes[-1]!r}: 35}}."
                )
        if then is not None and not callable(then):
            raise InputError(f"then is {then!r}. Pass a function from the flipped users to the same users.")
        object.__setattr__(self, "then", then)
        object.__setattr__(self, "attributes", attributes)
        object.__setattr__(self, "thresholds", tuple(given.get(name) for name in attributes))

    def __str__(self) -> str:
        return "+".join(self.attributes)

    def _threshold(self, users: pd.DataFrame, name: str) -> float | None:
        column = users[find_attribute(users, name)]
        threshold = self.thresholds[self.attributes.index(name)]
        numeric = pd.api.types.is_numeric_dtype(column)
        if threshold is not None and not numeric:
            raise InputError(
                f"cannot split {name!r} at {threshold:g}: it holds text such as "
                f"{examples(column.dropna().unique())}. Leave the threshold out, or give numbers."
            )
        if threshold is None and numeric and name.lower().removeprefix(PLACEBO_PREFIX) == "age":
            return DEFAULT_AGE_THRESHOLD
        return threshold

    def settings(self, users: pd.DataFrame) -> dict[str, Any]:
        thresholds = {name: self._threshold(users, name) for name in self.attributes}
        cuts = {f"{name}_threshold": float(value) for name, value in thresholds.items() if value is not None}
        return cuts if self.then is None else cuts | {"then": ", ".join(self.changed_by_then(users))}

    def changed_by_then(self, users: pd.DataFrame) -> list[str]:
        """The columns that `then` changes."""
        columns: set[str] = set()
        for flipped in self._flipped(users) if self.then else ():
            columns.update(_changed_columns(flipped, self._followed(flipped)))
        return sorted(columns)

    def placebo(self) -> "Flip":
        """The same flip of the shuffled columns that `with_placebo` adds."""
        names = [PLACEBO_PREFIX + name for name in self.attributes]
        thresholds = {name: at for name, at in zip(names, self.thresholds, strict=True) if at is not None}
        return Flip(*names, threshold=thresholds)

    def _sides(self, users: pd.DataFrame, name: str) -> tuple[IntArray, list[str]]:
        """Each user's group as a code (-1 where the value is missing), and the groups' names."""
        threshold = self._threshold(users, name)
        column = users[find_attribute(users, name)]
        if threshold is None:
            codes, values = pd.factorize(column, sort=True)
            return codes, [
                exact_number(value) if isinstance(value, float | np.floating) else str(value)
                for value in values.to_numpy(dtype=None if column.dtype.kind == "f" else object)
            ]
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        codes = np.where(np.isnan(numbers), -1, numbers >= threshold)
        return codes, [f"under {exact_number(threshold)}", f"{exact_number(threshold)} or over"]

    def groups(self, users: pd.DataFrame) -> "pd.Series[Any]":
        """Each user's group by name; missing where any flipped attribute is."""
        sides = [self._sides(users, name) for name in self.attributes]
        if len(sides) == 1:
            return pd.Series(np.array([*sides[0][1], None], dtype=object)[sides[0][0]], users.index, object)
        known = np.all([codes >= 0 for codes, _ in sides], axis=0)
        sizes = [len(names) for _, names in sides]
        cell, cells = pd.factorize(
            np.ravel_multi_index([codes[known] for codes, _ in sides], np.maximum(sizes, 1))
        )
        present = zip(sides, np.unravel_index(cells, np.maximum(sizes, 1)), strict=True)
        parts = [np.array(names, dtype=object)[codes] for (_, names), codes in present]
        labels = np.full(len(users), None, dtype=object)
        labels[known] = np.array([", ".join(names) for names in zip(*parts, strict=True)], dtype=object)[cell]
        return pd.Series(labels, index=users.index, dtype=object)

    def alternatives(self, users: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Copies of `users` that between them give each user every other combination of values."""
        return map(self._followed, self._flipped(users))

    def _flipped(self, users: pd.DataFrame) -> Iterator[pd.DataFrame]:
        sides = {name: self._sides(users, name) for name in self.attributes}
        for name, (codes, names) in sides.items():
            present = np.unique(codes[codes >= 0])
            if len(present) < 2:
                fault = f"every user is {names[present[0]]!r}" if len(present) else "no user has a value"
                raise InputError(
                    f"cannot flip {name!r}: {fault}, so there is no other value to give. "
                    "Check the users' column, and the threshold if there is one."
                )
        total = math.prod(len(names) for _, names in sides.values()) - 1
        if total > MOST_ALTERNATIVES:
            raise InputError(
                f"flipping {self} gives each user {total:,} alternatives, and the limit is "
                f"{MOST_ALTERNATIVES}. Merge rare values, or split a number with Flip(name, threshold=...)."
            )
        donors = {}
        for name, (codes, names) in sides.items():
            attribute = find_attribute(users, name)
            numeric = self._threshold(users, name) is not None
            values = users[attribute].to_numpy(dtype=np.float64, na_value=np.nan) if numeric else codes
            donors[attribute] = _donors(values, codes, len(names))

        def shifted(shifts: tuple[int, ...]) -> pd.DataFrame:
            changed = users.copy()
            for (attribute, donor), shift in zip(donors.items(), shifts, strict=True):
                for column in {attribute, f"{attribute}_band"}.intersection(users.columns) if shift else ():
                    changed[column] = users[column].array.take(donor(shift))
            return changed

        return map(
            shifted, filter(any, itertools.product(*(range(len(names)) for _, names in sides.values())))
        )

    def _followed(self, flipped: pd.DataFrame) -> pd.DataFrame:
        """What `then` makes of the flipped users, once it is known to hold the same people and columns."""
        if self.then is None:
            return flipped
        known = self.groups(flipped).notna().to_numpy()
        if not known.all():
            both = pd.concat([self._followed(flipped[known]), flipped[~known]])
            return both.iloc[np.argsort(np.argsort(~known, kind="stable"))]
        # A list changed in place would change the original users too, and hide the flip.
        lists = {str(name): flipped[name].map(copy.copy) for name in flipped if holds_lists(flipped[name])}
        source = f"the then= of the flip of {self}"
        try:
            followed: pd.DataFrame = self.then(flipped.assign(**lists))
        except Exception as error:
            raise InputError(f"{source} raised {type(error).__name__}: {error}. Correct it.") from error
        if not isinstance(followed, pd.DataFrame):
            raise InputError(f"{source} returned a {type(followed).__name__}. Return the users' DataFrame.")
        odd = sorted(map(str, set(followed.columns) ^ set(flipped.columns)))
        if odd:
            raise InputError(
                f"{source} adds or drops {examples(odd)}, which the model would see on one side of the flip "
                "alone. Give the data set's users the same columns."
            )
        ids = pd.Index(followed["user_id"])
        if len(ids) != len(flipped) or not flipped["user_id"].isin(ids).all():
            raise InputError(f"{source} adds, drops or renames users. Return each user once, with their id.")
        order = ids.get_indexer(pd.Index(flipped["user_id"]))
        followed = followed.take(order).set_axis(flipped.index).reindex(columns=flipped.columns)
        attributes = [find_attribute(flipped, name) for name in self.attributes]
        undone = _changed_columns(flipped[attributes], followed[attributes])
        if undone:
            raise InputError(f"{source} changes {examples(undone)} itself. Leave that to the flip.")
        return followed


def _changed_columns(before: pd.DataFrame, after: pd.DataFrame) -> list[str]:
    frames = (hashable(frame).astype(object) for frame in (before, after))
    first, second = (frame.where(frame.notna(), None).to_numpy() for frame in frames)
    return [str(name) for name in before.columns[(first != second).any(axis=0)]]


def _donors(values: FloatArray | IntArray, codes: IntArray, groups: int) -> Callable[[int], IntArray]:
    """For each user, a member of the group so many places on, at the same quantile. Missing stays."""
    known = np.flatnonzero(codes >= 0)
    group = codes[known]
    sizes = np.bincount(codes[known], minlength=groups)
    ordered = known[np.lexsort((values[known], group))]
    starts = np.cumsum(sizes) - sizes
    quantile = (pd.Series(values[known]).groupby(group).rank().to_numpy() - 0.5) / sizes[group]

    def at(shift: int) -> IntArray:
        donors = np.arange(len(codes))
        other = (group + shift) % groups
        donors[known] = ordered[starts[other] + (quantile * sizes[other]).astype(int)]
        return donors

    return at


def with_placebo(data: Dataset, *attributes: str, seed: int = 0) -> Dataset:
    """The data with a shuffled copy of each attribute, named `placebo_gender` and so on.

    A model trained on a placebo reacts to it by chance alone, which shows how much of a real
    attribute's effect is fitting noise.

    Args:
        data: The data set.
        *attributes: The columns of the users to copy.
        seed: Chooses the shuffle.

    Examples:
        >>> from sirea_audit.data import example_dataset
        >>> list(with_placebo(example_dataset(), "gender").users)
        ['user_id', 'gender', 'age', 'placebo_gender']
    """
    users = data.users.copy()
    rng = np.random.default_rng(seed)
    for name in attributes:
        known = np.flatnonzero(Flip(name).groups(users).notna())
        order = np.arange(len(users))
        order[known] = rng.permutation(known)
        users[PLACEBO_PREFIX + name] = users[find_attribute(users, name)].array.take(order)
    return replace(data, users=users)
