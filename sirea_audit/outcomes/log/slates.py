"""Logs with a row a page: the items that were shown in one cell, with their clicks or beside them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.reading.cell_lists import BRACKETS, find_separator, split_cells
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.keys import Keys, mixed, text_keys
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.nesting import lengths_of, lists_of
from sirea_audit.data.reading.source import (
    HEAD_ROWS,
    Column,
    Where,
    first,
    is_blank,
    is_list,
    is_text,
    matches,
)
from sirea_audit.data.tables import Columns
from sirea_audit.errors import InputError, examples

#: An item and whether it was clicked, as in `N242-0` or `242:1`.
_MARKED = r"^(?P<item>.+)[-:](?P<clicked>[01])$"
#: One list holds the clicks on another if this share of its entries are in the other.
_MOSTLY = 0.9
#: The lists that may give a number for each item.
_PARALLEL = ("position", "score")


@dataclass(frozen=True)
class Slates:
    """`clicked` is the column of the items that were clicked, or `None` if `shown` marks them itself."""

    shown: str
    separator: str | None
    clicked: str | None

    def __str__(self) -> str:
        clicked = "it ends in 1" if self.clicked is None else f"it is in {self.clicked} too"
        return (
            f"each entry of {self.shown} was read as an impression, clicked if {clicked}. Its place in the "
            "list is its position, unless a list gives that."
        )

    @property
    def columns(self) -> list[str]:
        return [self.shown] if self.clicked is None else [self.shown, self.clicked]

    def explode(self, batch: Columns, outcome: str) -> Columns:
        """A row an item, with `item_id`, `position` and the outcome."""
        items, page = _entries(batch, self.shown, self.separator)
        starts = np.searchsorted(page, page)
        values = {"position": np.arange(len(page)) - starts + 1.0}
        for name, column in batch.values.items():
            cells = self._split(batch, name) if name in _PARALLEL else column
            if isinstance(cells, np.ndarray) or not is_list(cells):
                if name not in ("position", *self.columns):
                    values[name] = cells.take(page)
            elif name in _PARALLEL:
                if np.array_equal(lengths_of(cells), np.bincount(page, minlength=len(cells))):
                    values[name] = pc.list_flatten(cells)
                else:
                    batch.notes.warn(f"lists of {name} were left out: they are not as long as {self.shown}.")

        def where(row: int) -> str:
            return batch.where(int(page[row]))

        if self.clicked is None:
            values["item_id"], values[outcome] = _unmarked(items, self.shown, where)
        else:
            is_clicked, is_shown = self.match(batch, items, page)
            values["item_id"], values[outcome] = items, pa.array(is_clicked)
            if not is_shown.all():
                batch.notes.warn(f"entries of {self.clicked} that are not in {self.shown} were left out.")
        return replace(batch, values=values, where=where)

    def _split(self, batch: Columns, name: str) -> Column:
        """A column as lists, if it is text in brackets or has the page's separator."""
        cells = batch.values[name]
        if isinstance(cells, np.ndarray) or not is_text(cells):
            return cells
        separator = find_separator(cells, codes_only=False)
        if separator is None or separator not in (BRACKETS, self.separator):
            return cells
        return split_cells(name, cells, separator, batch.where).get(name, cells)

    def match(self, batch: Columns, items: Column, page: IntArray) -> tuple[BoolArray, BoolArray]:
        """Which of the shown items were clicked, and which of the clicked ones were shown."""
        assert self.clicked is not None
        separator = self.separator
        if separator in (None, BRACKETS) and is_text(batch.values[self.clicked]):
            separator = find_separator(batch.values[self.clicked], codes_only=False) or " "
        shown = _page_keys(items, page)
        clicked = _page_keys(*_entries(batch, self.clicked, separator))
        return np.isin(shown, clicked), np.isin(clicked, shown)


def find_slates(
    head: Columns, items_column: str | None, outcome: str | None, separator: str | None
) -> Slates | None:
    """How the first rows hold their pages, if they do. The log may lack either of the two columns."""
    head = replace(head, values={name: column[:HEAD_ROWS] for name, column in head.values.items()})
    candidates = head.values if items_column is None else {items_column: head.values[items_column]}
    lists = _list_columns(candidates, separator)
    clicked = [outcome] if outcome else [name for name in head.values if "click" in plain_name(name)]
    readings = []
    for shown, mark in lists.items():
        try:
            items, page = _entries(head, shown, mark)
            if outcome in (None, shown) and len(items) and matches(items, _MARKED).mean() >= _MOSTLY:
                readings.append(Slates(shown, mark, None))
            for name in clicked:
                slates = Slates(shown, mark, name)
                if name != shown and _lists_clicks(slates, head, items, page):
                    readings.append(slates)
        except InputError:
            continue  # Such cells are not lists of ids.
    if len(readings) > 1:
        choices = examples(" with ".join(slates.columns) for slates in readings)
        raise InputError(
            f"{head.name}: the impressions could be read from {choices}. Name the items shown with --column "
            "item_id=HEADER (columns=), and the clicked with --outcome (outcome=)."
        )
    return readings[0] if readings else None


def _list_columns(columns: Mapping[str, Column], given: str | None) -> dict[str, str | None]:
    """The columns that hold lists, and the separators of those that are text."""
    separators: dict[str, str | None] = {}
    for name, values in columns.items():
        if isinstance(values, np.ndarray) or name == "user_id":
            continue
        if is_list(values):
            separators[name] = None
        elif is_text(values) and given != "none" and not is_blank(values).all():
            separator = given or find_separator(values, codes_only=False)
            if separator is not None:
                separators[name] = separator
    return separators


def _lists_clicks(slates: Slates, head: Columns, items: Column, page: IntArray) -> bool:
    assert slates.clicked is not None
    entries, _ = _entries(head, slates.clicked, slates.separator or BRACKETS)
    are_flags = matches(entries, "(?i)^([01]|true|false)$").all()
    return not are_flags and bool(slates.match(head, items, page)[1].mean() >= _MOSTLY)


def _entries(batch: Columns, name: str, separator: str | None) -> tuple[Column, IntArray]:
    """The entries of a column's cells as text, and the row of each. A plain value is a list of one."""
    cells = batch.values[name]
    if is_text(cells):
        split = split_cells(name, cells, separator or " ", batch.where)
        if name not in split:
            raise InputError(f"{batch.where(0)}: the entries of {name} are not ids. Give it one id an entry.")
        cells = split[name]
    if not is_list(cells):
        cells = lists_of(cells, np.ones(len(cells), dtype=np.int64))
    # pandas writes 12 as 12.0 in a column that has blanks.
    entries = pc.replace_substring_regex(as_text(pc.list_flatten(cells)), r"^(\d+)\.0$", r"\1")
    row = np.repeat(np.arange(len(cells)), lengths_of(cells))
    is_filled = ~is_blank(entries)
    return entries.filter(is_filled), row[is_filled]


def _page_keys(items: Column, page: IntArray) -> Keys:
    return mixed(text_keys(items) + page.astype(np.uint64))


def _unmarked(entries: Column, name: str, where: Where) -> tuple[Column, Column]:
    """The items, and their marks."""
    if (row := first(~matches(entries, _MARKED))) is not None:
        raise InputError(
            f"{where(row)}: {entries[row].as_py()[:60]!r} in {name} does not end in 0 or 1, unlike the "
            "others. Mark every item, or delete the rows whose clicks are not known."
        )
    parts = pc.extract_regex(entries, _MARKED)
    return parts.field("item"), pc.equal(parts.field("clicked"), "1")
