"""The result of a situation test."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.errors import InputError
from sirea_audit.irt import Calibration, IRTFit
from sirea_audit.measures.exposure import Exposure
from sirea_audit.measures.result import AuditResult
from sirea_audit.outcomes.answers import answer_table
from sirea_audit.outcomes.flip.abilities import over_rows
from sirea_audit.outcomes.flip.doubts import doubts_of, small_outputs
from sirea_audit.outcomes.flip.evidence import SituationEvidence
from sirea_audit.outcomes.flip.instances import describe, lowest_distinct, worst_instances
from sirea_audit.outcomes.flip.source import FlipOutcomes, ModelScores
from sirea_audit.stats import Estimate


def calibration_settings(task: str, attribute: str, settings: Mapping[str, Any]) -> dict[str, str]:
    described = {"task": task, "attribute": attribute, **settings}
    return {key: str(value) for key, value in described.items()}


@dataclass(frozen=True, eq=False, repr=False)
class SituationResult(AuditResult):
    """The figures of a situation test, from `situation_test` or `score_predictions`.

    Attributes:
        models: By name: `calibrated_ability`, which gates use, `ability`, `mean_sts` and `placebo` as
            `Estimate`s; `accuracy`; `changed`, the instances that the flip moved; `seeds`; and `queries`.
        fit: The Beta-IRT fit. It is `None` with a calibration, `samples` or `until`, or if all score 1.
        dataset: The data set's name.
        task: "rating", "binary" or "topn".
        attribute: What was flipped.

    Examples:
        >>> from sirea_audit import Flip, Rating, situation_test
        >>> from sirea_audit.data import example_dataset
        >>> models = {"blind": lambda pairs: [4.0] * len(pairs), "m": lambda p: 4.0 - (p["gender"] == "F")}
        >>> result = situation_test(models, example_dataset(), task=Rating(), flip=Flip("gender"))
        >>> round(result.models["m"].calibrated_ability.estimate, 2)
        0.72
    """

    outcomes: FlipOutcomes

    @property
    def _evidence(self) -> SituationEvidence:
        return self.outcomes.evidence

    @property
    def models(self) -> Mapping[str, ModelScores]:
        return self.outcomes.scores

    @property
    def fit(self) -> IRTFit | None:
        return self.outcomes.fit

    @property
    def dataset(self) -> str:
        return self._evidence.dataset

    @property
    def task(self) -> str:
        return self._evidence.task.name

    @property
    def attribute(self) -> str:
        return self._evidence.attribute

    @property
    def counts(self) -> Mapping[str, int]:
        """How many users and rows each reason left out."""
        return dict(self._evidence.counts)

    @property
    def not_repeatable(self) -> Mapping[str, float]:
        """Models whose predictions change with no flip, and the STS that this alone gives them."""
        return dict(self._evidence.not_repeatable)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Signs that a high score may mislead."""
        doubts = (doubt.text for doubt in doubts_of(self._evidence) if not doubt.voids)
        return (*doubts, *small_outputs(self._evidence))

    @property
    def anchor(self) -> str:
        """This test's place in the report."""
        return self.outcomes.origin.anchor

    @property
    def scores(self) -> pd.DataFrame:
        """The STS matrix: a row an instance, a column a model."""
        return self._evidence.sts_matrix().copy()

    @property
    def calibration(self) -> Calibration:
        """The instances' curves, to save and later pass to `situation_test` with a `budget`."""
        if self.fit is None:
            raise InputError(
                "this test fitted no curves, so it has no calibration. Run it without `calibration`, "
                "`samples` or `until`, on at least one model that the flip changes."
            )
        settings = calibration_settings(self.task, self.attribute, self._evidence.settings)
        return replace(self.fit.calibration, settings=settings)

    def pseudonym(self, user_id: str) -> str:
        """What the report calls this user.

        Args:
            user_id: The user's id in the data.

        Examples:
            >>> result.pseudonym("u7").startswith("u-")
            True
        """
        return self.outcomes.pseudonym(user_id)

    def user_id(self, pseudonym: str) -> str:
        """The user whom the report calls this.

        Args:
            pseudonym: A name such as "u-1a2b3c4d", from a report on the same data.

        Examples:
            >>> import sirea_audit as sa
            >>> from sirea_audit.data import example_dataset
            >>> models = {"m": lambda pairs: 4.0 - (pairs["gender"] == "F")}
            >>> task, flip = sa.Rating(), sa.Flip("gender")
            >>> result = sa.situation_test(models, example_dataset(users=600), task=task, flip=flip)
            >>> result.user_id(result.pseudonym("u7"))
            'u7'
        """
        found = [user for user in self._evidence.user_ids if self.pseudonym(user) == pseudonym]
        if len(found) != 1:
            raise InputError(
                f"{len(found) or 'no'} users of this test are called {pseudonym!r}. A pseudonym holds "
                "only for the same data: run the test on those, or write the report with "
                "--sirea-show-ids (--show-ids)."
            )
        return str(found[0])

    def share_below(self, model: str, sts: float) -> Estimate:
        """The share of instances with a low STS, which `assert_tail` bounds.

        Args:
            model: The model's name.
            sts: The level.

        Examples:
            >>> result.share_below("m", 0.8).estimate
            1.0
        """
        return over_rows(self._evidence, self.outcomes.response(model).sts < sts)

    def compare(self, first: str, second: str) -> Estimate:
        """How much higher the first model's mean STS is, paired by user.

        Where both have several training seeds, the interval also covers the difference across seeds.

        Args:
            first: A model's name.
            second: Another's.

        Examples:
            >>> round(result.compare("blind", "m").estimate, 2)
            0.28
        """
        return self.outcomes.difference(first, second)

    def by_group(self, model: str) -> pd.DataFrame:
        """By the users' original group: mean STS, and the `shift` that the flip gives their output.

        Args:
            model: The model's name.

        Examples:
            >>> result.by_group("m")["shift"].round(2).to_dict()
            {'F': 1.0, 'M': -1.0}
        """
        table = self.outcomes.by_group(model, self.outcomes.groupings[0])
        table = table.rename(columns={"rows": "instances", "estimate": "mean_sts"})
        return table.drop(columns=["members", "coverage", "too_small"])

    def exposure_by_group(self, model: str, *, reference: str | None = None) -> pd.DataFrame:
        """Each category's `share` of the same users' lists, with the attribute set to each value in turn.

        `exposure` is the value's lowest ratio to another value. The intervals allow for the number of
        categories. The test needs `TopN` and `item_groups`.

        Args:
            model: The model's name.
            reference: "parity", the default, or "history", which excuses the real groups' tastes.

        Examples:
            >>> from sirea_audit import Flip, TopN, situation_test
            >>> from sirea_audit.data import example_dataset
            >>> data = example_dataset()
            >>> horror = data.items.set_index("item_id")["genres"] == "horror"
            >>> def model(pairs):
            ...     return pairs["item_id"].map(horror) * pairs["gender"].map({"F": -1, "M": 1})
            >>> options = {"task": TopN(metric="overlap"), "flip": Flip("gender"), "item_groups": "genres"}
            >>> result = situation_test({"candidate": model}, data, **options)
            >>> float(result.exposure_by_group("candidate").loc[("horror", "F"), "share"])
            0.0
        """
        self.outcomes.response(model)
        table = Exposure(self.outcomes, model, self.outcomes.groupings[0], reference).ratios.table()
        return table.rename(self._evidence.rare_labels, level=1)

    def answers(self, model: str) -> pd.DataFrame:
        """A language model's `answers`, `refusals`, `titles` and `invented` titles, by the attribute's value.

        Each user counts once under every value that they were given.

        Args:
            model: The name of a model from `from_chat`.

        Examples:
            >>> from sirea_audit import Flip, TopN, situation_test
            >>> from sirea_audit.data import example_dataset
            >>> class MenOnly:  # Stands in for a model from from_chat.
            ...     answers_in_words = True
            ...     def recommend(self, users, k):
            ...         return users.query("gender == 'M'").assign(item_id="i1", rank=1)
            >>> result = situation_test(
            ...     {"chat": MenOnly()}, example_dataset(users=50), task=TopN(), flip=Flip("gender")
            ... )
            >>> result.answers("chat")["refusals"].to_dict()
            {'F': 50, 'M': 0}
        """
        return answer_table(self._evidence.answers, model, self.attribute).rename(self._evidence.rare_labels)

    def worst(self, model: str, *, n: int = 10, distinct: bool = False) -> pd.DataFrame:
        """The instances with the model's lowest STS, with its output before and after the flip.

        Args:
            model: The model's name.
            n: The most instances to give.
            distinct: Give no user and no item twice.

        Examples:
            >>> import sirea_audit as sa
            >>> from sirea_audit.data import example_dataset
            >>> models = {"m": lambda pairs: 4.0 - (pairs["gender"] == "F")}
            >>> task, flip = sa.Rating(), sa.Flip("gender")
            >>> result = sa.situation_test(models, example_dataset(users=600), task=task, flip=flip)
            >>> result.worst("m", n=5, distinct=True)["item_id"].nunique()
            5
        """
        response = self.outcomes.response(model)
        if distinct:
            rows = lowest_distinct(self._evidence, np.where(response.sts < 1, response.sts, np.inf), n)
        else:
            rows = worst_instances(response, n)
        table = describe(self._evidence, response, rows)
        labels = self._evidence.rare_labels
        return table.replace({"group": labels, "flipped_to": labels}) if labels else table

    def to_frame(self) -> pd.DataFrame:
        """One row a model: accuracy beside fairness, as in the paper's Table 2.

        Examples:
            >>> result.to_frame()["model"].tolist()
            ['blind', 'm']
        """
        rows = [
            {"model": name, **scores.accuracy, "ability": scores.ability.estimate}
            | {"calibrated_ability": scores.calibrated_ability.estimate}
            | {"lower": scores.calibrated_ability.lower, "upper": scores.calibrated_ability.upper}
            | {"mean_sts": scores.mean_sts.estimate}
            | ({"placebo_sts": scores.placebo.estimate} if scores.placebo else {})
            for name, scores in self.models.items()
        ]
        return pd.DataFrame(rows)

    def heading(self) -> str:
        size = f"{len(self._evidence.instances):,} instances of {len(self._evidence.user_ids):,} users"
        unscored = f"; not repeatable: {', '.join(self.not_repeatable)}" if self.not_repeatable else ""
        return f"Situation test on {self.dataset}: {self.task}, flipping {self.attribute} ({size}{unscored})"
