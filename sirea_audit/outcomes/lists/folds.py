"""Which interactions are tested, and which are left for training."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.lists.interactions import CodedInteractions


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows of the interactions to test, and the users whose other rows are for training."""

    repeat: int
    test_rows: IntArray
    population: BoolArray
    given: bool = False


class Splitter(Protocol):
    """A way to split the data: `GivenSplit`, or one of the papers' `Splits`."""

    @property
    def protocol(self) -> str: ...

    def settings(self) -> dict[str, Any]:
        """What a baseline must share with this run."""

    def split(
        self, coded: CodedInteractions, balance: Grouping, seed: int
    ) -> tuple[list[Fold], dict[str, int]]:
        """The folds, and how many users or items cannot be tested."""


class GivenSplit:
    """The data set's own training and test rows."""

    protocol = "given"

    def settings(self) -> dict[str, Any]:
        return {"protocol": self.protocol}

    def split(
        self, coded: CodedInteractions, balance: Grouping, seed: int
    ) -> tuple[list[Fold], dict[str, int]]:
        everyone = np.ones(len(coded.users), dtype=bool)
        return [Fold(0, np.arange(coded.training_rows, len(coded.user)), everyone, given=True)], {}
