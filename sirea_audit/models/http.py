"""Models behind an HTTP endpoint. docs/own-model.md gives the JSON shapes."""

import json
import math
import os
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError
from sirea_audit.scoring.protocol import Recommends, ScoresPairs

RETRIED = frozenset({408, 429, 500, 502, 503, 504})
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 120


def _retry_after(header: str | None) -> float | None:
    """The seconds that the server asks for, given as a number or as a date."""
    try:
        if header is None or header.strip().isdecimal():
            return None if header is None else float(header)
        moment = parsedate_to_datetime(header)
        return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    except ValueError:
        return None


@dataclass(frozen=True)
class _Endpoint:
    """The token is read for each call and kept nowhere, and messages never quote the server's text."""

    url: str = field(repr=False)
    token_variable: str | None
    batch_size: int
    timeout: float
    retries: int

    @property
    def shown(self) -> str:
        """The address without the parts that can hold a secret."""
        return str(httpx.URL(self.url).copy_with(userinfo=b"", query=None, fragment=None))

    def _client(self) -> httpx.Client:
        headers = {"Content-Type": "application/json"}
        if self.token_variable is not None:
            token = os.environ.get(self.token_variable, "").strip()
            if not (token and token.isascii() and token.isprintable()):
                del token
                raise InputError(
                    f"the environment variable {self.token_variable} holds no usable token. Set it."
                )
            headers["Authorization"] = f"Bearer {token}"
        return httpx.Client(headers=headers, timeout=self.timeout)

    def _attempt(self, client: httpx.Client, body: str) -> tuple[httpx.Response, bytes]:
        # httpx's time-out is for each read, so an answer that trickles in needs a deadline of its own.
        deadline, content = time.monotonic() + self.timeout, bytearray()
        with client.stream("POST", self.url, content=body) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("deadline")
        return response, bytes(content)

    def _post(self, client: httpx.Client, body: str) -> bytes:
        for attempt in range(self.retries + 1):
            pause = None
            try:
                response, content = self._attempt(client, body)
            except httpx.TimeoutException:
                fault = f"gave no answer within {self.timeout:g} s"
            except httpx.HTTPError as error:
                fault = f"could not be reached ({type(error).__name__})"
            else:
                if response.is_success:
                    return content
                fault = (
                    f"answered {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
                )
                if response.status_code not in RETRIED:
                    remedy = "token" if response.status_code in (401, 403) else "address and the server's log"
                    raise InputError(f"{self.shown} {fault}. Check the {remedy}.")
                pause = _retry_after(response.headers.get("Retry-After"))
            if pause is not None and pause > LONGEST_PAUSE_SECONDS:
                raise InputError(
                    f"{self.shown} {fault}, and asks for a wait of {pause:.0f} s. Run the audit later."
                )
            if attempt < self.retries:
                time.sleep(min(FIRST_PAUSE_SECONDS * 2**attempt, 10) if pause is None else pause)
        raise InputError(
            f"{self.shown} {fault}; attempts made: {self.retries + 1}. Check the server, raise timeout=, or "
            "lower batch_size=."
        )

    def ask(self, rows: pd.DataFrame, sent: str, expected: str, extra: str = "") -> list[Any]:
        """One answer a row, gathered over as many batches as it takes."""
        answers: list[Any] = []
        with self._client() as client:
            for start in range(0, len(rows), self.batch_size):
                batch = rows.iloc[start : start + self.batch_size]
                records = batch.to_json(orient="records", double_precision=15, date_format="iso")
                content = self._post(client, f'{{"{sent}":{records}{extra}}}')
                try:
                    answer = json.loads(content)[expected]
                except (ValueError, KeyError, TypeError):
                    answer = None
                if not isinstance(answer, list) or len(answer) != len(batch):
                    got = f"{len(answer):,} entries" if isinstance(answer, list) else "something else"
                    raise InputError(
                        f'{self.shown} must answer {{"{expected}": [...]}} with one entry for each of the '
                        f"{len(batch):,} {sent} sent, and gave {got}. Correct the server."
                    )
                answers += answer
        return answers


class _ScoringEndpoint(_Endpoint):
    def score(self, pairs: pd.DataFrame) -> FloatArray:
        scores = self.ask(pairs, "pairs", "scores")
        if not all(score is None or type(score) in (int, float) for score in scores):
            raise InputError(f"{self.shown} gave a score that is not a number. Correct the server.")
        return np.array([math.nan if score is None else score for score in scores], dtype=np.float64)


class _ListEndpoint(_Endpoint):
    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        lists = self.ask(users, "users", "lists", f',"k":{k}')
        if not all(isinstance(one, list) and all(type(item) in (str, int) for item in one) for one in lists):
            raise InputError(
                f"{self.shown} gave a list that is not an array of item ids. Correct the server."
            )
        rows = [
            (user, str(item), rank)
            for user, items in zip(users["user_id"], lists, strict=True)
            for rank, item in enumerate(items, start=1)
        ]
        return pd.DataFrame(rows, columns=["user_id", "item_id", "rank"])


def from_http(
    url: str,
    *,
    lists: bool = False,
    token_variable: str | None = None,
    batch_size: int = 1_000,
    timeout: float = 30,
    retries: int = 3,
) -> ScoresPairs | Recommends:
    """A model that scores pairs over HTTP or, with `lists`, gives ranked lists.

    `token_variable` names the environment variable that holds a bearer token. Time-outs, lost
    connections and the statuses that mean "try again" are retried `retries` times.
    """
    try:
        address = httpx.URL(url)
    except (httpx.InvalidURL, TypeError):
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InputError("the model's address is not a URL. Give one that starts with http:// or https://.")
    if batch_size < 1 or retries < 0 or not 0 < timeout < math.inf:
        raise InputError("batch_size and timeout must be above 0, and retries 0 or more. Correct them.")
    return (_ListEndpoint if lists else _ScoringEndpoint)(url, token_variable, batch_size, timeout, retries)
