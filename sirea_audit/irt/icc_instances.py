"""A round of the `icc` likelihood on a block: given the abilities, every instance is its own small problem.

The curve is sigmoid(b + a (t - centre)), where centre is the panel's mean t and b = a (centre - d).
The loss is the cross-entropy divided by the dispersion, plus the priors. Every formula here is that
loss times the dispersion. Operations work in place where they can, since memory traffic is the cost.
"""

from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.blocks import ResponseBlock, State, Step, working_type

#: a ~ N(1, 1). This loose prior on b only keeps a row of ones or zeros finite.
INTERCEPT_VARIANCE = 4.0**2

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
        self.dtype = working_type(device, single)
        self.dispersion = dispersion
        self.centre = fmean(t.tolist())
        offsets = [value - self.centre for value in t.tolist()]
        #: How far a unit of slope can move a logit.
        self.reach = max(map(abs, offsets))
        powers = [[offset**power for offset in offsets] for power in range(3)]
        self.powers = torch.tensor(powers, dtype=self.dtype, device=device)
        self.offset = self.powers[1, :, None]

    def cast(self, block: ResponseBlock) -> ResponseBlock:
        return block.single if self.dtype == torch.float32 else block

    def logits(self, b: Tensor, a: Tensor) -> Tensor:
        return torch.addcmul(b, self.offset, a)

    def residuals(self, block: ResponseBlock, b: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's response less its curve, and its weight: the curve's variance function μ (1 - μ)."""
        mean = block.observed(self.logits(b, a).sigmoid_())
        return block.scores - mean, mean.addcmul_(mean, mean, value=-1)

    def quadratic(self, residual: Tensor, weight: Tensor, a: Tensor) -> Quadratic:
        """The likelihood and the prior on the slope."""
        gb, ga = self.powers[:2] @ residual
        hbb, hab, haa = self.powers @ weight
        return Quadratic(gb, ga.add_(1 - a, alpha=self.dispersion), hbb, hab, haa.add_(self.dispersion))

    def start(self, block: ResponseBlock) -> tuple[Tensor, Tensor]:
        """A first (b, a): a slope of 1 through the instance's mean, drawn a little to the panel's."""
        count = len(block.scores) if block.present is None else block.present.sum(0)
        typical = 1 / (1 + np.exp(-self.centre))
        b = ((block.scores.sum(0) + 0.02 * typical) / (count + 0.02)).logit_(1e-12)
        return b, torch.ones_like(b)


def safe_share(reach: Tensor) -> Tensor:
    """The share of a Newton step that surely lowers a logistic loss, if no logit moves by over `reach`.

    The loss's curvature grows at most e-fold for each unit, so log(1 + r) / r is safe, and this is less.
    """
    return reach.add(1).rsqrt_()


def newton_round(
    models: tuple[int, ...],
    t: FloatArray,
    dispersion: float,
    single: bool,
    foresee: bool,
    device: torch.device,
) -> Step:
    """One Newton step on each instance's (b, a), which is the state, and the sums for one on each model's t.

    The outputs are each model's gradient; each model's curvature; and the squared residuals, the variance
    function and the loss that the instances' steps expect to save. With `foresee`, a sample's Hessian in t
    and its curvature follow.
    """
    panel = Panel(t, dispersion, device, single)
    ridge = dispersion / INTERCEPT_VARIANCE

    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        block = panel.cast(block.of_models(models))
        b, a = (vector.to(panel.dtype) for vector in state or panel.start(block))
        residual, weight = panel.residuals(block, b, a)
        loss = panel.quadratic(residual, weight, a)
        gb, ga, hbb, hab, haa = loss
        variance = hbb.sum()
        gb.add_(panel.centre - b, alpha=ridge)
        hbb.add_(ridge)

        determinant = (hbb * haa).addcmul_(hab, hab, value=-1)
        db = (haa * gb).addcmul_(hab, ga, value=-1).div_(determinant)
        da = (hbb * ga).addcmul_(hab, gb, value=-1).div_(determinant)
        saving = gb @ db + ga @ da
        share = safe_share(db.abs().add_(da.abs(), alpha=panel.reach))
        db.mul_(share)
        da.mul_(share)

        # The gradient in t is taken after the instances' step, to first order, which saves a pass.
        gradient = residual @ a - weight @ (db * a) - panel.powers[1] * (weight @ (da * a))
        curvature = weight @ (a * a)
        squares = residual.view(-1) @ residual.view(-1)
        sums: tuple[Tensor, ...] = (gradient, curvature, torch.stack([squares, variance, saving]))
        if foresee:
            gradient += residual @ da
            sums += sensitivities(panel, sample_of(block), residual, weight, a, loss)[:2]
        return (db.add_(b), da.add_(a)), sums

    return step


def sample_of(block: ResponseBlock) -> slice:
    """Every 13th instance of the matrix, however that is cut into blocks."""
    return slice(-block.start % _SAMPLE_STRIDE, None, _SAMPLE_STRIDE)


def sensitivities(
    panel: Panel, sample: slice, residual: Tensor, weight: Tensor, a: Tensor, loss: Quadratic
) -> tuple[Tensor, Tensor, Tensor]:
    """What happens as t moves and each instance keeps to its minimum, summed over a sample.

    Returns:
        The Hessian in t; its diagonal if no instance moved; and the slopes' derivatives in each t. The first
        is the second less what the instances follow: the Schur complement of their (b, a).
    """
    residual, weight, a, hbb, hab, haa = (
        values[..., sample].contiguous() for values in (residual, weight, a, loss.hbb, loss.hab, loss.haa)
    )
    tilt = hab / hbb
    with_b = weight * a
    with_a = with_b * (panel.offset - tilt) - residual
    slope_rates = with_a / (tilt * hab - haa)
    curvature = with_b @ a
    hessian = curvature.diag() - (with_b / hbb) @ with_b.T + slope_rates @ with_a.T
    return hessian, curvature, slope_rates.sum(1)
