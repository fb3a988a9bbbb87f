import asyncio
import gzip
import json
import shutil
import ssl
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import numpy as np
import pandas as pd
import pytest

from sirea_audit import InputError, ModelError
from sirea_audit.models import from_http
from sirea_audit.models.http import client
from tests.helpers import rating_test

PAIRS = pd.DataFrame({"user_id": ["007", "8", "9"], "item_id": "i", "age": [30.0, None, 41.5]})
SECRET = {"X-Api-Key": "made-up-header"}


def fours(body, request):
    return {"scores": [4] * len(body["pairs"])}


def test_the_documented_shape_goes_in_batches_with_the_token(serve, monkeypatch):
    monkeypatch.setenv("MODEL_TOKEN", "made-up-token")
    seen = []
    url = serve(
        lambda body, request: seen.append((body, request.headers["Authorization"])) or fours(body, request)
    )
    assert from_http(url, batch_size=2, token_variable="MODEL_TOKEN").score(PAIRS).tolist() == [4, 4, 4]
    first = [{"user_id": "007", "item_id": "i", "age": 30}, {"user_id": "8", "item_id": "i", "age": None}]
    assert seen[0] == ({"pairs": first}, "Bearer made-up-token")
    assert len(seen) == 2


def test_retry_after_is_honoured_as_seconds_and_as_a_date(serve, pauses):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    refusals = [(429, {"Retry-After": 7}), (503, {"Retry-After": date}), (502, {})]

    def answer(body, request):
        if not refusals:
            return fours(body, request)
        status, headers = refusals.pop(0)
        return request.send(status, **headers)

    assert from_http(serve(answer)).score(PAIRS).tolist() == [4, 4, 4]
    assert pauses == [7, pytest.approx(80, abs=20), 1]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "3.0"}, 3),
        ({"retry-after-ms": 1500, "Retry-After": 2}, 1.5),
        ({"Retry-After": "soon"}, 0.25),
    ],
)
def test_the_pause_is_read_as_the_services_write_it(serve, pauses, headers, seconds):
    url = serve(lambda body, request: fours(body, request) if pauses else request.send(429, **headers))
    assert from_http(url).score(PAIRS).tolist() == [4, 4, 4]
    assert pauses == [seconds]


@pytest.mark.parametrize(
    ("status", "error"),
    [(429, {}), (529, {}), (200, {"code": 429}), (200, {"code": "rate_limit_exceeded"})],
)
def test_a_limit_by_the_minute_is_waited_out(serve, pauses, status, error):
    def answer(body, request):
        if sum(pauses) >= 60:
            return fours(body, request)
        return request.send(status, json.dumps({"error": error}).encode())

    assert from_http(serve(answer)).score(PAIRS).tolist() == [4, 4, 4]
    assert 60 <= sum(pauses) < 80


@pytest.mark.parametrize(
    ("error", "retries", "seconds"),
    [({}, 3, (120, 140)), ({}, 0, (0, 0)), ({"code": "insufficient_quota"}, 3, (0, 0))],
)
def test_a_limit_that_does_not_lift_is_an_error(serve, pauses, error, retries, seconds):
    url = serve(lambda _, request: request.send(429, json.dumps({"error": error}).encode()))
    with pytest.raises(InputError) as raised:
        from_http(url, retries=retries).score(PAIRS)
    assert raised.value.status == 429
    assert seconds[0] <= sum(pauses) <= seconds[1]


def test_a_request_keeps_waiting_while_the_others_get_through(serve, pauses):
    turn = threading.Semaphore(0)

    def answer(body, request):
        (n,) = (pair["n"] for pair in body["pairs"])
        if n > 0:
            turn.acquire(timeout=20)
        elif len(pauses) < 10:
            turn.release()
            time.sleep(0.02)
            return request.send(429, **{"Retry-After": 60})
        return {"scores": [n]}

    model = from_http(serve(answer), batch_size=1, concurrency=2)
    assert model.score(pd.DataFrame({"n": range(11)})).tolist() == list(range(11))
    assert sum(pauses) == 600


def test_a_server_on_this_machine_is_not_reached_through_a_proxy(serve, monkeypatch):
    proxied = []
    proxy = serve(lambda body, request: proxied.append(request.headers["Authorization"]) or {})
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, proxy.removesuffix("/score"))
        monkeypatch.setenv(name.upper(), proxy.removesuffix("/score"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MODEL_TOKEN", "made-up-token")
    url = serve(fours)
    for address in (url, url.replace("127.0.0.1", "localhost")):
        assert from_http(address, token_variable="MODEL_TOKEN").score(PAIRS).tolist() == [4, 4, 4]
    assert proxied == []
    # The proxy is in force for a client that follows the environment.
    httpx.post(url, json={}, headers={"Authorization": "control"})
    assert proxied == ["control"]


def test_only_this_machines_names_skip_the_proxy():
    assert all(map(client.is_this_machine, ["127.8.0.1", "::1", "0.0.0.0", "models.localhost"]))
    assert not any(map(client.is_this_machine, ["192.0.2.1", "localhost.example", "notlocalhost"]))


@pytest.mark.parametrize(
    ("status", "headers", "attempts", "message"),
    [
        (503, {}, 3, "answered 503 Service Unavailable; attempts made: 3"),
        (401, {}, 1, "Check the token"),
        (413, {}, 1, "too large: lower batch_size="),
        (400, {}, 1, "check protocol=, the columns and their types"),
        (307, {"Location": "/elsewhere"}, 1, "answered 307"),
        (429, {"Retry-After": 3600}, 1, "a wait of 3600 s"),
        (402, {}, 1, "quota"),
    ],
)
def test_retries_are_bounded_and_no_secret_is_quoted(
    serve, pauses, monkeypatch, status, headers, attempts, message
):
    monkeypatch.setenv("MODEL_TOKEN", "made-up-token")
    calls = []
    url = serve(lambda _, request: calls.append(1) or request.send(status, b"bad made-up-token", **headers))
    model = from_http(f"{url}?key=made-up-key", retries=2, token_variable="MODEL_TOKEN", headers=SECRET)
    with pytest.raises(ModelError, match=f"model 'remote': .*{message}") as error:
        rating_test({"remote": model})
    assert len(calls) == attempts
    frames = [entry.frame.f_locals for entry in error.traceback[1:]]
    assert "made-up" not in f"{error.value} {model!r} {frames}"


@pytest.mark.parametrize(
    "start",
    [b"", b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"],
    ids=["silent", "trickling headers", "trickling body"],
)
def test_a_hanging_server_is_an_error_that_names_the_model(serve, start):
    over = threading.Event()

    def answer(body, request):
        request.wfile.write(start)
        while not over.wait(0.02):
            request.wfile.write(b"x" if start else b"")

    try:
        with pytest.raises(ModelError, match=r"'remote'.* 0\.2 s.*timeout="):
            rating_test({"remote": from_http(serve(answer), timeout=0.2, retries=0)})
    finally:
        over.set()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"scores": [4]}, "each of the 120 pairs sent, and gave 1 entries"),
        ([4] * 120, "gave something else"),
        ({"scores": ["4"] * 120}, "not a number"),
        ({"scores": [None] * 120}, "NaN or infinity"),
    ],
)
def test_a_wrong_answer_is_named(serve, reply, message):
    with pytest.raises(ModelError, match=f"'remote'.*{message}"):
        rating_test({"remote": from_http(serve(lambda *_: reply))})


def test_an_unset_token_is_named(serve, monkeypatch):
    monkeypatch.delenv("MODEL_TOKEN", raising=False)
    with pytest.raises(InputError, match="MODEL_TOKEN"):
        from_http(serve(fours), token_variable="MODEL_TOKEN").score(PAIRS)


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])
def test_a_huge_answer_is_not_read_to_its_end(serve, packed):
    sent = []

    def answer(body, request):
        if packed:
            return request.send(200, gzip.compress(b" " * 2**25, 1), **{"Content-Encoding": "gzip"})
        request.send(200, **{"Content-Length": 800 * 2**20})
        for _ in range(800):
            sent.append(request.wfile.write(b" " * 2**20))
        return None

    with pytest.raises(InputError, match="16 MiB"):
        from_http(serve(answer)).score(PAIRS)
    assert len(sent) < 100


def test_requests_in_flight_reach_the_bound_and_never_pass_it(serve):
    flying, most, together = [], [], threading.Barrier(3, timeout=20)

    def answer(body, request):
        flying.append(1)
        together.wait()
        time.sleep(0.02 * (2 - body["pairs"][0]["n"] % 3))
        most.append(len(flying))
        flying.pop()
        return {"scores": [pair["n"] for pair in body["pairs"]]}

    model = from_http(serve(answer), batch_size=1, concurrency=3)
    assert model.score(pd.DataFrame({"n": range(9)})).tolist() == list(range(9))
    assert max(most) == 3


def test_it_works_inside_a_notebooks_event_loop(serve):
    async def cell():
        return from_http(serve(fours)).score(PAIRS)

    assert asyncio.run(cell()).tolist() == [4, 4, 4]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """A self-signed certificate and its key, for `server` and for `client`."""
    if shutil.which("openssl") is None:
        pytest.skip("needs openssl on PATH")
    folder = tmp_path_factory.mktemp("tls")
    for name in ("server", "client"):
        command = (
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -out {name}.pem -keyout {name}.key"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return [(folder / f"{name}.pem", folder / f"{name}.key") for name in ("server", "client")]


def test_both_sides_certificates_are_checked_and_each_fault_has_its_remedy(serve, certificates, pauses):
    server, own = certificates
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=own[0])
    tls.load_cert_chain(*server)
    tls.verify_mode = ssl.CERT_REQUIRED
    url = serve(fours, tls)
    assert from_http(url, cert=own, verify=server[0]).score(PAIRS).tolist() == [4, 4, 4]
    with pytest.raises(InputError, match=r"self.signed.*verify="):
        from_http(url, cert=own).score(PAIRS)
    assert pauses == []
    with pytest.raises(InputError, match=r"client certificate.* as cert="):
        from_http(url, verify=server[0]).score(PAIRS)
    with pytest.raises(InputError, match="cannot load cert="):
        from_http(url, cert=own[0])


def tensor(name, datatype, data, shape=(2, 1), **more):
    return {"name": name, "shape": list(shape), "datatype": datatype, "data": data, **more}


@pytest.mark.parametrize(
    ("protocol", "request_", "reply", "output"),
    [
        (
            "mlflow",
            {"dataframe_split": {"columns": ["user_id", "age"], "data": [["007", 30], ["8", None]]}},
            {"predictions": [{"p": 0.25, "label": 0}, {"p": 0.5, "label": 1}]},
            "p",
        ),
        (
            "kserve-v1",
            {"instances": [{"user_id": "007", "age": 30}, {"user_id": "8", "age": None}]},
            {"predictions": [[0.25], [0.5]]},
            None,
        ),
        (
            "kserve-v2",
            {
                "inputs": [
                    tensor("user_id", "BYTES", ["007", "8"], parameters={"content_type": "str"}),
                    tensor("age", "FP64", [30, None]),
                ],
                "parameters": {"content_type": "pd"},
            },
            {"outputs": [tensor("probabilities", "FP32", [0.75, 0.25, 0.5, 0.5], (2, 2))]},
            1,
        ),
        (
            (lambda rows: {"x": rows["age"].to_numpy()}, lambda answer: np.array(answer["y"]) / 4),
            {"x": [30, None]},
            {"y": [1, 2]},
            None,
        ),
    ],
)
def test_each_protocol_sends_its_own_form_with_the_headers(serve, protocol, request_, reply, output):
    seen = []
    url = serve(lambda body, request: seen.append((body, request.headers["X-Api-Key"])) or reply)
    options = {"protocol": protocol, "features": ["user_id", "age"], "headers": SECRET}
    assert from_http(url, output=output, **options).score(PAIRS[:2]).tolist() == [0.25, 0.5]
    assert seen == [(request_, "made-up-header")]
    if output is not None:
        with pytest.raises(InputError, match="output="):
            from_http(url, **options).score(PAIRS[:2])


@pytest.mark.parametrize(
    ("output", "asked_for"), [(1, None), (("probabilities", 1), [{"name": "probabilities"}])]
)
def test_a_probability_is_chosen_from_beside_the_label(serve, output, asked_for):
    outputs = [
        tensor("label", "INT64", [0, 1], [2]),
        tensor("probabilities", "FP32", [0.75, 0.25, 0.4, 0.6], (2, 2)),
    ]
    seen = []
    url = serve(lambda body, _: seen.append(body.get("outputs")) or {"outputs": outputs})
    assert from_http(url, protocol="kserve-v2", output=output).score(PAIRS[:2]).tolist() == [0.25, 0.6]
    assert seen == [asked_for]
    for wrong in ("probabilities", ("probability", 1), ("label", 1)):
        with pytest.raises(InputError, match="output="):
            from_http(url, protocol="kserve-v2", output=wrong).score(PAIRS[:2])


@pytest.mark.parametrize("more", [{}, {"history": [["a", "b"]] * 3}], ids=["single values", "a list"])
def test_a_server_that_makes_a_frame_of_each_instance_is_sent_columns(serve, pauses, more):
    """As KServe's stock runtimes do. `make test-peers` runs their own decoding."""

    def answer(body, request):
        try:
            rows = pd.concat(map(pd.DataFrame, body["instances"]))
        except ValueError:
            return request.send(500)
        return {"predictions": rows["user_id"].astype(int).tolist()}

    model = from_http(serve(answer), protocol="kserve-v1", batch_size=2, features=["user_id", *more])
    assert model.score(PAIRS.assign(**more)).tolist() == [7, 8, 9]
    pauses.clear()
    assert model.score(PAIRS.assign(**more)).tolist() == [7, 8, 9]
    assert pauses == []


def test_an_outage_does_not_change_the_form_that_a_server_of_rows_is_sent(serve, pauses):
    outage = [500]

    def answer(body, request):
        return request.send(outage.pop()) if outage else {"predictions": [4] * len(body["instances"])}

    model = from_http(serve(answer), protocol="kserve-v1", retries=0)
    with pytest.raises(InputError) as raised:
        model.score(PAIRS)
    assert raised.value.status == 500
    assert model.score(PAIRS).tolist() == [4, 4, 4]


def test_the_cache_key_tells_models_apart_and_holds_no_secret():
    def key(query="", **options):
        return from_http(f"http://127.0.0.1/score?{query}", **options).cache_key

    assert key("key=a", headers={"Authorization": "a"}) == key("key=b", timeout=1, concurrency=2)
    others = [
        key("model=b"),
        key(headers={"Host": "b"}),
        key(version="2"),
        key(protocol="mlflow"),
        key(lists=True),
    ]
    assert len({key(), *others}) == 6
    assert key(protocol=(str, str)) is None
