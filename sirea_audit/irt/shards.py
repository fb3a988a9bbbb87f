"""Passes over all the blocks of a matrix, in this process or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.blocks import InMemory, OnDisk, Pass, ResponseRows, Step, Stored, cells_at_once
from sirea_audit.irt.responses import Responses
from sirea_audit.runtime.device import free_bytes, resolve_device
from sirea_audit.runtime.threads import own_threads
from sirea_audit.runtime.workers import connect, place

if TYPE_CHECKING:
    from sirea_audit.data.parquet_matrix import MatrixPart, ParquetMatrix

T = TypeVar("T")
ResponseSource: TypeAlias = "Responses | ParquetMatrix"

SHARD_CELLS = 1 << 23
CPU = torch.device("cpu")

#: Blocks may stay in this share of a card's free memory. The others are copied to it in each pass.
_RESIDENT_SHARE = 0.5
#: What a block holds at most: scores and their marks of presence, and five vectors of state.
_BYTES_A_CELL, _BYTES_AN_INSTANCE = 16, 40


class StepOutput(NamedTuple):
    """What a step gave for the block that begins at instance `start`."""

    start: int
    ids: pa.Table | None
    tensors: tuple[Tensor, ...]


@torch.inference_mode()
def _advance(step: Step, device: torch.device, stored: Stored) -> tuple[Stored, list[FloatArray]]:
    state, sums = stored.run(step, device)
    return stored.keeping(state) if state else stored, [part.double().cpu().numpy() for part in sums]


@torch.inference_mode()
def _deliver(step: Step, device: torch.device, stored: Stored, receive: Callable[[StepOutput], T]) -> T:
    return receive(StepOutput(stored.start, stored.ids, stored.run(step, device)[1]))


def added(sums: Sequence[Sequence[FloatArray]]) -> list[FloatArray]:
    """Each output's total over the blocks."""
    return [np.sum(parts, axis=0) for parts in zip(*sums, strict=True)]


@dataclass(eq=False)
class LocalShards:
    """Blocks of this process. Their outputs are added in one order, whatever the number of threads."""

    blocks: list[Stored]
    device: torch.device

    @classmethod
    def of(cls, scores: FloatArray, finer: int = 1) -> "LocalShards":
        """A small matrix on the CPU, in blocks that are `finer` times as narrow as usual."""
        batches = ResponseRows(0, scores).batches(_widest(CPU, len(scores) * finer))
        return cls([InMemory.of(rows, CPU) for rows in batches], CPU)

    def total(self, work: Pass) -> list[FloatArray]:
        """Run a pass, and add up each of its outputs. A step that gives no state leaves the old one."""
        sums = []
        with own_threads() as threads:
            results = threads.map(partial(_advance, work(self.device), self.device), self.blocks)
            for position, (stored, block_sums) in enumerate(results):
                self.blocks[position] = stored
                sums.append(block_sums)
        return added(sums)

    def collect(self, work: Pass, receive: Callable[[StepOutput], T]) -> Iterator[T]:
        """Run a pass that changes no state. `receive` runs on any thread, and its results come in order."""
        with own_threads() as threads:
            step = work(self.device)
            yield from threads.map(partial(_deliver, step, self.device, receive=receive), self.blocks)


def _widest(device: torch.device, models: int) -> int:
    return max(1, cells_at_once(device) // models)


def _batches(part: "ResponseRows | MatrixPart", widest: int) -> Iterator[ResponseRows]:
    return (
        part.batches(widest)
        if isinstance(part, ResponseRows)
        else (ResponseRows(*batch) for batch in part.batches(widest))
    )


def _local_shards(
    source: ResponseSource, device: torch.device, scratch: Path | None, share: float
) -> LocalShards:
    """As many blocks as fit stay on a card. The others wait in `scratch`, or without one in memory."""
    models = len(source.models)
    widest = max(1, int(_widest(device, models) * share))
    resident = 0.0
    if device.type == "cuda":
        resident = (
            free_bytes(device) * _RESIDENT_SHARE * share / (_BYTES_A_CELL * models + _BYTES_AN_INSTANCE)
        )

    def store(rows: ResponseRows) -> Stored:
        if rows.start + rows.instances <= resident:
            return InMemory.of(rows, device)
        return InMemory.of(rows, CPU) if scratch is None else OnDisk.of(rows, scratch)

    def read(part: "MatrixPart") -> list[Stored]:
        return [store(rows) for rows in _batches(part, widest)]

    with own_threads() as threads:
        if isinstance(source, Responses):
            return LocalShards(
                list(threads.map(store, ResponseRows(0, source.scores).batches(widest))), device
            )
        return LocalShards([stored for part in threads.map(read, source.parts) for stored in part], device)


class _Shard(NamedTuple):
    """What a worker holds of the matrix, and the sums of the last pass over it.

    Its blocks wait in the worker's memory, which Dask can spill to disk, and never on a card.
    """

    blocks: list[Stored]
    sums: list[FloatArray]


def _load_shard(part: "ResponseRows | MatrixPart", models: int, device: str) -> _Shard:
    batches = _batches(part, _widest(resolve_device(device), models))
    return _Shard([InMemory.of(rows, CPU) for rows in batches], [])


def _advance_shard(shard: _Shard, work: Pass, device: str) -> _Shard:
    local = LocalShards(list(shard.blocks), resolve_device(device))
    sums = local.total(work)
    return _Shard(local.blocks, sums)


def _sums(shard: _Shard) -> list[FloatArray]:
    return shard.sums


def _outputs(shard: _Shard, work: Pass, device: str) -> list[StepOutput]:
    def to_host(output: StepOutput) -> StepOutput:
        return output._replace(tensors=tuple(tensor.cpu() for tensor in output.tensors))

    return list(LocalShards(shard.blocks, resolve_device(device)).collect(work, to_host))


class ClusterShards:
    """Blocks and states stay on the workers: a pass sends parameters out and sums back.

    No task changes its input, so Dask can rebuild whatever a lost worker held.
    """

    def __init__(self, source: ResponseSource, device: str, client: Any) -> None:
        self._client = client
        self._device = device
        self._shards = [
            client.submit(_load_shard, part, len(source.models), device, pure=False)
            for part in self._parts(source)
        ]

    def _parts(self, source: ResponseSource) -> Iterator[Any]:
        """Workers that all see the files read their own parts. Any other matrix is sent from here."""
        client = self._client
        widest = max(1, SHARD_CELLS // len(source.models))
        if isinstance(source, Responses):
            even_share = -(-source.instances // sum(client.nthreads().values()))
            return (
                place(client, rows)
                for rows in ResponseRows(0, source.scores).batches(min(widest, even_share))
            )
        if all(client.run(Path.exists, source.parts[0].path).values()):
            return iter(source.parts)
        return (place(client, rows) for part in source.parts for rows in _batches(part, widest))

    def _submit(self, function: Callable[..., Any], work: Pass) -> list[Any]:
        return [
            self._client.submit(function, shard, work, self._device, pure=False) for shard in self._shards
        ]

    def total(self, work: Pass) -> list[FloatArray]:
        self._shards = self._submit(_advance_shard, work)
        return added(self._client.gather(self._client.map(_sums, self._shards)))

    def collect(self, work: Pass, receive: Callable[[StepOutput], T]) -> Iterator[T]:
        """One shard's outputs are fetched at a time."""
        futures = self._submit(_outputs, work)
        while futures:
            yield from map(receive, self._client.gather(futures.pop(0)))


Shards: TypeAlias = LocalShards | ClusterShards


@contextmanager
def open_shards(
    source: ResponseSource, device: str, scheduler: str | None, share: float = 1.0
) -> Iterator[Shards]:
    """`share` scales what this process takes of a card's memory."""
    if scheduler is not None:
        with connect(scheduler) as client:
            yield ClusterShards(source, device, client)
    elif isinstance(source, Responses):
        yield _local_shards(source, resolve_device(device), None, share)
    else:
        with TemporaryDirectory(prefix="sirea-audit-", ignore_cleanup_errors=True) as scratch:
            yield _local_shards(source, resolve_device(device), Path(scratch), share)
