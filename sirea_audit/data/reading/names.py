"""The spellings of a column's name."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

#: What may stand around a name or a cell, and is no part of it.
PADDING = " \t\n\r\0\u00a0\u2007\u202f\u3000\u200b\ufeff"

_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")


def tidy_name(cell: object) -> str:
    """A header as shown to users: no padding and no RecBole type. A saved index has no name."""
    name = _RECBOLE_TYPE.sub("", unicodedata.normalize("NFC", str(cell)).strip(PADDING))
    return "" if _UNNAMED.fullmatch(name) else name


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """What `User ID`, `userId` and `user_id:token` have in common."""
    return re.sub(r"[\s_#.\-]+", "", unicodedata.normalize("NFKC", tidy_name(name)).casefold())


def token_lists(cells: Sequence[object]) -> list[str]:
    return [tidy_name(cell) for cell in cells if str(cell).strip(PADDING).endswith(":token_seq")]


def is_recbole_header(cells: Sequence[str]) -> bool:
    return all(_RECBOLE_TYPE.search(cell) for cell in cells)
