"""The `beta` likelihood's work on a block: each instance's posterior over the grid.

An instance's log-posterior at every node is its row of features times a table, so the work is matrix products
and one exponential. The parameters `x` are each model's t, then the logits of the grid's weights.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.beta_grid import EPSILON, Grid
from sirea_audit.irt.blocks import ResponseBlock, State, Step, cells_at_once, on_device, working_type
from sirea_audit.irt.solution import InstanceFit

#: The step in t of the finite difference that gives the tables' second derivatives.
_STEP = 1e-4


class InstanceChunk(NamedTuple):
    """Instances of a block. Their posterior is `mass / total`, as instances × nodes."""

    columns: Tensor
    features: Tensor
    mass: Tensor
    total: Tensor
    log_likelihood: Tensor


def _plain_and_other_columns(block: ResponseBlock) -> tuple[Tensor, Tensor]:
    """A plain instance's responses are all present and uncensored."""
    is_plain = ((block.scores > EPSILON) & (block.scores < 1 - EPSILON)).all(0)
    return is_plain.nonzero()[:, 0], is_plain.logical_not().nonzero()[:, 0]


def _features(block: ResponseBlock, columns: Tensor, is_plain: bool) -> Tensor:
    """A row of ones, then the features in the table's order. Plain instances need only the first two."""
    p = block.scores[:, columns]
    ones = torch.ones_like(p[:1])
    if is_plain:
        return torch.cat([ones, p.log(), p.neg().log1p_()])
    low = p <= EPSILON
    high = p >= 1 - EPSILON
    inside = ~(low | high)
    if block.present is not None:
        low &= block.present[:, columns] > 0
    logs = [torch.where(inside, log, 0) for log in (p.log(), p.neg().log1p_())]
    return torch.cat([ones, *logs, inside, low, high])


class Posterior:
    """With `fast`, a CPU's masses are float32. Their logs, which are differences of huge terms, never are."""

    def __init__(self, grid: Grid, x: FloatArray, device: torch.device, fast: bool = False) -> None:
        models = len(x) - len(grid.prior)
        self.t = x[:models]
        self.dtype = working_type(device, fast)
        self.weights = on_device(np.exp(grid.log_weights(x[models:])), device)
        self.margins = on_device(grid.margins, device)
        table, self.slope = (on_device(values, device) for values in grid.tables(self.t))
        self._narrow_slope = self.slope.to(self.dtype)
        # Above the slow subnormal numbers. The information multiplies it by squared slopes of 1e30.
        self._floor = -90 if self.dtype == torch.float32 else -300
        self._cells = cells_at_once(device) // 4 if device.type == "cpu" else 4 * cells_at_once(device)
        prior = (self.margins @ self.weights.log())[None]
        # For plain instances and for the others. In bits, because exp2 is faster than exp.
        self._tables = (
            torch.cat([prior + table[2].sum(0), *table[:2]]) / math.log(2),
            torch.cat([prior, *table]) / math.log(2),
        )

    def chunks(self, block: ResponseBlock, smaller: int = 1) -> Iterator[InstanceChunk]:
        """The chunks are `smaller` times as small as usual, for a caller that needs the memory."""
        size = max(16, self._cells // len(self.margins) // smaller)
        both_kinds = block.derived(_plain_and_other_columns)
        for is_plain, columns, table in zip((True, False), both_kinds, self._tables, strict=True):
            if len(columns) == 0:
                continue
            features = _features(block, columns, is_plain).T.contiguous()
            for part, rows in zip(torch.split(columns, size), torch.split(features, size), strict=True):
                logs = rows @ table
                peak = logs.amax(1, keepdim=True)
                mass = logs.sub_(peak).to(self.dtype).clamp_(min=self._floor).exp2_()
                total = mass.sum(1, keepdim=True).double()
                yield InstanceChunk(part, rows, mass, total, total.log().add_(peak, alpha=math.log(2)))

    def by_kind(self, features: Tensor) -> Tensor:
        """Rows of features as kinds × models × columns: a plain instance is inside for every model."""
        kinds = features[1:].reshape(-1, len(self.t), features.shape[1])
        return kinds if len(kinds) > 2 else torch.cat([kinds, features[:1].expand_as(kinds[0])[None]])

    def contract(self, expected: Tensor, table: Tensor) -> Tensor:
        """Features × nodes of posterior-weighted sums, against a table, as models × nodes."""
        kinds = self.by_kind(expected)
        return (kinds * table[: len(kinds)]).sum(0)

    def gradients(self, chunk: InstanceChunk) -> Tensor:
        """Each instance's gradient in t, as models × instances."""
        kinds = self.by_kind(chunk.features.T)
        return (kinds * (self._narrow_slope[: len(kinds)] @ chunk.mass.T)).sum(0).div_(chunk.total.T)


def likelihood_pass(
    models: tuple[int, ...], grid: Grid, x: FloatArray, device: torch.device, *, fast: bool = False
) -> Step:
    """One vector: the marginal log-likelihood, then its gradient in x.

    By Fisher's identity, that is the gradient with (δ, a) known, averaged over the posterior.
    """
    posterior = Posterior(grid, x, device, fast)

    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        # Features × nodes, by the number of features: plain instances have fewer.
        expected: dict[int, Tensor] = {}
        log_likelihoods = []
        for chunk in posterior.chunks(block.of_models(models)):
            sums = ((chunk.features / chunk.total).T.contiguous().to(posterior.dtype) @ chunk.mass).double()
            expected[len(sums)] = sums.add_(expected.get(len(sums), 0))
            log_likelihoods.append(chunk.log_likelihood)
        in_t = torch.stack([posterior.contract(sums, posterior.slope).sum(1) for sums in expected.values()])
        counts = torch.stack([sums[0] for sums in expected.values()]).sum(0)
        in_weights = counts @ posterior.margins - block.scores.shape[1] * posterior.weights
        return (), (torch.cat([torch.cat(log_likelihoods).sum(0), in_t.sum(0), in_weights]),)

    return step


def information_pass(grid: Grid, x: FloatArray, device: torch.device) -> Step:
    """Minus the Hessian of the marginal log-likelihood, by Louis's (1982) identity.

    It is the information with (δ, a) known, less the variance of the gradient, both over the posterior.
    """
    posterior = Posterior(grid, x, device)
    curvature = (on_device(grid.tables(posterior.t + _STEP)[1], device) - posterior.slope) / _STEP
    models = len(posterior.t)
    margins = posterior.margins
    multinomial = posterior.weights.diag() - posterior.weights.outer(posterior.weights)
    multinomial[: grid.difficulties, grid.difficulties :] = 0
    multinomial[grid.difficulties :, : grid.difficulties] = 0

    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        information = margins.new_zeros(len(x), len(x))
        information[models:, models:] = multinomial * block.scores.shape[1]
        joint = margins.new_zeros(models, len(margins))
        counts = margins.new_zeros(len(margins))
        for chunk in posterior.chunks(block, smaller=max(1, models // 4)):
            probability = chunk.mass / chunk.total
            expected = chunk.features.T @ probability
            counts += expected[0]
            joint += posterior.contract(expected, posterior.slope)
            information.diagonal()[:models] -= posterior.contract(expected, curvature).sum(1)
            kinds = posterior.by_kind(chunk.features.T)
            at_nodes = kinds.permute(1, 2, 0) @ posterior.slope[: len(kinds)].transpose(0, 1)
            at_nodes = at_nodes.mul_(probability.sqrt_()).flatten(1)
            information[:models, :models] -= at_nodes @ at_nodes.T
            means = torch.cat([posterior.gradients(chunk), (chunk.mass @ margins / chunk.total).T])
            information += means @ means.T
        information[:models, models:] -= joint @ margins
        information[models:, :models] -= (joint @ margins).T
        information[models:, models:] -= (margins.T * counts) @ margins
        return (), (information,)

    return step


def spread_pass(grid: Grid, x: FloatArray, device: torch.device) -> Step:
    """The squared residuals, and the variance that Eq. 6 predicts for them, under the posterior."""
    posterior = Posterior(grid, x, device)
    alpha, beta = (on_device(shape, device) for shape in grid.shapes(posterior.t))
    mean = alpha / (alpha + beta)
    moments = torch.stack([mean, mean**2, mean * (1 - mean) / (alpha + beta + 1)])

    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        sums = moments.new_zeros(2)
        for chunk in posterior.chunks(block):
            first, second, variance = moments @ (chunk.mass / chunk.total).T
            part = block.columns(chunk.columns)
            cells = torch.stack([part.scores * (part.scores - 2 * first) + second, variance])
            sums += part.observed(cells).sum((1, 2))
        return (), (sums,)

    return step


def instance_fitter(
    grid: Grid, x: FloatArray, inverse: FloatArray, device: torch.device, *, fast: bool
) -> Callable[[ResponseBlock, State], InstanceFit]:
    """δ and a are posterior means. An instance's influence is its gradient in x, times `inverse`."""
    posterior = Posterior(grid, x, device, fast)
    models = len(posterior.t)
    in_t, in_weights = on_device(inverse, device).tensor_split([models], dim=1)
    parameters = on_device(np.stack([grid.delta, grid.a]), device)
    at_nodes = torch.cat([parameters, in_weights @ (posterior.margins - posterior.weights).T])
    at_nodes = at_nodes.to(posterior.dtype)

    def fit(block: ResponseBlock, state: State) -> InstanceFit:
        result = in_t.new_empty(2 + models, block.scores.shape[1])
        for chunk in posterior.chunks(block):
            means = (at_nodes @ chunk.mass.T) / chunk.total.T
            means[2:].addmm_(in_t, posterior.gradients(chunk))
            result[:, chunk.columns] = means
        return InstanceFit(result[0].logit_(), result[1], result[2:])

    return fit
