"""What a group audit's lists show to whom. Each part is worked out once, when it is first asked for."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray
from sirea_audit.core.exposure_basis import exposure_measurement, no_categories
from sirea_audit.data.categories import Matrix
from sirea_audit.measures.exposure_ratios import Exposure, is_comparable
from sirea_audit.measures.spec import MIN_SHARE, Measurement
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.lists.evidence import GroupEvidence
from sirea_audit.outcomes.shares import GroupShares
from sirea_audit.outcomes.shown import Shown
from sirea_audit.stats.guessing import Leakage, list_matrix, popular_lists

USUAL_REFERENCE = "history"


class Lists:
    def __init__(self, evidence: GroupEvidence) -> None:
        self._evidence, self._users = evidence, len(evidence.user_ids)
        self._shown: dict[str, Shown] = {}
        self._shares: dict[tuple[str, Grouping], GroupShares] = {}
        self._leakages: dict[tuple[str, Grouping], Leakage] = {}
        self._references: dict[Grouping, dict[str, Leakage]] = {}

    @cached_property
    def _tested(self) -> BoolArray:
        return np.bincount(self._evidence.tested, minlength=self._users) > 0

    @cached_property
    def _history(self) -> Shown | None:
        categories, seen = self._evidence.population.item_groups, self._evidence.population.history
        return None if categories is None else Shown.of_history(categories, seen)

    def large_groups(self, grouping: Grouping) -> list[str]:
        sizes = np.bincount(grouping.code[self._tested] + 1, minlength=len(grouping.names) + 1)[1:]
        least = max(self._evidence.min_group_size, 2)
        return sorted(name for name, size in zip(grouping.names, sizes, strict=True) if size >= least)

    def shares(self, model: str, grouping: Grouping) -> GroupShares:
        evidence, served = self._evidence, self._evidence.utilities[model]
        if (categories := evidence.population.item_groups) is None:
            raise no_categories()
        if model not in self._shown:
            self._shown[model] = Shown.of_lists(categories, served.list_user, served.top_items, self._users)
        if (model, grouping) not in self._shares:
            shares = GroupShares(self._shown[model], grouping, evidence.min_group_size, self._history)
            self._shares[model, grouping] = shares
        return self._shares[model, grouping]

    def exposure(
        self,
        model: str,
        grouping: Grouping,
        reference: str | None = None,
        only: Collection[str] | None = None,
        min_share: float = MIN_SHARE,
    ) -> Exposure:
        return Exposure.of(
            self.shares(model, grouping), USUAL_REFERENCE if reference is None else reference, only, min_share
        )

    def usable_reference(self, model: str, grouping: Grouping) -> str:
        return "parity" if self.shares(model, grouping).history is None else USUAL_REFERENCE

    def usual_measurements(self) -> Iterator[Measurement]:
        """Each model's exposure. An intersection has many pairs of groups, and waits for a check to ask."""
        if self._evidence.population.item_groups is not None:
            singles = [grouping for grouping in self._evidence.groupings if len(grouping.by) == 1]
            for grouping, model in product(singles, self._evidence.utilities):
                if is_comparable(self.shares(model, grouping)):
                    yield self.exposure_measurement(
                        model, grouping, reference=self.usable_reference(model, grouping)
                    )

    def exposure_measurement(self, model: str, grouping: Grouping, **options: Any) -> Measurement:
        exposure = self.exposure(model, grouping, **options)
        found = exposure_measurement(model, exposure, grouping.by, usual=USUAL_REFERENCE)
        return replace(found, audit=f"lists by {grouping}")

    def leakage(self, model: str, grouping: Grouping) -> Leakage:
        if (model, grouping) not in self._leakages:
            self._leakages[model, grouping] = self._guess(self._items_shown(model), grouping)
        return self._leakages[model, grouping]

    def leakage_references(self, grouping: Grouping) -> dict[str, Leakage]:
        """What the attribute gives away with no model at all. It needs training data."""
        history = self._evidence.population.history
        if grouping not in self._references and history.nnz:
            length = next(iter(self._evidence.utilities.values())).top_items.shape[1]
            popular = list_matrix(np.arange(self._users), popular_lists(history, length), self._users)
            sources = {"popularity": popular, "history": history.astype(np.float64)}
            self._references[grouping] = {name: self._guess(rows, grouping) for name, rows in sources.items()}
        return self._references.get(grouping, {})

    def leakage_table(self, model: str, grouping: Grouping) -> pd.DataFrame:
        found = {"lists": self.leakage(model, grouping), **self.leakage_references(grouping)}
        rows = {
            source: {**value.to_dict(), "group": each.worst, "users": each.users}
            for source, each in found.items()
            if (value := each.value()) is not None
        }
        columns = ["estimate", "lower", "upper", "group", "users"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("source")

    def share_on_few_lists(self, model: str, fewest: int) -> float:
        item = self._items_shown(model).indices
        return float(np.mean(np.bincount(item)[item] < fewest)) if len(item) else 1.0

    def _items_shown(self, model: str) -> Matrix:
        served = self._evidence.utilities[model]
        return list_matrix(served.list_user, served.top_items, self._users)

    def _guess(self, rows: Matrix, grouping: Grouping) -> Leakage:
        evidence = self._evidence
        return Leakage.of(
            rows, grouping, self._tested, evidence.min_group_size, evidence.seed, evidence.cache
        )
