import numpy as np
import pandas as pd
import pytest

from sirea_audit.data import Dataset
from sirea_audit.data.attributes import age_bands, find_attribute, read_users
from sirea_audit.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(header, cells, **options):
        path = tmp_path / "users.csv"
        path.write_text(f"user_id,{header}\n" + "".join(f"u{n},{cell}\n" for n, cell in enumerate(cells)))
        return read_users(path, **options)

    return read


@pytest.mark.parametrize("token", ["", "NULL", "NA", "NaN", "nan", " n/a "])
def test_a_missing_gender_is_no_group(read, token):
    users = read("gender", [*"aaaabb", token])
    assert users.frame["gender"].tolist() == [*"aaaabb", None]
    assert not token or any(repr(token.strip()) in note for note in users.notes)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "nan"])
def test_a_missing_gender_in_a_dataframe_is_no_group(missing):
    users = read_users(pd.DataFrame({"user_id": [1, 2], "gender": ["a", missing]}))
    assert users.frame["gender"].tolist() == ["a", None]


def test_namibia_is_a_country(read):
    users = read("country", ["DE", "NA", "FR", "NULL"])
    assert users.frame["country"].tolist() == ["DE", "NA", "FR", None]
    assert any("'NA'" in note for note in users.notes)


@pytest.mark.parametrize("missing_values", [["NA", "--"], {"country": ["NA", "--"]}])
def test_the_missing_tokens_can_be_replaced(read, missing_values):
    users = read("country", ["DE", "NA", "--", "None", ""], missing_values=missing_values)
    assert users.frame["country"].tolist() == ["DE", None, None, "None", None]


def test_spellings_of_a_group_are_one_group(read):
    users = read("Gender", ["F", "f", " F ", "M"])
    assert users.frame["gender"].tolist() == ["F", "F", "F", "M"]
    assert users.notes.counts == {"respelled_gender": 1}
    assert [caveat.attribute for caveat in users.notes.caveats] == ["gender"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "20"], [1, 20]),
        (["1.5", "2"], [1.5, 2]),
        (["02134", "94043"], ["02134", "94043"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["none", "writer"], ["none", "writer"]),
    ],
)
def test_an_attribute_is_typed_by_all_its_values(read, cells, expected):
    assert read("other", cells).frame["other"].tolist() == expected


def test_a_word_among_numbers_is_pointed_out(read):
    assert any("'lots'" in note and "line 4" in note for note in read("income", ["1", "2", "lots"]).notes)


def test_a_dataframe_keeps_the_types_that_its_model_expects():
    frame = pd.DataFrame({"user_id": ["a", "b"], "code": ["0", "1"], "tier": [1, 2], "paid": [True, False]})
    assert read_users(frame).frame.to_dict("list") == frame.to_dict("list")


def test_impossible_ages_are_missing_and_counted(read):
    users = read("AGE", ["-1337", "0", "1", "35", "120", "244", "NULL"])
    np.testing.assert_array_equal(users.frame["age"], [np.nan, np.nan, 1, 35, 120, np.nan, np.nan])
    assert users.notes.counts == {"impossible_ages": 3}


def test_birth_years_are_not_ages(read):
    with pytest.raises(InputError, match=r"line 2: .*1980"):
        read("age", range(1980, 1990))


def test_ages_given_as_bands_stay_text(read):
    ages = read("age", ["18-24", "56+"]).frame["age"]
    assert ages.tolist() == ["18-24", "56+"]
    with pytest.raises(InputError, match="'18-24'"):
        age_bands(ages)


def test_a_word_among_ages_is_refused(read):
    with pytest.raises(InputError, match="line 3: 'thirty'"):
        read("age", ["25", "thirty"])


def test_a_repeated_user_is_counted_and_a_contradicted_one_refused():
    users = read_users(pd.DataFrame({"id": [1, 2, 1], "gender": ["F", None, "f"]}))
    assert users.frame["user_id"].tolist() == ["1", "2"]
    assert users.notes.counts["repeated_users"] == 1
    with pytest.raises(InputError, match=r"row 3: .*row 1.*gender"):
        read_users(pd.DataFrame({"user_id": [1, 2, 1], "gender": ["F", "F", "M"], "age": 30}))


def test_age_bands_start_where_those_of_movielens_do():
    bands = age_bands(pd.Series([1, 17.9, 18, 25, 44, 45, 55, 56, 0, np.nan], index=range(10, 20)))
    assert bands.dropna().tolist() == ["1-17", "1-17", "18-24", "25-34", "35-44", "45-49", "50-55", "56+"]
    assert bands.isna().sum() == 2
    assert bands.cat.ordered
    assert bands.index[0] == 10


def test_an_attribute_is_found_under_any_spelling():
    users = pd.DataFrame(columns=["user_id", "Home Country"])
    assert find_attribute(users, "home_country") == "Home Country"
    with pytest.raises(InputError, match=r"'city'.*'Home Country'"):
        find_attribute(users, "city")


def test_text_in_a_dataframe_stays_text_and_in_a_file_none_is_a_warning(read):
    religions = ["None", "Hindu", "NA", "?"]
    assert (
        read_users(pd.DataFrame({"id": range(4), "religion": religions})).frame["religion"].tolist()
        == religions
    )
    [caveat] = read("religion", religions).notes.caveats
    assert (caveat.attribute, "--missing" in caveat.text) == ("religion", True)


def test_other_ways_to_write_a_gender_are_one_group(read):
    users = read("sex", ["F", "F", "Female", "F.", "\uff26", "woman", "M", "male", "M", "X"])
    assert users.frame["sex"].tolist() == [*"FFFFFFMMMX"]
    assert [caveat.attribute for caveat in users.notes.caveats] == ["sex"]


@pytest.mark.parametrize(
    ("cells", "doubted"),
    [
        (["N", "North", "South"], True),
        (["NB", "non-binary", "F"], True),
        (["non binary", "nonbinary"], True),
        (["A", "AB", "B", "O"], False),
        (["art", "writer", "1", "10-20"], False),
    ],
)
def test_a_value_that_may_be_short_for_another_is_a_doubt(read, cells, doubted):
    users = read("kind", cells)
    assert users.frame["kind"].tolist() == cells
    assert [caveat.doubt.code for caveat in users.notes.caveats] == ["similar_groups"] * doubted


@pytest.mark.parametrize(
    ("header", "cells", "name", "message"),
    [
        ("age", ["25", "65+"], "age", "line 3: '65\\+'"),
        ("age", range(1980, 1990), "age", "line 2: .*1980"),
        ("income", ['"1,234"', "900"], "income", "line 2: '1,234'"),
        ("a,a", ["1,2", "3,4"], "a", "'a'"),
        ("city", ["Oslo\nu0,F,Rome", "Bern"], "city", "line 3: .*line 2.*city"),
    ],
)
def test_a_faulty_attribute_stops_only_the_audit_that_uses_it(tmp_path, header, cells, name, message):
    path = tmp_path / "users.csv"
    path.write_text(
        f"user_id,gender,{header}\n" + "".join(f"u{n},F,{cell}\n" for n, cell in enumerate(cells))
    )
    users = Dataset.from_files(test=pd.DataFrame({"user_id": ["u0"], "item_id": "a"}), users=path).users
    assert find_attribute(users, "gender") == "gender"
    with pytest.raises(InputError, match=message):
        find_attribute(users, name)
