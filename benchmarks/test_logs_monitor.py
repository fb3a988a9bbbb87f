"""How often a monitor and a sample-ratio test raise a false alarm, and how soon they see a true one."""

import numpy as np
import pytest
from scipy import sparse

from sirea_audit.outcomes.periods import ByPeriod
from sirea_audit.stats import Means, contrasts
from sirea_audit.stats.splits import LEVEL, group_level, mismatch_p_values

USERS, DAYS, RATE, THRESHOLD = 5000, 90, 0.03, 0.8
GROUP = (np.arange(USERS) < 0.3 * USERS).astype(int)
QUIET_DAYS = 30


def clicks(rng, impressions, ratios, *, rough):
    """A row a user and a column a day. Users differ for good; `rough` adds a weekly cycle and shocks."""
    level = np.full(len(ratios), RATE)
    if rough:
        shocks = np.where(rng.random(len(ratios)) < 0.1, rng.choice([0.3, 2.5], len(ratios)), 1)
        level *= (1 + 0.3 * np.sin(2 * np.pi * np.arange(len(ratios)) / 7)) * shocks
    keenness = rng.gamma(2, 0.5, (USERS, 1))
    chance = np.minimum(keenness * level * np.where(GROUP[:, None], ratios, 1), 1)
    return sparse.csr_array(rng.binomial(impressions, chance).astype(float))


def first_alarm(shown, outcomes, after=0):
    """The detector never looks ahead, so one pass gives what a run on each day would have said."""
    log = ByPeriod("day", ("",) * shown.shape[1], np.arange(USERS), shown, outcomes, np.full(USERS, np.nan))
    for signal in log.by_group(GROUP, 2).signals(THRESHOLD):
        rates = log.rates(USERS, signal.since, signal.period)
        if (
            signal.period >= after
            and contrasts.ratio(Means.of(rates, code=GROUP, groups=2)).at().upper < THRESHOLD
        ):
            return signal.period
    return np.inf


@pytest.mark.parametrize("rough", [False, True], ids=["steady", "cycle and shocks"])
@pytest.mark.parametrize("impressions", [1, 10])
def test_false_alarms_with_the_truth_on_the_threshold(impressions, rough):
    rng, runs = np.random.default_rng(0), 800
    shown = sparse.csr_array(np.full((USERS, DAYS), float(impressions)))
    ratios = np.full(DAYS, THRESHOLD)
    alarms = np.mean(
        [first_alarm(shown, clicks(rng, impressions, ratios, rough=rough)) < DAYS for _ in range(runs)]
    )
    print(f"\nfalse alarms in {DAYS} days: {alarms:.2%} of {runs} runs")
    assert alarms <= 0.025


@pytest.mark.parametrize(("impressions", "most_days"), [(1, 40), (10, 10)])
def test_days_to_see_a_fall(impressions, most_days):
    rng, runs = np.random.default_rng(0), 200
    ratios = np.where(np.arange(QUIET_DAYS + 2 * most_days) < QUIET_DAYS, 0.9, 0.7)
    shown = sparse.csr_array(np.full((USERS, len(ratios)), float(impressions)))
    alarms = [
        first_alarm(shown, clicks(rng, impressions, ratios, rough=False), QUIET_DAYS) for _ in range(runs)
    ]
    days = np.median(alarms) - QUIET_DAYS + 1
    print(f"\nmedian days to an alarm: {days:g}, of {runs} runs")
    assert days <= most_days


BANDS = np.array([0.06, 0.18, 0.33, 0.20, 0.09, 0.08, 0.06])


def is_mismatch(users, split, repeated=False):
    overall = (
        split is not None and mismatch_p_values(users.sum(axis=0)[None], split, repeated=repeated)[0] < LEVEL
    )
    return overall or mismatch_p_values(users, split, repeated=repeated).min() < group_level(
        split, len(BANDS)
    )


@pytest.mark.parametrize("split", [None, np.array([0.5, 0.5])], ids=["not planned", "planned"])
def test_sample_ratio_mismatch(split):
    rng = np.random.default_rng(0)
    honest = rng.multinomial(20_000, np.repeat(BANDS, 2) / 2, 40_000).reshape(-1, len(BANDS), 2).astype(float)
    lossy = honest[:4000].copy()
    lossy[:, 0, 1] = rng.binomial(lossy[:, 0, 1].astype(int), 0.75)
    false, caught = (np.mean([is_mismatch(users, split) for users in runs]) for runs in (honest, lossy))
    print(f"\nfalse mismatches {false:.3%}, caught {caught:.1%}")
    assert false <= 0.002
    assert caught >= 0.7


def test_sample_ratio_mismatch_when_looking_every_day():
    rng = np.random.default_rng(0)
    daily = rng.multinomial(700, np.repeat(BANDS, 2) / 2, (2000, 30)).reshape(2000, 30, len(BANDS), 2)
    split = np.array([0.5, 0.5])
    false = np.mean([any(is_mismatch(users, split, True) for users in run) for run in daily.cumsum(axis=1)])
    print(f"\nfalse mismatches in 30 daily looks {false:.3%}")
    assert false <= 0.002
