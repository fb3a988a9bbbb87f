"""Making training rows, test rows, users and items agree, and recording what that took."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sirea_audit.arrays import BoolArray
from sirea_audit.data.attributes import read_users, with_faults
from sirea_audit.data.ids import check_cells, check_overlap, check_spelling
from sirea_audit.data.interactions import (
    PAIR,
    SPARE,
    one_row_a_pair,
    pair_codes,
    read_interactions,
    read_items,
)
from sirea_audit.data.notes import Notes
from sirea_audit.data.splits import Split
from sirea_audit.data.tables import FileOptions, Table, TableSource
from sirea_audit.errors import InputError
from sirea_audit.metrics.relevance import RELEVANT, is_relevant


@dataclass
class Assembly:
    """Builds the fields of one `Dataset`."""

    rating_scale: tuple[float, float] | None
    options: FileOptions
    notes: Notes = field(default_factory=Notes)
    _: KW_ONLY
    keep_repeats: bool = False
    #: A built-in data set: its `liked` comes from its ratings or plays, and its manual gives its quirks.
    built_in: bool = False
    #: The parts whose ratings the audit is known not to use.
    unrated: Collection[str] = ()
    _people: Table | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.rating_scale is None:
            return
        try:
            low, high = self.rating_scale
            is_valid = bool(np.isfinite([low, high]).all()) and low < high
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError(f"rating_scale is {self.rating_scale!r}. Give (lowest, highest), as in (1, 5).")
        self.rating_scale = (low, high)

    def of_parts(
        self,
        train: TableSource | None,
        test: TableSource | None,
        users: TableSource,
        items: TableSource | None,
    ) -> dict[str, Any]:
        if train is not None and test is None:
            seen = self._interactions(train, "train")
            return self._fields(seen, Table(seen.frame.iloc[:0], Notes("test")), users, items)
        if test is None:
            raise InputError("there are no interactions. Give `test`, `train` or both.")
        held_out = self._interactions(test, "test")
        if train is None or getattr(train, "shape", (None,))[0] == 0:
            return self._fields(Table(held_out.frame.iloc[:0], Notes("train")), held_out, users, items)
        seen = self._interactions(train, "train")
        check_cells({part.name: part.frame["item_id"] for part in (held_out, seen)}, self.options)
        check_spelling((seen.name, seen.frame["item_id"]), (held_out.name, held_out.frame["item_id"]), "item")
        for kind in ("user", "item"):
            if not held_out.frame[f"{kind}_id"].isin(seen.frame[f"{kind}_id"].unique()).any():
                self.notes.warn(f"No {kind} of {held_out.name} occurs in {seen.name}.")
        return self._fields(seen, held_out, users, items)

    def of_whole(
        self, interactions: TableSource, users: TableSource, items: TableSource | None, split: Split
    ) -> dict[str, Any]:
        whole = self._interactions(interactions, "interactions")
        if split.kind == "random" and not self.keep_repeats:
            whole = self._one_row_a_pair(whole, "repeated_pairs")
        elif split.kind != "random" and "timestamp" not in whole.frame:
            if split.kind == "time" or "timestamp" in whole.faults:
                untimed = f"{whole.name}: split='time' needs a timestamp column. Name it in `columns`."
                raise InputError(whole.faults.get("timestamp", untimed))
            self.notes.warn(
                f"{whole.name}: has no timestamps, so each user's last items are the last in the file."
            )
        in_test, note = split.test_rows(whole.frame, keep_repeats=self.keep_repeats)
        self.notes.add(note)
        train = whole.only(~in_test)
        if not self.keep_repeats:
            train = self._one_row_a_pair(train, "repeated_pairs")
        return self._fields(
            replace(train, notes=Notes("the training part")), whole.only(in_test), users, items
        )

    def _interactions(self, source: TableSource, what: str) -> Table:
        options: FileOptions = {**self.options, "missing_values": None}
        spare = (*SPARE, "rating") if what in self.unrated else SPARE
        table = read_interactions(source, what=what, rating_scale=self.rating_scale, spare=spare, **options)
        if not self.built_in:
            self.notes.extend(table.notes)
            return table
        of_likes = {caveat.text for caveat in table.notes.caveats if caveat.hits}
        self.notes.add(*(note for note in table.notes if note not in of_likes))
        return replace(table, frame=table.frame.drop(columns=RELEVANT, errors="ignore"))

    def _fields(
        self, train: Table, test: Table, users: TableSource, items: TableSource | None
    ) -> dict[str, Any]:
        pa.default_memory_pool().release_unused()
        people = self._users(users, train, test)
        held_out = self._unseen(self._one_row_a_pair(test, "repeated_test_pairs").frame, train, test.name)
        note = f"Of {len(held_out):,} test rows, not relevant, so never a hit"
        self.notes.count("test_rows_not_relevant", np.count_nonzero(~is_relevant(held_out)), note)
        return {
            "train": train.frame,
            "test": held_out,
            "users": people,
            "items": None if items is None else self._items(items, train, test),
            "rating_scale": self.rating_scale,
            "keep_repeats": self.keep_repeats,
            "notes": tuple(self.notes),
            "counts": self.notes.counts,
            "caveats": () if self.built_in else tuple(self.notes.caveats),
            "checked": True,
        }

    def _one_row_a_pair(self, table: Table, key: str) -> Table:
        kept = one_row_a_pair(table)
        note = f"Rows of {table.name} left out because another repeats their user and item"
        self.notes.count(key, len(table.frame) - len(kept.frame), note)
        return kept

    def _unseen(self, test: pd.DataFrame, train: Table, test_name: str) -> pd.DataFrame:
        """The test rows less the pairs that were trained on, unless users come back to items."""
        codes = pair_codes(pd.concat([test[PAIR], train.frame[PAIR]], ignore_index=True))
        held_out = codes[: len(test)]
        seen = np.sort(codes[len(test) :])
        note = f"Rows of {train.name} that repeat a user and item, all kept"
        self.notes.count("repeated_train_pairs", np.count_nonzero(seen[1:] == seen[:-1]), note)
        leaked: BoolArray = np.append(seen, -1)[np.searchsorted(seen, held_out)] == held_out
        if self.keep_repeats:
            note = f"Of {len(test):,} pairs in {test_name}, kept although they are also in {train.name}"
            self.notes.count("test_pairs_that_repeat", leaked.sum(), note)
            return test
        if len(leaked) and leaked.all():
            raise InputError(
                f"every pair in {test_name} is also in {train.name}, so nothing is held out. Give the "
                "training part alone as `train` or, if users come back to items, give --keep-repeats "
                "(keep_repeats=True)."
            )
        if leaked.any():
            self.notes.counts["test_pairs_in_train"] = int(leaked.sum())
            self.notes.warn(
                f"Of {len(test):,} pairs in {test_name}, left out because they are also in {train.name}: "
                f"{leaked.sum():,}. If users come back to items, give --keep-repeats (keep_repeats=True)."
            )
        return test[~leaked].reset_index(drop=True)

    def people(self, source: TableSource) -> Table:
        """The users, which are read once."""
        if self._people is None:
            self._people = read_users(source, defer=True, **self.options)
        return self._people

    def _users(self, source: TableSource, train: Table, test: Table) -> pd.DataFrame:
        table = self.people(source)
        self.notes.extend(table.notes)
        users = table.frame
        active = []
        for part in (test, train):
            if len(part.frame):
                ids = part.frame["user_id"].unique()
                check_overlap((part.name, ids), (table.name, users["user_id"]))
                active += ids.tolist()
        absent = sorted(set(active) - set(users["user_id"]))
        note = f"Users with interactions but no row in {table.name}, and so no attributes"
        self.notes.count("users_without_attributes", len(absent), note)
        if absent:
            ids_column = pd.Series([*users["user_id"], *absent], dtype=object)
            users = users.reindex(ids_column.index).assign(user_id=ids_column)
        for column in users.columns.drop("user_id"):
            note = f"Users with no {column}, of {len(users):,}"
            self.notes.count(f"missing_{column}", users[column].isna().sum(), note)
        return with_faults(users[["user_id", *users.columns.drop("user_id")]], table.faults)

    def _items(self, source: TableSource, train: Table, test: Table) -> pd.DataFrame:
        table = read_items(source, **self.options)
        self.notes.extend(table.notes)
        used = {*train.frame["item_id"].unique(), *test.frame["item_id"].unique()}
        check_overlap((test.name, used), (table.name, table.frame["item_id"]), "item")
        return table.frame
