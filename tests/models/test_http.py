import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pandas as pd
import pytest

from sirea_audit import InputError, ModelError
from sirea_audit.models import from_http, http
from tests.helpers import rating_test

PAIRS = pd.DataFrame({"user_id": ["007", "8", "9"], "item_id": "i", "age": [30.0, None, 41.5]})


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(http, "time", SimpleNamespace(sleep=taken.append, monotonic=time.monotonic))
    return taken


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
    ("status", "headers", "attempts", "message"),
    [
        (503, {}, 3, "answered 503 Service Unavailable; attempts made: 3"),
        (401, {}, 1, "Check the token"),
        (307, {"Location": "/elsewhere"}, 1, "answered 307"),
        (429, {"Retry-After": 3600}, 1, "a wait of 3600 s"),
    ],
)
def test_retries_are_bounded_and_no_secret_is_quoted(
    serve, pauses, monkeypatch, status, headers, attempts, message
):
    monkeypatch.setenv("MODEL_TOKEN", "made-up-token")
    calls = []
    url = serve(lambda _, request: calls.append(1) or request.send(status, b"bad made-up-token", **headers))
    model = from_http(f"{url}?key=made-up-key", retries=2, token_variable="MODEL_TOKEN")
    with pytest.raises(ModelError, match=f"model 'remote': .*{message}") as error:
        rating_test({"remote": model})
    assert len(calls) == attempts
    assert "made-up" not in f"{error.value} {model!r}"


@pytest.mark.parametrize("trickles", [False, True], ids=["silent", "trickling"])
def test_a_hanging_server_is_an_error_that_names_the_model(serve, trickles):
    over = threading.Event()

    def answer(body, request):
        if trickles:
            request.send(200, **{"Content-Length": 10**6})
        while not over.wait(0.02):
            request.wfile.write(b" " * trickles)

    try:
        with pytest.raises(ModelError, match=r"model 'remote': .* gave no answer within 0\.2 s"):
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
    with pytest.raises(InputError, match="MODEL_TOKEN holds no usable token"):
        from_http(serve(fours), token_variable="MODEL_TOKEN").score(PAIRS)
