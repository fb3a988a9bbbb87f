"""How often each kind of check passes with the truth on its threshold, and how many users a pass needs."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special

from benchmarks.families import FAMILIES, FEW_HOLD_MOST
from sirea_audit.irt.calibrated import calibrated_ability, calibrated_mean
from sirea_audit.stats import Means, difference
from sirea_audit.stats.contrasts import gap, gap_change, ratio

RUNS, SIZES, MOST_WRONG = 2_000, (30, 100, 300, 1_000, 3_000), 0.04


@cache
def mean_loss(family):
    loss, rows = family.draw(np.random.default_rng(0), 4_000_000)
    return np.average(loss, weights=rows)


def means(values, rows, group=None, within=(0, 1)):
    """One mean a run (a row of `values`), or one a group and run."""
    runs = np.arange(len(values))
    cells = runs if group is None else np.arange(group.max() + 1)[:, None] * len(runs) + runs
    code = np.broadcast_to(runs[:, None] if group is None else cells[group].T, values.shape)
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


def paired_gap(family, rng, users):
    loss, rows = family.draw(rng, (RUNS, users))
    group = groups(family, users)
    old = rng.uniform(0.9, 1, loss.shape) - 0.05 * (group == 0)
    new = old * (1 - loss * (group == 0))
    change = gap_change(
        means(new, rows, group), means(old, rows, group), means(new - old, rows, group, (-1, 1))
    )
    return change.upper <= 0.9 * mean_loss(family)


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
    paired_gap,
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
