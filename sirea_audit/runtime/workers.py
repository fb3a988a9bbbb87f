"""Running independent tasks in this process, on this machine's cores, or on a Dask cluster."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from sirea_audit.errors import InputError
from sirea_audit.runtime.cache import Arrays, Cache
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.progress import progress
from sirea_audit.runtime.shipping import by_value, not_importable, own_modules, pack, unpack

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 5
WAIT_FOR_WORKERS_SECONDS = 60
#: Training draws from the process's random generators, so the threads of a Dask worker take turns.
_ONE_TASK = threading.RLock()


def local_cores() -> int:
    """This process's share of the cores: pytest-xdist's workers divide them."""
    from joblib import cpu_count

    return max(1, int(cpu_count()) // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))


@contextmanager
def connect(scheduler: str) -> Iterator[Any]:
    """A Dask client for the scheduler, once it has a worker."""
    require_extra("dask", "running on a scheduler")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler!r} ({error}). Start one with `dask scheduler`, "
            "correct the address, or leave the option out to run on this machine."
        ) from error
    try:
        try:
            client.wait_for_workers(1, timeout=WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"the Dask scheduler at {scheduler!r} has no workers. Run `dask worker {scheduler}`."
            ) from error
        yield client
    finally:
        client.close()


def place(client: Any, value: object) -> Any:
    """Put a value on the cluster so that it survives its worker: the scheduler keeps the recipe."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Sending large graph")
        return client.submit(_alone, unpack, pack(value), pure=False)


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    with _ONE_TASK:
        return function(*arguments)


def _finished(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    scheduler: str | None,
    processes: bool,
) -> Iterator[tuple[int, Result]]:
    """Each task's position and result, as they finish."""
    if scheduler is not None:
        with connect(scheduler) as client:
            from distributed import as_completed

            absent = client.run(not_importable, own_modules()).values()
            with by_value({name for names in absent for name in names}):
                work, common = place(client, function), place(client, shared)
                futures = [
                    client.submit(_alone, _numbered, work, common, place(client, task), n, pure=False)
                    for n, task in enumerate(tasks)
                ]
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
    elif processes and min(len(tasks), local_cores()) > 1:
        from joblib import Parallel, delayed

        jobs = min(len(tasks), local_cores())
        pool = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        with warnings.catch_warnings(), by_value():
            # joblib replaces a worker whose memory has grown, between tasks, and nothing is lost.
            warnings.filterwarnings("ignore", message="A worker stopped while some jobs")
            yield from pool(delayed(_numbered)(function, shared, task, n) for n, task in enumerate(tasks))
    else:
        for position, task in enumerate(tasks):
            yield position, function(shared, task)


def _numbered(
    function: Callable[[Shared, Task], Result], shared: Shared, task: Task, position: int
) -> tuple[int, Result]:
    return position, function(shared, task)


def stream_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    label: str,
    scheduler: str | None = None,
    processes: bool = False,
) -> Iterator[tuple[int, Result]]:
    """Like `run_tasks`, but each result comes with its task's position as soon as it is finished."""
    with progress(label, len(tasks)) as advance:
        for finished in _finished(function, shared, tasks, scheduler, processes):
            yield finished
            advance()


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    label: str,
    scheduler: str | None = None,
    processes: bool = False,
) -> list[Result]:
    """`function(shared, task)` for each task, in order. `processes` asks for all local cores."""
    results = dict(
        stream_tasks(function, shared, tasks, label=label, scheduler=scheduler, processes=processes)
    )
    return [results[position] for position in range(len(tasks))]


def _build_once(
    build: Callable[[Shared, Task], Arrays], cache: Cache, shared: Shared, keyed: tuple[str, Task]
) -> Arrays:
    key, task = keyed
    return cache.get_or_build(key, lambda: build(shared, task))


def run_cached(
    build: Callable[[Shared, Task], Arrays],
    shared: Shared,
    tasks: Sequence[tuple[str, Task]],
    *,
    cache: Cache,
    label: str,
    scheduler: str | None = None,
    processes: bool = True,
) -> list[Arrays]:
    """Like `run_tasks` for (cache key, task) pairs. Each result is stored as soon as it is finished."""
    found = {key: arrays for key, _ in tasks if (arrays := cache.load(key)) is not None}
    missing = list({key: (key, task) for key, task in tasks if key not in found}.values())
    if missing:
        # A cluster's workers need not see this machine's disk, so their results are stored here.
        function = partial(_build_once, build, Cache(None) if scheduler else cache)
        finished = stream_tasks(
            function, shared, missing, label=label, scheduler=scheduler, processes=processes
        )
        for position, arrays in finished:
            key = missing[position][0]
            found[key] = arrays
            if scheduler:
                cache.store(key, arrays)
    return [found[key] for key, _ in tasks]
