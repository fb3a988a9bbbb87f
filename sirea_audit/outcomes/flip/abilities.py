"""A situation test's means, each with the interval that suits the way its instances were asked."""

import math

import numpy as np
from scipy import special

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.outcomes.activity import is_even
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.outcomes.table import ModelOutcomes
from sirea_audit.stats import Draws, Estimate, Means, Range, bounded_mean, by_user, clustered_mean


def mean_sts(response: Response, user: IntArray, draws: Draws | None = None) -> Estimate:
    """Over all instances. For a model that samples it is a ratio, cut at 1."""
    top, bottom = response.terms
    if draws is not None:
        return _at_most_one(draws.mean(top, bottom))
    means, rows = by_user(top, user)
    return mean_of(means, None if bottom is None else by_user(bottom, user)[0], rows)


def mean_sts_by_user(column: ModelOutcomes) -> Estimate | None:
    """The same counting each user once, where that differs."""
    return None if is_even(column.rows) else mean_of(column.value, column.over, None)


def each_user_once(values: FloatArray | BoolArray, user: IntArray, within: Range = (0, 1)) -> Estimate | None:
    """The mean of the users' means, or `None` where it is the mean over rows."""
    means, rows = by_user(values, user)
    return None if is_even(rows) else bounded_mean(means, within=within)


def mean_of(top: FloatArray, bottom: FloatArray | None, weights: FloatArray | None) -> Estimate:
    """From each user's mean of a response's `terms`."""
    if bottom is None:
        return bounded_mean(top, weights)
    return _at_most_one(Means.of_ratio(top, bottom, weights).interval().at())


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
    scores, lowest, highest = first.sampling.linearised()
    other_scores, other_lowest, other_highest = second.sampling.linearised()
    return scores - other_scores, max(highest - other_lowest, other_highest - lowest)


def across_seeds(paired: Estimate, first: Response, second: Response) -> Estimate:
    """A difference of mean STS. Where both models have several training seeds, it covers theirs too."""
    if not (first.seeds and second.seeds) or paired.lower is None or paired.upper is None:
        return paired
    variance = sum(float(np.var(seeds, ddof=1)) / len(seeds) for seeds in (first.seeds, second.seeds))
    # The smaller sample's degrees of freedom: never more than Welch's, and defined at zero variance.
    quantile = float(special.stdtrit(min(len(first.seeds), len(second.seeds)) - 1, 0.975))
    reach = quantile * math.sqrt(variance)
    below = math.hypot(reach, paired.lower - paired.estimate)
    above = math.hypot(reach, paired.upper - paired.estimate)
    centre = float(np.mean(first.seeds) - np.mean(second.seeds))
    lower, upper = min(paired.lower, centre - below), max(paired.upper, centre + above)
    return Estimate(paired.estimate, max(lower, -1), min(upper, 1))
