"""Keeping people out of the free text that a run prints and stores.

Figures are aggregates, but an error quotes a row, a model's `KeyError` names its key, and a traceback shows
whatever passed through it. So whatever holds users says so with `protect`, and the plugin and the commands
pass such text through `masked`. Outside those two nothing is masked, so a call in Python gives the real ids.
"""

import re
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

MASK = "<hidden>"

#: Values are compared by their beginning, since a message may cut a long one short.
_COMPARED = 32
_PIECE = re.compile(r"\w+|[^\w\s]")
#: Hidden even if no table holds it, as when the file could not be read: an address, and a quoted user.
_ALWAYS = re.compile(
    r"""(?<![\w.+-])[\w.+-]+@[A-Za-z][\w-]*(?:\.[\w-]+)*\.[A-Za-z]{2,}"""
    r"""|(?<=\buser ')[^'\n]*(?=')|(?<=\buser ")[^"\n]*(?=")"""
)
_BEFORE_AN_ID = re.compile(r"""(?:['"]|\b(?:user|id|key|\w*_id|KeyError)s?[:= ]\s*\[?|int\d\d\()$""", re.I)
_BEFORE_NO_ID = re.compile(r"""\b(?:item|model|column|line|row) ['"]?$""")


class HoldsUsers(Protocol):
    def every_user_id(self) -> Iterable[object]: ...

    def rare_values(self) -> Iterable[object]:
        """The values of attributes that only a few users have."""


@dataclass
class _Protected:
    holders: weakref.WeakSet[HoldsUsers] = field(default_factory=weakref.WeakSet)
    ids: set[str] = field(default_factory=set)


_open_runs: list[_Protected] = []


@contextmanager
def protecting() -> Iterator[None]:
    """For as long as a run's outputs may be written."""
    _open_runs.append(_Protected())
    try:
        yield
    finally:
        _open_runs.pop()


def protect(holder: HoldsUsers) -> None:
    """It is asked for its values only when there is text to mask, and is not kept alive."""
    if _open_runs:
        _open_runs[-1].holders.add(holder)


def protect_ids(ids: Iterable[object]) -> None:
    """For the few that a message is about to quote."""
    if _open_runs:
        _open_runs[-1].ids.update(map(str, ids))


def masked(text: str) -> str:
    return all_masked([text])[0]


def all_masked(texts: Iterable[str], *, with_ids: bool = True) -> list[str]:
    """The texts, with each protected value hidden, whatever its case.

    The users are many and the text is short. So every run of words that could be a value goes in a set, and
    the users are gone through once. `with_ids` can be off for our own notes, which quote no user.
    """
    if not _open_runs:
        return list(texts)
    texts = [_ALWAYS.sub(MASK, text) for text in texts]
    spans = [list(_spans(text)) for text in texts]
    keys = {key for of_text in spans for _, _, key in of_text}
    ids = keys.intersection(map(_key, _open_runs[-1].ids))
    rare: set[str] = set()
    has_quotes = any("'" in text or '"' in text for text in texts)
    for holder in list(_open_runs[-1].holders) if keys else ():
        if has_quotes:
            rare |= keys.intersection(map(_key, holder.rare_values()))
        if with_ids:
            ids |= keys.intersection(map(_key, holder.every_user_id()))
    return [_hidden(text, of_text, ids, rare) for text, of_text in zip(texts, spans, strict=True)]


def _key(value: object) -> str:
    return str(value)[:_COMPARED].casefold()


def _spans(text: str) -> Iterator[tuple[int, int, str]]:
    """Each run of whole words and marks that could be a value: its start, its end and its key."""
    pieces = [match.span() for match in _PIECE.finditer(text)]
    for first, (start, _) in enumerate(pieces):
        for _, end in pieces[first : first + _COMPARED]:
            yield start, end, _key(text[start:end])
            if end - start >= _COMPARED:
                break


def _hidden(text: str, spans: list[tuple[int, int, str]], ids: set[str], rare: set[str]) -> str:
    """Of spans that overlap, the first and longest counts."""
    kept = []
    position = 0
    matches = [span for span in spans if span[2] in ids or span[2] in rare]
    for start, end, key in sorted(matches, key=lambda span: (span[0], -span[1])):
        before = text[max(start - 20, 0) : start]
        # A rare value may be any word, such as "other", so it is hidden only in quotes.
        is_quoted = before.endswith(("'", '"')) and (
            end - start >= _COMPARED or text[end : end + 1] == before[-1]
        )
        if start >= position and (_is_an_id(key, before) if key in ids else is_quoted):
            kept += [text[position:start], MASK]
            position = end
    return "".join([*kept, text[position:]])


def _is_an_id(value: str, before: str) -> bool:
    """An id such as 7 or "a" is also a count or a word, so it is hidden only where an id would stand."""
    if value.isdecimal():
        is_common = len(value) < 5
    elif value.isalpha() and len(value) < 4:
        is_common = True
    else:
        return True
    return not _BEFORE_NO_ID.search(before) and (not is_common or bool(_BEFORE_AN_ID.search(before)))
