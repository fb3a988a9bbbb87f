"""Reasons to distrust a figure."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, TypeAlias

from sirea_audit.runtime.files import UNSTORED
from sirea_audit.stats import Estimate

#: What a measure looks at: how well each user was served, or which items they were shown.
Aspect: TypeAlias = Literal["outcome", "shown"]
#: An absolute threshold must not hide that one group gets under this much of what another gets.
LARGE_RATIO = 2 / 3


@dataclass(frozen=True)
class Doubt:
    """`message` says what was seen and its likely cause, and `remedy` how to mend it.

    One that `blocks` means that the evidence could not have shown the harm, so no check passes on it. One
    that also `voids` the figure lets none fail either. `model`, `by` and `measures` narrow what it concerns.
    """

    code: str
    message: str
    remedy: str = ""
    _: KW_ONLY
    blocks: bool = False
    voids: bool = False
    #: No `accept=` lets it through.
    is_final: bool = field(default=False, metadata=UNSTORED)
    model: str | None = None
    by: tuple[str, ...] | None = None
    measures: tuple[str, ...] | None = None
    #: A source of outcomes knows no measures, so it narrows a doubt by what they look at.
    aspect: Aspect | None = field(default=None, metadata=UNSTORED)
    #: Where it tells of a harm that the figure hides, and not of weak evidence: the harm's size. A regression
    #: check then asks only whether it has grown.
    harm: float | None = field(default=None, metadata=UNSTORED)
    #: Set by the rule, and when the run is assembled.
    accepted: bool = False
    anchor: str | None = None

    @property
    def text(self) -> str:
        return f"{self.message} {self.remedy}".strip()


def void(
    code: str, message: str, remedy: str, model: str | None = None, *, aspect: Aspect | None = None
) -> Doubt:
    """A doubt under which the figure means nothing."""
    return Doubt(code, message, remedy, blocks=True, voids=True, model=model, aspect=aspect)


def hides_a_large_ratio(ratio: Estimate, size: float) -> bool:
    """Whether outputs whose `size` is in the lower half of their range are proven to be a third apart."""
    return size < 0.5 and ratio.upper is not None and ratio.upper < LARGE_RATIO
