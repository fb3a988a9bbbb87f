"""Torch's Adam, through its functional form.

`torch.optim.Adam` imports torch's compiler, which takes each worker as long as training a small network.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: Sequence[Tensor], *, weight_decay: float = 0.0) -> None:
        self._weight_decay = weight_decay
        #: Each parameter, the running means of its gradient and of its square, and its count of steps.
        self._states = [
            (value, torch.zeros_like(value), torch.zeros_like(value), value.new_zeros(()))
            for value in parameters
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move the parameters that have a gradient."""
        states = [state for state in self._states if state[0].grad is not None]
        if not states:
            return
        parameters, means, squares, steps = map(list, zip(*states, strict=True))
        gradients = [parameter.grad for parameter in parameters]
        adam(
            parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
