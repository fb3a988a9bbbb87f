"""A measure that several kinds of audit share brings its own doubts, pairing and diagnosis."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

from sirea_audit.doubts import Doubt
from sirea_audit.measures.audit import Diagnosis
from sirea_audit.measures.spec import Measurement
from sirea_audit.rules.check import Row
from sirea_audit.stats import Estimate


class Basis(ABC):
    """The evidence behind one measurement. The gate asks it in place of the audit's hooks."""

    def at(self, measurement: Measurement, threshold: float) -> Measurement:
        """The measurement to hold to this threshold."""
        return measurement

    @abstractmethod
    def doubts(self, model: str) -> Iterable[Doubt]: ...

    @abstractmethod
    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        """How much worse this is than another model's, paired by user."""

    @abstractmethod
    def diagnose(self) -> Diagnosis: ...

    def context(self) -> Iterable[Row]:
        """Lines that end a check, whatever its verdict."""
        return ()
