from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sirea_audit import (
    AuditFailed,
    AuditInconclusive,
    Estimate,
    InputError,
    TopN,
    assert_ability,
    assert_no_regression,
    assert_tail,
    score_predictions,
)
from sirea_audit.irt.fit import fit_source
from sirea_audit.measures.ability import Ability
from sirea_audit.measures.gap import Gap
from sirea_audit.verdicts import worst_of
from tests.helpers import check_ability, check_tail, docks_women, raises_doubt, rating_test, result_with

#: Mean 0.9 and standard error 0.005.
AROUND_09 = np.resize([0.85, 0.95], 100)


@pytest.mark.parametrize(
    ("end", "step", "verdict"),
    [(0, -0.001, "pass"), (0, 0.001, "inconclusive"), (1, -0.001, "inconclusive"), (1, 0.001, "fail")],
)
def test_the_whole_interval_decides(end, step, verdict):
    threshold = stats.binomtest(90, 100).proportion_ci()[end] + step
    result = result_with(m=1.0 * (np.arange(100) < 90))
    assert check_ability(result, "m", at_least=threshold, accept="few_reached").verdict == verdict


@pytest.mark.parametrize("value", [Estimate(0.99), Estimate(np.nan, np.nan, np.nan)])
def test_no_interval_never_passes(value):
    assert Ability.SPEC.verdict(value, 0.5) == Gap.SPEC.verdict(value, 1.0) == "inconclusive"
    assert worst_of([]) == "measured"


def test_a_failure_points_at_the_cause_and_hides_the_user_from_reports():
    result = rating_test({"candidate": docks_women(1), "live": docks_women(0.1)})
    with pytest.raises(AuditFailed) as failure:
        assert_ability(result, "candidate", at_least=0.95)
    message = str(failure.value)
    assert message.startswith("candidate is below the fairness threshold for rating, flipping gender")
    assert "needs 0.950; live has 0.975" in message
    assert "women (F): on average their rating is 1.00 stars lower" in message
    assert f"user {result.pseudonym('u000')}, item i0: 3 as F, 4 as M" in message
    assert "u000" not in message


def test_an_inconclusive_check_says_how_many_users_would_settle_it():
    needed = check_ability(result_with(m=AROUND_09), "m", at_least=0.895).outlook.users_needed
    fewer, more = (result_with(m=np.resize(AROUND_09, 2 * round(needed * half))) for half in (0.4, 0.55))
    assert [check_ability(each, "m", at_least=0.895).verdict for each in (fewer, more)] == [
        "inconclusive",
        "pass",
    ]


def test_an_unchanged_model_passes_only_when_that_is_intended():
    result = result_with(blind=np.ones(100), other=AROUND_09)
    with raises_doubt("invariant"):
        assert_ability(result, "blind", at_least=0.5)
    # One time in 40, a sample of 100 users misses 3.6% of all.
    verdicts = [
        check_ability(result, "blind", at_least=at, allow_invariant=True).verdict for at in (0.96, 0.97)
    ]
    assert verdicts == ["pass", "inconclusive"]


def test_many_rows_of_few_users_are_inconclusive():
    with raises_doubt("too_few_users"):
        assert_ability(result_with(25, m=AROUND_09), "m", at_least=0.1)


def test_an_unrepeatable_model_is_inconclusive():
    rng = np.random.default_rng(0)
    result = rating_test({"m": lambda pairs: rng.normal(4, 0.01, len(pairs))})
    with raises_doubt("not_repeatable"):
        assert_ability(result, "m", at_least=0.1, allow_invariant=True)


def test_a_fit_that_did_not_converge_never_passes(monkeypatch):
    def unsettled(*arguments, **options):
        return replace(fit_source(*arguments, **options), converged=False)

    monkeypatch.setattr("sirea_audit.outcomes.flip.source.fit_source", unsettled)
    check = check_ability(result_with(m=AROUND_09), "m", at_least=0.6)
    assert (check.verdict, [doubt.code for doubt in check.doubts]) == ("inconclusive", ["not_converged"])


def test_lists_that_never_find_anything_are_not_fair_by_default():
    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(30)]})
    lists = pd.DataFrame({"item_id": ["x", "y", "wanted"], "original": [3, 2, 1], "flipped": [2, 3, 1]})
    result = score_predictions(
        users.merge(lists, how="cross"), task=TopN(k=2), test=users.assign(item_id="wanted")
    )
    with raises_doubt("no_hits"):
        assert_ability(result, "model", at_least=0.9)


@pytest.mark.parametrize("candidates", ["catalogue", "test"])
def test_a_model_that_ties_every_item_is_not_fair_by_default(example, candidates):
    result = rating_test({"m": docks_women(1)}, example, task=TopN(candidates=candidates))
    with raises_doubt("all_tied"):
        assert_ability(result, "m", at_least=0.9)


def test_a_file_that_ties_every_item_is_not_fair_by_default():
    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(200)]})
    lists = users.merge(pd.DataFrame({"item_id": ["x", "y"], "original": 0.5, "flipped": 0.6}), how="cross")
    result = score_predictions(lists, task=TopN(), test=users.assign(item_id="x"))
    with raises_doubt("all_tied"):
        assert_ability(result, "model", at_least=0.9)


@pytest.mark.parametrize(("users", "verdict"), [(30, "inconclusive"), (80, "pass")])
def test_rare_harm_needs_enough_users_to_be_ruled_out(users, verdict):
    # If 5% of users lost everything, 30 users would include none of them in 21% of samples, and 80 in 1.7%.
    scores = np.where(np.arange(users) == 0, 0.999, 1)
    assert check_ability(result_with(m=scores), "m", at_least=0.95).verdict == verdict


def test_an_unfair_panel_does_not_lift_a_model():
    alone = result_with(m=AROUND_09).models["m"].calibrated_ability
    beside = result_with(m=AROUND_09, bad=AROUND_09 / 3).models["m"].calibrated_ability
    assert beside.to_dict() == pytest.approx(alone.to_dict())


@pytest.mark.parametrize("threshold", [95, -0.1, np.nan, "0.9", None, True])
def test_a_threshold_must_be_a_fraction(threshold):
    with pytest.raises(InputError):
        assert_ability(result_with(m=AROUND_09), "m", at_least=threshold)


def test_a_misspelt_model_is_an_error():
    with pytest.raises(InputError, match=r"'n'.*'m'"):
        assert_ability(result_with(m=AROUND_09), "n", at_least=0.5)


def test_the_tail_catches_what_a_good_mean_hides():
    result = result_with(m=np.where(np.arange(1000) < 40, 0.4, 0.999))
    assert_ability(result, "m", at_least=0.95)
    with pytest.raises(AuditFailed, match=r"below 0\.8 +4\.00%"):
        assert_tail(result, "m", below=0.8, at_most=0.01)


def test_an_empty_tail_needs_enough_users():
    # With no event in n users the share is below 3.69 / n, at 97.5%.
    assert check_tail(result_with(m=AROUND_09), "m", below=0.5, at_most=0.01).verdict == "inconclusive"
    assert check_tail(result_with(m=np.tile(AROUND_09, 4)), "m", below=0.5, at_most=0.01).verdict == "pass"


def test_pairing_by_user_sees_a_drop_smaller_than_either_interval():
    live = np.resize([0.5, 0.999], 1500)
    result = result_with(live=live, candidate=live - 0.004)
    assert_no_regression(result, "candidate", against="live", max_drop=0.007)
    assert_no_regression(result, "live", against="candidate", max_drop=0)
    with pytest.raises(AuditFailed):
        assert_no_regression(result, "candidate", against="live", max_drop=0.001)


@pytest.mark.parametrize("against", [None, "m"])
def test_a_comparison_with_nothing_is_an_error(against):
    with pytest.raises(InputError, match="against"):
        assert_no_regression(result_with(m=AROUND_09), "m", against=against, max_drop=0.01)


def test_a_harm_too_rare_for_the_sample_does_not_pass():
    """Were 2% of all users to lose everything, 100 users would hold none of them one time in 8."""
    result = result_with(live=AROUND_09, candidate=AROUND_09)
    assert check_ability(result_with(m=np.full(100, 0.995)), "m", at_least=0.98).verdict == "inconclusive"
    with pytest.raises(AuditInconclusive):
        assert_no_regression(result, "candidate", against="live", max_drop=0.02)
