"""The `beta` likelihood's work on a block: each instance's posterior over the grid.

The parameters `x` are each model's t, then the logits of the grid's weights.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.beta_grid import EPSILON, Grid
from sirea_audit.irt.shards import Block, Step, cells_at_once, on_device


class Chunk(NamedTuple):
    """Instances of a block. Their posterior is `mass / total`, as instances × nodes."""

    columns: Tensor
    features: Tensor
    mass: Tensor
    total: Tensor
    log_likelihood: Tensor


def _sort(block: Block) -> tuple[Tensor, Tensor]:
    """The instances whose responses are all present and uncensored, and the others."""
    inside = ((block.scores > EPSILON) & (block.scores < 1 - EPSILON)).all(0)
    return inside.nonzero()[:, 0], inside.logical_not().nonzero()[:, 0]


def _features(block: Block, columns: Tensor, plain: bool) -> Tensor:
    """A row of ones, then the features in the table's order. Plain instances need only the first two."""
    p = block.scores[:, columns]
    ones = torch.ones_like(p[:1])
    if plain:
        return torch.cat([ones, p.log(), p.neg().log1p_()])
    low, high = p <= EPSILON, p >= 1 - EPSILON
    inside = ~(low | high)
    if block.present is not None:
        low &= block.present[:, columns] > 0
    logs = [torch.where(inside, log, 0) for log in (p.log(), p.neg().log1p_())]
    return torch.cat([ones, *logs, inside, low, high])


class Posterior:
    """With `fast`, the masses are float32. Their logs, which are differences of huge terms, never are."""

    def __init__(self, grid: Grid, x: FloatArray, device: torch.device, fast: bool = False) -> None:
        self.dtype = torch.float32 if fast else torch.float64
        # Above the slow subnormal numbers. The information multiplies it by squared slopes of 1e30.
        self._floor = -90 if fast else -300
        models = len(x) - len(grid.prior)
        self.t = x[:models]
        self._cells = cells_at_once(device) // 4
        self.weights = on_device(np.exp(grid.log_weights(x[models:])), device)
        self.margins = on_device(grid.margins, device)
        table, self.slope = (on_device(values, device) for values in grid.tables(self.t))
        self._narrow_slope = self.slope.to(self.dtype)
        prior = (self.margins @ self.weights.log())[None]
        # In bits, because exp2 is faster than exp.
        self._tables = (
            torch.cat([prior + table[2].sum(0), *table[:2]]) / math.log(2),
            torch.cat([prior, *table]) / math.log(2),
        )

    def chunks(self, block: Block, sorted_columns: tuple[Tensor, Tensor], spare: int = 1) -> Iterator[Chunk]:
        """`spare` makes the chunks that many times smaller, for a caller that needs the memory."""
        size = max(16, self._cells // len(self.margins) // spare)
        for plain, columns, table in zip((True, False), sorted_columns, self._tables, strict=True):
            if len(columns) == 0:
                continue
            features = _features(block, columns, plain).T.contiguous()
            for part, rows in zip(torch.split(columns, size), torch.split(features, size), strict=True):
                logs = rows @ table
                peak = logs.amax(1, keepdim=True)
                mass = logs.sub_(peak).to(self.dtype).clamp_(min=self._floor).exp2_()
                total = mass.sum(1, keepdim=True).double()
                yield Chunk(part, rows, mass, total, total.log().add_(peak, alpha=math.log(2)))

    def by_kind(self, features: Tensor) -> Tensor:
        """Rows of features as kinds × models × columns: a plain instance is inside for every model."""
        kinds = features[1:].reshape(-1, len(self.t), features.shape[1])
        return kinds if len(kinds) > 2 else torch.cat([kinds, features[:1].expand_as(kinds[0])[None]])

    def contract(self, expected: Tensor, table: Tensor) -> Tensor:
        """Features × nodes of posterior-weighted sums, against a table, as models × nodes."""
        kinds = self.by_kind(expected)
        return (kinds * table[: len(kinds)]).sum(0)

    def gradients(self, chunk: Chunk) -> Tensor:
        """Each instance's gradient in t, as models × instances."""
        kinds = self.by_kind(chunk.features.T)
        return (kinds * (self._narrow_slope[: len(kinds)] @ chunk.mass.T)).sum(0).div_(chunk.total.T)


def likelihood_pass(grid: Grid, x: FloatArray, device: torch.device, *, fast: bool = False) -> Step:
    """The marginal log-likelihood, then its gradient in x."""
    posterior = Posterior(grid, x, device, fast)

    def step(block: Block, state: Any) -> tuple[Any, Tensor]:
        state = state or _sort(block)
        expected: dict[int, Tensor] = {}
        values = []
        for chunk in posterior.chunks(block, state):
            sums = ((chunk.features / chunk.total).T.contiguous().to(posterior.dtype) @ chunk.mass).double()
            expected[len(sums)] = sums.add_(expected.get(len(sums), 0))
            values.append(chunk.log_likelihood)
        in_t = torch.stack([posterior.contract(sums, posterior.slope).sum(1) for sums in expected.values()])
        counts = torch.stack([sums[0] for sums in expected.values()]).sum(0)
        in_weights = counts @ posterior.margins - block.scores.shape[1] * posterior.weights
        return state, torch.cat([torch.cat(values).sum(0), in_t.sum(0), in_weights])

    return step


def information_pass(grid: Grid, x: FloatArray, device: torch.device) -> Step:
    """Minus the Hessian of the marginal log-likelihood, by Louis's (1982) identity."""
    posterior = Posterior(grid, x, device)
    bend = (on_device(grid.tables(posterior.t + 1e-4)[1], device) - posterior.slope) / 1e-4
    margins, models = posterior.margins, len(posterior.t)
    weights, split = posterior.weights, grid.difficulties
    multinomial = weights.diag() - weights.outer(weights)
    multinomial[:split, split:] = multinomial[split:, :split] = 0

    def step(block: Block, state: Any) -> tuple[Any, Tensor]:
        state = state or _sort(block)
        information = margins.new_zeros(len(x), len(x))
        information[models:, models:] = multinomial * block.scores.shape[1]
        joint = margins.new_zeros(models, len(margins))
        counts = margins.new_zeros(len(margins))
        for chunk in posterior.chunks(block, state, spare=max(1, models // 4)):
            probability = chunk.mass / chunk.total
            expected = chunk.features.T @ probability
            counts += expected[0]
            joint += posterior.contract(expected, posterior.slope)
            information.diagonal()[:models] -= posterior.contract(expected, bend).sum(1)
            kinds = posterior.by_kind(chunk.features.T)
            complete = kinds.permute(1, 2, 0) @ posterior.slope[: len(kinds)].transpose(0, 1)
            complete = complete.mul_(probability.sqrt_()).flatten(1)
            information[:models, :models] -= complete @ complete.T
            means = torch.cat([posterior.gradients(chunk), (chunk.mass @ margins / chunk.total).T])
            information += means @ means.T
        information[:models, models:] -= joint @ margins
        information[models:, :models] -= (joint @ margins).T
        information[models:, models:] -= (margins.T * counts) @ margins
        return state, information

    return step


def spread_pass(grid: Grid, x: FloatArray, device: torch.device) -> Step:
    """The squared residuals, and the variance that Eq. 6 predicts for them, under the posterior."""
    posterior = Posterior(grid, x, device)
    alpha, beta = (on_device(shape, device) for shape in grid.shapes(posterior.t))
    mean = alpha / (alpha + beta)
    moments = torch.stack([mean, mean**2, mean * (1 - mean) / (alpha + beta + 1)])

    def step(block: Block, state: Any) -> tuple[Any, Tensor]:
        state = state or _sort(block)
        sums = moments.new_zeros(2)
        for chunk in posterior.chunks(block, state):
            first, second, variance = moments @ (chunk.mass / chunk.total).T
            p = block.scores[:, chunk.columns]
            cells = torch.stack([p * (p - 2 * first) + second, variance])
            sums += (cells if block.present is None else cells * block.present[:, chunk.columns]).sum((1, 2))
        return state, sums

    return step


def last_pass(grid: Grid, x: FloatArray, inverse: FloatArray, device: torch.device, *, fast: bool) -> Step:
    """For each instance: the posterior means of δ and a, then its influence on each model's t."""
    posterior = Posterior(grid, x, device, fast)
    models = len(posterior.t)
    in_t, in_weights = on_device(inverse, device).tensor_split([models], dim=1)
    nodes = on_device(np.stack([grid.delta, grid.a]), device)
    nodes = torch.cat([nodes, in_weights @ (posterior.margins - posterior.weights).T]).to(posterior.dtype)

    def step(block: Block, state: Any) -> tuple[None, Tensor]:
        result = in_t.new_empty(2 + models, block.scores.shape[1])
        for chunk in posterior.chunks(block, state or _sort(block)):
            means = (nodes @ chunk.mass.T) / chunk.total.T
            means[2:].addmm_(in_t, posterior.gradients(chunk))
            result[:, chunk.columns] = means
        return None, result

    return step
