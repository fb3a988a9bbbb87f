"""Lists, test items and users, laid out as the field's tools write them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sirea_audit.data import Dataset
from sirea_audit.data.attributes import read_users
from sirea_audit.data.interactions import read_interactions, read_items
from sirea_audit.data.reading import records, streams
from sirea_audit.data.responses import read_matrix
from sirea_audit.data.tables import read_batches, read_columns, read_table
from sirea_audit.errors import InputError
from sirea_audit.groups import group_audit, load_lists
from sirea_audit.situation import TopN, score_predictions

WANTED = {"7": ["11", "12", "13"], "8": ["12"], "9": ["14", "11"]}
LONG = pd.DataFrame([(u, i) for u, items in WANTED.items() for i in items], columns=["user_id", "item_id"])
NESTED = pd.DataFrame({"user_id": list(WANTED), "items": list(WANTED.values())})
USERS = pd.DataFrame({"user_id": list(WANTED), "gender": ["F", "M", "F"], "age": [53, 24, 31]})
PAIRS = {"what": "test", "required": ["user_id", "item_id"]}


def lines(write, header=""):
    return header + "".join(f"{write(user, items)}\n" for user, items in WANTED.items())


def rows(pattern, header=""):
    return header + "".join(f"{pattern.format(*pair)}\n" for pair in LONG.to_numpy())


def cells(write, name="items"):
    return NESTED.assign(items=NESTED["items"].map(write)).rename(columns={"items": name}).to_csv(index=False)


def parquet(column):
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.table({"user_id": list(WANTED), "items": column}), buffer)
    return buffer.getvalue().to_pybytes()


FORMS = {
    "Parquet lists": NESTED.to_parquet(),
    "Parquet records": parquet([[{"item_id": int(i), "rating": 1.0} for i in v] for v in WANTED.values()]),
    "Parquet records with id": parquet([[{"id": i} for i in v] for v in WANTED.values()]),
    "Parquet map": parquet(
        pa.array([[(i, 1) for i in v] for v in WANTED.values()], pa.map_(pa.string(), pa.int8()))
    ),
    "Parquet padded with -1": parquet([[*map(int, v), -1, -1] for v in WANTED.values()]),
    "JSON lists": NESTED.to_json(orient="records", lines=True),
    "JSON array": NESTED.to_json(orient="records", indent=1),
    "JSON in two objects": lines(lambda u, v: json.dumps({"in": {"userId": u}, "out": {"itemList": v}})),
    "JSON mapping": lines(lambda u, v: json.dumps({"user": u, "items": dict.fromkeys(v, 1)})),
    "JSON pairs": lines(lambda u, v: json.dumps({"user": u, "recs": [[i, 1] for i in v]})),
    "JSON by user": json.dumps(WANTED),
    "JSON by user and item": json.dumps({u: dict.fromkeys(v, 1) for u, v in WANTED.items()}, indent=2),
    "JSON in a wrapper": json.dumps({"results": json.loads(NESTED.to_json(orient="records"))}),
    **{f"cells with {one!r}": cells(one.join) for one in (" ", ",", ", ", "|", ";")},
    "cells called item_id": cells(" ".join, "item_id"),
    "cells called prediction": cells(" ".join, "prediction"),
    "cells of any name": cells(" ".join, "basket"),
    "Python lists": cells(repr, "item_id"),
    "Python numbers": cells(lambda v: repr(list(map(int, v)))),
    "NumPy numbers": cells(lambda v: str(np.array(v, dtype=int))),
    "NumPy texts": cells(lambda v: str(np.array(v))),
    "NumPy scalars": cells(lambda v: repr(list(np.array(v, dtype=int)))),
    "Python pairs": cells(lambda v: repr([(int(i), 0.5) for i in v])),
    "JSON cells": cells(lambda v: json.dumps([{"item_id": i} for i in v])),
    "Spark's rows": cells(lambda v: "[" + ", ".join(f"Row(movieId={i}, rating=0.5)" for i in v) + "]"),
    "Spark's casts": cells(lambda v: "[" + ", ".join(f"{{{i}, 0.5}}" for i in v) + "]"),
    "scored cells": cells(lambda v: "[" + ",".join(f"{i}:0.5" for i in v) + "]"),
    "a column a position": pd.DataFrame(
        map(list, ([*map(int, v)] for v in WANTED.values())), index=list(WANTED)
    )
    .add_prefix("rec_")
    .to_csv(index_label="user_id"),
    "adjacency": lines(lambda u, v: " ".join([u, *v])),
    "adjacency with an idle user": lines(lambda u, v: " ".join([u, *v, ""])) + "10\n",
    "qrels": rows("{} 0 {} 1"),
    "qrels with a last space": rows("{} 0 {} 1 "),
    "padded qrels": rows("{}  0\t{}   1 "),
    "MovieLens 100K": rows("{}\t{}\t4\t881250949"),
    "MovieLens 1M": rows("{}::{}::4::881250949"),
    "padded": LONG.to_string(index=False),
    "padded, with an index": LONG.to_string(),
    "padded, with spaces in names": rows("{}        {}       New York", "User ID  Item ID  Home town\n"),
    "R": '"user_id" "item_id"\n'
    + "".join(f'"{n + 1}" {u} {i}\n' for n, (u, i) in enumerate(LONG.to_numpy())),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def pairs_of(source, **options):
    return read_interactions(source, what="test", **options).frame[["user_id", "item_id"]].to_numpy().tolist()


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_the_same_pairs(saved, form):
    assert pairs_of(saved(FORMS[form])) == LONG.to_numpy().tolist()


@pytest.mark.parametrize("kind", [list, tuple, np.array, lambda items: dict.fromkeys(items, 1)])
def test_a_dataframe_may_have_a_list_a_user(kind):
    assert pairs_of(NESTED.assign(items=NESTED["items"].map(kind))) == LONG.to_numpy().tolist()


@pytest.mark.parametrize("form", ["JSON lists", "cells with ' '", "adjacency", "padded", "qrels"])
def test_small_blocks_lose_no_row(saved, monkeypatch, form):
    monkeypatch.setattr(streams, "BLOCK_CHARACTERS", 7)
    monkeypatch.setattr(records, "HELD_BYTES", 10)
    assert pairs_of(saved(FORMS[form])) == LONG.to_numpy().tolist()


def test_lists_side_by_side_are_read_together_and_an_error_names_the_line(saved):
    text = 'user_id,items,ratings\n7,"11,12","4,5"\n8,13,2\n'
    assert read_interactions(saved(text), what="test").frame["rating"].tolist() == [4, 5, 2]
    with pytest.raises(InputError, match=r"row 2: items.*ratings"):
        pairs_of(NESTED.assign(ratings=[[1, 2, 3], [1, 2], [1, 2]]))


@pytest.mark.parametrize(
    "ids",
    [
        ["Toy Story", "Heat", "Apollo 13"],
        ["SKU 1", "SKU 2", "3"],
        ["1|5", "2|5", "1|6"],
        ["1,234", "12", "5"],
    ],
)
def test_an_id_with_a_separator_in_it_stays_whole(ids):
    assert [item for _, item in pairs_of(USERS[["user_id"]].assign(item_id=ids))] == ids


def test_cells_that_may_be_lists_are_settled_by_the_other_table_or_the_option():
    test, train = USERS[["user_id"]].assign(item_id="11 12"), LONG.assign(user_id="8")[:2]
    with pytest.raises(InputError, match=r"'11 12'.* --item-separator ' '"):
        Dataset.from_files(train=train, test=test, users=USERS)
    data = Dataset.from_files(train=train, test=test, users=USERS, item_separator=" ")
    assert data.test["item_id"].tolist() == ["11", "12"] * 2
    assert len(Dataset.from_files(train=train, test=test, users=USERS, item_separator="none").test) == 3
    uneven = test.assign(item_id=["1 2", "3", "4"])
    assert len(pairs_of(uneven)) == 4
    assert len(pairs_of(uneven, item_separator="none")) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("7 11 4\n8 12 5\n", r"--names file\.txt=.*user_id,items"),
        (LONG.to_json(orient="split"), "orient='records'"),
        ('{"user": 7, "items": [1, 2], "clicked": [2]}\n' * 2, "line 1: .*--column item_id=clicked"),
        ("V1,V2\n7,11\n7,12\n", "'V1', 'V2'.*--column"),
        ("0,1,2\n7,11,4\n7,12,5\n", "'0', '1'.*--column"),
        ('user_id,items\n7,"[1 2 ... 8 9]"\n', r"line 2: .*'\.\.\.'"),
        ('{"user": 7, "a": [1], "b": [2]}\n' * 2, "'a', 'b'.*--column item_id=a"),
    ],
)
def test_a_layout_that_could_be_read_two_ways_names_the_option(saved, content, message):
    with pytest.raises(InputError, match=message):
        pairs_of(saved(content))


@pytest.mark.parametrize("key", ["test", "file.txt", None])
def test_names_settle_it(saved, key):
    path = saved("7 11 4\n8 12 5\n")

    def read(*names):
        return pairs_of(path, names={key: names} if key else names)

    assert read("user_id", "item_id", "rating") == [["7", "11"], ["8", "12"]]
    assert read("item_id", "user_id", "rating") == [["11", "7"], ["12", "8"]]
    assert read("user_id", "items") == [["7", "11"], ["7", "4"], ["8", "12"], ["8", "5"]]
    with pytest.raises(InputError, match=r"file\.txt"):
        read("user_id", "item_id")


def test_a_space_in_a_padded_cell_does_not_shift_the_columns(saved):
    with pytest.raises(InputError):
        read_users(saved(USERS.assign(city="New York").to_string(index=False)))


@pytest.mark.parametrize(
    "content", ["1|56|F|writer|85711\n2|25|M|other|02134\n", "1::F::56::20::85711\n2::M::25::0::02134\n"]
)
def test_the_users_of_movielens_are_read_with_a_warning(saved, content):
    users = read_users(saved(content))
    assert users.frame[["user_id", "gender", "age"]].to_numpy().tolist() == [["1", "F", 56], ["2", "M", 25]]
    assert len(users.notes.caveats) == 1


def test_the_films_of_movielens_have_their_genres(saved):
    films = read_items(saved("1::Heat, The (1995)::Action|Crime\n2::Up (2009)::Comedy\n"))
    assert films.frame["genres"].tolist() == ["Action|Crime", "Comedy"]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (rows("{},{}"), ["user_id", "item_id"]),
        (rows("{},{},"), ["user_id", "item_id", ""]),
        (rows("{};{};4,5"), ["user_id", "item_id", "rating"]),
        (lines(lambda user, items: ",".join([user, *items])), ["user_id", "items"]),
        (lines(lambda user, items: "\t".join([user, *items])), ["user_id", "items"]),
        (lines(lambda user, items: f"{user}\t{','.join(items)}"), ["user_id", "items"]),
        (lines(lambda user, items: " ".join([user, *items]), "user_id item_id\n"), ["user_id", "items"]),
    ],
    ids=range(7),
)
def test_a_file_in_no_named_layout_needs_names(saved, content, names):
    with pytest.raises(InputError, match=r"file\.txt"):
        pairs_of(saved(content))
    assert pairs_of(saved(content), names={"test": names}) == LONG.to_numpy().tolist()


@pytest.mark.parametrize(
    "write",
    [
        lambda part: part.to_parquet(),
        lambda part: part.to_csv(index=False),
        lambda part: part.to_csv(index=False, header=False),
        lambda part: part.to_json(orient="records", lines=True),
        lambda part: (part.astype(int)[["item_id", "user_id"]] if len(part) > 2 else part).to_parquet(),
    ],
    ids=["Parquet", "CSV", "no header", "JSON", "other types and order"],
)
def test_a_folder_is_its_parts_in_order(saved, tmp_path, write):
    for number, part in ((2, LONG[:2]), (3, LONG[:0]), (10, LONG[2:])):
        saved(write(part), f"table/part-{number}")
    saved("", "table/_SUCCESS"), saved("junk", "table/.part-2.crc")
    assert pairs_of(tmp_path / "table", names=list(LONG)) == LONG.to_numpy().tolist()


def test_hive_partitions_are_columns_of_text(tmp_path):
    table = LONG.assign(model=["007", "a/b"] * 3, score=1.5)
    table.to_parquet(tmp_path / "table", partition_cols=["model", "user_id"])
    options = {**PAIRS, "optional": ["model", "score"], "numeric": ["score"]}
    found = pd.concat(batch.frame.astype(object) for batch in read_batches(tmp_path / "table", **options))
    assert sorted(found[list(table)].to_numpy().tolist()) == sorted(table.to_numpy().tolist())
    raw = next(read_columns(tmp_path / "table", **options))
    assert (raw.values["model"][0].as_py(), raw.values["score"][0]) == ("007", 1.5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("part-1.csv", "user_id,item_id\n1,2\n,3\n", r"part-1\.csv, line 3: user_id"),
        ("part-1.csv", "user_id,gender\n1,F\n", r"part-1\.csv: .*'item_id'"),
        ("part-1.csv", "user_id,item_id,rating\n1,2,0\n", "'rating'"),
        (".hoodie/0.commit", "{}", "Hudi"),
        ("_temporary/0", "", "job"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused(saved, tmp_path, name, content, message):
    saved(LONG.to_csv(index=False), "table/part-0.csv"), saved(content, f"table/{name}")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "table", **PAIRS, optional=["rating"])


@pytest.mark.parametrize("as_parquet", [False, True])
def test_a_list_column_of_users_or_items_stays_a_list(saved, as_parquet):
    users = USERS.assign(history=[["a", "b"], [], None], taste=[np.ones(2), np.zeros(2), np.ones(2)])
    items = pd.DataFrame({"item_id": ["11", "12"], "genres": [["Drama", "War|Peace"], ["Drama"]]})
    tables = {"users": users, "items": items}
    if as_parquet:
        tables = {name: saved(table.to_parquet(), name) for name, table in tables.items()}
    data = Dataset.from_files(test=LONG, **tables)
    assert data.users["history"].tolist() == [["a", "b"], [], None]
    assert data.users["taste"].tolist() == [[1, 1], [0, 0], [1, 1]]
    assert data.items["genres"].tolist() == items["genres"].tolist()
    other = Dataset.from_files(test=LONG, users=users.assign(history=[["b", "a"], [], None]))
    assert data.fingerprint != other.fingerprint


MATRIX = pd.DataFrame({"m0": [1, 0, 0.5], "m1": [0, 1, 0.25]}, index=["q0", "q1", "q2"])
MELTED = MATRIX.rename_axis("item").reset_index().melt("item", var_name="id", value_name="resp")
RESPONSES = {
    "Item Response Warehouse": MELTED.assign(rt=12.5).to_csv(index=False),
    "long": MELTED.set_axis(["question", "model", "accuracy"], axis=1).to_parquet(),
    "py-irt": "".join(json.dumps({"subject_id": m, "responses": MATRIX[m].to_dict()}) + "\n" for m in MATRIX),
    "lists": "".join(json.dumps({"model": m, "scores": MATRIX[m].tolist()}) + "\n" for m in MATRIX),
    "by model": MATRIX.to_json(),
    "a row a respondent": MATRIX.T.to_csv(index_label="subject"),
    "R": '"m0" "m1"\n"1" 1 0\n"2" 0 1\n"3" 0.5 0.25\n',
    "with remarks": MATRIX.assign(remarks="checked").to_csv(),
    "padded": MATRIX.to_string(),
    "padded, below a comment": "# made by a script\n" + MATRIX.to_string(),
    "savetxt with a header": "# m0 m1\n1.0e+00 0.0e+00\n0.0e+00 1.0e+00\n5.0e-01 2.5e-01\n",
}


@pytest.mark.parametrize("form", RESPONSES)
def test_every_layout_of_responses_gives_the_same_matrix(saved, form):
    assert read_matrix(saved(RESPONSES[form])).frame.to_dict("list") == MATRIX.to_dict("list")


def test_a_matrix_with_no_header_keeps_its_first_row(tmp_path):
    np.savetxt(tmp_path / "m.txt", MATRIX)
    table = read_matrix(tmp_path / "m.txt")
    assert table.frame.to_numpy().tolist() == MATRIX.to_numpy().tolist()
    assert "--names" in table.notes.caveats[0].text


def test_a_model_may_be_called_model_and_users_may_be_respondents(saved):
    assert list(read_matrix(saved("id,model,score\na,1,0\nb,0,0.5\n")).frame) == ["model", "score"]
    path = saved(MELTED.set_axis(["item_id", "user_id", "score"], axis=1).to_csv(index=False))
    assert read_matrix(path).frame.shape == (6, 1)
    assert "--column model=user_id" in read_matrix(path).notes.caveats[0].text
    assert read_matrix(path, columns={"model": "user_id"}).frame.to_dict("list") == MATRIX.to_dict("list")


@pytest.mark.parametrize(("row", "message"), [("q0,m0,1", "line 8: 'm0'"), ("q9,m0,3", "line 8: .*'3'")])
def test_a_long_table_names_a_bad_row(saved, row, message):
    with pytest.raises(InputError, match=message):
        read_matrix(saved(f"{MELTED.to_csv(index=False)}{row}\n"))


@pytest.mark.parametrize("beside", ["rank", "pred"])
def test_numbered_columns_beside_the_items_are_not_taken_for_them(saved, beside):
    content = f"user_id,item_1,{beside}_1,item_2,{beside}_2\n7,11,1,12,2\n"
    assert pairs_of(saved(content)) == [["7", "11"], ["7", "12"]]


@pytest.mark.parametrize("item", ["None", -1])
def test_a_real_item_in_a_list_is_no_padding(item):
    users = pd.DataFrame({"user_id": [1, 2], "gender": ["F", "M"]})
    other = type(item)(5)
    data = Dataset.from_files(test=pd.DataFrame({"user_id": [1, 2], "item_id": item}), users=users)
    lists = pd.DataFrame({"user_id": [1, 2], "items": [[item, other], [other, item]]})
    result = group_audit(load_lists(lists, data), data, by="gender", metric="mrr")
    assert result.scores["model"].tolist() == [1, 0.5]


def test_a_label_that_begins_in_a_later_part_is_refused(saved, tmp_path):
    saved("user_id,item_id\n1,2\n", "table/part-0.csv")
    saved("user_id,item_id,clicked\n1,3,0\n", "table/part-1.csv")
    with pytest.raises(InputError, match="'clicked'"):
        pairs_of(tmp_path / "table")
    assert pairs_of(tmp_path / "table", columns={"clicked": None}) == [["1", "2"], ["1", "3"]]


@pytest.mark.parametrize("score", ["1e-05", "0"])
def test_a_score_in_a_cell_need_have_no_point(saved, score):
    assert pairs_of(saved(f"user_id,items\n7,11:0.9 12:{score}\n")) == [["7", "11"], ["7", "12"]]


def test_later_lists_may_be_empty_and_may_not_change_their_form(saved, tmp_path):
    saved("user_id,items\n7,11:0.9 12:0.5\n", "table/part-0.csv")
    saved("user_id,items\n8,\n", "table/part-1.csv")
    assert pairs_of(tmp_path / "table") == [["7", "11"], ["7", "12"]]
    saved("user_id,items\n8,13 14\n", "table/part-1.csv")
    with pytest.raises(InputError, match=r"part-1\.csv, line 2"):
        pairs_of(tmp_path / "table")


@pytest.fixture(scope="module")
def held_out():
    return Dataset.from_files(test=LONG, users=USERS)


@pytest.mark.parametrize("empty", [[], None, ["-1", "-1"]])
@pytest.mark.parametrize("form", ["frame", "csv", "jsonl"])
def test_a_model_whose_lists_are_all_empty_is_refused(saved, held_out, form, empty):
    def written(*lists):
        frame = pd.concat([NESTED.assign(model="candidate", items=lists), NESTED.assign(model="live")])
        if form == "jsonl":
            return saved(frame.to_json(orient="records", lines=True))
        return saved(frame.to_csv(index=False)) if form == "csv" else frame

    with pytest.raises(InputError, match="'candidate'"):
        load_lists(written(empty, empty, empty), held_out)
    assert list(load_lists(written(empty, empty, ["11"]), held_out)) == ["candidate", "live"]


def test_a_model_whose_partition_has_no_rows_is_refused(saved, tmp_path, held_out):
    saved(NESTED.to_csv(index=False), "lists/model=live/part-0.csv")
    saved("user_id,items\n", "lists/model=new/part-0.csv")
    with pytest.raises(InputError, match="'new'"):
        load_lists(tmp_path / "lists", held_out)
    saved(NESTED.to_csv(index=False), "lists/model=new/part-1.csv")
    assert list(load_lists(tmp_path / "lists", held_out)) == ["live", "new"]


@pytest.mark.parametrize("column", ["items", "item_id"])
def test_sets_are_no_ranked_lists_but_may_be_test_items(saved, held_out, column):
    sets = pd.DataFrame({"user_id": list(WANTED), column: map(set, WANTED.values())})
    of_numbers = sets.assign(**{column: [set(map(int, items)) for items in WANTED.values()]})
    for source in (sets, saved(sets.to_csv(index=False)), saved(of_numbers.to_csv(index=False), "b.csv")):
        with pytest.raises(InputError, match="sets"):
            load_lists(source, held_out)
        assert sorted(pairs_of(source)) == sorted(LONG.to_numpy().tolist())


def test_sets_are_no_lists_before_and_after_a_flip():
    lists = pd.DataFrame({"user_id": list(WANTED), "original": WANTED.values()})
    with pytest.raises(InputError, match="sets"):
        score_predictions(lists.assign(flipped=lists["original"].map(set)), task=TopN(metric="rbo"))


def test_a_postgres_array_of_quoted_items_keeps_its_order(saved):
    items = [f"item {letter}" for letter in "zyxabcmnop"]
    cell = "{" + ",".join(f'"{item}"' for item in items) + "}"
    content = pd.DataFrame({"user_id": ["7"], "items": [cell]}).to_csv(index=False)
    assert pairs_of(saved(content)) == [["7", item] for item in items]
