"""The slices of a table of outcomes, and what they add to a diagnosis."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import cached_property

import pandas as pd

from sirea_audit.diagnosis import finder, words
from sirea_audit.diagnosis.conditions import SegmentFeatures
from sirea_audit.diagnosis.outcomes import Outcome
from sirea_audit.diagnosis.record import Diagnosis, Row, Slice
from sirea_audit.errors import InputError, examples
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
                model, self.outcomes, self.features, others=peers, against=against, harmed=self.harmed(model)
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

    def with_slices(self, diagnosis: Diagnosis, model: str, grouping: str, against: str | None) -> Diagnosis:
        """A measure's own diagnosis, with where the harm is largest and what to try there."""
        slices = self.slices(model, against)
        return Diagnosis(
            diagnosis.worse_off or "no group is shown to be: this evidence gives no direction",
            [*self._rows(model, slices, f"{grouping} = {diagnosis.harmed}"), *diagnosis.rows],
            diagnosis.harmed,
            [*diagnosis.next_steps, *self.steps(model), *(_step(model, worst) for worst in slices[:1])],
            slices,
        )

    def _rows(self, model: str, slices: Sequence[Slice], harmed: str) -> Iterator[Row]:
        """The `harmed` group has its figure already, from all the users."""
        if not slices:
            yield Row("most of all", self._why_none())
            return
        top = slices[0]
        detail = (
            " as a whole: no part of them stands out" if top.segment == harmed else f": {words.harm_in(top)}"
        )
        yield Row("most of all", top.description + detail)
        yield Row("hard for", words.hard_for(top, model))
        if change := words.change_in(top):
            yield Row(f"since {top.against}", change)
        # What is on the lists and how good they are can fail apart.
        for other in [part for part in slices if part.outcome != top.outcome and part.segment != harmed][:1]:
            yield Row("also", f"{other.description}: {words.harm_in(other)}")

    def _why_none(self) -> str:
        features = self.features
        if not (features.of_users or features.of_items):
            return "no segment could be formed: that takes more users, or columns that describe them"
        return "no segment stands out from the rest"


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
