"""Dividing a collection by a key, and sharing work on one with a second thread."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Key = TypeVar("Key")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Keys and items stay in the order in which they came."""
    found: dict[Key, list[Item]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return found


def in_pairs(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results in order, two at a time, since more would multiply the memory of large temporaries."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))


def ahead(batches: Iterator[Item]) -> Generator[Item, None, None]:
    """Makes the next batch on a thread while this one is used. Arrow and NumPy release Python's lock."""
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(next, batches, None)
        while (batch := waiting.result()) is not None:
            waiting = pool.submit(next, batches, None)
            yield batch
