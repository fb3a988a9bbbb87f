"""Doubts about the categories that an exposure check compares, and those that it leaves out."""

from collections.abc import Iterator

import numpy as np

from sirea_audit.doubts import Doubt, void
from sirea_audit.errors import examples
from sirea_audit.outcomes.exposure import MIN_SHARE, ShareRatios
from sirea_audit.stats import contrasts


def category_doubts(ratios: ShareRatios, model: str, limit: float | None) -> Iterator[Doubt]:
    """`limit` is the ratio that the check must reach."""
    categories = ratios.shares.categories
    column, shown = categories.column, ratios.largest > 0
    fill = f"Check the items' {column}, and that the lists use the same item ids."
    if not shown.any():
        what = examples(ratios.names(~shown)) if ratios.is_chosen else f"item with a {column}"
        seen = f"{model} shows no {what} to anyone, so no group could be shown less."
        yield void("category_not_shown", seen, fill)
        return
    if np.all(categories.sizes[ratios.columns[shown]] == categories.matrix.shape[0]):
        seen = f"Every item is {examples(ratios.names(shown))}, so no list could hold less of it."
        yield Doubt("one_category", seen, "Name a column that tells the items apart.", blocks=True)
    if categories.joined:
        seen = (
            f"The items' {column} has values such as {examples(categories.joined)}, each read as one "
            "category."
        )
        yield Doubt("joined_categories", seen, "Separate an item's categories with |.", blocks=True)
    if not ratios.is_chosen:
        remedy = f"{fill} If only some items matter, name their categories with only=."
        yield from _unlabelled(ratios, model, limit, remedy)
    elif categories.lacks_items:
        yield from _unlabelled(ratios, model, limit, "Give every item a row in the items table.")
    yield from _not_shown(ratios, model)
    yield from _rare(ratios, model)


def _unlabelled(ratios: ShareRatios, model: str, limit: float | None, remedy: str) -> Iterator[Doubt]:
    """Items with no category block the check if, taken as one, they would fail it."""
    shares = ratios.shares
    means, column = shares.unlabelled.estimate, shares.categories.column
    if limit and means.max() >= ratios.min_share and contrasts.ratio(shares.unlabelled).upper < limit:
        most, least = (
            f"{means[at]:.0%} for {shares.label.format(shares.groups[at])}"
            for at in (means.argmax(), means.argmin())
        )
        seen = (
            f"Items with no {column} fill {model}'s lists unevenly: {most}, and {least}. A category "
            "may be withheld among them."
        )
        harm = 1 - float(means.min() / means.max())
        yield Doubt("items_without_category", seen, remedy, blocks=True, harm=harm)
    elif shares.labelled < 0.9 and not ratios.is_chosen:
        seen = f"{1 - shares.labelled:.0%} of what {model} shows has no {column}, and is not compared."
        yield Doubt("items_without_category", seen, remedy, blocks=shares.labelled < 0.5)


def _not_shown(ratios: ShareRatios, model: str) -> Iterator[Doubt]:
    """Categories that were named, or that users choose, and that are on nobody's list."""
    history = ratios.shares.history
    wanted = np.full(len(ratios.columns), ratios.is_chosen)
    if history is not None:
        wanted |= np.any(history.estimate[:, ratios.columns] >= MIN_SHARE, axis=0)
    absent = ratios.names(wanted & (ratios.largest == 0))
    if absent:
        seen = f"{model} shows no {examples(absent)} to anyone."
        yield Doubt("category_not_shown", seen, "That treats the groups alike, but may fail them all.")


def _rare(ratios: ShareRatios, model: str) -> Iterator[Doubt]:
    rare = (ratios.largest > 0) & (ratios.largest < ratios.min_share * ratios.shares.filled)
    unproven = ratios.names(rare & ~ratios.common)
    if unproven and (ratios.is_chosen or ratios.largest[rare].sum() > ratios.largest.sum() / 2):
        seen = (
            f"{len(unproven):,} of the categories ({examples(unproven)}) fill under "
            f"{ratios.min_share:.1%} of {model}'s lists: they can fail the check, but it passes "
            "without proof of them."
        )
        yield Doubt("rare_categories", seen, "Lower min_share, or merge them into wider categories.")
