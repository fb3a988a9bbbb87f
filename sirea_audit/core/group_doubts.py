"""Doubts about any comparison of groups."""

from collections.abc import Iterator

from scipy import special

from sirea_audit.doubts import Doubt
from sirea_audit.measures.spec import GAP, RATIO, Measurement
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.stats import difference

_MOST_NAMED = 8
#: Groups are unevenly tested if one has less than this much of the share that another has.
_UNEVEN = 0.7


def grouping_doubts(grouping: Grouping, comparison: Comparison, min_size: int) -> Iterator[Doubt]:
    """The large groups can show that a gap is too wide, but never that it is not."""
    if small := comparison.too_small:
        sizes = ", ".join(f"{name} has {comparison.groups[name].users}" for name in small[:_MOST_NAMED])
        more = f", and {len(small) - _MOST_NAMED:,} more" if len(small) > _MOST_NAMED else ""
        coarser = f"gate on one attribute at a time (by={grouping.by[0]!r})"
        otherwise = coarser if len(grouping.by) > 1 else "merge them with other groups"
        yield Doubt(
            "small_groups",
            f"Groups of {grouping} are too small to judge: {sizes}{more}.",
            f"Test at least {max(min_size, 2)} users in each, or {otherwise}.",
            blocks=True,
            by=grouping.by,
        )
    elif comparison.gap is None:
        found = f"only one group, {comparison.large[0]}" if comparison.large else "no group"
        yield Doubt(
            "one_group",
            f"The tested users form {found}, so there is nothing to compare.",
            f"Check the users' {grouping}, and test users from at least two groups.",
            blocks=True,
            by=grouping.by,
        )


def coverage_doubts(grouping: Grouping, comparison: Comparison, *, sampled: bool = False) -> Iterator[Doubt]:
    """Who is missing from the comparison. Where users were `sampled`, most are untested by design."""
    groups = {name: group for name, group in comparison.groups.items() if group.members}
    tested, members = (
        sum(getattr(group, size) for group in groups.values()) for size in ("users", "members")
    )
    if len(grouping.by) > 1:
        return
    if comparison.unknown.users > tested:
        yield Doubt(
            "mostly_ungrouped",
            f"Only {tested:,} of the {tested + comparison.unknown.users:,} tested users have a known "
            f"{grouping}, and the verdict says nothing of the rest.",
            f"Check that the users' {grouping} is filled in, under the same ids.",
        )
    if sampled or not tested:
        return
    shares = {name: group.users / group.members for name, group in groups.items()}
    least, overall = min(shares, key=shares.__getitem__), tested / members
    uneven = shares[least] < _UNEVEN * max(shares.values())
    uneven &= special.bdtr(groups[least].users, groups[least].members, overall) < 0.001
    if overall < 0.5 or uneven:
        named = sorted(shares, key=shares.__getitem__)[:_MOST_NAMED]
        each = ", ".join(
            f"{name} {shares[name]:.0%} ({groups[name].users:,} of {groups[name].members:,})"
            for name in named
        )
        yield Doubt(
            "mostly_untested" if overall < 0.5 else "unevenly_tested",
            f"Only some users of each {grouping} could be tested: {each}. Test data of clicks alone "
            "leave out exactly those who were served worst.",
            "Hold out items of every user, or audit the impressions with log_audit.",
        )


def ungrouped_doubts(comparison: Comparison, measurement: Measurement, threshold: float) -> Iterator[Doubt]:
    """For a gap or a ratio: the users in no group, if they are clearly served worse."""
    theirs, large = comparison.unknown.mean, [comparison.groups[name].mean for name in comparison.large]
    if not (large and comparison.unknown.users and measurement.measure in (GAP.key, RATIO.key)):
        return
    best = max(large, key=lambda mean: mean.estimate)
    model, grouping = measurement.model, measurement.grouping
    blocks = theirs.estimate < (
        best.estimate - threshold if measurement.measure == GAP.key else best.estimate * threshold
    )
    if (difference(best, theirs).lower or 0) > 0 and (blocks or theirs.estimate < best.estimate / 2):
        yield Doubt(
            "ungrouped_served_worse",
            f"{model} serves the {comparison.unknown.users:,} users with no {grouping} worse than the best "
            f"group: {theirs.estimate:.3g} against {best.estimate:.3g}, and they are in no group.",
            "Mend the model for them, or give them a value such as 'undisclosed' to judge them as a group.",
            blocks=blocks,
            model=model,
        )
