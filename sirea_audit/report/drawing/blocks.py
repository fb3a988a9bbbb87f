"""What a report is made of. HTML, Markdown, the terminal and the exports all draw the same blocks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeAlias

from sirea_audit.rules.check import Check
from sirea_audit.stats import Estimate
from sirea_audit.stats.significance import p_value_text
from sirea_audit.stored import StoredEstimate

ABSENT = "–"
_FINER = {".3f": (".3f", ".4f", ".5f", ".6f"), ".1%": (".1%", ".2%", ".3%", ".4%")}


@dataclass(frozen=True)
class Number:
    """A figure and its format. `bounds` is `None` where no interval is expected."""

    value: float | None
    spec: str = ".3f"
    bounds: tuple[float | None, float | None] | None = None

    @property
    def _spec(self) -> str:
        """With up to three more decimals, where a figure below 1 would round to a perfect score."""
        if self.value is None or not 0.99 < self.value < 1 or self.spec not in _FINER:
            return self.spec
        specs = _FINER[self.spec]
        return next((spec for spec in specs if format(self.value, spec) != format(1, spec)), self.spec)

    @property
    def point(self) -> str:
        return ABSENT if self.value is None else format(self.value, self._spec)

    @property
    def interval(self) -> str:
        if self.bounds is None or self.value is None:
            return ""
        lower, upper = self.bounds
        if lower is None or upper is None:
            return "(no interval)"
        return f"({lower:{self._spec}} to {upper:{self._spec}})"

    def __str__(self) -> str:
        return f"{self.point} {self.interval}".rstrip()


@dataclass(frozen=True)
class PValue(Number):
    @property
    def point(self) -> str:
        return p_value_text(self.value)


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str | None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Mark:
    """A state in words. `tone` adds a colour and a symbol: good, bad, warn or plain."""

    text: str
    tone: str

    def __str__(self) -> str:
        return self.text


Cell: TypeAlias = str | Number | Link | Mark
#: A bare number is shown with three decimals, and an estimate with its interval.
Value: TypeAlias = Cell | float | Estimate | StoredEstimate | None
Rows: TypeAlias = list[list[Value]]


def estimate(value: Estimate | StoredEstimate | None, spec: str = ".3f") -> Number:
    if isinstance(value, Estimate):
        return Number(value.estimate, spec, (value.lower, value.upper))
    return Number(value["estimate"], spec, (value["lower"], value["upper"])) if value else Number(None)


def figure(value: Number | float | Estimate | StoredEstimate | None) -> Number:
    if isinstance(value, Number):
        return value
    return Number(value) if isinstance(value, int | float) else estimate(value)


def count(value: int | None) -> Number:
    return Number(value, ",")


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class Chart:
    """One chart, as a complete SVG element."""

    svg: str
    width: int
    height: int


class Exhibit:
    """A table and the charts of it, with how to read them and what they cannot show."""

    def __init__(
        self,
        caption: str,
        columns: Sequence[str],
        rows: Iterable[Iterable[Value]],
        panels: Sequence[Chart] = (),
        reading: str = "",
        limit: str = "",
    ) -> None:
        self.caption = caption
        self.columns = columns
        self.rows = [
            [cell if isinstance(cell, str | Link | Mark) else figure(cell) for cell in row] for row in rows
        ]
        self.panels = panels
        self.reading = reading
        self.limit = limit

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[at], Number) for row in self.rows) for at in range(len(self.columns))]

    def without_empty_columns(self) -> "Exhibit":
        kept = [any(str(row[at]) not in ("", ABSENT) for row in self.rows) for at in range(len(self.columns))]
        columns, rows = list(compress(self.columns, kept)), (compress(row, kept) for row in self.rows)
        return Exhibit(self.caption, columns, rows, self.panels, self.reading, self.limit)


@dataclass(frozen=True)
class Details:
    """Detail that the reader opens."""

    title: str
    blocks: Sequence["Block"]
    opened: bool = False


@dataclass(frozen=True)
class Section:
    """A `background` chapter starts folded even in a run with no checks.

    `checks` are those whose evidence is here, and not in their audit's own section. A chapter's `mark` is
    what a reader should know of it while it is folded.
    """

    anchor: str
    title: str
    blocks: Sequence["Block"]
    background: bool = False
    checks: Sequence[Check] = ()
    mark: Mark | str = ""


@dataclass(frozen=True)
class KeyPoint:
    mark: Mark
    text: str

    def __str__(self) -> str:
        return f"{self.mark}: {self.text}"


@dataclass(frozen=True)
class Lead:
    """The opening of a run that decides on no release. The `chapter` with that anchor follows it."""

    title: str
    tone: str
    introduction: str
    findings: Sequence[KeyPoint]
    chapter: str


#: Text is a paragraph.
Block: TypeAlias = str | Exhibit | Details | Section


def exhibits(blocks: Sequence[Block], within: str = "") -> Iterator[tuple[str, Exhibit]]:
    """Each exhibit that has rows, in page order, with the anchor of the section that holds it."""
    for block in blocks:
        if isinstance(block, Exhibit) and block.rows:
            yield within, block
        elif isinstance(block, Details | Section):
            yield from exhibits(block.blocks, block.anchor if isinstance(block, Section) else within)


def inner_sections(blocks: Sequence[Block]) -> Iterator[Section]:
    for block in blocks:
        if isinstance(block, Section):
            yield block
        if isinstance(block, Section | Details):
            yield from inner_sections(block.blocks)


def has_content(blocks: Sequence[Block]) -> bool:
    return any(exhibits(blocks)) or any(inner_sections(blocks))
