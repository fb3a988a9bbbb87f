"""Exposure, as the gate sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from sirea_audit.core.basis import Basis
from sirea_audit.doubts import Doubt, void
from sirea_audit.errors import InputError, examples
from sirea_audit.measures.audit import Diagnosis
from sirea_audit.measures.exposure_ratios import Exposure, Shortfall
from sirea_audit.measures.spec import EXPOSURE, MIN_SHARE, Measurement
from sirea_audit.outcomes.comparison import ratio
from sirea_audit.rules.check import Row
from sirea_audit.runtime.cache import array_digest
from sirea_audit.stats import Estimate

_MOST_NAMED = 3


def no_categories() -> InputError:
    return InputError(
        "exposure needs the items' categories. Give the audit an items table, and name its column with "
        "item_groups= (--items FILE --item-groups COLUMN)."
    )


def exposure_measurement(model: str, exposure: Exposure, by: tuple[str, ...], *, usual: str) -> Measurement:
    """`usual` is the audit's default reference."""
    shares, worst = exposure.shares, next(exposure.shortfalls(), None)
    options = {
        f"against {exposure.reference}": exposure.reference != usual,
        f"of {', '.join(exposure.names(exposure.largest >= 0))}": exposure.is_chosen,
        f"from a share of {exposure.min_share:g}": exposure.min_share != MIN_SHARE,
    }
    return Measurement(
        model,
        EXPOSURE.key,
        exposure.value(),
        int(shares.users.sum()),
        by=by,
        variant=", ".join(words for words, applies in options.items() if applies),
        beside={"Category": worst.category, "Shown less to": worst.harmed} if worst else {},
        settings={"item_groups": shares.categories.column, "groups": sorted(shares.groups)},
        evidence=array_digest([shares.means.estimate.round(9)]),
        basis=ExposureBasis(exposure),
    )


@dataclass(frozen=True)
class ExposureBasis(Basis):
    exposure: Exposure
    at_least: float | None = None

    def at(self, measurement: Measurement, threshold: float) -> Measurement:
        value = self.exposure.value(threshold)
        return replace(measurement, value=value, basis=replace(self, at_least=threshold))

    def worsening(self, before: Self, allowed: float) -> Estimate | None:
        return self.exposure.drop_from(before.exposure, allowed)

    def doubts(self, model: str) -> Iterator[Doubt]:
        if len(self.exposure.shares.groups) > 1:
            yield from (replace(each, model=model, measures=(EXPOSURE.key,)) for each in self._doubts(model))

    def _doubts(self, model: str) -> Iterator[Doubt]:
        exposure, shares = self.exposure, self.exposure.shares
        column, shown = shares.categories.column, exposure.largest > 0
        fill = f"Check the items' {column}, and that the lists use the same item ids."
        if not shown.any():
            what = examples(exposure.names(~shown)) if exposure.is_chosen else f"item with a {column}"
            seen = f"{model} shows no {what} to anyone, so no group could be shown less."
            yield void("category_not_shown", seen, fill)
            return
        if np.all(shares.categories.sizes[exposure.columns[shown]] == shares.categories.matrix.shape[0]):
            seen = f"Every item is {examples(exposure.names(shown))}, so no list could hold less of it."
            yield Doubt("one_category", seen, "Name a column that tells the items apart.", blocks=True)
        if joined := shares.categories.joined:
            seen = f"The items' {column} has values such as {examples(joined)}, each read as one category."
            yield Doubt("joined_categories", seen, "Separate an item's categories with |.", blocks=True)
        if not exposure.is_chosen:
            yield from self._unlabelled(
                model, f"{fill} If only some items matter, name their categories with only=."
            )
        wanted = np.full(len(shown), exposure.is_chosen)
        if shares.history is not None:
            wanted |= np.any(shares.history.estimate[:, exposure.columns] >= MIN_SHARE, axis=0)
        if (wanted & ~shown).any():
            seen = f"{model} shows no {examples(exposure.names(wanted & ~shown))} to anyone."
            yield Doubt("category_not_shown", seen, "That treats the groups alike, but may fail them all.")
        rare = shown & (exposure.largest < exposure.min_share * shares.filled)
        unproven = rare & ~exposure.common
        if unproven.any() and (
            exposure.is_chosen or exposure.largest[rare].sum() > exposure.largest.sum() / 2
        ):
            names = exposure.names(unproven)
            seen = (
                f"{len(names):,} of the categories ({examples(names)}) fill under {exposure.min_share:.1%} "
                f"of {model}'s lists: they can fail the check, but it passes without proof of them."
            )
            yield Doubt("rare_categories", seen, "Lower min_share, or merge them into wider categories.")

    def _unlabelled(self, model: str, remedy: str) -> Iterator[Doubt]:
        """Items with no category block the check if, taken as one, they would fail it."""
        shares, value = self.exposure.shares, self.exposure.value()
        means, column = shares.unlabelled.estimate, shares.categories.column
        limit = value and value.lower if self.at_least is None else self.at_least
        if limit and means.max() >= self.exposure.min_share and ratio(shares.unlabelled).upper < limit:
            most, least = (
                f"{means[at]:.0%} for {shares.label.format(shares.groups[at])}"
                for at in (means.argmax(), means.argmin())
            )
            seen = f"Items with no {column} fill {model}'s lists unevenly: {most}, and {least}."
            yield Doubt(
                "items_without_category",
                f"{seen} A category may be withheld among them.",
                remedy,
                blocks=True,
            )
        elif shares.labelled < 0.9:
            seen = f"{1 - shares.labelled:.0%} of what {model} shows has no {column}, and is not compared."
            yield Doubt("items_without_category", seen, remedy, blocks=shares.labelled < 0.5)

    def diagnose(self) -> Diagnosis:
        found = list(islice(self.exposure.shortfalls(self.at_least), 1 + _MOST_NAMED))
        if not found or found[0].value.estimate >= 1:
            return Diagnosis()
        worst, *others = found
        is_proven = worst.value.upper is not None and worst.value.upper < 1
        rows = [Row("worse off" if is_proven else "lowest", self._in_words(worst))]
        if self.exposure.reference == "history" and worst.history and not np.isnan(worst.history).any():
            own, other = worst.history
            rows.append(Row("their history", f"{own:.1%} for {worst.harmed}, {other:.1%} for {worst.other}"))
        if low := [each for each in others if each.value.estimate < (self.at_least or 0)]:
            named = (f"{each.category} for {each.harmed} ({each.value.estimate:.2f})" for each in low)
            rows.append(Row("also low", ", ".join(named)))
        steps = [f"look for a rule or a feature that keeps {worst.category} from {worst.harmed}"] * is_proven
        return Diagnosis(rows, worst.harmed if is_proven else None, steps)

    def _in_words(self, found: Shortfall) -> str:
        label, (own, other) = self.exposure.shares.label, found.shares
        harmed, favoured = (label.format(name) for name in (found.harmed, found.other))
        return f"{found.category} fills {own:.1%} of the lists of {harmed}, and {other:.1%} for {favoured}"

    def context(self) -> Iterator[Row]:
        exposure = self.exposure
        against = "the groups' own history" if exposure.reference == "history" else "parity"
        count = len(exposure.columns)
        what = examples(exposure.names(exposure.largest >= 0), 5) if exposure.is_chosen else f"all {count:,}"
        yield Row("compared", f"{exposure.shares.categories.column}: {what}, against {against}")
