"""Keeping Python's cycle collector off the libraries' objects, which can take a seventh of a run."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """For a process that ends soon after. Python would search all its objects once more at that end."""
    thresholds = gc.get_threshold()
    # Otherwise the counts so far may soon set off a search of the older objects too.
    gc.collect(1)
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
