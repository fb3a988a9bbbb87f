"""A situation test, as the gate and the report see it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sirea_audit.core import reading
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.irt.audit import fit_doubts
from sirea_audit.measures.audit import Audit, Count, Description, Diagnosis
from sirea_audit.measures.spec import ABILITY, EXPOSURE, Measure, Measurement
from sirea_audit.measures.suggestions import Suggestion, suggest
from sirea_audit.outcomes.activity import disagreement, each_user_once, few_hold_most
from sirea_audit.outcomes.flip.abilities import asking, differences, mean_sts_by_user, noise_doubts
from sirea_audit.outcomes.flip.blind_spots import blind_spots
from sirea_audit.outcomes.flip.doubts import doubts_of, small_outputs
from sirea_audit.outcomes.flip.shown import list_doubts, too_few_candidates
from sirea_audit.report.drawing.names import accuracy_text, capital, task_name
from sirea_audit.report.records.flips import situation_record
from sirea_audit.rules.check import Row
from sirea_audit.runtime.cache import array_digest
from sirea_audit.situation.diagnosis import SituationSlicer
from sirea_audit.situation.instances import Instances
from sirea_audit.situation.result import SituationResult
from sirea_audit.stats import Estimate


class SituationAudit(Audit[SituationResult]):
    def describe(self) -> Description:
        result, evidence = self.result, self.result._evidence
        counts = [
            Count(what, number, name)
            for name, response in evidence.responses.items()
            for what, number in (
                ("scores clipped to 0", response.clipped),
                ("predictions cut to the rating scale", response.bounded),
            )
        ]
        counts += [count for answers in evidence.answers for count in answers.counts()]
        return Description(
            anchor=result.anchor,
            title=f"{capital(task_name(evidence.variant))}, flipping {result.attribute}, on {result.dataset}",
            scope=f"for {evidence.variant}, flipping {result.attribute}",
            dataset=result.dataset,
            models=(*result.models, *result.not_repeatable),
            measures=(ABILITY, EXPOSURE) if evidence.task.instance == "list" else (ABILITY,),
            users=len(evidence.user_ids),
            settings=evidence.settings,
            fingerprint=evidence.fingerprint,
            left_out=evidence.counts,
            counts=tuple(counts),
            notes=evidence.notes,
            warnings=(
                *reading.warnings_of(evidence.cautions),
                *small_outputs(evidence),
                *(result.fit.warnings if result.fit else ()),
            ),
        )

    def find_measurements(self) -> Iterator[Measurement]:
        """The calibrated ability estimates the mean STS over all instances, whatever the panel or budget."""
        result, users = self.result, len(self.result._evidence.user_ids)
        for name, scores in result.models.items():
            response = result._response(name)
            once = mean_sts_by_user(response, result._evidence.user)
            yield Measurement(
                name,
                ABILITY.key,
                scores.calibrated_ability,
                users,
                beside={
                    "Each user once": once and once.estimate,
                    "Placebo": scores.placebo and scores.placebo.estimate,
                    "Accuracy": accuracy_text(scores.accuracy),
                    **asking(result._evidence, name),
                },
                each_user_once=once,
                effective_users=self._effective_users,
                audit=f"{result.task}, flipping {result.attribute}",
                source=result._evidence.source,
                # The few instances of an early stop cannot vouch that a model is the baseline's.
                evidence="" if result._evidence.draws else array_digest([np.sort(response.sts).round(6)]),
            )
        yield from (Measurement(name, ABILITY.key, None, users) for name in result.not_repeatable)
        yield from result._lists.usual_measurements()

    def find_doubts(self) -> Iterator[Doubt]:
        yield from reading.doubts_of(self.result._evidence.cautions)
        yield from doubts_of(self.result._evidence)
        yield from list_doubts(self.result._evidence)
        for answers in self.result._evidence.answers:
            yield from answers.doubts()
        yield from few_hold_most(self.result._evidence.rows)
        for found in self.measurements:
            yield from disagreement(found, ABILITY)
        if self.result.fit is not None:
            yield from fit_doubts(self.result.fit)

    def measure(self, model: str, measure: Measure, **options: Any) -> Sequence[Measurement]:
        if measure.key == EXPOSURE.key:
            return [self.result._lists.measurement(model, **options)]
        if options.get("by") is not None:
            raise InputError(
                f"by is for audits of groups, and this test flips {self.result.attribute}. Leave it out."
            )
        if "below" not in options:
            return super().measure(model, measure, **options)
        result, user, below = self.result, self.result._evidence.user, options["below"]
        found = Measurement(
            model,
            measure.key,
            None,
            len(result._evidence.user_ids),
            settings={"below": below},
            source=result._evidence.source,
        )
        if model not in result.models:
            return [found]
        share, once = (
            result.share_below(model, below),
            each_user_once(result._response(model).sts < below, user),
        )
        return [replace(found, value=share, each_user_once=once, effective_users=self._effective_users)]

    @cached_property
    def _effective_users(self) -> float:
        rows = np.bincount(self.result._evidence.user).astype(np.float64)
        return float(rows.sum() ** 2 / (rows @ rows))

    def doubts_at(self, measurement: Measurement, threshold: float) -> Iterator[Doubt]:
        yield from too_few_candidates(self.result._evidence, measurement, threshold)
        if (below := measurement.settings.get("below")) is not None:
            yield from blind_spots(self.result._evidence, measurement.model, threshold, below)
            yield from noise_doubts(self.result._evidence, measurement, threshold)
        elif measurement.measure == ABILITY.key:
            yield from blind_spots(self.result._evidence, measurement.model, 1 - threshold, None)
            yield from noise_doubts(self.result._evidence, measurement, threshold)

    def worsening(self, now: Measurement, before: Measurement) -> Estimate | None:
        return now.value and before.value and self.result.compare(before.model, now.model)

    def worsening_by_user(self, now: Measurement, before: Measurement) -> Estimate | None:
        if now.value is None or before.value is None:
            return None
        one, other = (self.result._response(each.model) for each in (before, now))
        values, span = differences(one, other)
        return (
            None
            if one.is_twin_of(other)
            else each_user_once(values, self.result._evidence.user, (-span, span))
        )

    def diagnose(self, measurement: Measurement, who: Callable[[str], str]) -> Diagnosis:
        """Who is worse off, the worst instance, and the noise floor."""
        result, model, task = self.result, measurement.model, self.result._evidence.task
        scores, worst = result.models[model], result.worst(model, n=1)
        harmed, sentence = self.slicer.worse_off(model, measurement.against)
        rows = [Row("worse off", sentence)]
        for row in worst.to_dict("records"):
            item, unit = (f", item {row['item_id']}", "") if "item_id" in row else ("", f"{task.output} ")
            title = f" ({row['title']})" if isinstance(row.get("title"), str) else ""
            before = f"as {row['group']}" if row.get("group") else "as they are"
            after = f"as {row['flipped_to']}" if "flipped_to" in row else "flipped"
            change = f"{unit}{row['original']:.3g} {before}, {row['flipped']:.3g} {after}"
            rows.append(Row("worst hit", f"user {who(row['user_id'])}{item}{title}: {change}"))
        if scores.placebo is not None:
            rows.append(Row("placebo", f"a shuffled attribute gives mean STS {scores.placebo}"))
        if scores.seeds:
            spread = f"{min(scores.seeds):.3f} to {max(scores.seeds):.3f}"
            rows.append(Row("seeds", f"mean STS runs from {spread} over {len(scores.seeds)} training seeds"))
        return Diagnosis(rows, harmed)

    @cached_property
    def slicer(self) -> SituationSlicer:
        return SituationSlicer(self.result._evidence)

    def suggest(self, measurement: Measurement) -> Suggestion | None:
        scores = self.result.models.get(measurement.model)
        if scores is None or measurement.measure != ABILITY.key:
            return super().suggest(measurement)
        return suggest(measurement, ABILITY, seeds=scores.seeds, placebo=scores.placebo)

    def pseudonym(self, user_id: str) -> str:
        return self.result.pseudonym(user_id)

    def records(self, *, show_ids: bool) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {"situation_tests": [situation_record(self.result, show_ids=show_ids)]}

    def shared(self) -> Any:
        return self.result.fit and Instances.of(self.result).pack()
