import numpy as np
import pytest
from scipy import sparse, stats

from sirea_audit.stats import (
    Estimate,
    Means,
    bounded_mean,
    clustered_mean,
    difference,
    growth_needed,
    unbounded_mean,
)


def ends(value):
    return value.lower, value.upper


def bootstrap(rng, values, rows, imagined=None):
    """The rule by brute force: weighted means, with an imagined user if one is given."""
    if imagined is not None:
        values, rows = np.append(values, imagined), np.append(rows, rows @ rows / rows.sum())
    weights = rng.standard_exponential((20_000, len(rows))) * rows
    return weights @ values / weights.sum(axis=1)


def uneven(rng, users):
    values = 1 - rng.beta(1, 12, users)
    values[0] = 0.1
    return values, np.ceil(rng.lognormal(1, 1, users))


@pytest.mark.parametrize("tail", [0.025, 1e-6])
@pytest.mark.parametrize("hits", [0, 1, 7, 50])
def test_zeros_and_ones_get_clopper_and_pearsons_interval(hits, tail):
    exact = stats.binomtest(hits, 50).proportion_ci(1 - 2 * tail)
    assert ends(Means.of(np.arange(50) < hits).interval(tail).at()) == pytest.approx(tuple(exact), abs=1e-3)


@pytest.mark.parametrize("users", [25, 120])
def test_the_ends_are_the_bootstraps_quantiles(users):
    rng = np.random.default_rng(users)
    values, rows = uneven(rng, users)
    found = bounded_mean(values, rows)
    assert np.mean(bootstrap(rng, values, rows, 0) < found.lower) == pytest.approx(0.025, abs=0.005)
    assert np.mean(bootstrap(rng, values, rows, 1) > found.upper) == pytest.approx(0.025, abs=0.005)


@pytest.mark.parametrize(("method", "combine"), [(Means.minus, np.subtract), (Means.over, np.divide)])
def test_a_contrast_has_one_imagined_user_on_the_side_where_it_counts_most(method, combine):
    rng = np.random.default_rng(0)
    first, second = uneven(rng, 40), uneven(rng, 120)
    found = method(Means.of(*first), Means.of(*second)).at()
    (a, low_a, high_a), (b, low_b, high_b) = (
        [bootstrap(rng, *side, imagined) for imagined in (None, 0, 1)] for side in (first, second)
    )
    below = max(np.mean(combine(*pair) < found.lower) for pair in ((low_a, b), (a, high_b)))
    above = max(np.mean(combine(*pair) > found.upper) for pair in ((high_a, b), (a, low_b)))
    assert (below, above) == pytest.approx((0.025, 0.025), abs=0.005)


def test_a_ratio_of_the_same_users_imagines_one_with_nothing_over_everything():
    """With 0s and 1s, and a denominator of 1 wherever the numerator is, it is a share among those users."""
    top, bottom = np.arange(200) < 30, np.arange(200) < 50
    exact = stats.binomtest(30, 50).proportion_ci().low
    assert Means.of_ratio(top, bottom).interval().at().lower == pytest.approx(exact, abs=5e-4)


def test_a_ratio_of_nothing_to_nothing_could_be_anything():
    assert ends(Means.of(np.zeros(30)).over(Means.of(np.zeros(30))).at()) == (0, np.inf)


def test_many_users_get_students_interval():
    values = np.random.default_rng(0).uniform(size=200_000)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert ends(bounded_mean(values)) == pytest.approx(tuple(expected), abs=1e-5)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_groups_and_columns_get_what_each_gets_alone(layout, monkeypatch):
    monkeypatch.setattr("sirea_audit.stats.sums._ENTRIES", 50)
    rng = np.random.default_rng(0)
    top, bottom = rng.random((2, 200, 3)) * (rng.random((2, 200, 3)) < 0.4)
    rows, code = rng.integers(0, 5, 200), rng.integers(-1, 2, 200)
    means = Means.of(layout(top), rows, code=code).interval()
    ratios = Means.of_ratio(layout(top), layout(bottom), rows, code=code).interval()
    for group, column in np.ndindex(2, 3):
        x, y, weights = top[code == group, column], bottom[code == group, column], rows[code == group]
        assert means.at(group, column).to_dict() == pytest.approx(bounded_mean(x, weights).to_dict())
        alone = Means.of_ratio(x, y, weights).interval().at()
        assert ratios.at(group, column).to_dict() == pytest.approx(alone.to_dict())
        assert alone.estimate == pytest.approx(weights @ x / (weights @ y))


def test_repeating_a_users_rows_adds_no_precision():
    values = np.random.default_rng(0).random(30)
    repeated = clustered_mean(np.repeat(values, 20), np.repeat(np.arange(30), 20))
    assert repeated.to_dict() == pytest.approx(clustered_mean(values).to_dict())


def test_equal_scores_on_a_sample_leave_room_for_a_user_who_was_missed():
    same, missed = np.full(100, 0.9), 1 - 0.025 ** (1 / 100)
    assert ends(clustered_mean(same - same, within=(-1, 1))) == pytest.approx((-missed, missed), rel=0.01)


def test_one_user_has_no_interval():
    assert clustered_mean(np.array([0.5, 0.7, np.nan]), np.array([3, 3, 4])) == Estimate(0.6)


def test_values_with_no_range_get_students_interval_and_more_on_a_long_tail():
    even = np.array([1.0, 2, 3, 4, 5])
    assert ends(unbounded_mean(even)) == pytest.approx(
        tuple(stats.ttest_1samp(even, 0).confidence_interval())
    )
    skewed = -(np.random.default_rng(0).exponential(size=25) ** 2)
    plain, found = stats.ttest_1samp(skewed, 0).confidence_interval(), unbounded_mean(skewed)
    assert found.lower < plain.low
    assert found.upper == pytest.approx(plain.high)


@pytest.mark.parametrize("spread", [0, 0.02, 0.09])
@pytest.mark.parametrize("times", [3, 40])
def test_the_growth_needed_is_the_growth_that_gives_that_interval(spread, times):
    values = 0.9 + np.resize([-spread, spread], 100)
    now, then = (0.9 - bounded_mean(np.tile(values, copies)).lower for copies in (1, times))
    assert 0.9 * times < growth_needed(now, then, 0.9, 100) < 1.3 * times


def test_independent_errors_add_in_quadrature():
    found = difference(Estimate(0.9, 0.87, 0.93), Estimate(0.5, 0.46, 0.54))
    assert (found.estimate, found.lower, found.upper) == pytest.approx((0.4, 0.35, 0.45))


def test_an_interval_that_is_remembered_is_that_of_its_own_users_and_tail():
    for _ in range(2):
        for hits, tail in [(3, 0.025), (4, 0.025), (3, 0.005)]:
            interval = Means.of(np.arange(20.0) < hits).interval(tail)
            exact = stats.binomtest(hits, 20).proportion_ci(1 - 2 * tail)
            assert (interval.lower, interval.upper) == pytest.approx((exact.low, exact.high), abs=0.001)
