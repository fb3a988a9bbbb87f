import numpy as np
import pandas as pd
import pytest

from sirea_audit import Rule, log_audit
from sirea_audit.report.parts import to_part
from sirea_audit.rules.baseline import with_entries
from tests.helpers import check_regression
from tests.shown.worlds import World

WORLD = World(4000)


def good_lists():
    """Each user's six held-out items."""
    return WORLD.test.assign(rank=WORLD.test.groupby("user_id").cumcount() + 1)


def spoiled(who):
    """These users get lists that only follow their tastes."""
    good, poor, ids = good_lists(), WORLD.lists(), WORLD.ids[who]
    return pd.concat([good[~good["user_id"].isin(ids)], poor[poor["user_id"].isin(ids)]])


def utility_check(result, model="candidate", max_drop=0.05, **reference):
    return check_regression(
        result, model, measure="utility", max_drop=max_drop, **reference or {"against": "live"}
    )


def test_a_model_that_is_useless_for_all_has_no_gap_and_fails():
    result = WORLD.audit({"live": good_lists(), "candidate": spoiled(slice(None))})
    assert Rule("ratio", model="candidate", at_least=0.8).evaluate(result)[0].verdict == "pass"
    assert utility_check(result).verdict == "fail"


def test_a_small_loss_passes():
    result = WORLD.audit({"live": good_lists(), "candidate": spoiled(np.arange(4000) % 101 == 0)})
    assert utility_check(result).verdict == "pass"


def test_the_users_in_no_group_cannot_be_given_up():
    hidden = np.arange(4000) % 5 == 0
    data = WORLD.data(users=WORLD.users.assign(gender=WORLD.users["gender"].mask(hidden)))
    result = WORLD.audit({"live": good_lists(), "candidate": spoiled(hidden)}, data)
    assert utility_check(result).verdict == "fail"


def experiment(**rates):
    """Each arm has its own 2,000 women and 2,000 men, with these click rates."""
    rng, logs = np.random.default_rng(0), []
    for arm, (women, men) in rates.items():
        user = np.arange(4000).repeat(50)
        clicked = rng.random(len(user)) < np.where(user % 2, men, women)
        logs.append(
            pd.DataFrame({"user_id": user + 4000 * len(logs), "item_id": 1, "clicked": clicked, "arm": arm})
        )
    users = pd.DataFrame({"user_id": range(4000 * len(logs)), "gender": ["F", "M"] * 2000 * len(logs)})
    return log_audit(pd.concat(logs), users, by="gender", arm="arm", control="live")


def test_the_drop_is_a_fraction_of_what_each_group_had():
    """The better-served men lose a quarter, and the lowest mean does not move."""
    result = experiment(live=(0.04, 0.08), candidate=(0.04, 0.06), same=(0.04, 0.08))
    check = utility_check(result, max_drop=0.15)
    assert (check.verdict, check.value.estimate) == ("fail", pytest.approx(0.25, abs=0.03))
    assert utility_check(result, "same", max_drop=0.15).verdict == "pass"


def save_baseline(path, result):
    path.write_text(with_entries(path, to_part(result, for_baseline=True).entries)[0])
    return path


def test_a_baseline_keeps_every_groups_mean(tmp_path):
    path = save_baseline(tmp_path / "baseline.json", experiment(live=(0.04, 0.08)))
    result = experiment(other=(0.5, 0.5), live=(0.04, 0.08), candidate=(0.04, 0.06), none=(0, 0.08))
    checks = [
        utility_check(result, model, 0.15, baseline=path, against="live")
        for model in ("live", "candidate", "none")
    ]
    assert [check.verdict for check in checks] == ["pass", "fail", "fail"]
    assert checks[0].value.upper > 0
    assert checks[1].value.estimate == pytest.approx(0.25, abs=0.03)


def test_a_baseline_also_guards_the_users_in_no_group(tmp_path):
    hidden = np.arange(4000) % 5 == 0
    data = WORLD.data(users=WORLD.users.assign(gender=WORLD.users["gender"].mask(hidden)))
    path = save_baseline(tmp_path / "baseline.json", WORLD.audit({"candidate": good_lists()}, data))
    assert utility_check(WORLD.audit({"candidate": spoiled(hidden)}, data), baseline=path).verdict == "fail"
