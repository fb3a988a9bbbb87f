"""Comparing a model with another in the same run, or with a stored baseline, on any measure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from operator import attrgetter

from sirea_audit.doubts import Doubt, void
from sirea_audit.measures.audit import Audit
from sirea_audit.measures.base import BadReading, Measure, Question
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.outcomes.effects import GroupChanges
from sirea_audit.outcomes.flip.evidence import OF_GROUPS
from sirea_audit.rules.acceptance import Acceptance
from sirea_audit.rules.baseline import Baseline, Entry
from sirea_audit.rules.check import Check
from sirea_audit.rules.claims import Claim, Limit, distinct, doubts_about
from sirea_audit.rules.evaluation import make_check
from sirea_audit.runtime.files import PathLike
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import MINIMUM_USERS


@dataclass(frozen=True)
class _Change:
    """How much worse a figure is than it was `before`, and the doubts about that earlier figure."""

    before: Estimate | None = None
    worsening: Estimate | None = None
    by_user: Estimate | None = None
    doubts: Sequence[Doubt] = ()
    groups: GroupChanges | None = None
    #: By a doubt's code, how much worse the earlier figure was under its bad reading.
    readings: Mapping[str, float] = field(default_factory=dict)
    #: The reference's own measure, where it is in this run.
    rival: Measure | None = None
    #: The category whose fall from a baseline `worsening` is, if it is not that of the figure.
    fallen: str | None = None

    @property
    def is_nothing(self) -> bool:
        """Whether the two are one model, or rest on the same evidence."""
        return self.worsening == Estimate(0.0, 0.0, 0.0)


def check_against_model(
    audit: Audit,
    measures: Sequence[Measure],
    rivals: Sequence[Measure],
    max_drop: float,
    acceptance: Acceptance,
) -> Check:
    """`measures` are one model's, one for each grouping, and `rivals` the same of the reference."""
    reference = rivals[0].model
    limit = _allowed_change(measures[0].spec, max_drop, reference)
    # The reference may well be a model that reads no attribute.
    of_reference = replace(acceptance, allow_invariant=True)
    claims = []
    for measure, rival in zip(measures, rivals, strict=True):
        groups = None
        if measure.group_means:
            groups = GroupChanges.of_models(audit.outcomes, measure.model, reference, measure.grouping)
        change = _Change(
            rival.value,
            measure.worsening(rival, limit.threshold),
            measure.worsening_by_user(rival),
            doubts_about(audit, rival, None, of_reference),
            groups,
            rival.worst_readings,
            rival,
        )
        claims.append(_claim(audit, measure, change, limit, acceptance))
    return make_check(audit, claims)


def check_against_baseline(
    audit: Audit,
    measures: Sequence[Measure],
    path: PathLike,
    stored_model: str,
    max_drop: float,
    acceptance: Acceptance,
) -> Check:
    reference = "the baseline" if stored_model == measures[0].model else f"the baseline of {stored_model}"
    limit = _allowed_change(measures[0].spec, max_drop, reference)
    baseline, claims = Baseline.load(path), []
    for measure in (baseline.as_stored(measure, stored_model) for measure in measures):
        change, entry = _Change(), Entry.of(measure)
        if entry is not None:
            earlier = baseline.require(replace(entry, model=stored_model), measure.spec)
            groups = GroupChanges.of_means(reference, earlier.groups, entry.groups, measure.subject)
            change = _Change(
                earlier.value,
                entry.worsening(earlier, measure.spec),
                entry.worsening_by_user(earlier, measure.spec),
                list(_baseline_doubts(measure, entry, earlier, limit.threshold)),
                groups if entry.groups else None,
                earlier.readings,
            )
            change = _with_largest_fall(change, measure, earlier, limit.threshold)
        claims.append(_claim(audit, measure, change, limit, acceptance))
    return replace(make_check(audit, claims), baseline=baseline.path.resolve().name)


def _claim(audit: Audit, measure: Measure, change: _Change, limit: Limit, acceptance: Acceptance) -> Claim:
    doubts = [*doubts_about(audit, measure, None, acceptance), *change.doubts]
    doubts += _doubts_at_failing_level(measure, change, limit.threshold)
    if change.worsening is not None:
        doubts += limit.under(_grown_readings(measure, change), change.worsening)
        if change.groups is not None and not change.is_nothing:
            doubts += measure.doubts_of_change(change.groups, change.worsening, limit.threshold)
    doubts += limit.doubts(change.worsening)
    doubts += limit.rests_on_the_active(measure.model, change.worsening, change.by_user)
    aside = ""
    if change.fallen is not None:
        aside = f"; that of {change.fallen}"
    elif change.before and measure.value and not measure.spec.is_relative:
        aside = f"; from {change.before.estimate:.3f} to {measure.value.estimate:.3f}"
        drop = change.before.estimate - measure.value.estimate
        if measure.category_values and change.worsening and change.worsening.estimate > drop + 1e-3:
            aside = "; the largest single fall"
    against = None if change.rival is None else change.rival.model
    question = Question(against=against, groups=change.groups, fallen=change.fallen)
    return Claim(measure, limit, change.worsening, distinct(acceptance.applied(doubts)), question, aside)


def _grown_readings(measure: Measure, change: _Change) -> Iterator[BadReading]:
    """Equal figures may differ in the users whom they leave out, if the reference has a reading of those."""
    if change.is_nothing and not change.readings:
        return
    unit = _unit(measure, change) or 1
    for reading in measure.bad_readings(None):
        if reading.doubt.code in change.readings or not change.is_nothing:
            growth = round(reading.worse_by, 8) - change.readings.get(reading.doubt.code, 0)
            yield replace(reading, worse_by=growth / unit)


def _with_largest_fall(change: _Change, measure: Measure, earlier: Entry, allowed: float) -> _Change:
    """A category that is already low must not hide another's fall."""
    falls = measure.falls_from(earlier.categories, allowed)
    if not falls or change.is_nothing or change.worsening is None or change.worsening.upper is None:
        return change
    ends = zip(*map(astuple, [change.worsening, *falls.values()]), strict=True)
    worsening = Estimate(*map(max, ends))
    # Of a check that fails, the category that is proven to have fallen; otherwise the one that may have.
    end = attrgetter("lower" if (worsening.lower or 0) > allowed else "upper")
    name = max(falls, key=lambda name: end(falls[name]))
    is_hidden = end(falls[name]) > end(change.worsening)
    return replace(change, worsening=worsening, fallen=name if is_hidden else None)


def _unit(measure: Measure, change: _Change) -> float:
    """What a change of 1 is in the measure's own unit.

    A relative change is a fraction of the earlier figure.
    """
    return change.before.estimate if change.before and measure.spec.is_relative else 1.0


def _doubts_at_failing_level(measure: Measure, change: _Change, allowed: float) -> Iterator[Doubt]:
    """The check fails at the earlier figure plus the allowance, so whatever would block there blocks here.

    A harm that the figure hides counts if it has grown. A baseline cannot tell, so there it counts unless
    nothing has changed. An unchanged model meets an allowance of 0, whatever its figure.
    """
    if change.before is None or measure.value is None or (allowed == 0 and change.is_nothing):
        return
    spec = measure.spec
    level = change.before.estimate + spec.sign * allowed * _unit(measure, change)
    if spec.worst is not None and spec.sign * level >= spec.sign * spec.worst:
        already = f"The earlier {spec.name} is already {change.before.estimate:.3f}"
        remedy = "Hold the model to a threshold instead."
        yield Doubt("out_of_reach", f"{already}, so none could be {allowed:g} worse.", remedy, blocks=True)
    for doubt in measure.doubts(level):
        if doubt.blocks and (doubt.harm is None or _has_grown(doubt, change, level, allowed)):
            yield doubt


def _has_grown(doubt: Doubt, change: _Change, level: float, allowed: float) -> bool:
    earlier = () if change.rival is None else change.rival.doubts(level)
    before = max((old.harm or 0 for old in earlier if old.code == doubt.code), default=0)
    return not change.is_nothing and (doubt.harm or 0) - before > allowed


def _baseline_doubts(measure: Measure, now: Entry, earlier: Entry, allowed: float) -> Iterator[Doubt]:
    yield from measure.doubts_since(earlier.categories, allowed)
    if now.sources and earlier.sources and earlier.sources[0] not in measure.sources:
        yield Doubt(
            "unnamed_attribute",
            f"The flipped attribute has no name, and the baseline is of {earlier.sources[0]}, not "
            f"{now.sources[0]}, so it may be of another attribute.",
            "Name it with --attribute (attribute=), here and when saving the baseline.",
            # Other groups, or a figure that has since been written over, are more than a renamed file.
            blocks=now.sources[0] in earlier.sources
            or all(entry.sources[0].startswith(OF_GROUPS) for entry in (now, earlier)),
        )
    if earlier.users < MINIMUM_USERS or earlier.value.upper is None:
        where = " in one of its groups" if measure.grouping.by else f": {earlier.users}"
        yield void(
            "too_few_users",
            f"The baseline rests on too few users{where}.",
            "Save a baseline from more users.",
        )


def _allowed_change(spec: MeasureSpec, max_drop: float, reference: str) -> Limit:
    fails = "serves a group worse than" if spec.is_relative else "is less fair than"
    change = replace(
        spec.of_change(),
        passes=f"keeps its {spec.name} within the allowed change from {reference}",
        fails=f"{fails} {reference}",
    )
    return Limit(change, replace(change, low=0).require("the largest drop", max_drop))
