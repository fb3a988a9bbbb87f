import io
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest

from sirea_audit import InputError
from sirea_audit.runtime import progress, workers
from sirea_audit.runtime.cache import Cache
from sirea_audit.runtime.workers import run_cached, run_tasks

KILLED_RUN = """
import os, signal, sys
from pathlib import Path
import numpy as np
from sirea_audit.runtime.cache import Cache
from sirea_audit.runtime.workers import run_cached

def build(task):
    if task == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"value": np.array(task)}

run_cached(build, [(f"k{n}", n) for n in range(4)], cache=Cache(Path()), label="", processes=False)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_killed_run_is_resumed_and_leaves_no_lock_held(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_RUN], cwd=tmp_path).returncode == -signal.SIGKILL
    built = []

    def build(task):
        built.append(task)
        return {"value": np.array(task)}

    tasks = [(f"k{n}", n) for n in range(4)]
    results = run_cached(build, tasks, cache=Cache(tmp_path), label="", processes=False)
    assert built == [2, 3]
    assert [int(result["value"]) for result in results] == [0, 1, 2, 3]


def in_order(call, tasks, **options):
    return [result for _, result in sorted(run_tasks(call, tasks, **options))]


def test_local_processes_keep_the_order_of_tasks(monkeypatch):
    monkeypatch.setattr(workers, "local_cores", lambda: 2)
    results = in_order(lambda n: (10 + n, os.getpid()), range(6), label="", processes=True)
    assert [value for value, _ in results] == [10, 11, 12, 13, 14, 15]
    assert os.getpid() not in {process for _, process in results}


def test_a_worker_killed_in_mid_run_loses_nothing(tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    marker = tmp_path / "killed"

    def square(shared, n):
        if n == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return shared + n * n

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        results = in_order(partial(square, 100), range(12), label="", scheduler=cluster.scheduler_address)
    assert marker.exists()
    assert results == [100 + n * n for n in range(12)]


@pytest.mark.parametrize("waiting", ["for tasks", "for a gather"])
def test_losing_every_worker_is_an_error(monkeypatch, waiting):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.setattr(workers, "NO_WORKERS_SECONDS", 1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}

    def run(address):
        if waiting == "for tasks":
            return in_order(os._exit, [1, 1], label="", scheduler=address)
        with workers.connect(address) as client:
            return client.gather(client.map(os._exit, [1]))

    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        address = cluster.scheduler_address
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--no-nanny",
            "--no-dashboard",
        ]
        with subprocess.Popen([*command, "--host", "127.0.0.1", "--nthreads", "1"]) as worker:
            try:
                with pytest.raises(InputError, match="lost its workers"):
                    run(address)
            finally:
                worker.kill()


def test_an_absent_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at '{address}'"):
            in_order(abs, [1], label="", scheduler=address)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_on_a_terminal_only(terminal, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    token = progress.terminal.set(stream)
    try:
        in_order(abs, [1, 2], label="Training")
    finally:
        progress.terminal.reset(token)
    assert ("Training" in stream.getvalue()) == terminal


AUDIT_FILE = """
from helper_beside_it import DOUBLE
from sirea_audit.runtime import workers

class Model:
    def score(self, n):
        return DOUBLE(n)

def test_on_a_cluster():
    assert dict(workers.run_tasks(Model().score, [1, 2], label="", scheduler={scheduler!r})) == {{0: 2, 1: 4}}
"""


def test_a_model_at_the_top_of_an_audit_file_reaches_the_workers(pytester, scheduler):
    pytester.makepyfile(
        test_gate=AUDIT_FILE.format(scheduler=scheduler), helper_beside_it="def DOUBLE(n): return 2 * n"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_what_cannot_reach_a_worker_is_explained(scheduler):
    class NeedsAPackage:
        def __reduce__(self):
            return __import__, ("not_on_the_workers",)

    with pytest.raises(InputError, match=r"cannot load a model: .*not_on_the_workers.* same packages"):
        in_order(partial(max, NeedsAPackage()), [1], label="", scheduler=scheduler)
    with pytest.raises(InputError, match="cannot be sent to the Dask workers"):
        in_order(partial(max, threading.Lock()), [1], label="", scheduler=scheduler)


def test_a_worker_with_two_threads_draws_what_one_thread_would():
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")

    def train(seed):
        np.random.seed(seed)  # noqa: NPY002
        time.sleep(0.1)
        return np.random.rand()  # noqa: NPY002

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        drawn = in_order(train, range(4), label="", scheduler=cluster.scheduler_address)
    assert drawn == [np.random.RandomState(seed).rand() for seed in range(4)]
