"""Everything that has been measured on one table of outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from sirea_audit.diagnosis.flips import flip_slicer
from sirea_audit.diagnosis.groups import GroupSlicer
from sirea_audit.diagnosis.slicer import Slicer
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.measures.base import Measure, Options
from sirea_audit.measures.registry import known_measures, measure_named
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.outcomes.coverage import table_doubts
from sirea_audit.outcomes.flip.source import FlipOutcomes
from sirea_audit.outcomes.grouping import By, Grouping
from sirea_audit.outcomes.origin import Origin
from sirea_audit.outcomes.table import UserOutcomes

Taken = TypeVar("Taken", bound=Measure)


@dataclass(frozen=True, kw_only=True)
class Description(Origin):
    """One result, as `audits` in `results.json` holds it."""

    measures: tuple[MeasureSpec, ...] = ()

    def spec(self, key: str) -> MeasureSpec:
        return next(spec for spec in self.measures if spec.key == key)


class Audit:
    """Takes each measure once, and remembers it for the report."""

    def __init__(self, outcomes: UserOutcomes) -> None:
        self.outcomes = outcomes
        kinds = [kind for kind in known_measures() if kind.applies(outcomes) and kind.groupings(outcomes)]
        #: The measures that apply to this table, in order.
        self.kinds = [kind for kind in kinds if kind.takes_estimated_groups or outcomes.survey is None]
        #: What checks have had measured, by the measurement's key.
        self.asked: dict[tuple[str, ...], Measure] = {}
        #: Whether a check that does not pass says who is hurt. That can take as long as the audit.
        self.diagnoses = True

    def kind(self, name: str | None) -> type[Measure]:
        """The measure of this name, if it applies. With no name, the first that does."""
        kind = self.kinds[0] if name is None else measure_named(name)
        if kind in self.kinds:
            return kind
        if kind.applies(self.outcomes) and self.outcomes.survey is not None:
            raise InputError(
                f"the measure {name!r} needs each user's group, and here it is estimated. Audit the surveyed "
                "users alone, by the plain attribute."
            )
        if kind.needs:
            raise InputError(f"the measure {name!r} needs {kind.needs}.")
        if not kind.groupings(self.outcomes):
            raise InputError(f"{name} compares groups of users. Name their attributes with by= (--by).")
        known = examples((kind.name for kind in self.kinds), 12)
        raise InputError(f"{self.outcomes.origin.title} does not measure {name!r}. Its measures: {known}.")

    def take(self, kind: type[Taken], model: str, grouping: Grouping, options: Options) -> Taken:
        self.outcomes.of(model)
        measure = kind(self.outcomes, model, grouping, **options)
        key = kind, model, grouping, repr([getattr(measure, name) for name in kind.option_names()])
        return self.outcomes.once(key, lambda: measure)

    def ask(self, kind: type[Measure], model: str, by: By, options: Options) -> list[Measure]:
        """For a check: the measure under one grouping, or under each."""
        groupings = kind.groupings(self.outcomes)
        if by is not None:
            if groupings != self.outcomes.groupings:
                raise InputError(f"{kind.SPEC.name} is measured over all the users. Leave by= out.")
            groupings = (self.outcomes.grouping(by),)
        measures = [self.take(kind, model, grouping, options) for grouping in groupings]
        self.asked |= {measure.measurement.key: measure for measure in measures}
        return measures

    @cached_property
    def usual(self) -> list[Measure]:
        """What every run measures."""
        return list(self.unasked(for_baseline=False))

    def unasked(self, *, for_baseline: bool) -> Iterator[Measure]:
        for grouping in (*self.outcomes.groupings, self.outcomes.everyone):
            for kind in (kind for kind in self.kinds if grouping in kind.groupings(self.outcomes)):
                options = kind.usual_options(self.outcomes, grouping, for_baseline)
                if options is not None:
                    yield from (self.take(kind, model, grouping, options) for model in self.outcomes.models)

    @cached_property
    def doubts(self) -> tuple[Doubt, ...]:
        """Those that hold whatever the measure's options and the threshold."""
        doubts = (*self.outcomes.doubts, *table_doubts(self.outcomes))
        return tuple(dict.fromkeys(map(self._naming_its_measures, doubts)))

    def _naming_its_measures(self, doubt: Doubt) -> Doubt:
        if doubt.aspect is None:
            return doubt
        return replace(
            doubt, measures=tuple(kind.SPEC.key for kind in self.kinds if kind.aspect == doubt.aspect)
        )

    def doubts_about(self, measure: Measure) -> list[Doubt]:
        return [
            doubt
            for doubt in self.doubts
            if doubt.model in (None, measure.model)
            and doubt.by in (None, measure.grouping.by)
            and (doubt.measures is None or measure.SPEC.key in doubt.measures)
        ]

    @cached_property
    def slicer(self) -> Slicer:
        outcomes = self.outcomes
        return flip_slicer(outcomes) if isinstance(outcomes, FlipOutcomes) else GroupSlicer(outcomes)


def audit_of(outcomes: UserOutcomes) -> Audit:
    return outcomes.once(Audit, lambda: Audit(outcomes))
