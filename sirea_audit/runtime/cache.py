"""A content-addressed store of arrays that several processes can share."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sirea_audit.runtime.files import PathLike, explained_write, write_atomically

Arrays: TypeAlias = Mapping[str, NDArray[Any]]


class CachedArrays(dict[str, NDArray[Any]]):
    """Arrays that were read from the cache and not worked out, which the report then says."""


def content_key(*parts: object) -> str:
    """A hash of JSON-like parts: everything that a cached result depends on."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def array_digest(arrays: Iterable[NDArray[Any] | None]) -> str:
    """A hash of numeric arrays' types, shapes and values."""
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def source_version(*paths: Path) -> str:
    """A hash of source files and folders, so that a change of code outdates what it computed."""
    files = [file for path in paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def _prepare(directory: Path) -> None:
    """Make the folder, and keep it out of Git unless it already holds something else."""
    with explained_write(directory):
        directory.mkdir(parents=True, exist_ok=True)
        if not (directory / ".gitignore").exists() and not any(directory.iterdir()):
            write_atomically(directory / ".gitignore", "*\n")


@dataclass(frozen=True)
class Cache:
    """Entries are `.npz` files: no pickle, and the archive's checksums expose damage."""

    directory: Path | None

    @classmethod
    def at(cls, folder: PathLike | None) -> "Cache":
        return cls(None if folder is None else Path(folder))

    def load(self, key: str) -> Arrays | None:
        """The entry, or `None` if it is absent or damaged."""
        if self.directory is None:
            return None
        try:
            with (self.directory / f"{key}.npz").open("rb") as stream, np.load(stream) as archive:
                arrays = CachedArrays({name: archive[name] for name in archive.files})
        except (OSError, ValueError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile):
            return None
        stamp = arrays.pop("__stamp__", None)
        return arrays if str(stamp) == content_key(key, sorted(arrays)) else None

    def store(self, key: str, arrays: Arrays) -> None:
        if self.directory is None:
            return
        _prepare(self.directory)
        buffer = io.BytesIO()
        stamp = content_key(key, sorted(arrays))
        np.savez(buffer, allow_pickle=False, __stamp__=stamp, **arrays)
        write_atomically(self.directory / f"{key}.npz", buffer.getvalue())

    def get_or_build(self, key: str, build: Callable[[], Arrays]) -> Arrays:
        """Build the entry once: a second process waits for the first and reads its result."""
        if self.directory is None:
            return build()
        if (arrays := self.load(key)) is not None:
            return arrays
        from filelock import FileLock

        lock = FileLock(self.directory / f"{key}.lock")
        _prepare(self.directory)
        with explained_write(self.directory):
            lock.acquire()
        try:
            arrays = self.load(key)
            if arrays is None:
                arrays = build()
                self.store(key, arrays)
            return arrays
        finally:
            lock.release()
