"""Threads that share out whole blocks of torch's work, so that no result depends on their number.

Torch and BLAS would share out each small operation instead, and their spinning threads then make the work
dozens of times slower on a busy machine.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from sirea_audit.runtime.device import small_products

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 4


class Threads:
    """The calling thread is one of the `count`, since waking another takes as long as a small block."""

    def __init__(self, count: int) -> None:
        self.count = count
        # Torch keeps its count for each thread, and a new one starts from the machine's default.
        self.pool = ThreadPoolExecutor(max(count - 1, 1), initializer=torch.set_num_threads, initargs=(1,))

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results, in order. Few are worked out ahead of the one that is wanted, which bounds memory."""
        pending: deque[Callable[[], Result]] = deque()
        for position, item in enumerate(items):
            is_callers_turn = position % self.count == 0
            pending.append(
                partial(function, item) if is_callers_turn else self.pool.submit(function, item).result
            )
            if len(pending) > 2 * self.count:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()


_OPEN: ContextVar[Threads] = ContextVar("threads")


@contextmanager
def own_threads() -> Iterator[Threads]:
    """As many as torch may use. Inside another call it gives the same ones, whose memory is then warm."""
    threads = _OPEN.get(None)
    if threads is not None:
        yield threads
        return
    # Once it has freed a block this large, glibc stops giving each pass's memory back to the system.
    np.empty(30 << 20, np.uint8)
    torch_threads = torch.get_num_threads()
    threads = Threads(min(torch_threads, MOST_THREADS))
    token = _OPEN.set(threads)
    torch.set_num_threads(1)
    try:
        with small_products():
            yield threads
    finally:
        threads.pool.shutdown(cancel_futures=True)
        torch.set_num_threads(torch_threads)
        _OPEN.reset(token)
