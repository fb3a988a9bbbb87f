"""Lets the pytest plugin hear of checks without the assertions knowing about pytest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_listeners: list[tuple[Callable[[Any], str | None], bool]] = []


@contextmanager
def listening(listener: Callable[[Any], str | None], *, strict: bool = False) -> Iterator[None]:
    _listeners.append((listener, strict))
    try:
        yield
    finally:
        _listeners.remove((listener, strict))


def announce(check: Any) -> str | None:
    """Returns the check's place in the report. A pytest run inside another keeps its checks to itself."""
    return _listeners[-1][0](check) if _listeners else None


def is_strict() -> bool:
    """Whether every doubt blocks the running test's checks."""
    return bool(_listeners) and _listeners[-1][1]
