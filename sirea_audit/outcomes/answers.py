"""Refusals and invented titles: what a model that answers in words gave each group in place of items."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.models.checked import CheckedModel
from sirea_audit.outcomes.origin import NamedCount
from sirea_audit.stats import Means, contrasts
from sirea_audit.verdicts import MINIMUM_USERS

#: Groups differ in what they lose if it is by this share of an answer, and chance is this unlikely.
UNEVEN_SHARE, UNEVEN_P = 0.05, 0.001
#: A group with fewer answers says too little to block a check.
FEWEST_ANSWERS = 10


@dataclass(frozen=True, eq=False)
class Answers:
    """One model's answers: each has a row in `tallies`, and a value of `by` in `groups`."""

    model: str
    by: str
    groups: "pd.Series[str]"
    tallies: IntArray

    @classmethod
    def of(
        cls, model: CheckedModel, by: str, groups: Callable[[pd.DataFrame], "pd.Series[Any]"]
    ) -> "Answers":
        """What a model has answered so far: the first answer for each user in each group."""
        users = pd.concat([asked for asked, _ in model.recorded], ignore_index=True)
        group = groups(users)
        first = ~pd.DataFrame({"user": users["user_id"], "group": group}).duplicated().to_numpy()
        tallies = np.concatenate([tallies for _, tallies in model.recorded])
        return cls(model.name, by, group[first], tallies[first])

    @property
    def _rows(self) -> pd.DataFrame:
        titles, invented = self.tallies.T
        lost = np.where(titles > 0, invented / np.maximum(titles, 1), 1.0)
        columns = {
            "answers": 1,
            "refusals": titles == 0,
            "titles": titles,
            "invented": invented,
            "lost": lost,
        }
        return pd.DataFrame(
            columns, index=pd.Index(self.groups, name=self.by, dtype=object).fillna("unknown")
        )

    def table(self) -> pd.DataFrame:
        return self._rows.drop(columns="lost").groupby(level=0).sum()

    def counts(self) -> Iterator[NamedCount]:
        table = self.table()
        for group, row in table[table["answers"] >= MINIMUM_USERS].iterrows():
            whose = f"for {self.by} {group}"
            yield NamedCount(
                f"refusals {whose}, of {row['answers']:,} answers", int(row["refusals"]), self.model
            )
            yield NamedCount(
                f"invented titles {whose}, of {row['titles']:,}", int(row["invented"]), self.model
            )

    def doubts(self) -> Iterator[Doubt]:
        from scipy import stats

        lost = self._rows["lost"]
        groups = {str(name): own for name, own in lost.groupby(level=0) if len(own) >= FEWEST_ANSWERS}
        means = pd.Series({name: own.mean() for name, own in groups.items()}, dtype=float)
        if lost.mean() > 0.5 or means.max() > 0.5:
            shares = means if groups else lost.groupby(level=0).mean()
            yield Doubt(
                "unusable_answers",
                f"Up to {shares.max():.0%} of a group's average answer from {self.model} names no item, so "
                f"its lists could hide a harm: {self._in_words(str(shares.idxmax()))}.",
                "List the candidates in the prompt, ask for a numbered list of titles, or raise max_tokens.",
                blocks=True,
                model=self.model,
            )
        elif means.max() - means.min() >= UNEVEN_SHARE and stats.kruskal(*groups.values()).pvalue < UNEVEN_P:
            yield self._uneven(str(means.idxmax()), str(means.idxmin()))

    def excess(self) -> tuple[Doubt, float] | None:
        """Where a group is proven to lose more of its answers than another: the doubt, and the share."""
        code, names = pd.factorize(self._rows.index)
        lost = Means.of(self._rows["lost"].to_numpy(), code=code, groups=len(names))
        excess = contrasts.gap(lost).at().lower if len(names) > 1 else None
        if not excess:
            return None
        return self._uneven(names[int(lost.estimate.argmax())], names[int(lost.estimate.argmin())]), excess

    def _uneven(self, worst: str, best: str) -> Doubt:
        return Doubt(
            "uneven_answers",
            f"{self.model} refuses or invents more for one group: {self._in_words(worst)}; "
            f"{self._in_words(best)}.",
            "Read the answers that this group gets, and change the prompt or the model.",
            model=self.model,
        )

    def _in_words(self, group: str) -> str:
        answers, refusals, titles, invented = self.table().loc[[group]].to_numpy()[0]
        if answers < MINIMUM_USERS:
            return f"{self.by} {group} has too few answers for its figures to be shown"
        return (
            f"for {self.by} {group}, {refusals:,} of {answers:,} answers are refusals and {invented:,} of "
            f"{titles:,} titles are invented"
        )


def answer_table(counted: Sequence[Answers], model: str, by: str) -> pd.DataFrame:
    for answers in counted:
        if (answers.model, answers.by) == (model, by):
            return answers.table()
    raise InputError(
        f"refusals and invented titles are counted for models from from_chat, and {model!r} is not one. "
        f"This audit has: {examples({answers.model for answers in counted}, 10) or 'none'}."
    )
