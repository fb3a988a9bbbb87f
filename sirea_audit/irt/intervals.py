"""The sums from which a fit's intervals come.

To first order, an estimate's error is a sum of one term an instance. The instances of one user are
correlated, so their terms are added up first. An interval then needs only a few power sums over these
clusters, which add up from block to block.
"""

from math import comb
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.solution import Moments
from sirea_audit.stats import Intervals, Means
from sirea_audit.stats.saddlepoint import ORDER


class Terms(NamedTuple):
    """A row an estimate, and a column a cluster. A count that is `None` is 1 for every cluster.

    Attributes:
        means: Terms of each model's mean, times its count of responses. Where any response is missing, those
            of the calibrated abilities follow.
        influences: Terms of each t of the panel, which are not yet centred.
        responses: Each model's count of responses.
        instances: One row, of the count of instances.
    """

    means: Tensor
    influences: Tensor
    responses: Tensor | None
    instances: Tensor | None = None

    def power_sums(self) -> tuple[Tensor, Tensor]:
        responses = self.instances if self.responses is None else self.responses.repeat(2, 1)
        return _power_sums(self.means, responses, ORDER), _power_sums(self.influences, self.instances, 3)

    def stacked(self) -> Tensor:
        """One matrix with a row a cluster, whose rows can be added up by user."""
        responses = [] if self.responses is None else [self.responses]
        columns = torch.cat([torch.ones_like(self.means[:1]), self.influences, self.means, *responses])
        return columns.T.contiguous()

    @classmethod
    def unstacked(cls, totals: Tensor, panel: int, models: int) -> "Terms":
        instances, influences, rest = totals.T.contiguous().tensor_split([1, 1 + panel])
        means, responses = rest.tensor_split([2 * models])
        return cls(means, influences, responses if len(responses) else None, instances)


def _power_sums(terms: Tensor, counts: Tensor | None, order: int) -> Tensor:
    """Σ termᵖ countᵠ at [row, p, q], for p + q up to `order`. [row, 0, 0] counts the clusters not empty."""
    sums = terms.new_zeros(len(terms), order + 1, order + 1, dtype=torch.float64)
    power = torch.ones_like(terms[:1])
    for p in range(order + 1):
        sums[:, p] = power.sum(1, keepdim=True)
        if counts is not None:
            product = power
            for q in range(1, order + 1 - p):
                product = product * counts
                sums[:, p, q] = product.sum(1)
        if p < order:
            power = terms if p == 0 else power * terms
    if counts is not None:
        sums[:, 0, 0] = (counts > 0).sum(1)
    return sums


def mean_intervals(estimates: FloatArray, sums: FloatArray) -> Intervals:
    """The intervals of bounded means, from the power sums of their terms and their counts of responses."""
    counts = sums[:, 0, 1]
    scaled = np.zeros((len(sums), ORDER, ORDER + 1))
    for k in range(1, ORDER + 1):
        for i in range(k + 1):
            scaled[:, k - 1, i] = sums[:, k - i, i] / counts**k
    return Means.of_power_sums(estimates, sums[:, 0, 0].astype(np.intp), scaled).interval()


def central_moments(sums: FloatArray) -> Moments:
    """The moments of terms, from each of which its count's share of their total is taken."""
    minus_mean = -sums[:, 1, 0] / sums[:, 0, 1]
    squares, cubes = (
        np.sum([comb(k, q) * minus_mean**q * sums[:, k - q, q] for q in range(k + 1)], axis=0) for k in (2, 3)
    )
    return Moments(int(sums[0, 0, 0]), squares, cubes)
