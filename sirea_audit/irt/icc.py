"""The `icc` likelihood: the mean of SIReA Eq. 6, fitted by alternating Newton steps.

The curve sigmoid(a (t - d)) is the same under any shift and scale of t and d, so both must be chosen. The
rounds *pin* t to the level and the spread of the *anchors*, logit(mean STS). A mean of curves is flatter than
the curves, so that spread is too narrow wherever instances differ, and the slopes come out too steep. The
results are therefore *stretched* about their level, until the mean discrimination is 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import special

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.blocks import ResponseBlock, State, on_device
from sirea_audit.irt.icc_curves import Curves, curves_pass
from sirea_audit.irt.icc_instances import Panel, newton_round
from sirea_audit.irt.shards import Shards
from sirea_audit.irt.solution import InstanceFit, Moments, safe_logit
from sirea_audit.irt.summary import Summary, residual_freedom
from sirea_audit.stats import Estimate, from_moments

MAX_ROUNDS = 1000
TOLERANCE = 1e-5

#: A pull on t worth less than one response, which decides whatever the data leave open.
_ANCHOR_PULL = 0.1
#: The dispersion is frozen once it moves by under 1%, or after this many rounds.
_DISPERSION_ROUNDS = 10
_SMALLEST_DISPERSION = 1e-5
#: How many rounds may foresee, and how many steps in t each.
_FORESEEING_ROUNDS = 5
_FORESEEN_STEPS = 50
#: How far t may be foreseen without another round.
_FORESIGHT = 5e-4


@dataclass(frozen=True, eq=False)
class IccSolution:
    """The abilities, and how one instance moves them.

    Attributes:
        pinned: t before the stretch.
        by_gradient: The derivatives of t in each model's gradient, as models × models.
        by_anchor: The same in each model's anchor.
        by_slope: The same in the mean slope, as a vector.
    """

    summary: Summary
    pinned: FloatArray
    dispersion: float
    stretch: float
    by_gradient: FloatArray
    by_anchor: FloatArray
    by_slope: FloatArray
    rounds: int
    converged: bool

    @property
    def t(self) -> FloatArray:
        level = self.pinned.mean()
        return np.asarray(level + self.stretch * (self.pinned - level))

    @property
    def _anchor_rates(self) -> FloatArray:
        """How far each anchor moves for a unit of its model's mean."""
        anchors = safe_logit(self.summary.panel_means)
        return np.asarray(1 / (special.expit(anchors) * special.expit(-anchors)))

    def instance_fitter(self, device: torch.device) -> Callable[[ResponseBlock, State], InstanceFit]:
        summary = self.summary
        panel = Panel(self.pinned, self.dispersion, device, _is_single(summary, self.dispersion, self.rounds))
        by_response = self.by_anchor * self._anchor_rates / summary.panel_counts
        means, by_gradient, by_error, by_slope = (
            on_device(values, device).to(panel.dtype)
            for values in (summary.panel_means[:, None], self.by_gradient, by_response, self.by_slope)
        )

        def fit(block: ResponseBlock, state: State) -> InstanceFit:
            block = panel.cast(block)
            curves = Curves(*state)
            residuals = block.scores - block.observed(panel.logits(curves.b, curves.a).sigmoid_())
            influences = by_gradient @ residuals.mul_(curves.a)
            influences.addmm_(by_error, block.observed(block.scores - means))
            influences.addr_(by_slope, curves.slope - self.stretch, alpha=1 / summary.instances)
            d = curves.d.sub(panel.centre).mul_(self.stretch).add_(panel.centre)
            return InstanceFit(d, curves.slope / self.stretch, influences)

        return fit

    def intervals(self, influences: Moments, mean_errors: Moments) -> list[Estimate]:
        """Among models of nearly equal mean the linearisation fails, so an anchor's own error is a floor."""
        rates = self._anchor_rates
        anchor_squares = mean_errors.squares * rates**2
        is_floored = anchor_squares > influences.squares
        squares = np.where(is_floored, anchor_squares, influences.squares)
        cubes = np.where(is_floored, mean_errors.cubes * rates**3, influences.cubes)
        return [
            from_moments(t, influences.clusters, *sums)
            for t, *sums in zip(self.t.tolist(), squares.tolist(), cubes.tolist(), strict=True)
        ]


def fit_icc(shards: Shards, summary: Summary) -> IccSolution:
    """Fit the abilities, and leave each block with its instances' `Curves`.

    A round is one pass: a Newton step on every instance, and the sums for one on every t. The first rounds
    also learn the dispersion. After that, a large matrix's round *foresees*: a sample's Hessian in t lets it
    stand for many rounds.
    """
    anchors = safe_logit(summary.panel_means)
    cells_a_freedom = summary.panel_counts.sum() / residual_freedom(shards, summary)
    t = anchors
    dispersion = 0.1
    is_learning = True
    converged = False
    rounds = foreseeing_rounds = 0
    while not converged and rounds < MAX_ROUNDS:
        rounds += 1
        foresee = not is_learning and summary.is_large and foreseeing_rounds < _FORESEEING_ROUNDS
        single = _is_single(summary, dispersion, rounds)
        sums = shards.total(partial(newton_round, summary.panel, t, dispersion, single, foresee))
        gradient, curvature, (squares, variance, saving) = sums[:3]
        hessian = None
        if foresee:
            foreseeing_rounds += 1
            sample_hessian, sample_curvature = sums[3:]
            hessian = sample_hessian * _to_whole(sample_curvature, curvature)
        before = t
        t, unpinned, is_at_rest = _move_abilities(t, anchors, gradient, curvature, hessian)
        if is_learning:
            estimate = float(
                np.clip(squares / max(variance, 1e-12) * cells_a_freedom, _SMALLEST_DISPERSION, 1)
            )
            is_moving = abs(estimate / dispersion - 1) > 0.01
            is_learning = rounds < 3 or (rounds < _DISPERSION_ROUNDS and is_moving)
            dispersion = estimate
        else:
            is_stationary = saving / dispersion < TOLERANCE * summary.instances
            converged = bool(is_stationary and is_at_rest and np.abs(t - before).max() < _FORESIGHT)

    single = _is_single(summary, dispersion, rounds)
    slopes, hessian, sample_curvature, slope_rates = shards.total(
        partial(curves_pass, summary, t, dispersion, single)
    )
    to_whole = _to_whole(sample_curvature, curvature)
    # Two models fix an instance's curve exactly, and so say nothing about the scale.
    stretch = max(float(slopes) / summary.instances, 1.0) if len(t) > 2 else 1.0
    by_slope = t - t.mean() if stretch > 1 else np.zeros_like(t)
    by_pinned = stretch * np.eye(len(t)) + (1 - stretch) / len(t)
    by_pinned += np.outer(by_slope, slope_rates * to_whole / summary.instances)
    by_gradient, by_anchor = by_pinned @ _linearised(t, unpinned, anchors, curvature, hessian * to_whole)
    return IccSolution(summary, t, dispersion, stretch, by_gradient, by_anchor, by_slope, rounds, converged)


def _to_whole(sample_curvature: FloatArray, curvature: FloatArray) -> float:
    """What scales a sample's sums to the whole matrix's."""
    return float(curvature.sum() / max(sample_curvature.sum(), 1e-30))


def _linearised(
    t: FloatArray, unpinned: FloatArray, anchors: FloatArray, curvature: FloatArray, hessian: FloatArray
) -> FloatArray:
    """The derivatives of the pinned t in the models' gradients and in their anchors, as two matrices.

    At rest t = pin(t + gradient / curvature, anchors), and the gradient falls by `hessian` as t moves.
    Pinning keeps the shape of its first argument, and takes the level and the spread of its second.
    """
    identity = np.eye(len(t))
    level = np.full_like(identity, 1 / len(t))
    shape = _direction(t)
    keep_shape = (identity - level - np.outer(shape, shape)) * t.std() / max(unpinned.std(), 1e-12)
    by_gradient = keep_shape / (curvature + _ANCHOR_PULL)
    by_anchor = level + np.outer(shape, _direction(anchors)) + _ANCHOR_PULL * by_gradient
    by_t = keep_shape - by_gradient @ (hessian + _ANCHOR_PULL * identity)
    return np.asarray(np.linalg.pinv(identity - by_t) @ np.array([by_gradient, by_anchor]))


def _move_abilities(
    start: FloatArray,
    anchors: FloatArray,
    gradient: FloatArray,
    curvature: FloatArray,
    hessian: FloatArray | None,
) -> tuple[FloatArray, FloatArray, bool]:
    """One damped Newton step in t, or many where a Hessian foretells the gradient after each.

    Returns:
        The new t, the same before it was pinned, and whether the last step was negligible.
    """
    steps, tolerance = (1, TOLERANCE) if hessian is None else (_FORESEEN_STEPS, TOLERANCE / 3)
    t = start
    for _ in range(steps):
        expected = gradient if hessian is None else gradient - hessian @ (t - start)
        step = (expected + _ANCHOR_PULL * (anchors - t)) / (curvature + _ANCHOR_PULL)
        unpinned = t + step / np.sqrt(1 + np.abs(step))
        previous = t
        t = _pin(unpinned, anchors)
        if np.abs(t - previous).max() < tolerance:
            return t, unpinned, True
    return t, unpinned, False


def _is_single(summary: Summary, dispersion: float, rounds: int) -> bool:
    """Single precision costs 1e-7 / dispersion of a standard error, and must not be what slows a fit."""
    return summary.is_large and dispersion >= 1e-3 and rounds <= 100


def _direction(values: FloatArray) -> FloatArray:
    """The values centred and scaled to length 1, or zeros if they are all equal."""
    centred: FloatArray = values - values.sum() / len(values)
    length = float(np.sqrt(centred @ centred))
    return centred / length if length > 1e-12 else np.zeros_like(centred)


def _pin(t: FloatArray, anchors: FloatArray) -> FloatArray:
    """The shape of t, with the anchors' level, spread and sign."""
    level = anchors.sum() / len(t)
    shape = _direction(t)
    spread = anchors - level
    pinned: FloatArray = level + shape * math.copysign(math.sqrt(spread @ spread), shape @ spread)
    return pinned
