"""Whether users fell into an experiment's arms in the shares that they should have."""

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray

#: The chance of a false mismatch overall, and again of one in any group.
LEVEL = 0.0005
#: The alternative of the e-value strays from the split as a sample of this many users would.
_CONCENTRATION = 200
#: The chi-squared law is trusted where every arm is due this many users.
_FEWEST_DUE = 5


def group_level(split: FloatArray | None, groups: int) -> float:
    """The level of one group's test. With no plan there is no overall test, and the groups get its share."""
    return (2 * LEVEL if split is None else LEVEL) / groups


def mismatch_p_values(users: FloatArray, split: FloatArray | None, *, repeated: bool = False) -> FloatArray:
    """A p-value for each row of `users`, which counts a group's users by arm.

    Without the planned `split`, a row is compared with the other rows. With `repeated` the value is one over
    a Dirichlet-multinomial e-value, and holds however often the growing counts are looked at (Lindon and
    Malek, "Anytime-valid inference for multinomial count data", 2022).
    """
    sizes = users.sum(axis=1)
    shares = users.sum(axis=0) / sizes.sum() if split is None else split
    due = np.outer(sizes, shares)
    if repeated:
        prior = _CONCENTRATION * shares
        log_e = (
            special.gammaln(_CONCENTRATION)
            - special.gammaln(_CONCENTRATION + sizes)
            + np.sum(special.gammaln(prior + users) - special.gammaln(prior) - users * np.log(shares), axis=1)
        )
        return np.asarray(np.exp(-np.maximum(log_e, 0)))
    # A group is part of the whole that it is compared with, which narrows its deviations.
    variance = 1 - sizes / sizes.sum() if split is None else np.ones(len(sizes))
    is_testable = (due.min(axis=1) >= _FEWEST_DUE) & (variance > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.sum((users - due) ** 2 / due, axis=1) / variance
    return np.where(is_testable, special.chdtrc(len(shares) - 1, statistic), 1.0)
