"""From rules on exposure to the shares that a repair must reach, read off the gate's own measures."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.measures.base import Measure
from sirea_audit.measures.exposure import Exposure
from sirea_audit.measures.provider_exposure import ProviderExposure
from sirea_audit.outcomes.exposure import ShareRatios
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.providers import POOL, with_unknown
from sirea_audit.outcomes.shown import rank_weights
from sirea_audit.outcomes.table import Background
from sirea_audit.repairs.lifts import Lift

#: A category or a provider this near to `min_share` may have to be proven on other users.
_NEARLY = 0.75


@dataclass(frozen=True)
class Audience:
    """One group of the users."""

    grouping: Grouping
    name: str

    @property
    def members(self) -> BoolArray:
        return np.asarray(self.grouping.code == self.grouping.names.index(self.name))


@dataclass(frozen=True, kw_only=True)
class Demand:
    """That an audience's share of a category be `threshold` × `factor` × the share of its rival, if any.

    `lift` is the one that can raise it, with 1 for what the fit will choose. `variance` is that of the
    logarithm of `factor`.
    """

    lift: Lift
    audience: Audience
    rival: Audience | None
    factor: float
    variance: float
    threshold: float
    must_be_proven: bool
    #: Whether it is far from being met, so that the lift may reach far down the lists.
    is_short: bool


class Demands:
    """Those of several rules. `items` has the ids of the items in each category that they name.

    Some group must not be shown a `restricted` category, so no lift may reach that group by accident.
    """

    def __init__(self, background: Background, reads: Collection[str], restricted: Collection[str]) -> None:
        assert background.catalogue is not None
        self._item_table = background.items
        self._ids = background.catalogue
        if background.items is not None:
            self._ids = self._ids.union(pd.Index(background.items["item_id"]))
        self._reads = set(reads)
        self._restricted = restricted
        self.items: dict[str, tuple[str, ...]] = {}

    def of(self, measures: Sequence[Measure], threshold: float) -> Iterator[Demand]:
        """No lift can be trusted to mend any other measure."""
        for measure in measures:
            if isinstance(measure, Exposure) and measure.value is not None:
                yield from self._between_groups(measure, threshold)
            if isinstance(measure, ProviderExposure) and measure.value is not None:
                yield from self._of_providers(measure, threshold)

    def _between_groups(self, measure: Exposure, threshold: float) -> Iterator[Demand]:
        ratios, grouping = measure.ratios, measure.grouping
        shares, is_read = ratios.shares, set(grouping.by) <= self._reads
        categories, audiences = (
            self._whole(shares.categories),
            [Audience(grouping, name) for name in shares.groups],
        )
        must_be_proven = ratios.common | (ratios.largest >= _NEARLY * ratios.min_share * shares.filled)
        for at in np.flatnonzero(ratios.largest > 0):
            column, exempt = ratios.columns[at], ratios.exempt[:, at]
            name, means = categories.names[column], shares.means.estimate[:, column]
            if name in self._restricted and not (is_read and exempt.any()):
                continue
            label = self._label(categories.column, name, categories.matrix[:, [column]].nonzero()[0])
            factors, variances = _excused(ratios, column)
            blind = Lift(label, 1.0, fades_at=1.0)
            for own, other in permutations(range(len(audiences)), 2):
                if not exempt[own]:
                    yield Demand(
                        lift=Lift(label, 1.0, grouping.by, shares.groups[own]) if is_read else blind,
                        audience=audiences[own],
                        rival=audiences[other],
                        factor=factors[own, other],
                        variance=variances[own, other],
                        threshold=threshold,
                        must_be_proven=must_be_proven[at],
                        is_short=means[own] < 0.9 * factors[own, other] * means[other],
                    )

    def _of_providers(self, measure: ProviderExposure, threshold: float) -> Iterator[Demand]:
        """A small provider gets a lift of its own only if it could be proven too low."""
        ratios = measure.ratios
        categories = self._whole(ratios.providers.categories)
        matrix, names, variances = with_unknown(categories).tocsc(), ratios.names, ratios.deserved_variance
        must_be_proven = (ratios.deserved >= _NEARLY * ratios.min_share) & (ratios.deserved > 0)
        needed = ratios.share_needed(threshold)
        everyone = Audience(measure.grouping, measure.grouping.names[0])
        # An audience's share is of all the ranks, and a provider's of those that are filled.
        assert measure.column.lists is not None
        ranks = np.arange(1, measure.column.lists.items.shape[1] + 1)
        totals = measure.attention.by_user.totals[measure.column.tested]
        filled = totals.mean() / rank_weights(ranks, measure.outcomes.attention).sum()
        for at in np.flatnonzero(must_be_proven | (ratios.plain.upper < threshold)):
            columns = np.flatnonzero(ratios.pooled) if names[at] == POOL else [at]
            yield Demand(
                lift=Lift(
                    self._label(categories.column, names[at], np.unique(matrix[:, columns].indices)), 1.0
                ),
                audience=everyone,
                rival=None,
                factor=filled * ratios.deserved[at],
                variance=variances[at],
                threshold=needed[at],
                must_be_proven=must_be_proven[at],
                is_short=ratios.plain.estimate[at] < 1,
            )

    def _whole(self, categories: Categories) -> Categories:
        """With the items that no interaction names, which a model may yet recommend."""
        return Categories.of(self._item_table, categories.column, self._ids, most=None)

    def _label(self, column: str, name: str, rows: IntArray) -> str:
        ids, label = tuple(self._ids[rows]), f"{column}={name}"
        # Rules with different references pool different providers.
        while self.items.setdefault(label, ids) != ids:
            label += "'"
        return label


def _excused(ratios: ShareRatios, column: int) -> tuple[FloatArray, FloatArray]:
    """For each pair of groups, the ratio that their history excuses, and the variance of its logarithm."""
    groups, history = len(ratios.shares.groups), ratios.shares.history
    if history is None or ratios.reference == "parity":
        return np.ones((groups, groups)), np.zeros((groups, groups))
    past, lower, upper = history[:, column].interval().stacked()
    with np.errstate(all="ignore"):
        factors = np.fmin(past[:, None] / past, 1)
        variances = np.nan_to_num(((upper - lower) / (4 * past)) ** 2, posinf=0)
    return factors, np.where(factors < 1, variances[:, None] + variances, 0)
