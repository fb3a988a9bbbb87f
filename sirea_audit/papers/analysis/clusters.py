"""The densest cluster of a test's instances, and its users in other tests (SIReA section 5.4)."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import BoolArray
from sirea_audit.errors import InputError
from sirea_audit.papers.analysis.inputs import require_results
from sirea_audit.report.records.distributions import PARAMETERS, bin_of, distribution_record, histogram
from sirea_audit.situation.instances import Instances, user_keys
from sirea_audit.situation.result import SituationResult
from sirea_audit.stats import clustered_mean

LEAST_INSTANCES = 100
SMOOTHING_BINS = 1.0


@dataclass(frozen=True)
class Cluster:
    """The densest region of a test's instances, from `find_cluster`.

    Attributes:
        users: The ids of the users who have an instance in it.
        instances: How many instances it holds.
        share: Their share of the test's instances.
        difficulty: The lowest and the highest difficulty in it.
        discrimination: The lowest and the highest discrimination in it.

    Examples:
        >>> from sirea_audit.analysis import find_cluster
        >>> cluster = find_cluster(by_gender)
        >>> cluster.instances == round(cluster.share * len(by_gender.scores))
        True
    """

    users: tuple[str, ...] = field(repr=False)
    instances: int
    share: float
    difficulty: tuple[float, float]
    discrimination: tuple[float, float]


def densest_region(test: Instances) -> tuple[BoolArray, BoolArray]:
    """The cells around the density's peak that reach half its height, and which instances lie in them."""
    from scipy import ndimage

    difficulty, discrimination = (test.rows[parameter] for parameter in PARAMETERS)
    counts = histogram(difficulty, discrimination)
    smooth = ndimage.gaussian_filter(counts.astype(float), SMOOTHING_BINS, mode="constant")
    peak = np.unravel_index(np.argmax(np.where(counts > 0, smooth, 0)), smooth.shape)
    regions, _ = ndimage.label(smooth >= smooth[peak] / 2)
    cells = regions == regions[peak]
    return cells, cells[bin_of("discrimination", discrimination), bin_of("difficulty", difficulty)]


def _extent(test: Instances, member: BoolArray) -> dict[str, Any]:
    rows = test.rows[member]
    spans = {str(name): (float(rows[name].min()), float(rows[name].max())) for name in PARAMETERS}
    return {"instances": len(rows), "share": float(member.mean()), **spans}


def find_cluster(result: SituationResult) -> Cluster:
    """The instances around the peak of difficulty against discrimination, down to half its height.

    Every distribution has a peak: judge a cluster by its share and its width.

    Args:
        result: A situation test of 100 instances or more.

    Examples:
        >>> find_cluster(by_gender).share > 0.1
        True
    """
    test = Instances.of(require_results([result])[0])
    if len(test.rows) < LEAST_INSTANCES:
        raise InputError(
            f"{len(test.rows)} instances are too few for a density. Test {LEAST_INSTANCES} or more."
        )
    _, member = densest_region(test)
    evidence = result.outcomes.evidence
    users = evidence.user_ids[np.unique(evidence.user[member])]
    return Cluster(tuple(users), **_extent(test, member))


def _sides(test: Instances, keys: NDArray[np.uint64]) -> list[dict[str, Any]]:
    """The instances of these users beside those of the others."""
    inside, sides = np.isin(test.rows["user"], keys), []
    for name, rows in (("cluster", test.rows[inside]), ("others", test.rows[~inside])):
        if len(rows):
            codes, users = pd.factorize(rows["user"])
            sts = clustered_mean(rows["sts"], codes)
            side = {"test": test.anchor, "side": name, "users": len(users), "instances": len(rows)}
            side |= {"mean_sts": sts.estimate, "lower": sts.lower, "upper": sts.upper}
            for parameter in PARAMETERS:
                low, middle, high = np.quantile(rows[parameter], [0.25, 0.5, 0.75]).tolist()
                side |= {f"{parameter}_median": middle, f"{parameter}_iqr": high - low}
            sides.append(side)
    return sides


def follow_cluster(cluster: Cluster, results: Iterable[SituationResult]) -> pd.DataFrame:
    """In each test, the instances of the cluster's users beside everyone else's (Fig. 5).

    Args:
        cluster: The result of `find_cluster`.
        results: Situation tests on the same data set.

    Examples:
        >>> from sirea_audit.analysis import find_cluster
        >>> follow_cluster(find_cluster(by_gender), [by_age]).loc[0, ["test", "side"]].tolist()
        ['rating-age-generated-example', 'cluster']
    """
    if not isinstance(cluster, Cluster):
        raise InputError(f"cluster is a {type(cluster).__name__}. Pass the result of find_cluster.")
    keys, rows = user_keys(cluster.users), []
    for result in require_results(results):
        sides = _sides(Instances.of(result), keys)
        if sides[0]["side"] != "cluster":
            raise InputError(
                f"no user of the cluster is in {result.anchor}. Pass tests of the same data set."
            )
        rows += sides
    return pd.DataFrame(rows)


def cluster_record(test: Instances, others: Iterable[Instances]) -> dict[str, Any]:
    """A cluster, followed into the tests that differ from its own only in task."""
    cells, member = densest_region(test)
    keys, followed = test.rows["user"][member], []
    for other in others:
        alike = (other.dataset, other.attribute, other.models) == (test.dataset, test.attribute, test.models)
        if alike and other.task != test.task and len(rows := other.rows[np.isin(other.rows["user"], keys)]):
            distribution = distribution_record(rows["difficulty"], rows["discrimination"])
            followed.append(
                {"test": other.anchor, "sides": _sides(other, keys), "distribution": distribution}
            )
    return {
        "test": test.anchor,
        **_extent(test, member),
        "cells": np.argwhere(cells),
        "sides": _sides(test, keys),
        "followed": followed,
    }
