"""A folder of part files, as Spark, Dask and pyarrow write one table, with its hive partitions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from sirea_audit.data.reading.formats import open_file
from sirea_audit.data.reading.headers import Header, Wanted, plain_name, tidy_name
from sirea_audit.data.reading.source import Chunk, Column, Notes, Numbering, Source, TextOptions
from sirea_audit.data.reading.streams import first_bytes
from sirea_audit.errors import InputError, examples

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
#: Folders whose presence means that the part files alone are not the table.
_UNSAFE = {
    "_delta_log": "a Delta table, whose files include old versions. Export its current rows as Parquet",
    ".hoodie": "a Hudi table, whose files include old versions. Export its current rows as Parquet",
    "_temporary": "the output of a job that has not finished. Run the job to its end",
}


def _is_empty(path: Path) -> bool:
    return path.stat().st_size < 100 and not first_bytes(path).strip()


def _parts(folder: Path, what: str) -> list[Path]:
    """The files in order, less those that are empty, or whose names start with `_` or `.`."""
    import pyarrow.dataset

    for name, problem in _UNSAFE.items():
        if (folder / name).exists():
            raise InputError(f"{folder}: this is {problem}.")
    try:
        files = pyarrow.dataset.dataset(folder.resolve(), schema=pa.schema([])).files
        paths = [folder / Path(name).relative_to(folder.resolve()) for name in files]
        paths = [path for path in paths if path.suffix != ".crc" and not _is_empty(path)]
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{folder}: cannot read the folder: {error}. Check the path.") from error
    if not paths:
        raise InputError(f"{folder}: this is a folder with no part files. Give the {what} file.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def _keys(part: Path, folder: Path) -> dict[str, str | None]:
    """The values in a path such as `model=als/day=3`, as text: `007` is not 7."""
    pairs = (name.split("=", 1) for name in part.relative_to(folder).parent.parts if "=" in name)
    return {tidy_name(unquote(key)): None if value == _NO_KEY else unquote(value) for key, value in pairs}


def _aligned(part: Source, header: Header, keys: Mapping[str, str | None]) -> dict[int, int | Column]:
    """For each column of the table that a part has: its position there, or the value in the part's path."""
    if part.header == header[: len(part.header)]:
        stored = {at: at for at in range(len(part.header))}
    else:
        by_name = {plain_name(name): at for at, name in enumerate(part.header) if name is not None}
        names = {at: plain_name(name) for at, name in enumerate(header) if name is not None}
        stored = {at: by_name[name] for at, name in names.items() if name in by_name}
    from_path = {header.index(key): pa.scalar(value, pa.string()) for key, value in keys.items()}
    return from_path | stored


@contextmanager
def open_folder(folder: Path, wanted: Wanted, options: TextOptions, notes: Notes) -> Iterator[Source]:
    """The columns are those of the first part, and then the partitions' keys."""
    paths = _parts(folder, wanted.what)
    notes.add(f"part files read as one table: {len(paths):,}.")
    if len({re.sub(r"[0-9a-f-]{8,}|\d+", "", path.name) for path in paths}) > 1:
        notes.warn(
            f"files with unlike names were read as one table: {examples(path.name for path in paths)}."
        )
    no_keys = dict.fromkeys(key for path in paths for key in _keys(path, folder))
    with open_file(paths[0], wanted, options, notes.of_part(paths[0])) as first:
        header = [*first.header, *(key for key in no_keys if key not in first.header)]
        options = replace(options, names=first.names or options.names)
        starts: list[tuple[int, str]] = []

        def chunks_of_part(part: Source, path: Path, positions: Sequence[int]) -> Iterator[Chunk]:
            origins = _aligned(part, header, no_keys | _keys(path, folder))
            lacking = [header[at] for at in positions if at not in origins and not part.sparse]
            gained = wanted.candidates(part.header).keys() - wanted.candidates(header).keys()
            if part.header and (lacking or gained):
                raise InputError(
                    f"{path}: its columns differ from those of {paths[0].name} in "
                    f"{examples([*lacking, *sorted(gained)])}. Keep one table in the folder."
                )
            chosen = [origins.get(at, pa.scalar(None, pa.string())) for at in positions]
            for chunk in part.chunks([origin for origin in chosen if isinstance(origin, int)]):
                stored = iter(chunk.columns)
                rows = len(chunk.lines)
                columns = [next(stored) if isinstance(at, int) else pa.repeat(at, rows) for at in chosen]
                yield Chunk(columns, chunk.lines)

        def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
            starts.clear()
            last_line = 0
            for path in paths:
                lines_before = last_line
                starts.append((lines_before, str(path)))
                opening = open_file(path, wanted, options, notes.of_part(path))
                with nullcontext(first) if path == paths[0] else opening as part:
                    for chunk in chunks_of_part(part, path, positions):
                        lines = lines_before + chunk.lines
                        last_line = int(lines[-1]) if len(lines) else last_line
                        yield Chunk(chunk.columns, lines)

        yield replace(first, header=header, chunks=chunks, numbering=Numbering(first.numbering.unit, starts))
