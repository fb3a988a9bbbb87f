"""What reading the data assumed, skipped or found. The report lists it all, and audits warn of some."""

from collections.abc import Collection, Iterable, Iterator
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.data.reading.names import plain_name
from sirea_audit.doubts import Doubt


@dataclass(frozen=True)
class Caveat:
    """A note that changes what a result means. An audit raises its `doubt`, or else shows it as a warning.

    It concerns only audits of the users' `attribute`, or those that count `hits`, if either is set.
    """

    text: str
    _: KW_ONLY
    doubt: Doubt | None = None
    attribute: str | None = None
    hits: bool = False
    #: Whether a word that was read as missing may be one of the attribute's values.
    may_hide_a_value: bool = False
    #: The attribute's rarer spellings, each with the one that it was read as.
    respellings: tuple[tuple[str, str], ...] = ()
    #: The users and items that a column of unknown meaning says no to. An audit may try it as a label.
    rejected: pd.MultiIndex | None = field(default=None, compare=False, repr=False)


class Notes:
    """The remarks on one input, each once, in order. Each starts with the input's `name`, if it has one.

    `caveats` are those that audits must show, and `counts` says how many rows each step touched.
    """

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.caveats: list[Caveat] = []
        self.counts: dict[str, int] = {}
        self._prefix = f"{name}: " if name else ""
        self._remarks: dict[str, None] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._remarks)

    def of_part(self, path: object) -> "Notes":
        """The same notes, for a file of a folder: an error names the file, and a remark the folder."""
        part = copy(self)
        part.name = str(path)
        return part

    def add(self, *remarks: str) -> None:
        self._remarks |= dict.fromkeys(self._prefix + remark for remark in remarks)

    def count(self, key: str, count: int | np.integer[Any], what: str) -> None:
        """Keep a count that is not zero, and say it."""
        if count:
            self.counts[key] = int(count)
            self.add(f"{what}: {count:,}.")

    def warn(self, remark: str, **scope: Any) -> None:
        """`scope` has the further fields of a `Caveat`."""
        self.include([Caveat(self._prefix + remark, **scope)])

    def doubt(self, doubt: Doubt, **scope: Any) -> None:
        self.warn(doubt.message, doubt=replace(doubt, message=self._prefix + doubt.message), **scope)

    def include(self, caveats: Iterable[Caveat]) -> None:
        for caveat in caveats:
            self._remarks.setdefault(caveat.text)
            if caveat not in self.caveats:
                self.caveats.append(caveat)

    def extend(self, *others: "Notes") -> None:
        for other in others:
            self._remarks |= dict.fromkeys(other)
            self.counts |= other.counts
            self.include(other.caveats)


def concerning(
    caveats: Iterable[Caveat], attributes: Collection[str], *, hits: bool = False
) -> tuple[Caveat, ...]:
    """Those that bear on an audit of these attributes, which counts test rows as `hits` or does not."""
    used = {plain_name(name) for name in attributes}
    used |= {name.removesuffix("band") for name in used}
    return tuple(
        caveat
        for caveat in caveats
        if (hits or not caveat.hits) and (caveat.attribute is None or plain_name(caveat.attribute) in used)
    )


def warnings_in(caveats: Iterable[Caveat]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(caveat.text for caveat in caveats if caveat.doubt is None))


def doubts_in(caveats: Iterable[Caveat]) -> tuple[Doubt, ...]:
    return tuple(dict.fromkeys(caveat.doubt for caveat in caveats if caveat.doubt is not None))
