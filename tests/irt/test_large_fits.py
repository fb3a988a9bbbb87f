"""The short cuts of a large `icc` fit, and the scale of a large `beta` one."""

import numpy as np
import pytest
from scipy import special, stats

from sirea_audit.irt import beta_panel, fit_irt, simulate, summary
from sirea_audit.irt.beta_grid import EPSILON, Grid


@pytest.mark.parametrize("kind", ["draws", "holes", "near one", "all but one"])
def test_the_short_cuts_leave_the_estimates_as_they_were(monkeypatch, kind):
    rng, matrix = (
        np.random.default_rng(0),
        simulate(models=5, instances=4000, draws=True).responses.to_numpy(),
    )
    if kind == "holes":
        matrix = np.where(rng.random(matrix.shape) < 0.3, np.nan, matrix)
    elif kind != "draws":
        matrix = 1 - rng.beta(1, [10, 20, 30, 40, 60], matrix.shape) * (1 if kind == "near one" else 1e-4)
    plain = fit_irt(matrix)
    monkeypatch.setattr(summary, "LARGE", 1)
    quick = fit_irt(matrix)
    assert quick.converged
    assert quick.diagnostics["rounds"] <= plain.diagnostics["rounds"] - 2 * (kind == "draws")
    assert quick.to_frame().iloc[:, 1:].to_numpy() == pytest.approx(plain.to_frame().iloc[:, 1:], abs=2e-5)
    for name in ("difficulty", "discrimination", "expected_sts"):
        assert (getattr(quick, name) - getattr(plain, name)).abs().quantile(0.999) < 1e-3


def test_a_free_panels_likelihood_and_gradient_are_scipys():
    p = np.random.default_rng(0).uniform(0.01, 0.99, (3, 4))
    p[0, :3], p[1, 1:] = [0, 1, np.nan], [1e-9, 1, 0]

    def reference(x):
        theta, delta, a = special.expit(x[:3, None]), special.expit(x[3:7]), x[7:]
        alpha, beta = (theta / delta) ** a, ((1 - theta) / (1 - delta)) ** a
        tails = [stats.beta.logcdf(EPSILON, alpha, beta), stats.beta.logcdf(EPSILON, beta, alpha)]
        cases = [np.isnan(p), p <= EPSILON, p >= 1 - EPSILON]
        return np.select(cases, [0, *tails], stats.beta.logpdf(p, alpha, beta)).sum()

    x = np.random.default_rng(1).normal(size=11)
    found = beta_panel._likelihood(p, x[:3], x[3:].reshape(2, 4).T)
    slopes = [(reference(x + step) - reference(x - step)) / 2e-5 for step in 1e-5 * np.eye(11)]
    assert found.value == pytest.approx(reference(x))
    assert [*found.gradient[0].sum(1), *found.gradient[1:].sum(1).ravel()] == pytest.approx(slopes, abs=1e-5)


@pytest.mark.parametrize("stretch", [0.5, 1.5])
def test_a_large_panel_finds_its_scale_from_a_wrong_one(stretch):
    simulation = simulate(models=200, instances=100, draws=True)
    truth = special.logit(simulation.ability)
    found = beta_panel.fit_scale(simulation.responses.to_numpy().T, stretch * truth)
    assert np.polyfit(truth, found.t, 1)[0] == pytest.approx(1, abs=0.15)


def test_a_fitted_grid_spans_the_weights_and_one_node_more():
    grid = Grid.for_models(5)
    used = np.concatenate(
        [(grid.deltas > 0.2) & (grid.deltas < 0.8), (grid.slopes >= 0) & (grid.slopes <= 1)]
    )
    fitted, logits = grid.fitted(np.where(used, 0, -20))
    assert fitted.slopes[[0, -1]] == pytest.approx([-0.5, 1.5])
    assert 0.1 < fitted.deltas[0] < 0.2
    assert 0.8 < fitted.deltas[-1] < 0.9
    assert logits.shape == fitted.prior.shape
