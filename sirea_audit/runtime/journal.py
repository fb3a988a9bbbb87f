"""Lets the pytest plugin hear of checks without the assertions knowing about pytest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_listeners: list[Callable[[Any], str]] = []


@contextmanager
def listening(listener: Callable[[Any], str]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def announce(check: Any) -> str | None:
    """Returns the check's place in the report. A pytest run inside another keeps its checks to itself."""
    return _listeners[-1](check) if _listeners else None
