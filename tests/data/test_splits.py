import pandas as pd
import pytest

from sirea_audit.data import Dataset
from sirea_audit.errors import InputError

USERS = pd.DataFrame({"user_id": ["u", "v", "w"], "gender": ["F", "M", "F"]})
#: In order of time, u has a, b, c and then a again; v has b, a; w has only d.
PLAYS = pd.DataFrame(
    [("u", "a", 9), ("u", "a", 1), ("u", "c", 7), ("u", "b", 2), ("v", "a", 7), ("v", "b", 3), ("w", "d", 4)],
    columns=["user_id", "item_id", "timestamp"],
)


def split(rows=PLAYS, **options):
    data = Dataset.from_interactions(rows, users=USERS, **options)
    return tuple(" ".join(sorted(part["user_id"] + part["item_id"])) for part in (data.train, data.test))


@pytest.mark.parametrize(
    ("options", "train", "test"),
    [
        ({"split": "time", "test_share": 0.4}, "ua ub vb wd", "uc va"),
        ({"split": "time", "test_share": 0.4, "keep_repeats": True}, "ua ub vb wd", "ua uc va"),
        ({"split": "time", "test_share": 0.33}, "ua ub vb wd", "uc va"),
        ({"split": "last"}, "ua ub vb wd", "uc va"),
        ({"split": "last", "held_out": 2}, "ua va vb wd", "ub uc"),
        ({"split": "last", "keep_repeats": True}, "ua ub uc vb wd", "ua va"),
    ],
)
def test_later_rows_are_held_out(options, train, test):
    assert split(**options) == (train, test)


def test_a_random_split_that_keeps_repeats_loses_no_training_row():
    train, test = split(pd.concat([PLAYS, PLAYS.assign(timestamp=20)]), keep_repeats=True, test_share=0.3)
    assert all(train.count(pair) >= 2 for pair in train.split())
    assert len({*train.split(), *test.split()}) == 6


def test_with_no_timestamps_the_last_items_are_the_files_last():
    sequences = pd.DataFrame({"user_id": ["u", "v"], "items": [list("cab"), list("ba")]})
    assert split(sequences, split="last") == ("ua uc vb", "ub va")
    assert len(Dataset.from_interactions(sequences, users=USERS, split="last").caveats) == 1


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (PLAYS, {"split": "user"}, "unknown split"),
        (PLAYS, {"held_out": 3}, "held_out is for"),
        (PLAYS, {"split": "last", "test_share": 0.5}, "not a share"),
        (PLAYS, {"split": "last", "held_out": 9}, "no user has more than 9"),
        (PLAYS.drop(columns="timestamp"), {"split": "time"}, "needs a timestamp"),
        (PLAYS.assign(timestamp=5), {"split": "time"}, "same timestamp"),
        (PLAYS.assign(timestamp="01/02/2024"), {"split": "last"}, "ambiguous"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(rows, options, message):
    with pytest.raises(InputError, match=message):
        split(rows, **options)


@pytest.mark.parametrize(
    "column", [{"timestamp": "soon"}, {"count": [1, None] * 3 + [2]}, {"date": 1, "time": 2}]
)
def test_a_faulty_column_that_the_split_does_not_need_is_left_out_with_a_warning(column):
    rows = PLAYS.drop(columns="timestamp")
    data = Dataset.from_interactions(rows.assign(**column), users=USERS)
    assert data.fingerprint == Dataset.from_interactions(rows, users=USERS).fingerprint
    assert next(iter(column)) in data.caveats[0].text
