"""The chunks of an input as one."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sirea_audit.data.reading import limits
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.source import Chunk, Column, is_list
from sirea_audit.errors import InputError


def _end_to_end(pieces: Sequence[Column]) -> Column:
    """One column from pieces that may differ in type, as the parts of a folder do."""
    arrays = [array for piece in pieces for array in getattr(piece, "chunks", [piece])]
    kinds = {array.type for array in arrays if array.null_count < len(array)} or {arrays[0].type}
    if len(kinds) > 1:
        if all(pa.types.is_integer(one) or pa.types.is_floating(one) for one in kinds):
            kinds = {pa.int64() if all(map(pa.types.is_integer, kinds)) else pa.float64()}
        elif any(map(is_list, arrays)):
            kinds = {pa.large_list(pa.large_string())}
        else:
            arrays, kinds = [as_text(array) for array in arrays], {pa.large_string()}
    [kind] = kinds
    return pa.chunked_array(
        pa.nulls(len(array), kind) if array.null_count == len(array) else array.cast(kind, safe=False)
        for array in arrays
    )


def joined(chunks: Iterator[Chunk], name: str) -> Iterator[Chunk]:
    """One chunk of all the rows, if there are any, so that every row has a say in the columns' types."""
    parts, rows = [], 0
    for chunk in chunks:
        parts.append(chunk)
        rows += len(chunk.lines)
        if rows > limits.ROWS_IN_MEMORY:
            raise InputError(
                f"{name}: has more than {limits.ROWS_IN_MEMORY:,} rows, which is the limit for a table "
                "that is held in memory. Audit a sample of the users."
            )
    if len(parts) > 1:
        columns = [_end_to_end(pieces) for pieces in zip(*(part.columns for part in parts), strict=True)]
        parts = [Chunk(columns, np.concatenate([part.lines for part in parts]))]
    yield from parts
