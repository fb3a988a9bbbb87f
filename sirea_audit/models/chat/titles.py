"""Finding the catalogue's titles in a language model's answer."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import jiter

_ARTICLE = r"the|an?|l[aea]s?|l|el|il|der|die|das"
_YEAR = re.compile(r"\s*[(\[]((?:18|19|20)\d\d)[)\]]")
_JSON_START = re.compile(r'(?:^|```(?:json)?|: )\s*(?=\[\s*(?:["{\]]|\Z)|\{\s*(?:"|\Z))', re.MULTILINE)
_KEY_OF_ASIDE = re.compile(
    "(?<![a-z])(?:reason|think|thought|analy|expla|"
    "rationale|step|consider|history|liked|seen|watched|avoid|exclu)"
)
_KEY_OF_ANSWER = re.compile("recommend|suggest|answer|final|result")
_LABEL = re.compile(r"(\*\*)?\b(?:Title|TITLE)(?:\*\*)?:(?(1)(?:\*\*)?) *|</?answer>")
_NUMBERED = re.compile(r"^[\s#*]*?(\*\*)?\d{1,3}[.)](?(1)(?:\*\*)?)\s+(.+)$", re.MULTILINE)
_BULLETED = re.compile(r"^( ?)[-*•]\s+(.+)$", re.MULTILINE)
_QUOTED = re.compile(r'\*\*(.+?)\*\*|"(.+?)"|“(.+?)”|\*(.+?)\*')
_COMMENT = re.compile(r"\s+[-–—]\s+|\s*—\s*|\s+by\s+|\s+\((?!\d{4}\))")
#: A longer line with no bullet or number is prose, and so is the rest of a longer entry.
_TITLE_WORDS, _ENTRY_CHARACTERS = 8, 400


def _exact(title: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", title).casefold().split())


def _loose(title: str) -> str:
    """Without accents, punctuation or an article, which MovieLens puts last."""
    text = re.sub(rf"^(.*), ({_ARTICLE})'?\.?$", r"\2 \1", _exact(title)).replace("&", " and ")
    letters = re.sub("[\u0300-\u036f'’]", "", unicodedata.normalize("NFKD", text))
    words = "".join(
        " " if unicodedata.category(mark)[0] in "PZ" and mark != "#" else mark for mark in letters
    )
    return re.sub("^(the|an?) ", "", " ".join(words.split()))


def _year_apart(title: str) -> tuple[str, int | None]:
    year = _YEAR.search(title)
    return (title, None) if year is None else (title[: year.start()], int(year[1]))


class Titles:
    """Spelling may differ, words may not: a near miss is another title. Of equal titles the first counts."""

    def __init__(self, title_of: Mapping[str, str]) -> None:
        self._exact: dict[str, str] = {}
        self._loose: dict[str, list[tuple[str, int | None]]] = {}
        for item, title in title_of.items():
            self._exact.setdefault(_exact(title), item)
            name, year = _year_apart(title)
            self._loose.setdefault(_loose(name), []).append((item, year))
        for item, title in title_of.items():
            name, year = _year_apart(title)
            if both := re.fullmatch(r"(.+?) \((?:a\.k\.a\. )?(.+)\)", name):
                for alias in both.groups():
                    self._loose.setdefault(_loose(alias), []).append((item, year))
        self._loose.pop("", None)

    def find(self, entry: str) -> str | None:
        """The item that one entry of a list names. A year more than one off is a remake."""
        year = _year_apart(entry)[1]
        for reading in _readings(entry):
            name, own_year = _year_apart(reading)
            if (own_year or not year) and (item := self._exact.get(_exact(reading))) is not None:
                return item
            near = [
                (abs(year - made) if year and made else 0, position, item)
                for position, (item, made) in enumerate(self._loose.get(_loose(name), ()))
            ]
            if near and min(near)[0] <= 1:
                return min(near)[2]
        return None

    def entries(self, answer: str, *, cut_short: bool) -> list[str] | None:
        """What the answer recommends, in order: nothing in a refusal, and `None` if the cut took it all."""
        document = _json(answer)
        if document is None:
            answer = _LABEL.sub("", answer).strip()
            listed = self._in_text(answer)
            has_begun = bool(listed)
            if cut_short and listed and answer.endswith(listed[-1]):
                listed.pop()  # Half a title may be the whole of another.
        else:
            listed = self._in_json(document)
            has_begun = True
        if cut_short and has_begun and not listed:
            return None
        return [entry.strip()[:_ENTRY_CHARACTERS] for entry in listed if entry.strip()]

    def _known(self, entries: list[str]) -> int:
        return sum(self.find(entry) is not None for entry in entries)

    def _in_json(self, document: object) -> list[str]:
        """Of several lists, one that is named as the answer, or else the last with the most known titles."""
        lists = [(bool(_KEY_OF_ANSWER.search(key)), _titles(values)) for key, values in _lists(document, "")]
        ranked = sorted(lists, key=lambda named: (self._known(named[1]) > 0, named[0], self._known(named[1])))
        return ranked[-1][1] if ranked else []

    def _in_text(self, answer: str) -> list[str]:
        if "\n" not in answer and re.search(r"(^|\s)1[.)]\s.*\s2[.)]\s", answer):
            answer = re.sub(r"\s(?=\d{1,2}[.)]\s)", "\n", answer)
        marked = _NUMBERED.findall(answer) or _BULLETED.findall(answer)
        return [entry for _, entry in marked] or self._unmarked(answer)

    def _unmarked(self, answer: str) -> list[str]:
        """A title a line, titles in quotation marks, or titles between commas: whichever finds most."""
        lines = [line.strip()[: 10 * _ENTRY_CHARACTERS] for line in answer.splitlines() if line.strip()]
        quoted = ["".join(parts) for line in lines for parts in _QUOTED.findall(line)]
        pieces = [
            piece
            for line in lines
            for piece in re.split(
                r"; |, (?:and )?(?!(?:The|An?)(?: \(|,|$))", re.sub(r"^[^,;]*: (?=.*[,;])|\.$", "", line)
            )
        ]
        ways = [
            [text for text in way if self.find(text) or _is_short(text)] for way in (lines, quoted, pieces)
        ]
        best = max(ways, key=self._known)
        return best if len(best) >= 3 or any(map(self.find, best)) else []


def _is_short(text: str) -> bool:
    return len(text.split()) <= _TITLE_WORDS and not text.endswith((":", ".", "!", "?", "```"))


def _readings(entry: str) -> Iterator[str]:
    """The entry whole, then without what may be a comment on it."""
    yield entry
    if quoted := _QUOTED.match(entry):
        yield "".join(filter(None, quoted.groups()))
    for comment in reversed(list(_COMMENT.finditer(entry))):
        yield entry[: comment.start()]
    if described := re.match(r"(.+): (?:\S+ )*?(?:[a-z]{4,}\S* ?){2}", entry):
        yield described[1]


def _json(answer: str) -> object:
    """The JSON that the answer is, as far as it is complete. JSON within a written list is only a comment."""
    start = _JSON_START.search(answer)
    if start is None or ("```" not in start[0] and _NUMBERED.search(answer[: start.end()] + "?")):
        return None
    try:
        return jiter.from_json(answer[start.end() :].encode(errors="replace"), partial_mode=True)
    except ValueError:
        return None


def _lists(value: object, key: str) -> Iterator[tuple[str, list[Any]]]:
    """The lists in JSON, by their keys, but for those that hold reasoning or what the user has seen."""
    if isinstance(value, list):
        yield key, value
    elif isinstance(value, dict):
        for name, member in value.items():
            if not _is_aside(name.lower()):
                yield from _lists(member, f"{key} {name.lower()}")


def _is_aside(key: str) -> bool:
    """The first telling word counts: "recommendations_with_reasons" is the answer."""
    aside, answer = _KEY_OF_ASIDE.search(key), _KEY_OF_ANSWER.search(key)
    return aside is not None and (answer is None or aside.start() < answer.start())


def _titles(values: list[Any]) -> list[str]:
    """Objects have their titles under one key. An object that was cut short has none."""
    if not (values and isinstance(values[0], dict)):
        return list(map(str, values))
    keys = [key for key, value in values[0].items() if isinstance(value, str) and not _is_aside(key.lower())]
    named = [key for word in ("title", "name") for key in keys if word in key.lower()]
    key = next(iter(named + keys), None)
    return [str(value[key]) for value in values if isinstance(value, dict) and key in value]
