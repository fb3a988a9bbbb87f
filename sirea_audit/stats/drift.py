"""An e-detector: has one group's rate fallen below a share of another's, since some period?

It may be asked every period. With x a user's rate in a period, θ the share, and κ a stake, the period gives

    e = Π_A (1 - κx) · Π_B (1 + κθ(n_A / n_B) x)

for groups A and B. While A's mean is at least θ times B's, e has a mean of at most 1, whatever the level of
the rates that period. R ← (R + 1) · e sums the evidence over every possible start (Shiryaev and Roberts;
Shin, Ramdas and Rinaldo, "E-detectors", 2023), and the mean of R over stakes and pairs reaches
`PERIODS / TAIL` within `PERIODS` periods with a chance of at most `TAIL`.

That holds for independent rates. Users return, so a signal must be confirmed by an interval over users.
"""

from dataclasses import dataclass

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.stats.means import TAIL

PERIODS = 90
#: Small stakes suit a slight fall among many users, and large ones a steep fall or many impressions a user.
STAKES = 0.8 / 2.0 ** np.arange(7)


@dataclass(frozen=True)
class Signal:
    """In `period` the evidence was enough. The fall most likely began in period `since`."""

    period: int
    since: int
    log_evidence: float


def signals(
    users: FloatArray, period: IntArray, group: IntArray, rate: FloatArray, share: float
) -> list[Signal]:
    """`users` counts those who were active, by period and group. The rest list the users' rates above 0."""
    periods, groups = users.shape

    def summed(values: FloatArray) -> FloatArray:
        return np.bincount(period * groups + group, values, users.size).reshape(users.shape).astype(float)

    sums, squares = summed(rate), summed(rate**2)
    losses = np.stack([summed(np.log1p(-stake * rate)) for stake in STAKES], axis=-1)
    low, high = np.nonzero(~np.eye(groups, dtype=bool))

    log_total = np.full((len(low), len(STAKES)), -np.inf)
    best_run = np.zeros_like(log_total)
    best_start = np.zeros(log_total.shape, dtype=np.int64)
    raised = []
    for now in range(periods):
        scale = np.outer(share * users[now, low] / np.maximum(users[now, high], 1), STAKES)
        # log(1 + cx) ≥ cx - (cx)² / 2, so B's users need only two sums, whichever group A is.
        gains = np.maximum(scale * sums[now, high, None] - scale**2 * squares[now, high, None] / 2, 0)
        log_e = np.where(users[now, high, None] > 0, losses[now, low] + gains, 0)
        log_total = np.logaddexp(log_total, 0) + log_e
        best_start[best_run <= 0] = now
        best_run = np.maximum(best_run, 0) + log_e
        log_mean = float(np.logaddexp.reduce(log_total, axis=None) - np.log(log_total.size))
        if log_mean >= np.log(PERIODS / TAIL):
            raised.append(Signal(now, int(best_start.flat[best_run.argmax()]), log_mean))
    return raised
