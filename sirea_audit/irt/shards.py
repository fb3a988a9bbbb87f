"""Passes over the response matrix in blocks of instances, in this process or on a Dask cluster.

A pass is a pure function of a block and of the state that the pass before left with it. Memory is
therefore bounded by the block, and Dask can rebuild whatever a lost worker held.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.runtime.device import block_cells, resolve_device
from sirea_audit.runtime.threads import own_threads
from sirea_audit.runtime.workers import connect, place

#: A CPU block's temporaries stay in cache, and its operations are long beside a thread's wait for the GIL.
BLOCK_CELLS = {"cpu": 1 << 19}
SHARD_CELLS = 1 << 23


@dataclass(frozen=True, eq=False)
class Block:
    """Models × instances. A missing response has score 0 and `present` 0; `None` means none is missing."""

    scores: Tensor
    present: Tensor | None

    @cached_property
    def single(self) -> "Block":
        """The same block in single precision."""
        return Block(self.scores.float(), None if self.present is None else self.present.float())

    def columns(self, chosen: Tensor) -> "Block":
        return Block(self.scores[:, chosen], None if self.present is None else self.present[:, chosen])

    def observed(self, cells: Tensor) -> Tensor:
        """Zero the missing cells, in place."""
        return cells if self.present is None else cells.mul_(self.present)


#: From a block and its state to its next state and its output.
Step: TypeAlias = Callable[[Block, Any], tuple[Any, Tensor]]
#: Builds a step where the blocks are, so that only its few parameters travel.
Pass: TypeAlias = Callable[[torch.device], Step]
#: The blocks' states after a pass, and the sum of its outputs.
Progress: TypeAlias = tuple[list[Any], FloatArray]


def on_device(values: FloatArray, device: torch.device) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64, device=device)


def cells_at_once(device: torch.device) -> int:
    return block_cells(device, BLOCK_CELLS["cpu"], bytes_a_cell=256)


def split(scores: FloatArray, device: str, finer: int = 1) -> list[Block]:
    target = resolve_device(device)
    widest, blocks = max(1, cells_at_once(target) // finer // len(scores)), []
    count = -(-scores.shape[1] // widest)
    # An even number of equal blocks leaves no thread waiting for another.
    for part in np.array_split(scores, min(count + count % 2 * (count > 1), scores.shape[1]), axis=1):
        missing = np.isnan(part)
        if missing.any():
            blocks.append(Block(on_device(np.nan_to_num(part), target), on_device(1.0 - missing, target)))
        else:
            blocks.append(Block(on_device(part, target), None))
    return blocks


@torch.inference_mode()
def _infer(step: Step, block: Block, state: Any) -> tuple[Any, Tensor]:
    return step(block, state)


@contextmanager
def _run(work: Pass, blocks: list[Block], before: Progress | None) -> Iterator[Iterator[tuple[Any, Tensor]]]:
    """Each block's result, in order."""
    device, states = blocks[0].scores.device, before[0] if before else [None] * len(blocks)
    with own_threads() as threads:
        step = work(device)
        calls = [partial(_infer, step, block, state) for block, state in zip(blocks, states, strict=True)]
        yield threads.run(calls) if device.type == "cpu" else (call() for call in calls)


def _total(work: Pass, blocks: list[Block], before: Progress | None) -> Progress:
    with _run(work, blocks, before) as results:
        states, outputs = zip(*results, strict=True)
        return list(states), torch.stack(outputs).double().sum(0).cpu().numpy()


def _gather(work: Pass, blocks: list[Block], before: Progress | None) -> FloatArray:
    joined, start = np.empty(0), 0
    with _run(work, blocks, before) as results:
        for _, output in results:
            values = output.cpu().numpy()
            if start == 0:
                joined = np.empty((len(values), sum(block.scores.shape[1] for block in blocks)), values.dtype)
            joined[:, start : start + output.shape[1]] = values
            start += output.shape[1]
    return joined


def _sums(result: Progress) -> FloatArray:
    return result[1]


class LocalShards:
    """Blocks in this process, each with the state that the last pass left."""

    def __init__(self, scores: FloatArray, device: str, finer: int = 1) -> None:
        self._blocks = split(scores, device, finer)
        self._last: Progress | None = None

    def total(self, work: Pass) -> FloatArray:
        """Run a pass, keep its states, and add up its outputs."""
        self._last = _total(work, self._blocks, self._last)
        return _sums(self._last)

    def gather(self, work: Pass) -> FloatArray:
        """Run the last pass, whose outputs have one column an instance, and join them."""
        last, self._last = self._last, None
        return _gather(work, self._blocks, last)


class ClusterShards:
    """Blocks and states stay on the workers: a round sends parameters out and sums back."""

    def __init__(self, scores: FloatArray, device: str, client: Any) -> None:
        count = max(sum(client.nthreads().values()), -(-scores.size // SHARD_CELLS))
        parts = np.array_split(scores, min(count, scores.shape[1]), axis=1)
        self._client = client
        self._blocks = [client.submit(split, place(client, part), device, pure=False) for part in parts]
        self._last: list[Any] = [None] * len(parts)

    def _submit(self, function: Callable[..., Any], work: Pass) -> list[Any]:
        pairs = zip(self._blocks, self._last, strict=True)
        return [self._client.submit(function, work, blocks, last, pure=False) for blocks, last in pairs]

    def total(self, work: Pass) -> FloatArray:
        self._last = self._submit(_total, work)
        sums: FloatArray = np.sum(self._client.gather(self._client.map(_sums, self._last)), axis=0)
        return sums

    def gather(self, work: Pass) -> FloatArray:
        parts, self._last = self._submit(_gather, work), [None] * len(self._blocks)
        return np.hstack(self._client.gather(parts))


Shards: TypeAlias = LocalShards | ClusterShards


@contextmanager
def open_shards(scores: FloatArray, device: str, scheduler: str | None) -> Iterator[Shards]:
    if scheduler is None:
        yield LocalShards(scores, device)
    else:
        with connect(scheduler) as client:
            yield ClusterShards(scores, device, client)
