"""Running independent tasks in this process, on this machine's cores, or on a Dask cluster."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from sirea_audit.errors import InputError
from sirea_audit.runtime.cache import Arrays, Cache
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.progress import progress
from sirea_audit.runtime.shipping import by_value, not_importable, own_modules, pack, unpack

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 5
WAIT_FOR_WORKERS_SECONDS = 60
#: Time for a lost worker to be restarted.
NO_WORKERS_SECONDS = 30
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
        with _watching_workers(client, scheduler):
            yield client
    finally:
        client.close()


@contextmanager
def _watching_workers(client: Any, scheduler: str) -> Iterator[None]:
    """Dask waits for ever for a new worker. Cancelling the futures wakes whoever waits for one of them."""
    from distributed import Future, KilledWorker

    finished, lost = threading.Event(), threading.Event()

    def watch() -> None:
        last_seen = time.monotonic()
        while not finished.wait(NO_WORKERS_SECONDS / 30):
            # If the scheduler itself is lost, the client cancels its futures.
            with suppress(Exception):
                if client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > NO_WORKERS_SECONDS:
                    lost.set()
                    client.cancel([Future(key, client) for key in list(client.futures)])

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except Exception as error:
        if not (lost.is_set() or isinstance(error, KilledWorker) or client.status != "running"):
            raise
        raise InputError(
            f"the Dask cluster at {scheduler!r} lost its workers. Check their logs and memory, and run the "
            "audit again: what was cached is kept."
        ) from error
    finally:
        finished.set()


def place(client: Any, value: object) -> Any:
    """Put a value on the cluster so that it survives its worker: the scheduler keeps the recipe."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Sending large graph")
        return client.submit(_alone, unpack, pack(value), pure=False)


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    with _ONE_TASK:
        return function(*arguments)


def _on_cores(call: Callable[[Task], Result], tasks: Sequence[Task], jobs: int) -> Iterator[Result]:
    from joblib import Parallel, delayed

    with warnings.catch_warnings(), by_value():
        # joblib replaces a worker whose memory has grown, between tasks, and nothing is lost.
        warnings.filterwarnings("ignore", message="A worker stopped while some jobs")
        parallel = Parallel(jobs, return_as="generator", batch_size=1, max_nbytes=None)
        yield from parallel(map(delayed(call), tasks))


def _on_cluster(
    call: Callable[[Task], Result], tasks: Sequence[Task], at: str
) -> Iterator[tuple[int, Result]]:
    with connect(at) as client:
        from distributed import as_completed

        absent = client.run(not_importable, own_modules()).values()
        with by_value({name for names in absent for name in names}):
            work = place(client, call)
            futures = {
                client.submit(_alone, work, place(client, task), pure=False): n
                for n, task in enumerate(tasks)
            }
        yield from ((futures[future], future.result()) for future in as_completed(futures, loop=client.loop))


def run_tasks(
    call: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    label: str,
    scheduler: str | None = None,
    processes: bool = False,
) -> Iterator[tuple[int, Result]]:
    """Each task's position and result, as they finish. `processes` asks for all local cores."""
    jobs = min(len(tasks), local_cores()) if processes else 1
    if scheduler is not None:
        results = _on_cluster(call, tasks, scheduler)
    else:
        results = enumerate(_on_cores(call, tasks, jobs) if jobs > 1 else map(call, tasks))
    with progress(label, len(tasks)) as advance:
        for done in results:
            yield done
            advance()


def _build_once(build: Callable[[Task], Arrays], cache: Cache, keyed: tuple[str, Task]) -> Arrays:
    return cache.get_or_build(keyed[0], partial(build, keyed[1]))


def run_cached(
    build: Callable[[Task], Arrays],
    tasks: Sequence[tuple[str, Task]],
    *,
    cache: Cache,
    label: str,
    scheduler: str | None = None,
    processes: bool = True,
) -> list[Arrays]:
    """The results of (cache key, task) pairs, in order. Each is stored as soon as it is finished."""
    task_of = dict(tasks)
    results = {key: arrays for key in task_of if (arrays := cache.load(key)) is not None}
    missing = [(key, task) for key, task in task_of.items() if key not in results]
    if missing:
        # A cluster's workers need not see this machine's disk, so their results are stored here.
        call = partial(_build_once, build, Cache(None) if scheduler else cache)
        finished = run_tasks(call, missing, label=label, scheduler=scheduler, processes=processes)
        for position, arrays in finished:
            key, _ = missing[position]
            results[key] = arrays
            if scheduler:
                cache.store(key, arrays)
    return [results[key] for key, _ in tasks]
