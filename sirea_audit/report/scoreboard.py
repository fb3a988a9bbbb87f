"""The first screen's content, in a release manager's words: each check against its limit, and who is hurt."""

from dataclasses import dataclass
from typing import NamedTuple

from sirea_audit.diagnosis import words
from sirea_audit.diagnosis.record import Contrast
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.report.drawing.blocks import Mark, Number, estimate
from sirea_audit.report.drawing.checks import check_mark
from sirea_audit.report.drawing.names import capital, grouping_name
from sirea_audit.report.run import Run
from sirea_audit.report.summary import gravity
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import blocking
from sirea_audit.runtime.collections import grouped

#: What each measure's figure is, by its key. A measure that is not here goes by its name.
_PLAIN_NAMES = {
    "mean_sts": "What stays the same if only {attribute} changes",
    "tail": "Answers that move a lot if only {attribute} changes",
    "gap": "Gap between best- and worst-served group",
    "ratio": "Worst-served group, relative to the best",
    "drift": "Worst-served group, relative to the best, over time",
    "ratio_at_equal_positions": "Worst-served group, had all the same positions",
    "utility": "Quality for the hardest-hit group",
    "exposure": "How evenly groups are shown each category",
    "leakage": "How well a list gives away its user's group",
    "provider_exposure": "Least-shown provider, relative to its due",
    "calibration": "How equally true the scores are across groups",
}
#: Ratios between groups or providers. One under four fifths stands out, though no rule may cover it.
_RATIOS, _FOUR_FIFTHS = ("ratio", "exposure", "provider_exposure", "ratio_at_equal_positions"), 0.8
_MOST_UNCHECKED = 3


class Gauge(NamedTuple):
    """Positions from 0 to 100, where the limit is at 50 and further right is better."""

    point: float
    start: float
    end: float


@dataclass(frozen=True)
class Score:
    """One check as a row of the picture. A check with no figure has only its `title`."""

    check: Check
    mark: Mark
    title: str
    scope: str = ""
    figure: Number | None = None
    limit: str = ""
    gauge: Gauge | None = None


class Bar(NamedTuple):
    label: str
    figure: str
    #: From 0 to 100.
    length: float


class Harm(NamedTuple):
    """A model's gravest check in one sentence."""

    check: Check
    sentence: str


def scores(run: Run) -> list[Score]:
    """Every check but the controls, the gravest first."""
    checks = sorted((check for check in run.checks if check.role != "control"), key=_urgency)
    several_models = len({check.model for check in checks if check.model}) > 1
    several_datasets = len({check.dataset for check in checks if check.dataset}) > 1
    rows = []
    for check in checks:
        subject = [check.model if several_models else None, check.dataset if several_datasets else None]
        rows.append(_score(run, check, " on ".join(filter(None, subject))))
    return rows


def _urgency(check: Check) -> tuple[bool, bool, tuple[int, float]]:
    return not check.blocks, not check.is_unmet, gravity(check)


def _spec(run: Run, anchor: str | None, measure: str | None) -> MeasureSpec | None:
    specs = (spec for audit in run.audits if audit.anchor == anchor for spec in audit.measures)
    return next((spec for spec in specs if spec.key == measure), None)


def _plain_name(run: Run, anchor: str | None, spec: MeasureSpec) -> str:
    name = _PLAIN_NAMES.get(spec.key, "")
    return name.format(attribute=_flip(run, anchor).get("attribute", "the attribute")) or capital(spec.name)


def _flip(run: Run, anchor: str | None) -> dict[str, str]:
    return next((test for test in run.records.get("situation_tests", ()) if test["anchor"] == anchor), {})


def _score(run: Run, check: Check, subject: str) -> Score:
    spec, mark = _spec(run, check.anchor, check.measure), check_mark(check)
    if spec is None:
        return Score(check, mark, check.headline.partition("\n")[0], check.test or "")
    title, scope = _plain_name(run, check.anchor, spec), [subject]
    flip = _flip(run, check.anchor)
    if flip:
        scope.append(f"{flip['task']} task")
    scope.append(" and ".join(f"by {grouping_name(by)}" for by in check.by if by))
    scope.append(check.variant)
    if check.is_regression:
        change = "Loss" if spec.better == "high" else "Rise"
        spec = spec.of_change()
        reference = "the baseline" if check.baseline else check.against or "the earlier model"
        title = f"{change} since {reference}: {title[:1].lower()}{title[1:]}"
    if check.verdict == "inconclusive" and blocking(check.doubts):
        scope.append("the result is in doubt")
    described = " · ".join(filter(None, scope))
    if check.value is None or check.threshold is None:
        return Score(check, mark, title, described)
    is_percent = spec.unit == "%"
    threshold = f"{100 * check.threshold:g}%" if is_percent else f"{check.threshold:g}"
    return Score(
        check,
        mark,
        title,
        described,
        estimate(check.value, ".1%" if is_percent else ".3f"),
        f"{'needs' if spec.better == 'high' else 'at most'} {threshold}",
        _gauge(check, spec),
    )


def _gauge(check: Check, spec: MeasureSpec) -> Gauge | None:
    """The scale reaches at least to the best possible figure, so that a near miss looks like one."""
    value, threshold = check.value, check.threshold
    if value is None or threshold is None or value.lower is None or value.upper is None:
        return None
    margins = [spec.sign * (threshold - figure) for figure in (value.estimate, value.lower, value.upper)]
    best = (spec.high or 1.0) if spec.better == "high" else 0.0
    reach = max(abs(best - threshold), *map(abs, margins)) or 1.0
    point, *ends = (round(50 + 45 * margin / reach, 1) for margin in margins)
    return Gauge(point, min(ends), max(ends))


def harms(run: Run, most: int) -> list[Harm]:
    """The gravest check of each model that has one to answer for, so that none crowds out another's."""
    missed = [check for check in run.checks if check.verdict != "pass" and check.role != "control"]
    by_model = grouped(sorted(missed, key=_urgency), lambda check: check.model)
    return [_harm(checks[0]) for checks in by_model.values()][:most]


def _harm(check: Check) -> Harm:
    doubts = blocking(check.doubts)
    if check.verdict == "inconclusive" and doubts:
        return Harm(check, f"The result for {check.model} is in doubt. {doubts[0].message}")
    unsettled = ""
    if check.verdict == "inconclusive" and check.measure:
        unsettled = f"The data cannot show whether {check.model} is within the limit."
    if check.contrast is not None:
        sentence = f"With {check.model}, {_in_words(check.contrast, check.measure)}. {unsettled}"
        return Harm(check, sentence.strip())
    who = next((row.text for row in check.rows if row.label == "worse off"), check.harmed)
    if check.harmed:
        return Harm(check, f"Worse off with {check.model}: {who}. {unsettled}".strip())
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


def unchecked_disparities(run: Run) -> list[str]:
    """Of the models that have checks, the lowest ratios that no check covers and that are not noise."""
    gated = {check.model for check in run.checks if check.role != "control"}
    controls = {audit.anchor for audit in run.audits if audit.is_control}
    covered = {
        (check.anchor, check.model, check.measure, by)
        for check in run.checks
        if not check.is_regression
        for by in check.by
    }
    lowest: dict[object, tuple[float, str]] = {}
    for measurement in run.measurements:
        anchor, model, value = measurement.anchor, measurement.model, measurement.value
        spec = _spec(run, anchor, measurement.measure)
        if spec is None or spec.key not in _RATIOS or model not in gated or anchor in controls:
            continue
        if value is None or value.upper is None or value.upper >= 1 or value.estimate >= _FOUR_FIFTHS:
            continue
        subject = anchor, model, spec.key, measurement.by
        if subject not in covered:
            by = f", by {measurement.grouping}" if measurement.by else ""
            line = f"{_plain_name(run, anchor, spec)}{by}: {estimate(value)} for {model}, where 1 is equal."
            lowest.setdefault(subject, (value.estimate, line))
    return [line for _, line in sorted(lowest.values())[:_MOST_UNCHECKED]]
