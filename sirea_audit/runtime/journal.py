"""Lets the pytest plugin hear of checks without the assertions knowing about pytest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_listeners: list[Callable[[Any], None]] = []


@contextmanager
def listening(listener: Callable[[Any], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def announce(check: Any) -> None:
    """Only the innermost listener hears, so that a pytest run inside another keeps its checks."""
    if _listeners:
        _listeners[-1](check)
