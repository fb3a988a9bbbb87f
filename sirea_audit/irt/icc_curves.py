"""The instances' final curves under the `icc` likelihood, once the abilities are known.

The rounds work on (b, a), in which the loss is convex. But d = centre - b / a is wild where a is near 0, so
each instance is refined under a prior on d. The notation is that of `icc_instances`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.blocks import ResponseBlock, State, Step
from sirea_audit.irt.icc_instances import (
    INTERCEPT_VARIANCE,
    Panel,
    Quadratic,
    safe_share,
    sample_of,
    sensitivities,
)
from sirea_audit.irt.solution import safe_logit
from sirea_audit.irt.summary import Summary

#: d ~ N(0, 1.8²), which is close to a uniform δ.
DIFFICULTY_VARIANCE = 1.8**2
#: A calibration's curves rise at least this steeply, so that a lower score never raises an ability.
SLOPE_FLOOR = 0.25

#: Every instance takes this many refining steps, and one that still moves by `_AT_REST` as many again.
_REFINING_STEPS = 3
_AT_REST = 1e-3
_RECENTRING_STEPS = 4
#: From this many instances, a sample gives the intervals their `sensitivities`.
_SAMPLED_FROM = 50_000
#: Where the best slope is looked for, in standard errors from the likelihood's own.
_SCAN = (-2, -1, -0.4, 0.4, 1, 2, 4)


class Curves(NamedTuple):
    """A block's last state, on the pinned scale: the rounds' (b, a), and the refined d and slope.

    An instance's curve in a calibration is sigmoid(intercept + rising × t).
    """

    b: Tensor
    a: Tensor
    d: Tensor
    slope: Tensor
    intercept: Tensor

    @property
    def rising(self) -> Tensor:
        return self.slope.clamp(min=SLOPE_FLOOR)


class _Profile:
    """An instance's quadratic loss plus the prior on d, as a function of a alone.

    For a given a the best d has a closed form, which leaves
    precision (a - peak)² + (k a - c)² / (noise + variance a²), with no pole at a = 0.
    """

    def __init__(self, panel: Panel, loss: Quadratic, b: Tensor, a: Tensor) -> None:
        hbb = loss.hbb + 1e-9 * panel.dispersion
        tilt = loss.hab / hbb
        self.precision = loss.haa.addcmul(tilt, loss.hab, value=-1).div_(panel.dispersion)
        self.peak = a.addcdiv(loss.ga.addcmul(tilt, loss.gb, value=-1), self.precision * panel.dispersion)
        self.minus_c = b.addcdiv(loss.gb, hbb).addcmul_(tilt, a).neg_()
        self.k = tilt.add_(panel.centre)
        self.noise = hbb.reciprocal_().mul_(panel.dispersion)

    def _terms(self, a: Tensor) -> tuple[Tensor, Tensor]:
        """The second term's k a - c, and its denominator."""
        return self.minus_c.addcmul(self.k, a), self.noise.addcmul(a, a, value=DIFFICULTY_VARIANCE)

    def difficulty(self, a: Tensor) -> Tensor:
        miss, spread = self._terms(a)
        return miss.mul_(a).div_(spread).mul_(DIFFICULTY_VARIANCE)

    def newton_step(self, a: Tensor) -> Tensor:
        """Newton's step in a, with the curvature kept to at least half of the likelihood's."""
        miss, spread = self._terms(a)
        ratio = miss.div_(spread)
        pull = self.k.addcmul(ratio, a, value=-DIFFICULTY_VARIANCE)
        gradient = (a - self.peak).mul_(self.precision).addcmul_(ratio, pull)
        curvature = pull.mul_(2).sub_(self.k).square_().div_(spread)
        curvature.addcmul_(ratio, ratio, value=-DIFFICULTY_VARIANCE).add_(self.precision)
        return gradient.div_(torch.maximum(curvature, self.precision / 2)).neg_()

    def best_slope(self) -> Tensor:
        """The loss can have a minimum on each side of 0, so both are scanned."""
        miss, spread = self._terms(self.peak)
        best = self.peak.clone()
        lowest = miss.square_().div_(spread)
        error = self.precision.rsqrt()
        for distance in _SCAN:
            a = self.peak.add(error, alpha=distance)
            miss, spread = self._terms(a)
            loss = torch.addcdiv(a.new_full((), distance**2), miss.square_(), spread, out=miss)
            lowest = torch.minimum(loss, lowest, out=spread)
            # A weight of 0 or 1 chooses as `where` does, in a tenth of the time.
            best.lerp_(a, loss.eq_(lowest))
        return best


def _refine(
    panel: Panel, block: ResponseBlock, b: Tensor, a: Tensor, first: _Profile | None = None
) -> tuple[Tensor, Tensor]:
    """Each instance's (d, a) under the prior on d, by damped Newton steps from its (b, a).

    `first` is the profile at the rounds' own (b, a), on which the better of two minima is looked for.
    """
    for number in range(_REFINING_STEPS):
        if first is not None and number == 0:
            profile = first
            slope = first.best_slope()
        else:
            profile = _Profile(panel, panel.quadratic(*panel.residuals(block, b, a), a), b, a)
            slope = a
        limit = slope.abs().add_(profile.noise.sqrt().clamp_(max=1)).mul_(0.5)
        slope = slope + profile.newton_step(slope).clamp_(-limit, limit)
        d = profile.difficulty(slope)
        db = (panel.centre - d).mul_(slope).sub_(b)
        da = slope - a
        move = db.abs().add_(da.abs(), alpha=panel.reach)
        damping = move.clamp(min=1)
        b = b.addcdiv(db, damping)
        a = a.addcdiv(da, damping)
    if first is not None:
        moving = (move.add_(da.abs_()) > _AT_REST).nonzero()[:, 0]
        if len(moving):
            d[moving], slope[moving] = _refine(panel, block.columns(moving), b[moving], a[moving])
    return d, slope


def _recentre(panel: Panel, block: ResponseBlock, b: Tensor, slope: Tensor) -> Tensor:
    """The b at which a curve of the given slope reproduces the panel's mean response."""
    ridge = 1e-3
    ones = panel.powers[0]
    wanted = (ones @ block.scores).add_(ridge * panel.centre)
    for _ in range(_RECENTRING_STEPS):
        mean = block.observed(panel.logits(b, slope).sigmoid_())
        db = (wanted - ones @ mean).sub_(b, alpha=ridge)
        db.div_((ones @ mean.addcmul_(mean, mean, value=-1)).add_(ridge))
        b = b.addcmul(db, safe_share(db.abs()))
    return b


def curves_pass(
    summary: Summary, t: FloatArray, dispersion: float, single: bool, device: torch.device
) -> Step:
    """Leave `Curves` as the state. The outputs are the sum of the slopes, and the `sensitivities`."""
    panel = Panel(t, dispersion, device, single)
    anchored = Panel(safe_logit(summary.panel_means), dispersion, device, single)

    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        block = panel.cast(block.of_models(summary.panel))
        b, a = (vector.to(panel.dtype) for vector in state)
        residual, weight = panel.residuals(block, b, a)
        loss = panel.quadratic(residual, weight, a)
        d, slope = _refine(panel, block, b, a, _Profile(panel, loss, b, a))
        rising = slope.clamp(min=SLOPE_FLOOR)
        intercept = _recentre(anchored, block, b, rising).sub_(rising, alpha=anchored.centre)
        loss.hbb.add_(dispersion / INTERCEPT_VARIANCE)
        sample = sample_of(block) if summary.instances >= _SAMPLED_FROM else slice(None)
        sums = slope.sum(dtype=torch.float64), *sensitivities(panel, sample, residual, weight, a, loss)
        return Curves(b, a, d, slope, intercept), sums

    return step
