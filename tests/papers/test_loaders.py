"""The loaders, on small generated files in each published layout, and on the real ones if present."""

import gzip
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from sirea_audit.data import load_dataset
from sirea_audit.data.tables import read_table
from sirea_audit.errors import InputError
from sirea_audit.papers.datasets import lastfm

REAL = Path(__file__).parents[3] / "shared" / "data"
needs_real_data = pytest.mark.skipif(
    not REAL.is_dir(), reason="the research data sets are not in ../shared/data"
)


def write(path, lines, encoding="latin-1", end="\n"):
    path.parent.mkdir(exist_ok=True)
    content = "".join(line + end for line in lines).encode(encoding)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def everything(data):
    return pd.concat([data.train, data.test]).set_index(["user_id", "item_id"]).sort_index()


def test_ml_100k_layout(tmp_path):
    folder = tmp_path / "ml-100k"
    write(folder / "u.data", [f"{u}\t{i}\t{u + i}\t88125094{i}" for u in (1, 2) for i in (1, 2, 3)])
    write(folder / "u.user", ["1|24|M|none|02134", "2|53|F|writer|T8H1N"])
    comedy, western = "0|0|0|0|0|1" + "|0" * 13, "0|" * 18 + "1"
    titles = {1: ('"Café" (1995)', comedy), 2: ("B, The (1995)", comedy), 3: ("unknown", western)}
    write(folder / "u.item", [f"{i}|{title}|01-Jan-1995|||{genres}" for i, (title, genres) in titles.items()])
    data = load_dataset("ml-100k", tmp_path)
    assert data.fingerprint == load_dataset("ml-100k", folder).fingerprint
    assert data.users.to_numpy().tolist() == [["1", "M", 24, "none"], ["2", "F", 53, "writer"]]
    assert everything(data).loc["2", "1"].tolist() == [3, 881250941, False]
    assert everything(data)["liked"].sum() == 3
    assert data.items.iloc[0].tolist() == ["1", '"Café" (1995)', "1995", "Comedy"]
    assert "item metadata" in data.notes[-1]


@pytest.mark.parametrize(("name", "time"), [("ratings.dat", "::978300760"), ("ratings.dat.gz", "")])
def test_ml_1m_layout(tmp_path, name, time):
    write(tmp_path / name, [f"{u}::{i}::{u + i}{time}" for u in (1, 2) for i in (1, 2, 3)])
    write(tmp_path / "users.dat", ["1::F::1::10::48067", "2::M::56::16::70072"])
    write(
        tmp_path / "movies.dat", ["1::É: One (1999)::Drama|War", "2::Two (2000)::Drama", "3::3 (2000)::War"]
    )
    data = load_dataset("ml-1m", tmp_path)
    assert data.users[["gender", "age"]].to_numpy().tolist() == [["F", 1], ["M", 56]]
    assert data.items.iloc[0].tolist() == ["1", "É: One (1999)", "1999", "Drama|War"]
    assert ("timestamp" in data.train) == bool(time)


@pytest.fixture
def lastfm_360k(tmp_path):
    profiles = ["a\tf\t22\tGermany\tFeb 1, 2007", "b\tm\t-1337\t\tFeb 1, 2007", "c\t\t\tPeru\t"]
    write(tmp_path / "usersha1-profile.tsv", profiles)
    plays = [f"{user}\tm{n}\tdie ärzte {n}\t{10 * n}" for user in "abc" for n in range(1, 10)]
    odd = ['a\t\t"weird al\t50', 'a\t\t"weird al\t50', "a\t\t\t7", "b\tm0\tunplayed\t0", "stranger\tm1\tx\t1"]
    write(tmp_path / "usersha1-artmbid-artname-plays.tsv", plays + odd, "utf-8")
    return tmp_path


def test_lastfm_360k_layout(lastfm_360k):
    data = load_dataset("lastfm-360k", lastfm_360k)
    first = everything(data).loc["a"].sort_values("count")
    assert first["count"].tolist() == list(range(10, 101, 10))
    assert first["rating"].tolist() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert first.index[first["liked"]].tolist() == ["m8", "m9", 'name:"weird al']
    assert data.users["gender"].tolist() == ["F", "M", None]
    assert data.counts["raw_interactions"] == 32
    for key in [
        "impossible_ages",
        "rows_merged",
        "rows_without_artist",
        "pairs_without_plays",
        "rows_of_other_users",
    ]:
        assert data.counts[key] == 1


def test_lastfm_is_sampled_and_filtered_after_likes_are_set(lastfm_360k, monkeypatch):
    monkeypatch.setattr(lastfm, "USERS_TO_JUDGE_RARITY", 3)
    data = load_dataset("lastfm-360k", lastfm_360k)
    assert data.counts["pairs_of_rare_artists"] == 1
    assert everything(data).loc["a"]["liked"].sum() == 2

    monkeypatch.setattr(lastfm, "MOST_USERS", 2)
    monkeypatch.setattr(lastfm, "MOST_ARTISTS", 4)
    data = load_dataset("lastfm-360k", lastfm_360k)
    assert (len(data.users), len(data.catalogue)) == (2, 4)
    assert any("drawing 2 at random" in note for note in data.notes)


def test_lastfm_1k_layout(tmp_path):
    folder = tmp_path / "lastfm-dataset-1K"
    write(
        folder / "userid-profile.tsv",
        ["#id\tgender\tage\tcountry\tregistered", "u\tm\t\tJapan\tAug 13, 2006"],
    )
    plays = [
        f'u\t1970-01-0{day}T00:00:00Z\tm{n}\t坂本{n}\t\t"12 mix'
        for n in range(1, 6)
        for day in range(n + 1, 1, -1)
    ]
    write(folder / "userid-timestamp-artid-artname-traid-traname.tsv", plays, "utf-8")
    rows = everything(load_dataset("lastfm-1k", tmp_path))
    assert rows["count"].tolist() == rows["rating"].tolist() == [1, 2, 3, 4, 5]
    assert rows["timestamp"].tolist() == [86_400] * 5


@pytest.mark.parametrize("has_books", [False, True])
def test_book_crossing_layout(tmp_path, has_books):
    users = [f'"{u}";"århus, \\"n/a\\";\r\n, dk";"{20 + u}"' for u in range(6)]
    write(
        tmp_path / "BX-Users.csv",
        ['"User-ID";"Location";"Age"', *users, '"6";"";NULL', '"7";"";"244"'],
        end="\r\n",
    )
    ratings = [f'"{u}";"00{b}X";"{7 + b}"' for u in (0, 1, 2, 3, 4, 6, 7) for b in range(3)]
    odd = ['"5";"000X";"0"', '"5";"001X";"9"', '"0";"\\"88\\"";"5"']
    write(tmp_path / "BX-Book-Ratings.csv", ['"User-ID";"ISBN";"Book-Rating"', *ratings, *odd], end="\r\n")
    if has_books:
        header = '"ISBN";"Book-Title";"Book-Author";"Year-Of-Publication";"Publisher";"Image-URL-S"'
        write(
            tmp_path / "BX-Books.csv",
            [header, *(f'"00{b}X";"T";"A{b % 2}";"0";"P&amp;Q";""' for b in range(3))],
        )
    data = load_dataset("book-crossing", tmp_path)
    assert list(data.catalogue) == ["000X", "001X", "002X"]
    assert data.users["age"].tolist() == [20, 21, 22, 23, 24]
    assert (data.rating_scale, everything(data)["liked"].sum()) == ((1, 10), 10)
    filtered = [data.counts[key] for key in ("zero_ratings", "ratings_without_age", "ratings_outside_core")]
    assert filtered == [1, 6, 2]
    assert ("item metadata (author)" if has_books else "co-occurrence") in data.graph.origin


@pytest.mark.parametrize(
    ("name", "terms"),
    [("ml-1m", "redistributed"), ("lastfm-360k", "non-commercial"), ("book-crossing", "Ziegler")],
)
def test_an_absent_data_set_says_where_to_get_it_and_on_what_terms(tmp_path, name, terms):
    for directory in (None, tmp_path, tmp_path / "nowhere"):
        with pytest.raises(InputError, match=f"Get it from http.*{terms}"):
            load_dataset(name, directory)


def test_an_unknown_name_lists_the_known():
    with pytest.raises(InputError, match="ml-100k, ml-1m, lastfm-1k"):
        load_dataset("ml-25m")


@pytest.mark.skipif(find_spec("recbole") is None, reason="the recbole extra is not installed")
def test_the_built_in_data_set_is_all_of_ml_100k():
    data = load_dataset()
    assert (len(data.train), len(data.test), len(data.catalogue)) == (80_000, 20_000, 1682)
    assert data.users["gender"].value_counts().to_dict() == {"M": 670, "F": 273}
    assert list(data.graph.triples) == ["head", "relation", "tail"]
    assert data.graph.links["item_id"].isin(data.catalogue).all()
    if REAL.is_dir():
        pd.testing.assert_frame_equal(everything(data), everything(load_dataset("ml-100k", REAL)))


PUBLISHED = {
    "ml-100k": {"interactions": 100_000, "users": 943, "users_female": 273, "users_male": 670, "items": 1682},
    "ml-1m": {
        "interactions": 1_000_209,
        "users": 6040,
        "users_female": 1709,
        "users_male": 4331,
        "items": 3706,
    },
    "ml-1m-head": {"interactions": 50_440, "users": 331},
    "lastfm-1k": {"interactions": 4997, "users": 992},
    "lastfm-360k": {
        "interactions": 42_429,
        "users": 1000,
        "users_female": 223,
        "users_male": 677,
        "users_without_gender": 100,
    },
    "book-crossing": {
        "interactions": 1_149_777,
        "users": 278_858,
        "active_users": 105_283,
        "users_without_age": 110_762,
    },
}
ROWS_LEFT_OUT = ("zero_", "ratings_", "rows_", "pairs_", "repeated_pairs")


@needs_real_data
@pytest.mark.parametrize("folder", PUBLISHED)
def test_real_files_give_the_published_counts_and_every_row_is_accounted_for(folder):
    counts = load_dataset(folder.removesuffix("-head"), REAL / folder).counts
    assert {key: counts[f"raw_{key}"] for key in PUBLISHED[folder]} == PUBLISHED[folder]
    left_out = sum(count for key, count in counts.items() if key.startswith(ROWS_LEFT_OUT))
    assert counts["interactions"] + left_out == counts["raw_interactions"]
    if folder == "book-crossing":
        assert counts["zero_ratings"] == 716_109


@needs_real_data
def test_untouched_book_crossing_lines_are_read_whole():
    names = ["user_id", "item_id", "rating"]
    path = REAL / "book-crossing-slice" / "BX-Book-Ratings.csv"
    frame = read_table(
        path,
        what="ratings",
        required=names,
        numeric=["rating"],
        names=names,
        separator=";",
        encoding="latin-1",
    ).frame
    assert len(frame) == 39_268
    assert {"0739432540", '"8804501367"'} <= set(frame["item_id"])
