"""A log audit, as the gate and the report see it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sirea_audit.core.exposure_basis import ExposureBasis, exposure_measurement, no_categories
from sirea_audit.core.group_doubts import grouping_doubts, ungrouped_doubts
from sirea_audit.core.reading import doubts_of, warnings_of
from sirea_audit.diagnosis.groups import direction_row, suggest_for_groups, worse_off
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.logs.analysis import Analysis
from sirea_audit.logs.diagnosis import LogSlicer
from sirea_audit.logs.effects import Effects
from sirea_audit.logs.result import LogResult
from sirea_audit.measures.audit import Audit, Count, Description, Diagnosis
from sirea_audit.measures.exposure_ratios import Exposure, is_comparable
from sirea_audit.measures.spec import EXPOSURE, GAP, RATIO, Measure, Measurement
from sirea_audit.measures.suggestions import Suggestion
from sirea_audit.outcomes.comparison import ratio
from sirea_audit.outcomes.log import doubts
from sirea_audit.report.records.logs import log_record
from sirea_audit.rules.check import Row
from sirea_audit.runtime.cache import array_digest
from sirea_audit.runtime.text import slug
from sirea_audit.stats import Estimate, Means, difference

AT_EQUAL_POSITIONS = Measure(
    "ratio_at_equal_positions",
    "ratio at equal positions",
    "high",
    meaning="The lowest group's rate over the highest's, had all been shown the same mix of positions.",
    heading="Rate at equal positions",
)
CALIBRATION = Measure(
    "calibration",
    "calibration ratio",
    "high",
    meaning="Each group's observed rate is divided by its predicted one, and the lowest by the highest. "
    "At 1, a score means the same in every group.",
    heading="Calibration by group",
)


class LogAudit(Audit[LogResult]):
    def describe(self) -> Description:
        evidence = self.result._evidence
        by, active = evidence.groupings[-1].by, evidence.active
        counts = [
            Count("listed users with no impression", int(np.sum(~active))),
            Count("users of the log who are not in the users table", int(active[evidence.known :].sum())),
            *(
                Count(f"users in no group of {each}", int(np.sum(each.code[active] < 0)))
                for each in evidence.groupings
            ),
            Count(
                "users in more than one arm",
                int(np.sum(sum(arm.impressions > 0 for arm in evidence.arms.values()) > 1)),
            ),
        ]
        views = {"positions": AT_EQUAL_POSITIONS, "calibration": CALIBRATION}
        return Description(
            anchor=slug("logs", evidence.outcome, *by, evidence.dataset),
            title=f"Rate of {evidence.outcome} by {' and '.join(by)}, in {evidence.dataset}",
            dataset=evidence.dataset,
            models=self.result.models,
            measures=(
                replace(GAP, heading="Gap between groups' rates"),
                replace(RATIO, heading="Ratio of groups' rates"),
                EXPOSURE,
                *(measure for view, measure in views.items() if view not in evidence.unavailable),
            ),
            users=int(active.sum()),
            settings={"outcome": evidence.outcome},
            remarks={
                "impressions": sum(int(arm.impressions.sum()) for arm in evidence.arms.values()),
                "arm": evidence.arm_column,
                "control": evidence.control,
            },
            fingerprint=array_digest(arm.impressions for arm in evidence.arms.values())[:16],
            counts=tuple(counts),
            notes=(
                *evidence.notes,
                *(f"No view of {view}: {why}." for view, why in evidence.unavailable.items()),
            ),
            warnings=(*evidence.warnings, *warnings_of(evidence.cautions)),
        )

    def find_measurements(self) -> Iterator[Measurement]:
        for (model, by), found in self.result._analyses.items():
            rates, groups = found.rates, found.rates.groups
            tested = {name: group.users for name, group in groups.items() if group.users}
            base = Measurement(
                model,
                GAP.key,
                rates.gap,
                sum(tested.values()),
                by=by,
                partial=rates.gap_among_large,
                effective_users=rates.effective_users,
                audit=f"rate of {found.evidence.outcome} by {found.grouping}",
                # A gap narrows when a group vanishes from the log, so the groups must be the same.
                settings={"groups": sorted(tested)},
                evidence=array_digest(
                    [np.array([(n, groups[name].mean.estimate) for name, n in tested.items()]).round(10)]
                ),
            )
            yield base
            ends = {
                label: name and f"{name}: {groups[name].mean.estimate:.2%}"
                for label, name in (("Lowest", rates.worst), ("Highest", rates.best))
            }
            yield replace(
                base,
                measure=RATIO.key,
                value=_known(rates.ratio),
                partial=_known(rates.ratio_among_large),
                beside=ends,
            )
            for measure, means in (
                (AT_EQUAL_POSITIONS, found.positions.means if found.positions else None),
                (CALIBRATION, found.calibration),
            ):
                if means is not None and (value := _known(ratio(means).at())):
                    yield replace(
                        base, measure=measure.key, value=value, partial=None, beside=_ends(found, means)
                    )
            if found.shares is not None and is_comparable(found.shares):
                yield _exposure(model, found)

    def find_doubts(self) -> Iterator[Doubt]:
        evidence = self.result._evidence
        yield from doubts_of(evidence.cautions)
        yield from doubts.log_doubts(evidence)
        for model, arm in evidence.arms.items():
            yield from doubts.arm_doubts(evidence, model, arm)
        for (model, by), found in self.result._analyses.items():
            for doubt in grouping_doubts(found.grouping, found.rates, evidence.min_group_size):
                message = f"In {model}: {doubt.message}" if evidence.arm_column else doubt.message
                yield replace(doubt, message=message, model=model)
            yield from doubts.coverage_doubts(model, found)
            yield from doubts.position_doubts(model, found)
            if effects := self._effects.get((model, by)):
                yield from doubts.levelling_down(model, str(evidence.control), by, effects)

    def measure(self, model: str, measure: Measure, **options: Any) -> Sequence[Measurement]:
        result, by = self.result, options.pop("by", None)
        wanted = (
            [each.by for each in result._evidence.groupings]
            if by is None
            else [result._analysis(model, by).grouping.by]
        )
        if measure.key == EXPOSURE.key:
            return [_exposure(model, result._analyses[model, each], **options) for each in wanted]
        return [each for each in super().measure(model, measure) if each.by in wanted]

    def scope(self, measurements: Sequence[Measurement]) -> str:
        last = measurements[-1]
        by = last.grouping if len(measurements) == 1 else f"{', '.join(last.by)} and their intersection"
        return f"by {by} ({'impressions' if last.basis else f'rate of {self.result._evidence.outcome}'})"

    def doubts_at(self, measurement: Measurement, threshold: float) -> Iterator[Doubt]:
        found = self._analysis(measurement)
        if measurement.measure == GAP.key:
            yield from doubts.gap_doubts(found, threshold)
        yield from ungrouped_doubts(found.rates, measurement, threshold)

    def diagnose(self, measurement: Measurement, who: Callable[[str], str]) -> Diagnosis:
        found = self._analysis(measurement)
        rates = found.rates
        names = (
            rates.large
            if len(rates.large) > 1
            else [name for name, group in rates.groups.items() if group.users]
        )
        order = sorted(names, key=lambda name: rates.groups[name].mean.estimate)
        rows = [
            Row(label, f"{name}: {rates.groups[name].mean:.2%}, {rates.groups[name].users:,} users")
            for label, name in (("lowest rate", order[0]), ("highest rate", order[-1]))
        ]
        rows.insert(0, direction_row(found.grouping, rates, self.slicer.rate, "%"))
        steps = []
        raw = _known(rates.ratio_among_large)
        if raw and found.positions and (equal := _known(ratio(found.positions.means).at())):
            rows.append(Row("at equal positions", f"a ratio of {equal}, against {raw.estimate:.3f} as shown"))
            if (equal.lower or 0) > raw.estimate:
                steps.append(
                    f"find out why {order[0]} is shown items at worse positions: that explains part of it"
                )
            if (equal.upper or 1) < 0.9:
                steps.append(f"look at which items {order[0]} is shown: positions do not explain all of it")
        if effects := self._effects.get((measurement.model, measurement.by)):
            rows.append(Row(f"against {self.result.control}", effects.in_words(measurement.model)))
        return Diagnosis(rows, worse_off(rates), steps)

    @cached_property
    def slicer(self) -> LogSlicer:
        return LogSlicer(self.result._evidence)

    def suggest(self, measurement: Measurement) -> Suggestion | None:
        measure = self.description.measure(measurement.measure)
        return suggest_for_groups(measurement, measure, self._analysis(measurement).rates)

    def context(self, measurements: Sequence[Measurement]) -> Iterator[Row]:
        if unknown := max(self._analysis(each).rates.unknown.users for each in measurements):
            yield Row("in no group", f"{unknown:,} of the log's users")

    def records(self, *, show_ids: bool) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        analyses = self.result._analyses
        return {
            "log_audits": [
                log_record(key[0], found, self._effects.get(key)) for key, found in analyses.items()
            ]
        }

    @cached_property
    def _effects(self) -> Mapping[tuple[str, tuple[str, ...]], Effects | None]:
        result, control = self.result, self.result.control
        return {
            (model, by): result._effects(model, control, list(by))
            for model, by in result._analyses
            if control is not None and model != control
        }

    def _analysis(self, measurement: Measurement) -> Analysis:
        return self.result._analyses[measurement.model, measurement.by]


class _Unpaired(ExposureBasis):
    """Two arms hold different people, so their exposures are independent."""

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        old = before.exposure.value()
        new = old and self.exposure.value(old.estimate - allowed)
        return old and new and difference(old, new)


def _exposure(model: str, found: Analysis, reference: str | None = None, **options: Any) -> Measurement:
    if found.shares is None:
        raise no_categories()
    if reference == "history":
        raise InputError(
            "a log has no training history to compare with. Use reference='parity', or leave it out."
        )
    exposure = Exposure.of(found.shares, "parity" if reference is None else reference, **options)
    measured = exposure_measurement(model, exposure, found.grouping.by, usual="parity")
    return replace(measured, audit=f"impressions by {found.grouping}", basis=_Unpaired(exposure))


def _known(value: Estimate | None) -> Estimate | None:
    return None if value is None or np.isnan(value.estimate) else value


def _ends(found: Analysis, means: Means) -> dict[str, str]:
    spec = ".2f" if means is found.calibration else ".2%"
    ends = (("Lowest", int(means.estimate.argmin())), ("Highest", int(means.estimate.argmax())))
    return {label: f"{found.rates.large[at]}: {means.estimate[at]:{spec}}" for label, at in ends}
