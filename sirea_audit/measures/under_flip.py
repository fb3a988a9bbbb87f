"""What the measures of a situation test's instances share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from sirea_audit.arrays import FloatArray
from sirea_audit.diagnosis.flips import flip_slicer
from sirea_audit.diagnosis.record import Diagnosis, Row
from sirea_audit.measures.base import BadReading, Measure, Question
from sirea_audit.metrics.names import metric_name
from sirea_audit.outcomes.flip.abilities import each_user_once
from sirea_audit.outcomes.flip.blind_spots import Loss, untested_items
from sirea_audit.outcomes.flip.evidence import Response
from sirea_audit.outcomes.flip.instances import describe, worst_instances
from sirea_audit.outcomes.flip.source import FlipOutcomes
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stats import Estimate


@dataclass(frozen=True, eq=False)
class UnderFlip(Measure):
    outcomes: FlipOutcomes

    @classmethod
    def applies(cls, outcomes: UserOutcomes) -> bool:
        return isinstance(outcomes, FlipOutcomes)

    @property
    def is_scored(self) -> bool:
        """A model that is not repeatable has no response."""
        return self.model in self.outcomes.scores

    @property
    def response(self) -> Response:
        return self.outcomes.response(self.model)

    @property
    def loss(self) -> Loss:
        return Loss()

    @abstractmethod
    def losses_from(self, before: Self) -> tuple[FloatArray, float]:
        """Each instance's part in the worsening from another model, and how large one could be."""

    def worsening_by_user(self, before: Self) -> Estimate | None:
        if not (self.is_scored and before.is_scored) or before.response.is_twin_of(self.response):
            return None
        losses, span = self.losses_from(before)
        return each_user_once(losses, self.outcomes.evidence.user, (-span, span))

    @property
    def users(self) -> int:
        return len(self.column.rows)

    @property
    def effective_users(self) -> float:
        rows = self.column.rows
        return float(rows.sum() ** 2 / (rows @ rows))

    @property
    def settings(self) -> Mapping[str, Any]:
        return {}

    @property
    def evidence(self) -> str:
        return ""

    @property
    def sources(self) -> tuple[str, ...]:
        evidence = self.outcomes.evidence
        return (evidence.source, evidence.source_in_full) if evidence.source else ()

    def bad_readings(self, threshold: float | None) -> Iterator[BadReading]:
        """A value's proven excess of refusals is a total loss. Two lists' agreement already counts it so."""
        yield from super().bad_readings(threshold)
        untested = untested_items(self.response, self.model, self.loss) if self.is_scored else None
        if untested is not None:
            yield BadReading(*untested)
        evidence = self.outcomes.evidence
        for answers in evidence.answers:
            uneven = answers.excess() if answers.model == self.model else None
            if uneven is not None and self.value is not None and not evidence.task.compares_lists:
                doubt, share = uneven
                yield BadReading(doubt, share * abs((self.spec.worst or 0) - self.value.estimate))

    def diagnose(self, question: Question) -> Diagnosis:
        """Who is worse off, the worst instance, and the noise floor."""
        response, evidence = self.response, self.outcomes.evidence
        diagnosis = flip_slicer(self.outcomes).worse_off(self.model, question.against)
        worst = describe(evidence, response, worst_instances(response, 1))
        rows = [Row("worst hit", self._in_words(row)) for row in worst.to_dict("records")]
        if response.placebo is not None:
            rows.append(Row("placebo", f"a shuffled attribute gives mean STS {response.placebo}"))
        if response.seeds:
            spread = f"{min(response.seeds):.3f} to {max(response.seeds):.3f}"
            rows.append(
                Row("seeds", f"mean STS runs from {spread} over {len(response.seeds)} training seeds")
            )
        user_ids = {self.outcomes.pseudonym(user): user for user in worst["user_id"]}
        return replace(diagnosis, rows=rows, user_ids=user_ids)

    def _in_words(self, instance: Mapping[Any, Any]) -> str:
        where = f"user {self.outcomes.pseudonym(instance['user_id'])}"
        output = f"{metric_name(self.outcomes.evidence.task.output)} "
        if "item_id" in instance:
            where, output = f"{where}, item {instance['item_id']}", ""
        if isinstance(instance.get("title"), str):
            where += f" ({instance['title']})"
        before = f"as {instance['group']}" if instance.get("group") else "as they are"
        after = f"as {instance['flipped_to']}" if "flipped_to" in instance else "flipped"
        return f"{where}: {output}{instance['original']:.3g} {before}, {instance['flipped']:.3g} {after}"
