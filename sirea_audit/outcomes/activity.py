"""A mean over rows is the most active users' mean. These are the signs that it speaks for them alone."""

from collections.abc import Iterator

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.doubts import Doubt
from sirea_audit.measures.spec import Measure, Measurement
from sirea_audit.stats import Estimate, Range, bounded_mean, by_user
from sirea_audit.stats.sums import Values

#: Users are few if they are at most this share of all.
FEW = 0.05
#: Among many users every difference shows, so a smaller one than this is no disagreement.
LEAST_DISAGREEMENT = 0.01

_REMEDY = (
    "Cap each user's test rows, or check that the most active are people and not bots or shared accounts."
)


def each_user_once(values: Values, user: IntArray, within: Range = (0, 1)) -> Estimate | None:
    """The mean of the users' means, or `None` where it is the mean over rows."""
    means, rows = by_user(values, user)
    return None if is_even(rows) else bounded_mean(means, within=within)


def is_even(rows: FloatArray | IntArray) -> bool:
    return len(np.unique(rows[rows > 0])) < 2


def few_hold_most(rows: IntArray) -> Iterator[Doubt]:
    rows = np.sort(rows)[::-1]
    few, users = int(np.searchsorted(rows.cumsum(), rows.sum() / 2, side="right")) + 1, np.count_nonzero(rows)
    if few <= FEW * users:
        held = f"{few:,} of the {users:,} users hold {rows[:few].sum() / rows.sum():.0%} of the rows"
        yield Doubt("uneven_activity", f"{held}, so a mean over rows says little of the rest.", _REMEDY)


def disagreement(found: Measurement, measure: Measure) -> Iterator[Doubt]:
    rows, once = found.value, found.each_user_once
    if rows is None or once is None or rows.lower is None or rows.upper is None:
        return
    if (
        not rows.lower <= once.estimate <= rows.upper
        and abs(once.estimate - rows.estimate) > LEAST_DISAGREEMENT
    ):
        yield Doubt(
            "uneven_activity",
            f"{found.model}'s {measure.name} is {rows.estimate:.3f} over rows, and {once.estimate:.3f} "
            "counting each user once: it treats the active users and the rest differently.",
            _REMEDY,
            model=found.model,
        )


def rests_on_the_active(
    measure: Measure, threshold: float, rows: Estimate | None, once: Estimate | None, model: str
) -> Iterator[Doubt]:
    """A check that holds over rows must also hold counting each user once."""
    if rows and once and measure.verdict(rows, threshold) == "pass" != measure.verdict(once, threshold):
        spec = ".2%" if measure.unit == "%" else ".3f"
        yield Doubt(
            "uneven_activity",
            f"The check holds over rows, but not counting each user once: {model}'s {measure.name} is then "
            f"{once:{spec}}. The most active users carry it.",
            "See how the model treats users with few rows. If only the mean over rows matters, accept this.",
            blocks=True,
            model=model,
        )
