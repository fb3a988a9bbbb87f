"""Delta and Iceberg tables, whose folders keep the files of old versions. Their own libraries read them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.columnar import open_batches
from sirea_audit.data.reading.source import Source
from sirea_audit.errors import InputError
from sirea_audit.runtime.extras import require_extra

DELTA_LOG = "_delta_log"
ICEBERG_METADATA = "metadata/*.metadata.json"


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Both libraries let through whatever their parsers raise.
        raise InputError(
            f"{path}: cannot read this {kind} table: {error}. Its files include old versions, so export "
            "its current rows as Parquet or, if this is a copy, copy the whole table again."
        ) from error


class _DeltaTable:
    def __init__(self, root: Path) -> None:
        require_extra("delta", f"{root} is a Delta table, whose files include old versions. Reading it")
        from deltalake import DeltaTable

        self.root = root
        with _reading(root, "Delta"):
            self._table = DeltaTable(root.resolve())
            self.title = f"version {self._table.version()} of a Delta table"
            self.schema = pa.schema(self._table.schema().to_arrow())
            protocol = self._table.protocol()
        features = set(protocol.reader_features or ()) - {"timestampNtz"}
        # Reader version 2 maps columns to other names, and version 3 lists what else a reader must do.
        self._has_plain_files = protocol.min_reader_version != 2 and not features

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        with _reading(self.root, "Delta"):
            if not self._has_plain_files:
                yield from pa.RecordBatchReader.from_stream(self._table.scan(columns=list(columns)))
                return
            # `scan` gives the rows in any order, and a seeded split must get them in the same one.
            from pyarrow import fs

            folder = fs.SubTreeFileSystem(str(self.root.resolve()), fs.LocalFileSystem())
            dataset = self._table.to_pyarrow_dataset(filesystem=folder)
            for fragment in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path):
                yield from fragment.to_batches(dataset.schema, columns=list(columns), use_threads=False)

    def files(self) -> list[Path] | None:
        if not self._has_plain_files:
            return None
        dataset = self._table.to_pyarrow_dataset()
        return [self.root / fragment.path for fragment in dataset.get_fragments()]


class _IcebergTable:
    def __init__(self, metadata_file: Path) -> None:
        self.root = metadata_file.parent.parent
        require_extra(
            "iceberg", f"{self.root} is an Iceberg table, whose files include old versions. Reading it"
        )
        from pyiceberg.catalog.noop import NoopCatalog
        from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
        from pyiceberg.serializers import FromInputFile
        from pyiceberg.table import StaticTable

        local_path = self._local_path

        class LocalFiles(PyArrowFileIO):
            def new_input(self, location: str) -> PyArrowFile:
                return super().new_input(str(local_path(location).resolve()))

        with _reading(self.root, "Iceberg"):
            location = str(metadata_file.resolve())
            metadata = FromInputFile.table_metadata(PyArrowFileIO().new_input(location))
            self._written_at = metadata.location.rstrip("/") + "/"
            self._table = StaticTable(("table",), metadata, location, LocalFiles(), NoopCatalog("none"))
            self.title = f"an Iceberg table, as of {metadata_file.name}"
            self.schema = self._table.schema().as_arrow()

    def _local_path(self, location: str) -> Path:
        """Iceberg names its files by where the table was written, and this may be a copy."""
        if not location.startswith(self._written_at):
            raise InputError(
                f"{self.root}: this Iceberg table has a file outside its folder, {location}. Export its "
                "current rows as Parquet, or pass table.scan().to_arrow_batch_reader()."
            )
        return self.root / location.removeprefix(self._written_at)

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        """pyiceberg reads all the files that it is given into memory, so it is given one at a time.

        Those that have deleted rows go together, since they may share a file of deletes.
        """
        from pyiceberg.io.pyarrow import ArrowScan

        with _reading(self.root, "Iceberg"):
            scan = self._table.scan(selected_fields=tuple(columns))
            schema = scan.projection()
            reader = ArrowScan(self._table.metadata, self._table.io, schema, scan.row_filter)
            tasks = list(scan.plan_files())
            alone = [[task] for task in tasks if not task.delete_files]
            for files in [*alone, [task for task in tasks if task.delete_files]]:
                for batch in reader.to_record_batches(files):
                    yield batch.cast(schema.as_arrow())

    def files(self) -> list[Path] | None:
        with _reading(self.root, "Iceberg"):
            tasks = list(self._table.scan().plan_files())
        if len(self._table.schemas()) > 1 or any(task.delete_files for task in tasks):
            return None
        return [self._local_path(task.file.file_path) for task in tasks]


#: The current version of a table. `title` names it for the report, and `batches` gives its rows. `files` are
#: its data files, or `None` if its metadata also deletes rows or renames columns in them.
VersionedTable: TypeAlias = _DeltaTable | _IcebergTable


def _current_metadata(root: Path) -> Path:
    """The catalogue that names an Iceberg table's metadata is not at hand, but its versions are numbered."""
    versions = {path: re.match(r"v?(\d+)[.-]", path.name) for path in sorted(root.glob(ICEBERG_METADATA))}
    numbers = {path: int(version[1]) if version else -1 for path, version in versions.items()}
    # A table that was dropped and made again starts from 0 among its old files.
    if len(set(numbers.values())) < len(numbers):
        newest = max(numbers, key=lambda path: path.stat().st_mtime)
        raise InputError(
            f"{root}: this Iceberg table has several metadata files of one version, so only its catalogue "
            f"knows the current one. Give the path of that file, such as {newest}."
        )
    return max(numbers, key=numbers.__getitem__)


def versioned_table(path: Path) -> VersionedTable | None:
    """The table at a path: its folder or, for Iceberg, also its `data` folder or a metadata file."""
    if not os.access(path, os.R_OK):  # Opening it says why.
        return None
    if path.name.endswith(".metadata.json"):
        return _IcebergTable(path.absolute())
    if (path / DELTA_LOG).is_dir():
        return _DeltaTable(path)
    if any(path.glob(ICEBERG_METADATA)):
        return _IcebergTable(_current_metadata(path))
    parent = path.resolve().parent
    if path.resolve().name == "data" and any(parent.glob(ICEBERG_METADATA)):
        return _IcebergTable(_current_metadata(parent))
    return None


def open_versioned(table: VersionedTable, notes: Notes) -> Source:
    notes.add(f"read as {table.title}.")
    return open_batches(table.schema, table.batches)
