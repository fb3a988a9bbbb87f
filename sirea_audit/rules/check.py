"""The outcome of one rule on one model, as fields. Its text is made from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from sirea_audit.diagnosis.record import Contrast, Row, Slice
from sirea_audit.doubts import Doubt
from sirea_audit.measures.exemptions import Exemption
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.rules.outlook import Outlook
from sirea_audit.runtime.files import UNSTORED
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import Verdict

#: A `gate` decides the run's verdict. A `finding` is a known failure, and a `control` a provoked one.
Role: TypeAlias = Literal["gate", "finding", "control"]

#: A failure in the terminal takes no more lines than this.
TERMINAL_LINES = 12
#: By their labels, the lines that a shortened message keeps first, and those that it gives up first.
_VITAL = ("why", "to settle it", "worse off", "waiver")
_BACKGROUND = ("left out", "overall", "served worst", "served best", "at equal activity", "also", "placebo")


@dataclass(frozen=True)
class Check:
    """`headline` follows the verdict's mark. `rows` name users by pseudonym."""

    name: str
    verdict: Verdict
    headline: str
    rows: tuple[Row, ...] = ()
    #: Such as "ability" or "regression"; empty for a fault that no assertion found.
    kind: str = ""
    doubts: tuple[Doubt, ...] = ()
    model: str | None = None
    measure: str | None = None
    #: The groupings that it covers, the worst first.
    by: tuple[tuple[str, ...], ...] = ()
    value: Estimate | None = None
    threshold: float | None = None
    #: The attribute value under which the outcome is worse, where the evidence shows a direction.
    harmed: str | None = None
    contrast: Contrast | None = None
    #: The category that is kept from them, if that is the harm.
    category: str | None = None
    #: The measure's unusual options, in words.
    variant: str = ""
    #: The model that it was compared with.
    against: str | None = None
    next_steps: tuple[str, ...] = ()
    slices: tuple[Slice, ...] = ()
    #: The name of the baseline file that it was compared with.
    baseline: str | None = None
    exemptions: tuple[Exemption, ...] = ()
    #: For drift: the first day of the period since which the ratio is proven too low.
    since: str | None = None
    #: Where only the width of its interval leaves it inconclusive.
    outlook: Outlook | None = None
    #: The rest is set when the check is recorded.
    id: str = ""
    role: Role = "gate"
    test: str | None = None
    reason: str | None = None
    #: Whether a finding has a waiver's expiry and limit.
    waived: bool = False
    anchor: str | None = None
    dataset: str | None = None
    #: The real id behind each pseudonym.
    user_ids: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False, metadata=UNSTORED)
    #: For waivers: the scale that the threshold is on, and the worst estimate over the groupings.
    spec: MeasureSpec | None = field(default=None, repr=False, metadata=UNSTORED)
    worst_estimate: float | None = field(default=None, repr=False, metadata=UNSTORED)
    #: For waivers: the verdict under each grouping.
    verdicts: Mapping[tuple[str, ...], Verdict] = field(
        default_factory=dict, repr=False, compare=False, metadata=UNSTORED
    )
    #: For waivers: the doubts that the same check would raise with another threshold.
    doubts_at: Callable[[float], tuple[Doubt, ...]] | None = field(
        default=None, repr=False, compare=False, metadata=UNSTORED
    )
    #: The result that was checked.
    subject: Any = field(default=None, repr=False, compare=False, metadata=UNSTORED)

    @property
    def blocks(self) -> bool:
        """Whether it stops the run."""
        return self.verdict != "pass" and self.role == "gate"

    @property
    def is_unmet(self) -> bool:
        """Whether it stops its model, as it does under `xfail` too."""
        return self.verdict != "pass" and self.role != "control" and not self.waived

    @property
    def is_regression(self) -> bool:
        """Whether its figure is a worsening, and not the measure itself."""
        return self.kind.endswith("regression")

    @property
    def lines(self) -> tuple[Row, ...]:
        return (*self.rows, *(Row("to try", step) for step in self.next_steps))

    @property
    def explained(self) -> str:
        """The headline over aligned, labelled lines."""
        headline = self.headline.replace("\n", " ") if self.measure else self.headline
        width = max((len(row.label) for row in self.lines), default=0)
        return "\n".join(
            [headline, *(f"  {label:<{width}}  {text}".replace("\n", " ") for label, text in self.lines)]
        )

    @property
    def message(self) -> str:
        return (
            f"inconclusive {self.explained}"
            if self.verdict == "inconclusive" and self.measure
            else self.explained
        )

    @property
    def title(self) -> str:
        return f"{self.name}, on {self.dataset}" if self.dataset else self.name

    def briefly(self, label: str, where: str) -> "Check":
        """Its chief lines, and a last one that says `where` the rest are, within `TERMINAL_LINES`."""
        lines = self.lines

        def importance(at: int) -> int:
            if at == 0 or lines[at].label in _VITAL:
                return 0
            if at == len(self.rows):
                return 1
            return 3 if at > len(self.rows) or lines[at].label in _BACKGROUND else 2

        kept = sorted(sorted(range(len(lines)), key=importance)[: TERMINAL_LINES - 2])
        if len(kept) < len(lines):
            where = f"{len(lines) - len(kept)} more: {where}"
        return replace(self, rows=(*(lines[at] for at in kept), Row(label, where)), next_steps=())

    def with_row(self, label: str, text: str) -> "Check":
        return replace(self, rows=(*self.rows, Row(label, text)))

    def with_ids(self) -> "Check":
        rows = self.rows
        for pseudonym, user_id in self.user_ids.items():
            rows = tuple(Row(label, text.replace(pseudonym, user_id)) for label, text in rows)
        return replace(self, rows=rows)
