"""The tail: the share of instances that a flip treats badly, which a good mean can hide."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from sirea_audit.arrays import FloatArray
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.measures.spec import FRACTION, SLIP, MeasureSpec
from sirea_audit.measures.under_flip import UnderFlip
from sirea_audit.outcomes.flip.abilities import each_user_once, over_rows
from sirea_audit.outcomes.flip.blind_spots import Loss, small_output
from sirea_audit.outcomes.flip.sampling import noisy_instances
from sirea_audit.outcomes.origin import Quantity
from sirea_audit.stats import Estimate


@dataclass(frozen=True, eq=False)
class Tail(UnderFlip):
    below: float = float("nan")

    name = "tail"
    order = 5
    is_usual = False
    SPEC = MeasureSpec(
        "tail",
        "share of low STS",
        "low",
        lenient=0.5,
        unit="%",
        check="tail",
        passes="treats few instances badly",
        fails="treats too many instances badly",
    )

    def __post_init__(self) -> None:
        if FRACTION.require("below", self.below) == 0:
            raise InputError(
                "below is 0, and no STS is below 0, so this check could not fail. Give a level like 0.8."
            )

    @property
    def spec(self) -> MeasureSpec:
        return replace(
            self.SPEC, key=f"share_below_{self.below:g}", name=f"share with STS below {self.below:g}"
        )

    @property
    def loss(self) -> Loss:
        return Loss(self.below)

    @property
    def _is_low(self) -> FloatArray:
        return self.loss.of(self.response.sts)

    def estimate(self) -> Estimate | None:
        return over_rows(self.outcomes.evidence, self._is_low) if self.is_scored else None

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        if not (self.is_scored and before.is_scored):
            return None
        if before.response.is_twin_of(self.response):
            return Estimate(0.0, 0.0, 0.0)
        return over_rows(self.outcomes.evidence, *self.losses_from(before))

    def losses_from(self, before: Self) -> tuple[FloatArray, float]:
        return self._is_low - before._is_low, 1

    @property
    def each_user_once(self) -> Estimate | None:
        return each_user_once(self._is_low, self.outcomes.evidence.user) if self.is_scored else None

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        if threshold is None or self.value is None:
            return
        evidence, sampling = self.outcomes.evidence, self.response.sampling
        if self.below < 0.5 and threshold <= 0.5:
            seen = (
                f"Only an instance that a flip changes by over {1 - self.below:.0%} counts as treated badly."
            )
            remedy = f"To count changes of over {self.below:g}, give {1 - self.below:g}."
            meant = replace(self, below=1 - self.below).value
            is_slip = self.below < SLIP and (meant is None or self.spec.verdict(meant, threshold) != "pass")
            yield Doubt("lenient_threshold", seen, remedy, blocks=is_slip)
        yield from small_output(evidence, self.model, self.loss, threshold)
        if sampling is not None and sampling.is_noisy and (self.value.upper or 1) > threshold:
            yield noisy_instances(self.model, sampling)

    @property
    def options(self) -> Mapping[str, Any]:
        """`below` is in its key."""
        return {}

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"below": float(self.below)}

    @property
    def subject(self) -> Quantity:
        """Baselines know a tail by the whole task, options included."""
        evidence = self.outcomes.evidence
        return replace(self.outcomes.outcome, key=f"for {evidence.variant}, flipping {evidence.attribute}")
