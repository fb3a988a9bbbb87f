"""The same table, saved in the ways that people save it."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from sirea_audit.data.reading import limits, streams
from sirea_audit.data.tables import read_batches, read_table
from sirea_audit.errors import InputError

CLEAN = "user_id,item_id,rating\n007,0108775015,4.5\n7,Zoë,3\nNA,null,0.25\n"
EXPECTED = {
    "user_id": ["007", "7", "NA"],
    "item_id": ["0108775015", "Zoë", "null"],
    "rating": [4.5, 3.0, 0.25],
}
BODY = CLEAN.partition("\n")[2]
RATINGS = {"what": "test", "required": ["user_id", "item_id"], "optional": ["rating"], "numeric": ["rating"]}


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


FRAME = pd.DataFrame(EXPECTED)
ROWS = [list(EXPECTED), *FRAME.to_numpy().tolist()]
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "spaces": CLEAN.replace(",", " "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": FRAME.to_csv(index=False, quoting=1).replace(",", ", "),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Ratings; March,,\n,,\n" + CLEAN,
    "comments": "# user_id\n# Exported: 2024-01-01\n" + CLEAN,
    "two header rows": "Who,,What\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "user_id,item_id,rating\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": "user_id,item_id,rating,\n" + BODY,
    "words": " User ID ,Item-Id,RATING\n" + BODY,
    "camel case": "userId,movieId,rating\n" + BODY,
    "RecBole": "user_id:token\titem_id:token\trating:float\n" + BODY.replace(",", "\t"),
    "saved index": FRAME.to_csv(),
    "index saved twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-32"]},
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(**{"a.csv": CLEAN, "__MACOSX/._a.csv": "x"}),
    "JSON Lines": FRAME.to_json(orient="records", lines=True),
    "JSON array": FRAME.to_json(orient="records", indent=2),
    "Parquet": FRAME.to_parquet(),
    "Parquet with ids as its index": FRAME.set_index(["user_id", "item_id"]).to_parquet(),
    "Parquet of categories": FRAME.astype("category").to_parquet(),
    "gzipped Parquet": gzip.compress(FRAME.to_parquet()),
    "xlsx": workbook(data=ROWS),
    "xlsx after notes": workbook(notes=[["Read me"]], data=[["Title"], [], *([None, *row] for row in ROWS)]),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "file.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **{**RATINGS, **options})

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(read, form):
    assert read(FORMS[form]).frame.to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    "form",
    ["title", "blank rows", "saved index", "camel case", "semicolons and decimal commas", "xlsx after notes"],
)
def test_what_is_assumed_is_noted(read, form):
    assert list(read(FORMS[form]).notes)


def test_a_clean_file_has_no_notes(read):
    assert list(read(CLEAN).notes) == []


#: The content, the line at fault if there is one, and what the message must quote or name.
BROKEN = {
    "empty": ("", None, ""),
    "blank": ("\n \n", None, ""),
    "no rows": ("user_id,item_id\n", None, ""),
    "no records": ("[]", None, ""),
    "no header": ("1,2,3\n4,5,6\n", None, "--names"),
    "a column is missing": ("user_id,thing\n1,2\n", None, "'thing'.*--column item_id="),
    "two could be meant": ("user_id,userId,item_id\n1,1,2\n", None, "'userId'.*--column user_id="),
    "one name twice": ("user_id,item_id,a,a\n1,1,2,3\n", None, "'a'"),
    "a value with no name": ("user_id,item_id,,a\n1,1,2,3\n", 2, "'2'"),
    "too few cells": (CLEAN + "8,9", 5, ""),
    "too many cells": (CLEAN + "8,9,4,5\n", 5, ""),
    "too many in every row": ("user_id,item_id,rating\n8,9,4,5\n7,9,3,5\n", 2, ""),
    "an open quote": (CLEAN + '8,9,"4', 5, "quote"),
    "a quote that joins rows": (CLEAN + '8,"9,4\n8,10",5\n', 5, "quote"),
    "text after a quote": (CLEAN + '8,"9"x,4\n', 5, "quote"),
    "a blank id": (CLEAN + " ,9,4\n", 5, "user_id"),
    "a rounded id": (CLEAN + "8,9.78031E+12,4\n", 5, "item_id"),
    "a repeated header": (CLEAN + CLEAN, 5, "header"),
    "a repeated RecBole header": (FORMS["RecBole"] * 2, 5, "header"),
    "Markdown": ("| user_id | item_id |\n|---|---|\n| 1 | 2 |\n", 2, "user_id"),
    "data above the header": (BODY + CLEAN, 1, ""),
    "latin-1": (CLEAN.encode("latin-1"), 3, "--encoding"),
    "latin-1, compressed": (gzip.compress(CLEAN.encode("latin-1")), 3, "--encoding"),
    "Shift JIS, far down": ((CLEAN + BODY * 2000).encode() + "8,東京,1\n".encode("sjis"), 6005, "--encoding"),
    "UTF-16 with no mark": ("user_id,item_id\n1,2\n".encode("utf-16-be"), 1, "--encoding"),
    "ends in zeros": (CLEAN.encode() + b"\0" * 50, 5, ""),
    "zeros": (b"\0" * 500, None, ""),
    "random bytes": (np.random.default_rng(0).bytes(5000), 1, ""),
    "a pickle": (b"\x80\x04\x95", None, "pickle"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", None, "Excel"),
    "a web page": ("<!DOCTYPE html><p>Sign in</p>", None, "web page"),
    "two files in a zip": (zipped(a=CLEAN, b=CLEAN), None, "'a', 'b'"),
    "two sheets": (workbook(march=ROWS, april=ROWS), None, "'march', 'april'"),
    "a spreadsheet's error": (workbook(data=[*ROWS, [], ["a", "b", "#DIV/0!"]]), 6, "'#DIV/0!'"),
    "JSON cut short": ('{"user_id": 1, "item_id": 2}\n\n{"user_id": 1, "ite', 3, "JSON"),
    "a key is missing": ('{"user_id": 1, "item_id": 2}\n{"user_id": 1}\n', 2, "item_id"),
    "one key twice": ('{"user_id": 1, "item_id": 2, "user_id": 3}\n', 1, "JSON"),
    "a key a column": (FRAME.to_json(), 1, "orient='records'"),
    "nested without end": ("[" * 5000, 1, "JSON"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_refused_at_its_place(read, case):
    content, line, named = BROKEN[case]
    place = rf", \w+ {line}" if line else ""
    with pytest.raises(InputError, match=rf"file\.csv{place}:.*{named}"):
        read(content)


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz", "zstd", "zip", "Parquet", "xlsx", "JSON array"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.97])
def test_a_file_cut_short_is_refused(read, form, share):
    with pytest.raises(InputError, match=r"file\.csv"):
        read(FORMS[form][: int(share * len(FORMS[form]))])


@pytest.mark.parametrize("form", ["clean", "utf-16", "gzip", "zstd", "zip", "Parquet", "xlsx", "JSON Lines"])
def test_damage_never_gives_a_traceback(read, form):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    rng = np.random.default_rng(0)
    for position in rng.integers(len(content), size=30):
        with contextlib.suppress(InputError):
            read(content[:position] + rng.bytes(1) + content[position + 1 :])


def test_what_is_not_a_file_is_refused_by_name(tmp_path):
    for source, name in [(tmp_path / "absent.csv", "absent.csv"), (tmp_path, tmp_path.name), ([1], "list")]:
        with pytest.raises(InputError, match=name):
            read_table(source, **RATINGS)


@pytest.mark.parametrize(
    ("option", "value"),
    [("encoding", "rot13"), ("decimal", ";"), ("separator", '"'), ("columns", ["a"])],
)
def test_a_wrong_option_is_named(read, option, value):
    with pytest.raises(InputError, match=option):
        read(CLEAN, **{option: value})


@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        ("FILE_BYTES", 10, CLEAN),
        ("FILE_BYTES", 1000, gzip.compress((CLEAN + BODY * 100).encode())),
        ("EXPANSION_FLOOR", 1000, gzip.compress((CLEAN + BODY * 10_000).encode())),
        ("WORKBOOK_BYTES", 8000, FORMS["xlsx"]),
        ("WORKBOOK_CELLS", 5, FORMS["xlsx"]),
        ("LINE_CHARACTERS", 100, f"{CLEAN}8,{'a' * 200},1"),
        ("COLUMNS", 2, CLEAN),
        ("COLUMNS", 2, FORMS["Parquet"]),
        ("ROWS_IN_MEMORY", 2, CLEAN),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_sound_file_is_refused_past_a_limit(read, monkeypatch, limit, value, content):
    assert len(read(content).frame) >= 3
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match="limit"):
        read(content)


def test_a_mapping_settles_which_column_is_meant(read):
    table = read(
        "user_id,Kunde,item_id,Note\n1,2,3,4\n", columns={"user_id": "kunde", "rating": "Note"}, rest="ignore"
    )
    assert table.frame.to_dict("list") == {"user_id": ["2"], "item_id": ["3"], "rating": [4]}


def test_a_mapping_to_an_absent_header_is_refused_even_for_an_optional_column(read):
    with pytest.raises(InputError, match="'Stars'"):
        read(CLEAN, columns={"rating": "Stars"})


def test_a_mapping_can_leave_a_column_out(read):
    assert list(read(CLEAN, columns={"rating": None}).frame) == ["user_id", "item_id"]


@pytest.mark.parametrize(
    ("written", "given"), [("cp1251", "cp1251"), ("utf-16-le", "utf-16-le"), ("utf-8-sig", "cp1251")]
)
def test_a_mark_or_else_the_option_names_the_encoding(read, written, given):
    table = read("user_id,item_id\n1,Москва\n".encode(written), encoding=given)
    assert table.frame["item_id"].tolist() == ["Москва"]


@pytest.mark.parametrize(
    ("content", "titles"),
    [
        ('user_id;item_id;title\n"1";"2";"a \\"b\\"; c"\n', ['a "b"; c']),
        ('user_id,item_id,title\n1,2,"C:\\"\n', ["C:\\"]),
        ('user_id\titem_id\ttitle\n1\t2\t"Weird Al" Y\n', ['"Weird Al" Y']),
        ('user_id\titem_id\ttitle\n1\t2\t"Hi\n1\t3\t12"\n', ['"Hi', '12"']),
        ('user_id,item_id,title\n1,2,12" mix\n1,3,\n', ['12" mix', None]),
    ],
)
def test_quotes_inside_cells_survive(read, content, titles):
    assert read(content).frame["title"].tolist() == titles


@pytest.mark.parametrize("block_bytes", [7, 100, 2**20])
def test_rows_and_their_lines_do_not_depend_on_the_block_size(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(streams, "BLOCK_CHARACTERS", block_bytes)
    path = tmp_path / "file.csv"
    rows = "".join(f'u{n},é,"one\r\ntwo ""{n}"""\r\n\r\n' for n in range(80))
    path.write_bytes(f"Title\r\nuser_id,item_id,text\r\n{rows}".encode())
    batches = list(read_batches(path, **RATINGS))
    assert [text for batch in batches for text in batch.frame["text"]] == [
        f'one\ntwo "{n}"' for n in range(80)
    ]
    places = [batch.where(row) for batch in batches for row in range(len(batch.frame))]
    assert places == [f"{path}, line {3 + 3 * n}" for n in range(80)]
    assert read_table(path, **RATINGS).where(79) == places[-1]


def test_a_large_file_comes_in_bounded_batches_of_categoricals(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_CHARACTERS", 10_000)
    path = tmp_path / "file.csv"
    path.write_text("user_id,item_id,rating\n" + "".join(f"{n:05},a,{n}\n" for n in range(10_000)))
    batches = [batch.frame for batch in read_batches(path, **RATINGS)]
    assert max(map(len, batches)) < 1000
    assert all(batch["user_id"].dtype == "category" for batch in batches)
    assert pd.concat(batches)["rating"].tolist() == list(range(10_000))


def test_a_decimal_mark_cannot_change_between_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_CHARACTERS", 1024)
    path = tmp_path / "file.csv"
    path.write_text("user_id;item_id;rating\n" + "1;2;0,5\n" * 1000 + "1;2;0.5\n" * 1000)
    with pytest.raises(InputError, match=r"line 1002: '0\.5'"):
        list(read_batches(path, **RATINGS))


def test_json_keeps_a_long_id_and_a_key_that_first_occurs_late(read):
    records = [{"user_id": 2**70, "item_id": 1}, {"item_id": "b", "user_id": 2, "rating": 3}]
    frame = read("\n".join(map(json.dumps, records))).frame
    assert frame["user_id"].tolist() == ["1180591620717411303424", "2"]
    np.testing.assert_array_equal(frame["rating"], [np.nan, 3])


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([7, 12], ["7", "12"]),
        ([7.0, 1e15], ["7", "1000000000000000"]),
        ([7.0, "007"], ["7", "007"]),
        ([2**70, 1], ["1180591620717411303424", "1"]),
        (pd.Categorical([7, 12]), ["7", "12"]),
        (pd.array([7, 12], "Int32"), ["7", "12"]),
        (pd.array([" a", "b"], "string"), ["a", "b"]),
    ],
)
def test_ids_in_a_dataframe_become_text(ids, expected):
    frame = pd.DataFrame({"user_id": ids, "item_id": "a"})
    assert read_table(frame, **RATINGS).frame["user_id"].tolist() == expected


@pytest.mark.parametrize("second", [np.nan, 2.0**60])
def test_an_id_that_a_float_has_lost_is_refused(second):
    with pytest.raises(InputError, match="row 2: user_id"):
        read_table(pd.DataFrame({"user_id": [1.0, second], "item_id": "a"}), **RATINGS)


def test_parquet_gives_back_an_index_that_it_stored_as_a_range(read):
    frame = pd.DataFrame({"item_id": ["a", "b"]}, index=pd.RangeIndex(5, 9, 2, name="user_id"))
    assert read(frame.to_parquet()).frame["user_id"].tolist() == ["5", "7"]
