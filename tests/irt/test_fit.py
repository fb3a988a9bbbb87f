import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special

from benchmarks.irt_peers import beta4_design
from sirea_audit.errors import InputError
from sirea_audit.irt import blocks, fit_irt, icc, quasi_newton, simulate
from sirea_audit.stats import clustered_mean

STS = Path(__file__).parents[3] / "shared" / "data" / "sts"
both = pytest.mark.parametrize("likelihood", ["icc", "beta"])


@pytest.fixture(scope="module")
def responses():
    return simulate(models=4, instances=60, draws=True).responses


@both
def test_responses_at_the_bounds_give_a_finite_fit(likelihood):
    fit = fit_irt([[1, 1], [1, 0], [1, 0.9]], likelihood=likelihood)
    assert fit.converged
    assert np.isfinite([fit.difficulty, fit.discrimination, fit.expected_sts]).all()
    assert fit.diagnostics["share_at_bounds"] == pytest.approx(5 / 6)
    assert fit.ability["model_0"] == fit.calibrated_ability["model_0"].estimate == 1
    assert fit.calibrated_ability["model_1"].estimate == pytest.approx(1.9 / 3)


@pytest.mark.parametrize("models", [1, 2])
def test_one_or_two_models_have_their_mean_as_ability(responses, models):
    part = responses.iloc[:, :models]
    assert fit_irt(part).ability.to_numpy() == pytest.approx(part.mean().to_numpy())


@pytest.mark.parametrize(("likelihood", "models"), [("icc", 300), ("beta", 100)])
def test_a_large_panel_is_put_in_order(likelihood, models):
    simulation = simulate(models=models, instances=50, draws=True)
    fit = fit_irt(simulation.responses, likelihood=likelihood)
    assert fit.converged
    assert np.corrcoef(fit.ability, simulation.ability)[0, 1] > 0.95


@both
def test_missing_responses_are_counted_and_leave_the_abilities_alone(likelihood):
    whole = simulate(models=5, instances=1500, draws=True).responses
    holes = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.2)
    holes.iloc[0] = np.nan
    fit = fit_irt(holes, likelihood=likelihood)
    assert fit.diagnostics["missing_cells"] == holes.isna().to_numpy().sum()
    assert fit.diagnostics["empty_instances"] == holes.isna().all(axis=1).sum()
    assert "missing" in fit.warnings[0]
    expected = fit_irt(whole, likelihood=likelihood).ability.to_numpy()
    assert fit.ability.to_numpy() == pytest.approx(expected, abs=0.05)


def test_an_instance_that_better_models_fail_has_negative_discrimination():
    t = np.linspace(-1, 2, 8)
    slopes = np.array([-1.0, *np.ones(30)])
    fit = fit_irt(special.expit(slopes[:, None] * t))
    assert np.array_equal(np.sign(fit.discrimination), slopes)


def test_curves_are_the_mean_of_equation_six(responses):
    fit = fit_irt(responses)
    theta, delta, a = 0.7, fit.difficulty[3], fit.discrimination[3]
    alpha, beta = (theta / delta) ** a, ((1 - theta) / (1 - delta)) ** a
    assert fit.curves([3], abilities=[theta]).loc[theta, 3] == pytest.approx(alpha / (alpha + beta))
    typical = special.expit(special.logit(fit.ability).mean())
    assert fit.curves([3], abilities=[typical]).iloc[0, 0] == pytest.approx(fit.expected_sts[3])
    with pytest.raises(InputError, match="0 to 59"):
        fit.curves([60])
    with pytest.raises(InputError, match="outside"):
        fit.curves([0], abilities=[2])


@both
def test_repeating_a_users_rows_does_not_narrow_the_intervals(responses, likelihood):
    def width(fit):
        return (fit.to_frame().eval("upper - lower").mean(), fit.mean_sts["model_0"].upper)

    repeated = responses.loc[responses.index.repeat(9)]
    naive = fit_irt(repeated, likelihood=likelihood)
    clustered = fit_irt(repeated.rename_axis("user_id"), likelihood=likelihood)
    assert width(clustered)[0] > 1.5 * width(naive)[0]
    assert width(clustered)[1] == pytest.approx(width(fit_irt(responses))[1])


def test_one_user_gives_no_interval(responses):
    fit = fit_irt(responses, users=["only"] * len(responses))
    assert fit.calibrated_ability["model_0"].lower is None
    assert fit.to_frame()["lower"].isna().all()


def test_the_ability_interval_is_as_wide_as_a_bootstrap_says():
    matrix = simulate(models=5, instances=400, draws=True).responses.to_numpy()
    rng = np.random.default_rng(0)
    spread = np.std([fit_irt(rng.choice(matrix, len(matrix))).ability for _ in range(100)], axis=0)
    widths = fit_irt(matrix).to_frame().eval("upper - lower").to_numpy()
    assert widths == pytest.approx(2 * 1.96 * spread, rel=0.3)


@pytest.mark.parametrize(
    ("likelihood", "module", "limit"), [("icc", icc, "MAX_ROUNDS"), ("beta", quasi_newton, "MAX_PASSES")]
)
def test_a_fit_that_stops_early_says_so(responses, monkeypatch, likelihood, module, limit):
    monkeypatch.setattr(module, limit, 2)
    fit = fit_irt(responses, likelihood=likelihood)
    assert not fit.converged
    assert "did not converge" in fit.warnings[0]
    assert "NOT converged" in repr(fit)


def test_beta_warns_only_when_the_data_misfit_it(responses):
    assert fit_irt(responses, likelihood="beta").warnings == ()
    tight = np.random.default_rng(0).beta(95, 5, (200, 4))
    assert "misfit" in fit_irt(tight, likelihood="beta").warnings[0]


def test_the_calibrated_ability_does_not_depend_on_the_likelihood(responses):
    holes = responses.mask(np.eye(*responses.shape, dtype=bool))
    assert fit_irt(holes, likelihood="beta").calibrated_ability == fit_irt(holes).calibrated_ability


def test_results_keep_the_input_order_and_escape_names(responses):
    named = responses.set_axis(["z", "<script>", "a", "m"], axis=1).set_axis(range(60, 0, -1))
    fit = fit_irt(named)
    assert list(fit.to_frame().columns[:4]) == ["model", "ability", "lower", "upper"]
    assert list(fit.to_frame()["model"]) == list(fit.ability.index) == list(named.columns)
    assert fit.difficulty.index.equals(named.index)
    assert "<script>" not in fit._repr_html_()
    assert "&lt;script&gt;" in fit._repr_html_()
    assert json.loads(json.dumps(fit.diagnostics, allow_nan=False)) == fit.diagnostics


@both
def test_a_fit_is_repeatable_and_leaves_its_input_alone(responses, likelihood):
    matrix = np.asfortranarray(responses)
    first, second = (fit_irt(matrix, likelihood=likelihood) for _ in range(2))
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), check_exact=True)
    assert np.array_equal(matrix, responses)


@both
def test_every_tensor_is_made_on_the_chosen_device(responses, likelihood):
    holes = responses.mask(np.eye(*responses.shape, dtype=bool))
    with torch.device("meta"):
        fit = fit_irt(holes, likelihood=likelihood, device="cpu")
    assert fit.ability.equals(fit_irt(holes, likelihood=likelihood, device="cpu").ability)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
@both
def test_cuda_agrees_with_the_cpu(likelihood):
    matrix = simulate(models=5, instances=30_000, draws=True).responses.mask(np.eye(30_000, 5, dtype=bool))
    cpu, cuda = (fit_irt(matrix, likelihood=likelihood, device=device) for device in ("cpu", "cuda"))
    pd.testing.assert_frame_equal(cuda.to_frame(), cpu.to_frame(), atol=1e-5)
    assert cuda.difficulty.to_numpy() == pytest.approx(cpu.difficulty.to_numpy(), abs=1e-4)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a CUDA card")
def test_asking_for_cuda_without_a_card_is_an_error(responses):
    with pytest.raises(InputError, match="0 CUDA cards"):
        fit_irt(responses, device="cuda")


@pytest.mark.skipif(not STS.is_dir(), reason="needs the STS matrices in ../shared/data")
@pytest.mark.parametrize("name", ["rating-gender", "rating-age", "topn-gender"])
def test_real_abilities_read_as_mean_sts(name):
    table = pd.read_csv(STS / f"{name}.csv.gz")
    table = table.set_index([column for column in table if column.endswith("_id")])
    fit = fit_irt(table)
    assert fit.converged
    assert fit.diagnostics["users"] == 943
    assert fit.ability.to_numpy() == pytest.approx(table.mean().to_numpy(), abs=0.01)
    assert fit.diagnostics["rmse"] < table.sub(table.mean(axis=1), axis=0).stack().std()
    assert "misfit" in fit_irt(table[:1000], likelihood="beta").warnings[0]


@both
def test_threads_change_no_result_and_are_left_as_they_were(responses, monkeypatch, likelihood):
    monkeypatch.setitem(blocks.BLOCK_CELLS, "cpu", 120)
    original, tables = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            tables.append(fit_irt(responses, likelihood=likelihood, device="cpu").to_frame())
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(original)
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_the_default_fit_is_ahead_of_birt_gd_in_the_design_of_its_paper():
    """The floors are birt-gd's correlations. The estimates are not linked to the truth in any way."""
    correlations = []
    for seed in range(20):
        responses, *truth = beta4_design(seed)
        fit = fit_irt(responses)
        estimates = fit.ability, fit.difficulty, fit.discrimination
        correlations.append([np.corrcoef(pair)[0, 1] for pair in zip(truth, estimates, strict=True)])
    assert (np.mean(correlations, axis=0) > [0.992, 0.972, 0.956]).all()


def test_abilities_have_their_true_spread_where_the_mean_discrimination_is_one():
    rng = np.random.default_rng(0)
    t = np.linspace(-2, 2, 6)
    slopes = np.linspace(-0.5, 2.5, 200)[:, None]
    fit = fit_irt(special.expit(slopes * (t - rng.normal(0, 1.5, (200, 1)))))
    assert special.logit(fit.ability).std() == pytest.approx(t.std(ddof=1), rel=0.01)
    assert special.logit([value.estimate for value in fit.mean_sts.values()]).std() < 0.7 * t.std()


@pytest.mark.parametrize("users", [None, np.arange(60) // 7])
def test_intervals_from_sums_are_those_of_the_whole_columns(responses, monkeypatch, users):
    monkeypatch.setitem(blocks.BLOCK_CELLS, "cpu", 50)
    holes = responses.assign(perfect=1.0).mask(
        np.random.default_rng(0).random((60, 5)) < [0.3, 0.1, 0, 0, 0.2]
    )
    fit = fit_irt(holes, users=users, device="cpu")
    scored = fit.calibration.score(holes)
    for model, column in holes.items():
        assert fit.mean_sts[model].to_dict() == pytest.approx(
            clustered_mean(column.to_numpy(), users).to_dict()
        )
        ours, plain, theirs = fit.calibrated_ability[model], fit.mean_sts[model], scored[model]
        hull = theirs.estimate, min(theirs.lower, plain.lower), max(theirs.upper, plain.upper)
        assert (ours.estimate, ours.lower, ours.upper) == pytest.approx(hull)
