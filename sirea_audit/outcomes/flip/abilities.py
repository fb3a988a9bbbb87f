"""A situation test's means, each with the interval that suits the way its instances were asked."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.doubts import Doubt
from sirea_audit.measures.spec import Measurement
from sirea_audit.outcomes.activity import is_even
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.outcomes.flip.sampling import hidden_by_noise, noisy_instances, proven_loss
from sirea_audit.stats import Draws, Estimate, Means, by_user, clustered_mean


def mean_sts(
    response: Response, user: IntArray, draws: Draws | None = None, where: BoolArray | None = None
) -> Estimate:
    """Over all instances, or those `where` says. For a model that samples it is a ratio, cut at 1."""
    top, bottom = response.terms
    if draws is not None:
        return _at_most_one(draws.mean(top, bottom))
    return _mean(top if where is None else np.where(where, top, np.nan), bottom, user, by_row=True)


def mean_sts_by_user(response: Response, user: IntArray) -> Estimate | None:
    """The same counting each user once, where that differs."""
    return None if is_even(np.bincount(user)) else _mean(*response.terms, user, by_row=False)


def _mean(top: FloatArray, bottom: FloatArray | None, user: IntArray, *, by_row: bool) -> Estimate:
    own, rows = by_user(top, user)
    weights = rows if by_row else None
    if bottom is None:
        return Means.of(own, weights).interval().at()
    return _at_most_one(Means.of_ratio(own, by_user(bottom, user)[0], weights).interval().at())


def _at_most_one(value: Estimate) -> Estimate:
    """A model that never agrees with itself has no ratio, and scores 0."""
    if not np.isfinite(value.estimate):
        return Estimate(0.0)
    lower, upper = (end and min(end, 1.0) for end in (value.lower, value.upper))
    return Estimate(min(value.estimate, 1.0), lower, upper)


def over_rows(evidence: SituationEvidence, values: FloatArray | BoolArray, span: float = 0) -> Estimate:
    """The mean of values from 0 to 1 or, given their `span`, of differences within plus or minus that."""
    within = (-span, span) if span else (0, 1)
    if evidence.draws is not None:
        return evidence.draws.mean(values, within=within)
    return clustered_mean(values, evidence.user, within=within)


def differences(first: Response, second: Response) -> tuple[FloatArray, float]:
    """Each instance's part in the difference of two mean STS, and how large one could be."""
    if first.sampling is None or second.sampling is None:
        return first.sts - second.sts, 1
    (one, low, high), (other, least, most) = first.sampling.linearised(), second.sampling.linearised()
    return one - other, max(high - least, most - low)


def noise_doubts(evidence: SituationEvidence, found: Measurement, threshold: float) -> Iterator[Doubt]:
    """Noise must neither pass a model's ability nor fail its tail."""
    response = evidence.responses[found.model]
    if response.sampling is None or not response.sampling.is_noisy or found.value is None:
        return
    if "below" not in found.settings:
        user, proven = evidence.user, 0.0
        # The worst of several alternatives is picked by its noise, which then does not cancel.
        if evidence.groups is not None and len(evidence.alternatives) == 1:
            group = pd.factorize(evidence.groups)[0][user]
            proven = proven_loss(evidence.task, response.original, response.flipped, user, group)
        yield from hidden_by_noise(found.model, response.sampling, response.sts, user, threshold, proven)
    elif (found.value.upper or 1) > threshold:
        yield noisy_instances(found.model, response.sampling)


def asking(evidence: SituationEvidence, model: str) -> dict[str, float | str]:
    """Figures to show beside an ability, where the asking was costly or the model samples."""
    response, shown = evidence.responses[model], dict[str, float | str]()
    if response.sampling is not None:
        shown["Agrees with itself"] = float(response.sampling.within.mean())
    if response.queries is not None and (shown or response.is_costly or evidence.draws is not None):
        shown["Queries"] = f"{response.queries:,}" + f" (and {response.reused:,} stored)" * bool(
            response.reused
        )
    return shown
