"""Threads that share out whole blocks of torch's work, so that no result depends on their number.

Torch and BLAS would share out each small operation instead, and their spinning threads then make the work
dozens of times slower on a busy machine.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np
import torch

from sirea_audit.runtime.device import small_products

T = TypeVar("T")

_MOST_THREADS = 4


class Threads:
    """The calling thread is one of the `count`, since waking another takes as long as a small block."""

    def __init__(self, count: int) -> None:
        self.count = count
        # Torch keeps its count for each thread, and a new one starts from the machine's default.
        self.pool = ThreadPoolExecutor(max(count - 1, 1), initializer=torch.set_num_threads, initargs=(1,))

    def start(self, call: Callable[[], T]) -> Callable[[], T]:
        """Begin the call on another thread, if there is one. The returned function gives its result."""
        return self.pool.submit(call).result if self.count > 1 else call

    def run(self, calls: Iterable[Callable[[], T]]) -> Iterator[T]:
        left = deque(self.start(call) if at % self.count else call for at, call in enumerate(calls))
        while left:
            yield left.popleft()()


_OPEN: ContextVar[Threads] = ContextVar("threads")


@contextmanager
def own_threads() -> Iterator[Threads]:
    """As many as torch may use. Inside another call it gives the same ones, whose memory is then warm."""
    if threads := _OPEN.get(None):
        yield threads
        return
    # Once it has freed a block this large, glibc stops giving each pass's memory back to the system.
    np.empty(30 << 20, np.uint8)
    before = torch.get_num_threads()
    token = _OPEN.set(threads := Threads(min(before, _MOST_THREADS)))
    torch.set_num_threads(1)
    try:
        with small_products():
            yield threads
    finally:
        threads.pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
        _OPEN.reset(token)
