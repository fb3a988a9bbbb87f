"""What one arm of an experiment does to each group, beside the control."""

from dataclasses import astuple, dataclass

import numpy as np

from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.stats import Estimate, Intervals, difference
from sirea_audit.stats.contrasts import gap, tail_of_all_pairs


@dataclass(frozen=True, eq=False)
class Effects:
    """By group that is large in both arms: the two rates, their `change`, and the one over the other.

    `unevenness` is the change of the group helped `most` less that of the one helped `least`. Its interval
    allows for their having been picked from all the groups, as does that of the ratio of their lifts.
    """

    groups: list[str]
    before: Intervals
    after: Intervals
    change: Intervals
    lift: Intervals
    most: str
    least: str
    unevenness: Estimate
    relative_unevenness: Estimate | None
    gaps: tuple[Estimate, Estimate]

    @property
    def is_uneven(self) -> bool:
        return (self.unevenness.lower or 0) > 0

    def in_words(self, model: str) -> str:
        most, least = (
            float(self.change.estimate[self.groups.index(name)]) for name in (self.most, self.least)
        )
        apart = Estimate(*(100 * (end or 0) for end in astuple(self.unevenness)))
        figures = (
            f"{self.most} {100 * most:+.2f} points, {self.least} {100 * least:+.2f}; apart by {apart:.2f}"
        )
        if not self.is_uneven:
            return f"{model} is not shown to help one group more than another: {figures}"
        verb = (
            f"helps {self.most} more than {self.least}"
            if most > -least
            else f"hurts {self.least} more than {self.most}"
        )
        if self.relative_unevenness and (self.relative_unevenness.lower or 0) <= 1:
            verb += ", though not clearly in proportion to their rates"
        return f"{model} {verb}: {figures}"

    @property
    def levelled_down(self) -> tuple[str, str] | None:
        """The better-off and the worse-off group, if the gap narrowed by the first's loss alone."""
        best, worst = int(self.before.estimate.argmax()), int(self.before.estimate.argmin())
        before, after = self.gaps
        narrowed = (before.lower or 0) > 0 and after.estimate < before.estimate
        if narrowed and self.change.upper[best] < 0 and self.change.lower[worst] <= 0:
            return self.groups[best], self.groups[worst]
        return None


def effects(treated: Comparison, control: Comparison) -> Effects | None:
    """The arms count as separate samples. Where they share users, that is cautious."""
    groups = [name for name in treated.large if name in control.large]
    if len(groups) < 2:
        return None
    after, before = (each.means[[each.large.index(name) for name in groups]] for each in (treated, control))
    change = after.minus(before)
    least, most = (int(at) for at in np.argsort(change.estimate, kind="stable")[[0, -1]])
    tail = tail_of_all_pairs(len(groups))
    changes, lifts = after.minus(before, tail), after.over(before, tail)
    ends = lifts.stacked()[:, [most, least]]
    relative = None
    if np.all((ends > 0) & np.isfinite(ends)):
        logs = difference(*(Estimate(*map(float, one)) for one in np.log(ends).T))
        relative = Estimate(*(float(np.exp(end or 0)) for end in (logs.estimate, logs.lower, logs.upper)))
    return Effects(
        groups,
        before.interval(),
        after.interval(),
        change,
        after.over(before),
        groups[most],
        groups[least],
        difference(changes.at(most), changes.at(least)),
        relative,
        (gap(before).at(), gap(after).at()),
    )
