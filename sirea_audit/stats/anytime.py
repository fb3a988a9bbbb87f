"""Intervals that stay valid wherever a random sequence of a test set's rows is stopped.

A confidence sequence by betting (Waudby-Smith and Ramdas, 2024) bounds the test set's own mean. The
rule for bounded means then adds how far that may lie from the population's. The two share the 2.5%.
"""

import math
from dataclasses import dataclass

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.stats.means import TAIL, Means, Range, by_user
from sirea_audit.stats.sums import Values
from sirea_audit.stats.value import Estimate

ROWS_TAIL = 0.01
USERS_TAIL = TAIL - ROWS_TAIL

#: The fractions of its capital that each gambler stakes, and their shares of it at the start. Any choice is
#: valid. The boldest gets most, since it wins fastest on scores that lie close together.
_STAKES = 0.99 * 0.4 ** np.arange(8)
_SHARES = np.array([0.7, 0.15, *[0.025] * 6])


@dataclass(frozen=True, eq=False)
class Draws:
    """Rows drawn at random, without replacement, from a test set whose users have `rows` rows each.

    `owner` is each drawn row's user, and `order` lists the drawn rows as they came.
    """

    rows: IntArray
    owner: IntArray
    order: IntArray

    def mean(self, values: Values, over: FloatArray | None = None, *, within: Range = (0, 1)) -> Estimate:
        """The population's mean over rows or, with `over`, its ratio to that of other values from 0 to 1."""
        low, span = within[0], within[1] - within[0]
        scaled = (np.asarray(values, np.float64) - low) / span
        estimate = float(scaled.mean() / (1 if over is None else over.mean()))
        spread = self._users(scaled, over).interval(USERS_TAIL).at()
        if spread.lower is None or spread.upper is None or len(np.unique(self.owner)) < 2:
            return Estimate(low + span * estimate)
        top = 1.0 if over is None else max(1.0, estimate)
        lower = max(self._bound(scaled, over, estimate, 0) - (spread.estimate - spread.lower), 0)
        upper = min(self._bound(scaled, over, estimate, top) + (spread.upper - spread.estimate), top)
        return Estimate(low + span * estimate, low + span * lower, low + span * upper)

    def settles(self, values: FloatArray, over: FloatArray | None, threshold: float) -> bool:
        """Whether the interval of `mean` lies wholly on one side of the threshold."""
        estimate = values.mean() / (1 if over is None else over.mean())
        if not self._refutes(values, over, threshold, above=estimate > threshold):
            return False
        value = self.mean(values, over)
        return (
            value.lower is not None and value.upper is not None and not value.lower < threshold <= value.upper
        )

    def _users(self, values: FloatArray, over: FloatArray | None) -> Means:
        """The whole test set, as far as it is known: a user with no drawn row borrows one from another."""

        def filled(drawn: FloatArray) -> FloatArray:
            means = np.resize(drawn[self.order], len(self.rows))
            of_drawn, count = by_user(drawn, self.owner)
            means[np.flatnonzero(count)] = of_drawn[count > 0]
            return means

        if over is None:
            return Means.of(filled(values), self.rows)
        return Means.of_ratio(filled(values), filled(over), self.rows)

    def _bound(self, values: FloatArray, over: FloatArray | None, estimate: float, end: float) -> float:
        """The refuted level of the test set's mean that is nearest to the estimate, towards `end`."""
        if len(values) == self.rows.sum():
            return estimate
        near, far = estimate, end
        while abs(far - near) > 1e-6:
            level = (near + far) / 2
            near, far = (near, level) if self._refutes(values, over, level, above=end == 0) else (level, far)
        return far

    def _refutes(self, values: FloatArray, over: FloatArray | None, level: float, *, above: bool) -> bool:
        """Whether betting that the mean is `above` this level, or else below it, has won enough."""
        excess = (values - level * (1 if over is None else over))[self.order]
        gains, worst = (excess, level) if above else (-excess, 1 - level if over is None else 1)
        # Were the level right, the gains would sum to 0: this is what the rows still to come would average.
        fair = -(np.cumsum(gains) - gains) / (self.rows.sum() - np.arange(len(gains)))
        if (fair < -worst).any():
            return True
        odds = (gains - fair) / np.maximum(fair + worst, 1e-12)
        capital = [np.log1p(stake * odds).sum() for stake in _STAKES]
        return bool(np.logaddexp.reduce(capital + np.log(_SHARES)) >= -math.log(ROWS_TAIL))
