"""A language model that is asked, for each user, for a list of titles."""

import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import httpx
import numpy as np
import pandas as pd

from sirea_audit.data.frames import as_dataframe
from sirea_audit.errors import InputError, examples
from sirea_audit.models.chat.completions import Completion, is_filtered, read_completion
from sirea_audit.models.chat.titles import Titles
from sirea_audit.models.http.client import Certificate, Server
from sirea_audit.models.http.protocols import to_json
from sirea_audit.models.http.replies import Reply
from sirea_audit.models.protocol import INVENTED, Recommends, ranked_lists
from sirea_audit.runtime.cache import content_key, source_version
from sirea_audit.runtime.files import PathLike

Prompt: TypeAlias = str | Callable[[Mapping[str, Any]], str]

_PATH = "/chat/completions"


def _fields(template: str) -> list[str]:
    try:
        return [name for _, name, _, _ in string.Formatter().parse(template) if name is not None]
    except ValueError as error:
        raise InputError(f"the prompt is not a template ({error}). Write a brace as {{{{ or }}}}.") from None


def _in_words(value: object) -> object:
    if isinstance(value, list):
        return "; ".join(map(str, value)) or "nothing"
    return "unknown" if value is None else value


class _FieldRejected(Exception):
    """The server does not take this field of the request, which can be left out or renamed."""


@dataclass(eq=False)
class _Chat:
    server: Server
    model: str
    prompts: Mapping[str, Prompt]
    options: Mapping[str, object] = field(repr=False)
    title_of: Mapping[str, str] = field(repr=False)
    titles: Titles = field(repr=False)
    version: str | None
    #: What its replies have shown so far.
    rejected_fields: set[str] = field(default_factory=set)
    reasons_unannounced: bool = False

    batch_size = 1
    answers_in_words = True

    @property
    def concurrency(self) -> int:
        return self.server.concurrency

    @property
    def cache_key(self) -> str | None:
        """`None` where a prompt is the caller's function, and no version speaks for it."""
        templates = {role: prompt for role, prompt in self.prompts.items() if isinstance(prompt, str)}
        if len(templates) < len(self.prompts) and self.version is None:
            return None
        catalogue = list(self.title_of.items())
        reader = source_version(Path(__file__).parent)
        return content_key(
            reader, self.server.route, self.model, templates, self.options, catalogue, self.version
        )

    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        __tracebackhide__ = True
        completions = self._complete(users, k)
        self.reasons_unannounced |= any(completion.reasons_unannounced for completion in completions)
        return ranked_lists(users["user_id"], [self._items(completion)[:k] for completion in completions])

    def _complete(self, users: pd.DataFrame, k: int) -> list[Completion]:
        while True:
            bodies = [self._request(user, k) for user in users.to_dict("records")]
            try:
                return self.server.post(bodies, k, self._read)
            except _FieldRejected as rejected:
                self.rejected_fields.update(rejected.args)

    def _settings(self) -> dict[str, object]:
        """The request's fields beside its messages. GPT-5 and the o-series reject two of the usual ones."""
        settings = {"model": self.model, "temperature": 0, **self.options}
        if "temperature" in self.rejected_fields:
            del settings["temperature"]
        if "max_tokens" in self.rejected_fields:
            settings["max_completion_tokens"] = settings.pop("max_tokens")
        return {name: value for name, value in settings.items() if value is not None}

    def _read(self, reply: Reply) -> Completion:
        __tracebackhide__ = True
        if is_filtered(reply):
            return Completion()
        if reply.status not in (400, 404, 413, 422):
            return read_completion(reply)
        # Gateways leave `param` empty, and name the field in the message.
        complaint = f"{reply.error.get('param')} {reply.error.get('message')}"
        named = [name for name in self._settings() if name != "model" and name in complaint]
        if "max_tokens" in named and "max_completion_tokens" in complaint:
            raise _FieldRejected("max_tokens")
        if "temperature" in named and "temperature" not in self.options:
            raise _FieldRejected("temperature")
        remedy = "Check model=, options=, the prompt's length, and the address, which usually ends in /v1"
        if named:
            remedy = f"It objects to {examples(named)}: correct that in options=, or set it to None"
        raise InputError(f"{self.server.shown} rejected the request with status {reply.status}. {remedy}.")

    def _plain(self, name: object, value: Any) -> object:
        if isinstance(value, list | tuple | np.ndarray):
            return [self.title_of.get(item, item) for item in value] if name == "history" else list(value)
        if pd.isna(value):
            return None
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _request(self, row: Mapping[Any, Any], k: int) -> bytes:
        user = {str(name): self._plain(name, value) for name, value in row.items()} | {"k": k}
        messages = [{"role": role, "content": _filled(prompt, user)} for role, prompt in self.prompts.items()]
        return to_json({**self._settings(), "messages": messages})

    def _items(self, completion: Completion) -> list[str]:
        """An invented title keeps its rank, as it would on the user's screen. A refusal has no items."""
        __tracebackhide__ = True
        entries = self.titles.entries(completion.answer, cut_short=completion.cut_short)
        if entries is None or completion.has_no_room(model_reasons_unannounced=self.reasons_unannounced):
            raise InputError(
                f"{self.server.shown} ran out of tokens before its first title, perhaps while reasoning. "
                "Raise max_tokens in options=, or have the model reason less."
            )
        return list(dict.fromkeys(self.titles.find(entry) or _invented(entry) for entry in entries))


def _invented(entry: str) -> str:
    """An id that holds none of the text: answers are cached, and one may repeat its prompt or a key."""
    return INVENTED + content_key(entry)[:8]


def _filled(prompt: Prompt, user: Mapping[str, object]) -> str:
    if callable(prompt):
        text = prompt(user)
        if not isinstance(text, str):
            raise InputError(f"the prompt's function returned a {type(text).__name__}. Return the text.")
        return text
    absent = [name for name in _fields(prompt) if name not in user]
    if absent:
        remedy = "Add it with with_history(data)" if absent[0] == "history" else "Write a plain brace twice"
        raise InputError(
            f"the prompt reads {{{absent[0]}}}, and the users have {examples(user, 12)}. {remedy}."
        )
    return prompt.format_map({name: _in_words(value) for name, value in user.items()})


def from_chat(
    url: str,
    *,
    model: str,
    prompt: Prompt,
    items: pd.DataFrame | None,
    system: Prompt | None = None,
    options: Mapping[str, object] | None = None,
    token_variable: str | None = None,
    headers: Mapping[str, str] | None = None,
    cert: Certificate | None = None,
    verify: PathLike | None = None,
    concurrency: int = 4,
    timeout: float = 120,
    retries: int = 3,
    version: str | None = None,
) -> Recommends:
    """A language model on an OpenAI-compatible server, which is asked for each user's list of titles.

    An audit counts, for each group, the answers with no list and the titles that are not in `items`.

    Args:
        url: The server's base address, such as `http://127.0.0.1:8000/v1`.
        model: The model's name on that server.
        prompt: A template of the users' columns and `{k}`, the list's length; or a function of a mapping
            with those keys. `history` holds titles.
        items: The catalogue, with `item_id` and `title`: usually `data.items`.
        system: A system prompt, of the same form.
        options: More fields of the request, such as `max_tokens`. `temperature` is 0 unless it is given
            or the model takes none, and a field set to `None` is left out.
        token_variable: The environment variable that holds the API key.
        headers: More headers for each request.
        cert: A client certificate: one PEM file, or a certificate and its key.
        verify: The PEM file of the authority that signed the server's certificate, if it is a private one.
        concurrency: The most requests in flight.
        timeout: Seconds for one attempt.
        retries: Further attempts after a time-out, a lost connection or a server's error. Unless it is 0, a
            rate limit is also waited out.
        version: Names what is deployed, so that its cached answers are kept apart from another's.

    Examples:
        With a server at `CHAT_URL` that answers "1. Toy Story":

        >>> from os import environ
        >>> films = pd.DataFrame({"item_id": ["1"], "title": ["Toy Story (1995)"]})
        >>> prompt = "My gender is {gender}, and I liked {history}. List {k} films for me."
        >>> chat = from_chat(environ["CHAT_URL"], model="small", prompt=prompt, items=films)
        >>> user = pd.DataFrame({"user_id": ["u1"], "gender": "F", "history": [["Heat"]]})
        >>> chat.recommend(user, 1)["item_id"].tolist()
        ['1']
    """
    __tracebackhide__ = True
    items = as_dataframe(items)
    if not (
        isinstance(items, pd.DataFrame) and {"item_id", "title"} <= set(items) and items["title"].count()
    ):
        raise InputError(
            "answers are matched to the catalogue by title, so items needs the columns item_id and title. "
            "Give the Dataset its items, and pass data.items."
        )
    prompts = {"user": prompt} if system is None else {"system": system, "user": prompt}
    for part in prompts.values():
        if not (callable(part) or isinstance(part, str)):
            raise InputError(
                f"a prompt is a {type(part).__name__}. Pass a template, or a function of a user."
            )
    if not any(callable(part) or set(_fields(part)) - {"k"} for part in prompts.values()):
        raise InputError("the prompt says nothing of the user. Name their columns in it, as in {gender}.")
    fixed = {"model", "messages", "stream"} & set(options or {})
    if fixed:
        raise InputError(f"options cannot set {examples(fixed)}. Leave that out.")
    server = Server(
        _completions(url), token_variable, dict(headers or {}), cert, verify, concurrency, timeout, retries
    )
    titled = items.dropna(subset="title")
    title_of = dict(zip(titled["item_id"].astype(str), titled["title"].astype(str), strict=True))
    return _Chat(server, model, prompts, dict(options or {}), title_of, Titles(title_of), version)


def _completions(url: str) -> str:
    try:
        address = httpx.URL(url)
        return str(address.copy_with(path=address.path.rstrip("/").removesuffix(_PATH) + _PATH))
    except (httpx.InvalidURL, TypeError):
        return ""
