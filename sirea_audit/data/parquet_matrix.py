"""A large response matrix in Parquet, as parts that any process can read by itself, a batch at a time."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa

from sirea_audit.arrays import FloatArray
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.columnar import RowGroups, row_group_sizes
from sirea_audit.data.reading.headers import Wanted
from sirea_audit.data.reading.parts import live_parts
from sirea_audit.data.reading.source import first, is_blank
from sirea_audit.data.responses import IDS, by_layout, outside_range
from sirea_audit.data.tables import Columns, FileOptions, read_columns
from sirea_audit.errors import InputError, examples
from sirea_audit.runtime.files import PathLike

#: A smaller matrix is read whole.
STREAM_CELLS = 1 << 22
#: A part is a run of one file's row groups that holds about this many responses.
PART_CELLS = 1 << 23


@dataclass(frozen=True, eq=False)
class _MatrixLayout:
    """What the first part showed, and every other must have. `ids` has the type in which each id is kept."""

    wanted: Wanted
    options: FileOptions
    models: tuple[str, ...]
    ids: dict[str, pa.DataType]

    def read(self, rows: RowGroups) -> Iterator[Columns]:
        return read_columns(rows, what="responses", refine=lambda *_: self.wanted, **self.options)


@dataclass(frozen=True, eq=False)
class MatrixPart:
    """Row groups of one file, which begin at instance `start` of the whole matrix."""

    path: Path
    row_groups: range
    start: int
    layout: _MatrixLayout

    def batches(self, rows: int) -> Iterator[tuple[int, FloatArray, pa.Table | None]]:
        """Each batch's first instance, its scores as models × instances, and any ids."""
        layout = self.layout
        start = self.start
        for batch in layout.read(RowGroups(self.path, self.row_groups, rows)):
            different = batch.values.keys() ^ {*layout.models, *layout.ids}
            if different:
                raise InputError(
                    f"{self.path}: its columns differ from those of the first part in "
                    f"{examples(sorted(different))}. Keep one table in the folder."
                )
            ids = {name: _ids(batch, name, kind) for name, kind in layout.ids.items()}
            scores = np.array([_scores(batch, model) for model in layout.models])
            yield start, scores, pa.table(ids) if ids else None
            start += scores.shape[1]


@dataclass(frozen=True, eq=False)
class ParquetMatrix:
    """`notes` says what was assumed about the files."""

    name: str
    models: tuple[str, ...]
    ids: tuple[str, ...]
    instances: int
    parts: tuple[MatrixPart, ...]
    notes: tuple[str, ...]


def _scores(batch: Columns, model: str) -> FloatArray:
    scores: FloatArray = batch.values[model]
    if np.fmin.reduce(scores) < 0 or np.fmax.reduce(scores) > 1:
        row = int(np.argmax((scores < 0) | (scores > 1)))
        raise outside_range(batch.where(row), model, scores[row])
    return scores


def _ids(batch: Columns, name: str, kind: pa.DataType) -> pa.Array:
    """Whole numbers stay as they are, since making text of them would take longer than the fit."""
    ids = batch.values[name]
    if kind == pa.string():
        ids = as_text(ids)
    elif _id_type(ids) != kind:
        raise InputError(f"{batch.name}: {name} is not of whole numbers, as in the first part. Use one type.")
    blank = first(is_blank(ids))
    if blank is not None:
        raise InputError(f"{batch.where(blank)}: {name} is blank. Fill it in, or delete the row.")
    return ids.cast(kind)


def _id_type(ids: pa.Array) -> pa.DataType:
    return pa.int64() if pa.types.is_integer(ids.type) and ids.type != pa.uint64() else pa.string()


def open_large_matrix(source: PathLike, **options: Unpack[FileOptions]) -> ParquetMatrix | None:
    """`None` for what must be read whole: a small matrix, another format, or a row a response or a model."""
    files = [part.path.absolute() for part in live_parts(source) or ()]
    sizes = [row_group_sizes(file) for file in files]
    if not files or None in sizes:
        return None
    batches = read_columns(
        source, what="responses", optional=IDS, rest="numeric", refine=by_layout, **options
    )
    with closing(batches):
        head = next(batches)
    wanted = head.wanted
    models = tuple(name for name in head.values if name not in IDS)
    if not models or wanted.rest != "numeric" or "model" in wanted.required:
        return None
    ids = {name: _id_type(head.values[name]) for name in IDS if name in head.values}
    layout = _MatrixLayout(wanted, options, models, ids)

    parts = []
    instances = 0
    for file, row_groups in zip(files, sizes, strict=True):
        for run, rows in _runs(row_groups or [], PART_CELLS // len(models)):
            parts.append(MatrixPart(file, run, instances, layout))
            instances += rows
    if instances * len(models) < STREAM_CELLS:
        return None
    # A part is read without its folder, and so lacks any column that only its path holds.
    alone = next(layout.read(RowGroups(parts[0].path, parts[0].row_groups, 1)))
    if alone.values.keys() != head.values.keys():
        return None
    return ParquetMatrix(head.name, models, tuple(ids), instances, tuple(parts), tuple(head.notes))


def _runs(sizes: list[int], enough: int) -> Iterator[tuple[range, int]]:
    """Runs of row groups, each with its number of rows. None is empty."""
    begin = 0
    rows = 0
    for end, size in enumerate(sizes, start=1):
        rows += size
        if rows and (rows >= enough or end == len(sizes)):
            yield range(begin, end), rows
            begin = end
            rows = 0
