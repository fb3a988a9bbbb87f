"""`from_http` against real model servers on loopback. `make test-peers` installs them."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Flip, InputError, Rating, situation_test
from sirea_audit.models import from_http
from tests.models.servers import formula

PEERS = Path(__file__).parents[2] / ".peers"
PAIR = pd.DataFrame([{"user_id": "u", "item_id": "i1", "gender": "F", "age": 1.0, "job": "x", "history": []}])
SERVERS = {
    "mlflow": ("mlflow", "/invocations"),
    "mlserver": ("kserve-v2", "/v2/models/m/infer"),
    "kserve": ("kserve-v1", "/v1/models/m:predict"),
}


@pytest.fixture(scope="module", params=SERVERS)
def server(request, tmp_path_factory):
    name, scripts = request.param, Path(formula.__file__).parent
    if not (python := PEERS / name / "bin" / "python").exists():
        pytest.skip(f"needs {name} in an environment of its own: run make test-peers")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    folder = tmp_path_factory.mktemp(name)
    environment = os.environ | {
        "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(scripts),
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    with (folder / "log").open("w") as log:
        command = [python, scripts / f"with_{name}.py", str(port)]
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        protocol, path = SERVERS[name]
        yield wait_for(f"http://127.0.0.1:{port}{path}", protocol, process, folder / "log")
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(url, protocol, process, log):
    for _ in range(300):
        assert process.poll() is None, log.read_text()
        try:
            from_http(url, protocol=protocol, retries=0).score(PAIR)
            return {"url": url, "protocol": protocol, "batch_size": 250, "concurrency": 3}
        except InputError as error:
            if not any(starting in str(error) for starting in ("could not be reached", "answered 404")):
                break
            time.sleep(1)
    pytest.fail(log.read_text())


@pytest.fixture(scope="module")
def users(example):
    """Ids with leading zeros, missing numbers and text, and a list column."""
    some = example.users.head(40)
    return some.assign(
        user_id=[f"{n:03}" for n in range(40)],
        age=some["age"].where(some["age"] > 25),
        job=np.resize(["cook", None], 40),
        history=[["i1"] * (n % 4) for n in range(40)],
    )


def test_scores_and_lists_equal_the_models_own(server, users):
    pairs = users.loc[users.index.repeat(20)].assign(item_id=np.resize(formula.ITEMS, 800))
    np.testing.assert_allclose(from_http(**server).score(pairs), formula.scores(pairs))
    served = from_http(**server, lists=True).recommend(users, 5)
    assert served["item_id"].tolist() == formula.lists(users, 5).ravel().tolist()


def test_an_audit_of_the_server_equals_one_of_the_model(server, example):
    def features(pairs):
        return pairs.assign(job="cook", history=[["i1"]] * len(pairs))

    models = {"served": from_http(**server, features=features), "own": lambda p: formula.scores(features(p))}
    scores = situation_test(models, example, task=Rating(), flip=Flip("gender")).scores
    assert scores["own"].mean() < 0.95
    np.testing.assert_allclose(scores["served"], scores["own"])
