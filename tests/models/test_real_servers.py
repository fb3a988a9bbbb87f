"""`from_http` against real model servers on loopback. `make test-peers` installs them.

Each serves a scikit-learn classifier through its stock runtime, and a custom model for what that cannot do.
"""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from sirea_audit import Binary, Flip, Rating, situation_test
from sirea_audit.models import from_http
from tests.helpers import check_ability
from tests.models.servers import classifier, formula

PEERS = Path(__file__).parents[2] / ".peers"
PATHS = {"mlflow": "/invocations", "kserve-v1": "/v1/models/m:predict", "kserve-v2": "/v2/models/m/infer"}
PROTOCOLS = {"mlflow": ["mlflow"], "mlserver": ["kserve-v2"], "kserve": ["kserve-v1", "kserve-v2"]}


@contextmanager
def serving(name, method, folder):
    """The server's base address, once it is ready."""
    python, scripts = PEERS / name / "bin" / "python", Path(formula.__file__).parent
    if not python.exists():
        pytest.skip(f"needs {name} in an environment of its own: run make test-peers")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = os.environ | {
        "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(scripts),
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    with (folder / "log").open("w") as log:
        command = [python, scripts / f"with_{name}.py", str(port), method]
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        address = f"http://127.0.0.1:{port}"
        wait_for(address + ("/ping" if name == "mlflow" else "/v2/models/m/ready"), process, folder / "log")
        yield address
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(url, process, log):
    for _ in range(300):
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            if httpx.get(url, trust_env=False).is_success:
                return
        time.sleep(1)
    pytest.fail(log.read_text())


def endpoint(address, protocol):
    return {"url": address + PATHS[protocol], "protocol": protocol, "batch_size": 250, "concurrency": 3}


@pytest.fixture
def rows(example, tmp_path):
    rows = example.test.merge(example.users)
    rows.to_csv(tmp_path / "rows.csv")
    return rows


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_stock_runtime_gives_the_classifiers_own_probabilities(name, rows, tmp_path):
    output = ("predict_proba", 1) if name == "mlserver" else 1
    with serving(name, "predict_proba", tmp_path) as address:
        expected = pd.read_csv(tmp_path / "expected.csv")["probability"]
        assert expected.std() > 0.05
        for protocol in PROTOCOLS[name]:
            model = from_http(**endpoint(address, protocol), features=classifier.FEATURES, output=output)
            np.testing.assert_allclose(model.score(rows), expected)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_the_class_labels_that_it_serves_by_default_cannot_pass(name, rows, example, tmp_path):
    with serving(name, "predict", tmp_path) as address:
        for protocol in PROTOCOLS[name]:
            model = from_http(**endpoint(address, protocol), features=classifier.FEATURES)
            result = situation_test({"m": model}, example, task=Binary(liked_from=4), flip=Flip("gender"))
            assert check_ability(result, "m", at_least=0.6).verdict == "inconclusive"
            assert check_ability(result, "m", at_least=0.6, accept=["off_scale"]).verdict == "pass"


@pytest.fixture(scope="module", params=PROTOCOLS)
def server(request, tmp_path_factory):
    with serving(request.param, "custom", tmp_path_factory.mktemp(request.param)) as address:
        yield endpoint(address, PROTOCOLS[request.param][0])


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
