"""The `icc` likelihood's work on a block: given the abilities, every instance is its own small problem.

The curve is sigmoid(b + a (t - centre)), where centre is the panel's mean t and b = a (centre - d).
The loss is the cross-entropy divided by the dispersion, plus the priors. Every formula here is that
loss times the dispersion.
"""

from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.shards import Block, Step

#: a ~ N(1, 1) and d ~ N(0, 1.8²). The loose prior on b only keeps a row of ones or zeros finite.
DIFFICULTY_VARIANCE = 1.8**2
INTERCEPT_VARIANCE = 4.0**2
SLOPE_FLOOR = 0.25

#: Every instance takes this many refining steps, and one that still moves by `_AT_REST` as many again.
_REFINING_STEPS = 3
_AT_REST = 1e-3
_RECENTRING_STEPS = 4
_SAMPLE_STRIDE = 13


class Quadratic(NamedTuple):
    """Each instance's loss around its (b, a): minus the gradient, and the Hessian."""

    gb: Tensor
    ga: Tensor
    hbb: Tensor
    hab: Tensor
    haa: Tensor


class Panel:
    """The abilities and the dispersion, which are fixed during a pass. `single` is the precision."""

    def __init__(self, t: FloatArray, dispersion: float, device: torch.device, single: bool = False) -> None:
        self.dtype = torch.float32 if single else torch.float64
        self.centre, self.dispersion = fmean(t.tolist()), dispersion
        offset = [each - self.centre for each in t.tolist()]
        self.reach = max(map(abs, offset))
        powers = [[each**power for each in offset] for power in range(3)]
        self.powers = torch.tensor(powers, dtype=self.dtype, device=device)
        self.offset = self.powers[1, :, None]

    def cast(self, block: Block) -> Block:
        return block.single if self.dtype == torch.float32 else block

    def logits(self, b: Tensor, a: Tensor) -> Tensor:
        return torch.addcmul(b, self.offset, a)

    def residuals(self, block: Block, b: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's response less its curve, and the curve's variance function μ (1 - μ)."""
        mean = block.observed(self.logits(b, a).sigmoid_())
        return block.scores - mean, mean.addcmul_(mean, mean, value=-1)

    def quadratic(self, residual: Tensor, weight: Tensor, a: Tensor) -> Quadratic:
        """The likelihood and the prior on the slope."""
        gb, ga = self.powers[:2] @ residual
        hbb, hab, haa = self.powers @ weight
        return Quadratic(gb, ga.add_(1 - a, alpha=self.dispersion), hbb, hab, haa.add_(self.dispersion))

    def start(self, block: Block) -> tuple[Tensor, Tensor]:
        count = len(block.scores) if block.present is None else block.present.sum(0)
        typical = 1 / (1 + np.exp(-self.centre))
        b = ((block.scores.sum(0) + 0.02 * typical) / (count + 0.02)).logit_(1e-12)
        return b, torch.ones_like(b)


def _safe_share(reach: Tensor) -> Tensor:
    """The share of a Newton step that surely lowers a logistic loss, if no logit moves by over `reach`.

    The loss's curvature grows at most e-fold for each unit, so log(1 + r) / r is safe, and this is less.
    """
    return reach.add(1).rsqrt_()


def newton_round(t: FloatArray, dispersion: float, single: bool, foresee: bool, device: torch.device) -> Step:
    """One Newton step on each instance's (b, a), and the sums for one on each model's t.

    The sums are each model's gradient, then each model's curvature, then the squared residuals, the
    variance function and the loss that the instances' steps expect to save. With `foresee`, the Hessian
    in t follows, for instances that each keep to their own minimum.
    """
    panel = Panel(t, dispersion, device, single)
    ridge = dispersion / INTERCEPT_VARIANCE

    def step(block: Block, state: tuple[Tensor, Tensor] | None) -> tuple[tuple[Tensor, Tensor], Tensor]:
        block = panel.cast(block)
        b, a = (part.to(panel.dtype) for part in state or panel.start(block))
        residual, weight = panel.residuals(block, b, a)
        gb, ga, hbb, hab, haa = panel.quadratic(residual, weight, a)
        variance = hbb.sum()
        gb.add_(panel.centre - b, alpha=ridge)
        hbb.add_(ridge)
        determinant = (hbb * haa).addcmul_(hab, hab, value=-1)
        db = (haa * gb).addcmul_(hab, ga, value=-1).div_(determinant)
        da = (hbb * ga).addcmul_(hab, gb, value=-1).div_(determinant)
        saving = gb @ db + ga @ da
        share = _safe_share(db.abs().add_(da.abs(), alpha=panel.reach))
        db, da = db.mul_(share), da.mul_(share)
        # The gradient in t is taken after the instances' step, to first order, which saves a pass.
        moved = torch.stack([weight @ (each * a) for each in (db, da, a)], dim=1)
        gradient = residual @ a - moved[:, 0] - panel.powers[1] * moved[:, 1]
        totals = torch.stack([residual.view(-1) @ residual.view(-1), variance, saving])
        sums = [gradient, moved[:, 2], totals]
        if foresee:
            gradient += residual @ da
            few = (part[..., ::_SAMPLE_STRIDE].contiguous() for part in (residual, weight, a, hbb, hab, haa))
            sums.append(_hessian(panel, *few, moved[:, 2]).view(-1))
        return (db.add_(b), da.add_(a)), torch.cat(sums)

    return step


def _hessian(panel: Panel, *sample: Tensor) -> Tensor:
    """The Schur complement of a sample of instances, scaled to the whole block's `curvature`."""
    residual, weight, a, hbb, hab, haa, curvature = sample
    with_b, tilt = weight * a, hab / hbb
    with_a = with_b * (panel.offset - tilt) - residual
    followed = (with_b / hbb) @ with_b.T + (with_a / (haa - tilt * hab)) @ with_a.T
    own = with_b @ a
    return (own.diag() - followed) * (curvature.sum() / own.sum().clamp(min=1e-30))


class _Profile:
    """An instance's quadratic loss plus the prior on d, as a function of a alone.

    For a given a the best d has a closed form, which leaves
    precision (a - peak)² + dispersion (k a - c)² / (noise + variance a²), with no pole at a = 0.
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
        bend = pull.mul_(2).sub_(self.k).square_().div_(spread)
        bend.addcmul_(ratio, ratio, value=-DIFFICULTY_VARIANCE).add_(self.precision)
        return gradient.div_(torch.maximum(bend, self.precision / 2)).neg_()

    def best_slope(self) -> Tensor:
        """The loss can have a minimum on each side of 0, so both are scanned."""
        miss, spread = self._terms(self.peak)
        best, lowest, error = self.peak.clone(), miss.square_().div_(spread), self.precision.rsqrt()
        for distance in (-2, -1, -0.4, 0.4, 1, 2, 4):
            a = self.peak.add(error, alpha=distance)
            miss, spread = self._terms(a)
            loss = torch.addcdiv(a.new_full((), distance**2), miss.square_(), spread, out=miss)
            lowest = torch.minimum(loss, lowest, out=spread)
            # A weight of 0 or 1 chooses as `where` does, in a tenth of the time.
            best.lerp_(a, loss.eq_(lowest))
        return best


def _refine(
    panel: Panel, block: Block, b: Tensor, a: Tensor, start: tuple[Tensor, Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """Each instance's (d, a) under the prior on d, from its (b, a).

    `start` holds the residuals at the first (b, a) of all, from where the better minimum is looked for.
    """
    for number in range(_REFINING_STEPS):
        first = start if number == 0 else None
        profile = _Profile(panel, panel.quadratic(*(first or panel.residuals(block, b, a)), a), b, a)
        slope = profile.best_slope() if first else a
        limit = slope.abs().add_(profile.noise.sqrt().clamp_(max=1)).mul_(0.5)
        slope = slope + profile.newton_step(slope).clamp_(-limit, limit)
        d = profile.difficulty(slope)
        db, da = (panel.centre - d).mul_(slope).sub_(b), slope - a
        move = db.abs().add_(da.abs(), alpha=panel.reach)
        share = move.clamp(min=1)
        b, a = b.addcdiv(db, share), a.addcdiv(da, share)
    if start and len(moving := (move.add_(da.abs_()) > _AT_REST).nonzero()[:, 0]):
        d[moving], slope[moving] = _refine(panel, block.columns(moving), b[moving], a[moving])
    return d, slope


def _recentre(panel: Panel, block: Block, b: Tensor, slope: Tensor) -> Tensor:
    """The b at which a curve of the given slope reproduces the panel's mean response."""
    ridge = 1e-3
    ones, wanted = panel.powers[0], (panel.powers[0] @ block.scores).add_(ridge * panel.centre)
    for _ in range(_RECENTRING_STEPS):
        mean = block.observed(panel.logits(b, slope).sigmoid_())
        db = (wanted - ones @ mean).sub_(b, alpha=ridge)
        db.div_((ones @ mean.addcmul_(mean, mean, value=-1)).add_(ridge))
        b = b.addcmul(db, _safe_share(db.abs()))
    return b


def last_pass(
    t: FloatArray, dispersion: float, anchors: FloatArray, single: bool, device: torch.device
) -> Step:
    """For each instance: d, a, the calibrated curve's logit at t = 0 and slope, and the gradients in t."""
    panel, scale = Panel(t, dispersion, device, single), Panel(anchors, dispersion, device, single)

    def step(block: Block, state: tuple[Tensor, Tensor]) -> tuple[None, Tensor]:
        block, (b, a) = panel.cast(block), (part.to(panel.dtype) for part in state)
        start = panel.residuals(block, b, a)
        (d, slope), gradients = _refine(panel, block, b, a, start), start[0].mul_(a)
        rising = slope.clamp(min=SLOPE_FLOOR)
        intercept = _recentre(scale, block, b, rising).sub_(rising, alpha=scale.centre)
        return None, torch.stack([d, slope, intercept, rising, *gradients])

    return step
