"""A claim that a figure is within a limit, and the doubts that bear on it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sirea_audit.diagnosis.words import number_format
from sirea_audit.doubts import Doubt
from sirea_audit.measures.audit import Audit
from sirea_audit.measures.base import BadReading, Measure, Question
from sirea_audit.measures.spec import SLIP, MeasureSpec
from sirea_audit.rules.acceptance import Acceptance
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import Verdict


@dataclass(frozen=True)
class Limit:
    """A threshold on a measure, or on its change from a reference."""

    spec: MeasureSpec
    threshold: float

    def verdict(self, value: Estimate | None) -> Verdict:
        return "inconclusive" if value is None else self.spec.verdict(value, self.threshold)

    def doubts(self, value: Estimate | None = None) -> Iterator[Doubt]:
        """A limit that nothing could miss, or that is more likely a slip than a policy.

        A slip blocks unless the `value` would also meet the limit that was probably meant.
        """
        spec, threshold = self.spec, self.threshold
        remedy = "Set a threshold that a harmful model would miss."
        if spec.better == "high" and 0 < threshold < 1:
            remedy = f"Higher is better: to allow a loss of {threshold:g}, ask for {1 - threshold:g}."
        if threshold == spec.worst:
            seen = f"No {spec.name} is worse than {threshold:g}, so this check could not fail."
            yield Doubt("out_of_reach", seen, remedy, blocks=True)
        elif spec.lenient is not None and spec.sign * threshold > spec.sign * spec.lenient:
            is_slip = spec.has_mirror and spec.worst is not None and abs(threshold - spec.worst) < SLIP
            blocks = is_slip and replace(self, threshold=1 - threshold).verdict(value) != "pass"
            seen = f"A {spec.name} of {threshold:g} lets almost any model pass."
            yield Doubt("lenient_threshold", seen, remedy, blocks=blocks)

    def under(self, readings: Iterable[BadReading], value: Estimate | None) -> Iterator[Doubt]:
        """The one rule: a doubt blocks exactly when its bad reading would change the verdict."""
        if value is None or value.lower is None or value.upper is None or self.verdict(value) == "fail":
            return
        raised: dict[str, Doubt] = {}
        for reading in sorted(readings, key=lambda reading: -reading.worse_by):
            shift = self.spec.sign * max(reading.worse_by, 0)
            ends = np.add([value.estimate, value.lower, value.upper], shift)
            reread = Estimate(*np.clip(ends, self.spec.low, self.spec.high).tolist())
            if self.verdict(reread) != self.verdict(value):
                figure = format(reread, number_format(self.spec.unit))
                seen = f"{reading.doubt.message} At worst the result would be about {figure}."
                raised.setdefault(reading.doubt.code, replace(reading.doubt, message=seen, blocks=True))
        yield from raised.values()

    def rests_on_the_active(
        self, model: str, by_row: Estimate | None, by_user: Estimate | None
    ) -> Iterator[Doubt]:
        """A check that holds over rows must also hold counting each user once."""
        if by_user and self.verdict(by_row) == "pass" != self.verdict(by_user):
            yield Doubt(
                "uneven_activity",
                f"The check holds over rows, but not counting each user once: {model}'s {self.spec.name} is "
                f"then {by_user:{number_format(self.spec.unit)}}. The most active users carry it.",
                "See how the model treats users with few rows. If only the mean over rows matters, accept "
                "this.",
                blocks=True,
                model=model,
            )


@dataclass(frozen=True)
class Claim:
    """That `value` is within the limit. It is the measure's own, or its change from a reference."""

    measure: Measure
    limit: Limit
    value: Estimate | None
    doubts: Sequence[Doubt]
    question: Question
    #: Follows the figure in the message.
    aside: str = ""
    #: Where `value` rests on a part of the evidence: what to show while a doubt blocks the check.
    whole: Estimate | None = None

    @property
    def is_change(self) -> bool:
        return self.question.threshold is None

    @property
    def blocking(self) -> list[Doubt]:
        return blocking(self.doubts)

    @property
    def is_void(self) -> bool:
        return any(doubt.voids for doubt in self.blocking)

    @property
    def verdict(self) -> Verdict:
        verdict = self.limit.verdict(None if self.is_void else self.value)
        return "inconclusive" if verdict == "pass" and self.blocking else verdict

    @property
    def shown(self) -> Estimate | None:
        """The figure that the check reports."""
        if self.is_void:
            return None
        return self.whole if self.whole and self.verdict == "inconclusive" else self.value


def blocking(doubts: Sequence[Doubt]) -> list[Doubt]:
    return [doubt for doubt in doubts if doubt.blocks and not doubt.accepted]


def doubts_about(
    audit: Audit, measure: Measure, threshold: float | None, acceptance: Acceptance
) -> list[Doubt]:
    """A figure that means nothing is not held to the threshold, so it raises no doubt about that."""
    doubts = acceptance.applied(audit.doubts_about(measure))
    if measure.value is None or any(doubt.voids for doubt in blocking(doubts)):
        threshold = None
    return doubts + acceptance.applied(measure.doubts(threshold))


def distinct(doubts: Sequence[Doubt]) -> list[Doubt]:
    """Each once, and without the mention of a concern that also blocks."""
    blocked = {doubt.code for doubt in doubts if doubt.blocks}
    return [doubt for doubt in dict.fromkeys(doubts) if doubt.blocks or doubt.code not in blocked]
