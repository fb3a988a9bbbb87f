"""The estimator finds the parameters of simulated matrices: the paper's size, and a real audit's."""

import pytest

from sirea_audit import assert_recovery, recover, simulate

DESIGNS = {
    "icc-expected-20x50": ("icc", False, 20, 50, 40, (0.99, 0.96, 0.99, None)),
    "icc-draws-20x50": ("icc", True, 20, 50, 40, (0.96, 0.65, 0.88, None)),
    "icc-draws-5x20000": ("icc", True, 5, 20_000, 1, (0.96, None, None, None)),
    "beta-draws-5x20000": ("beta", True, 5, 20_000, 1, (0.98, None, None, 0.025)),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_parameters_are_recovered(sirea, design):
    likelihood, draws, models, instances, seeds, (ability, difficulty, discrimination, rmse) = DESIGNS[design]
    replicates = [simulate(models=models, instances=instances, draws=draws, seed=n) for n in range(seeds)]
    recovery = recover(
        replicates, likelihood=likelihood, device=sirea.device, scheduler=sirea.scheduler, cache=sirea.cache
    )
    sirea.record(recovery)
    assert_recovery(
        recovery, ability=ability, difficulty=difficulty, discrimination=discrimination, ability_rmse=rmse
    )
