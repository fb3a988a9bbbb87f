"""Leakage from one model's lists, beside what the popularity list and the history give away."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from sirea_audit.core.basis import Basis
from sirea_audit.doubts import Doubt
from sirea_audit.measures.audit import Diagnosis
from sirea_audit.measures.spec import LEAKAGE, Measurement
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.rules.check import Row
from sirea_audit.runtime.cache import array_digest
from sirea_audit.stats import Estimate
from sirea_audit.stats.guessing import Leakage

if TYPE_CHECKING:
    from sirea_audit.groups.shown import Lists

#: An item teaches the guess something about a user only if it is on this many lists.
FEWEST_LISTS = 3


def leakage_measurement(model: str, lists: "Lists", grouping: Grouping) -> Measurement:
    found = lists.leakage(model, grouping)
    references = {name: each.value() for name, each in lists.leakage_references(grouping).items()}
    return Measurement(
        model,
        LEAKAGE.key,
        found.value(),
        found.users,
        by=grouping.by,
        beside={"Popularity list": references.get("popularity"), "History": references.get("history")},
        audit=f"lists by {grouping}",
        settings={"groups": lists.large_groups(grouping)},
        evidence=array_digest(each.placements.round(6) for each in found.guesses.values()),
        basis=LeakageBasis(found, grouping, references, lists.share_on_few_lists(model, FEWEST_LISTS)),
    )


@dataclass(frozen=True)
class LeakageBasis(Basis):
    leakage: Leakage
    grouping: Grouping
    references: dict[str, Estimate | None]
    #: The fraction of what is shown that is on too few lists to learn from.
    scattered: float

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        return self.leakage.rise_from(before.leakage)

    def doubts(self, model: str) -> Iterator[Doubt]:
        if self.scattered > 0.5:
            doubt = Doubt(
                "lists_share_nothing",
                f"{self.scattered:.0%} of what {model} shows is on fewer than {FEWEST_LISTS} lists, so "
                "no guess could be learnt from other users.",
                "Test more users, or check exposure by category.",
                blocks=True,
            )
            yield replace(doubt, model=model, measures=(LEAKAGE.key,))

    def diagnose(self) -> Diagnosis:
        value = self.leakage.value()
        if value is None:
            return Diagnosis()
        told = f"a list tells {self.leakage.worst} from the other users in {value.estimate:.0%} of pairs"
        step = f"look for features that stand in for {self.grouping}, and at exposure by category"
        if (popular := self.references.get("popularity")) and popular.estimate >= (value.lower or 0):
            step = "the popularity list leaks as much, by leaving out seen items: set the threshold above it"
        return Diagnosis([Row("guessed best", told)], None, [step])

    def context(self) -> Iterator[Row]:
        sources = {"popularity": "the popularity list", "history": "the users' history"}
        if known := [
            f"{sources[name]} {value.estimate:.3f}" for name, value in self.references.items() if value
        ]:
            yield Row(f"beside it ({self.grouping})", ", ".join(known))
