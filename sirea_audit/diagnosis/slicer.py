"""The slices of a table of outcomes, and what they add to a diagnosis."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from functools import cached_property

import pandas as pd

from sirea_audit.diagnosis import finder, words
from sirea_audit.diagnosis.conditions import SegmentFeatures, meeting
from sirea_audit.diagnosis.outcomes import Outcome
from sirea_audit.diagnosis.record import Diagnosis, Row, Slice
from sirea_audit.doubts import Aspect
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stats.value import NO_ESTIMATE

COLUMNS = (
    *("segment", "description", "outcome", "harm", "lower", "upper", "expected", "users"),
    *("hard_for", "shared", "change", "change_lower", "change_upper"),
)


class Slicer(ABC):
    """Nothing is worked out until it is asked for, so a check that passes costs nothing."""

    def __init__(self, table: UserOutcomes) -> None:
        self.table = table
        self.models = tuple(name for name, column in table.models.items() if column.tested.any())

    @abstractmethod
    def outcomes(self, model: str) -> Sequence[Outcome]:
        """The audit's own outcome first. Every model has the same ones, in the same order."""

    def harmed(self, model: str) -> str | None:
        """The group that is worse off overall, whose slices come first."""
        return None

    def informative(self, model: str) -> bool:
        """Whether the model could have shown a harm that lies in the data."""
        return True

    def steps(self, model: str) -> Iterable[str]:
        """What to try, whichever check failed."""
        return ()

    @cached_property
    def features(self) -> SegmentFeatures:
        known = self.table.background
        users = known.attributes.reset_index(drop=True).reindex(range(len(known.user_ids)))
        users["user_id"] = known.user_ids
        return SegmentFeatures(users, known.catalogue, known.items, known.activity, known.popularity)

    def slices(self, model: str, against: str | None = None) -> tuple[Slice, ...]:
        if against is not None and (against == model or against not in self.models):
            others = examples((name for name in self.models if name != model), 10) or "none"
            raise InputError(f"against is {against!r}. Name another model of this audit: {others}.")
        if against is None and model != self.table.live:
            against = self.table.live

        def search() -> tuple[Slice, ...]:
            peers = [name for name in self.models if name != model and self.informative(name)]
            return finder.slices(
                model,
                self.outcomes,
                self.features,
                others=peers,
                against=against,
                harmed=self.harmed(model),
                least_users=self.table.min_group_size,
            )

        return self.table.once((Slice, model, against), search)

    def frame(self, model: str, against: str | None = None) -> pd.DataFrame:
        rows = [
            (
                *(segment.segment, segment.description, segment.outcome, *astuple(segment.harm)),
                *(segment.expected, segment.users, segment.hard_for, segment.shared),
                *astuple(segment.change or NO_ESTIMATE),
            )
            for segment in self.slices(model, against)
        ]
        numbers = ("harm", "lower", "upper", "expected", "shared", *COLUMNS[-3:])
        return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(numbers, float) | {"users": int})

    def with_slices(
        self, diagnosis: Diagnosis, model: str, grouping: Grouping, aspect: Aspect, against: str | None
    ) -> Diagnosis:
        """A measure's own diagnosis, with where its harm is largest and what to try there."""
        slices, others = self._of_the_check(diagnosis, model, grouping, aspect, against)
        rows = list(_rows(model, slices[0], grouping, diagnosis)) if slices else []
        rows += [Row("also", f"{other.description}: {words.harm_in(other)}") for other in others[:1]]
        return replace(
            diagnosis,
            worse_off=diagnosis.worse_off or "no group is shown to be: this evidence gives no direction",
            rows=[*rows, *diagnosis.rows],
            next_steps=[
                *diagnosis.next_steps,
                *self.steps(model),
                *(_step(model, top) for top in slices[:1]),
            ],
            slices=tuple(dict.fromkeys([*slices, *others])),
        )

    def _of_the_check(
        self, diagnosis: Diagnosis, model: str, grouping: Grouping, aspect: Aspect, against: str | None
    ) -> tuple[list[Slice], list[Slice]]:
        """The slices of the check's own group and figure, and those of another outcome that may be its cause.

        The search knows nothing of the check, so all else that it finds is left out.
        """
        if aspect == "outcome" and not self.table.compares_groups:
            slices = list(self.slices(model, against))
            # What is on the lists and how good they are can fail apart.
            return slices, [part for part in slices if part.outcome != slices[0].outcome]
        if diagnosis.harmed is None:
            return [], []
        slices = [
            part for part in self.slices(model, against) if self._lies_in(part, grouping, diagnosis.harmed)
        ]
        if aspect == "shown":
            return [part for part in slices if diagnosis.category in _withheld(part)], []
        return [part for part in slices if not part.is_share], [part for part in slices if _withheld(part)]

    def _lies_in(self, part: Slice, grouping: Grouping, group: str) -> bool:
        """Whether the group's share of the segment is nearer to all of it than to its share of everyone."""
        if not self.table.compares_groups:
            return part.group == group
        row = grouping.names.index(group)
        members = grouping.totals()
        inside = grouping.totals(meeting(part.conditions, "user", len(grouping.code)))
        return bool(inside[row] / inside.sum() >= (1 + members[row] / members.sum()) / 2)


def _withheld(part: Slice) -> list[str]:
    """The categories that the segment's users are shown less of."""
    named = [
        condition.value for condition in part.conditions if condition.side == "item" and not condition.ordered
    ]
    return named if part.is_share else []


def _rows(model: str, top: Slice, grouping: Grouping, diagnosis: Diagnosis) -> Iterator[Row]:
    """A segment that is the diagnosis's own group and category gets no second figure from half the users."""
    narrower = [
        condition
        for condition in top.conditions
        if str(condition) != f"{grouping} = {diagnosis.harmed}"
        and (condition.side, condition.value) != ("item", diagnosis.category)
    ]
    detail = f": {words.harm_in(top)}" if narrower else " as a whole: no part of them stands out"
    yield Row("most of all", top.description + detail)
    yield Row("found in", words.hard_for(top, model))
    change = words.change_in(top, with_figures=bool(narrower))
    if change:
        yield Row(f"since {top.against}", change)


def _step(model: str, worst: Slice) -> str:
    where = worst.description
    if worst.hard_for == "every model":
        return f"look at the training data and the features for {where}: every model shows this harm"
    if worst.hard_for == "some models":
        return f"look at what {model} has in common with {', '.join(worst.shared_with[:4])} for {where}"
    if worst.hard_for == "this model":
        new = worst.has_changed and worst.change is not None and worst.change.estimate > 0
        what = f"what changed in {model} since {worst.against}" if new else f"{model} itself"
        return (
            f"look at {what}, such as its features, rules or filters for {where}: no other model shares this"
        )
    if worst.hard_for == "unclear":
        return f"test more users, to learn whether the data or {model} is at fault for {where}"
    return f"audit another model trained on the same data, to learn whether the data or {model} is at fault"
