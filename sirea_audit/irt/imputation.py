"""The calibrated abilities of a fit's own models where responses are missing, by passes over the blocks.

`calibrated` has the method, and applies it to one array without torch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.blocks import ResponseBlock, State, Step, on_device
from sirea_audit.irt.calibrated import FARTHEST_T
from sirea_audit.irt.icc_curves import Curves
from sirea_audit.irt.shards import Shards
from sirea_audit.irt.summary import Summary

_MOST_PASSES = 100


@dataclass(frozen=True, eq=False)
class Imputation:
    """By model: the t at which the curves add up to its scores, and its mean with the curves standing in.

    `leverage` is what a unit of one residual adds to that mean.
    """

    summary: Summary
    t: FloatArray
    estimate: FloatArray
    leverage: FloatArray

    @classmethod
    def of(cls, shards: Shards, summary: Summary) -> Self:
        """Newton's method on the logit of the curves' mean, for all models at once, inside a bracket."""
        target = special.logit(summary.means)
        t = target
        low = np.full(len(t), -FARTHEST_T)
        high = np.full(len(t), FARTHEST_T)
        for _ in range(_MOST_PASSES):
            [(seen, seen_rates, everywhere, rates)] = shards.total(partial(_curve_sums_pass, t))
            is_solved = np.abs(seen - summary.totals) <= 1e-12 * summary.counts
            if is_solved.all():
                break
            low = np.where(seen < summary.totals, t, low)
            high = np.where(seen < summary.totals, high, t)
            mean = seen / summary.counts
            with np.errstate(all="ignore"):
                newton = t + (target - special.logit(mean)) * seen * (1 - mean) / seen_rates
            t = np.select([is_solved, (low < newton) & (newton < high)], [t, newton], (low + high) / 2)
        with np.errstate(all="ignore"):
            leverage = np.where(
                seen_rates > 1e-12, rates / summary.instances / seen_rates, 1 / summary.counts
            )
        estimate = np.clip((summary.totals + (everywhere - seen)) / summary.instances, 0, 1)
        return cls(summary, t, estimate, leverage)

    def error_terms(self, device: torch.device) -> Callable[[ResponseBlock, State], Tensor]:
        """The function that gives each instance's share of each estimate's error, times the model's count."""
        t, estimate, leverage, counts = (
            on_device(values[:, None], device)
            for values in (self.t, self.estimate, self.leverage, self.summary.counts)
        )

        def terms(block: ResponseBlock, state: State) -> Tensor:
            expected = _expected(Curves(*state), t)
            residuals = block.observed(block.scores - expected)
            return (
                expected.sub_(estimate)
                .div_(self.summary.instances)
                .addcmul_(leverage, residuals)
                .mul_(counts)
            )

        return terms


def _expected(curves: Curves, t: Tensor) -> Tensor:
    return torch.addcmul(curves.intercept.double(), t, curves.rising.double()).sigmoid_()


def _curve_sums_pass(t: FloatArray, device: torch.device) -> Step:
    """By model, the sums of the curves and of their slopes at t: where it has a response, and everywhere."""
    column = on_device(t[:, None], device)

    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        curves = Curves(*state)
        expected = _expected(curves, column)
        rates = expected.addcmul(expected, expected, value=-1).mul_(curves.rising)
        everywhere = [expected.sum(1), rates.sum(1)]
        seen = [block.observed(expected).sum(1), block.observed(rates).sum(1)]
        return (), (torch.stack(seen + everywhere),)

    return step
