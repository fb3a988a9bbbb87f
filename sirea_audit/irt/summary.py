"""The first pass over a matrix: its counts and means."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.irt.blocks import ResponseBlock, State, Step
from sirea_audit.irt.shards import Shards

#: From this many cells, a fit takes two short cuts: single precision, and foreseeing the steps in t.
LARGE = 1 << 18


@dataclass(frozen=True, eq=False)
class Summary:
    """By model: the number of responses, their sum, and how many are exactly 0 and exactly 1."""

    instances: int
    counts: FloatArray
    totals: FloatArray
    zeros: FloatArray
    ones: FloatArray
    empty_instances: int
    is_in_range: bool

    @classmethod
    def of(cls, shards: Shards, instances: int) -> Self:
        by_model, empty, outside = shards.total(_counting_pass)
        counts, totals, zeros, ones = by_model
        return cls(instances, counts, totals, zeros, ones, int(empty), not outside)

    @property
    def means(self) -> FloatArray:
        return self.totals / self.counts

    @property
    def missing_cells(self) -> int:
        return int(np.sum(self.instances - self.counts))

    @property
    def is_extreme(self) -> BoolArray:
        """A model that scores 1 everywhere, or 0, has no finite t and says nothing about the instances."""
        return np.asarray((self.ones == self.counts) | (self.zeros == self.counts))

    @cached_property
    def panel(self) -> tuple[int, ...]:
        """The positions of the models to which the curves are fitted."""
        return tuple(np.flatnonzero(~self.is_extreme | self.is_extreme.all()).tolist())

    @property
    def panel_means(self) -> FloatArray:
        return self.means[list(self.panel)]

    @property
    def panel_counts(self) -> FloatArray:
        return self.counts[list(self.panel)]

    @property
    def is_large(self) -> bool:
        return len(self.panel) * self.instances >= LARGE


def _counting_pass(device: torch.device) -> Step:
    return _count


def _count(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
    scores = block.scores
    lowest, highest = scores.aminmax()
    by_model = scores.new_zeros(4, len(scores))
    by_model[0] = scores.shape[1] if block.present is None else block.present.sum(1)
    by_model[1] = scores.sum(1)
    if lowest <= 0:
        by_model[2] = _row_counts(scores, 0) - (scores.shape[1] - by_model[0])
    if highest >= 1:
        by_model[3] = _row_counts(scores, 1)
    empty = scores.new_zeros(()) if block.present is None else (block.present.sum(0) == 0).sum()
    return (), (by_model, empty, (lowest < 0) | (highest > 1))


def _row_counts(scores: Tensor, value: float) -> Tensor:
    """Comparing into floats is several times as quick as adding up booleans."""
    return torch.eq(scores, value, out=torch.empty_like(scores)).sum(1)


def residual_freedom(shards: Shards, summary: Summary) -> float:
    """The panel's responses, less the two that each instance's curve uses up; but at least half of them."""
    cells = summary.panel_counts.sum()
    used = min(len(summary.panel), 2) * summary.instances
    if summary.missing_cells:
        used = int(shards.total(partial(_used_responses_pass, summary.panel))[0])
    return float(max(cells - used, cells / 2))


def _used_responses_pass(panel: tuple[int, ...], device: torch.device) -> Step:
    def step(block: ResponseBlock, state: State) -> tuple[State, tuple[Tensor, ...]]:
        block = block.of_models(panel)
        responses = block.observed(torch.ones_like(block.scores)).sum(0)
        return (), (responses.clamp_(max=2).sum(),)

    return step
