"""Writing files so that a crash, a kill or a full disk leaves the earlier version whole."""

import dataclasses
import errno
import hashlib
import json
import math
import os
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from sirea_audit.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
#: A file's content: whole, or a piece at a time.
Content: TypeAlias = str | bytes | Iterator[bytes]
Stored = TypeVar("Stored")

#: The metadata of a dataclass's field that is written to no file.
UNSTORED = {"stored": False}

_DRAFT = ".sirea.tmp"
_DRAFT_SECONDS = 600


@contextmanager
def explained_write(path: Path) -> Iterator[None]:
    """Turn an operating-system failure into an error that names the place and the remedy."""
    try:
        yield
    except OSError as error:
        reason, remedy = error.strerror or error, "Choose a folder that can be written to."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "Free some space, or choose a folder on another disk."
        elif isinstance(error, FileExistsError | NotADirectoryError):
            reason = "a file stands where a folder is needed"
        raise InputError(f"cannot write {path}: {reason}. {remedy}") from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep this machine's other processes from changing the file, leaving no lock beside it."""
    from filelock import FileLock

    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    with explained_write(path), FileLock(Path(tempfile.gettempdir()) / f"sirea-audit-{name}.lock"):
        yield


def write_together(contents: Mapping[Path, Content]) -> None:
    """Write several files; none replaces its earlier version until all are on disk."""
    drafts = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_DRAFT}") for path in contents}
    for folder in {path.parent for path in contents}:
        with explained_write(folder):
            _clear_drafts(folder, {path.name for path in contents})
    try:
        for path, content in contents.items():
            with explained_write(path):
                _write(drafts[path], content)
        for path, draft in drafts.items():
            with explained_write(path):
                while not _replace(draft, path):
                    if isinstance(contents[path], Iterator):
                        raise InputError(f"another run is writing {path}. Give each run its own folder.")
                    _write(draft, contents[path])
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _write(draft: Path, content: Content) -> None:
    draft.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("wb") as stream:
        encoded = content.encode(errors="replace") if isinstance(content, str) else content
        stream.writelines([encoded] if isinstance(encoded, bytes) else encoded)
        stream.flush()
        os.fsync(stream.fileno())


def _replace(draft: Path, path: Path) -> bool:
    """False if another run that writes the same file has cleared the draft."""
    try:
        draft.replace(path)
    except FileNotFoundError:
        if draft.exists():
            raise
        return False
    return True


def _clear_drafts(folder: Path, names: set[str]) -> None:
    """Remove what killed runs left: drafts of the files with these names, and old drafts of any other."""
    for draft in folder.glob(f".*{_DRAFT}"):
        name = draft.name[1:].removesuffix(_DRAFT).rpartition(".")[0]
        with suppress(OSError):
            if name in names or time.time() - draft.stat().st_mtime > _DRAFT_SECONDS:
                draft.unlink()


def write_atomically(path: PathLike, content: str | bytes) -> None:
    write_together({Path(path): content})


def to_jsonable(value: Any) -> Any:
    """A copy made of JSON's own types: NumPy values unwrapped, and NaN and infinity as `None`."""
    if type(value) in (str, int, bool, type(None)):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, (list, tuple)):
        return [to_jsonable(item) for item in value]
    if type(value) is not dict and dataclasses.is_dataclass(value):
        stored = (field.name for field in dataclasses.fields(value) if field.metadata.get("stored", True))
        return {name: to_jsonable(getattr(value, name)) for name in stored}
    if isinstance(value, Mapping):
        return {str(key): to_jsonable(item) for key, item in value.items()}
    return to_jsonable(value.tolist()) if hasattr(value, "tolist") else value


def read_versioned_json(path: PathLike, *, what: str, newest: int, remedy: str) -> dict[str, Any]:
    """Open one of the stored formats, refusing a damaged file or one from a later release."""
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror}. {remedy}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: the {what} is damaged: {error}. {remedy}") from error
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path}: this is not a sirea-audit {what}: it has no format version. {remedy}")
    if version > newest:
        raise InputError(
            f"{path}: the {what} has format {version}, and this release reads up to {newest}. "
            "Upgrade sirea-audit."
        )
    return dict(document)


def parse(content: object, model: type[Stored], *, fault: str, remedy: str) -> Stored:
    """Stored content as its typed model. `fault` says what it means if that fails."""
    import msgspec

    try:
        return msgspec.convert(content, model)
    except msgspec.ValidationError as error:
        raise InputError(f"{fault}: {str(error)[:200]}. {remedy}") from error
