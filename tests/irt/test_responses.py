import numpy as np
import pandas as pd
import pytest

from sirea_audit.errors import InputError
from sirea_audit.irt import fit_irt


def labelled(value):
    index = pd.MultiIndex.from_tuples([("007", "a"), ("8", "b")], names=["user_id", "item_id"])
    return pd.DataFrame({"live": [0.9, 0.8], "new": [0.7, value]}, index=index)


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        (labelled(1.5), r"row user_id 8, item_id b, column 'new': 1.5 is outside \[0, 1\]"),
        (labelled(-0.1), "item_id b, column 'new': -0.1 is outside"),
        (labelled(np.inf), "item_id b, column 'new': inf is outside"),
        (labelled("high"), "item_id b, column 'new': 'high' is not a number"),
        ([[0.5, 0.5], [0.5, 97]], "row 1, column 'model_1': 97.0 is outside"),
        (labelled(0.5).reset_index(), "'user_id', 'item_id' identifies instances"),
        (labelled(0.5).set_axis(["a", "a"], axis=1), "more than one column is named 'a'"),
        (labelled(0.5).assign(new=np.nan), "'new' has no responses"),
        (labelled(0.5).assign(new=pd.Timestamp(0)), "'new' holds datetime"),
        (np.empty((0, 3)), "empty"),
        (pd.DataFrame(), "empty"),
        (np.full((5, 20_000), 0.5), "probably transposed"),
        (np.full((2, 2, 2), 0.5), "3 dimensions"),
        ([[0.5, 0.5], [0.5]], "differ in length"),
        (np.ones((9, 2)), "nothing to estimate: the attribute may not be reaching the model"),
        ([[1, np.nan], [1, 1]], "nothing to estimate"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_place(responses, message):
    with pytest.raises(InputError, match=message):
        fit_irt(responses)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"users": ["a"]}, "one user label a row"),
        ({"users": ["a", None]}, "item_id b has no user"),
        ({"likelihood": "normal"}, "unknown likelihood 'normal'"),
        ({"device": "tpu"}, "unknown device 'tpu'"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_irt(labelled(0.5), **options)


@pytest.mark.parametrize(
    "responses",
    [
        labelled(None),
        labelled(" "),
        labelled(np.nan).astype("Float64"),
        labelled("").astype(str),
        np.ma.masked_equal([[0.9, 0.7], [0.8, -1]], -1),
    ],
)
def test_every_kind_of_blank_is_a_missing_response(responses):
    fit = fit_irt(responses)
    assert fit.diagnostics["missing_cells"] == 1
    assert [value.estimate for value in fit.mean_sts.values()] == pytest.approx([0.85, 0.7])


def test_a_wide_matrix_warns_that_it_may_be_transposed():
    assert "transposed" in fit_irt(np.random.default_rng(0).random((3, 100))).warnings[0]


def test_a_long_table_or_a_file_is_fitted_as_its_matrix_is(tmp_path):
    matrix = pd.DataFrame({"a": [0.2, 0.5, 0.4], "b": [0.9, 0.7, 0.8]})
    long = matrix.rename_axis("item").reset_index().melt("item", var_name="model", value_name="sts")
    long.to_csv(tmp_path / "long.csv", index=False)
    for responses in (long, tmp_path / "long.csv"):
        pd.testing.assert_frame_equal(fit_irt(responses).to_frame(), fit_irt(matrix).to_frame())
