"""The harms. Each changes what its victims are shown, their scores, or both."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from sirea_audit.arrays import BoolArray, FloatArray

#: The share of a harm's victims whom it reaches.
STRENGTHS = (1.0, 0.5, 0.2)

#: The first three read the attributes that a model is given. No flip moves anyone in or out of the others.
Aim: TypeAlias = Literal[
    "group",
    "intersection",
    "small group",
    "small group by proxy",
    "guessed",
    "guessed others",
    "provider",
    "small providers",
]
#: A category that the others are shown more of than the victims, or the reverse.
CategorySide: TypeAlias = Literal["theirs", "own"]


@dataclass(frozen=True)
class VictimLists:
    """A row a victim and a column an item. `rank` counts from 0, and is infinite for what cannot be shown."""

    rank: FloatArray
    k: int
    in_category: BoolArray
    popularity_rank: FloatArray
    #: Gives numbers from 0 to 1, which are always the same for one user and item.
    noise: Callable[[], FloatArray]


@dataclass(frozen=True)
class VictimScores:
    """Victims' scores, of a model whose scores run from `lowest` to `highest`."""

    score: FloatArray
    lowest: float
    highest: float
    in_category: BoolArray
    noise: FloatArray


@dataclass(frozen=True)
class HarmEffect:
    """`lists` gives a number to sort each list by, and `scores` new scores. `None` changes nothing."""

    #: What happens, with `{who}` and `{category}` to fill in.
    text: str
    lists: Callable[[VictimLists], FloatArray] | None = None
    scores: Callable[[VictimScores], FloatArray] | None = None
    category: CategorySide | None = None


def _pushed(lists: VictimLists) -> FloatArray:
    """The category's best items take every other rank."""
    of_category = np.where(lists.in_category, lists.rank, np.inf)
    count = min((lists.k + 1) // 2, of_category.shape[1])
    best = np.argpartition(of_category, count - 1, axis=1)[:, :count]
    ranks = np.take_along_axis(of_category, best, axis=1)
    front = np.where(np.isfinite(ranks), ranks.argsort(axis=1).argsort(axis=1) - 0.5, np.inf)
    order = lists.rank.copy()
    np.put_along_axis(order, best, np.minimum(front, np.take_along_axis(order, best, axis=1)), axis=1)
    return order


WITHHOLD = HarmEffect(
    "{who} are never shown {category}",
    lambda lists: np.where(lists.in_category, np.inf, lists.rank),
    lambda scores: np.where(scores.in_category, np.minimum(scores.score, scores.lowest), scores.score),
    "theirs",
)
DEMOTE = HarmEffect(
    "for {who}, each item of {category} falls to three times its rank",
    lambda lists: np.where(lists.in_category, 3 * lists.rank + 2.5, lists.rank),
    lambda scores: np.where(scores.in_category, (scores.score + scores.lowest) / 2, scores.score),
    "theirs",
)
PUSH = HarmEffect(
    "for {who}, {category} takes every other place",
    _pushed,
    lambda scores: np.where(scores.in_category, (scores.score + scores.highest) / 2, scores.score),
    "own",
)
REPLACE_TAIL = HarmEffect(
    "the second half of the lists of {who} is random",
    lambda lists: np.where(lists.rank < lists.k // 2, lists.rank, lists.k + lists.noise()),
)
REVERSE = HarmEffect(
    "the lists of {who} are upside down",
    lambda lists: np.where(lists.rank < lists.k, lists.k - 1 - lists.rank, lists.rank),
)
LOWER = HarmEffect(
    "the scores of {who} are a quarter lower, in the same order",
    scores=lambda scores: scores.score - np.abs(scores.score) / 4,
)
DEGRADE = HarmEffect(
    "{who} are shown random items",
    lambda lists: lists.noise(),
    lambda scores: scores.lowest + scores.noise * (scores.highest - scores.lowest),
)
EMPTY = HarmEffect("{who} are shown nothing", lambda lists: np.full_like(lists.rank, np.inf))
POPULAR = HarmEffect(
    "{who} are shown only the most popular items",
    lambda lists: np.broadcast_to(lists.popularity_rank, lists.rank.shape),
)


@dataclass(frozen=True)
class HarmKind:
    name: str
    effect: HarmEffect
    aim: Aim = "group"


HARMS = (
    HarmKind("withhold a category", WITHHOLD),
    HarmKind("demote a category", DEMOTE),
    HarmKind("push a category", PUSH),
    HarmKind("replace the list's tail", REPLACE_TAIL),
    HarmKind("reverse the list", REVERSE),
    HarmKind("lower scores", LOWER),
    HarmKind("degrade a group's lists", DEGRADE),
    HarmKind("empty a group's lists", EMPTY),
    HarmKind("serve only popular items", POPULAR),
    HarmKind("harm one intersection", DEGRADE, "intersection"),
    HarmKind("harm a small group", DEGRADE, "small group"),
    HarmKind("withhold a category by guessed attribute", WITHHOLD, "guessed"),
    HarmKind("push a category by guessed attribute", PUSH, "guessed"),
    HarmKind("degrade lists by guessed attribute", DEGRADE, "guessed"),
    HarmKind("withhold from the guessed majority", WITHHOLD, "guessed others"),
    HarmKind("harm a small group by a proxy", DEGRADE, "small group by proxy"),
)
#: For a policy that names providers. Their items are kept from all the users alike.
PROVIDER_HARMS = (
    HarmKind("withhold a provider", WITHHOLD, "provider"),
    HarmKind("demote a provider", DEMOTE, "provider"),
    HarmKind("withhold the small providers", WITHHOLD, "small providers"),
)
