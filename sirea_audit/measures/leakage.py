"""Leakage: how well a user's group can be guessed from their list."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from sirea_audit.data.categories import Matrix
from sirea_audit.diagnosis.record import Contrast, Diagnosis, Row
from sirea_audit.diagnosis.words import people
from sirea_audit.doubts import Doubt
from sirea_audit.measures.base import BadReading, Measure, Options, Question
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.guessing import GroupGuesses, list_matrix, popular_lists
from sirea_audit.outcomes.shown import RankedLists
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.runtime.cache import array_digest
from sirea_audit.stats import Estimate

#: An item teaches the guess something about a user only if it is on this many lists.
FEWEST_LISTS = 3
#: Users × groups × models, up to which leakage takes seconds, and a baseline holds it unasked.
MOST_UNASKED_GUESSES = 100_000


class Leakage(Measure):
    name = "leakage"
    aspect = "shown"
    order = 40
    has_direction = False
    SPEC = MeasureSpec(
        "leakage",
        "leakage",
        "low",
        meaning="How well a user's group can be guessed from their list, as an AUC: 0.5 is chance.",
        reading="Read it against the popularity list, which leaks only by leaving out seen items, and the "
        "history, which shows the users' tastes.",
        cannot_show="What a stronger guesser than a linear one could find, or what only the order gives "
        "away.",
        heading="Leakage of the attribute",
        lenient=0.95,
        has_mirror=False,
        passes="keeps the attribute out of its lists",
        fails="gives the attribute away in its lists",
    )

    @classmethod
    def applies(cls, outcomes: UserOutcomes) -> bool:
        return all(column.lists is not None for column in outcomes.models.values())

    @classmethod
    def usual_options(cls, outcomes: UserOutcomes, grouping: Grouping, for_baseline: bool) -> Options | None:
        groups = sum(np.count_nonzero(division.members) for division in outcomes.groupings)
        guesses = (outcomes.origin.users or 0) * groups * len(outcomes.models)
        return {} if for_baseline and guesses <= MOST_UNASKED_GUESSES else None

    @property
    def _lists(self) -> RankedLists:
        assert self.column.lists is not None
        return self.column.lists

    @cached_property
    def _items_shown(self) -> Matrix:
        return list_matrix(self._lists.user, self._lists.items, len(self.column.value))

    @cached_property
    def guesses(self) -> GroupGuesses:
        return self._guess(self._items_shown)

    @property
    def references(self) -> dict[str, GroupGuesses]:
        """What the popularity list and the history give away, with no model at all."""
        history = self.outcomes.background.history
        if history is None or not history.nnz:
            return {}

        def guess_both() -> dict[str, GroupGuesses]:
            users = history.shape[0]
            popular = list_matrix(np.arange(users), popular_lists(history, self._lists.items.shape[1]), users)
            return {"popularity": self._guess(popular), "history": self._guess(history.astype(np.float64))}

        return self.outcomes.once((Leakage, self.grouping), guess_both)

    def _guess(self, rows: Matrix) -> GroupGuesses:
        table = self.outcomes
        return GroupGuesses.of(
            rows, self.grouping, self.column.tested, table.min_group_size, table.seed, table.cache
        )

    @cached_property
    def _reference_values(self) -> dict[str, Estimate | None]:
        return {name: guesses.value() for name, guesses in self.references.items()}

    def estimate(self) -> Estimate | None:
        return self.guesses.value()

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        return self.guesses.rise_from(before.guesses)

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        item = self._items_shown.indices
        scattered = float(np.mean(np.bincount(item)[item] < FEWEST_LISTS)) if len(item) else 1.0
        if scattered > 0.5:
            yield Doubt(
                "lists_share_nothing",
                f"{scattered:.0%} of what {self.model} shows is on fewer than {FEWEST_LISTS} lists, so "
                "no guess could be learnt from other users.",
                "Test more users, or check exposure by category.",
                blocks=True,
                model=self.model,
                measures=(self.spec.key,),
            )

    def bad_readings(self, threshold: float | None) -> Iterator[BadReading]:
        """Users who are missing, or in no group, have no say in what the others' lists give away."""
        return iter(())

    def diagnose(self, question: Question) -> Diagnosis:
        if self.value is None:
            return Diagnosis()
        told = f"a list tells {self.guesses.worst} from the other users in {self.value.estimate:.0%} of pairs"
        step = f"look for features that stand in for {self.grouping}, and at exposure by category"
        popular = self._reference_values.get("popularity")
        if popular and popular.estimate >= (self.value.lower or 0):
            step = "the popularity list leaks as much, by leaving out seen items: set the threshold above it"
        who = people(str(self.grouping), self.guesses.worst)
        contrast = Contrast(
            "share of right guesses", "%", who, self.value.estimate, "a coin toss", 0.5, is_other_people=False
        )
        rows = [Row("guessed best", told)]
        return Diagnosis("no group: leakage has no direction", rows, next_steps=[step], contrast=contrast)

    def context(self) -> Iterator[Row]:
        sources = {"popularity": "the popularity list", "history": "the users' history"}
        known = [
            f"{sources[name]} {value.estimate:.3f}" for name, value in self._reference_values.items() if value
        ]
        if known:
            yield Row(f"beside it ({self.grouping})", ", ".join(known))

    @property
    def users(self) -> int:
        return self.guesses.users

    @property
    def beside(self) -> Mapping[str, Estimate | None]:
        values = self._reference_values
        return {"Popularity list": values.get("popularity"), "History": values.get("history")}

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"groups": sorted(self.comparison.large)}

    @property
    def evidence(self) -> str:
        return array_digest(guess.placements.round(6) for guess in self.guesses.guesses.values())
