"""Last.fm 1K and 360K, as play counts of users and artists. The play logs are never whole in memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from sirea_audit.data.interactions import PAIR
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.options import ReadOptions
from sirea_audit.data.tables import read_batches
from sirea_audit.papers.datasets.common import (
    SELF_REPORTED_AGES,
    Loaded,
    file_in,
    profiles,
    published,
    without,
)

PLAYS_1K = "userid-timestamp-artid-artname-traid-traname.tsv"
PROFILES_1K = "userid-profile.tsv"
PLAYS_360K = "usersha1-artmbid-artname-plays.tsv"
PROFILES_360K = "usersha1-profile.tsv"

MOST_USERS = 4_000
MOST_ARTISTS = 10_000
MOST_ARTISTS_A_USER = 200
FEWEST_LISTENERS = 3
#: With fewer users than this, nearly every artist is rare, and none is dropped for it.
USERS_TO_JUDGE_RARITY = 100
LIKED_ARTISTS = 3

_PROFILE = ("user_id", "gender", "age", "country")


def _layout(header: list[str] | None) -> ReadOptions:
    return {"names": header, "separator": "\t", "quoted": False}


def _profiles(path: Path, notes: Notes, *, has_header: bool) -> pd.DataFrame:
    table = published(path, "users", _PROFILE, **_layout(None if has_header else [*_PROFILE, "registered"]))
    return profiles(table, notes, possible_ages=SELF_REPORTED_AGES)


def _plays(
    path: Path, header: list[str], measure: str, users: pd.Series, notes: Notes
) -> Iterator[pd.DataFrame]:
    """Batches of the chosen users' rows. An artist with no MusicBrainz id goes by name."""
    rows = others = unnamed = 0
    active: set[str] = set()
    wanted: ReadOptions = {
        "required": ["user_id", "mbid", "artist", measure],
        "numeric": ["count"],
        "rest": "ignore",
    }
    for batch in read_batches(path, what="plays", **(wanted | _layout(header))):
        active.update(batch.frame["user_id"].cat.categories)
        frame = batch.frame[batch.frame["user_id"].isin(users)]
        item = frame["mbid"].where(
            frame["mbid"].notna(), frame["artist"].map("name:{}".format, na_action="ignore")
        )
        rows += len(batch.frame)
        others += len(batch.frame) - len(frame)
        unnamed += int(item.isna().sum())
        yield frame.assign(user_id=frame["user_id"].astype(object), item_id=item)[item.notna()]
    notes.counts |= {"raw_interactions": rows, "raw_active_users": len(active)}
    notes.count("rows_of_other_users", others, "Rows left out because their user is not drawn or unknown")
    notes.count("rows_without_artist", unnamed, "Rows left out because they name no artist")


def _totals(plays: pd.DataFrame) -> pd.DataFrame:
    how = {"artist": "first", "count": "sum"} | ({"timestamp": "min"} if "timestamp" in plays else {})
    return plays.groupby(PAIR, sort=False, as_index=False).agg(how)


def _rated(plays: pd.DataFrame, users: pd.DataFrame, notes: Notes) -> Loaded:
    """Ratings and likes come from a user's whole profile, before any artist is filtered out."""
    note = "Pairs left out for having no plays"
    plays = without(plays, ~(plays["count"] > 0), notes, "pairs_without_plays", note)
    counts = plays.groupby("user_id", sort=False)["count"]
    position = counts.rank(method="first", ascending=False)
    quantile = (counts.rank() - 0.5) / counts.transform("size")
    plays = plays.assign(rating=np.floor(5 * quantile) + 1, liked=position <= LIKED_ARTISTS)
    notes.add(
        "An item is an artist. Its rating, 1 to 5, is the fifth of the user's artists that its play count "
        f"falls in, and a user's {LIKED_ARTISTS} most played artists count as liked."
    )
    note = f"Pairs left out for being beyond a user's {MOST_ARTISTS_A_USER} most played artists"
    plays = without(plays, position > MOST_ARTISTS_A_USER, notes, "pairs_beyond_top_artists", note)

    fewest = FEWEST_LISTENERS if plays["user_id"].nunique() >= USERS_TO_JUDGE_RARITY else 1
    listeners = plays["item_id"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    kept = listeners[listeners >= fewest].index[:MOST_ARTISTS]
    note = (
        f"Pairs left out with the {len(listeners) - len(kept):,} artists who have fewer than {fewest} "
        f"listeners or are not among the {MOST_ARTISTS:,} with the most"
    )
    plays = without(plays, ~plays["item_id"].isin(kept), notes, "pairs_of_rare_artists", note)
    artists = plays[["item_id", "artist"]].drop_duplicates("item_id").rename(columns={"artist": "title"})
    return Loaded(plays.drop(columns="artist"), users, artists.reset_index(drop=True), (1, 5))


def load_360k(folder: Path, notes: Notes, seed: int) -> Loaded:
    users = _profiles(file_in(folder, PROFILES_360K), notes, has_header=False)
    unsampled = pd.Series(np.random.default_rng(seed).permutation(len(users)) >= MOST_USERS)
    note = f"Users left out by drawing {MOST_USERS:,} at random with seed {seed}"
    users = without(users, unsampled, notes, "users_not_sampled", note)
    header = ["user_id", "mbid", "artist", "count"]
    rows = pd.concat(_plays(file_in(folder, PLAYS_360K), header, "count", users["user_id"], notes))
    plays = _totals(rows)
    notes.count("rows_merged", len(rows) - len(plays), "Rows added to another of the same user and artist")
    return _rated(plays, users, notes)


def load_1k(folder: Path, notes: Notes, seed: int) -> Loaded:
    users = _profiles(file_in(folder, PROFILES_1K), notes, has_header=True)
    header = ["user_id", "timestamp", "mbid", "artist", "track_mbid", "track"]
    batches = _plays(file_in(folder, PLAYS_1K), header, "timestamp", users["user_id"], notes)
    plays = _totals(pd.concat(_totals(batch.assign(count=1.0)) for batch in batches))
    note = "Plays added to the first play of the same user and artist, which gives the timestamp"
    notes.count("rows_merged", int(plays["count"].sum()) - len(plays), note)
    return _rated(plays, users, notes)
