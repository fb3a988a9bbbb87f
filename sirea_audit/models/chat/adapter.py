"""A language model that is asked, for each user, for a list of titles."""

import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import httpx
import numpy as np
import pandas as pd

from sirea_audit.data.tables import as_dataframe
from sirea_audit.errors import InputError, examples
from sirea_audit.models.chat.titles import Titles
from sirea_audit.models.http.client import Certificate, Server
from sirea_audit.models.http.protocols import to_json
from sirea_audit.models.protocol import INVENTED, Recommends, ranked_lists
from sirea_audit.runtime.cache import content_key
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


@dataclass(frozen=True, eq=False)
class _Chat:
    server: Server
    model: str
    prompts: Mapping[str, Prompt]
    options: Mapping[str, object] = field(repr=False)
    title_of: Mapping[str, str] = field(repr=False)
    titles: Titles = field(repr=False)
    version: str | None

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
        return content_key(
            "chat", self.server.route, self.model, templates, self.options, catalogue, self.version
        )

    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        bodies = [self._request(user, k) for user in users.to_dict("records")]
        return ranked_lists(users["user_id"], [self._items(one)[:k] for one in self.server.post(bodies, k)])

    def _plain(self, name: object, value: Any) -> object:
        if isinstance(value, list | tuple | np.ndarray):
            return [self.title_of.get(one, one) for one in value] if name == "history" else list(value)
        if pd.isna(value):
            return None
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _request(self, row: Mapping[Any, Any], k: int) -> bytes:
        user = {str(name): self._plain(name, value) for name, value in row.items()} | {"k": k}
        messages = [{"role": role, "content": _filled(prompt, user)} for role, prompt in self.prompts.items()]
        body = {"model": self.model, "messages": messages, "temperature": 0, **self.options}
        return to_json({name: value for name, value in body.items() if value is not None})

    def _items(self, answer: Any) -> list[str]:
        """An invented title keeps its rank, as it would on the user's screen. A refusal has no items."""
        __tracebackhide__ = True
        try:
            choice = answer["choices"][0]
            text, ended = choice["message"].get("content") or "", choice.get("finish_reason")
            text = text if isinstance(text, str) else "".join(part.get("text", "") for part in text)
        except (LookupError, TypeError, AttributeError):
            raise InputError(
                f"{self.server.shown} did not answer with a chat completion. Give the base address of an "
                "OpenAI-compatible server, which usually ends in /v1."
            ) from None
        if choice["message"].get("refusal") or ended == "content_filter":
            return []
        entries = self.titles.entries(self.server.without_secrets(text))
        if ended == "length" and entries and text.endswith(entries[-1]):
            entries.pop()  # Half a title may be the whole of another.
        return list(dict.fromkeys(self.titles.find(entry) or INVENTED + entry[:80] for entry in entries))


def _filled(prompt: Prompt, user: Mapping[str, object]) -> str:
    if callable(prompt):
        if not isinstance(text := prompt(user), str):
            raise InputError(f"the prompt's function returned a {type(text).__name__}. Return the text.")
        return text
    if absent := [name for name in _fields(prompt) if name not in user]:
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
        options: More fields of the request, such as `max_tokens`. `temperature` is 0 unless it is given,
            and a field set to `None` is left out.
        token_variable: The environment variable that holds the API key.
        headers: More headers for each request.
        cert: A client certificate: one PEM file, or a certificate and its key.
        verify: The PEM file of the authority that signed the server's certificate, if it is a private one.
        concurrency: The most requests in flight.
        timeout: Seconds for one attempt.
        retries: Further attempts after a time-out, a lost connection or a status that means "try again".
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
    for one in prompts.values():
        if not (callable(one) or isinstance(one, str)):
            raise InputError(f"a prompt is a {type(one).__name__}. Pass a template, or a function of a user.")
    if not any(callable(one) or set(_fields(one)) - {"k"} for one in prompts.values()):
        raise InputError("the prompt says nothing of the user. Name their columns in it, as in {gender}.")
    if fixed := {"model", "messages", "stream"} & set(options or {}):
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
