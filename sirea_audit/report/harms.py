"""Who is hurt when a check does not pass: one sentence, two bars, and the rest of its diagnosis."""

from collections.abc import Iterator
from typing import NamedTuple

from sirea_audit.diagnosis import words
from sirea_audit.diagnosis.record import Contrast, Row
from sirea_audit.report.drawing.names import capital
from sirea_audit.report.run import Run
from sirea_audit.report.summary import urgency
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import blocking
from sirea_audit.runtime.collections import grouped

#: By their labels, the rows of a check that go under its bars, and those whose figures are the bars.
_NOTES = {"they chose": "In their own past choices: {}.", "such as": "Shown less, for example: {}."}
_CHARTED = ("worse off", "loses most", "guessed best", "served worst", "served best")


class Bar(NamedTuple):
    label: str
    figure: str
    #: From 0 to 100.
    length: float


class Harm(NamedTuple):
    check: Check
    sentence: str

    @property
    def notes(self) -> list[str]:
        notes = [_NOTES[row.label].format(row.text) for row in self.check.rows if row.label in _NOTES]
        if self.check.reason:
            notes.append(f"{'Waived' if self.check.waived else 'Known, and not waived'}: {self.check.reason}")
        return notes


def harms(run: Run, most: int) -> list[Harm]:
    """The gravest check of each model that has one to answer for, so that none crowds out another's."""
    missed = [check for check in run.counted_checks if check.verdict != "pass"]
    by_model = grouped(sorted(missed, key=urgency), lambda check: check.model)
    return [harm_of(checks[0]) for checks in by_model.values()][:most]


def harm_of(check: Check) -> Harm:
    doubts = blocking(check.doubts)
    if check.verdict == "inconclusive" and doubts:
        return Harm(check, f"The result for {check.model} is in doubt. {doubts[0].message}")
    unsettled = ""
    if check.verdict == "inconclusive" and check.measure:
        unsettled = f"The data cannot show whether {check.model} is within the limit."
    if check.contrast is not None:
        sentence = f"With {check.model}, {_in_words(check.contrast, check.measure)}. {unsettled}"
        return Harm(check, sentence.strip())
    if check.harmed:
        who = next((row.text for row in check.rows if row.label == "worse off"), check.harmed)
        return Harm(check, f"Worse off with {check.model}: {who}. {unsettled}".strip())
    if check.verdict == "fail" and check.measure:
        return Harm(check, f"{check.model} misses its limit, but no one group is shown to bear the harm.")
    return Harm(check, unsettled or check.headline.partition("\n")[0])


def _in_words(contrast: Contrast, measure: str | None) -> str:
    if measure == "leakage":
        return f"a list alone tells {contrast.harmed} from other users {contrast.received:.0%} of the time"
    shortfall = contrast.expected - contrast.received
    if contrast.unit in ("", "%") and 0 <= contrast.received < contrast.expected:
        fraction = shortfall / contrast.expected
        size = f"{fraction:.0%}" if 0.01 <= fraction < 0.995 or fraction == 1 else f"{fraction:.2%}"
    else:
        size = f"{words.level(shortfall, contrast.unit)} {contrast.unit.strip('%')}".strip()
    other = f"for {contrast.other}" if contrast.is_other_people else contrast.other
    return f"the {contrast.quantity} for {contrast.harmed} is {size} lower than {other}"


def bars(contrast: Contrast | None) -> list[Bar]:
    """Bars start at 0, so an outcome that can be negative has none."""
    if contrast is None:
        return []
    low, high = sorted((contrast.received, contrast.expected))
    if not 0 <= low < high:
        return []
    return [
        Bar(capital(label), words.level(level, contrast.unit, high - low), 100 * level / high)
        for label, level in ((contrast.harmed, contrast.received), (contrast.other, contrast.expected))
    ]


def further_rows(check: Check) -> Iterator[Row]:
    """A check's rows, less what its figure, its bars and their notes say, and with all of its segments."""
    rows = list(check.rows)
    if check.measure and check.value and check.threshold is not None and rows:
        figure = rows.pop(0)
        aside = figure.text.partition("; ")[2]
        if aside:
            yield Row(figure.label, aside)
    said = {"also", *_NOTES, *(_CHARTED if bars(check.contrast) else ())}
    yield from (row for row in rows if row.label not in said)
    has_top_segment = any(row.label == "most of all" for row in rows)
    for segment in check.slices[1:] if has_top_segment else check.slices:
        yield Row("also", f"{segment.description}: {words.harm_in(segment)}")
    if check.test:
        yield Row("test", check.test)
