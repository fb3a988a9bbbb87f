"""A content-addressed store of arrays that several processes can share."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from inspect import iscode, isfunction, ismemberdescriptor
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from sirea_audit.runtime.files import PathLike, explained_write, write_atomically

Arrays: TypeAlias = Mapping[str, NDArray[Any]]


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


def subject_keys(subjects: Mapping[str, Any]) -> dict[str, str]:
    """A key for each that has a `cache_key`. It also holds the class and attributes, which that may omit."""
    keys: dict[str, str] = {}
    owners: dict[str, type] = {}
    for name, subject in subjects.items():
        if (own := getattr(subject, "cache_key", None)) is not None and (state := _state(subject)):
            key = content_key(own, state)
            # Classes that one function makes have one name.
            if owners.setdefault(key, type(subject)) is type(subject):
                keys[name] = key
    return keys


def _state(subject: object) -> str | None:
    """A hash of an object's class and attributes, or `None` if one of them cannot be hashed."""
    import joblib

    kind = type(subject)
    names = {*getattr(subject, "__dict__", ())}
    names |= {name for base in kind.__mro__ for name, slot in vars(base).items() if ismemberdescriptor(slot)}
    try:
        state = joblib.hash({name: _described(getattr(subject, name, None)) for name in names})
    except Exception:
        return None
    return content_key(kind.__module__, kind.__qualname__, state)


def _described(value: object) -> object:
    """A function as its code and what it closes over: a pickle would only name it."""
    if not isfunction(value):
        return value
    code, cells = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
    constants = [one.co_code if iscode(one) else one for one in code.co_consts]
    return [code.co_code, code.co_names, constants, value.__defaults__, [_described(one) for one in cells]]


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
                arrays = {name: archive[name] for name in archive.files}
        except (OSError, ValueError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile):
            return None
        stamp = arrays.pop("__stamp__", None)
        return arrays if str(stamp) == content_key(key, sorted(arrays)) else None

    def store(self, key: str, arrays: Arrays) -> None:
        if self.directory is None:
            return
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
        lock = FileLock(self.directory / f"{key}.lock")
        with explained_write(self.directory):
            self.directory.mkdir(parents=True, exist_ok=True)
            if not (self.directory / ".gitignore").exists() and not any(self.directory.iterdir()):
                write_atomically(self.directory / ".gitignore", "*\n")
            lock.acquire()
        try:
            arrays = self.load(key)
            if arrays is None:
                for left_by_a_kill in self.directory.glob(f".{key}.npz.*.tmp"):
                    left_by_a_kill.unlink(missing_ok=True)
                arrays = build()
                self.store(key, arrays)
            return arrays
        finally:
            lock.release()
