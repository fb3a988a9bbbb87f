"""One arm of a log, under one grouping. Each figure is worked out when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.logs.positions import AtEqualPositions, at_equal_positions
from sirea_audit.outcomes.comparison import Comparison, Group, compare
from sirea_audit.outcomes.grouping import UNKNOWN, Grouping
from sirea_audit.outcomes.log.evidence import Arm, LogEvidence
from sirea_audit.outcomes.log.tally import POSITIONS
from sirea_audit.outcomes.shares import GroupShares
from sirea_audit.stats import Means


@dataclass(frozen=True, eq=False)
class Analysis:
    """Apart from `rates` and `impressions`, arrays have a row for each group in `rates.large`."""

    evidence: LogEvidence
    arm: Arm
    grouping: Grouping

    @cached_property
    def rates(self) -> Comparison:
        return compare(self.grouping, self.arm.rate, np.ones(self.arm.users), self.evidence.min_group_size)

    @property
    def groups(self) -> dict[str, Group]:
        return {**self.rates.groups, UNKNOWN: self.rates.unknown}

    @cached_property
    def impressions(self) -> IntArray:
        """Each group's, and last those of the users in no group."""
        sums = np.bincount(self.grouping.code + 1, self.arm.impressions, len(self.grouping.names) + 1)
        return np.roll(sums, -1).astype(np.int64)

    @cached_property
    def _large(self) -> IntArray:
        """Each user's position among the large groups, or -1."""
        position = {name: at for at, name in enumerate(self.rates.large)}
        return np.array([*(position.get(name, -1) for name in self.grouping.names), -1])[self.grouping.code]

    @cached_property
    def positions(self) -> AtEqualPositions | None:
        if len(self.rates.large) < 2:
            return None
        logged = np.array(self.evidence.positions) != POSITIONS[-1]
        return at_equal_positions(self.arm, self._large, len(self.rates.large), logged)

    @cached_property
    def calibration(self) -> Means | None:
        """Each group's observed rate over its predicted one, if every group was given some chance."""
        if (scored := self.arm.scored) is None or len(self.rates.large) < 2:
            return None
        means = Means.of_ratio(
            scored.observed, scored.predicted, code=self._large, groups=len(self.rates.large)
        )
        return means if np.isfinite(means.estimate).all() else None

    @cached_property
    def predicted(self) -> FloatArray:
        assert self.arm.scored is not None
        known = (self._large >= 0) & ~np.isnan(self.arm.scored.predicted)
        group = self._large[known]
        return np.bincount(group, self.arm.scored.predicted[known]) / np.bincount(group)

    @cached_property
    def curves(self) -> FloatArray:
        """Impressions, scores and outcomes, each summed by group and band of scores."""
        assert self.arm.scored is not None
        sums = self.arm.scored.curve
        group = np.full(sums.shape[1], -1)
        group[self.evidence.cell] = self._large
        return np.asarray((group == np.arange(len(self.rates.large))[:, None]) @ sums)

    @cached_property
    def shares(self) -> GroupShares | None:
        shown = self.arm.categories
        return None if shown is None else GroupShares(shown, self.grouping, self.evidence.min_group_size)
