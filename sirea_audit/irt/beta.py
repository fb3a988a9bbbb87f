"""The `beta` likelihood: SIReA Eq. 6 exactly, with each instance's (δ, a) integrated out over a grid.

The parameters `x` are each model's t, then the logits of the grid's weights. Both are learnt on a sample of
the instances, in this process. If the matrix is larger than the sample, passes over all of it then settle t.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.beta_grid import ABILITY_VARIANCE, Grid
from sirea_audit.irt.beta_instances import information_pass, instance_fitter, likelihood_pass, spread_pass
from sirea_audit.irt.beta_panel import Scale, fit_scale
from sirea_audit.irt.blocks import ResponseBlock, State, Step
from sirea_audit.irt.quasi_newton import maximise
from sirea_audit.irt.shards import LocalShards, Shards
from sirea_audit.irt.solution import InstanceFit, Moments, safe_logit
from sirea_audit.irt.summary import Summary
from sirea_audit.stats import Estimate, from_moments

SAMPLE_CELLS = 50_000
#: The sample is drawn from at most about this many cells.
POOL_CELLS = 1 << 21

_FEWEST_SAMPLED = 200
_LARGE_PANEL = 40
_WARM_UP_FROM = 2000
#: 2³² over the golden ratio, squared. Its multiples spread evenly, and in step with no period of the rows.
_GOLDEN = 1_640_531_527


@dataclass(frozen=True, eq=False)
class BetaSolution:
    """The maximum of the posterior.

    Attributes:
        inverse: The rows for t of the inverse information.
        unseen_variance: What the instances' influences leave out of each t's variance.
        variance_ratio: The residuals' variance over the one that Eq. 6 predicts: near 1 where it holds.
    """

    grid: Grid
    x: FloatArray
    inverse: FloatArray
    unseen_variance: FloatArray
    variance_ratio: float
    is_sampled: bool
    rounds: int
    converged: bool

    @property
    def t(self) -> FloatArray:
        return self.x[: len(self.inverse)]

    def instance_fitter(self, device: torch.device) -> Callable[[ResponseBlock, State], InstanceFit]:
        return instance_fitter(self.grid, self.x, self.inverse, device, fast=self.is_sampled)

    def intervals(self, influences: Moments, mean_errors: Moments) -> list[Estimate]:
        by_model = np.array([self.t, influences.squares, influences.cubes, self.unseen_variance]).T.tolist()
        return [
            _add_variance(from_moments(t, influences.clusters, squares, cubes), variance)
            for t, squares, cubes, variance in by_model
        ]


class _Objective:
    """The log-posterior of x. `models` are the panel's rows in the blocks."""

    def __init__(self, grid: Grid, shards: Shards, models: tuple[int, ...], *, fast: bool) -> None:
        self._shards = shards
        self._likelihood = partial(likelihood_pass, models, grid, fast=fast)
        self._information = partial(information_pass, grid)
        self._mean = np.concatenate([np.zeros(len(models)), grid.prior])
        # Dividing the prior on t among the models keeps a large panel from shrinking the scale.
        variances = [ABILITY_VARIANCE * len(models), grid.variance]
        self.precision = 1 / np.repeat(variances, [len(models), len(grid.prior)])

    def __call__(self, x: FloatArray) -> tuple[float, FloatArray]:
        [sums] = self._shards.total(partial(self._likelihood, x))
        pull = self.precision * (x - self._mean)
        return float(sums[0] - pull @ (x - self._mean) / 2), sums[1:] - pull

    def covariance(self, x: FloatArray) -> FloatArray:
        """The inverse of the information, with any direction of upward curvature turned over."""
        [information] = self._shards.total(partial(self._information, x))
        root = np.outer(self.precision, self.precision) ** 0.5
        values, vectors = np.linalg.eigh(information / root + np.eye(len(x)))
        inverse: FloatArray = (vectors / np.maximum(np.abs(values), 0.5)) @ vectors.T / root
        return inverse


def fit_beta(shards: Shards, summary: Summary) -> BetaSolution:
    models = len(summary.panel)
    sample = _sample(shards, summary)
    is_sampled = sample.shape[1] < summary.instances
    grid, x, scale = _start(sample, safe_logit(summary.panel_means), fast=is_sampled)
    blocks = LocalShards.of(sample, finer=20)
    objective = _Objective(grid, blocks, tuple(range(models)), fast=is_sampled)
    x, passes, converged = maximise(objective, objective.covariance, x, 0.5 if is_sampled else 1e-7)
    [(squares, predicted)] = blocks.total(partial(spread_pass, grid, x))
    inverse = objective.covariance(x)
    if is_sampled:
        # The weights stay as the sample has them, so their error is one that more instances do not lessen.
        given_weights = np.zeros_like(inverse)
        given_weights[:models, :models] = np.linalg.inv(np.linalg.inv(inverse)[:models, :models])
        unseen_variance = (inverse - given_weights).diagonal()[:models].clip(0)
        inverse = given_weights * sample.shape[1] / summary.instances
        everywhere = _Objective(grid, shards, summary.panel, fast=True)
        x, passes, is_stationary = maximise(everywhere, lambda _: inverse, x, 0.5)
        converged = converged and is_stationary
    else:
        unseen_variance = inverse[:models] ** 2 @ objective.precision

    if scale is not None:
        x[:models] = scale.impose(x[:models])
        unseen_variance += scale.variance
    unseen_variance += (grid.scale_error(x[models:]) * x[:models]) ** 2
    ratio = float(squares / predicted)
    return BetaSolution(grid, x, inverse[:models], unseen_variance, ratio, is_sampled, passes, converged)


def _start(sample: FloatArray, anchors: FloatArray, *, fast: bool) -> tuple[Grid, FloatArray, Scale | None]:
    """The grid, the x to climb from, and for a large panel the scale that it must end on."""
    models, instances = sample.shape
    grid = Grid.for_models(models)
    # A mean over curves is flatter than the curves, so logit(mean STS) is spread out.
    t = (2 * anchors - anchors.mean()).clip(-3, 3)
    scale = None
    if models > _LARGE_PANEL and np.ptp(t) > 0.02:
        scale = fit_scale(sample, t)
        t = scale.t.clip(-6, 6)
    x = np.concatenate([t, grid.prior])
    if instances > _WARM_UP_FROM:
        fifth = _Objective(grid, LocalShards.of(sample[:, 2::5]), tuple(range(models)), fast=fast)
        x = maximise(fifth, fifth.covariance, x, 1).x
        grid, logits = grid.fitted(x[models:])
        x = np.concatenate([x[:models], logits])
    return grid, x, scale


def _sample(shards: Shards, summary: Summary) -> FloatArray:
    """The panel's scores on instances at even ranks of their total, so that their order hardly matters."""
    models = len(summary.panel)
    size = max(_FEWEST_SAMPLED, SAMPLE_CELLS // models)
    share = max(size, POOL_CELLS // models) / summary.instances
    parts = shards.collect(partial(_pool_pass, summary.panel, share), lambda output: output.tensors[0].cpu())
    pool = torch.cat(list(parts), dim=1).numpy()
    size = min(size, pool.shape[1])
    ranks = ((np.arange(size) + 0.5) * pool.shape[1] / size).astype(int)
    return pool[:, np.argsort(np.nansum(pool, axis=0))[ranks]]


def _pool_pass(models: tuple[int, ...], share: float, device: torch.device) -> Step:
    """The scores of this share of the instances, NaN where missing. Their row numbers alone choose them."""

    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        block = block.of_models(models)
        if share < 1:
            draws = block.row_numbers() % 2**32 * _GOLDEN % 2**32
            block = block.columns(draws < int(share * 2**32))
        return (), (block.scores if block.present is None else block.scores / block.present,)

    return step


def _add_variance(value: Estimate, variance: float) -> Estimate:
    if value.lower is None or value.upper is None:
        return value
    extra = 1.96 * np.sqrt(variance)
    below, above = np.hypot([value.estimate - value.lower, value.upper - value.estimate], extra).tolist()
    return Estimate(value.estimate, value.estimate - below, value.estimate + above)
