"""A model server behind the model protocol."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError, examples
from sirea_audit.models.features import Features, select_features
from sirea_audit.models.http.client import Certificate, Server
from sirea_audit.models.http.protocols import Wire, to_json, wire_of
from sirea_audit.models.http.replies import Reply, ServerFault
from sirea_audit.models.protocol import Recommends, ScoresPairs, ranked_lists
from sirea_audit.runtime.cache import content_key
from sirea_audit.runtime.files import PathLike

#: What a server answers to a request whose form it cannot use. It may also answer for the wrong rows.
_NOT_UNDERSTOOD = (200, 400, 422, 500)
_LABELS = "If it serves class labels, as a classifier does by default, have it serve predict_proba."


@dataclass
class _Endpoint:
    server: Server
    wire: Wire
    features: Features | None
    #: The names and positions that lead to one value of a row's entry.
    output: tuple[str | int, ...]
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
        try:
            entries = self._post(table, k)
        except ServerFault as fault:
            if fault.status not in _NOT_UNDERSTOOD or not self._change_form(table, k):
                raise
            entries = self._post(table, k)
        return [self._chosen(entry) for entry in entries]

    def _change_form(self, table: pd.DataFrame, k: int | None) -> bool:
        """Go over to the protocol's other form of request, if the server answers two rows of it."""
        if self.wire.other_request is None:
            return False
        wire = replace(self.wire, request=self.wire.other_request, other_request=None)
        try:
            replace(self, wire=wire, batch_size=2)._post(table.iloc[[0, 0]], k)
        except ServerFault:
            return False
        self.wire = wire
        return True

    def _post(self, table: pd.DataFrame, k: int | None) -> list[Any]:
        __tracebackhide__ = True
        batches = [table.iloc[at : at + self.batch_size] for at in range(0, len(table), self.batch_size)]
        bodies = [to_json(self.wire.request(batch, k)) for batch in batches]
        answers = self.server.post(bodies, min(self.batch_size, len(table)) * (k or 1), Reply.answer)
        return [
            entry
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
            raise ServerFault(
                f"{self.server.shown} must answer {self.wire.expected} with one entry for each of the "
                f"{rows:,} {'pairs' if k is None else 'users'} sent, and gave {got}. Check protocol=, or "
                "correct the server.",
                status=200,
            )
        return entries

    def _chosen(self, entry: Any) -> Any:
        """The value that `output` leads to. The only output, or the only wide one, needs no name."""
        __tracebackhide__ = True
        for step in self.output:
            if isinstance(entry, dict) and str(step) in entry:
                entry = entry[str(step)]
                continue
            if isinstance(entry, dict):
                tables = [value for value in entry.values() if isinstance(value, list)]
                if isinstance(step, str) or len(tables) != 1:
                    raise self._unnamed(entry)
                (entry,) = tables
            if isinstance(step, str):
                continue
            if not (isinstance(entry, list) and -len(entry) <= step < len(entry)):
                raise InputError(f"{self.server.shown} gives no column {step}. Correct output=. {_LABELS}")
            entry = entry[step]
        if not isinstance(entry, dict):
            return entry
        if len(entry) != 1:
            raise self._unnamed(entry)
        return next(iter(entry.values()))

    def _unnamed(self, outputs: dict[str, Any]) -> InputError:
        __tracebackhide__ = True
        names = self.server.without_secrets(examples(outputs, 8))
        return InputError(f"{self.server.shown} gives the outputs {names}. Name one with output=.")


class _ScoringEndpoint(_Endpoint):
    def score(self, pairs: pd.DataFrame) -> FloatArray:
        entries = self.ask(pairs, None)
        scores = [entry[0] if isinstance(entry, list) and len(entry) == 1 else entry for entry in entries]
        if any(isinstance(score, list) for score in scores):
            example = (*self.output, 1) if self.output else 1
            raise InputError(
                f"{self.server.shown} gave several values for a pair. Choose one by its position, as in "
                f"output={example!r} for the second class's probability, or pass lists=True for items."
            )
        if not all(score is None or type(score) in (int, float) for score in scores):
            raise InputError(f"{self.server.shown} gave a score that is not a number. {_LABELS}")
        return np.array([math.nan if score is None else score for score in scores], dtype=np.float64)


class _ListEndpoint(_Endpoint):
    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        # A tensor of lists of one item has lost its second dimension.
        lists = [[entry] if k == 1 and not isinstance(entry, list) else entry for entry in self.ask(users, k)]
        if not all(isinstance(items, list) and set(map(type, items)) <= {str, int} for items in lists):
            raise InputError(
                f"{self.server.shown} gave a list that is not an array of item ids. Correct the server."
            )
        return ranked_lists(users["user_id"], (items[:k] for items in lists))


def from_http(
    url: str,
    *,
    protocol: str | tuple[Callable[..., object], Callable[[Any], Any]] | None = None,
    lists: bool = False,
    features: Features | None = None,
    output: str | int | tuple[str, int] | None = None,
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
        output: Where an answer has several values a row, the name or the position of the one to use, or
            both, as in `("probabilities", 1)`.
        token_variable: The environment variable that holds a bearer token.
        headers: More headers for each request. No message quotes their values.
        cert: A client certificate: one PEM file, or a certificate and its key.
        verify: The PEM file of the authority that signed the server's certificate, if it is a private one.
        batch_size: Rows in one request.
        concurrency: The most requests in flight.
        timeout: Seconds for one attempt, from connecting to the answer's last byte.
        retries: Further attempts after a time-out, a lost connection or a server's error. Unless it is 0, a
            rate limit is also waited out.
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
    steps = output if isinstance(output, tuple | list) else [output]
    path = tuple(step for step in steps if step is not None)
    name = next((step for step in path if isinstance(step, str)), None)
    return kind(server, wire_of(protocol, lists=lists, output_name=name), features, path, batch_size, version)
