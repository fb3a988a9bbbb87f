"""The instances' fitted parameters: in memory, or part by part on disk where the matrix was streamed."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.runtime.files import explained_write

PARAMETERS = ("difficulty", "discrimination", "expected_sts")
#: The last two are the curves of the calibration.
COLUMNS = (*PARAMETERS, "intercept", "slope")
PART_ROWS = 1 << 20


@dataclass(frozen=True, eq=False)
class InstanceArrays:
    """`values` has a row for each of `COLUMNS`. `users` holds a code from 0 for each instance."""

    index: pd.Index
    users: IntArray | None
    values: FloatArray

    @classmethod
    def empty(cls, index: pd.Index, users: IntArray | None) -> Self:
        return cls(index, users, np.empty((len(COLUMNS), len(index))))

    def __len__(self) -> int:
        return len(self.index)

    def write(self, start: int, ids: pa.Table | None, values: FloatArray) -> None:
        self.values[:, start : start + values.shape[1]] = values

    def column(self, name: str) -> FloatArray:
        return np.asarray(self.values[COLUMNS.index(name)])

    def parts(self, ids: bool) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self), PART_ROWS):
            rows = slice(start, start + PART_ROWS)
            part = pd.DataFrame({name: self.column(name)[rows] for name in PARAMETERS}, self.index[rows])
            yield part.reset_index(drop=not ids or self.index.names == [None])


class InstanceFiles:
    """An Arrow file a block, in a temporary folder that lasts as long as this object."""

    def __init__(self, instances: int, users: IntArray | None) -> None:
        self._instances = instances
        self._given_users = users
        self.folder = Path(tempfile.mkdtemp(prefix="sirea-audit-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def __len__(self) -> int:
        return self._instances

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must outlast the folder, so it is made in memory."""
        return InstanceArrays, (self.index, self.users, np.array([self.column(name) for name in COLUMNS]))

    def write(self, start: int, ids: pa.Table | None, values: FloatArray) -> None:
        columns = {} if ids is None else dict(zip(ids.column_names, ids.columns, strict=True))
        table = pa.table(columns | dict(zip(COLUMNS, values, strict=True)))
        with explained_write(self.folder):
            feather.write_feather(table, self.folder / f"{start:015}.arrow", compression="uncompressed")

    def _tables(self) -> Iterator[pa.Table]:
        for path in sorted(self.folder.glob("*.arrow")):
            yield feather.read_table(path, memory_map=True)

    def column(self, name: str) -> FloatArray:
        column = np.empty(len(self))
        start = 0
        for table in self._tables():
            column[start : start + len(table)] = table[name].to_numpy()
            start += len(table)
        return column

    @cached_property
    def index(self) -> pd.Index:
        """The ids as text, as any file's are read."""
        names = next(self._tables()).drop_columns(list(COLUMNS)).column_names
        if not names:
            return pd.RangeIndex(len(self))
        text = pa.schema(dict.fromkeys(names, pa.string()))
        ids = pa.concat_tables(table.select(names).cast(text) for table in self._tables())
        index: pd.Index = ids.to_pandas().astype(object).set_index(names).index
        return index

    @property
    def users(self) -> IntArray | None:
        if self._given_users is None and "user_id" in self.index.names:
            return np.asarray(pd.factorize(self.index.get_level_values("user_id"))[0])
        return self._given_users

    def parts(self, ids: bool) -> Iterator[pd.DataFrame]:
        for table in self._tables():
            part = table.drop_columns(list(COLUMNS[len(PARAMETERS) :])) if ids else table.select(PARAMETERS)
            yield part.to_pandas(types_mapper={pa.string(): pd.StringDtype("pyarrow")}.get, use_threads=False)


FittedInstances: TypeAlias = InstanceArrays | InstanceFiles
