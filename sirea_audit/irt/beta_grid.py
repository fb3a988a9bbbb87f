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

_STEP = 1e-5
#: A fitted grid leaves out this share of the weight at each end, and then reaches one node further.
_TAIL = 0.005
#: Its nodes of d are evenly spaced near 0, and ever further apart beyond this.
_BEND = 2.5


@dataclass(frozen=True, eq=False)
class Grid:
    """A node is one of the `deltas` with one of the `slopes`, and its weight is the product of theirs.

    The weights are learnt. `variance` is that of the prior on their logs.
    """

    deltas: FloatArray
    slopes: FloatArray
    variance: float = 1.0

    @classmethod
    def for_models(cls, models: int) -> Self:
        """More models make an instance's posterior narrower, and so need a finer grid."""
        difficulties, slopes = (15, 15) if models <= 8 else (31, 29)
        angles = (np.arange(difficulties) + 0.5) / difficulties * np.pi
        return cls((1 - np.cos(angles)) / 2, np.linspace(-2.5, 4.5, slopes))

    def fitted(self, logits: FloatArray) -> tuple[Self, FloatArray]:
        """A grid over just the range that has these weights, under a loose prior, and its own logits.

        With thousands of instances, the scale of t follows a coarse grid or a firm prior, and not the data.
        """
        axes = np.arcsinh(special.logit(self.deltas) / _BEND), self.slopes
        sizes = max(21, self.difficulties), len(self.slopes)
        nodes = []
        starts = []
        for axis, size, axis_logits in zip(axes, sizes, np.split(logits, [self.difficulties]), strict=True):
            first, last = np.searchsorted(special.softmax(axis_logits).cumsum(), [_TAIL, 1 - _TAIL])
            spacing = np.gradient(axis)
            nodes.append(np.linspace(axis[first] - spacing[first], axis[last] + spacing[last], size))
            starts.append(np.interp(nodes[-1], axis, axis_logits - np.log(spacing)))
        deltas = special.expit(_BEND * np.sinh(nodes[0]))
        return type(self)(deltas, nodes[1], variance=16.0), np.concatenate(starts)

    @property
    def difficulties(self) -> int:
        return len(self.deltas)

    @property
    def delta(self) -> FloatArray:
        return np.repeat(self.deltas, len(self.slopes))

    @property
    def a(self) -> FloatArray:
        return np.tile(self.slopes, self.difficulties)

    @property
    def margins(self) -> FloatArray:
        """Nodes × values, first of δ and then of a: marks the two values that make each node."""
        of_delta = np.repeat(np.eye(self.difficulties), len(self.slopes), axis=0)
        of_slope = np.tile(np.eye(len(self.slopes)), (self.difficulties, 1))
        return np.hstack([of_delta, of_slope])

    @property
    def prior(self) -> FloatArray:
        """The prior's log-weights: δ is uniform, and a ~ N(1, 1)."""
        angles = np.arccos(1 - 2 * self.deltas)
        widths = np.sin(angles) * np.gradient(angles) / np.gradient(angles).max()
        return np.concatenate([np.log(widths), -((self.slopes - 1) ** 2) / 2])

    def log_weights(self, logits: FloatArray) -> FloatArray:
        by_axis = np.split(logits, [self.difficulties])
        return np.concatenate([special.log_softmax(axis_logits) for axis_logits in by_axis])

    def scale_error(self, logits: FloatArray) -> float:
        """The relative error that the grid leaves in the scale of t, however many instances there are.

        The data tell a from the scale of t only weakly, so a fit stretches t until its steepest slopes,
        about twice the root mean square, sit on nodes. They may lie anywhere within a step of the grid.
        """
        weights = np.exp(self.log_weights(logits)[self.difficulties :])
        step = self.slopes[1] - self.slopes[0]
        return float(step / np.sqrt(12) / max(2 * np.sqrt(weights @ self.slopes**2), step))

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
        low, d_low = log_tail(alpha, beta, inside, d_alpha, d_beta, d_inside)
        high, d_high = log_tail(beta, alpha, inside, d_beta, d_alpha, d_inside)
        return (
            np.stack([alpha - 1, beta - 1, inside, low, high]),
            np.stack([d_alpha, d_beta, d_inside, d_low, d_high]),
        )


def log_tail(
    alpha: FloatArray,
    beta: FloatArray,
    inside: FloatArray,
    d_alpha: FloatArray,
    d_beta: FloatArray,
    d_inside: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """log P(p ≤ ε) and its slope, from the incomplete beta function's series.

    Two terms serve nearly every node, and never underflow. SciPy takes the rest, where β is huge. `inside` is
    -log B(α, β), and each `d_` is a derivative in the direction of the slope that is wanted.
    """
    second = EPSILON * (alpha + beta) / (alpha + 1)
    d_second = (EPSILON * (d_alpha + d_beta) - second * d_alpha) / (alpha + 1)
    log_near = np.log(EPSILON)
    log_far = np.log1p(-EPSILON)
    value = alpha * log_near + beta * log_far - np.log(alpha) + inside + np.log1p(second)
    slope = d_alpha * (log_near - 1 / alpha) + d_beta * log_far + d_inside + d_second / (1 + second)
    rest = (second > 1e-4) & ((value > -500) | (second > 1))
    shifts = np.array([[0], [_STEP], [-_STEP]])
    tails = special.betainc(alpha[rest] + shifts * d_alpha[rest], beta[rest] + shifts * d_beta[rest], EPSILON)
    at, above, below = np.log(np.maximum(tails, 1e-300))
    value[rest] = at
    slope[rest] = (above - below) / (2 * _STEP)
    return value, slope
