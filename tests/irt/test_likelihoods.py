"""The hand-written derivatives and tables, against SciPy and autograd."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import optimize, special, stats

from sirea_audit.irt import fit_irt, simulate
from sirea_audit.irt.beta_grid import EPSILON, Grid
from sirea_audit.irt.beta_instances import information_pass, likelihood_pass
from sirea_audit.irt.blocks import ResponseBlock
from sirea_audit.irt.icc_instances import Panel
from sirea_audit.irt.shards import LocalShards

GRID = Grid.for_models(3)


def likelihood(values, grid, x):
    """The log-likelihood, then its gradient."""
    return LocalShards.of(values).total(partial(likelihood_pass, tuple(range(len(values))), grid, x))[0]


def information(values, grid, x):
    return LocalShards.of(values).total(partial(information_pass, grid, x))[0]


def parameters(seed):
    return np.random.default_rng(seed).normal(size=3 + len(GRID.prior))


def scores(seed, *, awkward):
    values = np.random.default_rng(seed).uniform(0.01, 0.99, (3, 12))
    if awkward:
        values[0, :4], values[1, 2:6] = [0, 1, np.nan, 1e-9], [1, 0, np.nan, 1 - 1e-9]
    return values


def scipy_log_likelihood(values, x):
    theta, p = special.expit(x[:3])[:, None, None], values[:, :, None]
    alpha, beta = (theta / GRID.delta) ** GRID.a, ((1 - theta) / (1 - GRID.delta)) ** GRID.a
    with np.errstate(divide="ignore"):
        tails = [stats.beta.logcdf(EPSILON, alpha, beta), stats.beta.logcdf(EPSILON, beta, alpha)]
    cases = [np.isnan(p), p <= EPSILON, p >= 1 - EPSILON]
    cells = np.select(cases, [0, *tails], stats.beta.logpdf(p, alpha, beta))
    weights = np.outer(*map(special.softmax, np.split(x[3:], [GRID.difficulties]))).ravel()
    return special.logsumexp(cells.sum(0), b=weights, axis=1).sum()


def torch_log_likelihood(values, x):
    delta, a, theta = torch.tensor(GRID.delta), torch.tensor(GRID.a), x[:3].sigmoid()[:, None, None]
    law = torch.distributions.Beta((theta / delta) ** a, ((1 - theta) / (1 - delta)) ** a)
    across, along = (half.log_softmax(0) for half in x[3:].tensor_split([GRID.difficulties]))
    cells = law.log_prob(torch.tensor(values)[:, :, None])
    return (cells.sum(0) + (across[:, None] + along).ravel()).logsumexp(1).sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_marginal_likelihood_is_scipys_with_censored_and_missing_cells(seed):
    values, x = scores(seed, awkward=True), parameters(seed)
    found = likelihood(values, GRID, x)
    reference = partial(scipy_log_likelihood, values)
    assert found[0] == pytest.approx(reference(x), abs=1e-6)
    slopes = [(reference(x + step) - reference(x - step)) / 2e-4 for step in 1e-4 * np.eye(len(x))[:6]]
    assert found[1:7] == pytest.approx(slopes, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_beta_gradient_and_information_are_autograds(seed):
    values, x = scores(seed, awkward=False), parameters(seed)
    reference = partial(torch_log_likelihood, values)
    gradient = torch.autograd.functional.jacobian(reference, torch.tensor(x)).numpy()
    hessian = torch.autograd.functional.hessian(reference, torch.tensor(x)).numpy()
    assert likelihood(values, GRID, x)[1:] == pytest.approx(gradient, abs=1e-7)
    assert information(values, GRID, x) == pytest.approx(-hessian, abs=1e-2)


def test_the_icc_gradient_and_hessian_are_autograds():
    values, t = scores(0, awkward=True)[:, 2:3], np.array([-1.0, 0.5, 2.0])
    seen = ~np.isnan(values[:, 0])

    def loss(point):
        logits = point[0] + point[1] * torch.tensor(t - t.mean())[seen]
        entropy = torch.nn.functional.binary_cross_entropy_with_logits
        return entropy(logits, torch.tensor(values[seen, 0]), reduction="sum") + 0.3 * (point[1] - 1) ** 2 / 2

    point = torch.tensor([0.4, -0.7], dtype=torch.float64)
    panel, (b, a) = Panel(t, 0.3, torch.device("cpu")), point[:, None]
    found = torch.cat(
        panel.quadratic(*panel.residuals(ResponseBlock.of(torch.tensor(values)), b, a), a)
    ).numpy()
    assert found[:2] == pytest.approx(-torch.autograd.functional.jacobian(loss, point).numpy())
    assert found[2:] == pytest.approx(
        torch.autograd.functional.hessian(loss, point).numpy().ravel()[[0, 1, 3]]
    )


@pytest.mark.parametrize("kind", ["draws", "near one"])
def test_each_instance_is_at_the_minimum_that_scipy_finds(kind):
    if kind == "draws":
        matrix = simulate(models=8, instances=40, draws=True).responses.to_numpy()
    else:
        matrix = np.random.default_rng(0).beta([10, 20, 30, 40, 60], 1, (40, 5)).round(2)
    fit = fit_irt(matrix)
    t, dispersion = special.logit(fit.ability.to_numpy()), fit.diagnostics["dispersion"]
    stretch = fit.diagnostics["stretch"]

    def loss(point, row):
        d, a = point
        entropy = np.sum(np.logaddexp(0, a * (t - d)) - row * a * (t - d))
        # The priors hold on the pinned scale.
        pinned_d = t.mean() + (d - t.mean()) / stretch
        return entropy / dispersion + (a * stretch - 1) ** 2 / 2 + (pinned_d / 1.8) ** 2 / 2

    for row, *found in zip(matrix, special.logit(fit.difficulty), fit.discrimination, strict=True):
        best = min(optimize.minimize(loss, [0, slope], args=(row,)).fun for slope in (-1, 1))
        assert loss(found, row) <= best + 0.01


def test_the_information_holds_on_the_fine_grid_whose_corner_nodes_have_huge_slopes():
    simulation = simulate(models=12, instances=10, draws=True)
    values = simulation.responses.to_numpy().T
    grid = Grid.for_models(12)
    x = np.concatenate([special.logit(simulation.ability), grid.prior])
    step = 1e-5 * np.eye(len(x))[0]
    above, below = (likelihood(values, grid, point)[1:] for point in (x + step, x - step))
    assert information(values, grid, x)[0] == pytest.approx((below - above) / 2e-5, abs=1e-2)
