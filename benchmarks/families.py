"""Populations of users, on which the intervals' error rates are measured.

They were fixed before any rate was seen. Add to them; never change one to improve a figure.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def rare(share, loss, usual):
    return lambda rng, n: np.where(rng.random(n) < share, loss, usual * rng.uniform(0.5, 1.5, n))


def zero_inflated(zeros):
    return lambda rng, n: (rng.random(n) >= zeros) * rng.beta(1, 4, n)


def skewed(rng, n):
    return rng.beta(1, 20, n)


def pareto(rng, n):
    return 0.01 * rng.pareto(1.5, n)


def normal(rng, n):
    return rng.normal(0.1, 0.03, n)


def log_normal(sigma):
    return lambda rng, n: np.ceil(rng.lognormal(1.5, sigma, n))


@dataclass(frozen=True)
class Family:
    """Each user's loss and number of rows, and the groups' shares of the users, the harmed one first.

    `link` makes the loss depend on the rows.
    """

    loss: Callable
    rows: Callable = lambda rng, n: np.full(n, 5.0)
    groups: tuple = (0.5, 0.5)
    link: Callable = lambda loss, rows: loss

    def draw(self, rng, shape):
        rows = self.rows(rng, shape)
        return np.clip(self.link(self.loss(rng, shape), rows), 0, 1), rows


FAMILIES = {
    "normal": Family(normal),
    "uniform": Family(lambda rng, n: rng.random(n)),
    "skewed": Family(skewed),
    "U-shaped": Family(lambda rng, n: rng.beta(0.5, 0.5, n)),
    "steps of a tenth": Family(lambda rng, n: rng.binomial(10, 0.15, n) / 10),
    "30% lose all": Family(rare(0.3, 1, 0)),
    "70% lose nothing": Family(zero_inflated(0.7)),
    "95% lose nothing": Family(zero_inflated(0.95)),
    "Pareto": Family(pareto),
    "log-normal": Family(lambda rng, n: rng.lognormal(-4, 1.5, n)),
    "0.5% lose 0.9": Family(rare(0.005, 0.9, 0.005)),
    "2% lose 0.5": Family(rare(0.02, 0.5, 0)),
    "3% lose all": Family(rare(0.03, 1, 0)),
    "2% are spared": Family(rare(0.02, 0, 0.4)),
    "skewed; activity σ 1.5": Family(skewed, log_normal(1.5)),
    "3% lose all; activity σ 1": Family(rare(0.03, 1, 0), log_normal(1)),
    "3% lose all; activity σ 1.5": Family(rare(0.03, 1, 0), log_normal(1.5)),
    "70% lose nothing; Pareto activity": Family(zero_inflated(0.7), lambda rng, n: np.ceil(rng.pareto(2, n))),
    "the active lose more": Family(skewed, log_normal(1), link=lambda loss, rows: loss * np.log1p(rows)),
    "the inactive lose more": Family(skewed, log_normal(1), link=lambda loss, rows: 8 * loss / rows),
    "normal; groups 1:9": Family(normal, groups=(0.1, 0.9)),
    "70% lose nothing; groups 9:1": Family(zero_inflated(0.7), groups=(0.9, 0.1)),
    "3% lose all; groups 1:4": Family(rare(0.03, 1, 0), groups=(0.2, 0.8)),
    "Pareto; four groups; activity σ 1": Family(pareto, log_normal(1), groups=(0.1, 0.2, 0.3, 0.4)),
}

#: No interval over rows covers this: a sample with none of the few shows no sign of them.
FEW_HOLD_MOST = Family(
    skewed,
    lambda rng, n: np.where(rng.random(n) < 0.01, 67.0, 1.0),
    link=lambda loss, rows: loss + 0.3 * (rows > 1),
)
