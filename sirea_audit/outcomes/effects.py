"""What one model, or one arm of an experiment, does to each group beside another."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.origin import Quantity
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stats import Estimate, Intervals, difference, quotient
from sirea_audit.stats.contrasts import gap, tail_of_all_pairs


@dataclass(frozen=True, eq=False)
class Effects:
    """By group that is large in both arms: the two rates, their `change`, and the one over the other.

    `unevenness` is how far apart the changes of the groups helped `most` and `least` are. Its interval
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
    relative_unevenness: Estimate
    gaps: tuple[Estimate, Estimate]
    #: Whether a rise hurts.
    is_unwanted: bool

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
        helps = most < -least if self.is_unwanted else most > -least
        verb = (
            f"helps {self.most} more than {self.least}"
            if helps
            else f"hurts {self.least} more than {self.most}"
        )
        if (self.relative_unevenness.lower or 0) <= 1:
            verb += ", though not clearly in proportion to their rates"
        return f"{model} {verb}: {figures}"

    @property
    def levelled_down(self) -> tuple[str, str] | None:
        """The better-off and the worse-off group, if the gap narrowed by the first's loss alone."""
        best, worst = int(self.before.estimate.argmax()), int(self.before.estimate.argmin())
        has_lost, has_gained = self.change.upper < 0, self.change.lower > 0
        if self.is_unwanted:
            best, worst, has_lost, has_gained = worst, best, has_gained, has_lost
        before, after = self.gaps
        narrowed = (before.lower or 0) > 0 and after.estimate < before.estimate
        if narrowed and has_lost[best] and not has_gained[worst]:
            return self.groups[best], self.groups[worst]
        return None


def effects(treated: Comparison, control: Comparison, *, is_unwanted: bool) -> Effects | None:
    """The arms count as separate samples. Where they share users, that is cautious."""
    groups = [name for name in treated.large if name in control.large]
    if len(groups) < 2:
        return None
    after, before = (each.means[[each.large.index(name) for name in groups]] for each in (treated, control))
    change = after.minus(before)
    least, most = (int(at) for at in np.argsort(change.estimate, kind="stable")[[0, -1]])
    tail = tail_of_all_pairs(len(groups))
    changes, lifts = after.minus(before, tail), after.over(before, tail)
    relative = quotient(lifts.at(most), lifts.at(least), after.add_reaches)
    return Effects(
        groups,
        before.interval(),
        after.interval(),
        change,
        after.over(before),
        groups[least if is_unwanted else most],
        groups[most if is_unwanted else least],
        difference(changes.at(most), changes.at(least), after.add_reaches),
        relative,
        (gap(before).at(), gap(after).at()),
        is_unwanted,
    )


@dataclass(frozen=True)
class GroupChanges:
    """Each group's mean `before` and `now`, and the one over the other.

    `reference` is whose it was before.
    """

    reference: str
    before: Mapping[str, Estimate]
    now: Mapping[str, Estimate]
    lift: Mapping[str, Estimate]
    #: Whether a rise hurts.
    is_unwanted: bool

    @classmethod
    def of_means(
        cls, reference: str, before: Mapping[str, Estimate], now: Mapping[str, Estimate], outcome: Quantity
    ) -> "GroupChanges":
        """From separate samples, as with a baseline or another arm."""
        lift = {name: quotient(mean, before[name]) for name, mean in now.items() if name in before}
        return cls(reference, before, now, lift, outcome.is_unwanted)

    @classmethod
    def of_models(
        cls, outcomes: UserOutcomes, model: str, reference: str, grouping: Grouping
    ) -> "GroupChanges":
        """Paired by user where the two were tested on the same users."""
        new, old = (outcomes.compare(name, grouping) for name in (model, reference))
        before, now = old.large_means, new.large_means
        if not outcomes.share_users(model, reference):
            return cls.of_means(reference, before, now, outcomes.outcome)
        lifts = grouping.means(new.values, new.weights, over=old.values)[new.large_rows].interval()
        lift = {name: lifts.at(at) for at, name in enumerate(new.large)}
        return cls(reference, before, now, lift, outcomes.outcome.is_unwanted)

    def levelled_down(self, allowed: float, *, is_narrower: bool) -> tuple[str, str] | None:
        """A better-off group and the worst-off one, if the first was pulled down towards the second.

        It is proven to have lost more than the fraction `allowed`, and more than the other gained. A loss
        that both share in proportion is a matter of utility, unless it makes the figure look better.
        """
        if not self.lift:
            return None
        sign = -1 if self.is_unwanted else 1
        before = {name: sign * self.before[name].estimate for name in self.lift}
        now = {name: sign * self.now[name].estimate for name in self.lift}
        worst = min(before, key=before.__getitem__)
        gain = now[worst] - before[worst]
        for name in sorted(before.keys() - {worst}, key=lambda name: -before[name]):
            lift, relative = self.lift[name], quotient(self.lift[name], self.lift[worst])
            if self.is_unwanted:
                has_lost = (lift.lower or 0) > 1 + allowed
                is_singled_out = (relative.lower or 0) > 1
            else:
                has_lost = lift.upper is not None and lift.upper < 1 - allowed
                is_singled_out = (relative.upper or 0) < 1
            if has_lost and before[name] - now[name] > gain and (is_singled_out or is_narrower):
                return name, worst
        return None
