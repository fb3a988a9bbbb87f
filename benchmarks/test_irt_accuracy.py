"""The recovery and coverage figures of docs/explanation/beta-irt.md. Run with -s to see them."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from benchmarks.irt_peers import beta4_design, fit_birt
from sirea_audit import assert_recovery, fit_irt, recover, simulate
from sirea_audit.irt.recovery import PARAMETERS

RECOVERY = {
    "icc-expected-20x50": {"ability": 0.99, "difficulty": 0.96, "discrimination": 0.99},
    "icc-draws-20x50": {"ability": 0.96, "difficulty": 0.65, "discrimination": 0.88},
    "beta-draws-20x50": {"ability": 0.98, "difficulty": 0.85, "discrimination": 0.95, "ability_rmse": 0.06},
    "icc-draws-5x20000": {"ability": 0.96},
    "beta-draws-5x20000": {"ability": 0.98, "ability_rmse": 0.025},
}


def report(benchmark, **figures):
    benchmark.group = "Beta-IRT accuracy"
    benchmark.extra_info.update({name: round(float(value), 4) for name, value in figures.items()})
    print(f"\n{benchmark.name}: {benchmark.extra_info}")


@pytest.mark.parametrize("design", RECOVERY)
def test_recovery_over_forty_seeds(benchmark, design):
    likelihood, kind, size = design.split("-")
    models, instances = map(int, size.split("x"))
    replicates = [
        simulate(models=models, instances=instances, draws=kind == "draws", seed=n) for n in range(40)
    ]
    recovery = benchmark.pedantic(recover, (replicates,), {"likelihood": likelihood})
    report(benchmark, **recovery.correlation, ability_rmse=recovery.ability_rmse)
    assert_recovery(recovery, **RECOVERY[design])


@pytest.mark.parametrize(("estimator", "seeds"), [("icc", 500), ("birt-gd", 12)])
def test_recovery_in_the_design_of_the_beta4_paper(benchmark, tmp_path, estimator, seeds):
    """Nothing is linked to the truth. The floors are the best correlations reported for birt-gd."""
    program = os.environ.get("SIREA_BIRT_PYTHON")
    if estimator == "birt-gd" and not program:
        pytest.skip("set SIREA_BIRT_PYTHON to a Python that has birt-gd")

    def replicate(seed):
        responses, *truth = beta4_design(seed)
        fit = fit_irt(responses) if estimator == "icc" else fit_birt(program, responses, tmp_path)
        pairs = zip(PARAMETERS, truth, strict=True)
        return {name: np.corrcoef(getattr(fit, name), true)[0, 1] for name, true in pairs}

    table = benchmark.pedantic(lambda: pd.DataFrame(map(replicate, range(seeds))))
    report(benchmark, **table.mean(), **table.sem().add_suffix("_error"))
    if estimator == "icc":
        assert (table.mean() - 2 * table.sem() > [0.992, 0.972, 0.956]).all()


def correlated(rng, levels, users, each):
    """Logit-normal scores of variance 1, half of it from the user and half shared among the models."""
    index = pd.MultiIndex.from_product([range(users), range(each)], names=["user_id", "item_id"])
    logits = sum(
        rng.normal(0, 0.5, (users, width)).repeat(each, 0) + rng.normal(0, 0.5, (len(index), width))
        for width in (1, len(levels))
    )
    return pd.DataFrame(special.expit(levels + logits), index)


def test_coverage_of_the_calibrated_ability(benchmark):
    levels = np.array([2.0, 2.5, 3.0, 3.5, 2.2])
    truth = stats.norm(levels[-1]).expect(special.expit, lb=-10, ub=14)

    def replicate(seed):
        rng = np.random.default_rng(seed)
        matrix = correlated(rng, levels, users=200, each=10)
        calibration, new = fit_irt(matrix[[0, 1, 2, 3]]).calibration, matrix[4]
        parts = {"whole": new, "tenth_of_rows": new.sample(200, random_state=rng), "thirty_users": new[:300]}
        values = {name: calibration.score(part)["4"] for name, part in parts.items()}
        values["unclustered"] = fit_irt(new.to_numpy()).calibrated_ability["model_0"]
        return {name: value.lower <= truth <= value.upper for name, value in values.items()}

    coverage = benchmark.pedantic(lambda: pd.DataFrame(map(replicate, range(500))).mean())
    report(benchmark, **coverage)
    assert coverage.drop("unclustered").min() >= 0.95


@pytest.mark.parametrize(("models", "instances", "seeds"), [(20, 50, 20), (5, 20_000, 40), (300, 50, 10)])
def test_coverage_of_the_beta_ability(benchmark, models, instances, seeds):
    def replicate(seed):
        simulation = simulate(models=models, instances=instances, draws=True, seed=seed)
        table = fit_irt(simulation.responses, likelihood="beta").to_frame()
        covers = (table["lower"] <= simulation.ability) & (simulation.ability <= table["upper"])
        return covers, table["upper"] - table["lower"]

    coverage, width = benchmark.pedantic(lambda: np.mean([replicate(n) for n in range(seeds)], axis=(0, 2)))
    report(benchmark, coverage=coverage, width=width)
    assert coverage >= 0.9


def test_distance_from_mean_sts_on_extreme_panels(benchmark):
    """The largest distance from the model's mean STS on all 2,000 instances, by the share scored."""

    def replicate(seed):
        rng = np.random.default_rng(seed)
        means = np.array([0.999, rng.choice([0.999, 0.5, 0.05]), 0.5, rng.choice([0.5, 0.8, 0.95, 0.99])])
        matrix = pd.DataFrame(rng.beta(10 * means, 10 * (1 - means), (2000, 4)))
        calibration, new = fit_irt(matrix[[0, 1, 2]]).calibration, matrix[3]
        found = {"whole": calibration.score(new)["3"].estimate, "raw_tenth": new[:200].mean()}
        found["tenth"] = calibration.score(new[:200])["3"].estimate
        return {name: abs(value - new.mean()) for name, value in found.items()}

    distance = benchmark.pedantic(lambda: pd.DataFrame(map(replicate, range(100))).max())
    report(benchmark, **distance)
    assert distance["whole"] < 1e-12
