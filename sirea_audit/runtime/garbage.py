"""Keeping Python's cycle collector off the libraries' objects, which can take a seventh of a run."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """For a process that ends soon after. Python would search all its objects once more at that end."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        # This makes every object old, unsearched. The next allocation would otherwise search them all.
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(*thresholds)
