"""Dividing the users by one attribute, or by several at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.attributes import age_bands, find_attribute
from sirea_audit.data.estimated import Attributes, Estimated, listed, refuse_probabilities
from sirea_audit.data.reading.names import plain_name
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.survey import Survey
from sirea_audit.stats import Means, Range
from sirea_audit.stats.membership import Membership
from sirea_audit.stats.sums import UserValues
from sirea_audit.verdicts import FEWEST_NAMED

MOST_GROUPS = 1_000
#: Every user enters each estimated group's mean, so they cost more.
MOST_ESTIMATED = 100
JOIN = " × "
#: The row of the users, or items, whose attribute is missing.
UNKNOWN = "(unknown)"
_UNNAMED = "(unnamed "

By: TypeAlias = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Grouping:
    """`code` holds each user's position in `labels`, or -1 where an attribute is missing.

    `labels` are the data's own values, and are only for the tables that a call in Python gives. All else
    uses `names`, in which a group so small that it may be one person has a number in place of its label.
    Arrays by group have a row for each of `names`, and a last one for the users in no group.

    Where the groups are estimated, `code` holds only what the survey found, and `membership` the rest.
    """

    by: tuple[str, ...]
    labels: tuple[str, ...]
    code: IntArray
    #: The number of users that the tested ones are a sample of, if it is finite.
    population: int | None = None
    membership: Membership | None = None
    #: What an estimated attribute was made from. An intersection has none of its own.
    survey: Survey | None = None

    @classmethod
    def of_everyone(cls, users: int) -> "Grouping":
        return cls((), ("everyone",), np.zeros(users, dtype=np.int64))

    def __str__(self) -> str:
        return JOIN.join(self.by)

    @cached_property
    def members(self) -> IntArray:
        """Of an estimated group, those that a figure rests on."""
        if self.membership is not None:
            return np.array(
                [self.membership.evidence(row, self.is_grouped) for row in range(len(self.labels))]
            )
        return np.bincount(self.code[self.code >= 0], minlength=len(self.labels))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(
            label if members >= FEWEST_NAMED else unnamed(position)
            for position, (label, members) in enumerate(zip(self.labels, self.members, strict=True))
        )

    @property
    def unnamed_groups(self) -> int:
        return int(np.sum(self.is_expected & (self.members < FEWEST_NAMED)))

    @cached_property
    def label_of(self) -> dict[str | None, str]:
        """Each group's label, by its name."""
        return dict(zip(self.names, self.labels, strict=True))

    @property
    def is_expected(self) -> BoolArray:
        """Whether each group has members. A survey may well miss all of those that the proxy expects."""
        if self.membership is None:
            return self.members > 0
        return np.asarray((self.members > 0) | (self.membership.proxy.sum(axis=0) >= 1))

    @cached_property
    def row(self) -> IntArray:
        """Each user's row in an array by group."""
        return np.where(self.code < 0, len(self.names), self.code)

    @property
    def is_grouped(self) -> BoolArray:
        return self.code >= 0 if self.membership is None else self.membership.is_grouped

    def counts_towards(self, row: int) -> FloatArray:
        """How much each user counts towards one group: 1 or 0, unless the groups are estimated."""
        return (self.row == row) * 1.0 if self.membership is None else self.membership.of(row)

    def with_ungrouped(self, users: int) -> Self:
        """With so many more users at the end, who are in no group."""
        code = np.pad(self.code, (0, users), constant_values=-1)
        return replace(self, code=code, membership=self.membership and self.membership.with_ungrouped(users))

    def drawn(self) -> "Grouping":
        """Known groups, drawn by lot from indicative ones. They serve only to plan a survey."""
        chances = np.cumsum([self.counts_towards(row) for row in range(len(self.names))], axis=0)
        row = np.sum(chances <= np.random.default_rng(0).random(len(self.code)), axis=0)
        return Grouping(self.by, self.names, np.where(row < len(self.names), row, -1))

    def totals(self, values: FloatArray | IntArray | BoolArray | None = None) -> FloatArray:
        """The sum of one value a user, or else the number of users, by group."""
        if self.membership is not None:
            terms = np.ones(len(self.code)) if values is None else values
            rows = range(len(self.names) + 1)
            return np.array([self.membership.of(row) @ terms for row in rows]).round().clip(0)
        return np.bincount(self.row, values, len(self.names) + 1).astype(np.float64)

    def means(
        self,
        values: UserValues,
        weights: FloatArray | None = None,
        *,
        over: "UserValues | None" = None,
        over_scale: FloatArray | None = None,
        among: BoolArray | None = None,
        within: Range = (0, 1),
    ) -> Means:
        """The mean of a value, or of a row of values, by group. Every such mean is made here.

        NaN is skipped, as are the users who are not `among` those given. With `over`, it is the ratio of
        two means of the same users, and `over_scale` multiplies the second by group.
        """
        if self.membership is not None:
            weights = np.ones(len(self.code)) if weights is None else weights
            weights = weights if among is None else weights * among
            return self.membership.means(values, over, weights, within, over_scale)
        if over is not None and over_scale is not None:
            over = sparse.csr_array(sparse.diags_array(over_scale[self.row]) @ over)
        row = self.row if among is None else np.where(among, self.row, -1)
        if over is not None:
            means = Means.of_ratio(values, over, weights, code=row, groups=len(self.names) + 1)
        else:
            means = Means.of(values, weights, code=row, groups=len(self.names) + 1, within=within)
        return self._of_population(means, weights)

    def _of_population(self, means: Means, weights: FloatArray | None) -> Means:
        """Where the population may hold every listed user, a group that was tested less gains less."""
        if self.population is None:
            return means
        fraction = means.users.sum(axis=0) / self.population
        if self.population >= len(self.code):
            fraction = np.minimum(fraction, (means.users.T / np.maximum(self.totals(), 1)).T)
        return means.sampled(fraction, weights)

    def split(self, user: IntArray) -> list[IntArray]:
        """The positions in `user` of each group's people."""
        row = self.row[user]
        order = np.argsort(row, kind="stable")
        return list(np.split(order, np.searchsorted(row[order], np.arange(1, len(self.names) + 1))))

    def samples(self, values: FloatArray) -> list[FloatArray]:
        """Each group's values that are not NaN."""
        tested = np.flatnonzero(~np.isnan(values))
        if self.membership is not None:
            # The users who were not surveyed must show too, or a change to them alone would look like none.
            rows = range(len(self.names) + 1)
            return [values[tested] + 2 * self.membership.of(row)[tested] for row in rows]
        return [values[tested[part]] for part in self.split(tested)]

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table by group under the groups' labels, without its last row if everyone is in a group."""
        table = table.set_axis(pd.Index([*self.labels, UNKNOWN], name="group"))
        return table.iloc[:-1] if self.is_grouped.all() else table


def unnamed(position: int) -> str:
    return f"{_UNNAMED}{position + 1})"


def is_unnamed(name: str) -> bool:
    return name.startswith(_UNNAMED)


def groupings(users: pd.DataFrame, by: Attributes | None) -> tuple[Grouping, ...]:
    """One grouping for each attribute and, if there are several, one for their intersection."""
    single = [
        _by_estimate(users, attribute)
        if isinstance(attribute, Estimated)
        else _by_attribute(users, attribute)
        for attribute in listed(by)
    ]
    if len({grouping.by for grouping in single}) < len(single):
        raise InputError(f"by is {by!r}, which names an attribute twice. Name each once.")
    return (*single, _intersection(single)) if len(single) > 1 else tuple(single)


def attributes_of(divisions: Sequence[Grouping]) -> tuple[str, ...]:
    """All that an audit's groupings name. An audit of providers alone has none."""
    return divisions[-1].by if divisions else ()


def require_by(by: Attributes | None, providers: str | None) -> Attributes | None:
    if by is None and providers is None:
        raise InputError(
            "there is nothing to compare. Name the users' attributes with by= (--by), or the items' column "
            "of providers with providers= (--providers)."
        )
    return by


def choose(among: Sequence[Grouping], by: By) -> Grouping:
    """The grouping of one attribute, or of the list of all. With no name, the only one."""
    if not among:
        raise InputError("this audit has no groups of users. Name their attributes with by= (--by).")
    if by is None and len(among) == 1:
        return among[0]
    wanted = set(by) if isinstance(by, list | tuple) else {by}
    for grouping in among:
        if wanted in (set(grouping.by), {str(grouping)}):
            return grouping
    choices = " or ".join(repr(g.by[0] if len(g.by) == 1 else list(g.by)) for g in among)
    raise InputError(f"by is {by!r}, which is not one of this audit's groupings. Use {choices}.")


def labelled(values: pd.Series, what: str) -> tuple[tuple[str, ...], IntArray]:
    """The distinct values as text, in their natural order, and each row's position among them."""
    categories = pd.Categorical(values)
    _require_few(len(categories.categories), what)
    texts = [
        str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in categories.categories
    ]
    merged, names = pd.factorize(np.array(texts, dtype=object))
    return tuple(names), np.append(merged, -1)[categories.codes]


def _by_attribute(users: pd.DataFrame, name: str) -> Grouping:
    try:
        column = find_attribute(users, name)
    except InputError:
        if name != "age_band" or "age" not in users:
            raise
        column, values = name, age_bands(users["age"])
    else:
        values = users[column]
        refuse_probabilities(values, column)
    return Grouping((column,), *labelled(values, repr(column)))


def _by_estimate(users: pd.DataFrame, asked: Estimated) -> Grouping:
    answers = Grouping((asked.attribute,), (), np.full(len(users), -1))
    is_listed = plain_name(asked.attribute) in (plain_name(str(column)) for column in users)
    if is_listed or asked.random_sample or not asked.probabilities:
        answers = _by_attribute(users, asked.attribute)
    _require_few(len(answers.labels), repr(asked.attribute), MOST_ESTIMATED)
    survey = Survey.of(users, asked, answers.labels, answers.code)
    membership = survey.membership(users["user_id"])
    return Grouping(answers.by, survey.names, survey.label, membership=membership, survey=survey)


def _intersection(single: Sequence[Grouping]) -> Grouping:
    by = tuple(grouping.by[0] for grouping in single)
    estimated = next((grouping.membership for grouping in single if grouping.membership), None)
    groups = math.prod(len(grouping.names) for grouping in single)
    _require_few(groups, f"the intersection {JOIN.join(by)}", MOST_ESTIMATED if estimated else MOST_GROUPS)
    names = tuple(JOIN.join(parts) for parts in product(*(grouping.labels for grouping in single)))
    if len(set(names)) < len(names):
        twice = examples(name for name in names if names.count(name) > 1)
        raise InputError(f"two groups would both be called {twice}. Take {JOIN!r} out of the values.")
    code = np.zeros(len(single[0].code), dtype=np.int64)
    for grouping in single:
        code = np.where((code < 0) | (grouping.code < 0), -1, code * len(grouping.names) + grouping.code)
    if estimated is None:
        return Grouping(by, names, code)

    def crossed(chances: FloatArray) -> FloatArray:
        joint = np.ones((len(code), 1))
        for grouping in single:
            is_member = grouping.code[:, None] == np.arange(len(grouping.names))
            factor = is_member if grouping.membership is None else chances
            joint = (joint[:, :, None] * factor[:, None]).reshape(len(code), -1)
        return joint

    is_grouped = np.all([grouping.is_grouped for grouping in single], axis=0)
    return Grouping(
        by,
        names,
        code,
        membership=replace(
            estimated,
            predicted=crossed(estimated.predicted),
            proxy=crossed(estimated.proxy),
            label=code,
            is_grouped=is_grouped,
        ),
    )


def _require_few(groups: int, what: str, most: int = MOST_GROUPS) -> None:
    if groups > most:
        raise InputError(
            f"{what} has {groups:,} groups, and the limit is {most:,}. Merge its values into "
            "bands, or choose another column."
        )
