"""Error rates of the tests and intervals, by simulation from known truths."""

import numpy as np
import pytest
from scipy import stats

from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.stats.contrasts import gap_change, ratio_drop
from sirea_audit.stats.joint import PairedUsers

#: MovieLens-100K's sizes by gender, and fourteen as uneven as its intersection with age.
SIZES = {2: [273, 670], 14: [20, 50, 85, 60, 25, 20, 20, 22, 145, 225, 130, 55, 50, 36]}
RUNS = 300


def grouping_of(sizes):
    return Grouping(("g",), tuple(map(str, range(len(sizes)))), np.repeat(np.arange(len(sizes)), sizes))


def utilities(rng, means):
    """Like nDCG@10: skewed, and 0 for half of the users."""
    return (rng.random(len(means)) < 0.5) * rng.beta(3 * 2 * means, 3 * (1 - 2 * means))


def at_most(rate, hits):
    """Whether this many hits are consistent with a true rate of at most `rate`."""
    return stats.binomtest(int(np.sum(hits)), len(hits), rate, alternative="greater").pvalue > 0.01


def simulate(groups, means):
    rng, grouping = np.random.default_rng(groups), grouping_of(SIZES[groups])
    truth, weights = np.asarray(means)[grouping.code], np.ones(len(grouping.code))
    return [Comparison(grouping, utilities(rng, truth), weights, 20) for _ in range(RUNS)]


@pytest.mark.parametrize("groups", [2, 14])
def test_no_true_difference_is_rejected_at_no_more_than_the_stated_rate(groups):
    runs = simulate(groups, [0.15] * groups)
    assert at_most(0.05, [run.rank_test.p_value < 0.05 for run in runs])
    assert at_most(0.05, [run.gap.lower > 0 for run in runs])


@pytest.mark.parametrize("groups", [2, 14])
def test_a_gap_on_the_threshold_rarely_passes_or_fails(groups):
    runs = simulate(groups, [0.1] + [0.2] * (groups - 1))
    assert at_most(0.025, [run.gap.upper < 0.1 for run in runs])
    assert at_most(0.025, [run.gap.lower > 0.1 for run in runs])


def test_two_large_groups_get_nearly_welchs_interval_and_scipys_test():
    rng, grouping = np.random.default_rng(0), grouping_of([400, 900])
    values = rng.normal(0.4 + 0.1 * grouping.code, 0.1)
    found = Comparison(grouping, values, np.ones(1300), 20)
    welch = stats.ttest_ind(values[400:], values[:400], equal_var=False).confidence_interval()
    # The imagined user of the smaller group is worth 0.4 / 400 at one end, and 0.6 / 400 at the other.
    assert (found.gap.lower, found.gap.upper) == pytest.approx(
        (welch.low - 0.0015, welch.high + 0.001), abs=6e-4
    )
    test = stats.kruskal(values[:400], values[400:])
    assert found.rank_test == pytest.approx((test.pvalue, test.statistic / 1299))
    assert (found.best, found.worst) == ("1", "0")


def paired(grouping, new, old):
    def means_of(values, **options):
        return grouping.means(values, **options)[:-1]

    return means_of(new), means_of(old), PairedUsers(new, old, means_of)


@pytest.mark.parametrize("before", [(0.0, 0.0), (0.03, 0.0), (0.0, 0.03)])
def test_the_interval_of_a_widening_covers_it(before):
    rng, grouping, after = np.random.default_rng(1), grouping_of([150, 300]), np.array([0.08, 0.0])
    truth, misses = 0.08 - max(before), []
    for _ in range(200):
        person = rng.uniform(0.2, 0.6, 450)
        old, new = (person + np.asarray(m)[grouping.code] + rng.normal(0, 0.05, 450) for m in (before, after))
        found = gap_change(*paired(grouping, new, old)).at()
        misses.append((found.upper < truth, found.lower > truth))
    assert all(at_most(0.025, side) for side in np.transpose(misses))


def release(sizes, levels, kept, seed=0):
    """Users' utilities spread as nDCG does. Each group keeps this share of its hits."""
    rng, grouping = np.random.default_rng(seed), grouping_of(sizes)
    old = rng.beta(0.7, 1.1, sum(sizes)) * np.asarray(levels)[grouping.code]
    new = old * (rng.random(sum(sizes)) < np.asarray(kept)[grouping.code])
    return [bound(*paired(grouping, new, old)).at() for bound in (gap_change, ratio_drop)]


def test_a_small_group_in_the_middle_does_not_hold_a_release_up():
    """Its imagined user alone moves its mean by 3.9 / 151, but it stays between the large groups."""
    widening, drop = release([5000, 150, 5000], [0.6, 0.8, 1], [1, 1, 1])
    assert widening.upper < 3.9 / 151 / 2
    assert drop.upper < 0.03


@pytest.mark.parametrize("groups", [3, 40])
@pytest.mark.parametrize("kept", [0.5, 0])
def test_a_harm_to_one_of_many_groups_is_covered_and_proven(groups, kept):
    widening, drop = release([3000] * groups, [1] * groups, [kept] + [1] * (groups - 1))
    assert 0.1 < widening.lower <= (1 - kept) * 0.7 / 1.8 <= widening.upper
    assert 0.3 < drop.lower <= 1 - kept <= drop.upper + 1e-9
