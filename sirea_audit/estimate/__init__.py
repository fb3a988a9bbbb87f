"""Values with their 95% intervals."""

from sirea_audit.estimate.means import (
    TAIL,
    Intervals,
    Means,
    bounded_mean,
    by_user,
    clustered_mean,
    paired_difference,
)
from sirea_audit.estimate.value import (
    Estimate,
    bounded,
    clustered_share,
    difference,
    from_influences,
    unseen_share,
)

__all__ = [
    "TAIL",
    "Estimate",
    "Intervals",
    "Means",
    "bounded",
    "bounded_mean",
    "by_user",
    "clustered_mean",
    "clustered_share",
    "difference",
    "from_influences",
    "paired_difference",
    "unseen_share",
]
