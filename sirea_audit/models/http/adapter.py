"""A model server behind the model protocol."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError, examples
from sirea_audit.models.features import Features, select_features
from sirea_audit.models.http.client import Certificate, Server
from sirea_audit.models.http.protocols import Wire, to_json, wire_of
from sirea_audit.models.protocol import Recommends, ScoresPairs, ranked_lists
from sirea_audit.runtime.cache import content_key
from sirea_audit.runtime.files import PathLike


@dataclass(frozen=True)
class _Endpoint:
    server: Server
    wire: Wire
    features: Features | None
    output: str | int | None
    batch_size: int
    version: str | None

    @property
    def concurrency(self) -> int:
        return self.server.concurrency

    @property
    def cache_key(self) -> str | None:
        """`None` where the caller's functions shape the request, and no version speaks for them."""
        own_code = self.wire.name is None or callable(self.features)
        if own_code and self.version is None:
            return None
        kinds = type(self).__name__, self.wire.name
        features = None if callable(self.features) else self.features
        return content_key(kinds, self.server.route, features, self.output, self.version)

    def ask(self, rows: pd.DataFrame, k: int | None) -> list[Any]:
        """One answer a row, gathered over as many batches as it takes."""
        table = pd.DataFrame(select_features(rows, self.features))
        if len(table) != len(rows):
            raise InputError(f"features= made {len(table):,} rows of {len(rows):,}. Keep one for each.")
        batches = [table.iloc[at : at + self.batch_size] for at in range(0, len(table), self.batch_size)]
        bodies = [to_json(self.wire.request(batch, k)) for batch in batches]
        answers = self.server.post(bodies, min(self.batch_size, len(rows)) * (k or 1))
        return [
            self._chosen(entry)
            for batch, answer in zip(batches, answers, strict=True)
            for entry in self._entries(answer, len(batch), k)
        ]

    def _entries(self, answer: Any, rows: int, k: int | None) -> list[Any]:
        __tracebackhide__ = True
        try:
            entries = self.wire.predictions(answer, rows)
        except (LookupError, TypeError, ValueError):
            entries = None
        if not isinstance(entries, list) or len(entries) != rows:
            got = f"{len(entries):,} entries" if isinstance(entries, list) else "something else"
            raise InputError(
                f"{self.server.shown} must answer {self.wire.expected} with one entry for each of the "
                f"{rows:,} {'pairs' if k is None else 'users'} sent, and gave {got}. Check protocol=, or "
                "correct the server."
            )
        return entries

    def _chosen(self, entry: Any) -> Any:
        """The output that `output` names, or the only one."""
        __tracebackhide__ = True
        if isinstance(entry, dict):
            if isinstance(self.output, str) and self.output in entry:
                return entry[self.output]
            if len(entry) != 1 or isinstance(self.output, str):
                names = self.server.without_secrets(examples(entry, 8))
                raise InputError(f"{self.server.shown} gives the outputs {names}. Name one with output=.")
            (entry,) = entry.values()
        if isinstance(self.output, int):
            if not (isinstance(entry, list) and -len(entry) <= self.output < len(entry)):
                raise InputError(f"{self.server.shown} gives no column {self.output}. Correct output=.")
            return entry[self.output]
        return entry


class _ScoringEndpoint(_Endpoint):
    def score(self, pairs: pd.DataFrame) -> FloatArray:
        scores = [one[0] if isinstance(one, list) and len(one) == 1 else one for one in self.ask(pairs, None)]
        if any(isinstance(score, list) for score in scores):
            raise InputError(
                f"{self.server.shown} gave several values for a pair. Choose one by its position, as in "
                "output=1 for the second class's probability, or pass lists=True if they are items."
            )
        if not all(score is None or type(score) in (int, float) for score in scores):
            raise InputError(f"{self.server.shown} gave a score that is not a number. Correct the server.")
        return np.array([math.nan if score is None else score for score in scores], dtype=np.float64)


class _ListEndpoint(_Endpoint):
    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        # A tensor of lists of one item has lost its second dimension.
        lists = [[one] if k == 1 and not isinstance(one, list) else one for one in self.ask(users, k)]
        if not all(isinstance(one, list) and all(type(item) in (str, int) for item in one) for one in lists):
            raise InputError(
                f"{self.server.shown} gave a list that is not an array of item ids. Correct the server."
            )
        return ranked_lists(users["user_id"], (one[:k] for one in lists))


def from_http(
    url: str,
    *,
    protocol: str | tuple[Callable[..., object], Callable[[Any], Any]] | None = None,
    lists: bool = False,
    features: Features | None = None,
    output: str | int | None = None,
    token_variable: str | None = None,
    headers: Mapping[str, str] | None = None,
    cert: Certificate | None = None,
    verify: PathLike | None = None,
    batch_size: int = 1_000,
    concurrency: int = 1,
    timeout: float = 30,
    retries: int = 3,
    version: str | None = None,
) -> ScoresPairs | Recommends:
    """A model that scores pairs over HTTP or, with `lists`, gives ranked lists.

    Args:
        url: The address to post to, with its path, such as `/invocations` for MLflow.
        protocol: `"mlflow"`, `"kserve-v1"` (also TensorFlow Serving), `"kserve-v2"`, or two functions: one
            from a DataFrame (and `k`, for lists) to the request's JSON, and one from the answer's JSON to
            an entry a row. The default is sirea-audit's own JSON.
        lists: Send users and get item ids, best first, instead of sending pairs and getting scores.
        features: The columns to send, or a function that builds them. The default is all, with text ids.
        output: Where an answer has several values a row, the name or the position of the one to use.
        token_variable: The environment variable that holds a bearer token.
        headers: More headers for each request. No message quotes their values.
        cert: A client certificate: one PEM file, or a certificate and its key.
        verify: The PEM file of the authority that signed the server's certificate, if it is a private one.
        batch_size: Rows in one request.
        concurrency: The most requests in flight.
        timeout: Seconds for one attempt, from connecting to the answer's last byte.
        retries: Further attempts after a time-out, a lost connection or a status that means "try again".
        version: Names what is deployed, so that its cached answers are kept apart from another's.

    Examples:
        With an MLflow server at `MODEL_URL`:

        >>> from os import environ
        >>> model = from_http(environ["MODEL_URL"], protocol="mlflow", concurrency=4)
        >>> len(model.score(pd.DataFrame({"user_id": "1", "item_id": ["7", "8"], "gender": "F"})))
        2
    """
    __tracebackhide__ = True
    if batch_size < 1:
        raise InputError(f"batch_size is {batch_size}. Give a number above 0.")
    server = Server(url, token_variable, dict(headers or {}), cert, verify, concurrency, timeout, retries)
    kind = _ListEndpoint if lists else _ScoringEndpoint
    return kind(server, wire_of(protocol, lists=lists), features, output, batch_size, version)
