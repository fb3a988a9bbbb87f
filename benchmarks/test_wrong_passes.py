"""How often each kind of check passes with the truth on its threshold, and how many users a pass needs."""

import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from benchmarks.families import FAMILIES, FEW_HOLD_MOST
from sirea_audit.irt.calibrated import calibrated_ability, calibrated_mean
from sirea_audit.stats import Means, difference
from sirea_audit.stats.contrasts import gap, gap_change, ratio, ratio_drop
from sirea_audit.stats.joint import PairedUsers

RUNS, SIZES, MOST_WRONG = 2_000, (30, 100, 300, 1_000, 3_000), 0.035


@cache
def mean_loss(family):
    loss, rows = family.draw(np.random.default_rng(0), 4_000_000)
    return np.average(loss, weights=rows)


def means(values, rows, group=None, within=(0, 1), over=None):
    """One mean a run (a row of `values`), or one a group and run."""
    runs = np.arange(len(values))
    cells = runs if group is None else np.arange(group.max() + 1)[:, None] * len(runs) + runs
    code = np.broadcast_to(runs[:, None] if group is None else cells[group].T, values.shape)
    if over is not None:
        return Means.of_ratio(values.ravel(), over.ravel(), rows.ravel(), code=code.ravel())[cells]
    return Means.of(values.ravel(), rows.ravel(), code=code.ravel(), within=within)[cells]


def groups(family, users):
    return np.searchsorted(np.cumsum(family.groups), (np.arange(users) + 0.5) / users)


def served(family, rng, users, others):
    """Utilities at which the first group bears the whole loss, and the `others` a part of it."""
    loss, rows = family.draw(rng, (RUNS, users))
    group = groups(family, users)
    return means(1 - loss * np.where(group == 0, 1, others), rows, group)


def stored_drop(now, earlier):
    return np.array([difference(now.at(run), earlier.at(run)).upper for run in range(RUNS)])


def ability(family, rng, users):
    loss, rows = family.draw(rng, (RUNS, users))
    return means(1 - loss, rows).interval().lower >= 1 - mean_loss(family)


def tail(family, rng, users):
    """A user's loss is the chance that each of their rows is in the tail."""
    loss, rows = family.draw(rng, (RUNS, users))
    return means(rng.binomial(rows.astype(int), loss) / rows, rows).interval().upper <= mean_loss(family)


def group_gap(family, rng, users):
    return gap(served(family, rng, users, 0.5)).upper <= mean_loss(family) / 2


def opposed_gap(family, rng, users):
    """The groups' tails point apart, which is hardest where a contrast has one imagined user."""
    loss, rows = family.draw(rng, (RUNS, users))
    group = groups(family, users)
    return gap(means(0.5 + loss * np.where(group == 0, -0.5, 0.5), rows, group)).upper <= mean_loss(family)


def group_ratio(family, rng, users):
    truth = (1 - mean_loss(family)) / (1 - mean_loss(family) / 2)
    return ratio(served(family, rng, users, 0.5)).lower >= truth


def paired(family, rng, users):
    """The candidate takes the loss off what the live model gives, and is otherwise the same."""
    loss, rows = family.draw(rng, (RUNS, users))
    drop = rng.uniform(0.9, 1, loss.shape) * loss
    return means(drop, rows, within=(-1, 1)).interval().upper <= 0.95 * mean_loss(family)


def baseline(family, rng, users):
    """The baseline came from other users, who bore half the loss."""
    (loss, rows), (earlier, earlier_rows) = (family.draw(rng, (RUNS, users)) for _ in range(2))
    drop = stored_drop(means(loss, rows).interval(), means(earlier / 2, earlier_rows).interval())
    return drop <= mean_loss(family) / 2


def baseline_gap(family, rng, users):
    now, earlier = (gap(served(family, rng, users, others)) for others in (0.25, 0.75))
    return stored_drop(now, earlier) <= mean_loss(family) / 2


def budgeted(family, rng, users):
    """As many rows as there are users are scored, on the curves of a panel that shares half the loss."""
    truth, seeds = 1 - mean_loss(family), rng.integers(2**63, size=RUNS)

    def run(seed):
        rng = np.random.default_rng(seed)
        (loss, rows), own = family.draw(rng, users), family.draw(rng, users)[0]
        user = np.repeat(np.arange(users), rows.astype(int))
        chosen, scores = rng.choice(len(user), users, replace=False), np.full(len(user), np.nan)
        scores[chosen] = 1 - loss[user[chosen]]
        intercept = special.logit(np.clip(1 - (loss + own) / 2, 1e-3, 1 - 1e-3))[user]
        return scores, intercept, np.ones(len(user)), user

    # The ability's interval holds the calibrated mean's, so only runs in which that passes can pass.
    found = [vars(calibrated_mean(*run(seed))) for seed in seeds]
    together = Means(**{key: np.array([one[key] for one in found]) for key in found[0]} | {"within": (0, 1)})
    passed = together.interval().lower >= truth
    for at in np.flatnonzero(passed):
        passed[at] = (calibrated_ability(*run(seeds[at]), cautious=False).lower or 0) >= truth
    return passed


KINDS = [
    ability,
    tail,
    group_gap,
    opposed_gap,
    group_ratio,
    paired,
    baseline,
    baseline_gap,
    budgeted,
]


def rates(kind, families):
    table = {
        name: [kind(family, np.random.default_rng([at, users]), users).mean() for users in SIZES]
        for at, (name, family) in enumerate(families.items())
    }
    return pd.DataFrame(table, index=SIZES).T


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.2%}'.format)}")


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_check_on_its_threshold_rarely_passes(benchmark, kind):
    table = benchmark.pedantic(rates, (kind, FAMILIES), rounds=1)
    show(f"{kind.__name__}: worst {table.max().max():.2%}, mean {table.mean().mean():.2%}", table)
    assert table.max().max() <= MOST_WRONG


def release_passes(new, old, rows, group, truth, fraction=0.0):
    """Whether each check of two models passes. `truth` has the groups' true means, new and old."""

    def means_of(values, **options):
        return means(values, rows, group, **options).sampled(fraction, rows)

    now, before, users = means_of(new), means_of(old), PairedUsers(new, old, means_of)
    gaps, ratios = np.ptp(truth, axis=1), truth.min(axis=1) / truth.max(axis=1)
    # A finite population may give its exact figure, which is on the threshold and so rightly passes.
    exact = 1e-9
    passed = {
        "gap": gap_change(now, before, users).upper < gaps[0] - gaps[1] - exact,
        "ratio": ratio_drop(now, before, users).upper < ratios[1] - ratios[0] - exact,
        "utility": users.lift().interval().lower.min(axis=0) > (truth[0] / truth[1]).min() + exact,
    }
    if fraction:
        passed["gap, to a threshold"] = gap(now).upper < gaps[0] - exact
        passed["ratio, to a threshold"] = ratio(now).lower > ratios[0] + exact
    return pd.DataFrame(passed)


def harmed_first(family, rng, runs, group, levels, usual):
    """Each group had its level of the `usual` utility, and the first now bears the loss."""
    loss, rows = family.draw(rng, (runs, len(group)))
    old = usual.rvs(loss.shape, random_state=rng) * levels[group]
    kept = np.where(np.arange(len(levels)) == 0, 1 - mean_loss(family), 1)
    truth = usual.mean() * np.array([levels * kept, levels])
    return release_passes(old * (1 - loss * (group == 0)), old, rows, group, truth)


def already_lowest(family, rng, runs, users):
    levels = np.where(np.arange(len(family.groups)) == 0, 0.95, 1)
    return harmed_first(family, rng, runs, groups(family, users), levels, stats.uniform(0.9, 0.1))


def seven_tied(family, rng, runs, users):
    """The lowest of many equal, noisy means looks lower than it is, which flatters the candidate."""
    return harmed_first(family, rng, runs, np.arange(users) % 7, np.ones(7), stats.powerlaw(0.55))


def tied_hits(family, rng, runs, users):
    """Each user had all or nothing, so a harmed one may lose as much as the imagined user."""
    return harmed_first(family, rng, runs, np.arange(users) % 3, np.ones(3), stats.bernoulli(0.35))


def overtaken(family, rng, runs, users):
    """The harmed group was the best served, so the lowest pair is another one than before."""
    levels = np.where(np.arange(3) == 0, 1, 1 - mean_loss(family) / 4)
    return harmed_first(family, rng, runs, np.arange(users) % 3, levels, stats.powerlaw(0.55))


def unrelated(family, rng, runs, users):
    """The two models share no luck, so the old figure's error is also in the paired change."""
    loss, rows = family.draw(rng, (runs, users))
    group, usual, levels = np.arange(users) % 2, stats.powerlaw(0.55), np.array([0.7, 1])
    new, old = usual.rvs((2, runs, users), random_state=rng) * levels[group]
    truth = usual.mean() * np.array([levels * [1 - mean_loss(family), 1], levels])
    return release_passes(new * (1 - loss * (group == 0)), old, rows, group, truth)


def retrained(family, rng, runs, users):
    """Seven tied groups, and a tenth of everyone's luck is drawn again. The first also bears the loss."""
    loss, rows = family.draw(rng, (runs, users))
    group, usual = np.arange(users) % 7, stats.powerlaw(0.55)
    old, other = usual.rvs((2, runs, users), random_state=rng)
    new = np.where(rng.random(loss.shape) < 0.1, other, old) * (1 - loss * (group == 0))
    kept = np.where(np.arange(7) == 0, 1 - mean_loss(family), 1)
    return release_passes(new, old, rows, group, usual.mean() * np.array([kept, np.ones(7)]))


def finite(fraction):
    def scenario(family, rng, runs, users):
        """Each run tests this fraction of each group of one population, whose own figures are the truth."""
        group = groups(family, round(users / fraction))
        loss, rows = family.draw(rng, len(group))
        old = rng.uniform(0.9, 1, len(group)) - 0.05 * (group == 0)
        new = old * (1 - loss * (group == 0))
        truth = np.array(
            [np.bincount(group, values * rows) / np.bincount(group, rows) for values in (new, old)]
        )
        members = (np.flatnonzero(group == at) for at in range(len(family.groups)))
        tested = np.hstack(
            [
                rng.permuted(np.tile(of, (runs, 1)), axis=1)[:, : math.ceil(fraction * len(of))]
                for of in members
            ]
        )
        return release_passes(new[tested], old[tested], rows[tested], group[tested[0]], truth, fraction)

    return scenario


RELEASES = {
    "already lowest": (already_lowest, (30, 300, 1_000)),
    "seven tied": (seven_tied, (1_400,)),
    "three tied, on hits": (tied_hits, (900,)),
    "seven tied, retrained": (retrained, (2_100,)),
    "overtaken": (overtaken, (900,)),
    "unrelated": (unrelated, (1_000,)),
    "half of a population": (finite(0.5), (100, 500)),
    "90% of a population": (finite(0.9), (100, 500)),
}


def screened_rates(scenario, family, rng, users):
    """A rate of 3.5% gives 4 or fewer passes in 400 runs once in 600 times, so such a cell stops there."""
    passed = scenario(family, rng, 400, users)
    if passed.sum().max() > 4:
        passed = pd.concat([passed, scenario(family, rng, RUNS - 400, users)])
    return passed.mean()


@pytest.mark.parametrize("name", RELEASES)
def test_a_release_on_its_threshold_rarely_passes(benchmark, name):
    scenario, sizes = RELEASES[name]

    def measure():
        cells = {
            (family, users): screened_rates(
                scenario, FAMILIES[family], np.random.default_rng([at, users]), users
            )
            for at, family in enumerate(FAMILIES)
            for users in sizes
        }
        return pd.DataFrame(cells).T

    table = benchmark.pedantic(measure, rounds=1)
    show(name, pd.concat([table, table.agg(["max", "mean"])]))
    assert table.max().max() <= MOST_WRONG


def test_counting_each_user_once_covers_what_rows_cannot(benchmark):
    loss = FEW_HOLD_MOST.draw(np.random.default_rng(0), 4_000_000)[0].mean()

    def each_user_once(family, rng, users):
        losses, rows = family.draw(rng, (RUNS, users))
        return means(losses, np.ones_like(rows)).interval().upper <= loss

    def measure():
        return pd.concat([rates(kind, {kind.__name__: FEW_HOLD_MOST}) for kind in (ability, each_user_once)])

    show("1% of users have 67 times the rows, and lose more", table := benchmark.pedantic(measure, rounds=1))
    assert table.loc["each_user_once"].max() <= MOST_WRONG < table.loc["ability"].max()


def passes(users, margin, spread=0.03):
    """Equally active users, whose scores have a mean of 0.9."""
    size = 0.9 * 0.1 / spread**2 - 1
    scores = np.random.default_rng(users).beta(0.9 * size, 0.1 * size, (RUNS, users))
    return np.mean(means(scores, np.ones_like(scores)).interval().lower >= 0.9 - margin)


def users_for(margin, spread):
    """The fewest users, to within 2%, with whom 95% of runs pass."""
    few, many = 10, 20
    while passes(many, margin, spread) < 0.95:
        few, many = many, 2 * many
    while many > max(1.02 * few, few + 1):
        middle = (few + many) // 2
        few, many = (few, middle) if passes(middle, margin, spread) >= 0.95 else (middle, many)
    return many


def test_a_model_above_the_threshold_passes(benchmark):
    def measure():
        margins = (0.05, 0.02, 0.012, 0.005)
        return pd.DataFrame({sd: {m: users_for(m, sd) for m in margins} for sd in (0.01, 0.03, 0.1)})

    print(f"\nusers needed, by margin and standard deviation\n{benchmark.pedantic(measure, rounds=1)}")
    print(f"900 users, a deviation of 0.03 and a margin of 0.012: {passes(900, 0.012):.1%} pass")
    assert passes(900, 0.012) >= 0.95
