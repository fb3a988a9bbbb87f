"""The categories of the items. An item may have several, or none."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import chain
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.source import spell
from sirea_audit.data.spellings import usual_spellings
from sirea_audit.errors import InputError, examples
from sirea_audit.metrics.agreement import outside_codes

Matrix: TypeAlias = "sparse.csr_array[np.float64]"

SEPARATOR = "|"
MOST_CATEGORIES = 10_000
_LETTER = r"[^\W\d_]"
_JOINT = r"[ _./'’\u2010-\u2015-]+"
#: What stands between two words, or between a word and a number, and a full stop after a word.
_JOINTS = re.compile(rf"(?<={_LETTER})({_JOINT}(?=[^\W_])|\.$)|(?<=\d){_JOINT}(?={_LETTER})")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


@dataclass(frozen=True, eq=False)
class Categories:
    """`matrix` has a row an item of the catalogue, and a 1 for each of `names` that the item carries."""

    column: str
    names: tuple[str, ...]
    matrix: Matrix
    #: The same for items that nobody has interacted with, which a model's own lists may hold.
    _outside_codes: IntArray
    _outside: Matrix
    #: Whether the items table has no row for some item, which may then be in any category.
    lacks_items: bool = False

    @classmethod
    def of(
        cls,
        items: pd.DataFrame | None,
        column: str,
        catalogue: "pd.Index[str]",
        *,
        argument: str = "item_groups",
        most: int | None = MOST_CATEGORIES,
    ) -> "Categories":
        """Read a column whose cells are one name, `a|b`, or a list. `argument` is the one that named it."""
        columns = [] if items is None else [str(name) for name in items.columns.drop("item_id")]
        alike = [name for name in columns if plain_name(name) == plain_name(str(column))]
        if len(alike) == 1:
            column = alike[0]
        if items is None or column not in columns:
            raise InputError(
                f"{argument} is {column!r}, but the data's items have "
                f"{examples(columns, 12) or 'no columns'}. Name one of those, or give the data set an items "
                "table with that column."
            )
        cells = items.set_index("item_id")[column]
        outside = cells.index.difference(catalogue)
        lacks_items = len(cells) - len(outside) < len(catalogue)
        cells = cells.reindex(catalogue.append(outside))
        try:
            cell_of_item, distinct = pd.factorize(cells.to_numpy(dtype=object), use_na_sentinel=False)
        except TypeError:  # Lists cannot be hashed.
            cell_of_item = np.arange(len(cells))
            distinct = cells.to_numpy(dtype=object)
        names_by_cell = [names_in(cell) for cell in distinct]
        uses = Counter[str]()
        for cell_names, items_with_cell in zip(names_by_cell, np.bincount(cell_of_item), strict=True):
            uses.update(dict.fromkeys(cell_names, items_with_cell))
        usual = usual_spellings(uses, _plain)
        names = sorted(set(usual.values()), key=_natural_order)
        if most is not None and len(names) > most:
            raise InputError(
                f"the items' {column!r} has {len(names):,} categories, and the limit is "
                f"{most:,}. Merge its values, or choose another column."
            )
        position = {name: at for at, name in enumerate(names)}
        codes = [sorted({position[usual[name]] for name in cell_names}) for cell_names in names_by_cell]
        flat = np.fromiter(chain.from_iterable(codes), dtype=np.int32)
        starts = np.cumsum([0, *map(len, codes)])
        rows = sparse.csr_array((np.ones(len(flat)), flat, starts), shape=(len(codes), len(names)))
        rows = rows[cell_of_item]
        inside, beyond = rows[: len(catalogue)], rows[len(catalogue) :]
        return cls(column, tuple(names), inside, outside_codes(outside), beyond, lacks_items)

    def widened(self, item: IntArray) -> tuple["Categories", IntArray]:
        """Categories with a row for the items outside the catalogue too, and these items' rows in them."""
        if not (item < 0).any():
            return self, item
        codes, first = np.unique(self._outside_codes, return_index=True)
        position = pd.Index(codes).get_indexer(pd.Index(item))
        blank = sparse.csr_array((1, len(self.names)))
        matrix = sparse.csr_array(sparse.vstack([self.matrix, blank, self._outside[first]]))
        lacks_items = self.lacks_items or bool(np.any((item < 0) & (position < 0)))
        rows = np.where(item < 0, self.matrix.shape[0] + 1 + position, item)
        return replace(self, matrix=matrix, lacks_items=lacks_items), rows

    @property
    def sizes(self) -> IntArray:
        """How many items carry each category."""
        return np.bincount(self.matrix.indices, minlength=len(self.names))

    @property
    def labelled(self) -> BoolArray:
        """Which items have a category."""
        return np.diff(self.matrix.indptr) > 0

    @property
    def joined(self) -> list[str]:
        """Names that seem to be several, as in "Action, Comedy": their parts recur in other names.

        A space or a slash also occurs within one name, as in "Science Fiction". It counts only if some part
        is a category by itself, and a third of all the names are like that.
        """
        whole = set(map(_plain, self.names))
        spaced = [
            name for name, parts in _recurring_parts(self.names, r"[\s/+&,;]+").items() if parts & whole
        ]
        if len(spaced) < max(2, len(self.names) / 3):
            spaced = []
        return list(dict.fromkeys([*_recurring_parts(self.names, "[,;]"), *spaced]))

    def shares(self, user: IntArray, item: IntArray, places: FloatArray | IntArray) -> Matrix:
        """For each user, the fraction of their `places` that carries each category."""
        shape = len(places), self.matrix.shape[0]
        counts = sparse.csr_array((np.ones(len(user)), (user, item)), shape=shape) @ self.matrix
        counts.data /= np.repeat(places, np.diff(counts.indptr))
        return sparse.csr_array(counts)

    def select(self, only: str | Collection[str] | None, *, argument: str = "only") -> IntArray:
        """The positions of the named categories, or of all."""
        if only is None:
            return np.arange(len(self.names))
        wanted = [only] if isinstance(only, str) else only
        if not isinstance(wanted, Collection) or len(wanted) == 0:
            raise InputError(
                f"only is {only!r}, so no category would be checked. Name some of "
                f"{examples(self.names, 12)}, or leave it out."
            )
        position = {_plain(name): at for at, name in enumerate(self.names)}
        for name in wanted:
            if _plain(spell(name)) not in position:
                close = get_close_matches(spell(name), self.names) or self.names
                raise InputError(
                    f"{argument} names {name!r}, which no item has as its {self.column!r}. "
                    f"Use {examples(close, 12) or 'a column that has categories'}."
                )
        return np.unique([position[_plain(spell(name))] for name in wanted])


def names_in(cell: object) -> list[str]:
    """The categories of one cell."""
    if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        return [name for part in cell for name in names_in(part)]
    if cell is None or cell is pd.NA or cell != cell:
        return []
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        # A list as pandas or JSON writes it, or as NumPy does, with no commas.
        quoted = [first or second for first, second in _QUOTED.findall(cell)]
        return names_in(quoted or cell[1:-1].split(","))
    return [part.strip() for part in spell(cell).split(SEPARATOR) if part.strip()]


def _plain(name: str) -> str:
    """What `Sci-Fi`, `sci fi` and `SciFi` have in common. `1-10`, `C++` and `A-` keep their marks."""
    text = unicodedata.normalize("NFKC", name).casefold().replace("&", " and ")
    return _JOINTS.sub("", " ".join(text.split()))


def _recurring_parts(names: Collection[str], separator: str) -> dict[str, set[str]]:
    """The parts of each name that has several, all of which are also in other names."""
    parts = {name: {_plain(part) for part in re.split(separator, name)} for name in names}
    uses = Counter(chain.from_iterable(parts.values()))
    return {
        name: parts[name]
        for name in names
        if len(parts[name]) > 1 and all(uses[part] > 1 for part in parts[name])
    }


def _natural_order(name: str) -> tuple[int, int, str]:
    return (0, int(name), name) if name.isdecimal() else (1, 0, name)
