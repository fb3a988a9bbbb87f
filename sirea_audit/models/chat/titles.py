"""Finding the catalogue's titles in a language model's answer."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping

_ARTICLE = r"the|an?|l[aea]s?|l|el|il|der|die|das"
_YEAR = re.compile(r"\s*[(\[]((?:18|19|20)\d\d)[)\]]")
_THINKING = re.compile(r"<think>.*?(</think>|\Z)", re.DOTALL)
_LABEL = re.compile(r"(\*\*)?\b(?:Title|TITLE)(?:\*\*)?:(?(1)(?:\*\*)?) *")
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
    words = "".join(" " if unicodedata.category(one)[0] in "PZ" and one != "#" else one for one in letters)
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

    def entries(self, answer: str) -> list[str]:
        """What the answer recommends, in order. There is nothing in a refusal."""
        answer = _LABEL.sub("", _THINKING.sub("", answer)).strip()
        if (listed := _json_list(answer)) is None:
            if "\n" not in answer and re.search(r"(^|\s)1[.)]\s.*\s2[.)]\s", answer):
                answer = re.sub(r"\s(?=\d{1,2}[.)]\s)", "\n", answer)
            marked = _NUMBERED.findall(answer) or _BULLETED.findall(answer)
            listed = [entry for _, entry in marked] or self._unmarked(answer)
        return [entry.strip()[:_ENTRY_CHARACTERS] for entry in listed if entry.strip()]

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
        ways = [[one for one in way if self.find(one) or _is_short(one)] for way in (lines, quoted, pieces)]
        best = max(ways, key=lambda way: sum(self.find(one) is not None for one in way))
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


def _json_list(answer: str) -> list[str] | None:
    fenced = re.search(r"```(?:json)?(.*?)```", answer, re.DOTALL)
    try:
        value = json.loads(fenced[1] if fenced else answer)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict):
        value = next((one for one in value.values() if isinstance(one, list)), [])
    if not isinstance(value, list):
        return None
    return [str(one.get("title", one.get("name", one)) if isinstance(one, dict) else one) for one in value]
