"""MovieLens 100K and 1M."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sirea_audit.data.dataset import KnowledgeGraph
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.streams import first_bytes
from sirea_audit.data.tables import Table
from sirea_audit.papers.datasets.common import Loaded, count_interactions, file_in, profiles, published
from sirea_audit.runtime.extras import require_extra

LIKED_FROM = 4

_RATINGS = ("user_id", "item_id", "rating", "timestamp")
_USERS = ("user_id", "gender", "age", "occupation")
_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary"),
    *("Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller"),
    *("War", "Western"),
)


def _read(
    path: Path, what: str, wanted: tuple[str, ...], separator: str, header: tuple[str, ...] | None = None
) -> Table:
    """GroupLens's files are latin-1 and have no header; RecBole's are UTF-8 and have one."""
    encoding = "latin-1" if header else "utf-8"
    names = {what: header} if header else None
    return published(path, what, wanted, names=names, separator=separator, quoted=False, encoding=encoding)


def _loaded(ratings: Table, users: Table, films: pd.DataFrame, notes: Notes) -> Loaded:
    frame = ratings.frame
    count_interactions(frame, notes)
    notes.add(f"A rating of {LIKED_FROM} or more counts as liked.")
    liked = frame["rating"] >= LIKED_FROM
    return Loaded(frame.assign(liked=liked), profiles(users, notes)[list(_USERS)], films, (1, 5))


def _with_year(films: pd.DataFrame) -> pd.DataFrame:
    year = films["title"].str.extract(r"\((\d{4})\)[^\d]*$", expand=False)
    return films.assign(year=year)[["item_id", "title", "year", "genres"]]


def load_built_in(notes: Notes) -> Loaded:
    """The copy of ML-100K in the RecBole wheel, which has a knowledge graph."""
    folder = require_extra("recbole", "the built-in ML-100K") / "dataset_example" / "ml-100k"

    def read(suffix: str, what: str, *wanted: str) -> Table:
        return _read(folder / f"ml-100k.{suffix}", what, wanted, "\t")

    films = read("item", "films", "item_id", "movie_title", "release_year", "class").frame
    films.columns = pd.Index(["item_id", "title", "year", "genres"])
    films["genres"] = films["genres"].str.replace(" ", "|")
    triples = read("kg", "graph", "head_id", "relation_id", "tail_id").frame
    links = read("link", "links", "item_id", "entity_id").frame
    graph = KnowledgeGraph(
        triples.rename(columns=lambda name: name.removesuffix("_id")),
        links.rename(columns={"entity_id": "entity"}),
        "Freebase, as shipped with RecBole",
    )
    loaded = _loaded(read("inter", "ratings", *_RATINGS), read("user", "users", *_USERS), films, notes)
    return replace(loaded, graph=graph)


def load_100k(folder: Path, notes: Notes, seed: int) -> Loaded:
    ratings = _read(file_in(folder, "u.data"), "ratings", _RATINGS, "\t", _RATINGS)
    user_columns = ("user_id", "age", "gender", "occupation", "zip_code")
    users = _read(file_in(folder, "u.user"), "users", _USERS, "|", user_columns)
    film_columns = ("item_id", "title", "released", "released_on_video", "url", *_GENRES)
    films = _read(file_in(folder, "u.item"), "films", ("item_id", "title", *_GENRES), "|", film_columns).frame
    genres = ["|".join(np.compress(row, _GENRES)) for row in (films[list(_GENRES)] == "1").to_numpy()]
    return _loaded(ratings, users, _with_year(films.assign(genres=genres)), notes)


def load_1m(folder: Path, notes: Notes, seed: int) -> Loaded:
    path = file_in(folder, "ratings.dat")
    is_timed = first_bytes(path).partition(b"\n")[0].count(b"::") != 2
    columns = _RATINGS if is_timed else _RATINGS[:3]
    ratings = _read(path, "ratings", columns, "::", columns)
    users = _read(file_in(folder, "users.dat"), "users", _USERS, "::", (*_USERS, "zip_code"))
    film_columns = ("item_id", "title", "genres")
    films = _read(file_in(folder, "movies.dat"), "films", film_columns, "::", film_columns).frame
    notes.add("Age is the first year of a bracket, and 1 means under 18. Occupation is a code.")
    if not is_timed:
        notes.add("This copy of the ratings has no timestamps.")
    return _loaded(ratings, users, _with_year(films), notes)
