from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from sirea_audit.irt import Calibration, blocks, fit_irt
from sirea_audit.strategies import response_matrices, simulations, sts_values

quick = settings(
    max_examples=15, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
slow = settings(quick, max_examples=6)
both = pytest.mark.parametrize("likelihood", ["icc", "beta"])


def assert_same(first, second, tolerance):
    for name in ("ability", "difficulty", "discrimination", "expected_sts"):
        ours, theirs = getattr(first, name).sort_index(), getattr(second, name).sort_index()
        pd.testing.assert_series_equal(ours, theirs, atol=tolerance, rtol=0, check_index_type=False)
    for model, value in first.calibrated_ability.items():
        assert second.calibrated_ability[model].estimate == pytest.approx(value.estimate, abs=tolerance)


@both
@quick
@given(response_matrices())
def test_any_valid_matrix_gives_a_finite_fit_in_range(likelihood, matrix):
    fit = fit_irt(matrix, likelihood=likelihood)
    assert fit.converged
    assert np.isfinite(fit.discrimination).all()
    assert all(values.between(0, 1).all() for values in (fit.ability, fit.difficulty, fit.expected_sts))
    for value in (*fit.ability_interval.values(), *fit.calibrated_ability.values()):
        assert 0 <= value.estimate <= 1
        assert value.lower is None or 0 <= value.lower <= value.estimate <= value.upper <= 1


@both
@slow
@given(response_matrices(min_models=3, min_instances=3), st.integers(0, 99))
def test_the_order_of_rows_and_columns_does_not_matter(likelihood, matrix, seed):
    shuffled = matrix.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    assert_same(fit_irt(matrix, likelihood=likelihood), fit_irt(shuffled, likelihood=likelihood), 1e-4)


@both
@slow
@given(response_matrices(min_models=2, min_instances=3))
def test_equal_models_get_equal_abilities(likelihood, matrix):
    fit = fit_irt(matrix.assign(twin=matrix["model_0"]), likelihood=likelihood)
    assert fit.ability["twin"] == pytest.approx(fit.ability["model_0"], abs=1e-6)
    assert fit.calibrated_ability["twin"].to_dict() == pytest.approx(
        fit.calibrated_ability["model_0"].to_dict()
    )


@settings(quick, max_examples=40)
@given(response_matrices(min_instances=2), st.data())
def test_lowering_a_score_never_raises_the_calibrated_ability(matrix, data):
    calibration = fit_irt(matrix).calibration
    before = pd.Series(data.draw(st.dictionaries(st.integers(0, len(matrix) - 1), sts_values(), min_size=1)))
    after = before.copy()
    after[data.draw(st.sampled_from(list(before.index)))] *= data.draw(st.floats(0, 1))
    scored = calibration.score(pd.DataFrame({"before": before, "after": after}))
    assert scored["after"].estimate <= scored["before"].estimate + 1e-9


@both
@slow
@given(response_matrices(min_instances=3))
def test_a_perfect_model_comes_first(likelihood, matrix):
    fit = fit_irt(matrix.assign(perfect=1.0), likelihood=likelihood)
    assert fit.ability["perfect"] == fit.ability.max()
    assert fit.calibrated_ability["perfect"].estimate == 1


@quick
@given(response_matrices(missing=False))
def test_no_panel_moves_a_fully_scored_model_from_its_mean(matrix):
    found = [value.estimate for value in fit_irt(matrix).calibrated_ability.values()]
    assert found == pytest.approx(matrix.mean().to_numpy())


@both
@slow
@given(simulations(max_models=6, max_instances=30))
def test_block_size_and_float32_change_nothing(likelihood, simulation):
    matrix = simulation.responses.round(4)
    assume(matrix.to_numpy().min() < 1)
    fit = fit_irt(matrix, likelihood=likelihood)
    assert_same(fit, fit_irt(matrix.astype(np.float32), likelihood=likelihood), 1e-3)
    with mock.patch.dict(blocks.BLOCK_CELLS, cpu=40):
        assert_same(fit, fit_irt(matrix, likelihood=likelihood, device="cpu"), 1e-6)


@quick
@given(response_matrices(min_instances=2))
def test_a_saved_calibration_scores_as_the_live_one_does(tmp_path_factory, matrix):
    path = tmp_path_factory.mktemp("saved") / "calibration.json"
    live = fit_irt(matrix, users=matrix.index // 2).calibration
    live.save(path)
    assert Calibration.load(path).score(matrix) == live.score(matrix)
