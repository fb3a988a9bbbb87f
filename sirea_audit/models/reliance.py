"""Which of the users' columns a model really reads, found by asking it about a few users again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.models.answers import as_numbers
from sirea_audit.models.checked import CheckedModel, differs
from sirea_audit.models.pairs import build_pairs

ASKED_USERS, ASKED_ITEMS = 20, 3


@dataclass(frozen=True)
class Reliance:
    """`users` are known to the model, and `items` are the catalogue."""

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

    def _answers(self, users: pd.DataFrame) -> FloatArray | None:
        """`None` if the model refuses, as it may: these are not the rows that it serves."""
        model = self.model
        try:
            if model.predicts_pairs:
                user = np.repeat(np.arange(len(users)), ASKED_ITEMS)
                item = np.linspace(0, len(self.items) - 1, len(user)).astype(np.int64)
                return model.pairs(build_pairs(users, user, self.items.to_numpy()[item]))
            if model.scores_catalogue:
                return as_numbers(model.catalogue(users, self.items)).astype(np.float64)
            lists = model.lists(users, 10).sort_values(["user_id", "score"])
        except InputError:
            return None
        return np.ravel(np.divmod(self.items.get_indexer(pd.Index(lists["item_id"])), 1024)).astype(
            np.float64
        )

    def _moves(self, users: pd.DataFrame) -> bool | None:
        if self.model.answers_in_words or self._usual is None or (answers := self._answers(users)) is None:
            return None
        return answers.shape != self._usual.shape or bool(differs(self._usual, answers).any())

    def reads(self, column: str) -> bool | None:
        """Whether the column's lowest and highest values move the answers; `None` if that cannot be told."""
        if self._moves(self._sample) is not False:
            return None
        values = self.users[column].dropna()
        codes = pd.factorize(values, sort=True)[0]
        ends = (np.full(len(self._sample), row) for row in (codes.argmin(), codes.argmax()))
        moved = [self._moves(self._sample.assign(**{column: values.array.take(rows)})) for rows in ends]
        return any(moved) or (None if None in moved else False)

    def lookup_doubts(self) -> Iterator[Doubt]:
        """A model that ignores users' ids as text, but not as numbers, has been answering for strangers."""
        ids, scores = self._sample["user_id"], self.model.predicts_pairs or self.model.scores_catalogue
        if (
            not scores
            or hasattr(self.model.model, "known_users")
            or not ids.str.fullmatch(r"-?\d{1,18}").all()
        ):
            return
        if self._moves(self._sample.assign(user_id=np.roll(ids.to_numpy(), 1))) is False and self._moves(
            self._sample.assign(user_id=ids.astype(np.int64))
        ):
            yield Doubt(
                "user_lookups_miss",
                f"{self.model.name} tells users apart by an id that is a number, but not by one that is "
                "text, so every lookup of a user misses.",
                "Ids reach a model as text: convert them, as in pairs['user_id'].astype(int).",
                blocks=True,
                model=self.model.name,
            )
