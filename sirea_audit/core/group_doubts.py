"""Doubts about any comparison of groups."""

from collections.abc import Iterator

from sirea_audit.core.comparison import Comparison
from sirea_audit.core.doubts import Doubt
from sirea_audit.core.grouping import Grouping

_MOST_NAMED = 8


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
