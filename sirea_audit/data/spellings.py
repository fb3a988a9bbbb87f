"""Values of an attribute that name one group in two ways."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from itertools import permutations

import pandas as pd

from sirea_audit.data.notes import Notes
from sirea_audit.doubts import Doubt

_GENDERS = dict.fromkeys(("female", "woman", "women"), "f") | dict.fromkeys(("male", "man", "men"), "m")
#: Among more values than this, one that begins another does so by chance.
_FEW = 30


def _folded(value: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", value).casefold().replace("’", "'").split())
    return re.sub(r"(?<=[^\W\d])\.$", "", text)


def usual_spellings(uses: Mapping[str, int], key: Callable[[str], str]) -> dict[str, str]:
    """For each spelling, the most used one that has the same `key`."""
    usual: dict[str, str] = {}
    for spelling in sorted(uses, key=lambda spelling: (-uses[spelling], spelling)):
        usual.setdefault(key(spelling), spelling)
    return {spelling: usual[key(spelling)] for spelling in uses}


def spelling_key(attribute: str, value: str) -> str:
    """Case, spacing, width and a last full stop make no difference; nor, in a gender, `F` for `Female`."""
    folded = _folded(value)
    return _GENDERS.get(folded, folded) if re.search("gender|sex", attribute.lower()) else folded


def other_spellings(values: pd.Series) -> dict[str, str]:
    """For values that are the same word, each rarer spelling and the most common one."""
    uses = {value: count for value, count in values.value_counts().items() if isinstance(value, str)}
    usual = usual_spellings(uses, partial(spelling_key, str(values.name)))
    return {rare: common for rare, common in usual.items() if rare != common}


def doubt_abbreviations(values: pd.Series, notes: Notes) -> None:
    """Note where one value may be short for another, as `N` is for `North`, or `NB` for `non-binary`."""
    distinct = [value for value in values.dropna().unique()[: _FEW + 1] if isinstance(value, str)]
    words = {value: re.findall(r"\w+", _folded(value)) for value in distinct if not re.search(r"\d", value)}
    pairs = [
        f"{short!r} and {long!r}"
        for short, long in permutations(words, 2)
        if len(distinct) <= _FEW and _is_short_for("".join(words[short]), words[long], short < long)
    ]
    if pairs:
        seen = f"{'; '.join(pairs[:3])} are separate groups of {values.name}, and may be one."
        notes.doubt(Doubt("similar_groups", seen, "Spell each group one way."), attribute=str(values.name))


def _is_short_for(short: str, words: list[str], breaks_tie: bool) -> bool:
    long = "".join(words)
    if not short or short == long:
        return bool(short) and breaks_tie and len(short) > 3
    initials = len(words) > 1 and short == "".join(word[0] for word in words)
    return initials or (len(short) <= 3 and len(long) > len(short) + 1 and long.startswith(short))
