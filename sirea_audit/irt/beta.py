"""The `beta` likelihood: SIReA Eq. 6 exactly, with each instance's (δ, a) integrated out."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.irt.beta_grid import ABILITY_VARIANCE, Grid
from sirea_audit.irt.beta_instances import information_pass, last_pass, likelihood_pass, spread_pass
from sirea_audit.irt.beta_panel import fit_scale
from sirea_audit.irt.quasi_newton import maximise
from sirea_audit.irt.shards import LocalShards, Shards
from sirea_audit.irt.solution import Solution, clustered_interval, safe_logit
from sirea_audit.stats import Estimate

SAMPLE_CELLS = 50_000

_LARGE_PANEL = 40
_WARM_UP_FROM = 2000


@dataclass(frozen=True, eq=False)
class BetaSolution(Solution):
    """`variance_ratio` is the residuals' variance over the one Eq. 6 predicts: near 1 where it holds."""

    variance_ratio: float


class _Objective:
    """The log-posterior of x: each model's t, then the logits of the grid's weights."""

    def __init__(self, grid: Grid, models: int, shards: Shards, *, fast: bool) -> None:
        self.grid, self.shards, self.fast, prior = grid, shards, fast, grid.prior
        self.mean = np.concatenate([np.zeros(models), prior])
        # Dividing the prior on t among the models keeps a large panel from shrinking the scale.
        self.precision = 1 / np.repeat([ABILITY_VARIANCE * models, grid.variance], [models, len(prior)])

    def __call__(self, x: FloatArray) -> tuple[float, FloatArray]:
        sums = self.shards.total(partial(likelihood_pass, self.grid, x, fast=self.fast))
        pull = self.precision * (x - self.mean)
        return float(sums[0] - pull @ (x - self.mean) / 2), sums[1:] - pull

    def covariance(self, x: FloatArray) -> FloatArray:
        """The inverse of the information, with any direction of upward curvature turned over."""
        root = np.outer(self.precision, self.precision) ** 0.5
        information = self.shards.total(partial(information_pass, self.grid, x))
        values, vectors = np.linalg.eigh(information / root + np.eye(len(x)))
        inverse: FloatArray = (vectors / np.maximum(np.abs(values), 0.5)) @ vectors.T / root
        return inverse


def fit_beta(scores: FloatArray, users: IntArray | None, shards: Shards, device: str) -> BetaSolution:
    """A large matrix's grid weights are learnt on a sample here; passes over `shards` then settle t."""
    models, instances = scores.shape
    chosen = _sample(scores)
    whole = len(chosen) == instances
    grid, blocks = Grid.for_models(models), LocalShards(scores[:, chosen], device, finer=20)
    sample = _Objective(grid, models, blocks, fast=not whole)
    anchors = safe_logit(np.nanmean(scores, axis=1))
    # A mean over curves is flatter than the curves, so logit(mean STS) is spread out.
    x = np.concatenate([(2 * anchors - anchors.mean()).clip(-3, 3), grid.prior])
    scale = None
    if models > _LARGE_PANEL and np.ptp(x[:models]) > 0.02:
        scale = fit_scale(scores[:, chosen], x[:models])
        x[:models] = scale.t.clip(-6, 6)
    if len(chosen) > _WARM_UP_FROM:
        few = _Objective(grid, models, LocalShards(scores[:, chosen[2::5]], device), fast=not whole)
        x = maximise(few, few.covariance, x, 1).x
        grid, logits = grid.fitted(x[models:])
        sample, x = _Objective(grid, models, blocks, fast=not whole), np.concatenate([x[:models], logits])
    x, passes, converged = maximise(sample, sample.covariance, x, 1e-7 if whole else 0.5)
    squares, predicted = sample.shards.total(partial(spread_pass, grid, x))
    inverse = sample.covariance(x)
    if whole:
        unseen_variance = inverse[:models] ** 2 @ sample.precision
    else:
        given_weights = np.zeros_like(inverse)
        given_weights[:models, :models] = np.linalg.inv(np.linalg.inv(inverse)[:models, :models])
        unseen_variance = (inverse - given_weights).diagonal()[:models].clip(0)
        inverse = given_weights * len(chosen) / instances
        x, passes, stationary = maximise(
            _Objective(grid, models, shards, fast=True), lambda _: inverse, x, 0.5
        )
        converged &= stationary

    if scale is not None:
        x[:models], unseen_variance = scale.impose(x[:models]), unseen_variance + scale.variance
    result = shards.gather(partial(last_pass, grid, x, inverse[:models], fast=not whole))
    unseen_variance += (grid.scale_error(x[models:]) * x[:models]) ** 2
    intervals = [
        _add_variance(clustered_interval(t, users, influences), variance)
        for t, influences, variance in zip(x[:models].tolist(), result[2:], unseen_variance, strict=True)
    ]
    ratio = float(squares / predicted)
    d, a = special.logit(result[0]), result[1].copy()
    return BetaSolution(x[:models], lambda: intervals, d, a, passes, converged, ratio)


def _sample(scores: FloatArray) -> IntArray:
    """Instances at even ranks of their total score, so that the order of the rows does not matter."""
    models, instances = scores.shape
    size = min(max(200, SAMPLE_CELLS // models), instances)
    ranks = ((np.arange(size) + 0.5) * instances / size).astype(int)
    chosen: IntArray = np.argsort(np.nansum(scores, axis=0))[ranks]
    return chosen


def _add_variance(value: Estimate, variance: float) -> Estimate:
    if value.lower is None or value.upper is None:
        return value
    extra = 1.96 * np.sqrt(variance)
    below, above = np.hypot([value.estimate - value.lower, value.upper - value.estimate], extra).tolist()
    return Estimate(value.estimate, value.estimate - below, value.estimate + above)
