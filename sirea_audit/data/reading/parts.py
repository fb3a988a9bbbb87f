"""Which files of a folder are the table."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.lakehouse import DELTA_LOG, ICEBERG_METADATA, versioned_table
from sirea_audit.data.reading.names import tidy_name
from sirea_audit.data.reading.streams import first_bytes, text_blocks
from sirea_audit.errors import InputError, examples

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
#: What shows that a folder's files are not its table, and what to do about it.
_UNSAFE = {
    DELTA_LOG: "a Delta table, whose files include old versions. Give that table's own folder",
    ICEBERG_METADATA: "an Iceberg table, whose files include old versions. Give that table's own folder",
    ".hoodie": "a Hudi table, whose files include old versions. Export its current rows as Parquet",
}
#: Redshift and Athena list the files of an export in these.
_MANIFEST = re.compile(r".*manifest(\.json|\.csv|\.txt)?", re.IGNORECASE)
_SIDECAR = re.compile(
    rf"{_MANIFEST.pattern}|(readme|license|success|checksums?|(md5|sha\d+)sums)(\.txt)?"
    r"|(.*[._-])?(schema|metadata|dataset_info)\.(json|txt)|thumbs\.db|desktop\.ini|~\$.*|.*\$folder\$"
    r"|.*\.(crc|md5|sha\d+|metadata|done|ok|md|html|pdf|sql|ya?ml|avsc)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Part:
    """A file of the table in `root`. Its path may give further columns."""

    root: Path
    path: Path

    @property
    def keys(self) -> dict[str, str | None]:
        """The values in a path such as `model=als/day=3`, as text: `007` is not 7."""
        folders = self.path.relative_to(self.root).parent.parts
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        return {tidy_name(unquote(key)): None if value == _NO_KEY else unquote(value) for key, value in pairs}


def live_parts(source: str | os.PathLike[str]) -> list[Part] | None:
    """The files that hold a table's current rows, in order. A single file is its own only part.

    It is `None` for a Delta or Iceberg table that is more than its files, since its metadata deletes rows or
    changes columns. Such a table must be read whole.
    """
    path = Path(source)
    table = versioned_table(path)
    if table is None:
        return folder_parts(path, Notes(str(path))) if path.is_dir() else [Part(path.parent, path)]
    files = table.files()
    if files is None:
        return None
    import pyarrow.parquet as pq

    parts = [Part(table.root, file) for file in sorted(files)]
    columns = set(table.schema.names)
    return parts if all({*pq.read_schema(part.path).names, *part.keys} >= columns for part in parts) else None


def folder_parts(folder: Path, notes: Notes) -> list[Part]:
    """The files in natural order, less those that are hidden, empty, or only describe the others."""
    try:
        files = _visible_files(folder)
        sidecars = [path for path in files if _SIDECAR.fullmatch(path.name)]
        paths = [path for path in files if not _SIDECAR.fullmatch(path.name)]
        manifests = [path for path in sidecars if _MANIFEST.fullmatch(path.name)]
        _check_manifests(manifests, paths)
        paths = [path for path in paths if not _is_empty(path)]
    except OSError as error:
        raise InputError(f"{folder}: cannot read the folder: {error}. Check the path.") from error
    if sidecars:
        notes.add(f"files that are not parts were skipped: {examples((path.name for path in sidecars), 6)}.")
    if not paths:
        raise InputError(f"{folder}: this is a folder with no part files. Give the table's file or folder.")
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    return [Part(folder, path) for path in paths]


def _visible_files(folder: Path) -> list[Path]:
    """The files whose names, and whose folders' names, start with neither `_` nor `.`."""
    import pyarrow.dataset

    root = folder.resolve()
    names = pyarrow.dataset.dataset(root, schema=pyarrow.schema([])).files
    files = [folder / Path(name).relative_to(root) for name in names]
    related = {*root.parents, folder, *(parent for file in files for parent in file.parents)}
    for other in related:
        for pattern, problem in _UNSAFE.items():
            if any(other.glob(pattern)):
                raise InputError(f"{folder}: {other} is {problem}.")
    if (folder / "_temporary").exists():
        raise InputError(f"{folder}: this is the output of a job that has not finished. Run it to its end.")
    return files


def _is_empty(path: Path) -> bool:
    return path.stat().st_size < 100 and not first_bytes(path).strip()


def _check_manifests(manifests: list[Path], paths: list[Path]) -> None:
    """Refuse a folder that lacks a listed file, or has one that is not listed and may be left from before."""
    listed: set[Path] = set()
    manifest_of: dict[Path, Path] = {}
    for manifest in manifests:
        urls = re.findall(r'\w+://[^"\n]+', "".join(text_blocks(manifest, None)))
        below = [path for path in paths if manifest.parent in path.parents]
        by_ending = {f"/{path.relative_to(manifest.parent).as_posix()}": path for path in below}
        files = {url: _file_at(url, by_ending) for url in urls}
        if not any(files.values()):  # It is about other files.
            continue
        absent = [url.rpartition("/")[2] for url, path in files.items() if path is None]
        if absent:
            raise InputError(f"{manifest}: lists {examples(absent)}, which the folder lacks. Copy it again.")
        listed.update(filter(None, files.values()))
        manifest_of |= dict.fromkeys(below, manifest)
    unlisted = sorted(manifest_of.keys() - listed)
    if unlisted:
        raise InputError(
            f"{manifest_of[unlisted[0]]}: does not list {examples(path.name for path in unlisted)}. Delete "
            "what is left from an earlier export or, if every file is current, the manifest."
        )


def _file_at(url: str, files: dict[str, Path]) -> Path | None:
    """The file whose path is the longest end of a URL."""
    ends = (url[slash.start() :] for slash in re.finditer("/", url))
    return next((files[end] for end in ends if end in files), None)
