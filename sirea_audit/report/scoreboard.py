"""Each check against its limit, and what no check covers, in a release manager's words."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from sirea_audit.diagnosis.words import people
from sirea_audit.measures.spec import Measurement, MeasureSpec
from sirea_audit.report.drawing.blocks import Mark, Number, estimate
from sirea_audit.report.drawing.checks import check_mark
from sirea_audit.report.drawing.names import capital, grouping_name
from sirea_audit.report.run import Run
from sirea_audit.report.summary import urgency
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import blocking
from sirea_audit.runtime.collections import grouped
from sirea_audit.stats import Estimate


class Wording(NamedTuple):
    """What a figure is, and how to read it. A share is shown as a percentage."""

    name: str
    reading: str = ""
    is_share: bool = True


_EQUAL = "100% is equal"
#: By a measure's key. One that is not here goes by its name.
_WORDINGS = {
    "mean_sts": Wording("how much of {answer} stays the same when only {attribute} changes"),
    "tail": Wording("cases where {answer} moves a lot when only {attribute} changes"),
    "gap": Wording("gap in {quality} between the best- and worst-served group", is_share=False),
    "ratio": Wording("{quality} for the worst-served group, relative to the best", _EQUAL),
    "drift": Wording("{quality} for the worst-served group, relative to the best, over time", _EQUAL),
    "ratio_at_equal_positions": Wording(
        "{quality} for the worst-served group, relative to the best, at equal positions", _EQUAL
    ),
    "utility": Wording("{quality} for the hardest-hit group", is_share=False),
    "exposure": Wording("how evenly groups are shown each category", "100% is even{taste}"),
    "leakage": Wording("how well a list gives away its user's group", "50% is a coin toss"),
    "provider_exposure": Wording(
        "attention for the least-shown {provider}", "as a share of what it deserves"
    ),
    "calibration": Wording("how equally true the scores are across groups", _EQUAL),
}
#: What a flip is asked about, by its task, or by the metric of its lists.
_ANSWERS = {
    "rating": "a predicted rating",
    "binary": "the predicted chance of a like",
    "topn": "a list's quality",
    "overlap": "a list",
    "rbo": "a list's order",
}
#: The ratios between groups or providers, each as a sentence.
_SHORTFALLS = {
    "ratio": "{who} get only {share} of the best-served group's {quality}",
    "ratio_at_equal_positions": "at equal positions, one {grouping} gets {share} of another's {quality}",
    "exposure": "{who} are shown only {share} as much {category} as the group that gets most{taste}",
    "provider_exposure": "{lowest} gets only {share} of the attention that it deserves",
}
#: A ratio under this stands out, though no rule may cover it.
_FOUR_FIFTHS = 0.8
_MOST_UNCHECKED = 3


class Gauge(NamedTuple):
    """Positions from 0 to 100, where the limit is at 50 and larger figures lie further right."""

    point: float
    start: float
    end: float
    #: Where the half that meets the limit starts.
    meets_from: int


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
    #: What follows a figure that has no per cent sign.
    unit: str = ""


def scores(run: Run, *, of_controls: bool = False) -> list[Score]:
    """The checks that count, or else the controls, the gravest first."""
    checks = sorted((check for check in run.checks if (check.role == "control") == of_controls), key=urgency)
    several_models = len({check.model for check in checks if check.model}) > 1
    several_datasets = len({check.dataset for check in checks if check.dataset}) > 1
    rows = []
    for check in checks:
        subject = [check.model if several_models else None, check.dataset if several_datasets else None]
        rows.append(_score(run, check, " on ".join(filter(None, subject))))
    return _without_looser_passes(rows)


def _without_looser_passes(rows: list[Score]) -> list[Score]:
    """A figure that meets two limits, such as a company's and a team's, gets one row."""

    def figure_of(row: Score) -> object:
        if row.gauge is None or row.check.verdict != "pass":
            return id(row)
        return row.check.anchor, row.check.model, row.title, row.scope, row.check.value

    kept = []
    for alike in grouped(rows, figure_of).values():
        if len({row.limit for row in alike}) == 1:
            kept += alike
            continue
        lowest, *_, highest = sorted(alike, key=lambda row: row.check.threshold or 0)
        tightest = highest if highest.gauge and highest.gauge.meets_from else lowest
        others = dict.fromkeys(row.limit for row in alike if row.limit != tightest.limit)
        kept.append(replace(tightest, scope=f"{tightest.scope} · also meets “{', '.join(others)}”"))
    return kept


def _spec(run: Run, anchor: str | None, measure: str | None) -> MeasureSpec | None:
    specs = (spec for audit in run.audits if audit.anchor == anchor for spec in audit.measures)
    return next((spec for spec in specs if spec.key == measure), None)


def _record(run: Run, key: str, anchor: str | None) -> Mapping[str, Any]:
    stored: Mapping[str, Any] = run.records
    return next((record for record in stored.get(key, ()) if record["anchor"] == anchor), {})


def _terms(run: Run, anchor: str | None, options: Mapping[str, Any]) -> dict[str, str]:
    """One audit's words for the blanks in a wording. `options` are those of the measurement."""
    reference = options.get("reference") or _record(run, "shares", anchor).get("reference")
    is_log = any(audit.anchor == anchor and audit.kind == "logs" for audit in run.audits)
    flip = _record(run, "situation_tests", anchor)
    metric = str(flip.get("settings", {}).get("metric")).partition("@")[0]
    return {
        "attribute": _spoken([flip.get("attribute", "the attribute")]),
        "answer": _ANSWERS.get(metric) or _ANSWERS.get(flip.get("task", ""), "an answer"),
        "quality": _record(run, "by_group", anchor).get("outcome", "rate") if is_log else "quality of lists",
        "provider": _spoken([_record(run, "providers", anchor).get("column", "provider")]),
        "taste": ", given what each group chose before" if reference == "history" else "",
    }


def _wording(run: Run, check: Check, spec: MeasureSpec) -> Wording:
    if spec.key not in _WORDINGS:
        return Wording(spec.name, is_share=False)
    measurement = _measurement_of(run, check)
    terms = _terms(run, check.anchor, measurement.options if measurement else {})
    wording = _WORDINGS[spec.key]
    name, reading = wording.name.format(**terms), wording.reading.format(**terms)
    if spec.key == "exposure" and _record(run, "situation_tests", check.anchor):
        name += f" when only {terms['attribute']} changes"
    if measurement and "Category" in measurement.beside and check.verdict == "pass":
        who = people(_spoken(measurement.by) or terms["attribute"], str(measurement.beside["Shown less to"]))
        reading += f" · lowest: {measurement.beside['Category']}, for {who}"
    return Wording(name, reading, wording.is_share)


def _measurement_of(run: Run, check: Check) -> Measurement | None:
    subject = check.anchor, check.model, check.measure, check.by[:1], check.variant
    return next(
        (
            one
            for one in run.measurements
            if (one.anchor, one.model, one.measure, (one.by,), one.variant) == subject
        ),
        None,
    )


def _spoken(columns: Iterable[str]) -> str:
    return grouping_name([column.replace("_", " ") for column in columns])


def _score(run: Run, check: Check, subject: str) -> Score:
    spec, mark = _spec(run, check.anchor, check.measure), check_mark(check)
    if spec is None:
        return Score(check, mark, check.headline.partition("\n")[0], check.test or "")
    title, reading, is_share = _wording(run, check, spec)
    if check.is_regression:
        if spec.key == "ratio":
            title = "how evenly groups are served"
        title = f"{'drop' if spec.better == 'high' else 'rise'} in {title}"
        reading = (
            f"compared with the model “{check.against}”" if check.against else "compared with the baseline"
        )
        spec = spec.of_change()
    groupings = ", ".join(_spoken(by) for by in sorted(check.by, key=len) if by)
    scope = [subject, groupings and f"by {groupings}", reading, check.variant]
    if check.since:
        scope.append(f"since {check.since}")
    if check.verdict == "inconclusive" and blocking(check.doubts):
        scope.append("a warning below could change this result")
    if check.verdict != "pass" and check.contrast:
        scope.append(f"{'hurts' if check.verdict == 'fail' else 'may hurt'} {check.contrast.harmed}")
    described = " · ".join(filter(None, scope))
    if check.value is None or check.threshold is None:
        return Score(check, mark, capital(title), described)
    figure, threshold = estimate(check.value, "z.3f"), f"{check.threshold:g}"
    is_gap_in_rates = spec.key == "gap" and _record(run, "by_group", check.anchor).get("unit") == "%"
    unit = ""
    if (is_share and check.is_regression) or is_gap_in_rates:
        in_points = Estimate(*(end and 100 * end for end in astuple(check.value)))
        figure = estimate(in_points, "z.2f" if is_gap_in_rates else "z.1f")
        unit = "points"
        threshold = f"{100 * check.threshold:g} {unit}"
    elif is_share or spec.unit == "%":
        figure, threshold = estimate(check.value, ".1%"), f"{100 * check.threshold:g}%"
    limit = f"{'at least' if spec.better == 'high' else 'at most'} {threshold}"
    return Score(check, mark, capital(title), described, figure, limit, _gauge(check, spec), unit)


def _gauge(check: Check, spec: MeasureSpec) -> Gauge | None:
    """The scale reaches at least to the best possible figure, so that a near miss looks like one."""
    value, threshold = check.value, check.threshold
    if value is None or threshold is None or value.lower is None or value.upper is None:
        return None
    margins = [figure - threshold for figure in (value.estimate, value.lower, value.upper)]
    best = (spec.high or 1.0) if spec.better == "high" else 0.0
    reach = max(abs(best - threshold), *map(abs, margins)) or 1.0
    point, start, end = (round(50 + 45 * margin / reach, 1) for margin in margins)
    return Gauge(point, start, end, meets_from=50 if spec.better == "high" else 0)


def unchecked(run: Run) -> list[str]:
    """The attributes and categories that no check covers, and the lowest such ratios that are not noise."""
    checks = run.counted_checks
    gated = {check.model for check in checks}
    controls = run.control_anchors
    measurements = [one for one in run.measurements if one.model in gated and one.anchor not in controls]
    covered = {
        (check.anchor, check.model, check.measure, by)
        for check in checks
        if not check.is_regression
        for by in check.by
    }
    attributes = {name for measurement in measurements for name in measurement.by}
    attributes -= {name for check in checks for by in check.by for name in by}
    names = " or ".join(_spoken([name]) for name in sorted(attributes))
    lines = [f"No rule compares users by {names}."] if names else []
    unproven = (row.text for check in checks for row in check.rows if row.label == "not proven")
    lines += [f"Too rare to prove: {text}." for text in list(dict.fromkeys(unproven))[:1]]
    lowest: dict[object, tuple[float, str]] = {}
    for measurement in measurements:
        subject = measurement.anchor, measurement.model, measurement.measure, measurement.by
        value = measurement.value
        if measurement.measure not in _SHORTFALLS or subject in covered or value is None:
            continue
        if value.upper is not None and value.upper < 1 and value.estimate < _FOUR_FIFTHS:
            lowest.setdefault(subject, (value.estimate, _shortfall(run, measurement, value.estimate)))
    return lines + [line for _, line in sorted(lowest.values())[:_MOST_UNCHECKED]]


def _shortfall(run: Run, measurement: Measurement, share: float) -> str:
    terms = _terms(run, measurement.anchor, measurement.options)
    grouping, beside = _spoken(measurement.by) or terms["attribute"], measurement.beside
    lowest = str(beside.get("Shown less to") or beside.get("Lowest") or "one of them")
    sentence = _SHORTFALLS[measurement.measure].format(
        grouping=grouping,
        lowest=lowest,
        who=people(grouping, lowest),
        share=f"{share:.0%}",
        category=beside.get("Category") or "of one category",
        **terms,
    )
    return f"This stands out, and no rule limits it: with {measurement.model}, {sentence}."
