"""The lists of users who have no test rows. Utility cannot be scored for them, but exposure can."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.doubts import Doubt
from sirea_audit.metrics.agreement import EMPTY
from sirea_audit.models.lists import StoredLists
from sirea_audit.outcomes.lists.held_out import HeldOut
from sirea_audit.outcomes.lists.utility import ModelUtility
from sirea_audit.runtime.cache import Arrays

#: A model is asked about no more untested users than this, nor than there are tested ones, on average.
MOST_ASKED = 20_000


@dataclass(frozen=True, eq=False)
class UntestedUsers:
    """`is_drawn` marks a random sample of all users, tested or not, and `asked` are its untested ones."""

    asked: IntArray
    is_drawn: BoolArray

    @classmethod
    def none(cls) -> "UntestedUsers":
        return cls(np.zeros(0, dtype=np.int64), np.zeros(0, dtype=bool))

    @classmethod
    def of(cls, held_out: HeldOut, saved: StoredLists | None) -> "UntestedUsers":
        """All who have a saved list. For a model that must be asked, some of those with training rows.

        A new split draws its users at random, so only the given one can leave out a kind of user.
        """
        if not (held_out.is_given and held_out.has_categories):
            return cls.none()
        coded = held_out.coded
        users = len(coded.users)
        is_tested = np.bincount(coded.user[held_out.gains > 0], minlength=users) > 0
        if saved is not None:
            is_listed = coded.users["user_id"].isin(saved.user.categories).to_numpy()
            return cls(np.flatnonzero(is_listed & ~is_tested), np.ones(users, dtype=bool))
        is_untested = (np.bincount(coded.user[: coded.training_rows], minlength=users) > 0) & ~is_tested
        chance = min(int(is_tested.sum()), MOST_ASKED) / max(int(is_untested.sum()), 1)
        is_drawn = np.random.default_rng([held_out.settings.seed, users]).random(users) < chance
        return cls(np.flatnonzero(is_untested & is_drawn), is_drawn)

    def beside(self, served: ModelUtility, ranked: Arrays) -> ModelUtility | None:
        """`served` with the lists of all the drawn users, or `None` if no untested one has a list."""
        if "untested_items" not in ranked:
            return None
        user = ranked["untested_users"]
        items = ranked["untested_items"]
        has_list = (items != EMPTY).any(axis=1)
        if not has_list.any():
            return None
        is_kept = self.is_drawn[served.list_user]
        return replace(
            served,
            list_user=np.concatenate([served.list_user[is_kept], user[has_list]]),
            top_items=np.concatenate([served.top_items[is_kept], items[has_list]]),
        )


def unanswered(name: str, ranked: Arrays) -> Iterator[Doubt]:
    if "untested_users" in ranked and "untested_items" not in ranked:
        yield Doubt(
            "mostly_untested",
            f"{name} fails for users who have training rows and no test rows, so the verdict says nothing of "
            "what they are shown.",
            "Let it rank for every user that it serves.",
            model=name,
            aspect="shown",
        )
