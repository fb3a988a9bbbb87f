import numpy as np
import pandas as pd
import pytest

from sirea_audit import Dataset, Flip, InputError, Rating, TopN, assert_ability, with_placebo
from sirea_audit.data import with_history
from tests.helpers import docks_women, people, raises_doubt, rating_test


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


def titled(table):
    return table.assign(title=[{"F": "Ms", "M": "Mr"}[gender] for gender in table["gender"]])


def test_what_follows_from_the_flip_reaches_the_model():
    data, models = (
        people(title=np.resize(["Ms", "Mr"], 40)),
        {"m": lambda pairs: 4.0 - (pairs["title"] == "Ms")},
    )
    plain, followed = (rating_test(models, data, flip=Flip("gender", then=then)) for then in (None, titled))
    assert plain.models["m"].mean_sts.estimate == 1
    assert followed.models["m"].mean_sts.estimate == pytest.approx((2 / 3 + 3 / 4) / 2)
    assert ["determines 'title'" in "".join(result.warnings) for result in (plain, followed)] == [True, False]


@pytest.mark.parametrize("kind", ["float64", "float32", "Float64", "category", object])
def test_codes_that_differ_in_their_seventh_digit_are_two_values(kind):
    table = users(region=[1000001.0, 1000002.0]).astype({"region": kind})
    assert Flip("region").groups(table).tolist() == ["1000001", "1000002"]
    (flipped,) = Flip("region").alternatives(table)
    assert flipped["region"].tolist() == [1000002, 1000001]


def test_then_may_reorder_the_users_and_never_sees_a_missing_value():
    table = users(gender=["F", None, "M"], title=["Ms", "Dr", "Mr"])
    (flipped,) = Flip("gender", then=lambda table: titled(table).iloc[::-1, ::-1]).alternatives(table)
    assert flipped.fillna("missing").to_dict("list") == {
        "gender": ["M", "missing", "F"],
        "title": ["Mr", "Dr", "Ms"],
        "user_id": list("012"),
    }


def test_a_list_that_then_changes_in_place_stays_as_it_was_for_the_original_users():
    def then(table):
        for history in table["history"]:
            history.append("new")
        return table

    table = users(gender=["F", "M"], history=[["a"], []])
    (flipped,) = Flip("gender", then=then).alternatives(table)
    assert (table["history"].tolist(), flipped["history"].tolist()) == ([["a"], []], [["a", "new"], ["new"]])


@pytest.mark.parametrize(
    ("then", "message"),
    [
        (lambda table: None, "returned a NoneType"),
        (lambda table: table["nmae"], "raised KeyError: 'nmae'"),
        (lambda table: table.assign(name="Ann"), "adds or drops 'name'"),
        (lambda table: table.head(1), "adds, drops or renames users"),
        (lambda table: table.assign(gender=["F", "M"]), "changes 'gender' itself"),
    ],
)
def test_a_then_that_spoils_the_flip_is_refused(then, message):
    with pytest.raises(InputError, match=message):
        list(Flip("gender", then=then).alternatives(users(gender=["F", "M"])))


def test_a_then_that_changes_nothing_lets_no_check_pass():
    result = rating_test({"m": docks_women(0.01)}, flip=Flip("gender", then=lambda table: table))
    with raises_doubt("nothing_follows"):
        assert_ability(result, "m", at_least=0.8)


def test_a_history_is_the_training_items_oldest_first():
    train = pd.DataFrame({"user_id": list("abaa"), "item_id": list("wxyz"), "timestamp": [30, 5, 10, 10]})
    test = pd.DataFrame({"user_id": list("abc"), "item_id": "held out"})
    data = Dataset(train, test, pd.DataFrame({"user_id": list("cba"), "gender": list("FMF")}))
    found = [with_history(data, last).users.set_index("user_id")["history"].to_dict() for last in (None, 2)]
    assert found == [{"a": list("yzw"), "b": ["x"], "c": []}, {"a": list("zw"), "b": ["x"], "c": []}]
    assert len({each.fingerprint for each in (data, with_history(data), with_history(data, 1))}) == 3
    with pytest.raises(InputError, match="last is 0"):
        with_history(data, 0)
    with pytest.raises(InputError, match="history"):
        with_history(with_history(data))
    with pytest.raises(InputError, match="holds lists"):
        Flip("history").alternatives(with_history(data).users)


@pytest.mark.parametrize("task", [Rating(), TopN(k=2)], ids=str)
def test_a_history_reaches_the_model_as_a_list_under_every_flip(task):
    def model(pairs):
        assert all(history == ["seen"] and type(history) is list for history in pairs["history"])
        return 3 + pairs["item_id"].str[1].astype(int) / 4 + 0.1 * (pairs["gender"] == "F")

    data = with_placebo(with_history(people()), "gender")
    assert rating_test({"m": model}, data, task=task, placebo=True).models["m"].placebo.estimate == 1
