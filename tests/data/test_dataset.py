from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sirea_audit.data import Dataset, example_dataset
from sirea_audit.data.coded_ids import coded_ids, training_items
from sirea_audit.data.ids import check_overlap
from sirea_audit.errors import InputError

USERS = pd.DataFrame({"user_id": [1, 2], "gender": ["F", "M"], "age": [20, 40]})


def rows(*records, columns=("user_id", "item_id", "rating", "timestamp")):
    return pd.DataFrame(records, columns=list(columns)[: len(records[0])])


TRAIN, TEST = rows((1, 10, 4), (2, 11, 2)), rows((1, 11, 5), (2, 10, 3))


def from_frames(train, test, users, **options):
    return Dataset.from_files(train=train, test=test, users=users, **options)


@pytest.fixture(params=[Dataset, from_frames], ids=["direct", "from_files"])
def build(request):
    return request.param


def test_integer_ids_become_text_and_the_inputs_are_untouched(build):
    data = build(TRAIN, TEST, USERS)
    assert data.test.to_dict("list") == {"user_id": ["1", "2"], "item_id": ["11", "10"], "rating": [5, 3]}
    assert data.users["user_id"].tolist() == ["1", "2"]
    assert (data.notes, data.counts) == ((), {})
    assert TEST["user_id"].tolist() == USERS["user_id"].tolist() == [1, 2]


def test_files_give_what_dataframes_give(tmp_path):
    TRAIN.rename(columns={"user_id": "Kunde"}).to_csv(tmp_path / "train.csv", sep=";")
    TEST.to_parquet(tmp_path / "test.parquet")
    USERS.to_excel(tmp_path / "users.xlsx", index=False)
    paths = {path.stem: path for path in tmp_path.iterdir()}
    data = Dataset.from_files(**paths, columns={"user_id": "Kunde"})
    assert data.fingerprint == Dataset(TRAIN, TEST, USERS).fingerprint


def test_train_may_be_left_out():
    data = Dataset.from_files(test=TEST, users=USERS)
    assert (len(data.train), list(data.catalogue)) == (0, ["10", "11"])


def test_replacing_a_part_keeps_the_rest_and_repeats_no_note():
    data = example_dataset(users=20, items=10)
    fold = replace(data, test=data.test.iloc[:3])
    assert fold.train is data.train
    assert fold.notes == data.notes
    assert replace(data, test=TEST).test["user_id"].tolist() == ["1", "2"]


def test_a_user_with_no_row_gets_missing_attributes(build):
    data = build(TRAIN, rows((1, 11, 5), (3, 10, 3)), USERS)
    assert data.users["user_id"].tolist() == ["1", "2", "3"]
    assert data.users.iloc[2, 1:].isna().all()
    assert data.counts == {"users_without_attributes": 1, "missing_gender": 1, "missing_age": 1}


def test_a_test_pair_that_was_trained_on_is_left_out_and_said(build):
    data = build(TRAIN, rows((1, 11, 5), (1, 10, 4)), USERS)
    assert data.test["item_id"].tolist() == ["11"]
    assert data.counts == {"test_pairs_in_train": 1}
    assert len(data.caveats) == 1


def test_a_repeated_test_pair_keeps_its_latest_row(build):
    data = build(TRAIN, rows((1, 11, 5, 900), (1, 11, 2, 100), (2, 10, 3, 1), (2, 10, 3, 1)), USERS)
    assert data.test["rating"].tolist() == [5, 3]
    assert data.counts == {"repeated_test_pairs": 2}


@pytest.mark.parametrize(
    ("test", "options", "message"),
    [
        (TRAIN, {}, "--keep-repeats"),
        (rows((1, 11, 5), (2, 10, 3), (1, 11, 1)), {}, "row 3: .*row 1.*rating"),
        (rows((1, 11, 5), (2, 10, np.nan)), {}, "row 2: rating"),
        (rows((1, 11, 0)), {"rating_scale": (1, 5)}, "row 1: rating 0.*`rating_scale`"),
        (TEST, {"rating_scale": (5, 1)}, "rating_scale is"),
        (TEST, {"rating_scale": 5}, "rating_scale is"),
        (TEST.iloc[:0], {}, "has no rows"),
        (rows(("u1", 11, 5)), {}, "'u1'.*'1', '2'"),
        (rows(("001", 11, 5), ("2", 10, 3)), {}, "'001'.*'1'"),
        (rows((1, "11.0", 5)), {}, "'11'.*'11.0'"),
        (TEST.assign(liked=["yes", "maybe"]), {}, "row 2: liked is 'maybe'"),
    ],
)
def test_tables_that_cannot_be_right_are_refused(build, test, options, message):
    with pytest.raises(InputError, match=message):
        build(TRAIN, test, USERS, **options)


def test_ids_that_differ_by_zeros_are_different_users(build):
    ids = ["007", "7", "0108775015"]
    data = build(rows(("007", "a")), rows(("7", "b")), pd.DataFrame({"user_id": ids, "gender": list("FMF")}))
    assert data.users["user_id"].tolist() == ids


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (["007"], ["7"]),
        (["7", "8"], ["7.0", "8.0"]),
        (["7", "7.0"], ["7"]),
        (["0108775015", "1558746218", "034545104X"], [108775015, 1558746218]),
    ],
)
def test_ids_that_match_only_when_stripped_are_refused(left, right):
    for one, other in [(left, right), (right, left)]:
        with pytest.raises(InputError, match=r"a\.csv.*b\.csv"):
            check_overlap(("a.csv", one), ("b.csv", other))


def test_one_near_miss_among_ids_that_kept_their_zeros_is_chance():
    check_overlap(("a.csv", ["01", "02", "007"]), ("b.csv", ["01", "02", "7"]))


def test_a_random_split_is_a_seeded_partition():
    log = pd.DataFrame(
        [(user, item) for user in (1, 2) for item in range(50)], columns=["user_id", "item_id"]
    )
    data, again, other = (
        Dataset.from_interactions(pd.concat([log, log[:7]]), users=USERS, test_share=0.3, seed=seed)
        for seed in (1, 1, 2)
    )
    assert (len(data.train), len(data.test), data.counts["repeated_pairs"]) == (70, 30, 7)
    assert not pd.concat([data.train, data.test]).duplicated().any()
    assert data.fingerprint == again.fingerprint != other.fingerprint


@pytest.mark.parametrize(("share", "message"), [(20, "test_share"), (0.1, "10%")])
def test_a_split_that_holds_out_all_or_nothing_is_refused(share, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_interactions(TRAIN, users=USERS, test_share=share)


def test_the_example_is_seeded_learnable_and_says_that_it_is_generated():
    data = example_dataset()
    assert data.fingerprint == example_dataset().fingerprint != example_dataset(seed=1).fingerprint
    assert "generated" in data.name
    assert "generated" in data.notes[0]
    by_item = data.test["item_id"].map(data.train.groupby("item_id")["rating"].mean())
    assert data.test["rating"].corr(by_item) > 0.3


def test_test_may_be_left_out_but_not_both_parts(build):
    data = build(TRAIN, None, USERS)
    assert (len(data.train), len(data.test), list(data.test)) == (2, 0, list(data.train))
    with pytest.raises(InputError, match="`test`, `train`"):
        build(None, None, USERS)


def test_ids_that_are_changed_in_place_are_coded_again():
    data, users = Dataset(TRAIN, TEST, USERS), pd.Index(["2", "1", "3"])
    assert training_items(data, users).toarray().tolist() == [[0, 1], [1, 0], [0, 0]]
    data.train.loc[0, "user_id"] = "2"
    assert training_items(data, users).toarray().tolist() == [[1, 1], [0, 0], [0, 0]]
    assert coded_ids(data, "user_id").rows_of(users).tolist() == [2, 0, 0]
