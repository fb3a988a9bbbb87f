"""A response matrix, whose column names are not known in advance."""

import io

import numpy as np
import pandas as pd
import pytest

from sirea_audit.data.tables import read_table
from sirea_audit.errors import InputError

RESPONSES = pd.DataFrame({"A": [0.5, 1.0], "B": [np.nan, 0.25]}, index=["007", "x"])


def offset_workbook():
    buffer = io.BytesIO()
    RESPONSES.to_excel(buffer, startrow=1, startcol=1)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "matrix.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, what="matrix", optional=["id", "user_id", "item_id"], rest="numeric")

    return read


@pytest.mark.parametrize(
    "content",
    [
        RESPONSES.to_csv(),
        RESPONSES.to_csv(sep=";", decimal=",", na_rep="NA"),
        "Scores,,\n\n" + RESPONSES.to_csv(),
        "# Scores\n" + RESPONSES.to_csv(index_label="ID"),
        RESPONSES.to_parquet(),
        offset_workbook(),
    ],
    ids=range(6),
)
def test_a_matrix_has_its_first_column_as_id_and_blanks_as_nan(read, content):
    frame = read(content).frame
    assert list(frame) == ["id", "A", "B"]
    assert frame["id"].tolist() == ["007", "x"]
    np.testing.assert_array_equal(frame[["A", "B"]], RESPONSES)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Model A\n0,5\n0,25\n", {"Model A": [0.5, 0.25]}),
        ("A;B\n0,5;0,25\n", {"A": [0.5], "B": [0.25]}),
        ("Model A,Model B\n1,0\n", {"Model A": [1], "Model B": [0]}),
        ("0,1,2\n1,0,1\n", {"0": [1], "1": [0], "2": [1]}),
        ("id,0.1,0.5\na,1,0\n", {"id": ["a"], "0.1": [1], "0.5": [0]}),
    ],
)
def test_a_matrix_may_have_any_model_names(read, content, expected):
    assert read(content).frame.to_dict("list") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0.9,0.8\n0.7,0.6\n", "--names"),
        ("0,9;0,8\n0,7;0,6\n", "--names"),
        ("0.9,NA\n0.7,0.6\n", "--names"),
        ("a\t0.9\t0.8\nb\t0.7\t0.6\n", "--names"),
        ("A,,C\n0.9,0.8,1\n0.7,0.6,1\n", "line 2: .*'0.8'"),
        ("A,B\n0,5,0,25\n", "line 2: "),
        ("id,A\nx,0.5\nMean,0.5\n", "line 3: .*'Mean'"),
        ("A,B\n0.5,0.5\n0.5\n", "line 3:"),
        ("A,B\n0.5,high\n", "line 2: 'high' in B"),
    ],
)
def test_no_row_of_a_matrix_is_taken_for_what_it_is_not(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
