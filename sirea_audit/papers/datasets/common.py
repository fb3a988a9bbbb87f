"""What the loaders share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from sirea_audit.data.attributes import POSSIBLE_AGES, clean_users
from sirea_audit.data.dataset import KnowledgeGraph
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.options import ReadOptions
from sirea_audit.data.tables import Table, read_table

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


def profiles(table: Table, notes: Notes, *, possible_ages: tuple[int, int] = POSSIBLE_AGES) -> pd.DataFrame:
    """The cleaned users, after counting them as the file has them."""
    frame = table.frame
    notes.counts["raw_users"] = len(frame)
    notes.counts["raw_users_without_age"] = int(frame["age"].isna().sum())
    if "gender" in frame:
        frame["gender"] = frame["gender"].map(str.upper, na_action="ignore")
        notes.counts["raw_users_female"] = int((frame["gender"] == "F").sum())
        notes.counts["raw_users_male"] = int((frame["gender"] == "M").sum())
        notes.counts["raw_users_without_gender"] = int(frame["gender"].isna().sum())
    # The reader's notes would only describe the published layout, which is known.
    cleaned = clean_users(replace(table, notes=Notes(Path(table.name).name)), possible_ages=possible_ages)
    notes.extend(cleaned.notes)
    return cleaned.frame


def count_interactions(frame: pd.DataFrame, notes: Notes) -> None:
    notes.counts["raw_interactions"] = len(frame)
    notes.counts["raw_active_users"] = frame["user_id"].nunique()
    notes.counts["raw_items"] = frame["item_id"].nunique()


def without(frame: pd.DataFrame, dropped: pd.Series, notes: Notes, key: str, note: str) -> pd.DataFrame:
    """The frame less some rows, which are counted and explained."""
    notes.count(key, int(dropped.sum()), note)
    return frame[~dropped].reset_index(drop=True)
