import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sirea_audit import AuditFailed, AuditInconclusive
from sirea_audit.errors import InputError
from sirea_audit.irt import recover, simulate
from sirea_audit.rules.recovery import assert_recovery


@pytest.fixture(scope="module")
def recovery():
    return recover([simulate(draws=True, seed=seed) for seed in range(40)])


def equation_six(simulation):
    theta, delta, a = simulation.ability, simulation.difficulty[:, None], simulation.discrimination[:, None]
    return stats.beta((theta / delta) ** a, ((1 - theta) / (1 - delta)) ** a)


def test_expected_values_are_the_means_of_equation_six():
    simulation = simulate()
    assert simulation.responses.to_numpy() == pytest.approx(equation_six(simulation).mean())


def test_draws_follow_equation_six():
    simulation = simulate(draws=True, difficulty=(0.3, 0.7), discrimination=(-1, 1))
    assert stats.kstest(equation_six(simulation).cdf(simulation.responses).ravel(), "uniform").pvalue > 0.01


@pytest.mark.parametrize("options", [{"models": 0}, {"seed": -1}, {"instances": 2.5}, {"ability": (0.5, 2)}])
def test_an_impossible_simulation_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        simulate(**options)


def test_icc_recovers_expected_values():
    found = recover([simulate(seed=seed) for seed in range(40)])
    assert_recovery(found, ability=0.99, difficulty=0.96, discrimination=0.99, ability_rmse=0.001)


def test_icc_recovers_draws(recovery):
    assert_recovery(recovery, ability=0.96, difficulty=0.65, discrimination=0.88)


def test_beta_recovers_abilities_on_their_true_scale():
    found = recover(simulate(models=5, instances=20_000, draws=True), likelihood="beta")
    assert_recovery(found, ability=0.98, ability_rmse=0.025)


def test_linking_does_not_hide_a_reversed_order():
    simulation = simulate()
    assert recover(replace(simulation, ability=1 - simulation.ability)).correlation["ability"] < -0.9


def test_the_record_is_bounded_json(recovery):
    record = json.loads(json.dumps(recovery.to_dict(), allow_nan=False))
    assert (record["models"], record["instances"], record["replicates"]) == (20, 50, 40)
    assert {len(values) for sides in record["points"].values() for values in sides.values()} == {500}
    assert np.corrcoef(*record["points"]["ability"].values())[0, 1] > 0.9


@pytest.mark.parametrize("threshold", [{"difficulty": 0.99}, {"ability_rmse": 0.001}])
def test_a_missed_threshold_fails(recovery, threshold):
    with pytest.raises(AuditFailed, match="does not recover"):
        assert_recovery(recovery, ability=0.5, **threshold)


def test_what_cannot_be_judged_does_not_pass(recovery):
    with pytest.raises(AuditInconclusive, match="did not converge"):
        assert_recovery(replace(recovery, converged=False), ability=0.5)
    with pytest.raises(AuditInconclusive, match="does not vary"):
        assert_recovery(recover(simulate(discrimination=(1, 1))), discrimination=0.5)
    with pytest.raises(InputError, match="nothing to check"):
        assert_recovery(recovery)
    with pytest.raises(InputError, match="ability"):
        assert_recovery(recovery, ability=float("nan"))


@pytest.mark.parametrize("designs", [[], [{}, {"draws": True}], [{"models": 2}]])
def test_replicates_need_one_design_of_some_size(designs):
    with pytest.raises(InputError):
        recover([simulate(**design) for design in designs])


def test_a_cached_fit_is_reused_until_its_responses_or_the_code_change(tmp_path, monkeypatch):
    from sirea_audit.irt import recovery

    fits, fit = [], recovery.fit_irt
    monkeypatch.setattr(
        recovery, "fit_irt", lambda *given, **options: fits.append(1) or fit(*given, **options)
    )
    first, again = (recover(simulate(draws=True), cache=tmp_path) for _ in range(2))
    assert (again.to_dict(), len(fits)) == (first.to_dict(), 1)
    recover(simulate(draws=True, seed=1), cache=tmp_path)
    monkeypatch.setattr(recovery, "source_version", lambda *paths: "other code")
    recover(simulate(draws=True), cache=tmp_path)
    assert len(fits) == 3
