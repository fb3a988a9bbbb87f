"""The files that other tools write with no header. Any other such file needs `names`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

#: As the last of a file's names, this takes the rest of each line.
REST_OF_LINE = "items"

_PAIRS = "train test interactions"
_FRACTION = r"-?\d*\.\d+([eE][-+]?\d+)?"
_RESPONSE = rf"([01]|{_FRACTION}|nan)"


@dataclass(frozen=True)
class NamedLayout:
    """A kind of file: the tables that it may be, the pattern of each of its lines, and its columns."""

    title: str
    tables: str
    line: str
    names: str
    #: What the lines must show together, where each alone could be of another kind of file.
    confirms: Callable[[Sequence[str]], bool] = lambda lines: True


def _is_adjacency(lines: Sequence[str]) -> bool:
    """Each user has one line. Lines that are all equally short could as well be columns."""
    rows = [line.split() for line in lines]
    lengths = {len(row) for row in rows}
    return len({row[0] for row in rows}) == len(rows) > 1 and (len(lengths) > 1 or min(lengths) > 4)


def _ends_in_scores(lines: Sequence[str]) -> bool:
    """1.0, 2.0 and 3.0 could as well be ranks."""
    return not all(float(line.split()[-1]).is_integer() for line in lines)


SAVETXT = NamedLayout("numpy.savetxt's matrix", "responses", rf"{_RESPONSE}([ \t,]{_RESPONSE})*", "")
_LAYOUTS = (
    # trec_eval orders a run by its scores, whatever its ranks say.
    NamedLayout(
        "a TREC run",
        "recommendations",
        r"\S+\s+Q?0\s+\S+\s+-?\d+\s+\S+\s+\S+",
        "user_id iteration item_id run_rank score run",
    ),
    NamedLayout(
        "TREC qrels", _PAIRS, r"\S+\s+Q?0\s+\S+\s+-?\d\d?(\.0)?", "user_id iteration item_id relevance"
    ),
    NamedLayout(
        "Elliot's lists",
        "recommendations",
        rf"\S+\t\S+\t{_FRACTION}",
        "user_id item_id score",
        _ends_in_scores,
    ),
    NamedLayout(
        "MovieLens's ratings",
        _PAIRS,
        r"\d+(\t|::)\d+\1[0-5](\.[05])?\1\d{9,10}",
        "user_id item_id rating timestamp",
    ),
    NamedLayout(
        "MovieLens 100K's users",
        "users",
        r"\d+\|\d+\|[FM]\|\w+\|\w+",
        "user_id age gender occupation zip_code",
    ),
    NamedLayout(
        "MovieLens 1M's users", "users", r"\d+::[FM]::\d+::\d+::\S+", "user_id gender age occupation zip_code"
    ),
    NamedLayout("MovieLens's films", "items", r"\d+::.+ \(\d{4}\)::.+", "item_id title genres"),
    NamedLayout(
        "LightGCN's adjacency list",
        f"{_PAIRS} recommendations",
        r"\d+( \d+)*",
        f"user_id {REST_OF_LINE}",
        _is_adjacency,
    ),
    SAVETXT,
)


def named_layout(lines: Sequence[str], what: str) -> NamedLayout | None:
    """The layout that all these lines have."""
    for layout in _LAYOUTS:
        if what in layout.tables.split() and all(re.fullmatch(layout.line, line.strip()) for line in lines):
            return layout if layout.confirms(lines) else None
    return None
