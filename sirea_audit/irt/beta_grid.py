"""SIReA Eq. 6 on a grid of (δ, a).

A response's log-likelihood is linear in five features of the response, so the special functions are
needed only for a table of features × models × nodes, whose size does not depend on the instances.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray

#: A response this close to 0 or 1 is censored: only its being that close is used.
EPSILON = 1e-6
ABILITY_VARIANCE = 2.0**2
LOG_WEIGHT_VARIANCE = 1.0

_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Grid:
    """The nodes, and the prior's log-weights: first for each value of δ, then for each value of a.

    `margins` is nodes × values, and marks the two values that make each node.
    """

    delta: FloatArray
    a: FloatArray
    margins: FloatArray
    prior: FloatArray
    difficulties: int

    @classmethod
    def for_models(cls, models: int) -> Self:
        """More models make an instance's posterior narrower, and so need a finer grid."""
        across, along = (15, 15) if models <= 8 else (31, 29)
        angles = (np.arange(across) + 0.5) / across * np.pi
        delta, a = (1 - np.cos(angles)) / 2, np.linspace(-2.5, 4.5, along)
        margins = np.hstack([np.repeat(np.eye(across), along, axis=0), np.tile(np.eye(along), (across, 1))])
        prior = np.concatenate([np.log(np.sin(angles)), -((a - 1) ** 2) / 2])
        return cls(np.repeat(delta, along), np.tile(a, across), margins, prior, across)

    def log_weights(self, logits: FloatArray) -> FloatArray:
        halves = np.split(logits, [self.difficulties])
        return np.concatenate([special.log_softmax(half) for half in halves])

    def shapes(self, t: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Eq. 6's α and β, as models × nodes."""
        log_alpha = self.a * (special.log_expit(t)[:, None] - np.log(self.delta))
        log_beta = self.a * (special.log_expit(-t)[:, None] - np.log1p(-self.delta))
        return np.exp(log_alpha), np.exp(log_beta)

    def tables(self, t: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The coefficients of log p, log(1 - p), being inside, near 0 and near 1; and their slopes in t."""
        alpha, beta = self.shapes(t)
        d_alpha = alpha * self.a * special.expit(-t)[:, None]
        d_beta = -beta * self.a * special.expit(t)[:, None]
        inside = -special.betaln(alpha, beta)
        both = special.digamma(alpha + beta)
        d_inside = (both - special.digamma(alpha)) * d_alpha + (both - special.digamma(beta)) * d_beta
        low, d_low = _log_tail(alpha, beta, inside, d_alpha, d_beta, d_inside)
        high, d_high = _log_tail(beta, alpha, inside, d_beta, d_alpha, d_inside)
        return (
            np.stack([alpha - 1, beta - 1, inside, low, high]),
            np.stack([d_alpha, d_beta, d_inside, d_low, d_high]),
        )


def _log_tail(
    alpha: FloatArray,
    beta: FloatArray,
    inside: FloatArray,
    d_alpha: FloatArray,
    d_beta: FloatArray,
    d_inside: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """log P(p ≤ ε) and its slope, from the incomplete beta function's series.

    Two terms serve nearly every node, and never underflow. SciPy takes the rest, where β is huge.
    """
    second = EPSILON * (alpha + beta) / (alpha + 1)
    d_second = (EPSILON * (d_alpha + d_beta) - second * d_alpha) / (alpha + 1)
    logs = np.log(EPSILON), np.log1p(-EPSILON)
    value = alpha * logs[0] + beta * logs[1] - np.log(alpha) + inside + np.log1p(second)
    slope = d_alpha * (logs[0] - 1 / alpha) + d_beta * logs[1] + d_inside + d_second / (1 + second)
    rest = (second > 1e-4) & ((value > -500) | (second > 1))
    shifts = np.array([[0], [_STEP], [-_STEP]])
    tails = special.betainc(alpha[rest] + shifts * d_alpha[rest], beta[rest] + shifts * d_beta[rest], EPSILON)
    at, above, below = np.log(np.maximum(tails, 1e-300))
    value[rest], slope[rest] = at, (above - below) / (2 * _STEP)
    return value, slope
