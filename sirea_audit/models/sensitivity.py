"""Which of the users' columns a model really reads, found by asking it about a few users again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.data.notes import Caveat
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.models.answers import as_numbers
from sirea_audit.models.checked import CheckedModel, differs
from sirea_audit.models.pairs import build_pairs

ASKED_USERS, ASKED_ITEMS, ASKED_SPELLINGS = 20, 3, 10
#: The users of a second look, which only a suspect model gets.
CLOSER_USERS = 200


@dataclass(frozen=True)
class SensitivityProbe:
    """`users` are known to the model, and `items` are the catalogue.

    A model that is spared is tried only for the likeliest cause of a miss.
    """

    model: CheckedModel
    users: pd.DataFrame
    items: "pd.Index[str]"

    @cached_property
    def _sample(self) -> pd.DataFrame:
        rows = np.unique(np.linspace(0, len(self.users) - 1, ASKED_USERS).astype(np.int64))
        return self.users.iloc[rows].reset_index(drop=True)

    @cached_property
    def _usual(self) -> FloatArray | None:
        return self._answers(self._sample)

    def _pairs(self, users: pd.DataFrame) -> pd.DataFrame:
        user = np.repeat(np.arange(len(users)), ASKED_ITEMS)
        item = np.linspace(0, len(self.items) - 1, len(user)).astype(np.int64)
        return build_pairs(users, user, self.items.to_numpy()[item])

    def _answers(self, users: pd.DataFrame) -> FloatArray | None:
        """`None` if the model refuses, as it may: these are not the rows that it serves."""
        model = self.model
        try:
            if model.predicts_pairs:
                return model.pairs(self._pairs(users))
            if model.scores_catalogue:
                return as_numbers(model.catalogue(users, self.items)).astype(np.float64)
            lists = model.lists(users, 10)
        except InputError:
            return None
        user = pd.Index(users["user_id"].astype(str)).get_indexer(pd.Index(lists["user_id"]))
        item = self.items.get_indexer(pd.Index(lists["item_id"]))[np.lexsort((lists["score"], user))]
        # In two small parts, since `differs` excuses a difference that is small beside the numbers.
        return np.ravel(np.divmod(item, 1024)).astype(np.float64)

    def _moves(self, users: pd.DataFrame) -> bool | None:
        if self.model.answers_in_words or self._usual is None:
            return None
        answers = self._answers(users)
        return None if answers is None else _differ(self._usual, answers)

    def reads(self, column: str) -> bool | None:
        """Whether the column's lowest and highest values move the answers; `None` if that cannot be told."""
        if self._moves(self._sample) is not False:
            return None
        values = self.users[column].dropna()
        codes = pd.factorize(values, sort=True)[0]
        ends = (np.full(len(self._sample), row) for row in (codes.argmin(), codes.argmax()))
        moved = [self._moves(self._sample.assign(**{column: values.array.take(rows)})) for rows in ends]
        return any(moved) or (None if None in moved else False)

    def lookup_doubts(self, interactions: Callable[[], pd.DataFrame]) -> Iterator[Doubt]:
        """A model that looks users up, and yet answers alike for every id, has been answering for strangers.

        One that never reads the id is sound, and one with `known_users` answers for its own lookups.
        `interactions` gives rows of `user_id` and `item_id`.
        """
        ids = self._sample["user_id"]
        are_numbers = ids.str.fullmatch(r"-?\d{1,18}").all()
        is_spared = self.model.is_spared
        if hasattr(self.model.model, "known_users") or len(ids) < 2 or (is_spared and not are_numbers):
            return
        if self._moves(self._sample.assign(user_id=np.roll(ids.to_numpy(), 1))) is not False:
            return
        spellings: dict[str, pd.Series] = {"in upper case": ids.str.upper(), "in lower case": ids.str.lower()}
        if are_numbers:
            spellings = {"as numbers": ids.astype(np.int64)}
        for spelling, respelt in spellings.items():
            if not respelt.equals(ids) and self._moves(self._sample.assign(user_id=respelt)):
                yield self._misses(f"tells users apart by their ids {spelling}, but not as they are given")
                return
        if not is_spared and self._needs_the_id() and self._is_alike_on_own_items(interactions()):
            yield self._misses("needs user_id, and yet answers alike whichever id it is given")

    def spelling_doubts(self, caveats: Iterable[Caveat]) -> Iterator[Doubt]:
        """The audit gives a model one spelling of each value, which hides what it does with the others."""
        for caveat in caveats:
            column = str(caveat.attribute)
            if not caveat.respellings or column not in self.users or self._moves(self._sample) is not False:
                continue
            for rare, usual in caveat.respellings[:ASKED_SPELLINGS]:
                first, second = (
                    self._answers(self._sample.assign(**{column: text})) for text in (rare, usual)
                )
                if first is not None and _differ(first, second):
                    yield Doubt(
                        "similar_groups",
                        f"{self.model.name} answers otherwise for the {column} {rare!r} than for {usual!r}, "
                        "which the audit gave it for both.",
                        "Spell each group one way, in the users table and wherever the model is served.",
                        blocks=True,
                        model=self.model.name,
                    )
                    break

    def _misses(self, seen: str) -> Doubt:
        return Doubt(
            "user_lookups_miss",
            f"{self.model.name} {seen}, so every lookup of a user seems to miss.",
            "Ids reach a model as text, spelt as in the data: convert them, as in "
            "pairs['user_id'].astype(int).",
            blocks=True,
            model=self.model.name,
        )

    def _needs_the_id(self) -> bool:
        """Whether it fails without the column. One that labels its answers by id needs it for that."""
        model = self.model
        if not (model.predicts_pairs or model.scores_catalogue):
            return False

        def ask(rows: pd.DataFrame) -> object:
            if model.predicts_pairs:
                return getattr(model.model, "score", model.model)(rows)
            return model.model.score_catalogue(rows, self.items)

        rows = self._pairs(self._sample) if model.predicts_pairs else self._sample
        answer = ask(rows.copy())
        if isinstance(answer, pd.DataFrame) or isinstance(getattr(answer, "index", None), pd.MultiIndex):
            return False
        try:
            ask(rows.drop(columns="user_id"))
        except Exception:
            return True
        return False

    def _is_alike_on_own_items(self, interactions: pd.DataFrame) -> bool:
        """A closer look, at more users and their own items, which a filter of seen items treats apart."""
        users = self.users.drop_duplicates("user_id")
        users = users.sample(min(len(users), CLOSER_USERS), random_state=0).reset_index(drop=True)
        swapped = users.assign(user_id=np.roll(users["user_id"].to_numpy(), 1))
        if not self.model.predicts_pairs:
            return not _differ(self._answers(users), self._answers(swapped))
        rows = interactions[interactions["user_id"].isin(users["user_id"])].groupby("user_id")
        chosen = pd.concat([rows.head(ASKED_ITEMS), rows.tail(ASKED_ITEMS)])
        user = pd.Index(users["user_id"]).get_indexer(pd.Index(chosen["user_id"]))
        try:
            answers = [
                self.model.pairs(build_pairs(side, user, chosen["item_id"].to_numpy()))
                for side in (users, swapped)
            ]
        except InputError:
            return False
        return not _differ(*answers)


def _differ(first: FloatArray | None, second: FloatArray | None) -> bool:
    return (
        first is None or second is None or first.shape != second.shape or bool(differs(first, second).any())
    )
