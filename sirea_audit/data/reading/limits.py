"""How large an input may be. Each limit is far above real use, and is there to fail fast."""

from pathlib import Path

from sirea_audit.errors import InputError

FILE_BYTES = 32 * 2**30
WORKBOOK_BYTES = 2**30
#: Beyond `EXPANSION_FLOOR` bytes, a compressed file may grow at most `EXPANSION` times.
EXPANSION = 200
EXPANSION_FLOOR = 128 * 2**20
LINE_CHARACTERS = 8 * 2**20
COLUMNS = 50_000
WORKBOOK_CELLS = 50_000_000
ROWS_IN_MEMORY = 50_000_000
ROWS_ABOVE_HEADER = 50


def check_size(path: Path, unpacked: int, ceiling: int) -> None:
    if unpacked > ceiling:
        raise InputError(
            f"{path}: holds more than {ceiling:,} bytes, which is the limit. Audit a sample of the users."
        )
    if unpacked > max(EXPANSION_FLOOR, EXPANSION * path.stat().st_size):
        raise InputError(
            f"{path}: expands to more than {EXPANSION} times its size, which is the limit for a "
            "compressed file. If it really is a table, unpack it and save it as CSV."
        )


def check_width(name: str, columns: int) -> None:
    if columns > COLUMNS:
        raise InputError(
            f"{name}: has {columns:,} columns, and the limit is {COLUMNS:,}. "
            "The table is probably transposed: give one row a record."
        )
