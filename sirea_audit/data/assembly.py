"""Making training rows, test rows, users and items agree, and recording what that took."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.data.attributes import read_users
from sirea_audit.data.ids import check_overlap, check_spelling
from sirea_audit.data.interactions import PAIR, read_interactions, read_items
from sirea_audit.data.reading.source import first
from sirea_audit.data.splits import random_split
from sirea_audit.data.tables import FileOptions, Table, TableSource
from sirea_audit.errors import InputError


@dataclass
class Ledger:
    """What was read, filtered or assumed, in words and in numbers."""

    notes: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)

    def record(self, key: str, count: int | np.integer[Any], note: str) -> None:
        """Keep a count that is not zero, and say it: `note` names what is counted."""
        if count:
            self.counts[key] = int(count)
            self.notes.append(f"{note}: {count:,}.")


@dataclass
class Assembly:
    """Builds the fields of one `Dataset`."""

    rating_scale: tuple[float, float] | None
    options: FileOptions
    ledger: Ledger = field(default_factory=Ledger)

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
        self, train: TableSource | None, test: TableSource, users: TableSource, items: TableSource | None
    ) -> dict[str, Any]:
        held_out = self._interactions(test, "test")
        if train is None or (isinstance(train, pd.DataFrame) and len(train) == 0):
            return self._fields(Table(held_out.frame.iloc[:0], "train"), held_out, users, items)
        seen = self._interactions(train, "train")
        check_spelling(
            seen.frame["item_id"],
            held_out.frame["item_id"],
            left_name=seen.name,
            right_name=held_out.name,
            kind="item",
        )
        for kind in ("user", "item"):
            if not held_out.frame[f"{kind}_id"].isin(seen.frame[f"{kind}_id"].unique()).any():
                self.ledger.notes.append(f"No {kind} of {held_out.name} occurs in {seen.name}.")
        return self._fields(seen, held_out, users, items)

    def of_whole(
        self,
        interactions: TableSource,
        users: TableSource,
        items: TableSource | None,
        test_share: float,
        seed: int,
    ) -> dict[str, Any]:
        whole = self._interactions(interactions, "interactions")
        frame = self._one_row_a_pair(whole, "repeated_pairs")
        train, test = random_split(frame, test_share=test_share, seed=seed)
        self.ledger.notes.append(f"{test_share:.0%} of the rows are held out at random, with seed {seed}.")
        return self._fields(Table(train, whole.name), Table(test, whole.name), users, items)

    def _interactions(self, source: TableSource, what: str) -> Table:
        options: FileOptions = {**self.options, "missing_values": None}
        table = read_interactions(source, what=what, rating_scale=self.rating_scale, **options)
        self.ledger.notes += table.notes
        return table

    def _fields(
        self, train: Table, test: Table, users: TableSource, items: TableSource | None
    ) -> dict[str, Any]:
        people = self._users(users, train, test)
        return {
            "train": train.frame,
            "test": self._unseen(self._one_row_a_pair(test, "repeated_test_pairs"), train, test.name),
            "users": people,
            "items": None if items is None else self._items(items, train, test),
            "rating_scale": self.rating_scale,
            "notes": tuple(dict.fromkeys(self.ledger.notes)),
            "counts": self.ledger.counts,
            "checked": True,
        }

    def _one_row_a_pair(self, table: Table, key: str) -> pd.DataFrame:
        """The latest row of each pair. Rows that disagree, with no time to order them, are an error."""
        frame, pair = table.frame, _pair_codes(table.frame)
        if not pd.Series(pair).duplicated().any():
            return frame
        order = [*PAIR, *frame.columns.intersection(["timestamp"])]
        verdict = [*order, *frame.columns.intersection(["rating", "liked"])]
        if (row := first((frame.duplicated(order) & ~frame.duplicated(verdict)).to_numpy())) is not None:
            user, item = frame[PAIR].iloc[row]
            raise InputError(
                f"{table.where(row)}: user {user!r} and item {item!r} are also at "
                f"{table.where(int((pair == pair[row]).argmax()))}, with another rating. "
                "Keep one row a pair, or add timestamps that say which is the latest."
            )
        by_time = frame.sort_values("timestamp", kind="stable") if "timestamp" in frame else frame
        latest = by_time.drop_duplicates(PAIR, keep="last").sort_index().reset_index(drop=True)
        note = f"Rows of {table.name} left out because a later one repeats their user and item"
        self.ledger.record(key, len(frame) - len(latest), note)
        return latest

    def _unseen(self, test: pd.DataFrame, train: Table, test_name: str) -> pd.DataFrame:
        codes = _pair_codes(pd.concat([test[PAIR], train.frame[PAIR]]))
        held_out, seen = pd.Series(codes[: len(test)]), pd.Series(codes[len(test) :])
        note = f"Rows of {train.name} that repeat a user and item, all kept"
        self.ledger.record("repeated_train_pairs", seen.duplicated().sum(), note)
        leaked = held_out.isin(seen).to_numpy()
        if leaked.all():
            raise InputError(
                f"every pair in {test_name} is also in {train.name}, so nothing is held out. "
                "Give the training part alone as `train`."
            )
        note = f"Of {len(test):,} pairs in {test_name}, left out because they are also in {train.name}"
        self.ledger.record("test_pairs_in_train", leaked.sum(), note)
        return test[~leaked].reset_index(drop=True)

    def _users(self, source: TableSource, train: Table, test: Table) -> pd.DataFrame:
        table = read_users(source, **self.options)
        self.ledger.notes += table.notes
        self.ledger.counts |= table.counts
        users, active = table.frame, []
        for part in (test, train):
            if len(ids := part.frame["user_id"].unique()):
                check_overlap(ids, users["user_id"], left_name=part.name, right_name=table.name)
                active += ids.tolist()
        absent = sorted(set(active) - set(users["user_id"]))
        note = f"Users with interactions but no row in {table.name}, and so no attributes"
        self.ledger.record("users_without_attributes", len(absent), note)
        if absent:
            ids_column = pd.Series([*users["user_id"], *absent], dtype=object)
            users = users.reindex(ids_column.index).assign(user_id=ids_column)
        for column in users.columns.drop("user_id"):
            note = f"Users with no {column}, of {len(users):,}"
            self.ledger.record(f"missing_{column}", users[column].isna().sum(), note)
        return users[["user_id", *users.columns.drop("user_id")]]

    def _items(self, source: TableSource, train: Table, test: Table) -> pd.DataFrame:
        table = read_items(source, **self.options)
        self.ledger.notes += table.notes
        used = {*train.frame["item_id"].unique(), *test.frame["item_id"].unique()}
        check_overlap(used, table.frame["item_id"], left_name=test.name, right_name=table.name, kind="item")
        return table.frame


def _pair_codes(frame: pd.DataFrame) -> IntArray:
    users, (items, distinct) = pd.factorize(frame["user_id"])[0], pd.factorize(frame["item_id"])
    return np.asarray(users.astype(np.int64) * len(distinct) + items)
