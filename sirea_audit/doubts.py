"""Reasons to distrust a figure."""

from dataclasses import KW_ONLY, dataclass

from sirea_audit.measures.spec import Measurement


@dataclass(frozen=True)
class Doubt:
    """`message` says what was seen and its likely cause, and `remedy` how to mend it. `code` is for good.

    One that `blocks` means that the evidence could not have shown the harm, so no check passes on it. One
    that also `voids` the figure lets none fail either. `model`, `by` and `measures` narrow what it concerns.
    """

    code: str
    message: str
    remedy: str = ""
    _: KW_ONLY
    blocks: bool = False
    voids: bool = False
    model: str | None = None
    by: tuple[str, ...] | None = None
    measures: tuple[str, ...] | None = None
    #: Set by the gate, and when the run is assembled.
    accepted: bool = False
    anchor: str | None = None

    @property
    def text(self) -> str:
        return f"{self.message} {self.remedy}".strip()

    def concerns(self, measurement: Measurement) -> bool:
        measured = self.measures is None or measurement.measure in self.measures
        return measured and self.model in (None, measurement.model) and self.by in (None, measurement.by)


def void(code: str, message: str, remedy: str, model: str | None = None) -> Doubt:
    """A doubt under which the figure means nothing."""
    return Doubt(code, message, remedy, blocks=True, voids=True, model=model)
