"""The verdicts."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive", "error"]
RunVerdict: TypeAlias = Verdict | Literal["measured"]

GRAVEST_FIRST: tuple[Verdict, ...] = ("error", "fail", "inconclusive", "pass")
#: Fewer users than this give an interval that cannot be trusted, whatever it says.
MINIMUM_USERS = 20
#: No output names a group of fewer users than this, since its label may point at one person.
FEWEST_NAMED = 5


def worst_of(verdicts: Iterable[Verdict]) -> RunVerdict:
    """The verdict of a whole run. One that judged nothing is `measured`, never `pass`."""
    return min(verdicts, key=GRAVEST_FIRST.index, default="measured")
