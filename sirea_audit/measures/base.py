"""What a measure is."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from sirea_audit.diagnosis.record import Diagnosis, Row
from sirea_audit.doubts import Aspect, Doubt
from sirea_audit.measures.exemptions import Exemption
from sirea_audit.measures.registry import MEASURES
from sirea_audit.measures.spec import Measurement, MeasureSpec, Suggestion
from sirea_audit.measures.suggestions import suggest
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.effects import GroupChanges
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.origin import Quantity
from sirea_audit.outcomes.readings import bad_readings
from sirea_audit.outcomes.table import ModelOutcomes, UserOutcomes
from sirea_audit.runtime.cache import array_digest
from sirea_audit.stats import Estimate, Means, difference

#: Those of a rule that go to its measure, by name.
Options: TypeAlias = Mapping[str, Any]
#: Baselines are matched by these, so their spelling is fixed.
_OPTION_FORMS = {
    "reference": "against {}",
    "only": "of {}",
    "exempt": "except {}",
    "min_share": "from a share of {:g}",
}


@dataclass(frozen=True)
class Question:
    """The check that a diagnosis is for: a `threshold`, or a change since a model or a baseline."""

    threshold: float | None = None
    #: The reference, if it is a model of this run.
    against: str | None = None
    #: How each large group fared since the reference, for a measure that has `group_means`.
    groups: GroupChanges | None = None
    #: The category that has fallen from a baseline, where it is not the lowest.
    fallen: str | None = None


@dataclass(frozen=True)
class BadReading:
    """A figure would be `worse_by` this much if the doubt's concern were as bad as it could be.

    The doubt blocks a check whose verdict that changes.
    """

    doubt: Doubt
    worse_by: float


@dataclass(frozen=True, eq=False)
class Measure(ABC):
    """One model's figure under one grouping. A subclass needs a `name`, a `SPEC` and `estimate`.

    Its further fields, if it is a dataclass, are the options that a `Rule` may give it.
    """

    outcomes: UserOutcomes
    model: str
    grouping: Grouping

    name: ClassVar[str]
    SPEC: ClassVar[MeasureSpec]
    aspect: ClassVar[Aspect] = "outcome"
    #: Its place among the measures. The first that applies is the one that a regression check takes.
    order: ClassVar[int] = 100
    #: Whether the search for segments can say where this harm is largest.
    has_direction: ClassVar[bool] = True
    #: Whether its interval narrows when the users are a finite population.
    uses_population: ClassVar[bool] = False
    #: What an audit lacks, where this does not apply.
    needs: ClassVar[str] = ""
    #: Whether every run measures it. Otherwise it waits for a check to ask.
    is_usual: ClassVar[bool] = True
    #: Whether it learns of groups only through `Grouping.means`, so that they may be estimated.
    takes_estimated_groups: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            MEASURES[cls.name] = cls

    @classmethod
    def applies(cls, outcomes: UserOutcomes) -> bool:
        """Whether a check can ask for it."""
        return outcomes.compares_groups

    @classmethod
    def groupings(cls, outcomes: UserOutcomes) -> tuple[Grouping, ...]:
        """Those that it is measured under."""
        return outcomes.groupings

    @classmethod
    def usual_options(cls, outcomes: UserOutcomes, grouping: Grouping, for_baseline: bool) -> Options | None:
        """The options that every run measures it with, or `None` if it waits for a check to ask.

        A run that saves a baseline may measure more, since a later run may want more from it.
        """
        return {} if cls.is_usual else None

    @classmethod
    def option_names(cls) -> list[str]:
        return [field.name for field in fields(cls)[len(fields(Measure)) :]]

    # The figure

    @abstractmethod
    def estimate(self) -> Estimate | None:
        """The figure with its interval, or `None` where the data give none."""

    @cached_property
    def value(self) -> Estimate | None:
        value = self.estimate()
        return None if value is None or np.isnan(value.estimate) else value

    def value_at(self, threshold: float | None) -> Estimate | None:
        """What is held to this threshold. It may rest on a part of the evidence that has an interval."""
        return self.value

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        """How much worse this is than another model's figure. Override it to pair the two by user."""
        now, then = self.value_at(None), before.value_at(None)
        return None if now is None or then is None else self.spec.worsening(now, then)

    @property
    def each_user_once(self) -> Estimate | None:
        """Where `value` is a mean over users' unequal rows, the same figure counting each user once."""
        return None

    def worsening_by_user(self, before: Self) -> Estimate | None:
        """The same for `worsening`."""
        return None

    # What a check says of it

    def doubts(self, threshold: float | None) -> Iterable[Doubt]:
        """Its own, beyond those of the table. Without a threshold, those that hold whatever it is."""
        return ()

    @property
    def since(self) -> str | None:
        """The period from which the figure is taken, if it is not that of all the data."""
        return None

    def bad_readings(self, threshold: float | None) -> Iterator[BadReading]:
        """How far the worse end of the interval moves under each bad reading of the table."""
        value = self.value_at(threshold)
        if value is None:
            return
        partly_reached = self.outcomes.unreached(self.model)
        if partly_reached is not None:
            doubt, share = partly_reached
            # Under a flip, 1 is the best of a measure on which higher is better, and 0 of any other.
            loss = value.estimate if self.spec.better == "low" else 1 - value.estimate
            yield BadReading(doubt, min(loss / share, 1) - loss)
        yield from self.readings_of_pooled(threshold)
        if not self.outcomes.compares_groups:
            return
        for reading in bad_readings(self.outcomes, self.model, self.grouping, self.aspect):
            reread = replace(self, outcomes=replace(self.outcomes, models={self.model: reading.column}))
            now, then = (measure._worse_end(threshold) for measure in (self, reread))
            if now is not None and then is not None:
                yield BadReading(reading.doubt, self.spec.sign * (then - now))

    def readings_of_pooled(self, threshold: float | None) -> Iterator[BadReading]:
        """The figure is no better than it is proven to be in any one of the models that may be pooled."""
        for doubt, column in self.outcomes.pooled:
            alone = replace(self, outcomes=replace(self.outcomes, models={self.model: column}))
            worse_by = self.proven_worse_by(alone.value_at(threshold), threshold)
            if worse_by > 0:
                yield BadReading(doubt, worse_by)

    def proven_worse_by(self, other: Estimate | None, threshold: float | None) -> float:
        """How far all of another reading's interval lies beyond the worse end of this one's."""
        worse_end = self._worse_end(threshold)
        if other is None or other.lower is None or other.upper is None or worse_end is None:
            return 0.0
        return min(self.spec.sign * (end - worse_end) for end in (other.lower, other.upper))

    def reading_with_untested(self, threshold: float | None) -> Iterator[BadReading]:
        """For a measure of exposure: the figure of all who have a list, if it is proven to be lower.

        A threshold is then held to that figure's lower end. A change takes only the proven part, or chance
        would decide which of two like models has a reading.
        """
        value, column = self.value_at(threshold), self.column.with_untested
        if column is None or value is None or value.lower is None:
            return

        def with_untested() -> tuple[UserOutcomes, Grouping]:
            # A stated population is that of the tested users.
            grouping = replace(self.grouping, population=None)
            groupings = tuple(grouping if old is self.grouping else old for old in self.outcomes.groupings)
            return replace(self.outcomes, models={self.model: column}, groupings=groupings), grouping

        outcomes, grouping = self.outcomes.once(("with untested", self.model, self.grouping), with_untested)
        of_all = replace(self, outcomes=outcomes, grouping=grouping).value_at(threshold)
        if of_all is None or of_all.lower is None or of_all.upper is None:
            return
        worse_by = max(value.estimate - of_all.upper, 0)
        if worse_by > 0 and threshold is not None:
            worse_by = max(value.lower - of_all.lower, 0)
        doubt = Doubt(
            "mostly_untested",
            f"{self.model} also serves users who have no test rows, and is less fair with their lists.",
            "Look for a rule or a fallback that applies to those users.",
            model=self.model,
        )
        yield BadReading(doubt, worse_by)

    @cached_property
    def worst_readings(self) -> dict[str, float]:
        """By a doubt's code, the most that a bad reading makes the figure worse."""
        worst: dict[str, float] = {}
        for reading in self.bad_readings(None):
            worst[reading.doubt.code] = max(worst.get(reading.doubt.code, 0), round(reading.worse_by, 8))
        return worst

    def _worse_end(self, threshold: float | None) -> float | None:
        value = self.value_at(threshold)
        return None if value is None else self.spec.worse_end(value)

    def doubts_of_change(self, change: GroupChanges, worsening: Estimate, allowed: float) -> Iterable[Doubt]:
        """For a regression check of a measure that has `group_means`: those about how each group fared."""
        return ()

    def diagnose(self, question: Question) -> Diagnosis:
        """For a check that did not pass: who is hurt, and what to try."""
        return Diagnosis()

    def context(self) -> Iterable[Row]:
        """Lines that end a check, whatever its verdict."""
        return ()

    @property
    def exemptions(self) -> tuple[Exemption, ...]:
        """The lawful differences that its figure leaves out."""
        return ()

    @property
    def fair_limit(self) -> float | None:
        """The strictest threshold that a fair model can count on with these users, if that is known."""
        return None

    @property
    def larger_categories(self) -> tuple[str, ...]:
        """Those that a check could be narrowed to, where the small ones widen its interval."""
        return ()

    def suggest(self) -> Suggestion | None:
        if self.value is None or self.value.upper is None:
            return None
        return suggest(self.value, self.users, self.spec, by_chance=self.fair_limit)

    # What is stored of it

    @property
    def spec(self) -> MeasureSpec:
        return self.SPEC

    @property
    def options(self) -> Options:
        """Those that are not the usual ones, in JSON's types. They tell two figures of one measure apart."""
        given = ((field, getattr(self, field.name)) for field in fields(self)[len(fields(Measure)) :])
        return {field.name: value for field, value in given if value != field.default}

    @property
    def variant(self) -> str:
        """The same in words."""
        return options_in_words(self.options)

    @property
    def users(self) -> int:
        return sum(group.users for group in self.comparison.groups.values())

    @property
    def effective_users(self) -> float | None:
        """The number of equally active users that its thinnest group is worth, if that is not `users`."""
        return None

    @property
    def beside(self) -> Mapping[str, Estimate | float | str | None]:
        """Figures to show beside it, by their column's heading."""
        return {}

    @property
    def settings(self) -> Mapping[str, Any]:
        """What a baseline must share. A gap narrows when a group vanishes, so the groups must be the same."""
        return {"groups": sorted(self.comparison.tested)}

    @property
    def evidence(self) -> str:
        """A hash of what it was worked out from, by which a baseline knows an unchanged model."""
        return self.outcomes.once(
            ("evidence", self.model, self.grouping), lambda: array_digest(self._samples())
        )

    def _samples(self) -> Iterator[Any]:
        samples = self.grouping.samples(self.column.value)[:-1]
        return (np.sort(sample).round(6) for sample in samples if len(sample))

    @property
    def group_means(self) -> Mapping[str, Estimate]:
        """For a measure of how well groups are served: each large group's mean, which a baseline keeps."""
        return {}

    @property
    def category_values(self) -> Mapping[str, Estimate]:
        """Where the figure is the lowest of several categories': each one's, which a baseline keeps."""
        return {}

    def falls_from(self, stored: Mapping[str, Estimate], allowed: float) -> Mapping[str, Estimate]:
        """The falls from a baseline's `category_values` that count: those proven to be over `allowed`."""
        now = self.category_values
        falls = {name: difference(value, now[name]) for name, value in stored.items() if name in now}
        return {name: fall for name, fall in falls.items() if (fall.lower or 0) > allowed}

    def doubts_since(self, stored: Mapping[str, Estimate], allowed: float) -> Iterable[Doubt]:
        """Those about categories that cannot be matched with a baseline's `category_values`."""
        return ()

    def as_otherwise_stored(self) -> Self | None:
        """The same figure under the other weights, if a baseline or a history may hold it that way."""
        return None

    @property
    def sources(self) -> tuple[str, ...]:
        """Where the audit's name does not say what was measured, each spelling of what may tell it apart."""
        return ()

    @property
    def subject(self) -> Quantity:
        return self.outcomes.shown if self.aspect == "shown" else self.outcomes.outcome

    @cached_property
    def measurement(self) -> Measurement:
        return Measurement(
            self.model,
            self.spec.key,
            self.value,
            self.users,
            by=self.grouping.by,
            options=self.options,
            variant=self.variant,
            beside=self.beside,
            suggested=self.suggest(),
        )

    # For subclasses

    @property
    def column(self) -> ModelOutcomes:
        return self.outcomes.of(self.model)

    @property
    def comparison(self) -> Comparison:
        return self.outcomes.compare(self.model, self.grouping)

    def repair_step(self, question: Question) -> list[str]:
        """For a measure of exposure: what to try, if it holds lists to a threshold."""
        if question.threshold is None or self.column.lists is None or not self.outcomes.compares_groups:
            return []
        command = f"sirea-audit repair POLICY --model {shlex.quote(self.model)} --out DIR"
        return [f"lift what is shown too little, and see the cost: {command} (sirea_audit.repair)"]

    def extremes(self, means: Means, number_format: str) -> dict[str, str]:
        """For `beside`: the lowest and the highest of the large groups' `means`."""
        ends = {"Lowest": int(means.estimate.argmin()), "Highest": int(means.estimate.argmax())}
        names = self.comparison.large
        return {label: f"{names[at]}: {means.estimate[at]:{number_format}}" for label, at in ends.items()}


def options_in_words(options: Options) -> str:
    words = []
    for name, value in options.items():
        form = _OPTION_FORMS.get(name, f"{name} {{}}")
        words.append(form.format(", ".join(value) if isinstance(value, list) else value))
    return ", ".join(words)
