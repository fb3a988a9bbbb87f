"""A folder of part files, as Spark, Dask and pyarrow write one table, with its hive partitions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import pyarrow as pa

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.formats import open_file
from sirea_audit.data.reading.headers import Header, Wanted
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.nesting import leaf
from sirea_audit.data.reading.options import TextOptions
from sirea_audit.data.reading.parts import Part
from sirea_audit.data.reading.source import Chunk, Column, Numbering, Source
from sirea_audit.errors import InputError, examples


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


def _telling(header: Header, wanted: Wanted) -> set[str]:
    """The columns that are wanted, and those that would change how the rows are read."""
    left_out = {plain_name(name) for name, given in wanted.mapping.items() if given is None}
    names = {leaf(name) for name in header if name} - left_out
    decisive = {name for name in names for pattern in wanted.decisive if re.fullmatch(pattern, name)}
    return decisive | wanted.candidates(header).keys()


@contextmanager
def open_parts(
    parts: Sequence[Part], wanted: Wanted, options: TextOptions, notes: Notes, run: slice = slice(None)
) -> Iterator[Source]:
    """The columns are those of the first part, and then the partitions' keys. Only `run` gives rows."""
    paths = [part.path for part in parts]
    notes.add(f"part files read as one table: {len(paths):,}.")
    if len({re.sub(r"[0-9a-f-]{8,}|\d+", "", path.name) for path in paths}) > 1:
        notes.warn(
            f"files with unlike names were read as one table: {examples(path.name for path in paths)}."
        )
    no_keys = dict.fromkeys(key for part in parts for key in part.keys)
    with open_file(paths[0], wanted, options, notes.of_part(paths[0])) as first:
        header = [*first.header, *(key for key in no_keys if key not in first.header)]
        options = replace(options, names=first.names or options.names)
        starts: list[tuple[int, str]] = []

        def chunks_of_part(opened: Source, part: Part, positions: Sequence[int]) -> Iterator[Chunk]:
            origins = _aligned(opened, header, no_keys | part.keys)
            lacking = [header[at] for at in positions if at not in origins and not opened.sparse]
            gained = _telling(opened.header, wanted) - _telling(header, wanted)
            if opened.header and (lacking or gained):
                raise InputError(
                    f"{part.path}: its columns differ from those of {paths[0].name} in "
                    f"{examples([*lacking, *sorted(gained)])}. Keep one table in the folder."
                )
            chosen = [origins.get(at, pa.scalar(None, pa.string())) for at in positions]
            for chunk in opened.chunks([origin for origin in chosen if isinstance(origin, int)]):
                stored = iter(chunk.columns)
                rows = len(chunk.lines)
                columns = [next(stored) if isinstance(at, int) else pa.repeat(at, rows) for at in chosen]
                yield Chunk(columns, chunk.lines)

        def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
            starts.clear()
            last_line = 0
            for part in parts[run]:
                lines_before = last_line
                starts.append((lines_before, str(part.path)))
                opening = open_file(part.path, wanted, options, notes.of_part(part.path))
                with nullcontext(first) if part == parts[0] else opening as opened:
                    for chunk in chunks_of_part(opened, part, positions):
                        lines = lines_before + chunk.lines
                        last_line = int(lines[-1]) if len(lines) else last_line
                        yield replace(chunk, lines=lines)

        of_models = [
            header[at] for at in wanted.candidates(header).get("model", ()) if at >= len(first.header)
        ]
        models = {name for part in parts for key, name in part.keys.items() if name and key in of_models}
        numbering = Numbering(first.numbering.unit, starts)
        yield replace(first, header=header, chunks=chunks, numbering=numbering, models=models)
