"""Which group is served worse, where, and what to try, for any comparison of different people."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.diagnosis.conditions import Condition, group_conditions
from sirea_audit.diagnosis.outcomes import Outcome, at_equal, of_rows, of_shown, places
from sirea_audit.diagnosis.record import LIST_QUALITY, Contrast, Diagnosis, Row
from sirea_audit.diagnosis.slicer import Slicer
from sirea_audit.diagnosis.words import amount, level, number_format, people
from sirea_audit.doubts import Aspect
from sirea_audit.outcomes.activity import gap_at_equal_activity
from sirea_audit.outcomes.effects import GroupChanges
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stats import contrasts, difference


class GroupSlicer(Slicer):
    @cached_property
    def _groups(self) -> list[Condition]:
        single = (
            grouping for grouping in self.table.groupings if len(grouping.by) == 1 and not grouping.survey
        )
        return [group for grouping in single for group in group_conditions(grouping)]

    def outcomes(self, model: str) -> Sequence[Outcome]:
        column = self.table.of(model)
        background = self.table.background
        outcome = self.table.outcome
        shape = len(column.value), 0 if background.catalogue is None else len(background.catalogue)
        tested = np.flatnonzero(column.tested)
        by_user = of_rows(outcome.name, shape, tested, None, column.value[tested], unit=outcome.unit)
        if background.held_out is not None:
            # A user with more held-out items is easier to serve, which is no merit of the model.
            by_user = at_equal(by_user, background.held_out[tested])
        if column.lists is not None:
            history = None if background.history is None else background.history.nonzero()
            shown = places(column.lists.user, column.lists.items)
            return [by_user, of_shown(shape, *shown, history=history, groups=self._groups)]
        if column.sample is None:
            return [by_user]
        sample = column.sample
        by_item = [
            of_rows(outcome.name, shape, sample.user, sample.item, sample.outcome, unit=outcome.unit),
            of_shown(shape, sample.user, sample.item, groups=self._groups),
        ]
        return [by_user, *by_item] if sample.thinning > 1 else by_item

    def with_slices(
        self, diagnosis: Diagnosis, model: str, grouping: Grouping, aspect: Aspect, against: str | None
    ) -> Diagnosis:
        """The search looks for where an outcome is low, which is no harm if it is unwanted."""
        if aspect == "outcome" and self.table.outcome.is_unwanted:
            return diagnosis
        return super().with_slices(diagnosis, model, grouping, aspect, against)

    def harmed(self, model: str) -> str | None:
        groupings = self.table.groupings
        return self.table.compare(model, groupings[0]).worse_off if len(groupings) == 1 else None

    def informative(self, model: str) -> bool:
        return not any(doubt.voids for doubt in self.table.doubts if doubt.model == model) and bool(
            np.nansum(self.table.of(model).value)
        )


def diagnose_groups(
    table: UserOutcomes, model: str, grouping: Grouping, change: GroupChanges | None = None
) -> Diagnosis:
    comparison = table.compare(model, grouping)
    worst, best, gap = comparison.worst, comparison.best, comparison.gap_among_large
    if worst is None or best is None or gap is None:
        return Diagnosis("no group is shown to be: there are too few users to compare")
    outcome = table.outcome
    if outcome.is_unwanted:
        worst, best = best, worst
    causes = _GapCauses(table, model, grouping, worst, best)
    rows = list(causes.rows(change))
    if grouping.membership is not None and not grouping.membership.is_random:
        return Diagnosis("no group is shown to be: that takes a random survey", rows)
    if comparison.worse_off is None:
        return Diagnosis("no group is shown to be: the differences are within the noise", rows)
    harmed, favoured = (people(str(grouping), name) for name in (worst, best))
    received, expected = (comparison.groups[name].mean.estimate for name in (worst, best))
    apart = amount(gap, outcome.unit, "higher" if outcome.is_unwanted else "lower")
    seen = f"{harmed}: their {outcome.name} is {apart} than for {favoured}"
    if outcome.is_unwanted:  # A contrast, and what to try, are about getting too little.
        return Diagnosis(seen, rows, worst)
    contrast = Contrast(plain_outcome(table), outcome.unit, harmed, received, favoured, expected)
    return Diagnosis(seen, rows, worst, list(causes.steps()), contrast=contrast)


def overall_row(table: UserOutcomes, model: str) -> Row:
    mean = table.publishable_mean(model)
    return Row("overall", f"{table.outcome.name} {mean:{number_format(table.outcome.unit)}}")


def plain_outcome(table: UserOutcomes) -> str:
    """The outcome's name, for a reader who does not know the ranking metrics."""
    return LIST_QUALITY if table.origin.kind == "groups" else table.outcome.name


class _GapCauses:
    """The worst served group beside the best, and how much of their gap each known cause explains."""

    def __init__(self, table: UserOutcomes, model: str, grouping: Grouping, worst: str, best: str) -> None:
        self.table = table
        self.model = model
        self.grouping = grouping
        self.worst = worst
        self.best = best
        self.comparison = table.compare(model, grouping)
        self.spec = number_format(table.outcome.unit)
        self.equal_activity = gap_at_equal_activity(table, model, grouping)
        positions = table.at_equal_positions(model, grouping)
        self.equal_positions = None
        if positions is not None and positions.means.estimate.any():
            self.equal_positions = contrasts.ratio(positions.means).at()

    def rows(self, change: GroupChanges | None) -> Iterator[Row]:
        outcome = self.table.outcome.name
        groups = self.comparison.groups
        is_surveyed = self.grouping.membership is not None and self.grouping.membership.is_random
        counted = "surveyed" if is_surveyed else "tested"
        for label, name in (("served worst", self.worst), ("served best", self.best)):
            yield Row(
                label, f"{name}: {outcome} {groups[name].mean:{self.spec}}, {groups[name].users:,} {counted}"
            )
        if change is not None and {self.worst, self.best} <= change.before.keys():
            moves = (
                f"{name} from {change.before[name].estimate:{self.spec}} to "
                f"{groups[name].mean.estimate:{self.spec}}"
                for name in (self.worst, self.best)
            )
            yield Row("both groups", f"against {change.reference}: {outcome} of {', and of '.join(moves)}")
        if self.equal_activity:
            yield Row("at equal activity", f"a gap of {self.equal_activity}")
        as_shown = self.comparison.ratio_among_large
        if self.equal_positions and as_shown:
            ratios = f"a ratio of {self.equal_positions}, against {as_shown.estimate:.3f} as shown"
            yield Row("at equal positions", ratios)

    def steps(self) -> Iterator[str]:
        who = people(str(self.grouping), self.worst)
        column = self.table.of(self.model)
        gap = self._gap_in(column.value)
        if column.coverage is not None and self._gap_in(column.coverage) > 0.01:
            yield self._give_lists(who, column.coverage, gap)
        if self.equal_activity is not None and self.equal_activity.estimate < gap / 2:
            yield (
                f"look at how {self.model} serves users with as much history as {who} have: among users of "
                f"equal activity, the gap of {level(gap, '')} is "
                f"{level(self.equal_activity.estimate, '', gap)}"
            )
        as_shown = self.comparison.ratio_among_large
        if self.equal_positions and as_shown:
            if (self.equal_positions.lower or 0) > as_shown.estimate:
                yield f"find out why {self.worst} is shown items at worse positions: that explains part of it"
            if (self.equal_positions.upper or 1) < 0.9:
                yield f"look at which items {self.worst} is shown: positions do not explain all of it"
        yield from self._better_model(who)

    def _means(self, values: FloatArray) -> FloatArray:
        """Those of the worst and the best served group."""
        rows = [self.grouping.names.index(name) for name in (self.worst, self.best)]
        return self.grouping.means(values).estimate[rows]

    def _gap_in(self, values: FloatArray) -> float:
        low, high = self._means(values)
        return float(high - low)

    def _give_lists(self, who: str, coverage: FloatArray, gap: float) -> str:
        covered = self._means(coverage)[0]
        step = f"give a list to the {1 - covered:.0%} of {who} who have none"
        if covered > 0:
            among_listed = self._gap_in(np.where(coverage > 0, self.table.of(self.model).value, np.nan))
            step += f": among users with one, the gap of {level(gap, '')} is {level(among_listed, '', gap)}"
        return step

    def _better_model(self, who: str) -> Iterator[str]:
        models = {name: self.table.compare(name, self.grouping).large_means for name in self.table.models}
        means = {name: groups[self.worst] for name, groups in models.items() if self.worst in groups}
        better = max(means, key=lambda name: means[name].estimate)
        now = means[self.model]
        there = means[better]
        if (difference(there, now).lower or 0) > 0:
            yield (
                f"learn from {better}, which serves {who} better: their {self.table.outcome.name} of "
                f"{now.estimate:{self.spec}} is {there.estimate:{self.spec}} there"
            )
