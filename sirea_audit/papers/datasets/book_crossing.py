"""Book-Crossing, cut down to the ratings that an audit by age can use."""

from pathlib import Path

import pandas as pd

from sirea_audit.data.interactions import PAIR
from sirea_audit.data.notes import Notes
from sirea_audit.data.tables import Table
from sirea_audit.errors import InputError
from sirea_audit.papers.datasets.common import (
    SELF_REPORTED_AGES,
    Loaded,
    count_interactions,
    file_in,
    find_file,
    profiles,
    published,
    without,
)

RATINGS = "BX-Book-Ratings.csv"
USERS = "BX-Users.csv"
BOOKS = "BX-Books.csv"

FEWEST_RATINGS_A_USER = 3
FEWEST_RATINGS_A_BOOK = 5
LIKED_FROM = 8

_BOOK_COLUMNS = {"author": "Book-Author", "year": "Year-Of-Publication", "publisher": "Publisher"}


def _read(path: Path, what: str, *wanted: str) -> Table:
    return published(path, what, wanted, columns=_BOOK_COLUMNS, encoding="latin-1")


def _in_core(ratings: pd.DataFrame) -> pd.Series:
    """The largest set of ratings in which every user and every book has enough."""
    core = pd.DataFrame({column: pd.factorize(ratings[column])[0] for column in PAIR})
    while True:
        of_user, of_book = (core[column].map(core[column].value_counts()) for column in PAIR)
        enough = (of_user >= FEWEST_RATINGS_A_USER) & (of_book >= FEWEST_RATINGS_A_BOOK)
        if enough.all():
            return pd.Series(ratings.index.isin(core.index))
        core = core[enough]


def _books(folder: Path, rated: pd.Series, notes: Notes) -> pd.DataFrame | None:
    """The books only add titles and a graph, so the ratings load without them."""
    path = find_file(folder, BOOKS)
    if path is None:
        return None
    try:
        books = _read(path, "books", "item_id", "title", *_BOOK_COLUMNS).frame
    except InputError as error:
        notes.add(f"The books were left out. {str(error).replace(str(path), path.name)}")
        return None
    books = books[books["item_id"].isin(rated)].reset_index(drop=True)
    return books.assign(year=books["year"].where(books["year"] != "0")) if len(books) else None


def load(folder: Path, notes: Notes, seed: int) -> Loaded:
    users = profiles(
        _read(file_in(folder, USERS), "users", "user_id", "age"), notes, possible_ages=SELF_REPORTED_AGES
    )
    ratings = _read(file_in(folder, RATINGS), "ratings", *PAIR, "rating").frame
    count_interactions(ratings, notes)

    note = "Rows left out because their rating is 0, which means that there is none"
    ratings = without(ratings, ratings["rating"] == 0, notes, "zero_ratings", note)
    ageless = ~ratings["user_id"].isin(users.loc[users["age"].notna(), "user_id"])
    note = "Ratings left out because their user has no valid age"
    ratings = without(ratings, ageless, notes, "ratings_without_age", note)
    note = "Ratings left out because they repeat a user and ISBN"
    ratings = without(ratings, ratings.duplicated(PAIR), notes, "repeated_pairs", note)
    note = (
        f"Ratings left out so that every user has at least {FEWEST_RATINGS_A_USER} and every book at "
        f"least {FEWEST_RATINGS_A_BOOK}"
    )
    ratings = without(ratings, ~_in_core(ratings), notes, "ratings_outside_core", note)
    notes.add(f"A rating of {LIKED_FROM} or more counts as liked.")
    liked = ratings["rating"] >= LIKED_FROM
    return Loaded(ratings.assign(liked=liked), users, _books(folder, ratings["item_id"], notes), (1, 10))
