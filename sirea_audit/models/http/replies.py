"""A server's reply, the fault that it reports, and whether to try again."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import httpx

from sirea_audit.errors import InputError

#: 529 is Anthropic's "overloaded".
RATE_LIMITS = frozenset({429, 529})
RETRIED = frozenset({408, 500, 502, 503, 504}) | RATE_LIMITS
LONGEST_PAUSE_SECONDS = 120

_REFUSED = "Check the token, the headers and the client certificate."
_REJECTED = "The server could not use the request: check protocol=, the columns and their types, and its log."
_REMEDIES = {
    400: _REJECTED,
    401: _REFUSED,
    403: _REFUSED,
    413: "The request is too large: lower batch_size=, or send less of each user.",
    422: _REJECTED,
    429: "Its rate limit is used up: lower concurrency=, raise the limit, or run the audit later.",
    529: "It is overloaded: run the audit later.",
}


class ServerFault(InputError):
    """A request that failed. `status` is `None` where no whole reply came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class TransientFault(Exception):
    """A fault that another attempt may not meet. `pause` is the seconds that the server asks for."""

    def __init__(self, fault: str, remedy: str, status: int | None = None, pause: float = 0) -> None:
        self.fault = fault
        self.remedy = remedy
        self.status = status
        self.pause = pause


@dataclass(frozen=True, repr=False)
class Reply:
    """No message quotes the content, which may repeat a secret or a user's data."""

    address: str
    response: httpx.Response
    content: bytes

    @cached_property
    def _json(self) -> Any:
        try:
            return json.loads(self.content)
        except (ValueError, RecursionError):
            return None

    @cached_property
    def error(self) -> dict[str, Any]:
        """The content's `error` object, as OpenAI and those who follow it send; empty if there is none."""
        match self._json:
            case {"error": dict(error)} if not self._json.get("choices"):
                return error
            case {"error": str(message), **others} if not others:
                return {"message": message}
        return {}

    @property
    def status(self) -> int:
        """A gateway that has already sent a 200 puts a later fault's status in `error`."""
        if not (self.response.is_success and self.error):
            return self.response.status_code
        code = str(self.error.get("code"))
        if code.isdecimal() and 400 <= int(code) < 600:
            return int(code)
        if self.has_code("rate_limit_exceeded", "rate_limit_error"):
            return 429
        return 400 if self.has_code("invalid_request_error") else 500

    def has_code(self, *codes: str) -> bool:
        return self.error.get("code") in codes or self.error.get("type") in codes

    def answer(self) -> Any:
        """The JSON of a reply that succeeded. Any other raises `ServerFault` or `TransientFault`."""
        status = self.status
        if httpx.codes.is_success(status):
            if self._json is None:
                raise ServerFault(f"{self.address} did not answer in JSON. Check the address.")
            return self._json
        fault = f"answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
        remedy = _REMEDIES.get(status, "Check the address and the server's log.")
        pause = _retry_after(self.response.headers)
        if status == 402 or self.has_code("insufficient_quota"):
            remedy = "The account's quota or credit is used up, so waiting will not help. Add to it."
        elif status in RETRIED and pause > LONGEST_PAUSE_SECONDS:
            remedy = f"It asks for a wait of {pause:.0f} s. Run the audit later."
        elif status in RETRIED:
            raise TransientFault(fault, remedy, status, pause)
        raise ServerFault(f"{self.address} {fault}. {remedy}", status)


def _retry_after(headers: httpx.Headers) -> float:
    """The seconds that the server asks for: in milliseconds, in seconds or as a date. 0 if it names none."""
    for name, seconds_a_unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * seconds_a_unit)
    with suppress(KeyError, ValueError):
        moment = parsedate_to_datetime(headers["retry-after"])
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return 0
