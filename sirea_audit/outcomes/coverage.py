"""Doubts about any comparison of groups: who is missing from it, and whether it compares anything."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.doubts import Doubt, void
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import is_unnamed
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.runtime.text import first_and_count
from sirea_audit.stats import TAIL, Means
from sirea_audit.verdicts import FEWEST_NAMED

_MOST_NAMED = 8
#: Uneven testing is mentioned from this excess, even where it cannot change a verdict.
_NOTABLE_EXCESS = 0.2


def table_doubts(outcomes: UserOutcomes) -> Iterator[Doubt]:
    """Those that the table itself shows, whichever source made it."""
    if not outcomes.compares_groups:
        return
    first, *others = outcomes.models
    for model, column in outcomes.models.items():
        if not column.value[column.tested].any():
            yield void(
                "no_hits",
                f"Every user's {outcomes.outcome.name} is 0 under {model}, which is also how a broken "
                "adapter or join looks.",
                "Check that the model and the data use the same user and item ids.",
                model,
                aspect="outcome",
            )
    if all(outcomes.share_users(first, model) for model in others):
        yield from _of_tested_users(outcomes, first)
        return
    for model in outcomes.models:
        for doubt in _of_tested_users(outcomes, model):
            yield replace(doubt, message=f"In {model}: {doubt.message}", model=model)


def _of_tested_users(outcomes: UserOutcomes, model: str) -> Iterator[Doubt]:
    for grouping in outcomes.groupings:
        comparison = outcomes.compare(model, grouping)
        yield from _too_few(comparison)
        if len(grouping.by) == 1:
            yield from _mostly_ungrouped(comparison)
            excess = untested_excess(outcomes, comparison)
            if excess.max(initial=0) >= _NOTABLE_EXCESS:
                yield unevenly_tested(comparison, comparison.large[int(excess.argmax())])


def _too_few(comparison: Comparison) -> Iterator[Doubt]:
    """The large groups can show that a gap is too wide, but never that it is not."""
    grouping, small = comparison.grouping, comparison.too_small
    if small:
        named = [f"{name} has {comparison.groups[name].users}" for name in small if not is_unnamed(name)]
        sizes = first_and_count(named, _MOST_NAMED)
        if len(named) < len(small):
            sizes = f"{sizes}; {len(small) - len(named):,} with under {FEWEST_NAMED} users".removeprefix("; ")
        otherwise = "merge them with other groups"
        if len(grouping.by) > 1:
            otherwise = f"gate on one attribute at a time (by={grouping.by[0]!r})"
        verb = "Test" if grouping.membership is None else "Survey"
        yield Doubt(
            "small_groups",
            f"Groups of {grouping} are too small to judge: {sizes}.",
            f"{verb} at least {max(comparison.min_size, 2)} users in each, or {otherwise}.",
            blocks=True,
            by=grouping.by,
        )
    elif comparison.gap is None:
        groups = f"only one group, {comparison.large[0]}" if comparison.large else "no group"
        yield Doubt(
            "one_group",
            f"The tested users form {groups}, so there is nothing to compare.",
            f"Check the users' {grouping}, and test users from at least two groups.",
            blocks=True,
            by=grouping.by,
        )


def _mostly_ungrouped(comparison: Comparison) -> Iterator[Doubt]:
    grouped = int(np.sum(comparison.grouping.is_grouped & ~np.isnan(comparison.values)))
    if comparison.unknown.users > grouped:
        yield Doubt(
            "mostly_ungrouped",
            f"Only {grouped:,} of the {grouped + comparison.unknown.users:,} tested users have a known "
            f"{comparison.grouping}, and the verdict says nothing of the rest.",
            f"Check that the users' {comparison.grouping} is filled in, under the same ids. If it comes from "
            "a survey, give Estimated (--random-sample).",
        )


def untested_excess(outcomes: UserOutcomes, comparison: Comparison) -> FloatArray:
    """For each large group, the share that is proven to be missing beyond the best covered group's loss.

    An audit may well hold few of the users, but it should hold a like share of every group.
    """
    if outcomes.is_sample or not comparison.large or not np.isnan(comparison.values).any():
        return np.zeros(len(comparison.large))
    tested = outcomes.once((_tested_shares, comparison), lambda: _tested_shares(comparison))
    shares = tested.interval(TAIL / len(comparison.large))
    return np.asarray(np.maximum(1 - shares.upper / max(shares.lower.max(), 1e-300), 0))


def _tested_shares(comparison: Comparison) -> Means:
    """Of each large group. A stated population says nothing of why users are missing."""
    grouping = replace(comparison.grouping, population=None)
    return grouping.means(~np.isnan(comparison.values))[comparison.large_rows]


def unevenly_tested(comparison: Comparison, name: str) -> Doubt:
    shares = dict(zip(comparison.large, _tested_shares(comparison).estimate, strict=True))
    best = max(shares, key=shares.__getitem__)
    return Doubt(
        "unevenly_tested",
        f"Only {shares[name]:.0%} of {name} could be tested, against {shares[best]:.0%} of {best}. Those who "
        "were served worst are the likeliest to be missing.",
        "Find out why they are absent, or list only the users who could have been served.",
    )
