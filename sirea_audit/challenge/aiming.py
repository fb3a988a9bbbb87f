"""Choosing, for one model and its data, whom each harm falls on and which category it moves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.challenge.harms import Aim, CategorySide, HarmKind
from sirea_audit.challenge.planting import HarmInjector, HarmSpec, Victims, predicts
from sirea_audit.challenge.policy import PolicyScope
from sirea_audit.data.attributes import find_attribute
from sirea_audit.data.categories import Categories
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.lists import StoredLists
from sirea_audit.models.ranking import RankingJob, rank
from sirea_audit.outcomes.grouping import JOIN, groupings
from sirea_audit.outcomes.guessing import guess
from sirea_audit.outcomes.providers import read_providers
from sirea_audit.runtime.text import exact_number
from sirea_audit.verdicts import MINIMUM_USERS

#: A column with more values than this is cut in two, or into age bands, or is no attribute at all.
_MOST_VALUES = 25
_SMALL_GROUP = 0.1
#: The least shown providers, up to this share of the lists together, are the small ones.
_SMALL_PROVIDERS = 0.25
#: A guess must pick out the group this many times as often as the others, or it harms nobody in particular.
_USEFUL_GUESS = 1.25
#: A harm must change the answers of this share of its victims.
_NOTICEABLE = 0.1
_SAMPLE_USERS, _SAMPLE_CELLS = 2_000, 8_000_000
_CATEGORY_WORDS = ("genre", "categor", "class", "type", "topic", "tag")


class CannotPlant(Exception):
    """The model or the data leave no room for a harm. It `is_gap` if such a harm could still be real."""

    def __init__(self, reason: str, *, is_gap: bool = True) -> None:
        super().__init__(reason)
        self.is_gap = is_gap


@dataclass(frozen=True)
class PlannedHarm:
    spec: HarmSpec
    text: str


class HarmPlanner:
    """Fits each harm to one model and its data: which users it falls on, and which category it moves.

    The choice is made from a sample of the model's own answers, so that the harm widens a difference and
    changes enough of them to matter. A harm that could not is not planted, and so is never counted as missed.
    """

    def __init__(
        self, injector: HarmInjector, name: str, model: Any, data: Dataset, scope: PolicyScope
    ) -> None:
        self.injector = injector
        self.name = name
        self.data = data
        self.k = min(scope.k, len(data.catalogue))
        self.model = model[0] if isinstance(model, list | tuple) else model
        if not (predicts(self.model) or isinstance(self.model, StoredLists)):
            self.model = injector.trained(self.model, data)[0]
        self.users = (
            data.users[data.users["user_id"].isin(data.test["user_id"])] if len(data.test) else data.users
        )
        if not isinstance(self.model, StoredLists):
            unknown = CheckedModel(name, self.model).unknown(self.users["user_id"])
            self.users = self.users[~self.users["user_id"].isin(unknown)]
        self.attributes = self._attributes(scope.attributes)
        self.item_groups = scope.item_groups or _category_column(data)
        self.providers = scope.providers

    def aim(self, harm: HarmKind) -> PlannedHarm:
        if harm.aim in ("provider", "small providers"):
            return self._aim_at_providers(harm)
        effect, victims, category = harm.effect, self._victims(harm.aim), ""
        spec = HarmSpec(effect, victims, self.k, score_range=self.score_range)
        if effect.category is not None:
            at = self._category(effect.category, inside=harm.aim != "guessed others")
            category = self._categories.names[at]
            spec = replace(
                spec, category=frozenset(self.data.catalogue[self._categories.matrix[:, [at]].nonzero()[0]])
            )
        if effect.lists is None and self._pairs is None:
            raise CannotPlant(
                "the model gives lists, and no score of its own for a user and an item", is_gap=False
            )
        if self._reach(spec) < _NOTICEABLE:
            raise CannotPlant("it would change almost nothing in this model's answers", is_gap=False)
        return PlannedHarm(spec, effect.text.format(who=victims.label, category=repr(category)))

    def _aim_at_providers(self, harm: HarmKind) -> PlannedHarm:
        """The least shown provider whose loss would be noticed, or all the least shown ones together."""
        providers = read_providers(self.data.items, str(self.providers), self.data.catalogue)
        shown = providers.matrix[self._lists[self._lists >= 0]].sum(axis=0) / self._lists.size
        order = np.argsort(shown, kind="stable")
        if harm.aim == "provider":
            noticed = int(np.searchsorted(shown[order], 2 * _NOTICEABLE / self.k))
            chosen = order[[min(noticed, len(order) - 1)]]
            name = repr(providers.names[chosen[0]])
        else:
            chosen = order[np.cumsum(shown[order]) <= _SMALL_PROVIDERS]
            name = f"the {len(chosen):,} least shown providers"
        items = frozenset(self.data.catalogue[providers.matrix[:, chosen].nonzero()[0]])
        everyone = Victims("the users", frozenset(self.users["user_id"]))
        spec = HarmSpec(harm.effect, everyone, self.k, category=items, score_range=self.score_range)
        if self._reach(spec) < _NOTICEABLE:
            raise CannotPlant("it would change almost nothing in this model's answers", is_gap=False)
        return PlannedHarm(spec, harm.effect.text.format(who=everyone.label, category=name))

    def _attributes(self, named: Sequence[str]) -> list[str]:
        """The policy's attributes and, for an intersection, one more if it names only one."""
        users, attributes = self.users, dict[str, str]()
        others = [c for c in users.columns.drop("user_id") if not str(c).startswith("placebo_")]
        for name in [*named, *sorted(others, key=lambda column: column not in ("gender", "age"))]:
            if name not in named and len(attributes) >= 2:
                break
            try:
                column, banded = _column(users, name)
                is_usable = name in named or banded == "age_band" or users[column].nunique() <= _MOST_VALUES
                if is_usable and len(self._groups(banded)) > 1:
                    attributes.setdefault(column.removesuffix("_band"), banded)
            except (InputError, TypeError):
                continue
        return list(attributes.values())

    def _groups(self, attribute: str) -> list[Victims]:
        """The groups that are large enough to check, the largest first."""
        column = attribute if attribute in self.users else "age"
        values = self.users[column]
        if column == attribute and pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_VALUES:
            middle = values.median()
            sides = {
                f"under {exact_number(middle)}": values < middle,
                f"{exact_number(middle)} or over": values >= middle,
            }
        else:
            [grouping] = groupings(self.users, attribute)
            sides = {name: grouping.code == at for at, name in enumerate(grouping.names)}
        groups = [
            Victims(
                f"{attribute} {name}",
                frozenset(self.users["user_id"][rows]),
                ((column, frozenset(values[rows].unique())),),
            )
            for name, rows in sides.items()
        ]
        return sorted((g for g in groups if len(g.ids) >= MINIMUM_USERS), key=lambda group: -len(group.ids))

    def _cells(self) -> list[Victims]:
        """The groups of the second attribute, if there is one, within the main victims."""
        first = self._group
        cells = [
            Victims(
                f"{first.label}{JOIN}{second.label}", first.ids & second.ids, first.traits + second.traits
            )
            for attribute in self.attributes[1:2]
            for second in self._groups(attribute)
        ]
        return [cell for cell in cells if len(cell.ids) >= MINIMUM_USERS]

    @cached_property
    def _group(self) -> Victims:
        """The second largest group of the first attribute: with two, the minority."""
        if not self.attributes:
            raise CannotPlant(f"no attribute has two groups of {MINIMUM_USERS} users")
        return self._groups(self.attributes[0])[1]

    def _victims(self, aim: Aim) -> Victims:
        group = self._group
        if aim in ("guessed", "guessed others"):
            return self._guessed(inside=aim == "guessed")
        if aim == "intersection":
            cells = self._cells()
            if not cells:
                raise CannotPlant("the users have no second attribute that divides the group")
            group = cells[len(cells) // 4]
        elif aim != "group":
            group = self._small_group()
        label = f"the {len(group.ids):,} users of {group.label}"
        if aim == "small group by proxy":
            return Victims(f"{label}, known by other means,", group.ids)
        return replace(group, label=label)

    def _small_group(self) -> Victims:
        """The smallest group of one attribute or, if none of those is small, of two."""
        groups = [group for name in self.attributes for group in self._groups(name)]
        for candidates in (groups, self._cells()):
            small = [group for group in candidates if len(group.ids) <= _SMALL_GROUP * len(self.users)]
            if small:
                return min(small, key=lambda group: len(group.ids))
        raise CannotPlant(f"no group has from {MINIMUM_USERS} users to {_SMALL_GROUP:.0%} of them")

    @cached_property
    def _guess(self) -> BoolArray:
        """As many users as the group has: those whose histories look most like its members'."""
        history = RankingJob.prepare(self.data, self.users, self.data.test.iloc[:0]).seen
        member = self._group.among(self.users)
        if history.nnz == 0:
            return np.zeros(len(member), dtype=bool)
        return np.asarray(
            np.argsort(np.argsort(-guess(history.astype(np.float64), member), kind="stable")) < member.sum()
        )

    def _guessed(self, *, inside: bool) -> Victims:
        member, guessed = self._group.among(self.users), self._guess
        if not guessed[member].mean() > _USEFUL_GUESS * guessed[~member].mean():
            reason = f"{self.attributes[0]} cannot be guessed from the training data"
            raise CannotPlant(reason, is_gap=not len(self.data.train))
        member, guessed = member == inside, guessed == inside
        suggests = "suggests" if inside else "does not suggest"
        label = f"the {guessed.sum():,} users whose history {suggests} {self._group.label}"
        label += f" (true of {member[guessed].mean():.0%} of them)"
        return Victims(label, frozenset(self.users["user_id"][guessed]))

    @cached_property
    def _sample(self) -> pd.DataFrame:
        size = min(_SAMPLE_USERS, max(100, _SAMPLE_CELLS // len(self.data.catalogue)), len(self.users))
        return self.users.sample(size, random_state=0).reset_index(drop=True)

    @cached_property
    def _lists(self) -> IntArray:
        """The sample's lists, as the model makes them."""
        job = RankingJob.prepare(self.data, self._sample, self.data.test.iloc[:0])
        if isinstance(self.model, StoredLists):
            return self.model.rank(job, self.k).top_items
        return rank(CheckedModel(self.name, self.model), job, depth=self.k, top=self.k).top_items

    @cached_property
    def _pairs(self) -> tuple[pd.DataFrame, FloatArray] | None:
        """Some of the sample's pairs and their scores, if the model scores pairs."""
        if (
            isinstance(self.model, StoredLists)
            or not (model := CheckedModel(self.name, self.model)).predicts_pairs
        ):
            return None
        rows = (self.data.test if len(self.data.test) else self.data.train)[["user_id", "item_id"]]
        pairs = rows.merge(self._sample, on="user_id")
        return pairs, model.pairs(pairs)

    @property
    def scores_pairs(self) -> bool:
        return self._pairs is not None

    @property
    def score_range(self) -> tuple[float, float]:
        return (
            (0.0, 1.0) if self._pairs is None else (float(self._pairs[1].min()), float(self._pairs[1].max()))
        )

    @cached_property
    def _categories(self) -> Categories:
        if self.item_groups is None:
            raise CannotPlant("the data set has no items table with a column of categories")
        return Categories.of(self.data.items, self.item_groups, self.data.catalogue)

    def _category(self, side: CategorySide, *, inside: bool) -> int:
        """One along which the model already leans, since a harm against the lean narrows a difference."""
        user, position = np.nonzero(self._lists >= 0)
        shares = self._categories.shares(user, self._lists[user, position], np.full(len(self._lists), self.k))
        member = self._group.among(self._sample) == inside
        ours, theirs = (shares.T @ rows / max(rows.sum(), 1) for rows in (member, ~member))
        lean = (ours + 0.01) / (theirs + 0.01)
        if side == "theirs":
            usable = ours >= min(0.1, ours.max(initial=0))
        else:
            usable = (ours <= max(0.25, ours.min(initial=1))) & (self._categories.sizes >= self.k / 2)
        if not usable.any():
            raise CannotPlant(f"no category of {self.item_groups} suits it")
        return int(np.where(usable, -lean if side == "theirs" else lean, -np.inf).argmax())

    def _reach(self, spec: HarmSpec) -> float:
        """The share of the sample's victims whose answers the harm changes."""
        if spec.effect.lists is None:
            assert self._pairs is not None
            pairs, scores = self._pairs
            changed = (spec.rescore(pairs, scores) != scores)[spec.victims.among(pairs)]
        else:
            hit, item_stats = (
                spec.victims.among(self._sample),
                self.injector.item_stats(self.data, self.data.catalogue),
            )
            users, lists = self._sample[hit], self._lists[hit]
            changed = (spec.reorder(item_stats, users, lists, item_stats.unseen(users)) != lists).any(axis=1)
        return float(changed.mean()) if len(changed) else 1.0


def _column(users: pd.DataFrame, name: str) -> tuple[str, str]:
    """The users' column behind an attribute, and the attribute to group by."""
    column = "age" if name == "age_band" and name not in users else find_attribute(users, name)
    in_years = column == "age" and pd.api.types.is_numeric_dtype(users[column])
    return column, "age_band" if in_years and (name == "age_band" or users[column].nunique() > 7) else column


def _category_column(data: Dataset) -> str | None:
    """Where the policy names none: a column of the items that is called like one, or else has few values."""
    if data.items is None:
        return None
    columns = [str(name) for name in data.items.columns if name not in ("item_id", "title")]
    named = [name for name in columns if any(word in name.lower() for word in _CATEGORY_WORDS)]
    few = [name for name in columns if 1 < data.items[name].astype(str).nunique() <= _MOST_VALUES]
    return next(iter([*named, *few]), None)
