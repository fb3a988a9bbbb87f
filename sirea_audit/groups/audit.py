"""A group audit, as the gate and the report see it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sirea_audit.core import reading
from sirea_audit.core.group_doubts import coverage_doubts, grouping_doubts, ungrouped_doubts
from sirea_audit.core.ratios import ratio_drop
from sirea_audit.diagnosis.groups import suggest_for_groups
from sirea_audit.doubts import Doubt
from sirea_audit.groups.diagnosis import GroupSlicer
from sirea_audit.groups.leakage import leakage_measurement
from sirea_audit.groups.result import GroupResult
from sirea_audit.measures.audit import Audit, Count, Description, Diagnosis
from sirea_audit.measures.spec import EXPOSURE, GAP, LEAKAGE, RATIO, Measure, Measurement
from sirea_audit.measures.suggestions import Suggestion
from sirea_audit.outcomes.comparison import Comparison, samples, widening
from sirea_audit.outcomes.lists.doubts import about_lists, nothing_left_off
from sirea_audit.report.drawing.blocks import PValue
from sirea_audit.report.drawing.names import measure_name
from sirea_audit.report.records.lists import group_records
from sirea_audit.rules.check import Row
from sirea_audit.runtime.cache import array_digest
from sirea_audit.stats import Estimate


class GroupAudit(Audit[GroupResult]):
    def describe(self) -> Description:
        result, evidence = self.result, self.result._evidence
        by, users = " and ".join(evidence.groupings[-1].by), len(evidence.tested)
        protocol = "" if result.protocol == "given" else f" ({result.protocol} protocol)"
        counts = [
            Count(f"tested users in no group of {each}", int(np.sum(each.code[evidence.tested] < 0)))
            for each in evidence.groupings
        ]
        for name, served in evidence.utilities.items():
            without = round(users * (1 - float(np.nanmean(served.coverage))))
            counts.append(Count("tested users with no list, who score 0", without, name))
        counts += [count for answers in evidence.answers for count in answers.counts()]
        return Description(
            anchor=result.anchor,
            title=f"{measure_name(result.metric)} by {by}, on {result.dataset}{protocol}",
            dataset=result.dataset,
            models=result.models,
            measures=(GAP, RATIO, EXPOSURE, LEAKAGE),
            users=users,
            settings=evidence.settings,
            remarks={"seed": evidence.seed, "views_not_shown": sorted(result.unavailable) or None},
            fingerprint=evidence.fingerprint,
            left_out=evidence.counts,
            counts=tuple(counts),
            notes=evidence.notes,
            warnings=reading.warnings_of(evidence.cautions),
        )

    def find_measurements(self) -> Iterator[Measurement]:
        result = self.result
        overall = {model: result.overall(model).estimate for model in result.models}
        for grouping in result._evidence.groupings:
            for model in result.models:
                comparison = result._comparison(model, grouping)
                tested = {name: group.users for name, group in comparison.groups.items() if group.users}
                parts = samples(grouping, result._served(model).utility)[:-1]
                once = result._each_user_once(model, grouping)
                found = Measurement(
                    model,
                    GAP.key,
                    comparison.gap,
                    sum(tested.values()),
                    by=grouping.by,
                    beside={
                        "At equal activity": result._at_equal_activity.get((model, grouping)),
                        "Overall": overall[model],
                        "Lowest": comparison.worst,
                        "p": str(PValue(comparison.p_value)),
                    },
                    partial=comparison.gap_among_large,
                    each_user_once=once.gap_among_large if once else None,
                    effective_users=comparison.effective_users,
                    audit=f"utility by {grouping}",
                    # A gap narrows when a group vanishes from the data, so the groups must be the same.
                    settings={"groups": sorted(tested)},
                    evidence=array_digest(np.sort(part).round(6) for part in parts if len(part)),
                )
                yield found
                whole, large = (
                    None if each is None or np.isnan(each.estimate) else each
                    for each in (comparison.ratio, comparison.ratio_among_large)
                )
                ends = {"Lowest": comparison.worst, "Highest": comparison.best}
                yield replace(
                    found,
                    measure=RATIO.key,
                    value=whole,
                    partial=large,
                    beside=ends,
                    each_user_once=once.ratio_among_large if once else None,
                )
        yield from result._lists.usual_measurements()

    def find_doubts(self) -> Iterator[Doubt]:
        result, evidence = self.result, self.result._evidence
        yield from reading.doubts_of(evidence.cautions)
        yield from evidence.doubts
        for answers in evidence.answers:
            yield from answers.doubts()
        for name, served in evidence.utilities.items():
            yield from about_lists(name, served)
            yield from nothing_left_off(name, evidence)
        for grouping in evidence.groupings:
            comparison = result._comparison(result.models[0], grouping)
            yield from grouping_doubts(grouping, comparison, evidence.min_group_size)
            yield from coverage_doubts(grouping, comparison, sampled=result.protocol != "given")

    def measure(self, model: str, measure: Measure, **options: Any) -> Sequence[Measurement]:
        result, by = self.result, options.pop("by", None)
        groupings = result._evidence.groupings if by is None else (result._grouping(by),)
        if measure.key == EXPOSURE.key:
            return [result._lists.exposure_measurement(model, each, **options) for each in groupings]
        if measure.key == LEAKAGE.key:
            return [leakage_measurement(model, result._lists, each) for each in groupings]
        return [each for each in super().measure(model, measure) if each.by in {one.by for one in groupings}]

    def scope(self, measurements: Sequence[Measurement]) -> str:
        result, last = self.result, measurements[-1]
        by = last.grouping if len(measurements) == 1 else f"{', '.join(last.by)} and their intersection"
        protocol = "" if result.protocol == "given" else f", {result.protocol} protocol"
        length = result._served(last.model).top_items.shape[1]
        return f"by {by} ({f'top {length}' if last.basis else result.metric}{protocol})"

    def doubts_at(self, measurement: Measurement, threshold: float) -> Iterator[Doubt]:
        yield from self._hidden_by_training_items(measurement, threshold)
        comparison = self._comparison(measurement)
        yield from ungrouped_doubts(comparison, measurement, threshold)
        means = (comparison.groups[name].mean.estimate for name in comparison.large)
        if measurement.measure == GAP.key and all(mean <= threshold for mean in means):
            seen = f"No group's mean exceeds {threshold:.3g}, so no gap could, even if one group got nothing."
            remedy = "Check that the lists use the data's item ids; or allow less, or gate on the ratio."
            yield Doubt("out_of_reach", seen, remedy, blocks=True, model=measurement.model)

    def worsening(self, now: Measurement, before: Measurement) -> Estimate | None:
        result, evidence = self.result, self.result._evidence
        if result._served(now.model) is result._served(before.model):
            return Estimate(0.0, 0.0, 0.0)
        utilities = (result._served(each.model).utility for each in (now, before))
        return (widening if now.measure == GAP.key else ratio_drop)(
            result._grouping(now.by),
            next(utilities),
            next(utilities),
            evidence.weights,
            evidence.min_group_size,
        )

    def diagnose(self, measurement: Measurement, who: Callable[[str], str]) -> Diagnosis:
        result, model, grouping = self.result, measurement.model, self.result._grouping(measurement.by)
        comparisons = {name: result._comparison(name, grouping) for name in result.models}
        equal = result._at_equal_activity.get((model, grouping))
        return self.slicer.diagnosis(measurement, grouping, comparisons, equal)

    @cached_property
    def slicer(self) -> GroupSlicer:
        return GroupSlicer(self.result._evidence)

    def suggest(self, measurement: Measurement) -> Suggestion | None:
        measure = self.description.measure(measurement.measure)
        return suggest_for_groups(measurement, measure, self._comparison(measurement))

    def context(self, measurements: Sequence[Measurement]) -> Iterator[Row]:
        if unknown := max(self._comparison(each).unknown.users for each in measurements):
            yield Row("in no group", f"{unknown:,} of the tested users")
        yield Row("overall", f"{self.result.metric} {self.result.overall(measurements[0].model)}")

    def records(self, *, show_ids: bool) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return group_records(self.result)

    def _hidden_by_training_items(self, measurement: Measurement, threshold: float) -> Iterator[Doubt]:
        """Training items on saved lists block a check that the lists would miss without them."""
        evidence, model = self.result._evidence, measurement.model
        if model not in evidence.without_training:
            return
        utilities = {model: evidence.without_training[model]}
        other = GroupAudit(GroupResult.of(replace(evidence, utilities=utilities)))
        measure = self.description.measure(measurement.measure)
        for value in (each.value for each in other.measurements if each.key == measurement.key):
            if value is not None and measure.sign * value.estimate > measure.sign * threshold:
                seen = f"Without the users' own training items on the lists, the {measure.name} is {value}."
                remedy = "If they would not be served, give --drop-train-items (drop_train_items=True)."
                yield Doubt("training_items_listed", seen, remedy, blocks=True, model=model)

    def _comparison(self, measurement: Measurement) -> Comparison:
        return self.result._comparison(measurement.model, self.result._grouping(measurement.by))
