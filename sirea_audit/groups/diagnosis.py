"""Who a model serves worse, where, and what to try."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.diagnosis.conditions import Condition, Features, group_conditions
from sirea_audit.diagnosis.groups import direction_row, ends, worse_off
from sirea_audit.diagnosis.outcomes import Outcome, at_equal, of_rows, of_shown, places
from sirea_audit.diagnosis.slicer import Slicer
from sirea_audit.diagnosis.words import level, people
from sirea_audit.measures.audit import Diagnosis
from sirea_audit.measures.spec import Measurement
from sirea_audit.metrics.relevance import is_relevant
from sirea_audit.outcomes.comparison import Comparison, samples
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.lists.evidence import GroupEvidence
from sirea_audit.report.drawing.names import measure_name
from sirea_audit.rules.check import Row
from sirea_audit.stats import Estimate, difference


class GroupSlicer(Slicer):
    def __init__(self, evidence: GroupEvidence) -> None:
        super().__init__(list(evidence.utilities))
        self.evidence = evidence
        self.metric = measure_name(str(evidence.settings["metric"]))

    @cached_property
    def _groups(self) -> list[Condition]:
        single = (grouping for grouping in self.evidence.groupings if len(grouping.by) == 1)
        return [group for grouping in single for group in group_conditions(grouping)]

    @cached_property
    def _training(self) -> slice:
        """The interactions that say what users like: all of them, where the data are split anew."""
        return slice(
            self.evidence.coded.training_rows if self.evidence.settings["protocol"] == "given" else None
        )

    def find_features(self) -> Features:
        coded, rows = self.evidence.coded, self._training
        sides = (coded.user, coded.users), (coded.item, coded.items)
        counts = (np.bincount(codes[rows], minlength=len(everyone)) for codes, everyone in sides)
        return Features(coded.users, coded.items, coded.header.items, *counts)

    def _utility(self, model: str) -> Outcome:
        """A user with more held-out items is easier to serve, which is no merit of the model."""
        evidence, coded, tested = self.evidence, self.evidence.coded, self.evidence.tested
        outcome = of_rows(
            self.metric, (len(coded.users), 1), tested, None, evidence.utilities[model].utility[tested]
        )
        if evidence.settings["protocol"] != "given":
            return outcome
        return at_equal(
            outcome,
            np.bincount(
                coded.user[coded.training_rows :][is_relevant(coded.values.iloc[coded.training_rows :])],
                minlength=len(coded.users),
            )[tested],
        )

    def outcomes(self, model: str) -> Sequence[Outcome]:
        coded, served = self.evidence.coded, self.evidence.utilities[model]
        history = coded.user[self._training], coded.item[self._training]
        shape, shown = (len(coded.users), len(coded.items)), places(served.list_user, served.top_items)
        return [self._utility(model), of_shown(shape, *shown, history=history, groups=self._groups)]

    def harmed(self, model: str) -> str | None:
        grouping, *others = self.evidence.groupings
        utility = self.evidence.utilities[model].utility
        return None if others else worse_off(self.evidence.compare(grouping, utility))

    def informative(self, model: str) -> bool:
        served = self.evidence.utilities[model]
        return bool(served.trial_utility.any()) and not served.all_tied

    def diagnosis(
        self,
        measurement: Measurement,
        grouping: Grouping,
        comparisons: Mapping[str, Comparison],
        equal: Estimate | None,
    ) -> Diagnosis:
        """`comparisons` holds every model's on this grouping, and `equal` is the gap at equal activity."""
        model, comparison = measurement.model, comparisons[measurement.model]
        rows, pair = [direction_row(grouping, comparison, self.metric)], ends(comparison)
        if pair is None:
            return Diagnosis(rows)
        for label, name in zip(("served worst", "served best"), pair, strict=True):
            group, metric = comparison.groups[name], self.evidence.settings["metric"]
            rows.append(Row(label, f"{name}: {metric} {group.mean}, {group.users:,} tested"))
        means = {name: [each.groups[end].mean for end in pair] for name, each in comparisons.items()}
        if against := measurement.against:
            paths = zip(pair, means[against], means[model], strict=True)
            moved = (
                f"{name} from {before.estimate:.3f} to {now.estimate:.3f}" for name, before, now in paths
            )
            rows.append(Row(f"against {against}", f"{self.metric} of {', and of '.join(moved)}"))
        if equal:
            rows.append(Row("at equal activity", f"a gap of {equal}"))
        if (harmed := worse_off(comparison)) is None:
            return Diagnosis(rows)
        steps, best = (
            list(self._what_ifs(model, grouping, pair, equal)),
            max(means, key=lambda m: means[m][0].estimate),
        )
        now, then = means[model][0], means[best][0]
        if (difference(then, now).lower or 0) > 0:
            steps.append(
                f"learn from {best}, which serves {people(str(grouping), harmed)} better: their "
                f"{self.metric} of {now.estimate:.3f} is {then.estimate:.3f} there"
            )
        return Diagnosis(rows, harmed, steps)

    def _what_ifs(
        self, model: str, grouping: Grouping, pair: tuple[str, str], equal: Estimate | None
    ) -> Iterator[str]:
        """How much of a gap is down to missing lists, and how much to activity; `equal` leaves that out."""
        served, who = self.evidence.utilities[model], people(str(grouping), pair[0])
        ends = [grouping.names.index(name) for name in pair]

        def means(values: FloatArray) -> tuple[float, float]:
            parts = samples(grouping, values)
            low, high = (float(parts[end].mean()) if len(parts[end]) else np.nan for end in ends)
            return low, high

        (low, high), (covered, theirs) = means(served.utility), means(served.coverage)
        gap = level(high - low, "")
        if covered < theirs - 0.01:
            listed = means(np.where(served.coverage > 0, served.utility, np.nan))
            among = (
                f": among users with one, the gap of {gap} is {level(listed[1] - listed[0], '', high - low)}"
            )
            yield f"give a list to the {1 - covered:.0%} of {who} who have none{among * (covered > 0)}"
        if equal is not None and equal.estimate < (high - low) / 2:
            yield (
                f"look at how {model} serves users with as much history as {who} have: among users of equal "
                f"activity, the gap of {gap} is {level(equal.estimate, '', high - low)}"
            )
