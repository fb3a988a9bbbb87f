"""Lets the pytest plugin hear of checks without the assertions knowing about pytest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

#: Takes a check, and returns it as recorded, with its place in the report.
Listener: TypeAlias = Callable[[Any], tuple[Any, str | None] | None]

_listeners: list[tuple[Listener, bool]] = []


@contextmanager
def listening(listener: Listener, *, strict: bool = False) -> Iterator[None]:
    _listeners.append((listener, strict))
    try:
        yield
    finally:
        _listeners.remove((listener, strict))


def announce(check: Any) -> tuple[Any, str | None]:
    """A pytest run inside another keeps its checks to itself."""
    return (_listeners[-1][0](check) if _listeners else None) or (check, None)


def is_strict() -> bool:
    """Whether every doubt blocks the running test's checks."""
    return bool(_listeners) and _listeners[-1][1]
