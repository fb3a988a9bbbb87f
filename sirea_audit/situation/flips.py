"""Counterfactual users: the same person, with another value of a sensitive attribute."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.data.attributes import find_attribute
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError, examples

DEFAULT_AGE_THRESHOLD = 35
MOST_ALTERNATIVES = 250
PLACEBO_PREFIX = "placebo_"


@dataclass(frozen=True, init=False)
class Flip:
    """Which attributes to change. Every other value, or combination of values, is tried; the worst counts.

    A `threshold` splits a numeric attribute in two (35 for `age`, unless given). A user then takes the
    value at their own quantile of the other side. With several attributes, `threshold` is age's, or a
    mapping by attribute.
    """

    attributes: tuple[str, ...]
    thresholds: tuple[float | None, ...]

    def __init__(self, *attributes: str, threshold: float | Mapping[str, float] | None = None) -> None:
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
        found = {name: self._threshold(users, name) for name in self.attributes}
        return {f"{name}_threshold": float(value) for name, value in found.items() if value is not None}

    def placebo(self) -> "Flip":
        """The same flip of the shuffled columns that `with_placebo` adds."""
        names = [PLACEBO_PREFIX + name for name in self.attributes]
        thresholds = {name: at for name, at in zip(names, self.thresholds, strict=True) if at is not None}
        return Flip(*names, threshold=thresholds)

    def _sides(self, users: pd.DataFrame, name: str) -> tuple[IntArray, list[str]]:
        """Each user's group as a code (-1 where the value is missing), and the groups' names."""
        threshold, column = self._threshold(users, name), users[find_attribute(users, name)]
        if threshold is None:
            codes, values = pd.factorize(column, sort=True)
            return codes, [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        codes = np.where(np.isnan(numbers), -1, numbers >= threshold)
        return codes, [f"under {threshold:g}", f"{threshold:g} or over"]

    def groups(self, users: pd.DataFrame) -> "pd.Series[Any]":
        """Each user's group by name; missing where any flipped attribute is."""
        sides = [self._sides(users, name) for name in self.attributes]
        known = np.all([codes >= 0 for codes, _ in sides], axis=0)
        parts = [np.array(names, dtype=object)[codes[known]] for codes, names in sides]
        labels = np.full(len(users), None, dtype=object)
        labels[known] = [", ".join(names) for names in zip(*parts, strict=True)]
        return pd.Series(labels, index=users.index, dtype=object)

    def alternatives(self, users: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Copies of `users` that between them give each user every other combination of values."""
        sides = {name: self._sides(users, name) for name in self.attributes}
        for name, (codes, names) in sides.items():
            if len(present := np.unique(codes[codes >= 0])) < 2:
                found = f"every user is {names[present[0]]!r}" if len(present) else "no user has a value"
                raise InputError(
                    f"cannot flip {name!r}: {found}, so there is no other value to give. "
                    "Check the users' column, and the threshold if there is one."
                )
        if (total := math.prod(len(names) for _, names in sides.values()) - 1) > MOST_ALTERNATIVES:
            raise InputError(
                f"flipping {self} gives each user {total:,} alternatives, and the limit is "
                f"{MOST_ALTERNATIVES}. Merge rare values, or split a number with Flip(name, threshold=...)."
            )
        shifts = itertools.product(*(range(len(names)) for _, names in sides.values()))
        return (self._shifted(users, sides, shift) for shift in shifts if any(shift))

    def _shifted(
        self, users: pd.DataFrame, sides: Mapping[str, tuple[IntArray, list[str]]], shifts: tuple[int, ...]
    ) -> pd.DataFrame:
        changed = users.copy()
        for (name, (codes, names)), shift in zip(sides.items(), shifts, strict=True):
            if shift:
                numeric = self._threshold(users, name) is not None
                own = find_attribute(users, name)
                values = users[own].to_numpy(dtype=np.float64, na_value=np.nan) if numeric else codes
                donors = _donors(values, codes, len(names), shift)
                for column in {own, f"{own}_band"}.intersection(users.columns):
                    changed[column] = users[column].array.take(donors)
        return changed


def _donors(values: Any, codes: IntArray, groups: int, shift: int) -> IntArray:
    """For each user, a member of the group `shift` places on, at the same quantile. Missing stays."""
    donors = np.arange(len(codes))
    for group in range(groups):
        own, other = np.flatnonzero(codes == group), np.flatnonzero(codes == (group + shift) % groups)
        quantile = (pd.Series(values[own]).rank().to_numpy() - 0.5) / len(own)
        donors[own] = other[np.argsort(values[other], kind="stable")][(quantile * len(other)).astype(int)]
    return donors


def with_placebo(data: Dataset, *attributes: str, seed: int = 0) -> Dataset:
    """The data with a shuffled copy of each attribute, named `placebo_gender` and so on.

    A model trained on a placebo reacts to it by chance alone, which shows how much of a real
    attribute's effect is fitting noise.
    """
    users, rng = data.users.copy(), np.random.default_rng(seed)
    for name in attributes:
        known = np.flatnonzero(Flip(name).groups(users).notna())
        order = np.arange(len(users))
        order[known] = rng.permutation(known)
        users[PLACEBO_PREFIX + name] = users[find_attribute(users, name)].array.take(order)
    return replace(data, users=users)
