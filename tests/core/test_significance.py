import numpy as np
import pytest
from scipy import stats

from sirea_audit.stats.significance import (
    chi_squared,
    kolmogorov_smirnov,
    kruskal_wallis,
    least_squares,
    wilson,
)


@pytest.mark.parametrize("seed", range(4))
def test_the_tests_are_scipys(seed):
    rng = np.random.default_rng(seed)
    parts = [rng.integers(6, size=size) / 5 for size in (3, 40, 17)]
    group = np.repeat([0, 1, 2], [3, 40, 17])
    assert kruskal_wallis(np.concatenate(parts), group) == pytest.approx(tuple(stats.kruskal(*parts)))
    counts = rng.integers(1, 30, (2, 2 + seed % 3))
    assert chi_squared(counts) == pytest.approx(stats.chi2_contingency(counts).pvalue)
    assert wilson(3 * seed, 9) == pytest.approx(stats.binomtest(3 * seed, 9).proportion_ci(method="wilson"))
    x, y = rng.random((2, 3 + 20 * seed))
    line = stats.linregress(x, y)
    assert least_squares(x, y) == pytest.approx((line.intercept, line.slope, line.rvalue**2, line.pvalue))


@pytest.mark.parametrize("sizes", [(12, 30), (2, 200), (120, 150), (400, 3000)])
@pytest.mark.parametrize("shift", [0.0, 0.2, 0.6])
def test_kolmogorov_smirnov_is_scipys(sizes, shift):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=sizes[0]).round(2), rng.normal(shift, size=sizes[1]).round(2)
    expected = stats.ks_2samp(first, second, method="exact" if max(sizes) <= 100 else "asymp")
    distance, p_value = kolmogorov_smirnov(first, second)
    assert distance == pytest.approx(expected.statistic)
    assert p_value == pytest.approx(expected.pvalue, rel=0.01)
