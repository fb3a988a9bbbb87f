"""Values with their 95% intervals. Nothing here knows of recommenders; the unit of sampling is the user.

`means` has the one rule for bounded means, and `sums` and `saddlepoint` make it quick. `anytime` keeps an
interval valid under early stopping, and `planning` says how many users would settle a check.
"""

from sirea_audit.stats.anytime import Draws
from sirea_audit.stats.means import (
    TAIL,
    Intervals,
    Means,
    Range,
    bounded_mean,
    by_user,
    clustered_mean,
    unbounded_mean,
)
from sirea_audit.stats.planning import growth_needed
from sirea_audit.stats.value import Estimate, difference, from_influences, from_moments, quotient

__all__ = [
    "TAIL",
    "Draws",
    "Estimate",
    "Intervals",
    "Means",
    "Range",
    "bounded_mean",
    "by_user",
    "clustered_mean",
    "difference",
    "from_influences",
    "from_moments",
    "growth_needed",
    "quotient",
    "unbounded_mean",
]
