"""Any table, saved in any supported way by pandas, reads back the same."""

import csv
import json
import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sirea_audit.data.tables import read_table

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)

ALPHABET = "abZ019 .,;:|#'\"\\\t-_éüß€"


def is_an_id(text):
    """A blank is refused, and so are dashes alone, which are the rule of a Markdown table."""
    return bool(text.strip(":-"))


ids = st.one_of(
    st.sampled_from(["007", "7", "NA", "null", "1.0", "1e3", "true", "2020-01-01"]),
    st.text(ALPHABET, min_size=1, max_size=8).map(str.strip).filter(is_an_id),
)
titles = st.text(ALPHABET + "\n", max_size=12).map(lambda text: f"x{text}y")
scores = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-5000, 5000).map(lambda n: n / 1000)
rows = st.lists(st.tuples(ids, ids, titles, scores), max_size=8)


def table(records):
    """The first row shows the decimal mark, so that no later one is ambiguous."""
    return pd.DataFrame([("u", "i", "t", 0.5), *records], columns=["user_id", "item_id", "title", "score"])


def read_back(source, **options):
    required = ["user_id", "item_id", "title", "score"]
    return read_table(source, what="scores", required=required, numeric=["score"], **options).frame.to_dict(
        "list"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips")


@settings(QUICK, max_examples=150)
@given(
    records=rows,
    suffix=st.sampled_from(["", ".gz", ".bz2", ".zip"]),
    style=st.fixed_dictionaries(
        {
            "sep": st.sampled_from(",;\t|"),
            "decimal": st.sampled_from(".,"),
            "encoding": st.sampled_from(["utf-8", "utf-8-sig", "cp1252"]),
            "lineterminator": st.sampled_from(["\n", "\r\n"]),
            "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            "index": st.booleans(),
            "header": st.sampled_from([True, ["User ID", "itemId", "TITLE", "Score "]]),
        }
    ),
)
def test_delimited_text(folder, records, suffix, style):
    frame, path = table(records), folder / f"table.csv{suffix}"
    frame.to_csv(path, **style)
    assert read_back(path, encoding=style["encoding"]) == frame.to_dict("list")


@QUICK
@given(
    records=rows,
    word=st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=5).filter(is_an_id),
)
def test_typed_formats_in_any_script(folder, records, word):
    word = unicodedata.normalize("NFC", word)
    frame = table([*records, (word, word, word, 1.0)])
    frame.to_parquet(folder / "table.parquet")
    frame.to_csv(folder / "table.txt", sep="\t", encoding="utf-16", index=False)
    (folder / "table.jsonl").write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    for source in [frame, *(folder / f"table.{suffix}" for suffix in ("parquet", "txt", "jsonl"))]:
        assert read_back(source) == frame.to_dict("list")


@settings(QUICK, max_examples=15)
@given(
    records=st.lists(
        st.tuples(ids, ids, titles, st.integers(-5000, 5000).map(lambda n: n / 1000)), max_size=8
    )
)
def test_workbooks(folder, records):
    frame = table(records)
    frame.to_excel(folder / "table.xlsx")
    assert read_back(folder / "table.xlsx") == frame.to_dict("list")
