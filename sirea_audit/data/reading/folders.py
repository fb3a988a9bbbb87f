"""A folder of part files, as Spark, Dask and pyarrow write one table, with its hive partitions."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from sirea_audit.data.reading.headers import Wanted, plain_name, tidy_name
from sirea_audit.data.reading.source import Chunk, Notes, Source, TextOptions
from sirea_audit.data.reading.streams import byte_blocks
from sirea_audit.errors import InputError, examples

Opener: TypeAlias = Callable[[Path, Wanted, TextOptions, Notes], AbstractContextManager[Source]]

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
#: Folders whose presence means that the part files alone are not the table.
_UNSAFE = {
    "_delta_log": "a Delta table, whose files include old versions. Export its current rows as Parquet",
    ".hoodie": "a Hudi table, whose files include old versions. Export its current rows as Parquet",
    "_temporary": "the output of a job that has not finished. Run the job to its end",
}


def _is_empty(path: Path) -> bool:
    return path.stat().st_size < 100 and not b"".join(byte_blocks(path)).strip()


def _parts(folder: Path, what: str) -> list[Path]:
    """The files in order, less those that are empty, or whose names start with `_` or `.`."""
    import pyarrow.dataset

    for name, problem in _UNSAFE.items():
        if (folder / name).exists():
            raise InputError(f"{folder}: this is {problem}.")
    try:
        found = pyarrow.dataset.dataset(folder.resolve(), schema=pa.schema([])).files
        paths = [folder / Path(name).relative_to(folder.resolve()) for name in found]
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


def _places(header: Sequence[str | None], first: Sequence[str | None]) -> list[int | None]:
    """Where each column of the first part is in another."""
    if list(header) == list(first):
        return list(range(len(first)))
    at = {plain_name(name): position for position, name in enumerate(header) if name is not None}
    return [None if name is None else at.get(plain_name(name)) for name in first]


@contextmanager
def open_folder(
    folder: Path, wanted: Wanted, options: TextOptions, notes: Notes, open_part: Opener
) -> Iterator[Source]:
    paths = _parts(folder, wanted.what)
    notes.add(f"part files read as one table: {len(paths):,}.")
    if len({re.sub(r"[0-9a-f-]{8,}|\d+", "", path.name) for path in paths}) > 1:
        notes.warn(f"files with unlike names were read as one table: {examples(one.name for one in paths)}.")
    keys = list(dict.fromkeys(key for path in paths for key in _keys(path, folder)))
    with open_part(paths[0], wanted, options, notes.of_part(paths[0])) as first:
        keys = [key for key in keys if key not in first.header]
        options = replace(options, names=first.names or options.names)
        starts: list[tuple[int, str]] = []

        def read(part: Source, path: Path, positions: Sequence[int]) -> Iterator[Chunk]:
            places, values = _places(part.header, first.header), _keys(path, folder)
            own = [at for at in positions if at < len(places)]
            lacking = [first.header[at] for at in own if places[at] is None and not part.sparse]
            gained = wanted.candidates(part.header).keys() - wanted.candidates([*first.header, *keys]).keys()
            if part.header and (lacking or gained):
                raise InputError(
                    f"{path}: its columns differ from those of {paths[0].name} in "
                    f"{examples([*lacking, *sorted(gained)])}. Keep one table in the folder."
                )
            present = {at: place for at in own if (place := places[at]) is not None}
            for chunk in part.chunks(list(present.values())):
                columns = dict(zip(present, chunk.columns, strict=True))
                for at in set(positions) - set(present):
                    value = values.get(keys[at - len(places)]) if at >= len(places) else None
                    columns[at] = pa.repeat(pa.scalar(value, pa.string()), len(chunk.lines))
                yield Chunk([columns[at] for at in positions], chunk.lines)

        def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
            """Lines are numbered on from part to part, and `starts` says where each began."""
            starts.clear()
            last = 0
            for path in paths:
                starts.append((start := last, str(path)))
                opening = open_part(path, wanted, options, notes.of_part(path))
                with nullcontext(first) if path == paths[0] else opening as part:
                    for chunk in read(part, path, positions):
                        last = start + int(chunk.lines[-1]) if len(chunk.lines) else last
                        yield Chunk(chunk.columns, chunk.lines + start)

        yield replace(first, header=[*first.header, *keys], chunks=chunks, parts=starts)
