"""The calibrated ability: the mean STS over all instances, whatever the panel of models or the budget."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.doubts import Doubt
from sirea_audit.measures.spec import MeasureSpec, Suggestion
from sirea_audit.measures.suggestions import suggest
from sirea_audit.measures.under_flip import UnderFlip
from sirea_audit.metrics.names import accuracy_text
from sirea_audit.outcomes.flip.abilities import differences, mean_sts_by_user
from sirea_audit.outcomes.flip.blind_spots import group_far_below, small_output
from sirea_audit.outcomes.flip.evidence import Response
from sirea_audit.outcomes.flip.sampling import hidden_by_noise, proven_loss
from sirea_audit.outcomes.flip.shown import too_few_candidates
from sirea_audit.outcomes.flip.tasks import TopN
from sirea_audit.runtime.cache import array_digest
from sirea_audit.runtime.collections import in_pairs
from sirea_audit.stats import Estimate


class Ability(UnderFlip):
    name = "ability"
    order = 0
    SPEC = MeasureSpec(
        "mean_sts",
        "calibrated ability",
        "high",
        meaning="An ability of 1 means that the attribute changes nothing; it does not rule out proxies.",
        heading="Fairness to individuals",
        lenient=0.5,
        check="ability",
        passes="meets the fairness threshold",
        fails="is below the fairness threshold",
    )

    def estimate(self) -> Estimate | None:
        return self.outcomes.scores[self.model].calibrated_ability if self.is_scored else None

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        if not (self.is_scored and before.is_scored):
            return None
        return self.outcomes.difference(before.model, self.model)

    @property
    def each_user_once(self) -> Estimate | None:
        return self.outcomes.once((Ability, self.model), lambda: mean_sts_by_user(self.column))

    def losses_from(self, before: Self) -> tuple[FloatArray, float]:
        return differences(before.response, self.response)

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        if threshold is None or not self.is_scored:
            return
        evidence = self.outcomes.evidence
        if isinstance(evidence.task, TopN) and evidence.task.metric == "overlap":
            yield from too_few_candidates(self.response, self.model, threshold)
        yield from small_output(evidence, self.model, self.loss, 1 - threshold)
        yield from group_far_below(evidence, self.model, self.loss, 1 - threshold)
        yield from self._hidden_by_noise(threshold)

    def _hidden_by_noise(self, threshold: float) -> Iterator[Doubt]:
        evidence, response = self.outcomes.evidence, self.response
        if response.sampling is None or not response.sampling.is_noisy:
            return
        proven = 0.0
        # The worst of several alternatives is picked by its noise, which then does not cancel.
        if evidence.groups is not None and len(evidence.alternatives) == 1:
            group = pd.factorize(evidence.groups)[0][evidence.user]
            proven = proven_loss(evidence.task, response.original, response.flipped, evidence.user, group)
        yield from hidden_by_noise(
            self.model, response.sampling, response.sts, evidence.user, threshold, proven
        )

    def suggest(self) -> Suggestion | None:
        if not self.is_scored:
            return None
        return suggest(
            self.value, self.users, self.spec, seeds=self.response.seeds, placebo=self.response.placebo
        )

    @property
    def beside(self) -> Mapping[str, float | str | None]:
        if not self.is_scored:
            return {}
        response = self.response
        figures: dict[str, float | str | None] = {
            "Each user once": self.each_user_once.estimate if self.each_user_once else None,
            "Placebo": response.placebo.estimate if response.placebo else None,
            "Accuracy": accuracy_text(response.accuracy),
        }
        if response.sampling is not None:
            figures["Agrees with itself"] = float(response.sampling.within.mean())
        is_costly = response.sampling or response.is_costly or self.outcomes.evidence.draws
        if response.queries is not None and is_costly:
            stored = f" (and {response.reused:,} stored)" if response.reused else ""
            figures["Queries"] = f"{response.queries:,}{stored}"
        return figures

    @property
    def evidence(self) -> str:
        """The few instances of an early stop cannot vouch that a model is the baseline's."""
        if self.outcomes.evidence.draws:
            return ""
        responses = self.outcomes.evidence.responses
        digests = self.outcomes.once(_digest, lambda: in_pairs(_digest, responses.values()))
        return dict(zip(responses, digests, strict=True))[self.model]


def _digest(response: Response) -> str:
    ordered = np.sort(response.sts)
    return array_digest([ordered.round(6, out=ordered)])
