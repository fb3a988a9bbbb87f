"""Blocks of instances, and the places where a block waits between two passes over the matrix.

A pass runs one `Step` on every block. A step is a pure function of the block and of the state that the pass
before left with it, so memory is bounded by the block, and a block can wait anywhere: on the device, in this
process's memory while a card works on others, on disk, or on a Dask worker.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar, cast

import numpy as np
import pyarrow as pa
import torch
from pyarrow import feather
from torch import Tensor

from sirea_audit.arrays import FloatArray
from sirea_audit.runtime.device import block_cells
from sirea_audit.runtime.files import explained_write
from sirea_audit.runtime.threads import MOST_THREADS

T = TypeVar("T")

#: A CPU block's temporaries stay in cache, and its operations are long beside a thread's wait for the GIL.
#: A card's block is long beside the launch of a kernel, and one is copied while another is worked on.
BLOCK_CELLS = {"cpu": 1 << 19, "cuda": 1 << 24}


def _single(cells: Tensor) -> Tensor:
    return cells.float()


@dataclass(frozen=True, eq=False)
class ResponseBlock:
    """Models × instances, from instance number `start` of the matrix.

    A missing response has score 0 and `present` 0. `present` is `None` where none is missing.
    """

    scores: Tensor
    present: Tensor | None
    start: int = 0
    _derived: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, scores: Tensor, start: int = 0) -> Self:
        """The block of scores in which NaN marks a missing response."""
        if not scores.sum().isnan():
            return cls(scores, None, start)
        return cls(scores.nan_to_num(), scores.isnan().logical_not_().to(scores.dtype), start)

    def _changed(self, change: Callable[[Tensor], Tensor]) -> "ResponseBlock":
        return ResponseBlock(
            change(self.scores), None if self.present is None else change(self.present), self.start
        )

    def derived(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(self, *arguments)`, which is worked out once for all passes."""
        key = function, arguments
        if key not in self._derived:
            self._derived[key] = function(self, *arguments)
        return cast(T, self._derived[key])

    @property
    def single(self) -> "ResponseBlock":
        """The same block in single precision."""
        return self.derived(ResponseBlock._changed, _single)

    def to(self, device: torch.device) -> "ResponseBlock":
        """On a CPU the block keeps what is derived from it. A card derives it again, to spare its memory."""
        return self if device.type == "cpu" else self._changed(lambda cells: cells.to(device))

    def columns(self, chosen: Tensor) -> "ResponseBlock":
        return self._changed(lambda cells: cells[:, chosen])

    def of_models(self, models: tuple[int, ...]) -> "ResponseBlock":
        """The rows at these rising positions."""
        return self if len(models) == len(self.scores) else self.derived(ResponseBlock._rows, models)

    def _rows(self, models: tuple[int, ...]) -> "ResponseBlock":
        return self._changed(lambda cells: cells[list(models)])

    def observed(self, cells: Tensor) -> Tensor:
        """Zero the missing cells, in place."""
        return cells if self.present is None else cells.mul_(self.present)

    def row_numbers(self) -> Tensor:
        return torch.arange(self.start, self.start + self.scores.shape[1], device=self.scores.device)


#: Vectors of one type, with an entry for each of a block's instances. It is empty before the first pass.
State: TypeAlias = tuple[Tensor, ...]
#: From a block and its state, to its next state and its outputs.
Step: TypeAlias = Callable[[ResponseBlock, State], tuple[State, tuple[Tensor, ...]]]
#: Builds a step where the blocks are, so that only its few parameters travel.
Pass: TypeAlias = Callable[[torch.device], Step]


def on_device(values: FloatArray, device: torch.device) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64, device=device)


def working_type(device: torch.device, single: bool) -> torch.dtype:
    """A card always works in double precision: a program may let its single products round to 10 bits."""
    return torch.float32 if single and device.type == "cpu" else torch.float64


def cells_at_once(device: torch.device) -> int:
    most = BLOCK_CELLS[device.type]
    return min(block_cells(device, most, bytes_a_cell=256 * MOST_THREADS), most)


@dataclass(frozen=True, eq=False)
class ResponseRows:
    """A run of instances as read: each model's scores, NaN where missing, and any columns of ids."""

    start: int
    scores: FloatArray | Sequence[FloatArray]
    ids: pa.Table | None = None

    @property
    def instances(self) -> int:
        return len(self.scores[0])

    def batches(self, widest: int) -> Iterator["ResponseRows"]:
        """An even number of equal runs, which leaves no thread waiting for another."""
        count = -(-self.instances // widest)
        if count > 1:
            count = min(count + count % 2, self.instances)
        offset = 0
        for scores in zip(*(np.array_split(of_model, count) for of_model in self.scores), strict=True):
            ids = None if self.ids is None else self.ids.slice(offset, len(scores[0]))
            yield ResponseRows(self.start + offset, scores, ids)
            offset += len(scores[0])


@dataclass(frozen=True, eq=False)
class InMemory:
    """A block that waits in the memory of the host or of a card."""

    block: ResponseBlock
    ids: pa.Table | None
    state: State = ()

    @classmethod
    def of(cls, rows: ResponseRows, home: torch.device) -> Self:
        scores = torch.from_numpy(np.array(rows.scores, order="C"))
        return cls(ResponseBlock.of(scores.to(home), rows.start), rows.ids)

    @property
    def start(self) -> int:
        return self.block.start

    def run(self, step: Step, device: torch.device) -> tuple[State, tuple[Tensor, ...]]:
        return step(self.block.to(device), tuple(vector.to(device) for vector in self.state))

    def keeping(self, state: State) -> Self:
        return replace(self, state=tuple(vector.to(self.block.scores.device) for vector in state))

    def __sizeof__(self) -> int:
        """Dask decides by this what to spill, and what is too large to move."""
        return self.block.scores.nbytes + sum(vector.nbytes for vector in self.state)


@dataclass(frozen=True, eq=False)
class OnDisk:
    """A block that waits in scratch files, as bare arrays: reading them costs a tenth of decoding Parquet."""

    folder: Path
    start: int
    shape: tuple[int, ...]
    state_vectors: int = 0
    state_type: str = "float64"

    @classmethod
    def of(cls, rows: ResponseRows, folder: Path) -> Self:
        stored = cls(folder, rows.start, (len(rows.scores), rows.instances))
        with explained_write(folder):
            stored._path("scores").write_bytes(np.ascontiguousarray(rows.scores).data)
            stored._path("state").touch()
            if rows.ids is not None:
                feather.write_feather(rows.ids, stored._path("ids"), compression="uncompressed")
        return stored

    def _path(self, kind: str) -> Path:
        return self.folder / f"{self.start}.{kind}"

    @property
    def ids(self) -> pa.Table | None:
        path = self._path("ids")
        return feather.read_table(path, use_threads=False) if path.exists() else None

    def _mapped(self, kind: str, dtype: str, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(np.memmap(self._path(kind), dtype, mode="c", shape=shape))

    def run(self, step: Step, device: torch.device) -> tuple[State, tuple[Tensor, ...]]:
        block = ResponseBlock.of(self._mapped("scores", "float64", self.shape).to(device), self.start)
        shape = self.state_vectors, self.shape[1]
        state = np.fromfile(self._path("state"), self.state_type, shape[0] * shape[1]).reshape(shape)
        return step(block, tuple(torch.from_numpy(state).to(device)))

    def keeping(self, state: State) -> Self:
        vectors = [vector.cpu().numpy() for vector in state]
        # Truncating the file first would make ext4 wait for the disk.
        with explained_write(self.folder), self._path("state").open("r+b") as file:
            file.writelines(vector.data for vector in vectors)
        return replace(self, state_vectors=len(vectors), state_type=vectors[0].dtype.name)


Stored: TypeAlias = InMemory | OnDisk
