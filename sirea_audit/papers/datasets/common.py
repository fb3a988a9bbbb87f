"""What the loaders share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from sirea_audit.data.assembly import Ledger
from sirea_audit.data.attributes import POSSIBLE_AGES, clean_users
from sirea_audit.data.dataset import KnowledgeGraph
from sirea_audit.data.tables import ReadOptions, Table, read_table

#: Sign-up forms attract jokes, so their ages are held to a narrower range.
SELF_REPORTED_AGES = (5, 100)


@dataclass(frozen=True)
class Loaded:
    """A data set before it is split."""

    interactions: pd.DataFrame
    users: pd.DataFrame
    items: pd.DataFrame | None
    rating_scale: tuple[float, float]
    graph: KnowledgeGraph | None = None


def find_file(folder: Path, name: str) -> Path | None:
    """The file as published, or compressed."""
    candidates = (folder / f"{name}{suffix}" for suffix in ("", ".gz", ".bz2", ".xz", ".zst", ".zip"))
    return next((path for path in candidates if path.is_file()), None)


def file_in(folder: Path, name: str) -> Path:
    return find_file(folder, name) or folder / name


def published(path: Path, what: str, wanted: Sequence[str], **layout: Unpack[ReadOptions]) -> Table:
    """Only these columns of a file whose layout is known."""
    layout |= {"required": wanted, "numeric": ("rating", "age"), "rest": "ignore"}
    return read_table(path, what=what, **layout)


def profiles(table: Table, ledger: Ledger, *, possible_ages: tuple[int, int] = POSSIBLE_AGES) -> pd.DataFrame:
    """The cleaned users, after counting them as the file has them."""
    frame = table.frame
    ledger.counts["raw_users"] = len(frame)
    ledger.counts["raw_users_without_age"] = int(frame["age"].isna().sum())
    if "gender" in frame:
        frame["gender"] = frame["gender"].map(str.upper, na_action="ignore")
        ledger.counts["raw_users_female"] = int((frame["gender"] == "F").sum())
        ledger.counts["raw_users_male"] = int((frame["gender"] == "M").sum())
        ledger.counts["raw_users_without_gender"] = int(frame["gender"].isna().sum())
    # The reader's notes would only describe the published layout, which is known.
    cleaned = clean_users(replace(table, notes=()), possible_ages=possible_ages)
    ledger.counts |= cleaned.counts
    ledger.notes += [note.replace(table.name, Path(table.name).name, 1) for note in cleaned.notes]
    return cleaned.frame


def count_interactions(frame: pd.DataFrame, ledger: Ledger) -> None:
    ledger.counts["raw_interactions"] = len(frame)
    ledger.counts["raw_active_users"] = frame["user_id"].nunique()
    ledger.counts["raw_items"] = frame["item_id"].nunique()


def without(frame: pd.DataFrame, dropped: pd.Series, ledger: Ledger, key: str, note: str) -> pd.DataFrame:
    """The frame less some rows, which are counted and explained."""
    ledger.record(key, int(dropped.sum()), note)
    return frame[~dropped].reset_index(drop=True)
