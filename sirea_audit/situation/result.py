"""The result of a situation test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError, examples
from sirea_audit.irt import Calibration, IRTFit
from sirea_audit.measures.result import Diagnosable
from sirea_audit.outcomes.answers import answer_table
from sirea_audit.outcomes.flip.abilities import differences, mean_sts, over_rows
from sirea_audit.outcomes.flip.doubts import doubts_of, small_outputs
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.outcomes.flip.shown import FlipLists
from sirea_audit.runtime.text import pseudonym, slug
from sirea_audit.stats import Estimate, bounded, unbounded_mean


@dataclass(frozen=True)
class ModelScores:
    """One model's figures. Gates use `calibrated_ability`; `ability` is the joint fit's, as in the paper."""

    ability: Estimate
    calibrated_ability: Estimate
    mean_sts: Estimate
    accuracy: Mapping[str, float]
    changed: int
    placebo: Estimate | None
    seeds: tuple[float, ...]
    #: How many pairs, or users, the model was asked about. `None` where that was not counted.
    queries: int | None = None


def calibration_settings(task: str, attribute: str, settings: Mapping[str, Any]) -> dict[str, str]:
    described = {"task": task, "attribute": attribute, **settings}
    return {key: str(value) for key, value in described.items()}


@dataclass(frozen=True, eq=False, repr=False)
class SituationResult(Diagnosable):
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

    models: Mapping[str, ModelScores]
    fit: IRTFit | None
    _evidence: SituationEvidence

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
        return slug(self._evidence.variant, self.attribute, self.dataset)

    @property
    def scores(self) -> pd.DataFrame:
        """The STS matrix: a row an instance, a column a model."""
        columns = {name: response.sts for name, response in self._evidence.responses.items()}
        return pd.DataFrame(columns, index=self._evidence.instances)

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

    def _response(self, model: str) -> Response:
        if model not in self._evidence.responses:
            why = (
                "was not repeatable, so it has no scores"
                if model in self.not_repeatable
                else "is not in this test"
            )
            raise InputError(
                f"model {model!r} {why}. The scored models: {examples(self.models, 10) or 'none'}."
            )
        return self._evidence.responses[model]

    def pseudonym(self, user_id: str) -> str:
        """What the report calls this user.

        Args:
            user_id: The user's id in the data.

        Examples:
            >>> result.pseudonym("u7").startswith("u-")
            True
        """
        return pseudonym(user_id, self._evidence.secret)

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
        return over_rows(self._evidence, self._response(model).sts < sts)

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
        one, other = self._response(first), self._response(second)
        if one.is_twin_of(other):
            return Estimate(0.0, 0.0, 0.0)
        paired = over_rows(self._evidence, *differences(one, other))
        if not (one.seeds and other.seeds) or paired.lower is None or paired.upper is None:
            return paired
        variance = sum(float(np.var(seeds, ddof=1)) / len(seeds) for seeds in (one.seeds, other.seeds))
        # The smaller sample's degrees of freedom: never more than Welch's, and defined at zero variance.
        t = float(special.stdtrit(min(len(one.seeds), len(other.seeds)) - 1, 0.975))
        below, above = (
            math.hypot(t * math.sqrt(variance), end - paired.estimate) for end in (paired.lower, paired.upper)
        )
        centre = float(np.mean(one.seeds) - np.mean(other.seeds))
        spanning = Estimate(
            paired.estimate, min(paired.lower, centre - below), max(paired.upper, centre + above)
        )
        return bounded(spanning, -1, 1)

    def by_group(self, model: str) -> pd.DataFrame:
        """By the users' original group: mean STS, and the `shift` that the flip gives their output.

        Args:
            model: The model's name.

        Examples:
            >>> result.by_group("m")["shift"].round(2).to_dict()
            {'F': 1.0, 'M': -1.0}
        """
        response, evidence, rows = self._response(model), self._evidence, []
        codes, names = pd.factorize(np.array([]) if evidence.groups is None else evidence.groups, sort=True)
        for code, name in enumerate(names):
            member = codes[evidence.user] == code
            user = evidence.user[member]
            sts = mean_sts(response, evidence.user, where=member)
            shift = unbounded_mean(response.flipped[member] - response.original[member], user)
            sizes = int(np.sum(codes == code)), len(user)
            rows.append((name, *sizes, *sts.to_dict().values(), *shift.to_dict().values()))
        columns = [
            "group",
            "users",
            "instances",
            "mean_sts",
            "lower",
            "upper",
            "shift",
            "shift_lower",
            "shift_upper",
        ]
        return pd.DataFrame(rows, columns=columns).set_index("group")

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
        self._response(model)
        return self._lists.exposure(model, reference).table()

    @cached_property
    def _lists(self) -> FlipLists:
        return FlipLists(self._evidence)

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
        return answer_table(self._evidence.answers, model, self.attribute)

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
        sts = self._response(model).sts
        if distinct:
            return self._describe(model, self._lowest_distinct(np.where(sts < 1, sts, np.inf), n))
        cut = np.partition(sts, n - 1)[n - 1] if 0 < n < len(sts) else 1.0
        rows = np.flatnonzero((sts <= cut) & (sts < 1))
        return self._describe(model, rows[np.argsort(sts[rows], kind="stable")][:n])

    def _lowest_distinct(self, values: FloatArray, n: int) -> IntArray:
        """The instances with the lowest finite values, of which no two share a user or an item."""
        instances, left = self._evidence.instances, np.array(values)
        owners = instances.codes if isinstance(instances, pd.MultiIndex) else [self._evidence.user]
        rows: list[int] = []
        while len(rows) < n and left[row := int(left.argmin())] < np.inf:
            rows.append(row)
            for codes in owners:
                left[codes == codes[row]] = np.inf
        return np.array(rows, dtype=np.int64)

    def _describe(self, model: str, rows: Any) -> pd.DataFrame:
        response, evidence = self._response(model), self._evidence
        table: pd.DataFrame = evidence.instances[rows].to_frame(index=False)
        if "item_id" in table and evidence.titles:
            table["title"] = [evidence.titles.get(item) for item in table["item_id"]]
        user = evidence.user[rows]
        if evidence.groups is not None:
            table["group"] = evidence.groups[user]
        if response.alternative is not None:
            chosen = zip(response.alternative[rows], user, strict=True)
            table["flipped_to"] = [evidence.alternatives[which][at] for which, at in chosen]
        table = table.assign(
            original=response.original[rows], flipped=response.flipped[rows], sts=response.sts[rows]
        )
        if response.lists is not None and evidence.items is not None:
            before, after = (heads[rows] for heads in response.lists)
            for column, these, those in (("entered", after, before), ("left", before, after)):
                moved = [
                    evidence.items[a[(a >= 0) & ~np.isin(a, b)]] for a, b in zip(these, those, strict=True)
                ]
                names = [[evidence.titles.get(item, item) for item in items] for items in moved]
                table[column] = pd.Series(names, dtype=object)
        return table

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

    def _heading(self) -> str:
        size = f"{len(self._evidence.instances):,} instances of {len(self._evidence.user_ids):,} users"
        unscored = f"; not repeatable: {', '.join(self.not_repeatable)}" if self.not_repeatable else ""
        return f"Situation test on {self.dataset}: {self.task}, flipping {self.attribute} ({size}{unscored})"
