"""Provider exposure: the lowest ratio of a provider's share of all attention to what it deserves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.diagnosis.record import Contrast, Diagnosis, Row
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.measures.base import BadReading, Measure, Question
from sirea_audit.measures.spec import FRACTION, MeasureSpec
from sirea_audit.metrics.exposure import gini
from sirea_audit.outcomes.grouping import UNKNOWN, Grouping
from sirea_audit.outcomes.origin import Quantity
from sirea_audit.outcomes.providers import MIN_SHARE, REFERENCES, ProviderAttention, ProviderRatios
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.runtime.cache import array_digest
from sirea_audit.stats import TAIL, Estimate, Intervals, difference

_MOST_NAMED = 4
#: A baseline keeps the ratios of the large providers, and of the next largest up to this many.
_MOST_STORED = 200
#: Items with no provider raise a doubt once they have this share of the test rows, or of the training rows.
_MUCH_UNKNOWN = 0.1


@dataclass(frozen=True, eq=False)
class ProviderExposure(Measure):
    reference: str = "merit"
    min_share: float = MIN_SHARE

    name = "provider_exposure"
    aspect = "shown"
    # Before utility, so that it is what a regression check takes where there are no groups.
    order = 24
    takes_estimated_groups = True
    has_direction = False
    needs = "lists or a log, and the items' providers: give providers= (--items FILE --providers COLUMN)"
    SPEC = MeasureSpec(
        "provider_exposure",
        "provider exposure",
        "high",
        meaning="At 0.6, every provider gets at least 60% of the share of attention that it deserves.",
        reading="The Gini index says how unevenly single items are shown. It gates nothing.",
        cannot_show="Whether the interactions that merit is made of are themselves fair.",
        heading="Exposure of providers",
        lenient=0.3,
        passes="gives its providers the attention that they deserve",
        fails="gives a provider less attention than it deserves",
    )

    @classmethod
    def applies(cls, outcomes: UserOutcomes) -> bool:
        return outcomes.background.providers is not None

    @classmethod
    def groupings(cls, outcomes: UserOutcomes) -> tuple[Grouping, ...]:
        return (outcomes.everyone,)

    @property
    def attention(self) -> ProviderAttention:
        assert self.column.providers is not None
        return self.column.providers

    @cached_property
    def ratios(self) -> ProviderRatios:
        attention, background = self.attention, self.outcomes.background
        providers, merit = background.providers, None
        assert providers is not None
        if self.reference not in REFERENCES:
            raise InputError(f"reference is {self.reference!r}. Use 'merit', 'peers' or 'catalogue'.")
        if self.reference == "merit":
            merit = providers.merit()
        elif self.reference == "peers":
            if background.popularity is None or not background.popularity.any():
                raise InputError("peers are items of like popularity, which needs training data (--train).")
            merit = providers.merit_among_peers(attention, background.popularity)
        min_share = FRACTION.require("min_share", self.min_share)
        is_against_others = self.reference == "peers"
        return ProviderRatios(
            providers, self.grouping, attention.by_user, merit, min_share, is_against_others
        )

    def estimate(self) -> Estimate | None:
        return self.ratios.value()

    def value_at(self, threshold: float | None) -> Estimate | None:
        return self.ratios.value(threshold)

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        """The largest loss of any provider, so that one which is already low cannot hide another's fall."""
        if self.value is None or before.value is None:
            return None
        if self.evidence == before.evidence:
            return Estimate(0.0, 0.0, 0.0)
        drops = self._drops_from(before)
        counted = before.ratios.large | (drops.lower > allowed)
        return Estimate(*(float(end[counted].max()) for end in drops.stacked()))

    def _drops_from(self, before: Self) -> Intervals:
        same_users = self.outcomes.share_users(self.model, before.model)
        return before.ratios.drops_to(self.attention.by_user, same_users=same_users)

    @cached_property
    def category_values(self) -> Mapping[str, Estimate]:
        ratios = self.ratios
        largest = np.argsort(-ratios.deserved, kind="stable")[: max(_MOST_STORED, ratios.large.sum())]
        return self._values(largest[ratios.deserved[largest] > 0])

    def _values(self, providers: IntArray) -> dict[str, Estimate]:
        """A surplus counts for nothing."""
        names, capped = self.ratios.names, Intervals(*np.minimum(self.ratios.plain.stacked(), 1))
        return {names[at]: capped.at(at) for at in providers}

    def falls_from(self, stored: Mapping[str, Estimate], allowed: float) -> Mapping[str, Estimate]:
        """As against a model: every large provider's fall counts, and a small one's once it is proven."""
        ratios, falls = self.ratios, {}
        known = np.flatnonzero(np.isin(ratios.names, list(stored)) & (ratios.deserved > 0))
        # Bonferroni's correction, for the end that picks the provider which looks worst.
        stretch = float(special.ndtri(TAIL / max(len(known), 1)) / special.ndtri(TAIL))
        for is_large, (name, value) in zip(ratios.large[known], self._values(known).items(), strict=True):
            fall = difference(stored[name], value)
            lower = max(fall.estimate - stretch * (fall.estimate - (fall.lower or 0)), -1.0)
            if fall.upper is not None and (is_large or lower > allowed):
                falls[name] = replace(fall, lower=lower)
        return falls

    def doubts_since(self, stored: Mapping[str, Estimate], allowed: float) -> Iterator[Doubt]:
        """A provider must not lose unseen by a new name, or by losing its test rows with its attention."""
        ratios = self.ratios
        before = np.array([stored[name].lower or 0 if name in stored else np.nan for name in ratios.names])
        is_new = ratios.large & np.isnan(before) & (ratios.plain.lower < 1 - allowed)
        if is_new.any():
            yield Doubt(
                "out_of_reach",
                f"The baseline lacks {self._named(is_new)}, which may get too little, so no fall could show.",
                "Hold the providers to a threshold, and save a new baseline.",
                blocks=True,
            )
        is_left_out = (ratios.deserved == 0) & (ratios.shown.shares < ratios.min_share)
        is_gone = is_left_out & (before > allowed) & (ratios.catalogue_shares > 0)
        # The pool and the items with no provider are not always there.
        is_gone[-2:] = False
        if is_gone.any():
            yield Doubt(
                "providers_not_shown",
                f"Since the baseline, {self._named(is_gone)} lost both its attention and its merit.",
                "Look for a filter that drops it. If it is no longer on offer, take it out of the items.",
                blocks=True,
            )

    def bad_readings(self, threshold: float | None) -> Iterator[BadReading]:
        yield from super().bad_readings(threshold)
        yield from self.reading_with_untested(threshold)
        yield from self._reading_by_training_rows(threshold)

    def _reading_by_training_rows(self, threshold: float | None) -> Iterator[BadReading]:
        """A provider that is proven to have more of the training rows than of the test rows is owed those."""
        value, merit, providers = self.value_at(threshold), self.ratios.merit, self.ratios.providers
        if value is None or merit is None or providers.relevant_in_training is None:
            return
        background = replace(
            self.outcomes.background, providers=replace(providers, relevant=providers.relevant_in_training)
        )
        reread = replace(self, outcomes=replace(self.outcomes, background=background)).ratios
        if not reread.is_measured:
            return
        disputed = np.flatnonzero(reread.owed_more_than(merit) & reread.counted(threshold))
        if not len(disputed):
            return
        worst = disputed[reread.plain.lower[disputed].argmin()]
        doubt = Doubt(
            "providers_not_shown",
            f"Under {self.model}, {reread.names[worst]} gets {reread.shown.shares[worst]:.1%} of the "
            "attention. The test rows ask for less than the training rows, by which it deserves "
            f"{reread.deserved[worst]:.1%}.",
            "See whether it was withheld while the test rows were logged. If it is no longer on offer, take "
            "it out of the items.",
            model=self.model,
        )
        yield BadReading(doubt, (value.lower or 0) - float(reread.plain.lower[worst]))

    def doubts(self, threshold: float | None) -> Iterator[Doubt]:
        doubts = [*self._of_evidence()]
        if threshold is not None and self.ratios.is_measured:
            doubts += [*self._unproven(threshold), *self._not_shown(threshold)]
        for doubt in doubts:
            yield replace(doubt, model=self.model, measures=(self.spec.key,))

    def _of_evidence(self) -> Iterator[Doubt]:
        ratios, column = self.ratios, self.ratios.providers.categories.column
        if self.users < self.outcomes.min_group_size or not ratios.is_measured:
            seen = f"{self.model} shows something to {self.users:,} users, which is too little to judge by."
            yield Doubt("too_few_users", seen, "Test more users.", blocks=True)
            return
        if np.count_nonzero(ratios.deserved[:-1]) < 2:
            seen = f"Only one {column} deserves any attention, so there is nothing to compare."
            yield Doubt("one_category", seen, "Name a column that tells the items apart.", blocks=True)
        unknown = ratios.deserved[ratios.names.index(UNKNOWN)]
        if unknown > _MUCH_UNKNOWN:
            yield Doubt(
                "items_without_category",
                f"Items with no {column} deserve {unknown:.0%} of the attention. They are judged as one "
                "provider, so one of their real providers may be withheld unseen.",
                f"Fill in the items' {column}.",
                blocks=bool(unknown > 0.5),
            )
        yield from self._left_the_items()

    def _left_the_items(self) -> Iterator[Doubt]:
        """A provider that is in neither the items nor the test rows is owed nothing, and may be withheld.

        It may as well have left, which users declare in just that way, so this does not block. Old rows
        often name items that have gone, so it takes more of those than of another model's attention.
        """
        ratios = self.ratios
        providers, at = ratios.providers, ratios.names.index(UNKNOWN)
        traces = {
            f"{name}'s attention": column.providers.by_user.shares[at]
            for name, column in self.outcomes.models.items()
            if column.providers is not None and column.providers.by_user.shares[at] >= ratios.min_share
        }
        if providers.relevant_in_training is not None:
            in_training = replace(providers, relevant=providers.relevant_in_training).merit().shares[at]
            if in_training > _MUCH_UNKNOWN:
                traces["the training rows"] = in_training
        where = max(traces, key=traces.__getitem__, default=None)
        if where is not None and max(ratios.deserved[at], ratios.shown.shares[at]) < traces[where] / 2:
            yield Doubt(
                "items_without_category",
                f"Items with no {providers.categories.column} have {traces[where]:.0%} of {where}, but "
                f"{self.model} shows far fewer, and is not held to them.",
                "If their providers are still on offer, restore them to the items and the test rows.",
            )

    def _unproven(self, threshold: float) -> Iterator[Doubt]:
        """If every provider is in the pool, the pool has all the attention whatever the model does."""
        ratios = self.ratios
        unproven = ~ratios.counted(threshold)[:-1] & (ratios.plain.lower[:-1] < threshold)
        if unproven.any():
            yield Doubt(
                "small_providers",
                f"{unproven.sum():,} of the providers ({self._named(unproven)}) cannot be proven alone, as "
                f"together they deserve {ratios.deserved[:-1][unproven].sum():.1%} of the attention.",
                "Lower min_share, or name a column that puts providers in tiers, such as their size.",
                blocks=not ratios.large[:-1].any(),
            )

    def _not_shown(self, threshold: float) -> Iterator[Doubt]:
        """Providers that get nothing block the check if the pool needs others' surplus to make up for them.

        A log cannot show the merit of what it hardly shows, so there the share of the items stands in.
        """
        ratios = self.ratios
        by_items = ratios.providers.merit_needs_exposure and ratios.merit is not None
        due = (ratios.catalogue_shares if by_items else ratios.deserved)[:-1]
        viewers = np.bincount(self.attention.by_user.fractions.indices, minlength=len(due))
        is_large = due >= ratios.min_share
        is_hidden = (viewers == 0) | (is_large & (viewers < self.outcomes.min_group_size))
        hidden = is_hidden & (due > 0) & ~ratios.counted(threshold)[:-1]
        if not hidden.any():
            return
        lost = due[hidden].sum()
        weighs = lost >= max(ratios.min_share, (1 - threshold) * due[~is_large].sum())
        what = "have {:.1%} of the items" if by_items else "deserve {:.1%} of the attention"
        yield Doubt(
            "providers_not_shown",
            f"{self.model} shows nothing, or next to nothing, of {hidden.sum():,} of the providers "
            f"({self._named(hidden)}), which {what.format(lost)}.",
            "Look for a filter that drops them. If they are no longer on offer, take them out of the items.",
            blocks=bool(weighs or (hidden & is_large).any()),
            harm=float(lost / due[hidden | ~is_large].sum()),
        )

    def _named(self, which: BoolArray) -> str:
        """`which` may have no place for the pool."""
        ratios = self.ratios
        largest_first = np.lexsort((-ratios.catalogue_shares[: len(which)], -ratios.deserved[: len(which)]))
        names = ratios.names
        return examples([names[at] for at in largest_first[which[largest_first]]], _MOST_NAMED)

    def diagnose(self, question: Question) -> Diagnosis:
        if question.against is not None:
            return self._diagnose_drop(replace(self, model=question.against))
        if question.fallen is not None:
            seen = self._in_words(self.ratios.names.index(question.fallen))
            return Diagnosis(seen, harmed=question.fallen, next_steps=[self._look_for(question.fallen)])
        ratios, threshold = self.ratios, question.threshold
        order: IntArray = ratios.lowest_first(threshold)
        worst, *others = order[ratios.counted(threshold)[order]].tolist()
        names, estimates = ratios.names, ratios.plain.estimate
        seen = self._in_words(worst)
        also_low = [f"{names[at]} ({estimates[at]:.2f})" for at in others if estimates[at] < (threshold or 0)]
        rows = [Row("also low", ", ".join(also_low[:_MOST_NAMED]))] if also_low else []
        if ratios.corrected.upper[worst] >= 1:
            return Diagnosis(rows=[Row("lowest", seen), *rows])
        steps = [self._look_for(names[worst]), *self.repair_step(question)]
        contrast = _contrast(
            names[worst], ratios.shown.shares[worst], "what it deserves", ratios.deserved[worst]
        )
        return Diagnosis(seen, rows, names[worst], steps, contrast=contrast)

    def _in_words(self, provider: int) -> str:
        ratios = self.ratios
        return (
            f"{ratios.names[provider]} gets {ratios.shown.shares[provider]:.1%} of the attention, and "
            f"deserves {ratios.deserved[provider]:.1%}"
        )

    def _diagnose_drop(self, before: Self) -> Diagnosis:
        drops = self._drops_from(before)
        counted = before.ratios.large | (drops.lower > 0)
        worst = int(np.where(counted, drops.estimate, -np.inf).argmax())
        name, now = before.ratios.names[worst], replace(before.ratios, attention=self.attention.by_user)
        seen = (
            f"{name} goes from {before.ratios.shown.shares[worst]:.1%} of the attention to "
            f"{now.shown.shares[worst]:.1%}, and deserves {now.deserved[worst]:.1%}"
        )
        if drops.lower[worst] <= 0:
            return Diagnosis(rows=[Row("largest drop", seen)])
        contrast = _contrast(
            name, now.shown.shares[worst], f"with {before.model}", before.ratios.shown.shares[worst]
        )
        return Diagnosis(seen, harmed=name, next_steps=[self._look_for(name)], contrast=contrast)

    def _look_for(self, provider: str) -> str:
        return f"look for a rule or a feature that demotes the items of {provider}"

    def context(self) -> Iterator[Row]:
        ratios = self.ratios
        text = f"{ratios.providers.categories.column}: {ratios.large[:-1].sum():,} against {self.reference}"
        if ratios.pooled.any():
            how = "as one pool" if ratios.large[-1] else "that can fail, but are not proven"
            text += f", and {ratios.pooled.sum():,} under {ratios.min_share:.1%} each {how}"
        yield Row("compared", text)

    @property
    def subject(self) -> Quantity:
        shown, column = self.outcomes.shown, self.ratios.providers.categories.column
        return replace(shown, scope=f"by {column} ({shown.scope})")

    @property
    def users(self) -> int:
        return int(np.count_nonzero(self.attention.by_user.totals))

    @property
    def beside(self) -> Mapping[str, float | str | None]:
        if self.value is None:
            return {}
        lowest = self.ratios.names[self.ratios.lowest_first()[0]]
        return {"Lowest": lowest, "Gini of items": gini(self.attention.by_item)}

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"providers": self.ratios.providers.categories.column, "attention": self.outcomes.attention}

    @cached_property
    def evidence(self) -> str:
        return array_digest([self.ratios.shown.shares.round(12), self.ratios.deserved.round(12)])


def _contrast(provider: str, share: float, yardstick: str, due: float) -> Contrast:
    return Contrast(
        "share of attention", "%", provider, float(share), yardstick, float(due), is_other_people=False
    )
