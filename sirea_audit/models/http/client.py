"""Posting JSON to a model server, with bounds on time, size, retries and requests in flight."""

import asyncio
import ipaddress
import math
import os
import re
import ssl
from asyncio import sleep
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import httpx
import tenacity
from anyio.from_thread import start_blocking_portal

from sirea_audit.errors import InputError
from sirea_audit.models.http.replies import RATE_LIMITS, Reply, ServerFault, TransientFault
from sirea_audit.runtime.files import PathLike

Certificate: TypeAlias = PathLike | tuple[PathLike, PathLike]
Answer = TypeVar("Answer")

#: Rate limits are by the minute, so one that lets nothing through for this long will not lift.
RATE_LIMIT_SECONDS = 120
#: An answer may be this long, and `BYTES_A_VALUE` more for each score or rank asked for.
BYTES_AN_ANSWER = 16 * 2**20
BYTES_A_VALUE = 256

_CREDENTIAL = re.compile("auth|cookie|credential|key|password|secret|sig|token", re.IGNORECASE)
_BACK_OFF = tenacity.wait_exponential(multiplier=0.25, max=15)


def _fault_of(state: tenacity.RetryCallState) -> Any:
    return state.outcome and state.outcome.exception()


class _GiveUp:
    """When to stop trying one request. A rate limit uses up time instead of retries.

    That time starts again whenever another request is answered, since this one is then only waiting its turn.
    """

    def __init__(self, retries: int, answers: Sized) -> None:
        self._retries = retries
        self._failures = 0
        self._answers = answers
        self._answered = len(answers)
        self._deadline: float = RATE_LIMIT_SECONDS

    def __call__(self, state: tenacity.RetryCallState) -> bool:
        if _fault_of(state).status not in RATE_LIMITS or self._retries == 0:
            self._failures += 1
            return self._failures > self._retries
        if len(self._answers) > self._answered:
            self._answered = len(self._answers)
            self._deadline = state.idle_for + RATE_LIMIT_SECONDS
        return state.idle_for >= self._deadline


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _is_header_text(text: object) -> bool:
    return isinstance(text, str) and text.isascii() and text.isprintable()


@dataclass(frozen=True)
class Server:
    """The token is read for each call and kept nowhere, and messages never quote the server's text."""

    url: str = field(repr=False)
    token_variable: str | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    cert: Certificate | None
    verify: PathLike | None
    concurrency: int
    timeout: float
    retries: int

    def __post_init__(self) -> None:
        try:
            address = httpx.URL(self.url)
        except (httpx.InvalidURL, TypeError):
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError(
                "the model's address is not a URL. Give one that starts with http:// or https://."
            )
        if self.concurrency < 1 or self.retries < 0 or not 0 < self.timeout < math.inf:
            raise InputError("concurrency and timeout must be above 0, and retries 0 or more. Correct them.")
        if not all(re.fullmatch(r"[\w.-]+", str(name), re.ASCII) for name in self.headers):
            raise InputError("a header's name has a space, a colon or the like. Pass {'X-Name': 'value'}.")
        bad = [name for name in self.headers if not _is_header_text(self.headers[name])]
        if bad:
            raise InputError(f"the value of the header {bad[0]} is not one line of ASCII text. Correct it.")
        if isinstance(self.verify, bool):
            raise InputError(
                "the server's certificate is always checked. Give its authority's file as verify=."
            )
        if self.cert is not None or self.verify is not None:
            if address.scheme != "https":
                raise InputError("cert= and verify= need an https:// address. Correct the address.")
            self._tls()

    @property
    def shown(self) -> str:
        """The address without the parts that can hold a secret."""
        return str(httpx.URL(self.url).copy_with(userinfo=b"", query=None, fragment=None))

    @property
    def route(self) -> list[object]:
        """What chooses the model: the address, and the query and headers that are not credentials."""
        named = [*httpx.URL(self.url).params.multi_items(), *self.headers.items()]
        return [self.shown, sorted(pair for pair in named if not _CREDENTIAL.search(pair[0]))]

    def without_secrets(self, text: str) -> str:
        """The server's text, in case it repeats the token or a header."""
        secrets = [value for name, value in self.headers.items() if _CREDENTIAL.search(name)]
        for secret in [*secrets, os.environ.get(self.token_variable or "", "")]:
            # Servers that need no key are given a word such as "none", which other text may hold.
            word = secret.strip().rpartition(" ")[2]
            if len(word) >= 8:
                text = text.replace(word, "***")
        return text

    def _tls(self) -> ssl.SSLContext:
        try:
            if self.verify is None:
                context = httpx.create_ssl_context()
            else:
                folder = Path(self.verify).is_dir()
                path = os.fspath(self.verify)
                context = ssl.create_default_context(**{"capath" if folder else "cafile": path})  # type: ignore[arg-type]
            if self.cert is not None:
                chain, key = self.cert if isinstance(self.cert, tuple | list) else (self.cert, None)
                context.load_cert_chain(chain, key, password="")
        except OSError as error:
            raise InputError(
                f"cannot load cert={self.cert!r} and verify={self.verify!r}: {error.strerror}. Give the "
                "paths of PEM files, and a key that has no password."
            ) from None
        return context

    def _client(self) -> httpx.AsyncClient:
        # httpx hides only Authorization in a repr, and pytest can show a frame's variables.
        __tracebackhide__ = True
        headers = httpx.Headers({"Content-Type": "application/json", "Accept-Encoding": "gzip"})
        headers.update({name: value.strip() for name, value in self.headers.items()})
        if self.token_variable is not None:
            token = os.environ.get(self.token_variable, "").strip()
            if not (token and _is_header_text(token)):
                # A token passed by mistake for its variable's name must not be quoted.
                named = self.token_variable in os.environ or re.fullmatch(
                    "[A-Z_]+[0-9]?", self.token_variable
                )
                raise InputError(
                    f"the environment variable {self.token_variable if named else 'in token_variable'} "
                    "holds no usable token. Set it."
                )
            headers["Authorization"] = f"Bearer {token}"
        return httpx.AsyncClient(
            headers=headers,
            verify=self._tls() if self.url.lower().startswith("https") else False,
            timeout=None,
            # A proxy would be shown the token and the users, and could not reach this machine anyway.
            trust_env=not is_this_machine(httpx.URL(self.url).host),
            limits=httpx.Limits(max_connections=self.concurrency),
        )

    def _connection_fault(self, error: Exception) -> Exception:
        causes = list(_causes(error))
        untrusted = [cause for cause in causes if isinstance(cause, ssl.SSLCertVerificationError)]
        if untrusted:
            return InputError(
                f"{self.shown} has a certificate that is not trusted ({untrusted[0].verify_message}). Use "
                "the name on the certificate, and give the file of the authority that signed it as verify=."
            )
        tls = [cause.reason for cause in causes if type(cause) is ssl.SSLError]
        if tls and "EOF" not in str(tls[0]):
            return InputError(
                f"{self.shown} refused the TLS connection ({tls[0]}). Check that it speaks https, and give "
                "the client certificate that it asks for as cert=."
            )
        remedy = "Check the address, and that the server is running."
        if self.shown.startswith("https") and not isinstance(error, httpx.ConnectError):
            remedy = "Check the server's log, and whether it asks for a client certificate as cert=."
        return TransientFault(f"could not be reached ({type(error).__name__})", remedy)

    async def _reply(self, client: httpx.AsyncClient, body: bytes, limit: int) -> Reply:
        content = bytearray()
        try:
            # httpx's time-out is for each read, which an answer that trickles in never reaches.
            async with (
                asyncio.timeout(self.timeout),
                client.stream("POST", self.url, content=body) as response,
            ):
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > limit:
                        raise InputError(
                            f"{self.shown} sent more than {limit / 2**20:,.0f} MiB, far more than was asked "
                            "for. Check the address, and have the server return only its predictions."
                        )
        except TimeoutError:
            remedy = "Check the server, raise timeout=, or ask less of it at once."
            raise TransientFault(f"gave no answer within {self.timeout:g} s", remedy) from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise self._connection_fault(error) from None
        return Reply(self.shown, response, bytes(content))

    def _attempts(self, answers: Sized) -> tenacity.AsyncRetrying:
        def fail(state: tenacity.RetryCallState) -> None:
            last = _fault_of(state)
            message = f"{self.shown} {last.fault}; attempts made: {state.attempt_number}. {last.remedy}"
            raise ServerFault(message, last.status)

        return tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(TransientFault),
            wait=lambda state: max(_fault_of(state).pause, _BACK_OFF(state)),
            stop=_GiveUp(self.retries, answers),
            sleep=sleep,
            retry_error_callback=fail,
        )

    async def _post_all(
        self, bodies: Sequence[bytes], limit: int, read: Callable[[Reply], Answer]
    ) -> list[Answer]:
        answers: dict[int, Answer] = {}
        waiting = iter(enumerate(bodies))

        async def work(client: httpx.AsyncClient) -> None:
            for position, body in waiting:
                async for attempt in self._attempts(answers):
                    with attempt:
                        answers[position] = read(await self._reply(client, body, limit))

        async with self._client() as client, asyncio.TaskGroup() as group:
            for _ in range(min(self.concurrency, len(bodies))):
                group.create_task(work(client))
        return [answers[position] for position in range(len(bodies))]

    def post(self, bodies: Sequence[bytes], values: int, read: Callable[[Reply], Answer]) -> list[Answer]:
        """What `read` makes of each reply, in order. Each answer has about `values` values.

        A `TransientFault` is tried again. Any other fault stops every request.
        """
        limit = BYTES_AN_ANSWER + BYTES_A_VALUE * values
        try:
            # The requests have a thread of their own, since a notebook's already runs an event loop.
            with start_blocking_portal() as portal:
                return portal.call(self._post_all, bodies, limit, read)
        except ExceptionGroup as faults:
            first = faults.exceptions[0]
        except InputError as fault:
            first = fault
        # The frames under this one hold the server's text, which pytest would print.
        raise first.with_traceback(None) from None
