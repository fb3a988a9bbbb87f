"""The last pass of a fit: it writes each instance's parameters, and adds up what the intervals need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.blocks import ResponseBlock, State, Step, on_device
from sirea_audit.irt.icc_curves import Curves
from sirea_audit.irt.imputation import Imputation
from sirea_audit.irt.instances import COLUMNS, FittedInstances
from sirea_audit.irt.intervals import Terms
from sirea_audit.irt.shards import Shards, StepOutput, added
from sirea_audit.irt.solution import Solution
from sirea_audit.irt.summary import Summary
from sirea_audit.irt.user_totals import BlockTotals, UserTotals
from sirea_audit.runtime.threads import own_threads

#: The users' power sums are taken over this many cells at a time, which stay in cache.
_CHUNK_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class ErrorSums:
    """Sums over all instances. The last two are the power sums of the `Terms` of those names."""

    squared_residuals: float
    negative_slopes: int
    means: FloatArray
    influences: FloatArray


def run_last_pass(
    shards: Shards,
    summary: Summary,
    solution: Solution,
    instances: FittedInstances,
    imputation: Imputation | None,
    by_user: UserTotals | None,
) -> ErrorSums:
    """Fill `instances`. Without `by_user`, each instance is its own cluster."""

    def receive(output: StepOutput) -> tuple[FloatArray, list[FloatArray], BlockTotals | None]:
        values, sums, *errors = (tensor.cpu().numpy() for tensor in output.tensors)
        instances.write(output.start, output.ids, values)
        if by_user is None:
            return sums, errors, None
        return sums, [], by_user.reduce(output.start, output.ids, errors[0])

    def power_sums_of_users(load: Callable[[], FloatArray]) -> list[FloatArray]:
        totals = torch.from_numpy(load())
        chunks = torch.split(totals, max(1, _CHUNK_CELLS // totals.shape[1]))
        terms = (Terms.unstacked(chunk, len(summary.panel), len(summary.counts)) for chunk in chunks)
        return added([[sums.numpy() for sums in chunk.power_sums()] for chunk in terms])

    whole = np.zeros(2)
    power_sums = []
    work = partial(_last_pass, summary, solution, imputation, by_user is not None)
    for sums, block_power_sums, block_totals in shards.collect(work, receive):
        whole += sums
        power_sums.append(block_power_sums)
        if by_user is not None and block_totals is not None:
            by_user.add(block_totals)
    if by_user is not None:
        with own_threads() as threads:
            power_sums = list(threads.map(power_sums_of_users, by_user.groups()))
    return ErrorSums(float(whole[0]), int(whole[1]), *added(power_sums))


def _last_pass(
    summary: Summary, solution: Solution, imputation: Imputation | None, has_users: bool, device: torch.device
) -> Step:
    """The outputs are the instances' `COLUMNS`, the first two `ErrorSums`, and the `Terms`.

    The terms are stacked where they must still be added up by user, and are otherwise power sums.
    """
    fit_instances = solution.instance_fitter(device)
    imputed_terms = None if imputation is None else imputation.error_terms(device)
    t = on_device(solution.t[:, None], device)
    means = on_device(summary.means[:, None], device)
    level = float(solution.t.mean())

    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        panel = block.of_models(summary.panel)
        d, a, influences = fit_instances(panel, state)
        curves = Curves(*state)
        values = block.scores.new_empty(len(COLUMNS), len(d))
        values[0].copy_(d).sigmoid_()
        values[1].copy_(a)
        values[2].copy_(d).sub_(level).mul_(values[1]).neg_().sigmoid_()
        values[3].copy_(curves.intercept)
        values[4].copy_(curves.rising)

        if d.dtype == torch.float32:
            panel = panel.single
        residuals = panel.observed((t.to(d.dtype) - d).mul_(a).sigmoid_()).sub_(panel.scores)
        sums = torch.stack([residuals.square_().sum().double(), (a < 0).count_nonzero().double()])

        terms = Terms(block.observed(block.scores - means), influences, None)
        if imputed_terms is not None:
            responses = block.observed(torch.ones_like(block.scores))
            terms = Terms(torch.cat([terms.means, imputed_terms(block, state)]), influences, responses)
        errors = (terms.stacked(),) if has_users else terms.power_sums()
        return (), (values, sums, *errors)

    return step
