import numpy as np
import pytest
from scipy import stats

from sirea_audit.estimate import Estimate, clustered_mean, clustered_share, difference


def test_symmetric_values_get_students_interval():
    values = np.array([1.0, 2, 3, 4, 5])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    found = clustered_mean(values)
    assert (found.lower, found.upper) == pytest.approx(tuple(expected))


def test_repeating_a_users_rows_adds_no_precision():
    values = np.random.default_rng(0).normal(size=30)
    repeated = clustered_mean(np.repeat(values, 20), np.repeat(np.arange(30), 20))
    assert repeated.to_dict() == pytest.approx(clustered_mean(values).to_dict())


def test_a_long_lower_tail_widens_only_the_lower_side():
    values = 1 - np.random.default_rng(0).exponential(0.05, size=25) ** 2
    plain, found = stats.ttest_1samp(values, 0).confidence_interval(), clustered_mean(values)
    assert found.lower < plain.low
    assert found.upper == pytest.approx(plain.high)


def test_one_user_has_no_interval():
    assert clustered_mean(np.array([0.5, 0.7]), np.array([3, 3])) == Estimate(0.6)


@pytest.mark.parametrize("hits", [0, 7, 50])
def test_a_share_of_independent_rows_is_close_to_clopper_pearson(hits):
    found = clustered_share(np.arange(50) < hits, np.arange(50))
    exact = stats.binomtest(hits, 50).proportion_ci()
    assert (found.lower, found.upper) == pytest.approx(tuple(exact), abs=0.003)


def test_independent_errors_add_in_quadrature():
    found = difference(Estimate(0.9, 0.87, 0.93), Estimate(0.5, 0.46, 0.54))
    assert (found.estimate, found.lower, found.upper) == pytest.approx((0.4, 0.35, 0.45))
