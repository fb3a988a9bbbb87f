"""What a situation test's lists show the same users under each value of the attribute."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.core.exposure_basis import exposure_measurement, no_categories
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.measures.exposure_ratios import Exposure, is_comparable
from sirea_audit.measures.spec import ABILITY, EXPOSURE, MIN_SHARE, Measurement
from sirea_audit.metrics.agreement import overlap
from sirea_audit.outcomes.flip.blind_spots import blind_spots
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.outcomes.flip.tasks import TopN
from sirea_audit.outcomes.grouping import By, Grouping
from sirea_audit.outcomes.shares import FlipShares
from sirea_audit.outcomes.shown import Shown

USUAL_REFERENCE = "parity"
#: The two sides of a file that does not say what each user was flipped to.
SIDES = ("the original value", "the flipped value")


class FlipLists:
    """Each model's shares are worked out once, when they are first asked for."""

    def __init__(self, evidence: SituationEvidence) -> None:
        self._evidence = evidence
        self._shares: dict[str, FlipShares] = {}

    def shares(self, model: str) -> FlipShares:
        if model not in self._shares:
            self._shares[model] = _flip_shares(self._evidence, self._evidence.responses[model])
        return self._shares[model]

    def exposure(
        self,
        model: str,
        reference: str | None = None,
        only: Collection[str] | None = None,
        min_share: float = MIN_SHARE,
    ) -> Exposure:
        reference = USUAL_REFERENCE if reference is None else reference
        return Exposure.of(self.shares(model), reference, only, min_share)

    def usual_measurements(self) -> Iterator[Measurement]:
        for model in self._evidence.responses if self._evidence.categories else ():
            if is_comparable(self.shares(model)):
                yield self.measurement(model)

    def measurement(self, model: str, by: By = None, **options: Any) -> Measurement:
        evidence = self._evidence
        if by is not None and "+".join([by] if isinstance(by, str) else by) != evidence.attribute:
            raise InputError(f"by is {by!r}, but this test flips {evidence.attribute}. Leave it out.")
        if model in evidence.not_repeatable:
            return Measurement(model, EXPOSURE.key, None, len(evidence.user_ids))
        found = exposure_measurement(model, self.exposure(model, **options), (), usual=USUAL_REFERENCE)
        return replace(found, audit=f"lists, flipping {evidence.attribute}")


def _flip_shares(evidence: SituationEvidence, response: Response) -> FlipShares:
    if evidence.categories is None or response.lists is None:
        raise no_categories()
    lists = [response.lists[0], *(response.every_list or response.lists[1:])]
    names, code = _values(evidence)
    known = code[0] >= 0
    users = int(known.sum())
    rows = (code[:, known] * users + np.arange(users)).ravel()
    stacked = np.concatenate([each[known] for each in lists])
    shown = Shown.of_lists(evidence.categories, rows, stacked, len(names) * users)
    is_exact = all(np.array_equal(lists[0], each) for each in lists[1:])
    real = Grouping((evidence.attribute,), names, code[0, known])
    return FlipShares(shown, real, evidence.history, is_exact=is_exact)


def _values(evidence: SituationEvidence) -> tuple[tuple[str, ...], IntArray]:
    """The attribute's values, and each user's own and then under each alternative. Unknown is -1."""
    groups, users = evidence.groups, len(evidence.user_ids)
    if groups is not None and evidence.alternatives:
        code, names = pd.factorize(np.concatenate([groups, *evidence.alternatives]), sort=True)
        return tuple(names), code.reshape(-1, users)
    if groups is not None and _given_values(evidence) == 2:
        code, names = pd.factorize(groups, sort=True)
        return tuple(names), np.array([code, 1 - code])
    return SIDES, np.repeat([[0], [1]], users, axis=1)


def _given_values(evidence: SituationEvidence) -> int:
    return 0 if evidence.groups is None else pd.Series(evidence.groups).nunique()


def list_doubts(evidence: SituationEvidence) -> Iterator[Doubt]:
    if (
        evidence.categories is not None
        and not evidence.alternatives
        and _given_values(evidence) not in (1, 2)
    ):
        yield Doubt(
            "flip_direction_unknown",
            "The file does not say which value each user was flipped to, so what one group loses of a "
            "category cancels what another gains.",
            "Add a group column with each user's original value, and give one file for each pair of values.",
            blocks=True,
            measures=(EXPOSURE.key,),
        )


def too_few_candidates(evidence: SituationEvidence, found: Measurement, threshold: float) -> Iterator[Doubt]:
    """A list that holds all of its candidates can only be reordered, and a flip may reach few lists."""
    task, response = evidence.task, evidence.responses.get(found.model)
    if response is None or response.lists is None or threshold <= 0:
        return
    by_overlap = found.measure == ABILITY.key and isinstance(task, TopN) and task.metric == "overlap"
    if (by_overlap or found.measure == EXPOSURE.key) and 1 - response.replaceable >= threshold:
        yield Doubt(
            "out_of_reach",
            f"The users have so few candidates that a flip could replace only {response.replaceable:.0%} of "
            f"{found.model}'s lists.",
            "Score every candidate of either list, or lower k.",
            blocks=True,
            model=found.model,
        )
    if found.measure == EXPOSURE.key:
        on_lists = replace(evidence, responses={found.model: replace(response, sts=overlap(*response.lists))})
        doubts = blind_spots(on_lists, found.model, 1 - threshold, None)
        yield from (doubt for doubt in doubts if doubt.code == "few_reached")
