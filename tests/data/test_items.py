"""However a catalogue writes its categories, each item gets all of its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sirea_audit import InputError
from sirea_audit.data import Dataset
from sirea_audit.data.attributes import read_users
from sirea_audit.data.categories import Categories
from sirea_audit.data.interactions import read_interactions, read_items

GENRES = {"1": ["Drama", "Horror"], "2": ["Drama"], "3": []}
ATOMIC = pd.DataFrame(
    {
        "item_id:token": list(GENRES),
        "movie_title:token_seq": ["Fly, The", "Big Fish", "Up"],
        "genre:token_seq": [" ".join(names) for names in GENRES.values()],
    }
)
JOINED = pd.DataFrame({"Item ID": list(GENRES), "title": ATOMIC.iloc[:, 1], "Genre": list(GENRES.values())})


def genres_of(source):
    items = read_items(source).frame
    assert items["title"].tolist() == ["Fly, The", "Big Fish", "Up"]
    categories = Categories.of(items, "genre", pd.Index(items["item_id"]))
    rows = ([categories.names[at] for at in np.flatnonzero(row)] for row in categories.matrix.toarray())
    return dict(zip(items["item_id"], rows, strict=True))


def named(*cells):
    ids = pd.Index([str(number) for number in range(len(cells))])
    return Categories.of(pd.DataFrame({"item_id": ids, "genre": cells}), "genre", ids)


@pytest.mark.parametrize("frame", [ATOMIC, JOINED.explode("Genre")], ids=["token_seq", "a row a genre"])
@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
        lambda frame, path: frame.to_csv(path, index=False),
        lambda frame, path: frame.to_parquet(path, index=False),
        lambda frame, path: frame.to_excel(path, index=False),
        lambda frame, path: frame.to_json(path, orient="records"),
    ],
    ids=["tabs", "CSV", "Parquet", "xlsx", "JSON"],
)
def test_an_item_has_all_its_genres(frame, write, tmp_path):
    write(frame, tmp_path / "items.xlsx")
    assert genres_of(tmp_path / "items.xlsx") == genres_of(frame) == GENRES


@pytest.mark.parametrize("later", [None, "Horror", "Drama|Horror", "['Horror']", ["Horror"]])
def test_a_later_row_adds_to_the_first(later):
    first = (
        JOINED
        if isinstance(later, list)
        else JOINED.assign(Genre=["Drama" if later else "Drama|Horror", "Drama", ""])
    )
    assert genres_of(pd.concat([first, first[:1].assign(Genre=[later])], ignore_index=True)) == GENRES


def test_spellings_of_a_category_are_one():
    spellings = ["Sci-Fi", "Sci-Fi", "SCI FI", "SciFi", "sci_fi", "Sci.Fi.", "Sci – Fi", "Sci/Fi"]
    categories = named(*spellings, "R&B", "R&B", "r and b")
    assert (categories.names, categories.sizes.tolist()) == (("R&B", "Sci-Fi"), [3, 8])
    assert categories.select("sci fi").tolist() == [1]


def test_marks_that_mean_something_are_kept():
    names = ["C", "C++", "C#", "A", "A-", "1-10", "11-0", "1.5", "15", "-1", "1"]
    assert sorted(named(*names).names) == sorted(names)


@pytest.mark.parametrize("separator", [" ", "/", " + ", " & "])
def test_categories_joined_by_another_separator_are_noticed(separator):
    joined = [separator.join(pair) for pair in (("Drama", "Horror"), ("Comedy", "Horror"))]
    assert named("Drama", "Comedy", *joined).joined == sorted(joined)


def test_a_name_of_several_words_is_one_category():
    books = ["Science", "Fiction", "Science Fiction", "Historical Fiction", "Travel"]
    shop = ["Men Shoes", "Women Shoes", "Men Shirts", "Women Shirts"]
    assert named(*books).joined == named(*shop).joined == []


@pytest.mark.parametrize("header", ["", None])
def test_a_nameless_id_is_used_only_in_a_file_that_has_no_other(tmp_path, header):
    pd.DataFrame({"gender": ["F", "M"]}, index=[7, 8]).to_csv(tmp_path / "users.csv")
    pd.DataFrame({"user_id": [8, 7], "item_id": "a"}).to_csv(tmp_path / "test.csv")
    options = {"columns": {"user_id": header}}
    assert read_users(tmp_path / "users.csv", **options).frame["user_id"].tolist() == ["7", "8"]
    assert read_interactions(tmp_path / "test.csv", what="test", **options).frame["user_id"].tolist() == [
        "8",
        "7",
    ]
    with pytest.raises(InputError, match="--column user_id= "):
        read_users(tmp_path / "users.csv")


def test_items_that_replace_those_of_a_data_set_get_text_ids():
    users = pd.DataFrame({"user_id": [1], "gender": "F"})
    data = Dataset.from_files(test=pd.DataFrame({"user_id": 1, "item_id": [5, 6]}), users=users)
    items = pd.DataFrame({"item_id": [5, 6], "user_id": ["its author", None]})
    assert replace(data, items=items).items["item_id"].tolist() == ["5", "6"]
