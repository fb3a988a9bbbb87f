"""The networks' optimiser, against torch's own."""

import pytest
import torch

from sirea_audit.papers.knowledge_aware.adam import Adam


@pytest.mark.parametrize("decay", [0.0, 0.1])
def test_it_takes_the_steps_of_torchs_adam_and_skips_a_parameter_with_no_gradient(decay):
    ours, theirs = ([torch.arange(1.0, size).requires_grad_() for size in (4, 3)] for _ in range(2))
    optimizer, reference = Adam(ours, weight_decay=decay), torch.optim.Adam(theirs, weight_decay=decay)
    for step, rate in enumerate([0.1, 0.1, 0.1, 0.02]):
        for value in (*ours, *theirs):
            value.grad = None
        for parameters in (ours, theirs):
            sum(value.sin().sum() for value in parameters[: 1 + step % 2]).backward()
        reference.param_groups[0]["lr"] = rate
        reference.step()
        optimizer.step(rate)
    torch.testing.assert_close(ours, theirs)
