"""What either likelihood hands back. Parameters are on the logit scale: t = logit θ and d = logit δ."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from scipy import special
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.blocks import ResponseBlock, State
from sirea_audit.stats import Estimate


class InstanceFit(NamedTuple):
    """Each instance's d and a, and its share of the error in each model's t, as models × instances."""

    d: Tensor
    a: Tensor
    influences: Tensor


class Moments(NamedTuple):
    """By model, the sums of the squares and of the cubes of each cluster's share of an error."""

    clusters: int
    squares: FloatArray
    cubes: FloatArray


class Solution(Protocol):
    """The panel's fitted abilities. It holds nothing by instance, and so is cheap to send to a worker."""

    @property
    def t(self) -> FloatArray: ...

    @property
    def rounds(self) -> int: ...

    @property
    def converged(self) -> bool: ...

    def instance_fitter(self, device: torch.device) -> Callable[[ResponseBlock, State], InstanceFit]:
        """The function that fits the instances of a block of the panel."""

    def intervals(self, influences: Moments, mean_errors: Moments) -> list[Estimate]:
        """Each t's interval, from the moments of its influences, and of the errors in its model's mean."""


def safe_logit(mean: FloatArray) -> FloatArray:
    return special.logit(np.clip(mean, 1e-6, 1 - 1e-6))
