"""How often the checks of what is shown pass wrongly, with the truth on the threshold. Nominally 2.5%."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from sirea_audit.data.categories import Categories
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.exposure import ShareRatios
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.guessing import Guesses
from sirea_audit.outcomes.shares import FlipShares, GroupShares, Shown
from sirea_audit.stats.contrasts import ratio_drop
from sirea_audit.stats.joint import PairedUsers

RUNS, MOST_WRONG, TRUTH = 600, 0.035, 0.8


def named(count):
    names = [f"c{n}" for n in range(count)]
    return Categories.of(pd.DataFrame({"item_id": names, "kind": names}), "kind", pd.Index(names))


def halves(users):
    return Grouping(("gender",), ("F", "M"), np.repeat([0, 1], users))


def shown(categories, shares):
    everyone = np.ones(len(shares))
    return Shown(categories, sparse.csr_array(shares), everyone > 0, everyone, everyone)


def trials(wrong):
    """600 runs cannot tell 2.5% from 3.5%, so there are four times as many where a rate exceeds 3%."""
    yield from range(RUNS)
    if max(np.mean(runs) for runs in wrong.values()) > 0.03:
        yield from range(3 * RUNS)


def report(capsys, title, wrong):
    with capsys.disabled():
        print(
            f"\n{title}: "
            + ", ".join(f"{name} {np.mean(runs):.1%} of {len(runs)}" for name, runs in wrong.items())
        )
    assert max(np.mean(runs) for runs in wrong.values()) <= MOST_WRONG


@pytest.mark.parametrize(("users", "share", "spread"), [(100, 0.3, 10), (1_000, 0.06, 1), (3_000, 0.3, 10)])
def test_exposure(capsys, users, share, spread):
    """The first category is shown to women at 0.8 of men's rate. A `spread` of 1 gives it to a few fans."""
    rng, categories, grouping = np.random.default_rng(0), named(2), halves(users)
    cut = np.ones((2 * users, 2))
    cut[:users, 0] = TRUTH
    wrong = {
        name: [] for name in ("parity", "history", "other tastes", "flip", "regression", "flip regression")
    }
    for _ in trials(wrong):
        taste = rng.beta(spread * share, spread * (1 - share), (2 * users, 2))
        fair, past = rng.binomial(10, taste), rng.binomial(30, taste)
        lists = shown(categories, rng.binomial(fair, cut) / 10)
        now = GroupShares(lists, grouping, 20, shown(categories, past / 30))
        live = ShareRatios.of(GroupShares(shown(categories, fair / 10), grouping, 20), "parity")
        # Women's tastes account for a ratio of 0.8, and their lists have 0.64.
        amplified = shown(categories, rng.binomial(fair, cut**2) / 10)
        other = GroupShares(amplified, grouping, 20, shown(categories, rng.binomial(past, cut) / 30))
        both = np.vstack([rng.binomial(10, taste[:users]), fair[:users]])
        real = Grouping(("gender",), ("F", "M"), np.arange(users) % 2)
        flip, live_flip = (
            ShareRatios.of(FlipShares(shown(categories, each / 10), real), "parity")
            for each in (rng.binomial(both, cut), both)
        )
        checks = (
            ShareRatios.of(now, "parity"),
            ShareRatios.of(now, "history"),
            ShareRatios.of(other, "history"),
            flip,
        )
        for runs, check in zip(wrong.values(), checks, strict=False):
            runs.append(check.value(TRUTH).lower >= TRUTH)
        wrong["regression"].append(checks[0].drop_from(live, 1 - TRUTH).upper <= 1 - TRUTH)
        wrong["flip regression"].append(flip.drop_from(live_flip, 1 - TRUTH).upper <= 1 - TRUTH)
    report(capsys, f"exposure, {users:,} users a group, share {share}", wrong)


def test_exposure_of_five_tied_groups(capsys):
    """The joint bound picks the pair that looked lowest, and here all were alike."""
    rng, categories, passed = np.random.default_rng(0), named(2), []
    grouping = Grouping(("band",), tuple("abcde"), np.arange(2_500) % 5)
    cut = np.where((grouping.code == 0)[:, None] & [True, False], TRUTH, 1)
    for _ in range(RUNS):
        fair = rng.binomial(10, rng.beta(3, 7, cut.shape))
        now, live = (
            ShareRatios.of(GroupShares(shown(categories, counts / 10), grouping, 20), "parity")
            for counts in (rng.binomial(fair, cut), fair)
        )
        passed.append(now.drop_from(live, 1 - TRUTH).upper <= 1 - TRUTH)
    report(capsys, "exposure, five groups of 500", {"regression": passed})


def test_many_categories_do_not_fail_a_fair_model(capsys):
    rng, categories, failed = np.random.default_rng(0), named(200), []
    popularity = 1 / np.arange(1, 201)
    for _ in range(RUNS // 3):
        lists = shown(categories, rng.multinomial(10, popularity / popularity.sum(), 2_000) / 10)
        failed.append(ShareRatios.of(GroupShares(lists, halves(1_000), 20), "parity").value(1).upper < 1)
    report(capsys, "200 categories, all in parity, held to 1", {"wrong failures": failed})


@pytest.mark.parametrize("users", [100, 3_000])
def test_group_ratio(capsys, users):
    rng, grouping, weights = np.random.default_rng(0), halves(users), np.ones(2 * users)
    wrong = {"ratio": [], "regression": []}

    def means_of(values, **options):
        return grouping.means(values, **options)[:2]

    for _ in trials(wrong):
        before = rng.beta(0.5, 1.5, 2 * users)
        now = before * np.where(grouping.code == 0, rng.random(2 * users) < TRUTH, 1)
        wrong["ratio"].append(Comparison(grouping, now, weights, 20).ratio.lower >= TRUTH)
        drop = ratio_drop(means_of(now), means_of(before), PairedUsers(now, before, means_of))
        wrong["regression"].append(drop.upper <= 1 - TRUTH)
    report(capsys, f"group ratio, {users:,} users a group", wrong)


@pytest.mark.parametrize("users", [100, 1_000])
def test_leakage(capsys, users):
    """The truth is the AUC of the best possible guess, which a learner can only approach from below."""
    rng, women, passed = np.random.default_rng(0), np.arange(2 * users) < users, []
    # Of 10 items, a woman's list takes each from the first 10 of the catalogue's 20 with chance 0.58.
    chance, count = 0.58, np.arange(11)
    hers, his = stats.binom.pmf(count, 10, chance), stats.binom.pmf(count, 10, 1 - chance)
    truth = hers @ (his.cumsum() - his / 2)
    for _ in range(RUNS // 2):
        own = rng.binomial(10, np.where(women, chance, 1 - chance))[:, None]
        order = rng.random((2, 2 * users, 10)).argsort(axis=2)
        lists = sparse.csr_array(np.hstack([order[0] < own, order[1] < 10 - own]), dtype=float)
        passed.append(Guesses.learnt(lists, women, 0).auc().upper <= truth)
    report(capsys, f"leakage, {users:,} users a group, AUC {truth:.3f}", {"leakage": passed})
