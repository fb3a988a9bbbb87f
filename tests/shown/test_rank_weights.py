"""Senior jobs at ranks 1 to 3 for men, and 8 to 10 for women."""

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from tests.helpers import check_regression, check_threshold, save_baseline

USERS = pd.DataFrame({"user_id": range(1000), "gender": ["F", "M"] * 500})
ITEMS = pd.DataFrame({"item_id": range(30), "level": ["Senior"] * 3 + ["Junior"] * 27})
DATA = sa.Dataset.from_files(
    test=USERS[["user_id"]].assign(item_id=USERS["user_id"] // 2 % 20),
    train=USERS[["user_id"]].assign(item_id=29),
    users=USERS,
    items=ITEMS,
)
WEIGHTS = 1 / np.log2(np.arange(2, 12))
RATIO = WEIGHTS[-3:].sum() / WEIGHTS[:3].sum()


def jobs(buried):
    def score(pairs):
        item = pairs["item_id"].astype(int)
        return -item - buried * (item < 3) * (pairs["gender"] == "F") * (9.1 - 0.9 * item)

    return {"m": score}


def audit(buried=True, **options):
    return sa.group_audit(jobs(buried), DATA, by="gender", item_groups="level", **options)


def flipped(**options):
    task = sa.TopN(metric="rbo")
    return sa.situation_test(
        jobs(True), DATA, task=task, flip=sa.Flip("gender"), item_groups="level", **options
    )


@pytest.mark.parametrize("run", [audit, flipped])
def test_a_category_at_the_foot_of_the_list_is_shown_less(run):
    by_rank, flat = (
        check_threshold(result, "m", "exposure", 0.8) for result in (run(), run(attention="flat"))
    )
    assert (by_rank.verdict, by_rank.harmed, by_rank.value.estimate) == ("fail", "F", pytest.approx(RATIO))
    assert flat.value.estimate == pytest.approx(1)


@pytest.mark.parametrize(("saved", "now", "drop"), [("flat", "rank", 0), ("rank", "flat", 1 - RATIO)])
def test_a_baseline_is_compared_under_the_weights_that_made_it(tmp_path, saved, now, drop):
    baseline = save_baseline(tmp_path / "baseline.json", audit(buried=False, attention=saved))
    check = check_regression(audit(attention=now), "m", baseline=baseline, measure="exposure", max_drop=0.1)
    assert check.value.estimate == pytest.approx(drop, abs=1e-6)


def test_an_unknown_attention_is_refused():
    with pytest.raises(sa.InputError):
        audit(attention="log")
