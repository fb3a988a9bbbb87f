"""Drift: the ratio between groups since the period in which it fell, for a log that is watched every day."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sirea_audit.diagnosis.groups import diagnose_groups
from sirea_audit.diagnosis.record import Diagnosis
from sirea_audit.doubts import LARGE_RATIO, Doubt
from sirea_audit.errors import InputError
from sirea_audit.measures.base import BadReading, Measure, Question
from sirea_audit.measures.ratio import Ratio
from sirea_audit.measures.spec import MeasureSpec, Suggestion
from sirea_audit.outcomes.periods import ByPeriod
from sirea_audit.outcomes.table import ModelOutcomes, UserOutcomes
from sirea_audit.stats import Estimate
from sirea_audit.stats.drift import Signal


@dataclass(frozen=True, eq=False)
class Alarm:
    """A signal that the interval over users confirms. `outcomes` are those of its periods alone."""

    signal: Signal
    outcomes: UserOutcomes
    ratio: Estimate


@dataclass(frozen=True, eq=False)
class Drift(Measure):
    """It fails only on an alarm, and passes only if the ratio over the whole log does."""

    #: What counts as an alarm depends on the rule's threshold.
    at_least: float | None = None

    name = "drift"
    order = 110
    is_usual = False
    has_direction = False
    needs = "a log's periods: give period= (--period day)"
    SPEC = MeasureSpec(
        "drift",
        "monitored ratio",
        "high",
        meaning="The ratio between groups: since the period in which it fell, or else over the whole log.",
        heading="Ratio between groups, over time",
        lenient=0.5,
        check="drift",
        passes="keeps serving its groups in proportion",
        fails="has come to serve one group much worse than another",
    )

    @classmethod
    def applies(cls, outcomes: UserOutcomes) -> bool:
        return any(column.by_period is not None for column in outcomes.models.values())

    def estimate(self) -> Estimate | None:
        return self.comparison.ratio if self._alarm is None else self._alarm.ratio

    def value_at(self, threshold: float | None) -> Estimate | None:
        if self._alarm is not None:
            return self._alarm.ratio
        whole = self._whole.value_at(threshold)
        if threshold is None or whole is None or whole.upper is None or whole.upper >= threshold:
            return whole
        # A bound that is looked at every day is soon wrong, so only an alarm sets one below the threshold.
        return Estimate(whole.estimate, whole.lower, 1.0)

    @property
    def since(self) -> str | None:
        return None if self._alarm is None else self._periods.names[self._alarm.signal.since]

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        yield from self._whole.doubts(threshold)
        yield from self._undated()
        if self._alarm is not None or not self._signals:
            return
        strongest = max(self._signals, key=lambda signal: signal.log_evidence)
        past = self._confirmed(strongest)
        if past is not None:
            names = self._periods.names
            yield Doubt(
                "past_alarm",
                f"From {names[strongest.since]} to {names[strongest.period]} the ratio by {self.grouping} "
                f"was {past.ratio:.3f}. It has recovered since.",
                "Find out what happened then.",
                model=self.model,
            )

    def _undated(self) -> Iterator[Doubt]:
        """Rows with no time may be the latest, as when an export changes its format."""
        ratio = replace(self.comparison, values=np.minimum(self._periods.undated, 1)).ratio_among_large
        if self._alarm is None and ratio and ratio.upper is not None and ratio.upper < self._threshold:
            yield Doubt(
                "out_of_reach",
                f"Among the impressions that have no time, the ratio by {self.grouping} is "
                f"{ratio.estimate:.3f}. They are in no period, and may be the latest.",
                "Give them their times, in the unit of the others.",
                blocks=True,
                model=self.model,
            )

    def bad_readings(self, threshold: float | None) -> Iterator[BadReading]:
        """Those of the whole log, and that the users whom a group has lately lost got nothing.

        Holidays move a group's numbers too, so a fall counts from a third.
        """
        whole = self.comparison.ratio_among_large
        if whole is None or self._alarm is not None:
            return
        yield from self._whole.bad_readings(threshold)
        yield from self.readings_of_pooled(threshold)
        kept, since = self.outcomes.by_period(self.model, self.grouping).still_active(self._periods.unit)
        means = self.comparison.means.estimate
        for at, name in enumerate(self.comparison.large):
            if kept[at] < LARGE_RATIO:
                doubt = Doubt(
                    "unevenly_tested",
                    f"Since {self._periods.names[since[at]]} the log has at most {kept[at]:.0%} of its usual "
                    f"users of {name}, and no rate shows how the others were served.",
                    "Find out why they are absent.",
                    model=self.model,
                )
                yield BadReading(doubt, whole.estimate - float(kept[at] * means[at] / means.max()))

    def diagnose(self, question: Question) -> Diagnosis:
        outcomes = self.outcomes if self._alarm is None else self._alarm.outcomes
        return diagnose_groups(outcomes, self.model, self.grouping)

    def suggest(self) -> Suggestion | None:
        return None

    @property
    def variant(self) -> str:
        return f"alarm under {self._threshold:g}"

    @property
    def beside(self) -> Mapping[str, str]:
        return {"Since": self.since or "the start"}

    @property
    def _threshold(self) -> float:
        if self.at_least is None:
            raise InputError("drift takes at_least. To compare two models, use the measure 'ratio'.")
        return self.at_least

    @property
    def _whole(self) -> Ratio:
        return Ratio(self.outcomes, self.model, self.grouping)

    @property
    def _periods(self) -> ByPeriod:
        assert self.column.by_period is not None
        return self.column.by_period

    @cached_property
    def _signals(self) -> list[Signal]:
        if len(self.comparison.large) < 2:
            return []
        return self.outcomes.by_period(self.model, self.grouping).signals(self._threshold)

    @cached_property
    def _alarm(self) -> Alarm | None:
        """That of the log's last period. A period in which a model has no users changes no evidence."""
        if not self._signals or self._signals[-1].period < len(self._periods.names) - 1:
            return None
        return self._confirmed(self._signals[-1])

    def _confirmed(self, signal: Signal) -> Alarm | None:
        rates = self._periods.rates(len(self.column.value), signal.since, signal.period)
        column = ModelOutcomes(value=rates, weight=self.column.weight, rows=self.column.rows)
        outcomes = replace(self.outcomes, models={self.model: column}, live=None)
        ratio = outcomes.compare(self.model, self.grouping).ratio_among_large
        if ratio is None or ratio.upper is None or ratio.upper >= self._threshold:
            return None
        return Alarm(signal, outcomes, ratio)
