import numpy as np
import pandas as pd
import pytest

from sirea_audit import Flip, InputError, with_placebo
from tests.helpers import people


def users(**columns):
    table = pd.DataFrame(columns)
    return table.assign(user_id=table.index.astype(str))


def test_age_goes_to_the_same_quantile_of_the_other_group():
    table = users(age=[20, 25, 30, 35, 50, 70], age_band=list("abcdef"))
    (flipped,) = Flip("age").alternatives(table)
    assert flipped["age"].tolist() == [35, 50, 70, 20, 25, 30]
    assert flipped["age_band"].tolist() == list("defabc")


def test_every_user_meets_every_other_value_once():
    table = users(job=pd.Categorical(["a", "b", "c", "a"]))
    flipped = [frame["job"] for frame in Flip("job").alternatives(table)]
    assert [sorted(values) for values in zip(*flipped, strict=True)] == [
        ["b", "c"],
        ["a", "c"],
        ["a", "b"],
        ["b", "c"],
    ]
    assert flipped[0].dtype == table["job"].dtype


def test_several_attributes_change_alone_and_together():
    table = users(gender=["F", "M"], age=[20, 60])
    first_user = {
        tuple(frame.loc[0, ["gender", "age"]]) for frame in Flip("gender", "age").alternatives(table)
    }
    assert first_user == {("M", 20), ("F", 60), ("M", 60)}
    assert Flip("gender", "age", threshold=40).groups(table).tolist() == ["F, under 40", "M, 40 or over"]


def test_a_missing_value_is_never_flipped_or_given():
    (flipped,) = Flip("gender").alternatives(users(gender=["F", None, "M"]))
    assert flipped["gender"].fillna("missing").tolist() == ["M", "missing", "F"]


def test_an_attribute_is_found_under_its_headers_spelling():
    (flipped,) = Flip("home_country").alternatives(users(**{"Home Country": ["NA", "ZA"]}))
    assert flipped["Home Country"].tolist() == ["ZA", "NA"]


@pytest.mark.parametrize(
    ("flip", "message"),
    [
        (Flip("sex"), "no attribute 'sex'"),
        (Flip("gender", threshold=3), "holds text"),
        (Flip("age", threshold=10), "every user is '10 or over'"),
        (Flip("income"), "299 alternatives"),
    ],
)
def test_an_impossible_flip_says_why(flip, message):
    table = users(gender=np.resize(["F", "M"], 300), age=30, income=np.arange(300))
    with pytest.raises(InputError, match=message):
        flip.alternatives(table)


def test_a_placebo_keeps_the_group_sizes_and_not_the_members():
    table = with_placebo(people(200), "gender").users
    assert table["placebo_gender"].value_counts().tolist() == [100, 100]
    assert 0.35 < (table["placebo_gender"] == table["gender"]).mean() < 0.65
