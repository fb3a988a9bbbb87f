"""Exposure: the lowest ratio of two groups' shares of a category."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np

from sirea_audit.diagnosis.record import Contrast, Diagnosis, Row
from sirea_audit.diagnosis.words import people
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.measures.base import BadReading, Measure, Options, Question, options_in_words
from sirea_audit.measures.exemptions import Exemption, exempt_groups, read_exemptions
from sirea_audit.measures.spec import FRACTION, MeasureSpec
from sirea_audit.measures.suggestions import gap_by_chance
from sirea_audit.outcomes.category_doubts import category_doubts
from sirea_audit.outcomes.exposure import MIN_SHARE, ShareRatios, Shortfall, is_comparable
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.shares import GroupShares
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.runtime.cache import array_digest
from sirea_audit.stats import Estimate, difference
from sirea_audit.verdicts import FEWEST_NAMED

_MOST_NAMED = 3


@dataclass(frozen=True, eq=False)
class Exposure(Measure):
    reference: str | None = None
    only: Collection[str] | None = None
    min_share: float = MIN_SHARE
    exempt: Sequence[Mapping[str, str]] = ()

    name = "exposure"
    aspect = "shown"
    order = 30
    uses_population = True
    takes_estimated_groups = True
    SPEC = MeasureSpec(
        "exposure",
        "exposure",
        "high",
        meaning="At 0.8, no group is shown less than four fifths as much of a category as another, beyond "
        "what the reference excuses.",
        reading="Against history, a difference that the groups' own training items show counts as none; "
        "against parity, every difference counts.",
        cannot_show="Whether the history itself is fair, or anything of a category too rare to measure.",
        heading="Exposure by category",
        lenient=0.3,
        passes="shows each category evenly enough",
        fails="keeps a category from a group",
    )

    @classmethod
    def applies(cls, outcomes: UserOutcomes) -> bool:
        """Even with no categories, so that a check can say how to give them."""
        return True

    @classmethod
    def usual_options(cls, outcomes: UserOutcomes, grouping: Grouping, for_baseline: bool) -> Options | None:
        """An intersection has many pairs of groups, so it waits for a check or a baseline."""
        tested = [name for name, column in outcomes.models.items() if column.tested.any()]
        if not (outcomes.has_categories and tested) or (len(grouping.by) > 1 and not for_baseline):
            return None
        shares = [outcomes.shares(model, grouping) for model in tested]
        if not all(map(is_comparable, shares)):
            return None
        if usual_reference(outcomes) == "history" and shares[0].history is None:
            return {"reference": "parity"}
        return {}

    @cached_property
    def ratios(self) -> ShareRatios:
        outcomes = self.outcomes
        reference = usual_reference(outcomes) if self.reference is None else self.reference
        shares = outcomes.shares(self.model, self.grouping)
        if reference == "history" and shares.history is None:
            raise InputError(
                "exposure against history needs the users' training items, and there are none. Pass "
                "reference='parity' (--reference parity), or audit lists with their training data (--train)."
            )
        exempt = [
            (exemption.category, group) for exemption, groups in self._exempt.items() for group in groups
        ]
        return ShareRatios.of(
            shares, reference, self.only, FRACTION.require("min_share", self.min_share), exempt
        )

    @cached_property
    def _exempt(self) -> Mapping[Exemption, Sequence[str]]:
        if not (self.exempt and self.is_scored):
            return {}
        shares = self.outcomes.shares(self.model, self.grouping)
        among = self.outcomes.groupings if self.outcomes.compares_groups else [shares.grouping]
        return exempt_groups(read_exemptions(self.exempt), shares.categories, shares.grouping, among)

    @property
    def exemptions(self) -> tuple[Exemption, ...]:
        return tuple(self._exempt)

    @property
    def is_scored(self) -> bool:
        """A model that is not repeatable has no lists."""
        return bool(self.column.tested.any())

    def estimate(self) -> Estimate | None:
        return self.ratios.value() if self.is_scored else None

    def value_at(self, threshold: float | None) -> Estimate | None:
        return self.ratios.value(threshold) if self.is_scored else None

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        if self.value is None or before.value is None:
            return None
        if self.outcomes.share_users(self.model, before.model):
            return self.ratios.drop_from(before.ratios, allowed)
        now = self.value_at(before.value.estimate - allowed)
        if now is None:
            return None
        drop = difference(before.value, now)
        return self.ratios.or_proven_fall(drop, before.ratios, allowed, same_users=False)

    def bad_readings(self, threshold: float | None) -> Iterator[BadReading]:
        yield from super().bad_readings(threshold)
        yield from self.reading_with_untested(threshold)
        yield from self._reading_by_test_rows(threshold)

    def _reading_by_test_rows(self, threshold: float | None) -> Iterator[BadReading]:
        """The history excuses no shortfall that the test rows are proven not to."""
        value, shown = self.value_at(threshold), self.column.shown
        held_out = self.outcomes.background.held_out_shown
        if value is None or shown is None or held_out is None or self.ratios.reference != "history":
            return
        worst = self.ratios.disputed_by(
            GroupShares(shown, self.grouping, self.outcomes.min_group_size, held_out)
        )
        if worst is None or worst.history is None:
            return
        doubt = Doubt(
            "category_not_shown",
            f"Under {self.model}, {self._in_words(worst)}. Their training rows excuse that, but their test "
            f"rows do not: it is {worst.history[0]:.1%} and {worst.history[1]:.1%} of those.",
            "See whether the training rows come from a time when it was kept from them.",
            model=self.model,
        )
        yield BadReading(doubt, (value.lower or 0) - (worst.value.lower or 0))

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        if not self.is_scored or len(self.ratios.shares.groups) < 2:
            return
        limit = threshold
        if limit is None and self.value is not None:
            limit = self.value.lower
        for doubt in category_doubts(self.ratios, self.model, limit):
            yield replace(doubt, model=self.model, measures=(self.spec.key,))
        if threshold is not None:
            yield from self.outcomes.doubts_of_shown(self.model, threshold)

    def diagnose(self, question: Question) -> Diagnosis:
        lowest = self.ratios.shortfalls(question.threshold)
        in_question = (shortfall for shortfall in lowest if question.fallen in (None, shortfall.category))
        shortfalls = list(islice(in_question, 1 + _MOST_NAMED))
        if question.against is not None:
            same_users = self.outcomes.share_users(self.model, question.against)
            fallen = self.ratios.largest_fall(
                replace(self, model=question.against).ratios, same_users=same_users
            )
            if fallen is not None:
                shortfalls = [fallen]
        if not shortfalls or shortfalls[0].value.estimate >= 1:
            return Diagnosis()
        worst, *others = shortfalls
        rows = list(self._example_items(worst))
        if self.ratios.reference == "history" and worst.history and not np.isnan(worst.history).any():
            own, other = worst.history
            rows.append(Row("they chose", f"{own:.1%} for {worst.harmed}, {other:.1%} for {worst.other}"))
        also_low = [
            f"{shortfall.category} for {shortfall.harmed} ({shortfall.value.estimate:.2f})"
            for shortfall in others
            if shortfall.value.estimate < (question.threshold or 0)
        ]
        if also_low:
            rows.append(Row("also low", ", ".join(also_low)))
        if worst.value.upper is None or worst.value.upper >= 1:
            return Diagnosis(rows=[Row("lowest", self._in_words(worst)), *rows])
        step = f"look for a rule or a feature that keeps {worst.category} from {worst.harmed}"
        if worst.shares[0] == 0:
            step += "; if it is lawful, declare it with exempt= (--exempt)"
        steps = [step, *self.repair_step(question)]
        harmed, favoured = self._people(worst.harmed), self._people(worst.other)
        received, expected = worst.shares
        contrast = Contrast(
            f"share of {worst.category} recommended", "%", harmed, received, favoured, expected
        )
        return Diagnosis(
            self._in_words(worst), rows, worst.harmed, steps, category=worst.category, contrast=contrast
        )

    def _example_items(self, shortfall: Shortfall) -> Iterator[Row]:
        """The category's titles that the other group's lists hold most often, beyond the harmed group's."""
        background, categories = self.outcomes.background, self.ratios.shares.categories
        if background.catalogue is None or background.items is None or "title" not in background.items:
            return
        size, rates = len(background.catalogue), []
        for group in (shortfall.harmed, shortfall.other):
            lists = self.ratios.shares.lists_of(group)
            if lists is None or not len(lists):
                return
            times_shown = np.bincount(lists[(lists >= 0) & (lists < size)], minlength=size)
            # An item on only a few lists would tell of those few people.
            rates.append((times_shown / len(lists), times_shown >= FEWEST_NAMED))
        (harmed, _), (other, is_common) = rates
        titles = background.items.groupby("item_id")["title"].first().reindex(background.catalogue)
        in_category = (
            categories.matrix[:size, [categories.names.index(shortfall.category)]].toarray()[:, 0] > 0
        )
        excess = np.where(in_category & is_common & titles.notna().to_numpy(), other - harmed, 0)
        named = [
            str(titles.iloc[at]) for at in np.argsort(-excess, kind="stable")[:_MOST_NAMED] if excess[at] > 0
        ]
        if named:
            yield Row("such as", "; ".join(named))

    def _people(self, group: str) -> str:
        shares = self.ratios.shares
        who = people(str(shares.grouping), group)
        return who if self.outcomes.compares_groups else f"users presented as {who}"

    def _in_words(self, shortfall: Shortfall) -> str:
        harmed, favoured = (
            self.ratios.shares.label.format(name) for name in (shortfall.harmed, shortfall.other)
        )
        own, other = shortfall.shares
        return (
            f"{shortfall.category} fills {own:.1%} of the lists of {harmed}, and {other:.1%} for {favoured}"
        )

    @property
    def fair_limit(self) -> float | None:
        """By the noisiest common category, had every group its share in the group that is shown the most."""
        if not (self.outcomes.compares_groups and self.is_scored and self.ratios.is_measured):
            return None
        shares = self.ratios.shares
        columns = self.ratios.columns[self.ratios.common]
        most = shares.means.estimate[:, columns].argmax(axis=0)
        share = shares.means[most, columns].interval()
        of_one_user = np.max((share.upper - share.lower) / 2 / share.estimate * np.sqrt(shares.users[most]))
        gap = gap_by_chance([Estimate(0.0, -reach, reach) for reach in of_one_user / np.sqrt(shares.users)])
        return None if gap is None else float(np.exp(-gap))

    @property
    def larger_categories(self) -> tuple[str, ...]:
        if not self.is_scored or self.ratios.common.sum() <= _MOST_NAMED:
            return ()
        largest = np.argsort(-self.ratios.largest, kind="stable")[:_MOST_NAMED]
        return tuple(self._categories[at] for at in largest)

    def context(self) -> Iterator[Row]:
        if not self.is_scored:
            return
        ratios = self.ratios
        against = "the groups' own history" if ratios.reference == "history" else "parity"
        what = examples(self._categories, 5) if ratios.is_chosen else f"all {len(ratios.columns):,}"
        weights = "weighed by rank" if self.outcomes.attention == "rank" else "all ranks alike"
        yield Row("compared", f"{ratios.shares.categories.column}: {what}, against {against}, {weights}")
        unproven = ratios.names((ratios.largest > 0) & ~ratios.common)
        if unproven:
            yield Row(
                "not proven",
                f"{examples(unproven, 6)}: under {ratios.min_share:.0%} of any group's lists, so only a "
                "proven shortfall would count",
            )
        for exemption in self.exemptions:
            yield Row("exempt", f"{exemption}: {exemption.reason}")

    @property
    def _categories(self) -> list[str]:
        return [self.ratios.shares.categories.names[at] for at in self.ratios.columns]

    @property
    def options(self) -> Options:
        options: dict[str, Any] = {}
        if self.reference not in (None, usual_reference(self.outcomes)):
            options["reference"] = self.reference
        if self.only is not None and self.is_scored:
            options["only"] = self._categories
        if self.min_share != MIN_SHARE:
            options["min_share"] = self.min_share
        if self.exemptions:
            options["exempt"] = sorted({f"{exempt.category}:{exempt.group}" for exempt in self.exemptions})
        return options

    @property
    def variant(self) -> str:
        options = dict(self.options)
        if self.exemptions:
            options["exempt"] = " and ".join(map(str, self.exemptions))
        return options_in_words(options)

    @property
    def users(self) -> int:
        return int(self.ratios.shares.users.sum()) if self.is_scored else len(self.column.value)

    @property
    def beside(self) -> Mapping[str, str]:
        worst = next(self.ratios.shortfalls(), None) if self.is_scored else None
        return {"Category": worst.category, "Shown less to": worst.harmed} if worst else {}

    @property
    def settings(self) -> Mapping[str, Any]:
        shares = self.ratios.shares
        settings = {"item_groups": shares.categories.column, "groups": sorted(shares.groups)}
        # An entry that does not name its attention is flat.
        return (
            settings
            if self.outcomes.attention == "flat"
            else settings | {"attention": self.outcomes.attention}
        )

    @property
    def category_values(self) -> Mapping[str, Estimate]:
        return self.ratios.by_category()

    def as_otherwise_stored(self) -> Self:
        return replace(self, outcomes=self.outcomes.with_other_attention())

    @property
    def evidence(self) -> str:
        figures = [self.ratios.shares.means.estimate]
        if self.grouping.membership is not None and self.column.shown is not None:
            figures.append(self.column.shown.shares.sum(axis=0))  # The survey alone may miss a change.
        return array_digest(figure.round(9) for figure in figures)


def usual_reference(outcomes: UserOutcomes) -> str:
    """Different people's tastes excuse a difference, where their training items can be known."""
    return "history" if outcomes.compares_groups and outcomes.background.history is not None else "parity"
